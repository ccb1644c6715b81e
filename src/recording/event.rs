//! One call or page fault of a recorded job.

use serde::{Deserialize, Serialize};

use super::{FileId, ThreadId};
use crate::base::units::Nanos;

/// Something that one thread did. Calls that failed are left out, except for lookups of names that do not exist.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub start: Nanos,
    /// The duration is zero if the tool does not tell it, as for a page fault.
    pub duration: Nanos,
    pub thread: ThreadId,
    pub action: Action,
}

impl Event {
    pub fn end(&self) -> Nanos {
        self.start.saturating_add(self.duration)
    }
}

/// What an event did. Stored recordings number the variants, so add a new variant only at the end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Open {
        file: FileId,
        mode: OpenMode,
    },
    Close {
        file: FileId,
    },
    /// A read as the kernel got it. For stdio, that is the read that fills the stream's buffer.
    Read(Transfer),
    Write(Transfer),
    Sync {
        file: FileId,
    },
    /// A `stat` or `access` of a name, or an open of a name that does not exist. `fstat` is not recorded.
    Lookup {
        file: FileId,
        exists: bool,
    },
    /// A directory was listed.
    List {
        directory: FileId,
    },
    Rename {
        from: FileId,
        to: FileId,
    },
    Remove {
        file: FileId,
    },
    MakeDirectory {
        directory: FileId,
    },
    Map {
        file: FileId,
        offset: u64,
        length: u64,
        is_writable: bool,
    },
    /// `madvise` on a mapping of the file, or `posix_fadvise`.
    Advise {
        file: FileId,
        advice: Advice,
    },
    /// A page fault at this byte of a mapped file. The kernel maps the neighbouring pages too, so most touches cause no fault.
    Fault {
        file: FileId,
        offset: u64,
    },
    /// The thread made `calls` calls that wait for another thread or process, less than a millisecond apart. The event
    /// lasts from the first call's start to the last call's end, and the thread spent `blocked` inside the calls.
    Wait {
        on: Channel,
        calls: u32,
        blocked: Nanos,
    },
    /// The thread woke another thread of its process, once or several times less than a millisecond apart.
    Wake {
        calls: u32,
    },
    /// The thread wrote to a pipe or a local socket. Both ends of a pipe have the same number in `pipe`; a socket has 0.
    Send {
        pipe: u32,
        bytes: u32,
    },
    /// The thread read from a pipe or a local socket, and may have waited for the bytes.
    Receive {
        pipe: u32,
        bytes: u32,
    },
    /// The thread gave a file in shared memory this size, as a PyTorch worker does for each tensor of a batch.
    ShareMemory {
        bytes: u64,
    },
    /// The CPU time that the thread has used since it started. It is sampled beside other events.
    CpuTime {
        used: Nanos,
    },
    /// The job itself marked this time as one step's compute, as DLIO does under DFTracer.
    Step,
}

/// One read or write, or several of the same size, each starting where the one before it ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    pub file: FileId,
    pub offset: u64,
    /// The bytes that all the requests moved. A read at the end of a file moves none.
    pub bytes: u64,
    /// The bytes that each request asked for, up to `u32::MAX`.
    pub request_size: u32,
    /// The count is 1, unless the tool keeps only totals.
    pub requests: u32,
}

/// The flags of an open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenMode {
    pub reads: bool,
    pub writes: bool,
    /// `O_CREAT` or `O_TRUNC`.
    pub creates: bool,
    /// `O_DIRECT`.
    pub is_direct: bool,
    /// `O_SYNC` or `O_DSYNC`.
    pub is_sync: bool,
}

/// What a job told the kernel about its use of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Advice {
    Normal,
    Random,
    Sequential,
    WillNeed,
    DontNeed,
}

/// What a thread waited on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Channel {
    /// `poll`, `select` or `epoll_wait`.
    Descriptors,
    /// A semaphore, on which Python builds its locks, queues and futures.
    Semaphore,
    /// A condition variable or a futex. Python's global interpreter lock is a condition variable.
    Condition,
}

impl Action {
    /// The file or directory that the action is about. For a rename, that is the new name.
    pub fn file(&self) -> Option<FileId> {
        match *self {
            Self::Read(transfer) | Self::Write(transfer) => Some(transfer.file),
            Self::Open { file, .. }
            | Self::Close { file }
            | Self::Sync { file }
            | Self::Lookup { file, .. }
            | Self::List { directory: file }
            | Self::Rename { to: file, .. }
            | Self::Remove { file }
            | Self::MakeDirectory { directory: file }
            | Self::Map { file, .. }
            | Self::Advise { file, .. }
            | Self::Fault { file, .. } => Some(file),
            Self::Wait { .. }
            | Self::Wake { .. }
            | Self::Send { .. }
            | Self::Receive { .. }
            | Self::ShareMemory { .. }
            | Self::CpuTime { .. }
            | Self::Step => None,
        }
    }
}
