//! Splits functions into their blocks, and surveys what inlining them needs to know.

use rspirv::grammar::reflect::is_block_terminator;
use rspirv::spirv::{Op, Word};
use rustc_hash::{FxHashMap, FxHashSet};

use super::binary::Instruction;
use super::malformed;
use super::notes::Notes;
use crate::front::lower::Result;

pub(super) struct Function<'m> {
    pub header: &'m Instruction,
    pub parameters: Vec<&'m Instruction>,
    pub first: Word,
    pub blocks: FxHashMap<Word, Block<'m>>,
}

pub(super) struct Block<'m> {
    pub label: Word,
    pub phis: Vec<&'m Instruction>,
    pub body: Vec<&'m Instruction>,
    /// What makes it the header of a loop or a selection.
    pub merge: Option<&'m Instruction>,
    pub end: &'m Instruction,
    /// The blocks that branch to it and can be reached.
    pub predecessors: u32,
    /// Its position in a postorder. Only a loop's back edge leads to a higher one.
    pub postorder: u32,
}

impl Block<'_> {
    /// Each once, in the order in which they are named.
    pub fn successors(&self) -> Vec<Word> {
        let skipped = match self.end.op() {
            Op::Branch => 0,
            Op::BranchConditional | Op::Switch => 1,
            _ => return Vec::new(),
        };
        let mut seen = FxHashSet::default();
        self.end.ids(skipped).filter(|&label| seen.insert(label)).collect()
    }
}

/// The functions that an entry point calls, itself included.
#[derive(Default)]
pub(super) struct Functions<'m> {
    by_id: FxHashMap<Word, Function<'m>>,
    /// Every id that their instructions use.
    pub mentioned: FxHashSet<Word>,
    /// For each variable that is only loaded from, but for one store of a constant to all of it: that constant.
    pub stored_once: FxHashMap<Word, Word>,
    /// The variables that are more than that.
    pub changed: FxHashSet<Word>,
}

impl<'m> Functions<'m> {
    pub fn reachable(code: &'m [Instruction], entry: Word, notes: &Notes) -> Result<Self> {
        let texts = code.split_inclusive(|it| it.op() == Op::FunctionEnd);
        let texts =
            texts.map(|text| Vec::from_iter(text.iter().filter(|it| !notes.is_debug_info(it))));
        let mut texts: FxHashMap<_, _> =
            texts.filter_map(|it| Some((it.first()?.result(), it))).collect();
        let (mut functions, mut pending) = (Self::default(), vec![entry]);
        while let Some(id) = pending.pop() {
            // A call of what is no function is found when it is inlined.
            let Some(text) = texts.remove(&id) else { continue };
            pending.extend(text.iter().filter(|it| it.op() == Op::FunctionCall).map(|it| it.id(0)));
            functions.survey(&text);
            functions.by_id.insert(id, Function::new(&text)?);
        }
        Ok(functions)
    }

    pub fn get(&self, id: Word) -> Result<&Function<'m>> {
        self.by_id.get(&id).map_or_else(|| malformed(format!("%{id} is no function")), Ok)
    }

    fn survey(&mut self, text: &[&Instruction]) {
        let (mut roots, mut computed) = (FxHashMap::<Word, Word>::default(), FxHashSet::default());
        for instruction in text {
            self.mentioned.extend(instruction.ids(0));
            let root = |id| roots.get(&id).copied().unwrap_or(id);
            let first = instruction.id(0);
            computed.insert(instruction.result());
            let is_whole_constant = root(first) == first && !computed.contains(&instruction.id(1));
            match instruction.op() {
                Op::Load => {}
                Op::AccessChain | Op::InBoundsAccessChain => {
                    roots.insert(instruction.result(), root(first));
                }
                Op::Store if is_whole_constant && !self.stored_once.contains_key(&first) => {
                    self.stored_once.insert(first, instruction.id(1));
                }
                Op::Store => _ = self.changed.insert(root(first)),
                _ => self.changed.extend(instruction.ids(0).map(root)),
            }
        }
    }
}

impl<'m> Function<'m> {
    fn new(text: &[&'m Instruction]) -> Result<Self> {
        let misplaced = |it: &Instruction| it.blame(super::fault("an instruction is out of place"));
        let (header, last) = (text[0], text[text.len() - 1]);
        let ([_, inner @ .., _], Op::Function, Op::FunctionEnd) = (text, header.op(), last.op())
        else {
            return Err(misplaced(if header.op() == Op::Function { last } else { header }));
        };
        let count = inner.iter().take_while(|it| it.op() == Op::FunctionParameter).count();
        let (parameters, code) = inner.split_at(count);
        let mut blocks = FxHashMap::default();
        for text in code.split_inclusive(|it| is_block_terminator(it.op())) {
            let &[label, ref rest @ .., end] = text else { return Err(misplaced(text[0])) };
            if label.op() != Op::Label || !is_block_terminator(end.op()) {
                return Err(misplaced(if label.op() == Op::Label { end } else { label }));
            }
            let (phis, body) =
                rest.split_at(rest.iter().take_while(|it| it.op() == Op::Phi).count());
            let (label, phis, mut body) = (label.result(), phis.to_vec(), body.to_vec());
            let merge = body.pop_if(|it| matches!(it.op(), Op::LoopMerge | Op::SelectionMerge));
            blocks.insert(
                label,
                Block { label, phis, body, merge, end, predecessors: 0, postorder: 0 },
            );
        }
        let Some(first) = code.first().map(|label| label.result()) else {
            return Err(header.blame(super::fault("a function has no body")));
        };
        let mut function = Self { header, parameters: parameters.to_vec(), first, blocks };
        function.number_blocks().map(|()| function)
    }

    fn number_blocks(&mut self) -> Result {
        let (mut path, mut finished) =
            (vec![(self.first, self.blocks[&self.first].successors())], 0);
        while let Some((label, successors)) = path.last_mut() {
            let Some(next) = successors.pop() else {
                self.blocks.entry(*label).and_modify(|block| block.postorder = finished);
                (finished, _) = (finished + 1, path.pop());
                continue;
            };
            let Some(block) = self.blocks.get_mut(&next).filter(|_| next != self.first) else {
                let cause = format!("%{next} is no block that a branch can lead to");
                return Err(self.blocks[label].end.blame(super::fault(cause)));
            };
            block.predecessors += 1;
            if block.predecessors == 1 {
                path.push((next, block.successors()));
            }
        }
        Ok(())
    }
}
