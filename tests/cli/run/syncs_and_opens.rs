//! Syncs during a write, files that stay open, and jobs that write a dataset which others use.

use crate::support::sandbox::{Sandbox, engines};

const DATA: &str = "dataset data { format = raw; files = 2; file_size = 64 KiB }";

/// The calls of a run's I/O threads on the dataset's files, in order.
fn calls(phase: &str) -> Vec<String> {
    let sandbox = Sandbox::with(&format!("{DATA}; phase put {{ {phase}; cache = keep }}"));
    let traced = "openat,openat2,pwrite64,fsync,fdatasync";
    sandbox.shell(&format!("strace -f -y -o trace -e trace={traced} $WLRUN exec w.wl --engine threads")).exits(0);
    let trace = String::from_utf8(sandbox.read("trace")).unwrap();
    let call = |line: &str| line.split_once(' ').unwrap().1.trim().to_string();
    trace.lines().filter(|line| line.contains(".bin") && !line.contains("O_RDONLY")).map(call).collect()
}

#[test]
#[ignore = "needs strace"]
fn a_worker_syncs_after_each_run_of_writes() {
    for (fields, call) in [("", "fsync"), ("datasync = true", "fdatasync")] {
        let made = calls(&format!("write = data | take(1); request = 8 KiB; sync_every = 3\n{fields}"));
        let names: Vec<_> = made.iter().skip(1).map(|line| line.split('(').next().unwrap()).collect();
        let write = "pwrite64";
        assert_eq!(names, [write, write, write, call, write, write, write, call, write, write]);
    }
}

#[test]
#[ignore = "needs strace"]
fn open_sync_sets_the_flag() {
    for (fields, flag) in [("", "O_SYNC"), ("datasync = true", "O_DSYNC")] {
        let made = calls(&format!("write = data; open_sync = true\n{fields}"));
        assert!(made[0].contains(flag), "{made:?}");
    }
}

#[test]
#[ignore = "needs strace"]
fn open_keep_opens_each_file_once() {
    let made = calls("write = data | blocks(4 KiB) | interleave(2); open = keep");
    let count = |call: &str| made.iter().filter(|line| line.starts_with(call)).count();
    assert_eq!((count("openat"), count("pwrite64"), count("fsync")), (2, 32, 2), "{made:?}");
}

#[test]
fn every_engine_counts_the_same_syncs_and_opens() {
    let sandbox = Sandbox::with(&format!(
        "{DATA}
        phase put {{
          write = data | blocks(4 KiB) | interleave(2); open = keep; epochs = 2
          sync_every = 5; datasync = true
        }}
        phase get {{ read = data | blocks(4 KiB) | interleave(2); open = keep; decode = verify }}"
    ));
    let mut commands: Vec<String> = engines().iter().map(|engine| format!("exec w.wl --engine {engine}")).collect();
    commands.extend([
        "exec w.wl --set put.io=mmap --set get.io=mmap".into(),
        "simulate w.wl --set data.storage.iops=1000".into(),
    ]);
    for command in commands {
        let phases = sandbox.json(&command)["phases"].take();
        let counts = [&phases[0]["syncs"], &phases[0]["opens"], &phases[1]["opens"], &phases[1]["requests"]];
        assert_eq!(counts, [64 / 5, 4, 2, 32], "{command}");
    }
    assert_eq!(sandbox.json("plan w.wl")["phases"][1]["opens_per_epoch"], 2);
}

#[test]
fn syncs_that_cannot_happen_are_errors() {
    for (flags, named) in [
        ("--set put.datasync=true", "`datasync` does not apply"),
        ("--set put.open_sync=true --set put.io=mmap", "`open_sync` does not apply"),
        ("--set put.sync_every=2 --set put.io=mpiio", "`sync_every` does not apply"),
    ] {
        let sandbox = Sandbox::with(&format!("{DATA}; phase put {{ write = data }}"));
        assert!(sandbox.run(&format!("plan w.wl {flags}")).exits(2).stderr.contains(named), "{flags}");
    }
}

#[test]
fn jobs_may_write_a_prefilled_dataset_that_others_use() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "w.wl",
        "workload reader {
          dataset data { format = raw; file_size = 1 MiB; path = \"shared\"; prefill = true }
          phase work { read = data | blocks(4 KiB) | shuffle; epochs = 3 }
        }
        workload writer extends reader { phase work { read = none; write = data | blocks(4 KiB) | shuffle } }
        workload rival extends writer { seed = 1 }
        workload all { jobs = [writer, reader, rival] }",
    );
    let phases = sandbox.json("exec w.wl --workload all")["phases"].take();
    assert_eq!([&phases[0]["bytes"], &phases[1]["bytes"], &phases[2]["bytes"]], [3 << 20; 3]);
    // The marker knows the bytes of both writers.
    sandbox.run("exec w.wl --workload reader --set work.decode=verify").exits(0);
    for unsound in ["reader.work.decode=verify", "rival.data.prefill=false"] {
        let refused = sandbox.run(&format!("plan w.wl --workload all --set {unsound}")).exits(2);
        assert!(refused.stderr.contains("one changes what the other uses"), "{}", refused.stderr);
    }
}
