//! TFRecord: `Example` messages, each framed by its length and two checksums.

use std::collections::HashMap;

use bytes::Bytes;
use crc_fast::{CrcAlgorithm, Digest};
use prost::Message;
use prost::encoding::{encode_varint, encoded_len_varint};

use super::codec::crc32c;
use super::interface::{FileFormat, Implementation, Index, RecordDecoder, RecordFormat, SeeValue, ValueDecoder};
use super::layout::{Layout, Listing, Records};
use super::packing::Packing;
use super::source::{Object, Store, Walk, little};
use super::window::{GeneratedFile, Window};
use super::{About, Corruption, Decoded};
use crate::lang::spec::format_types::Tfrecord;
use crate::lang::spec::{Compression, Container, Content, Described, Descriptor, DlioFiles, OnDisk};

/// A record starts with its length and the length's checksum, and ends with the data's checksum.
const HEAD: u64 = 12;
const TAIL: u64 = 4;

impl Described for Tfrecord {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "tfrecord",
        extension: "tfrecord",
        known_extensions: &["tfrecord", "tfrecords", "tfrec"],
        magic: None,
        companion_endings: &[".idx"],
        is_built_in: true,
        container: Container::Records,
        on_disk: OnDisk::File,
        codecs: &[Compression::Gzip],
        dlio: Some(DlioFiles::Countable),
        // Protocol buffers count a message's bytes in 31 bits.
        max_sample_bytes: Some(1 << 30),
        max_samples_per_file: None,
        refusal: |_| None,
        has_31_bit_lengths: true,
        ties_payload_together: true,
        has_scattered_records: false,
        has_costly_layout: false,
        index_takes_a_pass: true,
        usual_loader: "tf_data",
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Records(&Tfrecord);

fn masked(checksum: u32) -> [u8; 4] {
    checksum.rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

fn data_len(head: &[u8]) -> Option<u64> {
    (head.get(8..12)? == masked(crc32c(&head[..8]))).then(|| little(&head[..8]))
}

/// A record's length may begin with a codec's magic number, but is then followed by a valid checksum.
fn packing(object: &Object) -> Result<Option<Packing>, Corruption> {
    if data_len(&object.head(HEAD)?).is_some() { Ok(None) } else { Packing::of(object) }
}

impl FileFormat for Tfrecord {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        let object = store.main()?;
        let packing = packing(&object)?;
        let mut walk = Walk::new(&object, packing, 4096);
        let mut listing = Listing::for_store(store);
        while !walk.peek()?.is_empty() {
            let start = walk.at;
            let len = data_len(&walk.take("a record's length", HEAD)?)
                .ok_or_else(|| Corruption::at(start, "no TFRecord starts: the checksum of its length is wrong"))?;
            walk.skip("a record", len.saturating_add(TAIL))?;
            listing.push(start, walk.at, len);
        }
        let about = About { compression: packing.map(|packing| packing.name().into()), ..About::default() };
        Ok(Index { layout: Layout::maybe_packed(listing.finish(walk.at), packing, object.size()), about })
    }

    fn recognises(&self, store: &dyn Store) -> Result<bool, Corruption> {
        let object = store.main()?;
        let head = Walk::new(&object, packing(&object)?, 16).take("a record", HEAD);
        Ok(head.is_ok_and(|head| data_len(&head).is_some()))
    }
}

impl RecordFormat for Tfrecord {
    fn lay_out(&self, content: &Content, file: u64) -> Records {
        let size = |row| {
            let payload = content.sample_bytes(file, row);
            (HEAD + example_len(payload) + TAIL, payload)
        };
        Records::generated(content, 0, size)
    }

    fn fill_window(&self, generated: &GeneratedFile, window: &mut Window) {
        for (_, record) in generated.records.overlapping(window.range()) {
            let len = (record.end - record.start - HEAD - TAIL).to_le_bytes();
            let front = example_front(record.payload);
            window.seek(record.start);
            [&len[..], &masked(crc32c(&len)), &front].iter().for_each(|bytes| window.bytes(bytes));
            let payload = record.payload_before..record.payload_before + record.payload;
            let begin = || {
                let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
                digest.update(&front);
                digest
            };
            generated.fill_checksummed(window, payload.clone(), begin);
            window.lazily(TAIL, || masked(generated.checksum(payload, begin)));
        }
    }

    fn record_decoder(&self) -> Option<RecordDecoder> {
        Some(|record, records, is_full, decoded| decode(record, records, is_full, decoded, &mut |_| {}))
    }

    fn value_decoder(&self) -> Option<ValueDecoder> {
        Some(decode)
    }
}

fn decode(record: &[u8], _: &Records, is_full: bool, decoded: &mut Decoded, see: SeeValue) -> Result<(), Corruption> {
    let (data, checksum) = record[HEAD as usize..].split_at(record.len() - (HEAD + TAIL) as usize);
    if data_len(record) != Some(data.len() as u64) || checksum != masked(crc32c(data)) {
        return Err(Corruption::new("a record's checksum is wrong"));
    }
    if !is_full {
        decoded.sample([data]);
        return Ok(());
    }
    let example = Example::decode(Bytes::copy_from_slice(data))
        .map_err(|error| Corruption::undecodable(format!("a record is no `Example` ({error})")))?;
    let context = example.features.into_iter().flat_map(|features| features.by_name.into_values());
    let lists = example.feature_lists.into_iter().flat_map(|lists| lists.by_name.into_values());
    for feature in context.chain(lists.flat_map(|list| list.features)) {
        let values = feature.bytes.iter().flat_map(|list| &list.values);
        values.clone().for_each(|value| see(value));
        let bytes: usize = values.map(Bytes::len).sum();
        let numbers = feature.floats.map_or(0, |list| 4 * list.values.len())
            + feature.integers.map_or(0, |list| 8 * list.values.len());
        decoded.bytes += (bytes + numbers) as u64;
    }
    Ok(())
}

/// A `SequenceExample` has its context where an `Example` has its features, and adds the feature lists.
#[derive(Message)]
struct Example {
    #[prost(message, optional, tag = "1")]
    features: Option<Features>,
    #[prost(message, optional, tag = "2")]
    feature_lists: Option<FeatureLists>,
}

#[derive(Message)]
struct FeatureLists {
    #[prost(map = "string, message", tag = "1")]
    by_name: HashMap<String, FeatureList>,
}

#[derive(Message, PartialEq)]
struct FeatureList {
    #[prost(message, repeated, tag = "1")]
    features: Vec<Feature>,
}

#[derive(Message)]
struct Features {
    #[prost(map = "string, message", tag = "1")]
    by_name: HashMap<String, Feature>,
}

#[derive(Message, PartialEq)]
struct Feature {
    #[prost(message, optional, tag = "1")]
    bytes: Option<BytesList>,
    #[prost(message, optional, tag = "2")]
    floats: Option<FloatList>,
    #[prost(message, optional, tag = "3")]
    integers: Option<Int64List>,
}

#[derive(Message, PartialEq)]
struct BytesList {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    values: Vec<Bytes>,
}

#[derive(Message, PartialEq)]
struct FloatList {
    #[prost(float, repeated, tag = "1")]
    values: Vec<f32>,
}

#[derive(Message, PartialEq)]
struct Int64List {
    #[prost(int64, repeated, tag = "1")]
    values: Vec<i64>,
}

// A generated `Example` has the features that DLIO's has: `size`, the side of a square of that many
// bytes, and `image`. The image comes last, so that its bytes can be streamed after a short front.

const FIELD_1: u8 = 0x0a;
const FIELD_2: u8 = 0x12;
const FIELD_3: u8 = 0x1a;
const IMAGE_KEY: &[u8] = b"\x0a\x05image";
const SIZE_KEY: &[u8] = b"\x0a\x04size";

/// The encoded length of a field that holds `len` bytes.
fn field(len: u64) -> u64 {
    1 + encoded_len_varint(len) as u64 + len
}

/// The lengths of the map entries for `size` and `image`.
fn entry_lens(payload: u64) -> [u64; 2] {
    let side = encoded_len_varint(payload.isqrt()) as u64;
    [(SIZE_KEY, side), (IMAGE_KEY, payload)].map(|(key, value)| key.len() as u64 + field(field(field(value))))
}

fn example_len(payload: u64) -> u64 {
    field(entry_lens(payload).map(field).iter().sum())
}

fn example_front(payload: u64) -> Vec<u8> {
    let [size, image] = entry_lens(payload);
    let side = payload.isqrt();
    let mut out = Vec::with_capacity(64);
    let open = |out: &mut Vec<u8>, tag: u8, len: u64| {
        out.push(tag);
        encode_varint(len, out);
    };
    let entry = |out: &mut Vec<u8>, len: u64, key: &[u8], list: u8, value: u64| {
        open(out, FIELD_1, len);
        out.extend_from_slice(key);
        for (tag, len) in [(FIELD_2, field(field(value))), (list, field(value)), (FIELD_1, value)] {
            open(out, tag, len);
        }
    };
    open(&mut out, FIELD_1, field(size) + field(image));
    entry(&mut out, size, SIZE_KEY, FIELD_3, encoded_len_varint(side) as u64);
    encode_varint(side, &mut out);
    entry(&mut out, image, IMAGE_KEY, FIELD_1, payload);
    out
}
