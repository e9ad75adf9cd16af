//! Chooses how to coarsen, by trying each of a profile's candidates and estimating the result.

use kerneline_ir::{Diagnostic, Inst, InstKind, Kernel, Region};

use super::launch::{free_axes, size_forall};
use super::{Edges, rewrite};
use crate::Coarsening;
use crate::analysis::effects::is_pure;
use crate::analysis::loops::{Counter, TestedLoop};
use crate::analysis::pressure::Pressure;
use crate::analysis::stride::{Stride, Strides};
use crate::analysis::uniformity::Uniformity;
use crate::context::Context;
use crate::cost::{INSTRUCTION, value_cost};
use crate::profile::Profile;
use crate::vectorize;

/// The most instructions that all copies together may have.
const MAX_SIZE: usize = 12_000;

/// The iterations that a loop is taken to make, unless it makes fewer for certain.
const ITERATIONS: usize = 32;

/// A candidate must cost at most so many hundredths of the best smaller one.
const IMPROVEMENT: u64 = 93;

/// A kernel in one of its forms, after the passes that follow coarsening.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    /// The work for each original invocation, in sixty-fourths of an instruction.
    work: u64,
    registers: u32,
    is_mostly_vectors: bool,
}

/// The best of a profile's candidates, unless too little is gained or registers run out.
pub(super) fn choose(
    kernel: &Kernel,
    context: &Context,
    finish: &impl Fn(&mut Kernel),
) -> Option<(Coarsening, Edges)> {
    let profile = context.profile;
    let for_vectors =
        (!vectorize::arrays(kernel, context).is_empty()).then_some(vectorize::COARSENING);
    let mut candidates = candidates(kernel, profile, for_vectors).peekable();
    candidates.peek()?;
    let mut plain = kernel.clone();
    finish(&mut plain);
    let (mut to_beat, mut best) =
        (Estimate::of(&plain, profile, [1; 3]).work * profile.worthwhile / 100, None);
    for coarsening in candidates {
        let mut resized = kernel.clone();
        size_forall(&mut resized, kernel.workgroup, coarsening.factors);
        let (estimate, edges) = best_edges(&resized, context, coarsening, finish).ok()?;
        // Without vectors, adjacent copies only spoil coalescing.
        let suits = Some(coarsening) != for_vectors || estimate.is_mostly_vectors;
        if suits && estimate.work <= to_beat && estimate.registers <= profile.coarse_registers {
            (to_beat, best) = (estimate.work * IMPROVEMENT / 100, Some((coarsening, edges)));
        }
    }
    best
}

/// The better way to treat edges under a coarsening.
pub(super) fn best_edges(
    kernel: &Kernel,
    context: &Context,
    coarsening: Coarsening,
    finish: &impl Fn(&mut Kernel),
) -> Result<(Estimate, Edges), Diagnostic> {
    let profile = context.profile;
    let attempt = |edges| {
        let mut trial = kernel.clone();
        let retries = rewrite(&mut trial, context, coarsening, edges)?;
        finish(&mut trial);
        // The loop that retries runs only at edges.
        let body = trial.body;
        let is_loop = |&inst: &Inst| matches!(trial[inst].kind, InstKind::Loop(_));
        if let Some(at) = trial[body].insts.iter().rposition(is_loop).filter(|_| retries) {
            trial[body].insts.truncate(at);
        }
        Ok((Estimate::of(&trial, profile, coarsening.factors), retries))
    };
    let (fast, retries) = attempt(Edges::Retried)?;
    let masked = if retries { attempt(Edges::Masked)?.0 } else { fast };
    let retrying_pays = fast.work * 100 < masked.work * profile.worth_retrying;
    Ok(if retrying_pays { (fast, Edges::Retried) } else { (masked, Edges::Masked) })
}

/// The profile's candidates, and one more, that leave a whole workgroup of a useful size.
fn candidates<'a>(
    kernel: &'a Kernel,
    profile: &'a Profile,
    extra: Option<Coarsening>,
) -> impl Iterator<Item = Coarsening> + 'a {
    let (free, size) = (free_axes(kernel), kernel.walk(kernel.body).count());
    let fits = move |candidate: &Coarsening| {
        let factors = candidate.factors;
        let left = (0..3).map(|axis| {
            if free[axis] { kernel.workgroup[axis] } else { kernel.workgroup[axis] / factors[axis] }
        });
        (0..3).all(|axis| free[axis] || kernel.workgroup[axis].is_multiple_of(factors[axis]))
            && left.fold(1, u32::saturating_mul) >= profile.least_invocations
            && size * factors.iter().product::<u32>() as usize <= MAX_SIZE
    };
    profile.coarsenings.iter().copied().chain(extra).filter(fits)
}

impl Estimate {
    fn of(kernel: &Kernel, profile: &Profile, factors: [u32; 3]) -> Self {
        let (uniformity, pressure) = (Uniformity::of(kernel), Pressure::of(kernel));
        let meter = Meter { kernel, profile, uniformity, strides: Strides::across_lanes(kernel) };
        let work = meter.region(kernel.body).saturating_add(profile.start_cost);
        let copies: u32 = factors.iter().product();
        let registers = pressure.peak(0..u32::MAX);
        let slowed = work.min(1 << 32) * 64 * (profile.halving_registers + u64::from(registers))
            / profile.halving_registers;
        // A lane that a narrow row leaves idle costs about half as much as a busy one.
        let row = u64::from(kernel.workgroup[0]);
        let hundredths = 50 + 50 * row.next_multiple_of(profile.row_lanes.into()) / row;
        Self {
            work: slowed * hundredths / 100 / u64::from(copies),
            registers,
            is_mostly_vectors: vectorize::is_mostly_vectors(kernel),
        }
    }
}

/// What each instruction of a kernel costs, with all that is inside it. A long loop counts in full.
pub(crate) fn work_of<'a>(kernel: &'a Kernel, profile: &'a Profile) -> impl Fn(Inst) -> u64 + 'a {
    let meter = Meter {
        kernel,
        profile,
        uniformity: Uniformity::of(kernel),
        strides: Strides::across_lanes(kernel),
    };
    move |inst| {
        let counter = TestedLoop::of(kernel, inst).and_then(|tested| tested.counter(kernel));
        let is_fixed = |it: &Counter| {
            [it.start, it.bound, it.step].iter().all(|&it| kernel.as_constant(it).is_some())
        };
        let most = ITERATIONS * ITERATIONS;
        let iterations =
            counter.filter(is_fixed).map(|it| it.iterations(kernel, most).unwrap_or(most));
        meter.inst(inst).saturating_mul((iterations.unwrap_or(0) / ITERATIONS).max(1) as u64)
    }
}

struct Meter<'a> {
    kernel: &'a Kernel,
    profile: &'a Profile,
    uniformity: Uniformity,
    strides: Strides,
}

impl Meter<'_> {
    fn region(&self, region: Region) -> u64 {
        self.kernel[region].insts.iter().fold(0, |sum, &inst| sum.saturating_add(self.inst(inst)))
    }

    fn inst(&self, inst: Inst) -> u64 {
        let (kernel, data) = (self.kernel, &self.kernel[inst]);
        let lanes = data
            .results
            .first()
            .or(data.args.last())
            .map_or(1, |&value| kernel[value].ty.lanes() as u64);
        match data.kind {
            InstKind::If { then, otherwise } => {
                self.region(then).saturating_add(self.region(otherwise)).saturating_add(2)
            }
            InstKind::Block(body) => self.region(body),
            InstKind::Loop(body) => {
                let iterations = TestedLoop::of(kernel, inst)
                    .and_then(|tested| tested.counter(kernel)?.iterations(kernel, ITERATIONS));
                self.region(body).saturating_mul(iterations.unwrap_or(ITERATIONS) as u64)
            }
            InstKind::Op { .. } => {
                u64::from(value_cost(kernel, data.results[0]) / INSTRUCTION) * lanes
            }
            _ if is_pure(kernel, inst) => 0,
            InstKind::Load(_)
                if data.args.iter().all(|&index| self.uniformity.value(index).is_empty()) =>
            {
                self.profile.uniform_load_cost
            }
            _ if self.strides.of(inst) == Stride::Far => self.profile.scattered_cost,
            // It is one request, but for four times the bytes.
            InstKind::Load(view) | InstKind::Store(view) if kernel.viewed_array(view).is_some() => {
                2 * self.profile.access_cost
            }
            _ => self.profile.access_cost,
        }
    }
}
