//! Unroll-and-jam of the implicit loop over invocations: emits the copies' code in lockstep.
//!
//! An instruction is emitted once for all copies that agree along the axes that it varies with. A
//! loop or block that they may leave apart is emitted once for each slice that stays together.
//! What crosses a region's border goes through a local variable.

use std::collections::BTreeMap;

use kerneline_ir::{
    Builder, Constant, Inst, InstKind, Label, Memory, Place, Region, Space, Span, Substitution,
    Terminator, Value,
};
use rustc_hash::FxHashMap;

use super::group::{Group, Position, project};
use super::ids::Ids;
use super::tails::SharedReads;
use crate::analysis::effects::{is_pure, is_removable};
use crate::analysis::uniformity::{Axes, Uniformity};
use crate::overlaps::Overlaps;

/// What became of the copies.
#[derive(Default)]
pub(super) struct Jammed {
    /// Whether they may give up.
    pub(super) may_retry: bool,
    /// For each load of the source, the distinct reads and those that the copies want.
    pub(super) sharing: BTreeMap<Span, [usize; 2]>,
}

/// Emits a region for all copies. It may give up, by an exit from `retry`.
pub(super) fn run_together(
    b: &mut Builder,
    uniformity: &Uniformity,
    overlaps: &mut Overlaps,
    body: Region,
    ids: &Ids,
    retry: Option<Label>,
) -> Jammed {
    let (values, variables, arrays, labels, jammed) = Default::default();
    let mut this =
        Lockstep { b, uniformity, overlaps, ids, values, variables, arrays, labels, retry, jammed };
    this.region(body, &Group::whole(ids.copies()), &[]);
    this.jammed
}

pub(super) struct Lockstep<'a, 'k> {
    pub(super) b: &'a mut Builder<'k>,
    pub(super) uniformity: &'a Uniformity,
    pub(super) overlaps: &'a mut Overlaps,
    pub(super) ids: &'a Ids,
    /// What stands for each original value, by the copy's place along the value's axes.
    values: FxHashMap<(Value, Position), Value>,
    /// Likewise, the variable for each result of an `if`, block or loop, and for each parameter.
    variables: FxHashMap<(Value, Position), Place>,
    /// Each copy's own local arrays.
    arrays: FxHashMap<(Memory, Position), Memory>,
    labels: FxHashMap<Inst, Label>,
    /// Where to give up, as long as the copies could still start again.
    pub(super) retry: Option<Label>,
    pub(super) jammed: Jammed,
}

impl Lockstep<'_, '_> {
    fn key(&self, value: Value, copy: Position) -> (Value, Position) {
        (value, project(copy, self.uniformity.value(value)))
    }

    pub(super) fn get(&self, value: Value, copy: Position) -> Value {
        if self.b.kernel.as_constant(value).is_some() {
            value
        } else {
            self.values[&self.key(value, copy)]
        }
    }

    pub(super) fn set(&mut self, value: Value, copy: Position, new: Value) {
        self.values.insert(self.key(value, copy), new);
    }

    /// Emits a region, which yields to the variables of `targets`.
    pub(super) fn region(&mut self, region: Region, group: &Group, targets: &[Value]) {
        let (mut shared, insts) = (SharedReads::default(), self.b.kernel[region].insts.clone());
        let mut rest = &insts[..];
        while let Some(&first) = rest.first() {
            let straight = rest.iter().take_while(|&&inst| self.is_straight(inst, group)).count();
            self.b.span = self.b.kernel[first].span;
            match straight {
                0 => self.inst(first, group),
                _ => self.straight(&rest[..straight], group, &mut shared),
            }
            rest = &rest[straight.max(1)..];
        }
        shared.settle(self.b.kernel, group);
        match self.b.kernel[region].end.clone() {
            Terminator::Yield(values) => self.assign(targets, &values, group),
            Terminator::Exit(label, values) => {
                self.assign(&self.b.kernel[label].results.clone(), &values, group);
                self.b.exit(self.labels[&label]);
            }
            Terminator::Return | Terminator::Unreachable => {}
        }
    }

    fn inst(&mut self, inst: Inst, group: &Group) {
        let data = self.b.kernel[inst].clone();
        match data.kind {
            InstKind::If { .. } => {
                self.through_variables(&data.results, group, |this| this.branch(inst, group))
            }
            InstKind::Block(body) | InstKind::Loop(body) => {
                self.through_variables(&data.results, group, |this| {
                    this.in_slices(group, this.uniformity.branching(inst), |this, slice| {
                        this.labelled(inst, body, slice)
                    });
                })
            }
            _ if is_pure(self.b.kernel, inst) || !group.is_masked() => {
                group.distinct(self.axes(inst)).for_each(|copy| self.emit(inst, copy))
            }
            _ => self.through_variables(&data.results, group, |this| {
                this.in_slices(group, this.axes(inst), |this, slice| {
                    this.emit(inst, slice.first);
                    this.assign(&data.results, &data.results, slice);
                });
            }),
        }
    }

    /// The axes along which copies each need their own instance of an instruction without regions.
    pub(super) fn axes(&self, inst: Inst) -> Axes {
        let data = &self.b.kernel[inst];
        match data.kind {
            InstKind::Store(memory) if self.b.kernel[memory].space == Space::Local => {
                Axes::matching(|_| true)
            }
            _ => data
                .args
                .iter()
                .chain(&data.results)
                .fold(Axes::default(), |axes, &value| axes | self.uniformity.value(value)),
        }
    }

    /// Makes one copy's instance of an instruction without regions, and leaves it to be placed.
    pub(super) fn instance(&mut self, inst: Inst, copy: Position) -> Inst {
        let (data, mut map) = (self.b.kernel[inst].clone(), Substitution::default());
        data.args.iter().for_each(|&arg| map.insert(arg, self.get(arg, copy)));
        let new = self.b.kernel.copy_inst(inst, &mut map);
        data.results.iter().for_each(|&result| self.set(result, copy, map.get(result)));
        new
    }

    fn emit(&mut self, inst: Inst, copy: Position) {
        let data = self.b.kernel[inst].clone();
        if let InstKind::Input(input) = data.kind {
            let id = self.ids.input(self.b, input, copy);
            return self.set(data.results[0], copy, id);
        }
        let new = self.instance(inst, copy);
        self.b.append(new);
        match data.kind.memory().filter(|&memory| self.b.kernel[memory].space == Space::Local) {
            Some(array) => {
                let kernel = &mut *self.b.kernel;
                let own = *self
                    .arrays
                    .entry((array, copy))
                    .or_insert_with(|| kernel.memories.push(kernel[array].clone()));
                kernel[new].kind.memory_mut().into_iter().for_each(|memory| *memory = own);
            }
            None if !is_removable(self.b.kernel, inst) => self.retry = None,
            None => {}
        }
    }

    /// Emits code once for each slice of copies that agree along some axes, if any of them is live.
    pub(super) fn in_slices(
        &mut self,
        group: &Group,
        axes: Axes,
        mut emit: impl FnMut(&mut Self, &Group),
    ) {
        for copy in group.distinct(axes) {
            let (slice, guard) = group.slice(self.b, copy, axes);
            self.guarded(guard, |this| emit(this, &slice));
        }
    }

    pub(super) fn guarded(&mut self, guard: Option<Value>, emit: impl FnOnce(&mut Self)) {
        let Some(guard) = guard else { return emit(self) };
        self.b.begin_if(guard);
        emit(self);
        self.b.end();
    }

    fn labelled(&mut self, inst: Inst, body: Region, group: &Group) {
        let (params, data) = (self.b.kernel[body].params.clone(), self.b.kernel[inst].clone());
        let is_loop = matches!(data.kind, InstKind::Loop(_));
        self.declare(&params, group);
        self.assign(&params, &data.args, group);
        let label = if is_loop { self.b.begin_loop() } else { self.b.begin_block() };
        self.labels.insert(inst, label);
        self.read(&params, group);
        // Giving up in a late iteration would waste the earlier ones, and follow their writes.
        let retry = self.retry.take_if(|_| is_loop);
        self.region(body, group, if is_loop { &params } else { &data.results });
        self.b.end();
        if retry.is_some() && !self.has_effects(body) {
            self.retry = retry;
        }
    }

    fn has_effects(&self, region: Region) -> bool {
        let kernel = &*self.b.kernel;
        let is_private = |inst: Inst| {
            kernel[inst].kind.memory().is_some_and(|memory| kernel[memory].space == Space::Local)
        };
        kernel.walk(region).any(|inst| {
            kernel[inst].kind.regions().next().is_none()
                && !is_removable(kernel, inst)
                && !is_private(inst)
        })
    }

    /// Emits code that assigns the variables of some values, and makes those values available.
    fn through_variables(&mut self, values: &[Value], group: &Group, emit: impl FnOnce(&mut Self)) {
        self.declare(values, group);
        emit(self);
        self.read(values, group);
    }

    fn declare(&mut self, values: &[Value], group: &Group) {
        for &value in values {
            let data = self.b.kernel[value].clone();
            for copy in group.distinct(self.uniformity.value(value)) {
                let variable =
                    self.b.local(data.name.as_deref().unwrap_or_default(), data.ty, data.precision);
                let zero = self.b.constant(Constant::zero(data.ty));
                self.b.store(&variable, zero);
                self.variables.insert(self.key(value, copy), variable);
            }
        }
    }

    fn assign(&mut self, targets: &[Value], values: &[Value], group: &Group) {
        for (&target, &value) in targets.iter().zip(values) {
            for copy in group.distinct(self.uniformity.value(target)) {
                self.b.store(&self.variables[&self.key(target, copy)], self.get(value, copy));
            }
        }
    }

    fn read(&mut self, values: &[Value], group: &Group) {
        for &value in values {
            for copy in group.distinct(self.uniformity.value(value)) {
                let current = self.b.load(&self.variables[&self.key(value, copy)]);
                self.set(value, copy, current);
            }
        }
    }

    /// Emits one arm of an `if`, in which only the copies that take it change its results.
    pub(super) fn masked_arm(
        &mut self,
        arm: Region,
        group: &Group,
        results: &[Value],
        is_taken: impl Fn(&mut Self, Position) -> Value,
    ) {
        self.region(arm, group, &[]);
        for (&result, value) in results.iter().zip(self.b.kernel[arm].end.values().to_vec()) {
            for copy in group.distinct(self.uniformity.value(result)) {
                let condition = is_taken(self, copy);
                let (variable, value) =
                    (&self.variables[&self.key(result, copy)], self.get(value, copy));
                self.b.when(condition, |b| b.store(variable, value));
            }
        }
    }
}
