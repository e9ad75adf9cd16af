//! Changing a kernel in place: making, copying and rewiring instructions.
//!
//! New instructions are in no region until the caller lists them in one.

use rustc_hash::FxHashMap;

use crate::{
    Builder, Inst, InstData, InstKind, Kernel, Precision, Region, RegionData, Span, Terminator,
    Type, Value, ValueData, ValueDef, Values,
};

/// Values, and labels, to use in place of others.
#[derive(Clone, Debug, Default)]
pub struct Substitution {
    values: FxHashMap<Value, Value>,
    labels: FxHashMap<Inst, Inst>,
}

impl Substitution {
    /// Uses `new` in place of `old`.
    pub fn insert(&mut self, old: Value, new: Value) {
        self.values.insert(old, new);
    }

    /// Uses each of `new` in place of the one of `old` at the same position.
    pub fn insert_all(&mut self, old: &[Value], new: &[Value]) {
        self.values.extend(old.iter().copied().zip(new.iter().copied()));
    }

    /// Makes exits from `old` leave `new`.
    pub fn relabel(&mut self, old: Inst, new: Inst) {
        self.labels.insert(old, new);
    }

    /// What stands in place of `value`: itself, if nothing else does.
    #[inline]
    pub fn get(&self, value: Value) -> Value {
        self.values.get(&value).copied().unwrap_or(value)
    }

    /// What stands in place of each value.
    #[inline]
    pub fn get_all(&self, values: &[Value]) -> Values {
        values.iter().map(|&value| self.get(value)).collect()
    }

    /// Replaces each value by what stands in its place.
    #[inline]
    pub fn apply(&self, values: &mut [Value]) {
        values.iter_mut().for_each(|value| *value = self.get(*value));
    }

    /// A terminator with its values and its label replaced.
    pub fn terminator(&self, end: &Terminator) -> Terminator {
        match end {
            Terminator::Yield(values) => Terminator::Yield(self.get_all(values)),
            Terminator::Exit(label, values) => {
                Terminator::Exit(*self.labels.get(label).unwrap_or(label), self.get_all(values))
            }
            Terminator::Return | Terminator::Unreachable => end.clone(),
        }
    }
}

#[doc(hidden)]
impl Kernel {
    /// Makes an instruction without results.
    pub fn make_inst(&mut self, kind: InstKind, args: &[Value], span: Span) -> Inst {
        self.insts.push(InstData { kind, args: args.into(), results: Values::new(), span })
    }

    /// Makes an empty region.
    pub fn make_region(&mut self) -> Region {
        self.regions.push(RegionData::default())
    }

    /// Gives an instruction one more result.
    pub fn add_result(&mut self, inst: Inst, ty: Type, precision: Precision) -> Value {
        let value =
            self.values.push(ValueData { ty, def: ValueDef::Result(inst), precision, name: None });
        self[inst].results.push(value);
        value
    }

    /// Gives a loop's region one more parameter.
    pub fn add_param(&mut self, region: Region, ty: Type, precision: Precision) -> Value {
        let value =
            self.values.push(ValueData { ty, def: ValueDef::Param(region), precision, name: None });
        self[region].params.push(value);
        value
    }

    /// Makes a value with the type, precision and name of another. The caller lists it in `def`.
    pub fn make_value_like(&mut self, model: Value, def: ValueDef) -> Value {
        self.values.push(ValueData { def, ..self[model].clone() })
    }

    /// Gives an instruction new results, and returns the old ones as results of `heir`, which
    /// must list them. This wraps an instruction in another without touching any use.
    pub fn renew_results(&mut self, inst: Inst, heir: Inst) -> Values {
        let old = std::mem::take(&mut self[inst].results);
        for &value in &old {
            let new = self.make_value_like(value, ValueDef::Result(inst));
            self[inst].results.push(new);
            self[value].def = ValueDef::Result(heir);
        }
        old
    }

    /// Copies an instruction and all inside it, and records the copies' values in `map`.
    pub fn copy_inst(&mut self, inst: Inst, map: &mut Substitution) -> Inst {
        let InstData { mut kind, args, results, span } = self[inst].clone();
        let copy = self.make_inst(kind.clone(), &map.get_all(&args), span);
        if kind.regions().next().is_some() {
            map.relabel(inst, copy);
        }
        kind.regions_mut().for_each(|region| *region = self.copy_region(*region, map));
        self[copy].kind = kind;
        self[copy].results =
            results.iter().map(|&old| self.make_value_like(old, ValueDef::Result(copy))).collect();
        map.insert_all(&results, &self[copy].results);
        copy
    }

    /// Copies a region and all inside it, and records the copies' values in `map`.
    fn copy_region(&mut self, region: Region, map: &mut Substitution) -> Region {
        let RegionData { params, insts, end } = self[region].clone();
        let copy = self.make_region();
        self[copy].params =
            params.iter().map(|&old| self.make_value_like(old, ValueDef::Param(copy))).collect();
        map.insert_all(&params, &self[copy].params);
        self[copy].insts = insts.iter().map(|&inst| self.copy_inst(inst, map)).collect();
        self[copy].end = map.terminator(&end);
        copy
    }

    /// Rebuilds the body. For each instruction, at any depth, `emit` builds what stands in its place,
    /// and [appends](Builder::append) the instruction itself if that is to stay.
    pub fn rewrite(&mut self, mut emit: impl FnMut(&mut Builder, Inst)) {
        for region in Vec::from_iter(self.walk_regions(self.body)) {
            let insts = std::mem::take(&mut self[region].insts);
            let mut b = Builder::new(self);
            for inst in insts {
                b.span = b.kernel[inst].span;
                emit(&mut b, inst);
            }
            self[region].insts = b.detach();
        }
    }

    /// Replaces every use in a region, at any depth.
    pub fn substitute(&mut self, region: Region, map: &Substitution) {
        for region in self.walk_regions(region).collect::<Vec<_>>() {
            let region = &mut self.regions[region];
            region.end = map.terminator(&region.end);
            for &inst in &region.insts {
                map.apply(&mut self.insts[inst].args);
            }
        }
    }
}
