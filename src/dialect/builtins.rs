//! GLSL's names for the IR's operations.

use std::sync::LazyLock;

use kerneline_ir::{
    AtomicOp, Barrier, DeviceOp, Input, Level, Offsets, Op, Precision, Scalar, Scan, TextureOp,
};

use super::Table;

/// The functions that are one pure operation. `atan` stands for two.
#[rustfmt::skip]
pub(crate) const FUNCTIONS: Table<Op> = {
    use Op::*;
    &[
        ("abs", Abs), ("sign", Sign), ("min", Min), ("max", Max), ("clamp", Clamp), ("mod", Mod),
        ("mix", Mix), ("step", Step), ("smoothstep", Smoothstep), ("fma", Fma), ("ldexp", Ldexp),
        ("floor", Floor), ("ceil", Ceil), ("trunc", Trunc), ("round", Round),
        ("roundEven", RoundEven), ("fract", Fract), ("isnan", IsNan), ("isinf", IsInf),

        ("sqrt", Sqrt), ("inversesqrt", InverseSqrt), ("pow", Pow),
        ("exp", Exp), ("exp2", Exp2), ("log", Log), ("log2", Log2),
        ("radians", Radians), ("degrees", Degrees), ("sin", Sin), ("cos", Cos), ("tan", Tan),
        ("asin", Asin), ("acos", Acos), ("atan", Atan), ("atan", Atan2),
        ("sinh", Sinh), ("cosh", Cosh), ("tanh", Tanh),
        ("asinh", Asinh), ("acosh", Acosh), ("atanh", Atanh),

        ("dot", Dot), ("length", Length), ("distance", Distance), ("normalize", Normalize),
        ("cross", Cross), ("reflect", Reflect), ("refract", Refract), ("faceforward", FaceForward),
        ("matrixCompMult", Mul), ("outerProduct", OuterProduct), ("transpose", Transpose),
        ("determinant", Determinant), ("inverse", Inverse),

        ("equal", Eq), ("notEqual", Ne), ("lessThan", Lt), ("lessThanEqual", Le),
        ("greaterThan", Gt), ("greaterThanEqual", Ge), ("any", Any), ("all", All), ("not", Not),

        ("bitCount", BitCount), ("bitfieldReverse", BitReverse), ("findLSB", FindLsb),
        ("findMSB", FindMsb), ("bitfieldExtract", ExtractBits), ("bitfieldInsert", InsertBits),

        ("packUnorm2x16", PackUnorm2x16), ("unpackUnorm2x16", UnpackUnorm2x16),
        ("packSnorm2x16", PackSnorm2x16), ("unpackSnorm2x16", UnpackSnorm2x16),
        ("packUnorm4x8", PackUnorm4x8), ("unpackUnorm4x8", UnpackUnorm4x8),
        ("packSnorm4x8", PackSnorm4x8), ("unpackSnorm4x8", UnpackSnorm4x8),
        ("packHalf2x16", PackHalf2x16), ("unpackHalf2x16", UnpackHalf2x16),
        ("packDouble2x32", PackDouble2x32), ("unpackDouble2x32", UnpackDouble2x32),
        ("dotEXT", IntDot), ("dotAccSatEXT", IntDotSat),
        ("dotPacked4x8EXT", PackedDot), ("dotPacked4x8AccSatEXT", PackedDotSat),
    ]
};

/// From which scalar, and to which.
pub(crate) const BIT_CASTS: Table<(Scalar, Scalar)> = &[
    ("floatBitsToInt", (Scalar::F32, Scalar::I32)),
    ("floatBitsToUint", (Scalar::F32, Scalar::U32)),
    ("intBitsToFloat", (Scalar::I32, Scalar::F32)),
    ("uintBitsToFloat", (Scalar::U32, Scalar::F32)),
    ("float16BitsToInt16", (Scalar::F16, Scalar::I16)),
    ("float16BitsToUint16", (Scalar::F16, Scalar::U16)),
    ("int16BitsToFloat16", (Scalar::I16, Scalar::F16)),
    ("uint16BitsToFloat16", (Scalar::U16, Scalar::F16)),
    ("halfBitsToInt16", (Scalar::F16, Scalar::I16)),
    ("halfBitsToUint16", (Scalar::F16, Scalar::U16)),
    ("int16BitsToHalf", (Scalar::I16, Scalar::F16)),
    ("uint16BitsToHalf", (Scalar::U16, Scalar::F16)),
    ("doubleBitsToInt64", (Scalar::F64, Scalar::I64)),
    ("doubleBitsToUint64", (Scalar::F64, Scalar::U64)),
    ("int64BitsToDouble", (Scalar::I64, Scalar::F64)),
    ("uint64BitsToDouble", (Scalar::U64, Scalar::F64)),
];

/// The precision of a function's result, where GLSL ES states it and doesn't infer it.
pub(crate) fn stated_precision(op: Op) -> Option<Precision> {
    Some(match op {
        Op::BitCount | Op::FindLsb | Op::FindMsb => Precision::Low,
        Op::UnpackUnorm4x8 | Op::UnpackSnorm4x8 | Op::UnpackHalf2x16 => Precision::Medium,
        Op::Bitcast(_) | Op::BitReverse | Op::Ldexp => Precision::High,
        Op::PackUnorm2x16 | Op::PackSnorm2x16 | Op::PackUnorm4x8 | Op::PackSnorm4x8 => {
            Precision::High
        }
        Op::PackHalf2x16 | Op::UnpackUnorm2x16 | Op::UnpackSnorm2x16 => Precision::High,
        _ => return None,
    })
}

/// How many of an operation's first operands give it its precision. Counts and indices don't.
pub(crate) fn deciding_operands(op: Op, operands: usize) -> usize {
    match op {
        Op::Shl | Op::Shr | Op::Extract | Op::ExtractBits => 1,
        Op::InsertBits => 2,
        _ => operands,
    }
}

/// The variables that have three axes.
pub(crate) const POSITIONS: Table<fn(u8) -> Input> = &[
    ("gl_GlobalInvocationID", Input::GlobalId),
    ("gl_LocalInvocationID", Input::LocalId),
    ("gl_WorkGroupID", Input::GroupId),
    ("gl_NumWorkGroups", Input::GroupCount),
];
pub(crate) const LOCAL_INDEX: &str = "gl_LocalInvocationIndex";

pub(crate) const BARRIERS: Table<Barrier> = &[
    ("barrier", Barrier::Workgroup),
    ("memoryBarrier", Barrier::Memory),
    ("groupMemoryBarrier", Barrier::GroupMemory),
    ("memoryBarrierShared", Barrier::Shared),
    ("memoryBarrierBuffer", Barrier::Buffer),
    ("memoryBarrierImage", Barrier::Image),
    ("memoryBarrierAtomicCounter", Barrier::Counter),
];

/// What follows `atomic`, `imageAtomic` or `atomicCounter`.
pub(crate) const ATOMICS: Table<AtomicOp> = &[
    ("Add", AtomicOp::Add),
    ("Min", AtomicOp::Min),
    ("Max", AtomicOp::Max),
    ("And", AtomicOp::And),
    ("Or", AtomicOp::Or),
    ("Xor", AtomicOp::Xor),
    ("Exchange", AtomicOp::Exchange),
    ("CompSwap", AtomicOp::CompareExchange),
];

/// The extensions that give floats an atomic.
pub(crate) fn float_atomic_extensions(op: AtomicOp) -> &'static [&'static str] {
    const ALL: &[&str] = &[
        "GL_NV_shader_atomic_float",
        "GL_EXT_shader_atomic_float",
        "GL_INTEL_shader_atomic_float_minmax",
        "GL_EXT_shader_atomic_float2",
    ];
    match op {
        AtomicOp::Add => &ALL[..2],
        AtomicOp::Min | AtomicOp::Max => &ALL[2..],
        AtomicOp::Exchange => ALL,
        _ => &[],
    }
}

const fn filter(projective: bool, level: Level, offset: bool) -> TextureOp {
    TextureOp::Filter { projective, level, offset }
}

/// An image's number of samples, which a sampler has under the first name for it.
pub(crate) const IMAGE_SAMPLES: &str = "imageSamples";

pub(crate) const TEXTURE_FUNCTIONS: Table<TextureOp> = &[
    ("textureSize", TextureOp::Size),
    ("textureQueryLevels", TextureOp::Levels),
    ("textureSamples", TextureOp::Samples),
    (IMAGE_SAMPLES, TextureOp::Samples),
    ("texelFetch", TextureOp::Fetch { offset: false }),
    ("texelFetchOffset", TextureOp::Fetch { offset: true }),
    ("textureGather", TextureOp::Gather(Offsets::None)),
    ("textureGatherOffset", TextureOp::Gather(Offsets::One)),
    ("textureGatherOffsets", TextureOp::Gather(Offsets::Four)),
    ("texture", filter(false, Level::Base, false)),
    ("textureOffset", filter(false, Level::Base, true)),
    ("textureLod", filter(false, Level::Exact, false)),
    ("textureLodOffset", filter(false, Level::Exact, true)),
    ("textureGrad", filter(false, Level::Gradients, false)),
    ("textureGradOffset", filter(false, Level::Gradients, true)),
    ("textureProj", filter(true, Level::Base, false)),
    ("textureProjOffset", filter(true, Level::Base, true)),
    ("textureProjLod", filter(true, Level::Exact, false)),
    ("textureProjLodOffset", filter(true, Level::Exact, true)),
    ("textureProjGrad", filter(true, Level::Gradients, false)),
    ("textureProjGradOffset", filter(true, Level::Gradients, true)),
];

pub(crate) const SUBGROUP_BASIC: &str = "GL_KHR_shader_subgroup_basic";
pub(crate) const GROUP_VOTE: &str = "GL_ARB_shader_group_vote";

/// A device operation as GLSL has it: a variable if its name starts with `gl_`, or else a function.
pub(crate) struct DeviceBuiltin {
    pub name: String,
    pub op: DeviceOp,
    pub extension: Option<&'static str>,
}

#[rustfmt::skip]
const DEVICE_NAMES: &[(Option<&str>, Table<DeviceOp>)] = {
    use DeviceOp::*;
    &[
        (None, &[("gl_MaxComputeWorkGroupCount", MaxGroupCount), ("gl_MaxComputeWorkGroupSize", MaxGroupSize)]),
        (Some(SUBGROUP_BASIC), &[
            ("gl_SubgroupSize", SubgroupSize), ("gl_NumSubgroups", SubgroupCount),
            ("gl_SubgroupID", SubgroupId), ("gl_SubgroupInvocationID", SubgroupIndex),
            ("subgroupElect", SubgroupElect), ("subgroupBarrier", SubgroupBarrier),
            ("subgroupMemoryBarrier", SubgroupFence), ("subgroupMemoryBarrierBuffer", SubgroupFenceBuffer),
            ("subgroupMemoryBarrierShared", SubgroupFenceShared), ("subgroupMemoryBarrierImage", SubgroupFenceImage),
        ]),
        (Some("GL_KHR_shader_subgroup_vote"), &[
            ("subgroupAll", SubgroupAll), ("subgroupAny", SubgroupAny), ("subgroupAllEqual", SubgroupAllEqual),
        ]),
        (Some("GL_KHR_shader_subgroup_ballot"), &[
            ("gl_SubgroupEqMask", SubgroupMaskEq), ("gl_SubgroupGeMask", SubgroupMaskGe),
            ("gl_SubgroupGtMask", SubgroupMaskGt), ("gl_SubgroupLeMask", SubgroupMaskLe),
            ("gl_SubgroupLtMask", SubgroupMaskLt),
            ("subgroupBroadcast", SubgroupBroadcast), ("subgroupBroadcastFirst", SubgroupBroadcastFirst),
            ("subgroupBallot", SubgroupBallot), ("subgroupInverseBallot", BallotOwnBit),
            ("subgroupBallotBitExtract", BallotBit), ("subgroupBallotBitCount", BallotCount),
            ("subgroupBallotInclusiveBitCount", BallotInclusiveCount),
            ("subgroupBallotExclusiveBitCount", BallotExclusiveCount),
            ("subgroupBallotFindLSB", BallotLowest), ("subgroupBallotFindMSB", BallotHighest),
        ]),
        (Some("GL_KHR_shader_subgroup_shuffle"), &[
            ("subgroupShuffle", SubgroupShuffle), ("subgroupShuffleXor", SubgroupShuffleXor),
        ]),
        (Some("GL_KHR_shader_subgroup_shuffle_relative"), &[
            ("subgroupShuffleUp", SubgroupShuffleUp), ("subgroupShuffleDown", SubgroupShuffleDown),
        ]),
        (Some("GL_KHR_shader_subgroup_rotate"), &[
            ("subgroupRotate", SubgroupRotate), ("subgroupClusteredRotate", SubgroupClusteredRotate),
        ]),
        (Some("GL_KHR_shader_subgroup_quad"), &[
            ("subgroupQuadBroadcast", QuadBroadcast), ("subgroupQuadSwapHorizontal", QuadSwapX),
            ("subgroupQuadSwapVertical", QuadSwapY), ("subgroupQuadSwapDiagonal", QuadSwapDiagonal),
        ]),
        (Some(GROUP_VOTE), &[
            ("allInvocations", VoteAll), ("anyInvocation", VoteAny), ("allInvocationsEqual", VoteEqual),
        ]),
        (Some("GL_ARB_shader_clock"), &[("clock2x32ARB", Clock)]),
        (Some("GL_EXT_shader_realtime_clock"), &[("clockRealtime2x32EXT", DeviceClock)]),
    ]
};

/// Every device operation that is not foreign.
pub(crate) static DEVICE_BUILTINS: LazyLock<Vec<DeviceBuiltin>> = LazyLock::new(|| {
    let listed = DEVICE_NAMES.iter().flat_map(|&(extension, names)| {
        names.iter().cloned().map(move |(name, op)| DeviceBuiltin {
            name: name.into(),
            op,
            extension,
        })
    });
    let combines = DeviceOp::all().filter_map(|op| {
        let DeviceOp::SubgroupCombine(scan, combiner) = op else { return None };
        let (kind, extension) = match scan {
            Scan::Reduce => ("", "GL_KHR_shader_subgroup_arithmetic"),
            Scan::Inclusive => ("Inclusive", "GL_KHR_shader_subgroup_arithmetic"),
            Scan::Exclusive => ("Exclusive", "GL_KHR_shader_subgroup_arithmetic"),
            Scan::Clustered => ("Clustered", "GL_KHR_shader_subgroup_clustered"),
        };
        let (initial, rest) = combiner.name().split_at(1);
        let name = format!("subgroup{kind}{}{rest}", initial.to_uppercase());
        Some(DeviceBuiltin { name, op, extension: Some(extension) })
    });
    listed.chain(combines).collect()
});

impl DeviceBuiltin {
    pub fn named(name: &str) -> Option<&'static Self> {
        DEVICE_BUILTINS.iter().find(|builtin| builtin.name == name)
    }

    pub fn of(op: &DeviceOp) -> Option<&'static Self> {
        DEVICE_BUILTINS.iter().find(|builtin| builtin.op == *op)
    }
}

#[cfg(test)]
mod tests {
    use kerneline_ir::ImageFormat;

    use super::*;
    use crate::dialect::{format_name, image_format, meaning, spelling};

    #[test]
    fn every_operation_and_format_has_a_name_of_its_own() {
        for op in DeviceOp::all() {
            let name = &DeviceBuiltin::of(&op).unwrap().name;
            assert_eq!(DeviceBuiltin::named(name).unwrap().op, op);
        }
        for op in TextureOp::all() {
            let name = spelling(TEXTURE_FUNCTIONS, op).unwrap();
            assert_eq!(meaning(TEXTURE_FUNCTIONS, name), Some(op));
        }
        for format in ImageFormat::all() {
            assert_eq!(image_format(&format_name(format)), Some(format));
            assert_eq!(ImageFormat::named(&format.to_string()), Some(format));
        }
        let names = ["rg16_snorm", "r11f_g11f_b10f", "rgb10_a2ui"];
        let formats = names.map(|name| image_format(name).unwrap().to_string());
        assert_eq!(formats, ["rg16snorm", "rg11b10ufloat", "rgb10a2uint"]);
    }
}
