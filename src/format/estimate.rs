//! What moving a part of a file takes, worked out without the file.

use super::extent::{Part, Rows};
use super::layout::{Layout, Progress, Shape};
use super::{Entry, Files};
use super::{csv, parquet};
use crate::spec::{Compression, Format};

/// Of a part with more ranges than this, the rest are taken to be alike.
const MOST_WALKED_EXTENTS: usize = 512;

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
    /// The objects that are opened beyond the first.
    pub further_opens: f64,
    /// What is read of a footer, header or index after each open.
    pub index_bytes: f64,
    /// Whether any figure is a guess.
    pub is_rough: bool,
}

impl Estimate {
    /// Counts the requests for `times` ranges of `len` bytes.
    pub(super) fn add_ranges(&mut self, times: u64, len: u64, request: u64) {
        let last = len.checked_sub(1).map_or(0, |len| len % request + 1);
        self.smallest_request = if self.requests == 0.0 { last } else { self.smallest_request.min(last) };
        self.largest_request = self.largest_request.max(len.min(request));
        self.requests += times as f64 * len.div_ceil(request).max(1) as f64;
    }
}

impl Files {
    pub fn estimate(&self, file: u64, part: Part, request: u64) -> Estimate {
        let Some(content) = self.content() else {
            return match self.layout(file) {
                Some(layout) => self.walk(&layout, part, request),
                None => self.of_existing_table(file, &self.entries()[file as usize], part, request),
            };
        };
        if content.format.is_table() {
            return parquet::estimate(content, self.projection.as_deref(), part, request);
        }
        // A design that is a table takes a pass over its samples, so the first stands for all.
        let stands_in = content.varies_within_files() && !matches!(part, Part::Bytes { .. });
        let mut layout = self.design(if stands_in { 0 } else { file });
        if let (Some(records), Compression::Gzip) = (layout.records(), content.compression) {
            let share = if content.format == Format::Csv { csv::GZIP_SHARE } else { 1.0 };
            layout = Layout::maybe_gzip(records.clone(), true, (records.len as f64 * share) as u64 + 18);
        }
        let estimate = self.walk(&self.sliced(file, layout), part, request);
        Estimate { is_rough: estimate.is_rough || stands_in || content.compression != Compression::None, ..estimate }
    }

    /// The bytes that a generated file takes on storage, and those of them that are payload.
    pub fn stored_bytes(&self) -> (f64, f64) {
        let whole =
            Self { slab: Default::default(), projection: None, ..self.clone() }.estimate(0, Part::Whole, u64::MAX);
        let Some(content) = self.content() else { return (0.0, 0.0) };
        let mean = content.sample.mean_bytes() * content.samples_per_file as f64;
        let payload = if content.shrinks() { whole.payload } else { mean };
        let framing = match self.lengths(0) {
            Some(lengths) => whole.framing + lengths[1..].iter().map(|(_, len)| *len as f64).sum::<f64>(),
            None if content.format.is_table() => whole.framing + parquet::footer_bytes(content),
            // The padding of compressed chunks takes next to nothing.
            None if content.chunked && content.compression != Compression::None => {
                self.with_grid(0, |grid| grid.description_bytes()) as f64
            }
            None if content.chunked => self.design(0).totals().1 as f64 - self.design(0).totals().0 as f64,
            None => whole.framing,
        };
        (payload + framing, payload)
    }

    fn walk(&self, layout: &Layout, part: Part, request: u64) -> Estimate {
        let (mut estimate, mut progress, mut extents) = (Estimate::default(), Progress::default(), Vec::new());
        while !progress.is_done && extents.len() < MOST_WALKED_EXTENTS {
            let known = extents.len();
            layout.extents(part, &self.slab, &mut progress, &mut extents);
            let held = extents[known..].iter().map(|extent| extent.end - extent.start).sum::<u64>();
            let rows = if layout.records().is_some() { extents[known].rows.count.max(1) } else { 1 };
            estimate.decoded_at_once = estimate.decoded_at_once.max(held / rows);
        }
        let wanted = if let Part::Rows(rows) = part { rows.count } else { layout.rows() };
        let walked: u64 = extents.iter().filter(|extent| extent.ends_rows).map(|extent| extent.rows.count).sum();
        let scale = if progress.is_done { 1.0 } else { wanted as f64 / walked as f64 };
        let is_over_read = match layout.shape {
            Shape::Grid(_) => part != Part::Whole || !self.slab.is_whole(),
            Shape::Packed(_) | Shape::Opaque { .. } => part != Part::Whole,
            _ => matches!(part, Part::Bytes { .. }),
        };
        for (nth, extent) in extents.iter().enumerate() {
            let beyond = (extent.end - extent.start - extent.payload) as f64;
            match (extent.samples, is_over_read) {
                (0, _) => estimate.framing += beyond,
                (_, true) => estimate.over_read += beyond * scale,
                (_, false) => estimate.framing += beyond * scale,
            }
            estimate.payload += extent.payload as f64 * scale;
            estimate.add_ranges(1, extent.end - extent.start, request);
            estimate.further_opens += f64::from(nth > 0 && extents[nth - 1].object != extent.object) * scale;
        }
        let index = extents.last().and_then(|last| layout.index_range(last.object, part));
        Estimate {
            requests: estimate.requests * scale,
            index_bytes: index.map_or(0.0, |(_, len)| len as f64),
            is_rough: !progress.is_done,
            ..estimate
        }
    }

    /// Only the rows of its row groups are known, so each row is taken to be of the mean size.
    fn of_existing_table(&self, file: u64, entry: &Entry, part: Part, request: u64) -> Estimate {
        let rows = if let Part::Rows(rows) = part { rows } else { Rows { first: 0, count: entry.samples } };
        let chunks = self.chunks_before(file, rows.first + 1) - 1..self.chunks_before(file, rows.end());
        let (payload, ranges) = entry.taken_by(self.projection.as_ref().map(|projection| &projection.selection));
        let bytes = |rows: u64| payload as f64 * (rows as f64 / entry.samples as f64);
        let read = self.chunk(file, chunks.end - 1).end() - self.chunk(file, chunks.start).first;
        let mut estimate = Estimate {
            payload: bytes(rows.count),
            over_read: bytes(read - rows.count),
            decoded_at_once: bytes(read) as u64 / (chunks.end - chunks.start),
            index_bytes: parquet::tail_bytes(entry.stored, entry.stored.saturating_sub(entry.payload)) as f64,
            is_rough: true,
            ..Estimate::default()
        };
        estimate.add_ranges((chunks.end - chunks.start) * ranges, estimate.decoded_at_once / ranges, request);
        estimate
    }
}
