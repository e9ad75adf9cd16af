//! The checks and the records that go with an access to a word, and the messages for its faults.

use std::fmt::Write as _;
use std::ops::Range;

use cranelift_entity::EntitySet;
use smallvec::SmallVec;

use super::access::{AccessSite, Action};
use super::machine::Machine;
use super::race::{Conflict, Role, Witness};
use super::shadow::Mark;
use super::{Access, AccessKind, Binding};
use crate::{AtomicOp, DataType, Diagnostic, Severity, Space, Value};

/// Starts the help of a fault that other data might not cause.
pub(super) const BLAME: &str = "the data decides this";

impl Machine<'_> {
    /// Checks and records an access to one word of a store. `value` is what a plain store puts there.
    pub(super) fn touch(
        &mut self,
        site: &AccessSite,
        registers: &[u64],
        (number, word): (usize, usize),
        value: Option<u32>,
    ) -> Result<(), Diagnostic> {
        self.touch_bytes(site, registers, (number, word), 0..4, value)
    }

    /// The same for some bytes of the word. Accesses to different bytes don't race.
    pub(super) fn touch_bytes(
        &mut self,
        site: &AccessSite,
        registers: &[u64],
        (number, word): (usize, usize),
        bytes: Range<usize>,
        value: Option<u32>,
    ) -> Result<(), Diagnostic> {
        let parts = self.objects.parts.max(1);
        if let Some(touched) = &mut self.touched {
            touched.push((Some(number), word));
        }
        let (store, kind) = (&mut self.objects.stores[number], site.kind());
        let Some(object) = store.traced else { return Ok(()) };
        let length = store.words.get().len();
        if self.is_tracing && (kind != AccessKind::Load || !self.probe.traces_only_writes) {
            let last_traced = &mut store.last_traced[kind as usize];
            if last_traced.is_empty() {
                *last_traced = vec![0; length];
            }
            let stretch = self.trace.stretches.len() as u32 + self.member + 1;
            if std::mem::replace(&mut last_traced[word], stretch) != stretch {
                let (word, inst) = (word as u32, site.inst);
                self.trace.accesses.push(Access { object, word, kind, inst });
                self.is_tracing = self.trace.accesses.len() < self.probe.trace_limit;
            }
        }
        if let Some(is_set) = &mut store.shadow.is_set {
            is_set[word] |=
                matches!(site.action, Action::Store | Action::Atomic(AtomicOp::Exchange))
                    || (site.adds && store.buffer.is_some());
            if !is_set[word] {
                self.probe.unset_read = store.buffer.map(|buffer| (buffer, word));
                let cause = match store.buffer {
                    Some(_) => " before anything has written it",
                    None => ", shared memory that is not yet written",
                };
                return Err(self.fault(site, registers, cause));
            }
        }
        if kind != AccessKind::Load {
            store.shadow.marks[word].record(Mark::written(kind, site.value.ty.scalar));
            self.written.iter_mut().for_each(|written| written.push((number, word)));
        }
        if store.last_write.is_none() || !self.options.find_races {
            return Ok(());
        }
        let access = self.clock.access(site.role, site.inst, site.path.volatile);
        let held = store.words.get()[word] << (32 - 8 * bytes.end) >> (32 - 8 * bytes.len());
        let is_repeat = value == Some(held);
        let is_shared = store.buffer.is_none();
        let witnesses = &mut store.witnesses;
        let mut rivals = SmallVec::<[Witness; 3]>::new();
        for part in bytes.start * parts / 4..bytes.end * parts / 4 {
            let found = witnesses.record(
                &self.clock,
                access,
                word * parts + part,
                length * parts,
                is_shared,
            );
            rivals.extend(found.into_iter().flatten());
        }
        for rival in rivals {
            match self.clock.conflict(self.kernel, rival, access, is_shared) {
                None => {}
                // Whichever store lands last, the word is the same.
                Some(_) if is_repeat && rival.role == Role::Store => {}
                Some(Conflict::NotCoherent) if !self.warnings.is_empty() => {}
                Some(Conflict::NotCoherent) => {
                    let race = self.race(site, registers, rival, Conflict::NotCoherent);
                    self.warnings.push(race.with_severity(Severity::Warning));
                }
                Some(conflict) => return Err(self.race(site, registers, rival, conflict)),
            }
        }
        Ok(())
    }

    fn race(
        &self,
        site: &AccessSite,
        registers: &[u64],
        rival: Witness,
        why: Conflict,
    ) -> Diagnostic {
        let other = &self.kernel[rival.inst];
        let verb = match rival.role {
            Role::Store => AccessKind::Store,
            Role::Atomic => AccessKind::Atomic,
            Role::Load | Role::Seed => AccessKind::Load,
        }
        .verb();
        let apart = match why {
            Conflict::OtherGroup => "in another workgroup",
            Conflict::NoBarrier => "with no barrier between",
            Conflict::NoFence => "before a barrier that orders only shared memory",
            Conflict::NotCoherent => "before a barrier, but not as `coherent` memory",
        };
        let cause = format!(", which {} {verb} {apart}", self.grid.name(self.clock.moment(rival)));
        let mut fault = self.fault(site, registers, &cause);
        let through = other.kind.memory().map_or("", |memory| &self.kernel[memory].name);
        fault = fault.note(other.span, format!("the other access, through `{through}`"));
        if why == Conflict::NotCoherent {
            return fault.help("the write is certain to be seen only if the memory is `coherent`");
        }
        fault.message.insert_str(0, "race: ");
        if why == Conflict::NoFence {
            return fault.help(
                "make the memory `coherent`, and put a memory barrier (in .kir, `fence`) before the barrier",
            );
        }
        self.blame(
            fault,
            &[self.kernel.address(site.inst), self.kernel.address(rival.inst)].concat(),
        )
    }

    /// Adds that other data might not show a fault, if the host's values decide one of the indices.
    pub(super) fn blame(&self, fault: Diagnostic, indices: &[Value]) -> Diagnostic {
        let kernel = self.kernel;
        let (mut pending, mut seen) = (indices.to_vec(), EntitySet::new());
        while let Some(value) = pending.pop() {
            let Some(inst) = kernel.definition(value).filter(|&inst| seen.insert(inst)) else {
                continue;
            };
            match kernel[inst].kind.memory().map(|memory| (memory, &kernel[memory])) {
                Some((memory, _)) if kernel.is_extent(memory) => {}
                Some((_, data)) if Binding::of(data).is_some() || data.is_set_by_value() => {
                    let name = &data.name;
                    return fault.help(format!("{BLAME}: the index depends on `{name}`"));
                }
                _ => pending.extend(&kernel[inst].args),
            }
        }
        fault
    }

    /// An error that says who accesses what, followed by `cause`.
    pub(super) fn fault(&self, site: &AccessSite, registers: &[u64], cause: &str) -> Diagnostic {
        let (who, verb) = (self.grid.name(self.now), site.kind().verb());
        let message = format!("{who} {verb} `{}`{cause}", self.place(site, registers));
        Diagnostic::error(self.kernel[site.inst].span, message)
    }

    /// The place that an access addresses, as the source would spell it.
    fn place(&self, site: &AccessSite, registers: &[u64]) -> String {
        let memory = &self.kernel[site.memory];
        let (mut text, mut ty, mut axes) = (memory.name.clone(), Some(memory.ty.clone()), 0);
        match &memory.space {
            Space::Buffer(block) | Space::UniformBlock(block) if block.anonymous => text.clear(),
            Space::Ndarray(shape) if !shape.flat => axes = shape.extents.len(),
            _ => {}
        }
        for (level, register) in site.address.iter().enumerate() {
            let index = register.get(registers);
            let lanes: Vec<_> =
                (0..register.ty.lanes()).map(|at| index.int(at).to_string()).collect();
            if let Some(DataType::Struct(fields)) = &ty {
                text.extend((!text.is_empty()).then_some('.'));
                text += &fields.members[index.int(0) as usize].name;
            } else if (1..axes).contains(&level) {
                text.insert_str(text.len() - 1, &format!(", {}", lanes[0]));
            } else {
                _ = write!(text, "[{}]", lanes.join(", "));
            }
            ty = ty.and_then(|ty| ty.step(index.as_int()));
        }
        text
    }
}
