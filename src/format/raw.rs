//! The raw format: samples back to back, and nothing else.

use super::canvas::{Canvas, Draft};
use super::interface::{FileFormat, Implementation, Index, RecordDecoder, RecordFormat};
use super::layout::Records;
use super::{Damage, Store};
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
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Records(&Raw);

impl FileFormat for Raw {
    fn index(&self, store: &dyn Store) -> Result<Index, Damage> {
        Ok(Index::of_raw(store.main()?.size()))
    }
}

impl RecordFormat for Raw {
    fn design(&self, content: &Content, file: u64) -> Records {
        Records::back_to_back(content, file, 0)
    }

    fn fill_window(&self, draft: &Draft, canvas: &mut Canvas) {
        canvas.payload(&draft.filler, 0, draft.records.len);
    }

    fn record_decoder(&self) -> Option<RecordDecoder> {
        None
    }
}
