//! Adds up the samples of all hosts into histories, and into a record for each second.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::history::PhaseHistory;
use super::sample::Sample;
use super::{Observer, TICKS_PER_SECOND, wall_time};
use crate::result::LiveRecord;

/// Samples by their tick and the index of their phase.
pub type Ticks = BTreeMap<(u64, usize), Sample>;

/// The names that records carry.
pub struct Names {
    pub workload: String,
    /// The path of each phase. A phase's place in this list identifies it on all hosts.
    pub phases: Vec<String>,
}

pub struct Ledger {
    pub names: Names,
    pub origin: Timestamp,
    observers: Vec<Arc<dyn Observer>>,
    /// The ticks that other hosts may still add to. All ticks before `next_tick` are closed.
    open: Ticks,
    next_tick: u64,
    /// The closed ticks of the current second.
    second: BTreeMap<usize, Sample>,
    pub histories: BTreeMap<usize, PhaseHistory>,
    pub latest: Vec<LiveRecord>,
}

impl Ledger {
    pub fn new(names: Names, observers: Vec<Arc<dyn Observer>>) -> Self {
        Self {
            names,
            origin: Timestamp::now(),
            observers,
            open: Ticks::new(),
            next_tick: 0,
            second: BTreeMap::new(),
            histories: BTreeMap::new(),
            latest: Vec::new(),
        }
    }

    /// Adds one host's sample. A sample that comes too late for its tick counts in the next tick that is open.
    pub fn add(&mut self, (tick, phase): (u64, usize), sample: Sample) {
        self.open.entry((tick.max(self.next_tick), phase)).and_modify(|sum| sum.add_host(&sample)).or_insert(sample);
    }

    /// Closes all ticks before `end`.
    pub fn close_before(&mut self, end: u64) {
        while self.next_tick < end {
            while let Some(entry) = self.open.first_entry().filter(|entry| entry.key().0 == self.next_tick) {
                let ((_, phase), sample) = entry.remove_entry();
                self.second.entry(phase).and_modify(|sum| sum.append(&sample)).or_insert_with(|| sample.clone());
                self.histories.entry(phase).or_default().push(sample);
            }
            self.next_tick += 1;
            if self.next_tick.is_multiple_of(TICKS_PER_SECOND) {
                self.publish_second();
            }
        }
    }

    /// Publishes the last second, which may be partial. The open ticks count only if they have all hosts' samples.
    pub fn finish(&mut self, has_all_hosts: bool) {
        if let Some(((last_tick, _), _)) = self.open.last_key_value().filter(|_| has_all_hosts) {
            self.close_before(last_tick + 1);
        }
        self.publish_second();
    }

    fn publish_second(&mut self) {
        let second = std::mem::take(&mut self.second);
        self.latest = second.iter().map(|(phase, sample)| self.record(*phase, sample)).collect();
        self.observers.iter().for_each(|observer| observer.observe(&self.latest));
    }

    fn record(&self, phase: usize, sample: &Sample) -> LiveRecord {
        let counts = &sample.counts;
        let requests = counts.latencies.requests();
        LiveRecord {
            time: wall_time(self.origin, sample.end),
            workload: self.names.workload.clone(),
            phase: self.names.phases[phase].clone(),
            seconds: sample.active.seconds(),
            bytes: counts.bytes,
            requests,
            bytes_per_second: sample.per_second(counts.bytes),
            requests_per_second: sample.per_second(requests),
            latency_p50: counts.latencies.quantile(0.5),
            latency_p90: counts.latencies.quantile(0.9),
            latency_p99: counts.latencies.quantile(0.99),
            latency_max: counts.latencies.quantile(1.0),
            au: counts.au(),
            errors: counts.errors,
            retries: counts.retries,
        }
    }
}
