//! Declares overrides, and spells the sizes that are formulas of them.

use std::collections::{BTreeMap, BTreeSet};

use kerneline_ir::{ConstExpr, Memory, Op, Space};
use naga::{Expression, Override};

use super::declarations::Variable;
use super::{Result, Writer};
use crate::dialect::wgsl::Kind;

impl Writer<'_> {
    /// A host sets all constants of one id together, and WGSL has one override for it.
    pub(super) fn declare_override(
        &mut self,
        memory: Memory,
        id: Option<u32>,
        ids: &mut BTreeMap<u32, Memory>,
    ) -> Result<Variable> {
        let data = &self.kernel[memory];
        if let Some(twin) = id.map(|id| *ids.entry(id).or_insert(memory)).filter(|&it| it != memory)
        {
            let Variable { expr, ref name, .. } = self.variables[&twin];
            return match self.kernel[twin].ty == data.ty {
                true => Ok(Variable { expr, is_unwrapped: false, name: name.clone() }),
                false => self.lacks("an id that constants of two types have"),
            };
        }
        let Ok(id) = id.map(u16::try_from).transpose() else {
            return self.lacks("an id above 65535");
        };
        let default = data.initial.first().filter(|_| !self.is_declared(memory));
        if default.is_some_and(|it| !super::expressions::has_literals(it)) {
            return self.lacks("a default that is no finite number");
        }
        let init = default.map(|it| self.literals(it, Self::global_expr));
        let (ty, name) = (
            self.data_type(memory, &mut Vec::new(), &data.ty, &[])?,
            self.name(memory, &data.name),
        );
        let (declared, span) = (Override { name: Some(name.clone()), id, ty, init }, self.span());
        let handle = self.module.overrides.append(declared, span);
        Ok(Variable { expr: self.expr(Expression::Override(handle)), is_unwrapped: false, name })
    }

    /// Makes each override opaque, once and where all invocations are.
    pub(super) fn load_overrides(&mut self) {
        let kernel = self.kernel;
        let used = BTreeSet::from_iter(
            kernel.walk(kernel.body).filter_map(|inst| kernel[inst].kind.memory()),
        );
        for memory in used {
            if let (Space::Override { .. }, Some(ty)) =
                (&kernel[memory].space, kernel[memory].ty.as_value())
            {
                let value =
                    self.through_variable(&kernel[memory].name, self.variables[&memory].expr, ty);
                self.variables.entry(memory).and_modify(|variable| variable.expr = value);
            }
        }
    }

    /// naga prints no expression at module scope.
    pub(super) fn formula(&self, formula: &ConstExpr) -> Result<String> {
        const OPERATORS: &[(Op, &str)] = &[
            (Op::Add, "+"),
            (Op::Sub, "-"),
            (Op::Mul, "*"),
            (Op::Div, "/"),
            (Op::Rem, "%"),
            (Op::Mod, "%"),
            (Op::And, "&"),
            (Op::Or, "|"),
            (Op::Eq, "=="),
            (Op::Ne, "!="),
            (Op::Lt, "<"),
            (Op::Le, "<="),
            (Op::Gt, ">"),
            (Op::Ge, ">="),
        ];
        let (op, operands) = match formula {
            ConstExpr::Constant(it) if it.as_bool().is_some() => {
                return Ok((it.int(0) != 0).to_string());
            }
            ConstExpr::Constant(it) => return Ok(format!("{}({})", it.ty(), it.int(0))),
            ConstExpr::Override(memory) => {
                return Ok(self
                    .variables
                    .get(memory)
                    .map_or("", |it| self.names.spelled(&it.name))
                    .into());
            }
            ConstExpr::Op(op, operands) => (*op, operands),
        };
        let x: Vec<String> = operands.iter().map(|it| self.formula(it)).collect::<Result<_>>()?;
        Ok(match (op, OPERATORS.iter().find(|row| row.0 == op)) {
            (_, Some((_, operator))) => format!("({} {operator} {})", x[0], x[1]),
            (Op::Shl, _) => format!("({} << u32({}))", x[0], x[1]),
            (Op::Shr, _) => format!("({} >> u32({}))", x[0], x[1]),
            (Op::Min | Op::Max, _) => format!("{}({}, {})", op.name(), x[0], x[1]),
            (Op::Select, _) => format!("select({}, {}, {})", x[2], x[1], x[0]),
            (Op::Convert(to) | Op::Bitcast(to), _) => format!("{to}({})", x[0]),
            _ => return self.lacks(format!("`{}` in a size", op.name())),
        })
    }

    /// The arguments of `@workgroup_size`.
    pub(super) fn workgroup_size(&self) -> Result<String> {
        let kernel = self.kernel;
        if let Some(origin) = self.origin.filter(|_| kernel.has_open_workgroup())
            && let Kind::Compute(text) = &origin.outline.declarations[origin.entry].kind
        {
            return Ok(text.clone());
        }
        let axes =
            kernel.workgroup.iter().zip(&kernel.open_workgroup).map(|(size, open)| match open {
                Some(formula) => Ok(format!("u32({})", self.formula(formula)?)),
                None => Ok(size.to_string()),
            });
        Ok(axes.collect::<Result<Vec<_>>>()?.join(", "))
    }
}
