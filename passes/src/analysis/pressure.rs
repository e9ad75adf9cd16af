//! An estimate of the registers in use at each instruction, for passes that lengthen live ranges.
//!
//! Instructions are numbered in text order. A value takes its lanes from its definition to its last
//! use, or to the end of a loop that uses it. Both arms of an `if` count, which errs on the safe side.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use kerneline_ir::{Inst, InstKind, Kernel, Op, Region, Type, Value};
use rustc_hash::FxHashMap;

use super::effects::is_pure;
use super::max_tree::MaxTree;

/// The positions of a kernel's instructions, and the registers in use at each.
#[derive(Default)]
pub(crate) struct Pressure {
    /// The positions of an instruction and of all inside it. Empty for one made later.
    places: SecondaryMap<Inst, Range<u32>>,
    /// The innermost loop around each instruction.
    loops: SecondaryMap<Inst, Option<Inst>>,
    lives: SecondaryMap<Value, Range<u32>>,
    in_use: MaxTree,
}

/// The 32-bit registers that a value takes.
pub(crate) fn registers(ty: Type) -> u32 {
    (ty.lanes() as u32 * ty.scalar.bytes()).div_ceil(4)
}

impl Pressure {
    pub(crate) fn of(kernel: &Kernel) -> Self {
        let mut pressure = Self::default();
        pressure.places.resize(kernel.insts.len());
        pressure.loops.resize(kernel.insts.len());
        pressure.lives.resize(kernel.values.len());
        let mut end = 1;
        pressure.number(kernel, kernel.body, None, &mut end);
        pressure.find_lives(kernel, kernel.body, None, end);
        let mut changes = vec![0; end as usize + 1];
        for (value, life) in pressure.lives.iter().filter(|(_, life)| !life.is_empty()) {
            let weight = weight(kernel, value) as i32;
            changes[life.start as usize] += weight;
            changes[life.end as usize] -= weight;
        }
        pressure.in_use = MaxTree::new(running_sums(&changes).collect());
        pressure
    }

    fn number(&mut self, kernel: &Kernel, region: Region, around: Option<Inst>, next: &mut u32) {
        for &inst in &kernel[region].insts {
            let start = *next;
            *next += 1;
            let inside =
                if matches!(kernel[inst].kind, InstKind::Loop(_)) { Some(inst) } else { around };
            kernel[inst].kind.regions().for_each(|inner| self.number(kernel, inner, inside, next));
            (self.places[inst], self.loops[inst]) = (start..*next, around);
        }
        *next += 1;
    }

    /// `entry` is the position before the region's first instruction.
    fn find_lives(&mut self, kernel: &Kernel, region: Region, around: Option<Inst>, entry: u32) {
        let mut end = entry;
        for &inst in &kernel[region].insts {
            let place = self.places[inst].clone();
            kernel[inst].args.iter().for_each(|&arg| self.record_use(arg, place.start, around));
            let inside =
                if matches!(kernel[inst].kind, InstKind::Loop(_)) { Some(inst) } else { around };
            for inner in kernel[inst].kind.regions() {
                kernel[inner]
                    .params
                    .iter()
                    .for_each(|&param| self.lives[param] = place.start..place.start);
                self.find_lives(kernel, inner, inside, place.start);
            }
            end = place.end - 1;
            kernel[inst].results.iter().for_each(|&result| self.lives[result] = end..end);
        }
        kernel[region]
            .end
            .values()
            .iter()
            .for_each(|&value| self.record_use(value, end + 1, around));
    }

    fn record_use(&mut self, value: Value, position: u32, around: Option<Inst>) {
        let life = self.lives[value].clone();
        if life.start > 0 {
            self.lives[value].end = life.end.max(self.needed_until(life.start, position, around));
        }
    }

    /// A value from outside a loop is needed for all its iterations.
    fn needed_until(&self, defined: u32, mut position: u32, mut around: Option<Inst>) -> u32 {
        while let Some(outer) = around.filter(|&outer| self.places[outer].start > defined) {
            (position, around) = (self.places[outer].end, self.loops[outer]);
        }
        position
    }

    /// The positions of an instruction and of all inside it.
    pub(crate) fn place(&self, inst: Inst) -> Range<u32> {
        self.places[inst].clone()
    }

    /// The position of a value's definition. It is 0 for a constant.
    pub(crate) fn defined_at(&self, value: Value) -> u32 {
        self.lives[value].start
    }

    /// The most registers in use at any of some positions.
    pub(crate) fn peak(&self, positions: Range<u32>) -> u32 {
        self.in_use.max(positions)
    }

    /// The most registers in use anywhere, once a driver has split all vectors into scalars.
    ///
    /// A lane that nothing uses is then free, and so is one that only repeats another. That matters
    /// to filters, which use a part of each texel and put coordinates together all the time.
    pub(crate) fn scalar_peak(&self, kernel: &Kernel) -> u32 {
        let mut ends = FxHashMap::<(Value, usize), u32>::default();
        let mut record = |used: Value, position: u32, around: Option<Inst>| {
            for lane in (0..kernel[used].ty.lanes()).map(|lane| origin(kernel, used, lane)) {
                let until = self.needed_until(self.defined_at(lane.0), position, around);
                ends.entry(lane).and_modify(|end| *end = until.max(*end)).or_insert(until);
            }
        };
        for region in kernel.walk_regions(kernel.body) {
            for &inst in &kernel[region].insts {
                let is_move = |&result: &Value| origin(kernel, result, 0).0 != result;
                if !kernel[inst].results.iter().any(is_move) {
                    let (position, around) = (self.places[inst].start, self.loops[inst]);
                    kernel[inst].args.iter().for_each(|&arg| record(arg, position, around));
                }
            }
            kernel[region].end.values().iter().for_each(|&it| record(it, self.lives[it].end, None));
        }
        let mut changes = vec![0; self.in_use.width() + 1];
        for (&(value, _), &end) in &ends {
            let registers = weight(kernel, value) as i32 / kernel[value].ty.lanes() as i32;
            changes[self.defined_at(value) as usize] += registers;
            changes[end as usize] -= registers;
        }
        running_sums(&changes).max().unwrap_or(0)
    }

    /// Takes registers throughout some positions, unless that would exceed the budget.
    pub(crate) fn reserve(&mut self, positions: Range<u32>, registers: u32, budget: u32) -> bool {
        let fits = positions.is_empty()
            || registers == 0
            || self.peak(positions.clone()) + registers <= budget;
        if fits {
            self.in_use.add(positions, registers);
        }
        fits
    }

    /// Keeps `value` alive so that it can stand for the result of `inst`, if the budget allows.
    pub(crate) fn reuse(&mut self, kernel: &Kernel, value: Value, inst: Inst, budget: u32) -> bool {
        let life = self.lives[value].clone();
        let until = self.needed_until(life.start, self.places[inst].start, self.loops[inst]);
        let fits = self.reserve(life.end..until, weight(kernel, value), budget);
        if fits {
            self.lives[value].end =
                life.end.max(until).max(self.lives[kernel[inst].results[0]].end);
        }
        fits
    }
}

fn running_sums(changes: &[i32]) -> impl Iterator<Item = u32> {
    changes.iter().scan(0, |sum, change| {
        *sum += change;
        Some(*sum as u32)
    })
}

/// The value and the lane that a lane is a mere copy of.
fn origin(kernel: &Kernel, mut value: Value, mut lane: usize) -> (Value, usize) {
    loop {
        let lanes = |value: Value| kernel[value].ty.lanes();
        (value, lane) = match kernel.as_op(value) {
            Some((Op::Construct(_), parts)) => {
                (parts[lane / lanes(parts[0])], lane % lanes(parts[0]))
            }
            Some((Op::Splat(_), &[scalar])) => (scalar, 0),
            Some((Op::Convert(to), &[from])) if to.is_int() && kernel[from].ty.scalar.is_int() => {
                (from, lane)
            }
            Some((Op::Extract, &[whole, index])) => match kernel.as_int(index).map(usize::try_from)
            {
                Some(Ok(part)) if part * lanes(value) < lanes(whole) => {
                    (whole, part * lanes(value) + lane)
                }
                _ => return (value, lane),
            },
            _ => return (value, lane),
        };
    }
}

/// Constants, ids and plain uniforms can be read again for free.
pub(crate) fn weight(kernel: &Kernel, value: Value) -> u32 {
    let is_free =
        |inst: Inst| !matches!(kernel[inst].kind, InstKind::Op { .. }) && is_pure(kernel, inst);
    if kernel.as_constant(value).is_some() || kernel.definition(value).is_some_and(is_free) {
        0
    } else {
        registers(kernel[value].ty)
    }
}
