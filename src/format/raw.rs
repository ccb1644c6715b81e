//! Samples back to back, and nothing else.

use super::canvas::{Canvas, Draft};
use super::interface::{FileFormat, Index};
use super::layout::{Layout, Records};
use super::{About, Damage, Store};
use crate::spec::Content;

pub struct Raw;

impl FileFormat for Raw {
    fn index(&self, store: &dyn Store) -> Result<Index, Damage> {
        Ok(Index::of_raw(store.main()?.size()))
    }

    fn design(&self, content: &Content, file: u64) -> Layout {
        back_to_back(content, file, 0).into()
    }

    fn paint(&self, draft: &Draft, canvas: &mut Canvas) {
        canvas.payload(&draft.filler, 0, draft.records.len);
    }
}

/// Generated samples without framing, from offset `first` on.
pub fn back_to_back(content: &Content, file: u64, first: u64) -> Records {
    Records::generated(content, first, |row| <[u64; 2]>::into([content.sample_bytes(file, row); 2]))
}

impl Index {
    /// A file that is one sample, or none if it is empty.
    pub fn of_raw(len: u64) -> Self {
        Self { layout: Records::regular(len, len.min(1), 0, len.max(1), len).into(), about: About::default() }
    }
}

impl Layout {
    /// A raw file of `samples` equal samples. An empty file has none.
    pub fn raw(len: u64, samples: u64) -> Result<Self, Damage> {
        match len {
            0 => Ok(Records::regular(0, 0, 0, 1, 0).into()),
            _ if len.is_multiple_of(samples) => {
                Ok(Records::regular(len, samples, 0, len / samples, len / samples).into())
            }
            _ => Err(Damage::new(format!("it ends at offset {len}, which does not divide into {samples} samples"))),
        }
    }
}
