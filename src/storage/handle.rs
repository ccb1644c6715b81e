//! An open file, and the blocking calls that move its bytes.

use std::fs::File;
use std::io;

use bytes::Bytes;

use super::calls::{close, read_at, write_at};
use super::file::Access;
use super::layer::LayerFile;
use super::remote::{Upload, wait_for};
use super::source::Source;

pub enum Handle {
    Read(Source),
    Write(File),
    Upload(Box<Upload>),
    Layered(Box<dyn LayerFile>),
}

impl Handle {
    /// Opens a file through the phase's layer, if it has one. `upload_size` is the final size of a written file, if it
    /// is known.
    #[inline(always)]
    pub fn open(access: &Access, name: &str, upload_size: Option<u64>) -> io::Result<Self> {
        match access.layer.clone() {
            Some(layer) => layer.open(access, name, upload_size).map(Self::Layered),
            None => Self::open_plain(access, name, upload_size),
        }
    }

    #[inline(always)]
    pub fn open_plain(access: &Access, name: &str, upload_size: Option<u64>) -> io::Result<Self> {
        if !access.writes {
            return access.source(&access.directory, name).map(Self::Read);
        }
        match access.directory.object(name) {
            Some((client, key)) => {
                Ok(Self::Upload(Box::new(Upload::new(client, key, upload_size, access.part_sizing))))
            }
            None => access.open(name).map(Self::Write),
        }
    }

    /// The length of a file that is read.
    pub fn len(&self) -> io::Result<u64> {
        match self {
            Self::Read(source) => source.len(),
            Self::Layered(file) => file.len(),
            Self::Write(_) | Self::Upload(_) => Ok(0),
        }
    }

    #[inline(always)]
    pub fn transfer(&self, offset: u64, bytes: &mut [u8], is_data: bool) -> io::Result<usize> {
        match self {
            Self::Read(Source::File(file)) => read_at(file, bytes, offset),
            _ => self.transfer_any(offset, bytes, is_data),
        }
    }

    #[inline(never)]
    fn transfer_any(&self, offset: u64, bytes: &mut [u8], is_data: bool) -> io::Result<usize> {
        match self {
            Self::Read(source) => source.read(offset, bytes),
            Self::Write(file) => write_at(file, bytes, offset),
            Self::Upload(upload) => wait_for(upload.write(offset, Bytes::copy_from_slice(bytes))).map(|()| bytes.len()),
            Self::Layered(file) => file.transfer(offset, bytes, is_data),
        }
    }

    pub fn sync(&self) -> io::Result<()> {
        match self {
            Self::Write(file) => file.sync_all(),
            Self::Layered(file) => file.sync(),
            Self::Read(_) | Self::Upload(_) => Ok(()),
        }
    }

    pub fn sync_data(&self) -> io::Result<()> {
        if let Self::Write(file) = self { file.sync_data() } else { self.sync() }
    }

    #[inline(always)]
    pub fn close(self, is_cut: bool) -> io::Result<u64> {
        match self {
            Self::Read(Source::File(file)) | Self::Write(file) => close(file),
            Self::Read(Source::Object(_)) => Ok(0),
            Self::Upload(upload) => wait_for(upload.finish(is_cut)),
            Self::Layered(file) => file.close(is_cut),
        }
    }
}
