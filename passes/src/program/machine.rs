//! What the mappings of whole programs know of the device, and the scratch array that they share.

use kerneline_ir::{DataType, Extent, Kernel, Memory, MemoryData, Ndarray, Space, Type};

use crate::profile::{Mapping, Profile};
use crate::{Limits, Settings};

/// A profile's numbers, within the limits and with the schedule's choices in their place.
pub(super) struct Machine {
    pub(super) limits: Limits,
    pub(super) mapping: &'static Mapping,
    /// The invocations of a workgroup that reduces. A power of two, as are all sizes here.
    pub(super) workgroup: u32,
    pub(super) width: u32,
    pub(super) copies: u32,
    /// The workgroups that share one reduction.
    pub(super) groups: u32,
    pub(super) storing_groups: u32,
    pub(super) max_groups: u32,
    /// Each size of team for a row, with the least length that it takes.
    pub(super) teams: Vec<(u32, i32)>,
}

impl Machine {
    pub(super) fn of(settings: &Settings) -> Self {
        let (mapping, limits, schedule) =
            (&Profile::of(settings.gpu).mapping, settings.limits, &settings.schedule);
        let wanted = schedule.lanes.filter(|&lanes| lanes > 1).unwrap_or(mapping.workgroup);
        let workgroup = 1 << wanted.min(limits.invocations).min(limits.workgroup[0]).max(1).ilog2();
        // A team pays once each lane has a few elements.
        let teams = match schedule.lanes {
            Some(_) => vec![(workgroup, workgroup as i32 / 2)],
            None => {
                mapping.teams.iter().map(|&(lanes, least)| (lanes.min(workgroup), least)).collect()
            }
        };
        // A schedule that shapes the plain mapping asks for that.
        let shares_rows = schedule.lanes.map_or(!schedule.shapes_dispatches(), |lanes| lanes > 1);
        let mut teams = Vec::from_iter(teams.into_iter().filter(|team| team.0 > 1 && shares_rows));
        teams.dedup_by_key(|team| team.0);
        let [groups, storing_groups] = [mapping.groups, mapping.storing_groups]
            .map(|groups| schedule.chunks.unwrap_or(groups).clamp(1, 1 << 14));
        Self {
            limits,
            mapping,
            workgroup,
            width: mapping.width,
            copies: mapping.copies,
            groups,
            storing_groups,
            max_groups: mapping.max_groups,
            teams,
        }
    }

    /// Whether a kernel's shared memory is within the limit.
    pub(super) fn holds(&self, kernel: &Kernel) -> bool {
        shared_bytes(kernel) <= self.limits.shared_bytes.into()
    }
}

/// The size of the shared memory that a kernel uses.
pub(crate) fn shared_bytes(kernel: &Kernel) -> u64 {
    let used = rustc_hash::FxHashSet::from_iter(
        kernel.walk(kernel.body).filter_map(|inst| kernel[inst].kind.memory()),
    );
    let shared =
        used.into_iter().map(|memory| &kernel[memory]).filter(|data| data.space == Space::Shared);
    shared.map(MemoryData::widened_bytes).fold(0, u64::saturating_add)
}

/// The temporary in which one dispatch leaves partial results for the next. All reductions of a
/// program share it, so that it takes one binding.
pub(super) struct Partials {
    name: String,
    binding: u32,
    words: u32,
    /// The names of the program's memories and of the other temporaries.
    taken: Vec<String>,
    others: u32,
}

impl Partials {
    pub(super) fn new(program: &Kernel) -> Self {
        let mut name = "partials".to_owned();
        while program.memories.values().any(|data| data.name == name) {
            name.push('x');
        }
        let storage = program.memories.values().filter(|data| data.is_storage());
        let binding = storage.filter_map(|data| Some(data.bindings()?.end)).max().unwrap_or(0);
        let taken = program.memories.values().map(|data| data.name.clone()).collect();
        Self { name, binding, words: 0, taken, others: 0 }
    }

    /// The name and the binding of another temporary, which serves an array.
    pub(super) fn declare_beside(&mut self, array: &str) -> (String, u32) {
        let mut name = format!("{array}_words");
        while self.taken.contains(&name) {
            name.push('x');
        }
        self.taken.push(name.clone());
        self.others += 1;
        (name, self.binding + self.others)
    }

    /// A device has at least as many bindings as blocks. A program that is past those needs more anyway.
    pub(super) fn has_binding(&self, machine: &Machine) -> bool {
        self.binding != machine.limits.storage_blocks
    }

    pub(super) fn declare(&self, kernel: &mut Kernel) -> Memory {
        let mut shape = Ndarray::new(vec![Extent::Fixed(0)]);
        shape.is_temporary = true;
        let mut data = MemoryData::new(
            &self.name,
            DataType::from(Type::U32).array(None),
            Space::Ndarray(shape),
        );
        (data.binding, data.qualifiers.restrict) = (Some(self.binding), true);
        kernel.memories.push(data)
    }

    pub(super) fn reserve(&mut self, words: u32) {
        self.words = self.words.max(words);
    }

    /// Gives it the length that all reductions together have asked for.
    pub(super) fn settle(&self, kernel: &mut Kernel) {
        for data in kernel.memories.values_mut().filter(|data| data.name == self.name) {
            if let Space::Ndarray(shape) = &mut data.space {
                shape.extents = vec![Extent::Fixed(self.words)];
            }
        }
    }
}
