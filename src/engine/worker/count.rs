//! The one place where a request that has ended is counted.

use std::ops::SubAssign;

use super::extras::Extras;
use super::{Context, Worker};
use crate::base::units::{Bytes, Nanos};
use crate::engine::page_cache::{PageAccess, PageCounts};
use crate::engine::stats::Counters;
use crate::engine::timeline::Undurable;
use crate::format::Slice;
use crate::lang::spec::{Verb, Word};
use crate::result::{Event, EventKind};

/// The part of [`Counters`] that most workers use. The other counts are in the worker's extras or its event loop.
#[derive(Clone, Copy, Default)]
pub struct WorkerCounters {
    pub samples: u64,
    pub payload: Bytes,
    pub overhead: Bytes,
    pub index_bytes: Bytes,
    pub over_read: Bytes,
    pub requests: u64,
    pub overhead_requests: u64,
    pub opens: u64,
    pub syncs: u64,
    pub entries: u64,
    pub io_time: Nanos,
    pub finished_at: Nanos,
    pub read_until: Nanos,
}

/// A request that has ended.
#[derive(Clone, Copy)]
pub struct Done {
    object: u64,
    offset: u64,
    len: u64,
    payload: Bytes,
    over_read: Bytes,
    is_index: bool,
    moved: Bytes,
    due: Nanos,
    submitted: Nanos,
}

impl Done {
    #[inline(always)]
    pub fn of(slice: &Slice, is_index: bool, moved: u64, due: Nanos, submitted: Nanos) -> Self {
        let Slice { object, offset, len, payload, over_read, .. } = *slice;
        let [payload, over_read, moved] = [Bytes(payload), Bytes(over_read), Bytes(moved)];
        Self { object, offset, len, payload, over_read, is_index, moved, due, submitted }
    }
}

impl Worker {
    /// All that the worker has counted in this epoch.
    pub fn counted(&self) -> Counters {
        let counters = &self.counters;
        let unused = Extras::default();
        let extras = self.extras.as_deref().unwrap_or(&unused);
        Counters {
            samples: counters.samples,
            payload: counters.payload,
            overhead: counters.overhead,
            index_bytes: counters.index_bytes,
            over_read: counters.over_read,
            requests: counters.requests,
            overhead_requests: counters.overhead_requests,
            opens: counters.opens,
            syncs: counters.syncs,
            entries: counters.entries,
            io_time: counters.io_time,
            finished_at: counters.finished_at,
            read_until: counters.read_until,
            decoded: extras.decoded,
            decode_time: extras.decode_time,
            pool_time: extras.pool_time,
            preprocess_time: extras.preprocess_time,
            unsent: extras.unsent,
            event_loop_time: Nanos::ZERO,
            pages: PageCounts::default(),
        }
    }

    /// Counts a request that ended at the event loop's latest reading of the clock.
    #[inline(always)]
    pub(super) fn count(&mut self, done: Done, cx: &mut Context) {
        self.note_if_slow(done.submitted, cx);
        let Done { payload, moved, .. } = done;
        let counters = &mut self.counters;
        let now = cx.resources.now;
        counters.finished_at = now;
        counters.io_time += now - done.submitted;
        counters.payload += payload;
        counters.overhead += moved - payload;
        cx.resources.meter.add_bytes(payload);
        let time = cx.state.phase_time(now);
        if done.is_index {
            counters.index_bytes += moved;
            counters.overhead_requests += 1;
            cx.distributions().index_latency.saturating_record((now - done.submitted).get());
        } else {
            counters.requests += 1;
            counters.over_read += done.over_read;
            cx.distributions().record_request(done.len, now - done.due);
            cx.resources.meter.add_request(now - done.due);
            if cx.phase.verb == Verb::Write && cx.phase.is_durable_only_when_synced() {
                self.extras().undurable.add(Undurable { bytes: payload, since: cx.state.phase_time(done.submitted) });
            } else {
                cx.distributions().timeline.record(time, payload);
            }
        }
        if cx.has_observers {
            self.tell_observers(done, cx);
        }
    }

    #[inline(never)]
    fn tell_observers(&self, done: Done, cx: &mut Context) {
        let hooks = &cx.state.context.hooks;
        let Done { offset, len, is_index, .. } = done;
        if hooks.traffic.is_some() && !is_index && cx.phase.verb == Verb::Read && cx.phase.dataset().is_some() {
            cx.resources.touches.push((self.file.id, offset, len));
        }
        if hooks.page_cache.is_some() && !is_index {
            let ended_at = cx.resources.now;
            let access = PageAccess { file: self.file.id, offset, len, opened_at: self.file.opened_at, ended_at };
            cx.resources.page_accesses[cx.member].0.push(access);
        }
        if hooks.trace.is_some() {
            self.trace(&done, cx);
        }
    }

    /// Subtracts the last `unsent` bytes of the upload that was just closed, because they never reached the store.
    #[cold]
    pub(super) fn retract(&mut self, unsent: Bytes, cx: &mut Context) {
        self.extras().unsent += unsent;
        let (payload, overhead, requests, samples) = self.extras().counts_at_open;
        let counters = &mut self.counters;
        let written = (counters.payload - payload) + (counters.overhead - overhead);
        let share = unsent.ratio(written).min(1.0);
        let retracted = take_back(&mut counters.payload, payload, share);
        cx.distributions().timeline.retract(retracted);
        cx.resources.meter.retract_bytes(retracted);
        take_back(&mut counters.overhead, overhead, share);
        take_back(&mut counters.requests, requests, share);
        take_back(&mut counters.samples, samples, share);
    }

    #[cold]
    fn trace(&self, done: &Done, cx: &Context) {
        let Done { object, offset, len, .. } = *done;
        let files = &cx.state.schedule.files;
        let (verb, file) = (if done.is_index { "index" } else { cx.phase.verb.word() }, self.file.index.unwrap_or(0));
        let what = || EventKind::Operation { verb, file: files.name(file, object), range: Some((offset, len)) };
        let event = || Event {
            rank: self.global_rank(cx),
            start: done.submitted.get(),
            end: cx.resources.now.get(),
            what: what(),
        };
        cx.state.context.hooks.trace.iter().for_each(|trace| trace.add(event));
    }
}

/// Subtracts `share` of what `count` has gained since `at_open`, and returns the amount that it subtracted.
fn take_back<T: Copy + From<u64> + Into<u64> + SubAssign>(count: &mut T, at_open: T, share: f64) -> T {
    let gained: u64 = (*count).into() - at_open.into();
    let taken = T::from((gained as f64 * share).round() as u64);
    *count -= taken;
    taken
}
