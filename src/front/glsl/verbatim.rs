//! A shader's own text, made to stand alone: with its included files and the command line's macros.

use std::iter::Peekable;
use std::path::PathBuf;

use kerneline_ir::Sources;

use super::preprocess::{Inclusion, Preprocessor};
use crate::{Options, Version};

/// What a driver gets in place of a shader that can't be modelled.
pub(crate) struct Verbatim {
    pub text: String,
    pub version: Version,
    pub includes: Vec<PathBuf>,
}

/// The text of the first of `sources`, or `None` if it has no valid `#version`.
pub(crate) fn verbatim(sources: &Sources, options: &Options) -> Option<Verbatim> {
    let (main, mut sources) = (sources.files().first()?, Sources::default());
    sources.add(&main.name, &main.text);
    let mut preprocessor = Preprocessor::new(&mut sources, 0, options).ok()?;
    let head = preprocessor.offset_of_next_token();
    // An `#error` may stand in a group that a driver skips. What follows one stays as it is.
    preprocessor.run().ok();
    let (version, includes) = (preprocessor.language.version, preprocessor.included_paths());
    let inclusions = preprocessor.inclusions;

    let mut text = main.text[..head].to_owned();
    for (name, value) in &options.defines {
        text += &format!("#define {name} {}\n", value.replace(['\r', '\n'], " "));
    }
    paste(&mut text, &sources, (0, head), 0, &mut inclusions.iter().peekable());
    if !inclusions.is_empty() {
        let is_for_glslang = |line: &&str| {
            line.trim_start().starts_with('#') && line.contains("extension GL_GOOGLE_")
        };
        text = text.split_inclusive('\n').filter(|line| !is_for_glslang(line)).collect();
    }
    Some(Verbatim { text, version, includes })
}

/// Appends a file from an offset on, with each file that it includes in the directive's place.
fn paste<'i>(
    text: &mut String,
    sources: &Sources,
    (file, mut from): (u32, usize),
    depth: usize,
    inclusions: &mut Peekable<impl Iterator<Item = &'i Inclusion>>,
) {
    let own = &sources.files()[file as usize].text;
    while let Some(inclusion) = inclusions.next_if(|inclusion| inclusion.depth == depth) {
        let before = &own[from..inclusion.directive.start as usize];
        text.push_str(&before[..before.rfind('#').unwrap_or(before.len())]);
        if let Some(inner) = inclusion.file {
            paste(text, sources, (inner, 0), depth + 1, inclusions);
        }
        from = inclusion.directive.end as usize;
    }
    text.push_str(&own[from..]);
}
