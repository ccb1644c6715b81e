//! CSV: a header line, then one sample a line.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::about::{About, Column};
use super::canvas::{Canvas, Draft};
use super::interface::{FileFormat, Index, RecordDecoder};
use super::layout::{Detail, Layout, Listing, Records};
use super::source::{GZIP_MAGIC, Store, Walk};
use super::{Damage, Decoded};
use crate::spec::{Content, Element, Sample};

/// What gzip leaves of generated text, as measured.
pub const GZIP_SHARE: f64 = 0.5;
const LONGEST_LINE: u64 = 256 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// In the pattern of a generated line: any digit, and any but zero.
const DIGIT: u8 = b'd';
const LEADING: u8 = b'n';

pub struct Csv;

/// Parses lines that may come in pieces.
struct Parser {
    reader: Reader,
    text: Vec<u8>,
    ends: Vec<usize>,
    /// How much of each is filled.
    filled: (usize, usize),
}

impl Parser {
    fn new(delimiter: u8) -> Self {
        Self {
            reader: ReaderBuilder::new().delimiter(delimiter).build(),
            text: vec![0; 1024],
            ends: vec![0; 64],
            filled: (0, 0),
        }
    }

    /// Takes bytes up to the end of a line; none mean the end of the text. Says how many, and if a line ended.
    fn push(&mut self, bytes: &[u8]) -> (usize, bool) {
        let mut taken = 0;
        loop {
            let (result, read, text, ends) = self.reader.read_record(
                &bytes[taken..],
                &mut self.text[self.filled.0..],
                &mut self.ends[self.filled.1..],
            );
            (taken, self.filled) = (taken + read, (self.filled.0 + text, self.filled.1 + ends));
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

    /// Reads a line with its ending. `None` at the end of the file; otherwise whether it had one.
    fn line(&mut self, walk: &mut Walk) -> Result<Option<bool>, Damage> {
        let (start, mut quotes) = (walk.at, 0);
        self.filled = (0, 0);
        loop {
            let bytes = walk.peek()?;
            let (is_end, (taken, has_line)) = (bytes.is_empty(), self.push(bytes));
            let ends_in_return = bytes[..taken].ends_with(b"\r");
            quotes += bytes[..taken].iter().filter(|byte| **byte == b'"').count();
            walk.advance(taken);
            if walk.at - start > LONGEST_LINE {
                return Err(Damage::at(start, "a line of over 256 MiB starts; a quote may never be closed"));
            }
            if has_line && ends_in_return && walk.peek()?.starts_with(b"\n") {
                self.push(b"\n");
                walk.advance(1);
            }
            if is_end && quotes % 2 == 1 {
                return Err(Damage {
                    is_short: true,
                    ..Damage::at(start, "a line starts whose quote is never closed")
                });
            }
            if has_line || is_end {
                return Ok(has_line.then_some(!is_end));
            }
        }
    }

    fn fields(&self) -> impl Iterator<Item = &[u8]> {
        let ends = &self.ends[..self.filled.1];
        [0].iter().chain(ends).zip(ends).map(|(start, end)| &self.text[*start..*end])
    }
}

/// The delimiter that splits the header into the most fields.
fn delimiter(head: &[u8]) -> u8 {
    let fields = |delimiter: &u8| {
        let mut parser = Parser::new(*delimiter);
        parser.push(head);
        parser.filled.1
    };
    b"|\t;,".iter().copied().max_by_key(fields).unwrap_or(b',')
}

impl FileFormat for Csv {
    fn index(&self, store: &dyn Store) -> Result<Index, Damage> {
        let object = store.main()?;
        let is_gzip = object.head(3)? == GZIP_MAGIC;
        let mut walk = Walk::new(&object, is_gzip, 1 << 16);
        if let Some(at) = walk.peek()?.iter().position(|byte| *byte == 0) {
            return Err(Damage::at(at as u64, "it has a zero byte, so it is binary or UTF-16 rather than UTF-8 text"));
        }
        if walk.peek()?.starts_with(BYTE_ORDER_MARK) {
            walk.advance(BYTE_ORDER_MARK.len());
        }
        // Excel's way to name the delimiter.
        let named =
            if let [b's', b'e', b'p', b'=', named, b'\r' | b'\n', ..] = *walk.peek()? { Some(named) } else { None };
        let delimiter = named.unwrap_or(delimiter(walk.peek()?));
        let (mut parser, mut listing) = (Parser::new(delimiter), Listing::default());
        (0..=u8::from(named.is_some())).try_for_each(|_| parser.line(&mut walk).map(drop))?;
        let mut columns: Vec<Column> = parser.fields().map(column).collect();
        let mut start = walk.at;
        while let Some(is_ended) = parser.line(&mut walk)? {
            if parser.filled.1 == 1 && columns.len() > 1 && parser.fields().all(|field| field.trim_ascii().is_empty()) {
                start = walk.at;
                continue;
            }
            // R leaves the column of row names out of the header.
            if parser.filled.1 > columns.len() + 1 {
                let reason = format!(
                    "a line has {} fields, but the first line, the header, has {}",
                    parser.filled.1,
                    columns.len()
                );
                return Err(Damage::at(start, reason));
            }
            if !is_ended && parser.filled.1 < columns.len() {
                let reason = format!("its last line stops after {} of {} fields", parser.filled.1, columns.len());
                return Err(Damage { is_short: true, ..Damage::at(start, reason) });
            }
            if listing.count() == 0 {
                columns.iter_mut().zip(parser.fields()).for_each(|(column, value)| guess_type(column, value));
            }
            listing.push(start, walk.at, walk.at - start);
            start = walk.at;
        }
        let records = listing.finish(walk.at).with(Detail { delimiter: Some(delimiter), ..Detail::default() });
        let notes = (delimiter != b',').then(|| format!("fields are separated by {:?}", char::from(delimiter)));
        let about = About {
            columns,
            compression: is_gzip.then(|| "gzip".into()),
            notes: notes.into_iter().collect(),
            ..About::default()
        };
        Ok(Index { layout: Layout::maybe_gzip(records, is_gzip, object.size()), about })
    }

    fn design(&self, content: &Content, file: u64) -> Layout {
        let ((header, line), count) = (template(content, file), content.samples_per_file);
        let (first, span) = (header.len() as u64, line.len() as u64);
        let records = Records::regular(first + count * span, count, first, span, content.sample_bytes(file, 0));
        records.with(Detail { delimiter: Some(b','), ..Detail::default() }).into()
    }

    fn paint(&self, draft: &Draft, canvas: &mut Canvas) {
        let (header, line) = draft.memo(|| template(&draft.content, draft.file));
        canvas.bytes(header);
        canvas.with(draft.records.len - header.len() as u64, |skipped, out| {
            draft.filler.fill(skipped, out);
            let (first, rest) = out.split_at_mut((line.len() - (skipped % line.len() as u64) as usize).min(out.len()));
            spell(first, &line[(skipped % line.len() as u64) as usize..]);
            rest.chunks_mut(line.len()).for_each(|out| spell(out, line));
        });
    }

    fn record_decoder(&self) -> Option<RecordDecoder> {
        Some(decode)
    }
}

fn column(name: &[u8]) -> Column {
    Column {
        name: String::from_utf8_lossy(name).into(),
        kind: "text".into(),
        element: Element::Uint8,
        length: 1.0,
        coverage: 1.0,
    }
}

fn guess_type(column: &mut Column, value: &[u8]) {
    let value = String::from_utf8_lossy(value);
    if value.parse::<f64>().is_ok() {
        column.kind = if value.parse::<i64>().is_ok() { "integer" } else { "float" }.into();
    }
}

/// Turns random bytes into the digits that a pattern asks for.
fn spell(out: &mut [u8], pattern: &[u8]) {
    for (byte, wanted) in out.iter_mut().zip(pattern) {
        let least = u8::from(*wanted == LEADING);
        let digit = b'0' + least + ((u16::from(*byte) * u16::from(10 - least)) >> 8) as u8;
        *byte = if *wanted >= DIGIT { digit } else { *wanted };
    }
}

/// The header line, and the pattern of every other. Numbers have a fixed width, so all lines have one length.
fn template(content: &Content, file: u64) -> (Vec<u8>, Vec<u8>) {
    let number = |digits: u64| [&[LEADING][..], &vec![DIGIT; digits as usize - 1]].concat();
    let typed = |element: Element| match element {
        _ if element.is_float() => [&b"0."[..], &vec![DIGIT; 2 * element.bytes() as usize - 1]].concat(),
        _ => number([2, 4, 9, 18][element.bytes().ilog2() as usize]),
    };
    let numbered = |fields: Vec<Vec<u8>>| (0..).map(|nth| format!("c{nth}")).zip(fields).collect();
    let fields: Vec<(String, Vec<u8>)> = match &content.sample {
        Sample::Columns(columns) => {
            columns.iter().flat_map(|column| column.names().map(|name| (name, typed(column.element)))).collect()
        }
        Sample::Array { shape, element } => numbered(vec![typed(*element); shape.iter().product::<u64>() as usize]),
        // Each field takes eight bytes with its comma, and the last also what is left over.
        Sample::Bytes(_) => {
            let size = content.sample_bytes(file, 0).max(2);
            let others = (size / 8).max(1) - 1;
            numbered((0..others).map(|_| number(7)).chain([number(size - 8 * others - 1)]).collect())
        }
    };
    let (names, patterns): (Vec<String>, Vec<Vec<u8>>) = fields.into_iter().unzip();
    ((names.join(",") + "\n").into_bytes(), [patterns.join(&b','), vec![b'\n']].concat())
}

fn decode(line: &[u8], records: &Records, is_full: bool, decoded: &mut Decoded) -> Result<(), Damage> {
    thread_local! {
        /// Building a parser takes far longer than parsing a line.
        static PARSER: std::cell::RefCell<Option<(u8, Parser)>> = const { std::cell::RefCell::new(None) };
    }
    let delimiter = records.detail.as_ref().and_then(|detail| detail.delimiter).expect("an index gives it");
    PARSER.with_borrow_mut(|kept| {
        kept.take_if(|(known, _)| *known != delimiter);
        let (_, parser) = kept.get_or_insert_with(|| (delimiter, Parser::new(delimiter)));
        parser.reader.reset();
        parser.filled = (0, 0);
        if !parser.push(line).1 {
            parser.push(&[]);
        }
        for field in parser.fields().filter(|_| is_full) {
            std::hint::black_box(str::from_utf8(field).ok().and_then(|text| text.parse::<f64>().ok()));
        }
        decoded.sample(parser.fields());
        Ok(())
    })
}
