//! Finds the loads that the first invocations of a row of the workgroup all make, and gathers the proof.
//!
//! Take a load whose address doesn't vary along an axis. If the first two invocations along it take
//! the same steps as this one, then both load the element. They do so where the steps don't vary along
//! the axis either, and the guard tests that they pass the entry tests that do.
//!
//! The steps and the address may depend on other loads, even from memory that is written. Both
//! invocations make those too, at one address, so by the same argument they get one value.

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{Input, Inst, InstKind, Kernel, Memory, Op, Precision, Space, Value, Values};
use rustc_hash::FxHashMap;

use super::Twins;
use super::paths::{Condition, Paths, Step};
use crate::analysis::alias::Aliases;
use crate::analysis::effects::{is_pure, is_within_type};
use crate::analysis::uniformity::{Axes, Uniformity};
use crate::context::Context;

/// The most that a guard tests.
const MAX_DEMANDS: usize = 48;

/// The deepest expression that a guard computes.
const MAX_DEPTH: u8 = 16;

/// An invocation, as this one sees it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Who {
    This,
    /// The one whose local ids are all 0.
    First,
    /// The one with this local id along an axis, and the same ids along the others.
    Member(u8, u32),
    /// The one whose global id along an axis is greater by so much.
    Neighbour(u8, i32),
}

/// What the guard must find true.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Demand {
    /// The neighbour so far along an axis is in the dispatch.
    Exists(u8, i32),
    /// A condition holds for someone, if the premises hold for this invocation.
    Passes { who: Who, condition: Condition, premises: Vec<Condition> },
    /// A counter that goes up by 1 from `start`, while it compares so with `bound`, gets to `value + plus`.
    Counts { start: Value, comparison: Op, bound: Value, value: Value, plus: u32 },
}

/// Whose demands a load rests on.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Basis {
    #[default]
    Nothing,
    /// They are the same for the whole workgroup.
    Workgroup,
    Invocation,
}

/// Loads that are of constant elements in each invocation that finds the demands met.
pub(super) struct Proof {
    pub(super) loads: Vec<Inst>,
    /// Each may load only what those before it have made constant.
    pub(super) demands: Vec<Demand>,
    pub(super) bases: SecondaryMap<Inst, Basis>,
    pub(super) paths: Paths,
    pub(super) uniformity: Uniformity,
}

impl Proof {
    /// The axes along which the invocations of a workgroup may differ in meeting a demand.
    pub(super) fn axes(&self, demand: &Demand) -> Axes {
        let of = |value| self.uniformity.value(value);
        match *demand {
            Demand::Exists(axis, _) => Axes::matching(|it| it == usize::from(axis)),
            Demand::Passes { who: Who::Member(axis, _), condition, .. } => {
                Axes::matching(|it| it != usize::from(axis) && of(condition.value).contains(it))
            }
            Demand::Passes { condition, ref premises, .. } => {
                premises.iter().fold(of(condition.value), |axes, premise| axes | of(premise.value))
            }
            Demand::Counts { start, bound, value, .. } => of(start) | of(bound) | of(value),
        }
    }
}

pub(super) struct Prover<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) twins: &'a Twins,
    aliases: Aliases,
    pub(super) proof: Proof,
    proven: EntitySet<Inst>,
    /// For each value that a guard can compute, the depth of its expression.
    depths: SecondaryMap<Value, Option<u8>>,
    /// The loads that the first invocations along some axis make, with that axis.
    pub(super) common: Vec<(Inst, usize)>,
    /// The last proven load of each address, and the way to it.
    latest: FxHashMap<(Memory, Values), (Inst, Vec<Step>)>,
}

impl<'a> Prover<'a> {
    pub(super) fn new(kernel: &'a Kernel, context: &'a Context) -> Self {
        let (loads, demands, bases, proven, depths, common, latest) = Default::default();
        Self {
            kernel,
            twins: &context.twins,
            aliases: context.aliases(kernel),
            proof: Proof {
                loads,
                demands,
                bases,
                paths: Paths::of(kernel),
                uniformity: Uniformity::of(kernel),
            },
            proven,
            depths,
            common,
            latest,
        }
    }

    /// The loads that need no guard.
    pub(super) fn certain_loads(mut self) -> Vec<Inst> {
        self.walk(false);
        self.proof.loads
    }

    pub(super) fn all_loads(mut self) -> Option<Proof> {
        self.walk(true);
        self.ask_neighbours();
        Some(self.proof).filter(|proof| !proof.loads.is_empty())
    }

    fn walk(&mut self, may_demand: bool) {
        let kernel = self.kernel;
        for inst in kernel.walk(kernel.body) {
            if self.is_suspect(inst)
                && let Some(steps) = self.proof.paths.to(inst)
            {
                self.ask_workgroup(inst, steps, may_demand);
            }
            if let Some(depth) = self.depth(inst) {
                self.depths[kernel[inst].results[0]] = Some(depth);
            }
        }
    }

    /// Whether it reads a memory that has a twin, or the twin.
    pub(super) fn is_suspect(&self, inst: Inst) -> bool {
        matches!(self.kernel[inst].kind, InstKind::Load(memory) | InstKind::Sample(memory, _)
            if self.twins.concern(memory))
    }

    pub(super) fn is_constant(&self, load: Inst) -> bool {
        self.proven.contains(load)
            || self.kernel[load].kind.memory().is_some_and(|it| !self.aliases.may_change(it))
    }

    /// Records that a load is of a constant element if some demands are met, unless those get too many.
    pub(super) fn accept(&mut self, load: Inst, demands: Vec<Demand>) -> bool {
        if self.proof.demands.len() + self.price(&demands) > MAX_DEMANDS {
            return false;
        }
        if !self.is_constant(load) {
            self.proof.loads.push(load);
            self.proven.insert(load);
        }
        for demand in demands {
            let is_shared = self.proof.axes(&demand).is_empty();
            let basis = if is_shared { Basis::Workgroup } else { Basis::Invocation };
            self.proof.bases[load] = self.proof.bases[load].max(basis);
            if !self.proof.demands.contains(&demand) {
                self.proof.demands.push(demand);
            }
        }
        true
    }

    /// How many of some demands the guard doesn't test yet.
    pub(super) fn price(&self, demands: &[Demand]) -> usize {
        demands.iter().filter(|it| !self.proof.demands.contains(it)).count()
    }

    fn ask_workgroup(&mut self, load: Inst, steps: Vec<Step>, may_demand: bool) {
        let data = &self.kernel[load];
        let address = match data.kind {
            InstKind::Load(memory) => Some((self.twins.original(memory), data.args.clone())),
            _ => None,
        };
        // An element that this invocation has found constant on its way here still is.
        let earlier = address.as_ref().and_then(|address| self.latest.get(address));
        if let Some(&(earlier, _)) = earlier.filter(|(_, way)| steps.starts_with(way)) {
            self.proof.bases[load] = self.proof.bases[earlier];
            self.accept(load, Vec::new());
            return;
        }
        let may_demand = may_demand && !self.is_constant(load);
        let choices = (0..3).filter_map(|axis| Some((axis, self.members(load, &steps, axis)?)));
        let cheapest = choices
            .filter(|(_, demands)| may_demand || demands.is_empty())
            .min_by_key(|(_, demands)| (self.price(demands), demands.len()));
        if let Some((axis, demands)) = cheapest
            && self.accept(load, demands)
        {
            self.common.push((load, axis));
        }
        if self.is_constant(load) {
            self.latest.extend(address.map(|address| (address, (load, steps))));
        }
    }

    /// What it takes for two of the first invocations along an axis to make a load whenever this one does.
    fn members(&self, load: Inst, steps: &[Step], axis: usize) -> Option<Vec<Demand>> {
        if self.kernel[load].args.iter().any(|&index| self.varies(index, axis)) {
            return None;
        }
        let (mut tests, mut count) = (Vec::new(), 2);
        for &step in steps.iter().filter(|&&step| self.step_varies(step, axis)) {
            match step {
                Step::Entry(test) if self.is_computable(test.value) => tests.push(test),
                Step::Test(test) if self.stops_only_one(test, axis) => count += 1,
                _ => return None,
            }
        }
        let passes = |condition| {
            let who = move |id| Who::Member(axis as u8, id);
            (0..count).map(move |id| Demand::Passes { who: who(id), condition, premises: vec![] })
        };
        (count <= self.kernel.workgroup[axis]).then(|| tests.into_iter().flat_map(passes).collect())
    }

    /// Whether at most one invocation along an axis fails a test, as with `j != i`.
    pub(super) fn stops_only_one(&self, test: Condition, axis: usize) -> bool {
        let Some((op, &[a, b])) = self.kernel.as_op(test.value) else { return false };
        let singles_out = |id, other| self.id_axis(id) == Some(axis) && !self.varies(other, axis);
        op == if test.truth { Op::Ne } else { Op::Eq }
            && self.kernel[test.value].precision == Precision::High
            && (singles_out(a, b) || singles_out(b, a))
    }

    /// The axis whose global id a value is, signed or not.
    pub(super) fn id_axis(&self, value: Value) -> Option<usize> {
        let (kernel, data) = (self.kernel, &self.kernel[value]);
        let inst = &kernel[kernel.definition(value)?];
        match inst.kind {
            _ if !data.ty.is_index() || data.precision != Precision::High => None,
            InstKind::Input(Input::GlobalId(axis)) => Some(axis.into()),
            InstKind::Op { op: Op::Convert(_), .. } if self.is_computable(value) => {
                self.id_axis(inst.args[0])
            }
            _ => None,
        }
    }

    pub(super) fn varies(&self, value: Value, axis: usize) -> bool {
        self.proof.uniformity.value(value).contains(axis)
    }

    pub(super) fn step_varies(&self, step: Step, axis: usize) -> bool {
        match step {
            Step::Entry(test) | Step::Test(test) => self.varies(test.value, axis),
            Step::Loop(inst) | Step::Past(inst) => {
                self.proof.uniformity.branching(inst).contains(axis)
            }
        }
    }

    /// Whether a guard can compute a value, for this invocation or another, before anything else runs.
    pub(super) fn is_computable(&self, value: Value) -> bool {
        self.value_depth(value).is_some()
    }

    fn value_depth(&self, value: Value) -> Option<u8> {
        self.kernel.as_constant(value).map_or(self.depths[value], |_| Some(0))
    }

    fn depth(&self, inst: Inst) -> Option<u8> {
        let (kernel, data) = (self.kernel, &self.kernel[inst]);
        let &[result] = &data.results[..] else { return None };
        let deepest =
            data.args.iter().try_fold(0, |depth, &arg| Some(self.value_depth(arg)?.max(depth)))?;
        let is_uniform = self.proof.uniformity.value(result).is_empty();
        let is_fit = match data.kind {
            // A driver may round a float differently in the guard than in the code.
            InstKind::Op { op, .. } => {
                let is_float = |&value: &Value| kernel[value].ty.scalar.is_float();
                let is_exact = !data.args.iter().chain([&result]).any(is_float)
                    || (is_uniform && matches!(op, Op::Convert(_) | Op::Extract));
                is_exact && (is_uniform || is_steady(op, kernel[result].ty.scalar.is_int()))
            }
            InstKind::Input(_) => true,
            InstKind::Size(_) => is_pure(kernel, inst),
            InstKind::Load(memory) if kernel[memory].space == Space::Local => false,
            InstKind::Load(memory) if kernel[memory].is_constant() => is_within_type(kernel, inst),
            InstKind::Load(_) => is_uniform && self.is_constant(inst) && self.is_foreseen(inst),
            _ => false,
        };
        (is_fit && kernel[result].precision == Precision::High && deepest < MAX_DEPTH)
            .then_some(deepest + 1)
    }

    /// Whether a guard can tell that the first invocation makes a load, and has a witness for it.
    fn is_foreseen(&self, load: Inst) -> bool {
        let is_known = |step: &Step| match *step {
            Step::Entry(test) => self.is_computable(test.value),
            Step::Loop(_) => true,
            Step::Test(_) | Step::Past(_) => false,
        };
        self.proof.bases[load] <= Basis::Workgroup
            && self.proof.paths.to(load).is_some_and(|steps| steps.iter().all(is_known))
    }
}

/// Whether neighbours mostly get alike results from an operation. With a test such as `x % 2 == 0`
/// the guard would be sound, but would hardly ever hold.
fn is_steady(op: Op, gives_integer: bool) -> bool {
    match op {
        Op::And | Op::Or | Op::Not => !gives_integer,
        Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Neg | Op::Shl | Op::Shr => true,
        Op::Min | Op::Max | Op::Clamp | Op::Abs | Op::Select | Op::Any | Op::All => true,
        Op::Lt | Op::Le | Op::Gt | Op::Ge => true,
        Op::Convert(_) | Op::Bitcast(_) | Op::Splat(_) | Op::Construct(_) | Op::Extract => true,
        _ => false,
    }
}
