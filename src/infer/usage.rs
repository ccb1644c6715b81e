//! Counts what a job asked of its files, so that a model can be set beside it.

use std::ops::{AddAssign, Range};

use super::files::{FAULT_AROUND_BYTES, is_ignored};
use crate::recording::{Action, FileId, Recording, Transfer};

const PAGE_BYTES: u64 = 4096;
/// The kernel's read-ahead joins smaller reads that follow each other.
const MIN_UNJOINED_BYTES: f64 = 16_384.0;
/// A thread has "just read" the ends of this many runs in its latest file, each of at most this many bytes.
const MAX_RECENT_RUNS: usize = 4;
const MAX_RECENT_BYTES: u64 = 8 << 20;

/// What was asked of some files in one direction: reading or writing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub bytes: f64,
    pub opens: f64,
    /// A read that finds only the end of a file is not counted.
    pub requests: f64,
    /// A rough figure for the bytes that were used through mappings, which no call shows.
    pub mapped_bytes: f64,
    /// The part of `bytes` that the thread had just read. The page cache serves it on any storage.
    pub repeated_bytes: f64,
    /// About how many of the `requests` moved those bytes.
    pub repeated_requests: f64,
    /// About how many of the `requests` the page cache serves for that reason, or through its read-ahead.
    pub absorbed_requests: f64,
}

impl Usage {
    /// Whether calls show less of the bytes than mappings hide.
    pub fn is_mapped(&self) -> bool {
        self.mapped_bytes > self.bytes
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.opens += other.opens;
        self.requests += other.requests;
        self.mapped_bytes += other.mapped_bytes;
        self.repeated_bytes += other.repeated_bytes;
        self.repeated_requests += other.repeated_requests;
        self.absorbed_requests += other.absorbed_requests;
    }
}

/// What one thread has just read.
#[derive(Clone, Default)]
struct Recent {
    file: FileId,
    runs: Vec<Range<u64>>,
}

impl Recent {
    fn add(&mut self, read: Transfer, usage: &mut Usage) {
        if std::mem::replace(&mut self.file, read.file) != read.file {
            self.runs.clear();
        }
        let end = read.offset.saturating_add(read.bytes);
        let is_continued =
            |run: &&mut Range<u64>| (run.start..=run.end.saturating_add(PAGE_BYTES)).contains(&read.offset);
        let Some(run) = self.runs.iter_mut().find(is_continued) else {
            self.runs.truncate(MAX_RECENT_RUNS - 1);
            return self.runs.insert(0, read.offset..end);
        };
        let repeated = end.min(run.end).saturating_sub(read.offset);
        let unjoined_requests = (read.bytes - repeated) as f64 / MIN_UNJOINED_BYTES;
        usage.repeated_bytes += repeated as f64;
        usage.repeated_requests += f64::from(read.requests) * repeated as f64 / read.bytes as f64;
        usage.absorbed_requests += (f64::from(read.requests) - unjoined_requests).max(0.0);
        run.end = run.end.max(end);
        run.start = run.start.max(run.end.saturating_sub(MAX_RECENT_BYTES));
    }
}

/// The reading and the writing of each file. Both are zero for code and for the system's files.
pub fn by_file(recording: &Recording) -> Vec<[Usage; 2]> {
    let mut usages = vec![[Usage::default(); 2]; recording.files.len()];
    let mut faults = vec![0u64; recording.files.len()];
    let mut is_direct = vec![false; recording.files.len()];
    let mut recents = vec![Recent::default(); recording.threads.len()];
    for event in &recording.events {
        let Some(file) = event.action.file() else { continue };
        let [read, written] = &mut usages[file as usize];
        match event.action {
            Action::Open { mode, .. } => is_direct[file as usize] = mode.is_direct,
            Action::Read(transfer) if transfer.bytes > 0 && !is_direct[file as usize] => {
                recents[event.thread as usize].add(transfer, read);
            }
            _ => {}
        }
        match event.action {
            Action::Open { mode, .. } if mode.writes => written.opens += 1.0,
            Action::Open { .. } => read.opens += 1.0,
            Action::Read(transfer) | Action::Write(transfer) if transfer.bytes > 0 => {
                let usage = if matches!(event.action, Action::Read(_)) { read } else { written };
                usage.bytes += transfer.bytes as f64;
                usage.requests += f64::from(transfer.requests);
            }
            Action::Map { length, is_writable, .. } => {
                let usage = if is_writable && recording.file(file).size == Some(0) { written } else { read };
                usage.mapped_bytes = usage.mapped_bytes.max(length as f64);
            }
            Action::Fault { .. } => faults[file as usize] += 1,
            _ => {}
        }
    }
    let has_faults = faults.iter().any(|count| *count > 0);
    for ((file, [read, written]), faults) in recording.files.iter().zip(&mut usages).zip(faults) {
        if has_faults {
            read.mapped_bytes = read.mapped_bytes.min(faults as f64 * FAULT_AROUND_BYTES as f64);
        }
        // A database opens its files for writing even if it only reads them.
        if written.bytes + written.mapped_bytes == 0.0 {
            read.opens += std::mem::take(&mut written.opens);
        }
        if file.is_directory || is_ignored(&file.path) {
            [*read, *written] = [Usage::default(); 2];
        }
    }
    usages
}
