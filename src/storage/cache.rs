//! The page cache, as far as a user without root can steer and see it.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::MmapOptions;
use rustix::fs::OFlags;

use super::Directory;
use crate::base::os;
pub use crate::base::os::Medium;

/// The most bytes of a file that are checked to tell whether it is cached.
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

/// What the kernel says of a range of a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Residency {
    /// The share of its pages that are in the page cache. A file that does not exist has none there.
    Share(f64),
    /// The file system goes round the page cache, as a FUSE mount with `direct_io` does.
    Bypassed,
    /// The kernel reports residency only to a user who owns the file or may write it.
    Unknown,
}

pub fn residency(directory: &Directory, name: &str, range: Range<u64>) -> Residency {
    let inspect = || {
        let Some(file) = open_if_present(directory, name)? else { return Ok(Residency::Share(0.0)) };
        let page = rustix::param::page_size() as u64;
        let len = file.metadata()?.len();
        let start = range.start / page * page;
        let end = range.end.min(len).min(start + INSPECTED_BYTES);
        // To hide the truth, the kernel calls every page cached, even one that lies far past the end of the file.
        if cached_share(&file, len.next_multiple_of(1 << 30) + (1 << 30), 1)? > 0.0 {
            return Ok(Residency::Unknown);
        }
        io::Result::Ok(Residency::Share(if start < end { cached_share(&file, start, end - start)? } else { 0.0 }))
    };
    match inspect() {
        Ok(residency) => residency,
        Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Residency::Bypassed,
        Err(_) => Residency::Unknown,
    }
}

fn cached_share(file: &File, offset: u64, len: u64) -> io::Result<f64> {
    let map = MmapOptions::new().offset(offset).len(len as usize).map_raw_read_only(file)?;
    let mut pages = vec![0u8; map.len().div_ceil(rustix::param::page_size())];
    // SAFETY: the range is one live mapping, and `pages` has a byte for each of its pages.
    if unsafe { libc::mincore(map.as_ptr().cast_mut().cast(), map.len(), pages.as_mut_ptr().cast()) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(pages.iter().filter(|page| *page & 1 == 1).count() as f64 / pages.len() as f64)
}

pub fn medium(directory: &Directory) -> Medium {
    directory.descriptor().map_or(Medium::Store, os::medium)
}
