//! Decodes the ranges that were read into record batches, and compares them with what was written.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelectionPolicy, RowSelector,
};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::table::Table;
use super::{Footer, guarded, rows_per_page};
use crate::format::{Damage, DecodeJob, Rows, Slice};
use crate::spec::Content;

/// Collects ranges until they make rows that can be decoded.
pub struct Gatherer {
    footer: Arc<Footer>,
    content: Arc<Content>,
    file: u64,
    ranges: Vec<(u64, Vec<u8>)>,
}

impl Gatherer {
    pub fn new(footer: &Arc<Footer>, content: &Arc<Content>, file: u64) -> Self {
        Self { footer: footer.clone(), content: content.clone(), file, ranges: Vec::new() }
    }

    pub fn accept(&mut self, slice: &Slice, bytes: &[u8]) -> Option<DecodeJob> {
        match self.ranges.last_mut() {
            Some((start, held)) if *start + held.len() as u64 == slice.offset => held.extend_from_slice(bytes),
            _ => self.ranges.push((slice.offset, bytes.to_vec())),
        }
        let rows = slice.decodable?;
        let ranges = Ranges(self.ranges.drain(..).map(|(start, bytes)| (start, bytes.into())).collect());
        let (footer, content, file) = (self.footer.clone(), self.content.clone(), self.file);
        Some(Box::new(move || {
            let start = ranges.0[0].0;
            guarded(|| decode(&footer, &content, file, rows, ranges))
                .map_err(|Damage(reason)| Damage(format!("in the pages from offset {start} on, {reason}")))
        }))
    }
}

fn decode(footer: &Footer, content: &Content, file: u64, rows: Rows, ranges: Ranges) -> Result<(), Damage> {
    let (group, skipped) = (rows.first / content.samples_per_chunk, rows.first % content.samples_per_chunk);
    let metadata = ArrowReaderMetadata::try_new(footer.metadata.clone(), ArrowReaderOptions::new())?;
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(ranges, metadata)
        .with_row_groups(vec![group as usize])
        .with_row_selection(vec![RowSelector::skip(skipped as usize), RowSelector::select(rows.count as usize)].into())
        // The other policy decodes skipped pages, which were not read.
        .with_row_selection_policy(RowSelectionPolicy::Selectors)
        .with_batch_size(rows_per_page(content) as usize)
        .build()?;
    let (table, mut first) = (Table::new(content, file), rows.first);
    for batch in reader {
        let batch = batch?;
        let expected = table.batch(Rows { first, count: batch.num_rows() as u64 })?;
        if let Some(column) = (0..batch.num_columns()).find(|column| batch.column(*column) != expected.column(*column))
        {
            return Err(Damage(format!("column `{}` is not what was written", expected.schema().field(column).name())));
        }
        first += batch.num_rows() as u64;
    }
    if first != rows.first + rows.count {
        return Err(Damage(format!("{} rows decode instead of {}", first - rows.first, rows.count)));
    }
    Ok(())
}

/// The parts of a file that are in memory, by ascending offset.
struct Ranges(Vec<(u64, Bytes)>);

impl Ranges {
    /// What is held from `offset` on, which must be at least `len` bytes.
    fn from(&self, offset: u64, len: usize) -> Result<Bytes, ParquetError> {
        let holder = self.0.partition_point(|(start, _)| *start <= offset).checked_sub(1).map(|index| &self.0[index]);
        holder
            .filter(|(start, bytes)| (offset - start).saturating_add(len as u64) <= bytes.len() as u64)
            .map(|(start, bytes)| bytes.slice((offset - start) as usize..))
            .ok_or_else(|| ParquetError::EOF(format!("a page at offset {offset} reaches beyond its column")))
    }
}

impl Length for Ranges {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(start, bytes)| start + bytes.len() as u64)
    }
}

impl ChunkReader for Ranges {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(self.from(start, 0)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.from(start, length)?.slice(..length))
    }
}
