//! Headless contexts, through an EGL that is loaded at run time.
//!
//! This calls EGL's own functions. The wrappers of khronos-egl panic where a call fails and
//! `eglGetError` has no code for that, as with drivers that lack their device.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::{Mutex, OnceLock, PoisonError};

use khronos_egl::api::{EGL1_0, EGL1_2, EGL1_4};
use khronos_egl::{self as egl, EGLConfig, EGLContext, EGLDisplay, EGLSurface};
use libloading::Library;

use crate::runtime::{Api, Error, Result};

type Egl = egl::Dynamic<Library, egl::EGL1_4>;
type QueryDevices = unsafe extern "system" fn(egl::Int, *mut *mut c_void, *mut egl::Int) -> u32;
type GetPlatformDisplay =
    unsafe extern "system" fn(egl::Enum, *mut c_void, *const egl::Int) -> *mut c_void;

const PLATFORM_DEVICE_EXT: egl::Enum = 0x313F;
const RESET_NOTIFICATION_STRATEGY_EXT: egl::Int = 0x3138;
const MAX_DEVICES: usize = 64;

thread_local! {
    /// The context that we have left current only to spare the next call a switch.
    static IDLE: Cell<EGLContext> = const { Cell::new(null_mut()) };
}

fn library() -> Result<&'static Egl> {
    static LIBRARY: OnceLock<Option<Egl>> = OnceLock::new();
    // SAFETY: the system's libEGL implements the API that its name promises.
    let load = |name| unsafe { Egl::load_required(Library::new(name).ok()?).ok() };
    let loaded = LIBRARY.get_or_init(|| ["libEGL.so.1", "libEGL.so"].into_iter().find_map(load));
    loaded.as_ref().ok_or_else(|| Error::NoDriver("libEGL is not installed".into()))
}

/// The address of a function of EGL or GL, or null.
pub(super) fn function(name: &CStr) -> *const c_void {
    // SAFETY: the name is a C string.
    library().map_or(null(), |egl| unsafe { egl.eglGetProcAddress(name.as_ptr()) } as *const _)
}

/// Whether the thread's context is one of EGL's, so that [`function`] serves it.
pub(super) fn is_in_use() -> bool {
    // SAFETY: it takes no arguments.
    library().is_ok_and(|egl| !unsafe { egl.eglGetCurrentContext() }.is_null())
}

/// One display for each device. They are never terminated, since all threads share them.
pub(super) fn displays() -> Result<Vec<EGLDisplay>> {
    let egl = library()?;
    let mut displays = device_displays(egl).unwrap_or_default();
    if displays.is_empty() {
        // Android has no device enumeration, and a default display that needs no window.
        // SAFETY: the default display is always a valid argument.
        displays.push(unsafe { egl.eglGetDisplay(egl::DEFAULT_DISPLAY) });
    }
    Ok(displays)
}

fn device_displays(egl: &Egl) -> Option<Vec<EGLDisplay>> {
    let (mut devices, mut count) = ([null_mut(); MAX_DEVICES], 0);
    // SAFETY: these are the signatures that the extensions give, and `devices` has the stated room.
    unsafe {
        let extensions = egl.eglQueryString(egl::NO_DISPLAY, egl::EXTENSIONS);
        let extensions = (!extensions.is_null()).then(|| CStr::from_ptr(extensions))?;
        extensions.to_str().ok()?.split(' ').find(|&name| name == "EGL_EXT_platform_device")?;
        let query: Option<QueryDevices> = std::mem::transmute(function(c"eglQueryDevicesEXT"));
        let display_of: Option<GetPlatformDisplay> =
            std::mem::transmute(function(c"eglGetPlatformDisplayEXT"));
        let (query, display_of) = query.zip(display_of)?;
        query(MAX_DEVICES as egl::Int, devices.as_mut_ptr(), &mut count);
        let displays = (devices.iter().take(count.try_into().ok()?))
            .map(|&device| display_of(PLATFORM_DEVICE_EXT, device, null()));
        Some(displays.filter(|display| !display.is_null()).collect())
    }
}

/// The thread's API and context, which come back when this is dropped.
pub(in crate::runtime) struct Saved {
    egl: &'static Egl,
    api: egl::Enum,
    display: EGLDisplay,
    surfaces: [EGLSurface; 2],
    context: EGLContext,
    idle: EGLContext,
}

impl Saved {
    /// `None` without EGL.
    pub(in crate::runtime) fn new() -> Option<Self> {
        let egl = library().ok()?;
        // SAFETY: these take no pointers.
        unsafe {
            let api = egl.eglQueryAPI();
            bind_some_gl(egl);
            let (display, context) = (egl.eglGetCurrentDisplay(), egl.eglGetCurrentContext());
            let surfaces = [egl::DRAW, egl::READ].map(|kind| egl.eglGetCurrentSurface(kind));
            Some(Self { egl, api, display, surfaces, context, idle: IDLE.get() })
        }
    }
}

/// The current context is that of the bound API, and OpenGL shares its own with OpenGL ES.
fn bind_some_gl(egl: &Egl) {
    // SAFETY: these take no pointers.
    unsafe {
        if ![egl::OPENGL_API, egl::OPENGL_ES_API].contains(&egl.eglQueryAPI()) {
            egl.eglBindAPI(egl::OPENGL_ES_API);
        }
    }
}

impl Drop for Saved {
    fn drop(&mut self) {
        let (egl, [draw, read]) = (self.egl, self.surfaces);
        // SAFETY: EGL validates handles. A failure here leaves nothing else to try.
        unsafe {
            if egl.eglGetCurrentContext() != self.context {
                let is_none = self.context.is_null();
                let display = if is_none { egl.eglGetCurrentDisplay() } else { self.display };
                egl.eglMakeCurrent(display, draw, read, self.context);
            }
            egl.eglBindAPI(self.api);
        }
        IDLE.set(self.idle);
    }
}

/// An EGL context without a surface.
pub(super) struct Headless {
    egl: &'static Egl,
    display: EGLDisplay,
    context: EGLContext,
}

impl Headless {
    /// A context with compute shaders, if the display offers one. This changes the thread's API.
    pub(super) fn create(display: EGLDisplay, api: Api) -> Option<Self> {
        // Drivers' first initialization is not safe against itself.
        static CREATING: Mutex<()> = Mutex::new(());
        let _alone = CREATING.lock().unwrap_or_else(PoisonError::into_inner);

        let egl = library().ok()?;
        // SAFETY: EGL validates the display, and the version is optional.
        (unsafe { egl.eglInitialize(display, null_mut(), null_mut()) } == egl::TRUE)
            .then_some(())?;
        // A null configuration is `EGL_NO_CONFIG_KHR`, or else an error that EGL reports.
        Self::with_config(egl, display, api, null_mut())
            .or_else(|| Self::with_config(egl, display, api, choose_config(egl, display, api)?))
    }

    fn with_config(
        egl: &'static Egl,
        display: EGLDisplay,
        api: Api,
        config: EGLConfig,
    ) -> Option<Self> {
        let (binding, [major, minor], reset_strategy) = match api {
            Api::Es => (egl::OPENGL_ES_API, [3, 1], RESET_NOTIFICATION_STRATEGY_EXT),
            Api::Desktop => {
                (egl::OPENGL_API, [4, 3], egl::CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY)
            }
        };
        let version = [egl::CONTEXT_MAJOR_VERSION, major, egl::CONTEXT_MINOR_VERSION, minor];
        // Only a context that asks to be told of a reset reports that it is lost.
        let told = [&version[..], &[reset_strategy, egl::LOSE_CONTEXT_ON_RESET, egl::NONE]];
        let untold = [&version[..], &[egl::NONE]];
        // SAFETY: EGL validates handles, and each list ends with `NONE`.
        unsafe {
            (egl.eglBindAPI(binding) == egl::TRUE).then_some(())?;
            let mut contexts = [told, untold].into_iter().map(|list| {
                egl.eglCreateContext(display, config, egl::NO_CONTEXT, list.concat().as_ptr())
            });
            Some(Self { egl, display, context: contexts.find(|context| !context.is_null())? })
        }
    }

    /// Makes it this thread's context. Returns the host's own, if it had one, to come back later.
    #[inline]
    pub(super) fn enter(&self) -> Result<Option<Saved>> {
        // SAFETY: it takes no arguments.
        if unsafe { self.egl.eglGetCurrentContext() } == self.context {
            return Ok(None);
        }
        let saved = Saved::new();
        // SAFETY: the handles are ours.
        let made =
            unsafe { self.egl.eglMakeCurrent(self.display, null_mut(), null_mut(), self.context) };
        if made != egl::TRUE {
            return Err(Error::ContextLost);
        }
        IDLE.set(self.context);
        Ok(saved.and_then(|mut saved| {
            if saved.context.is_null() || saved.context == saved.idle {
                (saved.context, saved.idle) = (self.context, self.context);
                return None;
            }
            Some(saved)
        }))
    }

    /// Makes it this thread's context, and from now on the host's own.
    pub(super) fn hand_over(&self) -> Result<()> {
        if let Some(mut saved) = self.enter()? {
            saved.context = self.context;
        }
        IDLE.set(null_mut());
        Ok(())
    }
}

/// Without a surface type EGL asks for windows, which a headless display lacks.
fn choose_config(egl: &Egl, display: EGLDisplay, api: Api) -> Option<EGLConfig> {
    let kind = if api == Api::Es { egl::OPENGL_ES3_BIT } else { egl::OPENGL_BIT };
    let wanted = [egl::SURFACE_TYPE, 0, egl::RENDERABLE_TYPE, kind, egl::NONE];
    let (mut config, mut count) = (null_mut(), 0);
    // SAFETY: the list ends with `NONE`, and there is room for one configuration.
    unsafe { egl.eglChooseConfig(display, wanted.as_ptr(), &mut config, 1, &mut count) };
    (count > 0).then_some(config)
}

impl Drop for Headless {
    fn drop(&mut self) {
        // SAFETY: the handles are ours. A failure here leaves nothing else to try.
        unsafe {
            if self.egl.eglGetCurrentContext() == self.context {
                self.egl.eglMakeCurrent(self.display, null_mut(), null_mut(), null_mut());
            }
            self.egl.eglDestroyContext(self.display, self.context);
        }
        if IDLE.get() == self.context {
            IDLE.set(null_mut());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_display_that_makes_contexts_without_a_configuration_makes_them_with_one() {
        for display in displays().unwrap_or_default() {
            for api in [Api::Es, Api::Desktop] {
                let Some(Headless { egl, .. }) = Headless::create(display, api) else { continue };
                let config = choose_config(egl, display, api).unwrap();
                Headless::with_config(egl, display, api, config).unwrap().enter().unwrap();
            }
        }
    }
}
