//! Arrays that are stored as a regular grid of chunks. The first axis counts samples.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::boxes::Region;
use crate::format::Corruption;
use crate::format::codec::Codec;
use crate::format::extent::{Extent, Rows, share};
use crate::format::stored::maybe_shared;
use crate::lang::spec::{Content, Slab};

/// Rows of uncompressed chunks are read in groups of at most `MAX_RUNS` requests and `MAX_GROUP_BYTES` bytes.
const MAX_RUNS: u64 = 4096;
const MAX_GROUP_BYTES: u64 = 64 << 20;
/// If samples straddle compressed chunks, up to this many chunks are decoded together, and the last is read again.
const MAX_STRADDLED_CHUNKS: u64 = 64;
/// Up to this many rows that were never written arrive together.
const MAX_UNWRITTEN_ROWS: u64 = 1 << 20;
const MAX_CHUNKS_ACROSS: u64 = 1 << 22;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grid {
    pub shape: Vec<u64>,
    pub chunk: Vec<u64>,
    /// The bytes of an element.
    pub width: u64,
    /// The codecs, in the order of decoding.
    pub codecs: Vec<Codec>,
    pub places: ChunkPlaces,
    /// The length of the header, which describes the array and is at the start of object 0.
    pub header: u64,
    /// The names of the objects, where there are several.
    pub keys: Option<Keys>,
    /// How many steps along the first axis make a row. It is 1 unless `sample_size` cuts an array of one axis.
    pub elements_per_row: u64,
    /// If an array of one axis is cut into rows of unequal length: each row's first element, and then the array's length.
    #[serde(with = "maybe_shared")]
    pub row_starts: Option<Arc<[u64]>>,
    /// The bytes of the element that stands wherever no chunk was written. If there are none, that element is zero.
    pub fill: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ChunkPlaces {
    /// The chunks lie back to back after the header.
    AfterHeader,
    /// Each object from 1 on holds `per_object` chunks, followed by an index of `index_len` bytes.
    Spread { per_object: u64, index_len: u64 },
    /// The chunks that are stored, by their number; and the index of each object that has one.
    Listed { chunks: Vec<(u64, Place)>, indexes: Vec<Place> },
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Place {
    pub object: u64,
    pub offset: u64,
    pub len: u64,
    /// Bit `n` is set if the `n`-th codec from the last was not applied.
    pub skipped_codecs: u32,
}

/// Object 0 is `metadata`. Object `n` is named by the coordinates of cell `n - 1` of a grid.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Keys {
    pub metadata: Cow<'static, str>,
    pub prefix: Cow<'static, str>,
    pub separator: char,
    pub counts: Vec<u64>,
}

impl Keys {
    pub fn push_name(&self, object: u64, out: &mut String) {
        out.push('/');
        let Some(cell) = object.checked_sub(1) else { return out.push_str(&self.metadata) };
        out.push_str(&self.prefix);
        for axis in 0..self.counts.len() {
            if axis > 0 || !self.prefix.is_empty() {
                out.push(self.separator);
            }
            _ = write!(out, "{}", cell / self.counts[axis + 1..].iter().product::<u64>() % self.counts[axis]);
        }
    }

    pub fn object_named(&self, name: &str) -> Option<u64> {
        let mut parts = name.split(self.separator);
        if !self.prefix.is_empty() && parts.next()? != self.prefix {
            return None;
        }
        let cell = self.counts.iter().try_fold(0, |cell, count| {
            parts.next()?.parse::<u64>().ok().filter(|index| index < count).map(|index| cell * count + index)
        })?;
        parts.next().is_none().then_some(cell + 1)
    }
}

/// What a read takes of one chunk.
pub struct Visit {
    pub chunk: Region,
    /// The wanted elements that the chunk holds.
    pub wanted: Region,
    pub place: Place,
    /// The range of the stored chunk that is read, or `None` if only the runs of `wanted` are read.
    pub span: Option<(u64, u64)>,
}

impl Grid {
    /// Checks what a header claims, so that nothing computed from it can overflow.
    pub fn new(shape: Vec<u64>, chunk: Vec<u64>, width: u64) -> Result<Self, Corruption> {
        let fits = || {
            let mut padded = shape.iter().zip(&chunk).map(|(len, chunk)| len.max(&1).checked_next_multiple_of(*chunk));
            padded.try_fold(width, |bytes, len| bytes.checked_mul(len?)).filter(|bytes| (1..1 << 62).contains(bytes))
        };
        if shape.is_empty() || shape.len() != chunk.len() || shape[1..].contains(&0) || fits().is_none() {
            return Err(Corruption::at(
                0,
                format!("an array of shape {shape:?} in chunks of {chunk:?} cannot be read"),
            ));
        }
        let grid = Self {
            shape,
            chunk,
            width,
            codecs: Vec::new(),
            places: ChunkPlaces::AfterHeader,
            header: 0,
            keys: None,
            elements_per_row: 1,
            row_starts: None,
            fill: Vec::new(),
        };
        match grid.counts()[1..].iter().product() {
            ..=MAX_CHUNKS_ACROSS => Ok(grid),
            chunks => {
                Err(Corruption::unsupported(format!("a sample lies in {chunks} chunks, and wlrun reads at most 2^22"))
                    .within(0))
            }
        }
    }

    /// The array of a generated file, without the chunks' offsets. `gzip` is the codec that the format means by that
    /// word.
    pub fn generated(content: &Content, file: u64, gzip: Codec) -> Self {
        let (sample, element) = content.array(file);
        let chunk = content.chunk_shape.as_ref().unwrap_or(&sample);
        let with_rows = |rows: u64, axes: &[u64]| [&[rows], axes].concat();
        let shape = with_rows(content.samples_per_file, &sample);
        let chunk = with_rows(content.samples_per_chunk, chunk);
        let grid = Self::new(shape, chunk, element.bytes()).expect("the dataset was checked");
        Self { codecs: Codec::of(content, gzip).into_iter().collect(), ..grid }
    }

    pub fn rows(&self) -> u64 {
        self.row_starts.as_ref().map_or(self.shape[0] / self.elements_per_row, |starts| starts.len() as u64 - 1)
    }

    /// The steps along the first axis that some rows take.
    pub fn steps_of(&self, rows: Rows) -> Rows {
        match &self.row_starts {
            Some(starts) => Rows::between(starts[rows.first as usize], starts[rows.end() as usize]),
            None => Rows { first: rows.first * self.elements_per_row, count: rows.count * self.elements_per_row },
        }
    }

    /// The number of rows in a chunk, on average if they differ in length.
    pub fn rows_per_chunk(&self) -> u64 {
        let rows = match self.row_starts {
            Some(_) => share(self.rows(), 0, self.chunk[0].min(self.shape[0]), self.shape[0]),
            None => self.chunk[0] / self.elements_per_row,
        };
        rows.min(self.rows()).max(1)
    }

    /// The number of chunks along each axis.
    pub fn counts(&self) -> Vec<u64> {
        self.shape.iter().zip(&self.chunk).map(|(len, chunk)| len.div_ceil(*chunk)).collect()
    }

    pub fn chunk_count(&self) -> u64 {
        self.counts().iter().product()
    }

    pub fn chunk_bytes(&self) -> u64 {
        self.chunk.iter().product::<u64>() * self.width
    }

    pub fn region_of(&self, mut number: u64) -> Region {
        let mut origin = self.counts();
        for (axis, chunk) in origin.iter_mut().zip(&self.chunk).rev() {
            (*axis, number) = (number % *axis * chunk, number / *axis);
        }
        Region { origin, shape: self.chunk.clone() }
    }

    /// The bytes of a chunk that lie inside the array.
    pub fn payload_of(&self, number: u64) -> u64 {
        self.region_of(number).intersect(&Region::of(&self.shape)).elements() * self.width
    }

    /// The stored bytes of a chunk that belong to rows. Elements after the last whole row belong to none.
    fn stored_payload(&self, number: u64, place: &Place) -> u64 {
        let held = self.payload_of(number);
        let stored = held.min(place.len);
        if self.elements_per_row == 1 {
            return stored;
        }
        let used = (self.rows() * self.elements_per_row).saturating_sub(number * self.chunk[0]) * self.width;
        share(stored, 0, used.min(held), held)
    }

    pub fn place(&self, number: u64) -> Option<Place> {
        let len = self.chunk_bytes();
        let (object, offset) = match &self.places {
            ChunkPlaces::AfterHeader => (0, self.header + number * len),
            ChunkPlaces::Spread { per_object, .. } => (1 + number / per_object, number % per_object * len),
            ChunkPlaces::Listed { chunks, .. } => {
                return chunks.binary_search_by_key(&number, |chunk| chunk.0).ok().map(|found| chunks[found].1);
            }
        };
        Some(Place { object, offset, len, skipped_codecs: 0 })
    }

    /// The stored chunks by their number, if an index listed them.
    pub fn listed_chunks(&self) -> &[(u64, Place)] {
        if let ChunkPlaces::Listed { chunks, .. } = &self.places { chunks } else { &[] }
    }

    /// The codecs that were applied to a chunk, in the order of decoding.
    pub fn codecs_of(&self, place: Place) -> impl Iterator<Item = &Codec> {
        let is_applied = move |index: usize| place.skipped_codecs.checked_shr(index as u32).unwrap_or(0) & 1 == 0;
        self.codecs.iter().rev().enumerate().rev().filter(move |(index, _)| is_applied(*index)).map(|(_, codec)| codec)
    }

    /// Turns a stored chunk into its elements. Without codecs, `bytes` may be any part of the chunk.
    pub fn decode<'a>(&self, place: Place, mut bytes: Cow<'a, [u8]>) -> Result<Cow<'a, [u8]>, Corruption> {
        for codec in self.codecs_of(place) {
            bytes = codec.decode(bytes, &self.chunk, self.width)?;
        }
        if !self.codecs.is_empty() && bytes.len() as u64 != self.chunk_bytes() {
            return Err(Corruption::new(format!("{} bytes decode instead of {}", bytes.len(), self.chunk_bytes())));
        }
        Ok(bytes)
    }

    pub fn index_of(&self, object: u64) -> Option<(u64, u64)> {
        match &self.places {
            ChunkPlaces::Spread { per_object, index_len: len @ 1.. } if object > 0 => {
                let chunks = (self.chunk_count() - (object - 1) * per_object).min(*per_object);
                Some((chunks * self.chunk_bytes(), *len))
            }
            ChunkPlaces::Listed { indexes, .. } => {
                let found = indexes.binary_search_by_key(&object, |index| index.object).ok()?;
                Some((indexes[found].offset, indexes[found].len))
            }
            _ => None,
        }
    }

    pub fn objects(&self) -> Vec<u64> {
        let mut objects: Vec<u64> = match &self.places {
            ChunkPlaces::AfterHeader => vec![0],
            ChunkPlaces::Spread { per_object, .. } => (0..=self.chunk_count().div_ceil(*per_object)).collect(),
            ChunkPlaces::Listed { chunks, .. } => chunks.iter().map(|(_, place)| place.object).chain([0]).collect(),
        };
        objects.sort_unstable();
        objects.dedup();
        objects
    }

    /// The total bytes of the header and of the shards' indexes.
    pub fn description_bytes(&self) -> u64 {
        let indexes: u64 = self.objects().iter().filter_map(|object| self.index_of(*object)).map(|index| index.1).sum();
        self.header + indexes
    }

    /// The stored payload bytes, and the total stored bytes.
    pub fn totals(&self) -> (u64, u64) {
        let (payload, chunks) = match &self.places {
            ChunkPlaces::Listed { chunks, .. } => chunks.iter().fold((0, 0), |sum: (u64, u64), (number, place)| {
                (sum.0.saturating_add(self.stored_payload(*number, place)), sum.1.saturating_add(place.len))
            }),
            _ => (self.shape.iter().product::<u64>() * self.width, self.chunk_count() * self.chunk_bytes()),
        };
        (payload, chunks.saturating_add(self.description_bytes()))
    }

    /// If `sample_size` cuts the array and `slab` slices the rows: the first element and the number of elements that
    /// each row keeps.
    pub fn kept_of_cut_row(&self, slab: &Slab) -> Option<(u64, u64)> {
        (self.elements_per_row > 1 && !slab.is_whole()).then(|| slab.over(&[self.elements_per_row])[0])
    }

    /// The elements of a region that `slab` keeps. The region is part of a result of [`Self::wanted`].
    fn kept_elements(&self, region: &Region, slab: &Slab) -> u64 {
        let Some((start, count)) = self.kept_of_cut_row(slab) else { return region.elements() };
        let kept_before = |step: u64| {
            step / self.elements_per_row * count + (step % self.elements_per_row).saturating_sub(start).min(count)
        };
        kept_before(region.origin[0] + region.shape[0]) - kept_before(region.origin[0])
    }

    /// The smallest region that holds what `slab` keeps of some rows.
    pub fn wanted(&self, rows: Rows, slab: &Slab) -> Region {
        let steps = self.steps_of(rows);
        if let Some((start, count)) = self.kept_of_cut_row(slab) {
            let len = (steps.count + count).saturating_sub(self.elements_per_row);
            return Region { origin: vec![steps.first + start], shape: vec![len] };
        }
        let (origin, shape) = [(steps.first, steps.count)].into_iter().chain(slab.over(&self.shape[1..])).unzip();
        Region { origin, shape }
    }

    /// The first step along the first axis, from `step` on, that a stored chunk holds. If there is none, the result is
    /// the length of that axis.
    fn next_stored_step(&self, step: u64) -> u64 {
        let ChunkPlaces::Listed { chunks, .. } = &self.places else { return step };
        let across: u64 = self.shape.iter().zip(&self.chunk).skip(1).map(|(len, chunk)| len.div_ceil(*chunk)).product();
        let next = chunks.partition_point(|(number, _)| *number < step / self.chunk[0] * across);
        chunks.get(next).map_or(self.shape[0], |(number, _)| step.max(number / across * self.chunk[0]))
    }

    /// Whether no stored chunk holds any of a region's rows.
    pub fn is_unwritten(&self, wanted: &Region) -> bool {
        wanted.shape[0] == 0 || self.next_stored_step(wanted.origin[0]) >= wanted.origin[0] + wanted.shape[0]
    }

    /// The leading rows of `rows` that are read and decoded together.
    pub fn leading(&self, rows: Rows, slab: &Slab) -> Rows {
        let mut span = self.chunk[0];
        if self.row_starts.is_some() || (!self.codecs.is_empty() && !span.is_multiple_of(self.elements_per_row)) {
            span *= (MAX_GROUP_BYTES / self.chunk_bytes()).clamp(1, MAX_STRADDLED_CHUNKS);
        }
        if let Some(starts) = &self.row_starts {
            let starts = &starts[rows.first as usize..rows.end() as usize];
            let span_end = (starts[0] / span + 1).saturating_mul(span);
            return Rows { count: starts.partition_point(|start| *start < span_end) as u64, ..rows };
        }
        let unwritten = self.next_stored_step(rows.first * self.elements_per_row) / self.elements_per_row - rows.first;
        if unwritten > 0 {
            return Rows { count: rows.count.min(unwritten).min(MAX_UNWRITTEN_ROWS.next_multiple_of(span)), ..rows };
        }
        // Slices of cut rows are read together only if the gaps between them lie in chunks that are read anyway.
        if let Some((_, count)) = self.kept_of_cut_row(slab)
            && (self.codecs.is_empty() || self.elements_per_row - count >= self.chunk[0])
        {
            return Rows { count: rows.count.min(1), ..rows };
        }
        let mut max_rows = (span - rows.first * self.elements_per_row % span).div_ceil(self.elements_per_row);
        if self.codecs.is_empty() && self.chunk[1..] == self.shape[1..] {
            let one = self.wanted(Rows { first: 0, count: 1 }, slab);
            let two = self.wanted(Rows { first: 0, count: 2 }, slab);
            let by_runs = match two.run_count(&Region::of(&self.chunk)) {
                1 => u64::MAX,
                runs => 2 * MAX_RUNS / runs,
            };
            max_rows = max_rows.min(by_runs.min(MAX_GROUP_BYTES / (one.elements() * self.width)).max(1));
        }
        Rows { count: rows.count.min(max_rows), ..rows }
    }

    /// Visits the stored chunks that hold some of `wanted`, in the order in which they are read.
    pub fn visit(&self, wanted: &Region, mut visit: impl FnMut(Visit)) {
        if self.is_unwritten(wanted) {
            return;
        }
        let along = |axis: usize| {
            let first = wanted.origin[axis] / self.chunk[axis];
            (first, (wanted.origin[axis] + wanted.shape[axis]).div_ceil(self.chunk[axis]) - first)
        };
        let (origin, shape) = (0..self.shape.len()).map(along).unzip();
        let cells = Region::of(&self.counts());
        let array = Region::of(&self.shape);
        Region { origin, shape }.each_point(self.shape.len(), |cell| {
            let number = cells.position(cell);
            let Some(place) = self.place(number) else { return };
            let chunk = self.region_of(number);
            let wanted = wanted.intersect(&chunk);
            let row_bytes = self.chunk_bytes() / self.chunk[0];
            // Reading around the padding of a chunk at the array's edge would take a request for each line.
            let span = match self.codecs.is_empty() {
                false => Some((0, place.len)),
                true => (wanted.shape[1..] == chunk.intersect(&array).shape[1..])
                    .then(|| ((wanted.origin[0] - chunk.origin[0]) * row_bytes, wanted.shape[0] * row_bytes)),
            };
            visit(Visit { chunk, wanted, place, span });
        });
    }

    pub fn extents(&self, rows: Rows, slab: &Slab, out: &mut Vec<Extent>) {
        let known = out.len();
        self.visit(&self.wanted(rows, slab), |Visit { chunk, wanted, place, span }| {
            let mut push = |offset: u64, len: u64, payload: u64| {
                let start = place.offset + offset;
                out.push(Extent { object: place.object, ..Extent::toward(rows, start, start + len, payload) });
            };
            match span {
                // A compressed chunk's payload is divided in proportion to its elements.
                Some((offset, len)) if !self.codecs.is_empty() => {
                    let held = chunk.intersect(&Region::of(&self.shape));
                    let stored = (held.elements() * self.width).min(len);
                    let before = held.position(&wanted.origin);
                    push(offset, len, share(stored, before, self.kept_elements(&wanted, slab), held.elements()));
                }
                Some((offset, len)) => push(offset, len, wanted.elements() * self.width),
                None => wanted.each_run([&chunk; 2], self.width, |[offset, _], len| push(offset, len, len)),
            }
        });
        // Chunks that were never written have no bytes, but their samples must arrive.
        if out.len() == known {
            out.push(Extent::toward(rows, 0, 0, 0));
        }
        out.last_mut().expect("one was just added").close();
    }
}
