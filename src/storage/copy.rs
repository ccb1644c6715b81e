//! The layer for `copy`: each write takes its bytes from the same place in a source file.

use std::io;
use std::sync::Arc;

use super::handle::Handle;
use super::layer::{Layer, LayerFile};
use super::{Access, Directory, Source};

/// Copies from the files of the same names in this directory.
#[derive(Debug)]
pub struct CopyFrom(pub Arc<Directory>);

struct CopiedFile {
    from: Source,
    to: Handle,
}

impl Layer for CopyFrom {
    fn open(self: Arc<Self>, below: &Access, name: &str, upload_size: Option<u64>) -> io::Result<Box<dyn LayerFile>> {
        let from = below.source(&self.0, name).map_err(|error| {
            io::Error::new(error.kind(), format!("its source in {}: {error}", self.0.path().display()))
        })?;
        Ok(Box::new(CopiedFile { from, to: Handle::open_plain(below, name, upload_size)? }))
    }
}

impl LayerFile for CopiedFile {
    fn len(&self) -> io::Result<u64> {
        self.from.len()
    }

    fn transfer(&self, offset: u64, bytes: &mut [u8], is_data: bool) -> io::Result<usize> {
        let named = |error: io::Error| io::Error::new(error.kind(), format!("its source: {error}"));
        match self.from.read(offset, bytes).map_err(named)? {
            0 if !bytes.is_empty() => Err(io::Error::other(format!("its source ends at offset {offset}, too soon"))),
            len => self.to.transfer(offset, &mut bytes[..len], is_data),
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.to.sync()
    }

    fn close(self: Box<Self>, is_cut: bool) -> io::Result<u64> {
        self.to.close(is_cut)
    }
}
