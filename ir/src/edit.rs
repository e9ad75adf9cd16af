//! Changing a kernel in place: making, copying and rewiring instructions.
//!
//! A region's list of instructions is edited through a [`Cursor`]. Three helpers on top of it serve
//! most passes:
//!
//! | To | Use |
//! |---|---|
//! | Replace each instruction by any number of others | [`Kernel::rewrite`] |
//! | Remove instructions | [`Kernel::retain`] |
//! | Add code at places that an analysis chose beforehand | [`Insertions`] |
//!
//! A new or copied instruction is in no region until one of these puts it there.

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
        let mut all = Values::from_slice(values);
        self.apply(&mut all);
        all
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

/// A position between two instructions of a region, which moves forward and edits as it goes.
///
/// It holds the region's instructions until [`finish`](Self::finish), and doesn't borrow the kernel.
/// So a pass can recurse into inner regions meanwhile, but sees this one as empty.
///
/// ```
/// use kerneline_ir::{Barrier, Builder, Cursor, Input, Kernel, Span};
///
/// let mut kernel = Kernel::new("example");
/// let mut b = Builder::new(&mut kernel);
/// b.input(Input::LocalIndex);
/// b.finish()?;
///
/// let body = kernel.body;
/// let mut cursor = Cursor::new(&mut kernel, body);
/// while let Some(inst) = cursor.take_next() {
///     cursor.build(&mut kernel, Span::NONE, |b| b.barrier(Barrier::Workgroup));
///     cursor.insert(inst);
/// }
/// cursor.finish(&mut kernel);
/// assert_eq!(kernel[body].insts.len(), 2);
/// # Ok::<(), kerneline_ir::Diagnostic>(())
/// ```
#[must_use = "the region is empty until `finish`"]
pub struct Cursor {
    region: Region,
    /// The instructions before the position. A peephole may look back at them, and change them.
    pub before: Vec<Inst>,
    after: std::vec::IntoIter<Inst>,
}

impl Cursor {
    /// A cursor at the start of a region.
    pub fn new(kernel: &mut Kernel, region: Region) -> Self {
        let after = std::mem::take(&mut kernel[region].insts).into_iter();
        Self { region, before: Vec::with_capacity(after.len()), after }
    }

    /// A cursor at the end of a region, just before its terminator.
    pub fn at_end(kernel: &mut Kernel, region: Region) -> Self {
        let before = std::mem::take(&mut kernel[region].insts);
        Self { region, before, after: Default::default() }
    }

    /// Removes the next instruction and returns it. [Insert](Self::insert) it again to keep it.
    #[inline]
    pub fn take_next(&mut self) -> Option<Inst> {
        self.after.next()
    }

    /// Inserts an instruction that is in no region, and moves past it.
    #[inline]
    pub fn insert(&mut self, inst: Inst) {
        self.before.push(inst);
    }

    /// Moves all instructions of another region here.
    pub fn inline(&mut self, kernel: &mut Kernel, region: Region) {
        self.before.append(&mut kernel[region].insts);
    }

    /// Inserts what `build` emits.
    pub fn build<T>(
        &mut self,
        kernel: &mut Kernel,
        span: Span,
        build: impl FnOnce(&mut Builder) -> T,
    ) -> T {
        build_onto(kernel, &mut self.before, span, build)
    }

    /// Gives the region its instructions back, with those that the cursor has not come to.
    pub fn finish(mut self, kernel: &mut Kernel) {
        self.before.extend(self.after);
        kernel[self.region].insts = self.before;
    }

    /// Ends the region here, and drops the instructions that follow.
    pub fn terminate(self, kernel: &mut Kernel, end: Terminator) {
        (kernel[self.region].insts, kernel[self.region].end) = (self.before, end);
    }
}

fn build_onto<T>(
    kernel: &mut Kernel,
    list: &mut Vec<Inst>,
    span: Span,
    build: impl FnOnce(&mut Builder) -> T,
) -> T {
    let mut b = Builder::new(kernel);
    b.span = span;
    let built = build(&mut b);
    list.extend(b.detach());
    built
}

/// A place for new code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ProgramPoint {
    /// Before a region's first instruction.
    Start(Region),
    /// Just before an instruction.
    Before(Inst),
    /// Just after an instruction, and all inside it.
    After(Inst),
    /// Just before a region's terminator.
    End(Region),
}

/// New code that waits to be placed, so that analyses stay valid until [`apply`](Self::apply).
/// What is added at one point keeps its order.
#[derive(Default)]
pub struct Insertions(FxHashMap<ProgramPoint, Vec<Inst>>);

impl Insertions {
    /// Adds an instruction that is in no region, or will be in none by then.
    pub fn insert(&mut self, point: ProgramPoint, inst: Inst) {
        self.0.entry(point).or_default().push(inst);
    }

    /// Adds what `build` emits.
    pub fn build<T>(
        &mut self,
        kernel: &mut Kernel,
        point: ProgramPoint,
        span: Span,
        build: impl FnOnce(&mut Builder) -> T,
    ) -> T {
        build_onto(kernel, self.0.entry(point).or_default(), span, build)
    }

    /// Places the code, in one walk over the body. Returns whether there was any.
    pub fn apply(mut self, kernel: &mut Kernel) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let mut at = |point| self.0.remove(&point).into_iter().flatten();
        for region in Vec::from_iter(kernel.walk_regions(kernel.body)) {
            let mut cursor = Cursor::new(kernel, region);
            cursor.before.extend(at(ProgramPoint::Start(region)));
            while let Some(inst) = cursor.take_next() {
                cursor.before.extend(at(ProgramPoint::Before(inst)));
                cursor.insert(inst);
                cursor.before.extend(at(ProgramPoint::After(inst)));
            }
            cursor.before.extend(at(ProgramPoint::End(region)));
            cursor.finish(kernel);
        }
        true
    }
}

#[doc(hidden)]
impl Kernel {
    /// Makes an instruction without results.
    pub fn make_inst(&mut self, kind: InstKind, args: &[Value], span: Span) -> Inst {
        let (args, results) = (Values::from_slice(args), Values::new());
        self.insts.push(InstData { kind, args, results, span })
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
        let RegionData { params, insts, end, hint } = self[region].clone();
        let copy = self.regions.push(RegionData { hint, ..RegionData::default() });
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
            self.rewrite_region(region, &mut emit);
        }
    }

    /// Like [`rewrite`](Self::rewrite), for the instructions directly in one region.
    pub fn rewrite_region(&mut self, region: Region, mut emit: impl FnMut(&mut Builder, Inst)) {
        let mut cursor = Cursor::new(self, region);
        let mut b = Builder::new(self);
        while let Some(inst) = cursor.take_next() {
            b.span = b.kernel[inst].span;
            emit(&mut b, inst);
        }
        cursor.before = b.detach();
        cursor.finish(self);
    }

    /// Removes the instructions of a region, at any depth, for which `keep` is false.
    pub fn retain(&mut self, region: Region, keep: &impl Fn(&Kernel, Inst) -> bool) {
        let mut insts = std::mem::take(&mut self[region].insts);
        insts.retain(|&inst| keep(self, inst));
        for &inst in &insts {
            self[inst].kind.regions().for_each(|inner| self.retain(inner, keep));
        }
        self[region].insts = insts;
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
