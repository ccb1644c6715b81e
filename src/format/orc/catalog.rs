//! Reads ORC's footers, and decodes a stripe's streams.

use std::cell::Cell;
use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::{Arc, OnceLock};

use bytes::{Buf, Bytes};
use orc_rust::array_decoder::NaiveStripeDecoder;
use orc_rust::compression::Decompressor;
use orc_rust::projection::ProjectionMask;
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use orc_rust::schema::DataType;
use orc_rust::stripe::Stripe;
use prost::Message;

use crate::format::about::{About, Column};
use crate::format::table::{Batches, Opened, Ranges, TableMetadata};
use crate::format::{Corruption, Rows};
use crate::lang::spec::{Element, Leaf, MAX_REQUEST};

#[derive(Debug)]
struct Stripes {
    metadata: FileMetadata,
    /// The top-level column that each of the format's column ids lies in.
    owners: HashMap<u32, usize>,
    footers: Vec<OnceLock<StripeFooter>>,
}

#[derive(Debug)]
struct StripeFooter {
    stored: Bytes,
    /// The start and the end of each data stream of each top-level column.
    streams: Vec<Vec<(u64, u64)>>,
}

/// A stripe's footer. It is declared here because the library's message type uses another version of prost.
#[derive(Message)]
struct StreamList {
    #[prost(message, repeated, tag = "1")]
    streams: Vec<Stream>,
    #[prost(message, repeated, tag = "2")]
    encodings: Vec<ColumnEncoding>,
}

#[derive(Message)]
struct ColumnEncoding {
    #[prost(int32, tag = "1")]
    kind: i32,
}

#[derive(Message)]
struct Stream {
    #[prost(int32, optional, tag = "1")]
    kind: Option<i32>,
    #[prost(uint32, tag = "2")]
    column: u32,
    #[prost(uint64, tag = "3")]
    length: u64,
}

/// Serves the library's reads from memory. The fields are the file's length and a function that returns a range.
struct Held<F>(u64, F);

impl<F: Fn(u64, u64) -> Option<Bytes>> ChunkReader for Held<F> {
    type T = bytes::buf::Reader<Bytes>;

    fn len(&self) -> u64 {
        self.0
    }

    fn get_read(&self, offset: u64) -> io::Result<Self::T> {
        self.get_bytes(offset, self.0.saturating_sub(offset)).map(Buf::reader)
    }

    fn get_bytes(&self, offset: u64, len: u64) -> io::Result<Bytes> {
        self.1(offset, len)
            .ok_or_else(|| io::Error::other(format!("{len} bytes at offset {offset} lie outside their part")))
    }
}

pub fn open(len: u64, tail: &[u8]) -> Result<Opened, Corruption> {
    Corruption::unless_inside("an ORC file", 0, 8, len)?;
    if tail.is_empty() {
        return Ok(Opened::NeedsTail(len.min(super::FIRST_TAIL_BYTES)));
    }
    // The postscript has the magic number in it, and its length after it.
    if !tail[tail.len().saturating_sub(256)..].windows(3).any(|bytes| bytes == super::MAGIC) {
        return Err(Corruption { is_short: true, ..Corruption::at(len, "it ends without an ORC postscript") });
    }
    if let Some(fault) = super::validate::fault_in(tail) {
        return Err(Corruption::at(len - 1, format!("its footer {fault}")));
    }
    let start = len - tail.len() as u64;
    let wanted = Cell::new(None);
    let from_tail = |offset: u64, size: u64| {
        wanted.set(Some(offset).filter(|offset| *offset < start));
        let rest = tail.get(offset.checked_sub(start)? as usize..)?;
        rest.get(..size as usize).map(Bytes::copy_from_slice)
    };
    let metadata = match (read_metadata(&mut Held(len, from_tail)), wanted.get()) {
        (Err(_), Some(offset)) if len - offset <= MAX_REQUEST => return Ok(Opened::NeedsTail(len - offset)),
        (parsed, _) => {
            parsed.map_err(|error| Corruption::at(len - 1, format!("its footer cannot be read ({error})")))?
        }
    };
    for stripe in metadata.stripe_metadatas() {
        let parts = [stripe.offset(), stripe.index_length(), stripe.data_length(), stripe.footer_length()];
        let end = parts.into_iter().fold(0, u64::saturating_add);
        if end > len || !(1..=MAX_REQUEST).contains(&stripe.footer_length()) {
            return Err(Corruption::at(len - 1, "its footer places a stripe outside the file"));
        }
    }
    if !metadata.stripe_metadatas().is_sorted_by(|a, b| a.footer_offset() < b.footer_offset()) {
        return Err(Corruption::at(len - 1, "its footer lists the stripes out of order"));
    }
    let columns = metadata.root_data_type().children().iter().enumerate();
    let owners = columns
        .flat_map(|(index, named)| named.data_type().all_indices().into_iter().map(move |id| (id as u32, index)));
    let footers = metadata.stripe_metadatas().iter().map(|_| OnceLock::new()).collect();
    Ok(Opened::Done(Box::new(Stripes { owners: owners.collect(), metadata, footers })))
}

impl Stripes {
    fn streams(&self, stripe: usize, column: usize) -> &[(u64, u64)] {
        self.footers[stripe].get().map_or(&[], |footer| &footer.streams[column])
    }
}

impl TableMetadata for Stripes {
    fn group_rows(&self) -> Vec<u64> {
        self.metadata.stripe_metadatas().iter().map(|stripe| stripe.number_of_rows().min(1 << 40)).collect()
    }

    fn leaves(&self) -> std::sync::Arc<[Leaf]> {
        self.metadata
            .root_data_type()
            .children()
            .iter()
            .map(|named| [named.name().into(), named.name().into()])
            .collect()
    }

    fn leaf_count(&self) -> usize {
        self.metadata.root_data_type().children().len()
    }

    fn ranges(&self, group: usize, leaf: usize, _: Rows, out: &mut Vec<(u64, u64)>) {
        out.extend(self.streams(group, leaf));
    }

    fn stored(&self, group: usize, leaf: usize) -> u64 {
        self.streams(group, leaf).iter().map(|(start, end)| end - start).sum()
    }

    fn values(&self, _: usize, _: usize) -> Option<u64> {
        None
    }

    fn missing_range(&self, group: usize) -> Option<(u64, u64)> {
        let stripe = &self.metadata.stripe_metadatas()[group];
        self.footers[group].get().is_none().then(|| (stripe.footer_offset(), stripe.footer_length()))
    }

    fn feed(&self, offset: u64, bytes: &[u8]) -> Result<(), Corruption> {
        let stripes = self.metadata.stripe_metadatas();
        let Ok(index) = stripes.binary_search_by_key(&offset, |stripe| stripe.footer_offset()) else { return Ok(()) };
        let unreadable =
            |reason: String| Corruption::at(offset, format!("a stripe's footer cannot be read ({reason})"));
        let stored = Bytes::copy_from_slice(bytes);
        let mut plain = Vec::new();
        let mut unpacked = Decompressor::new(stored.clone(), self.metadata.compression(), Vec::new()).take(MAX_REQUEST);
        unpacked.read_to_end(&mut plain).map_err(|error| unreadable(error.to_string()))?;
        let list = StreamList::decode(&plain[..]).map_err(|error| unreadable(error.to_string()))?;
        // The library takes any kind that it does not know for kind 0. The first column is the row, which has no encoding.
        let are_kinds_known = list.streams.iter().all(|stream| matches!(stream.kind, Some(0..=10 | 100 | 101)))
            && list.encodings.iter().all(|encoding| matches!(encoding.kind, 0..=3))
            && list.encodings.first().is_none_or(|row| row.kind == 0);
        if !are_kinds_known {
            return Err(unreadable("a stream or an encoding is of an unknown kind".into()));
        }
        let mut streams = vec![Vec::new(); self.leaf_count()];
        let mut at = stripes[index].offset();
        for stream in list.streams {
            let end = at.checked_add(stream.length).filter(|end| *end <= offset);
            let end = end.ok_or_else(|| unreadable("a stream reaches beyond the stripe".into()))?;
            // Row indexes and Bloom filters come first, and serve only to skip rows.
            let is_data = end > at && at >= stripes[index].offset() + stripes[index].index_length();
            if is_data && let Some(owner) = self.owners.get(&stream.column) {
                streams[*owner].push((at, end));
            }
            at = end;
        }
        _ = self.footers[index].set(StripeFooter { stored, streams });
        Ok(())
    }

    fn batches(
        &self,
        group: usize,
        leaves: &[usize],
        rows: Rows,
        held: Ranges,
        batch: usize,
    ) -> Result<Batches, Corruption> {
        let stripe = &self.metadata.stripe_metadatas()[group];
        let root = self.metadata.root_data_type();
        let ids = leaves.iter().map(|leaf| root.children()[*leaf].data_type().column_index());
        let projected = root.project(&ProjectionMask::roots(root, ids));
        let bytes = |offset: u64, len: u64| match offset {
            _ if len == 0 || offset < stripe.offset() + stripe.index_length() => Some(Bytes::new()),
            _ if offset == stripe.footer_offset() => self.footers[group].get().map(|footer| footer.stored.clone()),
            _ => held.from(offset, len).map(|rest| rest.slice(..len as usize)),
        };
        let stripe =
            Stripe::new(&mut Held(held.end(), bytes), &self.metadata, &projected, stripe).map_err(Corruption::new)?;
        super::lengths::check(&stripe)?;
        let schema = Arc::new(projected.create_arrow_schema(&HashMap::new()));
        let mut next = 0;
        // Streams can be decoded only from their start.
        let batches =
            NaiveStripeDecoder::new(stripe, schema, batch).map_err(Corruption::new)?.map_while(move |batch| {
                let Ok(batch) = batch else { return Some(batch.map_err(Corruption::new)) };
                let first = std::mem::replace(&mut next, 0);
                next = first + batch.num_rows() as u64;
                let wanted = Rows::between(rows.first.clamp(first, next), rows.end().min(next));
                (first < rows.end()).then(|| Ok(batch.slice((wanted.first - first) as usize, wanted.count as usize)))
            });
        Ok(Box::new(batches.filter(|batch| batch.as_ref().map_or(true, |batch| batch.num_rows() > 0))))
    }

    fn undecodable(&self) -> Option<String> {
        None
    }

    fn about(&self) -> About {
        let stripes = 0..self.footers.len();
        let rows = self.metadata.number_of_rows().max(1);
        let column = |(index, named): (usize, &orc_rust::schema::NamedColumn)| {
            let stored: u64 = stripes.clone().map(|stripe| self.stored(stripe, index)).sum();
            let element = match named.data_type() {
                DataType::Float { .. } => Element::Float32,
                DataType::Double { .. } => Element::Float64,
                DataType::Long { .. } => Element::Int64,
                _ => Element::Int32,
            };
            let kind = named.data_type().to_string().split_whitespace().next().unwrap_or_default().to_lowercase();
            let length = stored as f64 / rows as f64 / element.bytes() as f64;
            Column { name: named.name().into(), kind, element, length, coverage: 1.0 }
        };
        let codec = self
            .metadata
            .compression()
            .map(|compression| format!("{:?}", compression.compression_type()).to_lowercase());
        About {
            columns: self.metadata.root_data_type().children().iter().enumerate().map(column).collect(),
            compression: codec.map(|name| name.replace("zlib", "gzip")),
            ..About::default()
        }
    }
}
