//! Where a file's samples lie. Every format is one of a few shapes.

mod boxes;
mod grid;
mod records;

pub use boxes::Region;
pub use grid::{ChunkPlaces, Grid, Keys, Place, Visit};
pub use records::{Checksum, Detail, Listing, Places, Records};

use std::sync::Arc;

use super::Damage;
use super::about::Sizes;
use super::coalesce::coalesce;
use super::codec::Codec;
use super::extent::{Arrival, Extent, Part, Rows, share};
use super::modelled::Modelled;
use super::table::Footer;
use crate::lang::spec::Slab;

/// Of a longer header, a reader of single samples is charged this much.
const MAX_HEADER_READ: u64 = 16 << 20;

#[derive(Clone, Debug)]
pub struct Layout {
    pub(super) shape: Shape,
    /// Whether the file counts as one sample, however many rows it has.
    is_one_sample: bool,
    /// Whether slabs are read of it, so that even all its rows are not the whole file.
    is_sliced: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Records(Records),
    Packed(Arc<Packed>),
    Grid(Arc<Grid>),
    Table(Arc<Footer>),
    Modelled(Arc<Modelled>),
    /// A file whose index was not read. All of it counts as payload.
    Opaque {
        len: u64,
        samples: u64,
    },
}

/// Records inside one compressed stream.
#[derive(Debug)]
pub(super) struct Packed {
    /// The length of the file, and the stream's range in it.
    pub len: u64,
    pub start: u64,
    pub end: u64,
    /// Otherwise it is bare deflate.
    pub is_gzip: bool,
    pub inner: Records,
}

/// How far the ranges of a part have been given out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    rows: u64,
    pub is_done: bool,
}

impl From<Shape> for Layout {
    fn from(shape: Shape) -> Self {
        Self { shape, is_one_sample: false, is_sliced: false }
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

impl Layout {
    /// A raw file of `samples` equal samples. An empty file has none.
    pub fn raw(len: u64, samples: u64) -> Result<Self, Damage> {
        match len {
            0 => Ok(Records::regular(0, 0, 0, 1, 0).into()),
            _ if len.is_multiple_of(samples) => {
                Ok(Records::regular(len, samples, 0, len / samples, len / samples).into())
            }
            _ => Err(Damage::new(format!("it ends at offset {len}, which does not divide into {samples} samples"))),
        }
    }

    pub fn opaque(len: u64, samples: u64) -> Self {
        Shape::Opaque { len, samples }.into()
    }

    /// `records` as they are, or inside a gzip file of `len` bytes.
    pub(super) fn maybe_gzip(records: Records, is_gzip: bool, len: u64) -> Self {
        match is_gzip {
            true => Shape::Packed(Arc::new(Packed { len, start: 0, end: len, is_gzip, inner: records })).into(),
            false => records.into(),
        }
    }

    pub fn into_one_sample(self) -> Self {
        Self { is_one_sample: self.rows() > 1, ..self }
    }

    /// The same array with its last axis counting the samples, if that has so many. They then lie
    /// interleaved, and the whole array is one chunk.
    pub fn with_samples_last(&self, samples: u64) -> Option<Self> {
        let records = self.records().filter(|records| records.count > 0)?;
        let (axes, width) = records.detail.as_ref()?.array.as_ref()?;
        let shape = [&[samples, records.count], axes.strip_suffix(&[samples])?].concat();
        let (start, bytes) = (records.places.get(0).start, shape.iter().product::<u64>() * width);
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
            Shape::Grid(grid) => grid.shape[0],
            Shape::Table(footer) => footer.rows(),
            Shape::Modelled(table) => table.rows(),
            Shape::Opaque { samples, .. } => *samples,
        }
    }

    pub fn samples(&self) -> u64 {
        if self.is_one_sample { 1 } else { self.rows() }
    }

    /// The samples of a chunk, for formats that have their own. In a table, those of the first.
    pub fn samples_per_chunk(&self) -> Option<u64> {
        match &self.shape {
            _ if self.is_one_sample => None,
            Shape::Grid(grid) => Some(grid.chunk[0].min(grid.shape[0]).max(1)),
            Shape::Table(footer) => footer.group_ends().find(|end| *end > 0),
            _ => None,
        }
    }

    /// The payload that is stored, and all bytes that are.
    pub fn totals(&self) -> (u64, u64) {
        match &self.shape {
            Shape::Records(records) => (records.places.payload(records.all()), records.len),
            Shape::Packed(packed) => (packed.payload(packed.inner.all()), packed.len),
            Shape::Grid(grid) => grid.totals(),
            Shape::Table(footer) => footer.totals(),
            Shape::Modelled(table) => (table.len, table.len),
            Shape::Opaque { len, .. } => (*len, *len),
        }
    }

    /// The sizes of its samples, as they are stored.
    pub fn sizes(&self) -> Sizes {
        match &self.shape {
            Shape::Records(records) if !self.is_one_sample => records.sizes(),
            Shape::Packed(packed) if packed.totals_are_unchanged() && !self.is_one_sample => packed.inner.sizes(),
            _ => Sizes::repeated(self.totals().0.div_ceil(self.samples().max(1)), self.samples()),
        }
    }

    /// The shape of a row, if the file is an array that can be sliced.
    pub fn row_shape(&self) -> Option<&[u64]> {
        match &self.shape {
            Shape::Grid(grid) => Some(&grid.shape[1..]),
            _ => Some(&self.records()?.detail.as_ref()?.array.as_ref()?.0),
        }
    }

    /// Whether `blocks` can cut it.
    pub fn is_plain(&self) -> bool {
        matches!(self.shape, Shape::Records(_) | Shape::Opaque { .. })
    }

    /// The first feature that only `decode = none` can do without.
    pub fn undecodable(&self) -> Option<String> {
        match &self.shape {
            Shape::Grid(grid) => grid.codecs.iter().find_map(|codec| codec.unsupported()),
            Shape::Table(footer) => footer.undecodable(),
            _ => None,
        }
    }

    /// An array of records as the grid that slices need.
    pub(super) fn sliceable(self, array: Option<(Vec<u64>, u64)>) -> Self {
        let as_grid = || {
            let records = self.records()?;
            let (row, width) = array.or_else(|| records.detail.as_ref()?.array.clone())?;
            let (shape, first) = ([&[records.count], &row[..]].concat(), records.places.get(0).start);
            let mut grid = Grid { header: records.header, ..Grid::new(shape.clone(), shape, width).ok()? };
            let mut place = Place { offset: first, len: grid.chunk_bytes(), ..Place::default() };
            if let Shape::Packed(packed) = &self.shape {
                grid.codecs = vec![Codec::Deflate, Codec::Skip(first)];
                (place.offset, place.len) = (packed.start, packed.end - packed.start);
            }
            grid.places = ChunkPlaces::Listed { chunks: vec![(0, place)], indexes: Vec::new() };
            Some(Shape::Grid(Arc::new(grid)))
        };
        Self { shape: as_grid().unwrap_or_else(|| self.shape.clone()), is_sliced: true, ..self }
    }

    /// What a reader takes of an object, on opening it, to find its way there: an offset and a length.
    pub fn index_range(&self, object: u64, part: Part) -> Option<(u64, u64)> {
        let header = match (&self.shape, part) {
            (Shape::Modelled(table), _) => return Some((table.len - table.index_bytes, table.index_bytes)),
            (Shape::Grid(grid), _) if object > 0 => return grid.index_of(object),
            (Shape::Grid(grid), _) if part != Part::Whole || self.is_sliced => grid.header,
            (Shape::Records(records), Part::Rows(_)) => records.header,
            _ => 0,
        };
        (header > 0).then_some((0, header.min(MAX_HEADER_READ)))
    }

    /// Appends the next ranges that `part` needs, at least one.
    pub fn extents(&self, part: Part, slab: &Slab, progress: &mut Progress, out: &mut Vec<Extent>) {
        let wanted = match part {
            Part::Whole => Rows { first: 0, count: self.rows() },
            Part::Rows(rows) => rows,
            Part::Bytes { offset, len } => {
                progress.is_done = true;
                return out.push(self.block(offset, len));
            }
        };
        let (rows, is_whole, known) =
            (Rows::between(wanted.first + progress.rows, wanted.end()), part == Part::Whole, out.len());
        match &self.shape {
            Shape::Records(records) if is_whole => out.push(records.whole()),
            Shape::Records(records) => out.push(records.leading(rows)),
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
        progress.rows += out.last().map_or(0, |last| last.rows.count);
        progress.is_done = progress.rows == wanted.count;
        if self.is_one_sample {
            out[known..].iter_mut().for_each(|extent| (extent.samples, extent.arrival) = (1, Arrival::Later));
            out.last_mut().filter(|_| progress.is_done).map(Extent::close);
        }
    }

    /// Fills `out` with all the ranges of these parts, those at most `gap` apart as one.
    pub fn coalesced(&self, parts: impl Iterator<Item = Part>, slab: &Slab, gap: u64, out: &mut Vec<Extent>) {
        for part in parts {
            let mut progress = Progress::default();
            while !progress.is_done {
                self.extents(part, slab, &mut progress, out);
            }
        }
        coalesce(out, gap);
    }

    /// The offset and the length of what must be read, and given to [`learn`](Self::learn), before a part can be located.
    pub fn lacks(&self, part: Part) -> Option<(u64, u64)> {
        let Shape::Table(footer) = &self.shape else { return None };
        footer.lacks(if let Part::Rows(rows) = part { rows } else { Rows { first: 0, count: footer.rows() } })
    }

    pub fn learn(&self, offset: u64, bytes: &[u8]) -> Result<(), Damage> {
        if let Shape::Table(footer) = &self.shape { footer.learn(offset, bytes) } else { Ok(()) }
    }

    /// A block of text owns the lines that start in it, and reads on to the end of the last.
    fn block(&self, offset: u64, len: u64) -> Extent {
        let text =
            self.records().filter(|records| records.detail.as_ref().is_some_and(|detail| detail.delimiter.is_some()));
        let rows = text.map_or(Rows::default(), |records| records.starting_within(offset..offset + len));
        let end = text.filter(|_| rows.count > 0).map_or(0, |records| records.places.get(rows.end() - 1).end);
        Extent {
            samples: 1,
            is_over_read: true,
            ..Extent::of(rows, offset, end.max(offset + len), len, Arrival::AtEnd)
        }
    }
}

impl Packed {
    /// Whether compression left at least as many bytes as the payload has.
    fn totals_are_unchanged(&self) -> bool {
        self.inner.places.payload(self.inner.all()) <= self.end - self.start
    }

    /// Only bytes that move count, so each row gets its share of what compression left.
    fn payload(&self, rows: Rows) -> u64 {
        let [before, own, all] =
            [Rows::between(0, rows.first), rows, self.inner.all()].map(|rows| self.inner.places.payload(rows));
        share(all.min(self.end - self.start), before, own, all)
    }
}
