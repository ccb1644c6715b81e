//! What every inferred workload promises: where it reads and writes, what it names, and what it admits.

use std::fs;

use serde_json::json;

use super::plans::{BYTES, READS, WRITES, total};
use super::staged_job::{Job, KIB, MIB, SAMPLE_BYTES, executed, field, imported, samples};
use crate::support::sandbox::{Sandbox, codes};

/// Stages a job that reads 96 samples from two folders in `root`, and saves three checkpoints in `run`.
fn training(root: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let files = ["a1", "a2"].map(|folder| samples(&sandbox, &format!("{root}/{folder}"), 48)).concat();
    let mut job = Job::new(0);
    job.train(&files, 1, |job, step| {
        if step % 7 == 0 {
            job.write_file(&sandbox.path(&format!("secret_run/{step}.smp")).display().to_string(), MIB, MIB, true);
        }
    });
    job.finish(&sandbox);
    sandbox
}

#[test]
fn the_model_reads_in_place_or_a_copy_and_writes_only_its_own_folder() {
    let sandbox = training("data");
    let data = sandbox.tree("data");
    imported(&sandbox, "");
    let locations = |flags: &str| executed(&sandbox, flags)["locations"].clone();
    let paths = |names: &[&str]| names.iter().map(|name| sandbox.path(name).display().to_string()).collect::<Vec<_>>();
    assert_eq!(locations(""), json!(paths(&["wl-data", "data"])));
    assert_eq!(sandbox.tree("data"), data);
    assert!(!sandbox.path("secret_run").exists());

    fs::create_dir(sandbox.path("copy")).unwrap();
    assert!(sandbox.run("exec job.wl --data copy").exits(2).stderr.contains("must hold a copy"));
    assert!(sandbox.run("exec job.wl --data wl-data").exits(2).stderr.contains("--data ./wl-data"));
    fs::rename(sandbox.path("data"), sandbox.path("copy")).unwrap();
    assert_eq!(locations("--data copy"), json!(paths(&["copy"])));
    // The checkpoints are now under `copy`, and must not count as data.
    assert_eq!(sandbox.json("plan job.wl --data copy")["datasets"][0]["files"], 96);
}

#[test]
fn names_from_the_job_stay_text() {
    for root in ["it's \"{ranks}\" # x", "[a]*?{b,c}\\", "two\nlines\t}", "größe $HOME"] {
        let sandbox = training(root);
        let (_, plan) = imported(&sandbox, "");
        assert_eq!(plan["datasets"][0]["files"], 96, "{root:?}");
        assert_eq!(plan["datasets"][0]["existing"], true, "{root:?}");
    }
    // No text can hold a carriage return, so the model generates its files.
    let (_, plan) = imported(&training("carriage\rreturn"), "");
    assert_eq!([&plan["datasets"][0]["files"], &plan["datasets"][0]["generated"]], [&json!(96), &json!(true)]);
}

#[test]
fn a_look_alike_names_nothing_and_makes_the_same_requests() {
    let sandbox = training("secret_data");
    let figures = |flags: &str| {
        let (text, plan) = imported(&sandbox, flags);
        (text, [READS, WRITES].map(|verbs| [BYTES, &["requests"], &["opens"]].map(|keys| total(&plan, verbs, keys))))
    };
    let (text, real) = figures("");
    assert!(text.contains("secret_data"));
    for _ in ["with the files", "without them"] {
        let (text, synthetic) = figures("--synthetic");
        assert!(!text.contains("secret") && !text.contains("smp") && !text.contains('"'));
        assert_eq!(synthetic, real);
        _ = fs::remove_dir_all(sandbox.path("secret_data"));
    }
    assert_eq!(executed(&sandbox, "")["status"], "complete");
}

#[test]
fn a_partial_trace_is_admitted_at_the_top_and_in_every_result() {
    let sandbox = Sandbox::new();
    let mut job = Job::new(0);
    job.call("io_uring_setup(8, {flags=0}) = 4<anon_inode:[io_uring]>");
    job.train(&samples(&sandbox, "data", 96), 1, |_, _| {});
    job.finish(&sandbox);
    assert!(imported(&sandbox, "").0.starts_with("# PARTIAL"));
    insta::assert_snapshot!(sandbox.run("import traces").stderr);
    let (text, _) = imported(&sandbox, "--synthetic");
    assert!(text.starts_with("# PARTIAL") && !text.contains("secret"));
    assert!(codes(&executed(&sandbox, "")["warnings"]).contains(&"caveat"));
    assert!(codes(&sandbox.simulate("job.wl --set train.min_au=none")["warnings"]).contains(&"caveat"));
    for min_au in ["50%", "100%"] {
        let search =
            sandbox.run(&format!("max job.wl --simulate --storage latency.wl --up-to 2 --set train.min_au={min_au}"));
        assert!(search.stdout.contains("its recording is partial"), "{}{}", search.stdout, search.stderr);
    }
}

#[test]
fn a_job_that_no_compact_model_fits_says_so() {
    let sandbox = Sandbox::new();
    let mut job = Job::new(0);
    for kind in ["a", "b", "c", "d", "e", "f"] {
        job.write_file(&format!("/mnt/result.{kind}"), MIB, 64 * KIB, false);
    }
    job.finish(&sandbox);
    let (text, _) = imported(&sandbox, "");
    assert!(text.starts_with("# POOR FIT: no compact model fits this job: the nearest explains only 50% of the bytes"));
    assert!(text.contains("job:   0 B read, 6.29 MB written, 6 opens, 96 requests"));
    assert!(field(&text, "caveat").is_some());
    let findings = &sandbox.json("import traces")["findings"];
    assert_eq!([&findings[0]["code"], &findings[0]["severity"]], ["model_fit", "warning"]);
}

#[test]
fn a_job_without_data_is_an_error() {
    let sandbox = Sandbox::new();
    let mut job = Job::new(0);
    job.read_file("/usr/lib/python3/os.py", MIB, 4 * KIB);
    job.read_file("/run/settings.json", KIB, KIB);
    job.write_file("/run/train.log", 4 * KIB, 64, false);
    job.finish(&sandbox);
    insta::assert_snapshot!(sandbox.run("import traces").exits(2).stderr);
}

#[test]
fn a_converted_trace_is_stored_as_a_recording() {
    let sandbox = training("data");
    let text = sandbox.run("import traces --out job").exits(0).stdout;
    assert_eq!(sandbox.read("job/workload.wl"), text.as_bytes());
    assert_eq!(sandbox.run("import job").exits(0).stdout, text);
    assert!(sandbox.run("import traces --out data").exits(2).stderr.contains("no empty folder"));
    assert!(sandbox.run("import job/workload.wl --synthetic").exits(2).stderr.contains("is no recording or trace"));
}

#[test]
fn reads_that_the_page_cache_serves_are_no_misfit() {
    let sandbox = Sandbox::new();
    let mut job = Job::new(0);
    for file in samples(&sandbox, "data", 128) {
        job.open("/run/lock", "O_RDWR|O_CREAT, 0666");
        job.on_file("close", "/run/lock");
        job.open(&file, "O_RDONLY");
        (0..2).for_each(|_| job.transfer("pread64", &file, 0, SAMPLE_BYTES / 2));
        job.transfer("pread64", &file, SAMPLE_BYTES / 2, SAMPLE_BYTES / 2);
        job.on_file("close", &file);
    }
    job.finish(&sandbox);
    let (text, _) = imported(&sandbox, "");
    assert_eq!(field(&text, "caveat"), None);
    assert!(text.contains("job:   3.15 MB read, 0 B written, 128 opens, 384 requests"));
    assert!(text.contains("leaves out 1.05 MB that the job read twice"));
}
