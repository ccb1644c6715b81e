//! The steps of a `mix` or an `each`.

use serde_json::{Value, json};

use crate::support::sandbox::{Sandbox, assert_close, engines};
use crate::support::simulation::{assert_near, simulated};

const PAIRS: &str = "ranks = 2
    dataset images { format = raw; files = 64; file_size = 30 kB }
    dataset masks { format = raw; files = 64; file_size = 10 kB }
    phase train {
      each = [image, mask]; batch = 4; compute = 4 ms; workers = 2; order = strict
      phase image { read = images | shuffle | shard | group(batch) }
      phase mask { read = masks | shuffle | shard | group(batch) }
    }";

const BLEND: &str = "
    dataset web { format = raw; files = 2; samples_per_file = 3000; sample_size = 8 kB }
    dataset books { format = raw; files = 1; samples_per_file = 3000; sample_size = 4 kB }
    phase train {
      mix = [from_web, from_books]; batch = 4; compute = 2 ms; steps = 100
      phase from_web { share = 75%; read = web | samples | shuffle | shard }
      phase from_books { share = 25%; read = books | samples | shuffle | shard }
    }";

fn column(result: &Value, key: &str) -> Value {
    result["phases"].as_array().unwrap().iter().map(|phase| phase[key].clone()).collect()
}

/// Adds fields or inner phases to `train`.
fn with(body: &str, more: &str) -> String {
    body.replace("phase train {", &format!("phase train {{ {more}\n"))
}

#[test]
fn images_with_masks_count_once_on_every_engine() {
    let sandbox = Sandbox::with(PAIRS);
    let ways = engines().iter().map(|engine| format!("--engine {engine}"));
    for way in ways.chain(["--set train.io=mmap".into()]) {
        let result = sandbox.json(&format!("exec w.wl --set train.batch=8 --set train.decode=verify {way}"));
        assert_eq!(column(&result, "samples"), json!([64, 64, 64]), "{way}");
        assert_eq!(column(&result, "bytes"), json!([64 * 40_000, 64 * 30_000, 64 * 10_000]));
        assert_eq!(column(&result, "steps"), json!([4, null, null]));
        for key in ["au", "goodput", "supply", "diagnosis"] {
            let are_set = result["phases"].as_array().unwrap().iter().map(|phase| !phase[key].is_null());
            assert_eq!(are_set.collect::<Vec<_>>(), [true, false, false], "{key}");
        }
    }
}

#[test]
fn the_plan_demands_the_parts_of_every_sample() {
    let pairs = Sandbox::with(PAIRS).json("plan w.wl");
    assert_close(&pairs["phases"][0]["demand_bytes_per_second"], 2.0 * 4.0 * 40_000.0 / 0.004);
    assert_close(&pairs["phases"][0]["demand_requests_per_second"], 2.0 * 4.0 * 2.0 / 0.004);
    assert_eq!(column(&pairs, "steps_per_epoch"), json!([8, null, null]));

    let blend = Sandbox::with(BLEND).json("plan w.wl");
    assert_close(&blend["phases"][0]["demand_bytes_per_second"], (3.0 * 8000.0 + 4000.0) / 0.002);
    assert_eq!(column(&blend, "samples_per_epoch"), json!([400, 300, 100]));
}

#[test]
fn a_starved_mix_gets_a_verdict_and_advice_for_the_outer_phase() {
    // One worker needs 4 ms for a batch, and a step takes 2 ms.
    let result = simulated("latency = 1 ms", &with(BLEND, "min_au = 90%"));
    assert_near(&result["phases"][0]["au"], 0.5, 0.001);
    assert_near(&result["phases"][0]["supply"], 0.5, 0.001);
    assert_eq!(column(&result, "au_met"), json!([false, null, null]));
    assert_eq!(result["diagnosis"]["phase"], "train");
    assert_eq!(result["diagnosis"]["try_next"], json!(["train.workers=4"]));
}

#[test]
fn mapped_members_that_hit_each_others_pages_do_not_pass() {
    let fields = "io = mmap; min_au = 1%; steps = 1500";
    let body = with(&BLEND.replace("steps = 100", "").replace("2 ms", "0.05 ms"), fields);
    let result = Sandbox::with(&body.replace("8 kB", "100 B").replace("4 kB", "100 B"));
    let result = result.run("exec w.wl --format json").exits(1).json();
    assert_eq!(column(&result, "samples"), json!([6000, 4500, 1500]));
    assert_eq!(result["phases"][0]["inconclusive"], "cached");
}

#[test]
fn max_counts_the_ranks_that_both_datasets_can_feed() {
    // A rank needs 40 MB/s, so 190 MB/s keeps five ranks 95% busy and six ranks 79%.
    let sandbox = Sandbox::with(&with(PAIRS, "min_au = 90%"));
    sandbox.write("s.wl", "storage s { bandwidth = 190 MB/s }");
    assert_eq!(sandbox.json("max w.wl --simulate --storage s.wl")["ranks"], 5);
}

#[test]
fn a_checkpoint_runs_between_the_steps_of_a_group() {
    let saving = "phase saving { save = small; every = 4 steps }";
    let body = format!("model small {{ size = 1 MB }}\n{}", with(PAIRS, saving));
    for result in [Sandbox::with(&body).json("exec w.wl"), simulated("latency = 0.1 ms", &body)] {
        assert_eq!(column(&result, "name"), json!(["train", "image", "mask", "saving"]));
        assert_eq!(column(&result, "epochs_run"), json!([1, 1, 1, 2]));
        assert_eq!(column(&result["plan"], "epochs"), json!([1, 1, 1, 2]));
        let stall = &result["phases"][3]["stall_seconds"];
        assert!(stall.as_f64().unwrap() > 0.0);
        assert_eq!(column(&result, "stall_seconds"), json!([stall, null, null, stall]));
        assert_eq!(result["phases"][3]["parent"], "train");
    }
}

#[test]
fn members_that_cannot_share_steps_are_refused() {
    let mask = "read = masks | shuffle | shard | group(batch)";
    for (old, new, complaint) in [
        ("files = 64; file_size = 10 kB", "files = 63; file_size = 10 kB", "their streams differ in length"),
        (mask, "read = masks | shuffle | shard", "their units differ in turn 0 of rank 0"),
        (mask, "write = masks | shard", "whose member `mask` does not read"),
        (mask, "read = masks | shard; io = mmap", "to all members of `each` or to none"),
        (mask, "read = masks | shard; compute = 1 ms", "which sets it for all"),
        ("batch = 4", "batch = 40", "phase `train` has no steps"),
    ] {
        let ran = Sandbox::with(&PAIRS.replace(old, new)).run("plan w.wl").exits(2);
        assert!(ran.stderr.contains(complaint), "{}", ran.stderr);
    }
}
