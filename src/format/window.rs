//! Generates any range of a file without generating the rest of it.
//!
//! A format emits its file from front to back. A `Window` covers one range of the file, and keeps only the bytes that
//! fall inside that range.

use std::any::Any;
use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::sync::Arc;

use crc_fast::Digest;

use super::layout::Records;
use super::payload::PayloadGenerator;
use super::registry;
use crate::lang::spec::Content;

/// Bytes that are generated only for a checksum or a comparison come in pieces of this size, which fit in the CPU's
/// cache.
pub const PIECE: usize = 16 << 10;

pub struct Window<'a> {
    pub object: u64,
    offset: u64,
    out: &'a mut [u8],
    at: u64,
}

impl Window<'_> {
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.out.len() as u64
    }

    pub fn seek(&mut self, at: u64) {
        self.at = at;
    }

    /// Advances by `len` bytes. If some of them fall inside the window, `fill` gets the number of bytes before the
    /// window and the buffer to fill.
    pub fn with(&mut self, len: u64, fill: impl FnOnce(u64, &mut [u8])) {
        let (start, end) = (self.at.max(self.offset), (self.at + len).min(self.range().end));
        if start < end {
            fill(start - self.at, &mut self.out[(start - self.offset) as usize..(end - self.offset) as usize]);
        }
        self.at += len;
    }

    /// Advances by the `len` bytes that `make` returns. `make` is called only if some of them fall inside the window.
    pub fn lazily<B: AsRef<[u8]>>(&mut self, len: u64, make: impl FnOnce() -> B) {
        self.with(len, |skipped, out| out.copy_from_slice(&make().as_ref()[skipped as usize..][..out.len()]));
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.lazily(bytes.len() as u64, || bytes);
    }

    pub fn zeros_until(&mut self, end: u64) {
        self.with(end - self.at, |_, out| out.fill(0));
    }

    pub fn payload(&mut self, generator: &PayloadGenerator, from: u64, len: u64) {
        self.with(len, |skipped, out| generator.fill(from + skipped, out));
    }
}

/// A generated file of records.
pub struct GeneratedFile {
    pub content: Arc<Content>,
    pub file: u64,
    pub records: Records,
    pub generator: PayloadGenerator,
    memo: OnceCell<Box<dyn Any + Send>>,
    /// The range of payload that was last generated in order, and its checksum so far.
    running: RefCell<Option<(Range<u64>, Digest)>>,
}

impl GeneratedFile {
    pub fn new(content: &Arc<Content>, file: u64, salt: u64, records: Records) -> Self {
        let generator = PayloadGenerator::of_file(content, file, salt);
        let content = content.clone();
        Self { content, file, records, generator, memo: OnceCell::new(), running: RefCell::new(None) }
    }

    /// Caches a value that the format computes only once for the file.
    pub fn memo<T: Send + 'static>(&self, make: impl FnOnce() -> T) -> &T {
        self.memo.get_or_init(|| Box::new(make())).downcast_ref().expect("a format keeps one type")
    }

    pub fn fill(&self, object: u64, offset: u64, out: &mut [u8]) {
        registry::record_format(self.content.format).fill_window(self, &mut Window { object, offset, out, at: 0 });
    }

    /// Generates payload that [`Self::checksum`] will be asked about. While a file is generated from front to back, the
    /// checksum is updated along the way, so that no byte is generated twice.
    pub fn fill_checksummed(&self, window: &mut Window, payload: Range<u64>, begin: impl FnOnce() -> Digest) {
        window.with(payload.end - payload.start, |skipped, out| {
            let from = payload.start + skipped;
            let mut running = self.running.borrow_mut();
            if skipped == 0 {
                *running = Some((from..from, begin()));
            }
            let Some((seen, digest)) = running.as_mut().filter(|(seen, _)| *seen == (payload.start..from)) else {
                return self.generator.fill(from, out);
            };
            for piece in out.chunks_mut(PIECE) {
                self.generator.fill(seen.end, piece);
                digest.update(piece);
                seen.end += piece.len() as u64;
            }
        });
    }

    /// The checksum of the bytes already in the digest that `begin` returns, followed by a range of the payload.
    pub fn checksum(&self, payload: Range<u64>, begin: impl FnOnce() -> Digest) -> u32 {
        let running = self.running.borrow().clone().filter(|(seen, _)| seen.start == payload.start);
        let (from, mut digest) = running.map_or_else(|| (payload.start, begin()), |(seen, digest)| (seen.end, digest));
        for from in (from..payload.end).step_by(PIECE) {
            let piece = &mut [0; PIECE][..(payload.end - from).min(PIECE as u64) as usize];
            self.generator.fill(from, piece);
            digest.update(piece);
        }
        digest.finalize() as u32
    }
}
