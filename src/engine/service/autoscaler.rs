//! Adds workers to a service while its buffers are empty, and removes workers while its buffers are full.
//!
//! All times are phase times, so the autoscaler carries on from one epoch to the next.

use serde::{Deserialize, Serialize};

use super::message::Status;
use crate::base::units::Nanos;
use crate::lang::spec::Autoscaling;
use crate::result::FULL_AU;

/// The count of workers has settled once this many decisions in a row have left it as it was.
const QUIET_DECISIONS: u64 = 3;
/// A removal leaves this much more than the busy share of the workers.
const HEADROOM: f64 = 1.1;
/// After this many intervals, they grow with the time. A simulation of years then still ends in seconds.
const MAX_EVEN_INTERVALS: u64 = 500_000;
const MAX_LISTED_CHANGES: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AutoscalerReport {
    /// The time of each change, and the workers from then on. The first entry is the start.
    pub changes: Vec<(Nanos, u64)>,
    /// The latest change, which a long list of changes may have left out.
    pub workers: u64,
    pub changed_at: Nanos,
    /// The time that the ranks had waited by the latest change.
    pub stall: Nanos,
    pub has_settled: bool,
}

pub struct Autoscaler {
    spec: Autoscaling,
    max_workers: u64,
    threads: u64,
    /// The samples a nanosecond that keep all ranks busy.
    demand: f64,
    /// The most workers with which the buffers have run empty, unless the need has fallen since.
    too_few: u64,
    /// Workers that are starting: when they are ready, and the count from then on.
    starting: Option<(Nanos, u64)>,
    interval: Interval,
    quiet_decisions: u64,
    /// The time that the ranks waited in earlier epochs.
    pub earlier_stall: Nanos,
    pub report: AutoscalerReport,
}

/// What was seen since the previous decision.
#[derive(Default)]
struct Interval {
    start: Nanos,
    /// An interval that starts with a change, or with an epoch, shows workers that are only getting up to speed.
    is_unsteady: bool,
    observed_until: Nanos,
    empty: Nanos,
    offered_samples: u64,
    buffer_wait: Nanos,
}

impl Autoscaler {
    pub fn new(spec: Autoscaling, max_workers: u64, threads: u64, demand: f64) -> Self {
        let workers = spec.min_workers;
        Self {
            spec,
            max_workers,
            threads,
            demand,
            too_few: workers - 1,
            starting: None,
            interval: Interval::default(),
            quiet_decisions: 0,
            earlier_stall: Nanos::ZERO,
            report: AutoscalerReport {
                changes: vec![(Nanos::ZERO, workers)],
                workers,
                changed_at: Nanos::ZERO,
                stall: Nanos::ZERO,
                has_settled: false,
            },
        }
    }

    pub fn restart_interval(&mut self, now: Nanos, is_unsteady: bool) {
        self.interval = Interval { start: now, observed_until: now, is_unsteady, ..Interval::default() };
    }

    /// Notes whether the buffers have been empty since the previous call.
    pub fn observe(&mut self, now: Nanos, were_empty: bool) {
        let time = now.saturating_sub(self.interval.observed_until);
        self.interval.observed_until += time;
        if were_empty {
            self.interval.empty += time;
        }
    }

    pub fn note(&mut self, status: &Status) {
        self.interval.offered_samples += status.offered_samples;
        self.interval.buffer_wait += status.buffer_wait;
    }

    pub fn next_time(&self) -> Nanos {
        let length = self.spec.interval.max(self.interval.start / MAX_EVEN_INTERVALS);
        self.starting.map_or(self.interval.start + length, |(ready_at, _)| ready_at)
    }

    /// Call this at `next_time`. `stall` is the time that the ranks have waited in this epoch.
    pub fn act(&mut self, now: Nanos, stall: Nanos) {
        if self.starting.is_none() {
            let Some(workers) = self.decide(now - self.interval.start) else {
                return self.restart_interval(now, false);
            };
            if workers == self.report.workers {
                self.quiet_decisions += 1;
                self.report.has_settled = self.quiet_decisions >= QUIET_DECISIONS;
                return self.restart_interval(now, false);
            }
            self.quiet_decisions = 0;
            self.report.has_settled = false;
            let delay = if workers > self.report.workers { self.spec.startup } else { Nanos::ZERO };
            self.starting = Some((now + delay, workers));
        }
        let Some((_, workers)) = self.starting.take_if(|(ready_at, _)| *ready_at <= now) else { return };
        if self.report.changes.len() < MAX_LISTED_CHANGES {
            self.report.changes.push((now, workers));
        }
        self.report.workers = workers;
        self.report.changed_at = now;
        self.report.stall = self.earlier_stall + stall;
        self.restart_interval(now, true);
    }

    /// The workers that the interval of `length` asks for, or `None` if the interval shows nothing.
    fn decide(&mut self, length: Nanos) -> Option<u64> {
        let Interval { is_unsteady, empty, offered_samples, buffer_wait, .. } = self.interval;
        if is_unsteady || (offered_samples == 0 && empty > length / 2) {
            return None;
        }
        let workers = self.report.workers;
        let supply = offered_samples as f64 / (self.demand * length.as_f64());
        if empty > length / 2 {
            if supply >= FULL_AU {
                return Some(workers);
            }
            self.too_few = self.too_few.max(workers);
            // The count at most doubles, because more workers do not help if the limit is elsewhere.
            return Some(((workers as f64 / supply.max(0.5)).ceil() as u64).min(self.max_workers));
        }
        let busy = 1.0 - buffer_wait.as_f64() / (length.as_f64() * (workers * self.threads) as f64);
        let needed = (workers as f64 * busy * HEADROOM).ceil() as u64;
        if needed < self.too_few.div_ceil(2) {
            self.too_few = self.spec.min_workers - 1;
        }
        // Threads that share cores look less busy than their worker is, so a removal goes at most halfway to `too_few`.
        Some(needed.max((self.too_few + 1).midpoint(workers)).min(workers))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Nanos = Nanos(1_000_000_000);

    /// Runs 20 intervals of workers with one thread each, of which `needed` meet a demand of 1,000 samples a second.
    fn run(autoscaler: &mut Autoscaler, needed: f64) -> u64 {
        for _ in 0..20 {
            let workers = autoscaler.report.workers as f64;
            let now = autoscaler.next_time();
            autoscaler.observe(now, workers < needed);
            autoscaler.note(&Status {
                offered_samples: (1000.0 * (workers / needed).min(1.0)) as u64,
                buffer_wait: Nanos::round((workers - needed).max(0.0) * 1e9),
                ..Status::default()
            });
            autoscaler.act(now, Nanos::ZERO);
        }
        assert!(autoscaler.report.has_settled);
        autoscaler.report.workers
    }

    #[test]
    fn the_count_follows_the_need_up_and_down_within_its_bounds() {
        let spec = Autoscaling { min_workers: 2, interval: SECOND, startup: Nanos::ZERO };
        let mut autoscaler = Autoscaler::new(spec, 50, 1, 1e-6);
        assert_eq!(run(&mut autoscaler, 1.0), 2);
        assert_eq!(run(&mut autoscaler, 29.5), 30);
        assert_eq!(run(&mut autoscaler, 80.0), 50);
        // A removal leaves a tenth to spare.
        assert_eq!(run(&mut autoscaler, 9.5), 11);
        assert_eq!(run(&mut autoscaler, 0.5), 2);
    }
}
