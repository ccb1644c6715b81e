//! Extrapolates an epoch that a simulation stopped early to the epoch's end.

use super::report::EpochReport;
use super::stats::Counters;
use crate::base::units::Nanos;

impl EpochReport {
    /// Extends this report as if the epoch went on for `factor` times the time that has passed since `earlier`.
    pub fn extrapolate(&mut self, earlier: &Self, factor: f64) {
        let simulated = self.elapsed;
        grow([(&mut self.elapsed, earlier.elapsed)], factor);
        let skipped_warmup = self.warmup_left.min(self.elapsed).saturating_sub(simulated);
        let warmup_factor = skipped_warmup.ratio((simulated - earlier.elapsed).max(Nanos(1)));
        for (rank, before) in self.ranks.iter_mut().zip(&earlier.ranks) {
            if !skipped_warmup.is_zero()
                && let Some((steps, then)) = rank.steps.as_mut().zip(before.steps)
            {
                let in_warmup = |growth: u64| (growth as f64 * warmup_factor) as u64;
                steps.busy_in_warmup += Nanos(in_warmup((steps.busy - then.busy).get()));
                let samples = rank.counters.samples + in_warmup(rank.counters.samples - before.counters.samples);
                steps.warmed_up = (self.warmup_left < self.elapsed).then_some((self.warmup_left, samples));
            }
            grow_counters(&mut rank.counters, &before.counters, factor);
            let Some((steps, then)) = rank.steps.as_mut().zip(before.steps) else { continue };
            grow([(&mut steps.steps, then.steps)], factor);
            let step_times = [
                (&mut steps.last_end, then.last_end),
                (&mut steps.compute, then.compute),
                (&mut steps.busy, then.busy),
                (&mut steps.data_wait, then.data_wait),
                (&mut steps.delivery_wait, then.delivery_wait),
                (&mut steps.barrier_wait, then.barrier_wait),
            ];
            grow(step_times, factor);
        }
        let Some((service, earlier)) = self.service.as_mut().zip(earlier.service.as_ref()) else { return };
        for (reader, before) in service.readers.iter_mut().zip(&earlier.readers) {
            grow_counters(&mut reader.counters, &before.counters, factor);
        }
        for (worker, then) in service.workers.iter_mut().zip(&earlier.workers) {
            grow([(&mut worker.splits, then.splits), (&mut worker.sent_samples, then.sent_samples)], factor);
            grow([(&mut worker.sent_bytes, then.sent_bytes)], factor);
            let times = [
                (&mut worker.busy, then.busy),
                (&mut worker.buffer_wait, then.buffer_wait),
                (&mut worker.split_wait, then.split_wait),
            ];
            grow(times, factor);
        }
    }

    /// Extends this report by the time of `count` steps whose batches are already in the host's memory.
    pub fn add_steps_without_reads(&mut self, count: u64, compute: Nanos, delivery: Nanos) {
        let time = compute.max(delivery).saturating_mul(count);
        let busy = compute.saturating_mul(count);
        let busy_in_warmup = self.warmup_left.saturating_sub(self.elapsed).min(busy);
        self.elapsed = self.elapsed.saturating_add(time);
        for rank in &mut self.ranks {
            let Some(steps) = &mut rank.steps else { continue };
            let additions = [
                (&mut rank.counters.finished_at, time),
                (&mut steps.last_end, time),
                (&mut steps.compute, busy),
                (&mut steps.busy, busy),
                (&mut steps.busy_in_warmup, busy_in_warmup),
                (&mut steps.delivery_wait, time - busy),
            ];
            for (total, addition) in additions {
                *total = total.saturating_add(addition);
            }
        }
    }
}

fn grow_counters(counters: &mut Counters, then: &Counters, factor: f64) {
    let counts = [
        (&mut counters.samples, then.samples),
        (&mut counters.requests, then.requests),
        (&mut counters.overhead_requests, then.overhead_requests),
        (&mut counters.opens, then.opens),
        (&mut counters.syncs, then.syncs),
        (&mut counters.entries, then.entries),
    ];
    grow(counts, factor);
    let bytes = [
        (&mut counters.payload, then.payload),
        (&mut counters.overhead, then.overhead),
        (&mut counters.index_bytes, then.index_bytes),
        (&mut counters.over_read, then.over_read),
    ];
    grow(bytes, factor);
    let times = [
        (&mut counters.io_time, then.io_time),
        (&mut counters.preprocess_time, then.preprocess_time),
        (&mut counters.finished_at, then.finished_at),
        (&mut counters.read_until, then.read_until),
    ];
    grow(times, factor);
}

/// Each pair is a value and its earlier value. The value grows by `factor` times their difference.
fn grow<T: Copy + From<u64> + Into<u64>, const N: usize>(pairs: [(&mut T, T); N], factor: f64) {
    for (value, earlier) in pairs {
        let now: u64 = (*value).into();
        let growth = now.saturating_sub(earlier.into()) as f64 * factor;
        *value = now.saturating_add(growth.round() as u64).into();
    }
}
