//! Works out how far a right device may stray from each word: a running error analysis.
//!
//! Every lane and every word has a *radius*. It is 0 for what is exact, and infinite for what
//! depends on the order of atomics, on a result that GLSL leaves open, or on a decision that
//! rounding could turn. An integer has one in between only while it holds the bits of a float.
//!
//! Two forms of a kernel round alike in the interpreter. Between them only the order of atomics is
//! allowed for, and rounding only in what is computed from a value that depends on that order.

use std::ops::Range;

use super::access::{AccessSite, Action};
use super::accuracy::{self, Evaluation, OPEN};
use super::machine::Machine;
use super::objects::Home;
use super::swaps;
use crate::op::{Register, Registers};
use crate::{AtomicOp, Inst, InstKind, Kernel, Op, Precision};

/// The most words that are remembered as one invocation's own.
const MAX_WRITTEN: usize = 1 << 12;

/// What a step does to the radii.
pub(super) enum Bound {
    Op {
        op: Op,
        operands: Registers,
        result: Register,
        precision: Precision,
    },
    Move(Vec<(usize, usize)>),
    /// A value is held at less than full precision.
    Narrow(Register),
    /// A branch with effects follows. No step before `reach` can run after it.
    Branch {
        condition: usize,
        reach: usize,
    },
    /// A branch has given its results.
    Join {
        condition: usize,
        results: Registers,
    },
}

/// The radii of one invocation.
#[derive(Clone, Default)]
pub(super) struct Doubts {
    pub(super) registers: Vec<f64>,
    locals: Vec<f64>,
    /// Whether it may have taken another path on a device.
    pub(super) is_astray: bool,
    /// The store and the position of the words that it has written.
    written: Vec<(usize, usize)>,
}

impl Doubts {
    pub(super) fn new(registers: usize, locals: usize) -> Self {
        Self { registers: vec![0.0; registers], locals: vec![0.0; locals], ..Self::default() }
    }

    pub(super) fn restart(&mut self) {
        self.locals.fill(0.0);
        self.written.clear();
        self.is_astray = false;
    }
}

/// Whether a branch does more than give results.
pub(super) fn has_effects(kernel: &Kernel, branch: Inst) -> bool {
    kernel.walk_insts(&[branch]).any(|inst| {
        let kind = &kernel[inst].kind;
        matches!(kind, InstKind::Store(_) | InstKind::Atomic(..) | InstKind::Device(_))
            || kind.regions().any(|region| !kernel.yields(region))
    })
}

/// The operation by which an atomic combines its operand with the word, if their order is free.
fn commutative(kernel: &Kernel, inst: Inst, op: AtomicOp) -> Option<Op> {
    match op {
        AtomicOp::CompareExchange => swaps::update(kernel, inst),
        AtomicOp::Sub => Some(Op::Add),
        AtomicOp::Add
        | AtomicOp::Mul
        | AtomicOp::Min
        | AtomicOp::Max
        | AtomicOp::And
        | AtomicOp::Or
        | AtomicOp::Xor => op.op(),
        _ => None,
    }
}

impl Machine<'_> {
    pub(super) fn bound(&mut self, bound: &Bound, registers: &[u64], doubts: &mut Doubts) {
        let radii = &mut doubts.registers;
        let rounds = self.probe.allows_rounding;
        match *bound {
            Bound::Op { ref operands, result, .. }
                if !rounds
                    && operands.iter().flat_map(|it| it.lanes()).all(|at| radii[at] == 0.0) =>
            {
                radii[result.lanes()].fill(0.0);
            }
            Bound::Op { op, ref operands, result, precision } => {
                Evaluation { op, operands, result, precision, registers }.propagate(radii);
            }
            Bound::Move(ref lanes) => {
                let moved = Vec::from_iter(lanes.iter().map(|&(_, from)| radii[from]));
                lanes.iter().zip(moved).for_each(|(&(to, _), radius)| radii[to] = radius);
            }
            Bound::Narrow(value) => {
                for at in value.lanes() {
                    if !rounds && radii[at] == 0.0 {
                        continue;
                    }
                    // What has been rounded to this precision loses nothing by being held in it.
                    radii[at] = radii[at].max(accuracy::narrowing(value.ty.scalar, registers[at]));
                }
            }
            Bound::Join { condition, ref results } if radii[condition] > 0.0 => {
                results.iter().for_each(|result| radii[result.lanes()].fill(OPEN));
            }
            Bound::Branch { condition, reach } if radii[condition] > 0.0 && !doubts.is_astray => {
                doubts.is_astray = true;
                for store in 0..self.objects.stores.len() {
                    for (words, step) in self.objects.stores[store].writes.clone() {
                        if step >= reach {
                            self.stray_in(store, words, doubts);
                        }
                    }
                }
            }
            Bound::Join { .. } | Bound::Branch { .. } => {}
        }
    }

    /// Notes that the invocation may write any of some words of a store, its own earlier ones included.
    fn stray_in(&mut self, number: usize, words: Range<usize>, doubts: &Doubts) {
        let store = &mut self.objects.stores[number];
        let own = doubts.written.iter().filter(|it| it.0 == number && words.contains(&it.1));
        own.for_each(|&(_, word)| store.shadow.set_radius(word, OPEN));
        if !store.strays.contains(&words) {
            store.strays.push(words);
        }
    }

    /// Passes on the radii of an access that has just run.
    pub(super) fn bound_access(
        &mut self,
        site: &AccessSite,
        registers: &[u64],
        doubts: &mut Doubts,
    ) {
        let view = match &site.home {
            Home::Stores(views) => self.view(site, views, registers).ok(),
            Home::Local(_) => None,
        };
        let texture = site.texture.as_ref().zip(view);
        if let Some((lookup, view)) =
            texture.and_then(|(it, view)| it.lookup.as_ref().zip(Some(view)))
        {
            let radii = self.bound_lookup(site, lookup, view, registers, &doubts.registers);
            return doubts.registers[site.value.lanes()].copy_from_slice(&radii);
        }
        let format = texture.and_then(|(texture, view)| texture.format(&view));
        let (rounds, is_float) = (self.probe.allows_rounding, site.value.ty.scalar.is_float());
        let is_store = matches!(site.action, Action::Store | Action::Atomic(_));
        let coordinates = site.operands.iter().filter(|_| !is_store);
        let mut address = site.address.iter().chain(coordinates).flat_map(|index| index.lanes());
        let is_elsewhere = address.any(|at| doubts.registers[at] > 0.0);
        let doubt = if is_elsewhere || (is_store && doubts.is_astray) { OPEN } else { 0.0 };
        if !matches!(site.action, Action::Store) {
            doubts.registers[site.value.lanes()].fill(doubt);
        }
        let touched = self.touched.take().unwrap_or_default();
        let halves = site.value.ty.scalar.bytes().div_ceil(4) as usize;
        // A small value shares its word's radius with its neighbours.
        let kept = |radius: f64| if site.value.ty.scalar.is_small() { radius } else { 0.0 };
        for (at, &(number, word)) in touched.iter().enumerate() {
            let lane = site.value.at + at / halves;
            match (site.action, number) {
                (Action::Store, None) if is_elsewhere => doubts.locals.fill(OPEN),
                (Action::Store, None) => {
                    doubts.locals[word] = doubts.registers[lane].max(kept(doubts.locals[word]))
                }
                (_, None) => doubts.registers[lane] = doubt + doubts.locals[word],
                (Action::Store, Some(number)) => {
                    let mut radius = doubt + doubts.registers[lane];
                    if let Some(format) = format.filter(|_| rounds || radius > 0.0) {
                        radius = accuracy::storing(format, at, registers[lane] as u32, radius);
                    }
                    if site.path.volatile {
                        self.combine((number, word), None, radius);
                    } else {
                        let shadow = &mut self.objects.stores[number].shadow;
                        shadow.set_radius(word, radius.max(kept(shadow.radius(word))));
                        shadow.updates.get_mut(word).into_iter().for_each(|update| *update = 0);
                    }
                }
                (Action::Atomic(op), Some(number)) => {
                    self.bound_atomic(site, op, (number, word), doubt, registers, doubts);
                }
                (_, Some(number)) => {
                    let store = &self.objects.stores[number];
                    let is_unordered = (site.path.volatile && store.last_write.is_some())
                        || (store.has_strays_at(word) && store.buffer.is_none());
                    let radius = if is_unordered { OPEN } else { store.shadow.radius(word) };
                    let own = match format.is_some() && rounds && is_float {
                        true => accuracy::reading(format, at, registers[lane] as u32, 0),
                        false => 0.0,
                    };
                    doubts.registers[lane] = doubt + radius + own;
                }
            }
            if let Some(number) = number.filter(|_| is_store) {
                if is_elsewhere {
                    self.stray_in(number, site.path.reach(view.map_or(0, |it| it.start)), doubts);
                } else if doubts.written.len() < MAX_WRITTEN {
                    doubts.written.push((number, word));
                }
            }
        }
        self.touched = Some(touched);
    }

    fn bound_atomic(
        &mut self,
        site: &AccessSite,
        op: AtomicOp,
        (number, word): (usize, usize),
        doubt: f64,
        registers: &[u64],
        doubts: &mut Doubts,
    ) {
        let (store, scalar) = (&self.objects.stores[number], site.value.ty.scalar);
        let (before, operand) = (store.shadow.radius(word), site.operands[op.operands() - 1].at);
        let (given, combination) =
            (doubts.registers[operand], commutative(self.kernel, site.inst, op));
        // WGSL's `atomicLoad`, which reads a workgroup's total after a barrier.
        if matches!(op, AtomicOp::Or | AtomicOp::Add)
            && self.kernel.as_int(*self.kernel[site.inst].args.last().expect("it has an operand"))
                == Some(0)
        {
            let is_settled = store.buffer.is_none() && !store.has_strays_at(word);
            doubts.registers[site.value.at] = if is_settled { doubt + before } else { OPEN };
            return;
        }
        let (mut old, mut after) = (OPEN, before.max(given));
        match op {
            // A loop of load, operation and swap runs as if it were alone.
            AtomicOp::CompareExchange if combination.is_some() => {
                (old, after) = (before, given.max(before))
            }
            AtomicOp::CompareExchange => after = OPEN,
            AtomicOp::Exchange => after = given,
            AtomicOp::Add | AtomicOp::Sub if scalar.is_float() => {
                let size = |at: usize| scalar.float(registers[at]).abs();
                after = before + given + accuracy::ulp(scalar, size(site.value.at) + size(operand));
            }
            AtomicOp::Mul if scalar.is_float() => {
                let [old, factor] =
                    [site.value.at, operand].map(|at| scalar.float(registers[at]).abs());
                after = before * factor + given * old + accuracy::ulp(scalar, old * factor);
            }
            _ if scalar.is_int() && after > 0.0 => after = OPEN,
            _ => {}
        }
        doubts.registers[site.value.at] = doubt + old;
        self.combine(
            (number, word),
            combination,
            doubt + if after.is_nan() { OPEN } else { after },
        );
    }

    /// Gives a word its radius after a write that others may meet. The order matters unless all
    /// of them combine their operands in one way, which `None` doesn't.
    fn combine(&mut self, (number, word): (usize, usize), op: Option<Op>, radius: f64) {
        const REPLACED: u8 = u8::MAX;
        let store = &mut self.objects.stores[number];
        if store.shadow.updates.is_empty() {
            store.shadow.updates = vec![0; store.shadow.marks.len()];
        }
        let kind = Op::PLAIN.iter().position(|&plain| Some(plain) == op);
        let kind = kind.map_or(REPLACED, |kind| kind as u8 + 1);
        let is_free = match std::mem::replace(&mut store.shadow.updates[word], kind) {
            0 => true,
            // WGSL's `atomicStore`, which clears a workgroup's total before a barrier.
            REPLACED => kind != REPLACED && store.buffer.is_none(),
            last => last == kind,
        };
        store.shadow.set_radius(word, if is_free { radius } else { OPEN });
    }
}
