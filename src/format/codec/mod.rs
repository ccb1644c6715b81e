//! The codecs that turn a stored chunk into its elements.

mod blosc;
mod filters;

use std::borrow::Cow;
use std::io::{self, Read, Write};

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use flate2::write::{GzEncoder, ZlibEncoder};
use serde::{Deserialize, Serialize};

use super::Corruption;
use super::source::little;
use crate::lang::spec::{Compression, Content};

/// The bytes allowed for headers and checksums in a codec's output, beyond the chunk's elements.
const SLACK: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Codec {
    Deflate,
    Zlib,
    Gzip,
    Zstd,
    Lzf,
    /// A length, then an LZ4 block.
    SizedLz4,
    Blosc,
    /// Bytes were sorted by their place in an element of this width.
    Shuffle(usize),
    Fletcher32,
    Crc32c,
    /// The bytes must have this CRC-32.
    KnownCrc32(u32),
    /// Numbers of this width were stored with their most significant byte first.
    BigEndian(usize),
    /// A header of this many bytes comes first.
    Skip(u64),
    /// The axes were stored in this order.
    Transpose(Vec<usize>),
    Unsupported(String),
}

pub fn crc32c(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

/// Random bytes do not shrink, so the fastest level that still codes them is as good as any.
pub fn gzip_level() -> flate2::Compression {
    flate2::Compression::new(2)
}

impl Codec {
    /// The codec of generated chunks. `gzip` is the codec that the format means by that word.
    pub fn of(content: &Content, gzip: Self) -> Option<Self> {
        match content.compression {
            Compression::Gzip => Some(gzip),
            Compression::Zstd => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn unsupported(&self) -> Option<String> {
        if let Self::Unsupported(name) = self { Some(name.clone()) } else { None }
    }

    /// The codec's name, if it is a compressor.
    pub fn compression(&self) -> Option<String> {
        match self {
            Self::Deflate | Self::Zlib | Self::Gzip => Some("gzip".into()),
            Self::Zstd => Some("zstd".into()),
            Self::Lzf => Some("lzf".into()),
            Self::SizedLz4 => Some("lz4".into()),
            Self::Blosc => Some("blosc".into()),
            other => other.unsupported(),
        }
    }

    /// Compresses a chunk. Only the codecs that [`of`](Self::of) returns are supported.
    pub fn encode(&self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Zstd => zstd::bulk::compress(bytes, 0),
            Self::Zlib => {
                let mut encoder = ZlibEncoder::new(Vec::new(), gzip_level());
                encoder.write_all(bytes).and_then(|()| encoder.finish())
            }
            _ => {
                let mut encoder = GzEncoder::new(Vec::new(), gzip_level());
                encoder.write_all(bytes).and_then(|()| encoder.finish())
            }
        }
    }

    /// Decodes a chunk. Memory grows only with the actual output, and never far beyond the chunk's size.
    pub fn decode<'a>(&self, bytes: Cow<'a, [u8]>, shape: &[u64], width: u64) -> Result<Cow<'a, [u8]>, Corruption> {
        let size = shape.iter().product::<u64>() * width;
        let max_len = size + SLACK;
        let with_checksum = |checksum: fn(&[u8]) -> u32| match bytes.split_last_chunk::<4>() {
            Some((body, stored)) if u64::from(checksum(body)) == little(stored) => Ok(body.to_vec()),
            _ => Err(Corruption::new("its checksum is wrong")),
        };
        Ok(Cow::Owned(match self {
            Self::Deflate => drain(DeflateDecoder::new(&*bytes), max_len)?,
            Self::Zlib => drain(ZlibDecoder::new(&*bytes), max_len)?,
            Self::Gzip => drain(MultiGzDecoder::new(&*bytes), max_len)?,
            Self::Zstd => unzstd(&bytes, max_len)?,
            Self::Lzf => {
                filters::unlzf(&bytes, max_len as usize).ok_or_else(|| Corruption::new("it is not valid LZF"))?
            }
            Self::SizedLz4 => {
                let (len, block) = bytes.split_at(bytes.len().min(4));
                unlz4(block, little(len).min(max_len))?
            }
            Self::Blosc => blosc::decode(&bytes, max_len)?,
            Self::Shuffle(width) => filters::unshuffle(&bytes, *width),
            Self::Fletcher32 => with_checksum(filters::fletcher32)?,
            Self::Crc32c => with_checksum(crc32c)?,
            Self::KnownCrc32(expected) if crc32fast::hash(&bytes) == *expected => return Ok(bytes),
            Self::KnownCrc32(_) => return Err(Corruption::new("the array's CRC-32 is wrong")),
            Self::BigEndian(width) => {
                let mut bytes = bytes.into_owned();
                bytes.chunks_exact_mut(*width).for_each(<[u8]>::reverse);
                bytes
            }
            Self::Skip(header) => bytes.get(*header as usize..).unwrap_or_default().to_vec(),
            Self::Transpose(_) if bytes.len() as u64 != size => return Ok(bytes),
            Self::Transpose(order) => filters::untranspose(&bytes, shape, order, width as usize),
            Self::Unsupported(name) => return Err(Corruption::undecodable(format!("wlrun cannot decode {name}"))),
        }))
    }
}

fn undecodable(error: impl std::fmt::Display) -> Corruption {
    Corruption::new(format!("it does not decompress: {error}"))
}

fn drain(reader: impl Read, max_len: u64) -> Result<Vec<u8>, Corruption> {
    let mut out = Vec::new();
    reader.take(max_len).read_to_end(&mut out).map(|_| out).map_err(undecodable)
}

fn unzstd(bytes: &[u8], max_len: u64) -> Result<Vec<u8>, Corruption> {
    drain(zstd::Decoder::with_buffer(bytes).map_err(undecodable)?, max_len)
}

fn unlz4(bytes: &[u8], len: u64) -> Result<Vec<u8>, Corruption> {
    // No LZ4 block grows more than 255 times.
    lz4_flex::decompress(bytes, len.min(255 * bytes.len() as u64) as usize).map_err(undecodable)
}
