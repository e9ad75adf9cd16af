//! Names, indices, members and swizzles, and the loads and stores through them.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Lowerer;
use super::operand::Operand;
use super::scope::{Meaning, not_found};
use crate::text::ast::{Expr, Name, Number};
use crate::text::words::{self, meaning};
use crate::text::{Result, fail};
use crate::{
    Constant, DataType, Diagnostic, Input, Op, Place, Scalar, Space, Span, Type, Value, Values,
};

type Lanes = SmallVec<[u8; 4]>;

/// An expression's meaning, before anything is loaded.
pub(super) enum Found {
    Operand(Operand),
    Place(Target),
    /// Several lanes of the vector in a place.
    Lanes(Target, Lanes),
    /// A position, whose axes are read one by one.
    Id(fn(u8) -> Input),
}

#[derive(Clone)]
pub(super) struct Target {
    pub place: Place,
    pub writable: bool,
    /// The name that it was reached through, with the span of its declaration.
    pub root: Name,
    /// Whether it is an ndarray that has not been indexed. One of rank 0 needs its `[]`.
    pub is_whole_ndarray: bool,
}

impl Target {
    fn at(&self, index: Value) -> Self {
        Self { place: self.place.at(index), ..self.clone() }
    }

    pub fn check_writable(&self, span: Span) -> Result {
        if self.writable {
            return Ok(());
        }
        let error = Diagnostic::error(span, format!("`{}` is read-only", self.root));
        Err(error.note(self.root.span, "it is declared here; only an array can be `mut`"))
    }
}

pub(super) fn plural(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

impl Lowerer<'_> {
    pub(super) fn find_name(&mut self, name: &Name) -> Result<Found> {
        let Some(binding) = self.scope.value(name) else { return self.find_position(name) };
        Ok(match &binding.meaning {
            Meaning::Number(number) => Found::Operand(Operand::Number(*number)),
            Meaning::Value(value) => Found::Operand(Operand::Value(*value)),
            Meaning::Place(place, writable) => Found::Place(Target {
                place: place.clone(),
                writable: *writable,
                root: binding.name.clone(),
                is_whole_ndarray: place.address.is_empty()
                    && matches!(self.b.kernel[place.memory].space, Space::Ndarray(_))
                    && !self.is_lone_temporary(place),
            }),
            Meaning::Type(_) => return Err(self.scope.unknown(name)),
        })
    }

    fn find_position(&mut self, name: &Name) -> Result<Found> {
        let value = |value| Found::Operand(Operand::Value(value));
        let found = match (&*name.text, meaning(words::IDS, &name.text)) {
            (_, Some(id)) => Found::Id(id),
            ("PI", _) => {
                return Ok(Found::Operand(Operand::Number(Number::Real(std::f64::consts::PI))));
            }
            (words::LOCAL_INDEX, _) => value(self.at(name.span).input(Input::LocalIndex)),
            (words::GROUP_SIZE, _) => {
                let size = self.b.kernel.workgroup.map(i64::from);
                value(self.b.constant(Constant::from_ints(Type::vector(Scalar::U32, 3), size)))
            }
            _ => return Err(self.scope.unknown(name)),
        };
        self.require_workgroup(&name.text, name.span).map(|()| found)
    }

    pub(super) fn require_workgroup(&self, what: &str, span: Span) -> Result {
        if !self.in_forall {
            return Ok(());
        }
        let error = Diagnostic::error(span, format!("`{what}` can't be used with `forall`"));
        Err(error
            .help("iterations are independent; for workgroups, write a kernel without `forall`"))
    }

    pub(super) fn find_element(
        &mut self,
        base: &Expr,
        indices: &[Expr],
        span: Span,
    ) -> Result<Found> {
        let mut found = self.find(base)?;
        match &mut found {
            Found::Place(target)
                if target.place.address.is_empty()
                    && self.b.kernel[target.place.memory].texels.is_some() =>
            {
                return self.find_texel(target.clone(), indices, span);
            }
            Found::Place(target) if target.is_whole_ndarray => {
                let rank = self.b.kernel[target.place.memory].ty.peel_arrays().1;
                if indices.len() != rank {
                    return Err(self.wrong_rank(target, span));
                }
                target.is_whole_ndarray = false;
            }
            Found::Place(target) if self.is_lone_temporary(&target.place) => {}
            _ if indices.is_empty() => return fail(span, "expected an index in the brackets"),
            _ => {}
        }
        indices.iter().try_fold(found, |found, index| self.index(found, index, span))
    }

    /// Whether a place is a temporary without axes, whose `[]` may be left out.
    pub(super) fn is_lone_temporary(&self, place: &Place) -> bool {
        let data = &self.b.kernel[place.memory];
        place.address.is_empty()
            && data.is_temporary()
            && data.is_storage()
            && data.ty.peel_arrays().1 == 0
    }

    fn wrong_rank(&self, target: &Target, span: Span) -> Diagnostic {
        let rank = self.b.kernel[target.place.memory].ty.peel_arrays().1;
        let indices = plural(rank, "index", "indices");
        Diagnostic::error(span, format!("`{}` takes {indices} in brackets", target.root))
            .note(target.root.span, "it is declared here")
    }

    fn index(&mut self, found: Found, index: &Expr, span: Span) -> Result<Found> {
        let Found::Place(target) = found else {
            let whole = self.read(found, span)?;
            let index = self.checked_index(&self.type_of(whole).into(), index)?;
            let args = [(whole, span), (Operand::Value(index), span)];
            return Ok(Found::Operand(Operand::Value(self.apply(Op::Extract, &args, span)?)));
        };
        let ty = self.b.data_at(&target.place).0;
        Ok(Found::Place(target.at(self.checked_index(&ty, index)?)))
    }

    fn checked_index(&mut self, whole: &DataType, index: &Expr) -> Result<Value> {
        match whole {
            DataType::Image(image) => return self.value_of(index, image.coordinates()),
            DataType::Array(..) => {}
            DataType::Value(ty) if !ty.is_scalar() => {}
            _ => return fail(index.span, format!("{} can't be indexed", describe(whole))),
        }
        let value = self.value(index)?;
        match self.b.ty(value) {
            ty if ty.is_index() => Ok(value),
            ty => fail(index.span, format!("an index must be `i32` or `u32`, but this is `{ty}`")),
        }
    }

    pub(super) fn find_member(&mut self, base: &Expr, name: &Name, span: Span) -> Result<Found> {
        let parts = match self.find(base)? {
            Found::Place(target) if target.is_whole_ndarray => {
                return Err(self.wrong_rank(&target, base.span));
            }
            // A texel is loaded whole.
            Found::Place(target) if self.b.kernel[target.place.memory].space != Space::Image => {
                return self.member_of_place(target, name);
            }
            Found::Id(id) => {
                let axes = swizzle(&Type::vector(Scalar::U32, 3).into(), name)?;
                axes.iter().map(|&axis| self.at(span).input(id(axis))).collect()
            }
            found => {
                let whole = (self.read(found, base.span)?, base.span);
                let whole = self.settle(whole)?;
                self.extract(whole, &swizzle(&self.b.ty(whole).into(), name)?, span)
            }
        };
        Ok(Found::Operand(Operand::Value(self.gather(&parts, span))))
    }

    fn member_of_place(&mut self, target: Target, name: &Name) -> Result<Found> {
        let index = match &self.b.data_at(&target.place).0 {
            DataType::Struct(fields) => {
                let names = self.member_words[&Arc::as_ptr(fields)].iter().map(|word| &**word);
                let index = names.clone().position(|member| *member == *name.text);
                index.ok_or_else(|| not_found("member", &name.text, name.span, names))? as i32
            }
            ty => match *swizzle(ty, name)? {
                [lane] => lane.into(),
                ref lanes => return Ok(Found::Lanes(target, lanes.into())),
            },
        };
        Ok(Found::Place(target.at(self.b.constant(index))))
    }

    pub(super) fn extract(&mut self, whole: Value, lanes: &[u8], span: Span) -> Values {
        let lane = |&lane: &u8| {
            let index = self.b.constant(i32::from(lane));
            self.emit(Op::Extract, &[whole, index], span)
        };
        lanes.iter().map(lane).collect()
    }

    /// One scalar as it is, and several as a vector.
    fn gather(&mut self, parts: &[Value], span: Span) -> Value {
        let ty = Type::vector(self.b.ty(parts[0]).scalar, parts.len() as u8);
        if ty.is_scalar() { parts[0] } else { self.emit(Op::Construct(ty), parts, span) }
    }

    /// The type of the one value that a place must hold.
    pub(super) fn held_type(&mut self, target: &Target, span: Span) -> Result<Type> {
        if target.is_whole_ndarray {
            return Err(self.wrong_rank(target, span));
        }
        match self.b.data_at(&target.place).0 {
            DataType::Value(ty) => Ok(ty),
            ty => fail(span, format!("expected a value, found {}", describe(&ty))),
        }
    }

    pub(super) fn read(&mut self, found: Found, span: Span) -> Result<Operand> {
        let parts: Values = match found {
            Found::Operand(operand) => return Ok(operand),
            Found::Place(target) => {
                self.held_type(&target, span)?;
                return Ok(Operand::Value(self.at(span).load(&target.place)));
            }
            Found::Lanes(target, lanes) => {
                // Lane by lane, since another invocation may be writing the other lanes.
                let b = self.at(span);
                let places: Vec<_> =
                    lanes.iter().map(|&at| b.part(&target.place, at.into())).collect();
                places.iter().map(|place| b.load(place)).collect()
            }
            Found::Id(id) => (0..3).map(|axis| self.at(span).input(id(axis))).collect(),
        };
        Ok(Operand::Value(self.gather(&parts, span)))
    }

    /// The place that an expression must be.
    pub(super) fn target(&mut self, expr: &Expr) -> Result<Target> {
        match self.find(expr)? {
            Found::Place(target) => Ok(target),
            _ => fail(expr.span, "expected an array or a part of one, found a value"),
        }
    }
}

pub(super) fn describe(ty: &DataType) -> String {
    match ty {
        DataType::Value(ty) => format!("`{ty}`"),
        DataType::Array(..) => "an array".to_owned(),
        DataType::Struct(fields) => format!("the struct `{}`", fields.name),
        DataType::Image(_) => "an image".to_owned(),
        DataType::Sampler(_) => "a sampler".to_owned(),
    }
}

fn swizzle(ty: &DataType, name: &Name) -> Result<Lanes> {
    let rows = ty.as_value().filter(|ty| ty.is_vector()).map_or(0, |ty| ty.rows);
    let is_named =
        |lane: usize, c| words::LANES[lane].starts_with(c) || "rgba"[lane..].starts_with(c);
    let lane = |c: char| (0..rows).find(|&lane| is_named(lane.into(), c));
    match name.text.chars().map(lane).collect::<Option<Lanes>>() {
        Some(lanes) if (1..=4).contains(&lanes.len()) => Ok(lanes),
        _ => fail(name.span, format!("{} has no member `{name}`", describe(ty))),
    }
}
