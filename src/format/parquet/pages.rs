//! Hands the pages of one row group to the library's decoder, and checks their levels on the way.

use std::cell::RefCell;
use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use zstd::bulk::Decompressor;

use super::levels::{Levels, Rules};
use crate::format::table::Ranges;

pub struct Group<'a> {
    pub metadata: &'a ParquetMetaData,
    pub index: usize,
    pub held: Arc<Ranges>,
    /// Whether all of the group's rows will be read.
    pub is_whole: bool,
    /// With the page indexes, the decoder skips pages without reading them.
    pub page_indexes: Option<&'a [OffsetIndexMetaData]>,
}

struct CheckedPages {
    pages: Box<dyn PageReader>,
    rules: Rules,
    /// How many values and rows the remaining pages must hold, if that is known.
    left: Option<(u64, u64)>,
}

struct OneChunk(Option<Box<dyn PageReader>>);

/// The library makes two zstd contexts for each column chunk. Each context queries the CPU's features, which in a
/// virtual machine takes longer than decoding a small chunk. So this reader decompresses the pages itself.
struct ZstdPages {
    stored: SerializedPageReader<Ranges>,
    /// The bytes of the whole chunk when it is not compressed.
    max_len: usize,
}

thread_local! {
    static ZSTD: RefCell<Decompressor<'static>> = RefCell::default();
    static LEVELS: RefCell<Levels> = RefCell::default();
}

impl RowGroups for Group<'_> {
    fn num_rows(&self) -> usize {
        self.metadata.row_group(self.index).num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let column = self.metadata.row_group(self.index).column(leaf);
        let locations = || Some(self.page_indexes?.get(leaf)?.page_locations().clone());
        let pages = |column| SerializedPageReader::new(self.held.clone(), column, self.num_rows(), locations());
        let pages: Box<dyn PageReader> = match column.compression() {
            Compression::ZSTD(_) => {
                let as_stored = column.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
                let max_len = column.uncompressed_size().clamp(0, i32::MAX.into()) as usize;
                Box::new(ZstdPages { stored: pages(&as_stored)?, max_len })
            }
            _ => Box::new(pages(column)?),
        };
        let rules = Rules::of(self.metadata.file_metadata().schema_descr(), leaf);
        let left = self.is_whole.then_some((column.num_values() as u64, self.num_rows() as u64));
        Ok(Box::new(OneChunk(Some(Box::new(CheckedPages { pages, rules, left })))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata.row_group(self.index)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

impl CheckedPages {
    fn check(&mut self, page: &Page) -> std::result::Result<(), &'static str> {
        let rows = LEVELS.with_borrow_mut(|levels| self.rules.check(page, levels))?;
        let values = if page.is_data_page() { page.num_values().into() } else { 0 };
        let Some(((values_left, rows_left), rows)) = self.left.take().zip(rows) else { return Ok(()) };
        self.left = values_left.checked_sub(values).zip(rows_left.checked_sub(rows));
        match self.left {
            None | Some((0, 1..)) => Err("its levels make another number of rows than the row group has"),
            _ => Ok(()),
        }
    }
}

impl Iterator for CheckedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let page = self.pages.get_next_page()?;
        match page.as_ref().map(|page| self.check(page)) {
            Some(Err(fault)) => Err(ParquetError::General(format!(
                "a page of `{}` is damaged: {fault}",
                self.rules.column.path().string()
            ))),
            _ => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}

impl ZstdPages {
    /// The first `plain` bytes are not compressed.
    fn expand(&self, stored: &mut Bytes, plain: usize) -> Result<()> {
        let too_short = || ParquetError::EOF("a page is shorter than its levels".into());
        let (levels, frames) = stored.split_at_checked(plain).ok_or_else(too_short)?;
        if !frames.is_empty() {
            let is_one_frame = zstd::zstd_safe::find_frame_compressed_size(frames) == Ok(frames.len());
            let stated =
                if is_one_frame { zstd::zstd_safe::get_frame_content_size(frames).ok().flatten() } else { None };
            let room = stated.map_or(self.max_len, |len| self.max_len.min(len as usize));
            let values = ZSTD.with_borrow_mut(|zstd| zstd.decompress(frames, room))?;
            *stored = if plain == 0 { values } else { [levels, &values].concat() }.into();
        }
        Ok(())
    }
}

impl Iterator for ZstdPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for ZstdPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let mut page = self.stored.get_next_page()?;
        match &mut page {
            Some(Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. }) => self.expand(buf, 0)?,
            Some(Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, is_compressed: true, .. }) => {
                self.expand(buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)?;
            }
            _ => {}
        }
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.stored.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.stored.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.stored.at_record_boundary()
    }
}
