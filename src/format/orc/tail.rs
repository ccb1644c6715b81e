//! Parses and validates a file's postscript and footer, and gives the library a copy that it can read.
//!
//! The library follows a loop among the types, allocates any block size, and refuses some sound files: those whose root
//! is not a struct, or whose statistics or metadata are not UTF-8.

use bytes::Bytes;
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use prost::Message;

use super::blocks::{as_stored, unpack};
use super::proto::{Footer, Postscript, Type, type_kind};
use crate::format::source::MAX_HEADER;
use crate::lang::spec::MAX_REQUEST;

const MAX_DEPTH: usize = 64;
/// A block's header has 23 bits for its length.
const MAX_BLOCK: u64 = 1 << 23;
/// The name of the one column of a file whose root is not a struct.
const ROOT_COLUMN: &str = "value";
/// The version of files in a draft of ORC 2.0.
const DRAFT_VERSION: [u32; 2] = [1, 9999];

#[derive(Debug)]
pub struct Tail {
    pub metadata: FileMetadata,
    /// What to add to a column's id in the file to get its id in `metadata`. It is 1 if the root was put in a struct.
    pub id_shift: u32,
    /// The ids in the file of the timestamps, which `metadata` describes as integers. Each comes with whether its values
    /// are in the writer's time zone.
    pub timestamps: Vec<(u32, bool)>,
    pub undecodable: Option<&'static str>,
}

pub enum Parsed {
    Done(Box<Tail>),
    /// The footer starts this many bytes before the end of the file.
    NeedsTail(u64),
    /// The footer names something that wlrun lacks, and that a later version of ORC may have.
    Unknown(String),
}

/// Parses `tail`, the end of a file of `len` bytes. An error has words that follow "its footer".
pub fn parse(tail: &[u8], len: u64) -> Result<Parsed, String> {
    let unreadable = |error: &dyn std::fmt::Display| format!("cannot be read ({error})");
    let (postscript_len, rest) = tail.split_last().ok_or("is empty")?;
    let postscript_start = rest.len().checked_sub((*postscript_len).into()).ok_or("is longer than the file")?;
    let postscript = Postscript::decode(&rest[postscript_start..]).map_err(|error| unreadable(&error))?;
    if !(0..=5).contains(&postscript.compression()) {
        return Ok(Parsed::Unknown(format!("compression {}", postscript.compression())));
    }
    if postscript.compression() != 0 && postscript.block_len > Some(MAX_BLOCK) {
        return Err("claims blocks of over 8 MiB".into());
    }
    let footer_len = postscript.footer_len.ok_or("has no length")?;
    let needed = footer_len.saturating_add(u64::from(*postscript_len) + 1);
    if needed.saturating_add(postscript.metadata_len()) > len || needed > MAX_REQUEST {
        return Err("is longer than the file".into());
    }
    if needed > tail.len() as u64 {
        return Ok(Parsed::NeedsTail(needed));
    }
    // The library creates a codec only for a file that it has read, so it first gets a file with an empty table.
    let empty_table = Footer { types: vec![struct_of(Vec::new(), Vec::new())], ..Footer::default() };
    let codec = give_to_library(&empty_table, &postscript).map_err(|error| unreadable(&error))?.compression();
    let stored = Bytes::copy_from_slice(&rest[postscript_start - footer_len as usize..postscript_start]);
    let plain = unpack(stored, codec, MAX_HEADER).map_err(|error| unreadable(&error))?;
    let mut footer = Footer::decode(&*plain).map_err(|error| unreadable(&error))?;
    if let Some(node) = footer.types.iter().find(|node| !(0..=type_kind::GEOGRAPHY).contains(&node.kind)) {
        return Ok(Parsed::Unknown(format!("type {}", node.kind)));
    }
    check_types(&footer.types)?;

    let undecodable = undecodable(&footer, &postscript);
    let timestamps = replace_types(&mut footer.types);
    let id_shift = u32::from(footer.types[0].kind != type_kind::STRUCT);
    if id_shift > 0 {
        footer.types.iter_mut().flat_map(|node| &mut node.subtypes).for_each(|id| *id += 1);
        footer.types.insert(0, struct_of(vec![1], vec![ROOT_COLUMN.into()]));
    }
    footer.statistics.clear();
    footer.user_metadata.clear();
    let metadata = give_to_library(&footer, &postscript).map_err(|error| unreadable(&error))?;
    Ok(Parsed::Done(Box::new(Tail { metadata, id_shift, timestamps, undecodable })))
}

pub fn struct_of(subtypes: Vec<u32>, field_names: Vec<Vec<u8>>) -> Type {
    Type { kind: type_kind::STRUCT, subtypes, field_names, ..Type::default() }
}

fn give_to_library(footer: &Footer, like: &Postscript) -> orc_rust::error::Result<FileMetadata> {
    let footer = as_stored(footer.encode_to_vec(), like.compression() != 0);
    let postscript = Postscript {
        footer_len: Some(footer.len() as u64),
        metadata_len: Some(0),
        compression: like.compression,
        block_len: like.block_len,
        ..Postscript::default()
    };
    let postscript = postscript.encode_to_vec();
    read_metadata(&mut Bytes::from([&footer[..], &postscript, &[postscript.len() as u8]].concat()))
}

fn check_types(types: &[Type]) -> Result<(), &'static str> {
    if types.is_empty() {
        return Err("has no types");
    }
    let mut depths = vec![0; types.len()];
    for (parent, node) in types.iter().enumerate() {
        for child in node.subtypes.iter().map(|child| *child as usize) {
            if child <= parent || depths.get(child) != Some(&0) || depths[parent] == MAX_DEPTH {
                return Err("has types that form no tree, or nest more than 64 deep");
            }
            depths[child] = depths[parent] + 1;
        }
    }
    Ok(())
}

/// Names a feature of the file that the library cannot decode.
fn undecodable(footer: &Footer, postscript: &Postscript) -> Option<&'static str> {
    let root = footer.statistics.first();
    let has_null_rows = root.is_some_and(|root| root.has_null && root.values < footer.rows);
    let is_short_decimal = |node: &Type| node.kind == type_kind::DECIMAL && (1..=18).contains(&node.precision);
    if has_null_rows && footer.types[0].kind == type_kind::STRUCT {
        Some("ORC rows that are null as a whole")
    } else if postscript.version == DRAFT_VERSION && footer.types.iter().any(is_short_decimal) {
        Some("the decimals of the draft of ORC 2.0")
    } else if footer.types[1..].iter().any(|node| node.kind == type_kind::STRUCT && node.subtypes.is_empty()) {
        Some("an ORC struct without fields")
    } else {
        None
    }
}

/// Replaces each type that the library lacks or misreads with one that it can decode. Returns [`Tail::timestamps`].
fn replace_types(types: &mut [Type]) -> Vec<(u32, bool)> {
    let mut timestamps = Vec::new();
    for (id, node) in (0..).zip(types) {
        node.attributes.clear();
        for name in &mut node.field_names {
            *name = String::from_utf8_lossy(name).into_owned().into();
        }
        match node.kind {
            type_kind::TIMESTAMP | type_kind::TIMESTAMP_INSTANT => {
                timestamps.push((id, node.kind == type_kind::TIMESTAMP));
                node.kind = type_kind::LONG;
            }
            type_kind::GEOMETRY | type_kind::GEOGRAPHY => node.kind = type_kind::BINARY,
            // The decimals of Hive 0.11 have no precision or scale. ORC's C++ reader gives them these.
            type_kind::DECIMAL if node.precision == 0 => (node.precision, node.scale) = (38, 6),
            _ => {}
        }
    }
    timestamps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_that_holds_itself_is_named() {
        for (child, compression) in [(0, 0), (1, 0), (0, 1), (1, 1)] {
            let types = vec![struct_of(vec![child], vec!["a".into()]), Type::default()];
            let stored = as_stored(Footer { types, ..Footer::default() }.encode_to_vec(), compression != 0);
            let end = Postscript {
                footer_len: Some(stored.len() as u64),
                compression: Some(compression),
                ..Default::default()
            };
            let tail = [stored.to_vec(), end.encode_to_vec(), vec![end.encoded_len() as u8]].concat();
            let fault = parse(&tail, tail.len() as u64).err();
            assert_eq!(fault.map(|fault| fault.contains("no tree")), (child == 0).then_some(true));
        }
    }
}
