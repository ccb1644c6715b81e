//! The page cache, as far as a user without root can steer and see it.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use memmap2::MmapOptions;
use rustix::fs::{Advice, AtFlags, OFlags};

use super::Directory;

/// Only so much of a file is looked at to tell whether it is cached.
const INSPECTED_BYTES: u64 = 256 << 20;

/// Drops a file's clean pages. A file that does not exist has none.
pub fn evict(directory: &Directory, name: &str) -> io::Result<()> {
    let Some(file) = open_if_present(directory, name)? else { return Ok(()) };
    Ok(rustix::fs::fadvise(&file, 0, None, Advice::DontNeed)?)
}

fn open_if_present(directory: &Directory, name: &str) -> io::Result<Option<File>> {
    match directory.open_file(name, OFlags::RDONLY) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

/// How many of a file's first pages are cached, and how many were looked at.
/// `None` where the kernel will not tell: it does so only for files that the caller may write.
pub fn residency(directory: &Directory, name: &str) -> Option<(usize, usize)> {
    let Some(file) = open_if_present(directory, name).ok()? else { return Some((0, 0)) };
    rustix::fs::accessat(directory.descriptor().ok()?, name, rustix::fs::Access::WRITE_OK, AtFlags::empty()).ok()?;
    let len = file.metadata().ok()?.len().min(INSPECTED_BYTES) as usize;
    let map = MmapOptions::new().len(len).map_raw_read_only(&file).ok()?;
    let mut pages = vec![0u8; len.div_ceil(rustix::param::page_size())];
    // SAFETY: the range is one live mapping, and `pages` has a byte for each of its pages.
    let status = unsafe { libc::mincore(map.as_ptr().cast_mut().cast(), len, pages.as_mut_ptr()) };
    (status == 0).then(|| (pages.iter().filter(|page| *page & 1 == 1).count(), pages.len()))
}

/// Where a file system keeps its bytes, as far as the kernel's I/O accounting goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    Memory,
    /// What a process fetches from it is counted.
    Counted,
    Unknown,
    /// Nothing that this host fetches or caches tells of it.
    Store,
}

impl Medium {
    /// Whether the bytes that the kernel has counted say how much came from storage.
    pub fn is_told_by(self, fetched: u64) -> bool {
        self != Self::Store && (self != Self::Unknown || fetched > 0)
    }
}

pub fn medium(directory: &Directory) -> Medium {
    const RAMFS: u32 = 0x8584_58f6;
    let counted = [libc::EXT4_SUPER_MAGIC, libc::XFS_SUPER_MAGIC, libc::BTRFS_SUPER_MAGIC, libc::F2FS_SUPER_MAGIC];
    let Ok(folder) = directory.descriptor() else { return Medium::Store };
    match rustix::fs::fstatfs(folder).map(|status| status.f_type as u32) {
        Ok(magic) if magic == libc::TMPFS_MAGIC as u32 || magic == RAMFS => Medium::Memory,
        Ok(magic) if counted.iter().any(|known| *known as u32 == magic) => Medium::Counted,
        _ => Medium::Unknown,
    }
}
