//! ORC. Its footer lists the stripes, and each stripe has a footer of its own that lists its streams.

#[cfg(feature = "orc")]
mod blocks;
#[cfg(feature = "orc")]
mod catalog;
#[cfg(feature = "orc")]
mod lengths;
#[cfg(feature = "orc")]
mod nested_writer;
#[cfg(feature = "orc")]
mod proto;
#[cfg(feature = "orc")]
mod runs;
#[cfg(feature = "orc")]
mod tail;
#[cfg(feature = "orc")]
mod timestamps;
#[cfg(feature = "orc")]
mod writer;

#[cfg(not(feature = "orc"))]
use absent::{open, sink};
use arrow_schema::SchemaRef;
#[cfg(feature = "orc")]
use {catalog::open, writer::sink};

use super::interface::{FileFormat, Implementation, Index, TableFormat};
use super::table::{self, FooterRequest, Opened, Overheads, RowEncoding, Sink};
use super::{Corruption, Store};
use crate::lang::spec::format_types::Orc;
use crate::lang::spec::{
    Compression, Container, Content, Described, Descriptor, Element, Format, Magic, OnDisk, Sample, TableAbilities,
    Word,
};

const MAGIC: &[u8] = b"ORC";
/// ORC's own library first reads this much of a file's end, in the hope that the footer is in it.
const FIRST_TAIL_BYTES: u64 = 16 << 10;

impl Described for Orc {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "orc",
        extension: "orc",
        known_extensions: &["orc"],
        magic: Some(Magic { offset: 0, bytes: MAGIC }),
        companion_endings: &[],
        is_built_in: cfg!(feature = "orc"),
        container: Container::Table(TableAbilities {
            group_noun: "stripe",
            max_groups: 32_767,
            max_default_group_rows: u64::MAX,
            has_footer: true,
            leaves_per_map: Some(1),
        }),
        on_disk: OnDisk::File,
        codecs: &[Compression::Snappy, Compression::Zstd, Compression::Lz4, Compression::Gzip],
        dlio: None,
        max_sample_bytes: Some(1 << 30),
        max_samples_per_file: None,
        refusal,
        has_31_bit_lengths: false,
        ties_payload_together: true,
        has_scattered_records: false,
        has_costly_layout: false,
        index_takes_a_pass: false,
        usual_loader: "scan",
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Table(&Orc);

fn refusal(content: &Content) -> Option<&'static str> {
    let is_missing = |element: Element| element == Element::Float16 || element.word().starts_with('u');
    let has_missing_type = match &content.sample {
        Sample::Bytes(_) => false,
        Sample::Array { element, .. } => is_missing(*element),
        Sample::Columns(blocks) => blocks.iter().any(|column| is_missing(column.element)),
    };
    has_missing_type.then_some("ORC has no unsigned integers and no `float16`")
}

impl FileFormat for Orc {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        table::index(Format::Orc, store, MAGIC, "an ORC file")
    }
}

impl TableFormat for Orc {
    fn open(&self, request: &FooterRequest) -> Result<Opened, Corruption> {
        open(request.len, request.tail)
    }

    fn sink(&self, content: &Content, schema: SchemaRef) -> Result<Box<dyn Sink>, Corruption> {
        sink(content, schema)
    }

    fn overheads(&self) -> Overheads {
        Overheads {
            row_encoding: RowEncoding::Lengths,
            first_tail_bytes: FIRST_TAIL_BYTES,
            min_integer_bytes: 1.0,
            length_prefix_bytes: 0.0,
            page_header_bytes: None,
            footer_bytes_per_chunk: 18.0,
            max_statistic_bytes: 0.0,
        }
    }

    /// A parsed footer gains each stripe's footer as that is read, and every open must read those again.
    fn can_share_footers(&self) -> bool {
        false
    }
}

/// Sources and scans refuse the format before these are reached.
#[cfg(not(feature = "orc"))]
mod absent {
    use crate::format::Corruption;
    use crate::format::table::{Opened, Sink};
    use crate::lang::spec::Content;

    pub fn open(_: u64, _: &[u8]) -> Result<Opened, Corruption> {
        Err(Corruption::unsupported("this build of wlrun has no ORC"))
    }

    pub fn sink(_: &Content, _: arrow_schema::SchemaRef) -> Result<Box<dyn Sink>, Corruption> {
        Err(Corruption::unsupported("this build of wlrun has no ORC"))
    }
}
