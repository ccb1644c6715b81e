//! NumPy's `.npz`: arrays in a ZIP file, whose rows make up the samples.
//!
//! The framing is written here, and always as ZIP64, so that its length is fixed: any range of a
//! generated file can then be computed, which a ZIP library does not offer.

use std::collections::HashMap;
use std::io::{BufReader, Read};
use std::sync::Arc;

use crc_fast::{CrcAlgorithm, Digest};
use flate2::read::DeflateDecoder;
use zip::{CompressionMethod, ZipArchive};

use super::about::Array;
use super::arrays::{ArrayFile, StoredArray};
use super::codec::Codec;
use super::interface::{FileFormat, Implementation, Index, RecordDecoder, RecordFormat};
use super::layout::{Checksum, Detail, MetadataRange, Packed, Place, Records, Shape};
use super::packing::Packing;
use super::source::{Cursor, Store, put};
use super::window::{GeneratedFile, Window};
use super::{Corruption, Object, npy, zip_checks};
use crate::lang::spec::format_types::Npz;
use crate::lang::spec::{Chunking, Container, Content, Described, Descriptor, DlioFiles, OnDisk};

const NAME: &[u8] = b"x.npy";
const ZIP64_VERSION: u64 = 45;
/// The checksum follows the data, so that a file can be streamed out.
const HAS_DESCRIPTOR: u64 = 8;
/// 1 January 1980, the earliest date that ZIP has.
const DATE: u64 = 0x21;
const SEE_ZIP64: u64 = 0xffff_ffff;

const EXTRA_LEN: u64 = 20;
const DESCRIPTOR_LEN: u64 = 24;
const DIRECTORY_LEN: u64 = 46 + NAME.len() as u64 + EXTRA_LEN;
const HEADER_LEN: u64 = 30 + NAME.len() as u64 + EXTRA_LEN;
const TRAILER_LEN: u64 = DESCRIPTOR_LEN + DIRECTORY_LEN + 56 + 20 + 22;

impl Described for Npz {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "npz",
        extension: "npz",
        known_extensions: &["npz"],
        magic: None,
        companion_endings: &[],
        is_built_in: true,
        container: Container::Array(Chunking::Never),
        on_disk: OnDisk::File,
        codecs: &[],
        dlio: Some(DlioFiles::SamplesOnLastAxis { is_zipped: true }),
        max_sample_bytes: None,
        max_samples_per_file: None,
        refusal: npy::refusal,
        has_31_bit_lengths: false,
        ties_payload_together: true,
        has_scattered_records: false,
        has_costly_layout: false,
        index_takes_a_pass: false,
        usual_loader: "npy",
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Records(&Npz);

impl FileFormat for Npz {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        let object = store.main()?;
        let len = object.size();
        object.expect_magic(b"PK", "a ZIP file")?;
        let broken = |error| Corruption::at(len, format!("it does not end in a ZIP directory ({error})"));
        let mut archive = ZipArchive::new(BufReader::with_capacity(1024, Cursor::new(&object, 0))).map_err(broken)?;
        zip_checks::check_end(&object, archive.comment().len() as u64)?;
        let mut members = Vec::new();
        for position in 0..archive.len() {
            let member = archive.by_index_raw(position).map_err(broken)?;
            zip_checks::check_member(&object, member.name_raw(), member.header_start(), member.central_header_start())?;
            let name = member.name().map_err(broken)?;
            let Some(path) = name.strip_suffix(".npy") else { continue };
            let stored = Member {
                header_start: member.header_start(),
                place: Place {
                    offset: member.data_start().unwrap_or(0),
                    len: member.compressed_size(),
                    ..Place::default()
                },
                size: member.size(),
                method: member.compression(),
                crc32: member.crc32(),
            };
            members.push(stored.read(&object, path)?);
        }
        if members.is_empty() {
            return Err(Corruption::foreign("it is a ZIP archive that holds no array"));
        }
        let (arrays, notes): (Vec<StoredArray>, Vec<Vec<String>>) = members.into_iter().unzip();
        let notes: HashMap<String, Vec<String>> = arrays.iter().map(|array| array.path.clone()).zip(notes).collect();
        let mut index = ArrayFile { arrays, stored_bytes: len, metadata: Vec::new() }.index(store.options())?;
        for path in index.about.chosen_arrays.iter().flatten() {
            index.about.notes.extend(notes[path].iter().map(|note| format!("`{path}` is {note}")));
        }
        Ok(index)
    }
}

/// What the ZIP directory says of one member.
struct Member {
    header_start: u64,
    /// The stored bytes, which unpack to `size` bytes.
    place: Place,
    size: u64,
    method: CompressionMethod,
    crc32: u32,
}

impl Member {
    /// Reads the header of the member's array. Also returns the remarks on that array.
    fn read(&self, object: &Object, path: &str) -> Result<(StoredArray, Vec<String>), Corruption> {
        let Self { place, size, crc32, .. } = *self;
        let len = object.size();
        Corruption::unless_inside(&format!("array `{path}`"), place.offset, place.len, len)?;
        let mut array = StoredArray {
            dimension: None,
            path: path.into(),
            shape: Vec::new(),
            about: Array::default(),
            compression: None,
            layout: Err(Corruption::unsupported("wlrun reads only stored and deflated ZIP members")
                .within(place.offset)
                .in_array(path)),
            metadata: Vec::new(),
        };
        let stored = Cursor::new(object, place.offset).take(place.len);
        let mut head = Vec::new();
        let (read, packing) = match self.method {
            CompressionMethod::STORE if size != place.len => {
                return Err(Corruption::at(place.offset, format!("the ZIP directory gives array `{path}` two sizes")));
            }
            CompressionMethod::STORE => (stored.take(npy::MAX_HEADER).read_to_end(&mut head), None),
            CompressionMethod::DEFLATE => {
                (DeflateDecoder::new(stored).take(npy::MAX_HEADER).read_to_end(&mut head), Some(Codec::Deflate))
            }
            _ => return Ok((array, Vec::new())),
        };
        let header = read.map_err(Corruption::new).and_then(|_| npy::Header::parse(&head, size));
        let header = header.map_err(|corruption| corruption.in_array(path).within(place.offset))?;
        let start = place.offset;
        let end = place.offset + place.len;
        array.layout = Ok(match (header.scattered(place, packing.clone(), Some(crc32))?, &packing) {
            (Some(grid), _) => grid.into(),
            (None, None) => {
                let len_of_headers = start.saturating_sub(self.header_start) + header.len;
                array.metadata.push(MetadataRange { object: 0, offset: self.header_start, len: len_of_headers });
                header.records(start, len, Some(Checksum::known(start..end, crc32))).into()
            }
            (None, Some(_)) => {
                let inner = header.records(0, size, Some(Checksum::known(0..size, crc32)));
                Shape::Packed(Arc::new(Packed { len, start, end, packing: Packing::Deflate, inner })).into()
            }
        });
        let about = header.about();
        array.shape = header.shape;
        array.about = about.array.unwrap_or_default();
        array.compression = packing.and_then(|codec| codec.compression());
        Ok((array, about.notes))
    }
}

impl RecordFormat for Npz {
    fn lay_out(&self, content: &Content, file: u64) -> Records {
        let records = Records::back_to_back(content, file, HEADER_LEN + npy::header(content, file).len() as u64);
        // The descriptor after the array has a signature of four bytes, and then the CRC-32.
        let checksum = Some(Checksum::stored_at(HEADER_LEN..records.len, records.len + 4));
        Records { len: records.len + TRAILER_LEN, ..records }.with(Detail { checksum, ..Detail::default() })
    }

    fn fill_window(&self, generated: &GeneratedFile, window: &mut Window) {
        let (start, end) = (generated.records.places.get(0).start, generated.records.len - TRAILER_LEN);
        let array_header = || npy::header(&generated.content, generated.file);
        window.lazily(start, || [header(end - HEADER_LEN), array_header()].concat());
        let begin = || {
            let mut digest = Digest::new(CrcAlgorithm::Crc32IsoHdlc);
            digest.update(&array_header());
            digest
        };
        generated.fill_checksummed(window, 0..end - start, begin);
        window.lazily(TRAILER_LEN, || {
            generated.memo(|| trailer(end - HEADER_LEN, generated.checksum(0..end - start, begin)))
        });
    }

    fn record_decoder(&self) -> Option<RecordDecoder> {
        None
    }
}

/// The fields that the local header and the directory entry share.
fn put_member(out: &mut Vec<u8>, checksum: u32) {
    put(out, &[(2, ZIP64_VERSION), (2, HAS_DESCRIPTOR), (2, 0), (2, 0), (2, DATE), (4, checksum.into())]);
    put(out, &[(4, SEE_ZIP64), (4, SEE_ZIP64), (2, NAME.len() as u64), (2, EXTRA_LEN)]);
}

fn put_name_and_sizes(out: &mut Vec<u8>, member_len: u64) {
    out.extend_from_slice(NAME);
    put(out, &[(2, 1), (2, 16), (8, member_len), (8, member_len)]);
}

fn header(member_len: u64) -> Vec<u8> {
    let mut out = b"PK\x03\x04".to_vec();
    put_member(&mut out, 0);
    put_name_and_sizes(&mut out, member_len);
    out
}

fn trailer(member_len: u64, checksum: u32) -> Vec<u8> {
    let directory = HEADER_LEN + member_len + DESCRIPTOR_LEN;
    let mut out = b"PK\x07\x08".to_vec();
    put(&mut out, &[(4, checksum.into()), (8, member_len), (8, member_len)]);

    out.extend_from_slice(b"PK\x01\x02");
    put(&mut out, &[(2, ZIP64_VERSION)]);
    put_member(&mut out, checksum);
    // No comment, first disk, no attributes, and the member at offset 0.
    put(&mut out, &[(2, 0), (2, 0), (2, 0), (4, 0), (4, 0)]);
    put_name_and_sizes(&mut out, member_len);

    // The ZIP64 end record, its locator, and the classic end record.
    out.extend_from_slice(b"PK\x06\x06");
    put(&mut out, &[(8, 44), (2, ZIP64_VERSION), (2, ZIP64_VERSION), (4, 0), (4, 0)]);
    put(&mut out, &[(8, 1), (8, 1), (8, DIRECTORY_LEN), (8, directory)]);
    out.extend_from_slice(b"PK\x06\x07");
    put(&mut out, &[(4, 0), (8, directory + DIRECTORY_LEN), (4, 1)]);
    out.extend_from_slice(b"PK\x05\x06");
    put(&mut out, &[(2, 0), (2, 0), (2, 1), (2, 1), (4, DIRECTORY_LEN), (4, directory.min(SEE_ZIP64)), (2, 0)]);
    out
}
