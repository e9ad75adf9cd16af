//! Specialization constants, and the sizes of arrays and workgroups that are computed from them.

use std::rc::Rc;

use kerneline_ir::{
    ConstExpr, Constant, Diagnostic, MemoryData, Op, Precision, Scalar, Space, Span, Type,
};
use smallvec::smallvec;

use super::{Checker, Declarator};
use crate::dialect::WORKGROUP_SIZES;
use crate::front::glsl::Result;
use crate::front::glsl::tree::{Expr, ExprKind, Exprs, Variable, VariableData};
use crate::front::glsl::ty::Ty;

impl Checker<'_> {
    /// Makes a variable with a `constant_id` an override.
    pub(super) fn specialize(
        &mut self,
        variable: Variable,
        Declarator { name, ty, qualifiers }: &Declarator,
        initializer: Option<Expr>,
    ) -> Result<()> {
        let ty = ty.as_value().filter(|ty| ty.is_scalar() && !ty.scalar.is_opaque());
        let (Some(ty), Some(initializer), true) =
            (ty, initializer, qualifiers.constant && self.scopes.is_global())
        else {
            let cause = "only a global `const` scalar with an initializer has a `constant_id`";
            return Err(Diagnostic::error(name.span, cause));
        };
        let initial =
            self.require_known(initializer, "the default of a specialization constant")?.values();
        let space = Space::Override { id: qualifiers.layout.constant_id };
        let precision = self.program.variables[variable].precision;
        let data = MemoryData {
            initial,
            precision,
            span: name.span,
            ..MemoryData::new(name.text, ty, space)
        };
        self.program.variables[variable].memory = Some(self.kernel.memories.push(data));
        Ok(())
    }

    /// Obeys `local_size_x_id` and its like.
    pub(super) fn open_axis(&mut self, axis: usize, id: u32, span: Span) -> Result<()> {
        let space = Space::Override { id: Some(id) };
        if let Some(earlier) =
            self.open_workgroup[axis].and_then(|it| self.program.variables[it].memory)
        {
            let is_same = self.kernel[earlier].space == space;
            return is_same.then_some(()).ok_or_else(|| {
                Diagnostic::error(span, "the workgroup size is declared again, differently")
            });
        }
        let name = WORKGROUP_SIZES[axis];
        let memory = self
            .kernel
            .memories
            .push(MemoryData { span, ..MemoryData::new(name, Type::U32, space) });
        self.open_workgroup[axis] = Some(self.program.variables.push(VariableData {
            name: name.into(),
            ty: Type::U32.into(),
            precision: Precision::High,
            precise: false,
            read_only: true,
            assigned: false,
            is_global: true,
            qualifiers: <_>::default(),
            memory: Some(memory),
            span,
        }));
        Ok(())
    }

    /// Gives each open axis its default, once all declarations are read.
    pub(super) fn settle_workgroup(&mut self) {
        for axis in 0..3 {
            if let Some(memory) =
                self.open_workgroup[axis].and_then(|it| self.program.variables[it].memory)
            {
                self.kernel[memory].initial = vec![self.kernel.workgroup[axis].into()];
                self.kernel.open_workgroup[axis] = Some(ConstExpr::Override(memory));
            }
        }
    }

    /// `gl_WorkGroupSize`.
    pub(super) fn workgroup_size(&mut self, span: Span) -> Expr {
        let axis = |axis: usize| match self.open_workgroup[axis] {
            Some(variable) => self.add(ExprKind::Variable(variable), Type::U32, span),
            None => self.literal(self.workgroup[axis].unwrap_or(1), span),
        };
        let (ty, axes): (_, Exprs) = (Type::vector(Scalar::U32, 3), (0..3).map(axis).collect());
        let size = self.add(ExprKind::Op(Op::Construct(ty), axes), ty, span);
        self.program.exprs[size].precision = Some(Precision::High);
        size
    }

    /// An array, of the length that an expression gives.
    pub fn array_of(&self, element: Ty, length: Option<Expr>) -> Result<Ty> {
        let Some(length) = length else { return Ok(element.array(None)) };
        Ok(match self.size(length, "an array's length")? {
            known if let Some(length) = known.as_count() => element.array(Some(length)),
            open => Ty::Specialized(Rc::new(element), Rc::new(open)),
        })
    }

    /// A size of at least 1, or an `int` or a `uint` that specialization constants decide.
    pub(super) fn size(&self, expr: Expr, what: &str) -> Result<ConstExpr> {
        self.require_integer(expr, what)?;
        match self.const_expr(expr) {
            Some(ConstExpr::Constant(size)) if (1..=i32::MAX.into()).contains(&size.wide(0)) => {
                Ok((size.int(0) as u32).into())
            }
            Some(ConstExpr::Constant(_)) | None
                if self[expr].known().is_some() || !self.is_vulkan() =>
            {
                self.count(expr, 1, what).map(ConstExpr::from)
            }
            Some(ConstExpr::Constant(_)) | None => Err(Diagnostic::unsupported(
                self[expr].span,
                format!("{what} is no expression of specialization constants that is modelled"),
            )),
            Some(open) if self.ty(expr).as_value().is_some_and(Type::is_index) => Ok(open),
            Some(open) => Ok(ConstExpr::Op(Op::Convert(Scalar::U32), [open].into())),
        }
    }

    /// What an expression is, if it is made of constants and specialization constants.
    pub(super) fn const_expr(&self, expr: Expr) -> Option<ConstExpr> {
        self.const_expr_within(expr, &mut { ConstExpr::MAX_TERMS }).map(|it| it.evaluate(&|_| None))
    }

    fn const_expr_within(&self, expr: Expr, budget: &mut usize) -> Option<ConstExpr> {
        *budget = budget.checked_sub(1)?;
        let expr = self.definition(expr);
        match &self[expr].kind {
            ExprKind::Constant(known) => known.as_value().cloned().map(ConstExpr::Constant),
            &ExprKind::Variable(variable) => {
                let memory = self.program.variables[variable].memory?;
                matches!(self.kernel[memory].space, Space::Override { .. })
                    .then_some(ConstExpr::Override(memory))
            }
            ExprKind::Op(Op::Extract, _) | ExprKind::Part(_) => {
                let &[whole, index] = self[expr].kind.operands() else { return None };
                let lane =
                    self.lane_of(whole, usize::try_from(self[index].constant()?.as_int()?).ok()?)?;
                self.const_expr_within(lane, budget)
            }
            ExprKind::Op(op, operands) => {
                let admits = |&it: &Expr| {
                    self.ty(it).as_value().is_some_and(|ty| ConstExpr::admits(*op, ty))
                };
                operands.iter().chain([&expr]).all(admits).then_some(())?;
                let operands = operands.iter().map(|&it| self.const_expr_within(it, budget));
                Some(ConstExpr::Op(*op, operands.collect::<Option<_>>()?))
            }
            _ => None,
        }
    }

    /// The initializer of a `const` variable, and any other expression itself.
    fn definition(&self, mut expr: Expr) -> Expr {
        while let ExprKind::Variable(variable) = self[expr].kind
            && let Some(&value) = self.initializers.get(&variable)
        {
            expr = value;
        }
        expr
    }

    /// A lane of a vector that is made of scalars.
    fn lane_of(&self, vector: Expr, lane: usize) -> Option<Expr> {
        let vector = self.definition(vector);
        let (ExprKind::Op(Op::Construct(_), lanes) | ExprKind::Gather(lanes, _)) =
            &self[vector].kind
        else {
            return None;
        };
        let is_scalar = |&it: &Expr| self.ty(it).as_value().is_some_and(Type::is_scalar);
        lanes.get(lane).copied().filter(|_| lanes.iter().all(is_scalar))
    }

    /// The expression for a length.
    pub(super) fn expand(&mut self, length: &ConstExpr, span: Span) -> Expr {
        let ty = length.ty(&self.kernel).unwrap_or(Type::U32);
        match length {
            ConstExpr::Constant(constant) => self.literal(Constant::clone(constant), span),
            &ConstExpr::Override(memory) => {
                let mut variables = self.program.variables.iter();
                let (variable, _) = variables
                    .find(|(_, data)| data.memory == Some(memory))
                    .expect("each override is a variable");
                self.add(ExprKind::Variable(variable), ty, span)
            }
            ConstExpr::Op(op, operands) => {
                let mut exprs: Exprs = smallvec![];
                exprs.extend(operands.iter().map(|it| self.expand(it, span)));
                self.add(ExprKind::Op(*op, exprs), ty, span)
            }
        }
    }
}
