//! Records wlrun's own runs of randomly drawn workloads, and expects their plans back.
//!
//! `WLRUN_SEEDS=100..200` draws other workloads.

use std::collections::HashMap;

use serde_json::Value;

use super::plans::{BYTES, READS, WRITES, phases, total};
use crate::support::sandbox::Sandbox;

const SEEDS: &str = "0..12";
/// A model shuffles in another order, which changes how often a worker turns to another file.
const TOLERANCE: f64 = 0.05;

/// A SplitMix64 generator.
struct Dice(u64);

impl Dice {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        choices[((mixed ^ (mixed >> 31)) % choices.len() as u64) as usize]
    }
}

struct Drawn {
    body: String,
    /// Whether the run shows its steps. It does if one rank reads each batch just before its step.
    shows_steps: bool,
}

fn draw(seed: u64) -> Drawn {
    let dice = &mut Dice(seed);
    let sample_size = dice.pick(&["16 KiB", "20 kB", "48 KiB"]);
    let is_file_a_sample = dice.pick(&[true, false]);
    let dataset = if is_file_a_sample {
        let format = dice.pick(&["raw", "npy", "jpeg"]);
        format!("format = {format}; files = {}; folders = {}", dice.pick(&[96, 192]), dice.pick(&[0, 0, 4]))
    } else {
        let format = dice.pick(&["raw", "npy", "hdf5", "tfrecord", "webdataset"]);
        format!("format = {format}; files = {}; samples_per_file = {}", dice.pick(&[8, 12]), dice.pick(&[16, 24]))
    };
    let unit = if is_file_a_sample { "" } else { dice.pick(&["", " | samples", " | blocks(32 KiB)"]) };
    let shuffle = dice.pick(&["", " | shuffle"]);
    let ranks = dice.pick(&[1, 1, 2]);
    let shard = dice.pick(&[" | shard", " | shard", ""]);
    let epochs = dice.pick(&[1, 2, 3]);
    let request = dice.pick(&["8 KiB", "64 KiB", "whole"]);
    let open = if unit.is_empty() { "per_file" } else { dice.pick(&["per_file", "per_unit", "keep"]) };
    let batch = dice.pick(&[None, Some(4), Some(8)]);
    let workers = if batch.is_some() { dice.pick(&[0, 0, 1, 3]) } else { dice.pick(&[1, 2, 4]) };
    let steps = batch.map_or(String::new(), |batch| format!("batch = {batch}; compute = 15 ms"));
    let (writes, nested, last) = match dice.pick(&["none", "none", "save", "write"]) {
        "save" if batch.is_some() => (
            format!("model state {{ size = {} }}", dice.pick(&["1 MiB", "3 MB"])),
            format!("phase saving {{ save = state; every = 5 steps; request = {} }}", dice.pick(&["128 KiB", "1 MiB"])),
            String::new(),
        ),
        "write" => (
            format!("dataset results {{ format = raw; files = {}; file_size = 512 KiB }}", dice.pick(&[4, 10])),
            String::new(),
            format!("phase store {{ write = results | shard; request = {} }}", dice.pick(&["32 KiB", "256 KiB"])),
        ),
        _ => Default::default(),
    };
    let body = format!(
        "ranks = {ranks}; seed = {seed}\ndataset data {{ {dataset}; sample_size = {sample_size} }}\n{writes}\n\
         phase train {{\nread = data{unit}{shuffle}{shard}\n\
         epochs = {epochs}; workers = {workers}; request = {request}; open = {open}\n{steps}\n{nested}\n}}\n{last}"
    );
    Drawn { body, shows_steps: workers == 0 && ranks == 1 && (is_file_a_sample || !unit.is_empty()) }
}

/// Whether rank 0 goes forward through the files in its first epoch, and how often all ranks read the same byte in it.
fn order_and_copies(sandbox: &Sandbox, source: &str, plan: &Value) -> (bool, f64) {
    let phase = phases(plan, &["read"]).next().unwrap();
    let listing = format!("plan {source} --ops --epoch 0 --phase {}", phase["name"].as_str().unwrap());
    let requests = sandbox.run(&listing).exits(0).lines();
    let place = |request: &Value| {
        let name = request["path"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
        (name, request["offset"].as_u64().unwrap())
    };
    let requests = || requests.iter().filter(|request| request["op"] == "read");
    let places: Vec<_> = requests().filter(|request| request["rank"] == 0).map(place).collect();
    let backward = places.array_windows().filter(|[first, next]| next < first).count();
    let mut lengths = HashMap::new();
    let mut bytes = 0.0;
    for request in requests() {
        let length = request["length"].as_f64().unwrap();
        lengths.insert(place(request), length);
        bytes += length;
    }
    let files = plan["datasets"][0]["files"].as_u64().unwrap() as usize;
    (backward <= files / 10, bytes / lengths.values().sum::<f64>())
}

/// Returns the ways in which the inferred workload differs from the drawn one.
fn differences(sandbox: &Sandbox, drawn: &Drawn) -> Vec<String> {
    sandbox.run("gen w.wl --data data").exits(0);
    let script = "$WLRUN record --out job -- $WLRUN exec w.wl --data data --engine threads --format json";
    let result = sandbox.shell(script).exits(0).json();
    let sources = ["w.wl --data data", "job/workload.wl"];
    let plans = sources.map(|source| sandbox.json(&format!("plan {source}")));
    let mut differences = Vec::new();
    let mut compare = |what: String, [wanted, got]: [f64; 2]| {
        if (wanted - got).abs() > TOLERANCE * wanted {
            differences.push(format!("{what}: {got} in place of {wanted}"));
        }
    };
    for verbs in [READS, WRITES] {
        for keys in [BYTES, &["requests"]] {
            compare(format!("{} of {}", keys[0], verbs[0]), plans.each_ref().map(|plan| total(plan, verbs, keys)));
        }
        // A plan takes the workers to be equally fast. In the run, one worker may have done all, with fewer opens.
        let [planned, got] = plans.each_ref().map(|plan| total(plan, verbs, &["opens"]));
        let made: f64 = phases(&result, verbs).map(|phase| phase["opens"].as_f64().unwrap()).sum();
        compare(format!("opens of {}", verbs[0]), [got.clamp(made.min(planned), made.max(planned)), got]);
    }
    let [wanted, got] = [0, 1].map(|side| order_and_copies(sandbox, sources[side], &plans[side]));
    compare("in order".into(), [wanted.0, got.0].map(f64::from));
    // All ranks are threads of one process here, so copies of the data may come back as epochs.
    let main = plans.each_ref().map(|plan| phases(plan, &["read"]).next().unwrap());
    let epochs = main.map(|phase| phase["epochs"].as_f64().unwrap());
    compare("reads of each byte".into(), [wanted.1 * epochs[0], got.1 * epochs[1]]);
    if drawn.shows_steps {
        compare("epochs".into(), epochs);
        compare("steps".into(), main.map(|phase| phase["steps_per_epoch"].as_f64().unwrap_or(0.0)));
    }
    differences
}

#[test]
#[ignore = "needs the machine to itself"]
fn wlruns_own_runs_give_back_their_plans() {
    let seeds = std::env::var("WLRUN_SEEDS").unwrap_or(SEEDS.into());
    let (first, end) = seeds.split_once("..").unwrap();
    let mut failures = String::new();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let drawn = draw(seed);
        let attempt = || {
            let sandbox = Sandbox::in_memory(&drawn.body);
            Some((differences(&sandbox, &drawn), sandbox)).filter(|(differences, _)| !differences.is_empty())
        };
        // Another process can stall a run for several steps, which no recording can tell from the job's own rhythm.
        if let Some((differences, sandbox)) = attempt().and_then(|_| attempt()) {
            let inferred = String::from_utf8(sandbox.read("job/workload.wl")).unwrap();
            failures += &format!("seed {seed}: {}\n{}\n{inferred}\n", differences.join("; "), drawn.body);
        }
    }
    assert!(failures.is_empty(), "{failures}");
}
