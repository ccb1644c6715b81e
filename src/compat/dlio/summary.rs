//! DLIO's `summary.json`, read and written. Its MB and GB are binary.

use serde_json::{Map, Value, json};

use crate::result::{EpochResult, Figures, PhaseResult, Run, RunResult};

const MIB: f64 = (1 << 20) as f64;
const GIB: f64 = (1 << 30) as f64;

pub struct Summary {
    pub run: Run,
    pub ranks: Option<u64>,
    /// What the run used, under the config's keys.
    pub counts: Vec<(&'static str, u64)>,
    pub checkpoint_bytes: Option<f64>,
    /// The means that disagree with the epochs' figures beside them.
    pub inconsistent: Vec<&'static str>,
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// `None` for JSON that DLIO did not write. The phases are `train`, `save` and `load`.
pub fn read(name: String, summary: &Value) -> Option<Summary> {
    summary.get("num_accelerators").or(summary.get("num_files_train"))?;
    let (metric, mut inconsistent) = (&summary["metric"], Vec::new());
    let figure = |key: &str| metric[key].as_f64().filter(|figure| *figure >= 0.0);
    let mut checked = |stated: &'static str, epochs: &str| {
        let epochs: Option<Vec<f64>> =
            metric[epochs].as_array().and_then(|epochs| epochs.iter().map(Value::as_f64).collect());
        match (figure(stated), epochs.filter(|epochs| !epochs.is_empty()).as_deref().map(mean)) {
            (Some(own), Some(found)) if (own - found).abs() > 1e-6 * own => {
                inconsistent.push(stated);
                Some(own.min(found))
            }
            (own, found) => own.or(found),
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
        // Which steps count is up to DLIO's version, and so follows the edition.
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
        let epochs = none.filter(|_| seconds_per_epoch.or(bytes_per_second).is_none());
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
        shares_file_system: None,
        phases,
    };
    let keys =
        [("dataset.num_files_train", "num_files_train"), ("dataset.num_samples_per_file", "num_samples_per_file")];
    let mut counts: Vec<_> =
        keys.iter().filter(|_| has_trained).filter_map(|(key, own)| Some((*key, summary[own].as_u64()?))).collect();
    let epochs = run.phases[0].epochs.or(summary["epochs"].as_u64()).filter(|_| has_trained);
    counts.extend(epochs.map(|epochs| ("train.epochs", epochs)));
    Some(Summary {
        run,
        ranks: summary["num_accelerators"].as_u64(),
        counts,
        checkpoint_bytes: figure("checkpoint_size_GB").map(|size| size * GIB),
        inconsistent,
    })
}

/// Adds the mean and the population deviation, with `{}` in `key` standing for which.
fn put_spread(metric: &mut Map<String, Value>, key: &str, values: &[f64]) {
    let centre = mean(values);
    let variance = mean(&values.iter().map(|value| (value - centre).powi(2)).collect::<Vec<_>>());
    metric.extend(
        [("mean", centre), ("stdev", variance.sqrt())].map(|(which, figure)| (key.replace("{}", which), json!(figure))),
    );
}

/// The same shape, for dashboards that read DLIO's. Bytes are those that really moved, and times are UTC.
pub fn write(result: &RunResult) -> Value {
    let scored = || result.phases.iter().filter(|phase| phase.bytes_per_second.is_some());
    let of_epochs = |phase: &PhaseResult, figure: fn(&EpochResult) -> Option<f64>| {
        phase.epochs.iter().filter_map(figure).collect::<Vec<_>>()
    };
    let train = scored().find(|phase| phase.verb == "read" && phase.parent.is_none());
    let eval = scored().find(|phase| phase.verb == "read" && phase.parent.is_some());
    let mut metric = Map::new();
    for (stage, phase) in
        [("train", train), ("eval", eval)].into_iter().filter_map(|(stage, phase)| Some((stage, phase?)))
    {
        let au = of_epochs(phase, |epoch| epoch.au.map(|au| 100.0 * au));
        if !au.is_empty() {
            put_spread(&mut metric, &format!("{stage}_au_{{}}_percentage"), &au);
            metric.insert(format!("{stage}_au_percentage"), json!(au));
            metric.insert(
                format!("{stage}_au_meet_expectation"),
                json!(if phase.au_met == Some(false) { "fail" } else { "success" }),
            );
        }
        let rates = of_epochs(phase, |epoch| Some(epoch.samples as f64 / epoch.seconds));
        put_spread(&mut metric, &format!("{stage}_throughput_{{}}_samples_per_second"), &rates);
        metric.insert(format!("{stage}_throughput_samples_per_second"), json!(rates));
        put_spread(
            &mut metric,
            &format!("{stage}_io_{{}}_MB_per_second"),
            &of_epochs(phase, |epoch| Some(epoch.bytes as f64 / epoch.seconds / MIB)),
        );
    }
    for phase in ["save", "load"].iter().filter_map(|verb| scored().find(|phase| phase.verb == *verb)) {
        let rates = of_epochs(phase, |epoch| Some(epoch.bytes as f64 / epoch.seconds / GIB));
        put_spread(&mut metric, &format!("{}_checkpoint_io_{{}}_GB_per_second", phase.verb), &rates);
        put_spread(
            &mut metric,
            &format!("{}_checkpoint_duration_{{}}_seconds", phase.verb),
            &of_epochs(phase, |epoch| Some(epoch.seconds)),
        );
        metric.insert("checkpoint_size_GB".into(), json!(phase.bytes as f64 / phase.epochs_run as f64 / GIB));
    }
    let dataset = |phase: Option<&PhaseResult>| {
        let name = result.plan.phase(&phase?.name)?.dataset.as_ref()?;
        result.plan.datasets.iter().find(|dataset| dataset.name == *name)
    };
    let (data, local) = (dataset(train), |time: &str| format!("{}000", time.trim_end_matches('Z')));
    json!({
        "producer": format!("wlrun {}; not an official MLPerf result", result.version),
        "start": local(&result.started_at),
        "end": local(&result.finished_at),
        "num_accelerators": result.ranks,
        "num_hosts": result.hosts,
        "hostname": result.host.name,
        "metric": metric,
        "num_files_train": data.map_or(0, |data| data.files),
        "num_files_eval": dataset(eval).map_or(0, |data| data.files),
        "num_samples_per_file": data.map_or(0, |data| data.samples / data.files),
        "epochs": train.map_or(0, |phase| phase.epochs_run),
        "data_size_per_host_GB": data.map_or(0.0, |data| data.bytes as f64 / result.hosts as f64 / GIB),
        "host_processor_name": std::env::consts::ARCH,
        "host_cpu_count": [result.host.cores],
        "host_memory_GB": [result.host.memory_bytes as f64 / GIB],
        "potential_caching": [u8::from(result.warnings.iter().any(|warning| warning.code == "cached"))],
        "host_cpuinfo": {},
        "host_meminfo": {},
    })
}
