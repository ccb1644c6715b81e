//! Reads a DLIO summary as a run.

use serde_json::Value;

use super::{GIB, MIB, mean};
use crate::result::{Figures, Run};

pub struct Summary {
    pub run: Run,
    pub ranks: Option<u64>,
    /// The counts that the run used, under the config's keys.
    pub counts: Vec<(&'static str, u64)>,
    pub checkpoint_bytes: Option<f64>,
    /// The keys of the means that disagree with the per-epoch values beside them.
    pub inconsistent: Vec<&'static str>,
}

/// Returns `None` for JSON that DLIO did not write. The run's phases are `train`, `save` and `load`.
pub fn read(name: String, summary: &Value) -> Option<Summary> {
    summary.get("num_accelerators").or(summary.get("num_files_train"))?;
    let metric = &summary["metric"];
    let mut inconsistent = Vec::new();
    let figure = |key: &str| metric[key].as_f64().filter(|figure| *figure >= 0.0);
    let mut checked = |stated: &'static str, epochs: &str| {
        let epochs: Option<Vec<f64>> =
            metric[epochs].as_array().and_then(|epochs| epochs.iter().map(Value::as_f64).collect());
        match (figure(stated), epochs.filter(|epochs| !epochs.is_empty()).as_deref().map(mean)) {
            (Some(reported), Some(found)) if (reported - found).abs() > 1e-6 * reported => {
                inconsistent.push(stated);
                Some(reported.min(found))
            }
            (reported, found) => reported.or(found),
        }
    };
    let rate = checked("train_throughput_mean_samples_per_second", "train_throughput_samples_per_second");
    let au = checked("train_au_mean_percentage", "train_au_percentage").map(|percent| percent / 100.0);
    // Without any figures, nothing tells which phases ran.
    let none = metric.is_object().then_some(0);
    let has_trained = rate.is_some() || au.is_some();
    let mut phases = vec![Figures {
        name: "train".into(),
        epochs: if has_trained {
            metric["train_au_percentage"].as_array().map(|epochs| epochs.len() as u64)
        } else {
            none
        },
        au,
        // DLIO's version decides which steps count, so this rate depends on the MLPerf edition.
        samples_per_second: rate,
        steady_samples_per_second: rate,
        bytes_per_second: figure("train_io_mean_MB_per_second").map(|rate| rate * MIB),
        ..Figures::default()
    }];
    phases.extend(["save", "load"].map(|verb| {
        let seconds_per_epoch =
            figure(&format!("{verb}_checkpoint_duration_mean_seconds")).filter(|seconds| *seconds > 0.0);
        let bytes_per_second = figure(&format!("{verb}_checkpoint_io_mean_GB_per_second"))
            .filter(|rate| *rate > 0.0)
            .map(|rate| rate * GIB);
        let epochs = if seconds_per_epoch.or(bytes_per_second).is_none() { none } else { None };
        Figures { name: verb.into(), epochs, seconds_per_epoch, bytes_per_second, ..Figures::default() }
    }));
    // The times have no zone, but only their differences matter.
    let time = |key: &str| {
        let local: jiff::civil::DateTime = summary[key].as_str()?.parse().ok()?;
        Some(local.duration_since(jiff::civil::date(1970, 1, 1).into()).as_secs_f64())
    };
    // Single entries are often wrong, while their sum is right.
    let memory =
        summary["host_memory_GB"].as_array().and_then(|hosts| hosts.iter().map(Value::as_f64).sum::<Option<f64>>());
    let run = Run {
        name,
        is_complete: time("end").map(|_| true),
        start: time("start"),
        end: time("end"),
        handover: Some(0.0),
        hosts: summary["num_hosts"].as_u64().filter(|hosts| *hosts > 0),
        memory: memory.filter(|total| *total > 0.0).map(|total| total * GIB),
        phases,
        ..Run::default()
    };
    let keys =
        [("dataset.num_files_train", "num_files_train"), ("dataset.num_samples_per_file", "num_samples_per_file")];
    let mut counts = Vec::new();
    if has_trained {
        counts.extend(keys.iter().filter_map(|(key, summary_key)| Some((*key, summary[summary_key].as_u64()?))));
        let epochs = run.phases[0].epochs.or(summary["epochs"].as_u64());
        counts.extend(epochs.map(|epochs| ("train.epochs", epochs)));
    }
    Some(Summary {
        run,
        ranks: summary["num_accelerators"].as_u64(),
        counts,
        checkpoint_bytes: figure("checkpoint_size_GB").map(|size| size * GIB),
        inconsistent,
    })
}
