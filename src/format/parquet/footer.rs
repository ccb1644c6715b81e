//! Reads a Parquet footer and turns rows into byte ranges.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};

use super::table::Table;
use super::{MAGIC, Projection, chunk};
use crate::format::about::{About, Column};
use crate::format::damage::guarded;
use crate::format::extent::share;
use crate::format::layout::Shape;
use crate::format::{Damage, Extent, Indexed, Rows};
use crate::spec::{Content, Element, LARGEST_REQUEST, Sample, Selection};

/// What PyArrow reads first, in the hope that it holds the footer.
pub const FIRST_TAIL: u64 = 64 << 10;
/// Two magic numbers and the footer's length.
const SHORTEST_FILE: u64 = 12;

#[derive(Debug)]
pub struct Footer {
    pub(super) metadata: Arc<ParquetMetaData>,
    /// The dataset, with only the columns that are read, and the index of a generated file.
    pub(super) origin: Option<(Arc<Content>, u64)>,
    /// The leaf columns that are read, in the file's order.
    pub(super) leaves: Vec<usize>,
    /// The row after each row group.
    ends: Vec<u64>,
    len: u64,
}

/// Where a column chunk starts, with its dictionary if it has one.
fn start_of(column: &ColumnChunkMetaData) -> i64 {
    column.dictionary_page_offset().filter(|offset| *offset > 0).unwrap_or(column.data_page_offset())
}

fn codec_name(column: &ColumnChunkMetaData) -> String {
    column.compression().to_string().to_lowercase().split(['(', '_']).next().unwrap_or_default().into()
}

impl Footer {
    pub fn read(
        origin: Option<(&Arc<Content>, u64)>,
        projection: Option<&Projection>,
        len: u64,
        tail: &[u8],
        by_rows: bool,
    ) -> Result<Indexed, Damage> {
        Damage::unless_inside("a Parquet file", 0, SHORTEST_FILE, len)?;
        if tail.is_empty() {
            return Ok(Indexed::NeedsTail(len.min(FIRST_TAIL)));
        }
        if !tail.ends_with(MAGIC) && !tail.ends_with(b"PARE") {
            return Err(Damage { is_short: true, ..Damage::at(len, "it ends without a Parquet footer") });
        }
        guarded(|| {
            let policy = if by_rows { PageIndexPolicy::Optional } else { PageIndexPolicy::Skip };
            let mut reader = ParquetMetaDataReader::new().with_offset_index_policy(policy);
            match reader.try_parse_sized(&Bytes::copy_from_slice(tail), len) {
                Err(ParquetError::NeedMoreData(needed))
                    if needed > tail.len() && needed as u64 <= len.min(LARGEST_REQUEST) =>
                {
                    return Ok(Indexed::NeedsTail(needed as u64));
                }
                parsed => {
                    parsed.map_err(|error| Damage::at(len - 8, format!("its footer cannot be read ({error})")))?
                }
            }
            let metadata = Arc::new(reader.finish()?);
            let rows = metadata.row_groups().iter().map(|group| group.num_rows().clamp(0, 1 << 40) as u64);
            let mut ends: Vec<u64> = rows.collect();
            (1..ends.len()).for_each(|group| ends[group] += ends[group - 1]);
            let leaves = (0..metadata.file_metadata().schema_descr().num_columns()).collect();
            let selected = |content| projection.and_then(|projection| projection.content.as_ref()).unwrap_or(content);
            let own = origin.map(|(content, file)| (Arc::clone(selected(content)), file));
            let mut footer = Self { metadata, origin: own, leaves, ends, len };
            if !footer.is_sound() {
                return Err(Damage::at(len - 8, "its footer places pages outside the file"));
            }
            if origin.is_some_and(|(content, _)| !footer.agrees_with(content)) {
                return Err(Damage::new("its footer does not describe this dataset's rows and columns"));
            }
            if let Some(projection) = projection {
                footer.leaves = footer.leaves_of(&projection.selection);
                if footer.leaves.is_empty() {
                    return Err(Damage::new("it has none of the selected columns"));
                }
            }
            Ok(Indexed::Done(Shape::Table(Arc::new(footer)).into()))
        })
    }

    /// After this check, every range that is given out lies in the file.
    fn is_sound(&self) -> bool {
        let in_file = |start: i64, size: i64| start >= 0 && size > 0 && start as u64 + size as u64 <= self.len;
        let has_rows = |group: &usize| self.group(*group).count > 0;
        (0..self.ends.len()).filter(has_rows).all(|group| {
            let (columns, indexes) = (self.metadata.row_group(group).columns(), self.page_indexes(group));
            let mut pages = indexes.into_iter().flatten().map(|index| index.page_locations());
            !columns.is_empty()
                && columns.iter().all(|column| in_file(start_of(column), column.compressed_size()))
                && pages.all(|pages| {
                    pages.first().is_some_and(|first| first.first_row_index == 0)
                        && pages.is_sorted_by_key(|page| page.first_row_index)
                        && pages.iter().all(|page| in_file(page.offset, page.compressed_page_size.into()))
                })
        })
    }

    fn agrees_with(&self, content: &Content) -> bool {
        self.ends.len() as u64 == content.samples_per_file.div_ceil(content.samples_per_chunk)
            && (0..self.ends.len()).all(|group| self.group(group) == chunk(content, group as u64))
            && self.metadata.file_metadata().schema_descr().num_columns() == widths(&content.sample).count()
    }

    /// The two names of each leaf: that of its top-level column, and its dotted path.
    fn names(&self) -> impl Iterator<Item = [String; 2]> {
        let leaves = self.metadata.file_metadata().schema_descr().columns().iter();
        leaves.map(|leaf| [leaf.path().parts()[0].clone(), leaf.path().string()])
    }

    fn leaves_of(&self, selection: &Selection) -> Vec<usize> {
        let is_chosen = |(_, [column, path]): &(usize, [String; 2])| {
            selection.contains(column) || (self.origin.is_none() && selection.contains(path))
        };
        self.names().enumerate().filter(is_chosen).map(|(leaf, _)| leaf).collect()
    }

    /// The bytes of a selection, and its ranges in a row group; or else a name that matches nothing, and all names.
    pub fn measure(&self, selection: &Selection) -> Result<(u64, u64), (String, Vec<String>)> {
        let names: Vec<String> = self.names().flatten().collect();
        if let Some(text) = selection.unmatched(&names) {
            return Err((text.into(), names));
        }
        let leaves = self.leaves_of(selection);
        let bytes = (0..self.ends.len()).map(|group| self.stored_of(&leaves, group)).sum();
        Ok((bytes, leaves.chunk_by(|a, b| a + 1 == *b).count() as u64))
    }

    fn page_indexes(&self, group: usize) -> Option<&Vec<parquet::file::page_index::offset_index::OffsetIndexMetaData>> {
        self.metadata.offset_index()?.get(group).filter(|columns| !columns.is_empty())
    }

    pub fn rows(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn group_ends(&self) -> impl Iterator<Item = u64> {
        self.ends.iter().copied()
    }

    pub(super) fn group(&self, index: usize) -> Rows {
        Rows::between(index.checked_sub(1).map_or(0, |last| self.ends[last]), self.ends[index])
    }

    pub(super) fn group_of(&self, row: u64) -> usize {
        self.ends.partition_point(|end| *end <= row)
    }

    fn stored(&self, group: usize) -> u64 {
        self.stored_of(&self.leaves, group)
    }

    fn stored_of(&self, leaves: &[usize], group: usize) -> u64 {
        let sizes = leaves.iter().map(|leaf| self.metadata.row_group(group).column(*leaf).compressed_size() as u64);
        if self.group(group).count == 0 { 0 } else { sizes.sum() }
    }

    pub fn totals(&self) -> (u64, u64) {
        ((0..self.ends.len()).map(|group| self.stored(group)).sum(), self.len)
    }

    fn chunks(&self) -> impl Iterator<Item = &ColumnChunkMetaData> {
        self.metadata.row_groups().iter().flat_map(|group| group.columns())
    }

    pub fn undecodable(&self) -> Option<String> {
        let lacks =
            |column: &&ColumnChunkMetaData| matches!(column.compression(), Compression::BROTLI(_) | Compression::LZO);
        self.chunks().find(lacks).map(|column| format!("the Parquet codec {}", codec_name(column)))
    }

    /// The ranges for those of `wanted` that lie in its first row group.
    pub fn leading_extents(&self, wanted: Rows, out: &mut Vec<Extent>) {
        let index = self.group_of(wanted.first);
        let (group, known) = (self.group(index), out.len());
        let rows = Rows::between(wanted.first, wanted.end().min(group.end()));
        for (start, len) in self.ranges(index, Rows { first: rows.first - group.first, ..rows }) {
            let (start, end) = (start as u64, start as u64 + len as u64);
            match out[known..].last_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => out.push(Extent::toward(rows, start, end, 0)),
            }
        }
        let mut payload =
            match self.origin.as_ref().map(|(content, file)| (content, *file, content.sample.fixed_bytes())) {
                Some((_, _, Some(bytes))) => bytes * rows.count,
                Some((content, ..)) if rows == group => self.payload(content, index),
                Some((content, file, _)) => Table::new(content, file).payload(rows),
                None => share(self.stored(index), rows.first - group.first, rows.count, group.count),
            };
        for extent in &mut out[known..] {
            // Compression may leave fewer bytes than the payload; only bytes that move count.
            extent.payload = payload.min(extent.end - extent.start);
            payload -= extent.payload;
        }
        out.last_mut().expect("a row group has columns").close();
    }

    /// The pages that hold `rows` of a row group or, without a page index, its column chunks.
    fn ranges(&self, group: usize, rows: Rows) -> Vec<(i64, i64)> {
        let columns = self.leaves.iter().map(|leaf| self.metadata.row_group(group).column(*leaf));
        let Some(indexes) = self.page_indexes(group) else {
            return columns.map(|column| (start_of(column), column.compressed_size())).collect();
        };
        let of_columns =
            columns.zip(self.leaves.iter().filter_map(|leaf| indexes.get(*leaf))).flat_map(|(column, index)| {
                let pages = index.page_locations();
                let holding = |row: u64| pages.partition_point(|page| page.first_row_index <= row as i64) - 1;
                let dictionary =
                    Some((start_of(column), pages[0].offset - start_of(column))).filter(|(_, len)| *len > 0);
                let wanted = pages[holding(rows.first)..=holding(rows.end() - 1)].iter();
                dictionary.into_iter().chain(wanted.map(|page| (page.offset, page.compressed_page_size.into())))
            });
        of_columns.collect()
    }

    fn payload(&self, content: &Content, group: usize) -> u64 {
        let bytes = |(column, width): (&ColumnChunkMetaData, u64)| {
            let defined = column.definition_level_histogram().and_then(|levels| levels.values().last().copied());
            let values = column.unencoded_byte_array_data_bytes().or(defined).unwrap_or(column.num_values());
            (values as u64).saturating_mul(width)
        };
        let columns = self.leaves.iter().map(|leaf| self.metadata.row_group(group).column(*leaf));
        columns.zip(widths(&content.sample)).map(bytes).fold(0, u64::saturating_add)
    }

    /// Generated values do not compress, so a column is described by what it takes as it is stored.
    pub fn about(&self) -> About {
        let column = |(nth, leaf): (usize, &parquet::schema::types::ColumnDescPtr)| {
            let stored: f64 =
                self.metadata.row_groups().iter().map(|group| group.column(nth).compressed_size() as f64).sum();
            let element = match leaf.physical_type() {
                Type::INT64 => Element::Int64,
                Type::FLOAT => Element::Float32,
                Type::DOUBLE => Element::Float64,
                _ => Element::Int32,
            };
            let kind = leaf.physical_type().to_string().to_lowercase();
            Column {
                name: leaf.path().string(),
                kind: if leaf.max_rep_level() > 0 { format!("list of {kind}") } else { kind },
                element,
                length: stored / self.rows().max(1) as f64 / element.bytes() as f64,
                coverage: 1.0,
            }
        };
        About {
            columns: self.metadata.file_metadata().schema_descr().columns().iter().enumerate().map(column).collect(),
            compression: self.chunks().map(codec_name).find(|name| name != "uncompressed"),
            ..About::default()
        }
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
