//! LMDB: a B+ tree in one file. Each value is a sample, in the order of the keys.
//!
//! The LMDB library works only through its own memory mapping, so wlrun reads and writes the pages itself.

mod read;
mod write;

use super::interface::{FileFormat, Implementation, Index, RecordDecoder, RecordFormat, ValueDecoder};
use super::layout::Records;
use super::window::{GeneratedFile, Window};
use super::{About, Corruption, Store};
use crate::lang::spec::format_types::Lmdb;
use crate::lang::spec::{Container, Content, Described, Descriptor, MAX_LISTED_SAMPLES, Magic, OnDisk};

const MAGIC: &[u8] = b"\xde\xc0\xef\xbe";
/// The format version of LMDB 0.9.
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

impl Described for Lmdb {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "lmdb",
        extension: "lmdb",
        known_extensions: &["mdb", "lmdb"],
        magic: Some(Magic { offset: 16, bytes: MAGIC }),
        companion_endings: &["lock.mdb", "-lock"],
        is_built_in: true,
        container: Container::Records,
        on_disk: OnDisk::FileInFolder("data.mdb"),
        codecs: &[],
        dlio: None,
        // LMDB counts a value's bytes in 31 bits.
        max_sample_bytes: Some(1 << 30),
        max_samples_per_file: Some(MAX_LISTED_SAMPLES),
        refusal: |_| None,
        has_31_bit_lengths: true,
        ties_payload_together: false,
        has_scattered_records: true,
        has_costly_layout: true,
        index_takes_a_pass: true,
        usual_loader: "memmap",
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Records(&Lmdb);

impl FileFormat for Lmdb {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        Ok(Index { layout: read::values(&store.main()?)?.into(), about: About::default() })
    }
}

impl RecordFormat for Lmdb {
    fn lay_out(&self, content: &Content, file: u64) -> Records {
        write::Tree::new(content, file).records()
    }

    fn fill_window(&self, generated: &GeneratedFile, window: &mut Window) {
        generated.memo(|| write::Tree::new(&generated.content, generated.file)).fill_window(generated, window);
    }

    fn record_decoder(&self) -> Option<RecordDecoder> {
        None
    }

    fn value_decoder(&self) -> Option<ValueDecoder> {
        Some(|value, _, _, decoded, see| {
            std::hint::black_box(value.to_vec());
            see(value);
            decoded.sample([value]);
            Ok(())
        })
    }
}
