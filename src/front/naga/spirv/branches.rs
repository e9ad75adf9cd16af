//! Rewrites a function's blocks and branches into the forms that naga reads correctly.

use kerneline_ir::MAX_NESTING;
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Op, Word};

use super::binary::ID_BOUND;
use super::blocks::{Block, Function};
use super::flow::{Flow, Graph};
use super::instructions::Repair;
use super::intrinsics::Intrinsic;
use super::malformed;
use crate::front::naga::{Result, invalid};

/// What is known of a function's labels so far.
#[derive(Default)]
struct Labels<'b> {
    /// The position of each block that can run.
    positions: FxHashMap<Word, u32>,
    blocks: &'b [Block<'b>],
    /// How deeply naga will nest each block that has been named.
    depths: FxHashMap<Word, usize>,
    /// The merge blocks and continue targets.
    joins: FxHashSet<Word>,
}

impl Repair<'_> {
    /// Writes a function, and returns how its blocks follow each other.
    pub fn function(&mut self, function: &Function) -> Result<Graph> {
        let (head, blocks) = function.split()?;
        let positions = (0..).zip(&blocks).map(|(position, block)| (block.label, position));
        let mut labels =
            Labels { positions: positions.collect(), blocks: &blocks, ..Labels::default() };
        self.begin_function(head)?;
        let mut graph = Vec::new();
        for (position, block) in (0..).zip(&blocks) {
            self.declarations.define(block.label)?;
            self.begin_block(block.label, position)?;
            for instruction in block.body {
                self.instruction(instruction, &labels.positions)?;
            }
            graph.push(self.end_block(block, &mut labels)?);
        }
        self.end_function()?;
        Ok(graph)
    }

    fn end_block(&mut self, block: &Block, labels: &mut Labels) -> Result<Flow> {
        let mut depth = *labels.depths.entry(block.label).or_default();
        if depth > MAX_NESTING {
            return invalid(format!("control flow is nested more than {MAX_NESTING} levels deep"));
        }
        let mut merge = Vec::new();
        if let Some(instruction) = block.merge {
            let is_loop = instruction.op == Op::LoopMerge;
            merge = instruction.first::<2>()?[..1 + usize::from(is_loop)].into();
            for (inside, &label) in merge.iter().enumerate() {
                if !(1..ID_BOUND).contains(&label) {
                    return malformed(format!("%{label} is no block"));
                }
                labels.depths.entry(label).or_insert(depth + 2 * inside);
            }
            labels.joins.extend(&merge);
            depth += usize::from(is_loop);
        }
        let write_merge = |this: &mut Self| {
            block.merge.iter().for_each(|it| this.code.push(it.op, &[&merge[..], &[0]].concat()));
        };
        let flow = match (block.end.op, &block.targets[..], &merge[..]) {
            (Op::Switch, _, &[merge]) => self.switch(block, merge, labels)?,
            (Op::Switch, ..) => return malformed("a switch has no merge block"),
            (Op::BranchConditional, &[yes, no], _) if yes != no => {
                write_merge(self);
                self.branch(block.end.operands[0], [yes, no], labels);
                Flow::Branch(labels.positions[&yes], labels.positions[&no])
            }
            (_, &[target, ..], _) => {
                write_merge(self);
                self.code.push(Op::Branch, &[target]);
                labels.depths.entry(target).or_insert(depth);
                Flow::Goto(labels.positions[&target])
            }
            (op, ..) => {
                self.code.push(op, block.end.operands);
                if op == Op::Unreachable { Flow::Anywhere } else { Flow::Return }
            }
        };
        for &target in &block.targets {
            labels.depths.entry(target).or_insert(depth + 1);
        }
        Ok(flow)
    }

    /// naga moves each target into an arm, so one that already has its place gets a block between.
    fn branch(&mut self, condition: Word, targets: [Word; 2], labels: &Labels) {
        let arms = targets.map(|target| {
            let has_place = labels.depths.contains_key(&target) && !labels.joins.contains(&target);
            if has_place { self.declarations.fresh_id() } else { target }
        });
        self.code.push(Op::BranchConditional, &[condition, arms[0], arms[1]]);
        arms.into_iter().zip(targets).for_each(|(arm, target)| self.detour(arm, target));
    }

    /// Writes a block that only goes on to `target`, unless that is the label itself.
    fn detour(&mut self, label: Word, target: Word) {
        if label != target {
            self.code.push(Op::Label, &[label]);
            self.code.push(Op::Branch, &[target]);
        }
    }

    /// naga lets each case fall through to the next in the list, and puts the default last. So the
    /// cases are sorted, and a default that falls through becomes the case of an unused number.
    fn switch(&mut self, block: &Block, merge: Word, labels: &Labels) -> Result<Flow> {
        let ([mut selector, mut default], cases) = block.end.split()?;
        let ty = self.type_of(selector)?;
        if !self.declarations.value_type(ty)?.is_index() || cases.len() > 2 * 16_383 {
            return malformed("a switch has no integer to choose by, or too many cases");
        }
        let mut cases: Vec<[Word; 2]> = cases.as_chunks().0.into();
        cases.retain(|&[_, target]| target != default);
        let is_case = |target: Word| !labels.joins.contains(&target);
        let chains = fall_through_chains(&block.targets, labels);
        if chains.iter().any(|chain| chain[..chain.len() - 1].contains(&default)) {
            let numbers: Vec<_> = cases.iter().map(|&[number, _]| number).collect();
            let used: FxHashSet<_> = numbers.iter().copied().collect();
            let unused = (0..).find(|number| !used.contains(number)).unwrap_or_default();
            let narrowed = self.declarations.fresh_id();
            self.call(
                Intrinsic::Selector { numbers, otherwise: unused },
                Some((ty, narrowed)),
                &[selector],
            )?;
            cases.push([unused, default]);
            (selector, default) = (narrowed, merge);
        }
        let ranks: FxHashMap<Word, usize> = chains.into_iter().flatten().zip(0..).collect();
        cases.sort_by_key(|[_, target]| ranks.get(target));
        let mut operands = vec![selector, default];
        let mut targets = Vec::new();
        for [number, target] in cases {
            operands.extend([number, target]);
            targets.push((number, labels.positions[&target]));
        }
        targets.sort_unstable();
        // No number is left for the default if it has become a case.
        let is_replaced = default != block.targets[0];
        // naga takes a default that continues the loop around it for one that does nothing.
        if !is_case(default) && default != merge {
            operands[1] = self.declarations.fresh_id();
        }
        self.code.push(Op::SelectionMerge, &[merge, 0]);
        self.code.push(Op::Switch, &operands);
        self.detour(operands[1], default);
        Ok(Flow::Switch(targets, labels.positions.get(&default).copied().filter(|_| !is_replaced)))
    }
}

/// The cases of a switch, in lists in which each falls through to the next. `targets` starts with
/// the default, whose list comes last.
fn fall_through_chains(targets: &[Word], labels: &Labels) -> Vec<Vec<Word>> {
    let mut seen = FxHashSet::default();
    let mut cases = targets.to_vec();
    cases.retain(|&target| !labels.joins.contains(&target) && seen.insert(target));
    let starts = seen.clone();
    let mut next = FxHashMap::default();
    for &case in &cases {
        let mut pending = vec![case];
        while let Some(label) = pending.pop() {
            for &target in &labels.blocks[labels.positions[&label] as usize].targets {
                if target != case && starts.contains(&target) {
                    next.insert(case, target);
                } else if !labels.joins.contains(&target) && seen.insert(target) {
                    pending.push(target);
                }
            }
        }
    }
    let fallen_into: FxHashSet<Word> = next.values().copied().collect();
    let heads = cases.into_iter().filter(|case| !fallen_into.contains(case));
    let chain = |head| std::iter::successors(Some(head), |case| next.remove(case)).collect();
    let mut chains: Vec<Vec<Word>> = heads.map(chain).collect();
    chains.sort_by_cached_key(|chain| chain.contains(&targets[0]));
    chains
}
