//! Encodes batches as Parquet.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression as Codec;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::format::Damage;
use crate::format::table::{Sink, rows_per_page};
use crate::lang::spec::{Compression, Content};

pub fn sink(content: &Content, schema: SchemaRef) -> Result<Box<dyn Sink>, Damage> {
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
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    Ok(Box::new(ArrowWriter::try_new_with_options(Vec::new(), schema, options)?))
}

impl Sink for ArrowWriter<Vec<u8>> {
    fn write(&mut self, batch: &RecordBatch) -> Result<(), Damage> {
        Ok(Self::write(self, batch)?)
    }

    fn end_group(&mut self, is_last: bool, out: &mut Vec<u8>) -> Result<(), Damage> {
        self.flush()?;
        if is_last {
            _ = self.finish()?
        } else {
            self.sync().map_err(Damage::new)?
        }
        std::mem::swap(out, self.inner_mut());
        Ok(())
    }
}
