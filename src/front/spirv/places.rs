//! Gives instructions a place that messages and `--explain` can show.

use kerneline_ir::{Sources, Span};
use rspirv::grammar::reflect::is_block_terminator;
use rspirv::spirv::{Op, Word};
use rustc_hash::FxHashMap;

use super::binary::Instruction;

/// What glslang ends its own remarks with, where it puts them before the source.
const FIRST_LINE: &str = "\n#line 1\n";

/// An instruction gets the line that `OpLine` names, if the module holds that source. If it holds
/// none and `must_have_place`, each gets its line in a listing of the module.
pub(super) fn locate(
    instructions: &mut [Instruction],
    sources: &mut Sources,
    must_have_place: bool,
) {
    let files = embedded_files(instructions, sources);
    if files.is_empty() && must_have_place {
        let listing = String::from_iter(instructions.iter().map(|it| it.quote() + "\n"));
        let file = sources.add(format!("{} (disassembled)", sources.files()[0].name), listing);
        for (line, instruction) in (1..).zip(instructions) {
            instruction.span = line_span(sources, file, line).unwrap_or(Span::NONE);
        }
        return;
    }
    let mut span = None;
    for instruction in instructions {
        if instruction.op() == Op::Line {
            let place = files.get(&instruction.id(0)).zip(instruction.numbers().next());
            span = place.and_then(|(&file, line)| line_span(sources, file, line as usize));
        }
        instruction.span = span.unwrap_or(Span::NONE);
        if instruction.op() == Op::NoLine || is_block_terminator(instruction.op()) {
            span = None;
        }
    }
}

/// Adds the sources that come with their text, and returns the file of each one's `OpString`.
fn embedded_files(instructions: &[Instruction], sources: &mut Sources) -> FxHashMap<Word, u32> {
    let (mut names, mut texts) = (FxHashMap::default(), Vec::<(Word, String)>::new());
    for instruction in instructions {
        match (instruction.op(), texts.last_mut()) {
            (Op::String, _) => _ = names.insert(instruction.result(), instruction.text()),
            (Op::Source, _) => texts.push((instruction.id(2), instruction.text().into())),
            (Op::SourceContinued, Some((_, text))) => *text += instruction.text(),
            _ => {}
        }
    }
    let files = texts.iter().filter(|(_, text)| !text.is_empty()).filter_map(|(id, text)| {
        let own = text.split_once(FIRST_LINE).filter(|_| text.starts_with("// OpModuleProcessed"));
        Some((*id, sources.add(*names.get(id)?, own.map_or(text.as_str(), |(_, own)| own))))
    });
    files.collect()
}

/// A line without its indentation. They count from 1.
fn line_span(sources: &Sources, file: u32, line: usize) -> Option<Span> {
    let source = &sources.files()[file as usize];
    let starts = source.line_starts();
    let start = *starts.get(line.checked_sub(1)?)?;
    let end = starts.get(line).map_or(source.text.len(), |&next| next as usize);
    let text = source.text[start as usize..end].trim_end();
    let end = start + text.len() as u32;
    Some(Span { file, start: end - text.trim_start().len() as u32, end })
}
