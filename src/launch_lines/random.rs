//! Repeatable test data.

/// The SplitMix64 generator.
#[derive(Clone, Debug, Default)]
pub(super) struct Random(pub u64);

impl Random {
    /// From 0 up to but excluding 1.
    fn unit(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// From 0.05 to 1, which is safe to divide by and to take roots of.
    pub(super) fn float(&mut self) -> f64 {
        0.05 + 0.95 * self.unit()
    }

    /// A whole number from 0 up to but excluding `bound`.
    pub(super) fn below(&mut self, bound: f64) -> f64 {
        (self.unit() * bound).floor()
    }
}
