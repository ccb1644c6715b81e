//! Encodes batches as a stream with the layout that PyArrow gives it. The library's writer would add a validity bitmap to
//! arrays without nulls, which makes a list of bytes an eighth larger.

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::NullBufferBuilder;
use arrow_ipc::convert::IpcSchemaEncoder;
use arrow_ipc::{
    BodyCompression, BodyCompressionArgs, CompressionType, FieldNode, Message, MessageArgs, MessageHeader,
    MetadataVersion, RecordBatchArgs,
};
use arrow_schema::{DataType, Schema};
use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset};

use super::CONTINUATION;
use crate::format::Corruption;
use crate::format::table::Sink;
use crate::lang::spec::Compression;

/// Headers and buffers are padded to a multiple of this.
const ALIGNMENT: usize = 8;

pub struct StreamWriter {
    compression: Compression,
    /// The schema's message, until the first batch is written.
    start: Vec<u8>,
    /// The parts of the current record batch.
    parts: Vec<RecordBatch>,
}

/// The arrays of a record batch.
struct Body {
    compression: Compression,
    nodes: Vec<FieldNode>,
    buffers: Vec<arrow_ipc::Buffer>,
    bytes: Vec<u8>,
}

impl StreamWriter {
    pub fn new(compression: Compression, schema: &Schema) -> Self {
        let mut builder = FlatBufferBuilder::new();
        let header = IpcSchemaEncoder::new().schema_to_fb_offset(&mut builder, schema).as_union_value();
        let mut start = Vec::new();
        put_message(&mut start, builder, MessageHeader::Schema, header, &[]);
        Self { compression, start, parts: Vec::new() }
    }
}

impl Sink for StreamWriter {
    fn write(&mut self, batch: &RecordBatch) -> Result<(), Corruption> {
        self.parts.push(batch.clone());
        Ok(())
    }

    fn end_group(&mut self, is_last: bool, out: &mut Vec<u8>) -> Result<(), Corruption> {
        let parts = std::mem::take(&mut self.parts);
        let mut body =
            Body { compression: self.compression, nodes: Vec::new(), buffers: Vec::new(), bytes: Vec::new() };
        for column in 0..parts[0].num_columns() {
            body.add_array(&parts.iter().map(|part| part.column(column)).collect::<Vec<_>>())?;
        }
        let rows: usize = parts.iter().map(RecordBatch::num_rows).sum();
        drop(parts);

        let mut builder = FlatBufferBuilder::new();
        let codec = match self.compression {
            Compression::None => None,
            Compression::Zstd => Some(CompressionType::ZSTD),
            _ => Some(CompressionType::LZ4_FRAME),
        };
        let arguments = RecordBatchArgs {
            length: rows as i64,
            nodes: Some(builder.create_vector(&body.nodes)),
            buffers: Some(builder.create_vector(&body.buffers)),
            compression: codec.map(|codec| {
                BodyCompression::create(&mut builder, &BodyCompressionArgs { codec, ..Default::default() })
            }),
            variadicBufferCounts: None,
        };
        let header = arrow_ipc::RecordBatch::create(&mut builder, &arguments).as_union_value();
        out.append(&mut self.start);
        put_message(out, builder, MessageHeader::RecordBatch, header, &body.bytes);
        if is_last {
            out.extend(CONTINUATION);
            out.extend([0; 4]);
        }
        Ok(())
    }
}

fn put_message(
    out: &mut Vec<u8>,
    mut builder: FlatBufferBuilder,
    header_type: MessageHeader,
    header: WIPOffset<UnionWIPOffset>,
    body: &[u8],
) {
    let arguments = MessageArgs {
        version: MetadataVersion::V5,
        header_type,
        header: Some(header),
        bodyLength: body.len() as i64,
        custom_metadata: None,
    };
    let message = Message::create(&mut builder, &arguments);
    builder.finish(message, None);
    let header = builder.finished_data();
    let padded_len = header.len().next_multiple_of(ALIGNMENT);
    out.extend(CONTINUATION);
    out.extend((padded_len as u32).to_le_bytes());
    out.extend(header);
    out.resize(out.len() + padded_len - header.len(), 0);
    out.extend_from_slice(body);
}

impl Body {
    /// Adds one array that consists of `parts`. These are generated arrays, so none is a slice of another array.
    fn add_array(&mut self, parts: &[&ArrayRef]) -> Result<(), Corruption> {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let mut validity = NullBufferBuilder::new(len);
        for part in parts {
            match part.nulls() {
                Some(nulls) => validity.append_buffer(nulls),
                None => validity.append_n_non_nulls(part.len()),
            }
        }
        let validity = validity.finish().filter(|nulls| nulls.null_count() > 0);
        self.nodes.push(FieldNode::new(len as i64, validity.as_ref().map_or(0, |nulls| nulls.null_count()) as i64));
        self.add_buffer(|out| out.extend(validity.iter().flat_map(|nulls| nulls.validity())))?;

        match parts[0].data_type() {
            DataType::Binary => {
                let parts = parts.iter().map(|part| part.as_binary::<i32>());
                self.add_offsets(parts.clone().flat_map(|part| part.offsets().lengths()))?;
                self.add_buffer(|out| parts.for_each(|part| out.extend_from_slice(part.value_data())))
            }
            DataType::List(_) => {
                let parts = parts.iter().map(|part| part.as_list::<i32>());
                self.add_offsets(parts.clone().flat_map(|part| part.offsets().lengths()))?;
                self.add_array(&parts.map(|part| part.values()).collect::<Vec<_>>())
            }
            numbers => self.add_buffer(|out| {
                let width = numbers.primitive_width().expect("any other generated column holds numbers");
                let start = out.len();
                parts.iter().for_each(|part| out.extend_from_slice(&part.to_data().buffers()[0][..part.len() * width]));
                // The slots of nulls are zeros, as in PyArrow's files, so they compress.
                for row in validity.iter().flat_map(|nulls| (0..len).filter(|row| nulls.is_null(*row))) {
                    out[start + row * width..][..width].fill(0);
                }
            }),
        }
    }

    fn add_offsets(&mut self, lengths: impl Iterator<Item = usize>) -> Result<(), Corruption> {
        let mut end = 0;
        self.add_buffer(|out| {
            out.extend([0; 4]);
            for length in lengths {
                end += length;
                out.extend((end as u32).to_le_bytes());
            }
        })?;
        if end > i32::MAX as usize {
            return Err(Corruption::new("a column of a record batch would exceed 2 GiB; lower `samples_per_chunk`"));
        }
        Ok(())
    }

    /// Adds a buffer with the bytes that `append` appends.
    fn add_buffer(&mut self, append: impl FnOnce(&mut Vec<u8>)) -> Result<(), Corruption> {
        let start = self.bytes.len();
        append(&mut self.bytes);
        if self.compression != Compression::None && self.bytes.len() > start {
            let plain = self.bytes.split_off(start);
            self.bytes.extend((plain.len() as u64).to_le_bytes());
            compress(self.compression, &plain, &mut self.bytes).map_err(Corruption::new)?;
        }
        self.buffers.push(arrow_ipc::Buffer::new(start as i64, (self.bytes.len() - start) as i64));
        self.bytes.resize(self.bytes.len().next_multiple_of(ALIGNMENT), 0);
        Ok(())
    }
}

fn compress(compression: Compression, plain: &[u8], out: &mut Vec<u8>) -> std::io::Result<()> {
    if compression == Compression::Zstd {
        // PyArrow's default level is 1.
        return out.write_all(&zstd::bulk::compress(plain, 1)?);
    }
    let mut encoder = lz4_flex::frame::FrameEncoder::new(out);
    encoder.write_all(plain)?;
    Ok(encoder.try_finish()?)
}
