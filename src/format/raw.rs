//! Samples back to back, and nothing else.

use super::canvas::{Canvas, Draft};
use super::interface::{FileFormat, Index};
use super::layout::{Layout, Records};
use super::{Damage, Store};
use crate::lang::spec::Content;

pub struct Raw;

impl FileFormat for Raw {
    fn index(&self, store: &dyn Store) -> Result<Index, Damage> {
        Ok(Index::of_raw(store.main()?.size()))
    }

    fn design(&self, content: &Content, file: u64) -> Layout {
        Records::back_to_back(content, file, 0).into()
    }

    fn paint(&self, draft: &Draft, canvas: &mut Canvas) {
        canvas.payload(&draft.filler, 0, draft.records.len);
    }
}
