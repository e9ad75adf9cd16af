//! The names that some version of GLSL keeps for itself.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

/// Keywords and reserved words, but for the families of types that [`is_type`] knows.
const KEYWORDS: &str = "\
    active asm atomic_uint attribute bool break buffer case cast centroid class coherent common \
    const continue default discard do double else enum extern external false filter fixed flat \
    float float16_t float32_t float64_t for goto half highp if in inline inout input int int8_t \
    int16_t int32_t int64_t interface invariant layout long lowp main mediump namespace noinline \
    noperspective out output packed partition patch precise precision public readonly resource \
    restrict return row_major sample sampler samplerShadow shared short sizeof smooth static struct \
    subroutine superp switch template this true typedef uint uint8_t uint16_t uint32_t uint64_t \
    uniform union unsigned using varying void volatile while writeonly coopmat devicecoherent \
    nonprivate nonuniformEXT queuefamilycoherent shadercallcoherent subgroupcoherent workgroupcoherent";

/// Built-in functions, but for the families that [`is_function`] knows by their start.
const FUNCTIONS: &str = "\
    abs acos acosh all allInvocations allInvocationsEqual any anyInvocation asin asinh atan atanh \
    barrier bitCount bitfieldExtract bitfieldInsert bitfieldReverse ceil clamp cos cosh cross \
    degrees determinant distance dot equal exp exp2 faceforward findLSB findMSB floatBitsToInt \
    floatBitsToUint floor fma fract frexp greaterThan greaterThanEqual groupMemoryBarrier \
    imageLoad imageSamples imageSize imageStore imulExtended intBitsToFloat inverse inversesqrt \
    isinf isnan ldexp length lessThan lessThanEqual log log2 matrixCompMult max min mix mod modf \
    noise1 noise2 noise3 noise4 normalize not notEqual outerProduct packDouble2x32 packHalf2x16 \
    packSnorm2x16 packSnorm4x8 packUnorm2x16 packUnorm4x8 pow radians reflect refract round \
    roundEven sign sin sinh smoothstep sqrt step tan tanh texelFetch texelFetchOffset texture \
    textureOffset textureSamples textureSize transpose trunc uaddCarry uintBitsToFloat \
    umulExtended unpackDouble2x32 unpackHalf2x16 unpackSnorm2x16 unpackSnorm4x8 unpackUnorm2x16 \
    unpackUnorm4x8 usubBorrow atomicAdd atomicAnd atomicCompSwap atomicExchange atomicMax \
    atomicMin atomicOr atomicXor";

const FUNCTION_FAMILIES: [&str; 8] = [
    "atomicCounter",
    "imageAtomic",
    "memoryBarrier",
    "textureGather",
    "textureGrad",
    "textureLod",
    "textureProj",
    "textureQuery",
];

/// The longest name that GLSL ES allows.
const MAX_LENGTH: usize = 1024;

/// Whether every version of GLSL takes this as the name of a member.
pub(super) fn is_identifier(name: &str) -> bool {
    static WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| KEYWORDS.split(' ').collect());
    let is_well_formed = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_well_formed
        && name.len() <= MAX_LENGTH
        && !(name.starts_with("gl_") || name.starts_with("GL_") || name.contains("__"))
        && !WORDS.contains(name)
        && !is_type(name)
}

/// Whether a variable of this name would hide a built-in function.
pub(super) fn is_function(name: &str) -> bool {
    static WORDS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| FUNCTIONS.split(' ').collect());
    WORDS.contains(name) || FUNCTION_FAMILIES.iter().any(|start| name.starts_with(start))
}

fn is_type(name: &str) -> bool {
    let is_size = |text: &str| matches!(text, "2" | "3" | "4");
    // The scalar is a letter and perhaps a width, as in `i16vec2`.
    let after_scalar = name.strip_prefix(['b', 'd', 'f', 'h', 'i', 'u']).unwrap_or(name);
    let starts = [name, after_scalar.trim_start_matches(|c: char| c.is_ascii_digit())];
    let is_shape = |shape: &str| {
        let suffixes = ["Shadow", "Array", "MS", "Rect"];
        let dim = suffixes.iter().fold(shape, |rest, end| rest.strip_suffix(end).unwrap_or(rest));
        matches!(dim, "1D" | "2D" | "3D" | "Cube" | "Buffer" | "ExternalOES")
    };
    let has = |stem: &str, is_end: &dyn Fn(&str) -> bool| {
        starts.iter().any(|start| start.strip_prefix(stem).is_some_and(is_end))
    };
    has("vec", &is_size)
        || has("mat", &|end| end.splitn(2, 'x').all(is_size))
        || ["sampler", "image", "texture"].iter().any(|stem| has(stem, &is_shape))
        || has("subpassInput", &|end| matches!(end, "" | "MS"))
}

/// The nearest name that has only the characters and the start that GLSL allows. It may be a keyword.
pub(super) fn tidy(name: &str) -> String {
    let mut tidied = String::with_capacity(name.len());
    for word in name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        tidied.extend([word, "_"]);
    }
    let is_reserved = tidied.starts_with("gl_") || tidied.starts_with("GL_");
    tidied.truncate(64);
    tidied.truncate(tidied.trim_end_matches('_').len());
    if is_reserved || !tidied.starts_with(|c: char| c.is_ascii_alphabetic()) {
        tidied.insert(0, 'v');
    }
    tidied
}
