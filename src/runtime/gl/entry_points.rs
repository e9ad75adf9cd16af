//! The GL functions that glow lacks, or calls in a way that hides a failure.

use std::ffi::{CStr, c_char};

use glow::HasContext;

use super::egl;

type ResourceProperties =
    unsafe extern "system" fn(u32, u32, u32, i32, *const u32, i32, *mut i32, *mut i32);

/// Each is missing where the driver lacks it, or the application's context is not EGL's.
#[derive(Default)]
pub(super) struct EntryPoints {
    pub reset_status: Option<unsafe extern "system" fn() -> u32>,
    pub unmap_buffer: Option<unsafe extern "system" fn(u32) -> u8>,
    pub resource_index: Option<unsafe extern "system" fn(u32, u32, *const c_char) -> u32>,
    /// glow's form of it always asks for no values.
    pub resource_properties: Option<ResourceProperties>,
}

impl EntryPoints {
    /// For the current context.
    pub(super) fn load(gl: &glow::Context) -> Self {
        if !egl::is_in_use() {
            return Self::default();
        }
        // EGL gives an address for any name, so only versions and extensions tell what exists.
        let (version, has) = (gl.version(), |name: &str| gl.supported_extensions().contains(name));
        let is_core =
            (version.major, version.minor) >= if version.is_embedded { (3, 2) } else { (4, 5) };
        let names = [
            (is_core, c"glGetGraphicsResetStatus"),
            (has("GL_KHR_robustness") && version.is_embedded, c"glGetGraphicsResetStatusKHR"),
            (has("GL_KHR_robustness"), c"glGetGraphicsResetStatus"),
            (has("GL_EXT_robustness"), c"glGetGraphicsResetStatusEXT"),
            (has("GL_ARB_robustness"), c"glGetGraphicsResetStatusARB"),
        ];
        let name = names.into_iter().find(|&(exists, _)| exists);
        let reset_status = name.map_or(std::ptr::null(), |(_, name)| egl::function(name));
        // SAFETY: these are GL's signatures, and null is `None`.
        #[allow(clippy::missing_transmute_annotations)]
        unsafe {
            Self {
                reset_status: std::mem::transmute(reset_status),
                unmap_buffer: std::mem::transmute(egl::function(c"glUnmapBuffer")),
                resource_index: std::mem::transmute(egl::function(c"glGetProgramResourceIndex")),
                resource_properties: std::mem::transmute(egl::function(c"glGetProgramResourceiv")),
            }
        }
    }
}

/// Whether the current context names itself and a version from 3.0 on. glow panics on others.
pub(super) fn describes_itself() -> bool {
    // SAFETY: this is GL's signature, and the result is null or a C string.
    let text = |name| unsafe {
        let get: Option<unsafe extern "system" fn(u32) -> *const c_char> =
            std::mem::transmute(egl::function(c"glGetString"));
        CStr::from_ptr(Some(get?(name)).filter(|text| !text.is_null())?).to_str().ok()
    };
    let number = text(glow::VERSION).map(|it| it.trim_start_matches("OpenGL ES ").as_bytes());
    matches!(
        number,
        Some([b'3'..=b'9', b'.', b'0'..=b'9'] | [b'3'..=b'9', b'.', b'0'..=b'9', b' ' | b'.', ..])
    ) && text(glow::VENDOR).and(text(glow::RENDERER)).is_some()
}
