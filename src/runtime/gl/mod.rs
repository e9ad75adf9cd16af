//! Every call into the driver, and so all that `unsafe` has to justify.
//!
//! GL calls are sound when their context is current and their pointers are good. A [`Current`]
//! proves the first, and each of its methods sees to the second.
#![allow(unsafe_code)]

mod calls;
mod egl;
mod entry_points;
mod reflection;
mod textures;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use glow::HasContext;
use kerneline_ir::Sampler;
use rustc_hash::{FxHashMap, FxHashSet};

use self::egl::Headless;
use self::entry_points::EntryPoints;
use super::status::Status;
use super::{Error, Result};
pub(super) use calls::{Current, Slot};
pub(super) use egl::Saved;
pub(super) use reflection::Placement;
pub(super) use textures::RawTexture;

/// A flavour of OpenGL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Api {
    /// OpenGL ES 3.1 or later.
    #[default]
    Es,
    /// OpenGL 4.3 or later.
    Desktop,
}

/// A GL object that the runtime made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Object {
    Buffer(glow::Buffer),
    Program(glow::Program),
    Sampler(glow::Sampler),
    Texture(glow::Texture),
}

/// A GL context and the objects that the runtime made in it.
pub(super) struct Context {
    gl: Arc<glow::Context>,
    /// `None` for the application's context, and after `close`.
    headless: RefCell<Option<Headless>>,
    objects: RefCell<FxHashSet<Object>>,
    samplers: RefCell<FxHashMap<Sampler, glow::Sampler>>,
    /// What launches may have reported in since the last wait.
    pub unread: RefCell<Vec<Rc<Status>>>,
    entry_points: EntryPoints,
    last_program: Cell<Option<glow::Program>>,
    closed: Cell<bool>,
    lost: Cell<bool>,
}

/// A context that is current until this is dropped. Then the host has its own again.
pub(super) struct Entered<'a> {
    current: Current<'a>,
    _host: Option<Saved>,
}

impl<'a> std::ops::Deref for Entered<'a> {
    type Target = Current<'a>;

    fn deref(&self) -> &Current<'a> {
        &self.current
    }
}

impl Context {
    fn new(gl: Arc<glow::Context>, headless: Option<Headless>) -> Rc<Self> {
        Rc::new(Self {
            entry_points: EntryPoints::load(&gl),
            unread: RefCell::default(),
            gl,
            headless: RefCell::new(headless),
            objects: RefCell::default(),
            samplers: RefCell::default(),
            last_program: Cell::new(None),
            closed: Cell::new(false),
            lost: Cell::new(false),
        })
    }

    /// The application's own context.
    ///
    /// # Safety
    /// It must be current whenever the result is used.
    pub(super) unsafe fn borrowed(gl: Arc<glow::Context>) -> Rc<Self> {
        Self::new(gl, None)
    }

    /// A new context on each device that has compute shaders, made as the iterator advances.
    /// The caller keeps the thread's state in a [`Saved`].
    pub(super) fn headless(api: Api) -> Result<impl Iterator<Item = Rc<Self>>> {
        Ok(egl::displays()?.into_iter().filter_map(move |display| {
            let headless = Headless::create(display, api)?;
            let _host = headless.enter().ok()?;
            entry_points::describes_itself().then_some(())?;
            // SAFETY: the context is current, and the functions are its own.
            let gl = unsafe { glow::Context::from_loader_function_cstr(egl::function) };
            Some(Self::new(Arc::new(gl), Some(headless)))
        }))
    }

    pub(super) fn glow(&self) -> &Arc<glow::Context> {
        &self.gl
    }

    /// Makes the context current. The result must not be kept across a use of another context.
    #[inline]
    pub(super) fn enter(&self) -> Result<Entered<'_>> {
        if self.closed.get() {
            return Err(Error::DeviceDropped);
        }
        if self.lost.get() {
            return Err(Error::ContextLost);
        }
        let host = self.headless.borrow().as_ref().map_or(Ok(None), Headless::enter)?;
        Ok(Entered { current: Current { context: self }, _host: host })
    }

    /// Makes the context current, and leaves it so.
    pub(super) fn hand_over(&self) -> Result<()> {
        self.headless.borrow().as_ref().map_or(Ok(()), Headless::hand_over)?;
        self.enter().map(drop)
    }

    /// Deletes an object, unless `close` has.
    pub(super) fn release(&self, object: Object) {
        if self.objects.borrow_mut().remove(&object)
            && let Ok(_gl) = self.enter()
        {
            // SAFETY: the context is current.
            unsafe {
                match object {
                    Object::Buffer(buffer) => self.gl.delete_buffer(buffer),
                    Object::Program(program) => self.gl.delete_program(program),
                    Object::Sampler(sampler) => self.gl.delete_sampler(sampler),
                    Object::Texture(texture) => self.gl.delete_texture(texture),
                }
            }
        }
    }

    /// Deletes every object, and the context if it is ours. Handles that remain give errors.
    pub(super) fn close(&self) {
        let entered = self.enter();
        self.unread.take();
        if let Ok(gl) = &entered {
            gl.leave_own_program();
        }
        let objects: Vec<Object> = self.objects.borrow().iter().copied().collect();
        objects.into_iter().for_each(|object| self.release(object));
        drop(entered);
        self.closed.set(true);
        self.headless.take();
    }
}
