//! Validates a footer before the library reads it, because the library follows a loop among the types and allocates any
//! block size.

use std::io::Read;

use bytes::Bytes;
use orc_rust::compression::{Compression, Decompressor};
use orc_rust::reader::metadata::read_metadata;
use prost::Message;

use crate::format::source::MAX_HEADER;

const MAX_DEPTH: usize = 64;
/// A block's header has 23 bits for its length.
const MAX_BLOCK: u64 = 1 << 23;

#[derive(Message)]
struct Postscript {
    #[prost(uint64, tag = "1")]
    footer_len: u64,
    #[prost(int32, tag = "2")]
    compression: i32,
    #[prost(uint64, optional, tag = "3")]
    block: Option<u64>,
    #[prost(uint64, optional, tag = "5")]
    metadata_len: Option<u64>,
}

#[derive(Message)]
struct Footer {
    #[prost(message, repeated, tag = "4")]
    types: Vec<Type>,
}

#[derive(Message)]
struct Type {
    #[prost(uint32, repeated, tag = "2")]
    subtypes: Vec<u32>,
}

/// The library creates a codec only for a file that it has read, so this gives it a file with an empty table.
fn codec(like: &Postscript) -> Option<Compression> {
    let footer = b"\x09\x00\x00\x22\x02\x08\x0c";
    let end = Postscript { footer_len: footer.len() as u64, metadata_len: Some(0), ..*like }.encode_to_vec();
    read_metadata(&mut Bytes::from([footer, &end[..], &[end.len() as u8]].concat())).ok()?.compression()
}

/// Describes a fault, in words that follow "its footer". Returns `None` until `tail` holds the whole footer.
pub fn fault_in(tail: &[u8]) -> Option<&'static str> {
    let (len, rest) = tail.split_last()?;
    let (rest, postscript) = rest.split_at(rest.len().checked_sub((*len).into())?);
    let postscript = Postscript::decode(postscript).ok()?;
    if !(0..=5).contains(&postscript.compression) {
        return Some("names an unknown compression");
    }
    if postscript.compression != 0 && postscript.block > Some(MAX_BLOCK) {
        return Some("claims blocks of over 8 MiB");
    }
    let stored = &rest[rest.len().checked_sub(postscript.footer_len as usize)?..];
    let mut footer = Vec::new();
    let unpacked = Decompressor::new(Bytes::copy_from_slice(stored), codec(&postscript), Vec::new());
    if unpacked.take(MAX_HEADER + 1).read_to_end(&mut footer).ok()? as u64 > MAX_HEADER {
        return Some("unpacks to over 256 MiB");
    }
    let types = Footer::decode(&*footer).ok()?.types;
    let mut depths = vec![0; types.len()];
    for (parent, child) in
        types.iter().enumerate().flat_map(|(id, node)| node.subtypes.iter().map(move |child| (id, *child as usize)))
    {
        if child <= parent || depths.get(child) != Some(&0) || depths[parent] == MAX_DEPTH {
            return Some("has types that form no tree, or nest more than 64 deep");
        }
        depths[child] = depths[parent] + 1;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_that_holds_itself_is_named() {
        for (child, compression) in [(0, 0), (1, 0), (0, 1), (1, 1)] {
            let body = Footer { types: vec![Type { subtypes: vec![child] }, Type::default()] }.encode_to_vec();
            let stored = [&[2 * body.len() as u8 + 1, 0, 0][..3 * compression], &body].concat();
            let end =
                Postscript { footer_len: stored.len() as u64, compression: compression as i32, ..Default::default() };
            let tail = [stored, end.encode_to_vec(), vec![end.encoded_len() as u8]].concat();
            assert_eq!(fault_in(&tail).is_some(), child == 0);
        }
    }
}
