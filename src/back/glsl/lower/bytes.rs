//! Packs and unpacks normalized bytes at full precision. GLSL ES's own functions are `mediump`.

use kerneline_ir::{Constant, Op, Precision, Scalar, Type};

use super::Lowering;
use crate::back::glsl::tree::Node;

const VEC4: Type = Type::vector(Scalar::F32, 4);
const IVEC4: Type = Type::vector(Scalar::I32, 4);
const UVEC4: Type = Type::vector(Scalar::U32, 4);

impl Lowering<'_, '_> {
    /// The operation in plain arithmetic, if it is one of the four and would lose precision.
    pub(super) fn exact_bytes(&mut self, op: Op, operand: Node, least: Precision) -> Option<Node> {
        // Input in GLSL ES has asked for no more than those functions give.
        if !self.target.version.es || self.target.is_akin() || least < Precision::High {
            return None;
        }
        Some(match op {
            Op::PackUnorm4x8 => self.pack(operand, 0, 255),
            Op::PackSnorm4x8 => self.pack(operand, -1, 127),
            Op::UnpackUnorm4x8 => self.unpack(operand, UVEC4, 255),
            Op::UnpackSnorm4x8 => {
                let operands = [self.unpack(operand, IVEC4, 127), self.all_lanes(VEC4, -1)];
                self.exactly(Op::Max, &operands)
            }
            _ => return None,
        })
    }

    fn all_lanes(&mut self, ty: Type, number: i64) -> Node {
        self.literal(Constant::splat(ty, number))
    }

    fn pack(&mut self, floats: Node, least: i64, scale: i64) -> Node {
        let [least, most, scale] = [least, 1, scale].map(|number| self.all_lanes(VEC4, number));
        let clamped = self.exactly(Op::Clamp, &[floats, least, most]);
        let scaled = self.exactly(Op::Mul, &[clamped, scale]);
        let rounded = self.exactly(Op::Round, &[scaled]);
        let numbers = self.exactly(Op::Convert(Scalar::I32), &[rounded]);
        let mask = self.all_lanes(IVEC4, 0xff);
        let bytes = self.exactly(Op::And, &[numbers, mask]);
        let shifts = self.literal(Constant::from_ints(IVEC4, [0, 8, 16, 24]));
        let placed = self.exactly(Op::Shl, &[bytes, shifts]);
        let [first, rest @ ..] = [0, 1, 2, 3].map(|lane| self.swizzle(placed, &[lane]));
        let word = rest.into_iter().fold(first, |word, byte| self.exactly(Op::Or, &[word, byte]));
        self.exactly(Op::Convert(Scalar::U32), &[word])
    }

    fn unpack(&mut self, word: Node, integers: Type, scale: i64) -> Node {
        let word = self.exactly(Op::Convert(integers.scalar), &[word]);
        let copies = self.splat(word, integers);
        let shifts = self.literal(Constant::from_ints(IVEC4, [24, 16, 8, 0]));
        let operands = [self.exactly(Op::Shl, &[copies, shifts]), self.all_lanes(IVEC4, 24)];
        let bytes = self.exactly(Op::Shr, &operands);
        let operands =
            [self.exactly(Op::Convert(Scalar::F32), &[bytes]), self.all_lanes(VEC4, scale)];
        self.exactly(Op::Div, &operands)
    }
}
