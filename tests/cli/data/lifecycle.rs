//! Datasets at rest.

use std::collections::HashSet;
use std::fs;

use insta::assert_snapshot;

use crate::support::sandbox::{Ran, Sandbox, wait_for_io, wait_until};

const FOLDER: &str = "wl-data/w/data";

fn dataset(fields: &str) -> Sandbox {
    Sandbox::with(&format!("dataset data {{ {fields} }}\nphase scan {{ read = data; decode = verify }}"))
}

/// Stored datasets are verified against these bytes, so they may never change.
#[test]
fn names_content_and_markers_are_pinned() {
    let datasets = [
        "format = raw; files = 3; folders = 2; names = \"part-###x\"; file_size = uniform(1 kB, 9 kB)",
        "format = raw; files = 2; samples_per_file = 2; sample_size = lognormal(5 kB, stdev: 2 kB); seed = 7",
        "format = npy; samples_per_file = 3; shape = [5, 7]; type = float32",
        "format = npz; files = 2; sample_size = normal(5 kB, stdev: 1 kB)",
    ];
    let listing = datasets.map(|fields| {
        let sandbox = dataset(fields);
        sandbox.run("gen w.wl").exits(0);
        let describe = |(name, bytes): (String, Vec<u8>)| match serde_json::from_slice::<serde_json::Value>(&bytes) {
            Ok(marker) => format!("  {name}: {marker}\n"),
            Err(_) => format!("  {name}: {} bytes, CRC {:08x}\n", bytes.len(), crc32fast::hash(&bytes)),
        };
        format!("{fields}\n{}", sandbox.tree(FOLDER).into_iter().map(describe).collect::<String>())
    });
    assert_snapshot!(listing.concat());
}

#[test]
fn every_block_of_payload_is_unique() {
    let sandbox = dataset("format = raw; files = 16; file_size = 256 KiB");
    sandbox.run("gen w.wl").exits(0);
    let files = sandbox.tree(FOLDER);
    let payload = files.iter().filter(|(name, _)| name.ends_with(".bin"));
    let blocks: HashSet<&[u8]> = payload.flat_map(|(_, bytes)| bytes.chunks(16)).collect();
    assert_eq!(blocks.len(), 16 * 256 * 1024 / 16);
}

#[test]
fn a_dataset_grows_and_a_run_may_use_a_prefix() {
    let sandbox = dataset("format = npz; files = 5; sample_size = normal(5 kB, stdev: 1 kB)");
    assert_eq!(sandbox.json("gen w.wl --set data.files=3")["datasets"][0]["files"], 3);
    assert_eq!(sandbox.json("gen w.wl")["datasets"][0]["files"], 2);
    assert_eq!(sandbox.json("exec w.wl --set data.files=2")["phases"][0]["samples"], 2);
    sandbox.run("gen w.wl --data at-once").exits(0);
    assert!(sandbox.tree("wl-data") == sandbox.tree("at-once"));
}

#[test]
fn a_killed_gen_resumes() {
    for format in ["npz", "parquet"] {
        let sandbox = dataset(&format!("format = {format}; files = 100; samples_per_file = 4; sample_size = 200 kB"));
        let mut killed = sandbox.start("gen w.wl");
        wait_until(|| sandbox.path(&format!("{FOLDER}/00000010.{format}")).exists());
        killed.kill().unwrap();
        killed.wait().unwrap();
        assert!(sandbox.json("gen w.wl")["datasets"][0]["files"].as_u64().unwrap() < 100);
        sandbox.run("gen w.wl --data at-once").exits(0);
        assert!(sandbox.tree("wl-data") == sandbox.tree("at-once"));
    }
}

#[test]
fn gen_repairs_missing_and_short_files() {
    let sandbox = dataset("format = npz; files = 4; sample_size = 2 MB");
    sandbox.run("gen w.wl").exits(0);
    let whole = sandbox.tree(FOLDER);
    fs::remove_file(sandbox.path(&format!("{FOLDER}/00000001.npz"))).unwrap();
    sandbox.write(&format!("{FOLDER}/00000002.npz"), &whole["00000002.npz"][..1_234_567]);
    assert_eq!(sandbox.json("gen w.wl")["datasets"][0]["files"], 2);
    assert!(sandbox.tree(FOLDER) == whole);
}

#[test]
fn clean_removes_only_what_wlrun_made() {
    let sandbox = dataset("format = raw; files = 6; folders = 3; file_size = 1 kB");
    sandbox.run("gen w.wl").exits(0);
    sandbox.run("clean w.wl --set data.files=1").exits(0);
    assert_eq!(fs::read_dir(sandbox.path("wl-data")).unwrap().count(), 0);

    sandbox.run("gen w.wl").exits(0);
    let others = ["1/00000007.bin", "notes.txt"];
    others.iter().for_each(|name| sandbox.write(&format!("{FOLDER}/{name}"), "mine"));
    assert_eq!(sandbox.json("clean w.wl")["datasets"][0]["files"], 6);
    assert_eq!(Vec::from_iter(sandbox.tree(FOLDER).into_keys()), others);
}

#[test]
fn other_data_is_never_overwritten() {
    let sandbox = dataset("format = raw; files = 2; file_size = 1 kB");
    sandbox.run("gen w.wl").exits(0);
    sandbox.write(&format!("{FOLDER}/00000002.bin"), "mine");
    sandbox.write("foreign/w/data/thesis.tex", "mine");
    sandbox.write("damaged/w/data/.wlrun-dataset.json", "{");
    sandbox.write("newer/w/data/.wlrun-dataset.json", r#"{"schema": "wlrun.dataset/2"}"#);
    let before = sandbox.tree("");
    let shown = [
        "exec w.wl --set data.file_size=2kB",
        "gen w.wl --set data.files=3",
        "gen w.wl --data foreign",
        "gen w.wl --data damaged",
        "clean w.wl --data newer",
    ]
    .map(|arguments| format!("$ wlrun {arguments}\n{}", sandbox.run(arguments).exits(2).stderr));
    assert_snapshot!(shown.concat());
    assert!(sandbox.tree("") == before);
}

#[test]
fn readers_share_a_dataset_and_a_writer_needs_it_alone() {
    let sandbox = dataset("format = raw; file_size = 1 kB");
    let mut reader = sandbox.start("exec w.wl --set scan.pause=1h");
    wait_for_io(&reader);
    let (second_reader, writer) = (sandbox.run("exec w.wl"), sandbox.run("clean w.wl"));
    reader.kill().unwrap();
    assert_eq!(Ran::from(reader).status, None);
    second_reader.exits(0);
    assert_snapshot!(writer.exits(3).stderr);
}

#[test]
fn only_what_was_written_can_be_read() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; file_size = 8 KiB }
         phase fill { write = data | blocks(1 KiB) | stride(2) }
         phase same { read = data | blocks(1 KiB) | stride(2); decode = verify }
         phase all { read = data | blocks(1 KiB) }",
    );
    sandbox.run("exec w.wl --phase fill --phase same").exits(0);
    let shown = ["exec w.wl", "exec w.wl --phase all"].map(|arguments| sandbox.run(arguments).exits(2).stderr);
    assert_snapshot!(shown.concat());
}
