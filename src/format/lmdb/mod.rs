//! LMDB: a B+ tree in one file. Each value is a sample, in the order of the keys.
//!
//! The library works only through a mapping of its own, so its pages are read and written here.

mod read;
mod write;

use super::canvas::{Canvas, Draft};
use super::interface::{FileFormat, Index};
use super::layout::Layout;
use super::{About, Damage, Store};
use crate::lang::spec::Content;

pub const MAGIC: &[u8] = b"\xde\xc0\xef\xbe";
/// That of LMDB 0.9.
const VERSION: u64 = 1;
const PAGE_HEADER: u64 = 16;
const NODE_HEADER: u64 = 8;
/// Where a meta page describes the list of free pages, and then the main tree.
const TREES: usize = 40;
const TREE_LEN: usize = 48;

const BRANCH: u64 = 1;
const LEAF: u64 = 2;
const OVERFLOW: u64 = 4;
const META: u64 = 8;
/// A node's flag: its value is on overflow pages.
const BIG: u64 = 1;

pub struct Lmdb;

impl FileFormat for Lmdb {
    fn index(&self, store: &dyn Store) -> Result<Index, Damage> {
        Ok(Index { layout: read::values(&store.main()?)?.into(), about: About::default() })
    }

    fn design(&self, content: &Content, file: u64) -> Layout {
        write::Tree::new(content, file).records().into()
    }

    fn objects(&self) -> &'static [&'static str] {
        &["/data.mdb"]
    }

    fn paint(&self, draft: &Draft, canvas: &mut Canvas) {
        draft.memo(|| write::Tree::new(&draft.content, draft.file)).paint(draft, canvas);
    }
}
