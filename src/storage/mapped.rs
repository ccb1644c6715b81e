//! `io = mmap`: a request is a copy out of, or into, a mapping of the file.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};
use rustix::io::Errno;

use super::bus_error::survive;
use super::file::{Access, close, len_if, not_open};
use super::kept_files::{KeptFile, OpenFile, restore};
use super::{Backend, Completion, Request, Tag, Transfer};
use crate::base::os;

/// A file that is being written is mapped this far at least, so that it is seldom mapped again.
const MIN_WRITE_MAPPING: u64 = 1 << 30;

pub struct Mapped {
    /// The access of each member of a group. Worker `n` works for member `n` modulo their number.
    accesses: Vec<Access>,
    files: Vec<Option<Arc<Mapping>>>,
}

/// The workers of a rank may share a mapping that they only read.
struct Mapping {
    file: File,
    /// This is `None` for a header that the format's library reads with system calls.
    map: Option<MmapRaw>,
    /// The end of the furthest read.
    reached: AtomicU64,
}

impl Mapped {
    pub fn new(accesses: Vec<Access>, workers: usize) -> Self {
        Self { accesses, files: (0..workers).map(|_| None).collect() }
    }
}

impl Mapping {
    /// Also returns the length of a file that is mapped to be read.
    fn open(access: &Access, name: &str, maps: bool) -> io::Result<(Self, u64)> {
        let file = access.open(name)?;
        let len = len_if(maps && !access.writes, &file)?;
        let map = if access.writes {
            Some(MmapOptions::new().len(MIN_WRITE_MAPPING as usize).map_raw(&file)?)
        } else {
            maps.then(|| MmapOptions::new().len(len as usize).map_raw_read_only(&file)).transpose()?
        };
        Ok((Self { file, map, reached: AtomicU64::new(0) }, len))
    }

    fn read(&self, offset: usize, out: &mut [u8]) -> io::Result<u64> {
        let Some(map) = &self.map else { return Ok(self.file.read_at(out, offset as u64)? as u64) };
        let len = out.len().min(map.len().saturating_sub(offset));
        let from = map.as_ptr().wrapping_add(offset);
        let range = from as usize..from as usize + len;
        let end = (offset + len) as u64;
        // SAFETY: the range lies in the mapping, and a failed read ends the phase.
        if len > 0 && !unsafe { survive(range, || copy_in_order(from, &mut out[..len])) } {
            let is_cut = len_if(true, &self.file)? < end;
            return if is_cut { Ok(0) } else { Err(Errno::IO.into()) };
        }
        if len > 0 && end > self.reached.load(Relaxed) {
            self.reached.fetch_max(end, Relaxed);
        }
        Ok(len as u64)
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<u64> {
        let len = bytes.len() as u64;
        // Allocating first reports a full disk as such. A page fault could not say why it failed.
        if !os::allocate(&self.file, offset, len)? {
            // Unlike setting the length, this cannot cut off what another worker wrote.
            self.file.write_all_at(&bytes[bytes.len() - 1..], offset + len - 1)?;
        }
        let map = self.map.as_mut().ok_or_else(not_open)?;
        if offset + len > map.len() as u64 {
            *map = MmapOptions::new().len((offset + len).next_power_of_two() as usize).map_raw(&self.file)?;
        }
        let to = map.as_mut_ptr().wrapping_add(offset as usize);
        let range = to as usize..to as usize + bytes.len();
        // SAFETY: the range lies in this worker's own mapping.
        match unsafe { survive(range, || to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())) } {
            true => Ok(len),
            false => Err(io::Error::other("it was cut short while it was mapped, or its storage failed or is full")),
        }
    }

    /// Fails if the file was truncated. Reads can miss that, since the rest of the last page reads as zeros without a
    /// fault.
    fn check_len(&self) -> io::Result<()> {
        let reached = self.reached.load(Relaxed);
        if reached > 0 && len_if(true, &self.file)? < reached {
            return Err(io::Error::other("it was cut short while it was mapped"));
        }
        Ok(())
    }

    fn close(self: Arc<Self>) -> io::Result<u64> {
        self.check_len()?;
        Arc::into_inner(self).map_or(Ok(0), |mapping| close(mapping.file))
    }

    fn transfer(self: &mut Arc<Self>, transfer: &mut Transfer, writes: bool) -> io::Result<u64> {
        let offset = transfer.offset;
        if !writes {
            return self.read(offset as usize, transfer.bytes());
        }
        Arc::get_mut(self).expect("no writer shares its mapping").write(offset, transfer.bytes())
    }
}

/// Copies out of a mapping so that the page faults come in ascending order. On some CPUs, `memcpy` copies a long range
/// backwards if both ranges are aligned alike, which would defeat the kernel's read-ahead.
///
/// # Safety
///
/// `from` must point to `out.len()` mapped bytes.
unsafe fn copy_in_order(from: *const u8, out: &mut [u8]) {
    const PAGE: usize = 4096;
    const MAX_UNORDERED_BYTES: usize = 64 << 10;
    if out.len() > MAX_UNORDERED_BYTES {
        // SAFETY: each offset lies in the range.
        (0..out.len()).step_by(PAGE).for_each(|offset| _ = unsafe { from.add(offset).read_volatile() });
    }
    // SAFETY: the caller vouches for `from`, and `out` is no part of a mapped file.
    unsafe { out.as_mut_ptr().copy_from_nonoverlapping(from, out.len()) }
}

impl OpenFile for Mapping {
    fn end_epoch(&self, unmaps_pages: bool) -> io::Result<()> {
        self.check_len()?;
        match &self.map {
            // SAFETY: the mapping is a shared one of a file, so its pages come back unchanged when they are next read.
            Some(map) if unmaps_pages => unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) },
            _ => Ok(()),
        }
    }
}

impl Backend for Mapped {
    fn put_aside(&mut self, worker: u32) -> Option<KeptFile> {
        Some(self.files[worker as usize].take()?)
    }

    fn take_up(&mut self, worker: u32, file: KeptFile) {
        self.files[worker as usize] = Some(restore(file));
    }

    fn will_need(&mut self, worker: u32, offset: u64, len: u64) {
        let Some(map) = self.files[worker as usize].as_ref().and_then(|mapping| mapping.map.as_ref()) else { return };
        let len = len.min((map.len() as u64).saturating_sub(offset));
        if len > 0 {
            // If the kernel refuses the hint, the page faults fetch the range.
            _ = map.advise_range(Advice::WillNeed, offset as usize, len as usize);
        }
    }

    fn submit(&mut self, tag: Tag, request: Request) -> Option<Completion> {
        let access = &self.accesses[tag.worker as usize % self.accesses.len()];
        let (slot, mut buffer) = (&mut self.files[tag.worker as usize], None);
        let result = match (request, &mut *slot) {
            (Request::Open { name, maps, .. }, _) => Mapping::open(access, name, maps).map(|(mapping, len)| {
                *slot = Some(Arc::new(mapping));
                len
            }),
            (Request::Stat { name }, _) => access.directory.stat(name),
            (Request::Delete { name, is_folder }, _) => access.directory.delete(name, is_folder),
            (Request::Mkdir { name }, _) => access.directory.mkdir(name).map(|()| 0),
            (Request::Rename { name, new_name }, _) => access.directory.rename(name, new_name).map(|()| 0),
            (Request::List { .. }, _) => Err(io::ErrorKind::Unsupported.into()),
            (_, None) => Err(not_open()),
            (Request::Transfer(mut transfer), Some(mapping)) => {
                let moved = mapping.transfer(&mut transfer, access.writes);
                buffer = Some(transfer.buffer);
                moved
            }
            // On Linux this also writes back the pages that were changed through the mapping.
            (Request::Sync { is_data_only: true }, Some(mapping)) => mapping.file.sync_data().map(|()| 0),
            (Request::Sync { .. }, Some(mapping)) => mapping.file.sync_all().map(|()| 0),
            (Request::Close { .. }, Some(_)) => slot.take().map_or(Ok(0), Mapping::close),
        };
        Some(Completion { tag, result, buffer })
    }
}
