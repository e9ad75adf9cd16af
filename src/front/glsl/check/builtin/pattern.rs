//! Generic signatures, like those that the specification writes with `genType`.

use kerneline_ir::{Op, Scalar, Type};
use smallvec::SmallVec;

use super::Builtin;
use crate::dialect::is_sized;
use crate::front::glsl::check::call::Overload;
use crate::front::glsl::tree::{Direction, Intrinsic};
use crate::front::glsl::ty::Ty;

pub(super) const EVERY: &[Scalar] =
    &[Scalar::F32, Scalar::I32, Scalar::U32, Scalar::Bool, Scalar::F64];
pub(super) const NUMBERS: &[Scalar] = &[Scalar::F32, Scalar::I32, Scalar::U32, Scalar::F64];
pub(super) const FLOATS: &[Scalar] = &[Scalar::F32, Scalar::F64];
pub(super) const INTEGERS: &[Scalar] = &[Scalar::I32, Scalar::U32];
pub(super) const FLOAT: &[Scalar] = &[Scalar::F32];
pub(super) const BOOL: &[Scalar] = &[Scalar::Bool];

/// The type of a parameter or a result, given a generic type.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Slot {
    /// The generic type.
    Same,
    /// Its scalar.
    Lane,
    /// Its shape, with another scalar.
    Like(Scalar),
    /// Its scalar, in the shape that the argument has.
    Own,
    Just(Type),
    Void,
}

/// A family of overloads.
pub(super) struct Pattern {
    pub builtin: Builtin,
    pub scalars: &'static [Scalar],
    /// Which shapes the generic type may have.
    pub shapes: fn(Type) -> bool,
    /// The alternative lists of parameters.
    pub forms: &'static [&'static [Slot]],
    /// An operation's own type rule takes the place of this.
    pub result: Slot,
}

impl Pattern {
    /// For scalars and vectors, with a result of the generic type.
    pub(super) fn new(
        builtin: Builtin,
        scalars: &'static [Scalar],
        forms: &'static [&'static [Slot]],
    ) -> Self {
        Self { builtin, scalars, shapes: |ty| !ty.is_matrix(), forms, result: Slot::Same }
    }

    pub(super) fn giving(self, result: Slot) -> Self {
        Self { result, ..self }
    }

    pub(super) fn on(self, shapes: fn(Type) -> bool) -> Self {
        Self { shapes, ..self }
    }

    /// The overloads whose generic type has the shape that the arguments suggest.
    pub(super) fn overloads(&self, arguments: &[Ty]) -> Vec<Overload> {
        let arguments: SmallVec<[Type; 4]> = arguments.iter().map_while(Ty::as_value).collect();
        let forms = self.forms.iter().filter(|form| form.len() == arguments.len());
        // Extensions add each width of a kind of number, which matters only to an argument of another width.
        let is_generic = |scalar: Scalar| match self.builtin {
            Builtin::Op(Op::Bitcast(_)) => false,
            Builtin::Intrinsic(Intrinsic::Split(_)) => scalar.is_float(),
            _ => true,
        };
        let has_sized = arguments.iter().any(|ty| is_sized(ty.scalar));
        let sized = Scalar::NUMBERS.into_iter().filter(|&it| {
            has_sized && is_sized(it) && is_generic(it) && self.scalars.contains(&it.word())
        });
        let scalars = self.scalars.iter().copied().chain(sized);
        forms
            .flat_map(|form| {
                scalars.clone().filter_map(|scalar| self.instance(form, scalar, &arguments))
            })
            .collect()
    }

    fn instance(&self, form: &[Slot], scalar: Scalar, arguments: &[Type]) -> Option<Overload> {
        let model = form.iter().position(|&slot| slot == Slot::Same);
        let generic = model.map_or(scalar.into(), |at| arguments[at].with_scalar(scalar));
        if !(self.shapes)(generic) {
            return None;
        }
        let fill = |slot: Slot, own: Type| match slot {
            Slot::Same => Some(generic),
            Slot::Lane => Some(scalar.into()),
            Slot::Like(other) => Some(generic.with_scalar(other)),
            Slot::Own => Some(own.with_scalar(scalar)),
            Slot::Just(ty) => Some(ty),
            Slot::Void => None,
        };
        let slots = || form.iter().copied().zip(arguments);
        let result = match self.builtin {
            Builtin::Op(op) => {
                let widened =
                    |slot| if slot == Slot::Lane && op.is_lanewise() { Slot::Same } else { slot };
                let operands = slots().filter_map(|(slot, &own)| fill(widened(slot), own));
                Ty::Value(op.result_type(&operands.collect::<SmallVec<[Type; 4]>>())?)
            }
            _ => fill(self.result, generic).map_or(Ty::Void, Ty::Value),
        };
        let parameters = slots().filter_map(|(slot, &own)| fill(slot, own)).map(Ty::Value);
        let mut overload = self.builtin.clone().taking(parameters, result);
        match self.builtin {
            Builtin::Atomic(_) => overload.parameters[0].1 = Direction::InOut,
            Builtin::Intrinsic(Intrinsic::Split(split)) => {
                overload.parameters[split.inputs()..]
                    .iter_mut()
                    .for_each(|output| output.1 = Direction::Out);
            }
            _ => {}
        }
        Some(overload)
    }
}
