//! What `wlrun record` does to the job that it runs, and to the folder that it writes.

use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;

use crate::support::sandbox::{Sandbox, wait_until};

const FILES: u64 = 32;
const FILE_BYTES: u64 = 256 << 10;
const READ_ALL: &str = "for file in data/*; do dd if=$file of=/dev/null bs=64k status=none; done";

/// A sandbox with a dataset, and with `script` as `job.sh`.
fn with_job(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for index in 0..FILES {
        sandbox.write(&format!("data/part{index:02}.dat"), vec![b'x'; FILE_BYTES as usize]);
    }
    sandbox.write("job.sh", script);
    sandbox
}

fn recording(sandbox: &Sandbox) -> Value {
    serde_json::from_slice(&sandbox.read("job/recording.json")).unwrap()
}

fn assert_reads_all(sandbox: &Sandbox, source: &str) {
    let plan = sandbox.json(&format!("plan {source}"));
    let mut phases = plan["phases"].as_array().unwrap().iter();
    assert_eq!(phases.find(|phase| phase["verb"] == "read").unwrap()["bytes_per_epoch"], FILES * FILE_BYTES);
}

/// Starts the recorder, and waits for the job's first line.
fn start(sandbox: &Sandbox, flags: &[&str]) -> (Child, String) {
    let mut command = sandbox.command(env!("CARGO_BIN_EXE_wlrun"));
    command.args(["record", "--out", "job"]).args(flags).args(["--", "sh", "job.sh"]);
    let mut recorder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(recorder.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    (recorder, line)
}

#[test]
fn the_job_has_its_streams_its_environment_and_its_status() {
    let sandbox = with_job(&format!("{READ_ALL}; cat; echo complaint >&2; env | cut -d= -f1 | sort >$1; exit 7"));
    sandbox.shell("sh job.sh plain </dev/null").exits(7);
    let ran = sandbox.shell("echo input | $WLRUN record --out job -- sh job.sh recorded").exits(7);
    assert_eq!(ran.stdout, "input\n");
    assert!(ran.stderr.starts_with("complaint\n"), "{}", ran.stderr);
    assert_eq!(sandbox.shell("comm -3 plain recorded").stdout, "\tLD_PRELOAD\n\tWLRUN_RECORDING\n");
    assert_eq!(recording(&sandbox)["coverage"]["ending"], "job_failed");
    assert_reads_all(&sandbox, "job/workload.wl");
    assert_eq!(Vec::from_iter(sandbox.tree("job").into_keys()), ["events.zst", "recording.json", "workload.wl"]);
}

#[test]
fn a_signal_reaches_the_job_and_then_ends_the_recorder() {
    let sandbox = with_job(&format!("{READ_ALL}; echo ready; exec sleep 60"));
    let (mut recorder, _) = start(&sandbox, &[]);
    kill_process(Pid::from_child(&recorder), Signal::TERM).unwrap();
    assert_eq!(recorder.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    assert_eq!(recording(&sandbox)["coverage"]["ending"], "killed");
    assert_reads_all(&sandbox, "job/workload.wl");
}

#[test]
fn a_signal_reaches_the_job_once_whether_it_is_for_the_recorder_or_for_the_group() {
    // `sleep` gives the recorder the time to get ready, and later to pass on a signal that it should not.
    let traps = "trap 'echo usr1 >>signals' USR1; trap 'echo usr2 >>signals' USR2";
    let wait = "sleep 0.5; echo ready; until grep -qs usr2 signals; do sleep 0.05; done; sleep 0.5";
    let sandbox = with_job(&format!("{READ_ALL}; {traps}; {wait}"));
    let (mut recorder, _) = start(&sandbox, &[]);
    kill_process_group(Pid::from_child(&recorder), Signal::USR1).unwrap();
    wait_until(|| sandbox.path("signals").exists());
    kill_process(Pid::from_child(&recorder), Signal::USR2).unwrap();
    assert!(recorder.wait().unwrap().success());
    assert_eq!(sandbox.read("signals"), b"usr1\nusr2\n");
}

#[test]
#[ignore = "needs mpirun"]
fn the_ranks_of_mpirun_make_one_recording() {
    let script = "for file in data/*; do case $file in *[02468].dat) rank=0;; *) rank=1;; esac\n\
                  [ $rank != ${OMPI_COMM_WORLD_RANK:-$PMI_RANK} ] || dd if=$file of=/dev/null bs=64k status=none; done";
    for launcher in ["mpirun.openmpi --allow-run-as-root --oversubscribe -n 2", "mpirun.mpich -n 2"] {
        let recorder = "$WLRUN record --out job --";
        for command in [format!("{launcher} {recorder}"), format!("{recorder} {launcher}")] {
            let sandbox = with_job(script);
            let ran = sandbox.shell(&format!("{command} sh job.sh")).exits(0);
            assert!(!ran.stderr.contains("partial"), "{command}: {}", ran.stderr);
            assert_eq!(sandbox.json("plan job/workload.wl")["ranks"], 2, "{command}");
            assert_reads_all(&sandbox, "job/workload.wl");
        }
    }
}

#[test]
fn a_killed_recorder_leaves_the_job_running_and_its_logs_usable() {
    let sandbox = with_job(&format!("{READ_ALL}; echo ready; cat; touch finished"));
    let (mut recorder, _) = start(&sandbox, &[]);
    recorder.kill().unwrap();
    recorder.wait().unwrap();
    wait_until(|| sandbox.path("finished").exists());
    let refused = sandbox.shell("$WLRUN record --out job -- touch second").exits(2);
    assert!(refused.stderr.contains("wlrun import job"), "{}", refused.stderr);
    assert!(!sandbox.path("second").exists());
    sandbox.shell("$WLRUN import job >w.wl").exits(0);
    assert_reads_all(&sandbox, "w.wl");
}

#[test]
fn a_duration_ends_the_recording_and_not_the_job() {
    let sandbox = with_job(&format!("{READ_ALL}; echo ready; cat; {READ_ALL}"));
    let (mut recorder, _) = start(&sandbox, &["--duration", "3s"]);
    wait_until(|| sandbox.path("job/workload.wl").exists());
    assert!(recorder.try_wait().unwrap().is_none());
    assert!(recorder.wait().unwrap().success());
    assert_eq!(recording(&sandbox)["coverage"]["ending"], "duration");
    assert_reads_all(&sandbox, "job/workload.wl");
}

#[test]
fn a_recorder_for_each_rank_makes_one_recording() {
    let sandbox = with_job("for file in data/*[$1].dat; do dd if=$file of=/dev/null bs=64k status=none; done");
    sandbox.shell("RANK=0 WORLD_SIZE=2 $WLRUN record --out job -- sh job.sh 02468").exits(0);
    assert!(!sandbox.path("job/workload.wl").exists());
    let partial = sandbox.run("import job").exits(0);
    assert!(partial.stdout.contains("1 of the 2 ranks recorded"), "{}", partial.stdout);
    sandbox.shell("RANK=1 WORLD_SIZE=2 $WLRUN record --out job -- sh job.sh 13579").exits(0);
    assert_eq!(sandbox.json("plan job/workload.wl")["ranks"], 2);
    assert_reads_all(&sandbox, "job/workload.wl");
}

#[test]
fn a_recording_holds_no_content_no_argument_and_no_variable() {
    let sandbox = with_job(&format!("{READ_ALL}; cat notes.txt >/dev/null; cp -r job logs"));
    sandbox.write("notes.txt", "hunter2");
    let command = "TOKEN=hunter2 $WLRUN record --out job -- sh job.sh --password hunter2 s3://me:hunter2@bucket";
    assert!(!sandbox.shell(command).exits(0).stderr.contains("hunter2"));
    let events = zstd::decode_all(&sandbox.read("job/events.zst")[..]).unwrap();
    let files = sandbox.tree("job").into_iter().chain(sandbox.tree("logs")).chain([("events".into(), events)]);
    for (name, bytes) in files {
        assert!(memchr::memmem::find(&bytes, b"hunter2").is_none(), "{name}");
    }
}

#[test]
fn nothing_is_replaced_and_a_job_that_cannot_start_leaves_the_folder_free() {
    let sandbox = with_job(READ_ALL);
    let missing = sandbox.run("record --out job -- ./no_such_program").exits(2);
    assert!(missing.stderr.contains("cannot run `./no_such_program`"), "{}", missing.stderr);
    sandbox.run("record --out job -- sh job.sh").exits(0);
    let before = sandbox.tree("job");
    sandbox.run("record --out job -- sh job.sh").exits(2);
    assert_eq!(sandbox.tree("job"), before);
}
