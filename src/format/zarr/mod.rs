//! Zarr: a file is a folder with one array, whose chunks or shards are objects in it, or with a group of such arrays.

mod group;
mod metadata;
mod read;
mod types;
mod validate;

use serde_json::json;

use super::codec::{Codec, crc32c};
use super::interface::{ArrayFormat, FileFormat, Folder, FolderKind, Implementation, Index};
use super::layout::{ChunkPlaces, Grid, Keys, Place};
use super::{Corruption, Store};
use crate::lang::spec::format_types::Zarr;
use crate::lang::spec::{Chunking, Compression, Container, Content, Described, Descriptor, Element, OnDisk, Word};

/// The files that describe an array in versions 3 and 2.
const METADATA: [&str; 2] = ["zarr.json", ".zarray"];
const MAX_METADATA_BYTES: u64 = 256 << 20;
/// An entry of a shard's index is an offset and a length.
const ENTRY: u64 = 16;

impl Described for Zarr {
    const DESCRIPTOR: Descriptor = Descriptor {
        word: "zarr",
        extension: "zarr",
        known_extensions: &[],
        magic: None,
        companion_endings: &[],
        is_built_in: true,
        container: Container::Array(Chunking::Always),
        on_disk: OnDisk::FolderOfChunks { has_shards: true },
        codecs: &[Compression::Gzip, Compression::Zstd],
        dlio: None,
        max_sample_bytes: None,
        max_samples_per_file: None,
        refusal: |content| {
            content
                .has_element(Element::Bfloat16)
                .then_some("zarr-python has no `bfloat16`; `uint16` and `float16` have its size")
        },
        has_31_bit_lengths: false,
        ties_payload_together: false,
        has_scattered_records: false,
        has_costly_layout: false,
        index_takes_a_pass: false,
        usual_loader: "zarr",
    };
}

pub const IMPLEMENTATION: Implementation = Implementation::Chunks(&Zarr);

impl FileFormat for Zarr {
    fn index(&self, store: &dyn Store) -> Result<Index, Corruption> {
        group::index(store)
    }
}

impl ArrayFormat for Zarr {
    /// A shard spans every axis but the first, so its chunks have consecutive numbers.
    fn lay_out_grid(&self, content: &Content, file: u64) -> Grid {
        let mut grid = Grid::generated(content, file, Codec::Gzip);
        let mut counts = grid.counts();
        if let Some(samples) = content.samples_per_shard {
            let per_object = samples / grid.chunk[0] * counts[1..].iter().product::<u64>();
            grid.places = ChunkPlaces::Spread { per_object, index_len: ENTRY * per_object + 4 };
            counts.fill(1);
            counts[0] = grid.shape[0].div_ceil(samples);
        } else {
            grid.places = ChunkPlaces::Spread { per_object: 1, index_len: 0 };
        }
        // Dots keep all objects in one folder.
        grid.keys = Some(Keys { metadata: METADATA[0].into(), prefix: "c".into(), separator: '.', counts });
        Grid { header: metadata(content, &grid).len() as u64, ..grid }
    }

    fn shard_index(&self, grid: &Grid, chunks: &[Place]) -> Vec<u8> {
        let ChunkPlaces::Spread { per_object, index_len: 1.. } = grid.places else { return Vec::new() };
        let mut index: Vec<u8> =
            chunks.iter().flat_map(|place| [place.offset, place.len]).flat_map(u64::to_le_bytes).collect();
        index.resize((ENTRY * per_object) as usize, 0xff);
        index.extend(crc32c(&index).to_le_bytes());
        index
    }

    fn header(&self, content: &Content, grid: &Grid, _: &[Place]) -> Vec<u8> {
        metadata(content, grid)
    }

    fn folder_kind(&self, folder: &Folder) -> Option<FolderKind> {
        let [version_3, version_2] = METADATA;
        if (folder.has)(version_3) {
            // Metadata that cannot be read counts as an array's, whose index then says what is wrong.
            let text = (folder.read)(version_3, MAX_METADATA_BYTES);
            let is_group = metadata::parse_json(&text).is_ok_and(|json| json["node_type"] == "group");
            Some(if is_group { FolderKind::Group } else { FolderKind::Array { metadata: version_3 } })
        } else if (folder.has)(version_2) {
            Some(FolderKind::Array { metadata: version_2 })
        } else {
            (folder.has)(".zgroup").then_some(FolderKind::Group)
        }
    }
}

fn metadata(content: &Content, grid: &Grid) -> Vec<u8> {
    let bytes = json!({"name": "bytes", "configuration": {"endian": "little"}});
    let compressor = grid.codecs.iter().map(|codec| match codec {
        Codec::Zstd => json!({"name": "zstd", "configuration": {"level": 0, "checksum": false}}),
        _ => json!({"name": "gzip", "configuration": {"level": 2}}),
    });
    let mut codecs: Vec<_> = [bytes.clone()].into_iter().chain(compressor).collect();
    let mut stored = grid.chunk.clone();
    if let Some(samples) = content.samples_per_shard {
        let sharding = json!({
            "chunk_shape": grid.chunk, "codecs": codecs, "index_codecs": [bytes, {"name": "crc32c"}], "index_location": "end"
        });
        codecs = vec![json!({"name": "sharding_indexed", "configuration": sharding})];
        stored = grid.shape.iter().zip(&grid.chunk).map(|(len, chunk)| len.next_multiple_of(*chunk)).collect();
        stored[0] = samples;
    }
    let metadata = json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": grid.shape,
        "data_type": content.element().word(),
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": stored}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": 0,
        "codecs": codecs,
    });
    format!("{metadata}\n").into_bytes()
}
