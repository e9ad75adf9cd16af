//! The built-in functions that only compute.

use kerneline_ir::{Op, Scalar, Type};

use super::Builtin;
use super::pattern::Slot::{self, Just, Lane, Like, Own, Same, Void};
use super::pattern::{BOOL, EVERY, FLOAT, FLOATS, INTEGERS, NUMBERS, Pattern};
use crate::dialect::{BIT_CASTS, FUNCTIONS, INTEGER_DOT, REPACKINGS, meaning};
use crate::front::glsl::check::call::Overload;
use crate::front::glsl::extensions::Language;
use crate::front::glsl::tree::{Intrinsic, Split};
use crate::front::glsl::ty::Ty;

type Forms = &'static [&'static [Slot]];

const UNARY: Forms = &[&[Same]];
const BINARY: Forms = &[&[Same, Same]];
const TERNARY: Forms = &[&[Same, Same, Same]];
const BY_SCALAR: Forms = &[&[Same, Same], &[Same, Lane]];
const WITH_EXPONENT: Forms = &[&[Same, Like(Scalar::I32)]];
const INT: Slot = Just(Type::I32);

pub(super) fn overloads(
    name: &str,
    arguments: &[Ty],
    language: &Language,
) -> Option<Vec<Overload>> {
    if let Some(op @ (Op::IntDot | Op::IntDotSat | Op::PackedDot | Op::PackedDotSat)) =
        meaning(FUNCTIONS, name)
    {
        return language.offers(INTEGER_DOT).then(|| Vec::from_iter(integer_dot(op, arguments)));
    }
    if name.contains("pack")
        && language.has_sized_types()
        && let found @ [_, ..] = &repackings(name)[..]
    {
        let overload =
            |&(from, to): &(Type, Type)| Builtin::Op(Op::Reinterpret(to)).taking([from.into()], to);
        return Some(found.iter().map(overload).collect());
    }
    let mut overloads = pattern(name, arguments.len())?.overloads(arguments);
    if name == "mix" {
        overloads.extend(
            Pattern::new(Builtin::Blend, EVERY, &[&[Same, Same, Like(Scalar::Bool)]])
                .overloads(arguments),
        );
    }
    Some(overloads)
}

/// Each operand keeps its own signedness, so only the accumulator may be converted.
fn integer_dot(op: Op, arguments: &[Ty]) -> Option<Overload> {
    let mut types: Vec<Type> = arguments.iter().take(2).map(Ty::as_value).collect::<Option<_>>()?;
    let product = if matches!(op, Op::IntDot | Op::IntDotSat) { Op::IntDot } else { Op::PackedDot };
    let result = product.result_type(&types)?;
    types.extend((op != product).then_some(result));
    Some(Builtin::Op(op).taking(types.into_iter().map(Ty::Value), result))
}

/// From which type and to which the functions of this name move bits.
fn repackings(name: &str) -> Vec<(Type, Type)> {
    let directions = REPACKINGS.iter().flat_map(|&(pack, unpack, vector, whole)| {
        [(pack, vector, whole.into()), (unpack, whole.into(), vector)]
    });
    directions.filter(|it| it.0 == name).map(|(_, from, to)| (from, to)).collect()
}

fn pattern(name: &str, arguments: usize) -> Option<Pattern> {
    const SIGNED: &[Scalar] = &[Scalar::I32];
    const UNSIGNED: &[Scalar] = &[Scalar::U32];
    let split = |split, scalars, forms| {
        Pattern::new(Builtin::Intrinsic(Intrinsic::Split(split)), scalars, forms)
    };
    Some(match name {
        "modf" => split(Split::Modf, FLOATS, BINARY),
        "frexp" => split(Split::Frexp, FLOATS, WITH_EXPONENT),
        "uaddCarry" => split(Split::AddCarry, UNSIGNED, TERNARY),
        "usubBorrow" => split(Split::SubBorrow, UNSIGNED, TERNARY),
        "umulExtended" => split(Split::MulExtended, UNSIGNED, &[&[Same; 4]]).giving(Void),
        "imulExtended" => split(Split::MulExtended, SIGNED, &[&[Same; 4]]).giving(Void),
        _ if let Some((_, (from, to))) = BIT_CASTS.iter().find(|entry| entry.0 == name) => {
            Pattern::new(Builtin::Op(Op::Bitcast(*to)), std::slice::from_ref(from), UNARY)
        }
        _ => match meaning(FUNCTIONS, name)? {
            Op::Atan if arguments == 2 => of_operation(Op::Atan2),
            op => of_operation(op),
        },
    })
}

/// The overloads that GLSL has. The operation's own type rule narrows them further.
fn of_operation(op: Op) -> Pattern {
    let taking = |scalars, forms| Pattern::new(Builtin::Op(op), scalars, forms);
    match op {
        Op::Min | Op::Max => taking(NUMBERS, BY_SCALAR),
        Op::Clamp => taking(NUMBERS, &[&[Same, Same, Same], &[Same, Lane, Lane]]),
        Op::Mod => taking(FLOATS, BY_SCALAR),
        Op::Mix => taking(FLOATS, &[&[Same, Same, Same], &[Same, Same, Lane]]),
        Op::Step => taking(FLOATS, &[&[Same, Same], &[Lane, Same]]),
        Op::Smoothstep => taking(FLOATS, &[&[Same, Same, Same], &[Lane, Lane, Same]]),
        Op::Fma | Op::FaceForward => taking(FLOATS, TERNARY),
        Op::Pow | Op::Atan2 => taking(FLOAT, BINARY),
        Op::Ldexp => taking(FLOATS, WITH_EXPONENT),

        Op::Dot | Op::Distance | Op::Cross | Op::Reflect => taking(FLOATS, BINARY),
        Op::Refract => taking(FLOATS, &[&[Same, Same, Lane]]),
        Op::OuterProduct => taking(FLOATS, &[&[Own, Own]]),
        Op::Mul => taking(FLOATS, BINARY).on(Type::is_matrix),
        Op::Transpose | Op::Determinant | Op::Inverse => taking(FLOATS, UNARY).on(Type::is_matrix),

        Op::Lt | Op::Le | Op::Gt | Op::Ge | Op::Eq | Op::Ne => {
            taking(EVERY, BINARY).on(Type::is_vector)
        }
        Op::Any | Op::All => taking(BOOL, UNARY),
        Op::Not => taking(BOOL, UNARY).on(Type::is_vector),

        Op::ExtractBits => taking(INTEGERS, &[&[Same, INT, INT]]),
        Op::InsertBits => taking(INTEGERS, &[&[Same, Same, INT, INT]]),
        _ => taking(NUMBERS, UNARY),
    }
}
