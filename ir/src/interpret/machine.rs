//! Runs the workgroups of a dispatch, and the invocations of each from barrier to barrier.

use cranelift_entity::SecondaryMap;

use super::bounds::Doubts;
use super::code::{Code, Step};
use super::objects::{MAX_WORDS, Objects};
use super::race::{Clock, Moment};
use super::subset::Subset;
use super::{Coverage, Options, Probe, Run, Stretch, Tally, Trace, Traffic};
use crate::{Diagnostic, Input, Kernel, Memory, Span};

/// The state of one invocation.
#[derive(Clone)]
pub(super) struct Invocation {
    pub(super) registers: Vec<u64>,
    pub(super) locals: Vec<u32>,
    pub(super) doubts: Doubts,
    /// The barrier or the subgroup operation where it waits. `None` before it starts and after it ends.
    pub(super) waits_at: Option<usize>,
}

/// The sizes of a dispatch, which turn indices into positions.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub(super) workgroup: [u32; 3],
    pub(super) groups: [u32; 3],
}

/// The position along an axis of the `index`th cell of a box.
fn position(index: u32, size: [u32; 3], axis: u8) -> u32 {
    let axis = usize::from(axis);
    size[..axis].iter().fold(index, |index, length| index / length) % size[axis]
}

/// The cells of a box, if they can be counted.
fn volume(size: [u32; 3]) -> Option<u32> {
    u32::try_from(size.iter().map(|&length| u128::from(length)).product::<u128>()).ok()
}

impl Grid {
    fn input(self, input: Input, who: Moment) -> u32 {
        match input {
            Input::GlobalId(axis) => self
                .input(Input::GroupId(axis), who)
                .wrapping_mul(self.workgroup[usize::from(axis)])
                .wrapping_add(self.input(Input::LocalId(axis), who)),
            Input::LocalId(axis) => position(who.local, self.workgroup, axis),
            Input::LocalIndex => who.local,
            Input::GroupId(axis) => position(who.group, self.groups, axis),
            Input::GroupCount(axis) => self.groups[usize::from(axis)],
        }
    }

    /// An invocation by its global id, for a message.
    pub(super) fn name(self, who: Moment) -> String {
        let [x, y, z] = [0, 1, 2].map(|axis| self.input(Input::GlobalId(axis), who));
        format!("invocation ({x}, {y}, {z})")
    }
}

pub(super) struct Machine<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) objects: &'a mut Objects,
    pub(super) options: &'a Options,
    pub(super) probe: &'a mut Probe,
    pub(super) grid: Grid,
    pub(super) now: Moment,
    pub(super) clock: Clock,
    pub(super) warnings: Vec<Diagnostic>,
    pub(super) is_tracing: bool,
    /// The store, unless it is local, and the position of each word of the last access, for bounds.
    pub(super) touched: Option<Vec<(Option<usize>, usize)>>,
    pub(super) tallies: SecondaryMap<Memory, Tally>,
    pub(super) trace: Trace,
    /// The invocation's position in its subgroup, where those take turns.
    pub(super) member: u32,
    /// The store and the position of each word that the workgroup has written, if it may be given up.
    pub(super) written: Option<Vec<(usize, usize)>>,
    pub(super) code: &'a Code,
    steps: u64,
    /// The count of steps past which the current workgroup may not run.
    last_step: u64,
    /// The lanes that a move has read and not yet written.
    moved: Vec<u64>,
}

pub(super) fn dispatch(
    kernel: &Kernel,
    code: &Code,
    objects: &mut Objects,
    groups: [u32; 3],
    options: &Options,
    probe: &mut Probe,
) -> Result<Run, Diagnostic> {
    let too_large =
        || Diagnostic::unsupported(Span::NONE, "the dispatch is too large to interpret");
    let (size, count) = volume(kernel.workgroup).zip(volume(groups)).ok_or_else(too_large)?;
    // Without barriers each invocation ends before the next starts, and one state serves them all.
    let pauses = code.steps.iter().any(|step| matches!(step, Step::Barrier { .. }))
        || code.subgroup_size.is_some();
    let states = if pauses { size as usize } else { 1 };
    if states.saturating_mul(code.registers.len() + objects.local_words + 16) > MAX_WORDS
        || !Clock::can_name(kernel)
    {
        return Err(too_large());
    }
    let (registers, locals) = (code.registers.clone(), vec![0; objects.local_words]);
    let doubts = match probe.finds_bounds {
        true => Doubts::new(registers.len(), locals.len()),
        false => Doubts::default(),
    };
    let mut invocations = vec![Invocation { registers, locals, doubts, waits_at: None }; states];

    let trace = Trace { objects: objects.traced.clone(), ..Trace::default() };
    let grid = Grid { workgroup: kernel.workgroup, groups };
    let (now, tallies, steps, last_step, moved, warnings) = Default::default();
    let (clock, is_tracing) =
        (Clock::new(size, states, code.subgroup_size.unwrap_or(1)), options.trace);
    let touched = probe.finds_bounds.then(Vec::new);
    let subset = probe.subset;
    let mut machine = Machine {
        member: 0,
        written: matches!(subset, Subset::Patches { .. }).then(Vec::new),
        kernel,
        objects,
        options,
        probe,
        grid,
        now,
        clock,
        warnings,
        is_tracing,
        touched,
        tallies,
        trace,
        code,
        steps,
        last_step,
        moved,
    };
    let mut coverage = Coverage { ran: 0, of: count.into() };
    for group in subset.groups(groups, count) {
        if subset.ends_after(machine.steps) {
            break;
        }
        match machine.group(group, size, &mut invocations) {
            Ok(()) => coverage.ran += 1,
            Err(_) if machine.written.is_some() && machine.probe.unset_read.take().is_some() => {
                machine.give_up_group(&mut invocations);
            }
            Err(fault) => return Err(fault),
        }
    }
    if options.trace && !machine.is_tracing {
        machine.trace.drop_last_group();
    }
    let mut traffic = Traffic::default();
    machine.tallies.iter().for_each(|(memory, &tally)| traffic.add(&kernel[memory], tally));
    let Machine { steps, trace, warnings, .. } = machine;
    Ok(Run { groups, steps, traffic, trace, warnings, coverage })
}

impl Machine<'_> {
    fn group(
        &mut self,
        group: u32,
        size: u32,
        states: &mut [Invocation],
    ) -> Result<(), Diagnostic> {
        self.objects.start_group();
        self.clock.start_group(group);
        self.written.iter_mut().for_each(Vec::clear);
        self.last_step =
            self.options.steps.min(self.steps.saturating_add(self.options.group_steps));
        for epoch in 0.. {
            self.clock.start_epoch();
            let width = self.code.subgroup_size;
            for local in 0..size {
                self.now = Moment { group, local };
                let state = local as usize % states.len();
                match width {
                    None => self.stretch(epoch, &mut states[state])?,
                    Some(width) if local % width == 0 => {
                        let end = size.min(local + width) as usize;
                        self.subgroup(local, epoch, &mut states[state..end])?;
                        self.now.local = local;
                    }
                    Some(_) => {}
                }
                self.check_convergence(&states[0], &states[state])?;
            }
            if states[0].waits_at.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// Runs the current invocation up to its next barrier, where it needs no other on the way.
    fn stretch(&mut self, epoch: u32, invocation: &mut Invocation) -> Result<(), Diagnostic> {
        let (first, was_tracing) = (self.trace.accesses.len(), self.is_tracing);
        self.resume(invocation)?;
        self.clock.end_stretch();
        if was_tracing {
            let (Moment { group, local }, accesses) = (self.now, first..self.trace.accesses.len());
            self.record(Stretch { group, epoch, local, accesses });
        }
        Ok(())
    }

    pub(super) fn record(&mut self, stretch: Stretch) {
        self.trace.stretches.push(stretch);
        let longest = self.trace.stretches.len().max(self.trace.accesses.len());
        self.is_tracing &= longest < self.probe.trace_limit;
    }

    /// Ends a workgroup that has read an unknown word. It might have written its words again.
    fn give_up_group(&mut self, states: &mut [Invocation]) {
        states.iter_mut().for_each(|state| state.waits_at = None);
        self.clock.skip_epoch();
        for &(store, word) in self.written.iter().flatten() {
            self.objects.stores[store].shadow.marks[word].set_unfinished();
        }
    }

    /// The place of the barrier where an invocation waits, and the iterations of the loops around it.
    fn barrier(&self, invocation: &Invocation) -> Option<(Span, Vec<u64>)> {
        let Step::Barrier { iterations, span } = &self.code.steps[invocation.waits_at?] else {
            return None;
        };
        Some((*span, iterations.iter().map(|&at| invocation.registers[at]).collect()))
    }

    /// Checks that the current invocation stopped where the workgroup's first did.
    fn check_convergence(
        &self,
        first: &Invocation,
        current: &Invocation,
    ) -> Result<(), Diagnostic> {
        let mut who = [Moment { local: 0, ..self.now }, self.now];
        let (span, other, elsewhere) = match (self.barrier(first), self.barrier(current)) {
            (None, None) => return Ok(()),
            (Some(a), Some(b)) if first.waits_at != current.waits_at => {
                (a.0, "waits at another", Some(b.0))
            }
            (Some(a), Some(b)) if a == b => return Ok(()),
            (Some((span, _)), Some(_)) => (span, "does so in another iteration of a loop", None),
            (Some((span, _)), None) => (span, "has ended", None),
            (None, Some((span, _))) => {
                who.reverse();
                (span, "has ended", None)
            }
        };
        let [waiting, absent] = who.map(|who| self.grid.name(who));
        let message = format!("divergent barrier: {waiting} waits here, but {absent} {other}");
        let mut fault = Diagnostic::error(span, message);
        fault.notes.extend(elsewhere.map(|span| (span, "the other barrier".to_owned())));
        Err(fault)
    }

    fn check_budget(&self, span: Span) -> Result<(), Diagnostic> {
        if self.steps <= self.last_step {
            return Ok(());
        }
        let (steps, who) = (self.last_step, self.grid.name(self.now));
        Err(Diagnostic::unsupported(
            span,
            format!("the dispatch is not done after {steps} steps, in {who}"),
        ))
    }

    /// Runs an invocation up to its next barrier, its next subgroup operation or its end.
    pub(super) fn resume(&mut self, invocation: &mut Invocation) -> Result<(), Diagnostic> {
        let (steps, labels) = (&self.code.steps[..], &self.code.labels[..]);
        let mut next = invocation.waits_at.take().map_or(0, |barrier| barrier + 1);
        if next == 0 {
            invocation.locals.fill(0);
            invocation.doubts.restart();
            self.steps += invocation.locals.len() as u64 / 64;
        }
        let (registers, locals) = (&mut invocation.registers[..], &mut invocation.locals[..]);
        loop {
            self.steps += 1;
            next += 1;
            match &steps[next - 1] {
                Step::Op(op) => op.run(registers),
                Step::Move(lanes) => self.copy(lanes, registers),
                &Step::Narrow { to, from, span } => self.narrow(to, from, span, registers),
                &Step::Input(input, at) => registers[at] = self.grid.input(input, self.now).into(),
                Step::Access(site) => {
                    self.access(site, registers, locals)?;
                    if self.probe.finds_bounds {
                        self.bound_access(site, registers, &mut invocation.doubts);
                    }
                }
                &Step::Fence(fence) => self.clock.fence(fence),
                Step::Bound(bound) => {
                    // A sample must end at the same group with bounds as without.
                    self.steps -= 1;
                    self.bound(bound, registers, &mut invocation.doubts);
                }
                &Step::JumpUnless(condition, _) if registers[condition] != 0 => {}
                &Step::Jump(label) | &Step::JumpUnless(_, label) => next = labels[label],
                &Step::Enter(iterations) => registers[iterations] = 0,
                &Step::Repeat { iterations, head, span } => {
                    self.check_budget(span)?;
                    registers[iterations] += 1;
                    next = labels[head];
                }
                Step::Barrier { .. } | Step::Collective(_) => {
                    invocation.waits_at = Some(next - 1);
                    return Ok(());
                }
                Step::Return => return self.check_budget(Span::NONE),
                &Step::Unreachable(span) => {
                    let who = self.grid.name(self.now);
                    return Err(Diagnostic::error(span, format!("{who} reaches unreachable code")));
                }
                Step::Refuse(refusal) => return Err((**refusal).clone()),
            }
        }
    }

    fn copy(&mut self, lanes: &[(usize, usize)], registers: &mut [u64]) {
        if let &[(to, from)] = lanes {
            registers[to] = registers[from];
            return;
        }
        self.moved.clear();
        self.moved.extend(lanes.iter().map(|&(_, from)| registers[from]));
        lanes.iter().zip(&self.moved).for_each(|(&(to, _), &bits)| registers[to] = bits);
    }
}
