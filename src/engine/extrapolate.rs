//! Carries an epoch that a simulation has cut short on to its end.

use super::run::EpochReport;

impl EpochReport {
    /// As it would be after going on for `factor` times as long as it has since `earlier`.
    pub fn carry_on(&mut self, earlier: &Self, factor: f64) {
        let grow = |own: &mut u64, then: u64| {
            *own = own.saturating_add((own.saturating_sub(then) as f64 * factor).round() as u64)
        };
        grow(&mut self.elapsed, earlier.elapsed);
        for (rank, before) in self.ranks.iter_mut().zip(&earlier.ranks) {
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
            ] {
                grow(own, then);
            }
            let Some((own, then)) = rank.steps.as_mut().zip(before.steps) else { continue };
            for (own, then) in [
                (&mut own.steps, then.steps),
                (&mut own.last_end, then.last_end),
                (&mut own.compute, then.compute),
                (&mut own.data_wait, then.data_wait),
                (&mut own.delivery_wait, then.delivery_wait),
                (&mut own.barrier_wait, then.barrier_wait),
            ] {
                grow(own, then);
            }
        }
    }
}
