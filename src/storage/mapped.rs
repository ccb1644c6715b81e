//! `io = mmap`: a request is a copy out of, or into, a mapping of the file.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::FallocateFlags;

use super::file::{Access, close, len_if, not_open};
use super::{Backend, Completion, Request, Tag, Transfer};

/// A file that is being written is mapped this far at least, so that it is seldom mapped again.
const LEAST_WRITE_MAPPING: u64 = 1 << 30;

pub struct Mapped {
    access: Access,
    files: Vec<Option<Mapping>>,
}

struct Mapping {
    file: File,
    map: MmapRaw,
}

impl Mapped {
    pub fn new(access: Access, workers: usize) -> Self {
        Self { access, files: (0..workers).map(|_| None).collect() }
    }
}

impl Mapping {
    fn open(access: &Access, name: &str) -> io::Result<Self> {
        let file = access.open(name)?;
        let map = if access.writes {
            MmapOptions::new().len(LEAST_WRITE_MAPPING as usize).map_raw(&file)?
        } else {
            MmapOptions::new().len(len_if(true, &file)? as usize).map_raw_read_only(&file)?
        };
        Ok(Self { file, map })
    }

    fn read(&self, offset: usize, out: &mut [u8]) -> u64 {
        let len = out.len().min(self.map.len().saturating_sub(offset));
        if len > 0 {
            // SAFETY: the range lies in the mapping, which is as long as the file was when it was
            // opened, and the dataset's lock keeps other wlruns from shortening it.
            unsafe { out.as_mut_ptr().copy_from_nonoverlapping(self.map.as_ptr().add(offset), len) };
        }
        len as u64
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<u64> {
        let len = bytes.len() as u64;
        // A full disk is an error here, where a page fault could only raise a signal.
        rustix::fs::fallocate(&self.file, FallocateFlags::empty(), offset, len)?;
        if offset + len > self.map.len() as u64 {
            self.map = MmapOptions::new().len((offset + len).next_power_of_two() as usize).map_raw(&self.file)?;
        }
        // SAFETY: the range lies in the mapping and, since the allocation above, in the file.
        unsafe { self.map.as_mut_ptr().add(offset as usize).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(len)
    }

    fn transfer(&mut self, transfer: &mut Transfer, writes: bool) -> io::Result<u64> {
        let offset = transfer.offset;
        if writes { self.write(offset, transfer.bytes()) } else { Ok(self.read(offset as usize, transfer.bytes())) }
    }
}

impl Backend for Mapped {
    fn submit(&mut self, tag: Tag, request: Request) -> Option<Completion> {
        let (slot, mut buffer) = (&mut self.files[tag.worker as usize], None);
        let result = match (request, &mut *slot) {
            (Request::Open { name, .. }, _) => {
                Mapping::open(&self.access, name).map(|mapping| slot.insert(mapping).map.len() as u64)
            }
            (Request::Stat { name }, _) => self.access.directory.stat(name),
            (Request::Delete { name, is_folder }, _) => self.access.directory.delete(name, is_folder),
            (_, None) => Err(not_open()),
            (Request::Transfer(mut transfer), Some(mapping)) => {
                let moved = mapping.transfer(&mut transfer, self.access.writes);
                buffer = Some(transfer.buffer);
                moved
            }
            // On Linux this also writes back the pages that were changed through the mapping.
            (Request::Sync, Some(mapping)) => mapping.file.sync_all().map(|()| 0),
            (Request::Close { .. }, Some(_)) => slot.take().map_or(Ok(0), |mapping| close(mapping.file)),
        };
        Some(Completion { tag, result, buffer })
    }
}
