//! Adds expressions and statements to the function, and decides which values get a `let`.
//!
//! WGSL works out an expression of constants or overrides ahead of time, and an overflow or a bad
//! operand is then an error, even in code that never runs. So such an operand is made *opaque*: it is
//! read from a variable, which a driver sees through.

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{Constant, InstKind, Kernel, Op, Region, Scalar, Type, Value};
use naga::{
    BinaryOperator, Expression, Handle, Literal, LocalVariable, MathFunction, Range, Statement,
    UnaryOperator,
};

use super::types::{scalar, vector_size};
use super::{Expr, Writer};

/// The deepest expression in one statement.
const MAX_DEPTH: u32 = 6;

/// naga prints an expression with one use at that use. These must stay where they are: that would move
/// them into a loop, or make a statement too deep.
pub(super) fn held_values(kernel: &Kernel) -> EntitySet<Value> {
    fn visit(
        kernel: &Kernel,
        (region, repeated): (Region, Region),
        places: &mut SecondaryMap<Value, Option<(Region, u32)>>,
        held: &mut EntitySet<Value>,
    ) {
        let depth_of = |value: Value,
                        places: &SecondaryMap<_, Option<_>>,
                        held: &mut EntitySet<_>| match places[value] {
            Some((own, depth)) if own == repeated && depth < MAX_DEPTH => depth,
            Some(_) => {
                held.insert(value);
                0
            }
            None => 0,
        };
        for data in kernel[region].insts.iter().map(|&inst| &kernel[inst]) {
            let depth = data.args.iter().map(|&arg| depth_of(arg, places, held)).max().unwrap_or(0);
            if let InstKind::Op { .. } = data.kind {
                let is_named = kernel[data.results[0]].name.is_some();
                places[data.results[0]] = Some((repeated, if is_named { 0 } else { depth + 1 }));
            }
            let is_loop = matches!(data.kind, InstKind::Loop(_));
            for inner in data.kind.regions() {
                visit(kernel, (inner, if is_loop { inner } else { repeated }), places, held);
            }
        }
        kernel[region].end.values().iter().for_each(|&value| _ = depth_of(value, places, held));
    }
    let mut held = EntitySet::new();
    visit(kernel, (kernel.body, kernel.body), &mut SecondaryMap::new(), &mut held);
    held
}

/// NaN and infinity have none. The largest single is printed with digits that lie beyond it.
pub(super) fn has_literals(constant: &Constant) -> bool {
    constant.floats().all(|x| x.abs() < f32::MAX.into())
}

impl Writer<'_> {
    pub(super) fn push(&mut self, statement: Statement) {
        self.block.push(statement, self.span());
    }

    /// An expression that a statement gives.
    pub(super) fn result(&mut self, expression: Expression) -> Expr {
        let span = self.span();
        self.function.expressions.append(expression, span)
    }

    pub(super) fn expr(&mut self, expression: Expression) -> Expr {
        let is_emitted = !expression.needs_pre_emit();
        let handle = self.result(expression);
        if is_emitted {
            self.push(Statement::Emit(Range::new_from_bounds(handle, handle)));
        }
        handle
    }

    pub(super) fn define(&mut self, value: Value, expr: Expr) {
        self.values[value] = Some(expr);
        let name = match &self.kernel[value].name {
            _ if self.uses[value] == 0 || self.function.named_expressions.contains_key(&expr) => {
                return;
            }
            // Only what this instruction has just emitted can take a name.
            _ if !matches!(self.block.last(), Some(Statement::Emit(last)) if last.clone().any(|it| it == expr)) =>
            {
                return;
            }
            Some(name) => self.names.make(name),
            None if self.held.contains(value) => self.names.temporary(),
            None => return,
        };
        self.function.named_expressions.insert(expr, name);
    }

    pub(super) fn value(&mut self, value: Value) -> Expr {
        match self.kernel.as_constant(value) {
            Some(constant) => self.constant(constant),
            None => self.values[value].expect("a value is defined before its uses"),
        }
    }

    /// A value that WGSL can't take for a constant.
    pub(super) fn opaque(&mut self, value: Value) -> Expr {
        let expr = self.value(value);
        match self.kernel.as_constant(value) {
            Some(constant) if has_literals(constant) => {
                self.through_variable("constant", expr, constant.ty())
            }
            _ => expr,
        }
    }

    pub(super) fn through_variable(&mut self, name: &str, value: Expr, ty: Type) -> Expr {
        let pointer = self.local(name, ty);
        self.push(Statement::Store { pointer, value });
        self.read(pointer)
    }

    pub(super) fn constant(&mut self, constant: &Constant) -> Expr {
        let ty = constant.ty();
        if has_literals(constant) {
            return self.literals(constant, Self::expr);
        }
        if let Some((_, count)) = ty.parts() {
            let parts = (0..count.into()).filter_map(|at| constant.part(at));
            let components = parts.map(|part| self.constant(&part)).collect();
            return self.compose(ty, components);
        }
        let is_single = ty == Type::F32;
        let bits = if is_single {
            constant.bits()[0] as u32
        } else {
            (constant.float(0) as f32).to_bits()
        };
        let bits = self.constant(&bits.into());
        let bits = self.through_variable("bits", bits, Type::U32);
        let single = self.bitcast(bits, Type::F32);
        if is_single { single } else { self.convert(single, ty.scalar) }
    }

    /// A constant that [has literals](has_literals), in the arena that `add` appends to.
    pub(super) fn literals(
        &mut self,
        constant: &Constant,
        add: fn(&mut Self, Expression) -> Expr,
    ) -> Expr {
        let (ty, bits) = (constant.ty(), constant.bits());
        let expression = match ty.parts() {
            None => Expression::Literal(match ty.scalar {
                Scalar::Bool => Literal::Bool(bits[0] != 0),
                Scalar::I32 => Literal::I32(bits[0] as i32),
                Scalar::F32 => Literal::F32(f32::from_bits(bits[0] as u32)),
                Scalar::F16 => Literal::F16(half::f16::from_bits(bits[0] as u16)),
                _ => Literal::U32(bits[0] as u32),
            }),
            Some((lane, _)) if ty.is_vector() && bits.iter().all(|&it| it == bits[0]) => {
                let value = self.literals(&Constant::from_bits(lane, [bits[0]]), add);
                Expression::Splat { size: vector_size(ty.rows), value }
            }
            Some((_, count)) => {
                let parts = (0..count.into()).filter_map(|at| constant.part(at));
                let components = parts.map(|part| self.literals(&part, add)).collect();
                Expression::Compose { ty: self.value_type(ty), components }
            }
        };
        add(self, expression)
    }

    /// A number in every lane.
    pub(super) fn number(&mut self, ty: Type, number: i64) -> Expr {
        self.constant(&Constant::splat(ty, number))
    }

    /// A pointer to a new variable.
    pub(super) fn local(&mut self, name: &str, ty: Type) -> Expr {
        let ty = self.value_type(ty);
        self.local_of(name, ty)
    }

    pub(super) fn local_of(&mut self, name: &str, ty: Handle<naga::Type>) -> Expr {
        let (variable, span) =
            (LocalVariable { name: Some(self.names.make(name)), ty, init: None }, self.span());
        let variable = self.function.local_variables.append(variable, span);
        self.expr(Expression::LocalVariable(variable))
    }

    pub(super) fn read(&mut self, pointer: Expr) -> Expr {
        self.expr(Expression::Load { pointer })
    }

    pub(super) fn part(&mut self, base: Expr, index: u32) -> Expr {
        self.expr(Expression::AccessIndex { base, index })
    }

    pub(super) fn compose(&mut self, ty: Type, components: Vec<Expr>) -> Expr {
        let ty = self.value_type(ty);
        self.expr(Expression::Compose { ty, components })
    }

    pub(super) fn binary(&mut self, op: BinaryOperator, left: Expr, right: Expr) -> Expr {
        self.expr(Expression::Binary { op, left, right })
    }

    pub(super) fn call(&mut self, fun: MathFunction, args: &[Expr]) -> Expr {
        let [arg1, arg2, arg3] = [1, 2, 3].map(|at| args.get(at).copied());
        self.expr(Expression::Math { fun, arg: args[0], arg1, arg2, arg3 })
    }

    pub(super) fn convert(&mut self, expr: Expr, to: Scalar) -> Expr {
        // naga writes `enable f16` only if the module has such a type.
        self.value_type(to.into());
        self.expr(Expression::As { expr, target: scalar(to) })
    }

    pub(super) fn bitcast(&mut self, expr: Expr, to: Type) -> Expr {
        let ty = self.value_type(to);
        self.expr(Expression::Bitcast { expr, ty })
    }

    /// An integer with the same bits, signed or unsigned.
    pub(super) fn integer(&mut self, value: Value, expr: Expr, to: Scalar) -> Expr {
        match (self.kernel[value].ty, self.kernel.as_constant(value)) {
            (ty, _) if ty.scalar == to => expr,
            (ty, Some(known))
                if !matches!(self.function.expressions[expr], Expression::Load { .. }) =>
            {
                self.constant(&Constant::from_bits(
                    ty.with_scalar(to),
                    known.bits().iter().copied(),
                ))
            }
            _ => self.convert(expr, to),
        }
    }

    /// The opposite of a condition, which is `expr`.
    pub(super) fn negation(&mut self, condition: Value, expr: Expr) -> Expr {
        use BinaryOperator::*;
        const OPPOSITES: [[BinaryOperator; 2]; 3] =
            [[Less, GreaterEqual], [Greater, LessEqual], [Equal, NotEqual]];
        let of_integers = |(_, args): (Op, &[Value])| self.kernel[args[0]].ty.scalar.is_int();
        if let Expression::Binary { op, left, right } = self.function.expressions[expr]
            && let Some(&[a, b]) = OPPOSITES.iter().find(|pair| pair.contains(&op))
            && self.kernel.as_op(condition).is_some_and(of_integers)
            && self.uses[condition] == 1
            && !self.function.named_expressions.contains_key(&expr)
        {
            self.function.expressions[expr] =
                Expression::Binary { op: if op == a { b } else { a }, left, right };
            return expr;
        }
        self.expr(Expression::Unary { op: UnaryOperator::LogicalNot, expr })
    }
}
