//! Finds witnesses that load an element by another instruction, or in another iteration.
//!
//! | This invocation loads | The witness |
//! |---|---|
//! | `a[x + 1]`, and `a[x]` somewhere | Invocation `x + 1`, as its `a[x]` |
//! | `a[x + k]`, in a loop over `k` | `x + 1` an iteration earlier, or `x - 1` an iteration later |
//! | `a[i]`, and `a[j]` in a loop over `j` | Those that make `a[j]` constant, when `j` is `i` |
//!
//! The e-graph compares the addresses. A value that it doesn't look into, such as a loaded one, counts
//! as another number for the witness unless it is known to be the same.

use kerneline_ir::{Input, Inst, InstKind, Op, Precision, Region, Terminator, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::paths::{Condition, Step};
use super::proof::{Demand, Prover, Who};
use crate::analysis::loops::{Counter, TestedLoop, defined_in};
use crate::egraph::{Address, Numbering, Viewpoint};

/// The most loads of one address by one neighbour that are tried, and the most values for a counter.
const MAX_TRIALS: usize = 8;

/// A loop whose counter goes up by 1 through a range that a guard can compute, and that has no other exit.
struct Sweep {
    counter: Counter,
    test: Condition,
    /// The values that it defines.
    inside: FxHashSet<Value>,
}

/// The next invocation along an axis, or the one before. With a loop, it is so many iterations ahead.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Neighbour {
    axis: u8,
    by: i32,
    ahead: Option<(Inst, i32)>,
}

struct Search<'p, 'a> {
    prover: &'p Prover<'a>,
    numbering: Numbering,
    /// The values that hold a global id.
    ids: Vec<(Value, u8)>,
    /// The axes along which neighbours can be told from the global id alone.
    axes: Vec<u8>,
    sweeps: FxHashMap<Inst, Sweep>,
    viewpoints: FxHashMap<Neighbour, Viewpoint>,
    /// Who else loads each address, and by which instruction.
    loaders: FxHashMap<Address, Vec<(Neighbour, Inst)>>,
    /// The addresses that a loop of constant loads passes, if its counter gets far enough.
    swept: FxHashMap<Address, Demand>,
}

impl Prover<'_> {
    pub(super) fn ask_neighbours(&mut self) {
        let kernel = self.kernel;
        let is_load = |inst: Inst| matches!(kernel[inst].kind, InstKind::Load(_));
        let loads = kernel.walk(kernel.body).filter(|&inst| is_load(inst) && self.is_suspect(inst));
        let loads = Vec::from_iter(loads);
        if loads.iter().all(|&load| self.is_constant(load)) {
            return;
        }
        let mut search = Search::new(self, &loads);
        let open = loads.iter().filter(|&&load| !self.is_constant(load));
        let choices = Vec::from_iter(open.map(|&load| (load, search.choices(load))));
        for (load, choices) in choices {
            if let Some(demands) = choices.into_iter().min_by_key(|it| self.price(it)) {
                self.accept(load, demands);
            }
        }
    }

    fn sweep(&self, inst: Inst) -> Option<Sweep> {
        let kernel = self.kernel;
        let tested = TestedLoop::of(kernel, inst)?;
        let counter = tested.counter(kernel)?;
        let next = kernel[tested.body].end.values().iter();
        let is_exact = |&value: &Value| kernel[value].precision == Precision::High;
        let breaks =
            |&region: &Region| matches!(kernel[region].end, Terminator::Exit(it, _) if it == inst);
        let is_plain = counter.stride(kernel) == Some(1)
            && matches!(counter.comparison, Op::Lt | Op::Le)
            && !counter.saturates
            && next.chain([&counter.param, &tested.condition]).all(is_exact)
            && self.is_computable(counter.start)
            && self.is_computable(counter.bound)
            && !kernel.may_escape(inst)
            && kernel.walk_regions(tested.body).filter(breaks).count() == 1;
        is_plain.then(|| {
            let test = Condition { value: tested.condition, truth: tested.stays_if };
            Sweep { counter, test, inside: defined_in(kernel, tested.body) }
        })
    }
}

impl Sweep {
    fn reaches(&self, value: Value, plus: u32) -> Demand {
        let Counter { start, comparison, bound, .. } = self.counter;
        Demand::Counts { start, comparison, bound, value, plus }
    }
}

impl<'p, 'a> Search<'p, 'a> {
    fn new(prover: &'p Prover<'a>, loads: &[Inst]) -> Self {
        let kernel = prover.kernel;
        // A row is what a GPU runs together, so the edges of the later axes divide fewer of them.
        let mut axes = Vec::from_iter((0..3).rev().filter(|&it| kernel.workgroup[it as usize] > 1));
        let mut ids = Vec::new();
        for data in kernel.walk(kernel.body).map(|inst| &kernel[inst]) {
            match data.kind {
                InstKind::Input(Input::GlobalId(axis)) => ids.push((data.results[0], axis)),
                // These jump at the border of a workgroup, where `Uniformity` doesn't look.
                InstKind::Input(Input::LocalId(axis) | Input::GroupId(axis)) => {
                    axes.retain(|&other| other != axis)
                }
                InstKind::Input(Input::LocalIndex) => axes.clear(),
                _ => {}
            }
        }
        let loops = loads.iter().filter_map(|&load| innermost(&prover.proof.paths.to(load)?));
        let loops = FxHashSet::from_iter(loops.map(|(_, inst)| inst));
        let sweeps =
            loops.into_iter().filter_map(|inst| Some((inst, prover.sweep(inst)?))).collect();
        let (numbering, (viewpoints, loaders, swept)) =
            (Numbering::new(kernel), Default::default());
        let mut search = Self { prover, numbering, ids, axes, sweeps, viewpoints, loaders, swept };
        search.list_loaders(loads);
        search.list_swept();
        search
    }

    fn list_loaders(&mut self, loads: &[Inst]) {
        for (axis, by) in self.axes.clone().into_iter().flat_map(|axis| [(axis, 1), (axis, -1)]) {
            let neighbour = Neighbour { axis, by, ahead: None };
            for &load in loads {
                let address = self.address_for(neighbour, load);
                let loaders = self.loaders.entry(address).or_default();
                if loaders.iter().filter(|(other, _)| *other == neighbour).count() < MAX_TRIALS {
                    loaders.push((neighbour, load));
                }
            }
        }
    }

    fn list_swept(&mut self) {
        let (prover, kernel) = (self.prover, self.prover.kernel);
        let is_id = |&value: &Value| prover.id_axis(value).is_some();
        let tested = prover.proof.paths.entry_tests.iter().filter_map(|it| kernel.as_op(it.value));
        let indices = tested
            .flat_map(|(_, operands)| operands.iter().copied())
            .filter(|&it| prover.is_computable(it) && !prover.proof.uniformity.value(it).is_empty())
            .chain(
                kernel.walk(kernel.body).flat_map(|it| kernel[it].results.clone()).filter(is_id),
            );
        let indices = Vec::from_iter(indices.take(MAX_TRIALS));
        let mut viewpoints = FxHashMap::default();
        for &(load, axis) in &prover.common {
            let Some((inst, sweep)) = self.swept_by(load, axis) else { continue };
            let param = sweep.counter.param;
            let fitting = indices.iter().filter(|&&index| kernel[index].ty == kernel[param].ty);
            for (index, demand) in Vec::from_iter(fitting.map(|&it| (it, sweep.reaches(it, 0)))) {
                let from = viewpoints
                    .entry((inst, index))
                    .or_insert_with(|| self.numbering.viewpoint(kernel, [(param, index, 0)]));
                let is_same = |value| prover.is_computable(value);
                let address = self.numbering.address_from(kernel, load, from, &is_same);
                self.swept.entry(self.original(address)).or_insert(demand);
            }
        }
    }

    /// The loop in each iteration of which two of the first invocations along an axis make a load,
    /// if this one passes the entry tests.
    fn swept_by(&self, load: Inst, axis: usize) -> Option<(Inst, &Sweep)> {
        let (prover, paths) = (self.prover, &self.prover.proof.paths);
        let steps = paths.to(load).filter(|steps| paths.enters(steps))?;
        let [Step::Loop(inst), Step::Test(test), ref rest @ ..] = steps[paths.entry_tests.len()..]
        else {
            return None;
        };
        let sweep = self.sweeps.get(&inst).filter(|sweep| sweep.test == test)?;
        let spares =
            |step: &Step| matches!(*step, Step::Test(it) if prover.stops_only_one(it, axis));
        (matches!(prover.kernel[load].kind, InstKind::Load(_)) && rest.iter().all(spares))
            .then_some((inst, sweep))
    }

    /// The ways to prove that a load's element is constant, each with what it demands.
    fn choices(&mut self, load: Inst) -> Vec<Vec<Demand>> {
        let (kernel, paths) = (self.prover.kernel, &self.prover.proof.paths);
        let Some(steps) = paths.to(load) else { return Vec::new() };
        let address = self.numbering.address(kernel, load);
        let address = self.original(address);
        let swept = self.swept.get(&address).filter(|_| paths.enters(&steps));
        let mut choices = Vec::from_iter(swept.map(|it| vec![it.clone()]));
        for (neighbour, theirs) in self.loaders.get(&address).cloned().unwrap_or_default() {
            choices.extend(paths.to(theirs).and_then(|way| self.takes(neighbour, &way, &steps)));
        }
        for (axis, ahead) in self.axes.clone().into_iter().flat_map(|axis| [(axis, -1), (axis, 1)])
        {
            choices.extend(self.sliding(load, &address, &steps, axis, ahead));
        }
        choices
    }

    /// What it takes for one neighbour to make a load in the iteration before, and the other in that
    /// after. With two iterations or more, each has one of those.
    fn sliding(
        &mut self,
        load: Inst,
        address: &Address,
        steps: &[Step],
        axis: u8,
        ahead: i32,
    ) -> Option<Vec<Demand>> {
        let (at, inst) = innermost(steps)?;
        let sweep = self.sweeps.get(&inst)?;
        let is_tested = |step: &Step| step.condition().is_some();
        if steps.get(at + 1) != Some(&Step::Test(sweep.test))
            || !steps[at + 2..].iter().all(is_tested)
        {
            return None;
        }
        let mut demands = vec![sweep.reaches(sweep.counter.start, 1)];
        let way = [&steps[..=at], &steps[at + 2..]].concat();
        for by in [1, -1] {
            let neighbour = Neighbour { axis, by, ahead: Some((inst, by * ahead)) };
            if self.address_for(neighbour, load) != *address {
                return None;
            }
            demands.extend(self.takes(neighbour, &way, steps)?);
        }
        Some(demands)
    }

    /// What it takes for a neighbour to go one way whenever this invocation goes its own.
    fn takes(&mut self, neighbour: Neighbour, way: &[Step], own: &[Step]) -> Option<Vec<Demand>> {
        let (prover, Neighbour { axis, by, .. }) = (self.prover, neighbour);
        let (kernel, who) = (prover.kernel, Who::Neighbour(axis, by));
        let mut class = |it: Condition| (self.numbering.class(kernel, it.value), it.truth);
        let passed = Vec::from_iter(own.iter().filter_map(|step| step.condition()).map(&mut class));
        // With fewer premises the guard is shorter, and only fails more often.
        let premises = Vec::from_iter(own.iter().filter_map(|&step| match step {
            Step::Test(it) if prover.varies(it.value, axis.into()) => {
                Some(it).filter(|it| prover.is_computable(it.value))
            }
            _ => None,
        }));
        let mut demands = vec![Demand::Exists(axis, by)];
        for &step in way {
            let Some(condition) = step.condition() else {
                (own.contains(&step) && !prover.step_varies(step, axis.into())).then_some(())?;
                continue;
            };
            let class = self.seen_by(neighbour, |numbering, from, is_same| {
                numbering.class_from(kernel, condition.value, from, is_same)
            });
            if !passed.contains(&(class, condition.truth)) {
                prover.is_computable(condition.value).then_some(())?;
                let premises = if let Step::Entry(_) = step { vec![] } else { premises.clone() };
                demands.push(Demand::Passes { who, condition, premises });
            }
        }
        Some(demands)
    }

    fn address_for(&mut self, neighbour: Neighbour, load: Inst) -> Address {
        let kernel = self.prover.kernel;
        let address = self.seen_by(neighbour, |numbering, from, is_same| {
            numbering.address_from(kernel, load, from, is_same)
        });
        self.original(address)
    }

    fn seen_by<T>(
        &mut self,
        neighbour: Neighbour,
        ask: impl FnOnce(&mut Numbering, &mut Viewpoint, &dyn Fn(Value) -> bool) -> T,
    ) -> T {
        let (prover, Neighbour { axis, by, ahead }) = (self.prover, neighbour);
        let sweep = ahead.map(|(inst, ahead)| (&self.sweeps[&inst], ahead));
        let from = self.viewpoints.entry(neighbour).or_insert_with(|| {
            let ids = self.ids.iter().filter(|id| id.1 == axis).map(|&(id, _)| (id, id, by));
            let counter = sweep.map(|(it, ahead)| (it.counter.param, it.counter.param, ahead));
            self.numbering.viewpoint(prover.kernel, ids.chain(counter))
        });
        let is_same = |value: Value| {
            let may_iterate = sweep.is_some_and(|(it, _)| it.inside.contains(&value));
            !prover.varies(value, axis.into()) && (!may_iterate || prover.is_computable(value))
        };
        ask(&mut self.numbering, from, &is_same)
    }

    fn original(&self, address: Option<Address>) -> Address {
        let mut address = address.expect("a load has an address");
        address.memory = self.prover.twins.original(address.memory);
        address
    }
}

/// The innermost loop on a way, and its position.
fn innermost(steps: &[Step]) -> Option<(usize, Inst)> {
    steps.iter().enumerate().rev().find_map(|(at, step)| match *step {
        Step::Loop(inst) => Some((at, inst)),
        _ => None,
    })
}
