//! Draws with replacement in which some items come up more often than others.

use serde::{Deserialize, Serialize};

use super::Key;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Popularity {
    /// The k-th most popular item is drawn in proportion to `k^-exponent`.
    Zipf { exponent: f64 },
    /// The most popular `share` of the items receives the fraction `gets` of the draws.
    Hot { share: f64, gets: f64 },
}

/// Draws positions among `len` items that are sorted by popularity. Position 0 is the most popular.
#[derive(Clone, Copy, Debug)]
pub enum Ranking {
    Zipf { exponent: f64, len: u64, first_area: f64, last_area: f64 },
    Hot { hot: u64, len: u64, gets: f64 },
}

impl Popularity {
    /// How often each of `len` items comes up, the most popular first, relative to the mean.
    pub fn weights(self, len: u64) -> Vec<f64> {
        let ranking = Ranking::new(self, len);
        let weight = |place: u64| match ranking {
            Ranking::Zipf { exponent, .. } => libm::pow(place as f64 + 1.0, -exponent),
            Ranking::Hot { hot, .. } if hot == len => 1.0,
            Ranking::Hot { hot, gets, .. } if place < hot => gets / hot as f64,
            Ranking::Hot { hot, gets, .. } => (1.0 - gets) / (len - hot) as f64,
        };
        let mean = (0..len).map(weight).sum::<f64>() / len as f64;
        (0..len).map(|place| weight(place) / mean).collect()
    }
}

impl Ranking {
    pub fn new(popularity: Popularity, len: u64) -> Self {
        match popularity {
            Popularity::Zipf { exponent } => Self::Zipf {
                exponent,
                len,
                first_area: area(1.5, exponent) - 1.0,
                last_area: area(len as f64 + 0.5, exponent),
            },
            Popularity::Hot { share, gets } => {
                Self::Hot { hot: (libm::round(len as f64 * share) as u64).max(1).min(len), len, gets }
            }
        }
    }

    pub fn draw(&self, key: Key, index: u64) -> u64 {
        let key = key.child(index);
        match *self {
            Self::Hot { hot, len, gets } if hot == len || key.fraction(0) < gets => key.below(1, hot),
            Self::Hot { hot, len, .. } => hot + key.below(1, len - hot),
            // Hörmann and Derflinger's rejection-inversion: exact, and independent of `len` in cost.
            Self::Zipf { exponent, len, first_area, last_area } => {
                let mut attempt = 0;
                loop {
                    let drawn = last_area + key.fraction(attempt) * (first_area - last_area);
                    let point = inverse_area(drawn, exponent);
                    let place = libm::round(point).clamp(1.0, len as f64);
                    if point >= place || drawn >= area(place + 0.5, exponent) - libm::pow(place, -exponent) {
                        return (place as u64).min(len) - 1;
                    }
                    attempt += 1;
                }
            }
        }
    }
}

/// The integral of `x^-exponent` from 1 to `end`.
fn area(end: f64, exponent: f64) -> f64 {
    let log = libm::log(end);
    let power = 1.0 - exponent;
    if power == 0.0 { log } else { libm::expm1(power * log) / power }
}

fn inverse_area(area: f64, exponent: f64) -> f64 {
    let power = 1.0 - exponent;
    libm::exp(if power == 0.0 { area } else { libm::log1p((power * area).max(-1.0)) / power })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(popularity: Popularity, len: u64) -> Vec<f64> {
        let ranking = Ranking::new(popularity, len);
        let mut shares = vec![0.0; len as usize];
        for index in 0..200_000 {
            shares[ranking.draw(Key::new(3, "test"), index) as usize] += 1.0 / 2e5;
        }
        shares
    }

    #[test]
    fn zipf_follows_its_law() {
        for exponent in [0.5, 1.0, 1.1, 3.0] {
            let weight = |place: usize| (place as f64 + 1.0).powf(-exponent);
            let total: f64 = (0..50).map(weight).sum();
            for (place, share) in shares(Popularity::Zipf { exponent }, 50).iter().enumerate() {
                assert!((share - weight(place) / total).abs() < 0.004, "{exponent}, {place}");
            }
        }
    }

    #[test]
    fn the_hot_share_gets_its_draws() {
        let shares = shares(Popularity::Hot { share: 0.4, gets: 0.8 }, 100);
        assert!((shares[..40].iter().sum::<f64>() - 0.8).abs() < 0.004);
    }
}
