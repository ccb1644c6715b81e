//! Saving and loading checkpoints.

use std::collections::{BTreeSet, HashSet};

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::sandbox::{LATENCY, Sandbox, assert_close, codes, wait_until, ways};

const TINY: &str = "layers = 5; hidden = 64; ffn = 128; heads = 4; kv_heads = 2; vocab = 1000";

fn saving(model: &str) -> Sandbox {
    Sandbox::with(&format!(
        "ranks = 4\nmodel m {{ {model} }}\nphase save {{ save = m }}\nphase p {{ load = m; readers = writers; decode = verify }}"
    ))
}

/// The numbers of the checkpoints that a phase saved or loaded.
fn numbers(phase: &Value) -> Vec<u64> {
    phase["epochs"].as_array().unwrap().iter().map(|epoch| epoch["checkpoint"].as_u64().unwrap()).collect()
}

fn files(sandbox: &Sandbox) -> Vec<(String, Vec<u8>)> {
    sandbox.tree("wl-data/w/m").into_iter().filter(|(name, _)| !name.starts_with('.')).collect()
}

/// The expected values come from DLIO's formula, which submitted runs confirm.
#[test]
fn llama_checkpoints_have_their_published_sizes() {
    for (model, ranks, bytes, files, first_rank, subset_gib) in [
        ("8b", 8, 112_425_623_552_u64, 16, 2_007_565_312_u64 + 12_045_637_632, 104.704521),
        ("70b", 64, 978_406_572_032, 128, 2_184_120_320 + 13_103_482_368, 113.901516),
        ("405b", 512, 5_682_508_791_808, 1544, 3_713_269_760 + 9_513_171_840, 98.544669),
        ("1t", 1024, 16_564_174_094_592, 2072, 5_425_047_936 + 13_865_244_924, 143.723882),
    ] {
        for edition in ["v2.0", "v3.0"] {
            let (sandbox, plan) = (Sandbox::new(), format!("plan std/mlperf/{edition}/llama3_{model}"));
            let whole = sandbox.json(&plan);
            let [save, load] = [0, 1].map(|phase| &whole["phases"][phase]);
            assert_eq!([&whole["ranks"], &save["epochs"], &load["epochs"]], [ranks, 10, 10]);
            assert_eq!(
                [&save["bytes_per_epoch"], &load["bytes_per_epoch"], &save["opens_per_epoch"]],
                [bytes, bytes, files]
            );

            let ops = sandbox.run(&format!("{plan} --set save.request=whole --ops --phase save --rank 0 --epoch 0"));
            assert_eq!(ops.lines().iter().map(|op| op["length"].as_u64().unwrap()).sum::<u64>(), first_rank);
            let subset = sandbox.json(&format!("{plan} --set ranks=8"))["phases"][0]["bytes_per_epoch"].as_f64();
            assert!((subset.unwrap() / f64::from(1 << 30) - subset_gib).abs() < 1e-6);
        }
    }
}

#[test]
fn each_zero_stage_has_its_writers() {
    // Two copies, each on two ranks.
    for (zero, weights, optimizer) in [(0, 2, 2), (1, 2, 4), (2, 2, 4), (3, 4, 4)] {
        let sandbox = saving(&format!("{TINY}; tensor_parallel = 2; zero = {zero}"));
        let result = sandbox.json("exec w.wl");
        let files = files(&sandbox);
        let count = |ending: &str| files.iter().filter(|(name, _)| name.ends_with(ending)).count();
        assert_eq!((count("weights.bin"), count("optimizer.bin")), (weights, optimizer), "ZeRO {zero}");
        let stored: usize = files.iter().map(|(_, bytes)| bytes.len()).sum();
        assert_eq!([&result["phases"][0]["bytes"], &result["phases"][1]["bytes"]], [stored; 2]);
    }
}

#[test]
fn no_block_repeats_across_files_ranks_or_checkpoints() {
    let sandbox = saving(&format!("{TINY}; pipeline_parallel = 2; zero = 1"));
    sandbox.run("exec w.wl --set save.epochs=3").exits(0);
    let files = files(&sandbox);
    let blocks: Vec<&[u8]> = files.iter().flat_map(|(_, bytes)| bytes.chunks_exact(4096)).collect();
    assert!(blocks.len() > 1000);
    assert_eq!(blocks.iter().collect::<HashSet<_>>().len(), blocks.len());

    let line = |(name, bytes): &(String, Vec<u8>)| format!("{name} {}\n", bytes.len());
    let second: String = files.iter().filter(|(name, _)| name.starts_with("000001/")).map(line).collect();
    let ledger = String::from_utf8(sandbox.read("wl-data/w/m/.wlrun-checkpoints.json")).unwrap();
    insta::with_settings!({filters => [(r#"("\d": )\d+"#, "${1}SALT")]}, {
        assert_snapshot!("stored_checkpoints_are_pinned", ledger + &second);
    });
}

#[test]
fn a_load_reads_the_newest_and_starts_over() {
    let sandbox = saving("size = 40 kB; zero = 1; keep = 3");
    let result = sandbox.json("exec w.wl --set save.epochs=5 --set p.epochs=2");
    assert_eq!((numbers(&result["phases"][0]), numbers(&result["phases"][1])), (vec![0, 1, 2, 3, 4], vec![3, 4]));
    let kept: BTreeSet<String> = files(&sandbox).into_iter().map(|(name, _)| name[..6].to_owned()).collect();
    assert_eq!(Vec::from_iter(kept), ["000002", "000003", "000004"]);
    for way in ways() {
        let later = sandbox.json(&format!("exec w.wl --phase p --set p.epochs=4 {way}"));
        assert_eq!(numbers(&later["phases"][1]), [2, 3, 4, 2]);
    }
    sandbox.run("clean w.wl").exits(0);
    assert!(sandbox.tree("wl-data").is_empty());
}

#[test]
fn a_shifted_load_reads_what_another_rank_wrote() {
    let sandbox = saving("size = 40 kB; zero = 1");
    for (shift, writer) in [("1", 0), ("1host", 1)] {
        let flags = format!("--set cluster.hosts=2 --set p.shift={shift} --ops --phase p --rank 3");
        let ops = sandbox.run(&format!("plan w.wl {flags}")).exits(0).lines();
        assert_eq!(ops[0]["path"], format!("w/m/000000/rank0000{writer}-state.bin"));
    }
}

#[test]
fn a_checkpoint_that_was_cut_short_is_never_loaded() {
    let sandbox = saving("size = 4 MB; zero = 1");
    let cut_short = |flags: &str, path: &str| {
        let mut child = sandbox.start(&format!("exec w.wl --set save.rate=2MB/s --set save.request=10kB {flags}"));
        wait_until(|| sandbox.path(path).exists());
        child.kill().unwrap();
        child.wait().unwrap();
    };
    cut_short("", "wl-data/w/m/000000/rank00000-state.bin");
    let refused = sandbox.run("exec w.wl --phase p --format json").exits(2).json();
    assert_eq!(codes(&refused["errors"]), ["missing_data"]);

    cut_short("--set save.epochs=2", "wl-data/w/m/000001/rank00000-state.bin");
    assert_eq!(numbers(&sandbox.json("exec w.wl --phase p --set p.epochs=2")["phases"][1]), [0, 0]);
}

#[test]
fn damage_and_other_models_are_refused() {
    let (sandbox, name) = (saving("size = 40 kB; zero = 1"), "wl-data/w/m/000000/rank00002-state.bin");
    sandbox.run("exec w.wl").exits(0);
    let other = sandbox.run("exec w.wl --set m.size=50kB").exits(2).stderr;
    let mut bytes = sandbox.read(name);
    bytes[9000] ^= 1;
    sandbox.write(name, bytes);
    assert_snapshot!(other + &sandbox.run("exec w.wl --phase p").exits(3).stderr);
}

#[test]
fn a_checkpoint_takes_as_long_as_its_slowest_rank() {
    // Rank 0 alone has two files, and thinks after each.
    let sandbox = saving(&format!("{TINY}; zero = 1"));
    let save =
        &sandbox.simulate("w.wl --set save.fsync=false --set save.think=300ms --set save.pause=1ms")["phases"][0];
    assert_eq!(save["epochs"][0]["slowest_rank"], json!(0));
    assert_close(&save["seconds"], 2.0 * (LATENCY + 0.3));
    assert_close(&save["ranks"][1]["seconds"], LATENCY + 0.3);
}

#[test]
fn without_an_optimizer_a_checkpoint_holds_only_the_weights() {
    let sandbox = Sandbox::with(
        "model m { layers = 2; hidden = 64; ffn = 128; heads = 2; kv_heads = 2; vocab = 100 }; phase p { save = m }",
    );
    let bytes = |flags: &str| sandbox.json(&format!("exec w.wl {flags}"))["phases"][0]["bytes"].as_u64().unwrap();
    assert!(bytes("") > 1_000_000);
    let weights = files(&sandbox).into_iter().filter(|(name, _)| !name.contains("optimizer"));
    let weight_bytes: usize = weights.map(|(_, bytes)| bytes.len()).sum();
    assert_eq!(bytes("--set m.optimizer=none --data weights"), weight_bytes as u64);
    for field in ["weights", "keep"] {
        assert!(sandbox.run(&format!("plan w.wl --set m.{field}=none")).exits(2).stderr.contains(field));
    }
}
