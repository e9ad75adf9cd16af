//! A shader's own text, made to stand alone: with its included files and the command line's macros.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::rc::Rc;

use kerneline_ir::{Sources, Span};

use super::preprocess::{Inclusion, Preprocessor};
use super::{drivers, extensions};
use crate::{Options, Version};

/// What a driver gets in place of a shader that can't be modelled.
pub(crate) struct Verbatim {
    pub text: String,
    pub version: Version,
    pub includes: Vec<PathBuf>,
}

/// An `#include`, and the text that takes its place.
type Replacement = (Span, Rc<str>);

/// The text of the first of `sources`. `None` if it has no valid `#version`, or if one `#include`
/// stands for different texts on different drivers.
pub(crate) fn verbatim(sources: &Sources, options: &Options) -> Option<Verbatim> {
    let (main, mut sources) = (sources.files().first()?, Sources::default());
    sources.add(&main.name, &main.text);
    let preprocessor = Preprocessor::new(&mut sources, 0, options).ok()?;
    let (head, version) = (preprocessor.offset_of_next_token(), preprocessor.language.version);

    // By the offsets of the directives that lead to each, which sorts them in reading order.
    let mut replacements = BTreeMap::<Vec<u32>, Replacement>::new();
    let (mut includes, mut agree) = (Vec::new(), true);
    // An `#error` may stand in a group that the driver skips, so a failure is no obstacle.
    drivers::for_each_kind(main, options, |kind, _| {
        let texts = Vec::from_iter(kind.sources().files().iter().map(|it| Rc::from(&*it.text)));
        let mut route = Vec::new();
        for &Inclusion { directive, depth, file } in &kind.inclusions {
            route.truncate(depth);
            route.push(directive.start);
            let text: Rc<str> =
                file.map_or_else(Rc::default, |file| Rc::clone(&texts[file as usize]));
            agree &=
                replacements.entry(route.clone()).or_insert((directive, text.clone())).1 == text;
        }
        for path in kind.included_paths() {
            if !includes.contains(&path) {
                includes.push(path);
            }
        }
        ControlFlow::Continue(())
    });

    let mut text = main.text[..head].to_owned();
    // No shader may define a driver's macro, and the driver that `-D` promises has it anyway.
    for (name, value) in options.macros().filter(|(name, _)| !extensions::is_drivers_macro(name)) {
        text += &format!("#define {name} {}\n", value.replace(['\r', '\n'], " "));
    }
    paste(&mut text, (&main.text, head), 1, &mut replacements.iter().peekable());
    if !replacements.is_empty() {
        let is_for_glslang = |line: &&str| {
            line.trim_start().starts_with('#') && line.contains("extension GL_GOOGLE_")
        };
        text = text.split_inclusive('\n').filter(|line| !is_for_glslang(line)).collect();
    }
    agree.then_some(Verbatim { text, version, includes })
}

/// Appends a file from an offset on, with each file that it includes in the directive's place.
fn paste<'r>(
    text: &mut String,
    (own, mut from): (&str, usize),
    depth: usize,
    replacements: &mut Peekable<impl Iterator<Item = (&'r Vec<u32>, &'r Replacement)>>,
) {
    while let Some((_, (directive, inner))) =
        replacements.next_if(|(route, _)| route.len() == depth)
    {
        let Some(before) = own.get(from..directive.start as usize) else { continue };
        text.push_str(&before[..before.rfind('#').unwrap_or(before.len())]);
        paste(text, (inner, 0), depth + 1, replacements);
        from = directive.end as usize;
    }
    text.push_str(&own[from..]);
}
