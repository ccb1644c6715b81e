//! `wlrun max`.

use serde_json::json;

use super::{SMALL, TRAINING};
use crate::support::sandbox::Sandbox;

#[test]
fn max_agrees_with_the_arithmetic() {
    let sandbox = Sandbox::with(TRAINING);
    for (megabytes, ranks) in [(50, 0), (100, 1), (1000, 11), (3750, 41)] {
        let ran =
            sandbox.run(&format!("max w.wl --simulate --set data.storage.bandwidth={megabytes}MB/s --format json"));
        let found = ran.exits((ranks == 0).into()).json();
        assert_eq!([&found["ranks"], &found["stopped_by"]], [&json!(ranks), &json!("storage")]);
        assert_eq!(found["result"]["ranks"].as_u64(), Some(ranks).filter(|ranks| *ranks > 0));
        assert!(found["trials"].as_array().unwrap().len() <= 10, "{}", found["trials"]);
    }
    insta::assert_snapshot!(sandbox.shell("$WLRUN max w.wl --simulate --out r 2>&1").exits(0).stdout);
    let page = sandbox.run("report r --out -").exits(0).stdout;
    assert!(page.contains("on up to 11 ranks") && page.as_bytes() == sandbox.read("r/report.html"));
}

#[test]
fn max_says_when_the_data_or_its_bound_stopped_it() {
    let sandbox = Sandbox::with(TRAINING);
    let answer = |flags: &str| {
        let found = sandbox.json(&format!("max --simulate {flags}"));
        (found["ranks"].as_u64().unwrap(), found["stopped_by"].as_str().unwrap().to_string())
    };
    // Simulated data is free, so few files stop nothing.
    assert_eq!(answer("w.wl --set data.files=500"), (11, "storage".into()));
    assert_eq!(answer("w.wl --up-to 3"), (3, "bound".into()));
    // The rules want 500 files for each rank, and a rank demands 808 MB/s with a floor of 70%.
    let cosmoflow =
        "std/mlperf/v2.0/cosmoflow --set data.storage.bandwidth=6GB/s --set train.epochs=1 --set data.files=3000";
    assert_eq!(answer(cosmoflow), (10, "storage".into()));
    assert!(sandbox.run("max w.wl --simulate --set p.min_au=none").exits(2).stderr.contains("--set p.min_au=90%"));
}

#[test]
fn max_never_answers_above_the_arithmetic() {
    // 350 MB/s feed 3 ranks to 90%, and would feed 4 to 87.5%.
    let sandbox = Sandbox::with(TRAINING);
    for flags in [
        "data.files=40",
        "data.files=130 --set p.order=ready",
        "data.files=400 --set p.workers=32",
        "data.files=90 --set p.batch=1 --set p.compute=10ms --set p.prefetch=64",
        "p.steps=3 --set p.epochs=5",
    ] {
        let found = sandbox.json(&format!("max w.wl --simulate --set data.storage.bandwidth=350MB/s --set {flags}"));
        assert_eq!(found["ranks"], 3, "{flags}");
    }
}

#[test]
fn max_grows_real_data_without_rules_and_confirms_a_miss() {
    let sandbox = Sandbox::with(SMALL);
    let found = sandbox.json("max w.wl --set p.min_au=0.01% --set data.file_size=4KiB --grow --up-to 6");
    assert_eq!([&found["ranks"], &found["stopped_by"]], [&json!(6), &json!("bound")]);

    let slow = "--set p.min_au=90% --set p.preprocess=20ms --set data.files=48 --set data.file_size=4KiB --format json";
    let none = sandbox.run(&format!("max w.wl {slow}")).exits(1).json();
    let last = none["trials"].as_array().unwrap().last().unwrap();
    assert_eq!([&none["ranks"], &last["ranks"], &last["full"]], [&json!(0), &json!(1), &json!(true)]);
}

#[test]
fn max_confirms_its_short_runs_with_a_full_one() {
    // A `prefetch` of 2 calls for 48 steps on each rank.
    let found =
        Sandbox::with(SMALL).json("max w.wl --set p.min_au=0.01% --set data.files=192 --set data.file_size=4KiB");
    let last = found["trials"].as_array().unwrap().last().unwrap();
    assert_eq!([&found["ranks"], &found["stopped_by"], &last["full"]], [&json!(4), &json!("data"), &json!(true)]);
    assert_eq!(found["trials"][0]["full"], false);
}

#[test]
fn max_confirms_nothing_on_short_epochs_and_cannot_grow_existing_data() {
    let sandbox = Sandbox::with(
        "dataset data { existing = \"*.bin\"; format = raw; sample_size = 1 B; storage.latency = 1 us }
         phase p { read = data | samples | shard; batch = 1; prefetch = 2; compute = 10 ms; min_au = 90% }",
    );
    // Each rank needs 16 * (2 + 1) samples.
    for (samples, ranks) in [(47, 0), (48, 1), (37 * 48, 37)] {
        sandbox.write("wl-data/a.bin", vec![0; samples]);
        let found = sandbox.run("max w.wl --simulate --format json").exits((ranks == 0).into()).json();
        assert_eq!([&found["ranks"], &found["stopped_by"]], [&json!(ranks), &json!("data")]);
        let reason = found["reason"].as_str().unwrap();
        assert!(reason.contains("it needs 48") && !reason.contains("--grow"), "{reason}");
    }
}
