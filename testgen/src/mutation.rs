//! Changes a real shader's shape and keeps its meaning, as GraphicsFuzz does.
//!
//! Most changes lean on a uniform that is zero at run time, so that no pass can undo them. A mutant has
//! its shader's idioms in the midst of branches, loops and dead code, which no generator of ours makes.

use kerneline_ir::interpret::{self, Data};
use kerneline_ir::{
    AtomicOp, Builder, Constant, Cursor, Input, Inst, InstKind, Kernel, MemoryData, Op, Place,
    Region, Space, Span, Substitution, Terminator, Type, Value, promote_locals, verify,
};
use kerneline_passes::Level;

use crate::choices::Choices;
use crate::{Case, Finding, settings};

const ZERO: &str = "opaque_zero";

/// What happens to a run of instructions.
#[derive(Clone, Copy)]
enum Change {
    /// `if (true) { run }`
    Guard,
    /// `if (any) { run } else { run }`
    Fork,
    /// `for (i = 0; i < 1; i++) { run }`
    LoopOnce,
    /// `if (false) { run } run`
    DeadCopy,
    /// `if (false) return; run`, or an exit from an enclosing block or loop.
    DeadJump,
    /// Operands become expressions of the same value.
    Identities,
}

impl Case {
    /// The mutant of a dispatch that some bytes stand for, with random settings. `None` if a change has
    /// parted a compare-and-swap loop from its first load, which then counts as a race.
    ///
    /// # Errors
    /// The mutant is invalid, or leaves other results than `original`. That is the mutation's own fault.
    pub fn mutant(original: &Kernel, data: &Data, bytes: &[u8]) -> Result<Option<Self>, Finding> {
        let (mut kernel, mut data) = (original.clone(), data.clone());
        let zero = kernel.memories.push(MemoryData::new(ZERO, Type::I32, Space::Uniform)).into();
        let mut mutator = Mutator { choices: Choices::new(bytes), zero };
        for _ in 0..=mutator.choices.below(10) {
            mutator.mutate(&mut kernel);
        }
        promote_locals(&mut kernel);
        verify(&kernel).map_err(|mistake| Finding::new("the mutant is invalid", mistake))?;
        data.set(ZERO, 0);
        let mut atomics =
            original.walk(original.body).filter_map(|inst| match original[inst].kind {
                InstKind::Atomic(_, op) => Some((op, original[inst].results[0])),
                _ => None,
            });
        if let Err(failure) = interpret::compare(original, &kernel, &data, &Default::default()) {
            let retries = atomics.any(|(op, _)| op == AtomicOp::CompareExchange);
            return match retries && failure.diagnostic.message.starts_with("race") {
                true => Ok(None),
                false => Err(Finding::new("the mutant differs", failure)),
            };
        }
        let (mut settings, uses) =
            (settings::choose(&mut mutator.choices, &kernel, &data), original.use_counts());
        // Such atomics tell the order of the invocations, which only the lower levels keep.
        let is_exact =
            |op, old: Value| op != AtomicOp::Exchange && original[old].ty.scalar.is_int();
        if atomics.any(|(op, old)| uses[old] > 0 || !is_exact(op, old)) {
            (settings.level, settings.schedule) = (settings.level.min(Level::O2), <_>::default());
        }
        Ok(Some(Self { kernel, data, settings, later_version: true, spans: Vec::new() }))
    }
}

struct Mutator<'a> {
    choices: Choices<'a>,
    zero: Place,
}

impl Mutator<'_> {
    fn mutate(&mut self, kernel: &mut Kernel) {
        let (region, labels) = self.region(kernel);
        // What never completes must stay last.
        let stays = usize::from(kernel[region].end == Terminator::Unreachable);
        let length = kernel[region].insts.len().saturating_sub(stays);
        let start = self.choices.spread(length + 1);
        let end = start + self.choices.spread(length - start + 1);
        let mut rest = kernel[region].insts.split_off(start);
        let run = Vec::from_iter(rest.drain(..end - start));

        let mut cursor = Cursor::at_end(kernel, region);
        let renamed = cursor.build(kernel, Span::NONE, |b| self.change(b, &run, &labels));
        // The run's values get their new names only in what follows it.
        kernel[region].insts = rest;
        kernel.substitute(region, &renamed);
        cursor.inline(kernel, region);
        cursor.finish(kernel);
    }

    /// Any region, with the blocks and loops around it.
    fn region(&mut self, kernel: &Kernel) -> (Region, Vec<Inst>) {
        let regions = kernel.walk_regions(kernel.body);
        let mut regions = Vec::from_iter(regions.filter(|&it| !kernel[it].insts.is_empty()));
        regions.push(kernel.body);
        let region = regions[self.choices.spread(regions.len())];
        let labels = kernel.walk(kernel.body).filter(|&inst| match kernel[inst].kind {
            InstKind::Block(body) | InstKind::Loop(body) => {
                kernel.walk_regions(body).any(|inner| inner == region)
            }
            _ => false,
        });
        (region, labels.collect())
    }

    /// Emits the run, changed. Returns what stands for its values afterwards.
    fn change(&mut self, b: &mut Builder, run: &[Inst], labels: &[Inst]) -> Substitution {
        use Change::*;
        let keep = |b: &mut Builder| run.iter().for_each(|&inst| b.append(inst));
        match self.choices.pick(&[Identities, Guard, Fork, LoopOnce, DeadCopy, DeadJump]) {
            Guard => {
                let always = self.opaque(b, true);
                return outliving(b, run, |b, save| b.when(always, |b| save(b, None)));
            }
            Fork => {
                let either = self.either(b, run);
                return outliving(b, run, |b, save| {
                    b.begin_if(either);
                    save(b, Some(Substitution::default()));
                    b.begin_else();
                    save(b, None);
                    b.end();
                });
            }
            LoopOnce => {
                let (zero, one) = (b.constant(0), b.constant(1));
                let end = if self.choices.percent(70) { self.identity(b, one) } else { one };
                return outliving(b, run, |b, save| {
                    b.for_range("once", zero, end, |b, _| save(b, None));
                });
            }
            DeadCopy => {
                let never = self.opaque(b, false);
                b.when(never, |b| copy(b, run, &mut Substitution::default()));
            }
            DeadJump => {
                let never = self.opaque(b, false);
                let jump = match self.choices.recent(labels.to_vec()) {
                    Some(label) if self.choices.percent(80) => {
                        let results = b.kernel[label].results.clone();
                        let zeros = results.iter().map(|&it| b.constant(Constant::zero(b.ty(it))));
                        Terminator::Exit(label, zeros.collect())
                    }
                    _ => Terminator::Return,
                };
                b.when(never, |b| b.terminate(jump));
            }
            Identities => {
                run.iter().for_each(|&inst| self.disguise_operand(b, inst));
                return Substitution::default();
            }
        }
        keep(b);
        Substitution::default()
    }

    fn disguise_operand(&mut self, b: &mut Builder, inst: Inst) {
        // Some operands must be constants, such as the number of a member.
        let args = b.kernel[inst].args.clone();
        let free = (0..args.len()).filter(|&at| b.kernel.as_constant(args[at]).is_none());
        if let Some(at) = self.choices.recent(free.collect())
            && self.choices.percent(30)
        {
            b.kernel[inst].args[at] = self.identity(b, args[at]);
        }
        b.append(inst);
    }

    fn identity(&mut self, b: &mut Builder, value: Value) -> Value {
        let (ty, precision) = (b.ty(value), b.kernel[value].precision);
        if !ty.is_index() || self.choices.percent(20) {
            let (always, other) = (self.opaque(b, true), b.constant(Constant::zero(ty)));
            return b.op_at(precision, Op::Select, &[always, value, other]);
        }
        let zero = b.load(&self.zero);
        let zero = if ty == Type::I32 { zero } else { b.op(Op::Convert(ty.scalar), &[zero]) };
        let step = b.constant(Constant::splat(ty, self.choices.between(1, 5).into()));
        let mut op = |op, x, y| b.op_at(precision, op, &[x, y]);
        match self.choices.below(3) {
            0 => op(self.choices.pick(&[Op::Add, Op::Sub, Op::Xor, Op::Or]), value, zero),
            1 => {
                let more = op(Op::Add, value, step);
                op(Op::Sub, more, step)
            }
            _ => {
                let nothing = op(Op::Mul, zero, step);
                op(Op::Add, nothing, value)
            }
        }
    }

    /// A condition that is the same for all invocations.
    fn opaque(&mut self, b: &mut Builder, holds: bool) -> Value {
        let ops = if holds { [Op::Eq, Op::Le, Op::Ge] } else { [Op::Ne, Op::Lt, Op::Gt] };
        let operands = [b.load(&self.zero), b.constant(0)];
        b.op(self.choices.pick(&ops), &operands)
    }

    /// Any condition. It parts the invocations only if they needn't run `run` together.
    fn either(&mut self, b: &mut Builder, run: &[Inst]) -> Value {
        let waits =
            |inst: Inst| matches!(b.kernel[inst].kind, InstKind::Barrier(_) | InstKind::Device(_));
        if b.kernel.walk_insts(run).any(waits) || self.choices.percent(40) {
            let holds = self.choices.percent(50);
            return self.opaque(b, holds);
        }
        let index = b.input(Input::LocalIndex);
        let bound = b.constant(self.choices.pick(&[1_u32, 2, 5, 33]));
        b.op(Op::Lt, &[index, bound])
    }
}

fn copy(b: &mut Builder, run: &[Inst], copies: &mut Substitution) {
    for &inst in run {
        let copy = b.kernel.copy_inst(inst, copies);
        b.append(copy);
    }
}

/// Emits the run where `wrap` says: itself, or a copy if it is given a map. Its values outlive that
/// place in variables. Returns what stands for them afterwards.
fn outliving(
    b: &mut Builder,
    run: &[Inst],
    wrap: impl FnOnce(&mut Builder, &dyn Fn(&mut Builder, Option<Substitution>)),
) -> Substitution {
    let values = Vec::from_iter(run.iter().flat_map(|&inst| b.kernel[inst].results.clone()));
    let local = |&value: &Value| b.local("kept", b.ty(value), b.kernel[value].precision);
    let variables = Vec::from_iter(values.iter().map(local));
    wrap(b, &|b, mut copies| {
        match &mut copies {
            Some(copies) => copy(b, run, copies),
            None => run.iter().for_each(|&inst| b.append(inst)),
        }
        let copies = copies.unwrap_or_default();
        variables.iter().zip(&values).for_each(|(to, &value)| b.store(to, copies.get(value)));
    });
    let mut renamed = Substitution::default();
    variables.iter().zip(&values).for_each(|(from, &value)| renamed.insert(value, b.load(from)));
    renamed
}
