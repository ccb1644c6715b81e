//! The one place where a request that has ended is counted.

use super::{Context, Worker};
use crate::format::Slice;
use crate::result::{Event, Happening};
use crate::spec::{Verb, Word};

pub struct Done<'a> {
    pub slice: &'a Slice,
    pub is_index: bool,
    pub moved: u64,
    pub due: u64,
    pub submitted: u64,
}

impl Worker {
    /// It ended at the lane's latest reading of the clock.
    #[inline(always)]
    pub(super) fn count(&mut self, done: &Done, cx: &mut Context) {
        let (slice, counters, now) = (done.slice, &mut self.counters, cx.port.now);
        counters.finished_at = now;
        counters.io_time += now - done.submitted;
        counters.payload += slice.payload;
        counters.overhead += done.moved - slice.payload;
        cx.port.progress.0 += slice.payload;
        if done.is_index {
            counters.index_bytes += done.moved;
            counters.overhead_requests += 1;
            cx.distributions().index_latency.saturating_record(now - done.submitted);
        } else {
            counters.requests += 1;
            counters.over_read += slice.over_read;
            cx.distributions().record_request(slice.len, now - done.due);
            let time = cx.run.own_time(now);
            cx.distributions().timeline.record(time, slice.payload);
            if cx.run.job.errands.traffic.is_some() && cx.phase.verb == Verb::Read && cx.phase.dataset().is_some() {
                cx.port.touches.push((self.file.id, slice.offset, slice.len));
            }
        }
        if cx.run.job.errands.trace.is_some() {
            self.trace(done, cx);
        }
    }

    #[cold]
    fn trace(&self, done: &Done, cx: &Context) {
        let (Slice { object, offset, len, .. }, files) = (*done.slice, &cx.run.schedule.files);
        let (verb, file) = (if done.is_index { "index" } else { cx.phase.verb.word() }, self.file.index.unwrap_or(0));
        let what = || Happening::Operation { verb, file: files.name(file, object), range: Some((offset, len)) };
        let event = || Event { rank: self.number(cx), start: done.submitted, end: cx.port.now, what: what() };
        cx.run.job.errands.trace.iter().for_each(|trace| trace.add(event));
    }
}
