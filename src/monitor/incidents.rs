//! Finds a phase's incidents, and the time that the storage took to recover from each.

use super::sample::Trouble;
use crate::base::units::Nanos;
use crate::result::{Incident, Interval};

const MAX_TROUBLES: usize = 100;
/// Troubles that lie closer together than this are one incident.
const MAX_GAP: Nanos = Nanos(1_000_000_000);
/// The storage has recovered once it has kept up this share of its earlier throughput for `RECOVERY_WINDOW` seconds.
const RECOVERED_SHARE: f64 = 0.9;
const RECOVERY_WINDOW: f64 = 2.0;
/// The earlier throughput is the mean over at most this many seconds before the incident.
const BASELINE_WINDOW: f64 = 60.0;

/// The times of trouble in order, each with its errors.
#[derive(Default)]
pub struct Troubles(Vec<(Trouble, u64)>);

impl Troubles {
    pub fn add(&mut self, mut trouble: Trouble, mut errors: u64) {
        while let Some((earlier, earlier_errors)) = self.0.pop_if(|(earlier, _)| earlier.end + MAX_GAP >= trouble.start)
        {
            trouble = trouble.join(earlier);
            errors += earlier_errors;
        }
        if self.0.len() == MAX_TROUBLES {
            let weight = |(trouble, errors): (Trouble, u64)| (errors > 0, trouble.end - trouble.start);
            let slightest = (0..MAX_TROUBLES).min_by_key(|index| weight(self.0[*index]));
            self.0.remove(slightest.unwrap_or(0));
        }
        self.0.push((trouble, errors));
    }
}

/// A phase's throughput over time: its bytes, or its requests if it moves no bytes.
struct Throughput<'a> {
    intervals: &'a [Interval],
    counts_bytes: bool,
}

impl Throughput<'_> {
    /// The mean rate between two times, if the phase ran then.
    fn between(&self, start: f64, end: f64) -> Option<f64> {
        let mut amount = 0.0;
        let mut seconds = 0.0;
        for interval in self.intervals.iter().filter(|interval| interval.end > start.max(interval.start)) {
            let overlap = (interval.end.min(end) - interval.start.max(start)).max(0.0);
            let share = overlap / (interval.end - interval.start);
            amount += share * if self.counts_bytes { interval.bytes } else { interval.requests } as f64;
            seconds += share * interval.seconds;
        }
        (seconds > 0.0).then(|| amount / seconds)
    }

    /// The rate to return to. If the incident came at the phase's start, that is the rate after the incident.
    fn baseline(&self, start: f64, end: f64) -> Option<f64> {
        let before = self.between(start - BASELINE_WINDOW, start).filter(|rate| *rate > 0.0);
        let after = self.between(end, f64::INFINITY).filter(|rate| *rate > 0.0);
        if start >= 1.0 { before.or(after) } else { after.or(before) }
    }

    /// The first time from `end` on at which throughput is back.
    fn recovered_at(&self, end: f64, baseline: f64) -> Option<f64> {
        let latest_start = self.intervals.last()?.end - RECOVERY_WINDOW;
        let mut later = self.intervals.iter().filter(|interval| interval.end > end && interval.start <= latest_start);
        let is_back = |start: f64, end: f64| self.between(start, end) >= Some(RECOVERED_SHARE * baseline);
        let first = later.find(|interval| {
            is_back(interval.start, interval.end) && is_back(interval.start, interval.start + RECOVERY_WINDOW)
        });
        first.map(|interval| interval.start.max(end))
    }
}

/// `origin` is the time from which `intervals` count. Without errors, trouble is an incident only if the phase
/// `has_stalled`, and less than half the usual throughput moved meanwhile.
pub fn find(troubles: &Troubles, origin: Nanos, intervals: &[Interval], has_stalled: bool) -> Vec<Incident> {
    let throughput = Throughput { intervals, counts_bytes: intervals.iter().any(|interval| interval.bytes > 0) };
    let incident = |(trouble, errors): &(Trouble, u64)| {
        let [start, end] = [trouble.start, trouble.end].map(|time| time.saturating_sub(origin).seconds());
        let baseline = throughput.baseline(start, end);
        let during = throughput.between(start, end);
        let is_outage = has_stalled && baseline.is_none_or(|rate| during <= Some(rate / 2.0));
        let recovered_at = baseline.and_then(|baseline| {
            let has_kept_up = !is_outage && !trouble.is_outage && during >= Some(RECOVERED_SHARE * baseline);
            if has_kept_up { Some(start) } else { throughput.recovered_at(end, baseline) }
        });
        (is_outage || trouble.is_outage || *errors > 0).then(|| Incident {
            start,
            seconds: end - start,
            errors: *errors,
            recovery_seconds: recovered_at.map(|time| time - start),
        })
    };
    troubles.0.iter().filter_map(incident).collect()
}
