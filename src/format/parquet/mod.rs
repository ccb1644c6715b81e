//! Parquet. Generated tables have plain encoding, no dictionaries, and pages that start on the same rows in every column.

mod catalog;
mod checks;
mod levels;
mod pages;
mod repair;
mod runs;
mod schema;
mod structs;
mod thrift;
mod validate;
mod writer;

use arrow_schema::SchemaRef;

use super::interface::{FileFormat, Implementation, Index, TableFormat};
use super::table::{self, FooterRequest, Opened, Overheads, Reading, RowEncoding, Sink};
use super::{Corruption, Store};
use crate::lang::spec::format_types::Parquet;
use crate::lang::spec::{
    Compression, Container, Content, Described, Descriptor, DlioFiles, Format, Magic, OnDisk, TableAbilities,
};

const MAGIC: &[u8] = b"PAR1";
/// A file whose footer is encrypted starts and ends with these bytes instead.
const ENCRYPTED_MAGIC: &[u8] = b"PARE";
/// PyArrow first reads this much of a file's end, in the hope that the footer is in it.
const FIRST_TAIL_BYTES: u64 = 64 << 10;

impl Described for Parquet {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "parquet",
        extension: "parquet",
        known_extensions: &["parquet", "parq", "pq"],
        magic: Some(Magic { offset: 0, bytes: MAGIC }),
        companion_endings: &[],
        is_built_in: true,
        container: Container::Table(TableAbilities {
            group_noun: "row group",
            // Parquet numbers row groups in 15 bits.
            max_groups: 32_767,
            max_default_group_rows: u64::MAX,
            has_footer: true,
            leaves_per_map: Some(2),
        }),
        on_disk: OnDisk::File,
        codecs: &[Compression::Snappy, Compression::Zstd, Compression::Lz4, Compression::Gzip],
        dlio: Some(DlioFiles::Uncountable),
        // Parquet counts a page's bytes in 31 bits.
        max_sample_bytes: Some(1 << 30),
        max_samples_per_file: None,
        refusal: |_| None,
        has_31_bit_lengths: false,
        ties_payload_together: true,
        has_scattered_records: false,
        has_costly_layout: false,
        index_takes_a_pass: false,
        usual_loader: "hf_streaming",
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Table(&Parquet);

impl FileFormat for Parquet {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        let magic = if store.main()?.head(4)? == ENCRYPTED_MAGIC { ENCRYPTED_MAGIC } else { MAGIC };
        table::index(Format::Parquet, store, magic, "a Parquet file")
    }
}

impl TableFormat for Parquet {
    fn open(&self, request: &FooterRequest) -> Result<Opened, Corruption> {
        let schemas = request.reading.map(Reading::format_cache);
        catalog::open(request.len, request.tail, request.by_rows, request.counted, schemas)
    }

    fn sink(&self, content: &Content, schema: SchemaRef) -> Result<Box<dyn Sink>, Corruption> {
        writer::sink(content, schema)
    }

    fn overheads(&self) -> Overheads {
        Overheads {
            row_encoding: RowEncoding::Levels,
            first_tail_bytes: FIRST_TAIL_BYTES,
            min_integer_bytes: 4.0,
            length_prefix_bytes: 4.0,
            page_header_bytes: Some(21.0),
            footer_bytes_per_chunk: 88.0,
            max_statistic_bytes: 64.0,
        }
    }

    fn can_share_footers(&self) -> bool {
        true
    }
}

impl From<parquet::errors::ParquetError> for Corruption {
    fn from(error: parquet::errors::ParquetError) -> Self {
        Self::new(error)
    }
}
