//! Turns a file's bytes into instructions. rspirv decodes them by SPIR-V's grammar.

use std::ops::Deref;

use kerneline_ir::{Diagnostic, Span};
use rspirv::binary::{Consumer, Disassemble, ParseAction, parse_words};
use rspirv::dr::{self, Operand};
use rspirv::spirv::{Capability, MAGIC_NUMBER, Op, SourceLanguage, Word};
use rustc_hash::FxHashSet;

use super::malformed;
use crate::front::lower::{Result, invalid, located, unsupported};

const HEADER_WORDS: usize = 5;
/// The characters of an instruction that a message quotes.
const MAX_QUOTED: usize = 120;

pub(super) struct Binary {
    pub version: (u8, u8),
    /// The tool that wrote it, as Khronos numbers them.
    pub generator: u16,
    pub instructions: Vec<Instruction>,
}

pub(super) struct Instruction {
    decoded: dr::Instruction,
    pub span: Span,
}

impl Deref for Instruction {
    type Target = dr::Instruction;

    fn deref(&self) -> &dr::Instruction {
        &self.decoded
    }
}

impl Instruction {
    pub fn op(&self) -> Op {
        self.class.opcode
    }

    /// The id that it defines. No id is 0.
    pub fn result(&self) -> Word {
        self.result_id.unwrap_or(0)
    }

    pub fn ty(&self) -> Word {
        self.result_type.unwrap_or(0)
    }

    /// An operand that is an id, or 0 if it is none.
    pub fn id(&self, at: usize) -> Word {
        self.operands.get(at).and_then(Operand::id_ref_any).unwrap_or(0)
    }

    /// The ids among the operands, from a position on.
    pub fn ids(&self, from: usize) -> impl Iterator<Item = Word> {
        self.operands.iter().skip(from).filter_map(Operand::id_ref_any)
    }

    /// The literal numbers among the operands.
    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        self.operands.iter().filter_map(|operand| match *operand {
            Operand::LiteralBit32(number) => Some(number.into()),
            Operand::LiteralBit64(number) => Some(number),
            _ => None,
        })
    }

    /// Its first string, or else an empty one.
    pub fn text(&self) -> &str {
        let mut texts = self.operands.iter().filter_map(|operand| match operand {
            Operand::LiteralString(text) => Some(text.as_str()),
            _ => None,
        });
        texts.next().unwrap_or("")
    }

    /// As spirv-dis would show it, on one short line.
    pub fn quote(&self) -> String {
        let text = self.disassemble().replace("  ", " ");
        let line = text.lines().next().unwrap_or("");
        line.chars().take(MAX_QUOTED).collect()
    }

    /// Makes an error name this instruction, unless it names one already.
    pub fn blame(&self, mut error: Diagnostic) -> Diagnostic {
        const BLAMED: &str = ", in `";
        if !error.message.contains(BLAMED) {
            error.message = format!("{}{BLAMED}{}`", error.message, self.quote());
        }
        located(self.span)(error)
    }
}

/// The words of a module, in either byte order.
pub(crate) fn words(bytes: &[u8]) -> Result<Vec<Word>> {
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

pub(super) fn decode(bytes: &[u8]) -> Result<Binary> {
    let words = words(bytes)?;
    let [0, major @ 1, minor, 0] = words[1].to_be_bytes() else {
        return malformed(format!("there is no version {:#x}", words[1]));
    };
    if minor > 6 {
        return unsupported(format!("SPIR-V 1.{minor}"));
    }
    let (prepared, starts) = prepare(&words)?;
    let mut list = List(Vec::with_capacity(starts.len()));
    if parse_words(&prepared, &mut list).is_err() {
        let (op, at) = starts[list.0.len()];
        return malformed(format!("the `Op{op:?}` at byte {at} has the wrong operands"));
    }
    let mut defined = FxHashSet::default();
    for instruction in &list.0 {
        if instruction
            .result_id
            .is_some_and(|id| !(1..words[3]).contains(&id) || !defined.insert(id))
        {
            return malformed("an id is defined twice, or is out of range")
                .map_err(|it| instruction.blame(it));
        }
    }
    if let Some(place) = early_end(&list.0, &defined) {
        return malformed(format!("it is cut short, {place}"));
    }
    Ok(Binary { version: (major, minor), generator: (words[2] >> 16) as u16, instructions: list.0 })
}

/// Where a module ends, if that is too early. No word states its length, but its functions come last.
fn early_end(all: &[Instruction], defined: &FxHashSet<Word>) -> Option<String> {
    let mut functions = all.iter().filter_map(|it| match it.op() {
        Op::EntryPoint => Some(it.id(1)),
        Op::FunctionCall => Some(it.id(0)),
        _ => None,
    });
    match all.iter().map(Instruction::op).rfind(|op| matches!(op, Op::Function | Op::FunctionEnd)) {
        None => Some("before its first function".into()),
        Some(Op::Function) => Some("inside a function".into()),
        _ => functions
            .find(|id| !defined.contains(id))
            .map(|id| format!("before the function %{id}")),
    }
}

/// An opcode, and the byte at which its instruction starts.
type Place = (Op, usize);

/// The words as rspirv can take them, and the place of each instruction.
///
/// rspirv trusts an instruction's length, and can't decode every `OpSpecConstantOp`. So each of those
/// becomes the plain instruction, which means the same outside a function.
fn prepare(words: &[Word]) -> Result<(Vec<Word>, Vec<Place>)> {
    let (header, mut rest) = words.split_at(HEADER_WORDS);
    let (mut prepared, mut starts) = (header.to_vec(), Vec::new());
    while let Some(&first) = rest.first() {
        let (at, start) = (4 * (words.len() - rest.len()), prepared.len());
        let Some(op) = Op::from_u32(first & 0xffff) else {
            return malformed(format!("there is no opcode {}, as at byte {at}", first & 0xffff));
        };
        let Some((whole, after)) = rest.split_at_checked(first as usize >> 16) else {
            return malformed(format!("it is cut short, inside the `Op{op:?}` at byte {at}"));
        };
        let [_, operands @ ..] = whole else {
            return malformed(format!("the `Op{op:?}` at byte {at} has an impossible length"));
        };
        match (op, operands) {
            // Opcodes and operands that we don't know may come with it.
            (Op::Capability, &[number]) if Capability::from_u32(number).is_none() => {
                return unsupported(format!("the capability {number}"));
            }
            (Op::SpecConstantOp, &[ty, id, inner, ref rest @ ..]) if is_operation(inner) => {
                prepared.extend([(first & !0xffff) - (1 << 16) + inner, ty, id].iter().chain(rest));
            }
            (Op::SpecConstantOp, _) => {
                return malformed(format!("the `Op{op:?}` at byte {at} has no such operation"));
            }
            _ => prepared.extend(whole),
        }
        forgive_debug_text(op, &mut prepared[start + 1..]);
        starts.push((op, at));
        rest = after;
    }
    Ok((prepared, starts))
}

/// Whether an opcode lies among those that make composites, convert, compute or compare.
fn is_operation(opcode: Word) -> bool {
    let ranges = [Op::VectorShuffle..=Op::CompositeInsert, Op::ConvertFToU..=Op::Not];
    Op::from_u32(opcode).is_some_and(|op| ranges.iter().any(|range| range.contains(&op)))
}

/// Compilers embed sources of any encoding and language, where rspirv wants UTF-8 and one that it knows.
fn forgive_debug_text(op: Op, operands: &mut [Word]) {
    let start = match op {
        Op::SourceContinued => 0,
        Op::String | Op::Name => 1,
        Op::MemberName => 2,
        Op::Source => {
            operands.iter_mut().take(1).for_each(|it| *it = SourceLanguage::Unknown as Word);
            3
        }
        _ => return,
    };
    let text = operands.get_mut(start..).unwrap_or_default();
    if String::from_utf8(text.iter().flat_map(|word| word.to_le_bytes()).collect()).is_err() {
        let ascii = |byte: u8| if byte.is_ascii() { byte } else { b'?' };
        text.iter_mut().for_each(|word| *word = Word::from_le_bytes(word.to_le_bytes().map(ascii)));
    }
}

/// Takes every instruction. rspirv's own loader refuses some that valid modules have outside functions.
struct List(Vec<Instruction>);

impl Consumer for List {
    fn initialize(&mut self) -> ParseAction {
        ParseAction::Continue
    }

    fn finalize(&mut self) -> ParseAction {
        ParseAction::Continue
    }

    fn consume_header(&mut self, _: dr::ModuleHeader) -> ParseAction {
        ParseAction::Continue
    }

    fn consume_instruction(&mut self, decoded: dr::Instruction) -> ParseAction {
        self.0.push(Instruction { decoded, span: Span::NONE });
        ParseAction::Continue
    }
}
