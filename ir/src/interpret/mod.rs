//! The reference interpreter: runs whole dispatches, and checks one kernel against another.
//!
//! [`run`] changes [`Data`] as a driver would, and stops at what a driver would let pass: an index
//! out of bounds, a race, a divergent barrier, a read of uninitialized shared memory. [`compare`]
//! runs a kernel before and after a rewrite, and checks the results and the addresses touched.
//! [`Expected`] holds a device's results against the interpreter's.
//!
//! Workgroups run one after another. Within one, each invocation in turn runs up to the next
//! barrier or subgroup operation. So atomics have one fixed order, and an invocation that waits for another never ends.
//!
//! ```
//! use kerneline_ir::interpret::{self, Binding, Data, Options};
//! use kerneline_ir::*;
//!
//! let mut kernel = Kernel::new("squares");
//! kernel.workgroup = [4, 1, 1];
//! let shape = Ndarray::new(vec![Extent::Fixed(4)]);
//! let out = MemoryData::new("out", DataType::from(Type::U32).array(None), Space::Ndarray(shape));
//! let out = kernel.memories.push(MemoryData { binding: Some(0), ..out });
//! let mut b = Builder::new(&mut kernel);
//! let i = b.input(Input::GlobalId(0));
//! let square = b.op(Op::Mul, &[i, i]);
//! b.store(&Place::from(out).at(i), square);
//! b.finish()?;
//!
//! let mut data = Data::sample(&kernel, 0);
//! let run = interpret::run(&kernel, &mut data, &Options::default())?;
//! assert_eq!(data.words(&Binding::Storage(0)), Some(&[0, 1, 4, 9][..]));
//! assert_eq!(run.traffic.of("out").stores, 4);
//!
//! data.groups = [2, 1, 1];
//! let fault = interpret::run(&kernel, &mut data, &Options::default()).unwrap_err();
//! assert!(fault.message.starts_with("invocation (4, 0, 0) stores to `out[4]`, out of bounds"));
//! # Ok::<(), Diagnostic>(())
//! ```

mod access;
mod accuracy;
mod address;
mod bounds;
mod code;
mod compare;
mod data;
mod expected;
mod filter;
mod machine;
mod narrow;
mod objects;
mod race;
mod sample;
mod sequence;
mod shadow;
mod subgroup;
mod subset;
mod swaps;
#[cfg(test)]
mod tests;
mod texture;
mod trace;
mod unset;
mod watch;

#[doc(hidden)]
pub use address::{for_each_value, read_lane, write_lane};
pub use compare::{Check, Comparison, Failure, FailureKind, Scope, compare, compare_all};
pub use data::{Binding, Data, Texture};
pub use expected::{Agreement, Expected};
pub use subset::Coverage;
pub use trace::{Access, AccessKind, Object, Stretch, Tally, Trace, Traffic};
pub use unset::{Unset, first_unset_read};

use cranelift_entity::EntitySet;

use crate::{Diagnostic, Inst, Kernel, Memory, Op};

/// How to [`run`] a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The instructions that the whole dispatch may run.
    pub steps: u64,
    /// The instructions that one workgroup may run.
    pub group_steps: u64,
    /// Whether a race is an error.
    pub find_races: bool,
    /// Whether to fill in [`Run::trace`].
    pub trace: bool,
    /// Whether integer results that GLSL leaves open, such as `-1 % 3`, are wild numbers. That
    /// exposes a rewrite that relies on the plausible one.
    pub spoil_open_results: bool,
    /// Whether `mediump` and `lowp` values have only 16 bits. In a kernel whose own such values
    /// fit, that exposes a rewrite that lowers a precision.
    pub narrow_precision: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            steps: 1 << 28,
            group_steps: u64::MAX,
            find_races: true,
            trace: false,
            spoil_open_results: false,
            narrow_precision: false,
        }
    }
}

/// What a dispatch did, besides changing its data.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run {
    /// The workgroups along x, y and z.
    pub groups: [u32; 3],
    /// The instructions that ran.
    pub steps: u64,
    /// How often each memory was accessed.
    pub traffic: Traffic,
    /// The words that were accessed, if [`Options::trace`] asks for them.
    pub trace: Trace,
    /// The first access that counts on more than GLSL promises, though on no more than drivers do.
    pub warnings: Vec<Diagnostic>,
    coverage: Coverage,
}

/// What the interpreter's own analyses ask of a run, and learn from it.
struct Probe {
    /// What is known of the words of buffers. It carries over from one dispatch to the next.
    shadows: shadow::Shadows,
    /// Whether to work out how far a device may stray from each word.
    finds_bounds: bool,
    /// Whether those bounds allow for rounding everywhere, or only for the order of atomics.
    allows_rounding: bool,
    subset: subset::Subset,
    /// The first places where a value didn't fit in 16 bits.
    overflows: Vec<Diagnostic>,
    /// The most accesses, and the most stretches, in the trace.
    trace_limit: usize,
    traces_only_writes: bool,
    /// The accesses that only add to a word, which therefore need not be set.
    additions: EntitySet<Inst>,
    /// The buffer and the word of a read that ended the run because the word was not set.
    unset_read: Option<(usize, usize)>,
}

impl Default for Probe {
    fn default() -> Self {
        Self {
            shadows: shadow::Shadows::default(),
            finds_bounds: false,
            allows_rounding: true,
            subset: subset::Subset::All,
            overflows: Vec::new(),
            trace_limit: usize::MAX,
            traces_only_writes: false,
            additions: EntitySet::new(),
            unset_read: None,
        }
    }
}

/// Runs one dispatch of a [verified](crate::verify) kernel, of [`Data::group_count`] workgroups.
/// Of a program it runs each step, and gives the traffic of all and the rest of the last.
///
/// # Errors
/// The first fault, at its place in the source, with `data` as it was then. Where the interpreter
/// can't tell what a driver would do, or runs out of steps, the severity is
/// [`Unsupported`](crate::Severity::Unsupported).
pub fn run(kernel: &Kernel, data: &mut Data, options: &Options) -> Result<Run, Diagnostic> {
    match kernel.is_program() {
        true => run_all(&kernel.dispatches(), data, options),
        false => Probe::default().run(kernel, data, options),
    }
}

/// As [`run`], for all dispatches of a program: in a row, or as their [script](crate::Script) has it.
///
/// # Errors
/// As for [`run`].
pub fn run_all(
    dispatches: &[Kernel],
    data: &mut Data,
    options: &Options,
) -> Result<Run, Diagnostic> {
    Run::of_all(dispatches, data, options, |it, data| Probe::default().run(it, data, options))
}

impl Run {
    /// Has `run` run each dispatch when its turn comes.
    fn of_all(
        dispatches: &[Kernel],
        data: &mut Data,
        options: &Options,
        mut run: impl FnMut(&Kernel, &mut Data) -> Result<Self, Diagnostic>,
    ) -> Result<Self, Diagnostic> {
        let (traffic, trace, warnings, coverage) = Default::default();
        let mut all = Self { groups: [0; 3], steps: 0, traffic, trace, warnings, coverage };
        let mut sequence = sequence::Sequence::new(dispatches, options);
        while let Some(next) = sequence.next(data)? {
            let Self { groups, steps, traffic, trace, mut warnings, coverage } =
                run(&dispatches[next], data)?;
            (all.groups, all.steps, all.trace) = (groups, steps, trace);
            all.traffic.merge(&traffic);
            all.coverage.add(coverage);
            warnings.retain(|warning| all.warnings.iter().all(|known| known.span != warning.span));
            all.warnings.extend(warnings);
        }
        Ok(all)
    }
}

impl Probe {
    fn run(
        &mut self,
        kernel: &Kernel,
        data: &mut Data,
        options: &Options,
    ) -> Result<Run, Diagnostic> {
        let mut specialized = None;
        if kernel.has_open_sizes() {
            let value = |memory: Memory| {
                let ty = kernel[memory].ty.as_value()?;
                Op::Convert(ty.scalar).evaluate(&[data.values(&kernel[memory]).ok()?.first()?])
            };
            specialized.insert(kernel.clone()).fix_sizes(&value)?;
        }
        let kernel = specialized.as_ref().unwrap_or(kernel);
        let groups = data.group_count(kernel)?;
        data.allocate_temporaries(kernel)?;
        let mut objects = objects::Objects::default();
        let code = code::Code::new(kernel, data, &mut objects, options, self);
        objects.borrow(data, &mut self.shadows);
        let run = machine::dispatch(kernel, &code, &mut objects, groups, options, self);
        let is_partial = run.as_ref().is_ok_and(|run| !run.coverage.is_whole());
        objects.give_back(data, &mut self.shadows, is_partial);
        run
    }
}
