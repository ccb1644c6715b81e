//! Every command ends: soon after a signal, at a cost that follows the data, and within the memory that it may use.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::sandbox::{Ran, Sandbox, codes, wait_until};

/// Far more than any of these commands needs, and far less than a walk through what was declared.
const BOUNDED: &str = "timeout -k 5 60 \"$WLRUN\"";

#[test]
fn a_command_that_is_stuck_in_a_call_says_so_and_ends() {
    let sandbox = Sandbox::new();
    // Opening a FIFO blocks as a hung mount does.
    sandbox.shell("mkfifo w.wl").exits(0);
    for (command, signal) in [("exec", Signal::INT), ("gen", Signal::TERM), ("simulate", Signal::INT)] {
        let child = sandbox.start(&format!("{command} w.wl --format json"));
        let wchan = format!("/proc/{}/wchan", child.id());
        wait_until(|| {
            std::fs::read_to_string(&wchan).is_ok_and(|call| call.contains("partner") || call.contains("fifo"))
        });
        let start = Instant::now();
        kill_process(Pid::from_child(&child), signal).unwrap();
        let ran = Ran::from(child).exits(130);
        assert!(start.elapsed() < Duration::from_secs(8));
        assert!(ran.stderr.contains("hung"), "{}", ran.stderr);
        assert_eq!(ran.json()["status"], "interrupted");
    }
}

#[test]
fn a_capped_write_and_its_clean_cost_what_was_written() {
    for dataset in [
        "format = raw; file_size = 4 KiB",
        "format = raw; file_size = 4 KiB; folders = 1e6",
        "format = zarr; sample_size = 4 KiB; compression = zstd",
    ] {
        let sandbox = Sandbox::with(&format!(
            "dataset data {{ files = 1e9; {dataset} }}
             phase fill {{ write = data; rate = 100/s; duration = 0.2 s }}; phase p {{ read = data; decode = verify }}"
        ));
        for command in ["exec w.wl", "exec w.wl", "clean w.wl"] {
            sandbox.shell(&format!("{BOUNDED} {command}")).exits(0);
        }
        assert_eq!(sandbox.path("wl-data").read_dir().unwrap().count(), 0, "{dataset}");
    }
}

#[test]
fn many_draws_cost_nothing_up_front() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; files = 4; file_size = 64 KiB }
         phase fill { write = data | take(2) }
         phase p { read = data | take(2) | blocks(4 KiB) | draw(1e11); duration = 0.1 s }",
    );
    sandbox.shell(&format!("{BOUNDED} exec w.wl")).exits(0);
    let unwritten = sandbox.shell(&format!("{BOUNDED} exec w.wl --set 'p.read=data | draw(1e11)' --format json"));
    assert_eq!(codes(&unwritten.json()["errors"]), ["unwritten_range"]);
}

#[test]
fn a_run_past_the_processs_limit_on_memory_is_refused_and_never_aborts() {
    let sandbox = Sandbox::with(
        "dataset data { format = parquet; files = 2; samples_per_file = 320; sample_size = 100 kB }
         phase p { read = data; workers = 2; decode = full }",
    );
    sandbox.run("gen w.wl").exits(0);
    let run = |flags: &str| sandbox.shell(&format!("ulimit -v 700000; {BOUNDED} exec w.wl --format json {flags}"));
    assert!(run("--set ranks=64").exits(2).stderr.contains("`ulimit -v` allows"));
    assert!(run("--set ranks=1e6 --set p.decode=none --set p.request=4KiB").exits(2).stderr.contains("of memory"));
    for ranks in 1..5 {
        let ran = run(&format!("--set ranks={ranks}"));
        assert!(matches!(ran.status, Some(0 | 2 | 3)) && ran.json()["status"].is_string(), "{}", ran.stderr);
    }
}
