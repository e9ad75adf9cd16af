//! Proves of a read, by the code alone, that its word has been written.
//!
//! A store is a fact for what it dominates. When a loop or a `forall` that stores at each of its
//! indices ends, and those are all that an axis has, the fact holds for the whole axis.

use std::ops::Range;

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::interpret::{Binding, Data, objects, swaps};
use crate::{
    AtomicOp, Constant, Count, DataType, Input, Inst, InstKind, Kernel, Launch, Memory, Op, Region,
    Scalar, Space, Terminator, Value,
};

/// The most facts that a read is held against.
const MAX_FACTS: usize = 64;

/// The words that an access may reach: those of a block's member, or all of a binding.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Part {
    pub(super) binding: Binding,
    pub(super) words: Range<usize>,
}

/// What the code of one dispatch shows.
#[derive(Default)]
pub(super) struct Findings {
    /// Where it may read a word that nothing has written.
    pub(super) reads: Vec<Part>,
    /// Where it writes, and whether it only adds there.
    pub(super) writes: FxHashMap<Part, bool>,
    /// The loads and atomics that only add to a word.
    pub(super) additions: EntitySet<Inst>,
}

/// What the dispatches so far have certainly written.
#[derive(Clone)]
pub(super) struct Proof<'a> {
    data: &'a Data,
    whole: FxHashSet<Part>,
}

/// What a value is computed from. Values with one number are equal.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Term {
    Constant(Constant),
    Pure(InstKind, Vec<usize>),
    Opaque(Value),
}

/// An address by the numbers of its indices, where `None` stands for all that an axis has.
type Fact = (Memory, Vec<Option<usize>>);

impl<'a> Proof<'a> {
    pub(super) fn new(data: &'a Data) -> Self {
        Self { data, whole: FxHashSet::default() }
    }

    pub(super) fn dispatch(&mut self, kernel: &Kernel) -> Findings {
        let mut walk = Walk::new(kernel, self);
        walk.region(kernel.body, None);
        let Walk { facts, found, .. } = walk;
        let complete = facts.iter().filter(|(_, address)| address.iter().all(Option::is_none));
        self.whole
            .extend(Vec::from_iter(complete.flat_map(|fact| self.parts(kernel, fact.0, &[]))));
        self.whole.extend(found.writes.iter().filter(|it| *it.1).map(|it| it.0.clone()));
        found
    }

    fn parts(&self, kernel: &Kernel, memory: Memory, address: &[Value]) -> Vec<Part> {
        let (memory, mut words) = (&kernel[memory], 0..usize::MAX);
        if let (DataType::Struct(block), levels) = memory.ty.peel_arrays()
            && matches!(memory.space, Space::Buffer(_) | Space::UniformBlock(_))
            && let Some(member) = address.get(levels).and_then(|&index| kernel.as_int(index))
        {
            let offsets = self.data.layout(memory).offsets(block);
            let start = |member| offsets.get(member as usize).map(|&bytes| (bytes / 4) as usize);
            words = start(member).unwrap_or(0)..start(member + 1).unwrap_or(usize::MAX);
        }
        objects::bindings(memory).map(|binding| Part { binding, words: words.clone() }).collect()
    }
}

struct Walk<'a> {
    kernel: &'a Kernel,
    proof: &'a Proof<'a>,
    written: FxHashSet<Memory>,
    terms: FxHashMap<Term, usize>,
    numbers: FxHashMap<Value, usize>,
    /// The indices that are the same throughout the loop at hand: those of the launch and of outer loops.
    steady: Vec<usize>,
    /// The stores that end an addition.
    sums: EntitySet<Inst>,
    facts: Vec<Fact>,
    found: Findings,
}

impl<'a> Walk<'a> {
    fn new(kernel: &'a Kernel, proof: &'a Proof) -> Self {
        let written = kernel.walk(kernel.body).filter_map(|inst| kernel[inst].kind.written());
        let written = FxHashSet::from_iter(written);
        let (terms, numbers, steady, sums, facts, found) = Default::default();
        let mut walk = Self { kernel, proof, written, terms, numbers, steady, sums, facts, found };
        let uses = kernel.use_counts();
        let adds = |swap| swaps::update(kernel, swap) == Some(Op::Add);
        walk.found.additions = swaps::seeds(kernel, adds);
        for inst in kernel.walk(kernel.body) {
            walk.define(inst);
            let addition = match kernel[inst].kind {
                InstKind::Atomic(_, op) => (op == AtomicOp::Add || adds(inst)).then_some(inst),
                InstKind::Store(_) => walk.added_to(inst, &uses),
                _ => None,
            };
            if let Some(read) = addition {
                walk.found.additions.insert(read);
                walk.sums.insert(inst);
            }
        }
        walk
    }

    fn intern(&mut self, term: Term) -> usize {
        let next = self.terms.len();
        *self.terms.entry(term).or_insert(next)
    }

    fn number(&mut self, value: Value) -> usize {
        self.numbers.get(&value).copied().unwrap_or_else(|| {
            let constant = self.kernel.as_constant(value).cloned();
            self.intern(constant.map_or(Term::Opaque(value), Term::Constant))
        })
    }

    fn define(&mut self, inst: Inst) {
        let data = &self.kernel[inst];
        let is_pure = match data.kind {
            InstKind::Op { .. } | InstKind::Input(_) | InstKind::Size(_) => true,
            InstKind::Load(memory) => !self.written.contains(&memory),
            _ => false,
        };
        if is_pure {
            let operands = data.args.iter().map(|&value| self.number(value)).collect();
            let number = self.intern(Term::Pure(data.kind.clone(), operands));
            self.numbers.insert(data.results[0], number);
        }
    }

    fn address(&mut self, inst: Inst) -> Vec<Option<usize>> {
        self.kernel.address(inst).iter().map(|&index| Some(self.number(index))).collect()
    }

    /// The load of a store's own word that the stored value is a sum with, if it has no other use.
    fn added_to(&mut self, store: Inst, uses: &SecondaryMap<Value, u32>) -> Option<Inst> {
        let kernel = self.kernel;
        let mut terms = vec![*kernel[store].args.last()?];
        while let Some(term) = terms.pop() {
            let Some(inst) = kernel.definition(term) else { continue };
            let is_stored = kernel[store].args.last() == Some(&term);
            match (&kernel[inst].kind, &kernel[inst].args[..]) {
                _ if uses[term] > 1 && !is_stored => {}
                (InstKind::Op { op: Op::Add, .. }, both) => terms.extend(both),
                (InstKind::Op { op: Op::Sub, .. }, &[first, _]) => terms.push(first),
                (InstKind::Op { op: Op::Fma, .. }, &[.., last]) => terms.push(last),
                (&InstKind::Load(memory), _)
                    if !is_stored
                        && kernel[store].kind.memory() == Some(memory)
                        && self.address(inst) == self.address(store) =>
                {
                    return Some(inst);
                }
                _ => {}
            }
        }
        None
    }

    /// Walks a region, and keeps the facts that hold whenever it is entered. `test` is a loop's
    /// own exit, which doesn't count as leaving early.
    fn region(&mut self, region: Region, test: Option<Inst>) {
        let (kernel, mut certain) = (self.kernel, None);
        for &inst in &kernel[region].insts {
            let before = self.facts.len();
            match kernel[inst].kind {
                InstKind::Block(body) => self.region(body, None),
                InstKind::If { then, otherwise } => {
                    let ranges =
                        (region == kernel.body).then(|| self.launch_ranges(inst)).flatten();
                    self.within(ranges.as_deref().unwrap_or_default(), then, None);
                    let first = self.facts.split_off(before);
                    self.region(otherwise, None);
                    let second = FxHashSet::from_iter(self.facts.drain(before..));
                    match ranges {
                        Some(ranges) => self.sweep(first, &ranges),
                        None => {
                            self.facts.extend(first.into_iter().filter(|it| second.contains(it)))
                        }
                    }
                }
                InstKind::Loop(body) => {
                    let counted = self.counted(inst, body);
                    let (test, range) = counted.unzip();
                    self.within(range.as_slice(), body, test);
                    let inner = self.facts.split_off(before);
                    if let Some(range) = range {
                        self.sweep(inner, &[range]);
                    }
                }
                _ => self.access(inst),
            }
            if Some(inst) != test && certain.is_none() && kernel.may_escape(inst) {
                certain = Some(before);
            }
        }
        self.facts.truncate(certain.unwrap_or(usize::MAX));
    }

    fn within(&mut self, ranges: &[(usize, usize)], region: Region, test: Option<Inst>) {
        self.steady.extend(ranges.iter().map(|&(counter, _)| counter));
        self.region(region, test);
        self.steady.truncate(self.steady.len() - ranges.len());
    }

    fn access(&mut self, inst: Inst) {
        let (kernel, kind) = (self.kernel, &self.kernel[inst].kind);
        let Some(memory) = kind.memory().filter(|&memory| Binding::of(&kernel[memory]).is_some())
        else {
            return;
        };
        let (parts, address) =
            (self.proof.parts(kernel, memory, kernel.address(inst)), self.address(inst));
        let covers = |(_, known): &Fact| {
            let is_same =
                |(known, own): (&Option<usize>, &Option<usize>)| known.is_none() || known == own;
            known.len() <= address.len() && known.iter().zip(&address).all(is_same)
        };
        let reads = match kind {
            InstKind::Store(_) | InstKind::Size(_) | InstKind::Atomic(_, AtomicOp::Exchange) => {
                false
            }
            _ => !self.found.additions.contains(inst),
        };
        if reads
            && !self.facts.iter().rev().take(MAX_FACTS).any(|fact| fact.0 == memory && covers(fact))
        {
            self.found
                .reads
                .extend(parts.iter().filter(|&it| !self.proof.whole.contains(it)).cloned());
        }
        if let InstKind::Store(_) | InstKind::Atomic(..) = kind {
            for part in parts {
                *self.found.writes.entry(part).or_insert(true) &= self.sums.contains(inst);
            }
            self.facts.push((memory, address));
        }
    }

    /// Keeps the facts that hold for every index of each range, each as its counter and its end,
    /// where those are all the indices of an axis.
    fn sweep(&mut self, facts: Vec<Fact>, ranges: &[(usize, usize)]) {
        for (memory, mut address) in facts {
            let Space::Ndarray(ndarray) = &self.kernel[memory].space else { continue };
            let mut fills = |&(counter, end): &(usize, usize)| {
                let axis = address.iter().position(|&index| index == Some(counter))?;
                let extent = Count::from(ndarray.extents.get(axis)?.clone());
                (self.count(&extent) == end).then(|| address[axis] = None)
            };
            if !ndarray.flat && ranges.iter().all(|range| fills(range).is_some()) {
                // Any other index that changed from one iteration to the next is now in doubt.
                if address.iter().flatten().all(|index| self.steady.contains(index)) {
                    self.facts.push((memory, address));
                }
            }
        }
    }

    fn count(&mut self, count: &Count) -> usize {
        let term = match count {
            &Count::Fixed(number) => Term::Constant(number.into()),
            &Count::Uniform(memory) => Term::Pure(InstKind::Load(memory), Vec::new()),
            Count::Binary(op, operands) => {
                Term::Pure(InstKind::op(*op), operands.iter().map(|it| self.count(it)).collect())
            }
        };
        self.intern(term)
    }

    /// For the guard of a `forall`: the index and the end of each axis that has several iterations.
    fn launch_ranges(&mut self, guard: Inst) -> Option<Vec<(usize, usize)>> {
        let kernel = self.kernel;
        let Launch::Forall { counts, .. } = &kernel.launch else { return None };
        let mut ranges = Vec::new();
        for (axis, count) in (0..).zip(counts) {
            let id = self.intern(Term::Pure(InstKind::Input(Input::GlobalId(axis)), Vec::new()));
            let index = self.intern(Term::Pure(InstKind::op(Op::Convert(Scalar::I32)), vec![id]));
            ranges.push((index, self.count(count)));
        }
        let mut conditions = vec![kernel[guard].args[0]];
        while let Some(condition) = conditions.pop() {
            match kernel.as_op(condition)? {
                (Op::And, both) => conditions.extend(both),
                (Op::Lt, &[index, end])
                    if ranges.contains(&(self.number(index), self.number(end))) => {}
                _ => return None,
            }
        }
        let one = self.count(&Count::Fixed(1));
        ranges.retain(|&(_, end)| end != one);
        Some(ranges)
    }

    /// For a loop that counts up from 0 in ones: its test, with its counter and its end.
    fn counted(&mut self, inst: Inst, body: Region) -> Option<(Inst, (usize, usize))> {
        let kernel = self.kernel;
        let has_effect =
            |&inst: &Inst| !matches!(kernel[inst].kind, InstKind::Op { .. } | InstKind::Load(_));
        let test = kernel[body].insts.iter().copied().find(has_effect)?;
        let InstKind::If { then, .. } = kernel[test].kind else { return None };
        let (Op::Lt, &[counter, end]) = kernel.as_op(kernel[test].args[0])? else { return None };
        let position = kernel[body].params.iter().position(|&param| param == counter)?;
        let Terminator::Yield(next) = &kernel[body].end else { return None };
        let (Op::Add, &[base, step]) = kernel.as_op(next[position])? else { return None };
        let goes_on = kernel[then].insts.is_empty() && kernel.yields(then);
        let mut others = kernel[body].insts.iter().filter(|&&other| other != test);
        let is_counted = goes_on
            && (base, kernel.as_int(step)) == (counter, Some(1))
            && kernel.as_int(kernel[inst].args[position]) == Some(0)
            && others.all(|&other| !kernel.may_escape(other));
        is_counted.then(|| (test, (self.number(counter), self.number(end))))
    }
}
