//! Byte offsets, and the protocol's lines and UTF-16 columns.

use gen_lsp_types::{Position, Range, TextEdit};

use crate::base::diagnostic::Span;

pub struct Lines<'a> {
    text: &'a str,
    starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        let ends = text
            .bytes()
            .enumerate()
            .filter(|(at, byte)| *byte == b'\n' || (*byte == b'\r' && !text[at + 1..].starts_with('\n')));
        Self { text, starts: [0].into_iter().chain(ends.map(|(at, _)| at + 1)).collect() }
    }

    pub fn position(&self, offset: usize) -> Position {
        let line = self.starts.partition_point(|start| *start <= offset) - 1;
        let character = self.text[self.starts[line]..offset].encode_utf16().count();
        Position::new(line as u32, character as u32)
    }

    pub fn range(&self, start: usize, end: usize) -> Range {
        Range { start: self.position(start), end: self.position(end) }
    }

    pub fn of(&self, span: &Span) -> Range {
        self.range(span.start, span.end)
    }

    pub fn edit(&self, start: usize, end: usize, text: impl Into<String>) -> TextEdit {
        TextEdit { range: self.range(start, end), new_text: text.into() }
    }

    /// Converts a position to a byte offset. A position past the end of its line, or of the text, means that end.
    pub fn offset(&self, position: Position) -> usize {
        let Some(&start) = self.starts.get(position.line as usize) else { return self.text.len() };
        let mut units = 0;
        let is_past = |char: char| {
            units += char.len_utf16();
            units > position.character as usize || matches!(char, '\r' | '\n')
        };
        self.text[start..].find(is_past).map_or(self.text.len(), |at| start + at)
    }

    /// The text after edits that are in order and do not overlap.
    pub fn apply(&self, edits: &[TextEdit]) -> String {
        let mut text = String::new();
        let mut done = 0;
        for edit in edits {
            let start = self.offset(edit.range.start).max(done);
            text += &self.text[done..start];
            text += &edit.new_text;
            done = self.offset(edit.range.end).max(start);
        }
        text + &self.text[done..]
    }
}
