//! The way to each instruction, as a chain of steps. An invocation gets there exactly if it takes all.

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap, entity_impl};
use kerneline_ir::{Inst, InstKind, Kernel, Op, Region, Terminator, Value};

use crate::analysis::effects::{escaping, is_pure};

/// Nothing is proven of an instruction with a longer way, which keeps the time linear.
const MAX_STEPS: usize = 32;

/// A `bool` that must have a given value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Condition {
    pub(super) value: Value,
    pub(super) truth: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    /// An *entry test*, such as `i < n`: it precedes all writes, and an invocation that fails it reads
    /// nothing more. All entry tests lie on one way, and no other step comes before them.
    Entry(Condition),
    Test(Condition),
    /// Making an iteration of a loop, if only up to its first test.
    Loop(Inst),
    /// Getting past an instruction that may be left in ways that no one condition describes.
    Past(Inst),
}

impl Step {
    pub(super) fn condition(self) -> Option<Condition> {
        match self {
            Self::Entry(condition) | Self::Test(condition) => Some(condition),
            Self::Loop(_) | Self::Past(_) => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Link(u32);
entity_impl!(Link);

/// The last step of a way, if it has any.
type Way = Option<Link>;

pub(super) struct Paths {
    links: PrimaryMap<Link, (Way, Step)>,
    ways: SecondaryMap<Inst, Way>,
    /// In order.
    pub(super) entry_tests: Vec<Condition>,
}

impl Paths {
    pub(super) fn of(kernel: &Kernel) -> Self {
        let (links, ways, entry_tests, reading, final_blocks, has_written) = Default::default();
        let paths = Self { links, ways, entry_tests };
        let mut walk =
            Walk { kernel, paths, escaping: escaping(kernel), reading, final_blocks, has_written };
        walk.find_reads(kernel.body);
        walk.region(kernel.body, None, true);
        walk.paths
    }

    /// The steps to an instruction in order, unless they are too many.
    pub(super) fn to(&self, inst: Inst) -> Option<Vec<Step>> {
        let back = std::iter::successors(self.ways[inst], |&link| self.links[link].0);
        let mut steps = Vec::from_iter(back.take(MAX_STEPS + 1).map(|link| self.links[link].1));
        steps.reverse();
        (steps.len() <= MAX_STEPS).then_some(steps)
    }

    /// Whether a way passes every entry test.
    pub(super) fn enters(&self, steps: &[Step]) -> bool {
        steps.iter().filter(|step| matches!(step, Step::Entry(_))).count() == self.entry_tests.len()
    }
}

struct Walk<'k> {
    kernel: &'k Kernel,
    paths: Paths,
    escaping: EntitySet<Inst>,
    /// The instructions that read memory, or hold one that does.
    reading: EntitySet<Inst>,
    /// The blocks after which nothing is read.
    final_blocks: EntitySet<Inst>,
    /// Whether the walk has passed a write to what the host sees.
    has_written: bool,
}

impl Walk<'_> {
    fn find_reads(&mut self, region: Region) -> bool {
        let (kernel, mut found) = (self.kernel, false);
        for &inst in &kernel[region].insts {
            let kind = &kernel[inst].kind;
            let mut reads =
                matches!(kind, InstKind::Load(_) | InstKind::Sample(..)) && !is_pure(kernel, inst);
            kind.regions().for_each(|inner| reads |= self.find_reads(inner));
            if reads {
                self.reading.insert(inst);
            }
            found |= reads;
        }
        found
    }

    /// Whether nothing is read after a region's terminator. `is_final` tells that of its yielding.
    fn ends_reading(&self, region: Region, is_final: bool) -> bool {
        match self.kernel[region].end {
            Terminator::Yield(_) => is_final,
            Terminator::Exit(label, _) => self.final_blocks.contains(label),
            Terminator::Return | Terminator::Unreachable => true,
        }
    }

    /// Whether an instruction may read, or lead elsewhere.
    fn matters(&self, inst: Inst) -> bool {
        self.reading.contains(inst) || self.escaping.contains(inst)
    }

    /// Returns the way to the region's end, if it yields.
    fn region(&mut self, region: Region, mut way: Way, is_final: bool) -> Option<Way> {
        let data = &self.kernel[region];
        let last = data.insts.iter().rposition(|&inst| self.matters(inst)).unwrap_or(0);
        let ends_reading = self.ends_reading(region, is_final);
        for (at, &inst) in data.insts.iter().enumerate() {
            self.paths.ways[inst] = way;
            way = self.inst(inst, way, ends_reading && at >= last);
        }
        matches!(data.end, Terminator::Yield(_)).then_some(way)
    }

    /// Returns the way past an instruction.
    fn inst(&mut self, inst: Inst, way: Way, is_final: bool) -> Way {
        match self.kernel[inst].kind {
            InstKind::If { then, otherwise } => {
                let is_idle = |arm: Region| {
                    !self.kernel[arm].insts.iter().any(|&inner| self.matters(inner))
                        && self.ends_reading(arm, is_final)
                };
                let may_enter = !self.has_written;
                let arms = [(then, true, otherwise), (otherwise, false, then)].map(
                    |(arm, truth, other)| {
                        (arm, truth, may_enter && is_idle(other) && !is_idle(arm))
                    },
                );
                let ends = arms.map(|(arm, truth, is_entry)| {
                    let condition = Condition { value: self.kernel[inst].args[0], truth };
                    let way = self.test(way, condition, is_entry, MAX_STEPS.ilog2());
                    self.region(arm, way, is_final)
                });
                if let [Some(only), None] | [None, Some(only)] = ends {
                    return only;
                }
            }
            InstKind::Block(body) => {
                if is_final {
                    self.final_blocks.insert(inst);
                }
                self.region(body, way, is_final);
            }
            InstKind::Loop(body) => {
                let inside = self.step(way, Step::Loop(inst));
                self.region(body, inside, false);
            }
            ref kind => {
                self.has_written |=
                    kind.written().is_some_and(|it| self.kernel[it].backing().is_some())
            }
        }
        if self.escaping.contains(inst) { self.step(way, Step::Past(inst)) } else { way }
    }

    /// Takes a step for each part of a conjunction.
    fn test(&mut self, way: Way, condition: Condition, is_entry: bool, depth: u32) -> Way {
        let Condition { value, truth } = condition;
        match self.kernel.as_op(value).filter(|_| depth > 0) {
            Some((Op::Not, &[value])) => {
                self.test(way, Condition { value, truth: !truth }, is_entry, depth - 1)
            }
            Some((op @ (Op::And | Op::Or), parts)) if truth == (op == Op::And) => {
                parts.iter().fold(way, |way, &value| {
                    self.test(way, Condition { value, truth }, is_entry, depth - 1)
                })
            }
            _ if is_entry && self.follows_entry_tests(way) => {
                self.paths.entry_tests.push(condition);
                self.step(way, Step::Entry(condition))
            }
            _ => self.step(way, Step::Test(condition)),
        }
    }

    /// Whether a way is that through all entry tests so far, and no more.
    fn follows_entry_tests(&self, way: Way) -> bool {
        let last = self.paths.entry_tests.last().copied();
        way.map(|link| self.paths.links[link].1) == last.map(Step::Entry)
    }

    fn step(&mut self, way: Way, step: Step) -> Way {
        Some(self.paths.links.push((way, step)))
    }
}
