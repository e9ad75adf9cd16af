//! Unary, binary, conditional and assignment operators.

use kerneline_ir::{Constant, Diagnostic, MatrixOp, Op, Scalar, Span, Type};
use smallvec::smallvec;

use super::Checker;
use crate::front::glsl::Result;
use crate::front::glsl::operator::Binary;
use crate::front::glsl::tree::{Effect, Expr, ExprKind, Exprs};
use crate::front::glsl::ty::Ty;

/// An operator with its spelling.
type Operator<'a> = (Binary, &'a str);

/// The operation that an operator stands for, with the types that it needs and gives.
struct Arithmetic {
    op: Op,
    operands: [Type; 2],
    result: Type,
}

impl Checker<'_> {
    pub fn unary(&mut self, operator: &str, operand: Expr, span: Span) -> Result<Expr> {
        let ty = self.ty(operand).clone();
        let op = match (operator, ty.as_value()) {
            ("+", Some(ty)) if ty.scalar != Scalar::Bool => return Ok(operand),
            ("-", _) if self.element_of(operand).is_some() => {
                return self.matrix_op(MatrixOp::Each(Op::Neg), smallvec![operand], ty, span);
            }
            ("-", Some(ty)) if ty.scalar != Scalar::Bool => Op::Neg,
            ("~", Some(ty)) if ty.scalar.is_int() => Op::Not,
            ("!", Some(Type::BOOL)) => Op::Not,
            _ => return Err(Diagnostic::error(span, format!("`{operator}` can't take `{ty}`"))),
        };
        Ok(self.add(ExprKind::Op(op, smallvec![operand]), ty, span))
    }

    pub fn binary(
        &mut self,
        operator: Operator,
        left: Expr,
        right: Expr,
        span: Span,
    ) -> Result<Expr> {
        if self.element_of(left).or(self.element_of(right)).is_some() {
            return self.matrix_arithmetic(operator.0, [left, right], span);
        }
        let result = match operator.0 {
            Binary::LogicalAnd | Binary::LogicalOr | Binary::LogicalXor => {
                self.logical(operator.0, left, right, span)
            }
            Binary::Eq | Binary::Ne => {
                self.count_expansion(left)?;
                self.equality(operator.0 == Binary::Eq, [left, right], span)
            }
            _ => self.arithmetic(operator.0, left, right).map(
                |Arithmetic { op, operands, result }| {
                    let left = self.broadcast(left, operands[0]);
                    let right = self.broadcast(right, operands[1]);
                    self.add(ExprKind::Op(op, smallvec![left, right]), result, span)
                },
            ),
        };
        result.ok_or_else(|| self.mismatch(operator.1, [left, right], span))
    }

    fn mismatch(&self, operator: &str, operands: [Expr; 2], span: Span) -> Diagnostic {
        let [left, right] = operands.map(|operand| self.ty(operand));
        let error =
            Diagnostic::error(span, format!("`{operator}` can't take `{left}` and `{right}`"));
        match (left, right) {
            (Ty::Value(a), Ty::Value(b))
                if a.scalar != b.scalar && !self.language.converts_implicitly() =>
            {
                error.help(
                    "GLSL ES converts nothing implicitly: use a constructor, such as `float(...)`",
                )
            }
            _ => error,
        }
    }

    fn common_scalar(&self, a: Scalar, b: Scalar) -> Option<Scalar> {
        self.scalar_distance(a, b).map(|_| b).or_else(|| self.scalar_distance(b, a).map(|_| a))
    }

    /// Both operands in one type, if one converts to that of the other.
    fn unify(&mut self, [a, b]: [Expr; 2]) -> Option<[Expr; 2]> {
        let wider = if self.distance(self.ty(a), self.ty(b)).is_some() { b } else { a };
        let ty = self.ty(wider).clone();
        Some([self.coerce(a, &ty).ok()?, self.coerce(b, &ty).ok()?])
    }

    fn arithmetic(&self, operator: Binary, left: Expr, right: Expr) -> Option<Arithmetic> {
        let (a, b) = (self.ty(left).as_value()?, self.ty(right).as_value()?);
        let alike = || {
            let scalar = self.common_scalar(a.scalar, b.scalar).filter(|&s| s != Scalar::Bool)?;
            Some([a.with_scalar(scalar), b.with_scalar(scalar)])
        };
        let lanewise = || {
            let [a, b] = alike()?;
            Some([if a.is_scalar() { b } else { a }, if b.is_scalar() { a } else { b }])
        };
        let scalars = || alike().filter(|_| a.is_scalar());
        let shift = [a, if b.is_scalar() { a.with_scalar(b.scalar) } else { b }];
        let is_product = (a.is_matrix() && !b.is_scalar()) || (b.is_matrix() && !a.is_scalar());
        let (op, operands) = match operator {
            Binary::Add => (Op::Add, lanewise()?),
            Binary::Sub => (Op::Sub, lanewise()?),
            Binary::Mul if is_product => (Op::MatMul, alike()?),
            Binary::Mul => (Op::Mul, lanewise()?),
            Binary::Div => (Op::Div, lanewise()?),
            Binary::Mod => (Op::Mod, lanewise().filter(|[ty, _]| ty.scalar.is_int())?),
            Binary::And => (Op::And, lanewise()?),
            Binary::Or => (Op::Or, lanewise()?),
            Binary::Xor => (Op::Xor, lanewise()?),
            Binary::Shl => (Op::Shl, shift),
            Binary::Shr => (Op::Shr, shift),
            Binary::Lt => (Op::Lt, scalars()?),
            Binary::Le => (Op::Le, scalars()?),
            Binary::Gt => (Op::Gt, scalars()?),
            Binary::Ge => (Op::Ge, scalars()?),
            _ => return None,
        };
        Some(Arithmetic { op, operands, result: op.result_type(&operands)? })
    }

    fn logical(&mut self, operator: Binary, left: Expr, right: Expr, span: Span) -> Option<Expr> {
        if *self.ty(left) != Ty::BOOL || *self.ty(right) != Ty::BOOL {
            return None;
        }
        let both = |op| ExprKind::Op(op, smallvec![left, right]);
        let kind = match (operator, self[right].effect) {
            (Binary::LogicalXor, _) => both(Op::Xor),
            (Binary::LogicalAnd, Effect::None) => both(Op::And),
            (_, Effect::None) => both(Op::Or),
            (Binary::LogicalAnd, _) => {
                ExprKind::Conditional([left, right, self.literal(false, span)])
            }
            _ => ExprKind::Conditional([left, self.literal(true, span), right]),
        };
        Some(self.add(kind, Ty::BOOL, span))
    }

    fn equality(&mut self, equal: bool, operands: [Expr; 2], span: Span) -> Option<Expr> {
        let operands = self.unify(operands).filter(|&[left, _]| self.ty(left).is_data())?;
        let (compare, reduce) = if equal { (Op::Eq, Op::All) } else { (Op::Ne, Op::Any) };
        let (inner, outer) = match *self.ty(operands[0]) {
            Ty::Value(ty) if !ty.is_matrix() => {
                let lanes = ExprKind::Op(compare, operands[..].into());
                (
                    self.add(lanes, ty.with_scalar(Scalar::Bool), span),
                    ty.is_vector().then_some(reduce),
                )
            }
            _ => (self.add(ExprKind::Equal(operands), Ty::BOOL, span), (!equal).then_some(Op::Not)),
        };
        Some(outer.map_or(inner, |op| self.add(ExprKind::Op(op, smallvec![inner]), Ty::BOOL, span)))
    }

    pub fn conditional(&mut self, [condition, a, b]: [Expr; 3], span: Span) -> Result<Expr> {
        self.condition(condition)?;
        let arms = self
            .unify([a, b])
            .filter(|&[arm, _]| self.ty(arm).is_data() || *self.ty(arm) == Ty::Void);
        let [a, b] = arms.ok_or_else(|| self.mismatch("?:", [a, b], span))?;
        let ty = self.ty(a).clone();
        let kind = match (&ty, self[a].effect.max(self[b].effect)) {
            (Ty::Value(ty), Effect::None) if !ty.scalar.is_opaque() => {
                ExprKind::Op(Op::Select, smallvec![condition, a, b])
            }
            _ => ExprKind::Conditional([condition, a, b]),
        };
        Ok(self.add(kind, ty, span))
    }

    /// The comma operator, on two or more operands.
    pub fn sequence(&mut self, all: Exprs, span: Span) -> Expr {
        let ty = self.ty(all[all.len() - 1]).clone();
        self.add(ExprKind::Sequence(all), ty, span)
    }

    pub fn assign(&mut self, target: Expr, value: Expr, span: Span) -> Result<Expr> {
        if let Some(element) = self.as_element(target) {
            let value = self.coerce(value, &self.ty(target).clone())?;
            return self.assign_element(element, value, span);
        }
        self.target(target)?;
        let ty = self.ty(target).clone();
        let value = self.coerce(value, &ty)?;
        Ok(self.add(ExprKind::Assign([target, value]), ty, span))
    }

    /// A compound assignment. The operator is spelled without its `=`.
    pub fn update(
        &mut self,
        operator: Operator,
        target: Expr,
        value: Expr,
        span: Span,
    ) -> Result<Expr> {
        self.tolerate_read(target);
        if self.element_of(target).is_some() || self.as_element(target).is_some() {
            self.require_no_effect(target)?;
            let new = self.binary(operator, target, value, span)?;
            return self.assign(target, new, span);
        }
        self.target(target)?;
        let keeps_type =
            |it: &Arithmetic| it.result == it.operands[0] && *self.ty(target) == it.result.into();
        let Some(Arithmetic { op, operands, result }) =
            self.arithmetic(operator.0, target, value).filter(keeps_type)
        else {
            return Err(self.mismatch(&format!("{}=", operator.1), [target, value], span));
        };
        let operands = [target, self.broadcast(value, operands[1])];
        Ok(self.add(ExprKind::Update { op, operands, gives_old: false }, result, span))
    }

    /// `++` or `--`.
    pub fn step(
        &mut self,
        operator: &str,
        target: Expr,
        gives_old: bool,
        span: Span,
    ) -> Result<Expr> {
        self.target(target)?;
        let Some(ty) = self.ty(target).as_value().filter(|ty| ty.scalar != Scalar::Bool) else {
            return Err(Diagnostic::error(
                span,
                format!("`{operator}` can't take `{}`", self.ty(target)),
            ));
        };
        let op = if operator == "++" { Op::Add } else { Op::Sub };
        let operands = [target, self.literal(Constant::splat(ty, 1), span)];
        Ok(self.add(ExprKind::Update { op, operands, gives_old }, ty, span))
    }
}
