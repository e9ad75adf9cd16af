//! Has one invocation do the work that is the same for its whole workgroup.
//!
//! ```text
//!                                        if local_index == 0 {
//!                                            ready = false;
//!                                            if !outside { held = mean(bins);  ready = true; }
//!                                        }
//!                                        barrier;
//! if outside { return; }                 if outside { return; }
//! e = mean(bins);                  =>    e = if ready { held } else { mean(bins) };
//! ```
//!
//! The first invocation runs ahead, through the guards on its way to the work. So it makes only loads
//! that it would have made anyway, and the barrier stands where all arrive. If a guard stops it, the
//! others do the work as before. The work and the guards may read only what the kernel never writes,
//! so they give the same at any time.

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{
    Barrier, Builder, DataType, Input, Insertions, Inst, InstKind, Kernel, MemoryData, Op, Place,
    ProgramPoint, Region, Scalar, Space, Span, Substitution, Terminator, Type, Value, ValueDef,
    Values,
};
use rustc_hash::FxHashSet;

use super::{invocations, spare_words};
use crate::analysis::alias::Aliases;
use crate::analysis::effects::{escaping, is_pure, plain_read};
use crate::analysis::uniformity::Uniformity;
use crate::coarsen::work_of;
use crate::context::Context;
use crate::program::Arithmetic;
use crate::slices::{extends_slice, operands};

/// What the barrier and the branches cost, in accesses.
const OVERHEAD: u64 = 32;

/// A value is handed on only if computing it costs so many times as much as loading it.
const LEAST_SAVING: u64 = 4;

/// Returns whether any work is now shared.
pub(crate) fn share_uniform_work(kernel: &mut Kernel, context: &mut Context) -> bool {
    // Invocations that run together do uniform work for the price of one anyway.
    let width = context.profile.mapping.width;
    let Some(subgroups) = invocations(kernel).map(|it| it.div_ceil(width)).filter(|&it| it > 1)
    else {
        return false;
    };
    let uniformity = Uniformity::of(kernel);
    let mut search = Search {
        kernel,
        aliases: context.aliases(kernel),
        escaping: escaping(kernel),
        uses: kernel.use_counts(),
        costs: work_of(kernel, context.profile),
        uniformity,
        access_cost: context.profile.access_cost,
        subgroups: subgroups.into(),
        path: Vec::new(),
        found: Vec::new(),
    };
    search.region(kernel.body);
    let (mut room, mut shared) = (spare_words(kernel, context), Vec::new());
    for work in std::mem::take(&mut search.found) {
        // A vector of three takes the room of four.
        let words = 4 * work.results.len() as u32 + 1;
        let approach = search.approach(&work).and_then(|approach| {
            room = room.checked_sub(words).ok_or("its results don't fit in shared memory")?;
            Ok(approach)
        });
        context.journal.note(work.span, || match approach {
            Ok(_) => "this work is the same for the whole workgroup, so one invocation does it".into(),
            Err(reason) => format!("this work is the same for the whole workgroup, but each invocation does it: {reason}"),
        });
        shared.extend(approach.map(|approach| (work, approach)));
    }
    drop(search);
    let is_worthwhile = !shared.is_empty();
    if is_worthwhile {
        rewrite(kernel, &shared);
    }
    is_worthwhile
}

/// Uniform instructions of one region, with no way out of it between them.
struct Work {
    insts: Vec<Inst>,
    /// Those of their values that are handed on.
    results: Vec<Value>,
    /// The regions around them from the outermost, each with the place in it that leads on.
    path: Vec<(Region, usize)>,
    /// That of the dearest instruction.
    span: Span,
}

/// One step of the first invocation on its way to some work.
enum Step {
    Run(Inst),
    /// Gives up unless a condition has this value.
    Require(Value, bool),
}

struct Search<'k, F> {
    kernel: &'k Kernel,
    aliases: Aliases,
    uniformity: Uniformity,
    escaping: EntitySet<Inst>,
    uses: SecondaryMap<Value, u32>,
    costs: F,
    access_cost: u64,
    subgroups: u64,
    path: Vec<(Region, usize)>,
    found: Vec<Work>,
}

impl<F: Fn(Inst) -> u64> Search<'_, F> {
    fn region(&mut self, region: Region) {
        let (kernel, mut stretch) = (self.kernel, Vec::new());
        for (at, &inst) in kernel[region].insts.iter().enumerate() {
            let escapes = self.escaping.contains(inst);
            if !escapes && self.is_uniform(inst) {
                stretch.push((at, inst));
                continue;
            }
            if escapes {
                self.weigh(region, &std::mem::take(&mut stretch));
            }
            if !matches!(kernel[inst].kind, InstKind::Loop(_)) {
                self.path.push((region, at));
                kernel[inst].kind.regions().for_each(|inner| self.region(inner));
                self.path.pop();
            }
        }
        self.weigh(region, &stretch);
    }

    /// Whether it does nothing but give its results, and the same ones whenever it runs.
    fn is_repeatable(&self, inst: Inst) -> bool {
        let kernel = self.kernel;
        is_pure(kernel, inst)
            || kernel[inst].kind.regions().next().is_some()
            || plain_read(kernel, inst).is_some_and(|memory| {
                matches!(kernel[inst].kind, InstKind::Size(_)) || !self.aliases.may_change(memory)
            })
    }

    fn is_uniform(&self, inst: Inst) -> bool {
        self.kernel.walk_insts(&[inst]).all(|inst| {
            let mut values = self.kernel[inst].args.iter().chain(&self.kernel[inst].results);
            self.is_repeatable(inst) && values.all(|&it| self.uniformity.value(it).is_empty())
        })
    }

    /// Finds the part of a stretch that is worth sharing.
    fn weigh(&mut self, region: Region, stretch: &[(usize, Inst)]) {
        let kernel = self.kernel;
        let total = stretch.iter().fold(0_u64, |sum, it| sum.saturating_add((self.costs)(it.1)));
        if total < OVERHEAD * self.access_cost {
            return;
        }
        // For each value: how often the stretch itself uses it, and the cost of its longest chain.
        let (mut inner_uses, mut chains) =
            (SecondaryMap::<Value, u32>::new(), SecondaryMap::<Value, u64>::new());
        for &(_, inst) in stretch {
            let before =
                operands(kernel, inst).inspect(|&it| inner_uses[it] += 1).map(|it| chains[it]);
            let chain = before.max().unwrap_or(0).saturating_add((self.costs)(inst));
            kernel[inst].results.iter().for_each(|&result| chains[result] = chain);
        }
        let is_worth_holding = |&value: &Value| {
            let ty = kernel[value].ty;
            self.uses[value] > inner_uses[value]
                && chains[value] >= LEAST_SAVING * self.access_cost
                && !ty.is_matrix()
                && (ty.scalar.is_word() || ty.scalar == Scalar::Bool)
        };
        let values = stretch.iter().flat_map(|it| kernel[it.1].results.iter().copied());
        let results = Vec::from_iter(values.filter(is_worth_holding));
        let mut needed = FxHashSet::from_iter(results.iter().copied());
        let mut slice = stretch.to_vec();
        slice.reverse();
        slice.retain(|&(_, inst)| extends_slice(kernel, inst, false, &mut needed));
        slice.reverse();
        let cost = slice.iter().fold(0_u64, |sum, it| sum.saturating_add((self.costs)(it.1)));
        if cost - cost / self.subgroups > (OVERHEAD + results.len() as u64) * self.access_cost
            && let Some(&(_, dearest)) = slice.iter().max_by_key(|it| (self.costs)(it.1))
        {
            self.found.push(Work {
                insts: slice.iter().map(|it| it.1).collect(),
                results,
                path: [&self.path[..], &[(region, slice[0].0)]].concat(),
                span: kernel[dearest].span,
            });
        }
    }

    /// What the first invocation must repeat to know whether it gets to some work, and with which operands.
    fn approach(&self, work: &Work) -> Result<Vec<Step>, &'static str> {
        const UNSTEADY: &str =
            "it, or a test on the way to it, depends on memory that the kernel may write";
        let (kernel, mut steps, mut inner) = (self.kernel, Vec::new(), None);
        let mut needed =
            FxHashSet::from_iter(work.insts.iter().flat_map(|&it| operands(kernel, it)));
        let own = FxHashSet::from_iter(work.insts.iter().copied());
        for &(region, at) in work.path.iter().rev() {
            let owner = &kernel[kernel[region].insts[at]];
            if let (InstKind::If { then, .. }, Some(arm)) = (&owner.kind, inner) {
                needed.insert(owner.args[0]);
                steps.push(Step::Require(owner.args[0], *then == arm));
            }
            // All its operands must be known where the work starts.
            let mut later = kernel[region].insts[at..].iter().filter(|it| !own.contains(*it));
            if inner.is_none()
                && later.any(|&it| kernel[it].results.iter().any(|it| needed.contains(it)))
            {
                return Err(UNSTEADY);
            }
            for &inst in kernel[region].insts[..at].iter().rev() {
                if extends_slice(kernel, inst, self.escaping.contains(inst), &mut needed) {
                    let is_spared = |inst: Inst| self.is_repeatable(inst) || is_store(kernel, inst);
                    kernel.walk_insts(&[inst]).all(is_spared).then_some(()).ok_or(UNSTEADY)?;
                    steps.push(Step::Run(inst));
                }
            }
            inner = Some(region);
        }
        steps.reverse();
        Ok(steps)
    }
}

fn is_store(kernel: &Kernel, inst: Inst) -> bool {
    matches!(kernel[inst].kind, InstKind::Store(_))
}

fn rewrite(kernel: &mut Kernel, shared: &[(Work, Vec<Step>)]) {
    let mut b = Builder::new(kernel);
    let (local, first) = (b.input(Input::LocalIndex), b.constant(0_u32));
    let is_first = b.op(Op::Eq, &[local, first]);
    b.begin_if(is_first);
    let places = Vec::from_iter(shared.iter().map(|(work, steps)| run_ahead(&mut b, work, steps)));
    b.end();
    b.barrier(Barrier::Workgroup);
    let prologue = b.detach();

    let (mut insertions, mut renamed) = (Insertions::default(), Substitution::default());
    for ((work, _), (ready, held)) in shared.iter().zip(places) {
        let start = ProgramPoint::Before(work.insts[0]);
        insertions.build(kernel, start, work.span, |b| {
            let is_ready = b.load(&ready);
            let then = arm(b, |b| held.iter().map(|place| b.load(place)).collect());
            let otherwise = arm(b, |b| {
                let mut map = Substitution::default();
                b.repeat(&work.insts, &mut map);
                map.get_all(&work.results)
            });
            let choice = b.effect(InstKind::If { then, otherwise }, &[is_ready]);
            for &old in &work.results {
                let new = b.kernel.make_value_like(old, ValueDef::Result(choice));
                b.kernel[choice].results.push(new);
                renamed.insert(old, new);
            }
        });
    }
    // What is left of the work is dead, but for the values that are cheaper to compute than to load.
    insertions.apply(kernel);
    let body = kernel.body;
    kernel.substitute(body, &renamed);
    kernel[body].insts.splice(..0, prologue);
}

/// A region that yields what `build` returns.
fn arm(b: &mut Builder, build: impl FnOnce(&mut Builder) -> Values) -> Region {
    let (region, span) = (b.kernel.make_region(), b.span);
    let mut inner = Builder::new(b.kernel);
    inner.span = span;
    let values = build(&mut inner);
    b.kernel[region].insts = inner.detach();
    b.kernel[region].end = Terminator::Yield(values);
    region
}

/// Emits the first invocation's part. Returns where it leaves whether it got to the work, and the results.
fn run_ahead(b: &mut Builder, work: &Work, steps: &[Step]) -> (Place, Vec<Place>) {
    b.span = work.span;
    let declare = |b: &mut Builder, name: &str, ty: Type| {
        let data = MemoryData::new(format!("group_{name}"), DataType::from(ty), Space::Shared);
        Place::from(b.kernel.memories.push(data))
    };
    let ready = declare(b, "ready", Type::BOOL);
    let [no, yes] = [false, true].map(|it| b.constant(it));
    b.store(&ready, no);
    let (label, mut map) = (b.begin_block(), Substitution::default());
    for step in steps {
        match *step {
            Step::Run(inst) => {
                let copy = b.kernel.copy_inst(inst, &mut map);
                for region in b.kernel[copy].kind.regions() {
                    b.kernel.retain(region, &|kernel, inst| !is_store(kernel, inst));
                }
                // Whatever it leaves holds the work, so the work is skipped.
                for region in b.kernel.escapes(copy) {
                    b.kernel[region].end = label.exit();
                }
                b.append(copy);
            }
            Step::Require(condition, truth) => {
                let condition = map.get(condition);
                let holds = if truth { condition } else { b.op(Op::Not, &[condition]) };
                b.exit_unless(holds, label);
            }
        }
    }
    b.repeat(&work.insts, &mut map);
    let held = Vec::from_iter(work.results.iter().map(|&result| {
        let name = b.kernel[result].name.clone().unwrap_or("value".into());
        let place = declare(b, &name, b.ty(result));
        b.store(&place, map.get(result));
        place
    }));
    b.store(&ready, yes);
    b.end();
    (ready, held)
}
