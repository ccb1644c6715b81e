//! Zarr: a file is a folder with one array, whose chunks or shards are objects in it.

mod read;
mod vet;

use serde_json::json;

use super::canvas::{Canvas, Draft};
use super::codec::{Codec, crc32c};
use super::interface::{FileFormat, Index};
use super::layout::{ChunkPlaces, Grid, Keys, Layout, Place};
use super::{Damage, Store};
use crate::lang::spec::{Content, Word};

/// Of versions 3 and 2.
pub const METADATA: [&str; 2] = ["zarr.json", ".zarray"];
/// An entry of a shard's index is an offset and a length.
const ENTRY: u64 = 16;

pub struct Zarr;

impl FileFormat for Zarr {
    fn index(&self, store: &dyn Store) -> Result<Index, Damage> {
        read::index(store)
    }

    /// A shard spans every axis but the first, so its chunks have consecutive numbers.
    fn design(&self, content: &Content, file: u64) -> Layout {
        let mut grid = Grid::generated(content, file);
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
        grid.keys = Some(Keys { metadata: METADATA[0], prefix: "c", separator: '.', counts });
        Grid { header: metadata(content, &grid).len() as u64, ..grid }.into()
    }

    fn paint(&self, _: &Draft, _: &mut Canvas) {
        unreachable!("a Zarr array is chunks, not records");
    }
}

pub fn metadata(content: &Content, grid: &Grid) -> Vec<u8> {
    let bytes = json!({"name": "bytes", "configuration": {"endian": "little"}});
    let compressor = grid.codecs.iter().map(|codec| match codec {
        Codec::Zstd => json!({"name": "zstd", "configuration": {"level": 0, "checksum": false}}),
        _ => json!({"name": "gzip", "configuration": {"level": 2}}),
    });
    let (mut codecs, mut stored): (Vec<_>, _) =
        ([bytes.clone()].into_iter().chain(compressor).collect(), grid.chunk.clone());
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

/// What follows the chunks of a shard; nothing where there are no shards.
pub fn shard_index(grid: &Grid, places: &[Place]) -> Vec<u8> {
    let ChunkPlaces::Spread { per_object, index_len: 1.. } = grid.places else { return Vec::new() };
    let mut index: Vec<u8> =
        places.iter().flat_map(|place| [place.offset, place.len]).flat_map(u64::to_le_bytes).collect();
    index.resize((ENTRY * per_object) as usize, 0xff);
    index.extend(crc32c(&index).to_le_bytes());
    index
}
