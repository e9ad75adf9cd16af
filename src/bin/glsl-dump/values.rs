//! Parsers for the values of flags.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use kerneline::{Coarsening, Gpu, Language, Level, Limit, Prefetch, Rebinding, Version};

/// The words that a flag takes, each with its meaning.
type Choices<T> = &'static [(&'static str, T)];

pub const LANGUAGES: Choices<Language> = &[
    ("kir", Language::Kir),
    ("glsl", Language::Glsl),
    ("wgsl", Language::Wgsl),
    ("spv", Language::SpirV),
];

pub const LEVELS: Choices<Level> =
    &[("0", Level::O0), ("1", Level::O1), ("2", Level::O2), ("3", Level::O3)];

pub const TARGETS: Choices<Version> = &[
    ("es310", Version { number: 310, es: true }),
    ("es320", Version { number: 320, es: true }),
    ("gl430", Version { number: 430, es: false }),
    ("gl450", Version { number: 450, es: false }),
];

pub const GPUS: Choices<Gpu> = &[
    ("generic", Gpu::Generic),
    ("adreno", Gpu::Adreno),
    ("mali", Gpu::Mali),
    ("nvidia", Gpu::Nvidia),
    ("llvmpipe", Gpu::Llvmpipe),
];

const LIMITS: Choices<Limit> = &[
    ("invocations", Limit::Invocations),
    ("workgroup-x", Limit::WorkgroupX),
    ("workgroup-y", Limit::WorkgroupY),
    ("workgroup-z", Limit::WorkgroupZ),
    ("shared-bytes", Limit::SharedBytes),
    ("storage-blocks", Limit::StorageBlocks),
];

/// A parser whose choices appear in the help and in completions.
pub fn one_of<T: Copy + Send + Sync>(choices: Choices<T>) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|&(word, _)| word))
        .try_map(move |word| choose(choices, &word))
}

fn choose<T: Copy>(choices: Choices<T>, word: &str) -> Result<T, String> {
    choices.iter().find(|&&(choice, _)| choice == word).map(|&(_, value)| value).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|&(word, _)| word).collect();
        format!("`{word}` is none of {}", words.join(", "))
    })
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
pub fn define(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').unwrap_or((text, "1"));
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        return Err(format!("`{name}` is no macro name"));
    }
    Ok((name.into(), value.into()))
}

/// `NAME=N`.
pub fn limit(text: &str) -> Result<(Limit, u32), String> {
    let (name, value) = assignment(text)?;
    Ok((choose(LIMITS, &name.replace('_', "-"))?, number(&value)?))
}

/// `SET:BINDING=N`.
pub fn rebinding(text: &str) -> Result<Rebinding, String> {
    let parts = text.split_once('=').and_then(|(from, to)| Some((from.split_once(':')?, to)));
    let ((group, binding), to) = parts.ok_or("expected SET:BINDING=N, as in 1:0=4")?;
    Ok(Rebinding { group: number(group)?, binding: number(binding)?, to: number(to)? })
}

/// `NAME[:LOOP[:TILE]]`, where `LOOP` may be empty.
pub fn prefetch(text: &str) -> Result<Prefetch, String> {
    let mut parts = text.splitn(3, ':').map(|part| Some(part).filter(|part| !part.is_empty()));
    Ok(Prefetch {
        array: parts.next().flatten().ok_or("expected the name of an array")?.into(),
        sweep: parts.next().flatten().map(String::from),
        tile: parts.next().flatten().map(positive).transpose()?,
    })
}

/// `X[xY[xZ]]`.
pub fn workgroup(text: &str) -> Result<[u32; 3], String> {
    let [x, y, z] = axes(text)?;
    Ok([positive(x)?, positive(y)?, positive(z)?])
}

/// `X[xY[xZ]]`, with an `s` after each factor that is strided.
pub fn coarsening(text: &str) -> Result<Coarsening, String> {
    let axes = axes(text)?;
    let [x, y, z] = axes.map(|axis| positive(axis.strip_suffix('s').unwrap_or(axis)));
    Ok(Coarsening { factors: [x?, y?, z?], strided: axes.map(|axis| axis.ends_with('s')) })
}

fn axes(text: &str) -> Result<[&str; 3], String> {
    let mut parts = text.split(['x', 'X', ',']);
    let axes = [(); 3].map(|()| parts.next().unwrap_or("1"));
    parts.next().map_or(Ok(axes), |_| Err("a dispatch has three axes".into()))
}

fn number(text: &str) -> Result<u32, String> {
    text.trim().parse().map_err(|_| format!("`{text}` is no whole number from 0 to {}", u32::MAX))
}

fn positive(text: &str) -> Result<u32, String> {
    match number(text)? {
        0 => Err("a size must be at least 1".into()),
        size => Ok(size),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coarsening_takes_strides_axis_by_axis() {
        let expected = Coarsening { factors: [4, 2, 1], strided: [true, false, false] };
        assert_eq!(coarsening("4sx2"), Ok(expected));
        for wrong in ["", "0x1", "2x", "1x1x1x1", "s", "-1"] {
            assert!(coarsening(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_prefetch_may_state_its_tile_alone() {
        assert_eq!(
            prefetch("a::8"),
            Ok(Prefetch { array: "a".into(), sweep: None, tile: Some(8) })
        );
        assert_eq!(prefetch("a:p").unwrap().sweep.as_deref(), Some("p"));
        assert!(prefetch(":p").is_err());
    }
}
