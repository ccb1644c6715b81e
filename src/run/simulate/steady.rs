//! Says which steps of an epoch are steady, so that they can stand for the steps that are not simulated.

use num_rational::Ratio;

use super::sampling::OPERATIONS;
use crate::lang::expr::{Filling, ShuffleBuffer};
use crate::plan::Epoch;

/// With fewer steps than this, the step rate cannot be estimated.
const MIN_STEPS: u64 = 8;
/// With this many units for each worker, it hardly matters that some workers have one unit more than others.
const MIN_EVEN_UNITS: u64 = 64;
/// An epoch whose workers run out at different times is simulated in full up to this many requests.
const MAX_UNEVEN_REQUESTS: f64 = 20.0 * OPERATIONS;

#[derive(Default)]
pub struct SteadySteps {
    /// The first step that is steady.
    pub first: u64,
    min_count: u64,
    /// The number of steps after which the pattern of waits repeats.
    period: u64,
}

impl SteadySteps {
    pub fn of(epoch: &Epoch) -> Self {
        let phase = &epoch.schedule.phase;
        let Some(steps) = &phase.steps else { return Self { period: 1, ..Self::default() } };
        let min_count = steps.prefetch.saturating_add(epoch.steps_ahead_in_service()).saturating_mul(2).max(MIN_STEPS);
        let (growing_steps, batches_per_period) = match phase.shuffle_buffer() {
            Some(ShuffleBuffer { filling: Filling::Initial(_), .. }) => (phase.buffered_batches(), 1),
            Some(buffer) => (0, *Ratio::new(buffer.burst(), steps.batch).numer()),
            None => (0, 1),
        };
        let period = phase.batch_makers().saturating_mul(batches_per_period);
        // The first period begins with full buffers and an empty prefetch window, and so differs from the others.
        Self { first: min_count.max(period).saturating_add(growing_steps), min_count, period }
    }

    /// Whether this many steady steps give the step rate.
    pub fn are_enough(&self, count: u64) -> bool {
        count >= self.min_count && count.is_multiple_of(self.period)
    }
}

/// The most requests with which an epoch is simulated to its end.
pub fn max_requests_in_full(epoch: &Epoch) -> f64 {
    let phase = &epoch.schedule.phase;
    let (fewest_units, most_units) = epoch.lengths[epoch.lengths.len() - 1];
    let is_uneven = |units: u64| {
        (phase.workers..phase.workers * MIN_EVEN_UNITS).contains(&units) && !units.is_multiple_of(phase.workers)
    };
    if phase.is_round_robin() && (is_uneven(fewest_units) || is_uneven(most_units)) {
        MAX_UNEVEN_REQUESTS
    } else {
        OPERATIONS
    }
}
