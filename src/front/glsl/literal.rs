//! The values of number tokens.

use std::num::IntErrorKind;

use kerneline_ir::{Constant, Diagnostic, Span};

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
    match text.strip_suffix("lf").or_else(|| text.strip_suffix("LF")) {
        Some(digits) => digits.parse::<f64>().ok().map(Constant::from),
        None => {
            text.strip_suffix(['f', 'F']).unwrap_or(text).parse::<f32>().ok().map(Constant::from)
        }
    }
}

/// Any 32 bits make a literal: `0xFFFFFFFF` is the `int` -1.
fn integer(text: &str, is_hex: bool) -> Result<Constant, &'static str> {
    let unsigned = text.strip_suffix(['u', 'U']);
    let digits = unsigned.unwrap_or(text);
    let bits = match is_hex {
        true => u32::from_str_radix(&digits[2..], 16),
        false => u32::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    match bits {
        Ok(bits) if unsigned.is_some() => Ok(bits.into()),
        Ok(bits) => Ok(bits.cast_signed().into()),
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => Err("doesn't fit in 32 bits"),
        Err(_) => Err("is not a valid number"),
    }
}
