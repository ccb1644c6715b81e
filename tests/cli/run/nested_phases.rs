//! Phases inside phases.

use serde_json::Value;

use crate::support::sandbox::{LATENCY, Sandbox, assert_close, codes};

/// Three epochs of five steps.
fn training(inner: &str) -> Sandbox {
    Sandbox::with(&format!(
        "ranks = 2
         dataset data {{ format = raw; files = 10; file_size = 1 kB }}
         dataset held_out {{ format = raw; files = 4; file_size = 1 kB }}
         model m {{ size = 20 kB; zero = 1 }}
         phase train {{ read = data | shard; batch = 1; compute = 1 ms; epochs = 3\n{inner} }}"
    ))
}

fn number(phase: &Value, key: &str) -> f64 {
    phase[key].as_f64().unwrap()
}

#[test]
fn a_nested_phase_runs_as_often_as_planned() {
    for (cadence, times) in [
        ("", 3),
        ("every = 2 epochs", 1),
        ("every = 2 epochs; after = 1 epoch", 2),
        ("every = 4 steps", 3),
        ("every = 5 steps", 3),
        ("every = 7 steps; after = 1 step", 3),
        ("every = 1 step; background = true", 15),
        ("every = 16 steps", 0),
    ] {
        let sandbox = training(&format!("phase save {{ save = m; {cadence} }}"));
        let result = sandbox.json("exec w.wl");
        let [train, save] = [0, 1].map(|phase| &result["phases"][phase]);
        assert_eq!([&result["plan"]["phases"][1]["epochs"], &save["epochs_run"]], [times; 2], "{cadence}");
        assert_eq!([&train["samples"], &save["bytes"]], [30, times * 20_000], "{cadence}");
    }
}

#[test]
fn evaluation_between_epochs_is_a_stall_and_no_part_of_training() {
    let sandbox = training("phase eval { read = held_out | shard; batch = 1; compute = 200 ms }");
    let result = sandbox.json("exec w.wl");
    let [train, eval] = [0, 1].map(|phase| &result["phases"][phase]);
    assert_eq!((&eval["parent"], &eval["samples"]), (&"train".into(), &12.into()));
    assert_eq!(train["stall_seconds"], eval["stall_seconds"]);

    // Each of the 3 epochs of a phase waits for its first read, and then computes without a break.
    let result = sandbox.simulate("w.wl");
    let [train, eval] = [0, 1].map(|phase| &result["phases"][phase]);
    let eval_seconds = 3.0 * (LATENCY + 2.0 * 0.2);
    assert_close(&eval["seconds"], eval_seconds);
    assert_close(&eval["stall_seconds"], eval_seconds);
    assert_close(&train["stall_seconds"], eval_seconds);
    assert_close(&train["seconds"], 3.0 * (LATENCY + 5.0 * 0.001));
}

#[test]
fn training_waits_for_a_background_phase_only_when_it_is_due_again() {
    let sandbox =
        training("phase save { save = m; every = 15 steps; background = true; staging = instant; rate = 100 kB/s }");
    let save = |flags: &str| sandbox.simulate(&format!("w.wl {flags}"))["phases"][1].take();
    let save_seconds = 20_000.0 / 100_000.0;
    let once = save("");
    assert_close(&once["seconds"], save_seconds);
    assert_eq!(once["stall_seconds"], 0.0);

    // The second save is due 7 steps after the first. An epoch starts in between, and waits for its first read.
    let between_saves = 7.0 * 0.001 + LATENCY;
    let twice = "--set train.save.every=7steps";
    assert_close(&save(twice)["stall_seconds"], save_seconds - between_saves);
    let paused = save(&format!("{twice} --set train.save.rate=none --set train.save.pause=1s"));
    assert_close(&paused["stall_seconds"], 1.0 + LATENCY - between_saves);
}

#[test]
fn a_failure_in_a_nested_phase_fails_the_run() {
    for background in [false, true] {
        let sandbox =
            training(&format!("phase eval {{ read = held_out; every = 2 steps; background = {background} }}"));
        sandbox.run("gen w.wl").exits(0);
        sandbox.write("wl-data/w/held_out/00000002.bin", "short");
        let result = sandbox.run("exec w.wl --format json").exits(3).json();
        assert_eq!(codes(&result["errors"]), ["short_file"]);
        assert!(result["phases"].as_array().unwrap().iter().all(|phase| phase["bytes_per_second"].is_null()));
    }
}

#[test]
fn the_pretrain_example_runs_as_written() {
    let result = Sandbox::new().json("exec std/examples/pretrain");
    let [train, checkpoint, restart] = [0, 1, 2].map(|phase| &result["phases"][phase]);
    assert_eq!([&train["samples"], &checkpoint["epochs_run"], &restart["epochs"][0]["checkpoint"]], [12_800, 2, 1]);
    assert_eq!(number(checkpoint, "bytes"), 2.0 * number(restart, "bytes"));
}

#[test]
fn the_plan_counts_the_saves_of_epochs_of_unequal_length() {
    let sandbox = Sandbox::with(
        "ranks = 2
         dataset data { format = raw; files = 8; file_size = uniform(4 KiB, 400 KiB); storage.iops = 1e5 }
         model m { size = 4 kB; keep = 1; storage.iops = 1e5 }
         phase train {
           read = data | shuffle | shard | blocks(4 KiB); batch = 4; epochs = 6
           phase save { save = m; every = 5 steps }
         }",
    );
    let (plan, result) = (sandbox.json("plan w.wl"), sandbox.json("simulate w.wl"));
    let steps = result["phases"][0]["epochs"].as_array().unwrap().iter().map(|epoch| epoch["steps"].as_u64().unwrap());
    let steps: Vec<u64> = steps.collect();
    assert!(steps.iter().any(|count| *count != steps[0]));
    assert_eq!(plan["phases"][1]["epochs"], steps.iter().sum::<u64>() / 5);
    assert_eq!(result["phases"][1]["epochs_run"], plan["phases"][1]["epochs"]);
}
