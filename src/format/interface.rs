//! What each format provides.

use super::Damage;
use super::about::About;
use super::canvas::{Canvas, Draft};
use super::decoder::Decoded;
use super::layout::{Layout, Records};
use super::source::Store;
use crate::lang::spec::Content;

/// What reading a file's index tells.
pub struct Index {
    pub layout: Layout,
    pub about: About,
}

impl Index {
    /// A file that is one sample, or none if it is empty.
    pub fn of_raw(len: u64) -> Self {
        Self { layout: Records::regular(len, len.min(1), 0, len.max(1), len).into(), about: About::default() }
    }
}

pub trait FileFormat: Sync {
    /// Reads the index of a file that anyone may have written.
    fn index(&self, store: &dyn Store) -> Result<Index, Damage>;

    /// Where the samples of a generated file lie, before any compression.
    fn design(&self, content: &Content, file: u64) -> Layout;

    /// What the objects of a generated file of records add to its name. The first holds the samples.
    fn objects(&self) -> &'static [&'static str] {
        &[""]
    }

    /// The length of one of those objects.
    fn object_len(&self, records: &Records, _object: u64) -> u64 {
        records.len
    }

    /// Paints the part of such an object that the canvas shows.
    fn paint(&self, draft: &Draft, canvas: &mut Canvas);

    /// Checks one record, and takes the sample out of it. `None` where a record is nothing else.
    fn record_decoder(&self) -> Option<RecordDecoder> {
        None
    }
}

/// Gets a record, the records that it is one of, and whether to decode it in full.
pub type RecordDecoder = fn(&[u8], &Records, bool, &mut Decoded) -> Result<(), Damage>;
