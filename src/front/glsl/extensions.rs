//! What the front end knows of extensions, and the language that a shader has chosen with them.

use kerneline_ir::Scalar;

use crate::dialect::{
    BUFFER_REFERENCE, COOPERATIVE_MATRIX, MEMORY_SCOPES, arithmetic_extensions, is_sized,
    storage_extension,
};
use crate::{Extension, Version};

const EXPLICIT_TYPES: &str = "GL_EXT_shader_explicit_arithmetic_types";

/// Extensions that change only the source's form, and so have no place in the output.
const CONSUMED: &[&str] = &[
    "GL_ARB_shading_language_include",
    "GL_EXT_control_flow_attributes",
    "GL_EXT_control_flow_attributes2",
    "GL_GOOGLE_cpp_style_line_directive",
    "GL_GOOGLE_include_directive",
];

/// Extensions that became part of desktop GLSL, with the version.
const DESKTOP_CORE: &[(&str, u16)] = &[
    ("GL_ARB_texture_rectangle", 140),
    ("GL_ARB_uniform_buffer_object", 140),
    ("GL_ARB_texture_multisample", 150),
    ("GL_ARB_explicit_attrib_location", 330),
    ("GL_ARB_shader_bit_encoding", 330),
    ("GL_ARB_gpu_shader5", 400),
    ("GL_ARB_gpu_shader_fp64", 400),
    ("GL_ARB_texture_cube_map_array", 400),
    ("GL_ARB_texture_gather", 400),
    ("GL_ARB_separate_shader_objects", 410),
    ("GL_ARB_shader_atomic_counters", 420),
    ("GL_ARB_shader_image_load_store", 420),
    ("GL_ARB_shading_language_420pack", 420),
    ("GL_ARB_shading_language_packing", 420),
    ("GL_ARB_arrays_of_arrays", 430),
    ("GL_ARB_compute_shader", 430),
    ("GL_ARB_explicit_uniform_location", 430),
    ("GL_ARB_shader_image_size", 430),
    ("GL_ARB_shader_storage_buffer_object", 430),
    ("GL_ARB_texture_query_levels", 430),
    ("GL_ARB_enhanced_layouts", 440),
    ("GL_ARB_shader_texture_image_samples", 450),
    ("GL_ARB_shader_atomic_counter_ops", 460),
    ("GL_ARB_shader_group_vote", 460),
];

/// Extensions that became part of ES 3.20.
const ES_CORE: &[&str] = &[
    "GL_EXT_gpu_shader5",
    "GL_EXT_texture_buffer",
    "GL_EXT_texture_cube_map_array",
    "GL_OES_gpu_shader5",
    "GL_OES_shader_image_atomic",
    "GL_OES_texture_buffer",
    "GL_OES_texture_cube_map_array",
    "GL_OES_texture_storage_multisample_2d_array",
];

/// Other extensions of which everything is either read or reported as unsupported.
const UNDERSTOOD: &[&str] = &[
    "GL_AMD_shader_trinary_minmax",
    "GL_EXT_shader_group_vote",
    "GL_EXT_shader_image_load_formatted",
    "GL_EXT_shader_implicit_conversions",
    "GL_EXT_shader_integer_mix",
    "GL_EXT_shader_non_constant_global_initializers",
    "GL_KHR_shader_subgroup_arithmetic",
    "GL_KHR_shader_subgroup_ballot",
    "GL_KHR_shader_subgroup_basic",
    "GL_KHR_shader_subgroup_clustered",
    "GL_KHR_shader_subgroup_quad",
    "GL_KHR_shader_subgroup_rotate",
    "GL_KHR_shader_subgroup_shuffle",
    "GL_KHR_shader_subgroup_shuffle_relative",
    "GL_KHR_shader_subgroup_vote",
    "GL_NV_image_formats",
    "GL_NV_shader_atomic_float",
    "GL_NV_shader_subgroup_partitioned",
    "GL_OES_EGL_image_external_essl3",
];

/// A version of GLSL with the extensions that a shader enables.
pub(super) struct Language {
    pub version: Version,
    pub extensions: Vec<Extension>,
    /// Whether the shader is for Vulkan, which has other words and other defaults.
    pub is_vulkan: bool,
    /// The pragmas that choose how it becomes SPIR-V.
    pub pragmas: Vec<String>,
}

impl Language {
    /// Records an `#extension` directive that doesn't disable.
    pub(super) fn enable(&mut self, name: &str, required: bool) {
        match self.extensions.iter_mut().find(|extension| extension.name == name) {
            Some(extension) => extension.required |= required,
            None if CONSUMED.contains(&name) => {}
            None => self.extensions.push(Extension { name: name.to_owned(), required }),
        }
    }

    /// Whether the shader may use what an extension adds.
    pub(super) fn offers(&self, name: &str) -> bool {
        // Every subgroup extension brings the basic one.
        let implied = |own: &str| match name {
            "GL_KHR_shader_subgroup_basic" => own.contains("_shader_subgroup_"),
            BUFFER_REFERENCE => own.starts_with(name),
            COOPERATIVE_MATRIX => own == "GL_NV_cooperative_matrix2",
            MEMORY_SCOPES => own.contains("_cooperative_matrix"),
            _ => false,
        };
        self.extensions.iter().any(|own| own.name == name || implied(&own.name))
            || self.includes(name)
    }

    /// Whether types such as `uint8_t` and `int32_t` are built in.
    pub(super) fn has_sized_types(&self) -> bool {
        self.extensions.iter().any(|own| own.name.starts_with(EXPLICIT_TYPES))
            || Scalar::NUMBERS
                .into_iter()
                .filter(|&it| is_sized(it))
                .any(|it| self.computes_with(it) || self.offers(storage_extension(it)))
    }

    /// Whether the shader may do more with such numbers than load, store and convert them.
    pub(super) fn computes_with(&self, scalar: Scalar) -> bool {
        !is_sized(scalar) || arithmetic_extensions(scalar).iter().any(|name| self.offers(name))
    }

    pub(super) fn converts_implicitly(&self) -> bool {
        !self.version.es
            || self.extensions.iter().any(|own| own.name.starts_with(EXPLICIT_TYPES))
            || self.offers("GL_EXT_shader_implicit_conversions")
    }

    /// Whether the version includes what an extension adds.
    fn includes(&self, name: &str) -> bool {
        let Version { number, es } = self.version;
        match es {
            true => number >= 320 && ES_CORE.contains(&name),
            false => DESKTOP_CORE.iter().any(|&(core, since)| core == name && number >= since),
        }
    }

    pub(super) fn has_compute(&self) -> bool {
        match self.version {
            Version { es: true, number } => number >= 310,
            _ => self.offers("GL_ARB_compute_shader"),
        }
    }

    /// An enabled extension that may make valid what looks like an error.
    pub(super) fn unfamiliar_extension(&self) -> Option<&str> {
        let is_familiar = |name: &&str| {
            UNDERSTOOD.contains(name)
                || ES_CORE.contains(name)
                || DESKTOP_CORE.iter().any(|(core, _)| core == name)
        };
        self.extensions.iter().map(|extension| &*extension.name).find(|name| !is_familiar(name))
    }
}

/// Whether the front end itself provides an extension.
pub(super) fn is_consumed(name: &str) -> bool {
    CONSUMED.contains(&name)
}

/// Whether a driver decides if a macro is defined: that of a profile, or `GL_VENDOR_name` for an extension.
pub(super) fn is_drivers_macro(name: &str) -> bool {
    let parts = name.strip_prefix("GL_").and_then(|rest| rest.split_once('_'));
    parts.is_some_and(|(vendor, rest)| match rest {
        "profile" => matches!(vendor, "compatibility" | "es"),
        _ => {
            vendor.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
                && rest.bytes().any(|byte| byte.is_ascii_lowercase())
        }
    })
}
