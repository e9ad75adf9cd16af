//! What the interpreter knows of each word of a memory, besides its value.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::AccessKind;
use super::address::read_lane;
use crate::Scalar;

/// By the number of a buffer.
pub(super) type Shadows = FxHashMap<usize, Shadow>;

/// Each list has an entry for each word, or none while all would be the default.
#[derive(Clone, Debug, Default)]
pub(super) struct Shadow {
    pub(super) marks: Vec<Mark>,
    /// Whether a word has a value, in a memory that starts without some.
    pub(super) is_set: Option<Vec<bool>>,
    /// How far a device may stray from the float that a word is part of. For infinity, to anything.
    pub(super) radii: Vec<f32>,
    /// The kind of the last atomic in this dispatch, by a number of the bounds' own, or 0.
    pub(super) updates: Vec<u8>,
}

/// How a word has been written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Mark(u8);

impl Mark {
    const WRITTEN: Self = Self(1);
    /// By the last dispatch that writes its buffer.
    pub(super) const LATELY: Self = Self(2);
    /// By an atomic of that dispatch, or in another way that leaves it to be written again.
    pub(super) const UPDATED: Self = Self(4);
    const F32: Self = Self(8);
    const F64: Self = Self(16);
    pub(super) const F16: Self = Self(32);

    pub(super) fn written(kind: AccessKind, scalar: Scalar) -> Self {
        // Another invocation may yet write the rest of a word that holds a small value.
        let updated =
            if kind == AccessKind::Atomic || scalar.is_small() { Self::UPDATED.0 } else { 0 };
        let float = match scalar {
            Scalar::F32 => Self::F32.0,
            Scalar::F64 => Self::F64.0,
            Scalar::F16 => Self::F16.0,
            _ => 0,
        };
        Self(Self::WRITTEN.0 | Self::LATELY.0 | updated | float)
    }

    pub(super) fn record(&mut self, write: Self) {
        self.0 = self.0 & Self::UPDATED.0 | write.0;
    }

    pub(super) fn set_unfinished(&mut self) {
        self.0 |= Self::UPDATED.0;
    }

    /// Whether a store of the last dispatch has given the word its value, so that no other may.
    fn is_final(self) -> bool {
        self.has(Self::LATELY) && !self.has(Self::UPDATED)
    }

    pub(super) fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    pub(super) fn is_written(self) -> bool {
        self.has(Self::WRITTEN)
    }

    /// The type of float that was last stored there.
    pub(super) fn float(self) -> Option<Scalar> {
        (self.has(Self::F32).then_some(Scalar::F32)).or(self.has(Self::F64).then_some(Scalar::F64))
    }
}

/// The float of a type that a word is part of. A double is aligned to its size.
pub(super) fn float_at(scalar: Scalar, words: &[u32], word: usize) -> f64 {
    match words[word & !1..].first_chunk() {
        Some(&[low, high]) if scalar == Scalar::F64 => {
            f64::from_bits(u64::from(high) << 32 | u64::from(low))
        }
        _ => f32::from_bits(words[word]).into(),
    }
}

impl Shadow {
    /// Prepares for a dispatch that writes the memory.
    pub(super) fn start_dispatch(&mut self, length: usize) {
        self.marks.iter_mut().for_each(|mark| mark.0 &= !(Mark::LATELY.0 | Mark::UPDATED.0));
        self.marks.resize(length, Mark::default());
        self.updates = Vec::new();
    }

    pub(super) fn mark(&self, word: usize) -> Mark {
        self.marks.get(word).copied().unwrap_or_default()
    }

    pub(super) fn radius(&self, word: usize) -> f64 {
        self.radii.get(word).map_or(0.0, |&radius| radius.into())
    }

    pub(super) fn set_radius(&mut self, word: usize, radius: f64) {
        if radius > 0.0 && self.radii.is_empty() {
            self.radii = vec![0.0; self.marks.len()];
        }
        if let Some(own) = self.radii.get_mut(word) {
            *own = if radius > 0.0 { (radius as f32).max(f32::MIN_POSITIVE) } else { 0.0 };
        }
    }

    /// Notes that a device may have written other words in a range than this dispatch did. It can't
    /// have written those that another invocation stored to, for that would be a race.
    pub(super) fn doubt_strays(&mut self, words: Range<usize>) {
        for word in words.start..words.end.min(self.marks.len()) {
            if !self.marks[word].is_final() {
                self.set_radius(word, f64::INFINITY);
            }
        }
    }

    /// Notes that only a [subset](super::subset) of the dispatch has run.
    pub(super) fn forget_the_rest(&mut self) {
        self.is_set = Some(self.marks.iter().map(|mark| mark.is_final()).collect());
    }

    pub(super) fn knows(&self, word: usize) -> bool {
        self.is_set.as_ref().is_none_or(|is_set| is_set.get(word) == Some(&true))
    }

    pub(super) fn has_open_words(&self) -> bool {
        self.radii.contains(&f32::INFINITY)
    }

    /// Whether a word of `actual` lies within its radius of that of `expected`.
    pub(super) fn allows(&self, word: usize, expected: &[u32], actual: &[u32]) -> bool {
        // An integer has a finite radius only if it holds the bits of an `f32`.
        let scalar = self.mark(word).float().unwrap_or(Scalar::F32);
        let radius = self.radius(word);
        let is_near = |[old, new]: [f64; 2]| radius > 0.0 && (old - new).abs() <= radius;
        let half_is_near = |byte: usize| {
            let halves =
                [expected, actual].map(|words| read_lane(words, 4 * word + byte, Scalar::F16));
            halves[0] == halves[1] || is_near(halves.map(|bits| Scalar::F16.float(bits)))
        };
        radius.is_infinite()
            || match self.mark(word).has(Mark::F16) {
                true => half_is_near(0) && half_is_near(2),
                false => is_near([expected, actual].map(|words| float_at(scalar, words, word))),
            }
    }
}
