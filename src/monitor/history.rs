//! A phase's samples in constant memory, however long the phase runs.

use jiff::Timestamp;

use super::incidents::{self, Troubles};
use super::sample::Sample;
use super::wall_time;
use crate::result::{History, Interval, SoFar};

const MAX_INTERVALS: usize = 240;
/// If two neighbours differ completely, the shorter one counts as this many times as long when they are merged.
const CONTRAST_WEIGHT: f64 = 2000.0;

#[derive(Default)]
pub struct PhaseHistory {
    samples: Vec<Sample>,
    /// The number of requests of each sample, which is slow to count from its latencies.
    requests: Vec<u64>,
    troubles: Troubles,
}

impl PhaseHistory {
    pub(super) fn push(&mut self, mut sample: Sample) {
        if let Some(trouble) = sample.trouble.take() {
            self.troubles.add(trouble, sample.counts.errors);
        }
        // A late sample of another host may reach back into the sample before.
        if let Some(last) = self.samples.last() {
            sample.start = sample.start.max(last.end);
            sample.end = sample.end.max(sample.start);
        }
        self.requests.push(sample.counts.latencies.requests());
        self.samples.push(sample);
        if self.samples.len() > MAX_INTERVALS {
            self.merge_two();
        }
    }

    /// Merges the two neighbours that are shortest and most alike. So the edges of an outage stay sharp in a long run.
    fn merge_two(&mut self) {
        let cost = |first: &usize| {
            let [a, b] = [*first, first + 1].map(|index| &self.samples[index]);
            let rates = [a.per_second(self.requests[*first]), b.per_second(self.requests[first + 1])];
            let contrast = if (a.counts.errors > 0) == (b.counts.errors > 0) {
                (rates[0] - rates[1]).abs() / rates[0].max(rates[1]).max(f64::MIN_POSITIVE)
            } else {
                1.0
            };
            (b.end - a.start).as_f64() + a.active.min(b.active).as_f64() * CONTRAST_WEIGHT * contrast.powi(4)
        };
        let costs = (0..self.samples.len() - 1).map(|first| (first, cost(&first)));
        let Some((first, _)) = costs.min_by(|a, b| a.1.total_cmp(&b.1)) else { return };
        let second = self.samples.remove(first + 1);
        self.samples[first].append(&second);
        self.requests[first] += self.requests.remove(first + 1);
    }

    /// The figures over all the time for which the phase has run.
    pub fn so_far(&self) -> Option<SoFar> {
        let mut total = self.samples.first()?.clone();
        self.samples[1..].iter().for_each(|sample| total.append(sample));
        let requests = total.counts.latencies.requests();
        Some(SoFar {
            seconds: total.active.seconds(),
            bytes: total.counts.bytes,
            requests,
            bytes_per_second: total.per_second(total.counts.bytes),
            requests_per_second: total.per_second(requests),
            au: total.counts.au(),
            latency: total.counts.latencies.summary(),
        })
    }

    /// `origin` is the start of the monitor. `has_stalled` says whether the engine has found an outage in the phase.
    pub fn result(&self, origin: Timestamp, has_stalled: bool) -> Option<History> {
        let first = self.samples.first()?.start;
        let interval = |Sample { start, end, active, counts, .. }: &Sample| Interval {
            start: (*start - first).seconds(),
            end: (*end - first).seconds(),
            seconds: active.seconds(),
            bytes: counts.bytes,
            requests: counts.latencies.requests(),
            errors: counts.errors,
            retries: counts.retries,
            latency_p50: counts.latencies.quantile(0.5),
            latency_p99: counts.latencies.quantile(0.99),
            latency_max: counts.latencies.quantile(1.0),
            au: counts.au(),
        };
        let intervals: Vec<Interval> = self.samples.iter().map(interval).collect();
        let incidents = incidents::find(&self.troubles, first, &intervals, has_stalled);
        Some(History { started_at: wall_time(origin, first), intervals, incidents })
    }
}

#[cfg(test)]
mod tests {
    use super::super::sample::{Counts, Trouble};
    use super::*;
    use crate::base::units::Nanos;

    const TICK: Nanos = Nanos(250_000_000);

    /// Four hours at about 1,000 requests a tick. Requests fail from 9,000 s to 9,020 s, and the next 10 s are slow.
    #[test]
    fn a_long_soak_keeps_its_size_its_totals_and_the_edges_of_an_outage() {
        let mut history = PhaseHistory::default();
        let mut all_requests = 0;
        for tick in 0..4 * 3600 * 4 {
            let is_down = (36_000..36_080).contains(&tick);
            let requests = match tick {
                _ if is_down => 0,
                36_080..36_120 => 400,
                // Nothing is read for a moment at the end of each epoch.
                _ if tick % 101 == 50 => 0,
                _ => 950 + tick * 7919 % 100,
            };
            let mut counts = Counts { bytes: 4096 * requests, errors: is_down.into(), ..Counts::default() };
            counts.latencies.record(100, requests);
            let end = TICK * (tick + 1);
            let trouble = is_down.then_some(Trouble { start: TICK * 36_000, end, is_outage: false });
            history.push(Sample { start: TICK * tick, end, active: TICK, counts, trouble });
            all_requests += requests;
        }
        let result = history.result(Timestamp::UNIX_EPOCH, true).unwrap();
        assert_eq!(result.intervals.len(), MAX_INTERVALS);
        assert_eq!(result.intervals.iter().map(|interval| interval.requests).sum::<u64>(), all_requests);
        let [incident] = &result.incidents[..] else { panic!("{:?}", result.incidents) };
        assert_eq!((incident.start, incident.seconds, incident.errors), (9000.0, 20.0, 80));
        assert_eq!(incident.recovery_seconds, Some(30.0));
    }
}
