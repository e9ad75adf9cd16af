//! How settings are spelled, on the command line and in schedule files.

use std::fmt;
use std::str::FromStr;

use crate::{Coarsening, Gpu, Level, Prefetch, Schedule};

/// Why a text is no spelling of a setting.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(String);

impl ParseError {
    #[doc(hidden)]
    pub fn new(cause: impl Into<String>) -> Self {
        Self(cause.into())
    }
}

impl Level {
    /// Each level, with what follows `-O`.
    pub const NAMED: &[(&str, Self)] =
        &[("0", Self::O0), ("1", Self::O1), ("2", Self::O2), ("3", Self::O3)];
}

impl Gpu {
    /// Each family, with its name.
    pub const NAMED: &[(&str, Self)] = &[
        ("generic", Self::Generic),
        ("adreno", Self::Adreno),
        ("mali", Self::Mali),
        ("nvidia", Self::Nvidia),
        ("llvmpipe", Self::Llvmpipe),
    ];
}

impl Schedule {
    /// Reads a workgroup size: `X[xY[xZ]]`.
    ///
    /// # Errors
    /// What is wrong with the text.
    pub fn parse_workgroup(text: &str) -> Result<[u32; 3], ParseError> {
        let [x, y, z] = axes(text)?;
        Ok([positive(x)?, positive(y)?, positive(z)?])
    }

    /// Each choice, as the name of its flag and its value.
    #[doc(hidden)]
    pub fn choices(&self) -> Vec<(&'static str, String)> {
        let coarsening = self.coarsening.map(|coarsening| ("coarsen", coarsening.to_string()));
        let workgroup = self
            .workgroup
            .map(|factors| ("workgroup", Coarsening { factors, strided: [false; 3] }.to_string()));
        let prefetches = self.prefetches.iter().map(|prefetch| ("prefetch", prefetch.to_string()));
        let fusion =
            self.fusion.map(|fuses| ("fusion", if fuses { "on" } else { "off" }.to_owned()));
        let numbers = [("lanes", self.lanes), ("chunks", self.chunks)];
        let numbers =
            numbers.into_iter().filter_map(|(flag, number)| Some((flag, number?.to_string())));
        coarsening
            .into_iter()
            .chain(workgroup)
            .chain(prefetches)
            .chain(fusion)
            .chain(numbers)
            .collect()
    }
}

/// `X[xY[xZ]]`, with an `s` after each factor that is strided.
impl FromStr for Coarsening {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let axes = axes(text)?;
        let [x, y, z] = axes.map(|axis| positive(axis.strip_suffix('s').unwrap_or(axis)));
        Ok(Self { factors: [x?, y?, z?], strided: axes.map(|axis| axis.ends_with('s')) })
    }
}

impl fmt::Display for Coarsening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, y, z] = [0, 1, 2].map(|axis| {
            format!("{}{}", self.factors[axis], if self.strided[axis] { "s" } else { "" })
        });
        if z == "1" { write!(f, "{x}x{y}") } else { write!(f, "{x}x{y}x{z}") }
    }
}

/// `NAME[:LOOP[:TILE]]`, where `LOOP` may be empty.
impl FromStr for Prefetch {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        // No name has one, and a schedule's line could not hold it.
        if let Some(stray) = text.chars().find(|&it| it.is_control() || it == '#') {
            return Err(ParseError::new(format!("no name has the character {stray:?}")));
        }
        let mut parts = text.splitn(3, ':').map(|part| Some(part).filter(|part| !part.is_empty()));
        Ok(Self {
            array: parts
                .next()
                .flatten()
                .ok_or_else(|| ParseError::new("expected the name of an array"))?
                .into(),
            over: parts.next().flatten().map(String::from),
            tile: parts.next().flatten().map(positive).transpose()?,
        })
    }
}

impl fmt::Display for Prefetch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.array, &self.over, self.tile) {
            (array, None, None) => write!(f, "{array}"),
            (array, Some(over), None) => write!(f, "{array}:{over}"),
            (array, over, Some(tile)) => {
                write!(f, "{array}:{}:{tile}", over.as_deref().unwrap_or(""))
            }
        }
    }
}

fn axes(text: &str) -> Result<[&str; 3], ParseError> {
    let mut parts = text.split(['x', 'X', ',']);
    let axes = [(); 3].map(|()| parts.next().unwrap_or("1"));
    parts.next().map_or(Ok(axes), |_| Err(ParseError::new("a dispatch has three axes")))
}

fn positive(text: &str) -> Result<u32, ParseError> {
    let size = text.trim().parse().ok().filter(|&size| size > 0);
    size.ok_or_else(|| {
        ParseError::new(format!("`{text}` is no whole number from 1 to {}", u32::MAX))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coarsening_takes_strides_axis_by_axis() {
        let expected = Coarsening { factors: [4, 2, 1], strided: [true, false, false] };
        assert_eq!("4sx2".parse(), Ok(expected));
        assert_eq!(expected.to_string(), "4sx2");
        for wrong in ["", "0x1", "2x", "1x1x1x1", "s", "-1"] {
            assert!(wrong.parse::<Coarsening>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_prefetch_may_state_its_tile_alone() {
        assert_eq!("a::8".parse(), Ok(Prefetch { array: "a".into(), over: None, tile: Some(8) }));
        for text in ["a", "a:p", "a::8", "a:p:8"] {
            assert_eq!(text.parse::<Prefetch>().unwrap().to_string(), text);
        }
        for wrong in [":p", "a:p\0:", "a\n", "a#b"] {
            assert!(wrong.parse::<Prefetch>().is_err(), "{wrong:?}");
        }
    }
}
