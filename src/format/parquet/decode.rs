//! Decodes the ranges that were read into record batches, and compares those of a generated table
//! with what was written.

use std::sync::Arc;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use bytes::{Buf, Bytes};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelectionPolicy, RowSelector,
};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::table::Table;
use super::{Footer, rows_per_page};
use crate::format::damage::guarded;
use crate::format::{Damage, DecodeJob, Decoded, Rows, Slice};

const BATCH_ROWS: u64 = 8192;

/// Collects ranges until they make rows that can be decoded.
pub struct Gatherer {
    footer: Arc<Footer>,
    ranges: Vec<(u64, Vec<u8>)>,
}

impl Gatherer {
    pub fn new(footer: &Arc<Footer>) -> Self {
        Self { footer: footer.clone(), ranges: Vec::new() }
    }

    pub fn accept(&mut self, slice: &Slice, bytes: &[u8], mut decoded: Decoded) -> Option<DecodeJob> {
        match self.ranges.last_mut() {
            Some((start, held)) if *start + held.len() as u64 == slice.offset => held.extend_from_slice(bytes),
            _ => self.ranges.push((slice.offset, bytes.to_vec())),
        }
        let (rows, footer) = (slice.ends_rows.then_some(slice.rows)?, self.footer.clone());
        self.ranges.sort_by_key(|(start, _)| *start);
        let ranges = Ranges(self.ranges.drain(..).map(|(start, bytes)| (start, bytes.into())).collect());
        Some(Box::new(move || {
            let start = ranges.0[0].0;
            let outcome = guarded(|| decode(&footer, rows, ranges, &mut decoded)).map(|()| decoded);
            outcome.map_err(|damage| Damage::new(format!("in the pages from offset {start} on, {}", damage.reason)))
        }))
    }
}

fn decode(footer: &Footer, rows: Rows, ranges: Ranges, decoded: &mut Decoded) -> Result<(), Damage> {
    let group = footer.group_of(rows.first);
    let skipped = rows.first - footer.group(group).first;
    let metadata = ArrowReaderMetadata::try_new(
        footer.metadata.clone(),
        ArrowReaderOptions::new().with_skip_arrow_metadata(true),
    )?;
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(ranges, metadata)
        .with_projection(ProjectionMask::leaves(footer.metadata.file_metadata().schema_descr(), footer.leaves.clone()))
        .with_row_groups(vec![group])
        .with_row_selection(vec![RowSelector::skip(skipped as usize), RowSelector::select(rows.count as usize)].into())
        // The other policy decodes skipped pages, which were not read.
        .with_row_selection_policy(RowSelectionPolicy::Selectors)
        .with_batch_size(footer.origin.as_ref().map_or(BATCH_ROWS, |(content, _)| rows_per_page(content)) as usize)
        .build()?;
    let (table, mut first) = (footer.origin.as_ref().map(|(content, file)| Table::new(content, *file)), rows.first);
    for batch in reader {
        let batch = batch?;
        if let Some(table) = &table {
            let expected = table.batch(Rows { first, count: batch.num_rows() as u64 })?;
            if let Some(nth) = (0..batch.num_columns()).find(|nth| batch.column(*nth) != expected.column(*nth)) {
                return Err(Damage::new(format!(
                    "column `{}` is not what was written",
                    expected.schema().field(nth).name()
                )));
            }
        }
        batch.columns().iter().for_each(|column| count_values(column, decoded));
        first += batch.num_rows() as u64;
    }
    if first != rows.end() {
        return Err(Damage::new(format!("{} rows decode instead of {}", first - rows.first, rows.count)));
    }
    Ok(())
}

/// Takes each value that is not null, however deeply it is nested, as if it were a sample.
fn count_values(array: &dyn Array, decoded: &mut Decoded) {
    let present = || (0..array.len()).filter(|row| array.is_valid(*row));
    match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().iter().for_each(|field| count_values(field, decoded)),
        DataType::List(_) => count_values(array.as_list::<i32>().values(), decoded),
        DataType::Map(..) => count_values(array.as_map().entries(), decoded),
        DataType::Utf8 => array.as_string::<i32>().iter().flatten().for_each(|text| decoded.sample([text.as_bytes()])),
        DataType::Binary => array.as_binary::<i32>().iter().flatten().for_each(|bytes| decoded.sample([bytes])),
        DataType::FixedSizeBinary(_) => {
            array.as_fixed_size_binary().iter().flatten().for_each(|bytes| decoded.sample([bytes]))
        }
        DataType::Boolean => {
            array.as_boolean().iter().flatten().for_each(|flag| decoded.sample([&[u8::from(flag)][..]]))
        }
        other => match (other.primitive_width(), array.to_data()) {
            (Some(width), data) if decoded.wants_checksum => {
                present()
                    .for_each(|row| decoded.sample([&data.buffers()[0][(data.offset() + row) * width..][..width]]));
            }
            (width, _) => decoded.bytes += (width.unwrap_or(0) * (array.len() - array.null_count())) as u64,
        },
    }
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
