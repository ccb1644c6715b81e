//! `wlrun import` on the traces that the real tools made of `tests/traces/job.py`.

use super::staged_job::field;
use crate::support::sandbox::Sandbox;

/// Imports a trace into `job.wl`, and returns the text and the findings on one line.
fn import(sandbox: &Sandbox, name: &str) -> (String, String) {
    let ran = sandbox.run(&format!("import {}/tests/traces/{name}", env!("CARGO_MANIFEST_DIR"))).exits(0);
    sandbox.write("job.wl", &ran.stdout);
    let words: Vec<_> = ran.stderr.split_whitespace().filter(|word| *word != "│").collect();
    (ran.stdout, words.join(" "))
}

#[test]
fn each_tool_gives_the_jobs_loop() {
    let traces =
        [("full.strace.gz", "2"), ("strace_ff", "2"), ("darshan_dxt", "0"), ("dftracer", "2"), ("dlio_profiler", "2")];
    for (name, workers) in traces {
        let sandbox = Sandbox::new();
        let (text, _) = import(&sandbox, name);
        let expected = [
            ("files", "24"),
            ("file_size", "96 KiB"),
            ("request", "32 KiB"),
            ("batch", "4"),
            ("workers", workers),
            ("epochs", "2"),
            ("every", "1 epoch"),
        ];
        for (key, value) in expected {
            assert_eq!(field(&text, key), Some(value), "{name}: {text}");
        }
        let compute: f64 = field(&text, "compute").unwrap().strip_suffix(" ms").unwrap().parse().unwrap();
        assert!((50.0..52.0).contains(&compute), "{name}: {text}");
    }
}

#[test]
fn a_model_says_what_its_trace_lacks() {
    let sandbox = Sandbox::new();
    let (text, findings) = import(&sandbox, "parent_only.strace.gz");
    assert!(text.starts_with("# PARTIAL") && findings.contains("no call of 4 of the 4 processes"), "{findings}");

    let (text, findings) = import(&sandbox, "darshan_counters");
    assert_eq!(field(&text, "compute"), None);
    assert!(findings.contains("Darshan's counters show no steps"), "{findings}");

    assert!(import(&sandbox, "full.strace.gz").1.contains("strace slows each call"));
    sandbox.write("untimed", "open(\"/d/a\", O_RDONLY) = 3\nread(3, \"\", 9000000) = 9000000\n");
    assert!(sandbox.run("import untimed").exits(0).stderr.contains("the trace has no times"));
}

/// `tests/traces/stored_v1` is `full.strace.gz` as the first version of the stored format has it. It must never change.
#[test]
fn a_stored_recording_gives_the_workload_of_its_trace() {
    let sandbox = Sandbox::new();
    assert_eq!(import(&sandbox, "stored_v1"), import(&sandbox, "full.strace.gz"));
}
