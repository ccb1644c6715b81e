//! CSV: a header line, then one sample a line.

mod parser;
mod template;

use super::about::{About, Column};
use super::interface::{FileFormat, Implementation, Index, RecordDecoder, RecordFormat};
use super::layout::{Detail, Layout, Listing, Records};
use super::source::{GZIP_MAGIC, Store, Walk};
use super::window::{GeneratedFile, Window};
use super::{Corruption, Decoded};
use crate::lang::spec::format_types::Csv;
use crate::lang::spec::{Compression, Container, Content, Described, Descriptor, DlioFiles, Element, OnDisk};
use parser::{Parser, delimiter};
use template::{spell, template};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

impl Described for Csv {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "csv",
        extension: "csv",
        known_extensions: &["csv", "tsv"],
        magic: None,
        companion_endings: &[],
        is_built_in: true,
        // The share was measured on generated text.
        container: Container::Text { gzip_share: 0.5 },
        on_disk: OnDisk::File,
        codecs: &[Compression::Gzip],
        dlio: Some(DlioFiles::ReadWhole),
        max_sample_bytes: Some(16 << 20),
        max_samples_per_file: None,
        refusal,
        has_31_bit_lengths: false,
        ties_payload_together: false,
        has_scattered_records: false,
        has_costly_layout: true,
        index_takes_a_pass: true,
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Records(&Csv);

fn refusal(content: &Content) -> Option<&'static str> {
    let is_uneven = content.blocks().iter().any(|column| column.coverage < 1.0 || column.length.fixed() != Some(1));
    is_uneven.then_some("a `csv` column has one value in every row: no `length` or `coverage`")
}

impl FileFormat for Csv {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        let object = store.main()?;
        let is_gzip = object.head(3)? == GZIP_MAGIC;
        let mut walk = Walk::new(&object, is_gzip, 1 << 16);
        if let Some(at) = walk.peek()?.iter().position(|byte| *byte == 0) {
            return Err(Corruption::at(
                at as u64,
                "it has a zero byte, so it is binary or UTF-16 rather than UTF-8 text",
            ));
        }
        if walk.peek()?.starts_with(BYTE_ORDER_MARK) {
            walk.advance(BYTE_ORDER_MARK.len());
        }
        // Excel names the delimiter in a first line such as `sep=;`.
        let named =
            if let [b's', b'e', b'p', b'=', named, b'\r' | b'\n', ..] = *walk.peek()? { Some(named) } else { None };
        let delimiter = named.unwrap_or(delimiter(walk.peek()?));
        let mut parser = Parser::new(delimiter);
        let mut listing = Listing::for_store(store);
        (0..=u8::from(named.is_some())).try_for_each(|_| parser.line(&mut walk).map(drop))?;
        let mut columns: Vec<Column> = parser.fields().map(column).collect();
        let mut start = walk.at;
        while let Some(is_ended) = parser.line(&mut walk)? {
            if parser.count() == 1 && columns.len() > 1 && parser.fields().all(|field| field.trim_ascii().is_empty()) {
                start = walk.at;
                continue;
            }
            // R leaves the column of row names out of the header.
            if parser.count() > columns.len() + 1 {
                let reason = format!(
                    "a line has {} fields, but the first line, the header, has {}",
                    parser.count(),
                    columns.len()
                );
                return Err(Corruption::at(start, reason));
            }
            if !is_ended && parser.count() < columns.len() {
                let reason = format!("its last line stops after {} of {} fields", parser.count(), columns.len());
                return Err(Corruption { is_short: true, ..Corruption::at(start, reason) });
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
}

impl RecordFormat for Csv {
    fn lay_out(&self, content: &Content, file: u64) -> Records {
        let (header, line) = template(content, file);
        let count = content.samples_per_file;
        let first = header.len() as u64;
        let span = line.len() as u64;
        let records = Records::regular(first + count * span, count, first, span, content.sample_bytes(file, 0));
        records.with(Detail { delimiter: Some(b','), ..Detail::default() })
    }

    fn fill_window(&self, generated: &GeneratedFile, window: &mut Window) {
        let (header, line) = generated.memo(|| template(&generated.content, generated.file));
        window.bytes(header);
        window.with(generated.records.len - header.len() as u64, |skipped, out| {
            generated.generator.fill(skipped, out);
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

fn decode(line: &[u8], records: &Records, is_full: bool, decoded: &mut Decoded) -> Result<(), Corruption> {
    thread_local! {
        /// Building a parser takes far longer than parsing a line.
        static PARSER: std::cell::RefCell<Option<(u8, Parser)>> = const { std::cell::RefCell::new(None) };
    }
    let delimiter = records.detail.as_ref().and_then(|detail| detail.delimiter).expect("an index gives it");
    PARSER.with_borrow_mut(|kept| {
        kept.take_if(|(known, _)| *known != delimiter);
        let (_, parser) = kept.get_or_insert_with(|| (delimiter, Parser::new(delimiter)));
        parser.whole_line(line);
        if is_full {
            for field in parser.fields() {
                std::hint::black_box(str::from_utf8(field).ok().and_then(|text| text.parse::<f64>().ok()));
            }
        }
        decoded.sample(parser.fields());
        Ok(())
    })
}
