//! Reads a Parquet footer and turns rows into byte ranges.

use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};

use super::table::Table;
use super::{chunk, guarded, rows_of};
use crate::format::{Arrival, Damage, Extent, Indexed, Layout, Part, Rows, Shape};
use crate::spec::{Content, LARGEST_REQUEST, Sample};

/// What PyArrow reads first, in the hope that it holds the footer.
const FIRST_TAIL: u64 = 64 << 10;
/// Two magic numbers and the footer's length.
const SHORTEST_FILE: u64 = 12;

pub struct Footer {
    pub(super) metadata: Arc<ParquetMetaData>,
}

impl Footer {
    pub fn read(content: &Content, len: u64, tail: &[u8], by_rows: bool) -> Result<Indexed, Damage> {
        if len < SHORTEST_FILE {
            return Err(Damage(format!("{len} bytes are too few for a Parquet file")));
        }
        if tail.is_empty() {
            return Ok(Indexed::NeedsTail(len.min(FIRST_TAIL)));
        }
        guarded(|| {
            let policy = if by_rows { PageIndexPolicy::Required } else { PageIndexPolicy::Skip };
            let mut reader = ParquetMetaDataReader::new().with_offset_index_policy(policy);
            match reader.try_parse_sized(&Bytes::copy_from_slice(tail), len) {
                Err(ParquetError::NeedMoreData(needed))
                    if needed > tail.len() && needed as u64 <= len.min(LARGEST_REQUEST) =>
                {
                    return Ok(Indexed::NeedsTail(needed as u64));
                }
                parsed => parsed.map_err(|error| Damage(format!("it does not end in a Parquet footer ({error})")))?,
            }
            let footer = Self { metadata: Arc::new(reader.finish()?) };
            if !footer.agrees_with(content, len) {
                return Err(Damage("its footer does not describe this dataset's rows and columns".into()));
            }
            Ok(Indexed::Done(Layout(Shape::Table(Arc::new(footer)))))
        })
    }

    /// After this check, every range that `extents` gives lies in the file.
    fn agrees_with(&self, content: &Content, len: u64) -> bool {
        let in_file = |start: i64, size: i64| start >= 0 && size > 0 && start as u64 + size as u64 <= len;
        let (groups, columns) = (self.metadata.row_groups(), widths(&content.sample).count());
        let mut pages =
            self.metadata.offset_index().into_iter().flatten().flatten().map(|index| index.page_locations());
        groups.len() as u64 == content.samples_per_file.div_ceil(content.samples_per_chunk)
            && (0..).zip(groups).all(|(index, group)| {
                group.num_rows() as u64 == chunk(content, index).count
                    && group.num_columns() == columns
                    && group.columns().iter().all(|column| in_file(column.data_page_offset(), column.compressed_size()))
            })
            && pages.all(|pages| {
                pages.first().is_some_and(|first| first.first_row_index == 0)
                    && pages.is_sorted_by_key(|page| page.first_row_index)
                    && pages.iter().all(|page| in_file(page.offset, page.compressed_page_size.into()))
            })
    }

    pub fn extents(&self, content: &Content, file: u64, part: Part, out: &mut Vec<Extent>) {
        let wanted = rows_of(content, part);
        let end = wanted.first + wanted.count;
        for index in wanted.first / content.samples_per_chunk..end.div_ceil(content.samples_per_chunk) {
            let group = chunk(content, index);
            let first = wanted.first.max(group.first);
            let rows = Rows { first, count: end.min(group.first + group.count) - first };
            let known = out.len();
            for (start, len) in self.ranges(index as usize, Rows { first: first - group.first, ..rows }) {
                let (start, end) = (start as u64, start as u64 + len as u64);
                match out[known..].last_mut() {
                    Some(last) if last.end == start => last.end = end,
                    _ => out.push(Extent { start, end, samples: rows.count, ..Extent::default() }),
                }
            }
            let mut payload = match content.sample.fixed_bytes() {
                Some(bytes) => bytes * rows.count,
                None if rows == group => self.payload(content, index as usize),
                None => Table::new(content, file).payload(rows),
            };
            for extent in &mut out[known..] {
                // Compression may leave fewer bytes than the payload; only bytes that move count.
                let share = payload.min(extent.end - extent.start);
                (extent.payload_start, extent.payload_end) = (extent.start, extent.start + share);
                payload -= share;
            }
            out.last_mut().expect("a row group has columns").arrival = Arrival::AtEnd { first_row: rows.first };
        }
    }

    /// The pages that hold `rows` of a row group or, without a page index, its column chunks.
    fn ranges(&self, group: usize, rows: Rows) -> Vec<(i64, i64)> {
        let Some(columns) = self.metadata.offset_index().and_then(|groups| groups.get(group)) else {
            let columns = self.metadata.row_group(group).columns();
            return columns.iter().map(|column| (column.data_page_offset(), column.compressed_size())).collect();
        };
        let overlapping = columns.iter().flat_map(|column| {
            let pages = column.page_locations();
            let holding = |row: u64| pages.partition_point(|page| page.first_row_index <= row as i64) - 1;
            &pages[holding(rows.first)..=holding(rows.first + rows.count - 1)]
        });
        overlapping.map(|page| (page.offset, page.compressed_page_size.into())).collect()
    }

    fn payload(&self, content: &Content, group: usize) -> u64 {
        let bytes = |(column, width): (&ColumnChunkMetaData, u64)| {
            let defined = column.definition_level_histogram().and_then(|levels| levels.values().last().copied());
            let values = column.unencoded_byte_array_data_bytes().or(defined).unwrap_or(column.num_values());
            (values as u64).saturating_mul(width)
        };
        self.metadata
            .row_group(group)
            .columns()
            .iter()
            .zip(widths(&content.sample))
            .map(bytes)
            .fold(0, u64::saturating_add)
    }
}

/// The width of a value in each column.
fn widths(sample: &Sample) -> Box<dyn Iterator<Item = u64> + '_> {
    match sample {
        Sample::Bytes(_) => Box::new([1].into_iter()),
        Sample::Array { element, .. } => Box::new([element.bytes()].into_iter()),
        Sample::Columns(columns) => Box::new(
            columns.iter().flat_map(|column| std::iter::repeat_n(column.element.bytes(), column.count as usize)),
        ),
    }
}
