//! Workloads that run at the same time.

use serde_json::Value;

use crate::support::sandbox::{LATENCY, Sandbox, assert_close, codes};

/// Two jobs on ten equal files: `all` reads each file once, and `hot` reads the first two files three times.
const JOBS: &str = "
workload all {
  ranks = 2
  dataset data { format = raw; files = 10; file_size = 64 KiB }
  phase scan { read = data | shard; io = direct }
}
workload hot extends all { ranks = 1; scan.read = data | take(2); scan.epochs = 3 }
workload both { jobs = [all, hot] }";

fn jobs() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("w.wl", JOBS);
    sandbox
}

fn column(list: &Value, key: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|entry| entry[key].clone()).collect()
}

#[test]
fn figures_are_given_for_each_job_and_for_all() {
    let result = jobs().json("exec w.wl");
    assert_eq!(result["ranks"], 3);
    assert_eq!(column(&result["phases"], "job"), ["all", "hot"]);
    assert_eq!(column(&result["jobs"], "bytes"), [10 << 16, 6 << 16]);
    let together = &result["together"];
    assert_eq!(together["bytes"], 16 << 16);
    assert_close(&together["bytes_per_second"], f64::from(16 << 16) / together["seconds"].as_f64().unwrap());

    // Two files are read four times and eight once: 80% of 16 reads is 8 + 4.8.
    let traffic = &together["traffic"];
    assert_close(&traffic["share_for_80_percent"], 0.68);
    assert_close(&traffic["curve"][4]["bytes"], 0.2);
    assert_close(&traffic["curve"][4]["traffic"], 0.5);
}

#[test]
fn jobs_overlap_in_time() {
    let steps = ["all", "hot"].map(|job| format!("--set {job}.scan.batch=1 --set {job}.scan.compute=100ms"));
    let result = jobs().simulate(&format!("w.wl {}", steps.join(" ")));
    // An epoch waits for its first read, and then computes without a break.
    let epoch_seconds = |steps: f64| LATENCY + steps * 0.1;
    let all_seconds = epoch_seconds(5.0);
    let hot_seconds = 3.0 * epoch_seconds(2.0);
    assert_close(&result["phases"][0]["seconds"], all_seconds);
    assert_close(&result["phases"][1]["seconds"], hot_seconds);
    assert_close(&result["together"]["seconds"], all_seconds.max(hot_seconds));
}

#[test]
fn shared_data_is_planned_generated_and_cleaned_once() {
    let sandbox = jobs();
    assert_eq!(column(&sandbox.json("plan w.wl")["datasets"], "files"), [10]);
    assert_eq!(column(&sandbox.json("gen w.wl")["datasets"], "files"), [10]);
    let listed = Value::from(sandbox.run("plan w.wl --ops --rank 0 --epoch 0").exits(0).lines());
    assert_eq!(column(&listed, "job"), ["all", "all", "all", "all", "all", "hot", "hot"]);
    assert_eq!(column(&sandbox.json("clean w.wl")["datasets"], "files"), [10]);
}

#[test]
fn one_job_that_fails_stops_the_others_and_leaves_no_score() {
    let sandbox = jobs();
    sandbox.run("gen w.wl").exits(0);
    let last = sandbox.tree("wl-data/all/data").into_keys().next_back().unwrap();
    sandbox.write(&format!("wl-data/all/data/{last}"), "short");
    let result = sandbox
        .run("exec w.wl --set hot.scan.epochs=unlimited --set hot.scan.duration=1h --format json")
        .exits(3)
        .json();
    assert_eq!(codes(&result["errors"]).len(), 1);
    assert!(result["errors"][0]["message"].as_str().unwrap().starts_with("job `all`: "));
    assert!(
        column(&result["jobs"], "bytes_per_second").iter().all(Value::is_null)
            && result["together"]["traffic"].is_null()
    );
}

#[test]
fn the_saved_workload_runs_the_same_jobs_and_a_series_scores_all() {
    let sandbox = jobs();
    let series = sandbox.json("exec w.wl --runs 1 --out out --set hot.ranks=2");
    assert_eq!(series["score"]["samples_per_second"], series["results"][0]["together"]["samples_per_second"]);
    assert_eq!(column(&sandbox.json("exec out/run1/resolved.wl")["jobs"], "bytes"), [10 << 16, 12 << 16]);
}
