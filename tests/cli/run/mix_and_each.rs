//! `mix` and `each`.

use serde_json::Value;

use crate::support::sandbox::{Sandbox, codes, engines};

const MIX: &str = "ranks = 2
    dataset data { format = raw; files = 2; file_size = 1 MiB }
    phase load {
      mix = [reads, writes]; workers = 3; io = direct
      phase reads { share = 70%; read = data | blocks(4 KiB) | shard | draw(700); decode = verify }
      phase writes { share = 30%; write = data | blocks(4 KiB) | shard | draw(1000) }
    }";

const EACH: &str = "ranks = 2
    dataset entries { format = npy; files = 9; sample_size = uniform(100 kB, 900 kB) }
    phase serve {
      each = [put, get, get]; workers = 3
      phase put { write = entries | shuffle | shard }
      phase get { read = entries | shuffle | shard; decode = verify }
    }";

fn column(result: &Value, key: &str) -> Vec<Value> {
    result["phases"].as_array().unwrap().iter().map(|phase| phase[key].clone()).collect()
}

#[test]
fn a_mix_keeps_its_shares_until_a_member_runs_out() {
    for engine in engines() {
        let result = Sandbox::with(MIX).json(&format!("exec w.wl --engine {engine}"));
        assert_eq!(column(&result, "name"), ["load", "reads", "writes"]);
        assert_eq!(column(&result, "requests"), [2000, 1400, 600]);
        assert_eq!(column(&result["plan"], "requests_per_epoch"), [2000, 1400, 600]);
        assert_eq!(result["phases"][0]["turns"], 2000);
    }
}

#[test]
fn a_mix_that_is_capped_has_kept_its_shares_and_its_rate() {
    let result = Sandbox::with(MIX).json("exec w.wl --set load.rate=400/s --set load.duration=0.5s");
    let [turns, reads] = [0, 1].map(|nth| result["phases"][nth]["requests"].as_f64().unwrap());
    assert_eq!(column(&result, "status"), ["capped"; 3]);
    assert!(turns <= 201.0 && (reads - 0.7 * turns).abs() <= 6.0, "{reads} of {turns}");

    // 400 turns a second for 0.5 s are 200 turns, which split 70 to 30.
    let simulated = Sandbox::with(MIX).simulate("w.wl --set load.rate=400/s --set load.duration=0.5s");
    assert_eq!(column(&simulated, "requests"), [200, 140, 60]);
}

#[test]
fn each_reads_from_storage_what_the_same_turn_wrote() {
    let of_reads = |result: &Value, key: &str| result["phases"][2][key].as_u64().unwrap();
    for engine in engines() {
        let sandbox = Sandbox::with(EACH);
        let result = sandbox.json(&format!("exec w.wl --engine {engine} --set serve.epochs=2"));
        assert_eq!(column(&result, "samples"), [54, 18, 36]);
        assert_eq!([&result["phases"][0]["turns"], &result["phases"][1]["syncs"]], [18, 18]);
        assert!(!codes(&result["warnings"]).contains(&"cached"), "{}", result["warnings"]);
        if sandbox.counts_device_bytes() {
            assert!(of_reads(&result, "device_bytes") >= of_reads(&result, "bytes"), "{engine}");
        }
    }

    let sandbox = Sandbox::with(EACH);
    let kept = sandbox.json("exec w.wl --set serve.cache=keep");
    assert!(codes(&kept["warnings"]).contains(&"cached"), "{}", kept["warnings"]);
    if sandbox.counts_device_bytes() {
        // Each entry is read twice, so one fetch of every entry would be half of the bytes.
        assert!(of_reads(&kept, "device_bytes") < of_reads(&kept, "bytes") / 2);
    }
}

#[test]
fn a_member_runs_alone_and_the_saved_workload_runs_again() {
    let sandbox = Sandbox::with(EACH);
    assert_eq!(codes(&sandbox.run("exec w.wl --phase get --format json").exits(2).json()["errors"]), ["missing_data"]);
    sandbox.json("exec w.wl --phase serve --out out");
    assert_eq!(column(&sandbox.json("exec w.wl --phase get"), "samples"), [0, 0, 9]);
    assert_eq!(column(&sandbox.json("exec out/resolved.wl"), "samples"), [27, 9, 18]);
}

#[test]
fn the_bundled_inference_workloads_run() {
    let sandbox = Sandbox::new();
    let rag = sandbox.json(
        "exec std/inference/rag --set graph.file_size=8MiB --set passages.file_size=4MiB --set query.duration=0.5s",
    );
    let (queries, reads) =
        (rag["phases"][0]["turns"].as_u64().unwrap(), rag["phases"][1]["requests"].as_u64().unwrap());
    // Each of the 8 workers may be part of the way through another.
    assert!((200 * queries..=200 * (queries + 8)).contains(&reads), "{queries} {reads}");
    assert_eq!(rag["phases"][1]["request_sizes"]["max"], 8192);

    let cache =
        sandbox.json("exec std/inference/kv_cache --set entries.sample_size=1MiB --set earlier_turns.sample_size=1MiB");
    assert_eq!(column(&cache, "bytes"), [96 << 20, 16 << 20, 16 << 20, 64 << 20]);
}

#[test]
fn a_member_deletes_what_its_turn_has_finished_with() {
    let sandbox = Sandbox::with(
        "ranks = 2\ndataset e { format = raw; files = 40; file_size = 10 kB }
        phase p {
          each = [put, get, remove]; workers = 2; epochs = 2
          phase put { write = e | shard }
          phase get { read = e | shard; decode = verify }
          phase remove { delete = e | shard }
        }",
    );
    let result = sandbox.json("exec w.wl");
    assert_eq!(column(&result, "requests"), [240, 80, 80, 80]);
    assert!(sandbox.tree("wl-data/w/e").keys().all(|name| name.starts_with('.')));
    // The marker does not claim that the files are there.
    assert_eq!(codes(&sandbox.run("exec w.wl --phase get --format json").json()["errors"]), ["missing_data"]);
    let early = sandbox.run("plan w.wl --set p.each=[put,remove,get]").exits(2);
    assert!(early.stderr.contains("`remove` may remove 00000000.bin before `get` gets to it"), "{}", early.stderr);
}

#[test]
fn a_mix_deletes_only_files_that_no_other_member_needs() {
    let sandbox = Sandbox::with(
        "dataset e { format = raw; files = 40; file_size = 10 kB }
        phase p {
          mix = [get, remove]
          phase get { share = 80%; read = e | skip(10) | draw(40) }
          phase remove { share = 20%; delete = e | take(10) }
        }",
    );
    // The second run first generates the ten files again.
    for _ in 0..2 {
        assert_eq!(column(&sandbox.json("exec w.wl"), "requests"), [50, 40, 10]);
        assert_eq!(sandbox.tree("wl-data/w/e").keys().filter(|name| name.ends_with(".bin")).count(), 30);
    }
    sandbox.run("plan w.wl --set p.remove.delete=e|take(11)").exits(2);
    sandbox.run("plan w.wl --set p.epochs=2").exits(2);
}

#[test]
fn compressed_chunks_are_not_read_in_the_turn_that_writes_them() {
    let ran =
        Sandbox::with(EACH).run("plan w.wl --format json --set entries.format=zarr --set entries.compression=zstd");
    assert_eq!(codes(&ran.exits(2).json()["errors"]), ["inapplicable"]);
}
