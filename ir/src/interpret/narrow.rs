//! `mediump` and `lowp` in 16 bits, as most phones have them.

use half::f16;

use super::machine::Machine;
use crate::op::Register;
use crate::{Diagnostic, Scalar, Span};

/// The most places of overflows that are noted.
const MAX_OVERFLOWS: usize = 4;

/// What is left of a lane in 16 bits.
fn narrow(scalar: Scalar, bits: u64) -> u64 {
    match scalar {
        Scalar::I32 => (bits as i16 as u32).into(),
        Scalar::U32 => (bits as u16).into(),
        Scalar::F32 => scalar.encode(f16::from_f64_const(scalar.float(bits)).to_f64_const()),
        _ => bits,
    }
}

impl Machine<'_> {
    /// Copies a value to a register, and notes a lane that is out of the range of 16 bits.
    pub(super) fn narrow(&mut self, to: Register, from: usize, span: Span, registers: &mut [u64]) {
        let scalar = to.ty.scalar;
        for (lane, at) in to.lanes().enumerate() {
            let wide = registers[from + lane];
            registers[at] = narrow(scalar, wide);
            let [old, new] = [wide, registers[at]].map(|bits| scalar.float(bits));
            let overflows =
                if scalar.is_float() { old.is_finite() && new.is_infinite() } else { old != new };
            let known = &mut self.probe.overflows;
            if overflows && known.len() < MAX_OVERFLOWS && known.iter().all(|it| it.span != span) {
                let who = self.grid.name(self.now);
                let old =
                    if scalar.is_float() { (old as f32).to_string() } else { old.to_string() };
                let message =
                    format!("{who} has {old} here, which overflows a `mediump` of 16 bits");
                known.push(Diagnostic::error(span, message));
            }
        }
    }
}
