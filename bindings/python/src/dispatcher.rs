//! The short way of a call: one like an earlier call is queued without running any Python.
//!
//! The package takes each other call, and then says how to repeat it. Calls are alike if they
//! differ only in what can change neither the code nor the checks of the arguments.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};
use rustc_hash::FxHashMap;

use crate::array::Geometry;
use crate::device::{Device, Queue, State};
use crate::program::{Argument, Code, Program};

/// The most kinds of call that a kernel remembers.
const MAX_PLANS: usize = 256;
/// After so many launches one waits for the device's thread, so that the queue stays short.
const MAX_QUEUED: usize = 512;
/// Kernels are specialized on whether an integer is from 0 to this.
pub const MAX_EXTENT: i64 = 1 << 29;

/// How to repeat a call.
struct Plan {
    queue: Arc<Queue>,
    code: Arc<Code>,
    /// What follows the call's own arguments: defaults, and arrays of the enclosing scope.
    rest: Vec<Argument>,
    /// The position among all those of each of the program's arguments.
    order: Vec<usize>,
    /// Functions that read the enclosing scope, each with the object that it must still give.
    guards: Vec<(Py<PyAny>, Py<PyAny>)>,
}

type Plans = FxHashMap<Vec<i64>, Arc<Plan>>;

/// The base of `kerneline.Kernel`.
#[pyclass(frozen, subclass, module = "kerneline._native")]
#[derive(Default)]
pub struct Dispatcher {
    plans: Mutex<Plans>,
    launches: AtomicUsize,
}

impl Dispatcher {
    fn plans(&self) -> MutexGuard<'_, Plans> {
        self.plans.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn plan_for(&self, given: &[Argument]) -> Option<Arc<Plan>> {
        let (mut key, plans) = (key(given), self.plans());
        let general = key.len();
        key.extend(bit_lengths(given));
        plans.get(&key).or_else(|| plans.get(&key[..general])).cloned()
    }

    /// Launches a call if it is like an earlier one, and says whether it was.
    fn repeat(&self, args: &Bound<PyTuple>) -> PyResult<bool> {
        let (py, Some(mut given)) = (args.py(), arguments(args)) else { return Ok(false) };
        let Some(plan) = self.plan_for(&given) else { return Ok(false) };
        let holds = |(read, old): &(Py<PyAny>, _)| read.call0(py).is_ok_and(|new| new.is(old));
        if !plan.guards.iter().all(holds) || shares_a_buffer(&given, &plan.rest) {
            return Ok(false);
        }
        given.extend(plan.rest.iter().cloned());
        let (code, ordered) = (plan.code.clone(), plan.order.iter().map(|&at| given[at].clone()));
        let ordered = Vec::from_iter(ordered);
        let launch = move |state: &mut State| code.launch(state, &ordered, &None);
        match (self.launches.fetch_add(1, Relaxed) + 1) % MAX_QUEUED {
            0 => plan.queue.call(py, launch)?,
            _ => plan.queue.post(launch)?,
        }
        Ok(true)
    }
}

#[pymethods]
impl Dispatcher {
    #[classattr]
    const _MAX_EXTENT: i64 = MAX_EXTENT;

    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<PyTuple>, _kwargs: Option<&Bound<PyDict>>) -> Self {
        Self::default()
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        if kwargs.is_none_or(|kwargs| kwargs.is_empty()) && this.get().repeat(args)? {
            return Ok(None);
        }
        this.call_method(intern!(this.py(), "_call"), args, kwargs).map(Some)
    }

    #[allow(clippy::too_many_arguments)]
    fn _remember(
        &self,
        args: &Bound<PyTuple>,
        rest: &Bound<PyTuple>,
        device: &Device,
        program: &Program,
        order: Vec<usize>,
        guards: Vec<(Py<PyAny>, Py<PyAny>)>,
        has_assumptions: bool,
    ) {
        let Some((given, rest)) = arguments(args).zip(arguments(rest)) else { return };
        if shares_a_buffer(&given, &rest) {
            // The code may take the two for one array, which the key would not tell.
            return;
        }
        let plan =
            Plan { queue: device.queue.clone(), code: program.0.clone(), rest, order, guards };
        let mut key = key(&given);
        key.extend(bit_lengths(&given).filter(|_| has_assumptions));
        // Dropping a plan may run Python, so the old ones outlive the lock.
        let mut plans = self.plans();
        let evicted = (plans.len() >= MAX_PLANS).then(|| std::mem::take(&mut *plans));
        let replaced = plans.insert(key, Arc::new(plan));
        drop((plans, evicted, replaced));
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        let Ok(plans) = self.plans.try_lock() else { return Ok(()) };
        let mut guards = plans.values().flat_map(|plan| &plan.guards);
        guards.try_for_each(|(read, old)| visit.call(read).and_then(|()| visit.call(old)))
    }
}

fn arguments(objects: &Bound<PyTuple>) -> Option<Vec<Argument>> {
    objects.iter().map(|object| Argument::of(&object)).collect()
}

fn arrays(arguments: &[Argument]) -> impl Iterator<Item = &Geometry> {
    arguments.iter().filter_map(|argument| match argument {
        Argument::Array(array) => Some(&**array),
        _ => None,
    })
}

fn shares_a_buffer(some: &[Argument], others: &[Argument]) -> bool {
    arrays(others).any(|other| arrays(some).any(|one| one.allocation.id == other.allocation.id))
}

/// The rest of the key, for code that relies on the sizes of its integers to rule an overflow out.
/// Its numbers are negative, so that none is taken for a further argument.
fn bit_lengths(arguments: &[Argument]) -> impl Iterator<Item = i64> {
    arguments.iter().filter_map(|argument| match *argument {
        Argument::Int(number) => Some(-1 - i64::from(number.unsigned_abs().leading_zeros())),
        _ => None,
    })
}

fn key(arguments: &[Argument]) -> Vec<i64> {
    let mut key = Vec::with_capacity(10 * arguments.len());
    for argument in arguments {
        match *argument {
            Argument::Bool(_) => key.push(0),
            Argument::Float(_) => key.push(1),
            Argument::Int(number) => {
                let mut extents = arrays(arguments).flat_map(|array| &array.shape);
                let equal = extents.position(|&extent| extent as i64 == number);
                let is_small = (0..=MAX_EXTENT).contains(&number);
                let fits = i32::try_from(number).is_ok();
                key.extend([2, is_small.into(), fits.into(), equal.map_or(-1, |at| at as i64)]);
            }
            Argument::Array(ref array) => {
                let id = array.allocation.id;
                let first = arrays(arguments).position(|other| other.allocation.id == id);
                key.extend([3, array.dtype.into(), array.offset as i64, array.shape.len() as i64]);
                key.extend(first.map(|at| at as i64));
                key.extend(array.shape.iter().map(|&extent| extent as i64));
                key.extend(array.strides.iter().map(|&stride| stride as i64));
            }
        }
    }
    key
}
