//! `wlrun min`.

use serde_json::Value;

use crate::support::mpi::{LAUNCHERS, column, on};
use crate::support::sandbox::{Sandbox, codes};
use crate::support::simulation::assert_near;

/// The ranks demand 8,000 samples a second. That is 8 MB, and 400 requests.
const SERVED: &str = "ranks = 8
    dataset data { format = raw; files = 400; samples_per_file = 20; sample_size = 1 kB; storage.latency = 10 us }
    service prep { workers = 2; threads = 4; sent_size = 10 kB; sample_time = 5.2 ms }
    phase train { read = data | shuffle; served_by = prep; batch = 100; compute = 100 ms; min_au = 90% }";

fn min(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.json(&format!("min w.wl {arguments} --simulate"))
}

#[test]
fn the_least_workers_are_the_demand_over_a_workers_rate() {
    let sandbox = Sandbox::with(SERVED);
    // Full use takes 8,000 x 5.2 ms / 4 = 10.4 workers, and 80 MB/s take 26.7 links of 3 MB/s.
    assert_eq!(min(&sandbox, "prep.workers")["value"], (0.9_f64 * 10.4).ceil() as u64);
    assert_eq!(min(&sandbox, "prep.workers --set train.min_au=99%")["value"], 11);
    assert_eq!(min(&sandbox, "prep.workers --set prep.network=3MB/s --set train.min_au=91%")["value"], 25);
    assert_eq!(min(&sandbox, "prep.threads")["value"], (0.9_f64 * 10.4 * 4.0 / 2.0).ceil() as u64);
}

#[test]
fn the_least_storage_is_the_floors_share_of_the_demand() {
    let sandbox = Sandbox::with(
        "ranks = 16
         dataset data { format = raw; files = 64; file_size = 1 MB }
         phase train { read = data | shuffle | shard; batch = 2; workers = 2; compute = 10 ms; min_au = 90% }",
    );
    let bandwidth = min(&sandbox, "data.storage.bandwidth --out out");
    assert_near(&bandwidth["value"], 0.9 * 3.2e9, 0.01);
    assert!(bandwidth["text"].as_str().unwrap().ends_with(" GB/s"));
    assert_eq!(bandwidth["result"]["phases"][0]["au_met"], true);
    assert_near(&min(&sandbox, "data.storage.iops")["value"], 0.9 * 3200.0, 0.01);

    let page = sandbox.read("out/report.html");
    assert!(String::from_utf8_lossy(&page).contains("against data.storage.bandwidth, in each trial"));
    assert_eq!(sandbox.run("report out --out -").exits(0).stdout.as_bytes(), page);
}

#[test]
fn a_field_that_is_not_the_limit_has_no_least_value() {
    let sandbox = Sandbox::with(SERVED);
    let found =
        sandbox.run("min w.wl prep.workers --simulate --set cluster.network=40MB/s --format json").exits(1).json();
    assert!(found["value"].is_null() && found["result"].is_null());
    assert!(found["reason"].as_str().unwrap().contains("limited by the trainers' links"));
    assert_eq!(min(&sandbox, "prep.buffer --set prep.workers=20")["value"], 1);
}

#[test]
fn the_search_stays_above_what_another_field_allows() {
    assert_eq!(
        min(&Sandbox::with(SERVED), "prep.workers --set prep.workers=20 --set prep.min_workers=15")["value"],
        15
    );
}

#[test]
fn a_field_whose_least_value_answers_nothing_is_refused() {
    let sandbox = Sandbox::with(SERVED);
    for field in ["data.storage.bandwidth", "prep.network", "cluster.network"] {
        assert!(sandbox.run(&format!("min w.wl {field}")).exits(2).stderr.contains("add `--simulate`"), "{field}");
    }
    for field in ["ranks", "data.storage.latency", "prep.sent_size"] {
        assert!(
            sandbox.run(&format!("min w.wl {field} --simulate")).exits(2).stderr.contains("can lower the AU"),
            "{field}"
        );
    }
}

#[test]
fn only_numbers_can_be_searched() {
    let sandbox = Sandbox::with(SERVED);
    for (field, code) in
        [("train.io", "usage"), ("train.min_au", "usage"), ("a=1", "usage"), ("prep.wrkers", "unknown_field")]
    {
        let errors = &sandbox.run(&format!("min w.wl {field} --simulate --format json")).exits(2).json()["errors"];
        assert_eq!(codes(errors), [code], "{field}");
    }
}

/// The ranks demand 100 samples a second, and a worker sleeps 25 ms for each: two workers are too few.
#[test]
#[ignore = "needs MPI"]
fn a_real_search_keeps_its_trainers_and_stops_at_its_processes() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; files = 48; file_size = 4 kB }
         service prep { workers = 2 }
         phase train {
           read = data; served_by = prep; batch = 1; compute = 10 ms; min_au = 90%; preprocess = 25 ms; preprocess_sleeps = true
         }",
    );
    let found = on(3, LAUNCHERS[0], &sandbox, "min w.wl prep.workers --format json").exits(1).json();
    assert_eq!(column(&found["trials"], "value"), [2]);
    assert!(found["reason"].as_str().unwrap().ends_with("The processes leave room for only 2 workers."));
}
