//! Encodes batches that have lists or maps as ORC. The library's writer has only scalar columns.

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_buffer::{BooleanBufferBuilder, OffsetBuffer};
use arrow_schema::{DataType, Schema};
use prost::Message;

use super::MAGIC;
use super::blocks::{BLOCK_BYTES, put_blocks};
use super::proto::{
    DIRECT, DIRECT_V2, Encoding, Footer, Postscript, Stream, StripeFooter, StripePlace, Type, stream_kind, type_kind,
};
use super::runs::{put_bytes, put_integers, zigzag};
use super::tail::struct_of;
use crate::format::Corruption;
use crate::format::table::Sink;
use crate::lang::spec::Compression;

pub struct NestedWriter {
    compression: Compression,
    /// The footer, which lists the stripes that were written so far.
    footer: Footer,
    /// The current stripe's streams of each column, by the column's id. Column 0 is the row.
    columns: Vec<Streams>,
    stripe_rows: u64,
}

struct Streams {
    present: BooleanBufferBuilder,
    has_nulls: bool,
    /// The encoded values, or the encoded lengths of lists and maps.
    values: Vec<u8>,
}

impl Streams {
    fn new() -> Self {
        Self { present: BooleanBufferBuilder::new(0), has_nulls: false, values: Vec::new() }
    }
}

/// Appends a column's type, followed by the types inside it. Returns the column's id.
fn add_type(types: &mut Vec<Type>, data_type: &DataType) -> u32 {
    let (kind, children) = match data_type {
        DataType::Int8 => (type_kind::BYTE, vec![]),
        DataType::Int16 => (type_kind::SHORT, vec![]),
        DataType::Int32 => (type_kind::INT, vec![]),
        DataType::Int64 => (type_kind::LONG, vec![]),
        DataType::Float32 => (type_kind::FLOAT, vec![]),
        DataType::Float64 => (type_kind::DOUBLE, vec![]),
        DataType::List(element) => (type_kind::LIST, vec![element]),
        DataType::Map(entries, _) if let DataType::Struct(fields) = entries.data_type() => {
            (type_kind::MAP, fields.iter().collect())
        }
        other => unreachable!("the descriptor refuses columns of {other}"),
    };
    let id = types.len();
    types.push(Type { kind, ..Type::default() });
    types[id].subtypes = children.iter().map(|child| add_type(types, child.data_type())).collect();
    id as u32
}

impl NestedWriter {
    pub fn new(compression: Compression, schema: &Schema) -> Self {
        let names = schema.fields().iter().map(|field| field.name().clone().into()).collect();
        let mut types = vec![struct_of(Vec::new(), names)];
        types[0].subtypes = schema.fields().iter().map(|field| add_type(&mut types, field.data_type())).collect();
        let columns = types.iter().map(|_| Streams::new()).collect();
        let header_len = MAGIC.len() as u64;
        let footer = Footer { header_len, content_len: header_len, types, ..Footer::default() };
        Self { compression, footer, columns, stripe_rows: 0 }
    }

    /// `array` is generated, so it is not a slice of another array, and its null lists are empty.
    fn add(&mut self, id: u32, array: &dyn Array) {
        let column = &mut self.columns[id as usize];
        match array.nulls() {
            Some(nulls) => column.present.append_buffer(nulls.inner()),
            None => column.present.append_n(array.len(), true),
        }
        column.has_nulls |= array.null_count() > 0;
        let rows = (0..array.len()).filter(|row| array.is_valid(*row));
        let lengths = |offsets: &OffsetBuffer<i32>| -> Vec<u64> {
            rows.clone().map(|row| (offsets[row + 1] - offsets[row]) as u64).collect()
        };
        let children = match array.data_type() {
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                put_integers(&mut column.values, &lengths(list.offsets()));
                vec![list.values()]
            }
            DataType::Map(..) => {
                let map = array.as_map();
                put_integers(&mut column.values, &lengths(map.offsets()));
                vec![map.keys(), map.values()]
            }
            numbers => {
                let width = numbers.primitive_width().expect("any other generated column holds numbers");
                let data = array.to_data();
                let values = rows.map(|row| &data.buffers()[0][row * width..][..width]);
                if numbers.is_floating() {
                    values.for_each(|value| column.values.extend_from_slice(value));
                } else if width == 1 {
                    put_bytes(&mut column.values, &values.map(|value| value[0]).collect::<Vec<_>>());
                } else {
                    put_integers(&mut column.values, &values.map(|value| zigzag(signed(value))).collect::<Vec<_>>());
                }
                Vec::new()
            }
        };
        for (index, child) in children.into_iter().enumerate() {
            self.add(self.footer.types[id as usize].subtypes[index], child);
        }
    }

    /// Appends a stream or a footer, and returns its stored length.
    fn put(&self, out: &mut Vec<u8>, plain: &[u8]) -> Result<u64, Corruption> {
        let start = out.len();
        match self.compression {
            Compression::None => out.extend_from_slice(plain),
            codec => put_blocks(out, plain, codec).map_err(Corruption::new)?,
        }
        Ok((out.len() - start) as u64)
    }

    fn put_stripe(&mut self, out: &mut Vec<u8>) -> Result<(), Corruption> {
        let mut stripe = StripeFooter { encodings: vec![Encoding::of(DIRECT)], ..StripeFooter::default() };
        for id in 1..self.columns.len() {
            let Streams { present, has_nulls, values } = std::mem::replace(&mut self.columns[id], Streams::new());
            let mut put_stream = |kind: i32, plain: &[u8]| {
                let length = self.put(out, plain)?;
                stripe.streams.push(Stream { kind: Some(kind), column: id as u32, length });
                Ok::<_, Corruption>(())
            };
            if has_nulls {
                // ORC fills a byte from its highest bit, and Arrow from its lowest.
                let mut runs = Vec::new();
                put_bytes(&mut runs, &present.as_slice().iter().map(|bits| bits.reverse_bits()).collect::<Vec<_>>());
                put_stream(stream_kind::PRESENT, &runs)?;
            }
            let (stream, encoding) = match self.footer.types[id].kind {
                type_kind::LIST | type_kind::MAP => (stream_kind::LENGTH, DIRECT_V2),
                type_kind::BYTE | type_kind::FLOAT | type_kind::DOUBLE => (stream_kind::DATA, DIRECT),
                _ => (stream_kind::DATA, DIRECT_V2),
            };
            put_stream(stream, &values)?;
            stripe.encodings.push(Encoding::of(encoding));
        }
        let data_len: u64 = stripe.streams.iter().map(|stream| stream.length).sum();
        let footer_len = self.put(out, &stripe.encode_to_vec())?;
        let rows = std::mem::take(&mut self.stripe_rows);
        let offset = self.footer.content_len;
        self.footer.stripes.push(StripePlace {
            offset,
            index_len: Some(0),
            data_len: Some(data_len),
            footer_len,
            rows,
        });
        self.footer.content_len += data_len + footer_len;
        self.footer.rows += rows;
        Ok(())
    }

    fn put_tail(&self, out: &mut Vec<u8>) -> Result<(), Corruption> {
        let compression = match self.compression {
            Compression::None => 0,
            Compression::Gzip => 1,
            Compression::Snappy => 2,
            Compression::Lz4 => 4,
            Compression::Zstd => 5,
        };
        let postscript = Postscript {
            footer_len: Some(self.put(out, &self.footer.encode_to_vec())?),
            compression: Some(compression),
            block_len: Some(BLOCK_BYTES as u64),
            version: vec![0, 12],
            metadata_len: Some(0),
            magic: Some(MAGIC.into()),
        };
        out.extend(postscript.encode_to_vec());
        out.push(postscript.encoded_len() as u8);
        Ok(())
    }
}

/// A little-endian signed integer of up to eight bytes.
fn signed(bytes: &[u8]) -> i64 {
    let unused_bits = 64 - 8 * bytes.len();
    (crate::format::source::little(bytes) << unused_bits) as i64 >> unused_bits
}

impl Sink for NestedWriter {
    fn write(&mut self, batch: &RecordBatch) -> Result<(), Corruption> {
        for (index, column) in batch.columns().iter().enumerate() {
            self.add(self.footer.types[0].subtypes[index], column);
        }
        self.stripe_rows += batch.num_rows() as u64;
        Ok(())
    }

    fn end_group(&mut self, is_last: bool, out: &mut Vec<u8>) -> Result<(), Corruption> {
        if self.footer.stripes.is_empty() {
            out.extend_from_slice(MAGIC);
        }
        self.put_stripe(out)?;
        if is_last { self.put_tail(out) } else { Ok(()) }
    }
}
