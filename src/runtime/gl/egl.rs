//! Headless contexts, through an EGL that is loaded at run time.

use std::ffi::c_void;
use std::sync::{Mutex, OnceLock, PoisonError};

use khronos_egl as egl;

use crate::runtime::{Api, Error, Result};

type Instance = egl::DynamicInstance<egl::EGL1_4>;
type QueryDevices = unsafe extern "system" fn(egl::Int, *mut *mut c_void, *mut egl::Int) -> u32;
type GetPlatformDisplay =
    unsafe extern "system" fn(egl::Enum, *mut c_void, *const egl::Int) -> *mut c_void;

const PLATFORM_DEVICE_EXT: egl::Enum = 0x313F;
const RESET_NOTIFICATION_STRATEGY_EXT: egl::Int = 0x3138;
const MAX_DEVICES: usize = 64;

fn instance() -> Result<&'static Instance> {
    static INSTANCE: OnceLock<Option<Instance>> = OnceLock::new();
    // SAFETY: the system's libEGL implements the API that its name promises.
    let loaded = INSTANCE.get_or_init(|| unsafe { Instance::load_required() }.ok());
    loaded.as_ref().ok_or_else(|| Error::NoDriver("libEGL is not installed".into()))
}

/// One display for each device. They are never terminated, since all threads share them.
pub(super) fn displays() -> Result<Vec<egl::Display>> {
    let egl = instance()?;
    let enumerated = device_displays(egl).filter(|displays| !displays.is_empty());
    // Android has no device enumeration, and a default display that needs no window.
    // SAFETY: the default display is always a valid argument.
    Ok(enumerated
        .unwrap_or_else(|| unsafe { egl.get_display(egl::DEFAULT_DISPLAY) }.into_iter().collect()))
}

fn device_displays(egl: &Instance) -> Option<Vec<egl::Display>> {
    let extensions = egl.query_string(None, egl::EXTENSIONS).ok()?.to_string_lossy();
    extensions.split(' ').find(|&name| name == "EGL_EXT_platform_device")?;
    let query = egl.get_proc_address("eglQueryDevicesEXT")?;
    let display_of = egl.get_proc_address("eglGetPlatformDisplayEXT")?;
    let (mut devices, mut count) = ([std::ptr::null_mut(); MAX_DEVICES], 0);
    // SAFETY: these are the signatures that the extensions give, and `devices` has the stated room.
    unsafe {
        let query = std::mem::transmute::<extern "system" fn(), QueryDevices>(query);
        let display_of =
            std::mem::transmute::<extern "system" fn(), GetPlatformDisplay>(display_of);
        query(MAX_DEVICES as egl::Int, devices.as_mut_ptr(), &mut count);
        let displays = (devices.iter().take(count as usize))
            .map(|&device| display_of(PLATFORM_DEVICE_EXT, device, std::ptr::null()))
            .filter(|display| !display.is_null());
        Some(displays.map(|display| egl::Display::from_ptr(display)).collect())
    }
}

/// An EGL context without a surface.
pub(super) struct Headless {
    egl: &'static Instance,
    display: egl::Display,
    context: egl::Context,
}

impl Headless {
    /// A context with compute shaders, if the display offers one.
    pub(super) fn create(display: egl::Display, api: Api) -> Option<Self> {
        // Drivers' first initialization is not safe against itself.
        static CREATING: Mutex<()> = Mutex::new(());
        let _alone = CREATING.lock().unwrap_or_else(PoisonError::into_inner);

        let egl = instance().ok()?;
        egl.initialize(display).ok()?;
        let (binding, [major, minor], reset_strategy) = match api {
            Api::Es => (egl::OPENGL_ES_API, [3, 1], RESET_NOTIFICATION_STRATEGY_EXT),
            Api::Desktop => {
                (egl::OPENGL_API, [4, 3], egl::CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY)
            }
        };
        egl.bind_api(binding).ok()?;
        let version = [egl::CONTEXT_MAJOR_VERSION, major, egl::CONTEXT_MINOR_VERSION, minor];
        // Only a context that asks to be told of a reset reports that it is lost.
        let told = [&version[..], &[reset_strategy, egl::LOSE_CONTEXT_ON_RESET, egl::NONE]];
        let untold = [&version[..], &[egl::NONE]];
        // SAFETY: a null configuration is `EGL_NO_CONFIG_KHR`, or else an error that EGL reports.
        let no_config = unsafe { egl::Config::from_ptr(std::ptr::null_mut()) };
        let any_config = egl.choose_first_config(display, &[egl::NONE]).ok().flatten();
        let context = [no_config].into_iter().chain(any_config).find_map(|config| {
            let create =
                |list: &[&[_]; 2]| egl.create_context(display, config, None, &list.concat());
            create(&told).or_else(|_| create(&untold)).ok()
        })?;
        Some(Self { egl, display, context })
    }

    /// Makes it this thread's context, unless it is already.
    pub(super) fn make_current(&self) -> Result<()> {
        if self.egl.get_current_context() == Some(self.context) {
            return Ok(());
        }
        let made = self.egl.make_current(self.display, None, None, Some(self.context));
        made.map_err(|_| Error::ContextLost)
    }

    /// The address of a GL function, or null.
    pub(super) fn function(&self, name: &str) -> *const c_void {
        self.egl.get_proc_address(name).map_or(std::ptr::null(), |f| f as *const c_void)
    }
}

impl Drop for Headless {
    fn drop(&mut self) {
        // A failure here leaves nothing else to try.
        if self.egl.get_current_context() == Some(self.context) {
            let _ = self.egl.make_current(self.display, None, None, None);
        }
        let _ = self.egl.destroy_context(self.display, self.context);
    }
}
