//! Turns the requests that DXT traced into events, and adds the opens and syncs that only the counters have.

use super::OneLog;
use super::log::Log;
use super::records::{self, Counters, Segment, Traced};
use super::spread::{open_mode, share};
use crate::base::diagnostic::Diagnostic;
use crate::base::units::Nanos;
use crate::recording::{Action, FileId, MAX_EVENTS, Transfer};

/// The counters of a file whose requests DXT has, which tell what DXT leaves out.
#[derive(Clone, Copy)]
pub struct Untraced {
    opens: u64,
    syncs: u64,
    /// The DXT records that share these counts, and how many of them have had their shares.
    records: u64,
    served: u64,
    first_open: Nanos,
    last_close: Nanos,
}

impl Untraced {
    pub const UNKNOWN: Self =
        Self { opens: 1, syncs: 0, records: 1, served: 0, first_open: Nanos::MAX, last_close: Nanos::ZERO };

    pub fn new(counters: &Counters, records: u64) -> Self {
        let Counters { opens, syncs, first_open, last_close, .. } = *counters;
        Self { opens, syncs, records, served: 0, first_open, last_close }
    }

    pub fn next_share(&mut self) -> Self {
        let part = |total| share(total, self.served, self.records);
        let next = Self { opens: part(self.opens), syncs: part(self.syncs), ..*self };
        self.served += 1;
        next
    }
}

impl OneLog<'_> {
    /// DXT has no opens, so the file is closed and opened again in the longest pauses between its requests.
    pub fn add_traced(&mut self, record: &Traced, segments: &[Segment], file: FileId, rest: Untraced) -> Option<()> {
        let Untraced { opens, syncs, .. } = rest;
        let rank = record.rank;
        let hosts = self.all.hosts.len() as u32;
        let host = *self.all.hosts.entry(record.host).or_insert(hosts);
        let process = self.process_of(rank);
        self.all.builder.recording.processes[process as usize].host = host;

        let mut requests: Vec<_> =
            (0..).zip(segments).map(|(index, segment)| (segment, index < record.writes)).collect();
        requests.sort_by_key(|(segment, _)| segment.span.start);
        let mut starts: Vec<usize> = (1..requests.len()).collect();
        starts.sort_by_key(|&index| {
            std::cmp::Reverse(requests[index].0.span.start.saturating_sub(requests[index - 1].0.span.end))
        });
        starts.truncate(opens.saturating_sub(1).try_into().unwrap_or(usize::MAX));
        starts.extend([0, requests.len()]);
        starts.sort_unstable();
        starts.dedup();

        let visits: Vec<_> = starts.windows(2).map(|bounds| &requests[bounds[0]..bounds[1]]).collect();
        let has_writes = |visit: &[(&Segment, bool)]| visit.iter().any(|&(_, is_write)| is_write);
        let writing_visits = visits.iter().filter(|visit| has_writes(visit)).count() as u64;
        let mut written = 0;
        for (index, &visit) in (0..).zip(&visits) {
            let mode = open_mode(visit.iter().any(|&(_, is_write)| !is_write), has_writes(visit));
            let mut start = visit[0].0.span.start;
            if index == 0 && !rest.first_open.is_zero() {
                start = start.min(rest.first_open);
            }
            let mut end = start;
            let mut thread = self.thread(rank, visit[0].0);
            let opens = share(opens, index, visits.len() as u64);
            for open in 0..opens {
                if open > 0 {
                    self.add_on_thread(rank, thread, start..start, Action::Close { file })?;
                }
                self.add_on_thread(rank, thread, start..start, Action::Open { file, mode })?;
            }
            for &(segment, is_write) in visit {
                let request_size = segment.length.try_into().unwrap_or(u32::MAX);
                let transfer =
                    Transfer { file, offset: segment.offset, bytes: segment.length, request_size, requests: 1 };
                let action = if is_write { Action::Write(transfer) } else { Action::Read(transfer) };
                thread = self.thread(rank, segment);
                self.add_on_thread(rank, thread, segment.span.clone(), action)?;
                self.all.traced_bytes = self.all.traced_bytes.saturating_add(segment.length);
                end = end.max(segment.span.end);
            }
            if mode.writes {
                for _ in 0..share(syncs, written, writing_visits) {
                    self.add_on_thread(rank, thread, end..end, Action::Sync { file })?;
                }
                written += 1;
            }
            if index + 1 == visits.len() as u64 {
                end = end.max(rest.last_close);
            }
            if opens > 0 {
                self.add_on_thread(rank, thread, end..end, Action::Close { file })?;
            }
        }
        Some(())
    }

    fn thread(&mut self, rank: u32, segment: &Segment) -> u32 {
        let threads = self.threads.entry(rank).or_default();
        let count = threads.len() as u32;
        *threads.entry(segment.thread).or_insert(count)
    }
}

/// Passes the records of DXT to `take`. The files that do not fit in a recording are left to their counters.
pub fn for_each_traced(log: &Log, mut take: impl FnMut(&Traced, &[Segment]) -> Option<()>) -> Result<(), Diagnostic> {
    let mut budget = MAX_EVENTS as u64 / 2;
    log.records(log.dxt, |input| {
        let record = records::traced(input, log.dxt.version)?;
        let count = record.writes.saturating_add(record.reads);
        let Some(left) = budget.checked_sub(count.max(1)) else { return Ok(false) };
        budget = left;
        let segments = (0..count).map(|_| records::segment(input, log.dxt.version)).collect::<Result<Vec<_>, _>>()?;
        Ok(segments.is_empty() || take(&record, &segments).is_some())
    })
}
