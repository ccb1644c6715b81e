//! `preprocess` costs CPU time, and a host needs the cores for it. Expected figures are samples times their time.

use serde_json::{Value, json};

use crate::support::sandbox::{Sandbox, assert_close, engines};
use crate::support::simulation::{assert_near, simulated};

const DATA: &str = "dataset data { format = raw; files = 64; file_size = 4 KiB }";
/// One accelerator needs 4 × 3 ms / 1 ms = 12 cores.
const TWELVE_CORES: &str =
    "read = data | shard; batch = 4; compute = 1 ms; preprocess = 3 ms; min_au = 90%; cache = keep";

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// Runs `exec` on one core.
fn on_one_core(sandbox: &Sandbox, flags: &str) -> Value {
    let core = "$(taskset -cp $$ | sed 's/.*: //; s/[-,].*//')";
    sandbox.shell(&format!("taskset -c {core} $WLRUN exec w.wl --format json {flags}")).json()
}

#[test]
fn preprocess_uses_its_time_of_cpu_unless_it_sleeps() {
    let sandbox = Sandbox::with(
        "dataset data { format = tfrecord; files = 4; samples_per_file = 2500; sample_size = 16 B }
         phase p { read = data; workers = 4; cache = keep }",
    );
    let cpu = |flags: &str| number(&sandbox.json(&format!("exec w.wl {flags}"))["phases"][0]["cpu_seconds"]);
    for engine in engines() {
        let spent = cpu(&format!("--engine {engine} --set p.preprocess=20us"));
        assert!((0.2..0.26).contains(&spent), "{engine}: {spent}");
    }
    assert!(cpu("--set p.preprocess=20us --set p.preprocess_sleeps=true") < 0.15);
}

#[test]
fn workers_that_share_a_core_take_turns() {
    let sandbox = Sandbox::with(&format!("{DATA}; phase p {{ read = data; workers = 8; preprocess = 3 ms }}"));
    for engine in engines() {
        let phase = &on_one_core(&sandbox, &format!("--engine {engine}"))["phases"][0];
        assert_eq!(phase["samples"], 64);
        assert!(number(&phase["seconds"]) >= 64.0 * 0.003, "{engine}: {}", phase["seconds"]);
    }
}

#[test]
fn duration_ends_a_long_preprocess() {
    let sandbox =
        Sandbox::with(&format!("{DATA}; phase p {{ read = data; workers = 8; preprocess = 1 h; duration = 50 ms }}"));
    for engine in engines() {
        let phase = &sandbox.json(&format!("exec w.wl --engine {engine}"))["phases"][0];
        assert_eq!([&phase["status"], &phase["samples"]], [&json!("capped"), &json!(0)]);
    }
}

#[test]
fn a_host_without_the_cores_misses_the_floor_however_deep_the_prefetch() {
    let sandbox = Sandbox::with(&format!("{DATA}; phase p {{ {TWELVE_CORES}; workers = 16; prefetch = 100 }}"));
    let result = on_one_core(&sandbox, "");
    let phase = &result["phases"][0];
    assert_eq!([&phase["au_met"], &result["diagnosis"]["cause"]], [&json!(false), &json!("client_cpu")]);
    assert_eq!(phase["hosts"][0]["usable_cores"], 1.0);
    assert!((12.0..16.0).contains(&number(&phase["cores_per_accelerator"])));
    let headline = result["headline"].as_str().unwrap();
    assert!(headline.contains("for lack of CPU") && headline.contains("the host has 1 core,"), "{headline}");

    let asleep = on_one_core(&sandbox, "--set p.preprocess_sleeps=true --set p.compute=10ms --set p.preprocess=30ms");
    assert!(number(&asleep["phases"][0]["cores_per_accelerator"]) >= 12.0);
    assert!(!asleep["headline"].as_str().unwrap().contains("CPU"), "{}", asleep["headline"]);
}

#[test]
fn the_plan_counts_cores_and_workers() {
    let sandbox =
        Sandbox::with(&format!("ranks = 2; cluster.cores = 6; {DATA}; phase p {{ {TWELVE_CORES}; workers = 4 }}"));
    assert_close(&sandbox.json("plan w.wl")["phases"][0]["cores_per_accelerator"], 12.0);
    let text = sandbox.run("plan w.wl").exits(0).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for phrase in ["12 cores for each accelerator", "24 cores on a host", "allows an AU of 25", "at least 12 workers"] {
        assert!(text.contains(phrase), "{phrase}: {text}");
    }
}

#[test]
fn a_simulated_host_has_the_cores_of_its_cluster() {
    let run = |settings: &str, fields: &str| {
        let data = "dataset data { format = raw; files = 16_000; file_size = 4 KiB }";
        simulated(
            "bandwidth = 100 GB/s",
            &format!("ranks = 2\n{settings}\n{data}\nphase p {{ {TWELVE_CORES}; {fields} }}"),
        )
    };
    for (hosts, cores) in [(1.0, 6.0), (2.0, 6.0), (1.0, 12.0)] {
        let result = run(&format!("cluster.hosts = {hosts}; cluster.cores = {cores}"), "workers = 16");
        assert_near(&result["phases"][0]["au"], hosts * cores / 24.0, 0.02);
        assert_eq!(result["diagnosis"]["cause"], "client_cpu");
    }
    assert_eq!(run("", "workers = 16")["phases"][0]["au_met"], true);
    assert_eq!(run("cluster.cores = 1", "workers = 16; preprocess_sleeps = true")["phases"][0]["au_met"], true);
    let few = run("", "workers = 3");
    assert!(few["diagnosis"]["evidence"].as_str().unwrap().contains("needs 12 workers"), "{}", few["diagnosis"]);
}

#[test]
fn max_stops_at_the_cores() {
    let sandbox = Sandbox::with(&format!("cluster.cores = 38; {DATA}; phase p {{ {TWELVE_CORES}; workers = 16 }}"));
    sandbox.write("s.wl", "storage s { bandwidth = 100 GB/s }");
    let found = sandbox.json("max w.wl --simulate --storage s.wl");
    assert_eq!([&found["ranks"], &found["stopped_by"]], [&json!(3), &json!("client")]);
}

#[test]
fn dlio_gets_only_a_preprocess_that_sleeps() {
    let sandbox = Sandbox::new();
    sandbox.write("a.yaml", "dataset: {format: npz, num_files_train: 8}\nreader: {data_loader: pytorch, preprocess_time: 0.01}\nframework: pytorch\n");
    let imported = sandbox.run("import a.yaml").exits(0).stdout;
    assert!(imported.contains("preprocess_sleeps = true"), "{imported}");
    sandbox.write("w.wl", imported);
    assert!(sandbox.run("export w.wl --to dlio").exits(0).stdout.contains("preprocess_time: 0.01"));
    let refusal = sandbox.run("export w.wl --to dlio --set train.preprocess_sleeps=false").exits(2).stderr;
    assert!(refusal.contains("DLIO sleeps for this time"), "{refusal}");
}
