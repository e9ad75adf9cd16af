//! The bytes that steer the generator, one for each decision.
//!
//! Zero always picks the plainest option, and so does running out of bytes. Shorter and smaller
//! strings therefore give simpler kernels, which is all that shrinking needs to know.

use std::ops::Range;

pub(crate) struct Choices<'a> {
    bytes: &'a [u8],
    position: usize,
    /// The bytes behind each statement, expression and declaration.
    pub(crate) spans: Vec<Range<usize>>,
}

impl<'a> Choices<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0, spans: Vec::new() }
    }

    /// How many bytes were used.
    pub(crate) fn position(&self) -> usize {
        self.position
    }

    pub(crate) fn byte(&mut self) -> u8 {
        let Some(&byte) = self.bytes.get(self.position) else { return 0 };
        self.position += 1;
        byte
    }

    pub(crate) fn below(&mut self, count: usize) -> usize {
        usize::from(self.byte()) % count
    }

    /// As [`below`](Self::below), for counts that one byte can't cover.
    pub(crate) fn spread(&mut self, count: usize) -> usize {
        usize::from(u16::from_le_bytes([self.byte(), self.byte()])) % count
    }

    /// A number from `low` to `high`. The plainest is the one nearest to zero.
    pub(crate) fn between(&mut self, low: i32, high: i32) -> i32 {
        let plainest = 0.clamp(low, high);
        low + (plainest - low + i32::from(self.byte())) % (high - low + 1)
    }

    pub(crate) fn percent(&mut self, chance: usize) -> bool {
        (255 - usize::from(self.byte())) * 100 < chance * 256
    }

    pub(crate) fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    /// One of the options, if there is any. Later ones are likelier.
    pub(crate) fn recent<T>(&mut self, mut options: Vec<T>) -> Option<T> {
        let back = self.below(16).min(self.below(16));
        let last = options.len().checked_sub(1)?;
        Some(options.swap_remove(last - back % (last + 1)))
    }

    pub(crate) fn weighted<T: Copy>(&mut self, options: &[(usize, T)]) -> T {
        let mut ticket = self.below(options.iter().map(|option| option.0).sum());
        let winner = options.iter().find(|&&(weight, _)| {
            let wins = ticket < weight;
            ticket = ticket.saturating_sub(weight);
            wins
        });
        winner.expect("the ticket is below the sum of the weights").1
    }
}
