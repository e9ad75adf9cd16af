//! What Vulkan GLSL adds: numbers of other widths, scopes, hints, and the extensions that bring them.

use kerneline_ir::{Hint, Scalar, Scope, Type};

use super::Table;

/// A set of the small types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Widths {
    pub f16: bool,
    pub int8: bool,
    pub int16: bool,
}

impl Widths {
    pub const ALL: Self = Self { f16: true, int8: true, int16: true };

    /// The small types that pass a test.
    pub fn matching(test: impl Fn(Scalar) -> bool) -> Self {
        Self {
            f16: test(Scalar::F16),
            int8: test(Scalar::I8) || test(Scalar::U8),
            int16: test(Scalar::I16) || test(Scalar::U16),
        }
    }

    /// Whether a scalar is one of them, or is not small.
    pub fn has(self, scalar: Scalar) -> bool {
        match scalar {
            Scalar::F16 => self.f16,
            Scalar::I8 | Scalar::U8 => self.int8,
            Scalar::I16 | Scalar::U16 => self.int16,
            _ => true,
        }
    }
}

/// Whether it is a number that only an extension has.
pub(crate) fn is_sized(scalar: Scalar) -> bool {
    scalar.is_small() || matches!(scalar, Scalar::I64 | Scalar::U64)
}

/// The extensions that let a shader compute with such a number, the usual one first.
pub(crate) fn arithmetic_extensions(scalar: Scalar) -> &'static [&'static str] {
    const ALL: &str = "GL_EXT_shader_explicit_arithmetic_types";
    match scalar {
        Scalar::F16 => &[
            "GL_EXT_shader_explicit_arithmetic_types_float16",
            ALL,
            "GL_AMD_gpu_shader_half_float",
        ],
        Scalar::I8 | Scalar::U8 => &["GL_EXT_shader_explicit_arithmetic_types_int8", ALL],
        Scalar::I16 | Scalar::U16 => {
            &["GL_EXT_shader_explicit_arithmetic_types_int16", ALL, "GL_AMD_gpu_shader_int16"]
        }
        Scalar::I64 | Scalar::U64 => &["GL_EXT_shader_explicit_arithmetic_types_int64", ALL, INT64],
        _ => &[],
    }
}

/// The extension that lets a block hold a small number.
pub(crate) fn storage_extension(scalar: Scalar) -> &'static str {
    if scalar.bits() == 8 { "GL_EXT_shader_8bit_storage" } else { "GL_EXT_shader_16bit_storage" }
}

pub(crate) const INT64: &str = "GL_ARB_gpu_shader_int64";
pub(crate) const SCALAR_LAYOUT: &str = "GL_EXT_scalar_block_layout";
pub(crate) const MEMORY_SCOPES: &str = "GL_KHR_memory_scope_semantics";
pub(crate) const COOPERATIVE_MATRIX: &str = "GL_KHR_cooperative_matrix";
pub(crate) const BUFFER_REFERENCE: &str = "GL_EXT_buffer_reference";
pub(crate) const NONUNIFORM: &str = "GL_EXT_nonuniform_qualifier";
pub(crate) const INTEGER_DOT: &str = "GL_EXT_integer_dot_product";
pub(crate) const SAMPLERLESS: &str = "GL_EXT_samplerless_texture_functions";

/// Whether an extension is one that shaders use only on their way to SPIR-V.
pub(crate) fn is_vulkan_extension(name: &str) -> bool {
    const FAMILIES: [&str; 13] = [
        "GL_EXT_shader_explicit_arithmetic_types",
        "GL_EXT_shader_16bit_storage",
        "GL_EXT_shader_8bit_storage",
        "GL_EXT_shader_subgroup_extended_types",
        "GL_EXT_shader_atomic_int64",
        "GL_EXT_spirv_intrinsics",
        SCALAR_LAYOUT,
        MEMORY_SCOPES,
        COOPERATIVE_MATRIX,
        BUFFER_REFERENCE,
        NONUNIFORM,
        INTEGER_DOT,
        SAMPLERLESS,
    ];
    FAMILIES.iter().any(|family| name.starts_with(family))
}

/// The names of the overrides that `local_size_x_id` and its like declare.
pub(crate) const WORKGROUP_SIZES: [&str; 3] =
    ["gl_WorkGroupSize.x", "gl_WorkGroupSize.y", "gl_WorkGroupSize.z"];

pub(crate) const HINTS: Table<Hint> = &[
    ("unroll", Hint::Unroll),
    ("dont_unroll", Hint::DontUnroll),
    ("loop", Hint::DontUnroll),
    ("flatten", Hint::Flatten),
    ("dont_flatten", Hint::DontFlatten),
    ("branch", Hint::DontFlatten),
];

/// The qualifiers that say among whom a memory is coherent.
pub(crate) const COHERENCES: Table<Scope> = &[
    ("devicecoherent", Scope::Device),
    ("queuefamilycoherent", Scope::QueueFamily),
    ("workgroupcoherent", Scope::Workgroup),
    ("subgroupcoherent", Scope::Subgroup),
    ("nonprivate", Scope::Invocation),
];

pub(crate) const SCOPES: Table<u32> = &[
    ("gl_ScopeDevice", 1),
    ("gl_ScopeWorkgroup", 2),
    ("gl_ScopeSubgroup", 3),
    ("gl_ScopeInvocation", 4),
    ("gl_ScopeQueueFamily", 5),
];

pub(crate) const STORAGE_SEMANTICS: Table<u32> = &[
    ("gl_StorageSemanticsNone", 0),
    ("gl_StorageSemanticsBuffer", 0x40),
    ("gl_StorageSemanticsShared", 0x100),
    ("gl_StorageSemanticsImage", 0x800),
    ("gl_StorageSemanticsOutput", 0x1000),
];

pub(crate) const SEMANTICS: Table<u32> = &[
    ("gl_SemanticsRelaxed", 0),
    ("gl_SemanticsAcquire", 0x2),
    ("gl_SemanticsRelease", 0x4),
    ("gl_SemanticsAcquireRelease", 0x8),
    ("gl_SemanticsMakeAvailable", 0x2000),
    ("gl_SemanticsMakeVisible", 0x4000),
    ("gl_SemanticsVolatile", 0x8000),
];

pub(crate) const MATRIX_ROLES: Table<u32> =
    &[("gl_MatrixUseA", 0), ("gl_MatrixUseB", 1), ("gl_MatrixUseAccumulator", 2)];

pub(crate) const MATRIX_LAYOUTS: Table<u32> =
    &[("gl_CooperativeMatrixLayoutRowMajor", 0), ("gl_CooperativeMatrixLayoutColumnMajor", 1)];

/// The operand of `coopMatMulAdd` that makes it saturate.
pub(crate) const SATURATING: (&str, u32) = ("gl_MatrixOperandsSaturatingAccumulation", 0x10);

/// The functions that put a vector's bits into one number and take them out again, with both types.
#[rustfmt::skip]
pub(crate) const REPACKINGS: &[(&str, &str, Type, Scalar)] = {
    const fn of(scalar: Scalar, rows: u8) -> Type { Type::vector(scalar, rows) }
    &[
        ("packFloat2x16", "unpackFloat2x16", of(Scalar::F16, 2), Scalar::U32),
        ("packUint2x32", "unpackUint2x32", of(Scalar::U32, 2), Scalar::U64),
        ("packInt2x32", "unpackInt2x32", of(Scalar::I32, 2), Scalar::I64),
        ("packUint2x16", "unpackUint2x16", of(Scalar::U16, 2), Scalar::U32),
        ("packInt2x16", "unpackInt2x16", of(Scalar::I16, 2), Scalar::I32),
        ("packUint4x16", "unpackUint4x16", of(Scalar::U16, 4), Scalar::U64),
        ("packInt4x16", "unpackInt4x16", of(Scalar::I16, 4), Scalar::I64),
        ("pack16", "unpack8", of(Scalar::U8, 2), Scalar::U16),
        ("pack16", "unpack8", of(Scalar::I8, 2), Scalar::I16),
        ("pack32", "unpack8", of(Scalar::U8, 4), Scalar::U32),
        ("pack32", "unpack8", of(Scalar::I8, 4), Scalar::I32),
        ("pack32", "unpack16", of(Scalar::U16, 2), Scalar::U32),
        ("pack32", "unpack16", of(Scalar::I16, 2), Scalar::I32),
        ("pack64", "unpack16", of(Scalar::U16, 4), Scalar::U64),
        ("pack64", "unpack16", of(Scalar::I16, 4), Scalar::I64),
        ("pack64", "unpack32", of(Scalar::U32, 2), Scalar::U64),
        ("pack64", "unpack32", of(Scalar::I32, 2), Scalar::I64),
    ]
};
