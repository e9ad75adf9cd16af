//! Chooses how to coarsen, by trying each of a profile's candidates and estimating the result.

use kerneline_ir::{Diagnostic, Inst, InstKind, Kernel, Region};

use super::launch::{free_axes, size_forall};
use super::{Edges, Interior, Plan, replace_returns, rewrite, simplify, waits};
use crate::Coarsening;
use crate::analysis::effects::{is_pure, is_texel_access, reads_texels};
use crate::analysis::loops::{Counter, TestedLoop, defined_in, may_be_long};
use crate::analysis::pressure::Pressure;
use crate::analysis::stride::{Stride, Strides};
use crate::analysis::uniformity::Uniformity;
use crate::context::Context;
use crate::cost::{INSTRUCTION, value_cost};
use crate::profile::Profile;
use crate::vectorize;

/// The most instructions that all copies together may have.
const MAX_SIZE: usize = 12_000;

/// The iterations that a loop is taken to make, unless it makes fewer for certain.
const ITERATIONS: usize = 32;

/// A candidate must cost at most so many hundredths of the best smaller one.
const IMPROVEMENT: u64 = 93;

/// With more registers than these, fewer invocations run at a time on Mali and NVIDIA.
const FULL_OCCUPANCY: u32 = 32;

/// A candidate that takes more must leave at most so many hundredths of the work.
const WORTH_OCCUPANCY: u64 = 85;

/// The instructions that test whether an invocation is in the interior.
const INTERIOR_TEST: u64 = 12;

/// The code for the edges may be so many times as long as that for the interior.
const MAX_EDGE_GROWTH: usize = 3;

/// A kernel in one of its forms, after the passes that follow coarsening.
#[derive(Clone, Copy)]
struct Estimate {
    /// The work for each original invocation, in sixty-fourths of an instruction.
    work: u64,
    registers: u32,
    /// Its instructions.
    size: usize,
    is_mostly_vectors: bool,
}

/// The cost model for one kernel.
pub(super) struct Model<'a, F> {
    kernel: &'a Kernel,
    /// The kernel as it is in the interior, if that may get a path of its own.
    interior: Option<Kernel>,
    context: &'a Context<'a>,
    /// Runs the later passes on a trial.
    finish: &'a F,
}

impl<'a, F: Fn(&mut Kernel)> Model<'a, F> {
    pub(super) fn new(kernel: &'a Kernel, context: &'a Context<'a>, finish: &'a F) -> Self {
        // Invocations on different paths could not meet at a barrier.
        let may_branch =
            context.profile.skips_branches && !waits(kernel, &kernel[kernel.body].insts);
        let interior = (may_branch && reads_texels(kernel)).then(|| {
            let mut inside = kernel.clone();
            replace_returns(&mut inside);
            inside.body = Interior::of(&mut inside, context)?.body;
            simplify(&mut inside, context);
            Some(inside)
        });
        Self { kernel, interior: interior.flatten(), context, finish }
    }

    /// The best of a profile's candidates, unless too little is gained or registers run out.
    pub(super) fn choose(&self) -> Option<Plan> {
        let (kernel, profile) = (self.kernel, self.context.profile);
        let for_vectors =
            (!vectorize::arrays(kernel, self.context).is_empty()).then_some(vectorize::COARSENING);
        let mut candidates = candidates(kernel, profile, for_vectors).peekable();
        candidates.peek()?;
        let mut plain = kernel.clone();
        (self.finish)(&mut plain);
        if profile.hides_latency && accumulates_in_memory(&plain) {
            return None;
        }
        let before = Estimate::of(&plain, profile, [1; 3]).work;
        let (mut to_beat, mut best) = (before * profile.worthwhile / 100, None);
        let resized = |kernel: &Kernel, coarsening: Coarsening| {
            let mut resized = kernel.clone();
            size_forall(&mut resized, kernel.workgroup, coarsening.factors);
            resized
        };
        let budget =
            if reads_texels(kernel) { profile.tile_registers } else { profile.coarse_registers };
        for coarsening in candidates {
            let usual = resized(self.interior.as_ref().unwrap_or(kernel), coarsening);
            let (estimate, plan) = self.best_edges(&usual, coarsening).ok()?;
            tracing::debug!(?coarsening, estimate.work, estimate.registers, to_beat, "estimated");
            // Without vectors, adjacent copies only spoil coalescing.
            let suits = Some(coarsening) != for_vectors || estimate.is_mostly_vectors;
            let loses_occupancy = profile.hides_latency && estimate.registers > FULL_OCCUPANCY;
            let pays = estimate.work <= to_beat
                && (!loses_occupancy || estimate.work * 100 <= before * WORTH_OCCUPANCY);
            if suits && pays && estimate.registers <= budget {
                (to_beat, best) = (estimate.work * IMPROVEMENT / 100, Some((estimate, plan)));
            }
        }
        let (estimate, plan) = best?;
        if self.interior.is_none() {
            return Some(plan);
        }
        let whole = resized(kernel, plan.coarsening);
        self.around_interior(&whole, (estimate, plan)).ok()
    }

    /// The best way to coarsen by given factors.
    pub(super) fn plan(&self, coarsening: Coarsening) -> Result<Plan, Diagnostic> {
        let Some(interior) = &self.interior else {
            return Ok(self.best_edges(self.kernel, coarsening)?.1);
        };
        self.around_interior(self.kernel, self.best_edges(interior, coarsening)?)
    }

    /// The better of masks and a fast path.
    fn best_edges(
        &self,
        kernel: &Kernel,
        coarsening: Coarsening,
    ) -> Result<(Estimate, Plan), Diagnostic> {
        let [fast, masked] = self.both_edges(kernel, coarsening)?;
        let retrying_pays = fast.0.work * 100 < masked.0.work * self.context.profile.worth_retrying;
        Ok(if retrying_pays { fast } else { masked })
    }

    /// What serves the edges, given the estimate and the plan for the interior. They are rare, so the form with
    /// the least code wins, of those that share within a budget of registers.
    fn around_interior(
        &self,
        kernel: &Kernel,
        (inside, within): (Estimate, Plan),
    ) -> Result<Plan, Diagnostic> {
        let coarsening = within.coarsening;
        let forms = self.both_edges(kernel, coarsening)?;
        // The kernel gets the registers of its hungriest path, and clamps need some.
        let budget = self.context.profile.tile_registers.max(inside.registers * 3 / 2);
        let fitting = || forms.iter().rev().filter(|(estimate, _)| estimate.registers <= budget);
        let copies: u32 = coarsening.factors.iter().product();
        let with_test = inside.work + 64 * INTERIOR_TEST / u64::from(copies);
        if let Some(&(_, plan)) = fitting().find(|(estimate, _)| estimate.work <= with_test) {
            return Ok(plan);
        }
        // Masks share nothing where the live copies need not come first, as under a test of floats.
        let [(fast, _), _] = forms;
        let smallest = fitting()
            .filter(|(estimate, _)| estimate.work <= fast.work * 3 / 2)
            .filter(|(estimate, _)| estimate.size <= MAX_EDGE_GROWTH * inside.size)
            .min_by_key(|(estimate, _)| estimate.size);
        let edges = smallest.map_or(Edges::OneByOne, |(_, plan)| plan.edges);
        Ok(Plan { coarsening, edges, interior: Some(within.edges) })
    }

    /// A fast path, and masks.
    fn both_edges(
        &self,
        kernel: &Kernel,
        coarsening: Coarsening,
    ) -> Result<[(Estimate, Plan); 2], Diagnostic> {
        let plan = |edges| Plan { coarsening, edges, interior: None };
        let attempt = |edges| {
            let mut trial = kernel.clone();
            let retries = rewrite(&mut trial, self.context, plan(edges))?.may_retry;
            (self.finish)(&mut trial);
            // The loop that retries runs only at edges.
            let (body, size) = (trial.body, trial.walk(trial.body).count());
            let is_loop = |&inst: &Inst| matches!(trial[inst].kind, InstKind::Loop(_));
            if let Some(at) = trial[body].insts.iter().rposition(is_loop).filter(|_| retries) {
                trial[body].insts.truncate(at);
            }
            let estimate = Estimate::of(&trial, self.context.profile, coarsening.factors);
            Ok((Estimate { size, ..estimate }, retries))
        };
        let (fast, retries) = attempt(Edges::Retried)?;
        let masked = if retries { attempt(Edges::Masked)?.0 } else { fast };
        Ok([(fast, plan(Edges::Retried)), (masked, plan(Edges::Masked))])
    }
}

/// Whether a long loop stores to one element of a buffer in every iteration. It then waits for memory
/// however many loads its copies share.
fn accumulates_in_memory(kernel: &Kernel) -> bool {
    let loops = kernel.walk(kernel.body).filter(|&inst| may_be_long(kernel, inst));
    let is_innermost = |&body: &Region| !kernel.walk(body).any(|inst| may_be_long(kernel, inst));
    loops.flat_map(|inst| kernel[inst].kind.regions()).filter(is_innermost).any(|body| {
        let varying = defined_in(kernel, body);
        kernel[body].insts.iter().any(|&inst| {
            matches!(kernel[inst].kind, InstKind::Store(memory) if kernel[memory].is_storage())
                && !kernel.address(inst).iter().any(|index| varying.contains(index))
        })
    })
}

/// The profile's candidates, and one more, that leave a whole workgroup of a useful size.
fn candidates<'a>(
    kernel: &'a Kernel,
    profile: &'a Profile,
    extra: Option<Coarsening>,
) -> impl Iterator<Item = Coarsening> + 'a {
    let (free, size) = (free_axes(kernel), kernel.walk(kernel.body).count());
    let loops = kernel.walk(kernel.body).any(|inst| may_be_long(kernel, inst));
    let fits = move |candidate: &Coarsening| {
        let factors = candidate.factors;
        let left = (0..3).map(|axis| {
            if free[axis] { kernel.workgroup[axis] } else { kernel.workgroup[axis] / factors[axis] }
        });
        (0..3).all(|axis| free[axis] || kernel.workgroup[axis].is_multiple_of(factors[axis]))
            && left.fold(1, u32::saturating_mul) >= profile.least_invocations
            && (!loops || factors[0] <= profile.looping_copies)
            && size * factors.iter().product::<u32>() as usize <= MAX_SIZE
    };
    let shapes = if reads_texels(kernel) { profile.tiles } else { profile.coarsenings };
    shapes.iter().copied().chain(extra).filter(fits)
}

impl Estimate {
    fn of(kernel: &Kernel, profile: &Profile, factors: [u32; 3]) -> Self {
        let (uniformity, pressure) = (Uniformity::of(kernel), Pressure::of(kernel));
        let meter = Meter {
            kernel,
            profile,
            has_gaps: factors[0] > 1,
            uniformity,
            strides: Strides::across_lanes(kernel),
        };
        let work = meter.region(kernel.body).saturating_add(profile.start_cost);
        let copies: u32 = factors.iter().product();
        let registers = if reads_texels(kernel) {
            pressure.scalar_peak(kernel)
        } else {
            pressure.peak(0..u32::MAX)
        };
        let slowed = work.min(1 << 32) * 64 * (profile.halving_registers + u64::from(registers))
            / profile.halving_registers;
        // A lane that a narrow row leaves idle costs about half as much as a busy one.
        let row = u64::from(kernel.workgroup[0]);
        let hundredths = 50 + 50 * row.next_multiple_of(profile.row_lanes.into()) / row;
        Self {
            work: slowed * hundredths / 100 / u64::from(copies),
            registers,
            size: kernel.walk(kernel.body).count(),
            is_mostly_vectors: vectorize::is_mostly_vectors(kernel),
        }
    }
}

/// What each instruction of a kernel costs, with all that is inside it. A long loop counts in full.
pub(crate) fn work_of<'a>(kernel: &'a Kernel, profile: &'a Profile) -> impl Fn(Inst) -> u64 + 'a {
    let meter = Meter {
        kernel,
        profile,
        uniformity: Uniformity::of(kernel),
        has_gaps: false,
        strides: Strides::across_lanes(kernel),
    };
    move |inst| {
        let counter = TestedLoop::of(kernel, inst).and_then(|tested| tested.counter(kernel));
        let is_fixed = |it: &Counter| {
            [it.start, it.bound, it.step].iter().all(|&it| kernel.as_constant(it).is_some())
        };
        let most = ITERATIONS * ITERATIONS;
        let iterations =
            counter.filter(is_fixed).map(|it| it.iterations(kernel, most).unwrap_or(most));
        meter.inst(inst).saturating_mul((iterations.unwrap_or(0) / ITERATIONS).max(1) as u64)
    }
}

struct Meter<'a> {
    kernel: &'a Kernel,
    profile: &'a Profile,
    uniformity: Uniformity,
    /// Whether neighbouring invocations are several texels apart.
    has_gaps: bool,
    strides: Strides,
}

impl Meter<'_> {
    fn region(&self, region: Region) -> u64 {
        self.kernel[region].insts.iter().fold(0, |sum, &inst| sum.saturating_add(self.inst(inst)))
    }

    fn inst(&self, inst: Inst) -> u64 {
        let (kernel, data) = (self.kernel, &self.kernel[inst]);
        let lanes = data
            .results
            .first()
            .or(data.args.last())
            .map_or(1, |&value| kernel[value].ty.lanes() as u64);
        match data.kind {
            InstKind::If { then, otherwise } => {
                self.region(then).saturating_add(self.region(otherwise)).saturating_add(2)
            }
            InstKind::Block(body) => self.region(body),
            InstKind::Loop(body) => {
                let iterations = TestedLoop::of(kernel, inst)
                    .and_then(|tested| tested.counter(kernel)?.iterations(kernel, ITERATIONS));
                self.region(body).saturating_mul(iterations.unwrap_or(ITERATIONS) as u64)
            }
            InstKind::Op { .. } => {
                u64::from(value_cost(kernel, data.results[0]) / INSTRUCTION) * lanes
            }
            _ if is_pure(kernel, inst) => 0,
            // With adjacent copies along x, a store leaves gaps in each line that it writes.
            InstKind::Store(_) if is_texel_access(kernel, inst) && self.has_gaps => {
                2 * self.profile.texel_cost
            }
            _ if is_texel_access(kernel, inst) => self.profile.texel_cost,
            InstKind::Load(_)
                if data.args.iter().all(|&index| self.uniformity.value(index).is_empty()) =>
            {
                self.profile.uniform_load_cost
            }
            _ if self.strides.of(inst) == Stride::Far => self.profile.scattered_cost,
            // It is one request, but for four times the bytes.
            InstKind::Load(view) | InstKind::Store(view) if kernel.viewed_array(view).is_some() => {
                2 * self.profile.access_cost
            }
            _ => self.profile.access_cost,
        }
    }
}
