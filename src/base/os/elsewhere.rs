//! The implementation for any Unix other than Linux.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::fs::OFlags;

use super::{CachedName, Medium, MemoryEvent};
use crate::base::stamp::Stamp;

pub const CAN_MEASURE: bool = false;
pub const DIRECT: OFlags = OFlags::empty();

#[allow(unsafe_code)]
pub fn memory_bytes() -> u64 {
    // SAFETY: the call takes a number and gives one.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    pages.max(0) as u64 * rustix::param::page_size() as u64
}

pub fn minimise_timer_slack() {}

pub fn read_ahead_bytes(_folder: &std::path::Path) -> Option<u64> {
    None
}

pub fn count_next_entries(_: &File, _buffer: &mut [MaybeUninit<u8>]) -> io::Result<Option<u64>> {
    Err(ErrorKind::Unsupported.into())
}

pub fn major_faults() -> Option<u64> {
    None
}

pub fn drop_clean_pages(_: &File) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

pub fn read_uncached(file: &File, offset: u64, out: &mut [u8]) -> io::Result<usize> {
    Ok(rustix::io::pread(file, out, offset)?)
}

pub fn next_data(_: &File, from: u64) -> Option<u64> {
    Some(from)
}

pub fn sync_file_system(_: &File) -> io::Result<()> {
    rustix::fs::sync();
    Ok(())
}

pub fn allocate(_: &File, _offset: u64, _len: u64) -> io::Result<bool> {
    Ok(false)
}

pub fn direct_alignment(_: &File) -> Option<u64> {
    None
}

pub fn has_conflicting_flock(_: &std::fs::Metadata, _is_exclusive: bool) -> bool {
    false
}

pub fn first_hole(_: &File) -> Option<u64> {
    None
}

pub fn stamp_in_cache(_: impl AsFd) -> Option<Stamp> {
    None
}

pub fn stamp_on_server(path: &Path) -> Option<Stamp> {
    path.metadata().ok().as_ref().map(Stamp::of)
}

pub fn cached_name(_: impl AsFd, _: &Path) -> CachedName {
    CachedName::Unknown
}

pub fn medium(_: BorrowedFd) -> Medium {
    Medium::Uncounted
}

pub fn is_networked(_: BorrowedFd) -> bool {
    false
}

pub fn can_drop_names_of_mount(_: BorrowedFd) -> bool {
    false
}

pub fn drop_names_of_mount(_: BorrowedFd) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

pub fn drop_all_names() -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

pub struct FaultWatcher;

impl FaultWatcher {
    pub fn start() -> io::Result<Self> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn sample_faults(&self) -> io::Result<()> {
        Ok(())
    }

    pub fn wait(&self, _timeout: std::time::Duration) {}

    pub fn drain(&mut self, _events: &mut Vec<(u64, MemoryEvent)>) {}
}

#[cfg(feature = "s3")]
pub fn without_tcp_user_timeout(builder: reqwest::ClientBuilder) -> reqwest::ClientBuilder {
    builder
}
