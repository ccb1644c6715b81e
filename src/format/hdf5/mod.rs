//! HDF5: a file of named datasets, whose first axis counts samples. The reader follows the HDF5 File Format
//! Specification, and checks each structure as libhdf5 does.

mod aliases;
mod attributes;
mod btree;
mod checksum;
mod chunk_arrays;
mod chunks;
mod dataset;
mod datatype;
mod dimensions;
mod fields;
mod file;
mod fractal_heap;
mod global_heap;
mod header;
mod links;
mod messages;
mod read;
mod sequences;
mod shared;
mod sparse_matrix;
mod superblock;
mod write;

use super::codec::Codec;
use super::interface::{
    ArrayFormat, FileFormat, Folder, FolderKind, Implementation, Index, RecordDecoder, RecordFormat,
};
use super::layout::{Grid, Lookups, Place, Records};
use super::window::{GeneratedFile, Window};
use super::{Corruption, Store};
use crate::lang::spec::format_types::Hdf5;
use crate::lang::spec::{
    Chunking, Compression, Container, Content, Described, Descriptor, DlioFiles, Element, Magic, OnDisk,
};

const MAGIC: &[u8] = b"\x89HDF\r\n\x1a\n";

impl Described for Hdf5 {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "hdf5",
        extension: "h5",
        known_extensions: &["h5", "hdf5", "he5"],
        magic: Some(Magic { offset: 0, bytes: MAGIC }),
        companion_endings: &[],
        is_built_in: true,
        container: Container::Array(Chunking::OnRequest),
        on_disk: OnDisk::File,
        codecs: &[Compression::Gzip],
        dlio: Some(DlioFiles::Uncountable),
        max_sample_bytes: None,
        max_samples_per_file: None,
        refusal: |content| {
            content
                .has_element(Element::Bfloat16)
                .then_some("h5py has no `bfloat16`; `uint16` and `float16` have its size")
        },
        has_31_bit_lengths: false,
        ties_payload_together: false,
        has_scattered_records: false,
        has_costly_layout: false,
        index_takes_a_pass: false,
        usual_loader: "hdf5",
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::RecordsOrChunks(&Hdf5, &Hdf5);

impl FileFormat for Hdf5 {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        read::index(&store.main()?, store.options())
    }

    fn recognises(&self, store: &dyn Store) -> Result<bool, Corruption> {
        superblock::follows_user_block(&store.main()?)
    }
}

impl RecordFormat for Hdf5 {
    fn lay_out(&self, content: &Content, file: u64) -> Records {
        Records { header: write::HEADER, ..Records::back_to_back(content, file, write::HEADER) }
    }

    fn fill_window(&self, generated: &GeneratedFile, window: &mut Window) {
        window.lazily(write::HEADER, || {
            write::contiguous_header(&generated.content, generated.file, generated.records.len)
        });
        window.payload(&generated.generator, 0, generated.records.len - write::HEADER);
    }

    fn record_decoder(&self) -> Option<RecordDecoder> {
        None
    }
}

impl ArrayFormat for Hdf5 {
    fn lay_out_grid(&self, content: &Content, file: u64) -> Grid {
        let grid = Grid::generated(content, file, Codec::Zlib);
        Grid { header: write::HEADER + write::tree_len(&grid), ..grid }
    }

    fn header_lookups(&self, grid: &Grid) -> Lookups {
        write::lookups(grid)
    }

    fn shard_index(&self, _: &Grid, _: &[Place]) -> Vec<u8> {
        Vec::new()
    }

    fn header(&self, content: &Content, grid: &Grid, chunks: &[Place]) -> Vec<u8> {
        write::chunked_header(content, grid, chunks)
    }

    fn folder_kind(&self, _: &Folder) -> Option<FolderKind> {
        None
    }
}
