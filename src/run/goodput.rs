//! Adds up a phase's goodput and supply over its epochs. `docs/metrics.md` defines both.

use crate::base::units::Nanos;
use crate::engine::{EpochReport, RankSteps, Stall};
use crate::lang::spec::Phase;

/// The running totals for goodput and supply. The fractional times are in nanoseconds.
#[derive(Clone, Default)]
pub struct Goodput {
    /// The phase's time with all its stalls, and the part of that time in which the mean rank computed.
    pub wall: Nanos,
    pub busy: f64,
    warmup: Nanos,
    busy_in_warmup: f64,
    /// The compute time that one sample is worth.
    compute_per_sample: f64,
    /// The samples that were read after the warmup, and the time that reading them took. Both are summed over the
    /// ranks.
    samples_read: f64,
    reading_time: f64,
}

impl Goodput {
    pub fn new(phase: &Phase) -> Self {
        let compute_per_sample = phase.steps.as_ref().and_then(|steps| Some(steps.mean_time()? / steps.batch as f64));
        Self { warmup: phase.warmup(), compute_per_sample: compute_per_sample.unwrap_or(0.0), ..Self::default() }
    }

    pub fn warmup_left(&self) -> Nanos {
        self.warmup.saturating_sub(self.wall)
    }

    /// Counts the epoch `times` times, which only a simulation sets above 1.
    pub fn add_epoch(&mut self, report: &EpochReport, times: u64) {
        let mean = |time: fn(&RankSteps) -> Nanos| {
            let ranks = report.ranks.iter().filter_map(|rank| rank.steps.as_ref());
            ranks.map(|steps| time(steps).as_f64()).sum::<f64>() / report.ranks.len().max(1) as f64
        };
        let busy = mean(|steps| steps.busy);
        if times == 1 && report.warmup_left == self.warmup_left() {
            self.add_reading(report, true, 1.0);
            self.busy_in_warmup += mean(|steps| steps.busy_in_warmup);
            self.busy += busy;
            self.wall += report.wall();
        } else {
            // An epoch that a simulation repeats was simulated at another time, when a different part of the warmup was
            // left.
            let share_in_warmup = self.add_evenly(report.wall().saturating_mul(times), busy * times as f64);
            self.add_reading(report, false, (1.0 - share_in_warmup) * times as f64);
        }
    }

    /// Counts a stall between two epochs, or after the last.
    pub fn add_stall(&mut self, stall: Stall) {
        self.add_evenly(stall.waited + stall.foreground, stall.compute.as_f64());
    }

    /// Counts a stretch whose compute is spread evenly, and gives the share of it that lay within the warmup.
    fn add_evenly(&mut self, wall: Nanos, busy: f64) -> f64 {
        let share_in_warmup = self.warmup_left().min(wall).ratio(wall.max(Nanos(1)));
        self.busy_in_warmup += busy * share_in_warmup;
        self.busy += busy;
        self.wall = self.wall.saturating_add(wall);
        share_in_warmup
    }

    fn add_reading(&mut self, report: &EpochReport, skips_warmup: bool, weight: f64) {
        for rank in &report.ranks {
            let Some(steps) = &rank.steps else { continue };
            let start =
                if skips_warmup && !report.warmup_left.is_zero() { steps.warmed_up } else { Some((Nanos::ZERO, 0)) };
            if let Some((time, samples)) = start
                && rank.counters.samples > samples
            {
                self.samples_read += (rank.counters.samples - samples) as f64 * weight;
                self.reading_time += rank.counters.read_until.saturating_sub(time).as_f64() * weight;
            }
        }
    }

    /// Returns the goodput. It is `None` for a phase without compute time, and for a phase that ended within its
    /// warmup.
    pub fn get(&self) -> Option<f64> {
        let wall = self.wall.saturating_sub(self.warmup);
        (self.compute_per_sample > 0.0 && !wall.is_zero())
            .then(|| ((self.busy - self.busy_in_warmup) / wall.as_f64()).clamp(0.0, 1.0))
    }

    /// The rate at which samples arrived while workers read, as a share of the rate that the accelerators demand.
    pub fn supply(&self) -> Option<f64> {
        let worth = self.samples_read * self.compute_per_sample;
        (worth > 0.0).then(|| (worth / self.reading_time).min(1.0))
    }
}
