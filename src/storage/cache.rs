//! The page cache, as far as a user without root can steer and see it.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use memmap2::MmapOptions;
use rustix::fs::{AtFlags, OFlags};

use super::Directory;
use crate::os;
pub use crate::os::Medium;

/// Only so much of a file is looked at to tell whether it is cached.
const INSPECTED_BYTES: u64 = 256 << 20;

/// Drops a file's clean pages. A file that does not exist has none.
pub fn evict(directory: &Directory, name: &str) -> io::Result<()> {
    let Some(file) = open_if_present(directory, name)? else { return Ok(()) };
    os::drop_clean_pages(&file)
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
    let status = unsafe { libc::mincore(map.as_ptr().cast_mut().cast(), len, pages.as_mut_ptr().cast()) };
    (status == 0).then(|| (pages.iter().filter(|page| *page & 1 == 1).count(), pages.len()))
}

pub fn medium(directory: &Directory) -> Medium {
    directory.descriptor().map_or(Medium::Store, os::medium)
}
