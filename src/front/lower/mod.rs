//! What the readers of WGSL and SPIR-V share. Both languages have pointers, arrays and structs as
//! values, and stated offsets, and this turns all of those into the IR's memories and accesses.

mod data;
mod emitter;
mod layout;
mod pointer;
mod shape;
mod texture;
mod variables;

use std::rc::Rc;

use kerneline_ir::{Barrier, Diagnostic, Kernel, Memory, Span, Value};
use rustc_hash::FxHashMap;

pub(super) use self::emitter::Emitter;
pub(super) use self::pointer::Pointer;
pub(super) use self::shape::{DataShape, Field, Kind, Matrices};
pub(super) use self::texture::{Level, Sampling};
pub(super) use self::variables::{Class, Variable};
use super::fit_to_gl::{Resource, number_bindings, unmatched};
use crate::{Frozen, Module, Options};

pub(super) type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// The most steps that lowering takes. It bounds what inlining and copying can make of a small file.
const MAX_STEPS: u64 = 2_000_000;

/// What an expression gives.
#[derive(Clone)]
pub(super) enum Item {
    Value(Value),
    /// Also a texture or a sampler.
    Pointer(Pointer),
    /// An array or a struct, part by part.
    Parts(Rc<DataShape>, Rc<[Item]>),
    /// An array or a struct in memory that no longer changes.
    Stored(Pointer),
    /// An array or a struct of zeros.
    Zero(Rc<DataShape>),
}

impl Item {
    pub fn value(&self) -> Result<Value> {
        match self {
            Self::Value(value) => Ok(*value),
            _ => invalid("an operand is no scalar, vector or matrix"),
        }
    }

    pub fn pointer(&self) -> Result<&Pointer> {
        match self {
            Self::Pointer(pointer) => Ok(pointer),
            _ => invalid("an operand is no pointer"),
        }
    }
}

/// What the language and the target ask for.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    /// Whether sets, offsets and separate samplers stay as they are stated.
    pub is_for_vulkan: bool,
    /// Whether the output is GLSL, whose structs can't state offsets.
    pub is_for_glsl: bool,
    /// Whether the source's own declarations go to WebGPU, which confines indices and zeroes shared memory.
    pub stays_wgsl: bool,
    /// Whether indices are confined to their array.
    pub confines_indices: bool,
    /// The target's version of desktop GLSL, or 0 for ES, which can't count levels and samples.
    pub desktop_version: u16,
}

impl Rules {
    pub fn new(options: &Options) -> Self {
        let is_for_vulkan = options.spirv || options.wgsl || options.vulkan.is_some();
        let desktop = options.target.filter(|it| !it.es).map_or(0, |it| it.number);
        Self {
            is_for_vulkan,
            is_for_glsl: !(options.spirv || options.wgsl),
            stays_wgsl: false,
            confines_indices: false,
            desktop_version: if is_for_vulkan { 450 } else { desktop },
        }
    }

    /// Gives a module GL's bindings if it is for GL, and returns it with its warnings.
    pub fn conclude(
        self,
        mut module: Module,
        resources: &[Resource],
        options: &Options,
    ) -> Result<(Module, Vec<Diagnostic>)> {
        module.dialect.is_vulkan = self.is_for_vulkan;
        module.dialect.entry = Some(module.kernel.name.clone());
        let mut warnings = Vec::new();
        if !self.is_for_vulkan {
            number_bindings(&mut module.kernel, resources, &options.bindings)?;
            warnings = unmatched(resources, &options.bindings);
        } else if !options.bindings.is_empty() {
            warnings.push(Diagnostic::warning(
                Span::NONE,
                "--bind has no effect: for Vulkan and WebGPU, bindings stay",
            ));
        }
        warnings.extend(Frozen::warning(&module.frozen));
        Ok((module, warnings))
    }
}

/// The kinds of memory whose accesses a barrier orders.
#[derive(Clone, Copy, Default)]
pub(super) struct Ordered {
    pub shared: bool,
    pub buffers: bool,
    pub images: bool,
    pub counters: bool,
}

/// A kernel that is being built.
pub(super) struct Lowering<'k> {
    pub emit: Emitter<'k>,
    pub rules: Rules,
    /// The tables made so far, by the parts that they hold. Keeping those keeps their address.
    tables: FxHashMap<*const Item, (Rc<[Item]>, Pointer)>,
    /// Whether each texture's reads so far compare depths.
    compares: FxHashMap<Memory, bool>,
    steps: u64,
}

impl<'k> Lowering<'k> {
    pub fn new(kernel: &'k mut Kernel, rules: Rules) -> Self {
        let (tables, compares) = Default::default();
        Self { emit: Emitter::new(kernel), rules, tables, compares, steps: 0 }
    }

    pub fn spend(&mut self, steps: u32) -> Result {
        self.steps += u64::from(steps);
        if self.steps > MAX_STEPS {
            return excessive(format!(
                "with its calls inlined, the shader has more than {MAX_STEPS} operations"
            ));
        }
        Ok(())
    }

    pub fn check_workgroup(&self) -> Result {
        let size = self.emit.kernel.workgroup;
        let invocations = size.into_iter().try_fold(1_u32, u32::checked_mul);
        if invocations.is_none_or(|count| count == 0 || i32::try_from(count).is_err()) {
            return invalid(format!("no workgroup has the size {size:?}"));
        }
        Ok(())
    }

    /// Emits the barriers that order the invocation's own accesses.
    pub fn order(&mut self, kinds: Ordered) {
        let barriers = [
            (kinds.shared, Barrier::Shared),
            (kinds.buffers, Barrier::Buffer),
            (kinds.images, Barrier::Image),
            (kinds.counters, Barrier::Counter),
        ];
        barriers.into_iter().filter(|it| it.0).for_each(|(_, barrier)| self.emit.barrier(barrier));
    }

    pub fn finish(mut self) -> Result {
        self.emit.allow_reads();
        self.emit.builder.finish()
    }
}

/// Refuses what may be valid. [`Span::NONE`] becomes the place of the construct around it.
pub(super) fn unsupported<T>(what: impl std::fmt::Display) -> Result<T> {
    Err(Diagnostic::unsupported(Span::NONE, format!("{what} can't be translated")))
}

/// Refuses what is valid, but beyond a limit of ours.
pub(super) fn excessive<T>(cause: String) -> Result<T> {
    Err(Diagnostic::unsupported(Span::NONE, cause))
}

pub(super) fn invalid<T>(cause: impl Into<String>) -> Result<T> {
    Err(Diagnostic::error(Span::NONE, cause))
}

/// Gives an error a place, unless it has one.
pub(super) fn located(span: Span) -> impl Fn(Diagnostic) -> Diagnostic {
    move |mut error| {
        if error.span == Span::NONE {
            error.span = span;
        }
        error
    }
}
