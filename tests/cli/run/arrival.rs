//! Shuffle buffers, `order = round_robin` and `workers = 0`. Expected values are calculated from the storage's latency.

use serde_json::Value;

use crate::support::sandbox::{Sandbox, codes, ways};
use crate::support::simulation::{assert_near, simulated};

const SHARDS: &str = "dataset data { format = webdataset; files = 10; samples_per_file = 25; sample_size = 2 kB }";

fn phase_on(storage: &str, body: &str) -> Value {
    simulated(storage, body)["phases"][0].clone()
}

#[test]
fn real_runs_read_what_the_plan_says() {
    let sandbox = Sandbox::with(&format!(
        "ranks = 2; {SHARDS}
         phase p {{
           read = data | shard | shuffle | shuffle(buffer: 30, initial: 5)
           order = round_robin; batch = 8; workers = 3; compute = 100 us; request = 8 KiB; epochs = 2
         }}"
    ));
    let variants = ["--set p.workers=0", "--set p.order=strict", "--set p.order=ready"].map(String::from);
    for flags in ways().into_iter().chain(variants) {
        let phase = &sandbox.json(&format!("exec w.wl {flags}"))["phases"][0];
        // Each rank reads all its 125 samples, which make 15 batches.
        assert_eq!([&phase["steps"], &phase["bytes"]], [2 * 15, 2 * 250 * 2000], "{flags}");
    }
    assert_eq!(sandbox.json("plan w.wl")["phases"][0]["shuffle_buffer_bytes"], 2 * 3 * 30 * 2000);
    assert!(sandbox.run("plan w.wl").exits(0).stdout.contains("180 kB per rank, in 3 shuffle buffers"));
    let capped =
        sandbox.json("exec w.wl --set p.compute=20ms --set p.duration=50ms --set p.workers=0 --set p.preprocess=1ms");
    assert_eq!(capped["phases"][0]["status"], "capped");
}

#[test]
fn without_workers_preprocessing_never_overlaps_a_step() {
    // One request holds 25 samples, which is five batches. Each takes 5 ms to preprocess and 5 ms to compute.
    let phase = "read = data; batch = 5; workers = 0; preprocess = 1 ms; compute = 5 ms; steps = 20";
    let result = Sandbox::with(&format!("{SHARDS}; phase p {{ {phase} }}")).json("exec w.wl");
    assert!(result["phases"][0]["au"].as_f64().unwrap() < 0.52, "{}", result["phases"][0]["au"]);
}

#[test]
fn a_sampled_simulation_follows_the_formulas() {
    // A batch takes a worker 10 ms. The 200 ranks have 100,000 steps each.
    let sampled = |phase: &str| {
        let body = format!(
            "ranks = 200; dataset data {{ format = raw; files = 8e3; samples_per_file = 5000; sample_size = 1 kB }}
             phase p {{ batch = 2; request = 1 kB; {phase} }}"
        );
        let phase = phase_on("latency = 5 ms", &body);
        assert!(phase["sampled"].is_object() && phase["steps"] == 100_000);
        phase
    };
    assert_near(&sampled("read = data | shard; workers = 0; compute = 40 ms")["au"], 0.8, 0.001);
    // The first batch takes 20 s, two batches then arrive every 10 ms, and the buffers feed the last 4,000 steps.
    let buffered =
        sampled("read = data | shard | shuffle(buffer: 4000); workers = 2; order = round_robin; compute = 1 ms");
    assert_near(&buffered["seconds"], 20.0 + 96_000.0 * 0.005 + 4.0, 0.001);
    assert_near(&buffered["bytes"], 4e10, 0.001);
    // A refill takes 100 ms, and only one step of 20 ms overlaps it. Each refill feeds 10 steps.
    let bursts = sampled("read = data | shard | shuffle(buffer: 40, refill: 20); prefetch = 1; compute = 20 ms");
    assert_near(&bursts["au"], 200.0 / 280.0, 0.001);
}

#[test]
fn a_buffer_that_holds_much_of_the_epoch_earns_no_pass() {
    let judged = |buffer: u64, more: &str| {
        let body = format!(
            "dataset data {{ format = raw; files = 1000; file_size = 1 kB }}
             phase p {{ read = data | shuffle(buffer: {buffer}); batch = 1; compute = 100 ms; min_au = 90%; {more} }}"
        );
        phase_on("latency = 15 ms", &body)
    };
    assert_eq!(judged(1000, "")["inconclusive"], "too_short");
    // Without prefetch, reads allow an AU of 100 / 115. But the workers fill the buffer quickly, and half of the steps
    // then need no reads.
    let half = judged(500, "workers = 10; prefetch = 0");
    assert_near(&half["au"], 100.0 / 107.5, 0.001);
    assert_eq!(half["inconclusive"], "prefetched");
    assert!(
        half["headline"].as_str().unwrap().contains("AU was only 86.9% until the shuffle buffers drained"),
        "{half}"
    );
    assert_eq!(judged(20, "")["au_met"], true);
}

#[test]
fn slow_reads_call_for_workers_although_they_rest_while_the_buffers_drain() {
    let advice = |workers: u64| {
        let body = format!(
            "dataset data {{ format = raw; files = 1000; file_size = 1 kB }}
             phase p {{
               read = data | shuffle(buffer: 200, initial: 10)
               order = round_robin; batch = 4; workers = {workers}; compute = 20 ms
             }}"
        );
        phase_on("latency = 15 ms", &body)["diagnosis"]["try_next"].to_string()
    };
    for advice in [advice(0), advice(3)] {
        assert!(advice.contains("p.workers=") && !advice.contains("prefetch"), "{advice}");
    }
}

#[test]
fn max_outlasts_the_buffer() {
    // Each rank demands 100 MB/s, so 10 ranks get 93% of their demand and 11 get 85%.
    let sandbox = Sandbox::with(
        "storage s { bandwidth = 930 MB/s }
         dataset data { format = raw; files = 500; file_size = 1 MB; storage = s }
         phase p { read = data | shard | shuffle(buffer: 50); batch = 10; compute = 100 ms; min_au = 90% }",
    );
    assert_eq!(sandbox.json("max w.wl --simulate")["ranks"], 10);
}

#[test]
fn settings_that_cannot_apply_are_refused() {
    for (phase, message) in [
        ("read = data | shuffle(buffer: 9) | shard; batch = 1", "make it the last stage"),
        ("read = data | shuffle(buffer: 9)", "this phase has no steps"),
        ("read = data | shuffle(buffer: 9, refill: 10); batch = 1", "`refill` of `shuffle`"),
        ("read = data | shuffle(buffer: 9, chunk: 0); batch = 1", "`chunk` of `shuffle`"),
        ("read = data | shuffle(buffer: 9, initial: 2, refill: 2); batch = 1", "cannot take this argument"),
        ("read = data | shuffle(initial: 2); batch = 1", "cannot take this argument"),
        ("read = data; workers = 0", "at least 1 in a phase without steps"),
        ("read = data; workers = 0; batch = 1; prefetch = 2", "`prefetch` must be 0"),
        ("each = [a]; phase a { read = data }; batch = 1; order = round_robin", "does not apply beside `each`"),
        ("each = [a]; phase a { read = data | shuffle(buffer: 9) }; batch = 1", "the members of a `mix`"),
        ("each = [a]; phase a { read = data }; batch = 1; workers = 0; think = 1 ms", "`think` does not apply"),
        ("read = data; workers = 0; batch = 1; think = 1 ms", "`think` does not apply"),
    ] {
        let stderr = Sandbox::with(&format!("{SHARDS}; phase p {{ {phase} }}")).run("plan w.wl").exits(2).stderr;
        assert!(stderr.contains(message), "{phase}: {stderr}");
    }
}

#[test]
fn a_window_over_streamed_samples_gets_advice() {
    let sandbox = Sandbox::with(&format!("{SHARDS}; phase p {{ read = data | samples | shuffle(window: 50) }}"));
    assert_eq!(codes(&sandbox.json("lint w.wl")["findings"]), ["shuffle_window"]);
    let ran = sandbox.run("lint w.wl");
    insta::assert_snapshot!(ran.stderr + &ran.stdout);
    assert!(codes(&sandbox.json("lint w.wl --set data.format=npy")["findings"]).is_empty());
}
