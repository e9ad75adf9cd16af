//! A launch as the interpreter takes it: for `check`, and for machines without a driver.

use std::sync::Arc;

use kerneline::ir::interpret::{self, Binding, Data, Expected};
use kerneline::ir::text::{ArrayOrder, Element, Layout, ParamKind, Signature, Specialization};
use kerneline::ir::{Count, Diagnostic, Launch, Measure, MemoryData, Space, Type};
use kerneline::runtime::{Error, Result, Specialized};
use kerneline::{Module, Options};

use crate::array::{Allocation, Geometry};
use crate::device::State;
use crate::program::{Argument, Code, Ranges};

macro_rules! refuse {
    ($($message:tt)*) => { return Err(Error::Argument(format!($($message)*))) };
}

pub struct Interpreted {
    pub module: Module,
    data: Data,
    /// The name, the binding and the buffer of each array that may be written.
    outputs: Vec<(String, Binding, Arc<Allocation>)>,
}

pub fn module(code: &Code, choices: &Specialization) -> Result<Module, kerneline::Error> {
    let kernel = code.definition.lower(choices);
    let mut module =
        Module::new(kernel.map_err(|cause| kerneline::Error::at(cause, code.sources.clone()))?);
    module.sources = code.sources.clone();
    Ok(module)
}

impl Interpreted {
    /// Specializes the kernel, and copies its arguments.
    pub fn new(
        code: &Code,
        state: &mut State,
        arguments: &[Argument],
        ranges: &Ranges,
    ) -> Result<Self> {
        let signature = code.definition.signature();
        let module = module(code, &specialization(signature, arguments, ranges))?;
        let mut job = Self { module, data: Data::default(), outputs: Vec::new() };
        let mut bound: Vec<(u64, Binding)> = Vec::new();
        let mut measures = Vec::new();
        for (at, param) in signature.params.iter().enumerate() {
            let (name, mut memories) = (&param.name, job.module.kernel.memories.values());
            let Some(memory) = memories.find(|memory| memory.name == *name) else { continue };
            match (&param.kind, &memory.space, arguments.get(at)) {
                (ParamKind::Const { .. }, ..) => {}
                (ParamKind::Scalar(_), _, None) if !memory.initial.is_empty() => {}
                (_, _, None) => refuse!("`{}` lacks an argument for `{name}`", signature.name),
                (
                    ParamKind::Array(declared),
                    Space::Ndarray(shape),
                    Some(Argument::Array(array)),
                ) => {
                    check_array(memory, declared.axes.len(), array)?;
                    let (binding, buffer) =
                        (Binding::of(memory).expect("it is bound"), &array.allocation);
                    match bound.iter().find(|(id, _)| *id == buffer.id) {
                        Some((_, first)) => job.data.alias(binding.clone(), first, 0),
                        None => job.data.bind(binding.clone(), buffer.storage(state)?.words()?),
                    };
                    bound.push((buffer.id, binding.clone()));
                    job.outputs
                        .extend(declared.mutable.then(|| (name.clone(), binding, buffer.clone())));
                    for (of, count) in shape.geometry().measures() {
                        measures.push((name, measure(array, of), count.clone()));
                    }
                }
                (ParamKind::Array(_), ..) => {
                    refuse!("`{name}` is an array, but was given a number")
                }
                (kind, _, Some(number)) => {
                    let scalar =
                        memory.ty.as_value().filter(|ty| ty.is_scalar()).map(|ty| ty.scalar);
                    let given = number.constant(Some(kind)).zip(scalar);
                    let fitting =
                        given.and_then(|(given, scalar)| match given.ty().scalar == scalar {
                            true => Some(given),
                            false => given.fitted(scalar),
                        });
                    let Some(value) = fitting else {
                        refuse!("`{name}` can't hold what it was given")
                    };
                    job.data.set(name, value);
                }
            }
        }
        job.set_measures(&measures)?;
        job.set_groups(ranges)?;
        Ok(job)
    }

    /// Gives each extent, stride and offset to its uniform, and checks that all agree.
    fn set_measures(&mut self, measures: &[(&String, i32, Count)]) -> Result<()> {
        let (kernel, data) = (&self.module.kernel, &mut self.data);
        for &(_, number, ref count) in measures {
            if let Count::Uniform(uniform) = *count
                && data.uniform(&kernel[uniform].name).is_none()
            {
                data.set(&kernel[uniform].name, number);
            }
        }
        for (name, number, count) in measures {
            let wanted = count.evaluate(&|uniform| {
                let values =
                    data.uniform(&kernel[uniform].name).unwrap_or(&kernel[uniform].initial);
                values.first().map_or(0, |value| value.int(0) as i32)
            });
            if wanted != *number {
                refuse!("an extent must be {wanted}, but is {number} in `{name}`");
            }
        }
        Ok(())
    }

    fn set_groups(&mut self, ranges: &Ranges) -> Result<()> {
        let kernel = &self.module.kernel;
        match (ranges, kernel.launch == Launch::Groups) {
            (None, false) => {}
            (None, true) => refuse!("`{}` has no `forall`, so it needs a range", kernel.name),
            (Some(_), false) => refuse!("`{}` sets its own range", kernel.name),
            (Some((global, _)), true) => {
                let (global, local) = (by_axis(global), kernel.workgroup);
                if (0..3).any(|axis| !global[axis].is_multiple_of(local[axis])) {
                    refuse!("the range {global:?} is no multiple of the workgroup {local:?}");
                }
                self.data.groups = [0, 1, 2].map(|axis| global[axis] / local[axis]);
            }
        }
        Ok(())
    }

    fn interpreter_options(&self) -> interpret::Options {
        // Only a workgroup that seems not to end is given up on.
        let mut options = interpret::Options::default();
        (options.steps, options.group_steps) = (u64::MAX, self.data.patience());
        options
    }

    fn fault(&self, cause: Diagnostic) -> Error {
        Error::Launch(kerneline::Error::at(cause, self.module.sources.clone()))
    }

    /// Runs the kernel as it was written, and writes its arrays.
    pub fn run(mut self, state: &mut State) -> Result<()> {
        let (dispatches, options) = (self.module.dispatches()?, self.interpreter_options());
        interpret::run_all(&dispatches, &mut self.data, &options).map_err(|it| self.fault(it))?;
        self.outputs.iter().try_for_each(|(_, binding, buffer)| {
            buffer
                .storage(state)?
                .write(0, bytemuck::cast_slice(self.data.words(binding).unwrap_or_default()))
        })
    }

    /// Holds the optimized form against the original in the interpreter, and the device against that.
    pub fn check(self, options: &Options, on_gl: Option<Specialized>) -> Result<()> {
        let original = self.module.dispatches()?;
        let shaders = self.module.clone().compile(options)?.shaders;
        let optimized = Vec::from_iter(shaders.into_iter().filter_map(|shader| shader.kernel));
        let mut check = self.module.demands(options);
        check.options = self.interpreter_options();
        let seen = interpret::compare_all(&original, &optimized, &self.data, &check)
            .map_err(|failure| self.fault(failure.diagnostic))?;
        let Some(on_gl) = on_gl else { return Ok(()) };
        let (expected, mut results) = (Expected::compared(&original, &self.data, seen), self.data);
        on_gl.pipeline().run(&mut results)?;
        for (name, binding, _) in &self.outputs {
            let wrong = expected.judge(binding, results.words(binding).unwrap_or_default()).wrong;
            if wrong > 0 {
                return Err(Error::Disagreement(format!("{wrong} words of `{name}` differ")));
            }
        }
        Ok(())
    }
}

fn check_array(memory: &MemoryData, rank: usize, array: &Geometry) -> Result<()> {
    let (name, element) = (&memory.name, memory.ty.peel_arrays().0.as_value());
    if (element, rank) != (Some(array.element), array.shape.len()) {
        let wanted = element.map_or("structs".into(), |ty| ty.to_string());
        let (given, shape) = (array.element, &array.shape);
        refuse!("`{name}` holds {wanted} in {rank} axes, but was given the array {given}{shape:?}");
    }
    Ok(())
}

fn measure(array: &Geometry, of: Measure) -> i32 {
    match of {
        Measure::Extent(axis) => array.shape[axis] as i32,
        Measure::Stride(axis) => array.strides[axis] as i32,
        Measure::Offset => array.offset as i32,
    }
}

fn by_axis(range: &[usize]) -> [u32; 3] {
    [0, 1, 2].map(|axis| range.get(axis).map_or(1, |&count| count as u32))
}

/// The types, constants and layouts that the runtime's dispatcher would choose.
fn specialization(
    signature: &Signature,
    arguments: &[Argument],
    ranges: &Ranges,
) -> Specialization {
    let mut chosen = Specialization::default();
    chosen.workgroup = ranges.as_ref().and_then(|(_, local)| local.as_deref()).map(by_axis);
    // Numbers convert, so they decide a type only where no array does.
    let (mut firm, mut loose): (Vec<(Element, Type)>, _) = (Vec::new(), Vec::new());
    for (param, argument) in signature.params.iter().zip(arguments) {
        match (&param.kind, argument, argument.constant(None)) {
            (ParamKind::Array(declared), Argument::Array(array), _) => {
                let mut layout = Layout::default();
                let orders = [declared.layout.order, ArrayOrder::C, ArrayOrder::Fortran];
                let order = orders.into_iter().find(|&order| lies_in(array, order));
                layout.order = order.unwrap_or(ArrayOrder::Strided);
                layout.offset = declared.layout.offset || array.offset != 0;
                chosen.layouts.insert(param.name.clone(), layout);
                firm.push((declared.element, array.element));
            }
            (&ParamKind::Const { ty, .. }, _, Some(value)) => {
                loose.push((ty, value.ty()));
                chosen.consts.insert(param.name.clone(), value);
            }
            (&ParamKind::Scalar(ty), _, Some(value)) => loose.push((ty, value.ty())),
            _ => {}
        }
    }
    for (declared, given) in firm.into_iter().chain(loose) {
        if let Element::Generic { param, .. } = declared {
            chosen.types.entry(signature.types[param].name.clone()).or_insert(given.scalar.into());
        }
    }
    chosen
}

fn lies_in(array: &Geometry, order: ArrayOrder) -> bool {
    let mut axes = Vec::from_iter(array.shape.iter().zip(&array.strides));
    match order {
        ArrayOrder::C => axes.reverse(),
        ArrayOrder::Fortran => {}
        _ => return true,
    }
    let next = |step: isize, (&extent, &stride): (&usize, &isize)| {
        (extent == 1 || stride == step).then_some(step * extent as isize)
    };
    array.shape.contains(&0) || axes.into_iter().try_fold(1, next).is_some()
}
