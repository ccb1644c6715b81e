//! Datasets in trees of directories, and the renaming of files.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::sandbox::{Sandbox, codes, engines, wait_until};
use crate::support::simulation::{assert_near, simulated};

/// Each of the 2 trees has 1 + 3 + 9 directories.
const TREES: &str = "ranks = 2
    dataset data { format = raw; files = 234; file_size = 10 B; folders = 2; tree_depth = 2; tree_branches = 3 }";
const PHASES: &str = "phase plant { mkdir = data | tree | shard }; phase make { write = data | shard; fsync = false }
    phase move { rename = data | shard }; phase walk { list = data; workers = 3 }
    phase drop { delete = data | shard }; phase fell { delete = data | tree | shard }";

fn requests(result: &Value) -> Vec<u64> {
    result["phases"].as_array().unwrap().iter().map(|phase| phase["requests"].as_u64().unwrap()).collect()
}

/// How many directories have each pair of a depth and a number of files.
fn shape(sandbox: &Sandbox) -> Vec<((usize, usize), usize)> {
    let mut files = BTreeMap::new();
    for name in sandbox.tree("wl-data/w/data").into_keys().filter(|name| !name.starts_with('.')) {
        *files.entry(name.rsplit_once('/').unwrap().0.to_owned()).or_insert(0) += 1;
    }
    let mut shape = BTreeMap::new();
    for (directory, files) in files {
        *shape.entry((directory.matches('/').count(), files)).or_insert(0) += 1;
    }
    shape.into_iter().collect()
}

#[test]
fn files_are_spread_evenly_over_all_directories_or_over_the_leaves() {
    for (flag, expected) in
        [("", vec![((0, 9), 2), ((1, 9), 6), ((2, 9), 18)]), ("--set data.leaves_only=true", vec![((2, 13), 18)])]
    {
        let sandbox = Sandbox::with(&format!("{TREES}; phase walk {{ list = data | shard }}"));
        let walk = &sandbox.json(&format!("exec w.wl {flag}"))["phases"][0];
        assert_eq!(shape(&sandbox), expected);
        let bookkeeping = sandbox.path("wl-data/w/data").read_dir().unwrap().count() - 2;
        assert_eq!([&walk["folders"], &walk["entries"]], [1 + 26, 26 + 234 + bookkeeping]);
        assert_eq!(sandbox.json(&format!("plan w.wl {flag}"))["phases"][0]["entries_per_epoch"], 26 + 234);
        assert_eq!(sandbox.json("clean w.wl")["datasets"][0]["files"], 234);
        assert!(!sandbox.path("wl-data/w").exists());
    }
}

#[test]
fn each_phase_makes_one_request_for_each_name() {
    let expected = [26, 234, 234, 2 * 27, 234, 26];
    let sandbox = Sandbox::with(&format!("{TREES}; {PHASES}"));
    for engine in engines() {
        // The second run must first remove what this one leaves.
        sandbox.run("exec w.wl --phase plant --phase make").exits(0);
        assert_eq!(requests(&sandbox.json(&format!("exec w.wl --engine {engine}"))), expected);
        assert!(!sandbox.path("wl-data/w/data/0").exists());
    }
    let result = simulated("iops = 500", &format!("{TREES}; {PHASES}"));
    assert_eq!(requests(&result), expected);
    assert_near(&result["phases"][0]["requests_per_second"], 500.0, 0.05);
}

#[test]
#[ignore = "needs strace"]
fn the_planned_calls_on_a_tree_are_the_calls_that_are_made() {
    let sandbox = Sandbox::with(&format!("{TREES}; {PHASES}"));
    let strace = "strace -ff -o trace -e trace=prctl,mkdirat,unlinkat";
    sandbox.shell(&format!("{strace} $WLRUN exec w.wl --engine threads --set ranks=1")).exits(0);
    let traces = sandbox.tree(".").into_iter().filter(|(name, _)| name.starts_with("trace."));
    let timed: String =
        traces.map(|(_, text)| String::from_utf8(text).unwrap()).filter(|text| text.contains("\"wlrun-io")).collect();
    for (phase, call) in [("plant", "mkdirat"), ("fell", "AT_REMOVEDIR")] {
        let made = timed.lines().filter(|line| line.contains(call) && line.ends_with("= 0"));
        let made: Vec<String> = made.map(|line| format!("w/data/{}", line.split('"').nth(1).unwrap())).collect();
        let planned = sandbox.run(&format!("plan w.wl --ops --set ranks=1 --phase {phase}")).exits(0).lines();
        assert_eq!(made, Vec::from_iter(planned.iter().map(|op| op["path"].as_str().unwrap())));
        assert_eq!(made.len(), 26);
    }
}

#[test]
fn a_users_file_in_a_tree_or_under_a_new_name_survives() {
    for (mine, flags) in [("0/d1/notes", ""), ("0/00000000.bin.renamed", "--phase move")] {
        let sandbox = Sandbox::with(&format!("{TREES}; {PHASES}"));
        sandbox.run("exec w.wl --phase make").exits(0);
        let mine = format!("wl-data/w/data/{mine}");
        sandbox.write(&mine, "mine");
        let errors = sandbox.run(&format!("exec w.wl --format json {flags}")).json()["errors"].take();
        assert_eq!(codes(&errors), ["foreign_folder"], "{mine}");
        sandbox.run("clean w.wl").exits(0);
        assert_eq!(Vec::from_iter(sandbox.tree("wl-data").into_values()), [b"mine"]);
    }
}

#[test]
fn a_killed_rename_of_files_is_repaired_or_cleaned() {
    let sandbox = Sandbox::with(
        "dataset data { format = npy; files = 3; sample_size = 5 kB }
        phase move { rename = data; think = 30 s }; phase check { read = data; decode = verify }",
    );
    for (command, names) in [("exec w.wl --phase check", 3), ("clean w.wl", 0)] {
        let mut child = sandbox.start("exec w.wl");
        wait_until(|| sandbox.path("wl-data/w/data/00000000.npy.renamed").exists());
        child.kill().unwrap();
        child.wait().unwrap();
        sandbox.run(command).exits(0);
        let left = sandbox.shell("find . -name '0*'").stdout;
        assert!(left.lines().count() == names && !left.contains("renamed"), "{left}");
    }
}

#[test]
fn what_cannot_work_on_a_tree_is_refused() {
    for (phase, flags, cause) in [
        ("stat = data | tree", "", "only `mkdir` and `delete`"),
        ("mkdir = data | shard | tree", "", "must come first"),
        ("mkdir = data | tree | shard; duration = 1 s", "", "beside `tree`"),
        ("stat = data", "--set data.tree_depth=30", "at most 16,777,216 directories"),
        ("stat = data", "--set data.names=\"d#\"", "the tree's directories"),
        ("mkdir = data | tree | shard", "--data s3://bucket", "`tree` does not apply to `s3://`"),
        ("rename = data | shard", "--data s3://bucket", "no such request"),
    ] {
        let ran = Sandbox::with(&format!("{TREES}; phase p {{ {phase} }}")).run(&format!("plan w.wl {flags}")).exits(2);
        assert!(ran.stderr.contains(cause), "{phase}: {}", ran.stderr);
    }
}
