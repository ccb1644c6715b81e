//! File formats: which bytes a file holds, which ranges a part of it needs, and whether bytes that
//! were read are right. Nothing here knows where bytes come from or go.

mod filler;
mod flat;
mod npy;
mod npz;
mod parquet;

use std::sync::Arc;

use crate::spec::{Content, Decode};
use flat::{FlatBytes, FlatFile};

/// What a unit takes of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Whole,
    Rows(Rows),
    /// Counts as one sample, and all of it as payload.
    Bytes {
        offset: u64,
        len: u64,
    },
}

/// Consecutive samples of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    pub first: u64,
    pub count: u64,
}

impl Part {
    /// A reader that wants all of a file's samples reads the file, framing included.
    pub fn rows(content: &Content, first: u64, count: u64) -> Self {
        if count == content.samples_per_file { Self::Whole } else { Self::Rows(Rows { first, count }) }
    }

    pub fn samples(self, content: &Content) -> u64 {
        match self {
            Self::Whole => content.samples_per_file,
            Self::Rows(rows) => rows.count,
            Self::Bytes { .. } => 1,
        }
    }
}

/// A run of bytes that is moved front to back.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub start: u64,
    pub end: u64,
    payload_start: u64,
    payload_end: u64,
    /// The samples that these bytes belong to.
    samples: u64,
    arrival: Arrival,
}

#[derive(Clone, Copy, Debug, Default)]
enum Arrival {
    /// One sample is complete after each so many bytes of payload.
    Every(u64),
    /// All samples are complete at the end, where they can be decoded, starting with this row.
    AtEnd { first_row: u64 },
    /// The samples need a later extent too.
    #[default]
    Later,
}

/// One request's share of an extent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Slice {
    pub offset: u64,
    pub len: u64,
    pub payload: u64,
    /// Samples whose last byte this is.
    pub completes: u64,
    /// Samples that are in progress once this is requested.
    pub works_on: u64,
    /// Rows that can be decoded once this has arrived.
    pub decodable: Option<Rows>,
}

impl Extent {
    /// The request that starts at `offset`.
    pub fn slice(&self, offset: u64, largest: u64) -> Slice {
        let end = self.end.min(offset + largest);
        let payload_before = |at: u64| at.clamp(self.payload_start, self.payload_end) - self.payload_start;
        let (before, after) = (payload_before(offset), payload_before(end));
        let slice =
            Slice { offset, len: end - offset, payload: after - before, works_on: self.samples, ..Slice::default() };
        match self.arrival {
            Arrival::Every(_) if (offset, end) == (self.start, self.end) => Slice { completes: self.samples, ..slice },
            Arrival::Every(bytes) => {
                let completes = after / bytes - before / bytes;
                Slice { completes, works_on: completes.max(1).min(self.samples - before / bytes), ..slice }
            }
            Arrival::AtEnd { first_row } if end == self.end => Slice {
                completes: self.samples,
                decodable: Some(Rows { first: first_row, count: self.samples }),
                ..slice
            },
            _ => slice,
        }
    }

    pub fn slices(self, largest: u64) -> impl Iterator<Item = Slice> {
        (self.start..self.end).step_by(largest as usize).map(move |offset| self.slice(offset, largest))
    }
}

/// Why a file's bytes are not what its dataset says.
#[derive(Debug)]
pub struct Damage(pub String);

/// Where a file's samples lie.
#[derive(Clone)]
pub struct Layout(Shape);

#[derive(Clone)]
enum Shape {
    Flat(FlatFile),
    Table(Arc<parquet::Footer>),
}

pub enum Indexed {
    Done(Layout),
    /// Call again with this many of the file's last bytes.
    NeedsTail(u64),
}

impl Layout {
    /// The layout of a file that has no index to read.
    pub fn computed(content: &Content, file: u64) -> Option<Self> {
        (!content.format.is_table()).then(|| Self(Shape::Flat(FlatFile::new(content, file))))
    }

    /// Reads the index from `tail`, the end of a file of `len` bytes. Start with an empty tail.
    /// `by_rows` says that parts of chunks will be asked for.
    pub fn index(content: &Content, len: u64, tail: &[u8], by_rows: bool) -> Result<Indexed, Damage> {
        parquet::Footer::read(content, len, tail, by_rows)
    }

    /// Appends the ranges that `part` needs.
    pub fn extents(&self, content: &Content, file: u64, part: Part, out: &mut Vec<Extent>) {
        match &self.0 {
            Shape::Flat(flat) => out.push(flat.extent(part)),
            Shape::Table(footer) => footer.extents(content, file, part, out),
        }
    }

    pub fn decoder(&self, content: &Arc<Content>, file: u64, decode: Decode) -> Option<Decoder> {
        (decode != Decode::None).then(|| match &self.0 {
            Shape::Flat(flat) => {
                Decoder(Decoding::Flat(flat::Checker::new(FlatBytes::new(*flat, content, file), decode)))
            }
            Shape::Table(footer) => Decoder(Decoding::Table(parquet::Gatherer::new(footer, content, file))),
        })
    }
}

/// The bytes of `part`, for formats whose files have a length that is known in advance.
pub fn byte_range(content: &Content, file: u64, part: Part) -> Option<(u64, u64)> {
    (!content.format.is_table())
        .then(|| FlatFile::new(content, file).extent(part))
        .map(|extent| (extent.start, extent.end))
}

/// The samples that lie wholly within a range of such a file.
pub fn rows_within(content: &Content, file: u64, offset: u64, len: u64) -> Rows {
    FlatFile::new(content, file).rows_within(offset, len)
}

/// What moving a part takes. Exact unless the format is a table.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub payload: f64,
    pub framing: f64,
    /// Bytes of other samples that must be read to decode these.
    pub over_read: f64,
    pub requests: f64,
    pub smallest_request: u64,
    pub largest_request: u64,
    /// The bytes that decoding holds at once.
    pub decoded_at_once: u64,
}

impl Estimate {
    /// Counts the requests for `times` ranges of `len` bytes.
    fn add_ranges(&mut self, times: u64, len: u64, request: u64) {
        let last = (len.max(1) - 1) % request + 1;
        self.smallest_request = if self.requests == 0.0 { last } else { self.smallest_request.min(last) };
        self.largest_request = self.largest_request.max(len.min(request));
        self.requests += times as f64 * len.div_ceil(request) as f64;
    }
}

pub fn estimate(content: &Content, file: u64, part: Part, request: u64) -> Estimate {
    if content.format.is_table() {
        parquet::estimate(content, part, request)
    } else {
        FlatFile::new(content, file).estimate(part, request)
    }
}

/// Checks the bytes of one file as they arrive, in the order of its extents.
pub struct Decoder(Decoding);

enum Decoding {
    Flat(flat::Checker),
    Table(parquet::Gatherer),
}

/// Decoding that takes long enough to belong on another thread.
pub type DecodeJob = Box<dyn FnOnce() -> Result<(), Damage> + Send>;

impl Decoder {
    /// `array` is the caller's memory for decoded samples, kept from file to file.
    pub fn accept(&mut self, slice: &Slice, bytes: &[u8], array: &mut Vec<u8>) -> Result<Option<DecodeJob>, Damage> {
        match &mut self.0 {
            Decoding::Flat(checker) => checker.accept(slice, bytes, array).map(|()| None),
            Decoding::Table(gatherer) => Ok(gatherer.accept(slice, bytes)),
        }
    }
}

/// Produces the bytes of a part of a file, holding at most one chunk in memory.
pub struct Encoder(Encoding);

enum Encoding {
    Flat(FlatBytes, Option<Extent>),
    Table(Box<parquet::Writer>),
}

impl Encoder {
    /// A table can only be written whole.
    pub fn new(content: &Arc<Content>, file: u64, part: Part) -> Result<Self, Damage> {
        if content.format.is_table() {
            return Ok(Self(Encoding::Table(Box::new(parquet::Writer::new(content, file)?))));
        }
        let flat = FlatFile::new(content, file);
        Ok(Self(Encoding::Flat(FlatBytes::new(flat, content, file), Some(flat.extent(part)))))
    }

    pub fn next_extent(&mut self) -> Result<Option<Extent>, Damage> {
        match &mut self.0 {
            Encoding::Flat(_, extent) => Ok(extent.take()),
            Encoding::Table(writer) => writer.next_extent(),
        }
    }

    /// Fills `out` with the bytes at `offset`, which lie in the latest extent.
    pub fn fill(&mut self, offset: u64, out: &mut [u8]) {
        match &mut self.0 {
            Encoding::Flat(bytes, _) => bytes.fill(offset, out),
            Encoding::Table(writer) => writer.fill(offset, out),
        }
    }
}
