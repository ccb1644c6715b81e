//! A shuffle that needs no memory.

use super::{Key, mix};

/// A keyed permutation of `0..len`: a Feistel network over the next power of two, applied again
/// until the result is in range.
#[derive(Clone, Copy, Debug)]
pub struct Permutation {
    key: Key,
    len: u64,
    low_bits: u32,
    high_bits: u32,
    double_rounds: u64,
}

impl Permutation {
    pub fn new(key: Key, len: u64) -> Self {
        let bits = (u64::BITS - len.saturating_sub(1).leading_zeros()).max(4);
        // Narrow halves mix slowly, which would favour some orders of a short list.
        let double_rounds = if bits <= 10 { 6 } else { 2 };
        Self { key, len, low_bits: bits / 2, high_bits: bits - bits / 2, double_rounds }
    }

    pub fn get(&self, index: u64) -> u64 {
        debug_assert!(index < self.len);
        let mut value = self.scramble(index);
        while value >= self.len {
            value = self.scramble(value);
        }
        value
    }

    fn scramble(&self, value: u64) -> u64 {
        let mask = |bits: u32| (1u64 << bits) - 1;
        let (mut high, mut low) = (value >> self.low_bits, value & mask(self.low_bits));
        for round in 0..self.double_rounds {
            let round_key = self.key.bits(round);
            high = high.wrapping_add(mix(round_key ^ low)) & mask(self.high_bits);
            low = low.wrapping_add(mix(!round_key ^ high)) & mask(self.low_bits);
        }
        high << self.low_bits | low
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn order(seed: u64, len: u64) -> Vec<u64> {
        let permutation = Permutation::new(Key::new(seed, "test"), len);
        (0..len).map(|index| permutation.get(index)).collect()
    }

    #[test]
    fn visits_every_index_once() {
        for len in [1, 2, 15, 16, 17, 1024, 1025, 5000] {
            let mut seen = order(len, len);
            seen.sort_unstable();
            assert_eq!(seen, (0..len).collect::<Vec<_>>());
        }
    }

    #[test]
    fn all_orders_of_a_short_list_are_equally_likely() {
        let mut counts: HashMap<Vec<u64>, f64> = HashMap::new();
        for seed in 0..24_000 {
            *counts.entry(order(seed, 4)).or_default() += 1.0;
        }
        let chi_squared: f64 = counts.values().map(|count| (count - 1000.0).powi(2) / 1000.0).sum();
        assert_eq!(counts.len(), 24);
        // The 99.9th percentile of chi-squared with 23 degrees of freedom.
        assert!(chi_squared < 49.7, "{chi_squared}");
    }

    #[test]
    fn neighbours_land_as_far_apart_as_chance_has_it() {
        let order = order(7, 100_000);
        let gaps: u64 = order.windows(2).map(|pair| pair[0].abs_diff(pair[1])).sum();
        // Two uniform points on a line lie a third of its length apart.
        assert!((gaps as f64 / 1e10 - 1.0 / 3.0).abs() < 0.005);
    }
}
