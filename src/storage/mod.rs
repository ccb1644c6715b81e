//! The back ends, which take I/O requests and return completions. Nothing here knows what the bytes mean.

mod buffer;
mod bus_error;
pub mod cache;
mod calls;
mod copy;
mod cuda;
mod cuda_errors;
mod directory;
mod file;
mod file_lease;
mod file_lock;
mod first_opens;
pub mod gpu;
mod handle;
mod journal;
mod kept_files;
mod layer;
mod listing;
mod location;
mod mapped;
pub mod modelled;
pub mod mounts;
pub mod mpiio;
mod node;
mod null;
pub mod remote;
#[cfg(test)]
pub mod scripted;
mod source;
mod threads;
pub mod tier;
#[cfg(target_os = "linux")]
mod uring;

pub use buffer::Buffer;
pub use copy::CopyFrom;
pub use cuda::close_cufile;
pub use directory::Directory;
pub use file::{Access, close};
pub use file_lease::FileLease;
pub use file_lock::FileLock;
pub use first_opens::{FirstOpens, Observed, OpenedFiles};
pub use journal::{Journal, Sightings};
pub use kept_files::KeptFile;
pub use layer::Layer;
pub use listing::Page;
pub use location::Location;
pub use node::Node;
pub use source::Source;

use std::io;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

/// Identifies a request and its worker. Each worker has at most one open file, to which its requests apply.
#[derive(Clone, Copy, Debug)]
pub struct Tag {
    pub worker: u32,
    pub ticket: u32,
}

pub enum Request<'a> {
    /// Completes with the file's length if `measure` is set.
    Open {
        name: &'a str,
        measure: bool,
        /// The final size of an uploaded object, or the size of a file that a simulation maps, if it is known.
        len: Option<u64>,
        /// Whether a back end that maps files maps this file, rather than read it with system calls.
        maps: bool,
    },
    Transfer(Transfer),
    Sync {
        /// Whether to call `fdatasync` instead of `fsync`.
        is_data_only: bool,
    },
    Close {
        /// Whether a deadline may have stopped its writes early.
        is_cut: bool,
    },
    /// Asks for the next entries of the open folder, and completes with a [`Page`]. Only [`Method::Threads`] opens folders.
    List {
        /// The answer that a simulation gives.
        expected: Page,
    },
    /// `Stat` and the requests after it need no open file.
    Stat {
        name: &'a str,
    },
    Delete {
        name: &'a str,
        is_folder: bool,
    },
    Mkdir {
        name: &'a str,
    },
    Rename {
        name: &'a str,
        new_name: &'a str,
    },
}

/// A read into, or a write from, `buffer[at..at + len]`. The backend's [`Access`] decides which.
pub struct Transfer {
    pub offset: u64,
    pub buffer: Buffer,
    pub at: usize,
    pub len: usize,
    /// Whether the transfer moves data, as opposed to a footer or an index.
    pub is_data: bool,
}

impl Transfer {
    fn bytes(&mut self) -> &mut [u8] {
        &mut self.buffer[self.at..][..self.len]
    }
}

pub struct Completion {
    pub tag: Tag,
    /// For a transfer, the bytes moved, which may be fewer than were asked for. For the close of an upload, the
    /// bytes that were written to it and never sent.
    pub result: io::Result<u64>,
    pub buffer: Option<Buffer>,
}

/// One thread's interface to storage.
pub trait Backend {
    /// A backend that blocks returns the completion at once.
    fn submit(&mut self, tag: Tag, request: Request) -> Option<Completion>;

    /// Hands a worker its current file to keep, and leaves the worker without a current file. This makes no system
    /// call. It returns `None` if the file cannot be kept, as an upload cannot.
    fn put_aside(&mut self, worker: u32) -> Option<KeptFile>;

    /// Makes a kept file a worker's current file. Another thread's back end may have opened the file.
    fn take_up(&mut self, worker: u32, file: KeptFile);

    /// Starts to fetch a range of a worker's current file, if the file is mapped. This is `MADV_WILLNEED`, which is only
    /// a hint, and so has no completion. The range is cut at the end of the file.
    fn will_need(&mut self, _worker: u32, _offset: u64, _len: u64) {}

    /// Takes what has completed, without waiting.
    fn reap(&mut self, _done: &mut Vec<Completion>) {}

    /// Starts what was submitted, without waiting.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Starts what was submitted, and returns on a completion, a wake-up or the timeout.
    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        park(timeout);
        Ok(())
    }

    /// Ends a `wait` from another thread.
    fn waker(&self) -> Waker {
        unparker()
    }
}

pub fn park(timeout: Option<Duration>) {
    timeout.map_or_else(thread::park, thread::park_timeout);
}

/// Ends a [`park`] of the calling thread.
pub fn unparker() -> Waker {
    struct Unparker(Thread);
    impl Wake for Unparker {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    Arc::new(Unparker(thread::current())).into()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Uring,
    /// Blocking calls, on `helpers` helper threads, or on the caller's thread if that is 0.
    Threads {
        helpers: usize,
    },
    Mmap,
    /// Tasks that talk to a store.
    Async {
        /// Whether reads may run on the event loop's thread. That thread must then have no other work, and need no timer
        /// that is finer than a millisecond.
        reads_locally: bool,
    },
    Null,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Uring => "uring",
            Self::Threads { .. } => "threads",
            Self::Mmap => "mmap",
            Self::Async { .. } => "async",
            Self::Null => "null",
        }
    }

    /// Call this on the thread that will use the backend. The accesses are assigned to the workers round-robin.
    pub fn start(self, accesses: Vec<Access>, workers: usize, depth: usize) -> io::Result<Box<dyn Backend>> {
        Ok(match self {
            #[cfg(target_os = "linux")]
            Self::Uring => Box::new(uring::Uring::new(accesses, workers, depth)?),
            #[cfg(not(target_os = "linux"))]
            Self::Uring => return Err(io::Error::other(format!("no ring of depth {depth} exists here"))),
            Self::Threads { helpers } if accesses.iter().any(|access| access.lists_folders) => {
                Box::new(listing::Lister::new(accesses, workers, helpers)?)
            }
            Self::Threads { helpers } => Box::new(threads::Threads::new(accesses, workers, helpers)?),
            Self::Async { reads_locally } => Box::new(remote::Remote::new(accesses, workers, reads_locally)?),
            Self::Null => Box::new(null::Null(threads::Threads::new(accesses, workers, 0)?)),
            Self::Mmap => Box::new(mapped::Mapped::new(accesses, workers)),
        })
    }
}

#[cfg(target_os = "linux")]
pub use uring::probe as probe_uring;

#[cfg(not(target_os = "linux"))]
pub fn probe_uring() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
