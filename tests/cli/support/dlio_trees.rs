//! Configs and result trees in the shape of DLIO's, with MLPerf Storage's published values.

use serde_json::{Value, json};

use crate::support::sandbox::Sandbox;

pub const RESNET50: &str = "model: resnet50
framework: tensorflow
workflow: {train: true}
dataset: {format: tfrecord, num_files_train: 5000, num_samples_per_file: 1251, record_length: 114660.07}
reader: {data_loader: tensorflow, read_threads: 8, batch_size: 400}
train: {epochs: 5, computation_time: 0.224}
metric: {au: 0.9}
";

pub const RETINANET: &str = "model: {name: retinanet}
framework: pytorch
dataset: {format: jpeg, num_files_train: 2000000, record_length_bytes: 322957}
reader: {data_loader: pytorch, read_threads: 4, batch_size: 24, file_shuffle: seed, sample_shuffle: seed}
train: {epochs: 8, computation_time: 0.04755}
metric: {au: 0.85}
";

pub const LLAMA: &str = "model:
  name: llama_8b
  type: transformer
  num_layers: 32
  parallelism: {zero_stage: 3}
  transformer: {vocab_size: 128256, hidden_size: 4096, ffn_hidden_size: 14336, num_attention_heads: 32}
workflow: {train: false, checkpoint: true}
checkpoint: {time_between_checkpoints: 5, num_checkpoints_write: 10, num_checkpoints_read: 10, fsync: true}
";

pub struct Run {
    pub config: String,
    pub overrides: Vec<String>,
    pub summary: Value,
}

/// Runs of 50 minutes, one an hour, on 8 accelerators of one host with 64 GiB. Run `n` has 100 `n` samples/s.
pub fn runs(name: &str, count: u64) -> Vec<Run> {
    let (config, files, samples, epochs) = match name {
        "resnet50_h100" => (RESNET50, 5000, 1251, 5),
        "retinanet_b200" => (RETINANET, 2_000_000, 1, 8),
        _ => (LLAMA, 0, 0, 0),
    };
    let run = |number: u64| {
        let metric = match epochs {
            0 => json!({
                "save_checkpoint_duration_mean_seconds": 20, "save_checkpoint_io_mean_GB_per_second": 5,
                "load_checkpoint_duration_mean_seconds": 10, "load_checkpoint_io_mean_GB_per_second": 10,
            }),
            _ => json!({
                "train_au_percentage": vec![90 + number; epochs],
                "train_throughput_samples_per_second": vec![100 * number; epochs],
                "train_io_mean_MB_per_second": number,
            }),
        };
        let summary = json!({
            "start": format!("2025-03-01T0{number}:00:00.000000"), "end": format!("2025-03-01T0{number}:50:00.000000"),
            "num_accelerators": 8, "num_hosts": 1, "host_memory_GB": [64],
            "num_files_train": files, "num_samples_per_file": samples, "metric": metric,
        });
        Run { config: config.into(), overrides: vec![format!("workload={name}")], summary }
    };
    (1..=count).map(run).collect()
}

/// A checkpoint run as two invocations; the second starts at this time of day.
pub fn split(start: &str) -> Vec<Run> {
    let mut runs = runs("llama3_8b", 2);
    for (run, (count, verb)) in runs.iter_mut().zip([("read", "load"), ("write", "save")]) {
        run.config = run.config.replace(&format!("{count}: 10"), &format!("{count}: 0"));
        run.summary["metric"].as_object_mut().unwrap().retain(|key, _| !key.starts_with(verb));
    }
    runs[1].summary["start"] = json!(format!("2025-03-01T{start}.000000"));
    runs
}

impl Run {
    pub fn write(&self, sandbox: &Sandbox, folder: &str, hydra: &str) {
        let config = self.config.lines().map(|line| format!("  {line}\n"));
        sandbox.write(&format!("{folder}/{hydra}/config.yaml"), format!("workload:\n{}", config.collect::<String>()));
        let overrides = self.overrides.iter().map(|line| format!("- {line}\n"));
        sandbox.write(&format!("{folder}/{hydra}/overrides.yaml"), overrides.collect::<String>());
        sandbox.write(&format!("{folder}/summary.json"), self.summary.to_string());
    }
}

/// Makes a sandbox that has the runs in `results/run1`, `results/run2` and so on.
pub fn tree(runs: &[Run]) -> Sandbox {
    let sandbox = Sandbox::new();
    (1..).zip(runs).for_each(|(number, run)| run.write(&sandbox, &format!("results/run{number}"), "dlio_config"));
    sandbox
}

pub fn audit(sandbox: &Sandbox, edition: u8) -> Value {
    sandbox.run(&format!("lint results --rules std/mlperf/v{edition}.0/rules --format json")).json()
}
