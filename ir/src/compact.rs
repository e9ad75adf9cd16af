//! Frees the entities that a kernel's body no longer reaches.
//!
//! Passes leave most of an arena dead, and append what they make. Once a kernel outgrows the
//! processor's caches, each walk then misses them at every step. In text order it streams instead.

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;

use crate::{
    Inst, InstData, InstKind, Kernel, Region, RegionData, Terminator, Value, ValueData, ValueDef,
    Values,
};

impl Kernel {
    /// Renumbers the regions, instructions and values of a verified kernel in text order, and frees
    /// those that the body doesn't reach. Of the handles from before, only memories stay valid.
    pub fn compact(&mut self) {
        let mut old = std::mem::replace(self, Kernel::new(""));
        let (mut values, labels) = (SecondaryMap::new(), SecondaryMap::new());
        values.resize(old.values.len());
        // What is reserved and never written costs no memory.
        self.insts.reserve(old.insts.len());
        self.values.reserve(old.values.len());
        let (from, to) = (old.body, self.body);
        let mut prefetches = std::mem::take(&mut old.prefetches);
        let mut compactor = Compactor { old: &mut old, new: self, values, labels };
        compactor.region(from, to);
        prefetches.retain_mut(|(_, forall)| {
            forall.take().is_none_or(|old| {
                *forall = compactor.labels[old].expand();
                forall.is_some()
            })
        });
        (self.prefetches, self.cue) = (prefetches, old.cue.take());
        let Kernel { name, workgroup, open_workgroup, strays, launch, memories, matrices, .. } =
            old;
        (self.open_workgroup, self.strays, self.matrices) = (open_workgroup, strays, matrices);
        (self.name, self.workgroup, self.launch, self.memories) =
            (name, workgroup, launch, memories);
    }

    /// Takes over the body of a kernel whose memories this one has too, as a region that is nowhere yet.
    #[doc(hidden)]
    pub fn adopt(&mut self, mut other: Self) -> Region {
        let (from, to, (values, labels)) = (other.body, self.make_region(), Default::default());
        Compactor { old: &mut other, new: self, values, labels }.region(from, to);
        to
    }
}

struct Compactor<'k> {
    old: &'k mut Kernel,
    new: &'k mut Kernel,
    values: SecondaryMap<Value, PackedOption<Value>>,
    labels: SecondaryMap<Inst, PackedOption<Inst>>,
}

impl Compactor<'_> {
    fn region(&mut self, from: Region, to: Region) {
        let RegionData { mut params, mut insts, mut end, hint } =
            std::mem::take(&mut self.old[from]);
        self.define(&mut params, &ValueDef::Param(to));
        insts.iter_mut().for_each(|inst| *inst = self.inst(*inst));
        end.values_mut().into_iter().for_each(|values| self.rename(values));
        if let Terminator::Exit(label, _) = &mut end {
            *label = self.labels[*label].expect("an exit lies inside its label");
        }
        self.new[to] = RegionData { params, insts, end, hint };
    }

    fn inst(&mut self, from: Inst) -> Inst {
        let InstData { kind, args, results, span } = &mut self.old[from];
        let (args, results) = (std::mem::take(args), std::mem::take(results));
        let mut data = InstData { kind: kind.clone(), args, results, span: *span };
        let to = self.new.insts.next_key();
        self.rename(&mut data.args);
        self.define(&mut data.results, &ValueDef::Result(to));
        let inner = data.kind.regions();
        data.kind.regions_mut().for_each(|region| *region = self.new.make_region());
        if let InstKind::Block(_) | InstKind::Loop(_) | InstKind::Forall(_) = data.kind {
            self.labels[from] = to.into();
        }
        let regions = inner.zip(data.kind.regions());
        self.new.insts.push(data);
        regions.for_each(|(from, to)| self.region(from, to));
        to
    }

    fn define(&mut self, values: &mut Values, def: &ValueDef) {
        for value in values {
            let data = &mut self.old[*value];
            let (ty, precision, name) = (data.ty, data.precision, data.name.take());
            let new = self.new.values.push(ValueData { ty, def: def.clone(), precision, name });
            self.values[*value] = new.into();
            *value = new;
        }
    }

    /// A constant is moved at its first use.
    fn rename(&mut self, values: &mut Values) {
        for value in values {
            let new = self.values[*value].expand().unwrap_or_else(|| {
                let constant = self.old.as_constant(*value);
                self.new.constant(constant.expect("a definition comes before its uses").clone())
            });
            self.values[*value] = new.into();
            *value = new;
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{text, verify};

    #[test]
    fn compaction_frees_the_dead_and_changes_nothing_else() {
        let source = "kernel k(x: mut f32[n]) { forall i in 0..n {
            var sum = 0.0;
            for j in 0..i { if x[j] < 0.0 { break; } else { sum += 2.0; } }
            x[i] = sum;
        } }";
        let mut kernel = text::parse(source, 0).unwrap()[0].lower(&Default::default()).unwrap();
        let unused = kernel.constant(12345);
        let (before, unused) = (text::print(&kernel), kernel[unused].def.clone());
        assert!(kernel.walk(kernel.body).count() < kernel.insts.len());

        kernel.compact();
        assert_eq!(verify(&kernel), Ok(()));
        assert_eq!(text::print(&kernel), before);
        assert!(kernel.walk(kernel.body).eq(kernel.insts.keys()));
        assert_eq!(kernel.walk_regions(kernel.body).count(), kernel.regions.len());
        assert!(kernel.values.values().all(|value| value.def != unused));
    }
}
