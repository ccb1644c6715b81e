//! The user's own files: globs, `inspect` and `init`.

use std::os::unix::fs::symlink;

use insta::assert_snapshot;
use serde_json::Value;

use crate::support::datasets::{datasets, generated};
use crate::support::sandbox::{Sandbox, codes};

fn reader(sandbox: &Sandbox, dataset: &str) {
    sandbox.write("e.wl", format!("workload e {{\n{dataset}\nphase p {{ read = data }} }}"));
}

fn listed(sandbox: &Sandbox, glob: &str) -> Vec<String> {
    reader(sandbox, &format!("dataset data {{ existing = \"{glob}\"; format = raw }}"));
    sandbox
        .run("plan e.wl --ops --data d")
        .exits(0)
        .lines()
        .iter()
        .map(|op| op["path"].as_str().unwrap().into())
        .collect()
}

fn untidy() -> Sandbox {
    let sandbox = Sandbox::new();
    let clutter = ["_SUCCESS", "._b.dat", ".DS_Store", "b.dat.crc", "_temporary/c.dat", ".git/d.dat", "__MACOSX/b.dat"];
    for name in ["b.dat", "a b/Ünï.DAT", "a b/day=1/c.dat", "Z.dat", "notes.txt"].into_iter().chain(clutter) {
        sandbox.write(&format!("d/{name}"), name.repeat(3));
    }
    sandbox.write("d/empty.dat", "");
    sandbox.write("elsewhere/x.dat", "linked");
    for (target, link) in
        [("../elsewhere", "d/folder"), ("b.dat", "d/link.dat"), ("..", "d/a b/loop"), ("gone", "d/dangling.tmp")]
    {
        symlink(target, sandbox.path(link)).unwrap();
    }
    sandbox
}

#[test]
fn globs_pass_over_clutter_and_follow_links() {
    let sandbox = untidy();
    assert_eq!(
        listed(&sandbox, "**/*.dat"),
        ["Z.dat", "a b/day=1/c.dat", "a b/Ünï.DAT", "b.dat", "folder/x.dat", "link.dat"]
    );
    assert_eq!(listed(&sandbox, "*.{{dat,txt}}"), ["Z.dat", "b.dat", "link.dat", "notes.txt"]);
    assert_eq!(listed(&sandbox, "a b/*=*/*"), ["a b/day=1/c.dat"]);
    assert_eq!(listed(&sandbox, "_SUCCESS"), ["_SUCCESS"]);
}

#[test]
fn nothing_is_written_beside_existing_files() {
    let sandbox = untidy();
    reader(&sandbox, "dataset data { existing = \"**/*.dat\" }");
    let state = || sandbox.shell("find d elsewhere -printf '%p %s %T@ %C@\\n' | sort").exits(0).stdout;
    let before = state();
    for command in ["plan", "gen", "exec", "lint", "clean"] {
        sandbox.run(&format!("{command} e.wl --data d")).exits(0);
    }
    sandbox.run("init d/folder").exits(0);
    assert_eq!(state(), before);
}

#[test]
fn mistakes_with_existing_files() {
    let sandbox = generated("format = npy; files = 2; samples_per_file = 3; shape = [4]; type = uint8", "read = data");
    sandbox.write("wl-data/w/data/labels.csv", "a\n1\n");
    reader(&sandbox, "dataset data { existing = \"w/data/*.npy\" }");
    let shown = [
        "--set data.existing=*.npz",
        "--set data.existing=w/data/*",
        "--set data.existing=/data/*",
        "--set data.existing=w/[",
        "--set data.files=3",
        "--set data.samples_per_file=2",
        "--set data.sample_size=1kB",
        "--set ranks=data.files",
        "--set p.read=none --set p.delete=data",
        "--set p.read=data|slice(axis:0,start:2,count:3)",
        "--set p.read=data|blocks(9B) --set p.decode=verify",
    ]
    .map(|flags| format!("$ wlrun exec e.wl {flags}\n{}", sandbox.run(&format!("exec e.wl {flags}")).exits(2).stderr));
    assert_snapshot!(shown.concat());
}

#[test]
fn declared_counts_spare_the_scan() {
    let sandbox = generated("format = tfrecord; files = 3; samples_per_file = 4; sample_size = 1 kB", "read = data");
    // wlrun does not check this file's content, since it has the length of a complete file.
    let name = "wl-data/w/data/00000001.tfrecord";
    sandbox.write(name, vec![1; sandbox.read(name).len()]);
    reader(&sandbox, "dataset data { existing = \"w/data/*\"; format = tfrecord; files = 2; samples_per_file = 4 }");
    assert_eq!(sandbox.json("exec e.wl")["phases"][0]["samples"], 8);
    let decoding = sandbox.run("exec e.wl --set p.decode=verify --format json").exits(3).json();
    assert_eq!(codes(&decoding["errors"]), ["corrupt_file"]);
}

#[test]
fn one_truncated_file_among_many_is_named() {
    let sandbox =
        generated("format = npy; files = 600; samples_per_file = 8; shape = [8, 3]; type = float32", "read = data");
    // `init` inspects a sample of the files, and this file is not among them.
    sandbox.shell("truncate -s 300 wl-data/w/data/00000101.npy").exits(0);
    let named = "00000101.npy lacks 1 of the 600 samples";
    let said = sandbox.run("init wl-data/w/data").exits(0).stderr;
    assert!(said.contains(named), "{said}");
    let result = sandbox.json("exec workload.wl --set train.compute=1ms --set train.min_au=0.1%");
    let warning = result["warnings"].as_array().unwrap().iter().find(|warning| warning["code"] == "short_files");
    assert!(warning.unwrap()["message"].as_str().unwrap().contains(named));
}

#[test]
fn what_inspect_prints_reads_the_data_and_imitates_it() {
    let mut shown = String::new();
    for dataset in datasets() {
        let sandbox = generated(&dataset, "read = data");
        let (found, planned) = (sandbox.json("inspect wl-data"), sandbox.json("plan w.wl")["datasets"][0].take());
        assert_eq!([&found["format"], &found["files"]], [&planned["format"], &planned["files"]]);
        assert!(found["samples"] == planned["samples"] || found["format"] == "raw", "{dataset}");

        let run = |block: &str| {
            reader(&sandbox, block);
            let data = if block.contains("existing") { "" } else { "--data elsewhere" };
            sandbox.json(&format!("exec e.wl {data} --set p.decode=full"))["phases"][0].take()
        };
        let [block, look_alike] =
            ["", "--synthetic"].map(|flag| sandbox.run(&format!("inspect wl-data {flag}")).exits(0).stdout);
        let [read, imitated] = [&block, &look_alike].map(|block| run(block));
        assert_eq!(
            [&read["samples"], &read["bytes"], &imitated["samples"]],
            [&found["samples"], &found["bytes"], &found["samples"]]
        );
        let ratio = imitated["bytes"].as_f64().unwrap() / found["bytes"].as_f64().unwrap();
        assert!((ratio - 1.0).abs() < if dataset.contains("uniform") { 0.25 } else { 0.06 }, "{ratio}: {look_alike}");
        if !dataset.contains("compression") && !dataset.contains("csv") {
            shown +=
                &(block.replace(sandbox.path("").canonicalize().unwrap().to_str().unwrap(), "") + &look_alike + "\n");
        }
    }
    assert_snapshot!(shown);
}

#[test]
fn inspect_estimates_from_a_sample_unless_told_otherwise() {
    let sandbox = generated("format = npy; files = 600; folders = 7; sample_size = uniform(1 kB, 3 kB)", "read = data");
    let bytes = sandbox.json("exec w.wl")["phases"][0]["bytes"].take();
    let [estimate, exact] = ["", "--exact"].map(|flag| sandbox.json(&format!("inspect wl-data {flag}")));
    assert_eq!([&exact["estimated"], &exact["bytes"]], [&Value::Bool(false), &bytes]);
    assert_eq!([&estimate["estimated"], &estimate["samples"]], [&Value::Bool(true), &600.into()]);
    assert!((estimate["bytes"].as_f64().unwrap() / bytes.as_f64().unwrap() - 1.0).abs() < 0.01);
    assert!(sandbox.run("inspect wl-data --synthetic").exits(0).stdout.contains("folders = 7\n"));
    assert!(estimate["block"].as_str().unwrap().contains("--exact"));
}

#[test]
fn inspect_takes_one_file_whatever_its_name() {
    let sandbox = Sandbox::new();
    sandbox.write("{a}[1]\"*.csv", "\"x\n}\",y\n1,2\n");
    sandbox.write("other.csv", "x\n1\n2\n");
    reader(&sandbox, &sandbox.run("inspect {a}[1]\"*.csv").exits(0).stdout);
    assert_eq!(sandbox.json("exec e.wl")["phases"][0]["samples"], 1);
}

#[test]
fn init_writes_a_workload_that_plans_and_never_overwrites() {
    let sandbox = Sandbox::new();
    sandbox.run("init").exits(0);
    assert_snapshot!(String::from_utf8(sandbox.read("workload.wl")).unwrap());
    assert_eq!(sandbox.json("plan workload.wl")["phases"][0]["steps_per_epoch"], 1024 / 2 / 16);
    sandbox.write("mine.wl", "mine");
    sandbox.run("init mine.wl").exits(2);
    assert_eq!(sandbox.read("mine.wl"), b"mine");

    for dataset in datasets() {
        let sandbox = generated(&dataset, "read = data");
        sandbox.run("init wl-data").exits(0);
        assert_eq!(sandbox.json("plan workload.wl")["datasets"][0]["files"], 2);
    }
}

#[test]
fn a_file_of_no_known_format_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("theirs/shard.tar.xz", b"\xfd7zXZ\0\0\x04 and more");
    sandbox.write("e.wl", r#"workload e { dataset d { existing = "*" }; phase p { read = d } }"#);
    assert_snapshot!(sandbox.run("plan e.wl --data theirs").stderr);
}

#[test]
fn an_unclear_file_names_the_field_and_the_flag_that_settle_it() {
    let sandbox = Sandbox::new();
    sandbox.write("theirs/a.csv", "ann,rome\nbob,oslo\ncy,lima\n");
    sandbox.write("e.wl", r#"workload e { dataset d { existing = "*" }; phase p { read = d } }"#);
    assert_snapshot!(sandbox.run("plan e.wl --data theirs").exits(2).stderr);
    assert_eq!(sandbox.json("inspect theirs --set header=false")["samples"], 3);
}
