//! Whole numbers (bytes, values, nanoseconds) drawn from a distribution.

use std::f64::consts::{SQRT_2, TAU};

use serde::{Deserialize, Serialize};

use super::Key;
use crate::base::units::Nanos;

/// The largest draw. An `f64` holds every integer up to this exactly.
const MAX_DRAW: u64 = 1 << 53;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Distribution {
    Fixed(u64),
    Normal {
        mean: f64,
        stdev: f64,
    },
    /// The mean and standard deviation describe the values, not their logarithms.
    Lognormal {
        mean: f64,
        stdev: f64,
    },
    /// The range includes both bounds.
    Uniform {
        low: u64,
        high: u64,
    },
    /// The area of a rectangle. Each side is a normal draw around `side`, rounded down, and at least 1.
    Rectangle {
        side: u64,
        side_stdev: f64,
    },
}

impl Distribution {
    pub fn fixed(&self) -> Option<u64> {
        match *self {
            Self::Fixed(value) => Some(value),
            _ => None,
        }
    }

    /// The sizes that DLIO generates if it is configured with this size. Its samples have two dimensions, so a fixed size
    /// is rounded down to a square. DLIO has no other distribution than the normal one, so the others stay as they are.
    pub fn as_rectangles(self) -> Self {
        match self {
            Self::Fixed(size) => Self::Fixed(size.isqrt().pow(2)),
            Self::Normal { mean, stdev } => {
                let root = libm::sqrt(mean.max(1.0));
                Self::Rectangle { side: root as u64, side_stdev: stdev / 2.0 / root }
            }
            other => other,
        }
    }

    /// The draw at `index`, raised to `least` if it falls below.
    pub fn draw(&self, key: Key, index: u64, least: u64) -> u64 {
        let value = match *self {
            Self::Fixed(value) => value,
            Self::Uniform { low, high } => low + key.below(index, high - low + 1),
            Self::Normal { mean, stdev } => libm::round(mean + stdev * gaussian(key, index)) as u64,
            Self::Lognormal { mean, stdev } => {
                let variance = log_variance(mean, stdev);
                let exponent = libm::sqrt(variance) * gaussian(key, index) - variance / 2.0;
                libm::round(mean * libm::exp(exponent)) as u64
            }
            Self::Rectangle { side, side_stdev } => {
                let length = |axis| ((side as f64 + side_stdev * gaussian(key.child(index), axis)) as u64).max(1);
                length(0).saturating_mul(length(1))
            }
        };
        value.clamp(least, MAX_DRAW)
    }

    /// The draw at `index` from a distribution of nanoseconds.
    #[inline]
    pub fn draw_time(&self, key: Key, index: u64) -> Nanos {
        Nanos(self.draw(key, index, 0))
    }

    /// The mean of the draws, which exceeds the nominal mean where many are raised to `least`.
    pub fn expectation(&self, least: u64) -> f64 {
        let floor = least as f64;
        match *self {
            Self::Fixed(value) => value.max(least) as f64,
            Self::Uniform { low, high } => (low as f64 + high as f64) / 2.0,
            Self::Lognormal { mean, .. } => mean.max(floor),
            Self::Normal { mean, stdev } => {
                let z = (mean - floor) / stdev;
                let density = libm::exp(-z * z / 2.0) / libm::sqrt(TAU);
                mean + stdev * (density - z * libm::erfc(z / SQRT_2) / 2.0)
            }
            Self::Rectangle { side, side_stdev } => {
                // Rounding down takes 0.5 from a side on average.
                let length = Self::Normal { mean: side as f64 - 0.5, stdev: side_stdev }.expectation(1);
                (length * length).max(floor)
            }
        }
    }

    /// A value that all but about one draw in 30,000 stay under.
    pub fn high_end(&self) -> f64 {
        match *self {
            Self::Fixed(high) | Self::Uniform { high, .. } => high as f64,
            Self::Normal { mean, stdev } => mean + 4.0 * stdev,
            Self::Rectangle { side, side_stdev } => (side as f64 + 2.0 * SQRT_2 * side_stdev).powi(2),
            Self::Lognormal { mean, stdev } => {
                let variance = log_variance(mean, stdev);
                mean * libm::exp(4.0 * libm::sqrt(variance) - variance / 2.0)
            }
        }
    }
}

fn log_variance(mean: f64, stdev: f64) -> f64 {
    libm::log1p((stdev / mean) * (stdev / mean))
}

/// A standard normal draw, by the Box-Muller transform.
fn gaussian(key: Key, index: u64) -> f64 {
    let key = key.child(index);
    libm::sqrt(-2.0 * libm::log(key.fraction(0))) * libm::cos(TAU * key.fraction(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mean_and_stdev(distribution: Distribution) -> (f64, f64) {
        let key = Key::new(1, "test");
        let draws: Vec<f64> = (0..200_000).map(|index| distribution.draw(key, index, 1) as f64).collect();
        let mean = draws.iter().sum::<f64>() / 2e5;
        (mean, (draws.iter().map(|draw| (draw - mean).powi(2)).sum::<f64>() / 2e5).sqrt())
    }

    #[test]
    fn draws_have_the_declared_moments() {
        for (distribution, mean, stdev) in [
            (Distribution::Normal { mean: 1000.0, stdev: 100.0 }, 1000.0, 100.0),
            (Distribution::Lognormal { mean: 1000.0, stdev: 500.0 }, 1000.0, 500.0),
            (Distribution::Uniform { low: 1, high: 20 }, 10.5, (399.0f64 / 12.0).sqrt()),
        ] {
            let measured = mean_and_stdev(distribution);
            assert!((measured.0 / mean - 1.0).abs() < 0.005, "{distribution:?}: {measured:?}");
            assert!((measured.1 / stdev - 1.0).abs() < 0.01, "{distribution:?}: {measured:?}");
        }
    }

    #[test]
    fn the_expectation_allows_for_the_floor() {
        let wide = Distribution::Normal { mean: 1000.0, stdev: 2000.0 };
        assert!((mean_and_stdev(wide).0 / wide.expectation(1) - 1.0).abs() < 0.01);
    }
}
