//! What each version of GLSL has, and the extension that gives it to an older one.

use std::collections::BTreeSet;

use kerneline_ir::{
    AtomicOp, Constant, DataType, Diagnostic, Dim, Encoding, ImageFormat, MemoryData, Offsets, Op,
    Scalar, Space, Span, TextureOp, TextureType,
};

use super::images::lacks_direction;
use super::spelling::has_bit_cast;
use crate::back::legalize::Support as SmallTypes;
use crate::dialect::{
    BUFFER_REFERENCE, COOPERATIVE_MATRIX, GROUP_VOTE, INT64, MEMORY_SCOPES, SUBGROUP_BASIC, Widths,
    arithmetic_extensions, float_atomic_extensions, format_name, is_sized, is_vulkan_extension,
    storage_extension,
};
use crate::{Dialect, Extension, Version, Vulkan};

/// Stands for a version that doesn't exist.
const NEVER: u16 = u16::MAX;

/// The first version that has a feature, and the extensions that add it, the usual one first.
type Support = (u16, &'static [&'static str]);

const NOWHERE: Support = (NEVER, &[]);
const ALWAYS: Support = (0, &[]);
const ES_SHADER5: Support = (320, &["GL_EXT_gpu_shader5", "GL_OES_gpu_shader5"]);
const SHADER5: Support = (400, &["GL_ARB_gpu_shader5"]);

/// Something that not every target has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Feature {
    /// What follows "has no" in an error.
    name: &'static str,
    desktop: Support,
    es: Support,
}

macro_rules! features {
    ($($feature:ident = $name:literal, $desktop:expr, $es:expr;)*) => {
        impl Feature {
            $(pub const $feature: Self = Self { name: $name, desktop: $desktop, es: $es };)*
            const ALL: &[Self] = &[$(Self::$feature),*];
        }
    };
}

features! {
    COMPUTE = "compute shaders", (430, &["GL_ARB_compute_shader"]), (310, &[]);
    STORAGE = "storage blocks", (430, &["GL_ARB_shader_storage_buffer_object"]), ALWAYS;
    BINDINGS = "stated bindings", (420, &["GL_ARB_shading_language_420pack"]), ALWAYS;
    LOCATIONS = "uniform locations", (430, &["GL_ARB_explicit_uniform_location"]), ALWAYS;
    NESTED_ARRAYS = "arrays of arrays", (430, &["GL_ARB_arrays_of_arrays"]), ALWAYS;
    OFFSETS = "stated offsets or alignments of members", (440, &["GL_ARB_enhanced_layouts"]), NOWHERE;
    INITIALIZERS = "initializers of uniforms", ALWAYS, NOWHERE;
    DOUBLES = "doubles", (400, &["GL_ARB_gpu_shader_fp64"]), NOWHERE;
    PRECISE = "`precise`", SHADER5, ES_SHADER5;
    FMA = "`fma`", SHADER5, ES_SHADER5;
    BIT_CASTS = "bit casts", (330, &["GL_ARB_shader_bit_encoding", "GL_ARB_gpu_shader5"]), ALWAYS;
    BIT_FUNCTIONS = "functions on bit fields or exponents", SHADER5, ALWAYS;
    PACKING = "packing functions", (420, &["GL_ARB_shading_language_packing"]), ALWAYS;
    OLD_PACKING = "packing functions", (400, &["GL_ARB_shading_language_packing", "GL_ARB_gpu_shader5"]), ALWAYS;
    INTEGER_MIX = "`mix` of integers", (450, &[]), ALWAYS;
    COUNTERS = "atomic counters", (420, &["GL_ARB_shader_atomic_counters"]), ALWAYS;
    COUNTER_OPERATIONS = "atomic counter operations beyond counting by one", (460, &["GL_ARB_shader_atomic_counter_ops"]), NOWHERE;
    DYNAMIC_BINDINGS = "variable indices into arrays of samplers or uniform blocks", SHADER5, ES_SHADER5;
    DYNAMIC_STORAGE = "variable indices into arrays of images or storage blocks", ALWAYS, NOWHERE;
    IMAGES = "images", (420, &["GL_ARB_shader_image_load_store"]), ALWAYS;
    IMAGE_SIZE = "`imageSize`", (430, &["GL_ARB_shader_image_size"]), ALWAYS;
    IMAGE_ATOMICS = "atomics on images", ALWAYS, (320, &["GL_OES_shader_image_atomic"]);
    IMAGE_FORMATS = "such image format", ALWAYS, (NEVER, &["GL_NV_image_formats"]);
    PLAIN_IMAGES = "images without a format", ALWAYS, NOWHERE;
    READ_WRITE_IMAGES = "images that are neither `readonly` nor `writeonly`, but for r32f, r32i and r32ui", ALWAYS, NOWHERE;
    MULTISAMPLED_IMAGES = "multisampled images", ALWAYS, NOWHERE;
    MULTISAMPLED = "multisampled textures", (150, &["GL_ARB_texture_multisample"]), ALWAYS;
    MULTISAMPLED_ARRAYS = "multisampled array textures", ALWAYS, (320, &["GL_OES_texture_storage_multisample_2d_array"]);
    LINES = "1D textures or images", ALWAYS, NOWHERE;
    RECTANGLES = "rectangle textures or images", ALWAYS, NOWHERE;
    BUFFER_TEXTURES = "buffer textures or images", ALWAYS, (320, &["GL_EXT_texture_buffer", "GL_OES_texture_buffer"]);
    CUBE_ARRAYS = "cube map arrays", (400, &["GL_ARB_texture_cube_map_array"]), (320, &["GL_EXT_texture_cube_map_array", "GL_OES_texture_cube_map_array"]);
    EXTERNAL = "external textures", NOWHERE, (NEVER, &["GL_OES_EGL_image_external_essl3"]);
    GATHER = "`textureGather`", (400, &["GL_ARB_texture_gather", "GL_ARB_gpu_shader5"]), ALWAYS;
    GATHER_OFFSETS = "gathering with several or variable offsets", SHADER5, ES_SHADER5;
    QUERY_LEVELS = "`textureQueryLevels`", (430, &["GL_ARB_texture_query_levels"]), NOWHERE;
    QUERY_SAMPLES = "`textureSamples` or `imageSamples`", (450, &["GL_ARB_shader_texture_image_samples"]), NOWHERE;
    VOTES = "votes among invocations", (460, &[]), NOWHERE;
    LONGS = "integers of 64 bits", (NEVER, &[INT64]), NOWHERE;
    UNKNOWN_FORMATS = "loads from images without a format", (NEVER, &["GL_EXT_shader_image_load_formatted"]), NOWHERE;
}

/// Extensions whose work is done once the input is read.
const PREPROCESSING: [&str; 4] = [
    "GL_GOOGLE_include_directive",
    "GL_GOOGLE_cpp_style_line_directive",
    "GL_ARB_shading_language_include",
    "GL_EXT_shader_implicit_conversions",
];

/// Whether GLSL ES has an image format without an extension.
fn is_es_format(format: ImageFormat) -> bool {
    match format.bits {
        [32, 0, 0, 0] | [32, 32, 32, 32] | [8, 8, 8, 8] => true,
        [16, 16, 16, 16] => !matches!(format.encoding, Encoding::Unorm | Encoding::Snorm),
        _ => false,
    }
}

/// The version to write, and what has been asked of it so far.
pub(super) struct Target<'a> {
    pub version: Version,
    pub vulkan: Option<Vulkan>,
    dialect: &'a Dialect,
    needed: Vec<&'static str>,
    /// The extensions of device operations, for an input that isn't GLSL.
    device_extensions: BTreeSet<&'static str>,
    /// Whether the code has a device operation, which any extension of the input's may provide.
    asks_device: bool,
    /// The first thing that it lacks.
    lack: Option<Diagnostic>,
}

impl<'a> Target<'a> {
    pub fn new(version: Version, vulkan: Option<Vulkan>, dialect: &'a Dialect) -> Self {
        let mut target = Self {
            version,
            vulkan,
            dialect,
            needed: Vec::new(),
            device_extensions: BTreeSet::new(),
            asks_device: false,
            lack: None,
        };
        target.require(Feature::COMPUTE, Span::NONE);
        target
    }

    /// Whether the input was written in this very version, and so proves what it has.
    pub fn is_native(&self) -> bool {
        self.dialect.version == Some(self.version)
            && self.dialect.is_vulkan == self.vulkan.is_some()
    }

    /// Whether that version is one of Vulkan GLSL.
    fn is_native_vulkan(&self) -> bool {
        self.is_native() && self.vulkan.is_some()
    }

    /// Whether the input was no GLSL, so that it may use what GLSL restricts.
    pub fn is_translation(&self) -> bool {
        self.dialect.version.is_none()
    }

    /// Whether the input has no name for what the reader has called so.
    pub fn is_invented(&self, name: &str) -> bool {
        self.dialect.spirv.as_ref().is_some_and(|input| input.invented_names.contains(name))
    }

    /// Whether the input is for Vulkan, as the output is, and so has asked for all the atomics that it uses.
    pub fn has_all_atomics(&self) -> bool {
        self.vulkan.is_some() && (self.dialect.spirv.is_some() || self.is_native())
    }

    /// GL has small types only where the input has enabled them for it.
    pub fn small_types(&self) -> SmallTypes {
        match self.vulkan.is_some() || self.is_native() {
            true => SmallTypes { computes: self.dialect.computes, stores: Widths::ALL },
            false => SmallTypes { computes: Widths::default(), stores: Widths::default() },
        }
    }

    /// Requires something that only Vulkan has, and the extension that brings it.
    pub fn require_vulkan(&mut self, what: &str, extension: &'static str, span: Span) {
        match self.vulkan {
            Some(_) => self.need(extension),
            None => self.lacks(&format!("{what} for GL"), span),
        }
    }

    /// Requires values of a type. Those that may only be stored need no more than their blocks do.
    pub fn require_scalar(&mut self, scalar: Scalar, span: Span) {
        match scalar {
            Scalar::F64 => self.require(Feature::DOUBLES, span),
            Scalar::Pointer(_) => self.require_vulkan("buffer references", BUFFER_REFERENCE, span),
            Scalar::Matrix(_) => [COOPERATIVE_MATRIX, MEMORY_SCOPES]
                .into_iter()
                .for_each(|it| self.require_vulkan("cooperative matrices", it, span)),
            _ if !is_sized(scalar) || !self.small_types().computes.has(scalar) => {}
            _ if self.is_native() && self.enabled(arithmetic_extensions(scalar)).is_some() => {
                self.needed.extend(
                    self.enabled(arithmetic_extensions(scalar))
                        .filter(|it| !self.needed.contains(it)),
                )
            }
            _ if self.vulkan.is_some() => self.need(arithmetic_extensions(scalar)[0]),
            _ => self.require(Feature::LONGS, span),
        }
    }

    /// Requires a block's member of a type.
    pub fn require_stored(&mut self, scalar: Scalar, span: Span) {
        self.require_scalar(scalar, span);
        let is_implied = self.is_native() && self.enabled(arithmetic_extensions(scalar)).is_some();
        if scalar.is_small() && !is_implied {
            self.need(storage_extension(scalar));
        }
    }

    /// Requires an extension that an operation needs for some types, unless the input shows that it doesn't.
    pub fn require_for_type(&mut self, what: &str, extension: &'static str, span: Span) {
        if !self.is_native() {
            self.require_vulkan(what, extension, span);
        }
    }

    /// Whether the default of a uniform is left to the host to set. GLSL input relies on the driver.
    pub fn leaves_defaults(&self) -> bool {
        self.vulkan.is_some()
            || (self.dialect.version.is_none() && !self.offers(Feature::INITIALIZERS))
    }

    /// Whether the input was GLSL of the same family, ES or desktop.
    pub fn is_akin(&self) -> bool {
        self.dialect.version.is_some_and(|own| own.es == self.version.es)
    }

    fn support(&self, feature: Feature) -> Support {
        if self.version.es { feature.es } else { feature.desktop }
    }

    fn enabled(&self, names: &[&'static str]) -> Option<&'static str> {
        let is_enabled = |name: &&str| self.dialect.extensions.iter().any(|own| own.name == *name);
        names.iter().copied().find(is_enabled)
    }

    pub fn is_core(&self, feature: Feature) -> bool {
        self.version.number >= self.support(feature).0
            || (self.is_native_vulkan() && feature != Feature::COMPUTE)
    }

    /// Whether using a feature asks nothing more of a device than the input did.
    pub fn offers(&self, feature: Feature) -> bool {
        self.is_core(feature) || self.enabled(self.support(feature).1).is_some()
    }

    pub fn require(&mut self, feature: Feature, span: Span) {
        if self.is_core(feature) {
            return;
        }
        let (core, extensions) = self.support(feature);
        // One vendor's extension is used only if the input chose it.
        let usual = extensions.first().copied().filter(|name| !name.starts_with("GL_NV_"));
        match self.enabled(extensions).or(usual) {
            Some(extension) => self.need(extension),
            None if core == NEVER => self.lacks(feature.name, span),
            None => self.lacks(&format!("{}, which came with version {core}", feature.name), span),
        }
    }

    fn need(&mut self, extension: &'static str) {
        if !self.needed.contains(&extension) {
            self.needed.push(extension);
        }
    }

    /// Records that the target has no `what`, unless something else was found first.
    pub fn lacks(&mut self, what: &str, span: Span) {
        let Version { number, es } = self.version;
        let family = if es { "GLSL ES" } else { "GLSL" };
        let message = || format!("{family} {}.{:02} has no {what}", number / 100, number % 100);
        // What the input's own language has, but we can't write, may still be passed through.
        let refusal =
            if self.is_native_vulkan() { Diagnostic::unsupported } else { Diagnostic::error };
        self.lack.get_or_insert_with(|| refusal(span, message()));
    }

    pub fn require_literal(&mut self, constant: &Constant, span: Span) {
        self.require_scalar(constant.ty().scalar, span);
        if let Scalar::Pointer(_) = constant.ty().scalar {
            self.need("GL_EXT_buffer_reference_uvec2");
        } else if constant.ty().scalar != Scalar::F64 && has_bit_cast(constant) {
            self.require(Feature::BIT_CASTS, span);
        }
    }

    pub fn require_operation(&mut self, op: Op, span: Span) {
        let feature = match op {
            Op::Fma => Feature::FMA,
            Op::IntDot | Op::IntDotSat | Op::PackedDot | Op::PackedDotSat => {
                return self.require_vulkan(
                    "saturating dot products",
                    crate::dialect::INTEGER_DOT,
                    span,
                );
            }
            Op::BitCount | Op::BitReverse | Op::FindLsb | Op::FindMsb | Op::MulHigh => {
                Feature::BIT_FUNCTIONS
            }
            Op::ExtractBits | Op::InsertBits => Feature::BIT_FUNCTIONS,
            Op::FrexpSignificand | Op::FrexpExponent | Op::Ldexp => Feature::BIT_FUNCTIONS,
            Op::PackUnorm2x16 | Op::PackUnorm4x8 | Op::PackSnorm4x8 => Feature::OLD_PACKING,
            Op::UnpackUnorm2x16 | Op::UnpackUnorm4x8 | Op::UnpackSnorm4x8 => Feature::OLD_PACKING,
            Op::PackSnorm2x16 | Op::PackHalf2x16 | Op::UnpackSnorm2x16 | Op::UnpackHalf2x16 => {
                Feature::PACKING
            }
            _ => return,
        };
        // `GL_ARB_gpu_shader_fp64` brings some of these for doubles, and the input shows that it did.
        let with_doubles =
            matches!(op, Op::Fma | Op::FrexpSignificand | Op::FrexpExponent | Op::Ldexp);
        if !(with_doubles && self.is_native() && !self.version.es) {
            self.require(feature, span);
        }
    }

    pub fn require_texture_op(&mut self, op: TextureOp, span: Span) {
        let feature = match op {
            TextureOp::Gather(Offsets::Four) => Feature::GATHER_OFFSETS,
            TextureOp::Gather(_) => Feature::GATHER,
            TextureOp::Levels => Feature::QUERY_LEVELS,
            TextureOp::Samples => Feature::QUERY_SAMPLES,
            TextureOp::Size | TextureOp::Fetch { .. } | TextureOp::Filter { .. } => return,
        };
        self.require(feature, span);
    }

    /// `extension` is the one that has the function or variable `name`, if that is known.
    pub fn require_device(&mut self, name: &str, extension: Option<&'static str>, span: Span) {
        self.asks_device = true;
        match extension {
            Some(GROUP_VOTE) => self.require(Feature::VOTES, span),
            _ if self.version.es && name.ends_with("ARB") => self.lacks(&format!("`{name}`"), span),
            // GLSL input has enabled what it uses.
            Some(extension) if self.dialect.version.is_none() => {
                self.device_extensions.insert(extension);
                self.device_extensions
                    .extend(extension.contains("subgroup").then_some(SUBGROUP_BASIC));
            }
            _ => {}
        }
    }

    pub fn require_dynamic_binding(&mut self, memory: &MemoryData, span: Span) {
        let is_storage = matches!(memory.space, Space::Buffer(_) | Space::Image);
        self.require(
            if is_storage { Feature::DYNAMIC_STORAGE } else { Feature::DYNAMIC_BINDINGS },
            span,
        );
    }

    /// The extension of the input's that has this atomic for floats.
    pub fn float_atomic_extension(&self, op: AtomicOp) -> Option<&'static str> {
        if self.has_all_atomics() && !self.is_native() {
            return float_atomic_extensions(op)
                .iter()
                .copied()
                .find(|it| it.starts_with("GL_EXT_"));
        }
        let suits = |name: &&str| {
            self.is_akin()
                && (self.is_native() || !name.starts_with("GL_EXT_") || !self.dialect.is_vulkan)
        };
        self.enabled(float_atomic_extensions(op)).filter(suits)
    }

    pub fn require_float_atomic(&mut self, memory: &MemoryData, op: AtomicOp, span: Span) {
        let is_standard = memory.space == Space::Image
            && op == AtomicOp::Exchange
            && (self.version.es || self.version.number >= 450);
        match self.float_atomic_extension(op) {
            _ if is_standard => {}
            Some(extension) => self.need(extension),
            None => self.lacks(&format!("such atomic for the floats of `{}`", memory.name), span),
        }
    }

    pub fn require_texture(&mut self, memory: &MemoryData, texture: &TextureType) {
        let is_image = matches!(memory.ty.peel_arrays().0, DataType::Image(_));
        let needs = [
            (is_image, Feature::IMAGES),
            (texture.dim == Dim::D1, Feature::LINES),
            (texture.dim == Dim::Rect, Feature::RECTANGLES),
            (texture.dim == Dim::Buffer, Feature::BUFFER_TEXTURES),
            (texture.dim == Dim::External, Feature::EXTERNAL),
            (texture.dim == Dim::Cube && texture.arrayed, Feature::CUBE_ARRAYS),
            (
                texture.multisampled,
                if is_image { Feature::MULTISAMPLED_IMAGES } else { Feature::MULTISAMPLED },
            ),
            (texture.multisampled && texture.arrayed, Feature::MULTISAMPLED_ARRAYS),
            (is_image && texture.format.is_none() && !self.is_native(), Feature::PLAIN_IMAGES),
            (lacks_direction(memory) && !self.is_native(), Feature::READ_WRITE_IMAGES),
        ];
        let rare = texture.format.filter(|&format| !is_es_format(format));
        if let Some(format) = rare.filter(|_| !self.offers(Feature::IMAGE_FORMATS)) {
            self.lacks(&format!("image format `{}`", format_name(format)), memory.span);
        }
        let needs = needs.into_iter().chain([(rare.is_some(), Feature::IMAGE_FORMATS)]);
        for (_, feature) in needs.filter(|need| need.0) {
            self.require(feature, memory.span);
        }
    }

    /// The extensions to enable: the input's first, in its order.
    ///
    /// # Errors
    /// The first thing that was required and that the target lacks.
    pub fn extensions(&self) -> Result<Vec<Extension>, Diagnostic> {
        self.lack.clone().map_or(Ok(()), Err)?;
        let mut extensions: Vec<Extension> = Vec::new();
        let kept = self.dialect.extensions.iter().filter(|own| self.keeps(&own.name)).cloned();
        let added = self.device_extensions.iter().chain(&self.needed);
        let added = added.map(|&name| Extension { name: name.into(), required: true });
        for extension in kept.chain(added) {
            if extensions.iter().all(|earlier| earlier.name != extension.name) {
                extensions.push(extension);
            }
        }
        Ok(extensions)
    }

    /// Whether an extension of the input's may still be needed.
    fn keeps(&self, name: &str) -> bool {
        let gives =
            |feature: &Feature| feature.es.1.contains(&name) || feature.desktop.1.contains(&name);
        let is_known = Feature::ALL.iter().any(gives)
            || float_atomic_extensions(AtomicOp::Exchange).contains(&name);
        let is_of_other_family =
            if self.version.es { name.starts_with("GL_ARB_") } else { name.starts_with("GL_OES_") };
        if self.is_native_vulkan() || (self.vulkan.is_none() && is_vulkan_extension(name)) {
            return self.is_native_vulkan();
        }
        // Before 4.30, extensions unlock more overloads and syntax than the table tells apart.
        let is_old = !self.is_core(Feature::COMPUTE);
        if PREPROCESSING.contains(&name) || (is_of_other_family && !self.is_native()) {
            return false;
        }
        self.needed.contains(&name) || is_old || (!is_known && (self.is_akin() || self.asks_device))
    }
}
