//! Recorded reads are matched with the samples, chunks and columns of the files' formats.

use super::staged_job::field;
use crate::support::sandbox::Sandbox;

/// Records wlrun as it runs `phase` on a generated dataset. Returns the inferred workload.
fn recorded(dataset: &str, phase: &str, prepare: impl FnOnce(&Sandbox)) -> String {
    let sandbox = Sandbox::with(&format!("dataset data {{ path = \"set\"; {dataset} }}\nphase p {{ {phase} }}"));
    sandbox.run("gen w.wl --data data").exits(0);
    prepare(&sandbox);
    sandbox.shell("$WLRUN record --out job -- $WLRUN exec w.wl --data data --engine threads").exits(0);
    let text = String::from_utf8(sandbox.read("job/workload.wl")).unwrap();
    println!("{text}");
    sandbox.run("plan job/workload.wl").exits(0);
    text
}

#[test]
fn the_columns_and_row_groups_of_a_table_are_found() {
    let table = "format = parquet; files = 4; samples_per_file = 400; samples_per_chunk = 100\n\
                 column c { type = float32; count = 6; length = 400 }";
    let text = recorded(table, r#"read = data | chunks | shuffle | shard | select("c_0", "c_3")"#, |_| {});
    assert!(text.contains(r#"read = data | chunks | shuffle | shard | select("c_0", "c_3")"#));
}

#[test]
fn a_folder_of_chunks_is_one_file() {
    let array = "format = zarr; samples_per_file = 64; samples_per_chunk = 1; sample_size = 32 KiB";
    let text = recorded(array, "read = data | samples | shuffle | shard; open = per_sample", |_| {});
    assert_eq!(field(&text, "existing"), Some("\"00000000.zarr\""));
    assert_eq!(field(&text, "read"), Some("data | samples | shuffle | shard"));
}

#[test]
fn reads_that_ignore_the_format_are_ranges_of_raw_files() {
    let records = "format = tfrecord; files = 4; samples_per_file = 512; sample_size = 2 kB";
    let text = recorded(records, "read = data | blocks(16 KiB) | shuffle | shard", |_| {});
    assert_eq!(field(&text, "format"), Some("raw"));
    assert_eq!(field(&text, "read"), Some("data | blocks(16 KiB) | shuffle | shard"));
}

#[test]
fn the_glob_leaves_out_files_of_other_names() {
    let stranger = |sandbox: &Sandbox| sandbox.write("data/set/00000001_mask.bin", [1; 5000]);
    let text = recorded("format = raw; files = 20; file_size = 50 kB", "read = data | shard", stranger);
    assert_eq!(field(&text, "existing"), Some("\"*[0-9].bin\""));
}
