//! Computes, in every invocation, values that the source may compute only in the active ones.

use kerneline_ir::{
    Constant, DataType, Extent, Input, Inst, InstKind, Op, Place, Scalar, Space, Substitution,
    Value, ValueDef, Values,
};

use super::Emitter;
use crate::analysis::effects::is_pure;
use crate::prefetch::atom::{Atom, Polynomial};

/// A point before an instruction of the source.
pub(super) struct FillPoint {
    position: u32,
    /// What stands for each value that was computed for this point.
    computed: Substitution,
    /// Whether idle invocations get here too.
    is_for_all: bool,
}

impl FillPoint {
    pub(super) fn for_active(self) -> Self {
        Self { is_for_all: false, ..self }
    }
}

impl Emitter<'_, '_> {
    pub(super) fn point(&self, inst: Inst) -> FillPoint {
        let position = self.facts.positions[inst].start;
        FillPoint { position, computed: Substitution::default(), is_for_all: true }
    }

    /// A common value that is ready at the point. It is in scope as long as the current region is open.
    pub(super) fn common(&mut self, value: Value, point: &mut FillPoint) -> Value {
        let ValueDef::Result(inst) = self.b.kernel[value].def else { return self.map.get(value) };
        let is_known = !point.is_for_all || self.facts.is_in_step(inst);
        if is_known && self.facts.is_in_scope(inst, point.position) {
            return self.map.get(value);
        } else if point.computed.get(value) != value {
            return point.computed.get(value);
        }
        let data = self.b.kernel[inst].clone();
        let mut args: Values = data.args.iter().map(|&arg| self.common(arg, point)).collect();
        let (ty, precision) = (self.b.ty(value), self.b.kernel[value].precision);
        let span = std::mem::replace(&mut self.b.span, data.span);
        let copy = match data.kind {
            InstKind::Load(memory) if !is_pure(self.b.kernel, inst) => {
                self.load_if(None, &Place { memory, address: args })
            }
            InstKind::If { .. } => {
                let at = data.results.iter().take_while(|&&result| result != value).count();
                for arm in data.kind.regions() {
                    args.push(self.common(self.b.kernel[arm].end.values()[at], point));
                }
                self.b.op_at(precision, Op::Select, &args)
            }
            kind => self.b.value(kind, &args, ty, precision),
        };
        self.b.span = span;
        point.computed.insert(value, copy);
        copy
    }

    /// What a place holds if it is in bounds and `condition` holds, and else zero.
    pub(super) fn load_if(&mut self, mut condition: Option<Value>, place: &Place) -> Value {
        let mut outer = Place::from(place.memory);
        for &index in &place.address {
            let length = self.length(&outer);
            let constants = self.b.kernel.as_int(index).zip(self.b.kernel.as_int(length));
            if !constants.is_some_and(|(index, length)| (0..length).contains(&index)) {
                let unsigned = [index, length].map(|value| self.convert(value, Scalar::U32));
                let is_inside = self.b.op(Op::Lt, &unsigned);
                condition = Some(self.both(condition, is_inside));
            }
            outer = outer.at(index);
        }
        let Some(condition) = condition else { return self.b.load(place) };
        let (ty, precision) = self.b.data_at(place);
        let zero = self.b.constant(Constant::zero(ty.as_value().expect("the source loads it")));
        let held = self.b.local("", ty, precision);
        self.b.store(&held, zero);
        self.b.when(condition, |b| b.copy(&held, place));
        self.b.load(&held)
    }

    /// How many parts a place has.
    fn length(&mut self, place: &Place) -> Value {
        let ty: DataType = self.b.data_at(place).0;
        let extent = match &self.b.kernel[place.memory].space {
            Space::Ndarray(shape) if !shape.flat => shape.extents.get(place.address.len()).cloned(),
            _ => None,
        };
        match extent.or(ty.length().map(Extent::Fixed)) {
            Some(Extent::Fixed(length)) => self.b.constant(length),
            Some(extent) => self.b.formula(&extent.into()),
            None => self.b.size(place),
        }
    }

    pub(super) fn both(&mut self, first: Option<Value>, second: Value) -> Value {
        first.map_or(second, |first| self.b.op(Op::And, &[first, second]))
    }

    pub(super) fn convert(&mut self, value: Value, scalar: Scalar) -> Value {
        if self.b.ty(value).scalar == scalar {
            value
        } else {
            self.b.op(Op::Convert(scalar), &[value])
        }
    }

    /// A lane of a vector, or a scalar itself.
    pub(super) fn lane(&mut self, value: Value, lane: u8) -> Value {
        let operands = [value, self.b.constant(i32::from(lane))];
        if self.b.ty(value).is_scalar() { value } else { self.b.op(Op::Extract, &operands) }
    }

    /// An integer times a number, as an `i32`.
    pub(super) fn times(&mut self, value: Value, factor: i64) -> Value {
        let operands = [self.convert(value, Scalar::I32), self.b.constant(factor as i32)];
        if factor == 1 { operands[0] } else { self.b.op(Op::Mul, &operands) }
    }

    /// The sum of some `i32`s.
    pub(super) fn sum(&mut self, mut terms: Values) -> Value {
        terms.retain(|term| self.b.kernel.as_int(*term) != Some(0));
        let sum = terms.into_iter().reduce(|sum, term| self.b.op(Op::Add, &[sum, term]));
        sum.unwrap_or_else(|| self.b.constant(0))
    }

    /// An atom that is no slot and no call, in its own type.
    pub(super) fn atom(&mut self, atom: Atom, point: &mut FillPoint) -> Value {
        match atom {
            Atom::Local(axis) => self.b.input(Input::LocalId(axis)),
            Atom::Group(axis) => self.b.input(Input::GroupId(axis)),
            Atom::Counter(inst) => self.map.get(self.facts.counted[&inst].counter.param),
            Atom::Common(value, lane) => {
                let whole = self.common(value, point);
                self.lane(whole, lane)
            }
            Atom::Slot(_) | Atom::Call(_) => unreachable!("a pattern holds these apart"),
        }
    }

    /// A polynomial as an `i32`.
    pub(super) fn evaluate(&mut self, polynomial: &Polynomial, point: &mut FillPoint) -> Value {
        let mut terms = Values::new();
        for (monomial, coefficient) in polynomial.terms() {
            let mut product = None;
            for &atom in monomial {
                let factor = self.atom(atom, point);
                let factor =
                    self.times(factor, if product.is_none() { coefficient.into() } else { 1 });
                product =
                    Some(product.map_or(factor, |product| self.b.op(Op::Mul, &[product, factor])));
            }
            terms.push(product.unwrap_or_else(|| self.b.constant(coefficient)));
        }
        self.sum(terms)
    }
}
