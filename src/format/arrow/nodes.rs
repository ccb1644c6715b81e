//! Turns the header of a record batch into a tree of arrays for each column, and checks it against the schema.

use std::ops::Range;

use arrow_ipc::{CompressionType, FieldNode, MetadataVersion, RecordBatch};
use serde::{Deserialize, Serialize};

use super::messages::Frame;
use super::schema::{ColumnType, Kind};
use crate::format::Corruption;
use crate::lang::spec::Compression;

/// With no more elements than this, a number of bits cannot overflow.
const MAX_ELEMENTS: u64 = 1 << 40;
/// Arrow 0.17 named the codec under this key of a message's metadata.
const OLD_COMPRESSION_KEY: &str = "ARROW:experimental_compression";

/// One array of a batch. Its ranges are offsets in the file.
#[derive(Debug, Serialize, Deserialize)]
pub struct Node {
    pub len: u64,
    pub nulls: u64,
    pub validity: Range<u64>,
    /// The buffers of [`Kind::slot_bits`], followed by the buffers that offsets or views point into.
    pub buffers: Box<[Range<u64>]>,
    pub children: Box<[Node]>,
}

/// What the header of a record batch or a dictionary says.
pub struct Header {
    pub rows: u64,
    pub compression: Compression,
    pub columns: Vec<Node>,
}

/// The entries of a header that no array has taken yet.
struct Entries {
    nodes: std::vec::IntoIter<FieldNode>,
    buffers: std::vec::IntoIter<Range<u64>>,
    view_buffer_counts: std::vec::IntoIter<i64>,
    /// Before V5, unions and runs had a validity bitmap, which was never used.
    is_before_v5: bool,
    is_compressed: bool,
}

impl Header {
    pub fn parse(frame: &Frame, batch: RecordBatch, types: &[ColumnType]) -> Result<Self, Corruption> {
        Self::try_parse(frame, batch, types)
            .map_err(|reason| Corruption::at(frame.start, format!("the header of a record batch {reason}")))
    }

    fn try_parse(frame: &Frame, batch: RecordBatch, types: &[ColumnType]) -> Result<Self, &'static str> {
        let compression = compression(frame, batch).ok_or("names an unknown compression")?;
        let mut buffers = Vec::new();
        let mut unused = frame.body.end - frame.body.start;
        for buffer in batch.buffers().into_iter().flatten() {
            let len = buffer.length() as u64;
            let start = frame.body.start.saturating_add(buffer.offset() as u64);
            if len > 0 && (start.saturating_add(len) > frame.body.end || len > unused) {
                return Err("places a buffer outside the batch");
            }
            unused -= len;
            buffers.push(if len > 0 { start..start + len } else { 0..0 });
        }
        let mut entries = Entries {
            nodes: Vec::from_iter(batch.nodes().into_iter().flatten().copied()).into_iter(),
            buffers: buffers.into_iter(),
            view_buffer_counts: Vec::from_iter(batch.variadicBufferCounts().into_iter().flatten()).into_iter(),
            is_before_v5: frame.message().version() < MetadataVersion::V5,
            is_compressed: compression != Compression::None,
        };
        let rows = batch.length() as u64;
        let columns: Vec<Node> = types.iter().map(|column| entries.take(column)).collect::<Result<_, _>>()?;
        if rows > MAX_ELEMENTS || columns.iter().any(|column| column.len != rows) {
            return Err("gives the batch another number of rows than its columns have");
        }
        Ok(Self { rows, compression, columns })
    }
}

fn compression(frame: &Frame, batch: RecordBatch) -> Option<Compression> {
    if let Some(compression) = batch.compression() {
        return match compression.codec() {
            CompressionType::LZ4_FRAME => Some(Compression::Lz4),
            CompressionType::ZSTD => Some(Compression::Zstd),
            _ => None,
        };
    }
    let mut metadata = frame.message().custom_metadata().into_iter().flatten();
    let Some(entry) = metadata.find(|entry| entry.key() == Some(OLD_COMPRESSION_KEY)) else {
        return Some(Compression::None);
    };
    match &*entry.value()?.to_ascii_lowercase() {
        "lz4" | "lz4_frame" => Some(Compression::Lz4),
        "zstd" => Some(Compression::Zstd),
        _ => None,
    }
}

impl Entries {
    fn buffer(&mut self) -> Result<Range<u64>, &'static str> {
        self.buffers.next().ok_or("has fewer buffers than the schema needs")
    }

    fn take(&mut self, column: &ColumnType) -> Result<Node, &'static str> {
        let kind = column.kind;
        let entry = self.nodes.next().ok_or("has fewer arrays than the schema needs")?;
        let len = entry.length() as u64;
        let nulls = entry.null_count() as u64;
        if len > MAX_ELEMENTS || nulls > len {
            return Err("gives an array an impossible length or number of nulls");
        }
        let (validity, nulls) = match kind {
            Kind::Runs | Kind::SparseUnion | Kind::DenseUnion if self.is_before_v5 => (self.buffer()?, 0),
            Kind::Null | Kind::Runs | Kind::SparseUnion | Kind::DenseUnion => (0..0, 0),
            _ => (self.buffer()?, nulls),
        };
        let data_buffers = match kind {
            Kind::Binary(_) => 1,
            Kind::Views => self.view_buffer_counts.next().ok_or("does not count the buffers of a view")? as usize,
            _ => 0,
        };
        let buffer_count = kind.slot_bits().count().saturating_add(data_buffers);
        let buffers = (0..buffer_count).map(|_| self.buffer()).collect::<Result<_, _>>()?;
        let children = column.children.iter().map(|child| self.take(child)).collect::<Result<_, _>>()?;
        let node = Node { len, nulls, validity, buffers, children };

        let child_len = match kind {
            Kind::Struct | Kind::SparseUnion => len,
            Kind::FixedList(size) => len.saturating_mul(size),
            _ => 0,
        };
        if node.children.iter().any(|child| child.len < child_len) {
            return Err("has an array that is shorter than its parent needs");
        }
        let slots = if len == 0 { 0 } else { len + kind.extra_slots() };
        let holds = |buffer: &Range<u64>, bits: u64| bits.div_ceil(8) <= buffer.end - buffer.start;
        let is_large_enough = (nulls == 0 || holds(&node.validity, len))
            && kind.slot_bits().zip(&node.buffers).all(|(bits, buffer)| holds(buffer, slots.saturating_mul(bits)));
        if !self.is_compressed && !is_large_enough {
            return Err("has a buffer that is too short for its array");
        }
        Ok(node)
    }
}

impl Node {
    /// Calls `visit` with each buffer of this array and of the arrays inside it, unless the buffer is empty.
    pub fn for_each_buffer(&self, visit: &mut impl FnMut(&Range<u64>)) {
        self.buffers.iter().chain([&self.validity]).filter(|buffer| !buffer.is_empty()).for_each(&mut *visit);
        for child in &self.children {
            child.for_each_buffer(visit);
        }
    }
}

/// The bytes that hold some slots of `bits` bits each, relative to the start of their buffer.
pub fn slot_bytes(slots: &Range<u64>, bits: u64) -> Range<u64> {
    slots.start.saturating_mul(bits) / 8..slots.end.saturating_mul(bits).div_ceil(8)
}

/// Where a view of a long value points: the index among the array's data buffers, and the range in that buffer.
/// Returns `None` if the view holds its value itself.
pub fn view_target(view: &[u8; 16]) -> Option<(usize, Range<u64>)> {
    const MAX_INLINE_BYTES: u64 = 12;
    let [len, _, buffer, offset] = [0, 4, 8, 12].map(|at| crate::format::source::little(&view[at..at + 4]));
    (len > MAX_INLINE_BYTES).then_some((buffer as usize, offset..offset + len))
}
