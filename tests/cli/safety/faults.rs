//! Damaged files, full disks, denied calls and signals during a command.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use insta::assert_snapshot;
use rustix::process::{Pid, Signal};

use crate::support::sandbox::{Ran, Sandbox, WLRUN, codes, engines, wait_for_io, wait_until};

fn workload(format: &str) -> String {
    format!(
        "ranks = 2
         dataset data {{ format = {format}; files = 4; sample_size = 10 kB }}
         phase p {{ read = data | shard; decode = verify; batch = 1; compute = 1 ms }}
         phase later {{ read = data }}"
    )
}

/// Checks that a run failed at rank 1's second file and gave no score. Returns what it showed.
#[track_caller]
fn failed(ran: Ran, code: &str) -> String {
    let ran = ran.exits(3);
    let result = ran.json();
    assert_eq!((result["status"].as_str(), codes(&result["errors"])), (Some("failed"), vec![code]));
    assert_eq!(result["errors"][0]["rank"], 1);
    assert!(result["errors"][0]["path"].as_str().unwrap().starts_with("wl-data/w/data/00000003."));
    assert_eq!([&result["phases"][0]["status"], &result["phases"][1]["status"]], ["failed", "skipped"]);
    assert!(["au", "bytes_per_second", "samples_per_second"].iter().all(|score| result["phases"][0][score].is_null()));
    ran.stderr
}

#[test]
fn damaged_files() {
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let flip: Damage = |mut bytes| {
        bytes[5000] ^= 1;
        Some(bytes)
    };
    let cut: Damage = |bytes| Some(bytes[..6000].to_vec());
    let cases = [
        ("npz", (|_| None) as Damage, "missing_file"),
        ("npz", cut, "short_file"),
        ("npz", flip, "corrupt_file"),
        ("parquet", cut, "short_file"),
        ("parquet", flip, "corrupt_file"),
    ];
    let shown = cases.map(|(format, damage, code)| {
        let (sandbox, name) = (Sandbox::with(&workload(format)), format!("wl-data/w/data/00000003.{format}"));
        sandbox.run("gen w.wl").exits(0);
        match damage(sandbox.read(&name)) {
            Some(bytes) => sandbox.write(&name, bytes),
            None => fs::remove_file(sandbox.path(&name)).unwrap(),
        }
        let run = |flags: String| failed(sandbox.run(&format!("exec w.wl --format json {flags}")), code);
        let shown = run("--set p.io=mmap".into());
        for (engine, io) in engines().iter().flat_map(|engine| [(engine, "buffered"), (engine, "direct")]) {
            assert_eq!(run(format!("--engine {engine} --set p.io={io}")), shown);
        }
        shown
    });
    assert_snapshot!(shown.concat());
}

#[test]
fn a_user_without_root_can_run_and_is_told_what_is_denied() {
    const NOBODY: u32 = 65_534;
    // The build folder may be closed to other users.
    let sandbox = Sandbox::inside(std::env::temp_dir());
    fs::set_permissions(sandbox.path(""), Permissions::from_mode(0o777)).unwrap();
    sandbox.write("w.wl", format!("workload w {{ {} }}", workload("npy")));
    sandbox.shell(&format!("cp '{WLRUN}' wlrun")).exits(0);
    let run = || {
        let mut command = sandbox.command(sandbox.path("wlrun").to_str().unwrap());
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        Ran::from(command.args(["exec", "w.wl", "--format", "json"]).spawn().unwrap())
    };
    run().exits(0);
    fs::set_permissions(sandbox.path("wl-data/w/data/00000003.npy"), Permissions::from_mode(0o000)).unwrap();
    assert_snapshot!(failed(run(), "permission_denied"));
}

#[test]
fn gen_checks_free_space_first() {
    let sandbox =
        Sandbox::with("dataset data { format = raw; files = 1000; file_size = 1 PB }\nphase p { read = data }");
    let shown = sandbox.run("gen w.wl").exits(3).stderr;
    insta::with_settings!({filters => [(r"with [\d.]+ \w+ free", "with [some] free")]}, { assert_snapshot!(shown) });
    assert!(!sandbox.path("wl-data").exists());
}

#[test]
fn a_file_where_a_folder_should_be() {
    let sandbox = Sandbox::with(&workload("raw"));
    assert_snapshot!(sandbox.run("gen w.wl --data w.wl").exits(3).stderr);
}

/// Makes the `nth` call of each thread fail.
fn inject(sandbox: &Sandbox, call: &str, error: &str, nth: u32, arguments: &str) -> Ran {
    let strace = format!("strace -f -o trace -e trace={call} -e inject={call}:error={error}:when={nth}+");
    sandbox.shell(&format!("{strace} \"$WLRUN\" {arguments}"))
}

#[test]
#[ignore = "needs strace"]
fn a_disk_that_fills_up() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; files = 40; file_size = 2 MB }
         phase fill { write = data }
         phase scan { read = data; decode = verify }",
    );
    let ran = inject(&sandbox, "pwrite64", "ENOSPC", 4, "exec w.wl --engine threads --format json").exits(3);
    assert!(ran.json()["phases"][0]["bytes_per_second"].is_null());
    assert_snapshot!(ran.stderr);
    let later = sandbox.run("exec w.wl --phase scan --format json").exits(2).json();
    assert_eq!(codes(&later["errors"]), ["missing_data"], "a partial dataset is not taken for a whole one");
}

#[test]
#[ignore = "needs strace"]
fn where_io_uring_is_denied_only_auto_falls_back() {
    let sandbox = Sandbox::with(&workload("raw"));
    let run = |engine: &str| {
        let arguments = format!("exec w.wl --set p.depth=8 --set p.io=direct --engine {engine} --format json");
        inject(&sandbox, "io_uring_setup", "EPERM", 1, &arguments)
    };
    assert_eq!(run("auto").exits(0).json()["engine"], "threads");
    assert_snapshot!(run("uring").exits(3).stderr);
}

#[test]
fn ctrl_c_gives_an_interrupted_result() {
    let sandbox = Sandbox::with(&workload("raw"));
    for engine in engines() {
        let child = sandbox.start(&format!("exec w.wl --set p.compute=1h --engine {engine} --out {engine}"));
        wait_for_io(&child);
        rustix::process::kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        let shown = Ran::from(child).exits(130).stderr;
        insta::allow_duplicates! { assert_snapshot!("ctrl_c", shown) }
        let result: serde_json::Value =
            serde_json::from_slice(&sandbox.read(&format!("{engine}/result.json"))).unwrap();
        assert_eq!([&result["status"], &result["phases"][0]["status"]], ["interrupted"; 2]);
        assert!(result["phases"][0]["bytes_per_second"].is_null());
    }
}

#[test]
fn a_file_that_is_cut_short_under_mmap_fails_the_run() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; file_size = 1 MiB }
         phase p { read = data | blocks(4 KiB) | draw(1e12); io = mmap; cache = keep }",
    );
    let child = sandbox.start("exec w.wl --format json");
    wait_until(|| fs::read_to_string(format!("/proc/{}/maps", child.id())).unwrap().contains("00000000.bin"));
    fs::File::options().write(true).open(sandbox.path("wl-data/w/data/00000000.bin")).unwrap().set_len(8192).unwrap();
    assert_eq!(codes(&Ran::from(child).exits(3).json()["errors"]), ["short_file"]);
}

#[test]
fn a_closed_pipe_ends_a_listing_quietly() {
    let sandbox =
        Sandbox::with("dataset data { format = raw; files = 1e12; file_size = 1 kB }; phase p { read = data }");
    let ran = sandbox.shell("{ \"$WLRUN\" plan w.wl --ops; echo $? >status; } | head -2").exits(0);
    assert_eq!((ran.lines().len(), &*ran.stderr, sandbox.read("status")), (2, "", b"0\n".to_vec()));
}

#[test]
#[ignore = "needs namespaces"]
fn a_small_file_system_without_direct_io() {
    let sandbox =
        Sandbox::with("dataset data { format = raw; files = 4; file_size = 1 MiB }; phase p { write = data }");
    let on = |kind: &str, flags: &str| {
        let script = format!("mkdir -p m; mount -t {kind} none m; $WLRUN exec w.wl --data m --format json {flags}");
        sandbox.shell_with_own_mounts(&script).json()
    };
    assert_eq!(codes(&on("ramfs", "--set p.io=direct")["errors"]), ["engine_unavailable"]);
    assert_eq!(codes(&on("tmpfs -o size=2m", "")["errors"]), ["disk_full"]);
    assert_eq!(on("ramfs", "--set p.io=mmap")["phases"][0]["bytes"], 4 << 20);
}
