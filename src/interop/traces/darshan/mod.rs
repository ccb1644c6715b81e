//! Reads Darshan's logs: the one log of an MPI job, or one log for each process of another job.
//!
//! A file's requests come from DXT if DXT has all of its bytes, and else from its counters.

mod log;
mod records;
mod spread;

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub use log::is_start;
use log::{Job, Log};
use records::{Counters, Segment, Traced};
use spread::{Sink, Spread, open_mode, share};

use super::blind_spots;
use super::replay::{Gaps, join};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::units::Nanos;
use crate::recording::{
    Action, BlindSpot, Builder, Ending, Event, FileId, MAX_EVENTS, Process, ProcessId, Recording, Tool, Transfer,
};

/// Counters can stand for billions of scattered requests. Beyond this many, the runs are made longer.
const MAX_RUNS: u64 = 2_000_000;
/// The most records, or segments, that are read of a module.
const MAX_RECORDS: usize = 2 * MAX_EVENTS;

pub fn read(paths: &[PathBuf]) -> Result<Recording, Diagnostic> {
    let mut logs = Vec::new();
    for path in paths {
        let log = Log::open(path)?;
        logs.push((log.job()?, log));
    }
    if let Some((_, log)) = logs.iter().find(|(job, _)| job.ranks > 1 && paths.len() > 1) {
        let message = format!("{} is the log of a whole MPI job, and the folder has other logs", log.path.display());
        return Err(Diagnostic::new(Code::UnreadableSource, message).on(log.path).help("name one log"));
    }
    logs.sort_by_key(|(job, _)| (job.parent.is_some(), job.start));

    let mut all =
        AllLogs { builder: Builder::new(Tool::DarshanCounters), hosts: HashMap::new(), events: 0, traced_bytes: 0 };
    let mut by_pid: HashMap<u32, ProcessId> = HashMap::new();
    let mut next_rank = 0;
    for (job, log) in &logs {
        let pid = pid_in_name(log.path);
        let parent = job.parent.and_then(|parent| by_pid.get(&parent).copied());
        let rank = parent.map_or(Some(next_rank), |parent| all.builder.recording.processes[parent as usize].rank);
        let process = Process {
            pid: pid.unwrap_or(1),
            parent,
            rank,
            program: job.program.clone(),
            start: job.start,
            end: job.end,
            host: 0,
        };
        let mut one = OneLog {
            all: &mut all,
            log,
            job,
            names: log.names()?,
            process,
            ranks: HashMap::new(),
            threads: HashMap::new(),
        };
        // A parent that touched no file still started its children.
        let is_parent = pid.is_some() && logs.iter().any(|(other, _)| other.parent == pid);
        if is_parent || logs.len() == 1 {
            one.process_of(0);
        }
        one.read()?;
        if let Some(&first) = one.ranks.get(&0) {
            by_pid.extend(pid.map(|pid| (pid, first)));
            next_rank += u32::from(parent.is_none());
        }
    }
    let AllLogs { mut builder, traced_bytes, .. } = all;
    let recording = &mut builder.recording;
    if traced_bytes > recording.coverage.bytes_seen / 2 {
        recording.tool = Tool::DarshanDxt;
    }
    Ok(blind_spots::finish(builder, &Gaps::default()))
}

/// Darshan names a log `USER_PROGRAM_idJOB-PID_DATE...`.
fn pid_in_name(path: &Path) -> Option<u32> {
    let (_, ids) = path.file_name()?.to_str()?.rsplit_once("_id")?;
    ids.split('_').next()?.split_once('-')?.1.parse().ok()
}

/// What the logs so far add up to.
struct AllLogs {
    builder: Builder,
    hosts: HashMap<[u8; 64], u32>,
    events: usize,
    /// The bytes of the events that come from DXT.
    traced_bytes: u64,
}

/// The counters of a file whose requests DXT has, which tell what DXT leaves out.
#[derive(Clone, Copy)]
struct Untraced {
    opens: u64,
    syncs: u64,
    /// The DXT records that share these counts, and how many of them have had their shares.
    records: u64,
    served: u64,
}

struct OneLog<'a> {
    all: &'a mut AllLogs,
    log: &'a Log<'a>,
    job: &'a Job,
    names: HashMap<u64, String>,
    /// The process of rank 0.
    process: Process,
    ranks: HashMap<u32, ProcessId>,
    /// Numbers each rank's `pthread_t`s.
    threads: HashMap<u32, HashMap<u64, u32>>,
}

impl Sink for OneLog<'_> {
    fn add(&mut self, rank: u32, span: Range<Nanos>, action: Action) -> Option<()> {
        self.add_on_thread(rank, 0, span, action)
    }
}

impl OneLog<'_> {
    fn process_of(&mut self, rank: u32) -> ProcessId {
        *self.ranks.entry(rank).or_insert_with(|| {
            let mut process = self.process.clone();
            if self.job.ranks > 1 {
                process.rank = Some(rank);
            }
            self.all.builder.add_process(process)
        })
    }

    fn add_on_thread(&mut self, rank: u32, thread: u32, span: Range<Nanos>, action: Action) -> Option<()> {
        self.all.events += 1;
        if self.all.events > MAX_RECORDS {
            self.all.builder.recording.coverage.ending = Ending::Full;
            return None;
        }
        let process = self.process_of(rank);
        let builder = &mut self.all.builder;
        if let Action::Read(transfer) | Action::Write(transfer) = action {
            let seen = &mut builder.recording.coverage.bytes_seen;
            *seen = seen.saturating_add(transfer.bytes);
        }
        let thread = builder.thread(process, self.process.pid.wrapping_add(thread));
        let start = self.job.start.saturating_add(span.start);
        builder.push(Event { start, duration: span.end.saturating_sub(span.start), thread, action });
        Some(())
    }

    /// The standard streams have names such as `<STDOUT>`.
    fn file(&mut self, id: u64) -> Option<FileId> {
        let name = self.names.get(&id).filter(|name| !name.starts_with('<'))?;
        Some(self.all.builder.file(&join("", name)))
    }

    fn lacks(&mut self, reason: String) {
        self.all.builder.recording.coverage.blind_spots.push(BlindSpot::Truncated { reason });
    }

    fn read(&mut self) -> Result<(), Diagnostic> {
        let log = self.log;
        if log.lacks_end() {
            self.lacks("a log is cut off".into());
        }
        for region in [log.posix, log.stdio].into_iter().filter(|region| region.is_partial) {
            self.lacks(format!("Darshan's {} module ran out of memory, and left out the later files", region.name));
        }

        // The first pass finds the bytes of each file that DXT lacks, and the second makes the events.
        let mut traced: HashMap<u64, (u64, u64)> = HashMap::new();
        for_each_traced(log, |record, segments| {
            let (bytes, records) = traced.entry(record.id).or_default();
            *bytes = segments.iter().fold(*bytes, |bytes, segment| bytes.saturating_add(segment.length));
            *records += 1;
            Some(())
        })?;
        let mut counted: HashMap<u64, u64> = HashMap::new();
        let mut closes: HashMap<u64, Nanos> = HashMap::new();
        let mut requests = 0u64;
        for_each_counters(log, |counters, is_posix| {
            requests = requests.saturating_add(counters.reads.requests + counters.writes.requests);
            let close = closes.entry(counters.id).or_default();
            *close = counters.last_close.max(*close);
            if is_posix {
                let bytes = counted.entry(counters.id).or_default();
                *bytes = bytes.saturating_add(counters.reads.bytes + counters.writes.bytes);
            }
            Some(())
        })?;
        traced.retain(|id, (bytes, _)| *bytes > 0 && counted.get(id).is_none_or(|&counted| *bytes >= counted));

        let mut untraced = HashMap::new();
        let mut unnamed = 0u64;
        for_each_counters(log, |counters, is_posix| {
            unnamed += u64::from(!self.names.contains_key(&counters.id));
            let Some(file) = self.file(counters.id) else { return Some(()) };
            let ranks = counters
                .rank
                .map_or(0..self.job.ranks, |rank| rank.min(self.job.ranks - 1)..rank.min(self.job.ranks - 1) + 1);
            self.add_metadata(counters, file, ranks.start, &closes)?;
            let has_requests = counters.reads.requests + counters.writes.requests > 0;
            if let Some(&(_, records)) = traced.get(&counters.id).filter(|_| is_posix && has_requests) {
                let records = if counters.rank.is_some() { 1 } else { records };
                let rest = Untraced { opens: counters.opens, syncs: counters.syncs, records, served: 0 };
                untraced.insert((counters.id, counters.rank), rest);
                return Some(());
            }
            let max_runs = counters.reads.requests.max(counters.writes.requests) / requests.div_ceil(MAX_RUNS).max(1);
            Spread { counters, file, ranks, max_runs }.add_to(self)
        })?;
        for_each_traced(log, |record, segments| {
            let Some(file) = self.file(record.id).filter(|_| traced.contains_key(&record.id)) else { return Some(()) };
            let rank = Some(record.rank).filter(|&rank| untraced.contains_key(&(record.id, Some(rank))));
            let (opens, syncs) = untraced.get_mut(&(record.id, rank)).map_or((1, 0), |rest| {
                let part = |total| share(total, rest.served, rest.records);
                let parts = (part(rest.opens), part(rest.syncs));
                rest.served += 1;
                parts
            });
            self.add_traced(record, segments, file, opens, syncs)
        })?;
        if unnamed > 0 {
            self.lacks(format!("{unnamed} records have no file name, and were left out"));
        }
        Ok(())
    }

    fn add_metadata(
        &mut self,
        counters: &Counters,
        file: FileId,
        rank: u32,
        closes: &HashMap<u64, Nanos>,
    ) -> Option<()> {
        let first = counters.first_open..counters.first_open;
        // The count includes `fstat`, so it tells of lookups only if the file was never opened.
        if counters.opens == 0 && counters.stats > 0 {
            self.add(rank, first.clone(), Action::Lookup { file, exists: true })?;
        }
        if counters.maps > 0 {
            self.add(rank, first, Action::Map { file, offset: 0, length: 0, is_writable: false })?;
        }
        // A rename has no time, so it follows the last close of the old name.
        if let Some(id) = counters.renamed_from
            && let Some(from) = self.file(id)
        {
            let time = closes.get(&id).map_or(counters.first_open, |close| close.saturating_add(Nanos(1)));
            self.add(rank, time..time, Action::Rename { from, to: file })?;
        }
        Some(())
    }

    /// DXT has no opens, so the file is closed and opened again in the longest pauses between its requests.
    fn add_traced(
        &mut self,
        record: &Traced,
        segments: &[Segment],
        file: FileId,
        opens: u64,
        syncs: u64,
    ) -> Option<()> {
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
            let start = visit[0].0.span.start;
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
            if opens > 0 {
                self.add_on_thread(rank, thread, end..end, Action::Close { file })?;
            }
        }
        Some(())
    }

    /// The log does not say which thread is the main one, so the first thread seen stands for it.
    fn thread(&mut self, rank: u32, segment: &Segment) -> u32 {
        let threads = self.threads.entry(rank).or_default();
        let count = threads.len() as u32;
        *threads.entry(segment.thread).or_insert(count)
    }
}

fn too_many() -> std::io::Error {
    std::io::Error::other(format!("it has more than the {MAX_RECORDS} records that wlrun reads"))
}

/// Passes each record of POSIX and of STDIO to `take`, with whether it is of POSIX, until `take` returns `None`.
fn for_each_counters(log: &Log, mut take: impl FnMut(&Counters, bool) -> Option<()>) -> Result<(), Diagnostic> {
    for (region, is_posix) in [(log.posix, true), (log.stdio, false)] {
        let parse = if is_posix { records::posix } else { records::stdio };
        let mut budget = 0..MAX_RECORDS;
        log.records(region, |input| {
            budget.next().ok_or_else(too_many)?;
            Ok(take(&parse(input, region.version)?, is_posix).is_some())
        })?;
    }
    Ok(())
}

/// Passes the records of DXT to `take`. The files that do not fit in a recording are left to their counters.
fn for_each_traced(log: &Log, mut take: impl FnMut(&Traced, &[Segment]) -> Option<()>) -> Result<(), Diagnostic> {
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
