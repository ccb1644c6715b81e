//! Finds and parses the lines of an existing file.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::format::about::{About, Column};
use crate::format::interface::Index;
use crate::format::layout::{Detail, Layout, Listing, Records};
use crate::format::lines::{BYTE_ORDER_MARK, read_line, skip_lines, start_text};
use crate::format::packing::Packing;
use crate::format::source::{Store, Walk};
use crate::format::{Corruption, Decoded};
use crate::lang::spec::Element;

/// The keys of a longer first line are not listed, since its parsed form could take gigabytes.
const MAX_DESCRIBED_LINE_BYTES: usize = 4 << 20;
const ONE_DOCUMENT: &str = "it is one JSON document, and not JSON Lines";

/// Whether the name ends in `.json`, which does not promise lines.
fn may_be_document(store: &dyn Store) -> bool {
    Packing::split_name(&store.name().to_ascii_lowercase()).0.ends_with(".json")
}

/// A line without white space around it. Files that were joined can have a byte order mark on any line.
fn trimmed(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii()
}

fn has_ending(line: &[u8]) -> bool {
    matches!(line.last(), Some(b'\n' | b'\r'))
}

/// Checks a value's syntax. Python writes and reads `NaN` and `Infinity`, although JSON has no such numbers.
pub fn check_syntax(value: &[u8]) -> Result<(), serde_json::Error> {
    serde_json::from_slice::<IgnoredAny>(value).map(drop).or_else(|_| {
        let text = String::from_utf8_lossy(value);
        // An empty list of the same length is valid in the same places, and keeps the columns of errors right.
        let text = text.replace("NaN", "[ ]").replace("-Infinity", "[       ]").replace("Infinity", "[      ]");
        serde_json::from_str::<IgnoredAny>(&text).map(drop)
    })
}

fn invalid(error: &serde_json::Error) -> Corruption {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    Corruption::new(format!("a line is not JSON: {cause}, at its byte {}", error.column()))
}

/// Checks one line during the scan, where parsing every line in full would take too long.
fn check_line(line: &[u8], is_first: bool, may_be_document: bool) -> Result<(), Corruption> {
    let value = trimmed(line);
    let looks_whole = matches!(value, [b'{', .., b'}'] | [b'[', .., b']']);
    if looks_whole && !is_first && has_ending(line) {
        return Ok(());
    }
    check_syntax(value).map_err(|error| match error.is_eof() {
        true if !has_ending(line) => Corruption { is_short: true, ..Corruption::new("its last line is cut short") },
        true if is_first && (may_be_document || value == b"[") => Corruption::foreign(ONE_DOCUMENT),
        true => Corruption::new("a JSON value does not end on its line, as each value in JSON Lines must"),
        false => invalid(&error),
    })
}

/// Whether a `.json` file whose only line this is must be a document. Spark writes such files with a single record,
/// but it writes an object and ends the line.
fn is_document(only_line: &[u8]) -> bool {
    !has_ending(only_line) || !trimmed(only_line).starts_with(b"{")
}

pub fn index(store: &dyn Store) -> Result<Index, Corruption> {
    let object = store.main()?;
    let packing = Packing::of(&object)?;
    let may_be_document = may_be_document(store);
    let mut walk = Walk::new(&object, packing, 1 << 16);
    start_text(&mut walk)?;
    let options = store.options();
    skip_lines(&mut walk, options.skip_lines.unwrap_or(0) + u64::from(options.header == Some(true)))?;
    let mut listing = Listing::for_store(store);
    let mut about = About { compression: packing.map(|packing| packing.name().into()), ..About::default() };
    let mut could_be_document = false;
    let mut line = Vec::new();
    while read_line(&mut walk, &mut line)? {
        if trimmed(&line).is_empty() {
            continue;
        }
        let start = walk.at - line.len() as u64;
        let is_first = listing.count() == 0;
        check_line(&line, is_first, may_be_document).map_err(|corruption| corruption.within(start))?;
        if is_first {
            could_be_document = (may_be_document && is_document(&line)) || trimmed(&line).starts_with(b"[{");
            about.columns = columns(trimmed(&line));
        }
        listing.push(start, walk.at, line.len() as u64);
    }
    if listing.count() == 1 && could_be_document {
        return Err(Corruption::foreign(ONE_DOCUMENT));
    }
    if listing.count() == 1 && may_be_document {
        about.notes.push("a `.json` file has only one line, which is taken for one sample".into());
    }
    let records = listing.finish(walk.at).with(Detail { has_lines: true, ..Detail::default() });
    Ok(Index { layout: Layout::maybe_packed(records, packing, object.size()), about })
}

/// Whether the first lines are JSON objects. In a `.json` file they may be lists too.
pub fn recognises(store: &dyn Store) -> Result<bool, Corruption> {
    let object = store.main()?;
    let is_named_json = may_be_document(store);
    let opens_record = |value: &[u8]| value.starts_with(b"{") || (is_named_json && value.starts_with(b"["));
    let mut walk = Walk::new(&object, Packing::of(&object)?, 4096);
    let mut look = || {
        start_text(&mut walk)?;
        if !opens_record(trimmed(walk.peek()?)) {
            return Ok(false);
        }
        let mut line = Vec::new();
        let mut is_record_alone = None;
        while read_line(&mut walk, &mut line)? {
            match trimmed(&line) {
                [] => {}
                value if is_record_alone.is_some() => return Ok(opens_record(value)),
                value if check_syntax(value).is_err() => return Ok(false),
                _ => is_record_alone = Some(is_named_json && !is_document(&line)),
            }
        }
        Ok::<_, Corruption>(is_record_alone == Some(true))
    };
    Ok(look().unwrap_or(false))
}

/// Describes the keys of a line's object.
fn columns(value: &[u8]) -> Vec<Column> {
    if value.len() > MAX_DESCRIBED_LINE_BYTES {
        return Vec::new();
    }
    let Ok(Value::Object(object)) = serde_json::from_slice(value) else { return Vec::new() };
    let column = |(name, value): (String, Value)| {
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) if number.is_f64() => "float",
            Value::Number(_) => "integer",
            Value::String(_) => "text",
            Value::Array(_) => "list",
            Value::Object(_) => "object",
        };
        Column { name, kind: kind.into(), element: Element::Uint8, length: 1.0, coverage: 1.0 }
    };
    object.into_iter().map(column).collect()
}

pub fn decode(line: &[u8], _: &Records, is_full: bool, decoded: &mut Decoded) -> Result<(), Corruption> {
    let value = trimmed(line);
    let text = str::from_utf8(value).map_err(|error| Corruption::new(format!("a line is not UTF-8 ({error})")))?;
    // Python also takes what a `Value` cannot hold, such as half a surrogate pair. Then the syntax alone decides.
    let is_parsed = is_full && std::hint::black_box(serde_json::from_str::<Value>(text)).is_ok();
    if !is_parsed {
        check_syntax(value).map_err(|error| invalid(&error))?;
    }
    decoded.sample([value]);
    Ok(())
}
