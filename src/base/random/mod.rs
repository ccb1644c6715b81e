//! Randomness without state: every draw is a pure function of a key and an index.
//!
//! Stored data and shuffle orders depend on each constant here, so none may ever change.

mod distribution;
mod permutation;
mod popularity;

pub use distribution::Distribution;
pub use permutation::Permutation;
pub use popularity::{Popularity, Ranking};

const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's finaliser: a bijection in which every input bit reaches every output bit.
pub fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Names one independent sequence of draws.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(u64);

impl Key {
    pub fn new(seed: u64, name: &str) -> Self {
        Self(mix(seed.wrapping_add(GOLDEN_RATIO))).named(name)
    }

    pub fn named(self, name: &str) -> Self {
        name.bytes().fold(self, |key, byte| key.child(byte.into()))
    }

    pub fn child(self, index: u64) -> Self {
        Self(mix(self.bits(index) ^ self.0.rotate_left(32)))
    }

    /// Salt 0 leaves the key as it is, which gives the bytes of data that was stored without a salt.
    pub fn salted(self, salt: u64) -> Self {
        if salt == 0 { self } else { self.child(salt) }
    }

    pub fn bits(self, index: u64) -> u64 {
        mix(self.0.wrapping_add(index.wrapping_add(1).wrapping_mul(GOLDEN_RATIO)))
    }

    /// A uniform draw from `0..bound`.
    pub fn below(self, index: u64, bound: u64) -> u64 {
        ((u128::from(self.bits(index)) * u128::from(bound)) >> 64) as u64
    }

    /// Tests whether [`fraction`](Self::fraction) is below `chance`, using only integers for each draw.
    pub fn coin(self, chance: f64) -> impl Fn(u64) -> bool {
        let bound = (chance * (1u64 << 52) as f64 - 0.5).ceil() as u64;
        move |index| self.bits(index) >> 12 < bound
    }

    /// A uniform draw between 0 and 1, excluding both.
    pub fn fraction(self, index: u64) -> f64 {
        ((self.bits(index) >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }
}
