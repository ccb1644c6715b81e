//! The binary layout of a Darshan log: a header that locates regions, each of which is a series of zlib streams.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Take};
use std::path::Path;

use flate2::bufread::ZlibDecoder;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::units::Nanos;
use crate::interop::traces::input::damaged;

const MAGIC: u64 = 6_567_223;
const MAX_RANKS: u64 = 1 << 22;
const MAX_PATH_BYTES: u64 = 1 << 16;
/// Darshan itself keeps a few MiB of names for each process.
const MAX_NAMES_BYTES: usize = 1 << 30;
const METADATA_BYTES: usize = 1024;

pub fn is_start(head: &[u8]) -> bool {
    head.get(8..16).is_some_and(|magic| magic == MAGIC.to_le_bytes() || magic == MAGIC.to_be_bytes())
}

/// A part of the log.
#[derive(Clone, Copy, Default)]
pub struct Region {
    pub name: &'static str,
    pub offset: u64,
    pub length: u64,
    pub version: u32,
    /// Whether the module ran out of memory while the job ran.
    pub is_partial: bool,
}

/// What the log says about the whole job.
pub struct Job {
    pub start: Nanos,
    pub end: Nanos,
    pub ranks: u32,
    pub program: String,
    /// The process that forked this one, in a job without MPI.
    pub parent: Option<u32>,
}

/// A log, of which only the header has been read.
pub struct Log<'a> {
    pub path: &'a Path,
    is_big_endian: bool,
    is_compressed: bool,
    has_nanoseconds: bool,
    length: u64,
    job: Region,
    names: Region,
    pub posix: Region,
    pub stdio: Region,
    pub dxt: Region,
}

impl<'a> Log<'a> {
    pub fn open(path: &'a Path) -> Result<Self, Diagnostic> {
        let unreadable = |error| Diagnostic::unreadable(path, &error);
        let unsupported =
            |what: String| Diagnostic::new(Code::UnreadableSource, format!("{} {what}", path.display())).on(path);
        let file = File::open(path).map_err(unreadable)?;
        let length = file.metadata().map_err(unreadable)?.len();
        let mut header = Vec::new();
        file.take(1328).read_to_end(&mut header).map_err(unreadable)?;
        if !is_start(&header) {
            return Err(unsupported("is a gzipped Darshan log".into()).help("unpack it with `gunzip`"));
        }
        // Each new module moved the later modules' indexes.
        let (modules, dxt_index, flags_at, flags_bytes) = match &header[..5] {
            b"3.41\0" => (64, 10, 24, 8),
            b"3.20\0" | b"3.21\0" => (16, 9, 20, 4),
            b"3.10\0" => (16, 8, 20, 4),
            version => {
                let version = version[..4].escape_ascii();
                return Err(unsupported(format!("has version {version} of Darshan's format"))
                    .help("wlrun reads 3.10, 3.20, 3.21 and 3.41, and `darshan-convert` rewrites an older log"));
            }
        };
        let maps_at = flags_at + flags_bytes;
        let versions_at = maps_at + 16 * (1 + modules);
        let header_bytes = versions_at + 4 * modules;
        if header.len() < header_bytes {
            return Err(damaged(path, format_args!("byte {length}"), "it ends within its header"));
        }
        let is_big_endian = header[8] == 0;
        let number = |at: usize, bytes: usize| unsigned(&header[at..at + bytes], is_big_endian);
        let region = |name, at| Region { name, offset: number(at, 8), length: number(at + 8, 8), ..Region::default() };
        let module = |name, index: usize| Region {
            version: number(versions_at + 4 * index, 4) as u32,
            is_partial: number(flags_at, flags_bytes) >> index & 1 == 1,
            ..region(name, maps_at + 16 * (1 + index))
        };
        let is_compressed = match header[16] {
            0 => true,
            1 => return Err(unsupported("is compressed with bzip2".into()).help("rewrite it with `darshan-convert`")),
            2 => false,
            _ => return Err(damaged(path, "byte 16", "the compression is unknown")),
        };
        let offset = header_bytes as u64;
        Ok(Self {
            path,
            is_big_endian,
            is_compressed,
            has_nanoseconds: modules == 64,
            length,
            job: Region { name: "job", offset, length: length - offset, ..Region::default() },
            names: region("names", maps_at),
            posix: module("POSIX", 1),
            stdio: module("STDIO", dxt_index - 1),
            dxt: module("DXT", dxt_index),
        })
    }

    pub fn is_cut_off(&self, region: Region) -> bool {
        region.offset.saturating_add(region.length) > self.length
    }

    /// Calls `take` for each record, until it returns `false`. A region that is cut off ends at its last whole record.
    pub fn records(
        &self,
        region: Region,
        mut take: impl FnMut(&mut Input) -> io::Result<bool>,
    ) -> Result<(), Diagnostic> {
        let mut read = || {
            let mut file = File::open(self.path)?;
            file.seek(SeekFrom::Start(region.offset.min(self.length)))?;
            let stored = BufReader::new(file.take(region.length));
            let bytes: Box<dyn Read> =
                if self.is_compressed { Box::new(Streams(Some(ZlibDecoder::new(stored)))) } else { Box::new(stored) };
            let mut input = Input { bytes: BufReader::new(bytes), is_big_endian: self.is_big_endian };
            while !input.bytes.fill_buf()?.is_empty() && take(&mut input)? {}
            io::Result::Ok(())
        };
        match if region.length == 0 { Ok(()) } else { read() } {
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof || !self.is_cut_off(region) => {
                Err(damaged(self.path, format_args!("the region `{}` from byte {}", region.name, region.offset), error))
            }
            _ => Ok(()),
        }
    }

    pub fn job(&self) -> Result<Job, Diagnostic> {
        let mut job = None;
        // An empty region of names has no offset.
        let end = Some(self.names.offset).filter(|&end| end > self.job.offset).unwrap_or(self.length);
        self.records(Region { length: end - self.job.offset, ..self.job }, |input| {
            let _user = input.word()?;
            let mut time = || {
                let seconds = Nanos(1_000_000_000).saturating_mul(input.word()?);
                io::Result::Ok(seconds.saturating_add(Nanos(if self.has_nanoseconds { input.word()? } else { 0 })))
            };
            let start = time()?;
            let end = time()?;
            let ranks = input.word()?;
            if !(1..=MAX_RANKS).contains(&ranks) {
                return Err(io::Error::other(format!("the job has {ranks} processes")));
            }
            let _job_id = input.word()?;
            let metadata = String::from_utf8_lossy(&input.bytes::<METADATA_BYTES>()?).into_owned();
            let parent = metadata.split(['\n', '\0']).find_map(|line| line.strip_prefix("fork_parent=")?.parse().ok());
            let command = input.text()?;
            let program =
                command.split([' ', '\n']).next().and_then(|path| path.rsplit('/').next()).unwrap_or("").into();
            job = Some(Job { start, end, ranks: ranks as u32, program, parent });
            Ok(false)
        })?;
        job.ok_or_else(|| {
            damaged(self.path, format_args!("byte {}", self.length), "it ends before the job's description does")
        })
    }

    /// The path of each record's id.
    pub fn names(&self) -> Result<HashMap<u64, String>, Diagnostic> {
        let mut names = HashMap::new();
        let mut bytes = 0;
        self.records(self.names, |input| {
            let id = input.word()?;
            let name = input.text()?;
            bytes += name.len() + size_of::<(u64, String)>();
            names.insert(id, name);
            if bytes > MAX_NAMES_BYTES { Err(io::Error::other("the names take more than 1 GiB")) } else { Ok(true) }
        })?;
        Ok(names)
    }

    pub fn lacks_end(&self) -> bool {
        [self.names, self.posix, self.stdio, self.dxt].into_iter().any(|region| self.is_cut_off(region))
    }
}

fn unsigned(bytes: &[u8], is_big_endian: bool) -> u64 {
    let append = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
    if is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) }
}

/// The bytes of zlib streams that follow one another.
struct Streams(Option<ZlibDecoder<BufReader<Take<File>>>>);

impl Read for Streams {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.0 {
            let length = decoder.read(buffer)?;
            if length > 0 || buffer.is_empty() || decoder.get_mut().fill_buf()?.is_empty() {
                return Ok(length);
            }
            self.0 = self.0.take().map(|ended| ZlibDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}

/// A region's bytes, after zlib.
pub struct Input {
    bytes: BufReader<Box<dyn Read>>,
    is_big_endian: bool,
}

impl Input {
    pub fn bytes<const LENGTH: usize>(&mut self) -> io::Result<[u8; LENGTH]> {
        let mut bytes = [0; LENGTH];
        self.bytes.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    pub fn word(&mut self) -> io::Result<u64> {
        Ok(unsigned(&self.bytes::<8>()?, self.is_big_endian))
    }

    pub fn words(&mut self, count: usize) -> io::Result<Vec<u64>> {
        (0..count).map(|_| self.word()).collect()
    }

    /// The text up to a NUL, or up to the region's end.
    fn text(&mut self) -> io::Result<String> {
        let mut text = Vec::new();
        self.bytes.by_ref().take(MAX_PATH_BYTES).read_until(0, &mut text)?;
        Ok(String::from_utf8_lossy(text.strip_suffix(&[0]).unwrap_or(&text)).into_owned())
    }
}
