//! The schedules worth trying: promising ones to start from, and the neighbours of any.

use kerneline_ir::{DataType, InstKind, Kernel, Launch, Space};
use kerneline_passes::Limits;

use crate::{Coarsening, Gpu, Prefetch, Schedule};

/// The most invocations that become one.
const MAX_COPIES: u32 = 64;
/// Tiles that have won on some GPU, the likeliest first.
const FACTORS: [[u32; 3]; 9] = [
    [1, 4, 1],
    [4, 4, 1],
    [4, 1, 1],
    [2, 4, 1],
    [2, 2, 1],
    [2, 1, 1],
    [1, 2, 1],
    [1, 8, 1],
    [8, 1, 1],
];
/// So many of them are tried before any array is staged.
const LIKELY_FACTORS: usize = 3;
/// Staging pays mostly together with large tiles, so single steps from a plain kernel would miss it.
const STAGED_FACTORS: [[u32; 3]; 4] = [[4, 4, 1], [4, 8, 1], [4, 1, 1], [1, 1, 1]];
const WORKGROUPS: [[u32; 3]; 4] = [[16, 16, 1], [32, 8, 1], [256, 1, 1], [8, 8, 1]];
const TILES: [u32; 4] = [8, 16, 32, 64];
/// The invocations that share a row, and the workgroups that share a reduction, in ascending order.
const LANES: [u32; 6] = [1, 8, 32, 128, 256, 1024];
const CHUNKS: [u32; 5] = [16, 64, 256, 1024, 4096];

/// What a kernel leaves open.
pub(super) struct Choices {
    /// For each axis, the factors that it can take, in ascending order.
    factors: [Vec<u32>; 3],
    /// The workgroup as written, if it may change.
    workgroup: Option<[u32; 3]>,
    /// The arrays that are only read.
    stageable: Vec<String>,
    /// Whether it has several steps, and whether one of them reduces or walks along a row.
    may_fuse: bool,
    may_cooperate: bool,
    limits: Limits,
    /// What the user has fixed.
    fixed: Schedule,
}

impl Choices {
    pub(super) fn new(kernels: &[Kernel], fixed: &Schedule, limits: Limits) -> Self {
        let is_forall =
            |kernel: &&Kernel| matches!(kernel.launch, Launch::Forall { is_guarded: true, .. });
        let takes = |kernel: &Kernel, axis: usize, factor: u32| match &kernel.launch {
            Launch::Forall { counts, is_guarded: true, .. } => {
                factor.is_power_of_two() && counts[axis] != kerneline_ir::Count::Fixed(1)
            }
            _ => kernel.workgroup[axis].is_multiple_of(factor),
        };
        let factors = [0, 1, 2].map(|axis| {
            let possible = |&factor: &u32| {
                factor == 1 || kernels.iter().any(|kernel| takes(kernel, axis, factor))
            };
            (1..=32).filter(possible).collect()
        });
        let mut stageable: Vec<String> = kernels.iter().flat_map(read_only_arrays).collect();
        stageable.sort();
        stageable.dedup();
        stageable.retain(|name| fixed.prefetches.iter().all(|given| given.array != *name));
        let workgroup = kernels.iter().find(is_forall).map(|kernel| kernel.workgroup);
        let steps = || kernels.iter().filter(is_forall);
        let may_cooperate = steps().any(|step| {
            let mut kinds = step.walk(step.body).map(|inst| &step[inst].kind);
            kinds.any(|kind| matches!(kind, InstKind::Atomic(..) | InstKind::Loop(_)))
        });
        let may_fuse = steps().count() > 1;
        Self {
            factors,
            workgroup,
            stageable,
            may_fuse,
            may_cooperate,
            limits,
            fixed: fixed.clone(),
        }
    }

    /// The schedule that changes nothing.
    pub(super) fn plain(&self) -> Schedule {
        let mut plain = self.fixed.clone();
        plain.coarsening.get_or_insert(Coarsening { factors: [1; 3], strided: [false; 3] });
        plain
    }

    /// Forgets the arrays that the kernel can't stage, which would spoil every set that has them.
    pub(super) fn keep_stageable(&mut self, mut compiles: impl FnMut(&Schedule) -> bool) {
        let plain = self.plain();
        self.stageable.retain(|array| {
            let mut alone = plain.clone();
            alone.prefetches.push(Prefetch::new(array));
            compiles(&alone)
        });
    }

    /// Schedules that differ widely, the likeliest first. `pick` is the cost model's factors.
    pub(super) fn seeds(&self, pick: Option<[u32; 3]>, gpu: Gpu) -> Vec<Schedule> {
        let plain = self.plain();
        let coarsened = |base: &Schedule, factors, x| match self.fixed.coarsening {
            Some(_) => base.clone(),
            None => with_coarsening(base, factors, [x, false, false]),
        };
        let mut staged = self.staged(&plain, &|_| true, None);
        let square = with_workgroup(&staged, WORKGROUPS[0]);
        if self.allows(&square) {
            staged = square;
        }
        // Striding x keeps neighbouring invocations on neighbouring addresses.
        let both = |base, factors| [true, false].map(|x| coarsened(base, factors, x));
        let (likely, others) = FACTORS.split_at(LIKELY_FACTORS);
        // Where shared memory is ordinary memory, staging is tried only as a step from the best.
        let may_pay = !self.stageable.is_empty() && !matches!(gpu, Gpu::Mali | Gpu::Llvmpipe);
        let tiled = STAGED_FACTORS.iter().filter(|_| may_pay);
        let all = (pick.iter().chain(likely).flat_map(|&factors| both(&plain, factors)))
            .chain(tiled.flat_map(|&factors| both(&staged, factors)))
            .chain(others.iter().flat_map(|&factors| both(&plain, factors)))
            .chain(WORKGROUPS.map(|workgroup| with_workgroup(&plain, workgroup)))
            .chain([plain.clone()]);
        all.filter(|schedule| self.allows(schedule)).collect()
    }

    /// The schedules that differ from one in a single step.
    pub(super) fn neighbours(&self, schedule: &Schedule) -> Vec<Schedule> {
        let mut found = Vec::new();
        if let Some(Coarsening { factors, strided }) = schedule.coarsening {
            let step = |axis: usize, factor: u32, up: bool| {
                let mut possible = self.factors[axis].iter().copied();
                if up {
                    possible.find(|&other| other > factor)
                } else {
                    possible.rfind(|&other| other < factor)
                }
            };
            found.extend(
                steps(factors, step).map(|factors| with_coarsening(schedule, factors, strided)),
            );
            found.extend((0..3).map(|axis| {
                with_coarsening(
                    schedule,
                    factors,
                    std::array::from_fn(|i| strided[i] != (i == axis)),
                )
            }));
        }
        if let Some(workgroup) = schedule.workgroup.or(self.workgroup) {
            let step = |_, size: u32, up| Some(if up { size * 2 } else { size / 2 });
            found.extend(
                steps(workgroup, step).map(|workgroup| with_workgroup(schedule, workgroup)),
            );
        }
        found.extend(self.restaged(schedule));
        found.extend(self.remapped(schedule));
        found.retain(|neighbour| self.allows(neighbour));
        found
    }

    /// With one other choice for the whole program: in fusion, in lanes or in chunks.
    pub(super) fn remapped(&self, schedule: &Schedule) -> Vec<Schedule> {
        let mut found = Vec::new();
        let mut add = |change: &dyn Fn(&mut Schedule)| {
            let mut changed = schedule.clone();
            change(&mut changed);
            found.extend((changed != *schedule).then_some(changed));
        };
        if self.may_fuse && self.fixed.fusion.is_none() {
            add(&|it| it.fusion = it.fusion.xor(Some(false)));
        }
        if self.may_cooperate && self.fixed.lanes.is_none() {
            let possible = LANES.into_iter().filter(|&lanes| lanes <= self.limits.invocations);
            possible.for_each(|lanes| add(&|it| it.lanes = Some(lanes)));
        }
        if self.may_cooperate && self.fixed.chunks.is_none() {
            CHUNKS.into_iter().for_each(|chunks| add(&|it| it.chunks = Some(chunks)));
        }
        found
    }

    /// With one more or one fewer array staged, with all of them, and with each size of tile.
    fn restaged(&self, schedule: &Schedule) -> Vec<Schedule> {
        let own = &schedule.prefetches[self.fixed.prefetches.len()..];
        let is_staged = |name: &str| own.iter().any(|prefetch| prefetch.array == name);
        let tile = own.first().and_then(|prefetch| prefetch.tile);
        let all = self.staged(schedule, &|_| true, tile);
        let retiled = TILES.map(|tile| self.staged(schedule, &is_staged, Some(tile)));
        let toggled = self
            .stageable
            .iter()
            .map(|one| self.staged(schedule, &|name| is_staged(name) != (name == one), tile));
        [all].into_iter().chain(retiled).chain(toggled).collect()
    }

    /// With these arrays staged, besides those that the user has named.
    fn staged(
        &self,
        schedule: &Schedule,
        arrays: &dyn Fn(&str) -> bool,
        tile: Option<u32>,
    ) -> Schedule {
        let mut changed = schedule.clone();
        changed.prefetches.clone_from(&self.fixed.prefetches);
        let wanted = self.stageable.iter().filter(|name| arrays(name));
        changed.prefetches.extend(wanted.map(|name| {
            let mut request = Prefetch::new(name);
            request.tile = tile;
            request
        }));
        changed
    }

    fn allows(&self, schedule: &Schedule) -> bool {
        let coarsening = |Coarsening { factors, .. }: Coarsening| {
            factors.iter().product::<u32>() <= MAX_COPIES
                && (0..3).all(|axis| self.factors[axis].contains(&factors[axis]))
        };
        let workgroup = |sizes: [u32; 3]| {
            let fits = |axis: usize| {
                (1..=self.limits.workgroup[axis]).contains(&sizes[axis])
                    && (sizes[axis] == 1 || self.factors[axis].len() > 1)
            };
            self.workgroup.is_some()
                && (0..3).all(fits)
                && sizes.iter().product::<u32>() <= self.limits.invocations
        };
        let fixed = &self.fixed;
        fixed.coarsening.map_or_else(
            || schedule.coarsening.is_none_or(coarsening),
            |own| schedule.coarsening == Some(own),
        ) && fixed.workgroup.map_or_else(
            || schedule.workgroup.is_none_or(workgroup),
            |own| schedule.workgroup == Some(own),
        )
    }
}

/// One axis up, one axis down, or both.
fn steps(
    sizes: [u32; 3],
    step: impl Fn(usize, u32, bool) -> Option<u32>,
) -> impl Iterator<Item = [u32; 3]> {
    let axes = [None, Some(0), Some(1), Some(2)];
    let moves = axes.into_iter().flat_map(move |down| axes.map(|up| (up, down)));
    moves.filter(|(up, down)| up != down).filter_map(move |(up, down)| {
        let mut moved = sizes;
        for (axis, up) in [(up, true), (down, false)] {
            if let Some(axis) = axis {
                moved[axis] = step(axis, sizes[axis], up)?;
            }
        }
        Some(moved)
    })
}

fn with_coarsening(schedule: &Schedule, factors: [u32; 3], strided: [bool; 3]) -> Schedule {
    let strided = std::array::from_fn(|axis| strided[axis] && factors[axis] > 1);
    let mut changed = schedule.clone();
    changed.coarsening = Some(Coarsening { factors, strided });
    changed
}

fn with_workgroup(schedule: &Schedule, workgroup: [u32; 3]) -> Schedule {
    let mut changed = schedule.clone();
    changed.workgroup = Some(workgroup);
    changed
}

fn read_only_arrays(kernel: &Kernel) -> Vec<String> {
    let written: Vec<_> = kernel.interface().written().collect();
    let read_only = kernel.memories.iter().filter(|(memory, _)| !written.contains(memory));
    let names = read_only.flat_map(|(_, data)| match (&data.space, &data.ty) {
        (Space::Ndarray(_), _) => vec![data.name.clone()],
        (Space::Buffer(_), DataType::Struct(block)) => {
            let arrays =
                block.members.iter().filter(|member| matches!(member.ty, DataType::Array(..)));
            arrays.map(|member| member.name.clone()).collect()
        }
        _ => Vec::new(),
    });
    names.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choices(workgroup: [u32; 3], fixed: &Schedule) -> Choices {
        let mut kernel = Kernel::new("k");
        kernel.workgroup = workgroup;
        Choices::new(&[kernel], fixed, Limits::ES)
    }

    #[test]
    fn factors_divide_a_stated_workgroup() {
        let choices = choices([6, 1, 1], &Schedule::default());
        let factors = |schedule: &Schedule| schedule.coarsening.unwrap().factors;
        let two = &choices.seeds(None, Gpu::Nvidia)[0];
        assert_eq!(factors(two), [2, 1, 1]);
        let mut next: Vec<u32> =
            choices.neighbours(two).iter().map(|next| factors(next)[0]).collect();
        next.dedup();
        assert_eq!(next, [3, 1, 2]);
    }

    #[test]
    fn a_tiled_product_is_among_the_first_seeds_and_one_step_from_larger_tiles() {
        let text = include_str!("../../../examples/matmul.kir");
        let kernels =
            kerneline_passes::dispatches(&kerneline_ir::text::read(text).unwrap(), &Limits::ES)
                .unwrap();
        let choices = Choices::new(&kernels, &Schedule::default(), Limits::DESKTOP);
        let spelled = |schedule: &Schedule| {
            Vec::from_iter(schedule.choices().into_iter().map(|(_, value)| value)).join(" ")
        };
        let seeds = choices.seeds(None, Gpu::Nvidia);
        let tiled = seeds[..8].iter().find(|seed| spelled(seed) == "4x4 16x16 a b").unwrap();
        let next = Vec::from_iter(choices.neighbours(tiled).iter().map(spelled));
        for step in [
            "8x4 16x16 a b",
            "4x4s 16x16 a b",
            "4x4 32x8 a b",
            "4x4 16x16 a::8 b::8",
            "4x4 16x16 b",
        ] {
            assert!(next.iter().any(|other| other == step), "{step} is not in {next:?}");
        }
        assert!(choices.seeds(None, Gpu::Mali).iter().all(|seed| seed.prefetches.is_empty()));
    }

    #[test]
    fn a_program_is_remapped_where_the_user_has_left_the_choice() {
        let text =
            "kernel k(x: f32[n], s: mut f32[]) { s[] = 0.0; forall i in 0..n { s[] += x[i]; } }";
        let program = kerneline_ir::text::parse(text, 0).unwrap()[0].lower(&Default::default());
        let mut fixed = Schedule::default();
        fixed.chunks = Some(7);
        let choices = Choices::new(&program.unwrap().dispatches(), &fixed, Limits::ES);
        let all = choices.neighbours(&fixed);
        assert!(all.iter().all(|it| it.chunks == Some(7) && it.lanes.is_none_or(|it| it <= 128)));
        assert!(all.iter().any(|it| it.fusion == Some(false)));
        assert!(all.iter().any(|it| it.lanes == Some(32)));
    }

    #[test]
    fn what_the_user_has_fixed_stays() {
        let fixed = with_coarsening(&Schedule::default(), [2, 2, 1], [false; 3]);
        let choices = choices([8, 8, 1], &fixed);
        let all = [choices.seeds(None, Gpu::Nvidia), choices.neighbours(&fixed)].concat();
        assert!(!all.is_empty() && all.iter().all(|schedule| *schedule == fixed));
    }
}
