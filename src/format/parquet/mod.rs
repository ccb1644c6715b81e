//! Parquet. Generated tables have plain encoding, no dictionaries, and pages that start on the same rows in every column.

mod decode;
mod footer;
mod projection;
mod table;
mod writer;

pub use decode::Gatherer;
pub use footer::Footer;
pub use projection::Projection;
pub use writer::Writer;

use super::canvas::{Canvas, Draft};
use super::interface::{FileFormat, Index};
use super::layout::{Layout, Shape};
use super::{About, Damage, Estimate, Indexed, Part, Rows, Store};
use crate::spec::{Column, Content, Sample};

const PAGE_BYTES: f64 = (1 << 20) as f64;
const MOST_PAGE_ROWS: u64 = 20_000;

/// As many rows as give the widest column pages of 1 MiB.
fn rows_per_page(content: &Content) -> u64 {
    let widest = match &content.sample {
        Sample::Columns(columns) => columns.iter().map(Column::mean_bytes).fold(1.0, f64::max),
        sample => sample.mean_bytes(),
    };
    ((PAGE_BYTES / widest) as u64).clamp(1, MOST_PAGE_ROWS).min(content.samples_per_chunk)
}

fn rows_of(content: &Content, part: Part) -> Rows {
    match part {
        Part::Rows(rows) => rows,
        _ => Rows { first: 0, count: content.samples_per_file },
    }
}

/// The rows of a row group.
fn chunk(content: &Content, index: u64) -> Rows {
    let first = index * content.samples_per_chunk;
    Rows { first, count: content.samples_per_chunk.min(content.samples_per_file - first) }
}

pub const MAGIC: &[u8] = b"PAR1";

pub struct Parquet;

impl FileFormat for Parquet {
    fn index(&self, store: &dyn Store) -> Result<Index, Damage> {
        let (object, mut tail) = (store.main()?, Vec::new());
        // Spark leaves files of no bytes for partitions without rows.
        if object.size() == 0 {
            return Ok(Index::of_raw(0));
        }
        object.expect_magic(MAGIC, "a Parquet file")?;
        loop {
            match Footer::read(None, None, object.size(), &tail, false)? {
                Indexed::NeedsTail(len) => tail = object.bytes("the footer", object.size() - len, len)?,
                Indexed::Done(layout) => {
                    let about =
                        if let Shape::Table(footer) = &layout.shape { footer.about() } else { About::default() };
                    return Ok(Index { layout, about });
                }
            }
        }
    }

    fn design(&self, _: &Content, _: u64) -> Layout {
        unreachable!("only its footer says where a table's pages are");
    }

    fn paint(&self, _: &Draft, _: &mut Canvas) {
        unreachable!("a table is pages, not records");
    }
}

impl From<parquet::errors::ParquetError> for Damage {
    fn from(error: parquet::errors::ParquetError) -> Self {
        Self::new(error)
    }
}

impl From<arrow_schema::ArrowError> for Damage {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::new(error)
    }
}

/// Sizes of what the writer adds, measured on its output. They vary by a few bytes with the values.
const PAGE_HEADER: f64 = 21.0;
const FOOTER_PER_CHUNK: f64 = 88.0;
const FOOTER_PER_COLUMN: f64 = 20.0;

/// The bytes that a row takes in pages, beyond its payload.
fn row_framing(sample: &Sample) -> f64 {
    let levels = |column: &Column| match (column.length.fixed(), column.coverage < 1.0) {
        (Some(1), false) => 0.0,
        (Some(1), true) => 0.125,
        // Repetition and definition levels take a few bits a value, or a run of a few bytes a row.
        (Some(length), false) => (length as f64 / 8.0).min(4.0),
        _ => (0.4 * column.length.expectation(0) * column.coverage + 0.4).min(6.0),
    };
    // Parquet has no integers of under 32 bits.
    let widening = |bytes: f64, element: crate::spec::Element| {
        if element.is_float() { 0.0 } else { bytes * (4.0 / element.bytes() as f64 - 1.0).max(0.0) }
    };
    match sample {
        Sample::Bytes(_) => 4.0,
        Sample::Array { element, .. } => 4.0 + widening(sample.mean_bytes(), *element),
        Sample::Columns(columns) => columns
            .iter()
            .map(|column| column.count as f64 * (levels(column) + widening(column.mean_bytes(), column.element)))
            .sum(),
    }
}

fn column_count(sample: &Sample) -> u64 {
    if let Sample::Columns(columns) = sample { columns.iter().map(|column| column.count).sum() } else { 1 }
}

pub fn footer_bytes(content: &Content) -> f64 {
    let chunks = content.samples_per_file.div_ceil(content.samples_per_chunk);
    // The statistics of a binary column hold the start of its least and its greatest value.
    let extremes =
        if let Sample::Bytes(_) = content.sample { content.sample.mean_bytes().min(64.0) * 2.0 } else { 0.0 };
    50.0 + column_count(&content.sample) as f64 * (FOOTER_PER_COLUMN + chunks as f64 * (FOOTER_PER_CHUNK + extremes))
}

/// What opening a file of `len` bytes reads: a first guess, and the whole footer if that is longer.
pub fn tail_bytes(len: u64, footer: u64) -> u64 {
    len.min(footer::FIRST_TAIL) + if footer > footer::FIRST_TAIL { footer } else { 0 }
}

pub fn estimate(content: &Content, projection: Option<&Projection>, part: Part, request: u64) -> Estimate {
    let (rows, page_rows) = (rows_of(content, part), rows_per_page(content));
    let stored = |sample: &Sample, rows: u64| {
        rows as f64 * (sample.mean_bytes() + row_framing(sample))
            + (rows.div_ceil(page_rows) * column_count(sample)) as f64 * PAGE_HEADER
    };
    let group = chunk(content, rows.first / content.samples_per_chunk);
    // The rows that are read together, and how often.
    let mut runs = [(group.count, rows.count / group.count), (rows.count % group.count, 1)];
    if rows.count < group.count {
        let page_start = (rows.first - group.first) / page_rows * page_rows;
        runs = [(page_rows.min(group.count - page_start), 1), (0, 0)];
    }
    let mut estimate = Estimate { is_rough: true, ..Estimate::default() };
    for sample in projection.map_or(std::slice::from_ref(&content.sample), |projection| &projection.runs) {
        let per_row = sample.mean_bytes();
        let ranges = if rows.count < group.count && group.count > page_rows { column_count(sample) } else { 1 };
        estimate.payload += rows.count as f64 * per_row;
        estimate.decoded_at_once += stored(sample, runs[0].0) as u64;
        for (count, times) in runs.into_iter().filter(|(count, _)| *count > 0) {
            estimate.add_ranges(times * ranges, stored(sample, count) as u64 / ranges, request);
            estimate.framing += times as f64 * (stored(sample, count) - count as f64 * per_row);
            estimate.over_read += count.saturating_sub(rows.count) as f64 * per_row;
        }
    }
    let footer = footer_bytes(content);
    let len = stored(&content.sample, content.samples_per_file) + footer;
    Estimate { index_bytes: tail_bytes(len as u64, footer as u64) as f64, ..estimate }
}
