//! Reads a Parquet footer, and decodes a row group's pages.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelector};
use parquet::basic::{Compression, Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy,
};
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::reader::{ChunkReader, Length};

use super::pages::Group;
use super::schema::{Schema, SchemaCache};
use super::{ENCRYPTED_MAGIC, FIRST_TAIL_BYTES, MAGIC, checks, repair};
use crate::format::about::{About, Column};
use crate::format::table::linked_files::{self, BYTES_FIELD, METADATA_KEY, PATH_FIELD};
use crate::format::table::{Batches, Opened, Ranges, TableMetadata};
use crate::format::{Cause, Corruption, Rows};
use crate::lang::spec::{Element, Leaf, MAX_REQUEST};

/// Two magic numbers and the footer's length.
const MIN_FILE: u64 = 12;

#[derive(Debug)]
struct RowGroups {
    metadata: Arc<ParquetMetaData>,
    schema: Arc<Schema>,
}

/// Where a column chunk starts, with its dictionary if it has one.
fn start_of(column: &ColumnChunkMetaData) -> i64 {
    column.dictionary_page_offset().unwrap_or(column.data_page_offset())
}

/// Old versions of parquet-mr give a column without a dictionary the offset 0, which the decoder would follow.
fn without_blank_dictionaries(metadata: ParquetMetaData) -> Result<ParquetMetaData, ParquetError> {
    let is_blank = |column: &ColumnChunkMetaData| column.dictionary_page_offset() == Some(0);
    let mut builder = metadata.into_builder();
    let mut groups = builder.take_row_groups();
    for column in groups.iter_mut().flat_map(|group| group.columns_mut()).filter(|column| is_blank(column)) {
        *column = column.clone().into_builder().set_dictionary_page_offset(None).build()?;
    }
    Ok(builder.set_row_groups(groups).build())
}

fn codec_name(column: &ColumnChunkMetaData) -> String {
    column.compression().to_string().to_lowercase().split(['(', '_']).next().unwrap_or_default().into()
}

/// The footer itself, if the end of a file holds all of it.
fn footer_in(tail: &[u8]) -> Option<&[u8]> {
    let (rest, end) = tail.split_last_chunk::<8>()?;
    rest.get(rest.len().checked_sub(u32::from_le_bytes(*end.first_chunk()?) as usize)?..)
}

/// A copy of `tail` with a repaired footer, or `None` if there is nothing to repair.
fn repaired(tail: &[u8]) -> Option<Vec<u8>> {
    let footer_end = tail.len().checked_sub(8)?;
    let footer_start = footer_end - footer_in(tail)?.len();
    let mut copy = tail.to_vec();
    repair::repair(&mut copy[footer_start..footer_end]).then_some(copy)
}

/// Checks the page indexes that lie within `tail`.
fn check_page_indexes(metadata: &ParquetMetaData, len: u64, tail: &[u8]) -> Result<(), Corruption> {
    let columns = metadata.row_groups().iter().flat_map(|group| group.columns());
    for offset in columns.filter_map(|column| u64::try_from(column.offset_index_offset()?).ok()) {
        let index = offset.checked_sub(len - tail.len() as u64).and_then(|start| tail.get(start as usize..));
        if index.is_some_and(super::validate::claims_too_many_pages) {
            return Err(Corruption::at(offset, "a page index claims more pages than it has bytes"));
        }
    }
    Ok(())
}

/// `counted` are the leaves whose values will be counted from their statistics, if that is known.
/// Only timed reads pass `schemas`. Any other read also checks the footer in full.
pub fn open(
    len: u64,
    tail: &[u8],
    by_rows: bool,
    counted: Option<&[usize]>,
    schemas: Option<&SchemaCache>,
) -> Result<Opened, Corruption> {
    Corruption::unless_inside("a Parquet file", 0, MIN_FILE, len)?;
    if tail.is_empty() {
        return Ok(Opened::NeedsTail(len.min(FIRST_TAIL_BYTES)));
    }
    if tail.ends_with(ENCRYPTED_MAGIC) {
        return Err(Corruption::unsupported("its footer is encrypted, and wlrun cannot decrypt Parquet"));
    }
    if !tail.ends_with(MAGIC) {
        return Err(Corruption { is_short: true, ..Corruption::at(len, "it ends without a Parquet footer") });
    }
    let counted = if schemas.is_some() { counted } else { None };
    let sizes = counted.map_or(ParquetStatisticsPolicy::KeepAll, ParquetStatisticsPolicy::skip_except);
    let footer = footer_in(tail).zip(schemas);
    let (known, schema_end) = footer.and_then(|(footer, schemas)| schemas.get(footer)).unzip();
    let mut options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(sizes);
    if let Some(fault) = footer_in(tail).and_then(|footer| super::validate::fault_in(footer, schema_end)) {
        let cause = if fault == super::validate::TOO_DEEP { Cause::Unsupported } else { Cause::Damage };
        return Err(Corruption::of(cause, format!("its footer {fault}")).within(len - 8));
    }
    known.iter().for_each(|known| options.set_schema(known.parquet.clone()));
    let mut reader = ParquetMetaDataReader::new().with_metadata_options(Some(options));
    let tail_bytes = Bytes::copy_from_slice(tail);
    let mut parsed = reader.try_parse_sized(&tail_bytes, len);
    if by_rows && parsed.is_ok() {
        let metadata = reader.finish()?;
        check_page_indexes(&metadata, len, tail)?;
        reader = ParquetMetaDataReader::new_with_metadata(metadata).with_offset_index_policy(PageIndexPolicy::Optional);
        parsed = reader.read_page_indexes_sized(&tail_bytes, len);
    }
    match parsed {
        Err(ParquetError::NeedMoreData(needed)) if needed > tail.len() && needed as u64 <= len.min(MAX_REQUEST) => {
            return Ok(Opened::NeedsTail(needed as u64));
        }
        Err(_) if let Some(tail) = repaired(tail) => return open(len, &tail, by_rows, counted, schemas),
        parsed => parsed.map_err(|error| Corruption::at(len - 8, format!("its footer cannot be read ({error})")))?,
    }
    let metadata = Arc::new(without_blank_dictionaries(reader.finish()?)?);
    if schemas.is_none()
        && let Some(fault) = footer_in(tail).and_then(|footer| checks::fault_in_footer(footer, &metadata))
    {
        return Err(Corruption::at(len - 8, format!("its footer {fault}")));
    }
    let schema = known.unwrap_or_else(|| {
        let schema = Schema::new(metadata.file_metadata().schema_descr_ptr());
        footer.inspect(|(footer, schemas)| schemas.put(footer, &schema));
        schema
    });
    let groups = RowGroups { metadata, schema };
    if !groups.is_sound(len) {
        return Err(Corruption::at(len - 8, "its footer places pages outside the file"));
    }
    if schemas.is_none()
        && let Some(column) = groups.column_of_linked_files()
    {
        return Err(linked_files::refusal(column, None));
    }
    Ok(Opened::Done(Box::new(groups)))
}

impl RowGroups {
    /// After this check, every range that is given out lies in the file.
    fn is_sound(&self, len: u64) -> bool {
        let in_file = |start: i64, size: i64| start >= 0 && size > 0 && start as u64 + size as u64 <= len;
        let has_rows = |group: &usize| self.metadata.row_group(*group).num_rows() > 0;
        (0..self.metadata.num_row_groups()).filter(has_rows).all(|group| {
            let columns = self.metadata.row_group(group).columns();
            let indexes = self.page_indexes(group);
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

    fn check_headers(
        &self,
        group: usize,
        leaf: usize,
        rows: Rows,
        is_whole: bool,
        held: &Ranges,
    ) -> Result<(), Corruption> {
        let column = self.metadata.row_group(group).column(leaf);
        let corruption =
            |fault: &str| Corruption::new(format!("in column `{}`, {fault}", column.column_path().string()));
        let mut ranges = Vec::new();
        self.ranges(group, leaf, rows, &mut ranges);
        let mut values = 0u64;
        for (start, end) in ranges {
            let bytes = held.from(start, end - start).ok_or_else(|| beyond(start))?;
            values = values
                .saturating_add(checks::count_values(&bytes[..(end - start) as usize], column).map_err(corruption)?);
        }
        if is_whole && values != column.num_values() as u64 {
            return Err(corruption(&format!("the pages hold {values} values instead of {}", column.num_values())));
        }
        Ok(())
    }

    /// The first column in which Hugging Face `datasets` has left a value with a path, but without bytes.
    fn column_of_linked_files(&self) -> Option<&str> {
        self.metadata.file_metadata().key_value_metadata()?.iter().find(|entry| entry.key == METADATA_KEY)?;
        let mut pairs = self.metadata.row_groups().iter().flat_map(|group| group.columns().windows(2));
        pairs.find_map(|pair| {
            let (bytes_field, parent) = pair[0].column_path().parts().split_last()?;
            let (path_field, path_parent) = pair[1].column_path().parts().split_last()?;
            let is_file = bytes_field == BYTES_FIELD && path_field == PATH_FIELD && parent == path_parent;
            // The last definition level counts the values. The level before it counts the nulls in a struct that exists.
            let lacks_bytes = matches!(pair[0].definition_level_histogram()?.values(), [_, .., nulls, _] if *nulls > 0);
            let has_paths = matches!(pair[1].definition_level_histogram()?.values(), [.., values] if *values > 0);
            parent.first().filter(|_| is_file && lacks_bytes && has_paths).map(String::as_str)
        })
    }

    fn page_indexes(&self, group: usize) -> Option<&Vec<OffsetIndexMetaData>> {
        self.metadata.offset_index()?.get(group).filter(|columns| !columns.is_empty())
    }

    fn chunks(&self) -> impl Iterator<Item = &ColumnChunkMetaData> {
        self.metadata.row_groups().iter().flat_map(|group| group.columns())
    }
}

impl TableMetadata for RowGroups {
    fn group_rows(&self) -> Vec<u64> {
        self.metadata.row_groups().iter().map(|group| group.num_rows().clamp(0, 1 << 40) as u64).collect()
    }

    fn leaves(&self) -> Arc<[Leaf]> {
        self.schema.leaves()
    }

    fn leaf_count(&self) -> usize {
        self.metadata.file_metadata().schema_descr().num_columns()
    }

    /// The pages that hold the rows or, without a page index, the whole column chunk.
    fn ranges(&self, group: usize, leaf: usize, rows: Rows, out: &mut Vec<(u64, u64)>) {
        let column = self.metadata.row_group(group).column(leaf);
        let range = |start: i64, len: i64| (start as u64, (start + len) as u64);
        let Some(pages) = self.page_indexes(group).and_then(|all| all.get(leaf)).map(|index| index.page_locations())
        else {
            return out.push(range(start_of(column), column.compressed_size()));
        };
        let holding = |row: u64| pages.partition_point(|page| page.first_row_index <= row as i64) - 1;
        let dictionary = Some(pages[0].offset - start_of(column)).filter(|len| *len > 0);
        out.extend(dictionary.map(|len| range(start_of(column), len)));
        let wanted = &pages[holding(rows.first)..=holding(rows.end() - 1)];
        out.extend(wanted.iter().map(|page| range(page.offset, page.compressed_page_size.into())));
    }

    fn stored(&self, group: usize, leaf: usize) -> u64 {
        self.metadata.row_group(group).column(leaf).compressed_size() as u64
    }

    fn values(&self, group: usize, leaf: usize) -> Option<u64> {
        let column = self.metadata.row_group(group).column(leaf);
        let defined = column.definition_level_histogram().and_then(|levels| levels.values().last().copied());
        Some(column.unencoded_byte_array_data_bytes().or(defined).unwrap_or(column.num_values()) as u64)
    }

    fn batches(
        &self,
        group: usize,
        leaves: &[usize],
        rows: Rows,
        held: Ranges,
        batch: usize,
    ) -> Result<Batches, Corruption> {
        let is_whole = rows.count == self.metadata.row_group(group).num_rows() as u64;
        leaves.iter().try_for_each(|leaf| self.check_headers(group, *leaf, rows, is_whole, &held))?;
        let selectors = [RowSelector::skip(rows.first as usize), RowSelector::select(rows.count as usize)];
        let selection = if is_whole { None } else { Some(Vec::from(selectors).into()) };
        let page_indexes = if is_whole { None } else { self.page_indexes(group).map(Vec::as_slice) };
        let pages = Group { metadata: &self.metadata, index: group, held: Arc::new(held), is_whole, page_indexes };
        let levels = self.schema.levels(leaves)?;
        let batch = batch.min(rows.count as usize);
        let reader = ParquetRecordBatchReader::try_new_with_row_groups(levels, &pages, batch, selection)?;
        Ok(Box::new(reader.map(|batch| Ok(batch?))))
    }

    fn undecodable(&self) -> Option<String> {
        let lacks =
            |column: &&ColumnChunkMetaData| matches!(column.compression(), Compression::BROTLI(_) | Compression::LZO);
        self.chunks().find(lacks).map(|column| format!("the Parquet codec {}", codec_name(column)))
    }

    /// Generated values do not compress, so a column is described by what it takes as it is stored.
    fn about(&self) -> About {
        let column = |(index, leaf): (usize, &parquet::schema::types::ColumnDescPtr)| {
            let stored: f64 =
                self.metadata.row_groups().iter().map(|group| group.column(index).compressed_size() as f64).sum();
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
                length: stored / self.metadata.file_metadata().num_rows().max(1) as f64 / element.bytes() as f64,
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

impl Length for Ranges {
    fn len(&self) -> u64 {
        self.end()
    }
}

impl ChunkReader for Ranges {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.from(start, 0).ok_or_else(|| beyond(start))?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.from(start, length as u64).ok_or_else(|| beyond(start))?.slice(..length))
    }
}

fn beyond(offset: u64) -> ParquetError {
    ParquetError::EOF(format!("a page at offset {offset} reaches beyond its column"))
}
