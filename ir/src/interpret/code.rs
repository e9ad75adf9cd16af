//! Turns nested regions into a flat list of steps, so that an invocation can pause at a barrier.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::access::AccessSite;
use super::bounds::{self, Bound};
use super::objects::Objects;
use super::subgroup::{Collective, is_collective};
use super::{Data, Options, Probe, swaps};
use crate::op::{Prepared, Register, Registers};
use crate::{
    Barrier, DeviceAccess, DeviceOp, Diagnostic, Input, Inst, InstData, InstKind, Kernel, Op,
    Ordering, Precision, Region, Scope, Span, Terminator, Type, Value,
};

/// An index into [`Code::labels`].
type Label = usize;

pub(super) enum Step {
    Op(Prepared),
    /// Copies lanes from the second register of each pair to the first, all at once.
    Move(SmallVec<[(usize, usize); 2]>),
    /// Copies a value to a register, and loses what 16 bits can't hold.
    Narrow {
        to: Register,
        from: usize,
        span: Span,
    },
    Input(Input, usize),
    Access(Box<AccessSite>),
    Jump(Label),
    JumpUnless(usize, Label),
    /// Enters a loop, whose iterations this register counts.
    Enter(usize),
    /// Starts the next iteration.
    Repeat {
        iterations: usize,
        head: Label,
        span: Span,
    },
    /// Waits for the workgroup, which must be in the same iteration of each enclosing loop.
    Barrier {
        iterations: Vec<usize>,
        span: Span,
    },
    /// Waits for the invocations of the subgroup that take part.
    Collective(Box<Collective>),
    /// Any other barrier, which orders the invocation's own accesses.
    Fence(Barrier),
    /// Keeps track of how far a device might stray from the step before, or from a branch.
    Bound(Box<Bound>),
    Return,
    Unreachable(Span),
    /// Something that can't run, which matters only if an invocation gets there.
    Refuse(Box<Diagnostic>),
}

pub(super) struct Code {
    pub(super) steps: Vec<Step>,
    /// The step that each label stands before.
    pub(super) labels: Vec<usize>,
    /// The registers at the start, which hold the constants.
    pub(super) registers: Vec<u64>,
    /// The invocations in a subgroup, if any step asks the subgroup.
    pub(super) subgroup_size: Option<u32>,
}

impl Code {
    pub(super) fn new(
        kernel: &Kernel,
        data: &Data,
        objects: &mut Objects,
        options: &Options,
        probe: &Probe,
    ) -> Self {
        let mut lowering = Lowering {
            kernel,
            data,
            objects,
            options,
            probe,
            span: Span::NONE,
            code: Self {
                steps: Vec::with_capacity(kernel.insts.len()),
                labels: Vec::new(),
                subgroup_size: None,
                registers: Vec::with_capacity(kernel.values.len()),
            },
            registers: SecondaryMap::with_capacity(kernel.values.len()),
            exits: FxHashMap::default(),
            loops: Vec::new(),
            seeds: swaps::seeds(kernel, |_| true),
        };
        lowering.region(kernel.body, &[], Span::NONE);
        lowering.code.steps.push(Step::Return);
        lowering.code
    }
}

pub(super) struct Lowering<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) data: &'a Data,
    pub(super) objects: &'a mut Objects,
    pub(super) seeds: EntitySet<Inst>,
    pub(super) probe: &'a Probe,
    options: &'a Options,
    /// The place of the latest instruction.
    span: Span,
    code: Code,
    registers: SecondaryMap<Value, Option<Register>>,
    /// The label after each block and loop.
    exits: FxHashMap<Inst, Label>,
    /// The first step and the iteration counter of each loop around the current instruction.
    loops: Vec<(usize, usize)>,
}

impl Lowering<'_> {
    pub(super) fn register(&mut self, value: Value) -> Register {
        if let Some(register) = self.registers[value] {
            return register;
        }
        let register = self.allocate(self.kernel[value].ty);
        if let Some(constant) = self.kernel.as_constant(value) {
            register.set(&mut self.code.registers, constant);
        }
        *self.registers[value].insert(register)
    }

    pub(super) fn all_registers(&mut self, values: &[Value]) -> Registers {
        values.iter().map(|&value| self.register(value)).collect()
    }

    fn allocate(&mut self, ty: Type) -> Register {
        let at = self.code.registers.len();
        self.code.registers.resize(at + ty.lanes(), 0);
        Register { at, ty }
    }

    fn push(&mut self, step: Step) {
        self.code.steps.push(step);
    }

    /// The number of the next step.
    pub(super) fn position(&self) -> usize {
        self.code.steps.len()
    }

    fn bound(&mut self, bound: impl FnOnce(&mut Self) -> Bound) {
        if self.probe.finds_bounds {
            let bound = bound(self);
            self.push(Step::Bound(bound.into()));
        }
    }

    /// A label that stands here, until it is placed elsewhere.
    fn label(&mut self) -> Label {
        self.code.labels.push(self.code.steps.len());
        self.code.labels.len() - 1
    }

    fn place(&mut self, label: Label) {
        self.code.labels[label] = self.code.steps.len();
    }

    fn assign(&mut self, to: &[Value], from: &[Value]) {
        let pairs = self.all_registers(to).into_iter().zip(self.all_registers(from));
        let lanes: SmallVec<_> =
            pairs.flat_map(|(to, from)| to.lanes().zip(from.lanes())).collect();
        if !lanes.is_empty() {
            self.bound(|_| Bound::Move(lanes.to_vec()));
            self.push(Step::Move(lanes));
        }
        self.narrow_in_place(to);
    }

    fn is_narrow(&self, value: Value) -> bool {
        self.options.narrow_precision && self.kernel[value].precision != Precision::High
    }

    fn narrow_in_place(&mut self, values: &[Value]) {
        for &value in values {
            if self.is_narrow(value) {
                let to = self.register(value);
                self.push(Step::Narrow { to, from: to.at, span: self.span });
            }
            if self.kernel[value].precision != Precision::High {
                self.bound(|code| Bound::Narrow(code.register(value)));
            }
        }
    }

    /// Emits a pure operation.
    fn op(&mut self, op: Op, args: &[Value], result: Value) {
        let mut operands = self.all_registers(args);
        if self.is_narrow(result) {
            // The precision of these is that of their result alone: `bitCount` gives `lowp` of any operand.
            let computes = !matches!(
                op,
                Op::Convert(_)
                    | Op::Bitcast(_)
                    | Op::BitCount
                    | Op::FindLsb
                    | Op::FindMsb
                    | Op::UnpackUnorm4x8
                    | Op::UnpackSnorm4x8
                    | Op::UnpackHalf2x16
            );
            for operand in operands.iter_mut().filter(|_| computes) {
                let to = self.allocate(operand.ty);
                let from = std::mem::replace(operand, to).at;
                self.push(Step::Narrow { to, from, span: self.span });
            }
        } else if operands.first().is_some_and(|x| swaps::keeps_bits(op, x.ty.scalar)) {
            self.registers[result] = Some(Register { ty: self.kernel[result].ty, ..operands[0] });
            return;
        }
        let (precision, result) = (self.kernel[result].precision, self.register(result));
        self.push(Step::Op(Prepared::new(op, operands, result, self.options.spoil_open_results)));
        if self.probe.finds_bounds && !swaps::tests_update(self.kernel, op, args) {
            self.bound(|code| Bound::Op {
                op,
                operands: code.all_registers(args),
                result,
                precision,
            });
        }
    }

    /// Emits a region that yields to `outputs` and then runs on into the next step.
    fn region(&mut self, region: Region, outputs: &[Value], span: Span) {
        let kernel = self.kernel;
        for &inst in &kernel[region].insts {
            self.inst(inst);
        }
        match &kernel[region].end {
            Terminator::Yield(values) => self.assign(outputs, values),
            Terminator::Exit(label, values) => {
                self.assign(&kernel[*label].results, values);
                self.push(Step::Jump(self.exits[label]));
            }
            Terminator::Return => self.push(Step::Return),
            Terminator::Unreachable => {
                let last = kernel[region].insts.last();
                self.push(Step::Unreachable(last.map_or(span, |&inst| kernel[inst].span)));
            }
        }
    }

    fn inst(&mut self, inst: Inst) {
        let kernel = self.kernel;
        let InstData { kind, args, results, span } = &kernel[inst];
        self.span = *span;
        match *kind {
            InstKind::If { then, otherwise } => {
                let (condition, skip, end) =
                    (self.register(args[0]).at, self.label(), self.label());
                let acts = self.probe.finds_bounds && bounds::has_effects(kernel, inst);
                if acts {
                    let reach = self.loops.first().map_or(self.position(), |outermost| outermost.0);
                    self.bound(|_| Bound::Branch { condition, reach });
                }
                self.push(Step::JumpUnless(condition, skip));
                self.region(then, results, *span);
                self.push(Step::Jump(end));
                self.place(skip);
                self.region(otherwise, results, *span);
                self.place(end);
                self.bound(|code| Bound::Join { condition, results: code.all_registers(results) });
            }
            InstKind::Block(body) => {
                let end = self.label();
                self.exits.insert(inst, end);
                self.region(body, results, *span);
                self.place(end);
            }
            InstKind::Loop(body) => {
                let (end, iterations) = (self.label(), self.allocate(Type::U32).at);
                self.exits.insert(inst, end);
                self.assign(&kernel[body].params, args);
                self.push(Step::Enter(iterations));
                let head = self.label();
                self.loops.push((self.position(), iterations));
                self.region(body, &kernel[body].params, *span);
                self.loops.pop();
                self.push(Step::Repeat { iterations, head, span: *span });
                self.place(end);
            }
            InstKind::Op { op, .. } => {
                self.op(op, args, results[0]);
                self.narrow_in_place(results);
            }
            _ => {
                self.leaf(inst);
                self.narrow_in_place(results);
            }
        }
    }

    /// Emits an instruction that is no operation and has no regions.
    fn leaf(&mut self, inst: Inst) {
        let kernel = self.kernel;
        let InstData { kind, args, results, span } = &kernel[inst];
        let kind = match *kind {
            InstKind::Device(DeviceOp::Barrier { execution, ordering }) => {
                if ordering.semantics & (Ordering::BUFFER | Ordering::IMAGE) != 0 {
                    self.push(Step::Fence(Barrier::Memory));
                }
                &match execution {
                    Some(Scope::Subgroup) => InstKind::Device(DeviceOp::SubgroupBarrier),
                    None | Some(Scope::Invocation) => InstKind::Barrier(Barrier::Shared),
                    Some(_) => InstKind::Barrier(Barrier::Workgroup),
                }
            }
            InstKind::Device(DeviceOp::Access(
                memory,
                DeviceAccess::AtomicLoad(_)
                | DeviceAccess::AtomicStore(_)
                | DeviceAccess::Atomic(..),
            )) => &InstKind::Load(memory),
            _ => kind,
        };
        let step = match *kind {
            InstKind::Input(input) => Step::Input(input, self.register(results[0]).at),
            InstKind::Barrier(Barrier::Workgroup) => Step::Barrier {
                iterations: self.loops.iter().map(|it| it.1).collect(),
                span: *span,
            },
            InstKind::Barrier(fence) => Step::Fence(fence),
            InstKind::Device(ref op) if is_collective(op) => match self.data.subgroup_size {
                size @ ..=128 if size.is_power_of_two() => {
                    self.code.subgroup_size = Some(size);
                    let (operands, loops) = (self.all_registers(args), self.loops.clone());
                    let result = results.first().map(|&result| self.register(result));
                    Step::Collective(Collective { op: op.clone(), operands, result, loops }.into())
                }
                size => {
                    let message = format!("a subgroup can't have {size} invocations");
                    Step::Refuse(Diagnostic::error(*span, message).into())
                }
            },
            InstKind::Device(ref op) => {
                let message = format!("the interpreter can't run `{op}`");
                Step::Refuse(Diagnostic::unsupported(*span, message).into())
            }
            _ => match kind.memory().map(|memory| AccessSite::new(self, inst, memory)) {
                Some(Ok(site)) => Step::Access(site.into()),
                Some(Err(refusal)) => Step::Refuse(refusal.into()),
                None => return,
            },
        };
        self.push(step);
    }
}
