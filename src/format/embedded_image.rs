//! Images that are stored as values inside another format's samples, such as a member of a shard or a cell of a table.

use std::io;
use std::sync::{Arc, LazyLock};

use super::interface::RecordFormat;
use super::layout::Records;
use super::source::{Object, ReadAt, Store};
use super::{Corruption, Decoded, guarded, registry};
use crate::lang::spec::{Format, Word};

static IMAGE_FORMATS: LazyLock<Vec<&'static dyn RecordFormat>> = LazyLock::new(|| {
    Format::ALL.iter().filter(|format| format.is_image()).map(|format| registry::record_format(*format)).collect()
});

pub struct EmbeddedImage {
    format: &'static dyn RecordFormat,
    file: Arc<InMemory>,
}

impl EmbeddedImage {
    /// Copies the value if it is an image.
    pub fn of(value: &[u8]) -> Option<Self> {
        let format = *IMAGE_FORMATS.iter().find(|format| format.is_image(value))?;
        Some(Self { format, file: Arc::new(InMemory(value.to_vec())) })
    }

    /// The length of the image as it is stored.
    pub fn stored_bytes(&self) -> u64 {
        self.file.size()
    }

    /// Decodes the image as loaders do, and returns the bytes of its pixels.
    pub fn decode(&self) -> Result<u64, Corruption> {
        let decoder = self.format.record_decoder().expect("images have a decoder");
        let len = self.stored_bytes();
        let mut decoded = Decoded::default();
        let outcome = guarded(|| {
            // A decoder may forgive an image that is cut short, and the check of its index does not.
            self.format.index(self).map_err(|corruption| corruption.after("an image is incomplete:"))?;
            decoder(&self.file.0, &Records::regular(len, 1, 0, len, len), true, &mut decoded)
        });
        // The file that holds the image is not short.
        outcome.map(|()| decoded.bytes).map_err(|corruption| Corruption { is_short: false, ..corruption })
    }
}

impl Store for EmbeddedImage {
    fn name(&self) -> &str {
        ""
    }

    fn open(&self, name: &str) -> io::Result<Option<Object>> {
        Ok(name.is_empty().then(|| self.file.clone() as Object))
    }

    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        Ok(Vec::new())
    }
}

struct InMemory(Vec<u8>);

impl ReadAt for InMemory {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        io::Read::read_exact(&mut self.0.get(offset as usize..).unwrap_or_default(), out)
    }
}
