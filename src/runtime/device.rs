//! The device: a GL context, and the owner of the caches.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use hashlink::LruCache;

use super::artifact::Artifact;
use super::disk::{self, DiskCache, Key};
use super::gl::{Api, Context, Saved};
use super::{Counters, DeviceInfo, Error, Program, Result, status};

/// How to open a [`Device`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceOptions {
    /// The flavour of a headless context.
    pub api: Api,
    /// A position in [`Device::list`], or a part of the renderer's name in any case.
    /// `None` takes the first hardware device, or else a software one.
    pub device: Option<String>,
    /// The folder of the disk cache. The default is `$KERNELINE_CACHE_DIR`, or else `kerneline`
    /// in the user's cache folder.
    pub cache_dir: Option<PathBuf>,
    /// The most that the disk cache holds. The default is 64 MiB.
    pub cache_bytes: u64,
    /// The most linked programs that the device keeps for kernels yet to be made. The default is 256.
    pub max_programs: usize,
}

impl Default for DeviceOptions {
    fn default() -> Self {
        Self {
            api: Api::Es,
            device: None,
            cache_dir: disk::default_folder(),
            cache_bytes: 64 << 20,
            max_programs: 256,
        }
    }
}

/// A GPU, as one thread sees it. A thread may have several, and each thread needs its own.
///
/// Dropping it frees every GL object that it made. Arrays and programs that remain then give
/// [`Error::DeviceDropped`].
pub struct Device {
    pub(super) shared: Rc<Shared>,
}

/// What a device's arrays and kernels know of it.
pub(super) struct Shared {
    pub context: Rc<Context>,
    pub info: DeviceInfo,
    pub disk: Option<DiskCache>,
    pub programs: RefCell<LruCache<Key, Program>>,
    pub artifacts: RefCell<LruCache<Key, Rc<Artifact>>>,
    counters: Cell<Counters>,
}

impl Shared {
    #[inline]
    pub(super) fn count(&self, counter: impl FnOnce(&mut Counters) -> &mut u64) {
        let mut counters = self.counters.get();
        *counter(&mut counters) += 1;
        self.counters.set(counters);
    }
}

impl Device {
    /// Opens the best device with OpenGL ES and no window.
    ///
    /// # Errors
    /// [`Error::NoDriver`] if no device has compute shaders.
    pub fn new() -> Result<Self> {
        Self::open(&DeviceOptions::default())
    }

    /// Opens a device without a window. The thread keeps its EGL context and API.
    ///
    /// # Errors
    /// [`Error::NoDriver`] if no device has compute shaders, and [`Error::Argument`] if none is the one asked for.
    pub fn open(options: &DeviceOptions) -> Result<Self> {
        let _host = Saved::new();
        let mut others: Vec<(Rc<Context>, DeviceInfo)> = Vec::new();
        for (context, info) in described(options.api)? {
            let suits = match options.device.as_deref().map(|name| (name, name.parse::<usize>())) {
                Some((_, Ok(position))) => position == others.len(),
                Some((name, _)) => info.renderer.to_lowercase().contains(&name.to_lowercase()),
                None => !info.is_software(),
            };
            if suits {
                return Self::in_context(context, options);
            }
            others.push((context, info));
        }
        match (others.first(), &options.device) {
            (None, _) => Err(Error::NoDriver("no EGL device offers compute shaders".into())),
            (Some((context, _)), None) => Self::in_context(context.clone(), options),
            (_, Some(name)) => {
                let names: Vec<&str> = others.iter().map(|(_, info)| &*info.renderer).collect();
                let names = names.join("; ");
                Err(Error::Argument(format!("no device matches `{name}`; there are: {names}")))
            }
        }
    }

    /// The devices that have compute shaders.
    pub fn list(api: Api) -> Vec<DeviceInfo> {
        let _host = Saved::new();
        described(api).into_iter().flatten().map(|(_, info)| info).collect()
    }

    /// Works in the application's own context, which needs OpenGL ES 3.1 or OpenGL 4.3.
    ///
    /// The runtime changes the current program, the storage and uniform buffer bindings that its
    /// kernels and their checks use, and the two copy buffer bindings. Textures change the active
    /// texture unit, texture unit 0, storage binding 0 and the units that a kernel uses. It also
    /// consumes pending GL errors.
    ///
    /// # Safety
    /// The context must be current whenever the device, or anything made from it, is used or dropped.
    ///
    /// # Errors
    /// If the context has no compute shaders.
    #[allow(unsafe_code)]
    pub unsafe fn from_glow(gl: Arc<glow::Context>, options: &DeviceOptions) -> Result<Self> {
        // SAFETY: the caller promises the same.
        Self::in_context(unsafe { Context::borrowed(gl) }, options)
    }

    fn in_context(context: Rc<Context>, options: &DeviceOptions) -> Result<Self> {
        let info = DeviceInfo::query(&context)?;
        let driver = format!("{} {}", info.renderer, info.driver);
        let disk = (options.cache_dir.clone())
            .map(|folder| DiskCache::new(folder, options.cache_bytes, &driver));
        let programs = RefCell::new(LruCache::new(options.max_programs));
        let artifacts = RefCell::new(LruCache::new(options.max_programs));
        let shared = Shared { context, info, disk, programs, artifacts, counters: Cell::default() };
        Ok(Self { shared: Rc::new(shared) })
    }

    /// What the device is, and what it allows.
    pub fn info(&self) -> &DeviceInfo {
        &self.shared.info
    }

    /// What it has done so far.
    pub fn counters(&self) -> Counters {
        self.shared.counters.get()
    }

    /// Makes the context current, and returns it for GL calls of the application's own.
    ///
    /// # Errors
    /// If the context is lost.
    pub fn glow(&self) -> Result<&Arc<glow::Context>> {
        self.shared.context.hand_over()?;
        Ok(self.shared.context.glow())
    }

    /// Waits until all launches have ended.
    ///
    /// # Errors
    /// [`Error::Launch`] if one has failed, and what the driver has reported since the last wait.
    pub fn finish(&self) -> Result<()> {
        let gl = self.shared.context.enter()?;
        gl.finish()?;
        status::read_all(*gl)
    }
}

fn described(api: Api) -> Result<impl Iterator<Item = (Rc<Context>, DeviceInfo)>> {
    let describe =
        |context: Rc<Context>| Some((context.clone(), DeviceInfo::query(&context).ok()?));
    Ok(Context::headless(api)?.filter_map(describe))
}

impl Drop for Device {
    fn drop(&mut self) {
        self.shared.context.close();
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.info().renderer).finish()
    }
}
