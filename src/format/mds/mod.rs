//! MDS, the format of MosaicML Streaming: shards of samples, and an `index.json` that lists the shards.
//!
//! A shard has a count of samples, an offset for each sample and one for the end, its config as JSON, and then the
//! samples. A sample has a size for each column whose size varies, and then the columns' bytes. All numbers are `u32`.

mod config;
mod manifest;
mod read;
mod write;

use super::Corruption;
use super::interface::{FileFormat, Implementation, Index, RecordDecoder, RecordFormat, ValueDecoder};
use super::layout::{OffsetTable, Records};
use super::manifest::ManifestFormat;
use super::source::Store;
use super::window::{GeneratedFile, Window};
use crate::lang::spec::format_types::Mds;
use crate::lang::spec::{Compression, Container, Content, Described, Descriptor, OnDisk};

/// The bytes of a count, an offset or a size.
const NUMBER: u64 = 4;
const OFFSETS: OffsetTable = OffsetTable { start: NUMBER, width: NUMBER };

impl Described for Mds {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "mds",
        extension: "mds",
        known_extensions: &["mds"],
        magic: None,
        companion_endings: &[],
        is_built_in: true,
        container: Container::Archive,
        on_disk: OnDisk::FileInManifest("index.json"),
        codecs: &[Compression::Gzip, Compression::Zstd],
        dlio: None,
        max_sample_bytes: Some(1 << 30),
        max_samples_per_file: None,
        refusal: write::refusal,
        has_31_bit_lengths: true,
        ties_payload_together: false,
        has_scattered_records: false,
        has_costly_layout: true,
        index_takes_a_pass: false,
        usual_loader: "mds",
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Records(&Mds);

impl FileFormat for Mds {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        read::index(store)
    }

    fn manifest(&self) -> Option<&'static dyn ManifestFormat> {
        Some(&Self)
    }
}

impl RecordFormat for Mds {
    fn lay_out(&self, content: &Content, file: u64) -> Records {
        write::lay_out(content, file)
    }

    fn fill_window(&self, generated: &GeneratedFile, window: &mut Window) {
        write::fill_window(generated, window);
    }

    fn record_decoder(&self) -> Option<RecordDecoder> {
        Some(|record, records, is_full, decoded| read::decode(record, records, is_full, decoded, &mut |_| {}))
    }

    fn value_decoder(&self) -> Option<ValueDecoder> {
        Some(read::decode)
    }
}
