//! Writes a wlrun result as a DLIO summary.

use serde_json::{Map, Value, json};

use super::{GIB, MIB, mean};
use crate::lang::spec::Operation;
use crate::result::{EpochResult, PhaseResult, RunResult};

/// Adds the mean and the population standard deviation. The statistic's name replaces `{}` in `key`.
fn put_spread(metric: &mut Map<String, Value>, key: &str, values: &[f64]) {
    let centre = mean(values);
    let variance = mean(&values.iter().map(|value| (value - centre).powi(2)).collect::<Vec<_>>());
    metric.extend(
        [("mean", centre), ("stdev", variance.sqrt())].map(|(which, figure)| (key.replace("{}", which), json!(figure))),
    );
}

/// Builds a summary for dashboards that read DLIO's. It counts the bytes that really moved, and its times are UTC.
pub fn write(result: &RunResult) -> Value {
    let scored = || result.phases.iter().filter(|phase| phase.bytes_per_second.is_some());
    let of_epochs = |phase: &PhaseResult, figure: fn(&EpochResult) -> Option<f64>| {
        phase.epochs.iter().filter_map(figure).collect::<Vec<_>>()
    };
    let train = scored().find(|phase| phase.verb == Operation::Read && phase.parent.is_none());
    let eval = scored().find(|phase| phase.verb == Operation::Read && phase.parent.is_some());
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
    for phase in [Operation::Save, Operation::Load].iter().filter_map(|verb| scored().find(|phase| phase.verb == *verb))
    {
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
    let data = dataset(train);
    let local = |time: &str| format!("{}000", time.trim_end_matches('Z'));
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
