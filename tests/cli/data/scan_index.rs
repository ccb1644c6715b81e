//! The cached index of a scan, and files that change after their scan.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use insta::assert_snapshot;

use crate::support::datasets::{datasets, generated};
use crate::support::sandbox::{Ran, Sandbox, engines, wait_for_io};

/// Runs a command with a cache folder inside the sandbox.
fn cached(sandbox: &Sandbox, arguments: &str) -> Ran {
    sandbox.shell(&format!("XDG_CACHE_HOME=$PWD/cache \"$WLRUN\" {arguments}"))
}

/// A scan replaces its index by a new file, so the same inodes show that no command has scanned.
fn inodes(sandbox: &Sandbox) -> Vec<u64> {
    let files = fs::read_dir(sandbox.path("cache/wlrun/scans")).unwrap();
    let mut inodes: Vec<u64> = files.map(|file| file.unwrap().metadata().unwrap().ino()).collect();
    inodes.sort_unstable();
    inodes
}

#[test]
fn the_index_of_each_format_gives_the_requests_and_samples_that_its_scan_gave() {
    for dataset in datasets() {
        let sandbox = generated(&dataset, "read = data");
        let block = sandbox.run("inspect wl-data").exits(0).stdout;
        sandbox
            .write("e.wl", format!("workload e {{\n{block}\nphase p {{ read = data | samples; decode = verify }} }}"));
        let requests = cached(&sandbox, "plan e.wl --ops").exits(0).stdout;
        let after_scan = inodes(&sandbox);
        assert_eq!(cached(&sandbox, "plan e.wl --ops").exits(0).stdout, requests, "{dataset}");
        let from_index = cached(&sandbox, "exec e.wl --format json --set p.workers=3").exits(0).json();
        assert_eq!(inodes(&sandbox), after_scan, "{dataset}");
        let from_scan = sandbox.json("exec e.wl");
        for key in ["samples", "bytes", "checksum"] {
            assert_eq!(from_index["phases"][0][key], from_scan["phases"][0][key], "{key} of {dataset}");
        }
    }
}

#[test]
fn a_file_that_changes_during_a_run_fails_the_run() {
    let sandbox = Sandbox::with(
        "dataset data { existing = \"*.bin\"; format = raw }
         phase p { read = data; rate = 1 MB/s; epochs = unlimited; duration = 60 s; cache = keep }",
    );
    let flags = engines().iter().map(|engine| format!("--engine {engine}")).chain(["--set p.io=mmap".into()]);
    for flags in flags {
        ["d/a.bin", "d/b.bin"].iter().for_each(|name| sandbox.write(name, [0; 1000]));
        let run = sandbox.start(&format!("exec w.wl --data d --format json {flags}"));
        wait_for_io(&run);
        File::options().write(true).open(sandbox.path("d/b.bin")).unwrap().set_len(1001).unwrap();
        let error = Ran::from(run).exits(3).json()["errors"][0].take();
        let [code, message, help] = ["code", "message", "help"].map(|key| error[key].as_str().unwrap());
        insta::allow_duplicates! { assert_snapshot!("changed_file", format!("[{code}] {message}\n{help}")) }
        assert_eq!(sandbox.json("plan w.wl --data d")["phases"][0]["bytes_per_epoch"], 2001);
    }
}
