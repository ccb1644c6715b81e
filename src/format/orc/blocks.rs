//! Cuts a stream or a footer into the blocks of a compressed file, and joins such blocks again.

use std::io::{self, Read, Write};

use bytes::Bytes;
use orc_rust::compression::Decompressor;

use crate::lang::spec::Compression;

/// ORC's own writers use blocks of this size.
pub const BLOCK_BYTES: usize = 256 << 10;

/// Appends `plain` as blocks. A block that the codec does not shrink is stored as it is, and with
/// [`Compression::None`] every block is.
pub fn put_blocks(out: &mut Vec<u8>, plain: &[u8], compression: Compression) -> io::Result<()> {
    for block in plain.chunks(BLOCK_BYTES) {
        let compressed = compress(block, compression)?.filter(|compressed| compressed.len() < block.len());
        let stored = compressed.as_deref().unwrap_or(block);
        let header = (stored.len() as u32) << 1 | u32::from(compressed.is_none());
        out.extend_from_slice(&header.to_le_bytes()[..3]);
        out.extend_from_slice(stored);
    }
    Ok(())
}

fn compress(block: &[u8], compression: Compression) -> io::Result<Option<Vec<u8>>> {
    Ok(Some(match compression {
        Compression::None => return Ok(None),
        Compression::Snappy => snap::raw::Encoder::new().compress_vec(block)?,
        Compression::Zstd => zstd::bulk::compress(block, 0)?,
        Compression::Lz4 => lz4_flex::block::compress(block),
        Compression::Gzip => {
            let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), crate::format::codec::gzip_level());
            encoder.write_all(block)?;
            encoder.finish()?
        }
    }))
}

/// Gives `plain` the form that the library expects of a stream in a file that may be compressed.
pub fn as_stored(plain: Vec<u8>, is_compressed: bool) -> Bytes {
    if !is_compressed {
        return plain.into();
    }
    let mut stored = Vec::new();
    put_blocks(&mut stored, &plain, Compression::None).expect("nothing is compressed");
    stored.into()
}

/// Decompresses a stream or a footer, which may yield at most `max_len` bytes.
pub fn unpack(stored: Bytes, codec: Option<orc_rust::compression::Compression>, max_len: u64) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    Decompressor::new(stored, codec, Vec::new()).take(max_len + 1).read_to_end(&mut plain)?;
    if plain.len() as u64 > max_len {
        return Err(io::Error::other(format!("it unpacks to over {} MiB", max_len >> 20)));
    }
    Ok(plain)
}
