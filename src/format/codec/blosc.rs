//! Blosc 1, the usual compressor of Zarr v2: blocks that are shuffled, split and compressed one by one.

use flate2::bufread::ZlibDecoder;

use super::{drain, filters, unlz4, unzstd};
use crate::format::Corruption;
use crate::format::source::little;

const HEADER: usize = 16;
const SHUFFLED: u8 = 1;
const COPIED: u8 = 2;
const BITS_SHUFFLED: u8 = 4;
const RESERVED: u8 = 8;
const NOT_SPLIT: u8 = 16;

pub fn decode(bytes: &[u8], max_len: u64) -> Result<Vec<u8>, Corruption> {
    let invalid = || Corruption::new("it is not valid Blosc");
    let number = |at: usize| bytes.get(at..at + 4).map(|field| little(field) as usize).ok_or_else(invalid);
    let total = number(4)?;
    let block_len = number(8)?;
    let stored_len = number(12)?;
    let flags = bytes[2];
    let width = usize::from(bytes[3]);
    // The first two bytes are the versions of Blosc's format and of the inner compressor's.
    if bytes[0] != 2
        || flags & RESERVED != 0
        || stored_len > bytes.len()
        || width == 0
        || !(1..=total.max(1)).contains(&block_len)
    {
        return Err(invalid());
    }
    let bytes = bytes.get(..stored_len).filter(|bytes| bytes.len() >= HEADER).ok_or_else(invalid)?;
    if flags & COPIED != 0 && total + HEADER == stored_len {
        return Ok(bytes[HEADER..].to_vec());
    }
    if total as u64 > max_len || flags & COPIED != 0 || bytes[1] != 1 {
        return Err(invalid());
    }
    let mut out = Vec::new();
    for index in 0..total.div_ceil(block_len) {
        let len = block_len.min(total - out.len());
        let mut at = number(HEADER + 4 * index)?;
        let mut block = Vec::new();
        let is_split = flags & NOT_SPLIT == 0 && len == block_len && width <= 16 && len / width >= 128;
        let parts = if is_split { width } else { 1 };
        for _ in 0..parts {
            let part = bytes.get(at + 4..at + 4 + number(at)?).ok_or_else(invalid)?;
            let wanted = (len / parts) as u64;
            block.extend(match flags >> 5 {
                _ if part.len() as u64 == wanted => part.to_vec(),
                1 => unlz4(part, wanted)?,
                3 => drain(ZlibDecoder::new(part), wanted)?,
                4 => unzstd(part, wanted)?,
                _ => return Err(Corruption::undecodable("wlrun decodes Blosc only with lz4, zlib or zstd inside")),
            });
            at += 4 + part.len();
        }
        out.extend(match flags {
            _ if block.len() != len => return Err(invalid()),
            _ if flags & SHUFFLED != 0 => filters::unshuffle(&block, width),
            _ if flags & BITS_SHUFFLED != 0 => filters::unshuffle_bits(&block, width),
            _ => block,
        });
    }
    Ok(out)
}
