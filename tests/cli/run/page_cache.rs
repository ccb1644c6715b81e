//! Reads that memory served are noticed, and earn no pass.

use serde_json::Value;

use crate::support::sandbox::{Sandbox, codes};
use crate::support::simulation::assert_near;

/// Without `shard`, all 8 ranks read the same bytes.
const UNSHARDED: &str = "ranks = 8
    dataset data { format = raw; files = 64; file_size = 256 KiB }
    phase p { read = data; batch = 1; compute = 2 ms; min_au = 1% }";
const SHARDED: &str = "--set ranks=1";

fn is_cached(result: &Value) -> bool {
    codes(&result["warnings"]).contains(&"cached")
}

#[test]
fn a_cold_run_that_the_cache_fed_is_inconclusive() {
    let sandbox = Sandbox::with(UNSHARDED);
    let result = sandbox.run("exec w.wl --format json").exits(1).json();
    assert!(result["phases"][0]["au_met"].is_null());
    assert_eq!(result["phases"][0]["inconclusive"], "cached");
    assert_near(&result["phases"][0]["cached_share"], 7.0 / 8.0, 0.02);

    assert!(!is_cached(&sandbox.json("exec w.wl --set p.io=direct")));
    let kept = sandbox.json("exec w.wl --set p.cache=keep");
    assert!(sandbox.run("max w.wl --set p.cache=keep --up-to 1").exits(0).stdout.contains("1 rank, from memory"));
    assert!(kept["headline"].as_str().unwrap().contains("from memory"), "{}", kept["headline"]);
}

#[test]
#[ignore = "needs mount namespaces"]
fn the_cache_is_seen_where_no_device_counts_bytes() {
    let sandbox = Sandbox::with(UNSHARDED);
    let runs = [SHARDED, &format!("{SHARDED} --set p.cache=keep"), "", "--set p.io=direct"];
    let script = runs.map(|flags| format!("\"$WLRUN\" exec w.wl --data m --format json {flags} | tr -d '\\n'; echo\n"));
    let mount = "mkdir lower upper work m; mount -t overlay o -o lowerdir=lower,upperdir=upper,workdir=work m\n";
    let results = sandbox.shell_with_own_mounts(&(mount.to_owned() + &script.concat())).exits(0).lines();
    assert_eq!(results.iter().map(is_cached).collect::<Vec<_>>(), [false, true, true, false]);
    assert_near(&results[2]["phases"][0]["cached_share"], 7.0 / 8.0, 0.02);
}

#[test]
fn small_scattered_reads_of_a_small_file_come_from_memory() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; file_size = 8 MiB }; phase p { read = data | blocks(512 B) | shuffle }",
    );
    for io in ["mmap", "buffered"] {
        assert!(is_cached(&sandbox.json(&format!("exec w.wl --set p.io={io}"))), "{io}");
    }
}

#[test]
fn the_start_of_a_dataset_far_larger_than_memory_is_evicted() {
    let sandbox = Sandbox::with(
        "dataset data { existing = \"*.bin\"; format = raw }; phase p { read = data; rate = 8 MB/s; duration = 0.3 s }",
    );
    sandbox.write("wl-data/a.bin", vec![1; 16 << 20]);
    sandbox.shell("truncate -s 15T wl-data/never-reached.bin").exits(0);
    let phase = sandbox.json("exec w.wl")["phases"][0].take();
    assert_eq!(phase["cache"]["outcome"], "evicted");
    assert!(phase["device_bytes"].as_u64() >= phase["bytes"].as_u64());
}

#[test]
fn a_mapped_member_that_read_around_serves_is_from_memory() {
    // A window of read-around is at least 128 KiB, so at most 1 of 64 samples can fault.
    let sandbox = Sandbox::with(
        "dataset rows { format = raw; files = 1; samples_per_file = 2048; sample_size = 2 KiB }
        dataset labels extends rows { sample_size = 8 B }
        phase p {
          each = [row, label]; io = mmap; open = at_start; batch = 64; workers = 0; compute = 5 ms; min_au = 1%
          phase row { read = rows | samples | shuffle }
          phase label { read = labels | samples | shuffle }
        }",
    );
    let result = sandbox.run("exec w.wl --format json").exits(1).json();
    let row = result["phases"].as_array().unwrap().iter().find(|phase| phase["name"] == "row").unwrap();
    assert!(row["cached_share"].as_f64().unwrap() > 0.9, "{row}");
    assert_eq!(result["phases"][0]["diagnosis"]["cause"], "cache");
}
