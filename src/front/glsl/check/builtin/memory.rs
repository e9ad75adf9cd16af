//! The built-in functions on memory: barriers, atomics, counters and images.

use kerneline_ir::{AtomicOp, Scalar, TextureOp, TextureType, Type};

use super::Builtin;
use super::pattern::{INTEGERS, NUMBERS, Pattern, Slot::Lane};
use crate::dialect::{ATOMICS, BARRIERS, float_atomic_extensions, meaning};
use crate::front::glsl::check::call::Overload;
use crate::front::glsl::extensions::Language;
use crate::front::glsl::tree::Intrinsic;
use crate::front::glsl::ty::Ty;

pub(super) fn overloads(
    name: &str,
    arguments: &[Ty],
    language: &Language,
) -> Option<Vec<Overload>> {
    if let Some(barrier) = meaning(BARRIERS, name) {
        return Some(vec![Builtin::Intrinsic(Intrinsic::Barrier(barrier)).taking([], Ty::Void)]);
    }
    if let Some(verb) = name.strip_prefix("atomicCounter") {
        return counter(verb.strip_suffix("ARB").unwrap_or(verb)).map(|overload| vec![overload]);
    }
    if let Some(verb) = name.strip_prefix("image") {
        return image(verb, arguments.first(), language);
    }
    let op = atomic(name.strip_prefix("atomic")?)?;
    let scalars = if takes_floats(op, language) { NUMBERS } else { INTEGERS };
    let forms: &[&[_]] = if op.operands() == 2 { &[&[Lane; 3]] } else { &[&[Lane; 2]] };
    Some(Pattern::new(Builtin::Atomic(op), scalars, forms).overloads(arguments))
}

fn atomic(verb: &str) -> Option<AtomicOp> {
    meaning(ATOMICS, verb)
}

fn takes_floats(op: AtomicOp, language: &Language) -> bool {
    float_atomic_extensions(op).iter().any(|extension| language.offers(extension))
}

fn counter(verb: &str) -> Option<Overload> {
    let (builtin, operands) = match verb {
        "" => (Builtin::Intrinsic(Intrinsic::Load), 0),
        "Increment" => (Builtin::CounterIncrement, 0),
        "Decrement" => (Builtin::CounterDecrement, 0),
        "Subtract" => (Builtin::CounterSubtract, 1),
        _ => atomic(verb).map(|op| (Builtin::Intrinsic(Intrinsic::Atomic(op)), op.operands()))?,
    };
    let operands = std::iter::repeat_n(Type::U32.into(), operands);
    Some(builtin.taking(std::iter::once(Ty::Counter).chain(operands), Type::U32))
}

fn image(verb: &str, first: Option<&Ty>, language: &Language) -> Option<Vec<Overload>> {
    let intrinsic = match verb {
        "Size" => Intrinsic::Size,
        "Samples" => Intrinsic::Sample(TextureOp::Samples),
        "Load" => Intrinsic::Load,
        "Store" => Intrinsic::Store,
        _ => Intrinsic::Atomic(atomic(verb.strip_prefix("Atomic")?)?),
    };
    let Some(ty @ Ty::Image(image)) = first else { return Some(Vec::new()) };
    let TextureType { scalar, multisampled, .. } = **image;
    let mut operands = vec![image.coordinates()];
    operands.extend(multisampled.then_some(Type::I32));
    let result = match intrinsic {
        Intrinsic::Size => {
            operands.clear();
            image.size().into()
        }
        Intrinsic::Sample(_) if !multisampled => return Some(Vec::new()),
        Intrinsic::Sample(_) => {
            operands.clear();
            Type::I32.into()
        }
        Intrinsic::Store => {
            operands.push(image.texel());
            Ty::Void
        }
        Intrinsic::Atomic(op) => {
            if scalar == Scalar::F32 && op != AtomicOp::Exchange && !takes_floats(op, language) {
                return Some(Vec::new());
            }
            operands.extend(std::iter::repeat_n(Type::from(scalar), op.operands()));
            Ty::Value(scalar.into())
        }
        _ => image.texel().into(),
    };
    let parameters = std::iter::once(ty.clone()).chain(operands.into_iter().map(Ty::Value));
    Some(vec![Builtin::Intrinsic(intrinsic).taking(parameters, result)])
}
