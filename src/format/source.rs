//! The traits through which a format reads a file's index. They never read past a file's end.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::sync::{Arc, LazyLock};

use super::Corruption;
use super::packing::{Packing, Unpacker, Unpacking};
use crate::lang::spec::ScanOptions;

/// No real header, footer or line is longer, so a claim of more is corruption rather than a reason to allocate.
pub const MAX_HEADER: u64 = 256 << 20;
pub const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";

pub trait ReadAt: Send + Sync {
    fn size(&self) -> u64;
    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;
}

pub type Object = Arc<dyn ReadAt>;

/// One file of a dataset, with the objects that belong to it.
pub trait Store {
    fn name(&self) -> &str;
    /// Opens an object, or returns `None` if no object has that name.
    fn open(&self, name: &str) -> io::Result<Option<Object>>;
    /// If the file is a directory, lists the relative path and the length of every object in it.
    fn list(&self) -> io::Result<Vec<(String, u64)>>;
    /// Whether the file will only be read from start to end, and not decoded.
    fn is_read_whole(&self) -> bool {
        false
    }
    /// What the dataset says about how to find the file's samples.
    fn options(&self) -> &ScanOptions {
        static DEFAULT: LazyLock<ScanOptions> = LazyLock::new(ScanOptions::default);
        &DEFAULT
    }
}

impl dyn Store + '_ {
    /// The object whose name is the file's with `suffix` added.
    pub fn beside(&self, suffix: &str) -> Result<Option<Object>, Corruption> {
        self.open(&format!("{}{suffix}", self.name())).map_err(Corruption::new)
    }

    pub fn main(&self) -> Result<Object, Corruption> {
        self.beside("")?.ok_or_else(|| Corruption::new("it does not exist"))
    }
}

impl dyn ReadAt + '_ {
    /// Reads a range. `what` names the bytes in an error message.
    pub fn bytes(&self, what: &str, offset: u64, len: u64) -> Result<Vec<u8>, Corruption> {
        Corruption::unless_inside(what, offset, len, self.size())?;
        if len > MAX_HEADER {
            return Err(Corruption::at(offset, format!("{what} claims {len} bytes, and wlrun reads at most 256 MiB")));
        }
        let mut bytes = vec![0; len as usize];
        self.read_at(offset, &mut bytes).map_err(|error| Corruption::at(offset, error))?;
        Ok(bytes)
    }

    /// Up to `len` bytes from the start.
    pub fn head(&self, len: u64) -> Result<Vec<u8>, Corruption> {
        self.bytes("its start", 0, len.min(self.size()))
    }

    pub fn expect_magic(&self, magic: &[u8], name: &str) -> Result<(), Corruption> {
        let head = self.head(magic.len() as u64)?;
        if !magic.starts_with(&head) {
            return Err(Corruption::at(0, format!("it does not start as {name} does")));
        }
        Corruption::unless_inside("the signature", 0, magic.len() as u64, self.size())
    }
}

/// A little-endian number of up to eight bytes.
pub fn little(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte))
}

/// Appends little-endian fields, each given as its width and its value.
pub fn put(out: &mut Vec<u8>, fields: &[(usize, u64)]) {
    for (width, value) in fields {
        out.extend_from_slice(&value.to_le_bytes()[..*width]);
    }
}

/// Adapts an object for libraries that want `Read` and `Seek`.
pub struct Cursor {
    object: Object,
    at: u64,
}

impl Cursor {
    pub fn new(object: &Object, at: u64) -> Self {
        Self { object: object.clone(), at }
    }
}

impl Read for Cursor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.object.size().saturating_sub(self.at).min(out.len() as u64) as usize;
        self.object.read_at(self.at, &mut out[..len])?;
        self.at += len as u64;
        Ok(len)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(offset) => self.object.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.at.checked_add_signed(offset),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}

/// A sequential reader of a file of records, which decompresses the file if it is packed.
pub struct Walk {
    reader: Reader,
    /// The current offset, in decompressed bytes.
    pub at: u64,
}

enum Reader {
    Plain(BufReader<Cursor>),
    Packed(Box<BufReader<Unpacking<BufReader<Cursor>>>>),
}

impl Walk {
    /// `buffer` is the size of each read. It should be small if most bytes are skipped.
    pub fn new(object: &Object, packing: Option<Packing>, buffer: usize) -> Self {
        let file = |buffer| BufReader::with_capacity(buffer, Cursor::new(object, 0));
        let reader = if let Some(packing) = packing {
            let content = Unpacking { file: file(1 << 16), unpacker: Unpacker::new(packing) };
            Reader::Packed(Box::new(BufReader::with_capacity(1 << 16, content)))
        } else {
            Reader::Plain(file(buffer))
        };
        Self { reader, at: 0 }
    }

    /// Returns the next bytes without consuming them. The result is empty at the end of the file.
    pub fn peek(&mut self) -> Result<&[u8], Corruption> {
        let failure = match &mut self.reader {
            Reader::Plain(reader) => reader.fill_buf().err().map(|error| Corruption::at(self.at, error)),
            Reader::Packed(reader) => reader.fill_buf().err().map(|error| {
                let Unpacking { file, unpacker } = reader.get_ref();
                unpacker.corruption(file.get_ref().at, &error)
            }),
        };
        failure.map_or(Ok(()), Err)?;
        Ok(match &self.reader {
            Reader::Plain(reader) => reader.buffer(),
            Reader::Packed(reader) => reader.buffer(),
        })
    }

    /// Consumes bytes that `peek` returned.
    pub fn advance(&mut self, len: usize) {
        match &mut self.reader {
            Reader::Plain(reader) => reader.consume(len),
            Reader::Packed(reader) => reader.consume(len),
        }
        self.at += len as u64;
    }

    fn pass(&mut self, what: &str, len: u64, mut visit: impl FnMut(&[u8])) -> Result<(), Corruption> {
        let start = self.at;
        while self.at - start < len {
            let left = len - (self.at - start);
            let bytes = self.peek()?;
            let taken = (bytes.len() as u64).min(left) as usize;
            if taken == 0 {
                return Corruption::unless_inside(what, start, len, self.at);
            }
            visit(&bytes[..taken]);
            self.advance(taken);
        }
        Ok(())
    }

    pub fn take(&mut self, what: &str, len: u64) -> Result<Vec<u8>, Corruption> {
        let mut taken = Vec::new();
        self.pass(what, len, |bytes| taken.extend_from_slice(bytes)).map(|()| taken)
    }

    /// Returns the length of the content. A packed file is decompressed to its end, which checks it.
    pub fn finish(mut self) -> Result<u64, Corruption> {
        if let Reader::Plain(reader) = &self.reader {
            return Ok(reader.get_ref().object.size());
        }
        while let left @ 1.. = self.peek()?.len() {
            self.advance(left);
        }
        Ok(self.at)
    }

    pub fn skip(&mut self, what: &str, len: u64) -> Result<(), Corruption> {
        let Reader::Plain(reader) = &mut self.reader else { return self.pass(what, len, |_| {}) };
        Corruption::unless_inside(what, self.at, len, reader.get_ref().object.size())?;
        self.at += len;
        reader.seek_relative(len as i64).map_err(|error| Corruption::at(self.at, error))
    }
}
