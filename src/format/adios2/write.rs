//! The metadata of a generated file, which has one global array. Each object has a head, and then one entry of a fixed
//! length for each step, so any range can be generated alone.

use super::ffs::{Field, Struct, encode_format};
use super::steps::{ACTIVE_AT, COLUMN_MAJOR_AT, HEADER_BYTES, SIGNATURE, STEP, VERSION, VERSION_AT, WRITER_MAP};
use super::variables::RECORD_HEADER_BYTES;
use super::{INDEX, RECORD_FORMATS, RECORDS, type_code};
use crate::format::layout::MetadataRange;
use crate::format::source::put;
use crate::format::stepped::SteppedFile;

const VARIABLE: &str = "records";
/// The first release of the library that reads these files. The header has it as text, and as three digits.
const RELEASE: &str = "2.9.0";
const RELEASE_DIGITS_AT: usize = 32;
/// The sizes of the struct that describes an array's blocks, and of the record's struct, which ends with that struct.
const ARRAY_STRUCT_BYTES: u64 = 56;
const RECORD_STRUCT_BYTES: u64 = 24 + ARRAY_STRUCT_BYTES;

/// The id of the records' format, and its entry in `mmd.0`.
fn record_format(file: &SteppedFile) -> (Vec<u8>, Vec<u8>) {
    /// Each field takes 8 bytes, apart from a last field that is a struct.
    fn fields<'a>(names_and_types: &[(&'a str, &'a str)]) -> Vec<Field<'a>> {
        let field = |(index, (name, type_name)): (u64, &(&'a str, &'a str))| Field {
            name: name.as_bytes(),
            type_name: type_name.as_bytes(),
            size: if *type_name == "MetaArray" { ARRAY_STRUCT_BYTES } else { 8 },
            offset: 8 * index,
        };
        (0..).zip(names_and_types).map(field).collect()
    }
    let code = type_code(file.element).expect("the dataset was checked");
    let variable = format!("BPG_{}_{code}_{VARIABLE}", file.element.bytes());
    let record = fields(&[
        ("BitFieldCount", "integer"),
        ("BitField", "integer[BitFieldCount]"),
        ("DataBlockSize", "integer"),
        (&variable, "MetaArray"),
    ]);
    let array = fields(&[
        ("Dims", "integer"),
        ("BlockCount", "integer"),
        ("DBCount", "integer"),
        ("Shape", "integer[Dims]"),
        ("Count", "integer[DBCount]"),
        ("Offset", "integer[DBCount]"),
        ("DataBlockLocation", "integer[BlockCount]"),
    ]);
    encode_format(&[
        Struct { name: "MetaData", size: RECORD_STRUCT_BYTES, fields: record },
        Struct { name: "MetaArray", size: ARRAY_STRUCT_BYTES, fields: array },
    ])
}

fn put_all(out: &mut Vec<u8>, numbers: impl IntoIterator<Item = u64>) {
    out.extend(numbers.into_iter().flat_map(u64::to_le_bytes));
}

/// The length of one writer's record: its header, its struct, a word of bits, three shapes and a location.
fn record_len(file: &SteppedFile) -> u64 {
    RECORD_HEADER_BYTES + RECORD_STRUCT_BYTES + 8 * (2 + 3 * file.block_shape.len() as u64)
}

fn put_record(out: &mut Vec<u8>, file: &SteppedFile, format_id: &[u8], writer: u64) {
    let axes = file.block_shape.len() as u64;
    let rows = file.block_shape[0];
    let row_shape = || file.block_shape[1..].iter().copied();
    let pointer = |shapes_before: u64| RECORD_STRUCT_BYTES + 8 + 8 * axes * shapes_before;
    out.extend(format_id);
    put(out, &[(8, record_len(file) - RECORD_HEADER_BYTES), (4, 0)]);
    put_all(out, [1, RECORD_STRUCT_BYTES, file.block_bytes()]);
    put_all(out, [axes, 1, axes, pointer(0), pointer(1), pointer(2), pointer(3)]);
    // What the pointers point to: the bits of the written variables, and the shape, count, start and location.
    put_all(out, [1]);
    put_all(out, [rows * file.writers].into_iter().chain(row_shape()));
    put_all(out, [rows].into_iter().chain(row_shape()));
    put_all(out, [rows * writer].into_iter().chain(row_shape().map(|_| 0)));
    put_all(out, [0]);
}

/// The length of a record of `md.idx`: a type, a length, three numbers, and a number for each writer.
fn index_record_len(file: &SteppedFile) -> u64 {
    1 + 8 * (4 + file.writers)
}

fn head_len(file: &SteppedFile, object: u64) -> u64 {
    match object {
        INDEX => HEADER_BYTES as u64 + index_record_len(file),
        RECORDS => 0,
        _ => record_format(file).1.len() as u64,
    }
}

fn head(file: &SteppedFile, object: u64) -> Vec<u8> {
    if object != INDEX {
        return if object == RECORDS { Vec::new() } else { record_format(file).1 };
    }
    let mut out = [SIGNATURE, RELEASE.as_bytes(), b" Index Table"].concat();
    out.resize(HEADER_BYTES, 0);
    out[RELEASE_DIGITS_AT..][..3].copy_from_slice(RELEASE.replace('.', "").as_bytes());
    out[VERSION_AT..][..2].copy_from_slice(&VERSION);
    out[COLUMN_MAJOR_AT] = b'n';
    out.push(WRITER_MAP);
    put_all(&mut out, [index_record_len(file) - 9, file.writers, file.data_files, file.data_files]);
    put_all(&mut out, (0..file.writers).map(|writer| file.place(0, writer).0));
    out
}

fn entry_len(file: &SteppedFile, object: u64) -> u64 {
    match object {
        INDEX => index_record_len(file),
        RECORDS => 8 + file.writers * (16 + record_len(file)),
        _ => 0,
    }
}

fn entry(file: &SteppedFile, object: u64, step: u64) -> Vec<u8> {
    let mut out = Vec::new();
    let writers = 0..file.writers;
    if object == INDEX {
        out.push(STEP);
        put_all(
            &mut out,
            [index_record_len(file) - 9, offset_of_step(file, RECORDS, step), entry_len(file, RECORDS), 0],
        );
        put_all(&mut out, writers.map(|writer| file.place(step, writer).1));
    } else {
        let (format_id, _) = record_format(file);
        put_all(&mut out, [entry_len(file, RECORDS) - 8]);
        put_all(&mut out, writers.clone().map(|_| record_len(file)));
        // No writer has attributes.
        put_all(&mut out, writers.clone().map(|_| 0));
        writers.for_each(|writer| put_record(&mut out, file, &format_id, writer));
    }
    out
}

pub fn offset_of_step(file: &SteppedFile, object: u64, step: u64) -> u64 {
    head_len(file, object) + step * entry_len(file, object)
}

pub fn fill(file: &SteppedFile, object: u64, mut offset: u64, mut out: &mut [u8]) {
    let head_len = head_len(file, object);
    while !out.is_empty() {
        let (bytes, skipped) = match offset.checked_sub(head_len) {
            None => (head(file, object), offset),
            Some(after) => (entry(file, object, after / entry_len(file, object)), after % entry_len(file, object)),
        };
        let bytes = &bytes[skipped as usize..];
        let (here, rest) = out.split_at_mut(bytes.len().min(out.len()));
        here.copy_from_slice(&bytes[..here.len()]);
        offset += here.len() as u64;
        out = rest;
    }
}

/// The library appends to `md.0` and `md.idx` in each step, writes `mmd.0` in the first step, and rewrites the byte that
/// says whether a writer is active when it closes the file.
pub fn ranges_of_step(file: &SteppedFile, step: u64) -> Vec<MetadataRange> {
    let appended = |object: u64| {
        let offset = if step == 0 { 0 } else { offset_of_step(file, object, step) };
        MetadataRange { object, offset, len: offset_of_step(file, object, step + 1) - offset }
    };
    let mut ranges = vec![appended(RECORD_FORMATS), appended(RECORDS), appended(INDEX)];
    ranges.retain(|range| range.len > 0);
    if step + 1 == file.steps {
        ranges.push(MetadataRange { object: INDEX, offset: ACTIVE_AT as u64, len: 1 });
    }
    ranges
}
