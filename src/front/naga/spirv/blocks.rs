//! Splits code into functions and blocks, and finds those that can run.

use rustc_hash::FxHashMap;
use spirv::{Op, Word};

use super::binary::Instruction;
use super::malformed;
use crate::front::naga::Result;

pub(super) struct Function<'m> {
    pub id: Word,
    /// From its `OpFunction` up to its `OpFunctionEnd`.
    pub instructions: &'m [Instruction<'m>],
}

pub(super) struct Block<'m> {
    pub label: Word,
    pub body: &'m [Instruction<'m>],
    /// Its `OpSelectionMerge` or `OpLoopMerge`.
    pub merge: Option<Instruction<'m>>,
    pub end: Instruction<'m>,
    /// Where it may go on. A switch lists its default first.
    pub targets: Vec<Word>,
}

/// The entry point's function and all that it calls, in the module's order.
pub(super) fn reachable_functions<'m>(
    code: &'m [Instruction<'m>],
    entry: Word,
) -> Result<Vec<Function<'m>>> {
    let mut functions = Vec::new();
    for piece in code.split_inclusive(|instruction| instruction.op == Op::FunctionEnd) {
        // Debug information may stand between functions.
        let start = piece.iter().position(|instruction| instruction.op != Op::ExtInst);
        match &piece[start.unwrap_or(piece.len())..] {
            [] => {}
            [instructions @ .., last]
                if last.op == Op::FunctionEnd
                    && instructions.first().is_some_and(|first| first.op == Op::Function) =>
            {
                functions.push(Function { id: instructions[0].first::<4>()?[1], instructions });
            }
            _ => return malformed("a function has no start or no end"),
        }
    }
    reachable(functions, entry, |function| {
        let calls = function.instructions.iter().filter(|it| it.op == Op::FunctionCall);
        (function.id, calls.filter_map(|call| call.operands.get(2).copied()).collect())
    })
}

impl<'m> Function<'m> {
    /// The `OpFunction` with its parameters, and the blocks that can run.
    pub fn split(&self) -> Result<(&'m [Instruction<'m>], Vec<Block<'m>>)> {
        let mut pieces = self.instructions.chunk_by(|_, next| next.op != Op::Label);
        let head = pieces.next().unwrap_or_default();
        let blocks: Vec<_> = pieces.map(block).collect::<Result<_>>()?;
        let Some(entry) = blocks.first().map(|block| block.label) else {
            return malformed(format!("the function %{} has no body", self.id));
        };
        Ok((head, reachable(blocks, entry, |block| (block.label, block.targets.clone()))?))
    }
}

fn block<'m>(instructions: &'m [Instruction<'m>]) -> Result<Block<'m>> {
    let last = instructions.iter().rposition(|it| it.op != Op::ExtInst).unwrap_or(0);
    let [label, body @ .., end] = &instructions[..=last] else {
        return malformed("a block is empty");
    };
    let (body, merge) = match body {
        [body @ .., merge] if matches!(merge.op, Op::SelectionMerge | Op::LoopMerge) => {
            (body, Some(*merge))
        }
        _ => (body, None),
    };
    let targets = match end.op {
        Op::Branch => end.first::<1>()?.into(),
        Op::BranchConditional => end.first::<3>()?[1..].into(),
        Op::Switch => {
            let ([_, default], cases) = end.split()?;
            [default].into_iter().chain(cases.chunks_exact(2).map(|case| case[1])).collect()
        }
        Op::Return | Op::ReturnValue | Op::Unreachable => Vec::new(),
        _ => return malformed(format!("a block ends in `Op{:?}`", end.op)),
    };
    Ok(Block { label: label.first::<1>()?[0], body, merge, end: *end, targets })
}

/// Keeps the nodes that `start` leads to. `edges` gives a node's id and those that it names.
fn reachable<T>(
    nodes: Vec<T>,
    start: Word,
    edges: impl Fn(&T) -> (Word, Vec<Word>),
) -> Result<Vec<T>> {
    let mut graph = FxHashMap::default();
    for (index, (id, targets)) in nodes.iter().map(edges).enumerate() {
        if graph.insert(id, (index, targets)).is_some() {
            return malformed(format!("%{id} is defined twice"));
        }
    }
    let (mut is_reached, mut pending) = (vec![false; nodes.len()], vec![start]);
    while let Some(id) = pending.pop() {
        let Some((index, targets)) = graph.get(&id) else {
            return malformed(format!("%{id} is called or branched to, and never defined"));
        };
        if !std::mem::replace(&mut is_reached[*index], true) {
            pending.extend(targets);
        }
    }
    Ok(nodes.into_iter().zip(is_reached).filter_map(|(node, keep)| keep.then_some(node)).collect())
}
