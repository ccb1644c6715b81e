//! The calls that only Linux has. Elsewhere wlrun plans, lints, formats and simulates, and measures nothing.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod system;

#[cfg(target_os = "linux")]
mod linux_faults;
#[cfg(target_os = "linux")]
mod linux_names;

#[cfg(target_os = "linux")]
pub use linux_faults::FaultWatcher;
#[cfg(target_os = "linux")]
pub use linux_names::*;
pub use system::*;

/// An `O_DIRECT` alignment that every device and file system accepts, for where none is reported. Lustre needs whole
/// pages, which have 64 KiB on some Arm and POWER machines.
pub fn safe_alignment() -> u64 {
    const LARGEST_SECTOR: u64 = 4096;
    LARGEST_SECTOR.max(rustix::param::page_size() as u64)
}

/// What the kernel's name cache knows of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CachedName {
    Found(super::stamp::Stamp),
    /// The cache knows that nothing has this name.
    Missing,
    /// Only the storage could say.
    Uncached,
    /// The kernel cannot be asked. Linux can from 5.12 on.
    Unknown,
}

/// What the kernel tells of a watched process's memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MemoryEvent {
    Fault {
        pid: u32,
        tid: u32,
        address: u64,
    },
    /// A new mapping replaces whatever had its addresses. Memory without a file has a path such as `//anon` or `[heap]`.
    Map {
        pid: u32,
        address: u64,
        length: u64,
        offset: u64,
        is_code: bool,
        path: String,
    },
    Fork {
        pid: u32,
        parent: u32,
    },
    /// The process has lost all its mappings, by `exec` or by ending.
    Clear {
        pid: u32,
    },
    /// The kernel had no room for these events.
    Lost {
        events: u64,
    },
}

/// The kinds of file system, by what the kernel can tell of their caches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    /// tmpfs and ramfs.
    Memory,
    /// A local file system. The kernel counts what each process fetches from its block devices.
    Counted,
    /// NFS, Lustre, overlayfs and others that use the page cache, but whose fetches may go uncounted.
    Uncounted,
    /// The program behind a FUSE mount may have a cache that nobody else can empty or see.
    Fuse,
    /// ZFS and GPFS keep file data in their own caches, and not in the page cache. On ZFS before 2.3, even direct I/O
    /// goes through that cache.
    Zfs,
    Gpfs,
    /// An object store or HDFS.
    Store,
}

impl Medium {
    /// Whether dropping a file's pages from the page cache removes the file from all of this host's caches.
    pub fn can_evict(self) -> bool {
        !matches!(self, Self::Fuse | Self::Zfs | Self::Gpfs)
    }
}

#[cfg(all(test, target_os = "linux"))]
#[allow(dead_code, reason = "tests build it on Linux so that it keeps compiling")]
mod elsewhere;
