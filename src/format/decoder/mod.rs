//! Checks and decodes the bytes of one file as they arrive, in the order of its extents.
//!
//! Under `decode = verify`, a generated file is compared with what was written. Otherwise only the format's
//! checksums and structure are checked, as a real loader checks them.

mod blocks;
mod expected;
mod grid;
mod joint;
mod records;

use std::sync::Arc;

use super::extent::Slice;
use super::layout::{Layout, Shape};
use super::payload::PayloadGenerator;
use super::window::GeneratedFile;
use super::{Corruption, table};
use crate::base::units::Nanos;
use crate::lang::spec::{Content, Decode, Format, Slab};

/// What came out of decoding.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Decoded {
    /// The bytes of samples, arrays or pixels.
    pub bytes: u64,
    /// The sum of the samples' CRC-32s, which does not depend on their order.
    pub checksum: u64,
    /// The nanoseconds spent in a table's transform kernels, and spent on checking the table's values and the kernels'
    /// output.
    pub transform_time: Nanos,
    pub check_time: Nanos,
    pub(super) wants_checksum: bool,
}

impl Decoded {
    /// Counts a sample that is given in parts.
    pub(super) fn sample<'a>(&mut self, parts: impl IntoIterator<Item = &'a [u8]>) {
        let mut checksum = self.wants_checksum.then(crc32fast::Hasher::new);
        for part in parts {
            self.bytes += part.len() as u64;
            checksum.iter_mut().for_each(|checksum| checksum.update(part));
        }
        self.add_checksum(checksum.map_or(0, crc32fast::Hasher::finalize));
    }

    /// Image decoders round differently, so the checksum covers the image's file rather than its pixels.
    pub(super) fn image(&mut self, file: &[u8], pixel_bytes: usize) {
        self.sample([file]);
        self.bytes = self.bytes - file.len() as u64 + pixel_bytes as u64;
    }

    pub(super) fn add_checksum(&mut self, checksum: u32) {
        self.checksum = self.checksum.wrapping_add(checksum.into());
    }

    pub fn add(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.checksum = self.checksum.wrapping_add(other.checksum);
        self.transform_time += other.transform_time;
        self.check_time += other.check_time;
    }
}

/// Decoding that takes long enough to belong on another thread.
pub type DecodeJob = Box<dyn FnOnce() -> Result<Decoded, Corruption> + Send>;

pub struct Decoder {
    kind: Kind,
    /// The starting value for each request: its counts are zero, and it says whether checksums are wanted.
    blank: Decoded,
}

enum Kind {
    Records(Box<records::Reader>),
    Grid(grid::Gatherer),
    Blocks(blocks::Gatherer),
    Joint(joint::Dispatcher),
    Table(table::Gatherer),
}

impl Decoder {
    /// `origin` is the dataset and the index of a generated file.
    pub(super) fn new(
        format: Format,
        layout: &Layout,
        origin: Option<(&Arc<Content>, u64)>,
        slab: &Slab,
        decode: Decode,
    ) -> Option<Self> {
        // Generated payload holds no images, whatever it starts with.
        let finds_images = decode == Decode::Full && origin.is_none();
        let origin = if decode == Decode::Verify { origin } else { None };
        let versions = origin.into_iter().flat_map(|(content, file)| {
            [content.salt()].into_iter().chain(content.older_salts()).map(move |salt| (content, file, salt))
        });
        let kind = match (&layout.shape, layout.records()) {
            _ if decode == Decode::None => return None,
            (Shape::Grid(grid), _) => {
                let generators = versions.map(|(content, file, salt)| PayloadGenerator::of_file(content, file, salt));
                Kind::Grid(grid::Gatherer::new(grid, slab, generators.collect()))
            }
            (Shape::Blocks(blocks), _) => {
                let generators = versions.map(|(content, file, salt)| PayloadGenerator::of_file(content, file, salt));
                Kind::Blocks(blocks::Gatherer::new(blocks, slab, generators.collect()))
            }
            (Shape::Joint(joint), _) => Kind::Joint(joint::Dispatcher::new(joint, format, slab, decode)),
            (Shape::Table(footer), _) => {
                Kind::Table(table::Gatherer::new(footer, versions.map(|(.., salt)| salt).collect(), finds_images))
            }
            (shape, records) => {
                let records = records.expect("files that are decoded are indexed");
                let generated_files = versions
                    .map(|(content, file, salt)| GeneratedFile::new(content, file, salt, records.clone()))
                    .collect();
                let packed = if let Shape::Packed(packed) = shape { Some(packed.clone()) } else { None };
                Kind::Records(Box::new(records::Reader::new(
                    format,
                    records,
                    packed,
                    generated_files,
                    decode == Decode::Full,
                    finds_images,
                )))
            }
        };
        Some(Self {
            kind,
            blank: Decoded { wants_checksum: origin.is_none() && decode == Decode::Verify, ..Decoded::default() },
        })
    }

    /// `held` is the caller's buffer for the bytes of incomplete samples. It is reused from file to file.
    pub fn accept(
        &mut self,
        slice: &Slice,
        bytes: &[u8],
        held: &mut Vec<u8>,
        total: &mut Decoded,
    ) -> Result<Option<DecodeJob>, Corruption> {
        let mut decoded = self.blank;
        let job = match &mut self.kind {
            Kind::Records(reader) => reader.accept(slice, bytes, held, &mut decoded)?,
            Kind::Grid(gatherer) => gatherer.accept(slice, bytes, held, decoded),
            Kind::Blocks(gatherer) => gatherer.accept(slice, bytes, held, decoded),
            Kind::Joint(dispatcher) => dispatcher.accept(slice, bytes, held, &mut decoded)?,
            Kind::Table(gatherer) => gatherer.accept(slice, bytes, decoded),
        };
        total.add(decoded);
        Ok(job)
    }
}
