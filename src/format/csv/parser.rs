//! Splits text into lines and fields.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use serde::{Deserialize, Serialize};

use crate::format::Corruption;
use crate::format::layout::{Detail, Records};
use crate::format::source::{MAX_HEADER, Walk};
use crate::format::stored::FormatValue;

/// How a file's fields are written.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: u8,
    /// Whether quotes enclose fields. Otherwise a quote is an ordinary character.
    pub has_quoting: bool,
}

impl Dialect {
    /// Marks records as lines of this dialect.
    pub fn describe(self, records: Records) -> Records {
        records.with(Detail { has_lines: true, decoding: Some(FormatValue::new(self)), ..Detail::default() })
    }
}

/// Parses lines that may come in pieces.
pub struct Parser {
    reader: Reader,
    has_quoting: bool,
    text: Vec<u8>,
    ends: Vec<usize>,
    /// How much of `text` and of `ends` is filled.
    filled: (usize, usize),
}

impl Parser {
    pub fn new(Dialect { delimiter, has_quoting }: Dialect) -> Self {
        Self {
            reader: ReaderBuilder::new().delimiter(delimiter).quoting(has_quoting).build(),
            has_quoting,
            text: vec![0; 1024],
            ends: vec![0; 64],
            filled: (0, 0),
        }
    }

    /// Consumes bytes up to the end of a line. Empty input marks the end of the text. Returns the number of bytes
    /// consumed, and whether a line ended.
    fn push(&mut self, bytes: &[u8]) -> (usize, bool) {
        let mut taken = 0;
        loop {
            let (result, read, text, ends) = self.reader.read_record(
                &bytes[taken..],
                &mut self.text[self.filled.0..],
                &mut self.ends[self.filled.1..],
            );
            taken += read;
            self.filled = (self.filled.0 + text, self.filled.1 + ends);
            match result {
                ReadRecordResult::OutputFull => self.text.resize(2 * self.text.len(), 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                result => return (taken, result == ReadRecordResult::Record),
            }
            if taken == bytes.len() && taken > 0 {
                return (taken, false);
            }
        }
    }

    /// Reads a line. Returns `None` at the end of the file, and otherwise whether the line had a line ending.
    pub fn line(&mut self, walk: &mut Walk) -> Result<Option<bool>, Corruption> {
        let start = walk.at;
        let mut quotes = 0;
        self.filled = (0, 0);
        loop {
            let bytes = walk.peek()?;
            let is_end = bytes.is_empty();
            let (taken, has_line) = self.push(bytes);
            let ends_in_return = bytes[..taken].ends_with(b"\r");
            quotes += bytes[..taken].iter().filter(|byte| **byte == b'"').count();
            walk.advance(taken);
            if walk.at - start > MAX_HEADER {
                return Err(Corruption::at(start, "a line of over 256 MiB starts; a quote may never be closed"));
            }
            if has_line && ends_in_return && walk.peek()?.starts_with(b"\n") {
                self.push(b"\n");
                walk.advance(1);
            }
            if is_end && self.has_quoting && quotes % 2 == 1 {
                return Err(Corruption {
                    is_short: true,
                    ..Corruption::at(start, "a line starts whose quote is never closed")
                });
            }
            if has_line || is_end {
                return Ok(has_line.then_some(!is_end));
            }
        }
    }

    /// Parses the first line of a text that is all in memory, and returns the number of bytes consumed.
    pub fn whole_line(&mut self, text: &[u8]) -> usize {
        self.reader.reset();
        self.filled = (0, 0);
        let (taken, has_line) = self.push(text);
        if !has_line {
            self.push(&[]);
        }
        taken
    }

    /// How many fields the latest line has.
    pub fn count(&self) -> usize {
        self.filled.1
    }

    pub fn fields(&self) -> impl Iterator<Item = &[u8]> {
        let ends = &self.ends[..self.filled.1];
        [0].iter().chain(ends).zip(ends).map(|(start, end)| &self.text[*start..*end])
    }
}
