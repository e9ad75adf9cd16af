//! Spells each pure operation in GLSL.

use kerneline_ir::{Constant, Op, Precision, Scalar, Type, Value};
use smallvec::SmallVec;

use super::Lowering;
use crate::back::glsl::features::Feature;
use crate::back::glsl::operator::Operator;
use crate::back::glsl::tree::{Form, Node, NodeData, Nodes, Placement};
use crate::dialect::{
    BIT_CASTS, FUNCTIONS, deciding_operands, spelling, stated_precision, type_name,
};

/// What the IR says of an operation's result.
#[derive(Clone, Copy)]
struct Wanted {
    ty: Type,
    least: Precision,
    precise: bool,
}

impl Lowering<'_, '_> {
    pub(super) fn operation(
        &mut self,
        op: Op,
        precise: bool,
        args: &[Value],
        result: Value,
    ) -> Node {
        let (operands, result) = (self.all(args), &self.kernel[result]);
        // Some arguments of texture functions, and indices of blocks, must be constant expressions.
        let literals: Option<SmallVec<[&Constant; 4]>> =
            operands.iter().map(|&operand| self.graph[operand].literal()).collect();
        if let Some(constant) = literals.and_then(|literals| op.fold(&literals)) {
            return self.literal(constant);
        }
        let precise = precise && result.ty.scalar.is_float();
        let node =
            self.spell(op, &operands, Wanted { ty: result.ty, least: result.precision, precise });
        // A volatile load that is written inside this operation must happen here all the same.
        if let Form::Path(memory, _) = self.graph[operands[0]].form
            && self.graph[operands[0]].placement == Placement::InPlace
            && self.kernel[memory].is_volatile()
        {
            self.graph[node].placement = Placement::Effect;
        }
        node
    }

    /// An operation at full precision.
    pub(super) fn exactly(&mut self, op: Op, operands: &[Node]) -> Node {
        let types: SmallVec<[Type; 4]> = operands.iter().map(|&node| self.graph[node].ty).collect();
        let ty = op.result_type(&types).expect("the caller gives operands that fit");
        self.spell(op, operands, Wanted { ty, least: Precision::High, precise: false })
    }

    fn spell(&mut self, op: Op, x: &[Node], wanted: Wanted) -> Node {
        let (first, Wanted { ty, least, .. }) = (self.graph[x[0]].ty, wanted);
        let is_logic = first.scalar == Scalar::Bool;
        match op {
            Op::Add => self.add(x, wanted),
            Op::Sub => self.binary(Operator::SUB, x, wanted),
            Op::Mul if ty.is_matrix() && x.iter().all(|&m| self.unsplat(m).is_none()) => {
                self.compute(call(op), x, wanted)
            }
            Op::Mul => self.binary(Operator::MUL, x, wanted),
            Op::MatMul => self.compute(Form::Binary(Operator::MUL), x, wanted),
            Op::Div => self.divide(Operator::DIV, x, wanted),
            Op::Reinterpret(_) => self.reinterpret(x[0], ty),
            Op::IntDot | Op::PackedDot if self.target.vulkan.is_none() => {
                self.sum_of_products(x, ty)
            }
            Op::Rem if !matches!(ty.scalar, Scalar::Uint(_)) => self.remainder(x, wanted),
            Op::Rem | Op::Mod if ty.scalar.is_int() => self.divide(Operator::MOD, x, wanted),
            Op::Neg => self.compute(Form::Prefix('-'), x, wanted),
            Op::And | Op::Or if is_logic && ty.is_vector() => {
                let wanted = Wanted { ty: Type::BOOL, ..wanted };
                self.by_lane(x, ty, least, |this, lanes| this.spell(op, lanes, wanted))
            }
            Op::And if is_logic => self.binary(Operator::AND, x, wanted),
            Op::Or if is_logic => self.binary(Operator::OR, x, wanted),
            Op::Xor if is_logic => self.spell(Op::Ne, x, wanted),
            Op::And => self.binary(Operator::BIT_AND, x, wanted),
            Op::Or => self.binary(Operator::BIT_OR, x, wanted),
            Op::Xor => self.binary(Operator::BIT_XOR, x, wanted),
            Op::Not if !is_logic => self.compute(Form::Prefix('~'), x, wanted),
            Op::Not if ty.is_scalar() => self.compute(Form::Prefix('!'), x, wanted),
            Op::Shl => self.shift(Operator::SHL, x, wanted),
            Op::Shr => self.shift(Operator::SHR, x, wanted),
            Op::Eq if ty.is_scalar() => self.binary(Operator::EQ, x, wanted),
            Op::Ne if ty.is_scalar() => self.binary(Operator::NE, x, wanted),
            Op::Lt if ty.is_scalar() => self.binary(Operator::LT, x, wanted),
            Op::Le if ty.is_scalar() => self.binary(Operator::LE, x, wanted),
            Op::Gt if ty.is_scalar() => self.binary(Operator::GT, x, wanted),
            Op::Ge if ty.is_scalar() => self.binary(Operator::GE, x, wanted),
            Op::Select => self.select(x, wanted),
            Op::Extract => self.extract(x[0], x[1], ty),
            Op::Insert => self.insert([x[0], x[1], x[2]], least),
            Op::Splat(_) => self.splat(x[0], ty),
            Op::Construct(_) => self.construct(x, ty, least),
            Op::Convert(_) | Op::Bitcast(_) if first == ty => x[0],
            Op::Bitcast(_) if first.scalar.is_float() || ty.scalar.is_float() => {
                self.bit_cast(x[0], ty)
            }
            Op::Convert(_) | Op::Bitcast(_) => {
                self.compute(Form::Call(type_name(ty).into()), x, wanted)
            }
            // Unless it is `precise`, GLSL's `fma` may round twice as well.
            Op::Fma if !wanted.precise && !self.target.offers(Feature::FMA) => {
                let product = self.spell(Op::Mul, &x[..2], wanted);
                self.spell(Op::Add, &[product, x[2]], wanted)
            }
            Op::Log10 => {
                let binary = self.spell(Op::Log2, x, wanted);
                let factor = self.literal(std::f32::consts::LOG10_2);
                self.spell(Op::Mul, &[binary, factor], wanted)
            }
            Op::MulHigh | Op::ModfFraction | Op::FrexpSignificand | Op::FrexpExponent => {
                self.with_outputs(op, x, wanted)
            }
            _ => self.exact_bytes(op, x[0], least).unwrap_or_else(|| self.function(op, x, wanted)),
        }
    }

    /// An operation that runs at the precision of all its operands.
    fn compute(&mut self, form: Form, operands: &[Node], wanted: Wanted) -> Node {
        self.compute_by(operands.len(), form, operands, wanted)
    }

    /// An operation that runs at the precision of its first `deciding` operands.
    fn compute_by(
        &mut self,
        deciding: usize,
        form: Form,
        operands: &[Node],
        wanted: Wanted,
    ) -> Node {
        let mut data = NodeData::new(form, operands, wanted.ty);
        if wanted.least < Precision::High && wanted.ty.scalar == Scalar::F32 {
            data.operands.iter_mut().for_each(|operand| *operand = self.narrow(*operand));
        }
        self.pin(&mut data.operands[..deciding], wanted.least, false);
        let inferred = self.inferred(&data.operands[..deciding]);
        self.finish(data.at(inferred.map(|_| wanted.least)), wanted)
    }

    fn finish(&mut self, data: NodeData, wanted: Wanted) -> Node {
        if wanted.precise {
            self.require(Feature::PRECISE);
        }
        let is_constant = self.are_constant(&data.operands);
        self.push(NodeData { precise: wanted.precise, is_constant, ..data })
    }

    fn binary(&mut self, operator: Operator, x: &[Node], wanted: Wanted) -> Node {
        // `n > 0` reads better than `0 < n`.
        if let Some(mirror) = operator.mirror()
            && self.graph[x[0]].literal().is_some()
        {
            return self.compute(Form::Binary(mirror), &[x[1], x[0]], wanted);
        }
        let operands = match self.unsplat(x[1]) {
            Some(scalar) => [x[0], scalar],
            None => [self.unsplat(x[0]).unwrap_or(x[0]), x[1]],
        };
        self.compute(Form::Binary(operator), &operands, wanted)
    }

    /// Writes `x + -1` as `x - 1`.
    fn add(&mut self, x: &[Node], wanted: Wanted) -> Node {
        let is_negative = |constant: &&Constant| match constant.ty().scalar {
            Scalar::U32 => constant.floats().all(|lane| lane > f64::from(u32::MAX << 16)),
            _ => constant.floats().all(|lane| lane < 0.0 && lane != f64::from(i32::MIN)),
        };
        let negative = self.graph[x[1]].literal().filter(is_negative);
        match negative.and_then(|constant| Op::Neg.evaluate(&[constant])) {
            Some(magnitude) => {
                let magnitude = self.literal(magnitude);
                self.binary(Operator::SUB, &[x[0], magnitude], wanted)
            }
            None => self.binary(Operator::ADD, x, wanted),
        }
    }

    fn divide(&mut self, operator: Operator, x: &[Node], wanted: Wanted) -> Node {
        let is_int = wanted.ty.scalar.is_int();
        let divisor = if is_int { self.hide_unless(x[1], |lane| lane != 0.0) } else { x[1] };
        self.binary(operator, &[x[0], divisor], wanted)
    }

    /// GLSL's `%` is undefined for negative operands, and its `mod` rounds down.
    fn remainder(&mut self, x: &[Node], wanted: Wanted) -> Node {
        let mut quotient = self.spell(Op::Div, x, wanted);
        if wanted.ty.scalar.is_float() {
            quotient = self.spell(Op::Trunc, &[quotient], wanted);
        }
        let multiple = self.spell(Op::Mul, &[x[1], quotient], wanted);
        self.spell(Op::Sub, &[x[0], multiple], wanted)
    }

    fn shift(&mut self, operator: Operator, x: &[Node], wanted: Wanted) -> Node {
        let count = self.unsplat(x[1]).unwrap_or(x[1]);
        let count =
            self.hide_unless(count, |lane| (0.0..wanted.ty.scalar.bits().into()).contains(&lane));
        self.compute_by(1, Form::Binary(operator), &[x[0], count], wanted)
    }

    fn select(&mut self, x: &[Node], wanted: Wanted) -> Node {
        let Wanted { ty, least, .. } = wanted;
        let by_lane = self.graph[x[0]].ty.is_vector();
        if by_lane && !ty.scalar.is_float() && !self.target.is_core(Feature::INTEGER_MIX) {
            let wanted = Wanted { ty: ty.scalar.into(), ..wanted };
            return self.by_lane(x, ty, least, |this, lanes| this.select(lanes, wanted));
        }
        let mut arms = [x[1], x[2]];
        self.pin(&mut arms, least, true);
        let data = if by_lane {
            NodeData::new(call(Op::Mix), &[arms[1], arms[0], x[0]], ty)
        } else {
            self.choice(x[0], arms[0], arms[1])
        };
        self.finish(data.at(self.inferred(&arms)), Wanted { precise: false, ..wanted })
    }

    fn bit_cast(&mut self, operand: Node, ty: Type) -> Node {
        self.require(Feature::BIT_CASTS);
        let name = spelling(BIT_CASTS, (self.graph[operand].ty.scalar, ty.scalar));
        let name = name.expect("a bit cast keeps the width");
        let call = NodeData::new(Form::Call(name.into()), &[operand], ty).at(Precision::High);
        self.finish(call, Wanted { ty, least: Precision::High, precise: false })
    }

    /// A function that gives some of its results through `out` parameters.
    fn with_outputs(&mut self, op: Op, x: &[Node], wanted: Wanted) -> Node {
        let ty = self.graph[x[0]].ty;
        let (name, output, count) = match op {
            Op::MulHigh if ty.scalar == Scalar::I32 => ("imulExtended", ty, 2),
            Op::MulHigh => ("umulExtended", ty, 2),
            Op::ModfFraction => ("modf", ty, 1),
            _ => ("frexp", ty.with_scalar(Scalar::I32), 1),
        };
        self.target.require_operation(op, self.span);
        let mut arguments = Nodes::from(x);
        self.pin(&mut arguments, wanted.least, false);
        for _ in 0..count {
            let scratch = NodeData::new(Form::Scratch, &[], output).at(Precision::High);
            arguments.push(self.graph.held(scratch));
        }
        let call = self.effect(name, &arguments, ty);
        if matches!(op, Op::MulHigh | Op::FrexpExponent) { arguments[x.len()] } else { call }
    }

    fn function(&mut self, op: Op, x: &[Node], wanted: Wanted) -> Node {
        self.target.require_operation(op, self.span);
        // `all(equal(a, b))` is `a == b`.
        let whole = match (op, &self.graph[x[0]].form) {
            (Op::All, Form::Call(name)) if name == "equal" => Some(Operator::EQ),
            (Op::Any, Form::Call(name)) if name == "notEqual" => Some(Operator::NE),
            _ => None,
        };
        if let Some(operator) = whole {
            let comparison =
                NodeData::new(Form::Binary(operator), &self.graph[x[0]].operands, wanted.ty);
            return self.finish(comparison, wanted);
        }
        let mut operands = Nodes::from(x);
        let broadcast = broadcast_operands(op);
        let scalars: Option<Nodes> =
            x[broadcast.clone()].iter().map(|&x| self.unsplat(x)).collect();
        if let Some(scalars) = scalars {
            operands[broadcast].copy_from_slice(&scalars);
        }
        let form = call(op);
        match stated_precision(op) {
            Some(precision) => {
                if op == Op::PackUnorm2x16 || op == Op::PackSnorm2x16 {
                    self.pin(&mut operands, wanted.least, true);
                }
                let call = NodeData::new(form, &operands, wanted.ty).at(precision);
                // Held in a variable of the declared precision, a float would be rounded to that.
                if self.target.version.es && precision < wanted.least && wanted.ty.scalar.is_float()
                {
                    return self.finish(call.at(wanted.least).placed(Placement::Variable), wanted);
                }
                self.finish(call, wanted)
            }
            None => self.compute_by(deciding_operands(op, x.len()), form, &operands, wanted),
        }
    }

    /// `a op b` on two integers of full precision, written in place.
    pub(super) fn in_place(&mut self, operator: Operator, operands: [Node; 2], ty: Type) -> Node {
        let data = NodeData::new(Form::Binary(operator), &operands, ty).at(Precision::High);
        self.push(data.placed(Placement::InPlace))
    }
}

/// The operands that a function also takes as scalars, all together.
fn broadcast_operands(op: Op) -> std::ops::Range<usize> {
    match op {
        Op::Min | Op::Max | Op::Mod => 1..2,
        Op::Clamp => 1..3,
        Op::Mix => 2..3,
        Op::Step => 0..1,
        Op::Smoothstep => 0..2,
        _ => 0..0,
    }
}

/// The built-in function for an operation that `spell` has no other form for.
fn call(op: Op) -> Form {
    Form::Call(spelling(FUNCTIONS, op).expect("GLSL has a function for it").into())
}
