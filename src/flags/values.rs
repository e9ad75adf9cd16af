//! Parsers for the values of flags.

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::{Language, Limit, ParseError, Rebinding, Version, Vulkan};

/// The words that a flag takes, each with its meaning.
type Choices<T> = &'static [(&'static str, T)];

pub(super) const LANGUAGES: Choices<Language> = &[
    ("kir", Language::Kir),
    ("glsl", Language::Glsl),
    ("wgsl", Language::Wgsl),
    ("spv", Language::SpirV),
];

/// What to write for.
#[derive(Clone, Copy, Debug)]
pub(super) enum Target {
    Gl(Version),
    Vulkan(Vulkan),
    WebGpu,
}

pub(super) const TARGETS: Choices<Target> = &[
    ("es310", Target::Gl(Version::ES310)),
    ("es320", Target::Gl(Version::ES320)),
    ("gl430", Target::Gl(Version::GL430)),
    ("gl450", Target::Gl(Version::GL450)),
    ("vulkan1.1", Target::Vulkan(Vulkan::V1_1)),
    ("vulkan1.2", Target::Vulkan(Vulkan::V1_2)),
    ("vulkan1.3", Target::Vulkan(Vulkan::V1_3)),
    ("wgsl", Target::WebGpu),
];

/// A parser whose choices appear in the help and in completions.
pub fn one_of<T: Copy + Send + Sync>(choices: Choices<T>) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|&(word, _)| word))
        .map(move |word| choices.iter().find(|choice| choice.0 == word).expect("clap checks it").1)
}

/// `NAME=VALUE`.
pub fn assignment(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => {
            Ok((name.trim().into(), value.trim().into()))
        }
        _ => Err("expected NAME=VALUE".into()),
    }
}

/// `NAME` or `NAME=VALUE`.
pub(super) fn define(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').unwrap_or((text, "1"));
    Ok((macro_name(name)?, value.into()))
}

/// `NAME`.
pub(super) fn macro_name(name: &str) -> Result<String, String> {
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') || name.contains('=') {
        return Err(format!("`{name}` is no macro name"));
    }
    Ok(name.into())
}

/// `NAME=N`.
pub(super) fn limit(text: &str) -> Result<(Limit, u32), String> {
    let (name, value) = assignment(text)?;
    let limit = name.replace('_', "-").parse().map_err(|cause: ParseError| cause.to_string())?;
    match (limit, number(&value)?) {
        (Limit::SharedBytes | Limit::StorageBlocks, value) | (_, value @ 1..) => Ok((limit, value)),
        _ => Err("a workgroup has at least one invocation".into()),
    }
}

/// `SET:BINDING=N`.
pub(super) fn rebinding(text: &str) -> Result<Rebinding, String> {
    let parts = text.split_once('=').and_then(|(from, to)| Some((from.split_once(':')?, to)));
    let ((group, binding), to) = parts.ok_or("expected SET:BINDING=N, as in 1:0=4")?;
    Ok(Rebinding { group: number(group)?, binding: number(binding)?, to: number(to)? })
}

fn number(text: &str) -> Result<u32, String> {
    text.trim().parse().map_err(|_| format!("`{text}` is no whole number from 0 to {}", u32::MAX))
}
