//! The kernel's caches of pages and of names, as far as a process can steer and see them.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

use rustix::fs::OFlags;
use rustix::mm;

use super::Directory;
pub use crate::base::os::Medium;
use crate::base::os::{self, CachedName};

/// The most bytes of a file that are checked to tell whether it is cached.
const INSPECTED_BYTES: u64 = 256 << 20;
/// A file is checked for holes if more than this share of its length has no blocks.
const MAX_UNSTORED: f64 = 0.1;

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
    match open_if_present(directory, name) {
        Ok(Some(file)) => residency_of_file(&file, range),
        Ok(None) => Residency::Share(0.0),
        Err(_) => Residency::Unknown,
    }
}

pub(super) fn residency_of_file(file: &File, range: Range<u64>) -> Residency {
    let inspect = || {
        let page = rustix::param::page_size() as u64;
        let len = file.metadata()?.len();
        let start = range.start / page * page;
        let end = range.end.min(len).min(start + INSPECTED_BYTES);
        // To hide the truth, the kernel calls every page cached, even one that lies far past the end of the file.
        if cached_share(file, len.next_multiple_of(1 << 30) + (1 << 30), 1)? > 0.0 {
            return Ok(Residency::Unknown);
        }
        io::Result::Ok(Residency::Share(if start < end { cached_share(file, start, end - start)? } else { 0.0 }))
    };
    match inspect() {
        Ok(residency) => residency,
        Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Residency::Bypassed,
        Err(_) => Residency::Unknown,
    }
}

/// `offset` is a multiple of the page size. The mapping skips libc, so that no tracer takes it for a read.
fn cached_share(file: &File, offset: u64, len: u64) -> io::Result<f64> {
    let len = len as usize;
    let mut pages = vec![0u8; len.div_ceil(rustix::param::page_size())];
    // SAFETY: the kernel chooses the address, nothing reads the mapping, and `pages` has a byte for each of its pages.
    unsafe {
        let map = mm::mmap(std::ptr::null_mut(), len, mm::ProtFlags::READ, mm::MapFlags::SHARED, file, offset)?;
        let outcome = if libc::mincore(map, len, pages.as_mut_ptr().cast()) == 0 {
            Ok(())
        } else {
            Err(io::Error::last_os_error())
        };
        mm::munmap(map, len)?;
        outcome?;
    }
    Ok(pages.iter().filter(|page| *page & 1 == 1).count() as f64 / pages.len() as f64)
}

pub fn medium(directory: &Directory) -> Medium {
    directory.descriptor().map_or(Medium::Store, os::medium)
}

/// Whether a file may have holes. A compressed file has few blocks too.
pub fn has_few_blocks(status: &std::fs::Metadata) -> bool {
    (status.blocks() as f64 * 512.0) < (1.0 - MAX_UNSTORED) * status.len() as f64
}

/// Whether a file has holes, which read as zeros at the speed of memory.
pub fn is_sparse(file: &File) -> bool {
    let has_hole = |len: u64| os::first_hole(file).is_some_and(|hole| hole < len);
    file.metadata().is_ok_and(|status| has_few_blocks(&status) && has_hole(status.len()))
}

/// Whether the kernel has a file's name cached. It is `None` if the kernel will not say.
pub fn is_name_cached(directory: &Directory, name: &str) -> Option<bool> {
    match directory.cached_name(name) {
        CachedName::Found(_) | CachedName::Missing => Some(true),
        CachedName::Uncached => Some(false),
        CachedName::Unknown => None,
    }
}

pub fn can_drop_names_of_mount(directory: &Directory) -> bool {
    directory.descriptor().is_ok_and(os::can_drop_names_of_mount)
}

/// Drops the cached names of the directory's file system, and of no other.
pub fn drop_names_of_mount(directory: &Directory) -> io::Result<()> {
    os::drop_names_of_mount(directory.descriptor()?)
}
