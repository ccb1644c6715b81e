//! What the text formats share: finding lines, and generating numbers of a fixed width.

use super::Corruption;
use super::source::{MAX_HEADER, Walk};
use crate::lang::spec::Element;

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// In the pattern of a generated number, `DIGIT` stands for any digit, and `LEADING` for any digit but zero.
const DIGIT: u8 = b'd';
const LEADING: u8 = b'n';

/// Fails unless the file starts as text does, and passes over a byte order mark.
pub fn start_text(walk: &mut Walk) -> Result<(), Corruption> {
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = walk.peek()? {
        let reason = "it is text in UTF-16 or UTF-32, and wlrun reads only UTF-8";
        return Err(Corruption::unsupported(reason).with_help("convert it, for example with `iconv -t UTF-8`"));
    }
    if let Some(at) = memchr::memchr(0, walk.peek()?) {
        return Err(Corruption::at(at as u64, "it has a zero byte, so it is binary or UTF-16 rather than UTF-8 text"));
    }
    if walk.peek()?.starts_with(BYTE_ORDER_MARK) {
        walk.advance(BYTE_ORDER_MARK.len());
    }
    Ok(())
}

/// Appends the next line with its LF, CRLF or CR. Returns whether the line had such an ending. It stops early once the
/// line has `max_bytes`, and appends nothing at the end of the file.
pub fn append_line(walk: &mut Walk, out: &mut Vec<u8>, max_bytes: u64) -> Result<bool, Corruption> {
    let start = walk.at;
    while walk.at - start < max_bytes {
        let bytes = walk.peek()?;
        let ending = memchr::memchr2(b'\n', b'\r', bytes);
        let len = ending.map_or(bytes.len(), |ending| ending + 1);
        out.extend_from_slice(&bytes[..len]);
        walk.advance(len);
        if ending.is_some() && out.ends_with(b"\r") && walk.peek()?.starts_with(b"\n") {
            out.push(b'\n');
            walk.advance(1);
        }
        if ending.is_some() || len == 0 {
            return Ok(ending.is_some());
        }
    }
    Ok(false)
}

/// Replaces `line` with the next line, and returns whether there was a line.
pub fn read_line(walk: &mut Walk, line: &mut Vec<u8>) -> Result<bool, Corruption> {
    let start = walk.at;
    line.clear();
    append_line(walk, line, MAX_HEADER + 1)?;
    if line.len() as u64 > MAX_HEADER {
        return Err(Corruption::at(start, "a line of over 256 MiB starts"));
    }
    Ok(!line.is_empty())
}

/// Passes over `count` lines, or over all lines if there are fewer.
pub fn skip_lines(walk: &mut Walk, count: u64) -> Result<(), Corruption> {
    let mut line = Vec::new();
    for _ in 0..count {
        if !read_line(walk, &mut line)? {
            break;
        }
    }
    Ok(())
}

/// The pattern of a whole number.
pub fn integer_pattern(digits: u64) -> Vec<u8> {
    [&[LEADING][..], &vec![DIGIT; digits as usize - 1]].concat()
}

/// The pattern of a number that fits a type.
pub fn number_pattern(element: Element) -> Vec<u8> {
    if element.is_float() {
        [&b"0."[..], &vec![DIGIT; 2 * element.bytes() as usize - 1]].concat()
    } else {
        integer_pattern([2, 4, 9, 18][element.bytes().ilog2() as usize])
    }
}

/// Turns random bytes into the digits that an endlessly repeated pattern asks for, from its byte `skipped` on.
pub fn spell(out: &mut [u8], pattern: &[u8], skipped: u64) {
    let phase = (skipped % pattern.len() as u64) as usize;
    let (first, rest) = out.split_at_mut((pattern.len() - phase).min(out.len()));
    spell_once(first, &pattern[phase..]);
    rest.chunks_mut(pattern.len()).for_each(|out| spell_once(out, pattern));
}

fn spell_once(out: &mut [u8], pattern: &[u8]) {
    for (byte, wanted) in out.iter_mut().zip(pattern) {
        let least = u8::from(*wanted == LEADING);
        let digit = b'0' + least + ((u16::from(*byte) * u16::from(10 - least)) >> 8) as u8;
        *byte = if *wanted >= DIGIT { digit } else { *wanted };
    }
}
