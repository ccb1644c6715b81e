//! The layout of a log, which the preloaded library writes and `collect` reads.
//!
//! A log is a [`Control`] block followed by chunks. Each chunk belongs to one thread, and is a [`Chunk`] header followed by
//! [`Record`]s. The job writes straight into a shared mapping, so nothing is lost when a process is killed.

use core::sync::atomic::{AtomicU32, AtomicU64};

/// The environment variable that has the start of a log's path. The host's name and [`EXTENSION`] follow it, after dots.
pub const VARIABLE: &str = "WLRUN_RECORDING";
/// The start of the library's file name.
pub const LIBRARY_PREFIX: &str = "wlrun-record-";
pub const EXTENSION: &str = "log";
/// The control block and every chunk are a multiple of this size, which is a multiple of the page size.
pub const BLOCK_BYTES: u64 = if cfg!(target_arch = "x86_64") { 8 << 10 } else { 64 << 10 };
pub const MAX_LOG_BYTES: u64 = 512 << 20;
pub const MAGIC: u64 = u64::from_le_bytes(*b"wlrunlg1");

/// The values of [`Control::state`] other than 0, which means that the job is being recorded.
pub const STOPPED: u32 = 1;
pub const FULL: u32 = 2;

/// The values of [`Control::faults`] other than 0, which means that page faults are sampled or that no recorder could.
/// Sampling slows every page fault, so the recorder starts it only when the job maps a file.
pub const FAULTS_UNSAMPLED: u32 = 1;
pub const FAULTS_WANTED: u32 = 2;
/// The job has stopped waiting for the recorder.
pub const FAULTS_OVERDUE: u32 = 3;

#[repr(C)]
pub struct Control {
    /// The bytes that chunks have taken.
    pub used: AtomicU64,
    pub state: AtomicU32,
    /// The events of signal handlers that interrupted the library.
    pub dropped: AtomicU32,
    /// The Unix time in nanoseconds at which the host's monotonic clock read zero.
    pub clock_origin: AtomicU64,
    pub faults: AtomicU32,
}

/// All fields are 64-bit words, so that a reader needs no `unsafe`. Times are nanoseconds on the monotonic clock.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Chunk {
    pub magic: u64,
    pub size: u64,
    /// The bytes in use, with this header.
    pub used: u64,
    pub pid: u64,
    pub tid: u64,
    /// Together with `pid`, this time tells a process from the one that it replaced by `exec`.
    pub process_start: u64,
    /// The bytes that the thread read and wrote on descriptors of any kind, while it had this chunk.
    pub bytes_seen: u64,
    pub network_bytes: u64,
    /// The other fields are the writing thread's notes.
    pub is_busy: u64,
    /// Where the last record that may be merged with the next one starts, or 0.
    pub mergeable: u64,
    pub last_cpu_sample: u64,
}

/// An event. `text_bytes` of text follow it, padded to a multiple of 8 bytes.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Record {
    pub kind: u16,
    pub text_bytes: u16,
    pub number: u32,
    pub start: u64,
    pub end: u64,
    /// A hash of the device and the inode, which the latest `NAME` or `OPEN` with the same key has named.
    pub key: u64,
    pub offset: u64,
    pub bytes: u64,
}

/// The kinds of record, with the fields that each one uses besides its times.
pub mod kind {
    /// The text is the program, `key` the parent's pid, and `number` the rank plus 1, or 0.
    pub const PROCESS: u16 = 1;
    /// The text is the path of `key`, and `bytes` is the file's size.
    pub const NAME: u16 = 2;
    /// It is like `NAME`, and `number` has the flags.
    pub const OPEN: u16 = 3;
    pub const CLOSE: u16 = 4;
    /// `number` is the size of the request.
    pub const READ: u16 = 5;
    pub const WRITE: u16 = 6;
    pub const SYNC: u16 = 7;
    /// The text is the path, and `number` is 1 if it exists.
    pub const LOOKUP: u16 = 8;
    pub const LIST: u16 = 9;
    /// The text is the two paths, with a zero byte between them.
    pub const RENAME: u16 = 10;
    pub const REMOVE: u16 = 11;
    pub const MAKE_DIRECTORY: u16 = 12;
    /// The text is the path without symbolic links, and `number` is 1 if stores reach the file.
    pub const MAP: u16 = 13;
    /// `number` is the advice. The file is `key`, or the one that is mapped at the address `offset` if `key` is 0.
    pub const ADVISE: u16 = 14;
    /// `number` counts the calls, and `bytes` is the time inside them.
    pub const WAIT_ON_DESCRIPTORS: u16 = 15;
    pub const WAIT_ON_SEMAPHORE: u16 = 16;
    pub const WAIT_ON_CONDITION: u16 = 17;
    pub const WAKE: u16 = 18;
    /// `key` is the pipe, or 0 for a local socket.
    pub const SEND: u16 = 19;
    pub const RECEIVE: u16 = 20;
    pub const SHARE_MEMORY: u16 = 21;
    /// `bytes` is the thread's CPU time.
    pub const CPU_TIME: u16 = 22;
    pub const ASYNC_IO: u16 = 23;
    /// The text is a program that the process `key` is about to become, and `number` is 1 if that failed.
    pub const EXEC: u16 = 24;
    /// The process has mapped `key` at the address `offset`, for `bytes`.
    pub const ADDRESS: u16 = 25;
    /// The process has set up an io_uring, and will log `ASYNC_IO` if it submits anything but changes to an epoll set.
    pub const WATCHED_RING: u16 = 26;
}
