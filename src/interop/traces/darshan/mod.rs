//! Reads Darshan's logs: the one log of an MPI job, or one log for each process of another job.
//!
//! A file's requests come from DXT if DXT has all of its bytes, and else from its counters.

mod dxt;
mod log;
mod records;
mod spread;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use dxt::{Untraced, for_each_traced};
pub use log::is_start;
use log::{Job, Log};
use records::Counters;
use spread::{Sink, Spread};

use super::blind_spots;
use super::replay::{Gaps, join};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::units::Nanos;
use crate::recording::{Action, BlindSpot, Builder, Event, FileId, MAX_EVENTS, Process, ProcessId, Recording, Tool};

/// Counters can stand for billions of scattered requests. Beyond this many, the runs are made longer.
const MAX_RUNS: u64 = 2_000_000;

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

    let parents: HashSet<u32> = logs.iter().filter_map(|(job, _)| job.parent).collect();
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
        let is_parent = pid.is_some_and(|pid| parents.contains(&pid));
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
    events: u64,
    /// The bytes of the events that come from DXT.
    traced_bytes: u64,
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
        if self.all.events > MAX_EVENTS as u64 {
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
        let mut first_requests: HashMap<u32, (Nanos, u64)> = HashMap::new();
        let mut traced: HashMap<u64, (u64, u64)> = HashMap::new();
        for_each_traced(log, |record, segments| {
            let (bytes, records) = traced.entry(record.id).or_default();
            *bytes = segments.iter().fold(*bytes, |bytes, segment| bytes.saturating_add(segment.length));
            *records += 1;
            for segment in segments {
                let request = (segment.span.start, segment.thread);
                let first = first_requests.entry(record.rank).or_insert(request);
                *first = request.min(*first);
            }
            Some(())
        })?;
        // The log does not say which thread is the main one, so the thread of the first request stands for it.
        self.threads =
            first_requests.into_iter().map(|(rank, (_, thread))| (rank, HashMap::from([(thread, 0)]))).collect();
        let mut counted: HashMap<u64, u64> = HashMap::new();
        let mut closes: HashMap<u64, Nanos> = HashMap::new();
        let mut requests = 0u64;
        let mut least_events = self.all.events;
        for_each_counters(log, |counters, is_posix| {
            requests = requests.saturating_add(counters.reads.requests + counters.writes.requests);
            least_events = least_events.saturating_add(counters.opens.saturating_mul(2)).saturating_add(counters.syncs);
            let close = closes.entry(counters.id).or_default();
            *close = counters.last_close.max(*close);
            if is_posix {
                let bytes = counted.entry(counters.id).or_default();
                *bytes = bytes.saturating_add(counters.reads.bytes + counters.writes.bytes);
            }
            Some(())
        })?;
        if least_events > MAX_EVENTS as u64 {
            return Err(too_large(log.path));
        }
        traced.retain(|id, (bytes, _)| *bytes > 0 && counted.get(id).is_none_or(|&counted| *bytes >= counted));

        let mut untraced = HashMap::new();
        let mut unnamed = 0u64;
        for_each_counters(log, |counters, is_posix| {
            unnamed += u64::from(!self.names.contains_key(&counters.id));
            let Some(file) = self.file(counters.id) else { return Some(()) };
            let rank = counters.rank.map(|rank| rank.min(self.job.ranks - 1));
            let ranks = rank.map_or(0..self.job.ranks, |rank| rank..rank + 1);
            self.add_metadata(counters, file, ranks.start, &closes)?;
            let has_requests = counters.reads.requests + counters.writes.requests > 0;
            if let Some(&(_, records)) = traced.get(&counters.id).filter(|_| is_posix && has_requests) {
                let records = if counters.rank.is_some() { 1 } else { records };
                untraced.insert((counters.id, counters.rank), Untraced::new(counters, records));
                return Some(());
            }
            let max_runs = counters.reads.requests.max(counters.writes.requests) / requests.div_ceil(MAX_RUNS).max(1);
            Spread { counters, file, ranks, max_runs }.add_to(self)
        })?;
        for_each_traced(log, |record, segments| {
            let Some(file) = self.file(record.id).filter(|_| traced.contains_key(&record.id)) else { return Some(()) };
            let rank = Some(record.rank).filter(|&rank| untraced.contains_key(&(record.id, Some(rank))));
            let rest = untraced.get_mut(&(record.id, rank)).map_or(Untraced::UNKNOWN, Untraced::next_share);
            self.add_traced(record, segments, file, rest)
        })?;
        if self.all.events > MAX_EVENTS as u64 {
            return Err(too_large(log.path));
        }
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
}

/// A log is not in the order of time, so its start is no sample of the job.
fn too_large(path: &Path) -> Diagnostic {
    let message = format!("{} stands for more than the {MAX_EVENTS} events that a recording holds", path.display());
    Diagnostic::new(Code::UnreadableSource, message).on(path).help("trace a shorter run, or fewer ranks")
}

/// Passes each record of POSIX and of STDIO to `take`, with whether it is of POSIX, until `take` returns `None`.
fn for_each_counters(log: &Log, mut take: impl FnMut(&Counters, bool) -> Option<()>) -> Result<(), Diagnostic> {
    for (region, is_posix) in [(log.posix, true), (log.stdio, false)] {
        let parse = if is_posix { records::posix } else { records::stdio };
        let mut budget = 0..MAX_EVENTS;
        log.records(region, |input| {
            Ok(budget.next().is_some() && take(&parse(input, region.version)?, is_posix).is_some())
        })?;
        if budget.is_empty() {
            return Err(too_large(log.path));
        }
    }
    Ok(())
}
