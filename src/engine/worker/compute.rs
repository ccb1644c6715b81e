//! Spends the CPU time of `preprocess`.
//!
//! The time is spent in slices, so that a deadline or Ctrl-C is noticed, and so that workers share the cores. A slice
//! runs on the event loop's thread if that holds up no request, and otherwise on the decoding pool.

use std::sync::atomic::Ordering::Relaxed;

use super::requests::Processing;
use super::{Context, Step, Stop, Worker};
use crate::base::host;
use crate::base::random::{Distribution, Key};
use crate::base::units::Nanos;
use crate::engine::epoch::Message;

/// Samples that take less than this are computed together, because reading a thread's CPU time takes a system call.
const MIN_SLICE: Nanos = Nanos(100_000);
const MAX_SLICE: Nanos = Nanos(2_000_000);

/// Samples that wait for their CPU time.
#[derive(Clone, Copy)]
pub struct Computation {
    pub samples: u64,
    /// The position of the first of the samples.
    pub position: u64,
    /// None of the samples is ready before this time.
    pub from: Nanos,
    pub time: Distribution,
    pub key: Key,
}

/// The CPU time that a worker has spent, and that no sample has used up yet. If a slice runs over, the next sample
/// is that much shorter, so that small times add up exactly.
#[derive(Clone, Copy, Default)]
pub struct Credit {
    time: Nanos,
    /// When the latest slice ended.
    earned_at: Nanos,
}

impl Computation {
    fn time_of(&self, sample: u64) -> Nanos {
        self.time.draw_time(self.key, self.position + sample)
    }

    /// The CPU time that the samples need beyond `credit`, up to `limit`.
    fn slice(&self, credit: Nanos, limit: Nanos) -> Nanos {
        let mut total = Nanos::ZERO;
        for sample in 0..self.samples {
            total = total.saturating_add(self.time_of(sample));
            if total >= credit + limit {
                return limit;
            }
        }
        total.saturating_sub(credit)
    }
}

impl Worker {
    /// Delivers the samples whose time is spent, and starts the next slice.
    pub(super) fn compute(&mut self, cx: &mut Context) -> Step {
        let Some(computation) = self.deliver_computed(cx) else { return Ok(()) };
        if cx.is_capped {
            self.processing = Processing::Idle;
            return Ok(());
        }
        let credit = self.extras().credit.time;
        let missing = computation.time_of(0) - credit;
        let slice = computation.slice(credit, missing.clamp(MIN_SLICE, MAX_SLICE));
        if !cx.resources.cpu.has_room(slice, !self.requests.is_empty()) {
            self.compute_elsewhere(computation, cx);
            return Err(Stop::Blocked);
        }
        let spent = host::compute_for(slice);
        cx.resources.cpu.add(spent);
        self.add_credit(spent, cx.tick());
        self.deliver_computed(cx);
        Err(Stop::Yielded)
    }

    fn compute_elsewhere(&mut self, computation: Computation, cx: &Context) {
        self.processing = Processing::ComputingElsewhere;
        let slice = computation.slice(self.extras().credit.time, MAX_SLICE);
        let mailboxes = cx.state.mailboxes.clone();
        let is_stopped = cx.resources.cpu.stop_flag();
        let address = self.address;
        rayon::spawn(move || {
            let spent = if is_stopped.load(Relaxed) { Nanos::ZERO } else { host::compute_for(slice) };
            mailboxes.event_loops[address.event_loop as usize].post(Message::Computed(address.worker, spent));
        });
    }

    /// Notes that a slice on the pool has ended.
    pub fn computed(&mut self, spent: Nanos, now: Nanos) {
        self.add_credit(spent, now);
        if let Processing::ComputingElsewhere = self.processing {
            self.processing = Processing::Computing;
        }
    }

    fn add_credit(&mut self, spent: Nanos, now: Nanos) {
        let extras = self.extras();
        extras.credit = Credit { time: extras.credit.time + spent, earned_at: now };
        extras.preprocess_time += spent;
        self.counters.finished_at = now;
    }

    /// Delivers the samples that the credit covers, and returns the others.
    fn deliver_computed(&mut self, cx: &mut Context) -> Option<Computation> {
        let Processing::Computing = self.processing else { return None };
        let mut computation = self.extras().computation?;
        while computation.samples > 0 {
            let time = computation.time_of(0);
            let credit = &mut self.extras().credit;
            if time > credit.time {
                self.extras().computation = Some(computation);
                return Some(computation);
            }
            credit.time -= time;
            // The rest of the credit was spent after this sample was done.
            computation.from = computation.from.max(credit.earned_at.saturating_sub(credit.time));
            self.deliver(1, computation.position, computation.from, cx);
            computation.samples -= 1;
            computation.position += 1;
            if computation.samples > 0 && self.waits_for_step(cx) {
                self.processing = Processing::Deferred { samples: computation.samples, position: computation.position };
                return None;
            }
        }
        self.processing = Processing::Idle;
        None
    }
}
