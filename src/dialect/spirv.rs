//! What the SPIR-V reader and writer both know: its names for the IR's operations and types.
//! Each stands in one table, which is read in both directions.

use std::collections::BTreeSet;

use kerneline_ir::{AtomicOp, DeviceOp, Dim, Encoding, ImageFormat, Memory, Op as Ir, Scalar};
use rspirv::spirv::{
    self, BuiltIn, Capability, ExecutionMode, GlslStd450Op as Std, GroupOperation, Op,
};

use self::Operands::{Any, Bool, Float, Int, Signed, Unsigned};

/// What the writer needs to know of an input that was SPIR-V, beyond its IR.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Header {
    /// Major and minor.
    pub version: (u8, u8),
    /// Those that it declares, and those that they imply.
    pub capabilities: BTreeSet<Capability>,
    pub has_vulkan_memory_model: bool,
    /// Whether it gives its workgroup's size by `LocalSizeId`.
    pub has_size_ids: bool,
    /// Whether storage blocks are of that class, which before SPIR-V 1.3 takes an extension.
    pub has_storage_buffer_class: bool,
    /// The sets and bindings that are decorated as `Aliased`. The IR takes all for that.
    pub aliased: BTreeSet<(u32, u32)>,
    /// The blocks that are decorated as `NonReadable`. The IR drops that from one that is read all the same.
    pub write_only: BTreeSet<Memory>,
    /// The names that the reader gave to what had none.
    pub invented_names: BTreeSet<String>,
    /// The entry point's modes that say how floats round, or how invocations converge.
    pub modes: Vec<(ExecutionMode, Option<u32>)>,
}

/// The latest version that a Vulkan takes.
pub(crate) fn version_for(vulkan: super::Vulkan) -> (u8, u8) {
    match vulkan {
        super::Vulkan::V1_1 => (1, 3),
        super::Vulkan::V1_2 => (1, 5),
        super::Vulkan::V1_3 => (1, 6),
    }
}

/// The execution modes that no pass breaks, each with the capability and the extension that it needs.
pub(crate) const MODES: &[(ExecutionMode, Capability, Option<&str>)] = &[
    (ExecutionMode::DenormPreserve, Capability::DenormPreserve, None),
    (ExecutionMode::SignedZeroInfNanPreserve, Capability::SignedZeroInfNanPreserve, None),
    (ExecutionMode::RoundingModeRTE, Capability::RoundingModeRTE, None),
    (
        ExecutionMode::SubgroupUniformControlFlowKHR,
        Capability::Shader,
        Some("SPV_KHR_subgroup_uniform_control_flow"),
    ),
];

/// What an opcode takes its operands for. SPIR-V has the sign there, and the IR has it in the type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operands {
    Any,
    Bool,
    Float,
    /// Integers, and the result has the same bits for either sign.
    Int,
    Signed,
    Unsigned,
}

impl Operands {
    pub fn include(self, scalar: Scalar) -> bool {
        match self {
            Any => true,
            Bool => scalar == Scalar::Bool,
            Float => scalar.is_float(),
            Int => scalar.is_int(),
            Signed => matches!(scalar, Scalar::Sint(_)),
            Unsigned => matches!(scalar, Scalar::Uint(_)),
        }
    }

    /// The type of the same width that an operand is taken for.
    pub fn view(self, scalar: Scalar) -> Scalar {
        match (self, scalar) {
            (Signed, Scalar::Uint(width)) => Scalar::Sint(width),
            (Unsigned, Scalar::Sint(width)) => Scalar::Uint(width),
            _ => scalar,
        }
    }
}

/// SPIR-V's word, the IR's, and the first operand's type. The writer takes the first row that fits.
pub(crate) type Table<S, I> = &'static [(S, I, Operands)];

pub(crate) fn meaning<S: PartialEq, I: Copy>(table: Table<S, I>, word: S) -> Option<(I, Operands)> {
    table.iter().find(|row| row.0 == word).map(|row| (row.1, row.2))
}

pub(crate) fn spelling<S: Copy, I: PartialEq>(table: Table<S, I>, op: I, of: Scalar) -> Option<S> {
    table.iter().find(|row| row.1 == op && row.2.include(of)).map(|row| row.0)
}

/// The opcodes that are one operation, with its operands in the same order.
pub(crate) const OPCODES: Table<Op, Ir> = &[
    (Op::IAdd, Ir::Add, Int),
    (Op::FAdd, Ir::Add, Float),
    (Op::ISub, Ir::Sub, Int),
    (Op::FSub, Ir::Sub, Float),
    (Op::IMul, Ir::Mul, Int),
    (Op::FMul, Ir::Mul, Float),
    (Op::SDiv, Ir::Div, Signed),
    (Op::UDiv, Ir::Div, Unsigned),
    (Op::FDiv, Ir::Div, Float),
    (Op::SRem, Ir::Rem, Signed),
    (Op::UMod, Ir::Rem, Unsigned),
    (Op::FRem, Ir::Rem, Float),
    (Op::SMod, Ir::Mod, Signed),
    (Op::UMod, Ir::Mod, Unsigned),
    (Op::FMod, Ir::Mod, Float),
    (Op::SNegate, Ir::Neg, Int),
    (Op::FNegate, Ir::Neg, Float),
    (Op::BitwiseAnd, Ir::And, Int),
    (Op::LogicalAnd, Ir::And, Bool),
    (Op::BitwiseOr, Ir::Or, Int),
    (Op::LogicalOr, Ir::Or, Bool),
    (Op::BitwiseXor, Ir::Xor, Int),
    (Op::Not, Ir::Not, Int),
    (Op::LogicalNot, Ir::Not, Bool),
    (Op::ShiftLeftLogical, Ir::Shl, Int),
    (Op::ShiftRightLogical, Ir::Shr, Unsigned),
    (Op::ShiftRightArithmetic, Ir::Shr, Signed),
    (Op::BitCount, Ir::BitCount, Int),
    (Op::BitReverse, Ir::BitReverse, Int),
    (Op::BitFieldInsert, Ir::InsertBits, Int),
    (Op::BitFieldSExtract, Ir::ExtractBits, Signed),
    (Op::BitFieldUExtract, Ir::ExtractBits, Unsigned),
    (Op::IEqual, Ir::Eq, Int),
    (Op::FOrdEqual, Ir::Eq, Float),
    (Op::LogicalEqual, Ir::Eq, Bool),
    (Op::INotEqual, Ir::Ne, Int),
    (Op::FUnordNotEqual, Ir::Ne, Float),
    (Op::LogicalNotEqual, Ir::Ne, Bool),
    (Op::LogicalNotEqual, Ir::Xor, Bool),
    (Op::SLessThan, Ir::Lt, Signed),
    (Op::ULessThan, Ir::Lt, Unsigned),
    (Op::FOrdLessThan, Ir::Lt, Float),
    (Op::SLessThanEqual, Ir::Le, Signed),
    (Op::ULessThanEqual, Ir::Le, Unsigned),
    (Op::FOrdLessThanEqual, Ir::Le, Float),
    (Op::SGreaterThan, Ir::Gt, Signed),
    (Op::UGreaterThan, Ir::Gt, Unsigned),
    (Op::FOrdGreaterThan, Ir::Gt, Float),
    (Op::SGreaterThanEqual, Ir::Ge, Signed),
    (Op::UGreaterThanEqual, Ir::Ge, Unsigned),
    (Op::FOrdGreaterThanEqual, Ir::Ge, Float),
    (Op::IsNan, Ir::IsNan, Float),
    (Op::IsInf, Ir::IsInf, Float),
    (Op::Any, Ir::Any, Bool),
    (Op::All, Ir::All, Bool),
    (Op::Dot, Ir::Dot, Float),
    (Op::OuterProduct, Ir::OuterProduct, Float),
    (Op::Transpose, Ir::Transpose, Float),
];

/// The functions of `GLSL.std.450` that are one operation.
pub(crate) const FUNCTIONS: Table<Std, Ir> = &[
    (Std::Round, Ir::Round, Float),
    (Std::RoundEven, Ir::RoundEven, Float),
    (Std::Trunc, Ir::Trunc, Float),
    (Std::FAbs, Ir::Abs, Float),
    (Std::SAbs, Ir::Abs, Signed),
    (Std::FSign, Ir::Sign, Float),
    (Std::SSign, Ir::Sign, Signed),
    (Std::Floor, Ir::Floor, Float),
    (Std::Ceil, Ir::Ceil, Float),
    (Std::Fract, Ir::Fract, Float),
    (Std::Radians, Ir::Radians, Float),
    (Std::Degrees, Ir::Degrees, Float),
    (Std::Sin, Ir::Sin, Float),
    (Std::Cos, Ir::Cos, Float),
    (Std::Tan, Ir::Tan, Float),
    (Std::Asin, Ir::Asin, Float),
    (Std::Acos, Ir::Acos, Float),
    (Std::Atan, Ir::Atan, Float),
    (Std::Sinh, Ir::Sinh, Float),
    (Std::Cosh, Ir::Cosh, Float),
    (Std::Tanh, Ir::Tanh, Float),
    (Std::Asinh, Ir::Asinh, Float),
    (Std::Acosh, Ir::Acosh, Float),
    (Std::Atanh, Ir::Atanh, Float),
    (Std::Atan2, Ir::Atan2, Float),
    (Std::Pow, Ir::Pow, Float),
    (Std::Exp, Ir::Exp, Float),
    (Std::Log, Ir::Log, Float),
    (Std::Exp2, Ir::Exp2, Float),
    (Std::Log2, Ir::Log2, Float),
    (Std::Sqrt, Ir::Sqrt, Float),
    (Std::InverseSqrt, Ir::InverseSqrt, Float),
    (Std::Determinant, Ir::Determinant, Float),
    (Std::MatrixInverse, Ir::Inverse, Float),
    (Std::FMin, Ir::Min, Float),
    (Std::UMin, Ir::Min, Unsigned),
    (Std::SMin, Ir::Min, Signed),
    (Std::FMax, Ir::Max, Float),
    (Std::UMax, Ir::Max, Unsigned),
    (Std::SMax, Ir::Max, Signed),
    (Std::FClamp, Ir::Clamp, Float),
    (Std::UClamp, Ir::Clamp, Unsigned),
    (Std::SClamp, Ir::Clamp, Signed),
    (Std::FMix, Ir::Mix, Float),
    (Std::Step, Ir::Step, Float),
    (Std::SmoothStep, Ir::Smoothstep, Float),
    (Std::Fma, Ir::Fma, Float),
    (Std::Ldexp, Ir::Ldexp, Float),
    (Std::PackSnorm4x8, Ir::PackSnorm4x8, Float),
    (Std::PackUnorm4x8, Ir::PackUnorm4x8, Float),
    (Std::PackSnorm2x16, Ir::PackSnorm2x16, Float),
    (Std::PackUnorm2x16, Ir::PackUnorm2x16, Float),
    (Std::PackHalf2x16, Ir::PackHalf2x16, Float),
    (Std::PackDouble2x32, Ir::PackDouble2x32, Unsigned),
    (Std::UnpackSnorm2x16, Ir::UnpackSnorm2x16, Unsigned),
    (Std::UnpackUnorm2x16, Ir::UnpackUnorm2x16, Unsigned),
    (Std::UnpackHalf2x16, Ir::UnpackHalf2x16, Unsigned),
    (Std::UnpackSnorm4x8, Ir::UnpackSnorm4x8, Unsigned),
    (Std::UnpackUnorm4x8, Ir::UnpackUnorm4x8, Unsigned),
    (Std::UnpackDouble2x32, Ir::UnpackDouble2x32, Float),
    (Std::Length, Ir::Length, Float),
    (Std::Distance, Ir::Distance, Float),
    (Std::Cross, Ir::Cross, Float),
    (Std::Normalize, Ir::Normalize, Float),
    (Std::FaceForward, Ir::FaceForward, Float),
    (Std::Reflect, Ir::Reflect, Float),
    (Std::Refract, Ir::Refract, Float),
    (Std::FindILsb, Ir::FindLsb, Int),
    (Std::FindSMsb, Ir::FindMsb, Signed),
    (Std::FindUMsb, Ir::FindMsb, Unsigned),
];

pub(crate) const ATOMICS: Table<Op, AtomicOp> = &[
    (Op::AtomicIAdd, AtomicOp::Add, Int),
    (Op::AtomicFAddEXT, AtomicOp::Add, Float),
    (Op::AtomicISub, AtomicOp::Sub, Int),
    (Op::AtomicSMin, AtomicOp::Min, Signed),
    (Op::AtomicUMin, AtomicOp::Min, Unsigned),
    (Op::AtomicFMinEXT, AtomicOp::Min, Float),
    (Op::AtomicSMax, AtomicOp::Max, Signed),
    (Op::AtomicUMax, AtomicOp::Max, Unsigned),
    (Op::AtomicFMaxEXT, AtomicOp::Max, Float),
    (Op::AtomicAnd, AtomicOp::And, Int),
    (Op::AtomicOr, AtomicOp::Or, Int),
    (Op::AtomicXor, AtomicOp::Xor, Int),
    (Op::AtomicExchange, AtomicOp::Exchange, Any),
    (Op::AtomicCompareExchange, AtomicOp::CompareExchange, Int),
];

/// What a subgroup's values are combined by.
pub(crate) const COMBINATIONS: Table<Op, Ir> = &[
    (Op::GroupNonUniformIAdd, Ir::Add, Int),
    (Op::GroupNonUniformFAdd, Ir::Add, Float),
    (Op::GroupNonUniformIMul, Ir::Mul, Int),
    (Op::GroupNonUniformFMul, Ir::Mul, Float),
    (Op::GroupNonUniformSMin, Ir::Min, Signed),
    (Op::GroupNonUniformUMin, Ir::Min, Unsigned),
    (Op::GroupNonUniformFMin, Ir::Min, Float),
    (Op::GroupNonUniformSMax, Ir::Max, Signed),
    (Op::GroupNonUniformUMax, Ir::Max, Unsigned),
    (Op::GroupNonUniformFMax, Ir::Max, Float),
    (Op::GroupNonUniformBitwiseAnd, Ir::And, Int),
    (Op::GroupNonUniformLogicalAnd, Ir::And, Bool),
    (Op::GroupNonUniformBitwiseOr, Ir::Or, Int),
    (Op::GroupNonUniformLogicalOr, Ir::Or, Bool),
    (Op::GroupNonUniformBitwiseXor, Ir::Xor, Int),
    (Op::GroupNonUniformLogicalXor, Ir::Xor, Bool),
];

/// What tells apart the subgroup operations that share an opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variant {
    Only,
    /// A literal before the operands.
    Among(GroupOperation),
    /// A constant after the operand.
    Direction(u32),
}

/// The other subgroup operations. The scope comes before their operands.
#[rustfmt::skip]
pub(crate) static SUBGROUP_OPCODES: &[(Op, Variant, DeviceOp)] = {
    use {DeviceOp as D, GroupOperation as G, Variant::*};
    &[
        (Op::GroupNonUniformElect, Only, D::SubgroupElect),
        (Op::GroupNonUniformAll, Only, D::SubgroupAll),
        (Op::GroupNonUniformAny, Only, D::SubgroupAny),
        (Op::GroupNonUniformAllEqual, Only, D::SubgroupAllEqual),
        (Op::GroupNonUniformAll, Only, D::VoteAll),
        (Op::GroupNonUniformAny, Only, D::VoteAny),
        (Op::GroupNonUniformAllEqual, Only, D::VoteEqual),
        (Op::GroupNonUniformBallot, Only, D::SubgroupBallot),
        (Op::GroupNonUniformInverseBallot, Only, D::BallotOwnBit),
        (Op::GroupNonUniformBallotBitExtract, Only, D::BallotBit),
        (Op::GroupNonUniformBallotBitCount, Among(G::Reduce), D::BallotCount),
        (Op::GroupNonUniformBallotBitCount, Among(G::InclusiveScan), D::BallotInclusiveCount),
        (Op::GroupNonUniformBallotBitCount, Among(G::ExclusiveScan), D::BallotExclusiveCount),
        (Op::GroupNonUniformBallotFindLSB, Only, D::BallotLowest),
        (Op::GroupNonUniformBallotFindMSB, Only, D::BallotHighest),
        (Op::GroupNonUniformBroadcast, Only, D::SubgroupBroadcast),
        (Op::GroupNonUniformBroadcastFirst, Only, D::SubgroupBroadcastFirst),
        (Op::GroupNonUniformShuffle, Only, D::SubgroupShuffle),
        (Op::GroupNonUniformShuffleXor, Only, D::SubgroupShuffleXor),
        (Op::GroupNonUniformShuffleUp, Only, D::SubgroupShuffleUp),
        (Op::GroupNonUniformShuffleDown, Only, D::SubgroupShuffleDown),
        (Op::GroupNonUniformRotateKHR, Only, D::SubgroupRotate),
        (Op::GroupNonUniformRotateKHR, Only, D::SubgroupClusteredRotate),
        (Op::GroupNonUniformQuadBroadcast, Only, D::QuadBroadcast),
        (Op::GroupNonUniformQuadSwap, Direction(0), D::QuadSwapX),
        (Op::GroupNonUniformQuadSwap, Direction(1), D::QuadSwapY),
        (Op::GroupNonUniformQuadSwap, Direction(2), D::QuadSwapDiagonal),
    ]
};

pub(crate) const SCANS: [(GroupOperation, kerneline_ir::Scan); 4] = [
    (GroupOperation::Reduce, kerneline_ir::Scan::Reduce),
    (GroupOperation::InclusiveScan, kerneline_ir::Scan::Inclusive),
    (GroupOperation::ExclusiveScan, kerneline_ir::Scan::Exclusive),
    (GroupOperation::ClusteredReduce, kerneline_ir::Scan::Clustered),
];

/// The built-in variables that tell an invocation of its subgroup.
pub(crate) static SUBGROUP_BUILT_INS: &[(BuiltIn, DeviceOp)] = &[
    (BuiltIn::SubgroupSize, DeviceOp::SubgroupSize),
    (BuiltIn::NumSubgroups, DeviceOp::SubgroupCount),
    (BuiltIn::SubgroupId, DeviceOp::SubgroupId),
    (BuiltIn::SubgroupLocalInvocationId, DeviceOp::SubgroupIndex),
    (BuiltIn::SubgroupEqMask, DeviceOp::SubgroupMaskEq),
    (BuiltIn::SubgroupGeMask, DeviceOp::SubgroupMaskGe),
    (BuiltIn::SubgroupGtMask, DeviceOp::SubgroupMaskGt),
    (BuiltIn::SubgroupLeMask, DeviceOp::SubgroupMaskLe),
    (BuiltIn::SubgroupLtMask, DeviceOp::SubgroupMaskLt),
];

pub(crate) const DIMS: [(spirv::Dim, Dim); 6] = [
    (spirv::Dim::Dim1D, Dim::D1),
    (spirv::Dim::Dim2D, Dim::D2),
    (spirv::Dim::Dim3D, Dim::D3),
    (spirv::Dim::DimCube, Dim::Cube),
    (spirv::Dim::DimRect, Dim::Rect),
    (spirv::Dim::DimBuffer, Dim::Buffer),
];

/// The IR's format, if it has that one. SPIR-V numbers its formats in runs of one encoding.
pub(crate) fn image_format(format: spirv::ImageFormat) -> Option<ImageFormat> {
    use Encoding::{Float, Sint, Snorm, Ufloat, Uint, Unorm};
    use spirv::ImageFormat as F;
    let (channels, bits) = match format {
        F::Rgba32f | F::Rgba32i | F::Rgba32ui => (4, 32),
        F::Rg32f | F::Rg32i | F::Rg32ui => (2, 32),
        F::R32f | F::R32i | F::R32ui => (1, 32),
        F::Rgba16f | F::Rgba16 | F::Rgba16Snorm | F::Rgba16i | F::Rgba16ui => (4, 16),
        F::Rg16f | F::Rg16 | F::Rg16Snorm | F::Rg16i | F::Rg16ui => (2, 16),
        F::R16f | F::R16 | F::R16Snorm | F::R16i | F::R16ui => (1, 16),
        F::Rgba8 | F::Rgba8Snorm | F::Rgba8i | F::Rgba8ui => (4, 8),
        F::Rg8 | F::Rg8Snorm | F::Rg8i | F::Rg8ui => (2, 8),
        F::R8 | F::R8Snorm | F::R8i | F::R8ui => (1, 8),
        F::R11fG11fB10f => return Some(ImageFormat { bits: [11, 11, 10, 0], encoding: Ufloat }),
        F::Rgb10A2 => return Some(ImageFormat { bits: [10, 10, 10, 2], encoding: Unorm }),
        F::Rgb10a2ui => return Some(ImageFormat { bits: [10, 10, 10, 2], encoding: Uint }),
        F::Unknown | F::R64i | F::R64ui => return None,
    };
    let encoding = match format {
        _ if format >= F::Rgba32ui => Uint,
        _ if format >= F::Rgba32i => Sint,
        _ if format >= F::Rgba16Snorm || format == F::Rgba8Snorm => Snorm,
        _ if format >= F::Rgba16 || format == F::Rgba8 => Unorm,
        _ => Float,
    };
    Some(ImageFormat::new(channels, bits, encoding))
}

pub(crate) fn format_word(format: Option<ImageFormat>) -> spirv::ImageFormat {
    let mut all = (0..).map_while(spirv::ImageFormat::from_u32);
    all.find(|&word| image_format(word) == format).unwrap_or(spirv::ImageFormat::Unknown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_has_the_name_that_glsl_gives_it() {
        for format in ImageFormat::all() {
            let word = format!("{:?}", format_word(Some(format))).to_lowercase();
            assert_eq!(word, crate::dialect::format_name(format).replace('_', ""));
        }
    }
}
