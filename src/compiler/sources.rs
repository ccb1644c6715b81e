//! Reads sources from disk.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::diagnostic::{Diagnostic, Source};
use crate::interop::hugging_face;
use crate::lang::check::Reader;

const MAX_SOURCE: u64 = 1 << 20;

pub struct Disk;

impl Reader for Disk {
    fn read(&self, path: &Path) -> io::Result<(String, PathBuf)> {
        let mut text = read_text(File::open(path)?)?;
        if hugging_face::is_config(path) {
            text = hugging_face::to_model(&text).map_err(io::Error::other)?;
        }
        // A pipe, as in `<(...)`, has no canonical path.
        Ok((text, path.canonicalize().unwrap_or_else(|_| path.into())))
    }
}

pub fn read_text(from: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    from.take(MAX_SOURCE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_SOURCE {
        return Err(io::Error::other("it is larger than 1 MiB, the limit for a source"));
    }
    decode(bytes)
}

pub fn read_source(path: &Path) -> Result<Arc<Source>, Diagnostic> {
    let unreadable = |error| Diagnostic::unreadable(path, &error);
    Disk.read(path).map(|(text, _)| Source::new(path.display().to_string(), text)).map_err(unreadable)
}

/// Decodes UTF-8, or the UTF-16 with a byte order mark that Windows tools write.
fn decode(bytes: Vec<u8>) -> io::Result<String> {
    let unit = match bytes.first_chunk() {
        Some([0xff, 0xfe]) => u16::from_le_bytes,
        Some([0xfe, 0xff]) => u16::from_be_bytes,
        _ if bytes.contains(&0) => {
            return Err(io::Error::other("it is not UTF-8 text; if it is UTF-16, save it as UTF-8"));
        }
        _ => {
            return String::from_utf8(bytes).map_err(|error| {
                let line =
                    error.as_bytes()[..error.utf8_error().valid_up_to()].iter().filter(|byte| **byte == b'\n').count()
                        + 1;
                io::Error::other(format!("line {line} is not UTF-8; save the file as UTF-8"))
            });
        }
    };
    let (pairs, odd) = bytes.as_chunks();
    let text = String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>());
    match text {
        Ok(text) if odd.is_empty() => Ok(text),
        _ => Err(io::Error::other("it starts as UTF-16, but is not; save it as UTF-8")),
    }
}
