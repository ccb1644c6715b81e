//! The record formats in `mmd.0`, in the encoding of the FFS library. A format lists the fields of a C struct.

use std::collections::HashMap;
use std::ffi::CStr;

use super::{RECORD_FORMATS, cut_short, fault, number_at, take, take_u64};
use crate::format::Corruption;
use crate::format::source::put;

pub const ID_BYTES: u64 = 12;
const DESCRIPTION_HEADER_BYTES: u64 = 8;
const STRUCT_HEADER_BYTES: u64 = 28;
const FIELD_BYTES: u64 = 16;
/// A struct ends with a list of options, whose terminator takes this many zeros.
const OPTIONS_BYTES: usize = 12;
const MAX_TEXT_BYTES: usize = 4096;

pub struct Struct<'a> {
    pub name: &'a str,
    /// The bytes of the struct itself, without the arrays that it points to.
    pub size: u64,
    pub fields: Vec<Field<'a>>,
}

pub struct Field<'a> {
    pub name: &'a [u8],
    pub type_name: &'a [u8],
    /// For a pointer, this is the size of an element.
    pub size: u64,
    pub offset: u64,
}

/// Returns the outermost struct of each format, by the format's id.
pub fn parse_formats(all: &[u8]) -> Result<HashMap<&[u8], Struct<'_>>, Corruption> {
    let mut formats = HashMap::new();
    let mut rest = all;
    while !rest.is_empty() {
        let offset = (all.len() - rest.len()) as u64;
        let (id, description) = take_entry(&mut rest).ok_or_else(|| cut_short(RECORD_FORMATS, offset, "a format"))?;
        let outermost = description.get(DESCRIPTION_HEADER_BYTES as usize..).unwrap_or_default();
        if outermost.get(16) == Some(&4) {
            return Err(Corruption::unsupported(
                "a 32-bit program wrote it, and wlrun reads only the records of 64-bit programs",
            ));
        }
        formats
            .insert(id, parse_struct(outermost).ok_or_else(|| fault(RECORD_FORMATS, offset, "a format is damaged"))?);
    }
    Ok(formats)
}

fn take_entry<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let id_len = take_u64(rest)?;
    let description_len = take_u64(rest)?;
    Some((take(rest, id_len)?, take(rest, description_len)?))
}

fn parse_struct(bytes: &[u8]) -> Option<Struct<'_>> {
    let number = |offset: u64| number_at(bytes, offset, 4);
    let text = |pointer_offset: u64| {
        let rest = bytes.get(number(pointer_offset)? as usize..)?;
        Some(CStr::from_bytes_until_nul(&rest[..rest.len().min(MAX_TEXT_BYTES)]).ok()?.to_bytes())
    };
    let header_bytes = number_at(bytes, 17, 1)?;
    let size = number(12)?;
    let field = |index: u64| {
        let start = header_bytes + index * FIELD_BYTES;
        let field = Field {
            name: text(start)?,
            type_name: text(start + 4)?,
            size: number(start + 8)?,
            offset: number(start + 12)?,
        };
        (field.offset < size).then_some(field)
    };
    let count = number(8).filter(|count| *count <= size)?;
    Some(Struct { name: str::from_utf8(text(4)?).ok()?, size, fields: (0..count).map(field).collect::<Option<_>>()? })
}

/// Encodes a format whose outermost struct comes first. Returns the format's id, and its entry in `mmd.0`.
pub fn encode_format(structs: &[Struct]) -> (Vec<u8>, Vec<u8>) {
    let body: Vec<u8> = structs.iter().flat_map(encode_struct).collect();
    let len = body.len() as u16 + DESCRIPTION_HEADER_BYTES as u16;
    let description = [&len.to_be_bytes()[..], &[0, 2, structs.len() as u8 - 1, 0, 0, 0], &body].concat();
    // The id ends with a hash, which only has to tell formats apart.
    let hash = u64::from(crc32fast::hash(&description));
    let id = [&[2, 0][..], &(len >> 2).to_be_bytes(), &hash.to_le_bytes()].concat();
    let mut entry = Vec::new();
    put(&mut entry, &[(8, ID_BYTES), (8, len.into())]);
    entry.extend(id.iter().chain(&description));
    (id, entry)
}

fn encode_struct(Struct { name, size, fields }: &Struct) -> Vec<u8> {
    let texts_start = STRUCT_HEADER_BYTES + FIELD_BYTES * fields.len() as u64;
    let mut texts = Vec::new();
    let mut add_text = |text: &[u8]| {
        let offset = texts_start + texts.len() as u64;
        texts.extend(text.iter().chain(&[0]));
        offset
    };
    let name_offset = add_text(name.as_bytes());
    let mut table = Vec::new();
    for field in fields {
        put(
            &mut table,
            &[(4, add_text(field.name)), (4, add_text(field.type_name)), (4, field.size), (4, field.offset)],
        );
    }
    texts.resize(texts.len().next_multiple_of(4), 0);
    let options_offset = texts_start + texts.len() as u64;
    let mut out = (options_offset as u16 + OPTIONS_BYTES as u16).to_be_bytes().to_vec();
    // The encoding's version is 2, and the byte order is little-endian.
    put(&mut out, &[(1, 2), (1, 0), (4, name_offset), (4, fields.len() as u64), (4, *size)]);
    // Pointers have 8 bytes, floats are IEEE 754, and structs are aligned to 8 bytes.
    put(&mut out, &[(1, 8), (1, STRUCT_HEADER_BYTES), (2, 2), (2, options_offset), (1, 0), (1, 8), (4, 0)]);
    [&out[..], &table, &texts, &[0; OPTIONS_BYTES]].concat()
}
