//! Reads ORC's footers, and decodes a stripe's streams.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, OnceLock};

use bytes::{Buf, Bytes};
use orc_rust::array_decoder::NaiveStripeDecoder;
use orc_rust::projection::ProjectionMask;
use orc_rust::reader::ChunkReader;
use orc_rust::schema::DataType;
use orc_rust::stripe::Stripe;
use prost::Message;

use super::blocks::{as_stored, unpack};
use super::proto::{self, DIRECT, DIRECT_V2, Encoding, stream_kind};
use super::tail::{self, Parsed, Tail};
use super::timestamps;
use crate::format::about::{About, Column};
use crate::format::table::{Batches, Opened, Ranges, TableMetadata};
use crate::format::{Corruption, Rows};
use crate::lang::spec::{Element, Leaf, MAX_REQUEST};

/// A stream of timestamps may unpack to this many bytes.
const MAX_TIMESTAMP_BYTES: u64 = 1 << 30;

#[derive(Debug)]
struct Stripes {
    tail: Tail,
    /// The top-level column that each of the file's column ids lies in.
    owners: HashMap<u32, usize>,
    footers: Vec<OnceLock<StripeFooter>>,
}

#[derive(Debug)]
struct StripeFooter {
    parsed: proto::StripeFooter,
    /// The start and the end of each data stream of each top-level column.
    streams: Vec<Vec<(u64, u64)>>,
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
    let tail = match tail::parse(tail, len) {
        Ok(Parsed::Done(tail)) => *tail,
        Ok(Parsed::NeedsTail(len)) => return Ok(Opened::NeedsTail(len)),
        // Since Hive 0.12, the postscript has the magic number in it.
        Err(_) if !tail[tail.len().saturating_sub(256)..].windows(3).any(|bytes| bytes == super::MAGIC) => {
            return Err(Corruption { is_short: true, ..Corruption::at(len, "it ends without an ORC postscript") });
        }
        Ok(Parsed::Unknown(what)) => {
            return Err(Corruption::unsupported(format!("its footer names the ORC {what}, which wlrun does not know")));
        }
        Err(fault) => return Err(Corruption::at(len - 1, format!("its footer {fault}"))),
    };
    let metadata = &tail.metadata;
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
    let ids = columns.flat_map(|(index, named)| named.data_type().all_indices().into_iter().map(move |id| (id, index)));
    let owners = ids.map(|(id, index)| (id as u32 - tail.id_shift, index)).collect();
    let footers = metadata.stripe_metadatas().iter().map(|_| OnceLock::new()).collect();
    Ok(Opened::Done(Box::new(Stripes { tail, owners, footers })))
}

impl Stripes {
    fn streams(&self, stripe: usize, column: usize) -> &[(u64, u64)] {
        self.footers[stripe].get().map_or(&[], |footer| &footer.streams[column])
    }

    /// The bytes that the library gets in place of a stripe's footer and of some streams, by their offset. They fit the
    /// types that the library was given. See [`Tail`].
    fn substitutes(&self, group: usize, leaves: &[usize], held: &Ranges) -> Result<HashMap<u64, Bytes>, Corruption> {
        let stripe = &self.tail.metadata.stripe_metadatas()[group];
        let codec = self.tail.metadata.compression();
        let mut footer = self.footers[group].get().expect("it was read before the streams").parsed.clone();
        let mut substitutes = HashMap::new();
        // The offset and the length of each stream of timestamps, by its column and its kind.
        let mut places = HashMap::new();
        let mut offset = stripe.offset();
        for stream in &mut footer.streams {
            if !self.tail.timestamps.is_empty() {
                places.insert((stream.column, stream.kind()), (offset, stream.length));
            }
            stream.column = stream.column.saturating_add(self.tail.id_shift);
            // The library asks for the row's own streams, and does not use them.
            if stream.column == 0 && stream.length > 0 {
                substitutes.insert(offset, Bytes::new());
            }
            offset += stream.length;
        }
        let is_read = |id: &u32| self.owners.get(id).is_some_and(|owner| leaves.contains(owner));
        for (id, is_local) in self.tail.timestamps.iter().filter(|(id, _)| is_read(id)) {
            let plain = |kind: i32| {
                let Some(&(offset, len @ 1..)) = places.get(&(*id, kind)) else { return Ok(Vec::new()) };
                let stored =
                    held.from(offset, len).ok_or_else(|| Corruption::new("a stream lies among the indexes"))?;
                unpack(stored.slice(..len as usize), codec, MAX_TIMESTAMP_BYTES).map_err(Corruption::new)
            };
            let encoding = footer.encodings.get_mut(*id as usize);
            let encoding = encoding.ok_or_else(|| Corruption::new("a column has no encoding"))?;
            let zone = if *is_local { timestamps::time_zone(&footer.time_zone)? } else { None };
            let is_version_2 = encoding.kind() >= DIRECT_V2;
            let merged =
                timestamps::merge(&plain(stream_kind::DATA)?, &plain(stream_kind::SECONDARY)?, is_version_2, zone)?;
            *encoding = Encoding::of(DIRECT_V2);
            if let Some((offset, 1..)) = places.get(&(*id, stream_kind::DATA)) {
                substitutes.insert(*offset, as_stored(merged, codec.is_some()));
            }
        }
        footer.time_zone.clear();
        if self.tail.id_shift > 0 {
            footer.encodings.insert(0, Encoding::of(DIRECT));
        }
        substitutes.insert(stripe.footer_offset(), as_stored(footer.encode_to_vec(), codec.is_some()));
        Ok(substitutes)
    }
}

impl TableMetadata for Stripes {
    fn group_rows(&self) -> Vec<u64> {
        self.tail.metadata.stripe_metadatas().iter().map(|stripe| stripe.number_of_rows().min(1 << 40)).collect()
    }

    fn leaves(&self) -> std::sync::Arc<[Leaf]> {
        self.tail
            .metadata
            .root_data_type()
            .children()
            .iter()
            .map(|named| [named.name().into(), named.name().into()])
            .collect()
    }

    fn leaf_count(&self) -> usize {
        self.tail.metadata.root_data_type().children().len()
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
        let stripe = &self.tail.metadata.stripe_metadatas()[group];
        self.footers[group].get().is_none().then(|| (stripe.footer_offset(), stripe.footer_length()))
    }

    fn feed(&self, offset: u64, bytes: &[u8]) -> Result<(), Corruption> {
        let stripes = self.tail.metadata.stripe_metadatas();
        let Ok(index) = stripes.binary_search_by_key(&offset, |stripe| stripe.footer_offset()) else { return Ok(()) };
        let unreadable =
            |reason: String| Corruption::at(offset, format!("a stripe's footer cannot be read ({reason})"));
        let plain = unpack(Bytes::copy_from_slice(bytes), self.tail.metadata.compression(), MAX_REQUEST);
        let plain = plain.map_err(|error| unreadable(error.to_string()))?;
        let list = proto::StripeFooter::decode(&plain[..]).map_err(|error| unreadable(error.to_string()))?;
        // The library takes any kind that it does not know for kind 0. A row that is a struct has no encoding.
        let are_kinds_known = list.streams.iter().all(|stream| matches!(stream.kind, Some(0..=10 | 100 | 101)))
            && list.encodings.iter().all(|encoding| matches!(encoding.kind(), 0..=3))
            && (self.tail.id_shift > 0 || list.encodings.first().is_none_or(|row| row.kind() == DIRECT));
        if !are_kinds_known {
            return Err(unreadable("a stream or an encoding is of an unknown kind".into()));
        }
        let mut streams = vec![Vec::new(); self.leaf_count()];
        let mut at = stripes[index].offset();
        for stream in &list.streams {
            let end = at.checked_add(stream.length).filter(|end| *end <= offset);
            let end = end.ok_or_else(|| unreadable("a stream reaches beyond the stripe".into()))?;
            // Row indexes and Bloom filters come first, and serve only to skip rows.
            let is_data = end > at && at >= stripes[index].offset() + stripes[index].index_length();
            if is_data && let Some(owner) = self.owners.get(&stream.column) {
                streams[*owner].push((at, end));
            }
            at = end;
        }
        _ = self.footers[index].set(StripeFooter { parsed: list, streams });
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
        let stripe = &self.tail.metadata.stripe_metadatas()[group];
        let root = self.tail.metadata.root_data_type();
        let ids = leaves.iter().map(|leaf| root.children()[*leaf].data_type().column_index());
        let projected = root.project(&ProjectionMask::roots(root, ids));
        let substitutes = self.substitutes(group, leaves, &held)?;
        let bytes = |offset: u64, len: u64| match substitutes.get(&offset) {
            _ if len == 0 || offset < stripe.offset() + stripe.index_length() => Some(Bytes::new()),
            Some(substitute) => Some(substitute.clone()),
            None => held.from(offset, len).map(|rest| rest.slice(..len as usize)),
        };
        let stripe = Stripe::new(&mut Held(held.end(), bytes), &self.tail.metadata, &projected, stripe)
            .map_err(Corruption::new)?;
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
        self.tail.undecodable.map(String::from)
    }

    fn about(&self) -> About {
        let stripes = 0..self.footers.len();
        let rows = self.tail.metadata.number_of_rows().max(1);
        let column = |(index, named): (usize, &orc_rust::schema::NamedColumn)| {
            let stored: u64 = stripes.clone().map(|stripe| self.stored(stripe, index)).sum();
            let element = match named.data_type() {
                DataType::Float { .. } => Element::Float32,
                DataType::Double { .. } => Element::Float64,
                DataType::Long { .. } => Element::Int64,
                _ => Element::Int32,
            };
            let id = named.data_type().column_index() as u32 - self.tail.id_shift;
            let is_timestamp = self.tail.timestamps.iter().any(|(timestamp, _)| *timestamp == id);
            let element = if is_timestamp { Element::Int32 } else { element };
            let kind = if is_timestamp { "timestamp".into() } else { named.data_type().to_string() };
            let kind = kind.split_whitespace().next().unwrap_or_default().to_lowercase();
            let length = stored as f64 / rows as f64 / element.bytes() as f64;
            Column { name: named.name().into(), kind, element, length, coverage: 1.0 }
        };
        let codec = self
            .tail
            .metadata
            .compression()
            .map(|compression| format!("{:?}", compression.compression_type()).to_lowercase());
        About {
            columns: self.tail.metadata.root_data_type().children().iter().enumerate().map(column).collect(),
            compression: codec.map(|name| name.replace("zlib", "gzip")),
            ..About::default()
        }
    }
}
