//! The thread that owns the GL context, and the queue through which Python's threads reach it.
//!
//! A context can be current on one thread only, and moving it costs more than a launch.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kerneline::runtime::{self, Api, DeviceOptions, Error, Result};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rustc_hash::FxHashMap;

use crate::array::Storage;
use crate::error::raise;

/// How long a wait may keep Python from seeing Ctrl-C.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);
const STACK_BYTES: usize = 16 << 20;

/// What the thread owns. Python's objects know their parts by number.
#[derive(Default)]
pub struct State {
    pub buffers: FxHashMap<u64, Storage>,
    pub kernels: FxHashMap<u64, runtime::Kernel>,
    /// `None` where the interpreter stands in.
    pub gl: Option<runtime::Device>,
    /// The first error of a job that nobody waited for.
    deferred: Option<Error>,
}

impl State {
    /// Waits for all launches, and gives the first failure.
    pub fn finish(&mut self) -> Result<()> {
        let finished = self.gl.as_ref().map_or(Ok(()), runtime::Device::finish);
        self.deferred.take().map_or(finished, Err)
    }
}

type Job = Box<dyn FnOnce(&mut State) + Send>;

pub struct Queue {
    jobs: mpsc::Sender<Job>,
    /// Why no job can run any more.
    closed: OnceLock<&'static str>,
}

/// A number that no other buffer or program has.
pub fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

impl Queue {
    fn start() -> PyResult<Self> {
        let (jobs, received) = mpsc::channel::<Job>();
        let thread = std::thread::Builder::new().name("kerneline".into()).stack_size(STACK_BYTES);
        thread.spawn(move || {
            let mut state = State::default();
            for job in received {
                if catch_unwind(AssertUnwindSafe(|| job(&mut state))).is_err() {
                    state.deferred.get_or_insert_with(panicked);
                }
            }
        })?;
        Ok(Self { jobs, closed: OnceLock::new() })
    }

    fn send(&self, job: Job) -> PyResult<()> {
        if let Some(&why) = self.closed.get() {
            return Err(PyRuntimeError::new_err(why));
        }
        self.jobs.send(job).map_err(|_| raise(panicked()))
    }

    /// Starts a job. Its error shows at the next [`State::finish`].
    pub fn post(
        &self,
        job: impl FnOnce(&mut State) -> Result<()> + Send + 'static,
    ) -> PyResult<()> {
        self.send(Box::new(|state| {
            if let Err(error) = job(state) {
                state.deferred.get_or_insert(error);
            }
        }))
    }

    /// Runs a job, and waits for it without the GIL.
    pub fn call<T: Send + 'static>(
        &self,
        py: Python,
        job: impl FnOnce(&mut State) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let (reply, mut replies) = mpsc::sync_channel(1);
        self.send(Box::new(move |state| _ = reply.send(job(state))))?;
        loop {
            let waiting = &mut replies;
            match py.detach(move || waiting.recv_timeout(SIGNAL_INTERVAL)) {
                Ok(outcome) => return outcome.map_err(raise),
                Err(RecvTimeoutError::Timeout) => py.check_signals()?,
                Err(RecvTimeoutError::Disconnected) => return Err(raise(panicked())),
            }
        }
    }
}

fn panicked() -> Error {
    kerneline::Error::new("Kerneline has panicked, which is a bug").into()
}

/// A GL device, or else the interpreter.
#[pyclass(frozen, module = "kerneline._native")]
pub struct Device {
    pub queue: Arc<Queue>,
    /// The driver's name for it. `None` for the interpreter.
    #[pyo3(get)]
    renderer: Option<String>,
    /// Why no driver was found, if one was looked for.
    #[pyo3(get)]
    missing: Option<String>,
    #[pyo3(get)]
    has_float64: bool,
}

#[pymethods]
impl Device {
    #[new]
    fn new(py: Python, wanted: Option<String>) -> PyResult<Self> {
        let queue = Arc::new(Queue::start()?);
        let (info, missing) = queue.call(py, |state| {
            if wanted.as_deref() == Some("interpreter") {
                return Ok((None, None));
            }
            match open(wanted) {
                Ok(gl) => Ok((Some(state.gl.insert(gl).info().clone()), None)),
                Err(Error::NoDriver(why)) => Ok((None, Some(why))),
                Err(error) => Err(error),
            }
        })?;
        let has_float64 = info.as_ref().is_none_or(|info| !info.glsl.es);
        Ok(Self { queue, renderer: info.map(|info| info.renderer), missing, has_float64 })
    }

    fn finish(&self, py: Python) -> PyResult<()> {
        self.queue.call(py, State::finish)
    }

    /// Frees all, so that the thread is not inside the driver when the process unloads that.
    fn close(&self, py: Python) -> PyResult<()> {
        if self.queue.closed.get().is_some() {
            return Ok(());
        }
        let finished = self.queue.call(py, |state| std::mem::take(state).finish());
        self.queue.closed.get_or_init(|| "the device is closed, since Python is exiting");
        finished
    }

    /// For the child of a fork, which has neither the thread nor a usable driver.
    fn abandon(&self) {
        self.queue.closed.get_or_init(|| {
            "a forked process can't use its parent's device: \
             start it with multiprocessing's \"spawn\" or \"forkserver\""
        });
    }
}

/// Desktop GL, which has `f64`, unless only ES reaches a GPU.
fn open(device: Option<String>) -> Result<runtime::Device> {
    let with = |api| {
        let mut options = DeviceOptions::default();
        (options.api, options.device) = (api, device.clone());
        runtime::Device::open(&options)
    };
    match with(Api::Desktop) {
        Ok(gl) if device.is_none() && gl.info().is_software() => {
            Ok(with(Api::Es).ok().filter(|es| !es.info().is_software()).unwrap_or(gl))
        }
        Ok(gl) => Ok(gl),
        Err(_) => with(Api::Es),
    }
}
