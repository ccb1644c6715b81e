//! Decides what a quote means in a file with tabs. TSV has no quoting, but pandas and Python's `csv` module quote
//! fields in it as they do in CSV.

use crate::format::Corruption;
use crate::format::source::Walk;

#[derive(Clone, Copy, PartialEq)]
enum State {
    LineStart,
    FieldStart,
    Bare,
    Quoted,
    /// A quote inside a quoted field, which ends the field unless another quote follows.
    AfterQuote,
    Comment,
}

/// Counts the tabs of each line, whatever its quotes.
#[derive(Default)]
struct TabCounts {
    current: u64,
    first: Option<u64>,
    are_unequal: bool,
}

impl TabCounts {
    fn end_line(&mut self) {
        let tabs = std::mem::take(&mut self.current);
        self.are_unequal |= *self.first.get_or_insert(tabs) != tabs;
    }
}

/// Whether the rest of the file is plainly quoted: each quote opens a field, closes a field, or is doubled inside one.
pub fn is_plainly_quoted(walk: &mut Walk) -> Result<bool, Corruption> {
    let mut state = State::LineStart;
    let mut tabs = TabCounts::default();
    let mut is_line_empty = true;
    let mut has_quoted_separator = false;
    while let bytes @ [_, ..] = walk.peek()? {
        for byte in bytes {
            let is_ending = matches!(byte, b'\n' | b'\r');
            has_quoted_separator |= state == State::Quoted && (is_ending || *byte == b'\t');
            tabs.current += u64::from(*byte == b'\t');
            if is_ending && !is_line_empty && (state != State::Comment || tabs.current > 0) {
                tabs.end_line();
            }
            is_line_empty = is_ending;
            state = match (state, byte) {
                (State::Quoted, b'"') => State::AfterQuote,
                (State::Quoted, _) => State::Quoted,
                (_, b'\n' | b'\r') => State::LineStart,
                (_, b'\t') => State::FieldStart,
                (State::LineStart, b'#') | (State::Comment, _) => State::Comment,
                (State::LineStart | State::FieldStart | State::AfterQuote, b'"') => State::Quoted,
                (State::Bare, b'"') | (State::AfterQuote, _) => return Ok(false),
                (State::LineStart | State::FieldStart | State::Bare, _) => State::Bare,
            };
        }
        let len = bytes.len();
        walk.advance(len);
    }
    if !is_line_empty {
        tabs.end_line();
    }
    // If each line is a full row as it stands, quotes that would join fields or lines match only by chance.
    let are_lines_rows = !tabs.are_unequal && tabs.first > Some(0);
    Ok(state != State::Quoted && !(has_quoted_separator && are_lines_rows))
}
