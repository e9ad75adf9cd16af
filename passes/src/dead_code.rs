//! Aggressive dead-code elimination: removes the instructions, whole `if`s and loops, results and
//! parameters that no effect depends on.
//!
//! ```text
//! for j in 0..n { unused += a[j]; }  c[i] = 1;    =>    c[i] = 1;
//! ```
//!
//! Effects are live, and so are the operands of what is live and the branches that decide whether it
//! runs. Nothing else can be observed. Everything starts out dead, so a value that only feeds itself
//! around a loop goes too. Once much is dead the kernel is compacted, so no handle but a memory's
//! outlives this pass.

use cranelift_entity::{EntitySet, SecondaryMap};
use kerneline_ir::{Inst, InstKind, Kernel, Region, Terminator, Value, ValueDef, Values};
use smallvec::SmallVec;

use crate::analysis::effects::{is_pure, is_removable};

/// The share of live instructions below which compaction pays.
const LEAST_LIVE_PERCENT: usize = 80;

pub(crate) fn remove_dead_code(kernel: &mut Kernel) {
    remove_unless(kernel, |kernel, inst| !is_removable(kernel, inst));
}

/// Leaves unused loads in, as the source has them.
pub(crate) fn remove_dead_arithmetic(kernel: &mut Kernel) {
    remove_unless(kernel, |kernel, inst| !is_pure(kernel, inst));
}

/// The values that some effect depends on.
pub(crate) fn live_values(
    kernel: &Kernel,
    has_effect: fn(&Kernel, Inst) -> bool,
) -> EntitySet<Value> {
    Liveness::of(kernel, has_effect).values
}

fn remove_unless(kernel: &mut Kernel, has_effect: fn(&Kernel, Inst) -> bool) {
    let liveness = Liveness::of(kernel, has_effect);
    liveness.sweep(kernel);
    if liveness.insts.iter().count() * 100 < kernel.insts.len() * LEAST_LIVE_PERCENT {
        kernel.compact();
    }
}

fn first_region(kernel: &Kernel, inst: Inst) -> Option<Region> {
    kernel[inst].kind.regions().next()
}

enum Item {
    Inst(Inst),
    Value(Value),
}

#[derive(Default)]
struct Liveness {
    parents: SecondaryMap<Inst, Option<Inst>>,
    owners: SecondaryMap<Region, Option<Inst>>,
    /// The regions that give each `if`, block or loop its results, under its first region.
    sources: SecondaryMap<Region, SmallVec<[Region; 4]>>,
    pending: Vec<Item>,
    insts: EntitySet<Inst>,
    values: EntitySet<Value>,
}

impl Liveness {
    fn of(kernel: &Kernel, has_effect: fn(&Kernel, Inst) -> bool) -> Self {
        let mut liveness = Self::default();
        liveness.parents.resize(kernel.insts.len());
        liveness.owners.resize(kernel.regions.len());
        liveness.sources.resize(kernel.regions.len());
        // Nothing depends on a later statement, so each is marked while it is still in the cache.
        for &statement in &kernel[kernel.body].insts {
            liveness.find_roots(kernel, statement, has_effect);
            while let Some(item) = liveness.pending.pop() {
                match item {
                    Item::Inst(inst) => liveness.mark_inst(kernel, inst),
                    Item::Value(value) => liveness.mark_value(kernel, value),
                }
            }
        }
        liveness
    }

    fn find_roots(&mut self, kernel: &Kernel, inst: Inst, has_effect: fn(&Kernel, Inst) -> bool) {
        if first_region(kernel, inst).is_none() && has_effect(kernel, inst) {
            self.pending.push(Item::Inst(inst));
        }
        for region in kernel[inst].kind.regions() {
            for &inner in &kernel[region].insts {
                self.parents[inner] = Some(inst);
                self.find_roots(kernel, inner, has_effect);
            }
            self.end(kernel, region, inst);
        }
    }

    fn end(&mut self, kernel: &Kernel, region: Region, owner: Inst) {
        self.owners[region] = Some(owner);
        let target = match kernel[region].end {
            Terminator::Exit(label, _) => label,
            Terminator::Yield(_) if matches!(kernel[owner].kind, InstKind::Loop(_)) => return,
            Terminator::Yield(_) => owner,
            Terminator::Return | Terminator::Unreachable => {
                return self.pending.push(Item::Inst(owner));
            }
        };
        if let Some(first) = first_region(kernel, target) {
            self.sources[first].push(region);
        }
    }

    fn mark_inst(&mut self, kernel: &Kernel, inst: Inst) {
        if !self.insts.insert(inst) {
            return;
        }
        self.pending.extend(self.parents[inst].map(Item::Inst));
        // A loop's operands are live only if their parameters are.
        if !matches!(kernel[inst].kind, InstKind::Loop(_)) {
            let unmarked = kernel[inst].args.iter().filter(|&&arg| !self.values.contains(arg));
            self.pending.extend(unmarked.copied().map(Item::Value));
        }
        // Whatever decides on an exit decides how much of its block or loop runs.
        if let Some(first) = first_region(kernel, inst) {
            let deciders = self.sources[first].iter().filter_map(|&region| self.owners[region]);
            self.pending.extend(deciders.map(Item::Inst));
        }
    }

    fn mark_value(&mut self, kernel: &Kernel, value: Value) {
        if !self.values.insert(value) {
            return;
        }
        let position = |values: &[Value]| {
            values.iter().position(|&other| other == value).expect("the kernel is verified")
        };
        match kernel[value].def {
            ValueDef::Constant(_) => {}
            ValueDef::Result(inst) => {
                self.mark_inst(kernel, inst);
                if let Some(first) = first_region(kernel, inst) {
                    let at = position(&kernel[inst].results);
                    let handed_on = |&region: &Region| Item::Value(kernel[region].end.values()[at]);
                    self.pending.extend(self.sources[first].iter().map(handed_on));
                }
            }
            ValueDef::Param(body) => {
                let at = position(&kernel[body].params);
                self.pending
                    .extend(self.owners[body].map(|inst| Item::Value(kernel[inst].args[at])));
                // A `forall` hands nothing on to its indices.
                let next = kernel[body].end.values().get(at).filter(|_| kernel.yields(body));
                self.pending.extend(next.copied().map(Item::Value));
            }
        }
    }

    /// Those of `values` whose counterpart in `models` is live.
    fn live_part(&self, values: &[Value], models: &[Value]) -> Values {
        values
            .iter()
            .zip(models)
            .filter(|&(_, &model)| self.values.contains(model))
            .map(|(&value, _)| value)
            .collect()
    }

    fn sweep(&self, kernel: &mut Kernel) {
        kernel.retain(kernel.body, &|_, inst| self.insts.contains(inst));
        for (first, &owner) in self.owners.iter() {
            let is_first = |&inst: &Inst| {
                self.insts.contains(inst) && first_region(kernel, inst) == Some(first)
            };
            let Some(inst) = owner.filter(is_first) else { continue };
            // A dead result also goes from every yield and exit that gives it a value.
            let results = kernel[inst].results.clone();
            for &source in &self.sources[first] {
                if let Some(values) = kernel[source].end.values_mut() {
                    *values = self.live_part(values, &results);
                }
            }
            kernel[inst].results = self.live_part(&results, &results);
            if let InstKind::Loop(body) = kernel[inst].kind {
                let params = kernel[body].params.clone();
                kernel[inst].args = self.live_part(&kernel[inst].args, &params);
                kernel[body].params = self.live_part(&params, &params);
                if let Terminator::Yield(next) = &mut kernel[body].end {
                    *next = self.live_part(next, &params);
                }
            }
        }
    }
}
