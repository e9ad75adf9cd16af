//! A `.kir` kernel, and all that can be done with it and its arguments.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kerneline::ir::Sources;
use kerneline::ir::text::{Definition, Element, ParamKind, Specialization};
use kerneline::ir::{Constant, Scalar, Type};
use kerneline::runtime::{Arg, AsArg, Kernel, NdArray, Result, Specialized};
use kerneline::{Language, Options, Source, Verdict, Version};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt};

use crate::array::{Geometry, View};
use crate::device::{Device, Queue, State, fresh_id};
use crate::error::{Place, place, raise};
use crate::interpret::Interpreted;
use crate::options::Choices;

#[derive(Clone)]
pub enum Argument {
    Array(Arc<Geometry>),
    Bool(bool),
    Int(i64),
    Float(f64),
}

impl Argument {
    /// `None` for all but views and Python's own numbers.
    pub fn of(object: &Bound<PyAny>) -> Option<Self> {
        if let Ok(view) = object.cast::<View>() {
            Some(Self::Array(view.get().0.clone()))
        } else if let Ok(float) = object.cast_exact::<PyFloat>() {
            Some(Self::Float(float.value()))
        } else if let Ok(truth) = object.cast_exact::<PyBool>() {
            Some(Self::Bool(truth.is_true()))
        } else {
            object.cast_exact::<PyInt>().ok()?.extract().ok().map(Self::Int)
        }
    }

    pub fn all(objects: &[Bound<PyAny>]) -> PyResult<Vec<Self>> {
        let refusal = || PyValueError::new_err("an argument is neither an array nor a number");
        objects.iter().map(|object| Self::of(object).ok_or_else(refusal)).collect()
    }

    /// A number, in a type that holds it. One for an `f32` parameter is rounded as NumPy rounds it.
    pub fn constant(&self, param: Option<&ParamKind>) -> Option<Constant> {
        let is_single = param == Some(&ParamKind::Scalar(Element::Fixed(Type::F32)));
        let is_long = matches!(param, Some(ParamKind::Scalar(Element::Fixed(ty))) if matches!(ty.scalar, Scalar::I64 | Scalar::U64));
        Some(match *self {
            Self::Array(_) => return None,
            Self::Bool(truth) => truth.into(),
            Self::Int(number) if is_long => Constant::splat(Scalar::I64.into(), number),
            Self::Int(number) => i32::try_from(number).map_or((number as f64).into(), Into::into),
            Self::Float(number) if is_single => (number as f32).into(),
            Self::Float(number) => number.into(),
        })
    }
}

/// The invocations in all and in one workgroup, for a kernel without `forall`.
pub type Ranges = Option<(Vec<usize>, Option<Vec<usize>>)>;

pub struct Code {
    id: u64,
    source: Source,
    pub definition: Definition,
    pub sources: Arc<Sources>,
    pub options: Options,
    /// The queue of the device that has made a kernel of it.
    queue: OnceLock<Arc<Queue>>,
}

impl Drop for Code {
    fn drop(&mut self) {
        if let (id, Some(queue)) = (self.id, self.queue.get()) {
            _ = queue.post(move |state| Ok(_ = state.kernels.remove(&id)));
        }
    }
}

impl Code {
    pub fn launch(&self, state: &mut State, arguments: &[Argument], ranges: &Ranges) -> Result<()> {
        if state.gl.is_none() {
            return Interpreted::new(self, state, arguments, ranges)?.run(state);
        }
        self.on_gl(state, arguments, |kernel, args| match ranges {
            None => kernel.launch(args),
            Some((global, local)) => kernel.launch_over(global, local.as_deref(), args),
        })
    }

    pub fn specialize(
        &self,
        state: &mut State,
        arguments: &[Argument],
        ranges: &Ranges,
    ) -> Result<Specialized> {
        self.on_gl(state, arguments, |kernel, args| match ranges {
            None => kernel.specialize(args),
            Some((global, local)) => kernel.specialize_over(global, local.as_deref(), args),
        })
    }

    fn on_gl<T>(
        &self,
        state: &mut State,
        arguments: &[Argument],
        work: impl FnOnce(&Kernel, &[Arg]) -> Result<T>,
    ) -> Result<T> {
        let params = &self.definition.signature().params;
        let owned = arguments.iter().enumerate().map(|(at, argument)| match argument {
            Argument::Array(array) => array.on_gl(state).map(Owned::Array),
            number => Ok(Owned::of(number.constant(params.get(at).map(|param| &param.kind)))),
        });
        let owned: Vec<Owned> = owned.collect::<Result<_>>()?;
        if let (Some(gl), false) = (&state.gl, state.kernels.contains_key(&self.id)) {
            state.kernels.insert(self.id, Kernel::new(gl, &self.source, &self.options)?);
        }
        work(&state.kernels[&self.id], &Vec::from_iter(owned.iter().map(Owned::as_arg)))
    }
}

/// What an [`Arg`] borrows.
enum Owned {
    Array(NdArray),
    Bool(bool),
    I32(i32),
    I64(i64),
    F32(f32),
    F64(f64),
}

impl Owned {
    fn of(number: Option<Constant>) -> Self {
        let number = number.expect("it is no array");
        match number.ty().scalar {
            Scalar::Bool => Self::Bool(number.int(0) != 0),
            Scalar::I32 => Self::I32(number.int(0) as i32),
            Scalar::I64 => Self::I64(number.int(0)),
            Scalar::F32 => Self::F32(number.float(0) as f32),
            _ => Self::F64(number.float(0)),
        }
    }

    fn as_arg(&self) -> Arg<'_> {
        match self {
            Self::Array(array) => array.as_arg(),
            Self::Bool(truth) => truth.as_arg(),
            Self::I32(number) => number.as_arg(),
            Self::I64(number) => number.as_arg(),
            Self::F32(number) => number.as_arg(),
            Self::F64(number) => number.as_arg(),
        }
    }
}

/// The kernels of a `.kir` text.
#[pyfunction]
pub fn read(name: &str, bytes: &[u8], choices: Choices) -> PyResult<Vec<Program>> {
    let (source, options) = (Source::new(name, Language::Kir, bytes), choices.options()?);
    let (definitions, sources) = kerneline::kir_definitions(&source, &options).map_err(raise)?;
    let program = |definition: Definition| {
        let (source, sources, mut options) = (source.clone(), sources.clone(), options.clone());
        options.entry = Some(definition.signature().name.clone());
        let (id, queue) = (fresh_id(), OnceLock::new());
        Program(Arc::new(Code { id, source, definition, sources, options, queue }))
    };
    Ok(definitions.into_iter().map(program).collect())
}

/// One kernel of a text. Methods take the device, the arguments and the ranges.
#[pyclass(frozen, module = "kerneline._native")]
pub struct Program(pub Arc<Code>);

/// A device, arguments and ranges.
type Call<'py> = (Bound<'py, Device>, Vec<Bound<'py, PyAny>>, Ranges);

impl Program {
    fn with<T: Send + 'static>(
        &self,
        (device, arguments, ranges): Call,
        job: impl FnOnce(&Code, &mut State, &[Argument], &Ranges) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let (code, arguments) = (self.0.clone(), Argument::all(&arguments)?);
        let queue = self.0.queue.get_or_init(|| device.get().queue.clone());
        queue.call(device.py(), move |state| job(&code, state, &arguments, &ranges))
    }
}

#[pymethods]
impl Program {
    #[getter]
    fn name(&self) -> &str {
        &self.0.definition.signature().name
    }

    /// Each parameter's name, whether it is written, and the lanes of an element if it is an array.
    #[getter]
    fn parameters(&self) -> Vec<(&str, bool, Option<u8>)> {
        let params = self.0.definition.signature().params.iter();
        Vec::from_iter(params.map(|param| match &param.kind {
            ParamKind::Array(array) => {
                let lanes = match array.element {
                    Element::Fixed(ty) => ty.rows,
                    Element::Generic { lanes, .. } => lanes,
                    Element::Struct => 1,
                };
                (&*param.name, array.mutable, Some(lanes))
            }
            _ => (&*param.name, false, None),
        }))
    }

    /// Fails if the iterations of a `forall` are known to race.
    fn check_races(&self) -> PyResult<()> {
        let module = crate::interpret::module(&self.0, &Specialization::default());
        module.and_then(|module| module.dispatches()).map(drop).map_err(raise)
    }

    /// With `waits`, no other thread can take the launch's failure for its own.
    fn launch(&self, call: Call, waits: bool) -> PyResult<()> {
        self.with(call, move |code, state, arguments, ranges| {
            code.launch(state, arguments, ranges)?;
            if waits { state.finish() } else { Ok(()) }
        })
    }

    fn glsl(&self, call: Call) -> PyResult<Vec<String>> {
        self.with(call, |code, state, arguments, ranges| {
            if state.gl.is_some() {
                let specialized = code.specialize(state, arguments, ranges)?;
                return Ok(specialized.pipeline().glsl().map(Into::into).collect());
            }
            let job = Interpreted::new(code, state, arguments, ranges)?;
            let output = job.module.compile(&options_for(code, state))?;
            Ok(output.shaders.into_iter().map(|shader| shader.glsl).collect())
        })
    }

    /// The JSON of the call's shaders as WGSL. No device of this machine has a say in them.
    fn wgsl(&self, call: Call) -> PyResult<String> {
        self.with(call, |code, state, arguments, ranges| {
            let mut options = code.options.clone();
            options.wgsl = true;
            Ok(Interpreted::new(code, state, arguments, ranges)?
                .module
                .compile(&options)?
                .to_json())
        })
    }

    /// For each dispatch, each remark's place, text, the place of its cause, and advice.
    #[expect(clippy::type_complexity, reason = "it becomes Python's tuples")]
    fn explain(&self, call: Call) -> PyResult<Vec<Vec<(Place, String, Place, Option<String>)>>> {
        self.with(call, |code, state, arguments, ranges| {
            let mut options = options_for(code, state);
            options.explain = true;
            let output =
                Interpreted::new(code, state, arguments, ranges)?.module.compile(&options)?;
            let at = |span| place(&output.sources, span);
            let remarks = output.shaders.iter().map(|shader| {
                Vec::from_iter(shader.report.remarks.iter().map(|remark| {
                    let verdict = match remark.verdict {
                        Verdict::LoadRemoved => "load removed",
                        Verdict::LoadMoved => "load moved",
                        Verdict::LoadKept => "load kept",
                        Verdict::StoreRemoved => "store removed",
                        _ => "note",
                    };
                    let text = format!("{verdict}: {}", remark.reason);
                    (at(remark.span), text, at(remark.cause), remark.advice.clone())
                }))
            });
            Ok(remarks.collect())
        })
    }

    fn check(&self, call: Call) -> PyResult<()> {
        self.with(call, |code, state, arguments, ranges| {
            let job = Interpreted::new(code, state, arguments, ranges)?;
            let on_gl = state.gl.is_some().then(|| code.specialize(state, arguments, ranges));
            job.check(&options_for(code, state), on_gl.transpose()?)
        })
    }

    fn tune(&self, call: Call, budget: Duration) -> PyResult<()> {
        self.with(call, move |code, state, arguments, ranges| {
            let Some(gl) = &state.gl else { return Ok(()) };
            let kernel = Kernel::new(gl, &code.source, &code.options)?;
            state.kernels.insert(code.id, kernel.tune_on_first_use(budget));
            code.specialize(state, arguments, ranges).map(drop)
        })
    }
}

/// The options with what a launch would take from the device.
fn options_for(code: &Code, state: &State) -> Options {
    let (mut options, info) = (code.options.clone(), state.gl.as_ref().map(|gl| gl.info()));
    options.target = Some(info.map_or(Version::GL450, |info| info.glsl));
    options.gpu = options.gpu.or(info.map(|info| info.gpu));
    options
}
