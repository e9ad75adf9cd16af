//! The values of number tokens.

use std::num::IntErrorKind;

use kerneline_ir::{Constant, Diagnostic, Scalar, Span};

use super::Result;

pub(super) fn number(text: &str, span: Span) -> Result<Constant> {
    let is_hex = text.starts_with("0x") || text.starts_with("0X");
    let value = if !is_hex && text.contains(['.', 'e', 'E', 'f', 'F']) {
        float(text).ok_or("is not a valid number")
    } else {
        integer(text, is_hex)
    };
    value.map_err(|cause| Diagnostic::error(span, format!("`{text}` {cause}")))
}

fn float(text: &str) -> Option<Constant> {
    if let Some(digits) = text.strip_suffix("hf").or_else(|| text.strip_suffix("HF")) {
        return Some(Constant::from_floats(Scalar::F16.into(), [digits.parse().ok()?]));
    }
    match text.strip_suffix("lf").or_else(|| text.strip_suffix("LF")) {
        Some(digits) => digits.parse::<f64>().ok().map(Constant::from),
        None => {
            text.strip_suffix(['f', 'F']).unwrap_or(text).parse::<f32>().ok().map(Constant::from)
        }
    }
}

/// Any bits of its width make a literal: `0xFFFFFFFF` is the `int` -1.
fn integer(text: &str, is_hex: bool) -> Result<Constant, &'static str> {
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L', 's', 'S']);
    let (scalar, excess) = match &*text[digits.len()..].to_ascii_lowercase() {
        "" => (Scalar::I32, "doesn't fit in 32 bits"),
        "u" => (Scalar::U32, "doesn't fit in 32 bits"),
        "s" => (Scalar::I16, "doesn't fit in 16 bits"),
        "us" => (Scalar::U16, "doesn't fit in 16 bits"),
        "l" => (Scalar::I64, "doesn't fit in 64 bits"),
        "ul" => (Scalar::U64, "doesn't fit in 64 bits"),
        _ => return Err("is not a valid number"),
    };
    let bits = match is_hex {
        true => u64::from_str_radix(&digits[2..], 16),
        false => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    match bits {
        Ok(bits) if bits.leading_zeros() >= 64 - scalar.bits() => {
            Ok(Constant::from_bits(scalar.into(), [bits]))
        }
        Err(error) if *error.kind() != IntErrorKind::PosOverflow => Err("is not a valid number"),
        _ => Err(excess),
    }
}
