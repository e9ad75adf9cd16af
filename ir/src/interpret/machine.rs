//! Runs the workgroups of a dispatch, and the invocations of each from barrier to barrier.

use cranelift_entity::SecondaryMap;
use half::f16;

use super::code::{Code, Step};
use super::objects::{MAX_WORDS, Objects};
use super::race::Moment;
use super::{Options, Run, Stretch, Tally, Trace, Traffic};
use crate::{Diagnostic, Input, Kernel, Memory, Scalar, Span};

/// The state of one invocation.
#[derive(Clone)]
pub(super) struct Invocation {
    pub(super) registers: Vec<u64>,
    pub(super) locals: Vec<u32>,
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
    pub(super) grid: Grid,
    pub(super) now: Moment,
    pub(super) tallies: SecondaryMap<Memory, Tally>,
    pub(super) trace: Trace,
    code: &'a Code,
    steps: u64,
    /// The lanes that a move has read and not yet written.
    moved: Vec<u64>,
}

pub(super) fn dispatch(
    kernel: &Kernel,
    code: &Code,
    objects: &mut Objects,
    groups: [u32; 3],
    options: &Options,
) -> Result<Run, Diagnostic> {
    let too_large =
        || Diagnostic::unsupported(Span::NONE, "the dispatch is too large to interpret");
    let (size, count) = volume(kernel.workgroup).zip(volume(groups)).ok_or_else(too_large)?;
    // Without barriers each invocation ends before the next starts, and one state serves them all.
    let pauses = code.steps.iter().any(|step| matches!(step, Step::Barrier { .. }));
    let states = if pauses { size as usize } else { 1 };
    if states.saturating_mul(code.registers.len() + objects.local_words + 16) > MAX_WORDS {
        return Err(too_large());
    }
    let (registers, locals) = (code.registers.clone(), vec![0; objects.local_words]);
    let mut invocations = vec![Invocation { registers, locals, waits_at: None }; states];

    let trace = Trace { objects: objects.traced.clone(), ..Trace::default() };
    let grid = Grid { workgroup: kernel.workgroup, groups };
    let (now, tallies, steps, moved) = Default::default();
    let mut machine =
        Machine { kernel, objects, options, grid, now, tallies, trace, code, steps, moved };
    for group in 0..count {
        machine.group(group, size, &mut invocations)?;
    }
    let mut traffic = Traffic::default();
    machine.tallies.iter().for_each(|(memory, &tally)| traffic.add(&kernel[memory], tally));
    Ok(Run { groups, steps: machine.steps, traffic, trace: machine.trace })
}

impl Machine<'_> {
    fn group(
        &mut self,
        group: u32,
        size: u32,
        states: &mut [Invocation],
    ) -> Result<(), Diagnostic> {
        self.objects.start_group();
        for epoch in 0.. {
            for local in 0..size {
                self.now = Moment { group, epoch, local };
                let (state, first) = (local as usize % states.len(), self.trace.accesses.len());
                self.resume(&mut states[state])?;
                if self.options.trace {
                    let accesses = first..self.trace.accesses.len();
                    self.trace.stretches.push(Stretch { group, epoch, local, accesses });
                }
                self.check_convergence(&states[0], &states[state])?;
            }
            if states[0].waits_at.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// The place of the barrier where an invocation waits, and the rounds of the loops around it.
    fn barrier(&self, invocation: &Invocation) -> Option<(Span, Vec<u64>)> {
        let Step::Barrier { rounds, span } = &self.code.steps[invocation.waits_at?] else {
            return None;
        };
        Some((*span, rounds.iter().map(|&at| invocation.registers[at]).collect()))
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
            (Some((span, _)), Some(_)) => (span, "does so in another round of a loop", None),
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
        if self.steps <= self.options.steps {
            return Ok(());
        }
        let (steps, who) = (self.options.steps, self.grid.name(self.now));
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
                Step::Access(site) => self.access(site, registers, locals)?,
                &Step::JumpUnless(condition, _) if registers[condition] != 0 => {}
                &Step::Jump(label) | &Step::JumpUnless(_, label) => next = labels[label],
                &Step::Enter(rounds) => registers[rounds] = 0,
                &Step::Repeat { rounds, head, span } => {
                    self.check_budget(span)?;
                    registers[rounds] += 1;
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
