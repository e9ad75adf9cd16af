//! Expressions of specialization constants, which may decide the sizes of arrays and workgroups.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Builder, Constant, DataType, Diagnostic, InstKind, Kernel, Memory, Op, Scalar, Space, Span,
    Struct, Substitution, Type, Value,
};

/// A scalar that is known once the host has made its pipeline.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ConstExpr {
    /// One that is known now.
    Constant(Constant),
    /// The value of an [override](Space::Override).
    Override(Memory),
    /// An operation that [specializes](Self::admits).
    Op(Op, Arc<[Self]>),
}

impl ConstExpr {
    /// The most operations in one.
    pub const MAX_TERMS: usize = 1000;

    /// Whether Vulkan lets a constant be made by an operation that has an operand or a result of this type.
    pub fn admits(op: Op, ty: Type) -> bool {
        use Op::*;
        let is_exact = ty.is_scalar() && (ty.scalar.is_int() || ty.scalar == Scalar::Bool);
        let computes = matches!(
            op,
            Add | Sub | Mul | Div | Rem | Mod | Neg | Min | Max | Convert(_) | Bitcast(_)
        );
        is_exact
            && (computes
                || matches!(
                    op,
                    And | Or | Xor | Not | Shl | Shr | Eq | Ne | Lt | Le | Gt | Ge | Select
                ))
    }

    /// The expression for a value, if it is computed from constants and overrides alone.
    pub fn of(kernel: &Kernel, value: Value) -> Option<Self> {
        Self::within(kernel, value, &mut { Self::MAX_TERMS })
    }

    fn within(kernel: &Kernel, value: Value, budget: &mut usize) -> Option<Self> {
        *budget = budget.checked_sub(1)?;
        if let Some(constant) = kernel.as_constant(value) {
            return Some(Self::Constant(constant.clone()));
        }
        let data = &kernel[kernel.definition(value)?];
        match data.kind {
            InstKind::Load(memory) if matches!(kernel[memory].space, Space::Override { .. }) => {
                Some(Self::Override(memory))
            }
            InstKind::Op { op, .. }
                if data.args.iter().chain([&value]).all(|&it| Self::admits(op, kernel[it].ty)) =>
            {
                let operands = data.args.iter().map(|&arg| Self::within(kernel, arg, budget));
                Some(Self::Op(op, operands.collect::<Option<_>>()?))
            }
            _ => None,
        }
    }

    /// The type, if it is well typed.
    pub fn ty(&self, kernel: &Kernel) -> Option<Type> {
        match self {
            Self::Constant(constant) => Some(constant.ty()),
            Self::Override(memory) => kernel
                .memories
                .get(*memory)
                .filter(|data| matches!(data.space, Space::Override { .. }))?
                .ty
                .as_value(),
            Self::Op(op, operands) => {
                let types: Vec<Type> =
                    operands.iter().map(|it| it.ty(kernel)).collect::<Option<_>>()?;
                op.result_type(&types)
            }
        }
    }

    /// The number, if it is a constant integer that a `u32` holds.
    pub fn as_count(&self) -> Option<u32> {
        let Self::Constant(constant) = self else { return None };
        u32::try_from(constant.wide(0)).ok().filter(|_| constant.ty().scalar.is_int())
    }

    /// With the overrides that have a value replaced by it, and all that is then constant worked out.
    pub fn evaluate(&self, value: &impl Fn(Memory) -> Option<Constant>) -> Self {
        match self {
            Self::Constant(_) => self.clone(),
            &Self::Override(memory) => value(memory).map_or(Self::Override(memory), Self::Constant),
            Self::Op(op, operands) => {
                let operands: Arc<[Self]> = operands.iter().map(|it| it.evaluate(value)).collect();
                let known = operands
                    .iter()
                    .map(|it| if let Self::Constant(known) = it { Some(known) } else { None });
                let result =
                    known.collect::<Option<Vec<_>>>().and_then(|known| op.evaluate(&known));
                result.map_or(Self::Op(*op, operands), Self::Constant)
            }
        }
    }

    /// The number that it is where the host sets nothing.
    pub fn default_value(&self, kernel: &Kernel) -> Option<u32> {
        self.evaluate(&|memory| kernel[memory].initial.first().cloned()).as_count()
    }
}

impl From<u32> for ConstExpr {
    fn from(number: u32) -> Self {
        Self::Constant(number.into())
    }
}

impl Builder<'_> {
    /// The value of an expression of overrides.
    pub fn const_expr(&mut self, expr: &ConstExpr) -> Value {
        match expr {
            ConstExpr::Constant(constant) => self.constant(constant.clone()),
            &ConstExpr::Override(memory) => self.load(&memory.into()),
            ConstExpr::Op(op, operands) => {
                let operands = Vec::from_iter(operands.iter().map(|it| self.const_expr(it)));
                self.op(*op, &operands)
            }
        }
    }
}

impl crate::MemoryData {
    /// Whether specialization constants decide the length of an array in it.
    pub fn has_open_length(&self) -> bool {
        let mut seen = FxHashSet::default();
        let mut pending = vec![(&self.ty, &self.lengths)];
        while let Some((ty, lengths)) = pending.pop() {
            match ty.peel_arrays().0 {
                _ if !lengths.is_empty() => return true,
                DataType::Struct(fields) if seen.insert(Arc::as_ptr(fields)) => {
                    pending.extend(fields.members.iter().map(|it| (&it.ty, &it.lengths)))
                }
                _ => {}
            }
        }
        false
    }
}

impl Kernel {
    /// Whether the host may choose another size for the workgroup.
    pub fn has_open_workgroup(&self) -> bool {
        self.open_workgroup.iter().any(Option::is_some)
    }

    /// The most invocations that a workgroup may have along each axis.
    pub fn largest_workgroup(&self) -> [u32; 3] {
        /// Far more than any device allows.
        const OPEN: u32 = 1 << 20;
        [0, 1, 2].map(
            |axis| if self.open_workgroup[axis].is_some() { OPEN } else { self.workgroup[axis] },
        )
    }

    /// Whether the host may change the size of the workgroup, or of an array.
    pub fn has_open_sizes(&self) -> bool {
        self.has_open_workgroup() || self.memories.values().any(crate::MemoryData::has_open_length)
    }

    /// Compiles in the values of some overrides, which are then no part of the interface.
    ///
    /// # Errors
    /// A size comes out as less than 1.
    pub fn fix_overrides(&mut self, values: &BTreeMap<Memory, Constant>) -> Result<(), Diagnostic> {
        if values.is_empty() {
            return Ok(());
        }
        self.fix_sizes(&|memory| values.get(&memory).cloned())?;
        for (&memory, value) in values {
            // A memory can't be removed, but no host sees a table, and an idle one is never declared.
            (self[memory].space, self[memory].initial) = (Space::Table, vec![value.clone()]);
        }
        let mut constants = Substitution::default();
        self.rewrite(|b, inst| match b.kernel[inst].kind {
            InstKind::Load(memory) if let Some(value) = values.get(&memory) => {
                constants.insert(b.kernel[inst].results[0], b.constant(value.clone()));
            }
            _ => b.append(inst),
        });
        self.substitute(self.body, &constants);
        Ok(())
    }

    /// Puts values into the sizes alone, and leaves the code as it is.
    pub(crate) fn fix_sizes(
        &mut self,
        value: &impl Fn(Memory) -> Option<Constant>,
    ) -> Result<(), Diagnostic> {
        let too_small = |span, what: &str| {
            Diagnostic::error(
                span,
                format!("with these specialization constants, {what} is less than 1"),
            )
        };
        for (size, open) in self.workgroup.iter_mut().zip(&mut self.open_workgroup) {
            *size = fix(open, value)
                .ok_or_else(|| too_small(Span::NONE, "the workgroup's size"))?
                .unwrap_or(*size);
        }
        for matrix in &mut self.matrices {
            (matrix.rows, matrix.columns) =
                (matrix.rows.evaluate(value), matrix.columns.evaluate(value));
        }
        let mut done = FxHashMap::default();
        for data in self.memories.values_mut() {
            fix_type(&mut data.ty, &mut data.lengths, value, &mut done).ok_or_else(|| {
                too_small(data.span, &format!("the length of an array in `{}`", data.name))
            })?;
        }
        Ok(())
    }
}

/// Gives the size once it is known, and fails if it is none.
fn fix(
    open: &mut Option<ConstExpr>,
    value: &impl Fn(Memory) -> Option<Constant>,
) -> Option<Option<u32>> {
    *open = open.as_ref().map(|size| size.evaluate(value));
    match open.take_if(|size| matches!(size, ConstExpr::Constant(_))) {
        Some(known) => known.as_count().filter(|&size| size > 0).map(Some),
        None => Some(None),
    }
}

/// `done` has each struct so far, which keeps its address in use, and what has become of it.
fn fix_type(
    mut ty: &mut DataType,
    lengths: &mut Vec<Option<ConstExpr>>,
    value: &impl Fn(Memory) -> Option<Constant>,
    done: &mut FxHashMap<*const Struct, [Arc<Struct>; 2]>,
) -> Option<()> {
    let mut formulas = lengths.iter_mut();
    while let DataType::Array(element, length) = ty {
        *length = formulas.next().map_or(Some(None), |open| fix(open, value))?.or(*length);
        ty = Arc::make_mut(element);
    }
    if lengths.iter().all(Option::is_none) {
        lengths.clear();
    }
    if let DataType::Struct(fields) = ty {
        if !done.contains_key(&Arc::as_ptr(fields)) {
            let mut fixed = (**fields).clone();
            fixed
                .members
                .iter_mut()
                .try_for_each(|it| fix_type(&mut it.ty, &mut it.lengths, value, done))?;
            done.insert(Arc::as_ptr(fields), [fields.clone(), fixed.into()]);
        }
        *fields = done[&Arc::as_ptr(fields)][1].clone();
    }
    Some(())
}
