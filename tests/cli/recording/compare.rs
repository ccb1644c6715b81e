//! `wlrun compare` for a recording and a run of its model.

use serde_json::Value;

use super::staged_job::{Job, KIB, MIB, SAMPLE_BYTES, samples};
use crate::support::sandbox::{Sandbox, assert_close};
use crate::support::simulation::assert_near;

const FILES: u64 = 64;
const EPOCHS: u64 = 2;
const STEPS: u64 = EPOCHS * FILES / 4;
/// A batch takes 4 files with 6 calls each, which start 25 µs apart.
const WAIT: f64 = 24.0 * 25e-6;

/// Stores the recording `job`. Each step reads 4 files in requests of 4 KiB, and computes for 20 ms. Each epoch ends with a
/// checkpoint of 2 MiB. The first read of each epoch's first step takes 200 ms longer.
fn recorded() -> Sandbox {
    let sandbox = Sandbox::new();
    let files = samples(&sandbox, "data", FILES);
    let mut job = Job::new(0);
    job.read_file("/usr/lib/libcode.so", MIB, 64 * KIB);
    for epoch in 0..EPOCHS {
        for (index, file) in files.iter().enumerate() {
            job.open(file, "O_RDONLY");
            job.slow_call(
                &format!(r#"pread64(3<{file}>, ""..., 4096, 0) = 4096"#),
                if index == 0 { 200_020 } else { 20 },
            );
            (1..4).for_each(|block| job.transfer("pread64", file, block * 4 * KIB, 4 * KIB));
            job.on_file("close", file);
            if index % 4 == 3 {
                job.compute(20);
            }
        }
        job.write_file(&format!("/run/epoch{epoch}.pt"), 2 * MIB, 256 * KIB, true);
        job.write_file("/run/train.log", 100, 100, false);
    }
    job.finish(&sandbox);
    sandbox.run("import traces --out job").exits(0);
    sandbox
}

/// So short a run may miss its floor.
fn run(sandbox: &Sandbox, command: &str) {
    let ran = sandbox.run(command);
    assert!(matches!(ran.status, Some(0 | 1)), "{}", ran.stderr);
}

fn figure<'a>(comparison: &'a Value, name: &str) -> &'a Value {
    comparison["figures"].as_array().unwrap().iter().find(|figure| figure["name"] == name).unwrap()
}

#[track_caller]
fn assert_withheld(comparison: &Value, name: &str, reason: &str) {
    let figure = figure(comparison, name);
    assert!(figure["difference"].is_null() && figure["reason"].as_str().unwrap().contains(reason), "{figure}");
}

#[test]
fn both_sides_are_measured_alike() {
    let sandbox = recorded();
    run(&sandbox, "exec job/workload.wl --out run");
    let comparison = sandbox.json("compare job run");
    assert_eq!(comparison, sandbox.json("compare run job"));
    assert_eq!(comparison["schema"], "wlrun.fit/1");
    let counts = [
        ("bytes_read", EPOCHS * FILES * SAMPLE_BYTES),
        ("read_requests", EPOCHS * FILES * 4),
        ("mean_read_bytes", 4 * KIB),
        ("bytes_written", EPOCHS * 2 * MIB),
        ("write_requests", EPOCHS * 8),
        ("mean_write_bytes", 256 * KIB),
        ("opens", EPOCHS * (FILES + 1)),
        ("steps", STEPS),
    ];
    for (name, expected) in
        counts.map(|(name, count)| (name, count as f64)).into_iter().chain([("sequential_share", 0.75)])
    {
        let figure = figure(&comparison, name);
        assert_eq!([&figure["job"], &figure["model"], &figure["difference"]], [expected, expected, 0.0], "{figure}");
    }
    for side in ["job", "model"] {
        assert_near(&figure(&comparison, "step_compute_seconds")[side], 0.02, 0.01);
    }
    // Neither the slow first steps nor the checkpoints count. The wait includes an estimate of the time to decode the
    // batch's last sample, which is less than the time for one of its 4 files.
    let wait = figure(&comparison, "step_wait_seconds")["job"].as_f64().unwrap();
    assert!((0.99 * WAIT..1.25 * WAIT).contains(&wait), "{wait}");
    assert_near(&figure(&comparison, "au")["job"], 1.0 - wait / (0.02 + WAIT), 1e-4);
    let result: Value = serde_json::from_slice(&sandbox.read("run/result.json")).unwrap();
    assert_close(&figure(&comparison, "au")["model"], result["phases"][0]["au"].as_f64().unwrap());

    let text = sandbox.run("compare job run").exits(0).stdout;
    assert!(text.lines().any(|line| line.split_whitespace().eq(["reads", "512", "512", "+0.0%"])), "{text}");
    sandbox.run("report job run").exits(0);
    assert!(String::from_utf8(sandbox.read("comparison.html")).unwrap().contains(">sequential reads<"));
}

#[test]
fn unlike_runs_get_no_difference() {
    let sandbox = recorded();
    sandbox.write("disk.wl", "storage disk { latency = 1 ms }");
    let simulated = |name: &str, flags: &str| {
        run(&sandbox, &format!("simulate job/workload.wl --storage disk.wl --out {name} {flags}"));
        sandbox.json(&format!("compare job {name}"))
    };
    let comparison = simulated("longer", "--set train.epochs=3");
    assert_withheld(&comparison, "bytes_read", "the job had 2 epochs, and the run 3");
    assert_withheld(&comparison, "au", "simulated");
    assert_eq!(figure(&comparison, "mean_read_bytes")["is_close"], true);
    assert_withheld(&simulated("wider", "--set ranks=2"), "steps", "the job had 1 rank, and the run 2");

    let comparison = simulated("coarser", "--set train.request=8KiB");
    assert_eq!(figure(&comparison, "read_requests")["is_close"], false);
    assert_eq!(figure(&comparison, "sequential_share")["model"], 0.5);
}

#[test]
fn a_trace_without_times_has_counts_and_no_steps() {
    let sandbox = recorded();
    sandbox.shell(r"sed -E 's/^[0-9]+ [0-9.]+ //; s/ <[0-9.]+>$//' traces/rank0.strace > untimed").exits(0);
    sandbox.run("import untimed --out plain").exits(0);
    run(&sandbox, "exec plain/workload.wl --out run");
    let comparison = sandbox.json("compare plain run");
    assert_eq!(figure(&comparison, "bytes_read")["job"], (EPOCHS * FILES * SAMPLE_BYTES) as f64);
    for name in ["steps", "step_compute_seconds", "step_wait_seconds", "au"] {
        assert!(figure(&comparison, name)["job"].is_null());
        assert_withheld(&comparison, name, "the trace has no times");
    }
}

#[test]
fn repeated_reads_are_pointed_out() {
    let sandbox = Sandbox::new();
    let mut job = Job::new(0);
    for file in samples(&sandbox, "data", FILES) {
        job.open(&file, "O_RDONLY");
        [KIB, SAMPLE_BYTES, KIB].into_iter().for_each(|bytes| job.transfer("pread64", &file, 0, bytes));
        job.on_file("close", &file);
    }
    job.finish(&sandbox);
    sandbox.run("import traces --out job").exits(0);
    run(&sandbox, "exec job/workload.wl --out run");
    let comparison = sandbox.json("compare job run");
    assert_eq!(figure(&comparison, "bytes_read")["job"], (FILES * 18 * KIB) as f64);
    assert_eq!(figure(&comparison, "bytes_read")["model"], (FILES * 16 * KIB) as f64);
    assert_eq!(figure(&comparison, "bytes_read")["is_close"], true);
    // In each of the 64 files, a sixteenth of the second read and all of the third are repeats: 2 KiB.
    assert!(comparison["notes"][0].as_str().unwrap().starts_with("About 68 of the job's reads, with 131 kB, repeated"));
}

#[test]
fn what_cannot_be_compared_is_refused() {
    let sandbox = recorded();
    sandbox.write("other.wl", "workload other {\n dataset data { format = raw; files = 4; file_size = 1 MiB }\n phase train { read = data }\n}");
    run(&sandbox, "exec other.wl --out other");
    let refusals = [
        ("compare job job", "two recordings"),
        ("report job job", "two recordings"),
        ("compare job other --max-regression 5%", "needs two results"),
        ("compare other job", "no run of this job's model"),
    ];
    for (command, message) in refusals {
        let ran = sandbox.run(command).exits(2);
        assert!(ran.stderr.contains(message), "{}", ran.stderr);
    }
    assert_eq!(sandbox.run("compare job other --format json").exits(2).json()["schema"], "wlrun.fit/1");
}
