//! How many batches the readers had made at each time. That tells the steps that left no sign, and the prefetch depth.

use super::Step;
use super::activity::bytes_loaded;
use super::rhythm::{Gap, MIN_REGULARITY};
use crate::base::units::Nanos;
use crate::infer::numbers::{mean, median, regularity};
use crate::recording::Event;

pub struct Supply {
    /// The running total of what the readers made, in messages or in bytes.
    totals: Vec<(Nanos, f64)>,
    /// How much of it one step takes.
    per_step: f64,
}

impl Supply {
    /// Each message is one batch.
    pub fn of_batches(mut times: Vec<Nanos>) -> Self {
        times.sort_unstable();
        Self { totals: times.into_iter().zip((1..).map(f64::from)).collect(), per_step: 1.0 }
    }

    /// A batch is what the readers usually read during a step. The result is `None` if that varies.
    pub fn of_reads(accesses: &[&Event], gaps: &[Gap]) -> Option<Self> {
        let running_total = |sum: &mut f64, event: &&Event| {
            *sum += bytes_loaded(event) as f64;
            Some((event.start, *sum))
        };
        let mut supply = Self { totals: accesses.iter().scan(0.0, running_total).collect(), per_step: 1.0 };
        let read_in = |pair: &[Gap]| supply.batches_at(pair[1].span.end) - supply.batches_at(pair[0].span.end);
        let mut amounts: Vec<f64> = gaps.windows(2).map(read_in).collect();
        amounts.truncate(amounts.iter().rposition(|&amount| amount > 0.0)? + 1);
        if regularity(&amounts) < MIN_REGULARITY {
            return None;
        }
        let middle = median(amounts.iter().copied())?;
        supply.per_step = mean(amounts.into_iter().filter(|amount| (amount - middle).abs() <= middle / 4.0))?;
        Some(supply)
    }

    pub fn batches_at(&self, time: Nanos) -> f64 {
        let made = &self.totals[..self.totals.partition_point(|&(at, _)| at <= time)];
        made.last().map_or(0.0, |&(_, total)| total / self.per_step)
    }

    /// How many batches the readers were ahead at the end of each step.
    pub fn leads(&self, steps: &[Step]) -> Vec<f64> {
        (1..).zip(steps).map(|(taken, step)| self.batches_at(step.end()) - f64::from(taken)).collect()
    }
}
