//! Outlining: each step of a program becomes a kernel of its own.
//!
//! A step repeats the code outside it that it needs, and gets the host's own values as uniforms.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Cue;
use super::host::Host;
use crate::text::Prefetch;
use crate::{
    Inst, InstData, InstKind, Kernel, Memory, Region, RegionData, Terminator, Value, ValueData,
    ValueDef, Values,
};

impl Kernel {
    /// For each `forall` of a program, a program of that step alone, which declares only the
    /// memories that it uses. Any other kernel is its own one step. If the host has more to do than
    /// run each once, they have a [`cue`](Self::cue).
    ///
    /// # Panics
    /// If the kernel fails [`verify`](crate::verify).
    pub fn steps(&self) -> Vec<Kernel> {
        if !self.is_program() {
            return vec![self.clone()];
        }
        let host = Host::of(self).expect("the kernel is verified");
        let script = host.has_script().then(|| Arc::new(host.script.clone()));
        let positions: FxHashMap<Inst, usize> = host.code.iter().copied().zip(0..).collect();
        let mut prefetches = FxHashMap::<Option<Inst>, Vec<&Prefetch>>::default();
        self.prefetches
            .iter()
            .for_each(|(it, forall)| prefetches.entry(*forall).or_default().push(it));
        let mut steps = Vec::new();
        for (index, roots) in host.roots.iter().enumerate() {
            let insts = self.slice(&host.code, roots.clone(), &positions);
            let mut step = self.copy_of(&insts, &host);
            let own =
                [None, insts.last().copied()].into_iter().filter_map(|it| prefetches.get(&it));
            step.prefetches = own.flatten().map(|&it| (it.clone(), None)).collect();
            step.cue = script.clone().map(|script| Cue { script, index }).or(self.cue.clone());
            steps.push(step);
        }
        if steps.len() > 1 {
            steps.iter_mut().zip(0..).for_each(|(step, index)| step.name += &format!("_{index}"));
        }
        steps
    }

    /// The instructions at these positions of `top`, and those that give them values, in order.
    fn slice(
        &self,
        top: &[Inst],
        mut pending: Vec<usize>,
        positions: &FxHashMap<Inst, usize>,
    ) -> Vec<Inst> {
        let mut found = BTreeSet::new();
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

    fn copy_of(&self, insts: &[Inst], host: &Host) -> Kernel {
        let mut new = Kernel::new(&self.name);
        (new.workgroup, new.launch) = (self.workgroup, self.launch.clone());
        let mut used: BTreeSet<Memory> =
            self.walk_insts(insts).filter_map(|inst| self[inst].kind.memory()).collect();
        for memory in used.clone() {
            if let Some(ndarray) = self[memory].shape() {
                used.extend(ndarray.uniforms());
            }
        }
        let memories: FxHashMap<Memory, Memory> =
            used.into_iter().map(|old| (old, new.memories.push(self[old].clone()))).collect();
        for data in new.memories.values_mut() {
            if let Some(ndarray) = data.shape_mut() {
                ndarray.for_each_uniform(&mut |uniform| *uniform = memories[uniform]);
            }
        }
        let (values, labels, loads) = Default::default();
        let mut copier = Copier { old: self, new: &mut new, host, memories, values, labels, loads };
        let insts = Vec::from_iter(insts.iter().map(|&inst| copier.inst(inst)));
        let insts = [copier.loads, insts].concat();
        new.regions[new.body].insts = insts;
        new
    }
}

/// Copies from one kernel to another. Its maps are sparse, since a step is a small part of a program.
struct Copier<'k> {
    old: &'k Kernel,
    new: &'k mut Kernel,
    host: &'k Host<'k>,
    /// Those of the uniforms that stand for the host's values.
    loads: Vec<Inst>,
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
        let (&RegionData { ref params, ref insts, ref end, hint }, to) =
            (&self.old[from], self.new.make_region());
        let params = self.define(params, &ValueDef::Param(to));
        let insts = insts.iter().map(|&inst| self.inst(inst)).collect();
        let end = match end {
            Terminator::Yield(values) => Terminator::Yield(self.uses(values)),
            Terminator::Exit(label, values) => {
                Terminator::Exit(self.labels[label], self.uses(values))
            }
            Terminator::Return | Terminator::Unreachable => end.clone(),
        };
        self.new[to] = RegionData { params, insts, end, hint };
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
            None => self.values.get(value).copied().unwrap_or_else(|| self.import(*value)),
        };
        values.iter().map(copy).collect()
    }

    /// Loads a value of the host's from a new uniform.
    fn import(&mut self, value: Value) -> Value {
        let variable = self.host.script.variables[self.host.variables[&value]].clone();
        let (span, uniform) = (variable.span, self.new.memories.push(variable));
        let load = self.new.make_inst(InstKind::Load(uniform), &[], span);
        self.new[load].results = self.define(&[value], &ValueDef::Result(load));
        self.loads.push(load);
        self.values[&value]
    }
}
