//! The verdict on `min_au`: a pass must mean that the storage fed the accelerators.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

use crate::support::sandbox::{Sandbox, codes};
use crate::support::simulation::{assert_near, simulated};

/// 10 s of compute, and ten saves of 4 s.
const STALLING: &str = "ranks = 4
    storage s { bandwidth = 1 GB/s; write_bandwidth = 50 MB/s }
    dataset data { format = raw; files = 40_000; file_size = 10 kB; storage = s }
    model m { size = 200 MB; zero = 3; storage = s }
    phase p { read = data | shard; batch = 1; compute = 20 ms; steps = 500; min_au = 90%
      phase save { save = m; every = 50 steps } }";

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
fn checkpoint_stalls_count_and_every_output_says_so() {
    let sandbox = Sandbox::with(STALLING);
    let result = sandbox.run("simulate w.wl --format json").exits(1).json();
    let phase = &result["phases"][0];
    assert_near(&phase["au"], 1.0, 0.001);
    assert_near(&phase["goodput"], 10.0 / 50.0, 0.01);
    assert_eq!(phase["au_met"], false);

    let headline = "misses the floor of 90%: AU is 100%, but goodput is only 19.9%.";
    assert!(text(&result["headline"]).ends_with(headline), "{}", result["headline"]);
    assert!(sandbox.run("simulate w.wl --out r").exits(1).stdout.contains(headline));
    assert!(String::from_utf8(sandbox.read("r/report.html")).unwrap().contains(headline));
    sandbox.run("sweep w.wl --simulate --vary ranks=4,8").exits(1);
    sandbox.run("sweep w.wl --simulate --vary s.write_bandwidth=50MB/s,50GB/s").exits(0);
}

#[test]
fn goodput_has_each_first_step_and_leaves_out_pauses_and_the_warmup() {
    // Each epoch waits 1 s for its first batch, and then computes for 4 s.
    let goodput = |more: &str| {
        let body = format!(
            "dataset data {{ format = raw; files = 40; file_size = 1 kB }}
             phase p {{ read = data; batch = 1; workers = 12; compute = 100 ms; {more} }}"
        );
        simulated("latency = 1 s", &body)["phases"][0]["goodput"].take()
    };
    assert_near(&goodput("epochs = 3"), 12.0 / 15.0, 0.001);
    assert_near(&goodput("epochs = 3; pause = 10 s"), 12.0 / 15.0, 0.001);
    assert_near(&goodput("epochs = 3; warmup = 2 s"), 11.0 / 13.0, 0.001);
}

#[test]
fn reading_during_a_stall_brings_its_time_with_it() {
    let result = simulated(
        "latency = 160 ms; bandwidth = 100 MB/s",
        "model m { size = 100 MB }
         dataset data { format = raw; files = 800; file_size = 1 kB }
         phase p { read = data; batch = 1; workers = 4; compute = 10 ms; phase save { save = m; every = 8 steps } }",
    );
    assert!(result["phases"][0]["samples_per_second"].as_f64().unwrap() <= 4.0 / 0.16);
}

#[test]
fn a_run_that_cannot_tell_is_inconclusive_and_its_advice_settles_it() {
    for (doubt, files) in [("too_short", 16), ("au_undefined", 1)] {
        let sandbox = Sandbox::with(&format!(
            "dataset data {{ format = raw; files = {files}; file_size = 4 KiB; storage.latency = 500 ms }}
             phase p {{ read = data; batch = 1; workers = 16; compute = 5 ms; min_au = 90% }}"
        ));
        let result = sandbox.run("simulate w.wl --format json").exits(1).json();
        assert!(result["phases"][0]["au_met"].is_null());
        assert_eq!(result["phases"][0]["inconclusive"], doubt);
        let advice = text(&result["headline"]).split('`').find(|part| part.starts_with("--set")).unwrap();
        let longer = sandbox.run(&format!("simulate w.wl {advice} --format json")).exits(1).json();
        assert_eq!(longer["phases"][0]["au_met"], false, "{advice}");
    }
}

#[test]
fn advice_asks_for_no_more_steps_than_the_data_holds() {
    // A `prefetch` of 8 calls for 144 steps.
    let phase = "phase p { read = data; batch = 1; prefetch = 8; compute = 5 ms; steps = 4; min_au = 90% }";
    for (files, is_existing, advice) in [
        (200, true, "Try `--set p.steps=144`."),
        (48, true, "Try `--set p.steps=none`, which runs all of the data."),
        (6, true, "Give it data for 144 steps and raise `p.steps`, or lower `p.prefetch`."),
        (48, false, "Try `--set data.files=144 --set p.steps=144`."),
    ] {
        let dataset =
            if is_existing { "existing = \"*.bin\"".into() } else { format!("files = {files}; file_size = 1 B") };
        let sandbox =
            Sandbox::with(&format!("dataset data {{ {dataset}; format = raw; storage.latency = 1 us }}; {phase}"));
        (0..files).for_each(|file| sandbox.write(&format!("wl-data/{file}.bin"), "x"));
        let result = sandbox.run("simulate w.wl --format json").exits(1).json();
        assert!(text(&result["headline"]).ends_with(advice), "{}", result["headline"]);
        if let Some(flags) = advice.split('`').find(|part| part.starts_with("--set")) {
            let steps = if is_existing { files.min(144) } else { 144 };
            assert_eq!(sandbox.json(&format!("simulate w.wl {flags}"))["phases"][0]["steps"], steps);
        }
    }
}

#[test]
fn missing_data_is_inconclusive() {
    for (dataset, damage, existing) in [
        (
            "format = tfrecord; sample_size = 1 kB",
            "truncate -s 100 00000001.tfrecord",
            "existing = \"w/data/*\"; format = tfrecord; samples_per_file = 20",
        ),
        (
            "format = zarr; shape = [250]; type = float32; samples_per_chunk = 2",
            "rm 00000001.zarr/c.3.0",
            "existing = \"w/data/*\"",
        ),
    ] {
        let phase = "phase p { read = data; batch = 1; compute = 1 ms; min_au = 0.1% }";
        let sandbox =
            Sandbox::with(&format!("dataset data {{ files = 4; samples_per_file = 20; {dataset} }}; {phase}"));
        sandbox.write("e.wl", format!("workload e {{ dataset data {{ {existing} }}; {phase} }}"));
        sandbox.run("gen w.wl").exits(0);
        sandbox.run("exec e.wl").exits(0);
        sandbox.shell(&format!("cd wl-data/w/data; {damage}")).exits(0);
        let result = sandbox.run("exec e.wl --format json").exits(1).json();
        assert_eq!(result["phases"][0]["inconclusive"], "missing_data", "{dataset}");
        assert!(codes(&result["warnings"]).contains(&"missing_data"));
    }
}

#[test]
fn a_rule_book_keeps_its_floor_on_au() {
    let result = Sandbox::new().json(
        "simulate std/mlperf/v1.0/unet3d --set data.files=3500 --set train.epochs=2 \
         --set data.storage.bandwidth=10GB/s --set data.storage.write_bandwidth=1MB/s --set train.save.after=1epoch",
    );
    let train = &result["phases"][0];
    assert!(train["goodput"].as_f64().unwrap() < 0.9 && train["au_met"] == true, "{}", result["headline"]);
    assert!(text(&result["headline"]).contains("meets the rules' floor"));
}

/// Times are in microseconds.
#[derive(Debug)]
struct Job {
    ranks: u64,
    workers: u64,
    batch: u64,
    prefetch: Option<u64>,
    order: &'static str,
    steps: u64,
    epochs: u64,
    sample_bytes: u64,
    compute: u64,
    floor: u64,
    /// What the storage's bandwidth and latency allow, each as a share of the demand.
    by_bandwidth: f64,
    by_latency: f64,
    /// The steps between two saves, and the time of a save as a share of their compute.
    saves: Option<(u64, f64)>,
}

fn jobs() -> impl Strategy<Value = Job> {
    let loader =
        (1..6u64, 1..17u64, 1..9u64, prop::option::of(0..40u64), prop::sample::select(&["strict", "ready"][..]));
    let share = || prop_oneof![0.05..1.2, 0.7..1.1, 1.0..20.0, 5.0..20.0];
    let sizes = (prop_oneof![1..40u64, 40..200u64], 1..4u64, 1000..1_000_000u64, 1000..200_000u64, 50..100u64);
    (loader, sizes, share(), share(), prop::option::weighted(0.4, (1..30u64, 0.01..1.0))).prop_map(
        |(
            (ranks, workers, batch, prefetch, order),
            (steps, epochs, sample_bytes, compute, floor),
            by_bandwidth,
            by_latency,
            saves,
        )| Job {
            ranks,
            workers,
            batch,
            prefetch,
            order,
            steps,
            epochs,
            sample_bytes,
            compute,
            floor,
            by_bandwidth,
            by_latency,
            saves,
        },
    )
}

impl Job {
    fn simulate(&self) -> Value {
        let Self { ranks, workers, batch, order, epochs, sample_bytes, compute, floor, .. } = self;
        let step = *compute as f64 / 1e6;
        let bandwidth = (self.by_bandwidth * (ranks * batch * sample_bytes) as f64 / step).floor();
        let latency = ((workers * compute) as f64 / *batch as f64 / self.by_latency).ceil();
        let prefetch = self.prefetch.map_or(String::new(), |prefetch| format!("prefetch = {prefetch};"));
        let (model, save) = self.saves.map_or_else(Default::default, |(every, share)| {
            let size = (share * every as f64 * step * 1e7).ceil();
            (
                format!("model m {{ size = {size} B; storage.write_bandwidth = 10 MB/s }}"),
                format!("phase save {{ save = m; every = {every} steps }}"),
            )
        });
        let files = ranks * batch * self.steps;
        let body = format!(
            "ranks = {ranks}; {model}
             dataset data {{ format = raw; files = {files}; file_size = {sample_bytes} B
               storage.bandwidth = {bandwidth} B/s; storage.latency = {latency} us }}
             phase p {{ read = data | shuffle | shard; batch = {batch}; workers = {workers}; order = {order}; {prefetch}
               compute = {compute} us; epochs = {epochs}; min_au = {floor}%; {save} }}"
        );
        simulated("", &body)
    }

    /// No loader can keep its accelerators busier than this.
    fn best_share(&self) -> f64 {
        let steps = self.steps * self.epochs;
        let saving = self.saves.map_or(0.0, |(every, share)| (steps / every * every) as f64 * share);
        self.by_bandwidth.min(self.by_latency).min(steps as f64 / (steps as f64 + saving))
    }
}

#[test]
fn no_run_passes_on_storage_that_delivers_less_than_the_floor() {
    let config = Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let [passed, starved] = [0; 2].map(std::cell::Cell::new);
    let outcome = TestRunner::new(config).run(&jobs(), |job| {
        let result = job.simulate();
        let has_passed = result["phases"][0]["au_met"] == true;
        let is_starved = job.best_share() < job.floor as f64 / 100.0;
        prop_assert!(!(has_passed && is_starved), "{}", result["headline"]);
        passed.set(passed.get() + u32::from(has_passed));
        starved.set(starved.get() + u32::from(is_starved));
        Ok(())
    });
    outcome.unwrap();
    assert!(passed.get() >= 40 && starved.get() >= 40, "{passed:?} passed and {starved:?} starved");
}
