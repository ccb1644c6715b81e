//! Carries an epoch that a simulation has cut short on to its end.

use super::run::EpochReport;

impl EpochReport {
    /// As it would be after going on for `factor` times as long as it has since `earlier`.
    pub fn carry_on(&mut self, earlier: &Self, factor: f64) {
        let grow = |own: &mut u64, then: u64| {
            *own = own.saturating_add((own.saturating_sub(then) as f64 * factor).round() as u64)
        };
        let played = self.elapsed;
        grow(&mut self.elapsed, earlier.elapsed);
        let skipped_warmup = self.warmup_left.min(self.elapsed).saturating_sub(played);
        let warmup_factor = skipped_warmup as f64 / (played - earlier.elapsed).max(1) as f64;
        for (rank, before) in self.ranks.iter_mut().zip(&earlier.ranks) {
            if let Some((steps, then)) = rank.steps.as_mut().zip(before.steps).filter(|_| skipped_warmup > 0) {
                let in_warmup = |now: u64, then: u64| ((now - then) as f64 * warmup_factor) as u64;
                steps.busy_in_warmup += in_warmup(steps.busy, then.busy);
                let samples = rank.counters.samples + in_warmup(rank.counters.samples, before.counters.samples);
                steps.warmed_up = (self.warmup_left < self.elapsed).then_some((self.warmup_left, samples));
            }
            let (own, then) = (&mut rank.counters, &before.counters);
            for (own, then) in [
                (&mut own.samples, then.samples),
                (&mut own.payload, then.payload),
                (&mut own.overhead, then.overhead),
                (&mut own.index_bytes, then.index_bytes),
                (&mut own.over_read, then.over_read),
                (&mut own.requests, then.requests),
                (&mut own.overhead_requests, then.overhead_requests),
                (&mut own.opens, then.opens),
                (&mut own.syncs, then.syncs),
                (&mut own.io_time, then.io_time),
                (&mut own.finished_at, then.finished_at),
                (&mut own.read_until, then.read_until),
            ] {
                grow(own, then);
            }
            let Some((own, then)) = rank.steps.as_mut().zip(before.steps) else { continue };
            for (own, then) in [
                (&mut own.steps, then.steps),
                (&mut own.last_end, then.last_end),
                (&mut own.compute, then.compute),
                (&mut own.busy, then.busy),
                (&mut own.data_wait, then.data_wait),
                (&mut own.delivery_wait, then.delivery_wait),
                (&mut own.barrier_wait, then.barrier_wait),
            ] {
                grow(own, then);
            }
        }
    }
}
