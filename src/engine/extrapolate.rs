//! Extrapolates an epoch that a simulation stopped early to the epoch's end.

use super::run::EpochReport;

impl EpochReport {
    /// Extends this report as if the epoch went on for `factor` times the time that has passed since `earlier`.
    pub fn extrapolate(&mut self, earlier: &Self, factor: f64) {
        let grow = |value: &mut u64, then: u64| {
            *value = value.saturating_add((value.saturating_sub(then) as f64 * factor).round() as u64)
        };
        let simulated = self.elapsed;
        grow(&mut self.elapsed, earlier.elapsed);
        let skipped_warmup = self.warmup_left.min(self.elapsed).saturating_sub(simulated);
        let warmup_factor = skipped_warmup as f64 / (simulated - earlier.elapsed).max(1) as f64;
        for (rank, before) in self.ranks.iter_mut().zip(&earlier.ranks) {
            if skipped_warmup > 0
                && let Some((steps, then)) = rank.steps.as_mut().zip(before.steps)
            {
                let in_warmup = |now: u64, then: u64| ((now - then) as f64 * warmup_factor) as u64;
                steps.busy_in_warmup += in_warmup(steps.busy, then.busy);
                let samples = rank.counters.samples + in_warmup(rank.counters.samples, before.counters.samples);
                steps.warmed_up = (self.warmup_left < self.elapsed).then_some((self.warmup_left, samples));
            }
            let counters = &mut rank.counters;
            let then = &before.counters;
            for (value, then) in [
                (&mut counters.samples, then.samples),
                (&mut counters.payload, then.payload),
                (&mut counters.overhead, then.overhead),
                (&mut counters.index_bytes, then.index_bytes),
                (&mut counters.over_read, then.over_read),
                (&mut counters.requests, then.requests),
                (&mut counters.overhead_requests, then.overhead_requests),
                (&mut counters.opens, then.opens),
                (&mut counters.syncs, then.syncs),
                (&mut counters.io_time, then.io_time),
                (&mut counters.finished_at, then.finished_at),
                (&mut counters.read_until, then.read_until),
            ] {
                grow(value, then);
            }
            let Some((steps, then)) = rank.steps.as_mut().zip(before.steps) else { continue };
            for (value, then) in [
                (&mut steps.steps, then.steps),
                (&mut steps.last_end, then.last_end),
                (&mut steps.compute, then.compute),
                (&mut steps.busy, then.busy),
                (&mut steps.data_wait, then.data_wait),
                (&mut steps.delivery_wait, then.delivery_wait),
                (&mut steps.barrier_wait, then.barrier_wait),
            ] {
                grow(value, then);
            }
        }
    }
}
