//! Describes where a file's samples lie. Every format's layout has one of a few shapes.

mod blocks;
mod boxes;
mod grid;
mod joint;
mod lookups;
mod parts;
mod records;
mod tokens;

pub use blocks::{Block, BlockArray, Blocks, StoredObject, Variable};
pub use boxes::Region;
pub use grid::{ChunkPlaces, Grid, Keys, Place, Visit};
pub use joint::{Joint, Member};
pub use lookups::Lookups;
pub use records::{Checksum, Detail, Listing, OffsetTable, Places, Records};

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Corruption;
use super::about::Sizes;
use super::coalesce::coalesce;
use super::codec::Codec;
use super::extent::{Arrival, Extent, Part, Rows, share};
use super::modelled::Modelled;
use super::packing::Packing;
use super::table::Footer;
use crate::format::stored::{maybe_shared, shared};
use crate::lang::spec::Slab;

/// A reader of single samples reads at most this many bytes of a file's header.
const MAX_HEADER_READ: u64 = 16 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub(super) shape: Shape,
    /// Whether the file counts as one sample, however many rows it has.
    is_one_sample: bool,
    /// Whether only a slice of each sample is read, so that even all rows together are not the whole file.
    is_sliced: bool,
    #[serde(with = "maybe_shared")]
    surroundings: Option<Arc<Surroundings>>,
    #[serde(with = "maybe_shared")]
    lookups: Option<Arc<Lookups>>,
}

/// What a file holds besides the samples that its shape describes.
#[derive(Debug, Serialize, Deserialize)]
struct Surroundings {
    /// The file's true size.
    stored_bytes: u64,
    metadata: Vec<MetadataRange>,
}

/// Bytes that a format's library reads, in one request, to find the samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MetadataRange {
    /// The number of the object, which is 0 unless the file consists of several objects.
    pub object: u64,
    pub offset: u64,
    pub len: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Shape {
    Records(Records),
    Packed(#[serde(with = "shared")] Arc<Packed>),
    Grid(#[serde(with = "shared")] Arc<Grid>),
    Joint(#[serde(with = "shared")] Arc<Joint>),
    Blocks(#[serde(with = "shared")] Arc<Blocks>),
    Table(#[serde(with = "shared")] Arc<Footer>),
    /// A file whose index was not read. All of it counts as payload.
    Opaque {
        len: u64,
        samples: u64,
    },
    /// serde numbers the stored variants rightly only if a skipped variant comes last.
    #[serde(skip)]
    Modelled(Arc<Modelled>),
}

/// Records inside one compressed stream.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Packed {
    /// The length of the file, and the stream's range in it.
    pub len: u64,
    pub start: u64,
    pub end: u64,
    pub packing: Packing,
    pub inner: Records,
}

/// Tracks how many rows of a part have been turned into ranges.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub(super) rows: u64,
    pub is_done: bool,
}

impl Progress {
    pub const DONE: Self = Self { rows: 0, is_done: true };
}

impl From<Shape> for Layout {
    fn from(shape: Shape) -> Self {
        Self { shape, is_one_sample: false, is_sliced: false, surroundings: None, lookups: None }
    }
}

impl From<Records> for Layout {
    fn from(records: Records) -> Self {
        Shape::Records(records).into()
    }
}

impl From<Grid> for Layout {
    fn from(grid: Grid) -> Self {
        Shape::Grid(Arc::new(grid)).into()
    }
}

impl From<Blocks> for Layout {
    fn from(blocks: Blocks) -> Self {
        Shape::Blocks(Arc::new(blocks)).into()
    }
}

impl Layout {
    /// A raw file of `samples` equal samples. An empty file has none.
    pub fn raw(len: u64, samples: u64) -> Result<Self, Corruption> {
        match len {
            0 => Ok(Records::regular(0, 0, 0, 1, 0).into()),
            _ if len.is_multiple_of(samples) => {
                Ok(Records::regular(len, samples, 0, len / samples, len / samples).into())
            }
            _ => Err(Corruption::new(format!("it ends at offset {len}, which does not divide into {samples} samples"))),
        }
    }

    pub fn opaque(len: u64, samples: u64) -> Self {
        Shape::Opaque { len, samples }.into()
    }

    /// The layout of `records`. With a packing, they lie inside a compressed file of `len` bytes.
    pub(super) fn maybe_packed(records: Records, packing: Option<Packing>, len: u64) -> Self {
        match packing {
            Some(packing) => {
                Shape::Packed(Arc::new(Packed { len, start: 0, end: len, packing, inner: records })).into()
            }
            None => records.into(),
        }
    }

    /// The same samples in a file of `stored_bytes`. After each open of the file, a reader reads the ranges of
    /// `metadata` one after another, and a range that is listed twice only once.
    pub fn in_file(self, stored_bytes: u64, mut metadata: Vec<MetadataRange>) -> Self {
        let mut seen = HashSet::new();
        metadata.retain(|range| range.len > 0 && seen.insert(*range));
        metadata.iter_mut().for_each(|range| range.len = range.len.min(MAX_HEADER_READ));
        Self { surroundings: Some(Arc::new(Surroundings { stored_bytes, metadata })), ..self }
    }

    /// The metadata that is read after the file is opened for `part`. A read from start to end passes over it anyway.
    #[inline]
    pub fn metadata(&self, part: Part) -> &[MetadataRange] {
        match (&self.surroundings, &self.shape, part) {
            (_, Shape::Blocks(blocks), _) => &blocks.metadata,
            (None, ..)
            | (_, _, Part::Bytes { .. } | Part::Fragment(_))
            | (_, Shape::Records(_) | Shape::Packed(_), Part::Whole) => &[],
            (Some(surroundings), ..) => &surroundings.metadata,
        }
    }

    /// The same samples with an index that is read piece by piece, as rows need it.
    pub fn with_lookups(self, lookups: Lookups) -> Self {
        Self { lookups: lookups.finished().map(Arc::new), ..self }
    }

    /// Visits the nodes of the index that lead to `part`. A reader reads each node once while the file is open.
    #[inline]
    pub fn each_lookup(&self, part: Part, visit: &mut dyn FnMut(MetadataRange)) {
        let rows = match (&self.shape, part) {
            (_, Part::Bytes { .. } | Part::Fragment(_)) | (Shape::Records(_), Part::Whole) => return,
            // A read of all chunks starts with the whole header.
            (Shape::Grid(grid), Part::Whole) if grid.header > 0 && !self.is_sliced => return,
            (_, Part::Whole) => Rows { first: 0, count: self.rows() },
            (_, Part::Rows(rows)) => rows,
            (_, Part::Slice(slice)) => Rows { first: slice.row, count: 1 },
        };
        let steps = match &self.shape {
            Shape::Joint(joint) => return joint.each_lookup(rows, visit),
            Shape::Grid(grid) => grid.steps_of(rows),
            _ => rows,
        };
        if let Some(lookups) = &self.lookups {
            lookups.needed_for(steps).for_each(visit);
        }
    }

    /// Whether a reader needs nothing but the samples' own bytes once it knows this layout.
    #[inline]
    pub fn needs_no_metadata(&self) -> bool {
        matches!(self.shape, Shape::Records(_) | Shape::Opaque { .. }) && self.surroundings.is_none()
    }

    /// One array whose rows each lie in several places. Each of `parts` has one of those places for every row.
    pub fn side_by_side(mut parts: Vec<Self>) -> Self {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let members = parts.into_iter().map(|part| Member::new("", part, Vec::new()));
        Shape::Joint(Arc::new(Joint::of_rows(members.collect()))).into()
    }

    /// Undoes [`Self::side_by_side`].
    pub(super) fn parts_of_rows(&self) -> Vec<&Self> {
        match &self.shape {
            Shape::Joint(joint) => joint.members().iter().map(|member| &member.layout).collect(),
            _ => vec![self],
        }
    }

    pub fn into_one_sample(self) -> Self {
        Self { is_one_sample: self.rows() > 1, ..self }
    }

    /// The same array with its last axis counting the samples, if that axis has the length `samples`. The samples are
    /// then interleaved, and the whole array is one chunk.
    pub fn with_samples_last(&self, samples: u64) -> Option<Self> {
        let records = self.records().filter(|records| records.count > 0)?;
        let (axes, width) = records.detail.as_ref()?.array.as_ref()?;
        let shape = [&[samples, records.count], axes.strip_suffix(&[samples])?].concat();
        let start = records.places.get(0).start;
        let bytes = shape.iter().product::<u64>() * width;
        let (offset, len, mut codecs) = match &self.shape {
            Shape::Packed(packed) => {
                (packed.start, packed.end - packed.start, vec![Codec::Deflate, Codec::Skip(start)])
            }
            _ => (start, bytes, Vec::new()),
        };
        codecs.push(Codec::Transpose((1..shape.len()).chain([0]).collect()));
        let chunks = vec![(0, Place { offset, len, ..Place::default() })];
        let places = ChunkPlaces::Listed { chunks, indexes: Vec::new() };
        Some(Grid { codecs, places, ..Grid::new(shape.clone(), shape, *width).ok()? }.into())
    }

    pub(super) fn records(&self) -> Option<&Records> {
        match &self.shape {
            Shape::Records(records) => Some(records),
            Shape::Packed(packed) => Some(&packed.inner),
            _ => None,
        }
    }

    pub(super) fn rows(&self) -> u64 {
        match &self.shape {
            Shape::Records(records) => records.count,
            Shape::Packed(packed) => packed.inner.count,
            Shape::Grid(grid) => grid.rows(),
            Shape::Joint(joint) => joint.samples(),
            Shape::Blocks(blocks) => blocks.samples(),
            Shape::Table(footer) => footer.rows(),
            Shape::Modelled(table) => table.rows(),
            Shape::Opaque { samples, .. } => *samples,
        }
    }

    pub fn samples(&self) -> u64 {
        if self.is_one_sample { 1 } else { self.rows() }
    }

    /// The number of samples in a chunk, for formats that have chunks. For a table, it is the size of the first group.
    pub fn samples_per_chunk(&self) -> Option<u64> {
        match &self.shape {
            _ if self.is_one_sample => None,
            Shape::Grid(grid) => Some(grid.rows_per_chunk()),
            Shape::Joint(joint) => joint.largest()?.samples_per_chunk(),
            Shape::Blocks(blocks) => blocks.chunk_ends.first().copied(),
            Shape::Table(footer) => footer.group_ends().find(|end| *end > 0),
            _ => None,
        }
    }

    /// The stored payload bytes, and the total stored bytes.
    pub fn totals(&self) -> (u64, u64) {
        let (payload, stored) = match &self.shape {
            Shape::Records(records) => (records.places.payload(records.all()), records.len),
            Shape::Packed(packed) => (packed.payload(packed.inner.all()), packed.len),
            Shape::Grid(grid) => grid.totals(),
            Shape::Joint(joint) => (joint.payload(), joint.payload()),
            Shape::Blocks(blocks) => blocks.totals(),
            Shape::Table(footer) => footer.totals(),
            Shape::Modelled(table) => (table.len, table.len),
            Shape::Opaque { len, .. } => (*len, *len),
        };
        (payload, self.surroundings.as_ref().map_or(stored, |surroundings| surroundings.stored_bytes))
    }

    /// The stored sizes of the file's samples.
    pub fn sizes(&self) -> Sizes {
        match &self.shape {
            Shape::Records(records) if !self.is_one_sample => records.sizes(),
            Shape::Packed(packed) if packed.holds_full_payload() && !self.is_one_sample => packed.inner.sizes(),
            Shape::Joint(joint) if !self.is_one_sample => joint.sizes(),
            Shape::Blocks(blocks) if !self.is_one_sample => blocks.sizes(),
            _ => Sizes::repeated(self.totals().0.div_ceil(self.samples().max(1)), self.samples()),
        }
    }

    /// The bytes of an array once it is decoded, as far as they are known.
    pub(super) fn decoded_bytes(&self) -> u64 {
        match (&self.shape, self.records()) {
            (Shape::Grid(grid), _) if self.undecodable().is_none() => grid.shape.iter().product::<u64>() * grid.width,
            (_, Some(records)) => records.places.payload(records.all()),
            _ => self.totals().0,
        }
    }

    /// The object and the offset of an array's first stored bytes.
    pub(super) fn first_place(&self) -> Option<(u64, u64)> {
        match &self.shape {
            Shape::Records(records) if records.count > 0 => Some((0, records.places.get(0).start)),
            Shape::Packed(packed) => Some((0, packed.start)),
            Shape::Joint(joint) => joint.largest()?.first_place(),
            Shape::Grid(grid) => {
                let ChunkPlaces::Listed { chunks, .. } = &grid.places else { return None };
                chunks.first().map(|(_, place)| (place.object, place.offset))
            }
            _ => None,
        }
    }

    /// The file's arrays that are stored in chunks.
    pub(super) fn grids(&self) -> Vec<&Grid> {
        match &self.shape {
            Shape::Grid(grid) => vec![grid],
            Shape::Joint(joint) => joint.members().iter().flat_map(|member| member.layout.grids()).collect(),
            _ => Vec::new(),
        }
    }

    /// The numbers of the objects, for a file that is a folder.
    pub(super) fn objects(&self) -> Vec<u64> {
        match &self.shape {
            Shape::Grid(grid) => grid.objects(),
            Shape::Joint(joint) => joint.objects(),
            Shape::Blocks(blocks) => (0..blocks.objects.len() as u64).collect(),
            _ => Vec::new(),
        }
    }

    /// Appends `/` and an object's path inside the file, for a file that is a folder.
    pub(super) fn push_object_name(&self, object: u64, out: &mut String) {
        match &self.shape {
            Shape::Grid(grid) => grid.keys.iter().for_each(|keys| keys.push_name(object, out)),
            Shape::Joint(joint) => joint.push_object_name(object, out),
            Shape::Blocks(blocks) => out.extend(["/", &blocks.objects[object as usize].name]),
            _ => {}
        }
    }

    /// Whether a sample lies in arrays that were chosen from the file, rather than in one range or one array.
    pub fn is_joint(&self) -> bool {
        matches!(self.shape, Shape::Joint(_))
    }

    /// The shapes of the rows that a slice must fit. A file that cannot be sliced has one shape, without axes.
    pub fn row_shapes(&self) -> Vec<&[u64]> {
        if let Shape::Joint(joint) = &self.shape {
            joint.row_shapes()
        } else {
            vec![self.row_shape().unwrap_or_default()]
        }
    }

    fn row_shape(&self) -> Option<&[u64]> {
        match &self.shape {
            Shape::Grid(grid) if grid.elements_per_row > 1 => Some(std::slice::from_ref(&grid.elements_per_row)),
            Shape::Grid(grid) => Some(&grid.shape[1..]),
            Shape::Blocks(blocks) => Some(&blocks.row_shape),
            _ => Some(&self.records()?.detail.as_ref()?.array.as_ref()?.0),
        }
    }

    /// Whether the stage `blocks` can split the file.
    #[inline]
    pub fn is_plain(&self) -> bool {
        match &self.shape {
            Shape::Joint(joint) => joint.members().iter().all(|member| member.layout.is_plain()),
            shape => matches!(shape, Shape::Records(_) | Shape::Opaque { .. }),
        }
    }

    /// Whether each sample is one uncompressed record, as the stage `pack` needs.
    pub fn has_plain_records(&self) -> bool {
        matches!(self.shape, Shape::Records(_)) && !self.is_one_sample
    }

    /// The first feature of the file that wlrun cannot decode, so that reading it needs `decode = none`.
    pub fn undecodable(&self) -> Option<String> {
        match &self.shape {
            Shape::Grid(grid) => grid.codecs.iter().find_map(|codec| codec.unsupported()),
            Shape::Joint(joint) => joint.undecodable(),
            Shape::Table(footer) => footer.undecodable(),
            Shape::Records(records) => records.detail.as_ref()?.undecodable.clone(),
            _ => None,
        }
    }

    /// Converts an array of records to a grid, which slicing needs.
    pub(super) fn sliceable(self, array: Option<(Vec<u64>, u64)>) -> Self {
        let as_grid = || {
            let records = self.records()?;
            let (row, width) = array.or_else(|| records.detail.as_ref()?.array.clone())?;
            let shape = [&[records.count], &row[..]].concat();
            let first = records.places.get(0).start;
            let mut grid = Grid { header: records.header, ..Grid::new(shape.clone(), shape, width).ok()? };
            let mut place = Place { offset: first, len: grid.chunk_bytes(), ..Place::default() };
            if let Shape::Packed(packed) = &self.shape {
                // The stream of an array that `sample_size` cuts may hold more elements than the rows do.
                let elements = (records.len - first) / width;
                if let [elements_per_row] = row[..]
                    && elements > records.count * elements_per_row
                {
                    let uncut = Grid::new(vec![elements], vec![elements], width).ok()?;
                    grid = Grid { header: records.header, elements_per_row, ..uncut };
                }
                grid.codecs = vec![Codec::Deflate, Codec::Skip(first)];
                place.offset = packed.start;
                place.len = packed.end - packed.start;
            }
            grid.places = ChunkPlaces::Listed { chunks: vec![(0, place)], indexes: Vec::new() };
            Some(Shape::Grid(Arc::new(grid)))
        };
        Self { shape: as_grid().unwrap_or_else(|| self.shape.clone()), is_sliced: true, ..self }
    }

    /// The offset and the length of the header or index that a reader reads when it opens an object.
    pub fn index_range(&self, object: u64, part: Part) -> Option<(u64, u64)> {
        let header = match (&self.shape, part) {
            (Shape::Modelled(table), _) if table.index_bytes > 0 => {
                return Some((table.len - table.index_bytes, table.index_bytes));
            }
            (Shape::Joint(joint), _) => return joint.index_range(object),
            (Shape::Grid(grid), _) if object > 0 => return grid.index_of(object),
            (Shape::Grid(grid), _) if self.lookups.is_none() && (part != Part::Whole || self.is_sliced) => grid.header,
            (Shape::Records(records), Part::Rows(_) | Part::Slice(_)) => records.header,
            _ => 0,
        };
        (header > 0).then_some((0, header.min(MAX_HEADER_READ)))
    }

    /// Whether a reader of `part` reads a header or an index between the open of an object and its first data.
    pub fn reads_index_first(&self, object: u64, part: Part) -> bool {
        let mut has_nodes = false;
        self.each_lookup(part, &mut |node| has_nodes |= node.object == object);
        let has_metadata = self.metadata(part).last().is_some_and(|range| range.object == object);
        has_nodes || has_metadata || self.index_range(object, part).is_some()
    }

    /// Appends the next ranges that `part` needs, at least one.
    pub fn extents(&self, part: Part, slab: &Slab, progress: &mut Progress, out: &mut Vec<Extent>) {
        let wanted = match part {
            _ if let Some(file) = self.detail().and_then(|detail| detail.tensor_file.as_ref()) => {
                return file.extents(part, false, progress, out);
            }
            Part::Whole => Rows { first: 0, count: self.rows() },
            Part::Rows(rows) => rows,
            Part::Slice(slice) => {
                progress.is_done = true;
                return slice.extents(self.records().expect("`shard(slices)` is checked against the files"), out);
            }
            Part::Bytes { offset, len } => {
                progress.is_done = true;
                return out.push(self.block(offset, len));
            }
            Part::Fragment(fragment) => {
                progress.is_done = true;
                let records = self.records().expect("`pack` is checked against the files");
                return out.push(fragment.extent(records.places.get(fragment.row).start));
            }
        };
        let rows = Rows::between(wanted.first + progress.rows, wanted.end());
        let is_whole = part == Part::Whole;
        let known = out.len();
        let mut completed = None;
        match &self.shape {
            Shape::Records(records) if is_whole => out.push(records.whole()),
            Shape::Records(records) => {
                if let Some(table) = records.offset_table() {
                    out.push(Extent::framing(0, table.position(rows.first), table.position(rows.end() + 1)));
                }
                out.push(records.leading(rows));
            }
            Shape::Packed(packed) if is_whole => {
                out.push(Extent::of(rows, 0, packed.len, packed.payload(rows), Arrival::Evenly));
            }
            Shape::Packed(packed) => {
                out.push(Extent::of(rows, packed.start, packed.end, packed.payload(rows), Arrival::AtEnd));
            }
            Shape::Grid(grid) => {
                if is_whole && !self.is_sliced && progress.rows == 0 && grid.header > 0 {
                    out.push(Extent::framing(0, 0, grid.header));
                }
                grid.extents(grid.leading(rows, slab), slab, out);
            }
            Shape::Joint(joint) => completed = Some(joint.extents(wanted, rows, slab, out)),
            Shape::Blocks(blocks) => blocks.extents(blocks.leading(rows), slab, out),
            Shape::Table(footer) => footer.leading_extents(rows, out),
            Shape::Modelled(table) => table.leading_extents(rows, out),
            Shape::Opaque { len, .. } if is_whole => out.push(Extent::of(rows, 0, *len, *len, Arrival::Evenly)),
            Shape::Opaque { len, samples } => {
                out.push(Extent::of(rows, 0, *len, share(*len, rows.first, rows.count, *samples), Arrival::AtEnd));
            }
        }
        if matches!(self.shape, Shape::Grid(_) | Shape::Packed(_) | Shape::Opaque { .. })
            && !(is_whole && slab.is_whole())
        {
            out[known..].iter_mut().for_each(|extent| extent.is_over_read = extent.samples > 0);
        }
        progress.rows += completed.or(out.last().map(|last| last.rows.count)).unwrap_or(0);
        progress.is_done = progress.rows == wanted.count;
        if self.is_one_sample {
            out[known..].iter_mut().for_each(|extent| (extent.samples, extent.arrival) = (1, Arrival::Later));
            if progress.is_done
                && let Some(last) = out.last_mut()
            {
                last.close();
            }
        }
    }

    /// Fills `out` with all the ranges of these parts, and merges ranges that are at most `gap` bytes apart.
    pub fn coalesced(&self, parts: impl Iterator<Item = Part>, slab: &Slab, gap: u64, out: &mut Vec<Extent>) {
        for part in parts {
            let mut progress = Progress::default();
            while !progress.is_done {
                self.extents(part, slab, &mut progress, out);
            }
        }
        self.coalesce(out, gap);
    }

    /// Merges ranges that are at most `gap` bytes apart. Rows of several arrays are read array by array for that.
    /// The look-ups in a table of offsets become one read, which comes first.
    pub(super) fn coalesce(&self, extents: &mut Vec<Extent>, gap: u64) {
        if matches!(&self.shape, Shape::Joint(joint) if !joint.has_groups()) {
            extents.sort_by_key(|extent| extent.array);
        }
        if self.records().and_then(Records::offset_table).is_some() {
            let look_ups = extents.extract_if(.., |extent| extent.samples == 0);
            let joined = look_ups.reduce(|a, b| Extent::framing(0, a.start.min(b.start), a.end.max(b.end)));
            extents.splice(..0, joined);
        }
        coalesce(extents, gap);
    }

    /// The offset and the length of what must be read, and given to [`feed`](Self::feed), before a part can be located.
    pub fn missing_range(&self, part: Part) -> Option<(u64, u64)> {
        let Shape::Table(footer) = &self.shape else { return None };
        footer.missing_range(if let Part::Rows(rows) = part { rows } else { Rows { first: 0, count: footer.rows() } })
    }

    pub fn feed(&self, offset: u64, bytes: &[u8]) -> Result<(), Corruption> {
        if let Shape::Table(footer) = &self.shape { footer.feed(offset, bytes) } else { Ok(()) }
    }

    /// Whether the file's samples are lines.
    #[inline]
    pub fn is_text(&self) -> bool {
        self.detail().is_some_and(|detail| detail.has_lines)
    }

    /// Whether a range of bytes is read as just that range.
    #[inline]
    pub fn has_plain_blocks(&self) -> bool {
        self.detail().is_none_or(|detail| !detail.has_lines && detail.tensor_file.is_none())
    }

    #[inline]
    fn detail(&self) -> Option<&Detail> {
        self.records()?.detail.as_deref()
    }

    pub fn has_tensors(&self) -> bool {
        self.has_plain_records() && self.detail().is_some_and(|detail| !detail.tensor_axes.is_empty())
    }

    /// A block of text includes the lines that start in it, so the read continues to the end of the last such line.
    fn block(&self, offset: u64, len: u64) -> Extent {
        let text = if self.is_text() { self.records() } else { None };
        let rows = text.map_or(Rows::default(), |records| records.starting_within(offset..offset + len));
        let end = match text {
            Some(records) if rows.count > 0 => records.places.get(rows.end() - 1).end,
            _ => 0,
        };
        Extent {
            samples: 1,
            is_over_read: true,
            ..Extent::of(rows, offset, end.max(offset + len), len, Arrival::AtEnd)
        }
    }
}

impl Packed {
    /// Whether compression left at least as many bytes as the payload has.
    fn holds_full_payload(&self) -> bool {
        self.inner.places.payload(self.inner.all()) <= self.end - self.start
    }

    /// Only bytes that move count, so each row gets its share of what compression left.
    fn payload(&self, rows: Rows) -> u64 {
        let [before, within, all] =
            [Rows::between(0, rows.first), rows, self.inner.all()].map(|rows| self.inner.places.payload(rows));
        share(all.min(self.end - self.start), before, within, all)
    }
}
