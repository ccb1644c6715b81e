//! The `list` verb.

use serde_json::Value;

use crate::support::sandbox::{Sandbox, codes, engines};
use crate::support::simulation::{assert_near, simulated};

const EXISTING: &str = r#"ranks = 2; dataset data { existing = "train/**/*.bin"; format = raw }"#;

/// `train` has 4 folders with 8 entries in all, of which one is not the dataset's.
fn with_files(body: &str) -> Sandbox {
    let sandbox = Sandbox::with(body);
    for name in ["a/1.bin", "a/2.bin", "a/notes.txt", "b/deep/3.bin", "4.bin", "../elsewhere/5.bin"] {
        sandbox.write(&format!("wl-data/train/{name}"), "bytes");
    }
    sandbox
}

fn counts(phase: &Value) -> [u64; 3] {
    ["folders", "entries", "bytes"].map(|key| phase[key].as_u64().unwrap())
}

#[test]
fn every_rank_lists_every_folder_unless_they_are_sharded() {
    let phases = "phase all { list = data; workers = 3 }; phase once { list = data | shard; epochs = 3 }";
    let sandbox = with_files(&format!("{EXISTING}; {phases}"));
    for engine in engines() {
        let result = sandbox.json(&format!("exec w.wl --engine {engine}"));
        assert_eq!(counts(&result["phases"][0]), [2 * 4, 2 * 8, 0]);
        assert_eq!(counts(&result["phases"][1]), [3 * 4, 3 * 8, 0]);
        // A small folder takes one call for its entries, and one that finds its end and counts as overhead.
        assert_eq!([&result["phases"][0]["requests"], &result["phases"][0]["overhead_requests"]], [2 * 4, 2 * 4]);
    }
    let plan = sandbox.json("plan w.wl");
    assert_eq!(plan["phases"][0]["entries_per_epoch"], 2 * 7);
    assert_eq!(plan["phases"][0]["requests_per_epoch"], 2 * 4);
    let ops = sandbox.run("plan w.wl --ops --phase all --rank 0").exits(0).lines();
    let paths: Vec<&str> = ops.iter().map(|op| op["path"].as_str().unwrap()).collect();
    assert_eq!(paths, ["train", "train/a", "train/b", "train/b/deep"]);
    assert!(sandbox.run("exec w.wl").exits(0).stdout.contains("entries/s · 16 in all, in 8 folders"));
    assert!(codes(&sandbox.json("lint w.wl")["findings"]).is_empty());
}

#[test]
fn a_generated_dataset_is_listed_after_a_write_and_after_a_delete() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; files = 10; folders = 3; file_size = 1 KiB }
        phase make { write = data }; phase full { list = data }
        phase drop { delete = data }; phase empty { list = data }",
    );
    let phases = &sandbox.json("exec w.wl")["phases"];
    let in_top_folder = std::fs::read_dir(sandbox.path("wl-data/w/data")).unwrap().count() as u64;
    assert_eq!(counts(&phases[1]), [4, in_top_folder + 10, 0]);
    assert_eq!(counts(&phases[3]), [4, in_top_folder, 0]);
    assert_eq!(sandbox.json("plan w.wl")["phases"][1]["entries_per_epoch"], 3 + 10);
}

#[test]
fn a_folder_waits_for_its_parent_in_a_simulation() {
    let body = "dataset data { format = raw; files = 80; folders = 8; file_size = 1 KiB }
        phase index { list = data; workers = 9 }";
    let phase = &simulated("latency = 1 ms; open_latency = 3 ms", body)["phases"][0];
    assert_eq!(counts(phase), [9, 88, 0]);
    // The top folder, and then all others at once. Each takes an open and two requests.
    assert_near(&phase["seconds"], 2.0 * (0.003 + 0.002), 1e-3);
    assert_near(&phase["entries_per_second"], 88.0 / 0.010, 1e-3);
}

#[test]
fn a_duration_ends_a_listing() {
    let sandbox =
        with_files(&format!("{EXISTING}; phase index {{ list = data; workers = 4; rate = 5/s; duration = 100 ms }}"));
    let phase = &sandbox.json("exec w.wl")["phases"][0];
    assert_eq!(phase["status"], "capped");
    assert!(phase["folders"].as_u64() < Some(8));
}

#[test]
fn a_stream_may_choose_folders_but_not_join_them() {
    let sandbox = with_files(&format!("{EXISTING}; phase index {{ list = data | reverse | repeat(3) }}"));
    assert_eq!(counts(&sandbox.json("exec w.wl")["phases"][0]), [2 * 3 * 4, 2 * 3 * 8, 0]);
    assert_eq!(sandbox.json("plan w.wl")["phases"][0]["entries_per_epoch"], 2 * 3 * 7);
    assert!(sandbox.run("plan w.wl --set index.list=data|group(2)").exits(2).stderr.contains("is one folder"));
}

#[test]
fn max_and_sweep_judge_the_phase_after_the_listing() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; files = 4000; folders = 4; file_size = 1 MB }
        phase index { list = data }
        phase train { read = data | shard; batch = 1; compute = 10 ms; min_au = 90%; workers = 2 }",
    );
    sandbox.write("s.wl", "storage s { bandwidth = 250 MB/s }");
    assert_eq!(sandbox.json("max w.wl --simulate --storage s.wl")["ranks"], 2);
    let text = sandbox.run("sweep w.wl --simulate --storage s.wl --vary ranks=1,2,4").exits(0).stdout;
    assert!(text.contains("`train` holds its AU floor on the most ranks at `ranks=2`"), "{text}");
}

#[test]
fn only_a_listing_that_is_measured_for_itself_warns_of_the_cache() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; files = 8; folders = 2; file_size = 4 KiB }
        phase index { list = data }
        phase train { read = data; batch = 1; compute = 1 ms }",
    );
    let warns = |flags: &str| {
        let result = sandbox.json(&format!("exec w.wl {flags}"));
        let mut warnings = result["warnings"].as_array().unwrap().iter();
        warnings.any(|warning| warning["code"] == "cached" && warning["phase"] == "index")
    };
    assert_eq!([warns(""), warns("--phase index")], [false, true]);
}
