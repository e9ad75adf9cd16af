//! The state of a sampler, which the host sets and no shader states.

use std::fmt;
use std::str::FromStr;

/// How a texture is read between and beyond its texels. At first: linear, and clamped.
///
/// It prints and parses as its two words, such as `nearest,repeat`. Either may be left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Sampler {
    /// The filter, for magnifying and minifying alike. Textures of integers always take the nearest texel.
    pub filter: Filter,
    /// The wrap mode of every axis.
    pub wrap: Wrap,
}

/// Which texels make up a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Filter {
    /// The one that the position lies in.
    Nearest,
    /// The two nearest along each axis, weighted by their distance.
    #[default]
    Linear,
}

/// What lies beyond a texture's edges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Wrap {
    /// The texel at the edge: GL's `CLAMP_TO_EDGE`.
    #[default]
    Clamp,
    /// The texture again: `REPEAT`.
    Repeat,
    /// The texture again, every other time reversed: `MIRRORED_REPEAT`.
    Mirror,
}

const FILTERS: [(Filter, &str); 2] = [(Filter::Nearest, "nearest"), (Filter::Linear, "linear")];
const WRAPS: [(Wrap, &str); 3] =
    [(Wrap::Clamp, "clamp"), (Wrap::Repeat, "repeat"), (Wrap::Mirror, "mirror")];

impl Sampler {
    /// The sampler with this state.
    pub const fn new(filter: Filter, wrap: Wrap) -> Self {
        Self { filter, wrap }
    }
}

impl Wrap {
    /// The texel that `index` stands for on an axis of `length` texels, which is at least 1.
    pub fn apply(self, index: i64, length: u32) -> u32 {
        let length = i64::from(length);
        (match self {
            Self::Clamp => index.clamp(0, length - 1),
            Self::Repeat => index.rem_euclid(length),
            Self::Mirror => {
                let phase = index.rem_euclid(2 * length);
                phase.min(2 * length - 1 - phase)
            }
        }) as u32
    }
}

impl fmt::Display for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{}", FILTERS[self.filter as usize].1, WRAPS[self.wrap as usize].1)
    }
}

impl FromStr for Sampler {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut filter, mut wrap) = (None, None);
        for word in text.split(',').map(str::trim) {
            match (FILTERS.iter().find(|it| it.1 == word), WRAPS.iter().find(|it| it.1 == word)) {
                (Some(found), _) if filter.is_none() => filter = Some(found.0),
                (_, Some(found)) if wrap.is_none() => wrap = Some(found.0),
                _ => {
                    return Err(format!(
                        "expected one filter (nearest or linear) and one wrap mode (clamp, repeat or mirror), and found `{word}`"
                    ));
                }
            }
        }
        Ok(Self::new(filter.unwrap_or_default(), wrap.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_wrap_mode_continues_an_axis() {
        let around = |wrap: Wrap| Vec::from_iter((-4..7).map(|index| wrap.apply(index, 3)));
        assert_eq!(around(Wrap::Clamp), [0, 0, 0, 0, 0, 1, 2, 2, 2, 2, 2]);
        assert_eq!(around(Wrap::Repeat), [2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0]);
        assert_eq!(around(Wrap::Mirror), [2, 2, 1, 0, 0, 1, 2, 2, 1, 0, 0]);
    }

    #[test]
    fn a_sampler_reads_back() {
        let sampler = Sampler::new(Filter::Nearest, Wrap::Mirror);
        assert_eq!(sampler.to_string().parse(), Ok(sampler));
        assert_eq!("repeat".parse(), Ok(Sampler::new(Filter::Linear, Wrap::Repeat)));
        assert!("linear,nearest".parse::<Sampler>().is_err());
    }
}
