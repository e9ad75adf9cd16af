//! Constants and strings, written so that they read back exactly.

use super::commas;
use crate::{Constant, Scalar};

pub(super) fn constant(value: &Constant) -> String {
    let ty = value.ty();
    let Some((_, count)) = ty.parts() else { return scalar(value) };
    let parts: Vec<_> = (0..count.into()).filter_map(|index| value.part(index)).collect();
    let is_uniform = ty.is_vector() && parts.iter().all(|part| *part == parts[0]);
    let shown = if is_uniform { &parts[..1] } else { &parts };
    format!("{}({})", constructor(ty), commas(shown.iter().map(constant)))
}

/// `vec2` or `mat2x2`. The arguments show the scalar.
pub(super) fn constructor(ty: crate::Type) -> String {
    if ty.is_matrix() {
        format!("mat{}x{}", ty.columns, ty.rows)
    } else {
        format!("vec{}", ty.rows)
    }
}

fn scalar(value: &Constant) -> String {
    let (scalar, float) = (value.ty().scalar, value.float(0));
    match scalar {
        Scalar::Bool => (value.int(0) != 0).to_string(),
        Scalar::I32 => value.int(0).to_string(),
        Scalar::U32 => format!("{}u", value.int(0)),
        Scalar::Sint(_) | Scalar::Uint(_) => format!("{}{scalar}", value.wide(0)),
        Scalar::F16 if float.is_finite() => format!("{:?}f16", float as f32),
        Scalar::F16 | Scalar::Pointer(_) | Scalar::Matrix(_) => {
            format!("from_bits<{scalar}>({:#x})", value.bits()[0])
        }
        _ if !float.is_finite() => format!("from_bits<{scalar}>({:#x})", value.bits()[0]),
        // `Debug` gives the shortest digits that round to the same float, with a point or exponent.
        Scalar::F32 => format!("{:?}", float as f32),
        Scalar::F64 => format!("{float:?}f64"),
    }
}

pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
