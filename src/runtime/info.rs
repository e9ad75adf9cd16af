//! What a device is, and what it allows.

use glow::HasContext;
use kerneline_passes::{Gpu, Limits};

use super::gl::Context;
use super::{Error, Result, TextureKind, TextureShape};
use crate::Version;

/// `GL_SUBGROUP_SIZE_KHR`, which glow lacks.
const SUBGROUP_SIZE: u32 = 0x9532;

/// The description of a [`Device`](super::Device).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The driver's name for the GPU.
    pub renderer: String,
    /// The GL version and the driver's own.
    pub driver: String,
    /// The newest GLSL that both the driver and Kerneline speak.
    pub glsl: Version,
    /// The cost model that suits it.
    pub gpu: Gpu,
    /// The limits that bind the compiler.
    pub limits: Limits,
    /// The invocations in a subgroup, if it has subgroup operations.
    pub subgroup_size: Option<u32>,
    /// The most workgroups of one dispatch along x, y and z.
    pub max_groups: [u32; 3],
    /// The size of the largest storage buffer that a shader can address.
    pub max_buffer_bytes: u64,
    /// The number of storage buffer bindings.
    pub storage_bindings: u32,
    /// Whether textures of 32-bit floats can be filtered linearly.
    pub filters_f32: bool,
    /// Whether textures can have normalized channels of 16 bits.
    pub has_norm16: bool,
    /// The longest side of a plane and of a volume, and the most layers.
    texture_limits: [u32; 3],
}

impl DeviceInfo {
    pub(super) fn query(context: &Context) -> Result<Self> {
        let gl = context.enter()?;
        let (renderer, driver) = (gl.text(glow::RENDERER), gl.text(glow::VERSION));
        let version = context.glow().version();
        let number = match (version.is_embedded, version.major * 10 + version.minor) {
            (true, 31) => 310,
            (true, 32..) => 320,
            (false, 43 | 44) => 430,
            (false, 45..) => 450,
            _ => return Err(Error::NoDriver(format!("{driver} has no compute shaders"))),
        };
        let limit = |name| u32::try_from(gl.limit(name)).unwrap_or(u32::MAX);
        let storage_bindings = limit(glow::MAX_SHADER_STORAGE_BUFFER_BINDINGS);
        let mut limits = Limits::default();
        limits.invocations = limit(glow::MAX_COMPUTE_WORK_GROUP_INVOCATIONS);
        limits.workgroup = gl.limit_by_axis(glow::MAX_COMPUTE_WORK_GROUP_SIZE);
        limits.shared_bytes = limit(glow::MAX_COMPUTE_SHARED_MEMORY_SIZE);
        limits.storage_blocks =
            limit(glow::MAX_COMPUTE_SHADER_STORAGE_BLOCKS).min(storage_bindings);
        // Desktop GL needs neither extension.
        let has = |name: &str| {
            !version.is_embedded || context.glow().supported_extensions().contains(name)
        };
        let sides =
            [glow::MAX_TEXTURE_SIZE, glow::MAX_3D_TEXTURE_SIZE, glow::MAX_ARRAY_TEXTURE_LAYERS];
        Ok(Self {
            gpu: family(&format!("{} {renderer}", gl.text(glow::VENDOR))),
            renderer,
            driver,
            glsl: Version { number, es: version.is_embedded },
            limits,
            subgroup_size: (context
                .glow()
                .supported_extensions()
                .contains("GL_KHR_shader_subgroup"))
            .then(|| limit(SUBGROUP_SIZE)),
            max_groups: gl.limit_by_axis(glow::MAX_COMPUTE_WORK_GROUP_COUNT),
            // GL's offsets, as glow passes them, are `i32`.
            max_buffer_bytes: gl.limit(glow::MAX_SHADER_STORAGE_BLOCK_SIZE).min(i32::MAX as u64),
            storage_bindings,
            filters_f32: has("GL_OES_texture_float_linear"),
            has_norm16: has("GL_EXT_texture_norm16"),
            texture_limits: sides.map(limit),
        })
    }

    /// The most texels along each coordinate of a texture.
    pub fn largest_texture(&self, kind: TextureKind) -> TextureShape {
        let [plane, volume, layers] = self.texture_limits;
        match kind {
            TextureKind::D2 => TextureShape::d2(plane, plane),
            TextureKind::D3 => TextureShape::d3(volume, volume, volume),
            TextureKind::D2Array => TextureShape::d2_array(plane, plane, layers),
        }
    }

    /// Whether the "GPU" is the CPU.
    pub fn is_software(&self) -> bool {
        let renderer = self.renderer.to_lowercase();
        ["llvmpipe", "softpipe", "swiftshader"].iter().any(|name| renderer.contains(name))
    }
}

fn family(vendor_and_renderer: &str) -> Gpu {
    let text = vendor_and_renderer.to_lowercase();
    let families = [
        ("llvmpipe", Gpu::Llvmpipe),
        ("nvidia", Gpu::Nvidia),
        ("adreno", Gpu::Adreno),
        ("freedreno", Gpu::Adreno),
        ("mali", Gpu::Mali),
    ];
    families.iter().find(|(word, _)| text.contains(word)).map_or(Gpu::Generic, |&(_, gpu)| gpu)
}
