//! `io = mmap`: a request is a copy out of, or into, a mapping of the file.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use memmap2::{MmapOptions, MmapRaw};
use rustix::io::Errno;

use super::bus_error::survive;
use super::file::{Access, close, len_if, not_open};
use super::kept_files::{KeptFiles, ObjectId, Switch};
use super::{Backend, Completion, Request, Tag, Transfer};
use crate::base::os;

/// A file that is being written is mapped this far at least, so that it is seldom mapped again.
const MIN_WRITE_MAPPING: u64 = 1 << 30;

pub struct Mapped {
    /// The access of each member of a group. Worker `n` works for member `n` modulo their number.
    accesses: Vec<Access>,
    files: Vec<Option<Mapping>>,
    kept: KeptFiles<Mapping>,
}

struct Mapping {
    file: File,
    map: MmapRaw,
    /// The end of the furthest read.
    reached: u64,
}

impl Mapped {
    pub fn new(accesses: Vec<Access>, workers: usize) -> Self {
        Self { accesses, files: (0..workers).map(|_| None).collect(), kept: KeptFiles::default() }
    }
}

impl Mapping {
    fn open(access: &Access, name: &str) -> io::Result<Self> {
        let file = access.open(name)?;
        let map = if access.writes {
            MmapOptions::new().len(MIN_WRITE_MAPPING as usize).map_raw(&file)?
        } else {
            MmapOptions::new().len(len_if(true, &file)? as usize).map_raw_read_only(&file)?
        };
        Ok(Self { file, map, reached: 0 })
    }

    fn read(&mut self, offset: usize, out: &mut [u8]) -> io::Result<u64> {
        let len = out.len().min(self.map.len().saturating_sub(offset));
        let from = self.map.as_ptr().wrapping_add(offset);
        let range = from as usize..from as usize + len;
        // SAFETY: the range lies in this worker's own mapping.
        if len > 0 && !unsafe { survive(range, || out.as_mut_ptr().copy_from_nonoverlapping(from, len)) } {
            let is_cut = len_if(true, &self.file)? < (offset + len) as u64;
            return if is_cut { Ok(0) } else { Err(Errno::IO.into()) };
        }
        self.reached = self.reached.max(if len > 0 { (offset + len) as u64 } else { 0 });
        Ok(len as u64)
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<u64> {
        let len = bytes.len() as u64;
        // Allocating first reports a full disk as such. A page fault could not say why it failed.
        if !os::allocate(&self.file, offset, len)? {
            // Unlike setting the length, this cannot cut off what another worker wrote.
            self.file.write_all_at(&bytes[bytes.len() - 1..], offset + len - 1)?;
        }
        if offset + len > self.map.len() as u64 {
            self.map = MmapOptions::new().len((offset + len).next_power_of_two() as usize).map_raw(&self.file)?;
        }
        let to = self.map.as_mut_ptr().wrapping_add(offset as usize);
        let range = to as usize..to as usize + bytes.len();
        // SAFETY: the range lies in this worker's own mapping.
        match unsafe { survive(range, || to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())) } {
            true => Ok(len),
            false => Err(io::Error::other("it was cut short while it was mapped, or its storage failed or is full")),
        }
    }

    /// Fails if the file was truncated. Reads can miss that, since the rest of the last page reads as zeros without a
    /// fault.
    fn close(self) -> io::Result<u64> {
        if self.reached > 0 && len_if(true, &self.file)? < self.reached {
            return Err(io::Error::other("it was cut short while it was mapped"));
        }
        close(self.file)
    }

    fn transfer(&mut self, transfer: &mut Transfer, writes: bool) -> io::Result<u64> {
        let offset = transfer.offset;
        if writes { self.write(offset, transfer.bytes()) } else { self.read(offset as usize, transfer.bytes()) }
    }
}

impl Backend for Mapped {
    fn switch(&mut self, worker: u32, switch: Switch) -> bool {
        self.kept.switch(worker, &mut self.files[worker as usize], switch)
    }

    fn first_kept(&self, worker: u32) -> Option<ObjectId> {
        self.kept.first(worker)
    }

    fn submit(&mut self, tag: Tag, request: Request) -> Option<Completion> {
        let access = &self.accesses[tag.worker as usize % self.accesses.len()];
        let (slot, mut buffer) = (&mut self.files[tag.worker as usize], None);
        let result = match (request, &mut *slot) {
            (Request::Open { name, .. }, _) => {
                Mapping::open(access, name).map(|mapping| slot.insert(mapping).map.len() as u64)
            }
            (Request::Stat { name }, _) => access.directory.stat(name),
            (Request::Delete { name, is_folder }, _) => access.directory.delete(name, is_folder),
            (Request::Mkdir { name }, _) => access.directory.mkdir(name).map(|()| 0),
            (Request::Rename { name, new_name }, _) => access.directory.rename(name, new_name).map(|()| 0),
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
