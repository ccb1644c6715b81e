//! `wlrun exec`, and the result that it gives.

use insta::assert_snapshot;
use serde_json::Value;

use crate::support::sandbox::{LATENCY, Sandbox, assert_close, codes, engines, ways};

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn total(list: &Value, key: &str) -> u64 {
    list.as_array().unwrap().iter().map(|entry| number(&entry[key])).sum()
}

#[test]
fn every_back_end_writes_the_bytes_that_gen_writes() {
    let sandbox = Sandbox::with(
        "ranks = 2
         dataset data { format = raw; files = 3; file_size = 64 KiB }
         phase p { write = data | blocks(16 KiB) | shuffle | shard; workers = 2; request = 4 KiB }",
    );
    for (index, way) in ways().iter().enumerate() {
        let phase = &sandbox.json(&format!("exec w.wl {way} --data {index}"))["phases"][0];
        assert_eq!([&phase["bytes"], &phase["requests"]], [3 << 16, 3 * 16]);
        assert!(sandbox.is_as_generated(&format!("{index}/w/data"), "--set p.write=none --set p.read=data"), "{way}");
    }
}

#[test]
fn stat_and_delete_work_on_names() {
    for engine in engines() {
        let sandbox = Sandbox::with(
            "ranks = 2
             dataset data { format = raw; files = 10; file_size = 1 B }
             phase look { stat = data | shard; epochs = 3; workers = 2 }
             phase drop { delete = data | take(4) | shard }
             phase rest { read = data | skip(4) }
             phase gone { stat = data }",
        );
        let result = sandbox.run(&format!("exec w.wl --engine {engine} --format json")).exits(2).json();
        assert_eq!([0, 1, 2].map(|phase| number(&result["phases"][phase]["requests"])), [30, 4, 12]);
        assert_eq!(codes(&result["errors"]), ["unwritten_range"]);
        assert_eq!(sandbox.json("gen w.wl")["datasets"][0]["files"], 4);

        std::fs::remove_file(sandbox.path("wl-data/w/data/00000007.bin")).unwrap();
        let missing = sandbox.run(&format!("exec w.wl --engine {engine} --format json")).exits(3).json();
        assert_eq!((codes(&missing["errors"]), &missing["errors"][0]["rank"]), (vec!["missing_file"], &1.into()));
    }
}

#[test]
fn the_shared_file_example_runs_as_written() {
    let result = Sandbox::new().json("exec std/examples/shared_file --set scan.decode=verify");
    for phase in result["phases"].as_array().unwrap() {
        assert_eq!([&phase["bytes"], &phase["requests"], &phase["overhead_bytes"]], [4000 * 47_008, 4000, 0]);
    }
}

const TRAINING: &str = "ranks = 2
    dataset data { format = npy; files = 21; sample_size = 40 kB }
    phase p { read = data | shuffle | shard; batch = 2; compute = 2 ms; epochs = 2; workers = 2 }";

#[test]
fn a_result_agrees_with_its_plan_and_itself() {
    let sandbox = Sandbox::with(TRAINING);
    let result = sandbox.json("exec w.wl --out out");
    assert_eq!(serde_json::from_slice::<Value>(&sandbox.read("out/result.json")).unwrap(), result);
    let phase = &result["phases"][0];
    assert_eq!([&phase["samples"], &phase["bytes"], &phase["steps"]], [40, 40 * 40_000, 10]);
    // NumPy pads its header to 128 bytes.
    assert_eq!([&phase["overhead_bytes"], &phase["requests"], &phase["opens"]], [40 * 128, 40, 40]);
    assert_eq!([total(&phase["ranks"], "bytes"), total(&phase["epochs"], "bytes")], [40 * 40_000; 2]);
    let seconds = phase["seconds"].as_f64().unwrap();
    // A busy machine can only lengthen the steps.
    assert!(seconds >= 10.0 * 0.002);
    assert_eq!(phase["bytes_per_second"], 40.0 * 40_000.0 / seconds);
    // Each epoch waits for its first batch, whose two files are read at once, and then computes for 5 steps.
    assert_close(&sandbox.simulate("w.wl")["phases"][0]["seconds"], 2.0 * (LATENCY + 5.0 * 0.002));
}

/// Keys may be added to this list, but never taken from it.
#[test]
fn result_keys_are_pinned() {
    fn paths(prefix: &str, value: &Value) -> Vec<String> {
        match value {
            Value::Object(keys) => {
                keys.iter().flat_map(|(key, value)| paths(&format!("{prefix}.{key}"), value)).collect()
            }
            Value::Array(items) if !items.is_empty() => paths(&format!("{prefix}[]"), &items[0]),
            _ => vec![prefix.into()],
        }
    }
    let mut result = Sandbox::in_memory(TRAINING).json("exec w.wl --set p.cache=keep");
    result["plan"] = Value::Null;
    // Whether there is anything to try depends on the machine.
    assert_snapshot!(paths("", &result).join("\n").replace("try_next[]", "try_next"));
}

#[test]
fn the_resolved_workload_runs_the_same_again() {
    let sandbox = Sandbox::new();
    let changes = "--set data.files=24 --set train.batch=4 --set accelerator=a100 --set seed=5";
    sandbox.run(&format!("exec std/examples/dlrm {changes} --out out --set train.min_au=none")).exits(0);
    let ops = |source: &str| sandbox.run(&format!("plan {source} --ops")).exits(0).stdout;
    assert_eq!(ops("out/resolved.wl"), ops(&format!("std/examples/dlrm {changes}")));
    let demand = &sandbox.json("plan out/resolved.wl")["phases"][0]["demand_samples_per_second"];
    assert_eq!(*demand, 4e9 / 7e6);
}

#[test]
fn a_second_result_in_one_folder_keeps_the_first() {
    let sandbox = Sandbox::with(TRAINING);
    sandbox.run("exec w.wl --out out").exits(0);
    let first = sandbox.read("out/result.json");
    sandbox.run("exec w.wl --out out").exits(0);
    assert_eq!(sandbox.read("out/result.1.json"), first);
}

#[test]
fn a_missed_floor_exits_with_one() {
    // Each batch takes at least 20 ms to preprocess, for 2 ms of compute.
    let arguments = "exec w.wl --set p.min_au=50% --set p.preprocess=20ms --format json";
    let result = Sandbox::with(TRAINING).run(arguments).exits(1).json();
    assert_eq!((&result["status"], &result["phases"][0]["au_met"]), (&"complete".into(), &false.into()));
}

#[test]
fn one_step_gives_no_utilisation_but_a_reason() {
    let phase = &Sandbox::with(TRAINING).json("exec w.wl --set p.steps=1")["phases"][0];
    assert!(phase["au"].is_null() && phase["au_reason"].as_str().unwrap().contains("two steps"));
}

#[test]
fn the_result_says_whether_the_page_cache_served_it() {
    let sandbox = Sandbox::with("dataset data { format = raw; files = 4; file_size = 1 MiB }\nphase p { read = data }");
    let cold = sandbox.json("exec w.wl --set p.epochs=2");
    let warm = sandbox.json("exec w.wl --set p.cache=keep --set p.epochs=4");
    assert!(codes(&warm["warnings"]).contains(&"cached"), "{}", warm["warnings"]);
    if sandbox.counts_device_bytes() {
        assert_eq!(cold["phases"][0]["cache"]["outcome"], "evicted");
        assert!(!codes(&cold["warnings"]).contains(&"cached"), "{}", cold["warnings"]);
        // The cold run fetches the 4 MiB in both epochs. The warm run does not fetch them even once.
        assert!(number(&cold["phases"][0]["device_bytes"]) >= 8 << 20);
        assert!(number(&warm["phases"][0]["device_bytes"]) < 4 << 20);
    }
}

#[test]
fn after_a_capped_write_later_phases_see_what_was_written() {
    let sandbox = Sandbox::with(
        "ranks = 2
         dataset data { format = raw; file_size = 1 GiB }
         phase fill { write = data | blocks(4 KiB) | shard(contiguous); rate = 200/s; duration = 1 s }
         phase scan { read = data | blocks(4 KiB) | shard; decode = verify }",
    );
    let result = sandbox.json("exec w.wl");
    let [fill, scan] = [0, 1].map(|index| &result["phases"][index]);
    assert_eq!((&fill["status"], &scan["bytes"]), (&"capped".into(), &fill["bytes"]));
    assert!((1..=201).contains(&number(&fill["requests"])));
    assert_eq!(sandbox.simulate("w.wl --phase fill")["phases"][0]["requests"], 200);
    assert!(codes(&result["warnings"]).contains(&"partial_dataset"));
}

#[test]
fn every_way_to_read_a_partly_written_file_moves_what_was_written() {
    let sandbox = Sandbox::with(
        "ranks = 1
         dataset data { format = raw; samples_per_file = 4000; samples_per_chunk = 3; sample_size = 4 KiB }
         phase fill { write = data; request = 4 KiB; rate = 100/s; duration = 200 ms }
         phase whole { read = data }
         phase by_chunk { read = data | chunks }
         phase by_sample { read = data | samples }
         phase by_block { read = data | blocks(1000 B) }",
    );
    let result = sandbox.json("exec w.wl");
    let phases = result["phases"].as_array().unwrap();
    assert_eq!((phases.len(), &phases[0]["status"]), (5, &"capped".into()));
    for phase in phases {
        assert_eq!(phase["bytes"], phases[0]["bytes"], "{}", phase["name"]);
    }
}

#[test]
fn blocks_of_chunks_include_the_gaps_between_records() {
    let sandbox = Sandbox::with(
        "dataset data { format = lmdb; samples_per_file = 4; samples_per_chunk = 2; sample_size = 100 B }
         phase p { read = data | chunks | blocks(100 B) }",
    );
    // An LMDB node has a header of 8 bytes and a key of 8 bytes, and one such gap lies inside each chunk.
    assert_eq!(sandbox.json("exec w.wl")["phases"][0]["bytes"], 4 * 100 + 2 * 16);
}

#[test]
fn more_workers_than_descriptors() {
    let sandbox = Sandbox::with(
        "ranks = 100
         dataset data { format = parquet; files = 400; samples_per_file = 4; samples_per_chunk = 2; sample_size = 1 kB }
         phase p { read = data | chunks | shuffle | shard; workers = 4; batch = 2; compute = 1 ms; decode = verify }",
    );
    for engine in engines() {
        let script = format!("ulimit -n 256 && \"$WLRUN\" exec w.wl --format json --engine {engine}");
        let result = sandbox.shell(&script).exits(0).json();
        assert_eq!((&result["engine"], &result["phases"][0]["samples"]), (&(*engine).into(), &1600.into()));
        assert!(codes(&result["warnings"]).contains(&"limited_concurrency"));
    }
}

#[test]
#[ignore = "needs `script`, for a terminal"]
fn a_terminal_shows_progress_and_time_left_and_a_pipe_does_not() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; files = 20; file_size = 1 kB }; phase p { read = data; batch = 1; compute = 100 ms }",
    );
    let shown = sandbox
        .shell(r#"TERM=xterm script -qec 'stty cols 100 rows 20; "$WLRUN" exec w.wl' /dev/null"#)
        .exits(0)
        .stdout;
    let percentages = shown.split("% · ").filter_map(|before| before.rsplit(' ').next()?.parse::<u8>().ok());
    assert!(percentages.max() > Some(0) && shown.contains("s left"), "{shown}");
    assert_eq!(sandbox.run("exec w.wl --set data.files=2").exits(0).stderr, "");
}

#[test]
fn a_rank_with_one_worker_takes_little_memory() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; file_size = 4 MB }
        phase p { read = data | blocks(4 KiB) | draw(2); batch = 1; compute = 1 ms }",
    );
    sandbox.run("gen w.wl").exits(0);
    let peak = |ranks: u64| {
        sandbox.json(&format!("exec w.wl --engine null --set ranks={ranks}"))["peak_memory_bytes"].as_u64().unwrap()
    };
    let per_rank = (peak(30_000) - peak(5000)) / 25_000;
    assert!(per_rank < 2200, "{per_rank} bytes");
}
