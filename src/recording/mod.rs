//! What a job did to its files, whether `wlrun record` watched the job or another tool traced it.

mod builder;
mod coverage;
mod event;
mod stored;

pub use builder::Builder;
pub use coverage::{BlindSpot, Coverage, Ending};
pub use event::{Action, Advice, Channel, Event, OpenMode, Transfer};
use serde::{Deserialize, Serialize};

use crate::base::units::Nanos;

/// An index into [`Recording::files`].
pub type FileId = u32;
/// An index into [`Recording::processes`].
pub type ProcessId = u32;
/// An index into [`Recording::threads`].
pub type ThreadId = u32;

/// The most events that a recording holds. Later events are left out, and the coverage says so.
pub const MAX_EVENTS: usize = 8_000_000;

/// One job's I/O. It holds names, sizes and times, but no file content, environment or command-line arguments.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    pub tool: Tool,
    #[serde(default)]
    pub times: Times,
    pub files: Vec<File>,
    pub processes: Vec<Process>,
    pub threads: Vec<Thread>,
    pub coverage: Coverage,
    /// The events of all threads, in the order of their starts. Time 0 is the start of the job.
    #[serde(skip)]
    pub events: Vec<Event>,
}

/// The tool that watched the job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tool {
    #[default]
    Wlrun,
    /// Darshan without DXT. Each event sums up many requests, so only the totals, the request sizes and each file's first
    /// and last times are real.
    DarshanCounters,
    DarshanDxt,
    Dftracer,
    Strace,
    Fio,
}

/// What the events' times tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Times {
    #[default]
    Measured,
    /// The starts are real, but all durations are zero, so the time in a call cannot be told from the time after it.
    StartsOnly,
    /// The trace has no usable times. The starts are a nanosecond apart and tell only the order, and all durations are zero.
    OrderOnly,
}

/// A regular file or a directory. The same path on two hosts is one file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct File {
    /// The path is absolute, unless the trace does not tell the working directory.
    pub path: String,
    /// The length when the job first opened the file, if the tool saw it.
    pub size: Option<u64>,
    pub is_directory: bool,
}

/// A process, from its fork or `exec` to its exit or next `exec`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    /// Hosts are numbered from 0.
    pub host: u32,
    pub pid: u32,
    /// The process that forked this one, or that this one replaced by `exec`. A parent comes before its children.
    pub parent: Option<ProcessId>,
    /// The rank that a launcher gave to the process or to an ancestor.
    pub rank: Option<u32>,
    /// The file name of the executable, such as `python3`.
    pub program: String,
    pub start: Nanos,
    pub end: Nanos,
}

/// A thread of a process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub process: ProcessId,
    /// The main thread's `tid` equals its process's `pid`.
    pub tid: u32,
}

impl Recording {
    pub fn file(&self, file: FileId) -> &File {
        &self.files[file as usize]
    }

    pub fn process_of(&self, thread: ThreadId) -> &Process {
        &self.processes[self.threads[thread as usize].process as usize]
    }

    /// A job without a launcher has only rank 0.
    pub fn rank_of(&self, thread: ThreadId) -> u32 {
        self.process_of(thread).rank.unwrap_or(0)
    }

    pub fn is_main_thread(&self, thread: ThreadId) -> bool {
        self.threads[thread as usize].tid == self.process_of(thread).pid
    }
}
