//! Runs the workgroups of a dispatch, and the invocations of each from barrier to barrier.

use cranelift_entity::SecondaryMap;
use half::f16;

use super::bounds::Doubts;
use super::code::{Code, Step};
use super::objects::{MAX_WORDS, Objects};
use super::race::{Clock, Moment};
use super::{Options, Probe, Run, Stretch, Tally, Trace, Traffic};
use crate::{Diagnostic, Input, Kernel, Memory, Scalar, Span};

/// The state of one invocation.
#[derive(Clone)]
pub(super) struct Invocation {
    pub(super) registers: Vec<u64>,
    pub(super) locals: Vec<u32>,
    pub(super) doubts: Doubts,
    /// The step of the barrier where it waits. `None` before it starts and after it ends.
    waits_at: Option<usize>,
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

/// What is left of a lane on a device whose `mediump` has 16 bits.
fn narrow(scalar: Scalar, bits: u64) -> u64 {
    match scalar {
        Scalar::I32 => (bits as i16 as u32).into(),
        Scalar::U32 => (bits as u16).into(),
        Scalar::F32 => scalar.encode(f16::from_f64_const(scalar.float(bits)).to_f64_const()),
        Scalar::Bool | Scalar::F64 => bits,
    }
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
    code: &'a Code,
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
    let pauses = code.steps.iter().any(|step| matches!(step, Step::Barrier { .. }));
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
    let (clock, is_tracing) = (Clock::new(size, states), options.trace);
    let touched = probe.finds_bounds.then(Vec::new);
    let mut machine = Machine {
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
    let stride = if machine.probe.sample.is_some() { scattering_stride(count) } else { 1 };
    let mut groups_run = 0;
    while groups_run < count && machine.probe.sample.is_none_or(|steps| machine.steps < steps) {
        // A sample starts with the last group and the first, where guards matter.
        let turn = u64::from(groups_run) * stride % u64::from(count);
        let group = match (stride, turn as u32) {
            (1, group) => group,
            (_, 0) => count - 1,
            (_, turn) => {
                ((u64::from(turn) + u64::from(count - 1) - stride) % u64::from(count - 1)) as u32
            }
        };
        machine.group(group, size, &mut invocations)?;
        groups_run += 1;
    }
    machine.probe.is_cut_short = groups_run < count;
    if options.trace && !machine.is_tracing {
        machine.trace.drop_last_group();
    }
    let mut traffic = Traffic::default();
    machine.tallies.iter().for_each(|(memory, &tally)| traffic.add(&kernel[memory], tally));
    let Machine { steps, trace, warnings, .. } = machine;
    Ok(Run { groups, steps, traffic, trace, warnings })
}

/// A stride that visits each of so many places once, and spreads the first visits evenly.
fn scattering_stride(count: u32) -> u64 {
    let is_coprime = |&stride: &u64| {
        let (mut a, mut b) = (stride, u64::from(count));
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a == 1
    };
    (1..=u64::from(count) * 618 / 1000).rev().find(is_coprime).unwrap_or(1)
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
        self.last_step =
            self.options.steps.min(self.steps.saturating_add(self.options.group_steps));
        for epoch in 0.. {
            self.clock.start_epoch();
            for local in 0..size {
                self.now = Moment { group, local };
                let (state, first) = (local as usize % states.len(), self.trace.accesses.len());
                let was_tracing = self.is_tracing;
                self.resume(&mut states[state])?;
                self.clock.end_stretch();
                if was_tracing {
                    let accesses = first..self.trace.accesses.len();
                    self.trace.stretches.push(Stretch { group, epoch, local, accesses });
                    self.is_tracing &= self.trace.stretches.len() < self.probe.trace_limit;
                }
                self.check_convergence(&states[0], &states[state])?;
            }
            if states[0].waits_at.is_none() {
                break;
            }
        }
        Ok(())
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

    /// Runs an invocation up to its next barrier or its end.
    fn resume(&mut self, invocation: &mut Invocation) -> Result<(), Diagnostic> {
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
                &Step::Narrow { to, from } => {
                    for (lane, at) in to.lanes().enumerate() {
                        registers[at] = narrow(to.ty.scalar, registers[from + lane]);
                    }
                }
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
                Step::Barrier { .. } => {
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
