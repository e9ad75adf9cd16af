//! Operations that are looked up once and then evaluated many times, on a file of registers.

use smallvec::SmallVec;

use super::{Condition, Evaluation, Folding, Op};
use crate::{Constant, Scalar, Type};

/// Where a value's lanes lie in a file of registers, which holds the bits of one lane in each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Register {
    pub(crate) at: usize,
    pub(crate) ty: Type,
}

/// The registers of an instruction's operands.
pub(crate) type Registers = SmallVec<[Register; 3]>;

impl Register {
    pub(crate) fn lanes(self) -> std::ops::Range<usize> {
        self.at..self.at + self.ty.lanes()
    }

    pub(crate) fn int(self, file: &[u64]) -> i64 {
        self.ty.scalar.int(file[self.at])
    }

    pub(crate) fn get(self, file: &[u64]) -> Constant {
        Constant::from_bits(self.ty, file[self.lanes()].iter().copied())
    }

    pub(crate) fn set(self, file: &mut [u64], value: &Constant) {
        file[self.lanes()].copy_from_slice(value.bits());
    }
}

/// What spoils an open result. Any pattern does that changes low and high bits.
const SPOILER: u64 = 0x5bd1_e995;

/// An operation with well-typed operands.
pub(crate) struct Prepared {
    evaluation: Evaluation,
    /// For an operation whose open results are spoiled: where its result is not open.
    defined: Option<Condition>,
    operands: Registers,
    result: Register,
}

impl Prepared {
    /// With `spoil_open`, an integer result that GLSL leaves open differs from [`Op::evaluate`]'s.
    pub(crate) fn new(op: Op, operands: Registers, result: Register, spoil_open: bool) -> Self {
        let description = op.description();
        let evaluation = match description.evaluation {
            Evaluation::Number(_, float) if operands[0].ty.scalar.is_float() => {
                Evaluation::Float(float)
            }
            evaluation => evaluation,
        };
        let defined = match description.folding {
            Folding::Where(defined) | Folding::IntsWhere(defined) => Some(defined),
            _ => None,
        };
        let defined = defined.filter(|_| spoil_open && result.ty.scalar.is_int());
        Self { evaluation, defined, operands, result }
    }

    pub(crate) fn run(&self, file: &mut [u64]) {
        let (count, Register { at, ty }) = (self.operands.len(), self.result);
        let lanes = 0..ty.rows as usize * ty.columns as usize;
        match self.evaluation {
            // Index arithmetic is most of what runs.
            Evaluation::Int(int) | Evaluation::Number(int, _) if count == 2 && lanes.end == 1 => {
                let wide = |Register { at, ty }| ty.scalar.wide(file[at]);
                let operands = [wide(self.operands[0]), wide(self.operands[1])];
                file[at] = ty.scalar.fit(int(&operands) as u64);
            }
            Evaluation::Int(int) | Evaluation::Number(int, _) => {
                for lane in lanes.clone() {
                    let operands = self.lane(file, lane, Scalar::wide, 0);
                    file[at + lane] = ty.scalar.fit(int(&operands[..count]) as u64);
                }
            }
            Evaluation::Shift(shift) => {
                for lane in lanes.clone() {
                    let [x, by, ..] = self.lane(file, lane, Scalar::wide, 0);
                    file[at + lane] = ty.scalar.fit(shift(x, by as u32 % ty.scalar.bits()) as u64);
                }
            }
            Evaluation::Float(float) => {
                for lane in lanes.clone() {
                    let operands = self.lane(file, lane, Scalar::float, 0.0);
                    file[at + lane] = ty.scalar.encode(float(&operands[..count]));
                }
            }
            Evaluation::Whole(whole) => {
                let operands: SmallVec<[Constant; 4]> =
                    self.operands.iter().map(|operand| operand.get(file)).collect();
                let operands: SmallVec<[&Constant; 4]> = operands.iter().collect();
                self.result.set(file, &whole(&operands, ty));
            }
        }
        if let Some(defined) = self.defined {
            for lane in lanes {
                if !defined(&self.lane(file, lane, Scalar::float, 0.0)[..count], ty.scalar) {
                    file[at + lane] ^= ty.scalar.fit(SPOILER);
                }
            }
        }
    }

    /// One lane of each operand. A scalar serves every lane.
    fn lane<T: Copy>(
        &self,
        file: &[u64],
        lane: usize,
        read: impl Fn(Scalar, u64) -> T,
        filler: T,
    ) -> [T; 4] {
        let mut numbers = [filler; 4];
        for (number, &Register { at, ty }) in numbers.iter_mut().zip(&self.operands) {
            *number = read(ty.scalar, file[if ty.rows == 1 { at } else { at + lane }]);
        }
        numbers
    }
}
