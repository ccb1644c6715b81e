//! When files are opened: `open`, `persistent_workers` and `first_request`.

use serde_json::{Value, json};

use crate::support::sandbox::{LATENCY, Sandbox, assert_close, engines};

const RAW: &str = "dataset data { format = raw; files = 4; samples_per_file = 8; sample_size = 8 KiB }";

/// The result of the last phase, from each engine, with `io = mmap`, and in a simulation.
fn in_every_way(sandbox: &Sandbox, flags: &str) -> Vec<Value> {
    let mut commands: Vec<String> = engines().iter().map(|engine| format!("exec w.wl --engine {engine}")).collect();
    commands.push("exec w.wl --set p.io=mmap".into());
    commands.push("simulate w.wl --set data.storage.iops=1000".into());
    commands.iter().map(|command| sandbox.json(&format!("{command} {flags}"))["phases"][0].take()).collect()
}

#[test]
fn each_way_to_open_makes_its_number_of_opens() {
    // Each of the two ranks takes all 32 samples twice, and turns to another file with each sample.
    let phase = "read = data | samples | interleave(4) | group(8); epochs = 2";
    for (fields, first_epoch, both_epochs) in [
        ("open = per_sample", 64, 128),
        ("open = keep", 8, 16),
        ("open = keep(4)", 8, 16),
        ("open = keep(3)", 64, 128),
        ("open = keep; persistent_workers = true", 8, 8),
        ("open = at_start; workers = 3", 8, 8),
    ] {
        let sandbox = Sandbox::with(&format!("ranks = 2; {RAW}; phase p {{ {phase}; {fields} }}"));
        let plan = sandbox.json("plan w.wl")["phases"][0].take();
        assert_eq!(
            (&plan["opens_per_epoch"], &plan["opens_are_exact"]),
            (&json!(first_epoch), &json!(true)),
            "{fields}"
        );
        for result in in_every_way(&sandbox, "") {
            assert_eq!([&result["opens"], &result["samples"]], [both_epochs, 128], "{fields}");
        }
    }
}

#[test]
fn the_members_of_a_group_take_the_outer_phases_way_to_open() {
    let sandbox = Sandbox::with(&format!(
        "{RAW}
        phase p {{
          each = [a, b]; open = at_start; workers = 3; epochs = 2
          phase a {{ read = data | samples | shuffle }}
          phase b {{ read = data | samples | shuffle; open = per_sample }}
        }}"
    ));
    for phases in [sandbox.json("exec w.wl")["phases"].take(), sandbox.simulate("w.wl")["phases"].take()] {
        assert_eq!([&phases[1]["opens"], &phases[2]["opens"]], [4, 64]);
    }
}

#[test]
fn ranks_that_share_a_thread_open_their_files_at_the_same_time() {
    let sandbox = Sandbox::with(
        "dataset data { format = parquet; files = 20; samples_per_file = 8; sample_size = 1 KiB }
        phase p { read = data | chunks; open = at_start; workers = 2; batch = 8; compute = 1 ms }",
    );
    // A simulation runs all ranks on one thread. Each rank reads 20 footers in turn, and then its first chunk.
    for ranks in [1, 16] {
        let result = sandbox.simulate(&format!("w.wl --set ranks={ranks}"));
        assert_close(&result["phases"][0]["seconds_to_first_step"], 21.0 * LATENCY);
    }
}

#[test]
fn a_kept_files_headers_are_read_once() {
    for format in ["parquet", "orc", "hdf5"] {
        let sandbox = Sandbox::with(&format!(
            "dataset data {{ format = {format}; files = 3; samples_per_file = 8; samples_per_chunk = 2; sample_size = 4 KiB }}
            phase p {{ read = data | chunks; decode = verify }}"
        ));
        let overhead = |flags: &str| sandbox.json(&format!("exec w.wl {flags}"))["phases"][0]["overhead_bytes"].take();
        // One worker that takes the files in order opens each once.
        let in_order = overhead("");
        assert_ne!(overhead("--set p.read=data|chunks|interleave(3)"), in_order, "{format}");
        for open in ["keep", "at_start"] {
            let flags = format!("--set p.read=data|chunks|interleave(3) --set p.open={open}");
            assert_eq!(overhead(&flags), in_order, "{format}, {open}");
        }
    }
}

#[test]
fn a_cold_epoch_fetches_pages_that_were_mapped_in_the_epoch_before() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; files = 2; samples_per_file = 16; sample_size = 64 KiB }
        phase p { read = data | samples | shuffle; io = mmap; workers = 2; epochs = 3; persistent_workers = true }",
    );
    if !sandbox.counts_device_bytes() {
        return;
    }
    for open in ["keep", "at_start"] {
        let result = sandbox.json(&format!("exec w.wl --set p.open={open}"))["phases"][0].take();
        assert_eq!(result["cache"]["outcome"], "evicted", "{open}");
        assert!(result["device_bytes"].as_u64().unwrap() >= 3 * (2 << 20), "{open}: {result}");
    }
}

#[test]
fn the_first_request_after_an_open_is_split() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; files = 3; file_size = 110 KiB }
        phase p { read = data; first_request = 4 KiB; request = 64 KiB; decode = verify }",
    );
    let lengths: Vec<Value> = sandbox.run("plan w.wl --ops").lines().iter().map(|op| op["length"].clone()).collect();
    assert_eq!(lengths, [4 << 10, 60 << 10, 46 << 10].repeat(3));
    let plan = sandbox.json("plan w.wl")["phases"][0].take();
    assert_eq!((&plan["requests_per_epoch"], &plan["requests_are_exact"]), (&json!(9), &json!(true)));
    for result in in_every_way(&sandbox, "") {
        assert_eq!(result["requests"], 9);
    }
    // Of a file's 11 blocks, only the first follows an open.
    for result in in_every_way(&sandbox, "--set p.read=data|blocks(10KiB)") {
        assert_eq!(result["requests"], 3 * 12);
    }
}

#[test]
fn a_footer_is_read_after_each_open_and_is_no_payload() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; files = 3; file_size = 110 KiB }
        phase p { read = data; footer_request = 2 KiB; first_request = 4 KiB; request = whole; decode = verify }",
    );
    assert_eq!(sandbox.json("plan w.wl")["phases"][0]["index_bytes_per_epoch"], 3 * 2048);
    for result in in_every_way(&sandbox, "") {
        let counts = ["bytes", "requests", "overhead_bytes", "overhead_requests"].map(|key| result[key].clone());
        assert_eq!(counts, [3 * 110 * 1024, 3 * 2, 3 * 2048, 3]);
    }
    let refused = sandbox.run("plan w.wl --set data.format=tfrecord").exits(2);
    assert!(refused.stderr.contains("unless the dataset has `format = raw`"), "{}", refused.stderr);
}

#[test]
fn too_few_descriptors_are_refused_before_the_run() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; files = 200; samples_per_file = 2; sample_size = 1 KiB }
        phase p { read = data | samples | shuffle; open = keep }",
    );
    for open in ["keep", "at_start"] {
        let refused = sandbox.shell(&format!("ulimit -n 128; $WLRUN exec w.wl --set p.open={open}")).exits(2);
        assert!(refused.stderr.contains("would keep up to 200 files open"), "{}", refused.stderr);
        assert!(!sandbox.path("wl-data").exists());
    }
    sandbox.shell("ulimit -n 128; $WLRUN exec w.wl --set 'p.open=keep(50)'").exits(0);
    let result = sandbox.shell("ulimit -Sn 128; $WLRUN exec w.wl --format json").exits(0).json();
    assert_eq!(result["phases"][0]["opens"], 200);
}

#[test]
fn a_way_to_open_that_cannot_apply_is_an_error() {
    for (fields, named) in [
        ("write = data; open = at_start", "`open = at_start` does not apply to `write`"),
        ("read = data; open = per_sample", "needs single samples"),
        ("read = data | samples | group(2) | coalesce(gap: 1 KiB); open = per_sample", "beside `coalesce`"),
        ("read = data; persistent_workers = true", "keeps no files"),
        ("read = data; open = keep(0)", "at least 1"),
        ("read = data; cache = keep(2)", "a way to open files"),
        ("read = data; open = at_start; first_request = 4 KiB", "no request follows an open"),
        ("write = data; first_request = 4 KiB", "`first_request` does not apply to `write`"),
    ] {
        let refused = Sandbox::with(&format!("{RAW}; phase p {{ {fields} }}")).run("plan w.wl").exits(2);
        assert!(refused.stderr.contains(named), "{fields}: {}", refused.stderr);
    }
}
