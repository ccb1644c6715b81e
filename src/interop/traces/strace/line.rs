//! Splits a line of strace's output into its prefix, call, arguments and result.

use crate::base::units::Nanos;

const SECOND: u64 = 1_000_000_000;

/// The time at the start of a line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stamp {
    /// `-ttt`.
    SinceEpoch(Nanos),
    /// `-tt`.
    TimeOfDay(Nanos),
    /// `-r`.
    SinceLastLine(Nanos),
    /// There is no time, or only the whole seconds of `-t`.
    Missing,
}

/// A line, split after its prefix.
#[derive(Debug, PartialEq)]
pub struct Line<'a> {
    pub tid: Option<u32>,
    /// Whether the line starts with a bare id, as every line does that `strace -f -o` writes.
    pub has_id_column: bool,
    pub stamp: Stamp,
    pub body: Body<'a>,
}

/// What follows a line's prefix.
#[derive(Debug, PartialEq)]
pub enum Body<'a> {
    Call(&'a str),
    /// The start of a call that another thread's line interrupted.
    Unfinished(&'a str),
    /// The rest of such a call.
    Resumed(&'a str),
    Exit,
    /// A signal, or a remark of strace's.
    Remark,
}

/// A whole call.
#[derive(Debug, PartialEq)]
pub struct Syscall<'a> {
    pub name: &'a str,
    pub arguments: Vec<&'a str>,
    /// The result, with the name of a descriptor or an error.
    pub result: &'a str,
    pub duration: Option<Nanos>,
}

/// Parses `12.5` as 12.5 seconds.
fn seconds(text: &str) -> Option<Nanos> {
    let (whole, fraction) = text.split_once('.')?;
    let scale = 10u64.pow(9u32.checked_sub(u32::try_from(fraction.len()).ok()?)?);
    whole.parse::<u64>().ok()?.checked_mul(SECOND)?.checked_add(fraction.parse::<u64>().ok()? * scale).map(Nanos)
}

fn stamp(word: &str) -> Option<Stamp> {
    /// A gap between two lines is shorter than this, and a date is later.
    const MIN_DATE: Nanos = Nanos(100_000_000 * SECOND);
    let Some((hours, rest)) = word.split_once(':') else {
        let time = seconds(word)?;
        return Some(if time < MIN_DATE { Stamp::SinceLastLine(time) } else { Stamp::SinceEpoch(time) });
    };
    let (minutes, rest) = rest.split_once(':')?;
    let minutes = u64::from(hours.parse::<u8>().ok()?) * 60 + u64::from(minutes.parse::<u8>().ok()?);
    if rest.parse::<u8>().is_ok() {
        return Some(Stamp::Missing);
    }
    Some(Stamp::TimeOfDay(seconds(rest)?.saturating_add(Nanos(minutes * 60 * SECOND))))
}

/// Splits `123`, or `123<python>` as `-Y` prints it, from the text after it.
fn leading_id(text: &str) -> Option<(u32, &str)> {
    let (digits, rest) = text.split_at(text.find(|char: char| !char.is_ascii_digit())?);
    let rest = if rest.starts_with('<') { rest.split_once('>')?.1 } else { rest };
    Some((digits.parse().ok()?, rest))
}

fn is_call(text: &str) -> bool {
    let is_name_byte = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"_?".contains(&byte);
    text.split_once('(').is_some_and(|(name, _)| !name.is_empty() && name.bytes().all(is_name_byte))
}

impl<'a> Line<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut line = Line { tid: None, has_id_column: false, stamp: Stamp::Missing, body: Body::Remark };
        let mut rest = text;
        if let Some(bracketed) = text.strip_prefix("[pid ") {
            let (tid, after) = leading_id(bracketed.trim_start())?;
            line.tid = Some(tid);
            rest = after.strip_prefix(']')?.trim_start();
        } else if let Some((tid, after)) = leading_id(text).filter(|(_, after)| after.starts_with([' ', '\t'])) {
            line.tid = Some(tid);
            line.has_id_column = true;
            rest = after.trim_start();
        }
        if rest.starts_with(|char: char| char.is_ascii_digit()) {
            let (word, after) = rest.split_once([' ', '\t'])?;
            line.stamp = stamp(word)?;
            rest = after.trim_start();
        }
        // `-r` beside `-t` adds a time in parentheses, and `-n` and `-i` add numbers in brackets.
        if let Some(relative) = rest.strip_prefix("(+") {
            let (gap, after) = relative.split_once(") ")?;
            if line.stamp == Stamp::Missing {
                line.stamp = Stamp::SinceLastLine(seconds(gap.trim_start())?);
            }
            rest = after;
        }
        while rest.starts_with('[') && !rest.starts_with("[ Process ") {
            rest = rest.split_once("] ")?.1;
        }
        line.body = if rest.starts_with("+++ exited") || rest.starts_with("+++ killed") {
            Body::Exit
        } else if ["--- ", "+++ ", "strace: ", "[ Process ", "> "].iter().any(|mark| rest.starts_with(mark)) {
            Body::Remark
        } else if let Some(resumed) = rest.strip_prefix("<... ") {
            Body::Resumed(resumed.split_once(" resumed>")?.1)
        } else if !is_call(rest) {
            return None;
        } else if let Some(start) = rest.strip_suffix("<unfinished ...>") {
            Body::Unfinished(start)
        } else if rest.ends_with(" ...>") {
            // strace has detached, or an `exec` has changed the thread's id.
            Body::Remark
        } else {
            Body::Call(rest)
        };
        Some(line)
    }
}

/// The index of the first `end` at or after `from` that no backslash escapes.
fn unescaped(bytes: &[u8], mut from: usize, end: u8) -> Option<usize> {
    loop {
        from += memchr::memchr2(end, b'\\', bytes.get(from..)?)?;
        if bytes[from] == end {
            return Some(from);
        }
        from += 2;
    }
}

/// Splits the items of a list, up to the bracket that closes it. It also returns the text after that bracket.
pub fn items(text: &str) -> Option<(Vec<&str>, &str)> {
    let bytes = text.as_bytes();
    let mut items = Vec::new();
    let mut start = 0;
    let mut depth = 0usize;
    let mut index = 0;
    loop {
        match *bytes.get(index)? {
            b'"' => index = unescaped(bytes, index + 1, b'"')?,
            // A path beside a descriptor has its angle brackets escaped, but no other bracket and no comma.
            b'<' if matches!(bytes.get(index + 1), Some(b'/' | b'\\')) => index = unescaped(bytes, index + 1, b'>')?,
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' if depth > 0 => depth -= 1,
            byte @ (b')' | b']' | b'}' | b',') if depth == 0 => {
                items.push(text[start..index].trim());
                start = index + 1;
                if byte != b',' {
                    return Some((items, &text[start..]));
                }
            }
            _ => {}
        }
        index += 1;
    }
}

impl<'a> Syscall<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (name, rest) = text.split_once('(')?;
        let (arguments, rest) = items(rest)?;
        let result = rest.trim_start().strip_prefix("= ")?;
        let timed = result.strip_suffix('>').and_then(|result| result.rsplit_once(" <"));
        let (result, duration) = timed.map_or((result, None), |(result, time)| (result, seconds(time)));
        let first_word = result.split([' ', '<']).next()?;
        let is_whole = !result.contains(" <") && result.matches('<').count() <= result.matches('>').count();
        (is_whole && (first_word == "?" || unsigned(first_word.trim_start_matches('-')).is_some())).then_some(Self {
            name,
            arguments,
            result,
            duration,
        })
    }
}

/// The decimal or hexadecimal number that `text` starts with.
pub fn unsigned(text: &str) -> Option<u64> {
    let digits = text.split(|char: char| !char.is_ascii_alphanumeric()).next()?;
    match digits.strip_prefix("0x") {
        Some(hexadecimal) => u64::from_str_radix(hexadecimal, 16).ok(),
        None => digits.parse().ok(),
    }
}

/// Undoes the escapes of C.
pub fn unescape(text: &str) -> String {
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text.as_bytes();
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        let (b'\\', Some((&escape, after))) = (byte, rest.split_first()) else {
            bytes.push(byte);
            continue;
        };
        let (digits, radix, max_digits) = if escape == b'x' { (after, 16, 2) } else { (rest, 8, 3) };
        let values = digits.iter().take(max_digits).map_while(|&digit| char::from(digit).to_digit(radix));
        let (count, value) = values.fold((0, 0), |(count, value), digit| (count + 1, value * radix + digit));
        rest = if count > 0 { &digits[count..] } else { after };
        bytes.push(match escape {
            _ if count > 0 => value as u8,
            b'n' => b'\n',
            b't' => b'\t',
            b'r' => b'\r',
            b'f' => 0x0c,
            b'v' => 0x0b,
            other => other,
        });
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
