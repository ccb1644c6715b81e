//! The code that table formats share. A table has groups of rows, in which each column is stored separately. A
//! footer locates the columns, or else a scan before the run does.

mod compare;
mod count;
mod estimate;
mod footer;
mod gather;
pub mod linked_files;
mod maps;
mod ranges;
mod reading;
mod values;
mod writer;

pub use estimate::{
    Overheads, RowEncoding, estimate, expected_extents, expected_len, footer_bytes, tail_bytes, writer_metadata_bytes,
};
pub use footer::{Batches, Footer, FooterRequest, Opened, ScanDetail, TableMetadata, Taken};
pub use gather::Gatherer;
pub use ranges::Ranges;
pub use reading::{FooterCache, Reading};
pub use values::Table;
pub use writer::{Sink, Writer};

use super::interface::Index;
use super::layout::Shape;
use super::{Corruption, Rows, Store, read_index};
use crate::lang::spec::{Column, Content, Format, Sample};

const PAGE_BYTES: f64 = (1 << 20) as f64;
const MAX_PAGE_ROWS: u64 = 20_000;

/// The number of rows at which the widest column has pages of 1 MiB.
pub fn rows_per_page(content: &Content) -> u64 {
    let width = |block: &Column| block.mean_bytes() * if content.is_map(block) { block.count as f64 } else { 1.0 };
    let widest = match &content.sample {
        Sample::Columns(blocks) => blocks.iter().map(width).fold(1.0, f64::max),
        sample => sample.mean_bytes(),
    };
    ((PAGE_BYTES / widest) as u64).clamp(1, MAX_PAGE_ROWS).min(content.samples_per_chunk)
}

/// The rows of a row group.
pub fn chunk(content: &Content, index: u64) -> Rows {
    let first = index * content.samples_per_chunk;
    Rows { first, count: content.samples_per_chunk.min(content.samples_per_file - first) }
}

/// Reads the index of a table whose file must start with `magic`. Messages call such a file `name`.
pub fn index(format: Format, store: &dyn Store, magic: &[u8], name: &str) -> Result<Index, Corruption> {
    let object = store.main()?;
    // Spark leaves files of no bytes for partitions without rows.
    if object.size() == 0 {
        return Ok(Index::of_raw(0));
    }
    object.expect_magic(magic, name)?;
    let layout = read_index(&object, |tail| Footer::read(format, None, None, object.size(), tail, false))?;
    let about = if let Shape::Table(footer) = &layout.shape { footer.about() } else { Default::default() };
    Ok(Index { layout, about })
}

/// The index of an existing table of `len` bytes that has no footer.
pub fn index_of_scanned(catalog: Box<dyn TableMetadata>, len: u64) -> Result<Index, Corruption> {
    let about = catalog.about();
    let mut footer = Footer::new(catalog, None, None, len)?;
    footer.is_scanned = true;
    Ok(Index { layout: footer.into(), about })
}

impl From<arrow_schema::ArrowError> for Corruption {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::new(error)
    }
}
