//! Datasets that hold no bytes.

use std::fs;

use serde_json::Value;

use crate::support::sandbox::{Sandbox, engines, wait_until, ways};
use crate::support::simulation::{assert_near, simulated};

const FILES: &str = "ranks = 2; dataset data { format = raw; files = 6; file_size = 0 }";
const DIRECTORIES: &str = "ranks = 2; dataset data { directories = 6 }";
const ON_FILES: &str = "phase p { write = data | shard }; phase look { stat = data | shard }
    phase get { read = data | shard }; phase drop { delete = data | shard }";
const ON_DIRECTORIES: &str = "phase p { mkdir = data | shard }; phase look { stat = data | shard }
    phase move { rename = data | shard; epochs = 2 }; phase drop { delete = data | shard }";

fn column(result: &Value, key: &str) -> Vec<u64> {
    result["phases"].as_array().unwrap().iter().map(|phase| phase[key].as_u64().unwrap()).collect()
}

/// The names in the dataset's folder, without wlrun's bookkeeping.
fn names(sandbox: &Sandbox) -> Vec<String> {
    let entries = fs::read_dir(sandbox.path("wl-data/w/data")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<String> = names.filter(|name| !name.starts_with('.')).collect();
    names.sort();
    names
}

fn six(ending: &str) -> Vec<String> {
    (0..6).map(|index| format!("0000000{index}{ending}")).collect()
}

#[test]
fn each_empty_file_is_one_request_in_every_way() {
    let sandbox = Sandbox::with(&format!("{FILES}; {ON_FILES}"));
    for way in ways() {
        let result = sandbox.json(&format!("exec w.wl {way}"));
        assert_eq!(column(&result, "requests"), [6; 4], "{way}");
        assert_eq!(column(&result, "opens"), [6, 0, 6, 0], "{way}");
        assert_eq!(column(&result, "syncs"), [6, 0, 0, 0], "{way}");
        assert_eq!(column(&result, "bytes"), [0; 4], "{way}");
        assert!(names(&sandbox).is_empty());
    }
    assert_eq!(column(&sandbox.json("plan w.wl"), "opens_per_epoch"), [6, 0, 6, 0]);
    let text = sandbox.run("exec w.wl").exits(0).stdout;
    assert!(text.matches("operations/s · 6 in all").count() == 4 && !text.contains("B/s"), "{text}");
}

#[test]
fn directories_are_made_renamed_and_removed() {
    let sandbox = Sandbox::with(&format!("{DIRECTORIES}; {ON_DIRECTORIES}"));
    for engine in engines() {
        assert_eq!(column(&sandbox.json(&format!("exec w.wl --engine {engine}")), "requests"), [6, 6, 12, 6]);
        assert!(names(&sandbox).is_empty());
    }
    // The second run finds the first run's directories.
    for _ in 0..2 {
        sandbox.run("exec w.wl --phase p --phase move").exits(0);
        assert_eq!(names(&sandbox), six(""));
    }
    sandbox.run("exec w.wl --phase drop").exits(0);
    sandbox.run("clean w.wl").exits(0);
    assert!(!sandbox.path("wl-data/w").exists());
}

#[test]
#[ignore = "needs strace"]
fn the_timed_calls_are_the_verbs_and_nothing_else() {
    let calls = |body: &str| {
        let sandbox = Sandbox::with(body);
        sandbox.shell("strace -ff -y -o trace $WLRUN exec w.wl --engine threads --set ranks=1").exits(0);
        let traces = sandbox.tree(".").into_iter().filter(|(name, _)| name.starts_with("trace."));
        let traces = traces.map(|(_, text)| String::from_utf8(text).unwrap());
        // Only a thread that issues requests names itself so.
        let timed: String = traces.filter(|text| text.contains("PR_SET_NAME, \"wlrun-io")).collect();
        let lines = timed.lines().filter(|line| line.contains("00000003") && line.contains("w/data"));
        // A debug build checks each descriptor before it closes the descriptor.
        let lines = lines.filter(|line| !line.contains("F_GETFD"));
        let mut calls: Vec<String> = lines.map(|line| line.split('(').next().unwrap().replace("at2", "at")).collect();
        calls.sort();
        calls.join(" ")
    };
    assert_eq!(calls(&format!("{FILES}; {ON_FILES}")), "close close fsync newfstatat openat openat unlinkat");
    assert_eq!(calls(&format!("{DIRECTORIES}; {ON_DIRECTORIES}")), "mkdirat newfstatat renameat renameat unlinkat");
}

#[test]
fn a_run_creates_its_empty_files_even_if_an_earlier_run_left_them() {
    let sandbox = Sandbox::with(&format!("{FILES}; phase p {{ write = data | shard }}"));
    sandbox.run("exec w.wl").exits(0);
    let path = sandbox.path("wl-data/w/data/00000002.bin");
    let old = fs::File::open(&path).unwrap();
    sandbox.run("exec w.wl").exits(0);
    assert_eq!(std::os::unix::fs::MetadataExt::nlink(&old.metadata().unwrap()), 0);
    assert_eq!(names(&sandbox), six(".bin"));
}

#[test]
fn gen_makes_what_is_missing() {
    for (dataset, ending) in [(FILES, ".bin"), (DIRECTORIES, "")] {
        let sandbox = Sandbox::with(&format!("{dataset}; phase p {{ stat = data }}"));
        assert_eq!(sandbox.json("gen w.wl")["datasets"][0]["files"], 6);
        sandbox.shell(&format!("rm -d wl-data/w/data/00000004{ending}")).exits(0);
        assert_eq!(sandbox.json("gen w.wl")["datasets"][0]["files"], 1);
        assert_eq!(names(&sandbox), six(ending));
        assert_eq!(sandbox.json("clean w.wl")["datasets"][0]["files"], 6);
    }
}

#[test]
fn what_a_user_put_under_one_of_the_names_survives() {
    for (dataset, phases, name, mine) in [
        (FILES, ON_FILES, "00000001.bin", "00000001.bin"),
        (DIRECTORIES, ON_DIRECTORIES, "00000001", "00000001/notes"),
        (DIRECTORIES, ON_DIRECTORIES, "00000001.renamed", "00000001.renamed/notes"),
        (DIRECTORIES, ON_DIRECTORIES, "00000001.renamed", "00000001.renamed"),
    ] {
        let sandbox = Sandbox::with(&format!("{dataset}; {phases}"));
        sandbox.run("exec w.wl --phase p").exits(0);
        let mine = format!("wl-data/w/data/{mine}");
        sandbox.write(&mine, "mine");
        for flags in ["", "--phase drop"] {
            let errors = sandbox.run(&format!("exec w.wl --format json {flags}")).json()["errors"].take();
            assert_eq!(errors[0]["code"], "foreign_folder", "{mine}");
        }
        let foreign = sandbox.json("clean w.wl")["datasets"][0]["foreign_files"].take();
        assert!(foreign[0].as_str().unwrap().ends_with(name), "{foreign}");
        assert_eq!(sandbox.read(&mine), b"mine");
    }
}

#[test]
fn a_name_that_wlrun_never_used_is_not_its_own() {
    for (dataset, make, flag) in
        [(FILES, "touch 00000007.bin", "files"), (DIRECTORIES, "mkdir 00000007", "directories")]
    {
        let sandbox = Sandbox::with(&format!("{dataset}; phase p {{ stat = data }}"));
        sandbox.run("gen w.wl").exits(0);
        sandbox.shell(&format!("cd wl-data/w/data && {make}")).exits(0);
        assert!(sandbox.run(&format!("gen w.wl --set data.{flag}=9")).stderr.contains("leaves it alone"));
        sandbox.run("clean w.wl").exits(0);
        assert_eq!(names(&sandbox).len(), 1);
    }
}

#[test]
fn a_rename_that_is_cut_short_loses_no_directory() {
    let sandbox = Sandbox::with(&format!("{DIRECTORIES}; phase p {{ rename = data | shard; think = 30 s }}"));
    sandbox.run("exec w.wl --set p.duration=20ms").exits(0);
    assert_eq!(names(&sandbox), six(""));
    let mut child = sandbox.start("exec w.wl");
    wait_until(|| sandbox.path("wl-data/w/data/00000001.renamed").exists());
    child.kill().unwrap();
    child.wait().unwrap();
    sandbox.run("exec w.wl --set p.think=0s").exits(0);
    assert_eq!(names(&sandbox), six(""));
}

#[test]
fn later_phases_see_what_a_deadline_left() {
    for (dataset, phases) in [(FILES, ON_FILES), (DIRECTORIES, ON_DIRECTORIES)] {
        let sandbox = Sandbox::with(&format!("{dataset}; {phases}"));
        let requests = column(&sandbox.json("exec w.wl --set p.think=30s --set p.duration=300ms"), "requests");
        assert_eq!([requests[0], requests[1], requests[3]], [2; 3]);
        assert!(names(&sandbox).is_empty());
    }
}

#[test]
fn a_simulation_charges_one_request_for_each_name() {
    for (dataset, phases) in [(FILES, ON_FILES), (DIRECTORIES, ON_DIRECTORIES)] {
        let result = simulated("iops = 500", &format!("{}; {phases}", dataset.replace('6', "600")));
        for phase in result["phases"].as_array().unwrap() {
            assert_near(&phase["requests_per_second"], 500.0, 0.02);
        }
    }
}

#[test]
fn what_does_not_fit_the_dataset_is_refused() {
    for (dataset, phase, cause) in [
        (FILES, "mkdir = data | shard", "holds files"),
        ("dataset data { format = zarr; sample_size = 1 kB }", "rename = data", "whose files are folders"),
        (FILES, "read = data | blocks(4 KiB)", "`blocks` does not apply to empty files"),
        (FILES, "read = data; batch = 1", "`batch` does not apply to empty files"),
        (FILES, "read = data; open = keep", "`open` does not apply to empty files"),
        (DIRECTORIES, "read = data", "holds directories"),
        (DIRECTORIES, "write = data", "holds directories"),
        (DIRECTORIES, "mkdir = data", "every rank would mkdir the same directories"),
        (DIRECTORIES, "mkdir = data | shard; epochs = 2", "only once"),
        (DIRECTORIES, "rename = data | shard | draw(3)", "drawn twice"),
        ("dataset data { directories = 2; format = raw }", "stat = data", "beside `directories`"),
        ("dataset data { format = raw; sample_size = 0 B }", "stat = data", "`sample_size`"),
        ("dataset data { format = npy; file_size = 0 B }", "stat = data", "`file_size`"),
    ] {
        let errors = Sandbox::with(&format!("{dataset}; phase p {{ {phase} }}")).run("plan w.wl --format json");
        let errors = errors.exits(2).json()["errors"].take();
        assert!(errors[0]["message"].as_str().unwrap().contains(cause), "{phase}: {errors}");
    }
}
