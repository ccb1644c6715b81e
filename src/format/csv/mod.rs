//! CSV and TSV: one sample a line, as a rule below a header.

mod head;
mod header;
mod parser;
mod quoting;
mod scan;
mod start;
mod template;

use super::interface::{FileFormat, Implementation, Index, RecordDecoder, RecordFormat};
use super::layout::Records;
use super::lines::spell;
use super::source::Store;
use super::window::{GeneratedFile, Window};
use super::{Corruption, Decoded};
use crate::lang::spec::format_types::Csv;
use crate::lang::spec::{Compression, Container, Content, Described, Descriptor, DlioFiles, OnDisk};
use parser::{Dialect, Parser};
use template::template;

impl Described for Csv {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "csv",
        extension: "csv",
        known_extensions: &["csv", "tsv"],
        magic: None,
        companion_endings: &[],
        is_built_in: true,
        // The share was measured on generated text.
        container: Container::Text { compressed_share: 0.5, has_equal_lines: true },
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
        usual_loader: "hf_streaming",
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Records(&Csv);

fn refusal(content: &Content) -> Option<&'static str> {
    let is_uneven = content.blocks().iter().any(|column| column.coverage < 1.0 || column.length.fixed() != Some(1));
    is_uneven.then_some("a `csv` column has one value in every row: no `length` or `coverage`")
}

impl FileFormat for Csv {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        scan::index(store)
    }
}

impl RecordFormat for Csv {
    fn lay_out(&self, content: &Content, file: u64) -> Records {
        let (header, line) = template(content, file);
        let count = content.samples_per_file;
        let first = header.len() as u64;
        let span = line.len() as u64;
        let records = Records::regular(first + count * span, count, first, span, content.sample_bytes(file, 0));
        Dialect { delimiter: b',', has_quoting: true }.describe(records)
    }

    fn fill_window(&self, generated: &GeneratedFile, window: &mut Window) {
        let (header, line) = generated.memo(|| template(&generated.content, generated.file));
        window.bytes(header);
        window.with(generated.records.len - header.len() as u64, |skipped, out| {
            generated.generator.fill(skipped, out);
            spell(out, line, skipped);
        });
    }

    fn record_decoder(&self) -> Option<RecordDecoder> {
        Some(decode)
    }
}

fn decode(line: &[u8], records: &Records, is_full: bool, decoded: &mut Decoded) -> Result<(), Corruption> {
    thread_local! {
        /// Building a parser takes far longer than parsing a line.
        static PARSER: std::cell::RefCell<Option<(Dialect, Parser)>> = const { std::cell::RefCell::new(None) };
    }
    let dialect = *records.decoding::<Dialect>().expect("an index gives it");
    PARSER.with_borrow_mut(|kept| {
        kept.take_if(|(known, _)| *known != dialect);
        let (_, parser) = kept.get_or_insert_with(|| (dialect, Parser::new(dialect)));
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
