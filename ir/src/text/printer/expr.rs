//! Values and instructions as expressions.

use super::literal::{constant, constructor, quoted};
use super::{Printer, commas};
use crate::text::words::{self, Infix, spelling};
use crate::{
    Count, DataType, DeviceOp, Input, Inst, InstKind, Memory, Op, Precision, Space, Type, Value,
};

const UNARY: u8 = Infix::TIGHTEST + 1;
const ATOM: u8 = UNARY + 1;

/// What the wrappers around an expression say of its operations.
#[derive(Clone, Copy, Default)]
pub(super) struct Mode {
    precision: Precision,
    precise: bool,
}

/// An expression, and the level of its outermost operator.
pub(super) struct Text(pub String, u8);

impl Text {
    fn atom(text: String) -> Self {
        Self(text, ATOM)
    }

    /// In parentheses, unless it binds at least as tightly as `level`.
    fn at_least(self, level: u8) -> String {
        if self.1 >= level { self.0 } else { format!("({})", self.0) }
    }

    fn infix(infix: Infix, left: Self, right: Self) -> Self {
        let level = infix.level;
        // Few readers know how shifts, bitwise operators, `&&` and `||` rank among the others.
        let tighter = match infix.op {
            Op::Or if infix.is_lazy() => Infix::COMPARISON,
            Op::And | Op::Or | Op::Xor | Op::Shl | Op::Shr if !infix.is_lazy() => UNARY,
            _ => level + 1,
        };
        let continues = left.1 == level && level != Infix::COMPARISON;
        let left = if continues { left.0 } else { left.at_least(tighter) };
        let sign = spelling(words::OPERATORS, &infix);
        Self(format!("{left} {sign} {}", right.at_least(tighter)), level)
    }
}

fn input(input: Input) -> String {
    let axes =
        words::IDS.iter().flat_map(|&(name, id)| (0..3).map(move |axis| (name, axis, id(axis))));
    match axes.into_iter().find(|entry| entry.2 == input) {
        Some((name, axis, _)) => format!("{name}.{}", words::LANES[usize::from(axis)]),
        None => words::LOCAL_INDEX.to_owned(),
    }
}

impl Printer<'_> {
    fn inlined(&self, value: Value) -> Option<Inst> {
        self.kernel.definition(value).filter(|&inst| self.inlining.inlined.contains(inst))
    }

    pub(super) fn value(&self, value: Value, mode: Mode) -> Text {
        match (self.kernel.as_constant(value), self.inlined(value)) {
            (Some(known), _) => {
                Text(constant(known), if known.ty().is_scalar() { UNARY } else { ATOM })
            }
            (_, Some(inst)) => self.expr(inst, mode),
            _ => Text::atom(self.names.values[value].clone()),
        }
    }

    pub(super) fn list(&self, values: &[Value], mode: Mode) -> String {
        commas(values.iter().map(|&value| self.value(value, mode).0))
    }

    /// An instruction that has no region.
    pub(super) fn expr(&self, inst: Inst, mode: Mode) -> Text {
        let data = &self.kernel[inst];
        let address = self.kernel.address(inst);
        let place = data.kind.memory().map(|memory| self.place(memory, address, mode));
        let operands = &data.args[address.len()..];
        let call = |name: &str, first: Option<String>| {
            let rest = operands.iter().map(|&value| self.value(value, mode).0);
            format!("{name}({})", commas(first.into_iter().chain(place.clone()).chain(rest)))
        };
        let typed = |name: &str| match data.results.first() {
            Some(&result) => format!("{name}<{}>", self.kernel[result].ty),
            None => name.to_owned(),
        };
        Text::atom(match &data.kind {
            &InstKind::Op { op, precise } => {
                let precision = self.kernel[data.results[0]].precision;
                return self.wrapped(op, &data.args, mode, Mode { precision, precise });
            }
            InstKind::Input(position) => input(*position),
            InstKind::Store(_) => {
                format!("{} = {}", place.unwrap_or_default(), self.list(operands, mode))
            }
            InstKind::Atomic(_, op) => call(spelling(words::ATOMICS, op), None),
            InstKind::Size(_) => call("size", None),
            InstKind::Sample(_, op) => call(&op.to_string(), None),
            InstKind::Barrier(barrier) => call(spelling(words::BARRIERS, barrier), None),
            InstKind::Device(DeviceOp::Foreign(foreign)) => {
                let word = spelling(words::FOREIGN, &(foreign.is_call, foreign.orders_memory));
                call(&typed(word), Some(quoted(&foreign.name)))
            }
            InstKind::Device(
                op @ (DeviceOp::Barrier { .. } | DeviceOp::Access(..) | DeviceOp::Matrix(_)),
            ) => call(&typed("device"), Some(quoted(&op.to_string()))),
            InstKind::Device(op) => call(&op.to_string(), None),
            InstKind::Load(_)
            | InstKind::If { .. }
            | InstKind::Block(_)
            | InstKind::Loop(_)
            | InstKind::Forall(_) => place.unwrap_or_default(),
        })
    }

    fn wrapped(&self, op: Op, args: &[Value], outer: Mode, own: Mode) -> Text {
        let mut text = self.operation(op, args, own);
        if own.precision != outer.precision {
            text =
                Text::atom(format!("{}({})", spelling(words::PRECISIONS, &own.precision), text.0));
        }
        if own.precise && !outer.precise {
            Text::atom(format!("precise({})", text.0))
        } else {
            text
        }
    }

    /// The short form where that reads back as this very operation, and otherwise a call by name.
    fn operation(&self, op: Op, args: &[Value], mode: Mode) -> Text {
        let kernel = self.kernel;
        let operand = |index: usize| self.value(args[index], mode);
        let is_constant = args.iter().all(|&arg| kernel.as_constant(arg).is_some());
        let first = kernel[args[0]].ty;
        if let Some(mut infix) = Infix::eager(op) {
            if first == Type::BOOL && self.is_harmless(args[1]) {
                infix = [Infix::LAZY_AND, Infix::LAZY_OR]
                    .into_iter()
                    .find(|lazy| lazy.op == op)
                    .unwrap_or(infix);
            }
            return Text::infix(infix, operand(0), operand(1));
        }
        let name = match op {
            Op::Neg if !is_constant => {
                return Text(format!("-{}", operand(0).at_least(ATOM)), UNARY);
            }
            Op::Not => return Text(format!("!{}", operand(0).at_least(ATOM)), UNARY),
            // After a place, an index would read as a part of its address.
            Op::Extract
                if !self
                    .inlined(args[0])
                    .is_some_and(|inst| matches!(kernel[inst].kind, InstKind::Load(_))) =>
            {
                let index =
                    self.lane(first, args[1]).unwrap_or_else(|| format!("[{}]", operand(1).0));
                return Text::atom(operand(0).at_least(ATOM) + &index);
            }
            Op::Convert(to) if !is_constant && to != first.scalar => to.to_string(),
            Op::Splat(ty) | Op::Construct(ty) if !is_constant => constructor(ty),
            Op::Convert(to) | Op::Bitcast(to) => format!("{}<{to}>", op.name()),
            Op::Splat(ty) | Op::Construct(ty) | Op::Reinterpret(ty) => {
                format!("{}<{ty}>", op.name())
            }
            _ => op.name().to_owned(),
        };
        Text::atom(format!("{name}({})", self.list(args, mode)))
    }

    /// Whether `&&` or `||` before this operand would evaluate it without a branch.
    fn is_harmless(&self, value: Value) -> bool {
        let Some(inst) = self.inlined(value).map(|inst| &self.kernel[inst]) else { return true };
        let is_plain = match inst.kind {
            InstKind::Op { .. } | InstKind::Input(_) => true,
            InstKind::Load(memory) => {
                let data = &self.kernel[memory];
                matches!(data.space, Space::Uniform) && data.ty.as_value().is_some()
            }
            _ => false,
        };
        is_plain && inst.args.iter().all(|&arg| self.is_harmless(arg))
    }

    /// `.x` and its like, if the index is a constant lane of a vector.
    fn lane(&self, whole: Type, index: Value) -> Option<String> {
        let lane = usize::try_from(self.kernel.as_int(index)?).ok()?;
        let is_lane =
            whole.is_vector() && lane < whole.lanes() && self.kernel[index].ty == Type::I32;
        is_lane.then(|| format!(".{}", words::LANES[lane]))
    }

    fn place(&self, memory: Memory, mut address: &[Value], mode: Mode) -> String {
        let (mut text, mut ty) =
            (self.names.memories[memory].clone(), self.kernel[memory].ty.clone());
        if matches!(self.kernel[memory].space, Space::Ndarray(_)) && ty.peel_arrays().1 == 0 {
            text += "[]";
        }
        while let Some(&first) = address.first() {
            let known = self.kernel.as_int(first);
            let levels = ty.peel_arrays().1.clamp(1, address.len());
            let step = match (&ty, known) {
                (DataType::Struct(fields), Some(index)) => {
                    Some(format!(".{}", self.names.structs[&**fields].1[index as usize]))
                }
                (DataType::Value(whole), _) => self.lane(*whole, first),
                _ => None,
            };
            text += &step.unwrap_or_else(|| format!("[{}]", self.list(&address[..levels], mode)));
            ty = (0..levels).fold(ty, |ty, _| ty.step(known).unwrap_or(ty));
            address = &address[levels..];
        }
        text
    }

    pub(super) fn count(&self, count: &Count) -> Text {
        match count {
            Count::Fixed(number) => Text(number.to_string(), UNARY),
            Count::Uniform(memory) => Text::atom(self.names.memories[*memory].clone()),
            Count::Binary(op, operands) => {
                let [a, b] = operands.each_ref().map(|operand| self.count(operand));
                match Infix::eager(*op) {
                    Some(infix) => Text::infix(infix, a, b),
                    None => Text::atom(format!("{}({}, {})", op.name(), a.0, b.0)),
                }
            }
        }
    }
}
