//! Encodes batches as ORC.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use orc_rust::compression::CompressionType;
use orc_rust::{ArrowWriter, ArrowWriterBuilder};

use super::nested_writer::NestedWriter;
use crate::format::Corruption;
use crate::format::table::Sink;
use crate::lang::spec::{Compression, Content};

/// The library takes ownership of its output, so the buffer is shared with it.
#[derive(Clone, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Stripes(Option<ArrowWriter<Output>>, Output);

pub fn sink(content: &Content, schema: SchemaRef) -> Result<Box<dyn Sink>, Corruption> {
    if schema.fields().iter().any(|field| field.data_type().is_nested()) {
        return Ok(Box::new(NestedWriter::new(content.compression, &schema)));
    }
    let output = Output::default();
    let builder = ArrowWriterBuilder::new(output.clone(), schema).with_stripe_byte_size(usize::MAX);
    let builder = match content.compression {
        Compression::None => builder,
        Compression::Snappy => builder.with_compression(CompressionType::Snappy),
        Compression::Zstd => builder.with_compression(CompressionType::Zstd),
        Compression::Lz4 => builder.with_compression(CompressionType::Lz4),
        Compression::Gzip => builder.with_compression(CompressionType::Zlib),
    };
    Ok(Box::new(Stripes(Some(builder.try_build().map_err(Corruption::new)?), output)))
}

impl Sink for Stripes {
    fn write(&mut self, batch: &RecordBatch) -> Result<(), Corruption> {
        self.0.iter_mut().try_for_each(|writer| writer.write(batch)).map_err(Corruption::new)
    }

    fn end_group(&mut self, is_last: bool, out: &mut Vec<u8>) -> Result<(), Corruption> {
        self.0.iter_mut().try_for_each(ArrowWriter::flush_stripe).map_err(Corruption::new)?;
        self.0.take_if(|_| is_last).map_or(Ok(()), ArrowWriter::close).map_err(Corruption::new)?;
        std::mem::swap(out, &mut self.1.0.lock().unwrap_or_else(PoisonError::into_inner));
        Ok(())
    }
}
