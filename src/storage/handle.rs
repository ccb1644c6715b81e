//! An open file, and the blocking calls that move its bytes.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::OFlags;
use rustix::io::{pread, pwrite};

use super::file::{Access, Via, close, len_if};
use super::gpu::GpuFile;
use super::mpiio::MpiFile;
use super::tier::{Backed, Tap};

pub enum Handle {
    Read(File),
    Write(File),
    Cached(Arc<Tap>, Backed),
    /// Each write takes its bytes from the same place in the first file.
    Copy(File, File),
    Mpi(MpiFile),
    Gpu(GpuFile),
}

impl Handle {
    /// Also gives the file's length, if `measure` is set.
    pub fn open(access: &Access, name: &str, measure: bool) -> io::Result<(Self, u64)> {
        Ok(match &access.via {
            Via::Itself if access.writes => (Self::Write(access.open(name)?), 0),
            Via::Itself => {
                access.open(name).and_then(|file| len_if(measure, &file).map(|len| (Self::Read(file), len)))?
            }
            Via::Tier(tap) => {
                let source = Backed::new(access, name);
                let len = if measure { len_if(true, source.file()?)? } else { 0 };
                (Self::Cached(tap.clone(), source), len)
            }
            Via::Mpi(library) => {
                library.open(&access.directory.path.join(name), measure).map(|(file, len)| (Self::Mpi(file), len))?
            }
            Via::Gpu(gpu) => {
                let file = access.open(name)?;
                let len = len_if(measure, &file)?;
                (Self::Gpu(gpu.open(file)?), len)
            }
            Via::CopyOf(source) => {
                let from = source.open_file(name, OFlags::RDONLY | (access.flags() & OFlags::DIRECT));
                let named = |error: io::Error| {
                    io::Error::new(error.kind(), format!("its source in {}: {error}", source.path.display()))
                };
                (Self::Copy(from.map_err(named)?, access.open(name)?), 0)
            }
        })
    }

    pub fn transfer(&self, offset: u64, bytes: &mut [u8], is_data: bool) -> io::Result<usize> {
        // These skip libc, whose bookkeeping for thread cancellation shows in small cached reads.
        match self {
            Self::Read(file) => Ok(pread(file, bytes, offset)?),
            Self::Write(file) => Ok(pwrite(file, bytes, offset)?),
            Self::Gpu(file) => file.read(offset, bytes, is_data),
            Self::Mpi(file) => file.transfer(offset, bytes),
            Self::Cached(tap, source) => tap.read(source, offset, bytes),
            Self::Copy(from, to) => match pread(from, &mut *bytes, offset)? {
                0 if !bytes.is_empty() => {
                    Err(io::Error::other(format!("its source ends at offset {offset}, too soon")))
                }
                len => to.write_all_at(&bytes[..len], offset).map(|()| len),
            },
        }
    }

    pub fn sync(&self) -> io::Result<()> {
        match self {
            Self::Write(file) | Self::Copy(_, file) => file.sync_all(),
            Self::Mpi(file) => file.sync(),
            Self::Read(_) | Self::Cached(..) | Self::Gpu(_) => Ok(()),
        }
    }

    pub fn close(self) -> io::Result<u64> {
        match self {
            Self::Read(file) | Self::Write(file) | Self::Copy(_, file) => close(file),
            Self::Mpi(file) => file.close().map(|()| 0),
            Self::Cached(..) | Self::Gpu(_) => Ok(0),
        }
    }
}
