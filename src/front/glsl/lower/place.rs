//! Where variables and aggregates are, and reading, writing, copying and comparing them.

use kerneline_ir::{Builder, Constant, Diagnostic, Op, Place, Precision, Type, Value};

use super::Lowering;
use super::table::Table;
use crate::front::glsl::Result;
use crate::front::glsl::tree::{Effect, Expr, ExprData, ExprKind, Intrinsic, Known, Variable};
use crate::front::glsl::ty::Ty;

/// Something that can be indexed and read.
#[derive(Clone)]
pub(super) enum Reference {
    Memory(Place),
    Table(Table),
}

impl Reference {
    pub(super) fn at(mut self, index: Value) -> Self {
        match &mut self {
            Self::Memory(Place { address, .. }) | Self::Table(Table { address, .. }) => {
                address.push(index)
            }
        }
        self
    }
}

/// Something that can be assigned.
pub(super) struct Target<'a> {
    pub place: Place,
    /// The lanes of the vector at `place` that a swizzle picks.
    pub lanes: Option<&'a [u8]>,
    pub ty: &'a Ty,
}

impl<'a> Lowering<'a, '_> {
    /// A new memory for a variable.
    pub(super) fn local(&mut self, variable: Variable) -> Place {
        let data = &self.program.variables[variable];
        let place = self.b.local(&data.name, data.ty.data(None), data.precision);
        self.b.kernel[place.memory].lengths = data.ty.lengths();
        self.precise.extend(data.precise.then_some(place.memory));
        place
    }

    /// Any value will do for what is uninitialized. Giving one keeps it from being carried around loops.
    pub(super) fn clear(&mut self, place: &Place, ty: &Ty) {
        if let &Ty::Value(ty) = ty {
            let zero = self.b.constant(Constant::zero(ty));
            self.b.store(place, zero);
        }
    }

    /// A memory for the value of an expression.
    pub(super) fn temporary(&mut self, ExprData { ty, precision, .. }: &ExprData) -> Place {
        let name = if ty.as_value().is_some() { "" } else { "temporary" };
        let place = self.b.local(name, ty.data(None), precision.unwrap_or_default());
        self.b.kernel[place.memory].lengths = ty.lengths();
        place
    }

    /// Evaluates an expression that [is a place](ExprData::is_place).
    pub(super) fn reference(&mut self, expr: Expr) -> Result<Reference> {
        let data = &self.program.exprs[expr];
        self.nested(|this| match data.kind {
            ExprKind::Variable(variable) => {
                Ok(this.references[variable].clone().unwrap_or_else(|| {
                    // A `switch` can jump past a declaration.
                    let reference = Reference::Memory(this.local(variable));
                    this.references[variable].insert(reference).clone()
                }))
            }
            ExprKind::Constant(Known::Aggregate(ref parts)) => {
                Ok(Reference::Table(Table::new(parts, data)))
            }
            ExprKind::Part([whole, index]) => {
                let may_change = this.program.exprs[index].effect == Effect::Writes;
                let reference = match may_change && this.comes_from_sequence(whole) {
                    true => this.snapshot(whole)?,
                    false => this.reference(whole)?,
                };
                Ok(reference.at(this.value(index)?))
            }
            ExprKind::Sequence(ref all) => {
                let last = this.all_but_last(all)?;
                this.reference(last)
            }
            ExprKind::Assign([target, value]) => {
                let (target, reference) = (this.place(target)?, this.snapshot(value)?);
                this.b.span = data.span;
                this.copy(&target, &reference, &data.ty).map(|()| reference)
            }
            ExprKind::Intrinsic(Intrinsic::Pair, ref halves) => {
                let (mut texture, state) = (this.place(halves[0])?, this.place(halves[1])?);
                let shadow = matches!(&data.ty, Ty::Sampler(sampler) if sampler.shadow);
                texture.memory = this.b.kernel.pair(texture.memory, state.memory, shadow);
                texture.address.extend(state.address);
                Ok(Reference::Memory(texture))
            }
            ExprKind::Call(function, ref arguments) => {
                this.call(function, arguments, data.span).map(Reference::Memory)
            }
            _ => {
                let place = this.temporary(data);
                this.initialize(&place, expr).map(|()| Reference::Memory(place))
            }
        })
    }

    /// Whether an expression is `(a, b)` or a part of it, which is a value and no variable.
    fn comes_from_sequence(&self, mut expr: Expr) -> bool {
        while let ExprKind::Part([whole, _]) = self.program.exprs[expr].kind {
            expr = whole;
        }
        matches!(self.program.exprs[expr].kind, ExprKind::Sequence(_))
    }

    /// Evaluates a place to a value that later writes leave alone.
    fn snapshot(&mut self, expr: Expr) -> Result<Reference> {
        let (reference, data) = (self.reference(expr)?, &self.program.exprs[expr]);
        let is_live =
            matches!(data.kind, ExprKind::Variable(_) | ExprKind::Part(..) | ExprKind::Sequence(_));
        if !is_live || !data.ty.is_data() || matches!(reference, Reference::Table(_)) {
            return Ok(reference);
        }
        let copy = self.temporary(data);
        self.b.span = data.span;
        self.copy(&copy, &reference, &data.ty).map(|()| Reference::Memory(copy))
    }

    /// Evaluates a part of a variable that is assigned, or that lives outside the invocation.
    pub(super) fn place(&mut self, expr: Expr) -> Result<Place> {
        match self.reference(expr)? {
            Reference::Memory(place) => Ok(place),
            Reference::Table(_) => {
                Err(Diagnostic::error(self.program.exprs[expr].span, "expected a variable"))
            }
        }
    }

    pub(super) fn target(&mut self, expr: Expr) -> Result<Target<'a>> {
        let ExprData { kind, ty, .. } = &self.program.exprs[expr];
        Ok(match kind {
            ExprKind::Swizzle(vector, lanes) => {
                Target { place: self.place(*vector)?, lanes: Some(lanes), ty }
            }
            _ => Target { place: self.place(expr)?, lanes: None, ty },
        })
    }

    /// Evaluates an expression of any type into a place that it doesn't read.
    pub(super) fn initialize(&mut self, place: &Place, expr: Expr) -> Result<()> {
        let data = &self.program.exprs[expr];
        match (&data.kind, &data.ty) {
            (_, Ty::Void) => self.evaluate(expr),
            (_, Ty::Value(_)) => self.value(expr).map(|value| self.b.store(place, value)),
            (ExprKind::Aggregate(parts), _) => {
                parts.iter().zip(0..).try_for_each(|(&part, index)| {
                    let place = self.b.part(place, index);
                    self.nested(|this| this.initialize(&place, part))
                })
            }
            (&ExprKind::Conditional([condition, a, b]), _) => {
                let condition = self.value(condition)?;
                self.choose(condition, [a, b], place)
            }
            (_, ty) => {
                let reference = self.reference(expr)?;
                self.b.span = data.span;
                self.copy(place, &reference, ty)
            }
        }
    }

    /// Evaluates one of two expressions into a place.
    pub(super) fn choose(
        &mut self,
        condition: Value,
        [a, b]: [Expr; 2],
        place: &Place,
    ) -> Result<()> {
        self.b.begin_if(condition);
        self.nested(|this| this.initialize(place, a))?;
        self.b.begin_else();
        self.nested(|this| this.initialize(place, b))?;
        self.b.end();
        Ok(())
    }

    pub(super) fn read(&mut self, reference: &Reference) -> Result<Value> {
        match reference {
            Reference::Memory(place) => self.require_readable(place).map(|()| self.b.load(place)),
            Reference::Table(table) => self.look_up(table),
        }
    }

    fn require_readable(&self, Place { memory, address }: &Place) -> Result<()> {
        let data = &self.b.kernel[*memory];
        let member = self.b.kernel.member_at(*memory, address);
        if data.qualifiers.writeonly || member.is_some_and(|member| member.qualifiers.writeonly) {
            let name = member.map_or(&data.name, |member| &member.name);
            return Err(Diagnostic::error(
                self.b.span,
                format!("`{name}` is `writeonly`, so it can't be read"),
            ));
        }
        Ok(())
    }

    pub(super) fn read_target(&mut self, target: &Target) -> Result<Value> {
        let whole = self.read(&Reference::Memory(target.place.clone()))?;
        Ok(target
            .lanes
            .map_or(whole, |lanes| self.swizzle(whole, lanes, self.b.kernel[whole].precision)))
    }

    /// Stores a value, which an `out` parameter may leave to be converted. No other lane is touched.
    pub(super) fn write(&mut self, Target { place, lanes, ty }: &Target, value: Value) {
        let precision = self.b.kernel[value].precision;
        let value = ty.as_value().map_or(value, |ty| self.convert(value, ty.scalar, precision));
        match lanes {
            None => self.b.store(place, value),
            Some(lanes) if self.b.data_at(place).0.length() == Some(lanes.len() as u32) => {
                let mut inverse = vec![0; lanes.len()];
                lanes.iter().zip(0..).for_each(|(&lane, from)| inverse[usize::from(lane)] = from);
                let value = self.swizzle(value, &inverse, precision);
                self.b.store(place, value);
            }
            Some(lanes) => {
                for (&lane, from) in lanes.iter().zip(0..) {
                    let (place, part) = (self.b.part(place, lane.into()), self.part(value, from));
                    self.b.store(&place, part);
                }
            }
        }
    }

    pub(super) fn copy(&mut self, to: &Place, from: &Reference, ty: &Ty) -> Result<()> {
        if let Reference::Memory(from) = from {
            self.require_readable(from)?;
            self.grow(ty.metrics().copy_steps)?;
            copy_by_parts(&mut self.b, to, from, ty);
            return Ok(());
        }
        self.for_each_value(ty, &mut Vec::new(), &mut |this, path| {
            let value = this.read(&path.iter().copied().fold(from.clone(), Reference::at))?;
            this.b.store(&path.iter().fold(to.clone(), |place, &index| place.at(index)), value);
            Ok(())
        })
    }

    /// Calls `visit` with the address of each scalar, vector and matrix in a type.
    pub(super) fn for_each_value(
        &mut self,
        ty: &Ty,
        path: &mut Vec<Value>,
        visit: &mut dyn FnMut(&mut Self, &[Value]) -> Result<()>,
    ) -> Result<()> {
        self.grow(1)?;
        if ty.as_value().is_some() {
            return visit(self, path);
        }
        for (index, part) in
            (0..ty.length().unwrap_or(0)).filter_map(|at| Some((at, ty.part(at as usize)?)))
        {
            path.push(self.b.constant(index as i32));
            self.for_each_value(&part, path, visit)?;
            path.pop();
        }
        Ok(())
    }

    /// Whether two matrices, arrays or structs are equal.
    pub(super) fn equal(&mut self, [left, right]: [Expr; 2]) -> Result<Value> {
        let data = &self.program.exprs[left];
        if data.ty.metrics().specialized {
            return Err(Diagnostic::unsupported(
                data.span,
                "comparing arrays whose length is not known is not modelled",
            ));
        }
        if data.ty.as_value().is_some() {
            let (left, right) = (self.value(left)?, self.value(right)?);
            return Ok(self.equal_values(left, right));
        }
        let left = if self.program.exprs[right].effect == Effect::Writes {
            let copy = self.temporary(data);
            self.initialize(&copy, left).map(|()| Reference::Memory(copy))?
        } else {
            self.reference(left)?
        };
        let (right, mut all) = (self.reference(right)?, Vec::new());
        self.for_each_value(&data.ty, &mut Vec::new(), &mut |this, path| {
            let [a, b] = [&left, &right].map(|reference| {
                this.read(&path.iter().copied().fold(reference.clone(), Reference::at))
            });
            all.push(this.equal_values(a?, b?));
            Ok(())
        })?;
        Ok(self.fold_truths(Op::And, all))
    }

    fn equal_values(&mut self, a: Value, b: Value) -> Value {
        let ty = self.b.ty(a);
        if ty.is_matrix() {
            let mut columns = Vec::new();
            for column in 0..ty.columns {
                let (a, b) = (self.part(a, column), self.part(b, column));
                columns.push(self.equal_values(a, b));
            }
            return self.fold_truths(Op::And, columns);
        }
        let lanes = self.b.op_at(Precision::High, Op::Eq, &[a, b]);
        if self.b.ty(lanes) == Type::BOOL { lanes } else { self.b.op(Op::All, &[lanes]) }
    }

    /// Joins truths by `And` or `Or`.
    pub(super) fn fold_truths(&mut self, op: Op, truths: Vec<Value>) -> Value {
        let joined = truths.into_iter().reduce(|a, b| self.b.op(op, &[a, b]));
        joined.unwrap_or_else(|| self.b.constant(op == Op::And))
    }
}

/// Copies data of any type, with a loop for each length that specialization constants decide.
fn copy_by_parts(b: &mut Builder, to: &Place, from: &Place, ty: &Ty) {
    let (element, length) = match ty {
        _ if !ty.metrics().specialized => return b.copy(to, from),
        Ty::Specialized(element, length) => (element, b.const_expr(length)),
        Ty::Array(element, length) => (element, b.constant(length.unwrap_or(0))),
        _ => {
            for (index, member) in (0..).map_while(|index| Some((index, ty.part(index as usize)?)))
            {
                let (to, from) = (b.part(to, index), b.part(from, index));
                copy_by_parts(b, &to, &from, &member);
            }
            return;
        }
    };
    let first = b.constant(Constant::zero(b.ty(length)));
    b.for_range("i", first, length, |b, i| copy_by_parts(b, &to.at(i), &from.at(i), element));
}
