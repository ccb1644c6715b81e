//! Encodes a Parquet file, one row group at a time.

use std::sync::Arc;

use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression as Codec;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::table::Table;
use super::{chunk, rows_per_page};
use crate::format::extent::Arrival;
use crate::format::{Damage, Extent, Rows};
use crate::spec::{Compression, Content};

pub struct Writer {
    content: Arc<Content>,
    table: Table,
    /// Its sink holds the bytes of the latest extent.
    writer: ArrowWriter<Vec<u8>>,
    next_chunk: u64,
    extent_start: u64,
}

impl Writer {
    pub fn new(content: &Arc<Content>, file: u64) -> Result<Self, Damage> {
        let page_rows = rows_per_page(content) as usize;
        let properties = WriterProperties::builder()
            .set_created_by("wlrun".into())
            .set_compression(match content.compression {
                Compression::None => Codec::UNCOMPRESSED,
                Compression::Snappy => Codec::SNAPPY,
                Compression::Zstd => Codec::ZSTD(Default::default()),
                Compression::Lz4 => Codec::LZ4_RAW,
                Compression::Gzip => Codec::GZIP(Default::default()),
            })
            .set_dictionary_enabled(false)
            // A reader learns a row group's payload from these, without decoding it.
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_max_row_group_row_count(None)
            .set_write_batch_size(page_rows)
            .set_data_page_row_count_limit(page_rows)
            .set_data_page_size_limit(i32::MAX as usize)
            .build();
        let table = Table::new(content, file);
        let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(Vec::new(), table.schema()?, options)?;
        Ok(Self { content: content.clone(), table, writer, next_chunk: 0, extent_start: 0 })
    }

    /// The next row group, and after the last one the footer too.
    pub fn next_extent(&mut self) -> Result<Option<Extent>, Damage> {
        if self.next_chunk * self.content.samples_per_chunk >= self.content.samples_per_file {
            return Ok(None);
        }
        self.extent_start += self.writer.inner().len() as u64;
        self.writer.inner_mut().clear();
        let (rows, page_rows) = (chunk(&self.content, self.next_chunk), rows_per_page(&self.content));
        let end = rows.first + rows.count;
        for first in (rows.first..end).step_by(page_rows as usize) {
            self.writer.write(&self.table.batch(Rows { first, count: page_rows.min(end - first) })?)?;
        }
        self.next_chunk += 1;
        self.writer.flush()?;
        if end == self.content.samples_per_file {
            self.writer.finish()?;
        } else {
            self.writer.sync().map_err(Damage::new)?;
        }
        let (start, len) = (self.extent_start, self.writer.inner().len() as u64);
        Ok(Some(Extent::of(rows, start, start + len, self.table.payload(rows), Arrival::AtEnd)))
    }

    pub fn fill(&self, offset: u64, out: &mut [u8]) {
        out.copy_from_slice(&self.writer.inner()[(offset - self.extent_start) as usize..][..out.len()]);
    }
}
