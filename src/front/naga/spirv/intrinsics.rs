//! The instructions that travel through naga as calls of one stand-in function, and their lowering.

use std::rc::Rc;

use kerneline_ir::{AtomicOp, Barrier, Constant, Op as IrOp, Scalar, Type, Value, Values};
use spirv::{GlslStd450Op as Std, MemorySemantics as Semantics, Op, Scope, Word};

use super::binary::Instruction;
use super::{arithmetic, id_in, images, malformed};
use crate::front::naga::lower::{Item, Lowerer, Ordered};
use crate::front::naga::shape::DataShape;
use crate::front::naga::{Result, unsupported};

/// What a call stands for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Intrinsic {
    /// The start of the block at a position in its function. It does nothing.
    Mark(u32),
    /// Gives its operand if that is one of `numbers`, and `otherwise` if not.
    Selector { numbers: Vec<Word>, otherwise: Word },
    /// An instruction with its literal operands and its result's type. The call has the others.
    Instruction { op: Op, literals: Vec<Word>, ty: Option<Word> },
}

/// A call's first argument is an index into these.
pub(in crate::front::naga) struct Intrinsics {
    pub(super) stand_in: Word,
    /// Each with the shape of its result, if that is data.
    list: Vec<(Intrinsic, Option<Rc<DataShape>>)>,
}

/// The literals and the ids after the result, if an instruction is to be an intrinsic.
/// One with a result has at least that and its type.
pub(super) fn operands(instruction: &Instruction) -> Option<(Vec<Word>, Vec<Word>)> {
    let (op, all) = (instruction.op, instruction.operands);
    let rest = all.get(2..).unwrap_or_default();
    let (literals, ids): (&[Word], &[Word]) = match op {
        Op::AtomicStore | Op::ControlBarrier | Op::MemoryBarrier => (&[], all),
        Op::CompositeInsert => (rest.get(2..)?, &rest[..2]),
        Op::ExtInst => {
            let function = Std::from_u32(*rest.get(1)?)?;
            let is_ours = arithmetic::direct_extended(function).is_some()
                || matches!(function, Std::Modf | Std::ModfStruct | Std::Frexp | Std::FrexpStruct);
            is_ours.then(|| (&rest[1..2], &rest[2..]))?
        }
        Op::AtomicLoad
        | Op::IAddCarry
        | Op::ISubBorrow
        | Op::UMulExtended
        | Op::SMulExtended
        | Op::CopyLogical
        | Op::GroupNonUniformElect => (&[], rest),
        _ if arithmetic::covers(op) || atomic_op(op).is_some() => (&[], rest),
        _ => return images::operands(instruction),
    };
    Some((literals.into(), ids.into()))
}

/// What an atomic does, and what it takes its operand for if that matters.
fn atomic_op(op: Op) -> Option<(AtomicOp, Option<Scalar>)> {
    Some(match op {
        Op::AtomicExchange | Op::AtomicStore => (AtomicOp::Exchange, None),
        Op::AtomicCompareExchange => (AtomicOp::CompareExchange, None),
        Op::AtomicIAdd
        | Op::AtomicISub
        | Op::AtomicIIncrement
        | Op::AtomicIDecrement
        | Op::AtomicFAddEXT => (AtomicOp::Add, None),
        Op::AtomicSMin => (AtomicOp::Min, Some(Scalar::I32)),
        Op::AtomicSMax => (AtomicOp::Max, Some(Scalar::I32)),
        Op::AtomicUMin => (AtomicOp::Min, Some(Scalar::U32)),
        Op::AtomicUMax => (AtomicOp::Max, Some(Scalar::U32)),
        Op::AtomicFMinEXT => (AtomicOp::Min, None),
        Op::AtomicFMaxEXT => (AtomicOp::Max, None),
        Op::AtomicAnd => (AtomicOp::And, None),
        Op::AtomicOr => (AtomicOp::Or, None),
        Op::AtomicXor => (AtomicOp::Xor, None),
        _ => return None,
    })
}

impl Intrinsics {
    pub(super) fn new(stand_in: Word) -> Self {
        Self { stand_in, list: Vec::new() }
    }

    pub(super) fn add(&mut self, intrinsic: Intrinsic, result: Option<Rc<DataShape>>) -> i32 {
        self.list.push((intrinsic, result));
        self.list.len() as i32 - 1
    }

    pub(super) fn get(&self, index: i64) -> Option<&Intrinsic> {
        self.list.get(usize::try_from(index).ok()?).map(|(intrinsic, _)| intrinsic)
    }

    pub fn stand_in_is(&self, function: &naga::Function) -> bool {
        id_in(&function.name) == self.stand_in
    }

    pub fn lower(&self, lowerer: &mut Lowerer, arguments: &[Item]) -> Result<Option<Item>> {
        let index = arguments.first().and_then(|it| lowerer.emit.kernel.as_int(it.value().ok()?));
        let Some((intrinsic, shape)) = index.and_then(|index| self.list.get(index as usize)) else {
            return malformed("a call has no function");
        };
        let args = &arguments[1..];
        match intrinsic {
            Intrinsic::Mark(_) => Ok(None),
            Intrinsic::Selector { numbers, otherwise } => {
                let (emit, selector) = (&mut lowerer.emit, args[0].value()?);
                let tests: Vec<_> =
                    numbers.iter().map(|&it| emit.with(IrOp::Eq, selector, it.into())).collect();
                let is_case = tests.into_iter().reduce(|any, test| emit.op(IrOp::Or, &[any, test]));
                let otherwise = emit.like(selector, (*otherwise).into());
                let chosen = is_case
                    .map_or(otherwise, |it| emit.op(IrOp::Select, &[it, selector, otherwise]));
                Ok(Some(Item::Value(chosen)))
            }
            Intrinsic::Instruction { op, literals, .. } => {
                let call = Call { op: *op, literals, args, shape: shape.as_ref() };
                match op {
                    Op::ControlBarrier | Op::MemoryBarrier => {
                        barrier(lowerer, &call).map(|()| None)
                    }
                    Op::ImageWrite => images::write(lowerer, &call).map(|()| None),
                    _ => with_result(lowerer, &call).map(Some),
                }
            }
        }
    }
}

/// One use of an instruction.
pub(super) struct Call<'c> {
    pub op: Op,
    pub literals: &'c [Word],
    pub args: &'c [Item],
    shape: Option<&'c Rc<DataShape>>,
}

impl Call<'_> {
    pub fn malformed<T>(&self) -> Result<T> {
        malformed(format!("an `Op{:?}` has the wrong operands or type", self.op))
    }

    pub fn shape(&self) -> Result<Rc<DataShape>> {
        self.shape.cloned().map_or_else(|| self.malformed(), Ok)
    }

    pub fn ty(&self) -> Result<Type> {
        self.shape()?.as_value().map_or_else(|| self.malformed(), Ok)
    }

    fn values(&self, from: usize) -> Result<Values> {
        self.args.iter().skip(from).map(Item::value).collect()
    }
}

fn with_result(lowerer: &mut Lowerer, call: &Call) -> Result<Item> {
    let value = match (call.op, call.args) {
        (Op::CompositeInsert, [part, whole]) => {
            return lowerer.replace(whole, call.literals, part.clone());
        }
        (Op::CopyLogical, [item]) => return Ok(item.clone()),
        (Op::IAddCarry | Op::ISubBorrow | Op::UMulExtended | Op::SMulExtended, [a, b]) => {
            let parts = arithmetic::wide(&mut lowerer.emit, call.op, [a.value()?, b.value()?]);
            return lowerer.compose(call.shape()?, parts.map(Item::Value).into());
        }
        (Op::ExtInst, _) => return extended(lowerer, call),
        (Op::GroupNonUniformElect, _) => lowerer.subgroup_elect(),
        (op, _) if op == Op::AtomicLoad || atomic_op(op).is_some() => atomic(lowerer, call)?,
        (op, _) if arithmetic::covers(op) => {
            arithmetic::apply(&mut lowerer.emit, op, &call.values(0)?, call.ty()?)?
        }
        _ => return images::lower(lowerer, call),
    };
    Ok(Item::Value(value))
}

fn extended(lowerer: &mut Lowerer, call: &Call) -> Result<Item> {
    let (function, [first, rest @ ..]) = (Std::from_u32(call.literals[0]), call.args) else {
        return call.malformed();
    };
    let ops = match function {
        Some(Std::Modf | Std::ModfStruct) => [IrOp::ModfFraction, IrOp::Trunc],
        Some(Std::Frexp | Std::FrexpStruct) => [IrOp::FrexpSignificand, IrOp::FrexpExponent],
        Some(function) => {
            return arithmetic::extended(&mut lowerer.emit, function, &call.values(0)?, call.ty()?)
                .map(Item::Value);
        }
        None => return call.malformed(),
    };
    let operand = first.value()?;
    let [main, other] = ops.map(|op| lowerer.emit.op(op, &[operand]));
    let destination = rest.first().map(Item::pointer).transpose()?;
    let shape =
        destination.map_or_else(|| call.shape()?.part(Some(1)), |it| Ok(Rc::clone(&it.shape)))?;
    let other = Item::Value(
        lowerer.emit.convert(other, shape.as_value().map_or(Scalar::I32, |ty| ty.scalar)),
    );
    match destination {
        Some(destination) => lowerer.store(destination, &other).map(|()| Item::Value(main)),
        None => lowerer.compose(call.shape()?, vec![Item::Value(main), other]),
    }
}

fn atomic(lowerer: &mut Lowerer, call: &Call) -> Result<Value> {
    let ([pointer, ..], [_, semantics, operands @ ..]) = (call.args, &call.values(1)?[..]) else {
        return call.malformed();
    };
    let pointer = pointer.pointer()?;
    let Some(ty) = pointer.shape.as_value() else { return call.malformed() };
    let semantics = known_semantics(lowerer, *semantics)?;
    let both = Semantics::ACQUIRE_RELEASE | Semantics::SEQUENTIALLY_CONSISTENT;
    if semantics.intersects(both | Semantics::RELEASE) {
        lowerer.order(ordered(semantics));
    }
    let old = match atomic_op(call.op) {
        None => lowerer.atomic_load(pointer, ty)?,
        Some((op, sign)) => {
            let emit = &mut lowerer.emit;
            let operands = match (call.op, operands) {
                (Op::AtomicIIncrement, []) => vec![emit.constant(Constant::splat(ty, 1))],
                (Op::AtomicIDecrement, []) => vec![emit.constant(Constant::splat(ty, -1))],
                (Op::AtomicISub, &[operand]) => vec![emit.op(IrOp::Neg, &[operand])],
                (Op::AtomicCompareExchange, &[_, new, expected]) => vec![expected, new],
                (_, &[operand]) => vec![emit.convert(operand, sign.unwrap_or(ty.scalar))],
                _ => return call.malformed(),
            };
            lowerer.atomic(op, pointer, &operands)?
        }
    };
    if semantics.intersects(both | Semantics::ACQUIRE) {
        lowerer.order(ordered(semantics));
    }
    Ok(lowerer.emit.convert(old, ty.scalar))
}

fn barrier(lowerer: &mut Lowerer, call: &Call) -> Result {
    let (waits_for, semantics) = match call.values(0)?[..] {
        [execution, _, semantics] if call.op == Op::ControlBarrier => (Some(execution), semantics),
        [_, semantics] if call.op == Op::MemoryBarrier => (None, semantics),
        _ => return call.malformed(),
    };
    let kinds = ordered(known_semantics(lowerer, semantics)?);
    let scope = |value| Scope::from_u32(lowerer.emit.kernel.as_int(value)? as Word);
    match waits_for.map(scope) {
        None => lowerer.order(kinds),
        Some(Some(Scope::Workgroup)) => {
            lowerer.order(Ordered { shared: false, ..kinds });
            lowerer.emit.barrier(Barrier::Workgroup);
        }
        Some(Some(Scope::Subgroup)) => lowerer.subgroup_barrier(),
        Some(_) => return unsupported("a barrier for more than a workgroup"),
    }
    Ok(())
}

fn known_semantics(lowerer: &Lowerer, value: Value) -> Result<Semantics> {
    let bits =
        lowerer.emit.kernel.as_int(value).map(|bits| Semantics::from_bits_truncate(bits as Word));
    bits.map_or_else(|| malformed("memory semantics are no constant"), Ok)
}

fn ordered(semantics: Semantics) -> Ordered {
    Ordered {
        shared: semantics.contains(Semantics::WORKGROUP_MEMORY),
        buffers: semantics.contains(Semantics::UNIFORM_MEMORY),
        images: semantics.contains(Semantics::IMAGE_MEMORY),
        counters: semantics.contains(Semantics::ATOMIC_COUNTER_MEMORY),
    }
}
