//! Arrow IPC: streams, as Hugging Face `datasets` saves them, and files, which are also called Feather v2.
//!
//! A stream is a schema, followed by dictionaries and record batches. Each is a message with a header of its own, and no
//! footer lists them. A loader walks the headers once and keeps them, so wlrun reads them before the run.

mod catalog;
mod decode;
mod dictionaries;
mod linked_files;
mod messages;
mod nodes;
mod rows;
mod schema;
mod stored_type;
mod writer;

use arrow_schema::SchemaRef;

use super::interface::{FileFormat, Implementation, Index, TableFormat};
use super::table::{self, FooterRequest, Opened, Overheads, RowEncoding, ScanDetail, Sink, TableMetadata};
use super::{Corruption, Object, Store};
use crate::lang::spec::format_types::Arrow;
use crate::lang::spec::{
    Column, Compression, Container, Content, Described, Descriptor, Magic, OnDisk, Sample, TableAbilities,
};

/// A file starts and ends with these bytes. A stream has no magic number.
const MAGIC: &[u8] = b"ARROW1";
const FEATHER_V1_MAGIC: &[u8] = b"FEA1";
/// These bytes come before each message, since Arrow 0.15.
const CONTINUATION: [u8; 4] = [0xff; 4];

impl Described for Arrow {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "arrow",
        extension: "arrow",
        known_extensions: &["arrow", "arrows", "feather", "ipc"],
        magic: Some(Magic { offset: 0, bytes: MAGIC }),
        // Hugging Face `datasets` saves these files beside its streams.
        companion_endings: &["/state.json", "/dataset_info.json", "/dataset_infos.json", "/dataset_dict.json"],
        is_built_in: true,
        container: Container::Table(TableAbilities {
            group_noun: "record batch",
            max_groups: 1 << 20,
            // Hugging Face `datasets` writes batches of this many rows.
            max_default_group_rows: 1000,
            has_footer: false,
            leaves_per_map: None,
        }),
        on_disk: OnDisk::File,
        codecs: &[Compression::Lz4, Compression::Zstd],
        dlio: None,
        max_sample_bytes: Some(1 << 30),
        max_samples_per_file: None,
        refusal,
        has_31_bit_lengths: false,
        ties_payload_together: true,
        has_scattered_records: false,
        has_costly_layout: false,
        index_takes_a_pass: true,
        usual_loader: "hf_arrow",
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Table(&Arrow);

/// The offsets of a list or a binary column have 31 bits.
fn refusal(content: &Content) -> Option<&'static str> {
    let widest_column = match &content.sample {
        Sample::Columns(blocks) => blocks.iter().map(Column::mean_bytes).fold(0.0, f64::max),
        sample => sample.mean_bytes(),
    };
    let is_too_large = widest_column * content.samples_per_chunk as f64 > f64::from(1 << 30);
    is_too_large.then_some("a column of a record batch holds at most 1 GiB on average; lower `samples_per_chunk`")
}

impl FileFormat for Arrow {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        let detail = if store.is_read_whole() { ScanDetail::Payload } else { ScanDetail::Rows };
        table::index_of_scanned(self.scan(&store.main()?, detail)?, store.main()?.size())
    }

    /// Feather v1 is recognised so that the error can name it.
    fn recognises(&self, store: &dyn Store) -> Result<bool, Corruption> {
        let object = store.main()?;
        let head = object.head(4)?;
        Ok(head == FEATHER_V1_MAGIC || (head == CONTINUATION && messages::starts_with_schema(&object)))
    }
}

impl TableFormat for Arrow {
    /// Only a file that the scan before the run did not find gets here.
    fn open(&self, _: &FooterRequest) -> Result<Opened, Corruption> {
        Err(Corruption::new("it was not there when the phase began, so its record batches are unknown"))
    }

    fn scan(&self, object: &Object, detail: ScanDetail) -> Result<Box<dyn TableMetadata>, Corruption> {
        Ok(Box::new(catalog::scan(object, detail)?))
    }

    fn restore(&self, bytes: &[u8]) -> Option<Box<dyn TableMetadata>> {
        Some(Box::new(postcard::from_bytes::<catalog::Catalog>(bytes).ok()?))
    }

    fn sink(&self, content: &Content, schema: SchemaRef) -> Result<Box<dyn Sink>, Corruption> {
        Ok(Box::new(writer::StreamWriter::new(content.compression, &schema)))
    }

    fn overheads(&self) -> Overheads {
        Overheads {
            row_encoding: RowEncoding::Slots,
            first_tail_bytes: 0,
            min_integer_bytes: 1.0,
            length_prefix_bytes: 4.0,
            page_header_bytes: Some(90.0),
            footer_bytes_per_chunk: 0.0,
            max_statistic_bytes: 0.0,
        }
    }

    fn can_share_footers(&self) -> bool {
        true
    }
}
