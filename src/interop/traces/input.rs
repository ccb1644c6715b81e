//! Reads a text trace line by line, whether it is plain or gzipped.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::recording::BlindSpot;

/// strace can print a whole buffer on one line, with four characters for each byte.
const MAX_LINE_BYTES: u64 = 64 << 20;
const HEAD_BYTES: u64 = 16 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The file's bytes, after gzip.
pub fn open(path: &Path) -> io::Result<Box<dyn BufRead>> {
    let mut file = BufReader::new(File::open(path)?);
    if file.fill_buf()?.starts_with(&GZIP_MAGIC) {
        Ok(Box::new(BufReader::new(MultiGzDecoder::new(file))))
    } else {
        Ok(Box::new(file))
    }
}

pub fn damaged(path: &Path, place: impl Display, why: impl Display) -> Diagnostic {
    Diagnostic::new(Code::UnreadableSource, format!("{} is damaged at {place}: {why}", path.display())).on(path)
}

/// Passes each line that is not blank to `take`, with its number and without the space around it.
///
/// A line that `take` refuses is an error, unless the file ends in the middle of that line. The file is then cut off,
/// and so is a gzip stream that ends early.
pub fn for_each_line(
    path: &Path,
    mut take: impl FnMut(u64, &str) -> Result<(), String>,
) -> Result<Option<BlindSpot>, Diagnostic> {
    let mut reader = open(path).map_err(|error| Diagnostic::unreadable(path, &error))?;
    let mut bytes = Vec::new();
    let mut number = 0;
    loop {
        number += 1;
        let fail = |why: &dyn Display| damaged(path, format_args!("line {number}"), why);
        let cut_off = || Ok(Some(BlindSpot::Truncated { reason: format!("a file is cut off at line {number}") }));
        bytes.clear();
        match reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes) {
            Ok(0) => return Ok(None),
            Ok(length) if length as u64 == MAX_LINE_BYTES => return Err(fail(&"the line is longer than 64 MiB")),
            Ok(_) => {}
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return cut_off(),
            Err(error) => return Err(fail(&error)),
        }
        let text = String::from_utf8_lossy(&bytes);
        let line = trim(&text);
        let is_ended = bytes.ends_with(b"\n");
        // A number at the end of the file may have lost its last digits.
        if !is_ended && line.ends_with(|char: char| char.is_ascii_digit()) {
            return cut_off();
        }
        if !line.is_empty()
            && let Err(why) = take(number, line)
        {
            return if is_ended { Err(fail(&why)) } else { cut_off() };
        }
    }
}

/// Also drops the byte order mark that an editor may have added.
pub fn trim(line: &str) -> &str {
    line.trim_start_matches('\u{feff}').trim()
}

/// The first bytes of the file after gzip, which tell its kind.
pub fn head(path: &Path) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    match open(path)?.take(HEAD_BYTES).read_to_end(&mut head) {
        Err(error) if head.is_empty() && error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
        _ => Ok(head),
    }
}
