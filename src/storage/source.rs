//! A file or an object that is open for blocking reads.

use std::fs::File;
use std::io;

use rustix::fs::OFlags;

use super::remote::{Reader, wait_for};
use super::{Directory, calls};

pub enum Source {
    File(File),
    Object(Box<Reader>),
}

impl Source {
    pub fn open(directory: &Directory, name: &str) -> io::Result<Self> {
        if directory.location.is_remote() {
            Self::open_timed(directory, name, OFlags::empty())
        } else {
            directory.open_file(name, OFlags::RDONLY).map(Self::File)
        }
    }

    /// Opens a file or an object with one call. `flags` apply only to a file.
    #[inline(always)]
    pub(super) fn open_timed(directory: &Directory, name: &str, flags: OFlags) -> io::Result<Self> {
        match directory.object(name) {
            Some((client, key)) => wait_for(client.open(&key)).map(|reader| Self::Object(Box::new(reader))),
            None => directory.open_timed(name, OFlags::RDONLY | flags).map(Self::File),
        }
    }

    pub fn len(&self) -> io::Result<u64> {
        match self {
            Self::File(file) => Ok(file.metadata()?.len()),
            Self::Object(reader) => wait_for(reader.len()),
        }
    }

    /// Reads once, and may return fewer bytes than are available.
    pub fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::File(file) => calls::read_at(file, out, offset),
            Self::Object(reader) => wait_for(reader.read_into(offset, out)),
        }
    }

    /// Reads until `out` is full or the file ends.
    pub fn read_fully(&self, offset: u64, out: &mut [u8], is_direct: bool) -> io::Result<usize> {
        let Self::File(file) = self else { return self.read(offset, out) };
        let mut done = 0;
        // A direct read stops off a sector's boundary only at the end of the file, and may not go on from there.
        while done < out.len() && (!is_direct || done.is_multiple_of(512)) {
            match rustix::io::retry_on_intr(|| rustix::io::pread(file, &mut out[done..], offset + done as u64))? {
                0 => break,
                len => done += len,
            }
        }
        Ok(done)
    }
}
