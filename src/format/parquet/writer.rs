//! Encodes batches as Parquet.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::Compression as Codec;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use crate::format::Corruption;
use crate::format::table::{Sink, rows_per_page};
use crate::lang::spec::{Compression, Content};

/// The library takes several kB for each column that it is encoding.
const MAX_COLUMNS_AT_ONCE: usize = 512;

/// Keeps a row group's batches, and then encodes a few of their columns at a time. The bytes are `ArrowWriter`'s.
struct WideWriter {
    file: SerializedFileWriter<Vec<u8>>,
    batches: Vec<RecordBatch>,
}

pub fn sink(content: &Content, schema: SchemaRef) -> Result<Box<dyn Sink>, Corruption> {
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
    if schema.fields().len() > MAX_COLUMNS_AT_ONCE {
        let root = ArrowSchemaConverter::new().convert(&schema)?.root_schema_ptr();
        return Ok(Box::new(WideWriter {
            file: SerializedFileWriter::new(Vec::new(), root, properties.into())?,
            batches: Vec::new(),
        }));
    }
    let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    Ok(Box::new(ArrowWriter::try_new_with_options(Vec::new(), schema, options)?))
}

impl Sink for ArrowWriter<Vec<u8>> {
    fn write(&mut self, batch: &RecordBatch) -> Result<(), Corruption> {
        Ok(Self::write(self, batch)?)
    }

    fn end_group(&mut self, is_last: bool, out: &mut Vec<u8>) -> Result<(), Corruption> {
        self.flush()?;
        if is_last {
            _ = self.finish()?
        } else {
            self.sync().map_err(Corruption::new)?
        }
        std::mem::swap(out, self.inner_mut());
        Ok(())
    }
}

impl Sink for WideWriter {
    fn write(&mut self, batch: &RecordBatch) -> Result<(), Corruption> {
        self.batches.push(batch.clone());
        Ok(())
    }

    fn end_group(&mut self, is_last: bool, out: &mut Vec<u8>) -> Result<(), Corruption> {
        let batches = std::mem::take(&mut self.batches);
        let properties = self.file.properties().clone();
        let mut group = self.file.next_row_group()?;
        for (index, fields) in batches[0].schema_ref().fields().chunks(MAX_COLUMNS_AT_ONCE).enumerate() {
            // The library makes writers only for all columns of a file, so it gets a file with just these.
            let schema = Arc::new(Schema::new(fields.to_vec()));
            let root = ArrowSchemaConverter::new().convert(&schema)?.root_schema_ptr();
            let narrow_file = SerializedFileWriter::new(std::io::sink(), root, properties.clone())?;
            let mut writers = ArrowRowGroupWriterFactory::new(&narrow_file, schema).create_column_writers(0)?;
            for batch in &batches {
                let mut writers = writers.iter_mut();
                for (field, column) in fields.iter().zip(&batch.columns()[index * MAX_COLUMNS_AT_ONCE..]) {
                    for (leaf, writer) in compute_leaves(field, column)?.iter().zip(&mut writers) {
                        writer.write(leaf)?;
                    }
                }
            }
            for writer in writers {
                writer.close()?.append_to_row_group(&mut group)?;
            }
        }
        // Closing the group copies every column's metadata, so the batches are freed first.
        drop(batches);
        group.close()?;
        if is_last {
            self.file.finish()?;
        } else {
            self.file.flush().map_err(Corruption::new)?;
        }
        std::mem::swap(out, self.file.inner_mut());
        Ok(())
    }
}
