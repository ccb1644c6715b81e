//! The raw format: samples back to back, and nothing else.

use super::interface::{FileFormat, Implementation, Index, RecordDecoder, RecordFormat};
use super::layout::Records;
use super::window::{GeneratedFile, Window};
use super::{Corruption, Store};
use crate::lang::spec::format_types::Raw;
use crate::lang::spec::{Container, Content, Described, Descriptor, OnDisk};

impl Described for Raw {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "raw",
        extension: "bin",
        known_extensions: &[],
        magic: None,
        companion_endings: &[],
        is_built_in: true,
        container: Container::Unframed,
        on_disk: OnDisk::File,
        codecs: &[],
        dlio: None,
        max_sample_bytes: None,
        max_samples_per_file: None,
        refusal: |_| None,
        has_31_bit_lengths: false,
        ties_payload_together: false,
        has_scattered_records: false,
        has_costly_layout: false,
        index_takes_a_pass: false,
        usual_loader: "npy",
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Records(&Raw);

impl FileFormat for Raw {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        Ok(Index::of_raw(store.main()?.size()))
    }
}

impl RecordFormat for Raw {
    fn lay_out(&self, content: &Content, file: u64) -> Records {
        Records::back_to_back(content, file, 0)
    }

    fn fill_window(&self, generated: &GeneratedFile, window: &mut Window) {
        window.payload(&generated.generator, 0, generated.records.len);
    }

    fn record_decoder(&self) -> Option<RecordDecoder> {
        None
    }
}
