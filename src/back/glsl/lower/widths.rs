//! Spells the operations on numbers of other widths than 32 bits.

use kerneline_ir::{AtomicOp, Constant, Memory, Op, Precision, Scalar, Type};

use super::Lowering;
use crate::back::glsl::tree::{Form, Lanes, Node, NodeData, Nodes};
use crate::dialect::REPACKINGS;

impl Lowering<'_, '_> {
    /// The bits of a value as another type, by the functions that pack a vector into one number.
    pub(super) fn reinterpret(&mut self, value: Node, to: Type) -> Node {
        let from = self.graph[value].ty;
        let call = |this: &mut Self, form| {
            this.push(NodeData::new(form, &[value], to).at(Precision::High))
        };
        let direct = REPACKINGS.iter().find_map(|&(pack, unpack, vector, whole)| {
            [(pack, [vector, whole.into()]), (unpack, [whole.into(), vector])]
                .into_iter()
                .find(|it| it.1 == [from, to])
        });
        if from.scalar.is_opaque() || to.scalar.is_opaque() {
            if from.is_vector() || to.is_vector() {
                self.target.require_vulkan(
                    "buffer references",
                    "GL_EXT_buffer_reference_uvec2",
                    self.span,
                );
            }
            return call(self, Form::Opaque);
        } else if from.rows == to.rows {
            return self.exactly(Op::Bitcast(to.scalar), &[value]);
        } else if let Some((name, _)) = direct {
            return call(self, Form::Call(name.into()));
        } else if from.is_vector() && to.is_vector() {
            // Each of the two wider lanes is half of the other vector.
            let half = |ty: Type| Type::vector(ty.scalar, ty.rows / 2);
            let halves = [0, 1].map(|at| {
                let lanes: Lanes = (at * half(from).rows..).take(half(from).lanes()).collect();
                let part = self.swizzle(value, &lanes);
                self.reinterpret(part, half(to))
            });
            return self.push(
                NodeData::new(Form::Call(crate::dialect::type_name(to).into()), &halves, to)
                    .at(Precision::High),
            );
        }
        let (is_packing, words) = (from.is_vector(), Type::vector(Scalar::U32, 2));
        let (vector, whole) = if is_packing { (from, to) } else { (to, from) };
        // The steps through a pair of types that has a function.
        let through = match (vector, whole.scalar) {
            (Type { scalar: Scalar::F16, rows: 4, .. }, _) => [words; 2],
            (Type { scalar: Scalar::F16, .. }, _) => [vector, Type::U32],
            (_, Scalar::F64) if vector == words => {
                return self.exactly(
                    if is_packing { Op::PackDouble2x32 } else { Op::UnpackDouble2x32 },
                    &[value],
                );
            }
            (_, Scalar::F64) => [words; 2],
            _ => [vector, whole].map(|ty| ty.with_scalar(unsigned(ty.scalar))),
        };
        let steps =
            if is_packing { [through[0], through[1], to] } else { [through[1], through[0], to] };
        steps.into_iter().fold(value, |value, ty| self.reinterpret(value, ty))
    }

    /// A dot product of integers that wraps, for a target without one.
    pub(super) fn sum_of_products(&mut self, factors: &[Node], ty: Type) -> Node {
        let [a, b] = [factors[0], factors[1]].map(|factor| {
            let lanes: Nodes = match self.graph[factor].ty.rows {
                1 => (0..4)
                    .map(|byte| {
                        let field = [8 * byte, 8].map(|bits| self.literal(Constant::from(bits)));
                        self.exactly(Op::ExtractBits, &[factor, field[0], field[1]])
                    })
                    .collect(),
                rows => (0..rows).map(|lane| self.swizzle(factor, &[lane])).collect(),
            };
            Nodes::from_iter(
                lanes.into_iter().map(|lane| self.exactly(Op::Convert(ty.scalar), &[lane])),
            )
        });
        let products: Nodes =
            a.into_iter().zip(b).map(|(a, b)| self.exactly(Op::Mul, &[a, b])).collect();
        products[1..]
            .iter()
            .fold(products[0], |sum, &product| self.exactly(Op::Add, &[sum, product]))
    }

    pub(super) fn require_subgroup_type(&mut self, scalar: Scalar) {
        let extension = match scalar {
            Scalar::F16 => "GL_EXT_shader_subgroup_extended_types_float16",
            Scalar::I8 | Scalar::U8 => "GL_EXT_shader_subgroup_extended_types_int8",
            Scalar::I16 | Scalar::U16 => "GL_EXT_shader_subgroup_extended_types_int16",
            Scalar::I64 | Scalar::U64 => "GL_EXT_shader_subgroup_extended_types_int64",
            _ => return,
        };
        self.target.require_for_type("subgroup operations on this type", extension, self.span);
    }

    pub(super) fn require_atomic(&mut self, memory: Memory, op: AtomicOp, ty: Type) {
        match ty.scalar {
            Scalar::F64 if self.target.vulkan.is_none() => {
                self.target.lacks("atomics on doubles", self.span)
            }
            Scalar::Float(_) => {
                if ty.scalar == Scalar::F16 {
                    let extension = "GL_EXT_shader_atomic_float2";
                    self.target.require_for_type("atomics on halves", extension, self.span);
                }
                self.target.require_float_atomic(&self.kernel[memory], op, self.span)
            }
            Scalar::I64 | Scalar::U64 => self.target.require_for_type(
                "atomics of 64 bits",
                "GL_EXT_shader_atomic_int64",
                self.span,
            ),
            _ => {}
        }
    }
}

fn unsigned(scalar: Scalar) -> Scalar {
    let is_alike = |it: &Scalar| matches!(it, Scalar::Uint(_)) && it.bits() == scalar.bits();
    Scalar::NUMBERS.into_iter().find(is_alike).unwrap_or(Scalar::U32)
}
