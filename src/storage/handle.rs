//! An open file, and the blocking calls that move its bytes.

use std::fs::File;
use std::io;
use std::sync::Arc;

use bytes::Bytes;

use super::file::{Access, IoPath, close};
use super::gpu::GpuFile;
use super::mpiio::MpiFile;
use super::remote::{Upload, wait_for};
use super::source::Source;
use super::tier::{Backed, CacheHandle};

pub enum Handle {
    Read(Source),
    Write(File),
    Upload(Box<Upload>),
    Cached(Arc<CacheHandle>, Backed),
    /// Each write takes its bytes from the same place in the source.
    Copy(Source, Box<Self>),
    Mpi(MpiFile),
    Gpu(GpuFile),
}

impl Handle {
    /// Opens a file, and returns its length too if `measure` is set. `len` is the final size of a written file, if
    /// known.
    pub fn open(access: &Access, name: &str, measure: bool, len: Option<u64>) -> io::Result<(Self, u64)> {
        let for_reading = || {
            let source = access.source(&access.directory, name)?;
            Ok::<_, io::Error>((if measure { source.len()? } else { 0 }, source))
        };
        let for_writing = || match access.directory.object(name) {
            Some((client, key)) => Ok(Self::Upload(Box::new(Upload::new(client, key, len, access.part_sizing)))),
            None => access.open(name).map(Self::Write),
        };
        Ok(match &access.io_path {
            IoPath::Plain if access.writes => (for_writing()?, 0),
            IoPath::Plain => for_reading().map(|(len, source)| (Self::Read(source), len))?,
            IoPath::Tier(cache_handle) => {
                let backed = Backed::new(access, name);
                let len = if measure { backed.source()?.len()? } else { 0 };
                (Self::Cached(cache_handle.clone(), backed), len)
            }
            IoPath::Mpi(library) => {
                access.make_folders(name)?;
                library.open(&access.directory.path().join(name), measure).map(|(file, len)| (Self::Mpi(file), len))?
            }
            IoPath::Gpu(gpu) => for_reading().and_then(|(len, source)| Ok((Self::Gpu(gpu.open(source)?), len)))?,
            IoPath::CopyOf(source) => {
                let from = access.source(source, name).map_err(|error| {
                    io::Error::new(error.kind(), format!("its source in {}: {error}", source.path().display()))
                })?;
                (Self::Copy(from, Box::new(for_writing()?)), 0)
            }
        })
    }

    pub fn transfer(&self, offset: u64, bytes: &mut [u8], is_data: bool) -> io::Result<usize> {
        match self {
            Self::Read(source) => source.read(offset, bytes),
            Self::Write(file) => Ok(rustix::io::pwrite(file, bytes, offset)?),
            Self::Upload(upload) => wait_for(upload.write(offset, Bytes::copy_from_slice(bytes))).map(|()| bytes.len()),
            Self::Gpu(file) => file.read(offset, bytes, is_data),
            Self::Mpi(file) => file.transfer(offset, bytes),
            Self::Cached(cache_handle, source) => cache_handle.read(source, offset, bytes),
            Self::Copy(from, to) => {
                let named = |error: io::Error| io::Error::new(error.kind(), format!("its source: {error}"));
                match from.read(offset, bytes).map_err(named)? {
                    0 if !bytes.is_empty() => {
                        Err(io::Error::other(format!("its source ends at offset {offset}, too soon")))
                    }
                    len => to.transfer(offset, &mut bytes[..len], is_data),
                }
            }
        }
    }

    pub fn sync(&self) -> io::Result<()> {
        match self {
            Self::Write(file) => file.sync_all(),
            Self::Copy(_, to) => to.sync(),
            Self::Mpi(file) => file.sync(),
            Self::Read(_) | Self::Upload(_) | Self::Cached(..) | Self::Gpu(_) => Ok(()),
        }
    }

    pub fn close(self, is_cut: bool) -> io::Result<u64> {
        match self {
            Self::Read(Source::File(file)) | Self::Write(file) => close(file),
            Self::Upload(upload) => wait_for(upload.finish(is_cut)),
            Self::Copy(_, to) => to.close(is_cut),
            Self::Mpi(file) => file.close().map(|()| 0),
            Self::Read(_) | Self::Cached(..) | Self::Gpu(_) => Ok(0),
        }
    }
}
