//! Figures that must not be given.

use std::fs;

use crate::support::sandbox::{Sandbox, assert_close, codes, wait_until};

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
    sandbox.run("lint r --division closed").exits(1);
}

#[test]
fn lint_fails_on_a_run_that_did() {
    let sandbox = Sandbox::with(SMALL);
    sandbox.run("gen w.wl").exits(0);
    fs::remove_file(sandbox.path("wl-data/w/data/00000003.bin")).unwrap();
    sandbox.run("exec w.wl --out r").exits(3);
    insta::assert_snapshot!(sandbox.shell("$WLRUN lint r 2>&1").exits(1).stdout);
}

#[test]
fn a_search_that_fails_has_no_answer() {
    let sandbox = Sandbox::with(&SMALL.replace("files = 4", "files = 32"));
    sandbox.run("gen w.wl").exits(0);
    fs::remove_file(sandbox.path("wl-data/w/data/00000000.bin")).unwrap();
    let found = sandbox.run("max w.wl --set p.min_au=1% --set p.prefetch=1 --format json").exits(3).json();
    assert!(found["status"] == "failed" && found["ranks"].is_null(), "{found}");
    assert_eq!(codes(&found["errors"]), ["missing_file"]);
}

#[test]
fn a_floor_that_cannot_be_checked_is_not_met() {
    let result = Sandbox::with(SMALL).run("exec w.wl --set p.batch=4 --set p.min_au=1% --format json").exits(1).json();
    assert!(result["phases"][0]["au_met"].is_null() && codes(&result["warnings"]).contains(&"au_undefined"));
}

#[test]
fn pages_that_stay_in_the_cache_are_reported() {
    let sandbox = Sandbox::with("dataset data { format = raw; file_size = 32 KiB }; phase p { read = data }");
    sandbox.run("gen w.wl").exits(0);
    let file = fs::File::open(sandbox.path("wl-data/w/data/00000000.bin")).unwrap();
    let held = memmap2::MmapOptions::new().map_raw_read_only(&file).unwrap();
    held.lock().unwrap();
    let result = sandbox.json("exec w.wl");
    assert_eq!(result["phases"][0]["cache"]["outcome"], "failed");
    assert!(codes(&result["warnings"]).contains(&"eviction_failed"));
}

#[test]
fn files_with_holes_are_reported() {
    let sandbox = Sandbox::with(r#"dataset data { existing = "*.bin"; format = raw }; phase p { read = data }"#);
    sandbox.write("d/whole.bin", vec![1; 1 << 20]);
    let is_reported = || codes(&sandbox.json("exec w.wl --data d")["warnings"]).contains(&"sparse_files");
    assert!(!is_reported());
    fs::File::create(sandbox.path("d/empty.bin")).unwrap().set_len(1 << 20).unwrap();
    assert!(is_reported());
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
    for flags in ["places/a --data a", "places/b --data b", "places/c --data b/", "sizes/1", "sizes/2 --set ranks=2"] {
        sandbox.run(&format!("exec w.wl --out {flags}")).exits(0);
    }
    assert!(sandbox.run("compare places sizes/1").exits(2).stderr.contains("not alike"));
    assert!(sandbox.json("lint sizes")["score"].is_null());
    assert_eq!(sandbox.json("lint places")["series"].as_array().unwrap().len(), 2);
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
    ["--data s3:/bucket", "--out s3://bucket", "--out s3:/bucket", "--out file:///r"]
        .iter()
        .for_each(|flag| _ = sandbox.run(&format!("exec w.wl {flag}")).exits(2));
    assert!(!sandbox.path("s3:").exists());
}

#[test]
fn a_series_that_lacks_a_run_has_no_score() {
    let sandbox = Sandbox::with(SMALL);
    let mut killed = sandbox.start("exec w.wl --runs 10000 --out killed --format json");
    wait_until(|| sandbox.path("killed/run2").exists());
    killed.kill().and_then(|()| killed.wait()).unwrap();
    sandbox.run("exec w.wl --runs 3 --out thinned").exits(0);
    fs::remove_dir_all(sandbox.path("thinned/run2")).unwrap();
    for folder in ["killed", "thinned"] {
        let lint = sandbox.run(&format!("lint {folder} --format json")).exits(1).json();
        assert!(lint["score"].is_null() && codes(&lint["findings"]) == ["unfinished_run"], "{lint}");
        sandbox.run(&format!("compare {folder} {folder}/run1")).exits(2);
    }
    fs::remove_file(sandbox.path("thinned/series.json")).unwrap();
    assert_eq!(sandbox.json("lint thinned")["score"]["runs"], 2);
}

#[test]
fn a_plain_score_is_the_runs_own_rate_with_its_warnings() {
    let sandbox = Sandbox::in_memory(SMALL);
    let phase = &sandbox.json("exec w.wl --set p.epochs=3 --out r")["phases"][0];
    let lint = sandbox.json("lint r");
    assert_close(&lint["score"]["bytes_per_second"], 12_000.0 / phase["seconds"].as_f64().unwrap());
    for warnings in [&lint["series"][0]["warnings"], &sandbox.json("compare r r")["b"]["warnings"]] {
        assert!(warnings.as_array().unwrap().contains(&"cached".into()), "{warnings}");
    }
}
