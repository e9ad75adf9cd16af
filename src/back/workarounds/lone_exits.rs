//! Protects what a loop hands on through its only exit, if invocations leave in different iterations.
//!
//! ```text
//! loop { x = a[i]; if x > 0 { break x }  i += 1 }    =>    loop { if never { break 0 }  x = a[i]; ... }
//! ```
//!
//! llvmpipe and lavapipe 22.3 repeat a loop until all lanes of a vector have left it, and spare those that
//! have left only where they write a phi. So such a lane ends with a later `x`, or with the 0 of a masked
//! load. A second exit makes a phi of the result. It is never taken, so it changes nothing else.

use std::borrow::Cow;
use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use kerneline_ir::{
    Builder, Constant, Inst, InstKind, Kernel, Region, Terminator, Value, ValueDef,
};
use kerneline_passes::divergent_loops;

use super::is_group;

pub(super) fn add_second_exits(kernel: &mut Cow<Kernel>) {
    let (clock, defined, starts, first_exits, open, exits) = Default::default();
    let mut walk = Walk { kernel, clock, defined, starts, first_exits, open, exits };
    walk.region(kernel.body);
    let mut exits = walk.exits;
    exits.retain(|_, all| all.iter().any(Handed::is_exposed));
    if exits.is_empty() {
        return;
    }
    let (uses, divergent) = (kernel.use_counts(), divergent_loops(kernel));
    exits.retain(|&(inst, label), all| {
        let mut results = kernel[label].results.iter().zip(all);
        divergent.contains(inst) && results.any(|(&result, it)| it.is_exposed() && uses[result] > 0)
    });
    // No group has such an id. Each exit needs its own, since a driver folds a test that it has passed.
    for ((inst, label), group) in exits.into_keys().zip((0..=u32::MAX).rev()) {
        add_exit(kernel.to_mut(), inst, label, group);
    }
}

fn add_exit(kernel: &mut Kernel, inst: Inst, label: Inst, group: u32) {
    let InstKind::Loop(body) = kernel[inst].kind else { unreachable!("only loops are listed") };
    let types = Vec::from_iter(kernel[label].results.iter().map(|&result| kernel[result].ty));
    let mut b = Builder::new(kernel);
    b.span = b.kernel[inst].span;
    let zeros = types.into_iter().map(|ty| b.constant(Constant::zero(ty))).collect();
    let never = is_group(&mut b, 0, group);
    b.begin_if(never);
    b.terminate(Terminator::Exit(label, zeros));
    b.end();
    let test = b.detach();
    kernel[body].insts.splice(..0, test);
}

/// What the exits from a loop to one label give for one of its results.
struct Handed {
    /// `None` if they differ.
    only: Option<Value>,
    /// Whether later iterations compute it anew.
    is_recomputed: bool,
}

impl Handed {
    fn is_exposed(&self) -> bool {
        self.only.is_some() && self.is_recomputed
    }
}

struct Walk<'k> {
    kernel: &'k Kernel,
    /// Counts the instructions so far.
    clock: u32,
    /// When each value was defined. It is 0 for a constant, and for what is still to come.
    defined: SecondaryMap<Value, u32>,
    /// When each block and loop began.
    starts: SecondaryMap<Inst, u32>,
    /// When each loop could first be left.
    first_exits: SecondaryMap<Inst, Option<u32>>,
    /// The loops around the current instruction, with their bodies.
    open: Vec<(Inst, Region)>,
    /// By the loop and the label.
    exits: BTreeMap<(Inst, Inst), Vec<Handed>>,
}

impl Walk<'_> {
    fn region(&mut self, region: Region) {
        let kernel = self.kernel;
        kernel[region].params.iter().for_each(|&param| self.defined[param] = self.clock);
        for &inst in &kernel[region].insts {
            self.clock += 1;
            for inner in kernel[inst].kind.regions() {
                let is_loop = matches!(kernel[inst].kind, InstKind::Loop(_));
                self.starts[inst] = self.clock;
                self.open.extend(is_loop.then_some((inst, inner)));
                self.region(inner);
                self.open.pop_if(|_| is_loop);
            }
            if !self.open.is_empty() {
                kernel[inst].results.iter().for_each(|&result| self.defined[result] = self.clock);
            }
        }
        if let Terminator::Exit(label, values) = &kernel[region].end {
            self.exit(*label, values);
        }
    }

    fn exit(&mut self, label: Inst, values: &[Value]) {
        let left = self.open.iter().rev().take_while(|it| self.starts[it.0] >= self.starts[label]);
        for &(inst, body) in left {
            // What an earlier exit lacks needs a phi anyway.
            let early = self.starts[inst]..=*self.first_exits[inst].get_or_insert(self.clock);
            let recomputed =
                Vec::from_iter(values.iter().map(|&value| {
                    early.contains(&self.defined[value]) && !self.is_phi(value, body)
                }));
            let first = |&value| Handed { only: Some(value), is_recomputed: false };
            let all = self.exits.entry((inst, label));
            let all = all.or_insert_with(|| values.iter().map(first).collect());
            for ((handed, &value), is_recomputed) in all.iter_mut().zip(values).zip(recomputed) {
                handed.only = handed.only.filter(|&only| only == value);
                handed.is_recomputed |= is_recomputed;
            }
        }
    }

    /// Whether a value is a parameter that stays one. A vector is put together from phis of its lanes,
    /// which already hold the next ones if those are computed before the exit.
    fn is_phi(&self, value: Value, body: Region) -> bool {
        let (kernel, data) = (self.kernel, &self.kernel[body]);
        let is_overwritten = || {
            let mut steps = data.params.iter().zip(data.end.values());
            steps.any(|(&param, &next)| param == value && self.defined[next] > 0)
        };
        kernel[value].def == ValueDef::Param(body)
            && (kernel[value].ty.is_scalar() || !is_overwritten())
    }
}
