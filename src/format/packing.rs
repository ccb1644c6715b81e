//! Compression over a whole file of records. Such a file is one stream, which can only be read from its start.

use std::io::{self, BufRead, ErrorKind, Read, Write};

use flate2::write::GzEncoder;
use flate2::{Decompress, FlushDecompress, Status};
use serde::{Deserialize, Serialize};
use zstd::stream::raw as zstd_steps;
use zstd_steps::{DParameter, Operation};

use super::source::{GZIP_MAGIC, Object, little};
use super::{Corruption, codec};
use crate::lang::spec::{Compression, Content};

/// The endings that tools add to the name of a compressed file.
const SUFFIXES: [(&str, Packing); 6] = [
    (".gz", Packing::Gzip),
    (".gzip", Packing::Gzip),
    (".zst", Packing::Zstd),
    (".zstd", Packing::Zstd),
    (".zz", Packing::Zlib),
    (".zlib", Packing::Zlib),
];
/// This many bytes of a file's start show its packing.
const HEAD_BYTES: u64 = 64;
/// `zstd --long=31` writes windows of 2 GiB. The decoder touches only as much of a window as the content fills.
const MAX_ZSTD_WINDOW_LOG: u32 = 31;
/// The header of an empty last block. In a generated zstd frame, only the checksum's four bytes follow it.
const ZSTD_LAST_BLOCK: &[u8] = &[1, 0, 0];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Packing {
    /// A stream without a header or a checksum, as in a ZIP member.
    Deflate,
    Zlib,
    Gzip,
    Zstd,
}

impl Packing {
    /// The packing that a file's first bytes show.
    pub fn of(object: &Object) -> Result<Option<Self>, Corruption> {
        let head = object.head(HEAD_BYTES)?;
        let is_binary = head.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
        Ok(match head[..] {
            _ if head.starts_with(GZIP_MAGIC) => Some(Self::Gzip),
            // `pzstd` starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0x78, 0x01 | 0x9c | 0xda, ..] => Some(Self::Zlib),
            // The header of the levels 2 to 5 reads `x^`, which can also start a text.
            [0x78, 0x5e, ..] if is_binary => Some(Self::Zlib),
            _ => None,
        })
    }

    /// Splits a name in lower case, such as `a.csv.gz`, into the content's name and the packing that the ending shows.
    pub fn split_name(name: &str) -> (&str, Option<Self>) {
        let split = SUFFIXES.iter().find_map(|(suffix, packing)| Some((name.strip_suffix(suffix)?, Some(*packing))));
        split.unwrap_or((name, None))
    }

    /// The packing of a generated file of records.
    pub fn generated(content: &Content) -> Option<Self> {
        match content.compression {
            Compression::Gzip => Some(Self::Gzip),
            Compression::Zstd => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Deflate => "deflate",
            Self::Zlib => "zlib",
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }

    /// How many of a generated file's last bytes show whether the file is whole.
    pub fn tail_bytes(self) -> u64 {
        if self == Self::Zstd { ZSTD_LAST_BLOCK.len() as u64 + 4 } else { 4 }
    }

    /// Whether `tail` is the end of a generated stream whose content has `len` bytes.
    pub fn is_whole(self, tail: &[u8], len: u64) -> bool {
        if self == Self::Zstd { tail.starts_with(ZSTD_LAST_BLOCK) } else { little(tail) as u32 == len as u32 }
    }
}

/// Compresses a generated file into a buffer, which the caller empties.
pub enum Packer {
    Gzip(GzEncoder<Vec<u8>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
}

impl Packer {
    /// `len` is the length of the content, which some readers of zstd need in the frame's header.
    pub fn new(packing: Packing, len: u64) -> io::Result<Self> {
        if packing != Packing::Zstd {
            return Ok(Self::Gzip(GzEncoder::new(Vec::new(), codec::gzip_level())));
        }
        let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
        encoder.set_pledged_src_size(Some(len))?;
        encoder.include_checksum(true)?;
        Ok(Self::Zstd(encoder))
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Gzip(encoder) => encoder.write_all(bytes),
            Self::Zstd(encoder) => encoder.write_all(bytes),
        }
    }

    pub fn finish(&mut self) -> io::Result<()> {
        match self {
            Self::Gzip(encoder) => encoder.try_finish(),
            // After a flush the last block is empty, which marks the end of the file.
            Self::Zstd(encoder) => encoder.flush().and_then(|()| encoder.do_finish()),
        }
    }

    pub fn output(&self) -> &[u8] {
        match self {
            Self::Gzip(encoder) => encoder.get_ref(),
            Self::Zstd(encoder) => encoder.get_ref(),
        }
    }

    pub fn clear_output(&mut self) {
        match self {
            Self::Gzip(encoder) => encoder.get_mut().clear(),
            Self::Zstd(encoder) => encoder.get_mut().clear(),
        }
    }
}

/// Decompresses bytes as they arrive. The stream may have several gzip members or zstd frames.
pub struct Unpacker {
    packing: Packing,
    /// The decompressor is made at the first byte, and again for each gzip member.
    decompressor: Option<Decompressor>,
    is_inside_member: bool,
}

enum Decompressor {
    Flate(Decompress),
    Zstd(zstd_steps::Decoder<'static>),
}

impl Decompressor {
    fn new(packing: Packing) -> io::Result<Self> {
        Ok(match packing {
            Packing::Deflate | Packing::Zlib => Self::Flate(Decompress::new(packing == Packing::Zlib)),
            Packing::Gzip => Self::Flate(Decompress::new_gzip(15)),
            Packing::Zstd => {
                let mut decoder = zstd_steps::Decoder::new()?;
                decoder.set_parameter(DParameter::WindowLogMax(MAX_ZSTD_WINDOW_LOG))?;
                Self::Zstd(decoder)
            }
        })
    }
}

impl Unpacker {
    pub fn new(packing: Packing) -> Self {
        Self { packing, decompressor: None, is_inside_member: false }
    }

    /// Consumes the start of `input`, and returns how many bytes it put in `out`. If it returns 0, all of the input is
    /// consumed and no output is pending.
    pub fn unpack(&mut self, input: &mut &[u8], out: &mut [u8]) -> io::Result<usize> {
        loop {
            if !self.is_inside_member {
                // Tapes and `tar` pad a gzip file with zeros.
                while let (Packing::Gzip, [0, rest @ ..]) = (self.packing, *input) {
                    *input = rest;
                }
                if input.is_empty() {
                    return Ok(0);
                }
            }
            let (consumed, produced) = self.step(input, out)?;
            *input = &input[consumed..];
            if produced > 0 || input.is_empty() {
                return Ok(produced);
            }
            if consumed == 0 && self.is_inside_member {
                return Err(io::Error::other("the decompressor makes no progress"));
            }
        }
    }

    /// Calls the decompressor once, and returns the bytes consumed and the bytes produced.
    fn step(&mut self, input: &[u8], out: &mut [u8]) -> io::Result<(usize, usize)> {
        let decompressor = match &mut self.decompressor {
            Some(decompressor) => decompressor,
            None => self.decompressor.insert(Decompressor::new(self.packing)?),
        };
        match decompressor {
            Decompressor::Flate(flate) => {
                let consumed_before = flate.total_in();
                let produced_before = flate.total_out();
                let status = flate.decompress(input, out, FlushDecompress::None)?;
                let consumed = flate.total_in() - consumed_before;
                let produced = flate.total_out() - produced_before;
                self.is_inside_member = status != Status::StreamEnd;
                if !self.is_inside_member {
                    self.decompressor = None;
                }
                Ok((consumed as usize, produced as usize))
            }
            Decompressor::Zstd(zstd) => {
                let status = zstd.run_on_buffers(input, out)?;
                self.is_inside_member = status.remaining > 0;
                Ok((status.bytes_read, status.bytes_written))
            }
        }
    }

    /// Fails unless the stream may end here.
    pub fn finish(&self) -> io::Result<()> {
        if self.is_inside_member { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    /// Describes an error of [`unpack`](Self::unpack) or [`finish`](Self::finish) near an offset of the file.
    pub fn corruption(&self, offset: u64, error: &io::Error) -> Corruption {
        let reason = format!("its {} stream does not decompress: {error}", self.packing.name());
        Corruption { is_short: error.kind() == ErrorKind::UnexpectedEof, ..Corruption::at(offset, reason) }
    }
}

/// Reads the content of a compressed file.
pub struct Unpacking<R> {
    pub file: R,
    pub unpacker: Unpacker,
}

impl<R: BufRead> Read for Unpacking<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let mut input = self.file.fill_buf()?;
            let available = input.len();
            let produced = self.unpacker.unpack(&mut input, out)?;
            let consumed = available - input.len();
            self.file.consume(consumed);
            if produced > 0 {
                return Ok(produced);
            }
            if available == 0 {
                return self.unpacker.finish().map(|()| 0);
            }
        }
    }
}
