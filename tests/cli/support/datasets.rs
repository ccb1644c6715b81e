//! A small dataset in each format.

use crate::support::sandbox::Sandbox;

const ARRAY: &str = "samples_per_file = 10; shape = [30, 25]; type = float32";
const SIZED: &str = "samples_per_file = 10; sample_size = 3000 B";
pub const DRAWN: &str = "samples_per_file = 10; sample_size = uniform(1 kB, 5 kB)";
const IMAGE: &str = "sample_size = 30 kB";

/// The fields of datasets with 30,000 B in each file, or about that where sizes are drawn.
pub fn datasets() -> Vec<String> {
    let variants = [
        ("raw", SIZED, ""),
        ("npy", ARRAY, "samples_per_chunk = 4"),
        ("npz", ARRAY, ""),
        ("parquet", SIZED, "samples_per_chunk = 4"),
        ("parquet", SIZED, "compression = zstd"),
        ("arrow", DRAWN, "samples_per_chunk = 4"),
        ("arrow", ARRAY, "samples_per_chunk = 4; compression = lz4"),
        ("tfrecord", DRAWN, "samples_per_chunk = 4"),
        ("tfrecord", SIZED, "compression = gzip"),
        ("webdataset", DRAWN, "samples_per_chunk = 4"),
        ("hdf5", ARRAY, ""),
        ("hdf5", ARRAY, "samples_per_chunk = 4; chunk_shape = [16, 10]"),
        ("hdf5", SIZED, "samples_per_chunk = 4; compression = gzip"),
        ("zarr", ARRAY, "samples_per_chunk = 4"),
        ("zarr", SIZED, "samples_per_chunk = 2; samples_per_shard = 4; compression = zstd"),
        ("adios2", ARRAY, "steps = 5; writers = 2; aggregators = 2"),
        ("adios2", SIZED, "writers = 5"),
        ("lmdb", DRAWN, "samples_per_chunk = 4"),
        ("jpeg", IMAGE, ""),
        ("png", IMAGE, ""),
        ("csv", SIZED, "samples_per_chunk = 4"),
        ("csv", SIZED, "compression = gzip"),
        ("jsonl", DRAWN, "samples_per_chunk = 4"),
        ("jsonl", SIZED, "compression = zstd"),
        ("mds", DRAWN, "samples_per_chunk = 4"),
        ("mds", SIZED, "compression = zstd"),
        ("indexed_binary", DRAWN, ""),
        ("safetensors", DRAWN, ""),
    ];
    variants.map(|(format, sample, more)| format!("format = {format}; files = 2; {sample}; {more}")).into()
}

pub fn generated(dataset: &str, phase: &str) -> Sandbox {
    let sandbox = Sandbox::with(&format!("dataset data {{ {dataset} }}\nphase p {{ {phase} }}"));
    sandbox.run("gen w.wl").exits(0);
    sandbox
}
