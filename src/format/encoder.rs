//! Produces the bytes of a generated file, holding at most one chunk in memory.

use std::sync::Arc;

use super::extent::{Arrival, Extent, Part, Rows};
use super::interface::ArrayFormat;
use super::layout::{Grid, Layout, Place, Progress, Region, Shape};
use super::packing::{Packer, Packing};
use super::payload::PayloadGenerator;
use super::stepped::SteppedFile;
use super::window::GeneratedFile;
use super::{Corruption, TensorFile, registry, table};
use crate::lang::spec::{Content, Slab};

/// The number of input bytes that are compressed for each extent of a packed file.
const PACKED_STEP: u64 = 4 << 20;

/// Generates one file. The second field has each object's number and length, where the length is known before writing.
pub struct Encoder(Encoding, Vec<(u64, u64)>);

enum Encoding {
    /// A plain file of records, with its remaining extents in reverse order.
    Plain(Box<GeneratedFile>, Vec<Extent>),
    /// A checkpoint's file of tensors, with the remaining extents of its current tensor in reverse order.
    Tensors(Box<(GeneratedFile, TensorFile, Progress)>, Vec<Extent>),
    Packed(Box<Stream>),
    Grid(Box<Chunks>),
    /// A file with steps, with its remaining extents in reverse order.
    Stepped(Box<(SteppedFile, PayloadGenerator)>, Vec<Extent>),
    Table(Box<table::Writer>),
    /// A copy, whose bytes come from storage. The remaining extents are in reverse order.
    Copied(Vec<Extent>),
}

impl Encoder {
    fn of(encoding: Encoding) -> Self {
        let ends = match &encoding {
            Encoding::Plain(_, extents) | Encoding::Copied(extents) => {
                extents.iter().map(|extent| (extent.object, extent.end)).collect()
            }
            _ => Vec::new(),
        };
        Self(encoding, ends)
    }

    /// The length of an object, if the encoder is for a whole file and the length is known in advance.
    pub fn len_of(&self, object: u64) -> Option<u64> {
        self.1.iter().filter(|(number, _)| *number == object).map(|(_, end)| *end).max()
    }

    /// Only plain files of records, and files with steps, can be written in parts.
    pub(super) fn new(
        content: &Arc<Content>,
        file: u64,
        part: Part,
        make_layout: impl FnOnce() -> Layout,
    ) -> Result<Self, Corruption> {
        if content.format.is_table() {
            return Ok(Self::of(Encoding::Table(Box::new(table::Writer::new(content, file)?))));
        }
        if let Some(stepped) = SteppedFile::of(content, file) {
            let lengths = if part == Part::Whole { stepped.lengths() } else { Vec::new() };
            let mut extents = stepped.extents_to_write(part);
            extents.reverse();
            let generator = PayloadGenerator::of_file(content, file, content.salt());
            return Ok(Self(Encoding::Stepped(Box::new((stepped, generator)), extents), lengths));
        }
        let layout = make_layout();
        let records = match &layout.shape {
            Shape::Grid(grid) => return Ok(Self::of(Encoding::Grid(Box::new(Chunks::new(content, file, grid))))),
            _ => layout.records().expect("a generated layout has records or chunks"),
        };
        let generated = GeneratedFile::new(content, file, content.salt(), records.clone());
        if let Some(tensors) = records.detail.as_ref().and_then(|detail| detail.tensor_file.clone()) {
            let encoding = Encoding::Tensors(Box::new((generated, tensors, Progress::default())), Vec::new());
            return Ok(Self(encoding, vec![(0, records.len)]));
        }
        if let Some(packing) = Packing::generated(content) {
            let packer = Packer::new(packing, records.len).map_err(Corruption::new)?;
            let stream = Stream { generated, packer, taken: 0, written: 0, payload: 0 };
            return Ok(Self::of(Encoding::Packed(Box::new(stream))));
        }
        let format = registry::record_format(content.format);
        let indexes = (1..=content.format.index_suffixes().len() as u64).rev();
        let mut extents: Vec<Extent> =
            indexes.map(|object| Extent::framing(object, 0, format.object_len(records, object))).collect();
        match part {
            // A block of text is written without the rest of its last line.
            Part::Bytes { offset, len } => {
                extents.push(Extent::of(Rows { first: 0, count: 1 }, offset, offset + len, len, Arrival::AtEnd));
            }
            _ => layout.extents(part, &Slab::default(), &mut Progress::default(), &mut extents),
        }
        Ok(Self::of(Encoding::Plain(Box::new(generated), extents)))
    }

    /// An encoder for a file that is copied, given the length of each object. The first `payload` bytes count as
    /// payload.
    pub fn of_copy(objects: &[(u64, u64)], samples: u64, mut payload: u64) -> Self {
        let mut extent = |(object, len): &(u64, u64)| {
            let extent =
                Extent { object: *object, ..Extent::toward(Rows { first: 0, count: samples }, 0, *len, payload) };
            payload -= extent.payload;
            extent
        };
        let mut extents: Vec<Extent> = objects.iter().map(&mut extent).collect();
        extents.last_mut().map(Extent::close);
        Self::of_extents(extents)
    }

    /// An encoder that only lists extents, and generates no bytes.
    pub(super) fn of_extents(mut extents: Vec<Extent>) -> Self {
        extents.reverse();
        Self::of(Encoding::Copied(extents))
    }

    pub fn next_extent(&mut self) -> Result<Option<Extent>, Corruption> {
        match &mut self.0 {
            Encoding::Plain(_, extents) | Encoding::Stepped(_, extents) | Encoding::Copied(extents) => {
                Ok(extents.pop())
            }
            Encoding::Tensors(source, extents) => {
                let (_, tensors, progress) = &mut **source;
                if extents.is_empty() && !progress.is_done {
                    tensors.extents(Part::Whole, true, progress, extents);
                    extents.reverse();
                }
                Ok(extents.pop())
            }
            Encoding::Packed(stream) => stream.next_extent().map_err(Corruption::new),
            Encoding::Grid(chunks) => chunks.next_extent().map_err(Corruption::new),
            Encoding::Table(writer) => writer.next_extent(),
        }
    }

    /// Fills `out` with the bytes at `offset`, which lie in the latest extent.
    pub fn fill(&self, object: u64, offset: u64, out: &mut [u8]) {
        let mut copy = |held: &[u8], start: u64| out.copy_from_slice(&held[(offset - start) as usize..][..out.len()]);
        match &self.0 {
            Encoding::Plain(generated, _) => generated.fill(object, offset, out),
            Encoding::Tensors(source, _) => source.0.fill(object, offset, out),
            Encoding::Packed(stream) => {
                copy(stream.packer.output(), stream.written - stream.packer.output().len() as u64)
            }
            Encoding::Grid(chunks) => match chunks.direct {
                Some((from, len)) => {
                    let skipped = offset - chunks.start;
                    let (payload, padding) = out.split_at_mut((len.saturating_sub(skipped) as usize).min(out.len()));
                    chunks.generator.fill(from + skipped, payload);
                    padding.fill(0);
                }
                None => copy(&chunks.held, chunks.start),
            },
            Encoding::Stepped(source, _) => source.0.fill(&source.1, object, offset, out),
            Encoding::Table(writer) => writer.fill(offset, out),
            Encoding::Copied(_) => {}
        }
    }
}

/// Writes a file of records that is compressed as a whole.
struct Stream {
    generated: GeneratedFile,
    /// The packer's output holds the bytes of the latest extent.
    packer: Packer,
    /// The bytes fed to the packer, the bytes that it produced, and how many of the produced bytes counted as payload.
    taken: u64,
    written: u64,
    payload: u64,
}

impl Stream {
    fn next_extent(&mut self) -> std::io::Result<Option<Extent>> {
        let records = &self.generated.records;
        if self.taken == records.len {
            return Ok(None);
        }
        self.packer.clear_output();
        let first = records.places.before(records.all(), self.taken).1;
        while self.packer.output().is_empty() {
            let mut plain = vec![0; (records.len - self.taken).min(PACKED_STEP) as usize];
            self.generated.fill(0, self.taken, &mut plain);
            self.packer.write(&plain)?;
            self.taken += plain.len() as u64;
            if self.taken == records.len {
                self.packer.finish()?;
            }
        }
        let (payload, rows) = records.places.before(records.all(), self.taken);
        let start = self.written;
        self.written += self.packer.output().len() as u64;
        let extent =
            Extent::of(Rows::between(first, rows), start, self.written, payload - self.payload, Arrival::AtEnd);
        self.payload += extent.payload;
        Ok(Some(extent))
    }
}

/// Writes a grid's chunks in order, each shard's index after its chunks, and the array's header last.
struct Chunks {
    format: &'static dyn ArrayFormat,
    content: Arc<Content>,
    grid: Arc<Grid>,
    generator: PayloadGenerator,
    next: u64,
    /// The chunks of the object that is being written.
    places: Vec<Place>,
    is_described: bool,
    /// The offset of the latest extent. Its bytes are in `held`, or are the range `direct` of the payload followed by
    /// zeros.
    start: u64,
    held: Vec<u8>,
    direct: Option<(u64, u64)>,
}

impl Chunks {
    fn new(content: &Arc<Content>, file: u64, grid: &Arc<Grid>) -> Self {
        Self {
            format: registry::array_format(content.format).expect("an array format laid out the grid"),
            content: content.clone(),
            grid: grid.clone(),
            generator: PayloadGenerator::of_file(content, file, content.salt()),
            next: 0,
            places: Vec::new(),
            is_described: false,
            start: 0,
            held: Vec::new(),
            direct: None,
        }
    }

    fn hold(&mut self, object: u64, start: u64, bytes: Vec<u8>) -> Extent {
        self.start = start;
        self.held = bytes;
        self.direct = None;
        Extent::framing(object, start, start + self.held.len() as u64)
    }

    fn next_extent(&mut self) -> std::io::Result<Option<Extent>> {
        let planned = if self.next < self.grid.chunk_count() { self.grid.place(self.next) } else { None };
        let ended =
            self.places.last().filter(|last| last.object > 0 && planned.is_none_or(|next| next.object != last.object));
        if let Some(last) = ended.copied() {
            let index = self.format.shard_index(&self.grid, &std::mem::take(&mut self.places));
            if !index.is_empty() {
                return Ok(Some(self.hold(last.object, last.offset + last.len, index)));
            }
        }
        if let Some(planned) = planned {
            return self.next_chunk(planned).map(Some);
        }
        if std::mem::replace(&mut self.is_described, true) {
            return Ok(None);
        }
        let description = self.format.header(&self.content, &self.grid, &self.places);
        Ok(Some(self.hold(0, 0, description)))
    }

    fn next_chunk(&mut self, planned: Place) -> std::io::Result<Extent> {
        let grid = self.grid.clone();
        let array = Region::of(&self.grid.shape);
        let chunk = grid.region_of(self.next);
        let start = self.places.last().map_or(planned.offset, |last| last.offset + last.len);
        let inside = chunk.intersect(&array);
        let payload = grid.payload_of(self.next);
        let mut len = planned.len;
        if grid.codecs.is_empty() && grid.chunk[1..] == grid.shape[1..] {
            self.start = start;
            self.direct = Some((array.position(&chunk.origin) * grid.width, payload));
        } else {
            let mut bytes = vec![0; len as usize];
            inside.each_run([&array, &chunk], grid.width, |[from, to], len| {
                self.generator.fill(from, &mut bytes[to as usize..][..len as usize]);
            });
            let stored = grid.codecs.iter().try_fold(bytes, |bytes, codec| codec.encode(&bytes))?;
            len = stored.len() as u64;
            self.hold(planned.object, start, stored);
        }
        self.places.push(Place { offset: start, len, ..planned });
        self.next += 1;
        let rows = Rows { first: inside.origin[0], count: inside.shape[0] };
        let mut extent = Extent { object: planned.object, ..Extent::toward(rows, start, start + len, payload) };
        if self.next.is_multiple_of(grid.counts()[1..].iter().product()) {
            extent.close();
        }
        Ok(extent)
    }
}
