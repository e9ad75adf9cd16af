//! Outlining: each step of a program becomes a kernel of its own.
//!
//! Nothing outside a `forall` touches a buffer, so a step may repeat whatever it needs of that.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::text::Prefetch;
use crate::{
    Inst, InstData, InstKind, Kernel, Memory, Region, RegionData, Space, Terminator, Value,
    ValueData, ValueDef, Values,
};

impl Kernel {
    /// For each `forall` of a program, a program of that step alone, which declares only the
    /// memories that it uses. Any other kernel is its own one step.
    pub fn steps(&self) -> Vec<Kernel> {
        if !self.is_program() {
            return vec![self.clone()];
        }
        let top = &self[self.body].insts;
        let positions: FxHashMap<Inst, usize> = top.iter().copied().zip(0..).collect();
        let mut prefetches = FxHashMap::<Option<Inst>, Vec<&Prefetch>>::default();
        self.prefetches
            .iter()
            .for_each(|(it, forall)| prefetches.entry(*forall).or_default().push(it));
        let (mut steps, mut effects) = (Vec::new(), Vec::new());
        for (position, &inst) in top.iter().enumerate() {
            match self[inst].kind {
                InstKind::Forall(_) => {
                    let roots = effects.iter().copied().chain([position]).collect();
                    let mut step = self.copy_of(&self.slice(roots, &positions));
                    let own = [None, Some(inst)].into_iter().filter_map(|it| prefetches.get(&it));
                    step.prefetches = own.flatten().map(|&it| (it.clone(), None)).collect();
                    steps.push(step);
                }
                InstKind::Op { .. } | InstKind::Load(_) => {}
                // Such as a store to a local array of an inlined function.
                _ => effects.push(position),
            }
        }
        if steps.len() > 1 {
            steps.iter_mut().zip(0..).for_each(|(step, index)| step.name += &format!("_{index}"));
        }
        steps
    }

    /// The body's instructions at these positions, and those that give them values, in order.
    fn slice(&self, mut pending: Vec<usize>, positions: &FxHashMap<Inst, usize>) -> Vec<Inst> {
        let (top, mut found) = (&self[self.body].insts, BTreeSet::new());
        while let Some(position) = pending.pop() {
            if !found.insert(position) {
                continue;
            }
            for inst in self.walk_insts(&top[position..=position]) {
                let handed_on =
                    self[inst].kind.regions().flat_map(|inner| self[inner].end.values());
                let used = self[inst].args.iter().chain(handed_on);
                pending.extend(used.filter_map(|&value| positions.get(&self.definition(value)?)));
            }
        }
        found.into_iter().map(|position| top[position]).collect()
    }

    fn copy_of(&self, insts: &[Inst]) -> Kernel {
        let mut new = Kernel::new(&self.name);
        (new.workgroup, new.launch) = (self.workgroup, self.launch.clone());
        let mut used: BTreeSet<Memory> =
            self.walk_insts(insts).filter_map(|inst| self[inst].kind.memory()).collect();
        for memory in used.clone() {
            if let Space::Ndarray(ndarray) = &self[memory].space {
                used.extend(ndarray.uniforms());
            }
        }
        let memories: FxHashMap<Memory, Memory> =
            used.into_iter().map(|old| (old, new.memories.push(self[old].clone()))).collect();
        for data in new.memories.values_mut() {
            if let Space::Ndarray(ndarray) = &mut data.space {
                ndarray.uniforms_mut().for_each(|uniform| *uniform = memories[uniform]);
            }
        }
        let (values, labels) = Default::default();
        let mut copier = Copier { old: self, new: &mut new, memories, values, labels };
        let insts = insts.iter().map(|&inst| copier.inst(inst)).collect();
        new.regions[new.body].insts = insts;
        new
    }
}

/// Copies from one kernel to another. Its maps are sparse, since a step is a small part of a program.
struct Copier<'k> {
    old: &'k Kernel,
    new: &'k mut Kernel,
    memories: FxHashMap<Memory, Memory>,
    values: FxHashMap<Value, Value>,
    labels: FxHashMap<Inst, Inst>,
}

impl Copier<'_> {
    fn inst(&mut self, from: Inst) -> Inst {
        let InstData { kind, args, results, span } = &self.old[from];
        let (mut kind, args) = (kind.clone(), self.uses(args));
        kind.memory_mut().into_iter().for_each(|memory| *memory = self.memories[memory]);
        let to = self.new.make_inst(kind.clone(), &args, *span);
        for region in kind.regions_mut() {
            self.labels.insert(from, to);
            *region = crate::text::with_stack(|| self.region(*region));
        }
        self.new[to].kind = kind;
        self.new[to].results = self.define(results, &ValueDef::Result(to));
        to
    }

    fn region(&mut self, from: Region) -> Region {
        let (RegionData { params, insts, end }, to) = (&self.old[from], self.new.make_region());
        let params = self.define(params, &ValueDef::Param(to));
        let insts = insts.iter().map(|&inst| self.inst(inst)).collect();
        let end = match end {
            Terminator::Yield(values) => Terminator::Yield(self.uses(values)),
            Terminator::Exit(label, values) => {
                Terminator::Exit(self.labels[label], self.uses(values))
            }
            Terminator::Return | Terminator::Unreachable => end.clone(),
        };
        self.new[to] = RegionData { params, insts, end };
        to
    }

    fn define(&mut self, values: &[Value], def: &ValueDef) -> Values {
        let copy = |&value: &Value| {
            let new =
                self.new.values.push(ValueData { def: def.clone(), ..self.old[value].clone() });
            self.values.insert(value, new);
            new
        };
        values.iter().map(copy).collect()
    }

    fn uses(&mut self, values: &[Value]) -> Values {
        let copy = |value: &Value| match self.old.as_constant(*value) {
            Some(constant) => self.new.constant(constant.clone()),
            None => self.values[value],
        };
        values.iter().map(copy).collect()
    }
}
