//! What must have happened for control to reach an instruction.

use kerneline_ir::{Inst, InstKind, Kernel, Region, Value, ValueDef};
use rustc_hash::FxHashMap;

use crate::analysis::effects::escaping_in;

#[derive(Clone, Copy)]
pub(super) enum Condition {
    /// A `bool` has this value.
    Is(Value, bool),
    /// Control came out at the end of this construct, which it can also leave by a return or an exit.
    Completed(Inst),
}

/// A tree of conditions, in which each access has the path from one node up to the root.
#[derive(Default)]
pub(super) struct Paths {
    nodes: Vec<(Condition, Option<usize>)>,
    accesses: FxHashMap<Inst, Option<usize>>,
    /// The block or loop that has each region.
    pub(super) owners: FxHashMap<Region, Inst>,
    pub(super) escaping: cranelift_entity::EntitySet<Inst>,
}

impl Paths {
    pub(super) fn of(kernel: &Kernel, region: Region) -> Self {
        let mut paths = Self { escaping: escaping_in(kernel, region), ..Self::default() };
        paths.visit(kernel, region, None);
        paths
    }

    /// The conditions of an access, the nearest first.
    pub(super) fn to(&self, access: Inst) -> impl Iterator<Item = Condition> + '_ {
        std::iter::successors(self.accesses[&access], |&node| self.nodes[node].1)
            .map(|node| self.nodes[node].0)
    }

    /// Whether a value is defined outside a loop, and so the same in all its iterations.
    pub(super) fn is_outside(&self, kernel: &Kernel, value: Value, repeat: Inst) -> bool {
        let definition = match kernel[value].def {
            ValueDef::Result(inst) => Some(inst),
            ValueDef::Param(region) => self.owners.get(&region).copied(),
            ValueDef::Constant(_) => None,
        };
        definition
            .is_none_or(|definition| kernel.walk_insts(&[repeat]).all(|inst| inst != definition))
    }

    fn extend(&mut self, path: Option<usize>, condition: Condition) -> Option<usize> {
        self.nodes.push((condition, path));
        Some(self.nodes.len() - 1)
    }

    fn visit(&mut self, kernel: &Kernel, region: Region, mut path: Option<usize>) {
        for &inst in &kernel[region].insts {
            match kernel[inst].kind {
                InstKind::If { then, otherwise } => {
                    for (arm, truth) in [(then, true), (otherwise, false)] {
                        let inner = self.extend(path, Condition::Is(kernel[inst].args[0], truth));
                        self.visit(kernel, arm, inner);
                    }
                }
                InstKind::Block(body) | InstKind::Loop(body) => {
                    self.owners.insert(body, inst);
                    self.visit(kernel, body, path);
                }
                ref kind if kind.memory().is_some() => _ = self.accesses.insert(inst, path),
                _ => {}
            }
            if self.escaping.contains(inst) {
                path = self.extend(path, Condition::Completed(inst));
            }
        }
    }
}
