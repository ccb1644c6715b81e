//! Builds arrays from the bytes of some rows. The library's reader needs a whole batch, and allocates any length that a
//! compressed buffer claims.

use std::io::Read;
use std::ops::Range;

use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use super::nodes::{Node, slot_bytes, view_target};
use super::schema::{ColumnType, Kind};
use crate::format::Corruption;
use crate::format::source::little;
use crate::format::table::Ranges;
use crate::lang::spec::Compression;

const MAX_DECOMPRESSED_BYTES: u64 = 8 << 30;
/// A buffer that claims more than this grows with the bytes that really come out.
const MAX_RESERVED_BYTES: u64 = 64 << 20;
/// This length before a compressed buffer says that the buffer is stored as it is.
const NOT_COMPRESSED: u64 = u64::MAX;

pub struct Decoder<'a> {
    pub held: &'a Ranges,
    pub compression: Compression,
    /// Returns the values of the dictionary with an id.
    pub dictionary: &'a dyn Fn(i64) -> Option<ArrayData>,
}

/// A buffer, of which only a part may be in memory.
enum Source<'a> {
    Stored(&'a Ranges, &'a Range<u64>),
    Decompressed(Buffer),
}

impl Source<'_> {
    fn bytes(&self, range: Range<u64>) -> Result<Buffer, Corruption> {
        let len = range.end - range.start;
        let bytes = match self {
            _ if len == 0 => Some(Buffer::default()),
            Self::Stored(held, buffer) if range.end <= buffer.end - buffer.start => {
                held.from(buffer.start + range.start, len).map(|rest| rest.slice(..len as usize).into())
            }
            Self::Decompressed(buffer) if range.end <= buffer.len() as u64 => {
                Some(buffer.slice_with_length(range.start as usize, len as usize))
            }
            Self::Stored(..) | Self::Decompressed(_) => None,
        };
        bytes.ok_or_else(|| Corruption::new("a value lies outside its buffer"))
    }

    fn bits(&self, elements: &Range<u64>) -> Result<BooleanBuffer, Corruption> {
        let bytes = self.bytes(slot_bytes(elements, 1))?;
        Ok(BooleanBuffer::new(bytes, (elements.start % 8) as usize, (elements.end - elements.start) as usize))
    }
}

impl Decoder<'_> {
    fn source<'a>(&'a self, buffer: &'a Range<u64>) -> Result<Source<'a>, Corruption> {
        let stored = Source::Stored(self.held, buffer);
        if self.compression == Compression::None || buffer.is_empty() {
            return Ok(stored);
        }
        let len = little(&stored.bytes(0..8)?);
        let bytes = stored.bytes(8..buffer.end - buffer.start)?;
        if len == NOT_COMPRESSED {
            return Ok(Source::Decompressed(bytes));
        }
        if len > MAX_DECOMPRESSED_BYTES {
            return Err(Corruption::new("a buffer claims to decompress to over 8 GiB"));
        }
        let plain = decompress(self.compression, &bytes, len)
            .map_err(|error| Corruption::new(format!("a buffer does not decompress: {error}")))?;
        if plain.len() as u64 != len {
            return Err(Corruption::new("a buffer does not decompress to the length that it claims"));
        }
        Ok(Source::Decompressed(Buffer::from_vec(plain)))
    }

    /// Builds and validates the array of some elements of `node`.
    pub fn array(&self, column: &ColumnType, node: &Node, elements: Range<u64>) -> Result<ArrayData, Corruption> {
        if elements.end > node.len {
            return Err(Corruption::new("a list reaches beyond its values"));
        }
        if elements.is_empty() {
            return Ok(ArrayData::new_empty(&column.data_type));
        }
        let kind = column.kind;
        let len = elements.end - elements.start;
        let nulls =
            if node.nulls > 0 { Some(NullBuffer::new(self.source(&node.validity)?.bits(&elements)?)) } else { None };
        if len == node.len && nulls.as_ref().is_some_and(|nulls| nulls.null_count() as u64 != node.nulls) {
            return Err(Corruption::new("an array has another number of nulls than its header says"));
        }
        let mut buffers = Vec::new();
        for (bits, buffer) in kind.slot_bits().zip(&node.buffers) {
            let source = self.source(buffer)?;
            buffers.push(match bits {
                1 => source.bits(&elements)?.sliced(),
                _ => source.bytes(slot_bytes(&(elements.start..elements.end + kind.extra_slots()), bits))?,
            });
        }
        // The elements of the children that are wanted, or `None` if any element may be pointed to.
        let child_elements = match kind {
            Kind::Binary(bits) => {
                let bytes = start_at_zero(&mut buffers[0], bits)?;
                buffers.push(self.source(&node.buffers[1])?.bytes(bytes)?);
                None
            }
            Kind::Views => {
                buffers = self.gather_views(node, &buffers[0], nulls.as_ref())?;
                None
            }
            Kind::List(bits) => Some(start_at_zero(&mut buffers[0], bits)?),
            Kind::FixedList(size) => Some(elements.start * size..elements.end * size),
            Kind::Struct | Kind::SparseUnion => Some(elements.clone()),
            Kind::Null | Kind::Fixed(_) | Kind::ListViews(_) | Kind::DenseUnion | Kind::Runs => None,
        };
        let mut children = Vec::new();
        for (column, node) in column.children.iter().zip(&node.children) {
            children.push(self.array(column, node, child_elements.clone().unwrap_or(0..node.len))?);
        }
        if let (Some(id), DataType::Dictionary(_, values)) = (column.dictionary, &column.data_type) {
            // A column of nothing but nulls needs no dictionary.
            children.push((self.dictionary)(id).unwrap_or_else(|| ArrayData::new_empty(values)));
        }
        let builder = ArrayData::builder(column.data_type.clone())
            .len(len as usize)
            .offset(if kind == Kind::Runs { elements.start as usize } else { 0 })
            .nulls(nulls)
            .buffers(buffers)
            .child_data(children);
        Ok(builder.align_buffers(true).build()?)
    }

    /// Returns views that point into buffers of just their own values, followed by those buffers.
    fn gather_views(&self, node: &Node, views: &[u8], nulls: Option<&NullBuffer>) -> Result<Vec<Buffer>, Corruption> {
        let sources: Vec<Source> = node.buffers[1..].iter().map(|data| self.source(data)).collect::<Result<_, _>>()?;
        let mut new_views: Vec<u128> = Vec::new();
        // Each entry is the index of a source, and a range of it that neighbouring views point into.
        let mut runs: Vec<(usize, Range<u64>)> = Vec::new();
        for (element, view) in views.as_chunks::<16>().0.iter().enumerate() {
            let mut view = if nulls.is_some_and(|nulls| nulls.is_null(element)) { [0; 16] } else { *view };
            if let Some((source, target)) = view_target(&view) {
                match runs.last_mut() {
                    Some((last_source, run)) if *last_source == source && run.end == target.start => {
                        run.end = target.end
                    }
                    _ => runs.push((source, target.clone())),
                }
                let offset = target.start - runs[runs.len() - 1].1.start;
                view[8..12].copy_from_slice(&(runs.len() as u32 - 1).to_le_bytes());
                view[12..].copy_from_slice(&(offset as u32).to_le_bytes());
            }
            new_views.push(u128::from_le_bytes(view));
        }
        let no_buffer = || Corruption::new("a view points to a buffer that does not exist");
        let data = runs.into_iter().map(|(source, run)| sources.get(source).ok_or_else(no_buffer)?.bytes(run));
        [Ok(Buffer::from_vec(new_views))].into_iter().chain(data).collect()
    }
}

/// Subtracts the first offset from all offsets, and returns the range that they covered.
fn start_at_zero(offsets: &mut Buffer, bits: u64) -> Result<Range<u64>, Corruption> {
    let width = bits as usize / 8;
    let first = little(&offsets[..width]);
    let last = little(&offsets[offsets.len() - width..]);
    if first > last {
        return Err(Corruption::new("a column's offsets are out of order"));
    }
    if first > 0 {
        let shifted = offsets.chunks(width).map(|offset| little(offset).wrapping_sub(first));
        *offsets = if bits == 32 { shifted.map(|offset| offset as u32).collect() } else { shifted.collect() };
    }
    Ok(first..last)
}

/// Returns at most one byte more than `len`.
fn decompress(compression: Compression, bytes: &[u8], len: u64) -> std::io::Result<Vec<u8>> {
    if compression == Compression::Zstd && len <= MAX_RESERVED_BYTES {
        return zstd::bulk::decompress(bytes, len as usize);
    }
    let mut plain = Vec::with_capacity(len.min(MAX_RESERVED_BYTES) as usize + 1);
    if compression == Compression::Zstd {
        zstd::Decoder::with_buffer(bytes)?.take(len + 1).read_to_end(&mut plain)?;
        return Ok(plain);
    }
    // The library takes the end of its input for the end of a frame. With more input, it fails on a frame that is cut.
    let mut input = bytes.chain(&[0xff; 4][..]);
    lz4_flex::frame::FrameDecoder::new(&mut input).take(len + 1).read_to_end(&mut plain)?;
    let (unread, unread_padding) = input.into_inner();
    if !unread.is_empty() || unread_padding.len() < 4 {
        return Err(std::io::Error::other("it is not exactly one LZ4 frame"));
    }
    Ok(plain)
}
