//! From a program to its optimized dispatches.
//!
//! Below `-O3`, each step becomes one dispatch. At `-O3`:
//!
//! 1. [`fusion`] merges steps, and [`texels`] and [`temporaries`] remove the images and arrays that
//!    only linked them.
//! 2. [`restructure`] maps reductions ([`reduce`], [`privatize`]) and walks along rows ([`rows`]) to
//!    workgroups that cooperate.
//! 3. [`tiles`] chooses a schedule for each other step.

mod accumulate;
mod counted;
mod doubles;
mod emit;
mod fusion;
mod machine;
mod nests;
mod prefetches;
mod privatize;
mod races;
mod reduce;
mod restructure;
mod rows;
mod step;
mod temporaries;
mod texels;
mod tiles;

use kerneline_ir::{Diagnostic, Inst, InstKind, Kernel, Launch, Space, Span, usual_workgroup};

pub(crate) use self::accumulate::{Accumulator, combine_into, combiner, unless_idle};
use self::doubles::Deferred;
pub(crate) use self::emit::Arithmetic;
pub(crate) use self::machine::shared_bytes;
use self::machine::{Machine, Partials};
pub(crate) use self::privatize::{MAX_REPLICAS, SharedCopy};
use self::restructure::{Restructured, Restructurer};
use self::step::Step;
use crate::specialize::specialize;
use crate::{Level, Limits, Remark, Report, Schedule, Settings, Verdict, optimize};

/// Decisions about whole steps, for `--explain`.
type Notes = Vec<(Span, String)>;

/// The place and the reason why a transformation doesn't apply.
struct Refusal(Span, &'static str);

/// The optimized dispatches that run a program, in launch order. Any other kernel gives one.
///
/// They need not pair up with the program's steps, and may declare
/// [temporaries](kerneline_ir::Ndarray::is_temporary) of their own.
///
/// # Errors
/// As for [`dispatches`] and [`optimize`].
pub fn optimize_program(
    mut program: Kernel,
    settings: &Settings,
) -> Result<Vec<(Kernel, Report)>, Diagnostic> {
    let reshapes = settings.level >= Level::O3 && program.is_program();
    let mut notes = Notes::new();
    let partials = Partials::new(&program);
    let mut steps = match (reshapes, program.is_program()) {
        (true, _) => fused_steps(&program, settings, &mut notes)?,
        (false, true) => program.steps(),
        (false, false) => vec![std::mem::replace(&mut program, Kernel::new(""))],
    };
    // The host's script reads uniforms too, and must see the values that are compiled in.
    if !reshapes && program.is_program() && steps.iter().any(|step| step.cue.is_some()) {
        let mut program = program.clone();
        specialize(&mut program, &settings.known);
        steps = program.steps();
    }
    let (requests, warnings) = prefetches::share_out(&program, &mut steps, settings);
    let mut mapper =
        Mapper { machine: Machine::of(settings), partials, notes, dispatches: Vec::new() };
    for (step, prefetches) in steps.into_iter().zip(requests) {
        let mut settings = settings.clone();
        settings.schedule.prefetches = prefetches;
        if reshapes
            && step.launch == (Launch::Program { states_workgroup: false })
            && settings.schedule.prefetches.is_empty()
        {
            mapper.reshape(Step::new(step).expect("a step has a `forall`"), &settings)?;
        } else {
            mapper.add(step, &settings)?;
        }
    }
    let Mapper { mut dispatches, partials, notes, .. } = mapper;
    dispatches.iter_mut().for_each(|(kernel, _)| partials.settle(kernel));
    if let Some((_, first)) = dispatches.first_mut() {
        first.warnings.extend(warnings);
        for (span, reason) in notes {
            tracing::debug!("{reason}");
            let remark =
                Remark { span, verdict: Verdict::Note, reason, cause: Span::NONE, advice: None };
            first.remarks.extend(settings.explain.then_some(remark));
        }
        first.remarks.sort_by_key(|remark| remark.span);
    }
    Ok(dispatches)
}

fn fused_steps(
    program: &Kernel,
    settings: &Settings,
    notes: &mut Notes,
) -> Result<Vec<Kernel>, Diagnostic> {
    // A race is an error of the source, in the words of its own steps.
    for step in program.steps() {
        step.foralls().try_for_each(|forall| races::private_updates(&step, forall).map(drop))?;
    }
    let mut program = program.clone();
    specialize(&mut program, &settings.known);
    let fuse = |expects_contraction: Option<bool>| {
        let (mut program, mut notes) = (program.clone(), Notes::new());
        // An array that one step stages may be one that the step before writes.
        if let Some(expects_contraction) = expects_contraction
            && settings.schedule.fusion != Some(false)
            && settings.schedule.prefetches.is_empty()
        {
            let storage_blocks = settings.limits.storage_blocks;
            let room = fusion::Room { storage_blocks, expects_contraction };
            fusion::fuse_steps(&mut program, room, &mut notes);
        }
        texels::forward_texels(&mut program, &mut notes);
        temporaries::contract_temporaries(&mut program, &mut notes);
        (program.steps(), notes)
    };
    // Which temporary images stay is known only once all steps are placed.
    let fits = |step: &Kernel| {
        step.memories.values().filter(|it| it.space == Space::Image).count() <= fusion::MAX_IMAGES
    };
    // An update of doubles needs steps of its own around it, and not every fused step can have those.
    let has_form = |step: &Kernel| {
        step.foralls().all(|forall| {
            races::private_updates(step, forall).is_ok_and(|it| Deferred::of(step, &it).is_ok())
        })
    };
    let hopeful = Some(fuse(Some(true))).filter(|(steps, _)| steps.iter().all(fits));
    let mut fused = hopeful.unwrap_or_else(|| fuse(Some(false)));
    if program.values.values().any(|it| it.ty.scalar.bits() == 64) && !fused.0.iter().all(has_form)
    {
        fused = fuse(None);
    }
    let (steps, decisions) = fused;
    notes.extend(decisions);
    Ok(steps)
}

struct Mapper {
    machine: Machine,
    partials: Partials,
    notes: Notes,
    dispatches: Vec<(Kernel, Report)>,
}

impl Mapper {
    /// Adds a step, with those that its updates of `f64`s need around it. It adds all or none.
    fn add(&mut self, step: Kernel, settings: &Settings) -> Result<(), Diagnostic> {
        let is_wide = |inst: Inst| {
            matches!(step[inst].kind, InstKind::Atomic(..)) && !step.has_atomic_form(inst)
        };
        let forall = step.foralls().next().filter(|_| step.walk(step.body).any(is_wide));
        let deferred = forall.map(|it| Deferred::of(&step, &races::private_updates(&step, it)?));
        let Some(deferred) = deferred.transpose()?.filter(|it| !it.is_empty()) else {
            return self.optimize(step, settings);
        };
        let (before, own, after) =
            deferred.split(step, |array| self.partials.declare_beside(array));
        let plain = Settings {
            level: settings.level.min(Level::O2),
            schedule: Schedule::default(),
            ..settings.clone()
        };
        // Only the step itself can refuse its schedule.
        self.optimize(own, settings)?;
        let own = self.dispatches.pop();
        before.into_iter().try_for_each(|step| self.optimize(step, &plain))?;
        self.dispatches.extend(own);
        after.into_iter().try_for_each(|step| self.optimize(step, &plain))
    }

    fn optimize(&mut self, mut kernel: Kernel, settings: &Settings) -> Result<(), Diagnostic> {
        let report = optimize(&mut kernel, settings)?;
        self.dispatches.push((kernel, report));
        Ok(())
    }

    fn reshape(&mut self, step: Step, settings: &Settings) -> Result<(), Diagnostic> {
        let Self { machine, partials, notes, .. } = self;
        let Restructured { dispatches, plain } =
            Restructurer { machine, partials, notes, fast_math: settings.fast_math }
                .restructure(step);
        // These have spread their work already.
        let settled =
            Settings { level: Level::O2, schedule: Schedule::default(), ..settings.clone() };
        dispatches.into_iter().try_for_each(|kernel| self.add(kernel, &settled))?;
        let Some(mut step) = plain else { return Ok(()) };
        if !settings.schedule.shapes_dispatches() {
            for (schedule, purpose) in tiles::schedules(&mut step, &self.machine) {
                let choices = Vec::from_iter(
                    schedule.choices().into_iter().map(|(flag, value)| format!("--{flag} {value}")),
                );
                // A schedule that the step or the limits refuse gives way to the next.
                if self
                    .add(
                        step.kernel.clone(),
                        &Settings { schedule: schedule.clone(), ..settings.clone() },
                    )
                    .is_ok()
                {
                    if let Some((_, report)) = self.dispatches.last_mut() {
                        report.warnings.clear();
                        report.chosen = Some(schedule);
                    }
                    self.notes.push((
                        step.kernel[step.forall].span,
                        format!("this step is {purpose}, and gets {}", choices.join(" ")),
                    ));
                    return Ok(());
                }
            }
        }
        self.add(step.kernel, settings)
    }
}

/// A dispatch for each step of a program, as written. Any other kernel is its own one dispatch.
///
/// # Errors
/// The iterations of a `forall` race, or need an atomic that no GPU has.
pub fn dispatches(program: &Kernel, limits: &Limits) -> Result<Vec<Kernel>, Diagnostic> {
    let mut steps = program.steps();
    steps.iter_mut().try_for_each(|step| map(step, limits))?;
    Ok(steps)
}

/// Turns a program of one step into a dispatch.
pub(crate) fn map(step: &mut Kernel, limits: &Limits) -> Result<(), Diagnostic> {
    let private = match Vec::from_iter(step.foralls())[..] {
        [] => return Ok(()),
        [forall] => races::private_updates(step, forall)?,
        [_, second, ..] => {
            return Err(Diagnostic::error(
                step[second].span,
                "each step must be optimized on its own",
            ));
        }
    };
    Deferred::of(step, &private)?;
    step.map_forall(
        |ranges| fitted(usual_workgroup(ranges), limits),
        |inst| private.contains(&inst),
    );
    Ok(())
}

/// Halves a workgroup's longest side until it is within the limits.
fn fitted(workgroup: [u32; 3], limits: &Limits) -> [u32; 3] {
    let mut sizes =
        [0, 1, 2].map(|axis| 1 << workgroup[axis].min(limits.workgroup[axis]).max(1).ilog2());
    while sizes.iter().product::<u32>() > limits.invocations.max(1) {
        sizes.iter_mut().max().into_iter().for_each(|longest| *longest /= 2);
    }
    sizes
}
