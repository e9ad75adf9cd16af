//! SPIR-V's binary form: splitting it into instructions, and writing those.

use spirv::{MAGIC_NUMBER, Op, Word};

use super::malformed;
use crate::front::naga::{Result, invalid, unsupported};

const HEADER_WORDS: usize = 5;
/// SPIR-V's own limit on ids. Those that the repair makes lie above it.
pub(super) const ID_BOUND: Word = 1 << 22;

#[derive(Clone, Copy)]
pub(super) struct Instruction<'m> {
    pub op: Op,
    pub operands: &'m [Word],
}

impl<'m> Instruction<'m> {
    /// The first `N` operands, and the rest.
    pub fn split<const N: usize>(&self) -> Result<([Word; N], &'m [Word])> {
        match self.operands.split_first_chunk() {
            Some((first, rest)) => Ok((*first, rest)),
            None => malformed(format!("an `Op{:?}` is too short", self.op)),
        }
    }

    /// The first `N` operands.
    pub fn first<const N: usize>(&self) -> Result<[Word; N]> {
        Ok(self.split()?.0)
    }

    pub fn refuse<T>(&self) -> Result<T> {
        unsupported(format!("`Op{:?}`", self.op))
    }
}

pub(super) fn words(bytes: &[u8]) -> Result<Vec<Word>> {
    let (chunks, rest) = bytes.as_chunks();
    let orders = [Word::from_le_bytes, Word::from_be_bytes];
    let order =
        orders.into_iter().find(|word| chunks.first().copied().map(word) == Some(MAGIC_NUMBER));
    match order {
        Some(word) if rest.is_empty() && chunks.len() >= HEADER_WORDS => {
            Ok(chunks.iter().copied().map(word).collect())
        }
        Some(_) => malformed("it is cut short, or was copied as text"),
        None if bytes.windows(12).any(|window| window == b"OpCapability") => {
            invalid("this is SPIR-V assembly: turn it into a binary with spirv-as")
        }
        None => invalid("this is no SPIR-V binary: it doesn't start with the magic number"),
    }
}

/// All but those that mean nothing.
pub(super) fn instructions(words: &[Word]) -> Result<Vec<Instruction<'_>>> {
    let (mut all, mut rest) = (Vec::new(), &words[HEADER_WORDS..]);
    while let Some(&first) = rest.first() {
        let Some(([_, operands @ ..], after)) = rest.split_at_checked(first as usize >> 16) else {
            let at = 4 * (words.len() - rest.len());
            return malformed(format!("the instruction at byte {at} has an impossible length"));
        };
        match Op::from_u32(first & 0xffff) {
            Some(Op::Nop | Op::Line | Op::NoLine) => {}
            Some(op) => all.push(Instruction { op, operands }),
            None => return malformed(format!("there is no opcode {}", first & 0xffff)),
        }
        rest = after;
    }
    Ok(all)
}

/// The string at the start of some operands.
pub(super) fn string(words: &[Word]) -> String {
    let bytes: Vec<u8> =
        words.iter().flat_map(|it| it.to_le_bytes()).take_while(|&it| it != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A list of instructions in binary form.
#[derive(Default)]
pub(super) struct Section(pub Vec<Word>);

impl Section {
    pub fn header() -> Self {
        Self(vec![MAGIC_NUMBER, 0x0001_0300, 0, Word::MAX, 0])
    }

    /// The operands must be few enough for one instruction.
    pub fn push(&mut self, op: Op, operands: &[Word]) {
        self.0.push((operands.len() as Word + 1) << 16 | op as Word);
        self.0.extend(operands);
    }

    /// An instruction that ends in a string, of which a very long one loses its end.
    pub fn push_text(&mut self, op: Op, operands: &[Word], text: &str) {
        let mut bytes = text.as_bytes()[..text.floor_char_boundary(1024)].to_vec();
        bytes.resize((bytes.len() + 1).next_multiple_of(4), 0);
        let words = bytes.as_chunks().0.iter().copied().map(Word::from_le_bytes);
        self.push(op, &operands.iter().copied().chain(words).collect::<Vec<_>>());
    }
}
