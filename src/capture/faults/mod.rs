//! Records the page faults on mapped files, which no library call shows.

mod mappings;
mod merge;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use mappings::Mappings;
pub use merge::add_faults;
use serde::{Deserialize, Serialize};

use crate::base::clock::monotonic_time;
use crate::base::host;
use crate::base::os::{FaultWatcher, MemoryEvent};

const EXTENSION: &str = "faults";

/// An entry of a file of faults, in postcard's encoding. The first entry names the host.
#[derive(Serialize, Deserialize)]
enum Entry {
    Host(String),
    /// The kernel refused to report faults, for this reason.
    Refused(String),
    /// Paths are numbered from 0 as they appear.
    Path(String),
    /// The time is in nanoseconds since the Unix epoch.
    Fault {
        time: u64,
        pid: u32,
        tid: u32,
        path: u32,
        offset: u64,
    },
    Lost(u64),
    /// The process mapped an io_uring. liburing makes its system calls itself, so the preloaded library does not see them.
    Ring {
        time: u64,
        pid: u32,
    },
}

/// Writes the faults of the programs that the calling thread starts from now on.
pub struct FaultLog {
    file: File,
    watcher: Option<FaultWatcher>,
    is_sampling: bool,
    /// The job maps the recorder's logs too.
    logs: String,
    /// The Unix time at which the monotonic clock read zero.
    clock_origin: u64,
    /// Events that wait until all CPUs have reported up to their time.
    pending: Vec<(u64, MemoryEvent)>,
    mappings: Mappings,
    paths: HashMap<Rc<str>, u32>,
    pub faults: usize,
}

impl FaultLog {
    /// `logs` has no symbolic links in its path, and no other recorder has the same `rank`.
    pub fn start(logs: &Path, rank: u32) -> io::Result<Self> {
        let mut file = File::create_new(logs.join(format!("rank-{rank}.{EXTENSION}")))?;
        let mut entries = vec![Entry::Host(host::identity().0)];
        let watcher = FaultWatcher::start().inspect_err(|error| entries.push(Entry::Refused(why_refused(error)))).ok();
        write(&mut file, &entries)?;
        let unix_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        Ok(Self {
            file,
            watcher,
            is_sampling: false,
            logs: format!("{}/", logs.display()),
            clock_origin: unix_time.saturating_sub(monotonic_time().get()),
            pending: Vec::new(),
            mappings: Mappings::default(),
            paths: HashMap::new(),
            faults: 0,
        })
    }

    pub fn can_start_sampling(&self) -> bool {
        self.watcher.is_some() && !self.is_sampling
    }

    pub fn start_sampling(&mut self) {
        self.is_sampling = true;
        if let Some(Err(error)) = self.watcher.as_ref().map(FaultWatcher::sample_faults) {
            _ = write(&mut self.file, &[Entry::Refused(why_refused(&error))]);
        }
    }

    /// Whether the job has mapped what may be data. A program that maps files without the C library shows only in this way.
    pub fn has_large_mapping(&self) -> bool {
        self.mappings.has_large_file()
    }

    /// Waits for at most `timeout`, and writes the faults that have happened.
    pub fn update(&mut self, timeout: Duration) -> io::Result<()> {
        let Some(watcher) = &mut self.watcher else {
            std::thread::sleep(timeout);
            return Ok(());
        };
        watcher.wait(timeout);
        let complete_until = monotonic_time().get();
        watcher.drain(&mut self.pending);
        self.pending.sort_by_key(|(time, _)| *time);
        let complete = self.pending.partition_point(|(time, _)| *time < complete_until);
        let mut entries = Vec::new();
        for (time, event) in self.pending.drain(..complete) {
            match event {
                MemoryEvent::Fault { pid, tid, address } => {
                    let Some((path, offset)) = self.mappings.find(pid, address) else { continue };
                    let next_number = self.paths.len() as u32;
                    let path = *self.paths.entry(path.clone()).or_insert_with(|| {
                        entries.push(Entry::Path(path.to_string()));
                        next_number
                    });
                    entries.push(Entry::Fault { time: self.clock_origin + time, pid, tid, path, offset });
                    self.faults += 1;
                }
                MemoryEvent::Map { pid, address, length, offset, is_code, path } => {
                    // A ring has several mappings, and the first has the offset 0.
                    if path.ends_with("[io_uring]") && offset == 0 {
                        entries.push(Entry::Ring { time: self.clock_origin + time, pid });
                    }
                    let path = if path.starts_with(&self.logs) { "" } else { &path };
                    self.mappings.map(pid, address, length, offset, path, is_code);
                }
                MemoryEvent::Fork { pid, parent } => self.mappings.fork(parent, pid),
                MemoryEvent::Clear { pid } => self.mappings.clear(pid),
                MemoryEvent::Lost { events } => entries.push(Entry::Lost(events)),
            }
        }
        write(&mut self.file, &entries)
    }
}

fn write(file: &mut File, entries: &[Entry]) -> io::Result<()> {
    let bytes = entries.iter().try_fold(Vec::new(), |bytes, entry| postcard::to_extend(entry, bytes));
    file.write_all(&bytes.map_err(io::Error::other)?)
}

fn why_refused(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "perf events are forbidden; they need `kernel.perf_event_paranoid` at 2 or less, and a container that allows \
             `perf_event_open`"
                .into()
        }
        _ => format!("perf events are not available: {error}"),
    }
}
