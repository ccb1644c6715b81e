//! Reads the first lines of a file, and finds the delimiter that makes a table of them.

use super::parser::{Dialect, Parser};
use crate::format::Corruption;
use crate::format::lines::append_line;
use crate::format::source::Walk;

const MAX_HEAD_LINES: usize = 200;
/// The head ends at this size once it has `MIN_HEAD_LINES`, and at `MAX_HEAD_BYTES` in any case.
const USUAL_HEAD_BYTES: usize = 256 << 10;
const MIN_HEAD_LINES: usize = 3;
const MAX_HEAD_BYTES: usize = 40 << 20;
const MAX_KEPT_FIELDS: usize = 256;
/// If several delimiters fit equally well, the last of them wins. A comma comes first since it also occurs in numbers.
const DELIMITERS: [u8; 4] = *b",|;\t";

/// The first lines of a file, from some offset on.
pub struct Head {
    pub start: u64,
    pub text: Vec<u8>,
    is_whole_file: bool,
}

/// A parsed line of the head.
pub struct Row {
    pub start: u64,
    /// How many fields the line has, and how many are left without the empty fields at its end.
    pub count: usize,
    pub filled: usize,
    /// The first fields, without white space around them.
    pub fields: Vec<String>,
}

impl Head {
    pub fn read(walk: &mut Walk) -> Result<Self, Corruption> {
        let start = walk.at;
        let mut text = Vec::new();
        let mut lines = 0;
        while lines < MAX_HEAD_LINES && (text.len() < USUAL_HEAD_BYTES || lines < MIN_HEAD_LINES) {
            let line_start = text.len();
            if !append_line(walk, &mut text, MAX_HEAD_BYTES.saturating_sub(line_start) as u64)? {
                break;
            }
            lines += usize::from(!is_comment_or_blank(&text[line_start..]));
        }
        Ok(Self { start, text, is_whole_file: walk.peek()?.is_empty() })
    }

    /// Each line with its ending. A CRLF gives a line and an empty line.
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        self.text.split_inclusive(|byte| matches!(byte, b'\n' | b'\r'))
    }

    /// Parses the lines that are not blank, from the byte `skipped` of the head on.
    pub fn rows(&self, skipped: usize, dialect: Dialect) -> Vec<Row> {
        let mut parser = Parser::new(dialect);
        let mut rows = Vec::new();
        let mut at = skipped;
        while at < self.text.len() && rows.len() < MAX_HEAD_LINES {
            let start = self.start + at as u64;
            let len = parser.whole_line(&self.text[at..]);
            let is_blank = self.text[at..at + len].iter().all(|byte| b" \r\n".contains(byte));
            at += len;
            let trimmed = || parser.fields().map(<[u8]>::trim_ascii);
            let filled = (1..).zip(trimmed()).filter(|(_, field)| !field.is_empty()).last().map_or(0, |last| last.0);
            if parser.count() > 0 && !is_blank {
                let fields = trimmed().take(MAX_KEPT_FIELDS).map(|field| String::from_utf8_lossy(field).into());
                rows.push(Row { start, count: parser.count(), filled, fields: fields.collect() });
            }
        }
        // The end of the head may cut a quoted field.
        if !self.is_whole_file && rows.len() > MIN_HEAD_LINES {
            rows.pop();
        }
        rows
    }

    /// The delimiter that gives the most lines the same number of fields. If no delimiter makes a table, it is the one
    /// that splits the first line most often.
    pub fn delimiter(&self, skipped: usize, is_named_tsv: bool) -> u8 {
        let usual = if is_named_tsv { b'\t' } else { b',' };
        let present = DELIMITERS.into_iter().filter(|delimiter| self.text[skipped..].contains(delimiter));
        let dialects = present.flat_map(|delimiter| {
            let quotings: &[bool] = if delimiter == b'\t' { &[true, false] } else { &[true] };
            quotings.iter().map(move |has_quoting| Dialect { delimiter, has_quoting: *has_quoting })
        });
        let scores = dialects.filter_map(|dialect| {
            let rows = self.rows(skipped, dialect);
            let fitting = width(&rows).map_or(0, |width| rows.iter().filter(|row| row.count == width).count());
            let first_count = rows.first()?.count;
            let is_regular = fitting == rows.len();
            let is_candidate =
                if is_named_tsv { dialect.delimiter == usual || is_regular } else { fitting > 0 || first_count > 1 };
            let is_named = is_named_tsv && dialect.delimiter == usual;
            let share = 1000 * fitting / rows.len();
            is_candidate.then_some(((is_named, share, if fitting == 0 { first_count } else { 0 }), dialect.delimiter))
        });
        scores.max_by_key(|(score, _)| *score).map_or(usual, |(_, delimiter)| delimiter)
    }
}

pub fn is_comment_or_blank(line: &[u8]) -> bool {
    line.starts_with(b"#") || line.starts_with(b"\"# ") || line.iter().all(|byte| b" \r\n".contains(byte))
}

/// The number of fields of the table that the rows hold: the commonest count above 1. It is `None` unless at least half
/// of the rows have that count, from the first such row on.
pub fn width(rows: &[Row]) -> Option<usize> {
    let occurrences = |count: usize| rows.iter().filter(|row| row.count == count).count();
    let width = rows
        .iter()
        .map(|row| row.count)
        .filter(|count| *count > 1)
        .max_by_key(|count| (occurrences(*count), *count))?;
    let table = rows.iter().skip_while(|row| row.count != width).count();
    (2 * occurrences(width) >= table && (occurrences(width) > 1 || rows.len() <= 2)).then_some(width)
}
