//! What earlier releases stored, printed and offered. Nothing in `tests/released` may ever change.

#[path = "../released/1/api.rs"]
mod api;

use serde_json::{Value, json};

use crate::support::sandbox::Sandbox;

/// The keys whose values may change: they are text for people, or say where something is written in `std/`.
const FREE_TO_CHANGE: [&str; 8] = ["message", "help", "doc", "stages", "warnings", "line", "column", "origin"];

/// The draft `std/models/dlrm` follows its official config, which has changed, and `std/inference/load_weights` has the
/// tensors of a real transformer. `docs/changelog.md` says so.
fn with_corrections(command: &str, mut output: Value) -> Value {
    if command.starts_with("plan std/models/dlrm ") {
        let (samples, batch) = (1024 * 1_536_000u64, 12_288u64);
        let corrections = [
            ("/datasets/0/samples", samples),
            ("/datasets/0/bytes", samples * 761),
            ("/phases/0/epochs", 2),
            ("/phases/0/steps_per_epoch", samples / batch),
            ("/phases/0/samples_per_epoch", samples),
            ("/phases/0/bytes_per_epoch", samples * 160),
        ];
        for (pointer, value) in corrections {
            *output.pointer_mut(pointer).unwrap() = value.into();
        }
        output["phases"][0]["demand_bytes_per_second"] = ((batch * 160) as f64 / 375e-6).into();
    }
    if command.starts_with("plan std/inference/load_weights ") {
        // Two layers of nine tensors, the embedding, the output layer and the last norm, in bf16.
        let weights = 2 * (2 * 4096 * (2 * 4096 + 2 * 1024 + 3 * 14_336 + 2) + 2 * 8016 * 4096 + 4096u64);
        // A plan expects every tensor to have the mean size, in whole bytes.
        output["datasets"][0] =
            json!({ "name": "weights", "files": 1, "samples": 21, "bytes": weights.div_ceil(21) * 21 });
        let load =
            json!({ "name": "load", "verb": "read", "epochs": 1, "samples_per_epoch": weights.div_ceil(2 << 20) });
        output["phases"] = json!([load, {}, {}, {}, {}]);
    }
    output
}

fn first_release() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell(concat!("cp -R '", env!("CARGO_MANIFEST_DIR"), "'/tests/released/1/. .")).exits(0);
    sandbox
}

/// Objects may have gained keys.
#[track_caller]
fn assert_kept(then: &Value, now: &Value, path: &str) {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => {
            for (key, old_value) in then {
                assert!(now.contains_key(key), "{path}.{key} is gone");
                if !FREE_TO_CHANGE.contains(&key.as_str()) {
                    assert_kept(old_value, &now[key], &format!("{path}.{key}"));
                }
            }
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).for_each(|(then, now)| assert_kept(then, now, &format!("{path}[]")));
        }
        _ => assert_eq!(then, now, "{path}"),
    }
}

#[test]
fn commands_print_what_they_printed() {
    let sandbox = first_release();
    for line in String::from_utf8(sandbox.read("outputs.jsonl")).unwrap().lines() {
        let then: Value = serde_json::from_str(line).unwrap();
        let command = then["command"].as_str().unwrap();
        let ran = sandbox.run(&format!("{command} --format json")).exits(then["exit"].as_i64().unwrap() as i32);
        assert_kept(&with_corrections(command, then["output"].clone()), &ran.json(), command);
    }
}

#[test]
fn commands_keep_their_flags() {
    let sandbox = first_release();
    for line in String::from_utf8(sandbox.read("flags.txt")).unwrap().lines() {
        let (command, flags) = line.split_once(':').unwrap();
        let help = sandbox.run(&format!("{command} --help")).exits(0).stdout;
        flags
            .split_whitespace()
            .for_each(|flag| assert!(help.split_whitespace().any(|word| word == flag), "{command} {flag}"));
    }
}

#[test]
fn datasets_and_checkpoints_open_whole_and_grow() {
    let sandbox = first_release();
    let stored = sandbox.tree("data");
    let (run, load) = (
        sandbox.json("exec programs/formats.wl --data data"),
        sandbox.json("exec programs/model.wl --data data --phase restart"),
    );
    assert!(run["phases"].as_array().unwrap().iter().all(|phase| phase["samples"].as_u64() > Some(0)));
    assert_eq!((&load["phases"][1]["bytes"], &load["phases"][1]["epochs"][0]["checkpoint"]), (&6000.into(), &2.into()));
    assert!(sandbox.tree("data") == stored, "opening changed them");

    sandbox.run("gen programs/formats.wl --data data --set files=2").exits(0);
    sandbox.run("exec programs/formats.wl --data data --set files=2").exits(0);
    match cfg!(feature = "orc") {
        true => {
            _ = ["exec", "clean"].map(|command| sandbox.run(&format!("{command} programs/orc.wl --data data")).exits(0))
        }
        false => std::fs::remove_dir_all(sandbox.path("data/formats/orc_plain")).unwrap(),
    }
    sandbox.run("clean programs/formats.wl --data data").exits(0);
    sandbox.run("clean programs/model.wl --data data").exits(0);
    assert!(!sandbox.path("data").exists() || sandbox.tree("data").is_empty());
}

#[test]
fn results_open_and_run_again() {
    let sandbox = first_release();
    for folder in ["run", "series", "sweep"] {
        assert!(sandbox.run(&format!("report results/{folder} --out -")).exits(0).stdout.contains("<svg"));
    }
    let then: Value = serde_json::from_slice(&sandbox.read("results/run/result.json")).unwrap();
    let then = &then["phases"][0];

    // A busy machine may miss the floor, so the real run's exit status only has to match its verdict.
    let ran = sandbox.run("exec results/run/resolved.wl --format json");
    let real = ran.json()["phases"][0].take();
    ran.exits(if real["au_met"] == false { 1 } else { 0 });
    for key in ["status", "bytes", "requests", "min_au"] {
        assert_eq!(then[key], real[key], "{key}");
    }

    let simulated = sandbox.simulate("results/run/resolved.wl")["phases"][0].take();
    for key in ["bytes", "requests", "min_au", "au", "au_met"] {
        assert_eq!(then[key], simulated[key], "{key}");
    }
}

/// A sweep resumes only if its fingerprint is the same. The first release gave this one.
#[test]
fn a_sweeps_fingerprint_is_that_of_the_first_release() {
    let sandbox = Sandbox::new();
    sandbox.write("w.wl", "workload w { dataset data { format = raw; file_size = 1 kB }; phase p { read = data } }");
    let latencies = "latency = normal(1 ms, stdev: 0.1 ms); open_latency = uniform(1 ms, 2 ms)";
    sandbox.write("s.wl", format!("storage s {{ bandwidth = 1 GB/s; {latencies} }}"));
    let sweep = sandbox.json("sweep w.wl --simulate --storage s.wl --data /mnt/x --phase p --vary ranks=1,2");
    assert_eq!(sweep["fingerprint"], "137afd2c");
}

#[test]
fn the_released_files_are_unchanged() {
    let files = Sandbox::new().tree(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/1"));
    let mut checksum = crc32fast::Hasher::new();
    for (name, bytes) in &files {
        checksum.update(name.as_bytes());
        checksum.update(bytes);
    }
    assert_eq!((files.len(), checksum.finalize()), (90, 0xe87f_9014), "nothing in tests/released/1 may ever change");
}
