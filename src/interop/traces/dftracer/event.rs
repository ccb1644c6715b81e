//! One line of a DFTracer trace, and what its call means to the model.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::handles::{DESCRIPTOR, STREAM, STREAM_BUFFER_BYTES};
use crate::interop::traces::calls::{Descriptor, Kind, Name, NameId, SeekTo, Status};
use crate::recording::OpenMode;

// The flags of `open` on x86-64. A trace does not name its CPU.
const O_ACCMODE: u64 = 0o3;
const O_RDONLY: u64 = 0;
const O_WRONLY: u64 = 0o1;
const O_RDWR: u64 = 0o2;
const O_CREAT: u64 = 0o100;
const O_TRUNC: u64 = 0o1000;
const O_APPEND: u64 = 0o2000;
const O_DSYNC: u64 = 0o10000;
const O_DIRECT: u64 = 0o40000;
const O_DIRECTORY: u64 = 0o200000;

/// A value that one version writes as a number, and another as a string.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Scalar<'a> {
    Unsigned(u64),
    Signed(i64),
    Real(f64),
    Text(#[serde(borrow)] Cow<'a, str>),
    Other(IgnoredAny),
}

impl Scalar<'_> {
    pub fn number(&self) -> Option<i64> {
        match self {
            Self::Unsigned(number) => (*number).try_into().ok(),
            Self::Signed(number) => Some(*number),
            Self::Text(text) => text.parse().ok(),
            Self::Real(_) | Self::Other(_) => None,
        }
    }

    pub fn scaled(&self, factor: u64) -> Option<u64> {
        match self {
            Self::Real(number) if *number >= 0.0 => Some((number * factor as f64) as u64),
            _ => u64::try_from(self.number()?).ok()?.checked_mul(factor),
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl fmt::Display for Scalar<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unsigned(number) => number.fmt(formatter),
            Self::Signed(number) => number.fmt(formatter),
            Self::Real(number) => number.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
            Self::Other(_) => Ok(()),
        }
    }
}

/// An event, with the keys of Chrome's trace format.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Line<'a> {
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    pub cat: Cow<'a, str>,
    pub pid: Option<Scalar<'a>>,
    pub tid: Option<Scalar<'a>>,
    pub ts: Option<Scalar<'a>>,
    pub dur: Option<Scalar<'a>>,
    pub ph: Option<Scalar<'a>>,
    pub args: Arguments<'a>,
}

/// The arguments that wlrun uses, of all kinds of event.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Arguments<'a> {
    pub hostname: Option<Scalar<'a>>,
    pub hhash: Option<Scalar<'a>>,
    pub name: Option<Scalar<'a>>,
    pub value: Option<Scalar<'a>>,
    pub ppid: Option<Scalar<'a>>,
    pub cmd_hash: Option<Scalar<'a>>,
    pub cwd: Option<Scalar<'a>>,
    pub fname: Option<Scalar<'a>>,
    pub fhash: Option<Scalar<'a>>,
    pub newpath: Option<Scalar<'a>>,
    pub newpath_hash: Option<Scalar<'a>>,
    pub pathname: Option<Scalar<'a>>,
    pub pathname_hash: Option<Scalar<'a>>,
    pub ret: Option<Scalar<'a>>,
    ret_len: Option<Scalar<'a>>,
    str_len: Option<Scalar<'a>>,
    count: Option<Scalar<'a>>,
    size: Option<Scalar<'a>>,
    length: Option<Scalar<'a>>,
    offset: Option<Scalar<'a>>,
    whence: Option<Scalar<'a>>,
    flags: Option<Scalar<'a>>,
    mode: Option<Scalar<'a>>,
}

fn signed(value: &Option<Scalar>) -> Option<i64> {
    value.as_ref()?.number()
}

fn unsigned(value: &Option<Scalar>) -> Option<u64> {
    signed(value)?.try_into().ok()
}

/// The flags with which `fopen` opens a file.
fn stream_flags(mode: &str) -> u64 {
    let flags = match mode.chars().next() {
        Some('w') => O_WRONLY | O_CREAT | O_TRUNC,
        Some('a') => O_WRONLY | O_CREAT | O_APPEND,
        _ => O_RDONLY,
    };
    if mode.contains('+') { flags & !O_ACCMODE | O_RDWR } else { flags }
}

fn open(name: Name, opened: Descriptor, flags: u64) -> Kind {
    let mode = OpenMode {
        reads: flags & O_ACCMODE != O_WRONLY,
        writes: flags & O_ACCMODE != O_RDONLY,
        creates: flags & (O_CREAT | O_TRUNC) != 0,
        is_direct: flags & O_DIRECT != 0,
        is_sync: flags & O_DSYNC != 0,
    };
    Kind::Open { name, opened, mode, appends: flags & O_APPEND != 0, is_directory: flags & O_DIRECTORY != 0 }
}

impl Line<'_> {
    /// Adds what a call on `file` did to `kinds`. `second` is the new name of a rename, or the name that `openat` opens.
    /// It returns `None` if the call lacks an argument that it must have.
    pub fn translate(&self, file: NameId, second: Option<NameId>, kinds: &mut Vec<Kind>) -> Option<()> {
        let arguments = &self.args;
        let named = |text| Name { directory: Descriptor::WORKING_DIRECTORY, text };
        let name = named(file);
        let on = Descriptor { number: if self.cat == "STDIO" { STREAM } else { DESCRIPTOR }, shown: Some(file) };
        let call = self.name.trim_start_matches('_').trim_end_matches("64");
        // The old dialect prints the -1 of some failures without a sign.
        if arguments
            .ret
            .as_ref()
            .is_some_and(|result| result.to_string() == u64::MAX.to_string() || result.number() == Some(-1))
        {
            if call == "open" {
                kinds.push(Kind::Lookup { name, status: Status::Missing });
            }
            return Some(());
        }
        let is_write = call.contains("write") || call.contains("put");
        let transfer = |offset, asked, moved| Kind::Transfer { on, is_write, offset, asked, moved };
        let buffered = |moved: u64| transfer(None, moved.max(STREAM_BUFFER_BYTES), moved);
        let kind = match call {
            "open" => open(name, on, unsigned(&arguments.flags)?),
            // DFTracer labels the later calls on such a file with the directory.
            "openat" => open(second.map_or(name, |text| Name { directory: on, text }), on, unsigned(&arguments.flags)?),
            "creat" => open(name, on, O_WRONLY | O_CREAT),
            "fopen" => open(name, on, stream_flags(arguments.mode.as_ref().and_then(Scalar::text).unwrap_or("r"))),
            "close" | "fclose" => Kind::Close(on),
            "read" | "write" => transfer(None, unsigned(&arguments.count)?, unsigned(&arguments.ret)?),
            "pread" | "pwrite" => {
                transfer(Some(unsigned(&arguments.offset)?), unsigned(&arguments.count)?, unsigned(&arguments.ret)?)
            }
            "readv" | "writev" | "preadv" | "pwritev" => {
                let moved = unsigned(&arguments.ret)?;
                transfer(unsigned(&arguments.offset), moved, moved)
            }
            "fread" | "fwrite" => buffered(unsigned(&arguments.size)?.checked_mul(unsigned(&arguments.ret)?)?),
            "fgets" | "fputs" => buffered(unsigned(&arguments.ret_len).or(unsigned(&arguments.str_len)).unwrap_or(0)),
            "fgetc" | "getc" | "getc_unlocked" | "fputc" => buffered(1),
            "lseek" | "fseek" | "fseeko" => {
                let by = signed(&arguments.offset)?;
                let reached = unsigned(&arguments.ret).filter(|_| call == "lseek");
                let to = match (signed(&arguments.whence)?, reached) {
                    (2, _) => {
                        let size = reached.and_then(|reached| reached.checked_add_signed(by.checked_neg()?));
                        kinds.push(Kind::Inspect { on, status: Status::File { size } });
                        SeekTo::End(by)
                    }
                    (_, Some(reached)) => SeekTo::Start(reached),
                    (1, None) => SeekTo::Current(by),
                    _ => SeekTo::Start(by.try_into().ok()?),
                };
                Kind::Seek { on, to }
            }
            "rewind" => Kind::Seek { on, to: SeekTo::Start(0) },
            "fsync" | "fdatasync" => Kind::Sync(on),
            "mmap" => {
                let offset = unsigned(&arguments.offset)?;
                Kind::Map { on, address: None, offset, length: unsigned(&arguments.length)?, is_writable: false }
            }
            "stat" | "lstat" | "xstat" | "lxstat" | "access" => Kind::Lookup { name, status: Status::Other },
            "opendir" => Kind::ListNamed(name),
            "mkdir" => Kind::MakeDirectory(name),
            "unlink" | "remove" | "rmdir" => Kind::Remove(name),
            "rename" => Kind::Rename { from: name, to: named(second?) },
            "chdir" => Kind::ChangeDirectory(name),
            _ => return Some(()),
        };
        kinds.push(kind);
        Some(())
    }
}
