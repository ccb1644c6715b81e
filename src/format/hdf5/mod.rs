//! HDF5: the largest dataset of a file holds the samples, along its first axis.

mod fields;
mod messages;
mod read;
mod vet;
mod write;

pub use write::chunked_header;

use super::canvas::{Canvas, Draft};
use super::interface::{FileFormat, Index};
use super::layout::{Grid, Layout, Records};
use super::{Damage, Store};
use crate::lang::spec::Content;

pub const MAGIC: &[u8] = b"\x89HDF\r\n\x1a\n";

pub struct Hdf5;

impl FileFormat for Hdf5 {
    fn index(&self, store: &dyn Store) -> Result<Index, Damage> {
        read::index(&store.main()?)
    }

    fn design(&self, content: &Content, file: u64) -> Layout {
        if !content.chunked {
            return Records { header: write::HEADER, ..Records::back_to_back(content, file, write::HEADER) }.into();
        }
        let grid = Grid::generated(content, file);
        Grid { header: write::HEADER + write::tree_len(&grid), ..grid }.into()
    }

    fn paint(&self, draft: &Draft, canvas: &mut Canvas) {
        canvas.lazily(write::HEADER, || write::contiguous_header(&draft.content, draft.file, draft.records.len));
        canvas.payload(&draft.filler, 0, draft.records.len - write::HEADER);
    }
}
