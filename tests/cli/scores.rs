//! Figures that must not be given.

use std::fs;

use crate::sandbox::{Sandbox, assert_close, codes};

const SMALL: &str = "dataset data { format = raw; files = 4; file_size = 1 kB }
    phase p { read = data | shard; batch = 1; compute = 1 ms; cache = keep }";

#[test]
fn a_failed_run_is_in_no_division_whatever_the_rules_say() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "w.wl",
        format!("rules lab {{ references = [w]; division closed {{}} }}\nworkload w {{ rules = lab; {SMALL} }}"),
    );
    assert_eq!(sandbox.json("exec w.wl")["verdict"], "closed");
    fs::remove_file(sandbox.path("wl-data/w/data/00000003.bin")).unwrap();
    assert!(sandbox.run("exec w.wl --format json --out r").exits(3).json()["verdict"].is_null());
    assert_ne!(sandbox.run("lint r --division closed").status, Some(0));
}

#[test]
fn a_nested_phase_has_no_rates_if_its_parent_fails() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; files = 20; file_size = 1 kB }; model m { size = 1 kB }
         phase p { read = data; batch = 1; compute = 1 ms; phase c { save = m; every = 2 steps } }",
    );
    sandbox.run("gen w.wl").exits(0);
    fs::remove_file(sandbox.path("wl-data/w/data/00000019.bin")).unwrap();
    let saves = &sandbox.run("exec w.wl --format json").exits(3).json()["phases"][1];
    assert!(saves["bytes"].as_u64() > Some(0) && saves["bytes_per_second"].is_null(), "{saves}");
}

#[test]
fn unlike_runs_are_not_averaged() {
    let sandbox = Sandbox::with(SMALL);
    for flags in ["places/a --data a", "places/b --data b", "sizes/1", "sizes/2 --set ranks=2"] {
        sandbox.run(&format!("exec w.wl --out {flags}")).exits(0);
    }
    assert!(sandbox.run("compare places sizes/1").exits(2).stderr.contains("not alike"));
    assert!(sandbox.json("lint sizes")["score"].is_null());
}

#[test]
fn a_score_covers_the_epochs_that_are_not_listed() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; file_size = 1 kB }; phase p { read = data; epochs = 1100; cache = keep }",
    );
    let seconds = sandbox.json("exec w.wl --out r")["phases"][0]["seconds"].as_f64().unwrap();
    assert_close(&sandbox.json("lint r")["score"]["samples_per_second"], 1100.0 / seconds);
}

#[test]
fn the_null_engine_says_so_and_writes_nothing() {
    let sandbox = Sandbox::with(&format!("{SMALL}; model m {{ size = 1 kB }}; phase s {{ save = m }}"));
    sandbox.run("exec w.wl --engine null").exits(2);
    let result = sandbox.json("exec w.wl --engine null --phase p --out r");
    assert!(result["simulated"] == true && codes(&result["warnings"]).contains(&"null_engine"));
    sandbox.run("lint r").exits(2);
}

#[test]
fn an_epoch_that_is_all_prefetched_tells_nothing() {
    let sandbox = Sandbox::with(
        "ranks = 20
         dataset data { format = raw; files = 400; file_size = 1 MB; storage.bandwidth = 1 GB/s }
         phase p { read = data | shard; batch = 10; workers = 16; compute = 100 ms }",
    );
    assert_eq!(sandbox.json("simulate w.wl")["diagnosis"]["cause"], "too_short");
    assert_eq!(sandbox.json("simulate w.wl --set p.workers=4")["diagnosis"]["cause"], "bandwidth");
    sandbox.write("disk.wl", "storage disk { bandwidth = 2 GB/s }");
    assert!(sandbox.run("simulate w.wl --storage disk.wl").exits(2).stderr.contains("no effect"));
}

#[test]
fn a_url_is_never_taken_for_a_folder() {
    let sandbox = Sandbox::with(SMALL);
    ["--data s3:/bucket", "--out s3://bucket"]
        .iter()
        .for_each(|flag| _ = sandbox.run(&format!("exec w.wl {flag}")).exits(2));
    assert!(!sandbox.path("s3:").exists());
}
