//! JSON Lines: each line is one JSON value, and one sample.

mod read;
mod write;

pub(super) use read::check_syntax;

use super::Corruption;
use super::interface::{FileFormat, Implementation, Index, RecordDecoder, RecordFormat};
use super::layout::Records;
use super::source::Store;
use super::window::{GeneratedFile, Window};
use crate::lang::spec::format_types::Jsonl;
use crate::lang::spec::{Compression, Container, Content, Described, Descriptor, OnDisk};

impl Described for Jsonl {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "jsonl",
        extension: "jsonl",
        // A `.json` file is more often one document, so its content decides.
        known_extensions: &["jsonl", "ndjson", "jsonlines"],
        magic: None,
        companion_endings: &[".jsonl.idx"],
        is_built_in: true,
        // The share was measured on generated text.
        container: Container::Text { compressed_share: 0.6, has_equal_lines: false },
        on_disk: OnDisk::File,
        codecs: &[Compression::Zstd, Compression::Gzip],
        dlio: None,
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

pub const IMPLEMENTATION: Implementation = Implementation::Records(&Jsonl);

fn refusal(content: &Content) -> Option<&'static str> {
    let has_gaps = content.blocks().iter().any(|column| column.coverage < 1.0);
    has_gaps.then_some("every `jsonl` line has all its columns: no `coverage`")
}

impl FileFormat for Jsonl {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        read::index(store)
    }

    fn recognises(&self, store: &dyn Store) -> Result<bool, Corruption> {
        read::recognises(store)
    }
}

impl RecordFormat for Jsonl {
    fn lay_out(&self, content: &Content, file: u64) -> Records {
        write::lay_out(content, file)
    }

    fn fill_window(&self, generated: &GeneratedFile, window: &mut Window) {
        write::fill_window(generated, window);
    }

    fn record_decoder(&self) -> Option<RecordDecoder> {
        Some(read::decode)
    }
}
