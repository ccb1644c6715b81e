//! Generates lines of JSON: a text of random words, or numbers of a fixed width.

use crate::base::random::Distribution;
use crate::format::layout::{Detail, Records};
use crate::format::lines::{number_pattern, spell};
use crate::format::window::{GeneratedFile, Window};
use crate::lang::spec::{Column, Content, Element, Sample};

const TEXT_START: &[u8] = b"{\"text\":\"";
const TEXT_END: &[u8] = b"\"}\n";
const TEXT_FRAMING: u64 = (TEXT_START.len() + TEXT_END.len()) as u64;
const LINE_END: &[u8] = b"}\n";

/// A key of every line's object, whose value is a number or a list of numbers.
struct Field {
    name: String,
    /// The text between the previous value and this field's first number.
    opening: Vec<u8>,
    /// The text after the last number.
    closing: &'static [u8],
    /// The pattern of a number and its comma.
    pattern: Vec<u8>,
    length: Distribution,
    element: Element,
}

impl Field {
    fn new(position: usize, name: String, element: Element, length: Distribution) -> Self {
        let is_list = length.fixed() != Some(1);
        let before = if position == 0 { "{" } else { "," };
        let bracket = if is_list { "[" } else { "" };
        Self {
            opening: format!("{before}{}:{bracket}", serde_json::json!(name)).into_bytes(),
            closing: if is_list { b"]" } else { b"" },
            pattern: [number_pattern(element), vec![b',']].concat(),
            name,
            length,
            element,
        }
    }

    fn count(&self, content: &Content, file: u64, row: u64) -> u64 {
        self.length.fixed().unwrap_or_else(|| self.length.draw(content.key("size", file).named(&self.name), row, 1))
    }

    /// The bytes of `count` numbers and of the commas between them.
    fn numbers_len(&self, count: u64) -> u64 {
        (count * self.pattern.len() as u64).saturating_sub(1)
    }
}

/// The fields of each line. A line of text has none.
fn fields(content: &Content) -> Vec<Field> {
    match &content.sample {
        Sample::Bytes(_) => Vec::new(),
        Sample::Array { shape, element } => {
            vec![Field::new(0, "data".into(), *element, Distribution::Fixed(shape.iter().product()))]
        }
        Sample::Columns(columns) => {
            let named = columns.iter().flat_map(|column| column.names().map(move |name| (name, column)));
            let field = |(position, (name, column)): (usize, (String, &Column))| {
                Field::new(position, name, column.element, column.length)
            };
            named.enumerate().map(field).collect()
        }
    }
}

pub fn lay_out(content: &Content, file: u64) -> Records {
    let fields = fields(content);
    let size = |row| {
        if fields.is_empty() {
            let payload = content.sample_bytes(file, row);
            return (payload.max(TEXT_FRAMING), payload);
        }
        fields.iter().fold((LINE_END.len() as u64, 0), |(span, payload), field| {
            let count = field.count(content, file, row);
            let framing = (field.opening.len() + field.closing.len()) as u64;
            (span + framing + field.numbers_len(count), payload + count * field.element.bytes())
        })
    };
    Records::generated(content, 0, size).with(Detail { has_lines: true, ..Detail::default() })
}

pub fn fill_window(generated: &GeneratedFile, window: &mut Window) {
    let GeneratedFile { content, file, generator, .. } = generated;
    let fields = generated.memo(|| fields(content));
    let range = window.range();
    // Each byte of the file is made from the random byte at its offset.
    window.seek(range.start);
    window.payload(generator, range.start, range.end - range.start);
    for (row, record) in generated.records.overlapping(range) {
        window.seek(record.start);
        if fields.is_empty() {
            window.bytes(TEXT_START);
            window.with(record.end - record.start - TEXT_FRAMING, |_, out| spell_words(out));
            window.bytes(TEXT_END);
            continue;
        }
        for field in fields {
            let len = field.numbers_len(field.count(content, *file, row));
            window.bytes(&field.opening);
            window.with(len, |skipped, out| spell(out, &field.pattern, skipped));
            window.bytes(field.closing);
        }
        window.bytes(LINE_END);
    }
}

/// Turns random bytes into letters and spaces.
fn spell_words(out: &mut [u8]) {
    for byte in out {
        let letter = *byte % 32;
        *byte = if letter < 26 { b'a' + letter } else { b' ' };
    }
}
