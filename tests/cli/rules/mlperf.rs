//! The bundled editions: each rule passes and fails, and sizes come out as published.

use std::collections::BTreeSet;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::dlio_trees::{self, Run, audit, tree};
use crate::support::sandbox::Sandbox;

fn lint(arguments: &str) -> Value {
    let mut words = arguments.split(' ');
    let source = words.next().unwrap();
    let sets: String = words.map(|set| format!(" --set {set}")).collect();
    Sandbox::new().run(&format!("lint std/mlperf/{source}{sets} --format json")).json()
}

fn finding<'a>(lint: &'a Value, rule: &str) -> Option<&'a Value> {
    lint["findings"].as_array().unwrap().iter().find(|finding| finding["code"] == rule)
}

#[test]
fn published_dataset_sizes_come_out() {
    for (source, ranks, hosts, gib, by_steps, by_memory) in [
        ("v2.0/resnet50", 16, 1, "64", 2557, 2395),
        ("v2.0/cosmoflow", 16, 1, "64", 8000, 121_477),
        ("v2.0/unet3d", 4, 1, "64", 14_000, 2343),
        ("v1.0/unet3d", 36, 1, "251", 126_000, 9191),
        ("v1.0/unet3d", 1, 1, "1024", 3500, 37_500),
        ("v1.0/cosmoflow", 45, 3, "512", 22_500, 2_915_459),
        ("v1.0/resnet50", 282, 6, "512", 45_083, 114_979),
        ("v3.0/retinanet", 8, 1, "371.850769", 96_000, 6_181_499),
    ] {
        let sized = |files: u64| {
            lint(&format!("{source} ranks={ranks} cluster.hosts={hosts} cluster.memory={gib}GiB data.files={files}"))
        };
        let least = u64::max(by_steps, by_memory);
        let short = sized(least - 1);
        let failed = finding(&short, "dataset_size").unwrap();
        assert_eq!(failed["suggest"], json!({"path": "data.files", "value": least}));
        let operands = [1, 2].map(|index| failed["operands"][index]["value"].as_str().unwrap().replace([',', '_'], ""));
        assert_eq!(operands, [by_steps, by_memory].map(|files| files.to_string()));
        assert_eq!([&short["verdict"], &sized(least)["verdict"]], ["invalid", "closed"]);
    }
}

#[test]
fn too_few_files_show_how_many_are_needed() {
    let flags = "--set ranks=16 --set cluster.hosts=1 --set cluster.memory=64GiB";
    let ran = Sandbox::new().run(&format!("lint std/mlperf/v2.0/resnet50 {flags}")).exits(1);
    assert_snapshot!(ran.stderr + &ran.stdout);
}

#[test]
fn each_accelerator_has_its_published_step() {
    for (source, accelerator, batch, seconds) in [
        ("mlperf/v1.0/unet3d", "a100", 7.0 * 146_600_628.0, 0.636),
        ("mlperf/v2.0/unet3d", "h100", 7.0 * 146_600_628.0, 0.323),
        ("mlperf/v3.0/unet3d", "b200", 7.0 * 146_600_628.0, 0.162),
        ("mlperf/v1.0/resnet50", "a100", 400.0 * 114_660.0, 0.435),
        ("mlperf/v2.0/resnet50", "h100", 400.0 * 114_660.0, 0.224),
        ("mlperf/v1.0/cosmoflow", "a100", 2_828_486.0, 0.00551),
        ("mlperf/v2.0/cosmoflow", "h100", 2_828_486.0, 0.0035),
        ("mlperf/v3.0/retinanet", "b200", 24.0 * 322_957.0, 0.04755),
        ("mlperf/v3.0/retinanet", "mi355", 36.0 * 322_957.0, 0.071325),
        ("models/dlrm", "b200", 12_288.0 * 160.0, 0.000375),
        ("models/dlrm", "mi355", 18_432.0 * 160.0, 0.0005625),
        ("models/flux", "b200", 48.0 * 2_164_832.0, 1.35),
        ("models/flux", "mi355", 72.0 * 2_164_832.0, 2.025),
    ] {
        let plan = Sandbox::new().json(&format!("plan std/{source} --set accelerator={accelerator}"));
        let demand = plan["phases"][0]["demand_bytes_per_second"].as_f64().unwrap();
        // No size is below 1 B, which lifts the mean of unet3d's by 0.3%.
        let slack = if source.ends_with("unet3d") { 3e-3 } else { 1e-6 };
        assert!((demand * seconds / batch - 1.0).abs() < slack, "{source} on {accelerator}: {demand}");
    }
}

#[test]
fn changes_fall_into_their_divisions() {
    for (change, verdict) in [
        ("v2.0/cosmoflow accelerator=a100 train.workers=16 train.request=4MiB data.folders=100", "closed"),
        ("v2.0/unet3d data.files=3500 train.save=none", "closed"),
        ("v1.0/unet3d data.files=3500 train.save=none", "invalid"),
        ("v2.0/cosmoflow data.samples_per_file=10", "open"),
        ("v2.0/cosmoflow data.format=npz train.order=strict", "open"),
        ("v2.0/cosmoflow train.compute=4ms", "invalid"),
        ("v2.0/cosmoflow train.cache=keep", "invalid"),
        ("v3.0/llama3_70b checkpoint.path=elsewhere", "closed"),
        ("v3.0/llama3_70b save.epochs=3 load.epochs=3", "open"),
        ("v3.0/llama3_70b checkpoint.layers=79", "invalid"),
    ] {
        assert_eq!(lint(change)["verdict"], verdict, "{change}");
    }
}

/// A rule, a workload that passes it, a change that fails it, and the verdict then.
const OF_WORKLOADS: &[(&str, &str, &str, &str)] = &[
    ("dataset_size", "v1.0/cosmoflow cluster.hosts=1 cluster.memory=64GiB", "ranks=1049", "invalid"),
    ("equal_hosts", "v2.0/cosmoflow ranks=8 cluster.hosts=4", "v2.0/cosmoflow ranks=8 cluster.hosts=3", "invalid"),
    ("admitted_accelerator", "v2.0/unet3d data.files=3500", "accelerator=b200", "invalid"),
    ("admitted_accelerator", "v3.0/unet3d", "accelerator=h100", "invalid"),
    (
        "io_mode",
        "v2.0/unet3d data.files=3500 train.io=direct",
        "v1.0/unet3d data.files=3500 train.io=direct",
        "invalid",
    ),
    ("io_mode", "v3.0/retinanet train.io=direct", "v3.0/retinanet train.io=mmap", "invalid"),
    ("checkpoint_io_mode", "v3.0/llama3_8b save.io=direct load.io=direct", "v3.0/llama3_8b save.io=direct", "invalid"),
    ("equal_clients", "v3.0/kv_cache ranks=8 cluster.hosts=4", "v3.0/kv_cache ranks=8 cluster.hosts=3", "invalid"),
    ("prefetch_limit", "v1.0/cosmoflow", "train.prefetch=7", "open"),
    ("prefetch_limit", "v3.0/retinanet", "train.prefetch=17", "closed"),
    ("synced", "v2.0/llama3_8b", "save.fsync=false", "invalid"),
    ("closed_ranks", "v3.0/llama3_8b", "ranks=16", "open"),
    ("closed_ranks", "v2.0/llama3_70b ranks=8", "v3.0/llama3_70b ranks=8", "open"),
    ("closed_ranks", "v2.0/llama3_70b ranks=8", "checkpoint.data_parallel=1", "open"),
    ("ranks_per_host", "v2.0/llama3_8b cluster.hosts=2", "v2.0/llama3_8b cluster.hosts=4", "open"),
    ("whole_copies", "v2.0/llama3_405b ranks=8", "v3.0/llama3_405b ranks=8", "invalid"),
    ("whole_copies", "v3.0/llama3_405b ranks=768", "v3.0/llama3_405b ranks=600", "invalid"),
    ("fits_accelerators", "v3.0/llama3_8b ranks=1 checkpoint.data_parallel=1", "accelerator=h100", "invalid"),
];

#[test]
fn rules_of_workloads_pass_and_fail() {
    for (rule, passing, change, verdict) in OF_WORKLOADS {
        let passed = lint(passing);
        assert_eq!((finding(&passed, rule), passed["verdict"] == "invalid"), (None, false), "{rule}");
        let failed = lint(&if change.contains('/') { (*change).into() } else { format!("{passing} {change}") });
        assert!(finding(&failed, rule).is_some_and(|found| found["severity"] != "pending"), "{rule}");
        assert_eq!(failed["verdict"], *verdict, "{rule}");
    }
}

type Spoil = fn(&mut Vec<Run>);

fn starve(run: &mut Run) {
    run.summary["metric"]["train_au_percentage"] = json!([99, 80, 80, 99, 91]);
}

/// A rule, an edition, a config and its number of runs, what makes them fail it, and the verdict then.
const OF_RESULTS: &[(&str, u8, &str, u64, Spoil, &str)] = &[
    ("dataset_size", 1, "resnet50_h100", 5, |runs| runs[2].summary["host_memory_GB"] = json!([128, 0, 8]), "invalid"),
    ("au_floor", 1, "resnet50_h100", 5, |runs| starve(&mut runs[0]), "invalid"),
    ("au_floor", 2, "resnet50_h100", 6, |runs| starve(&mut runs[1]), "invalid"),
    ("run_count", 1, "resnet50_h100", 5, |runs| runs.truncate(4), "invalid"),
    ("run_count", 3, "retinanet_b200", 6, |runs| runs.truncate(5), "invalid"),
    ("runs_agree", 2, "resnet50_h100", 6, |runs| runs[3].summary["num_accelerators"] = json!(4), "invalid"),
    ("runs_agree", 2, "resnet50_h100", 6, |runs| runs[3].summary["num_files_train"] = json!(5001), "invalid"),
    (
        "closed_overrides",
        1,
        "resnet50_h100",
        5,
        |runs| runs[0].overrides.push("++workload.framework=tensorflow".into()),
        "open",
    ),
    (
        "allowed_overrides",
        2,
        "resnet50_h100",
        6,
        |runs| runs[5].overrides.push("++workload.train.epochs=5".into()),
        "invalid",
    ),
    ("prefetch_limit", 1, "resnet50_h100", 5, |runs| edit(&mut runs[1], "reader: {", "prefetch_size: 3, "), "open"),
    (
        "reference_code",
        1,
        "resnet50_h100",
        5,
        |runs| edit(&mut runs[1], "reader: {", "reader_classname: my.Noop, "),
        "invalid",
    ),
    (
        "reference_code",
        3,
        "retinanet_b200",
        6,
        |runs| runs[2].config += "output: {metric: {exclude_start_steps: 99}}",
        "invalid",
    ),
    (
        "reference_loader",
        3,
        "retinanet_b200",
        6,
        |runs| runs[2].config = runs[2].config.replace("loader: pytorch", "loader: dali"),
        "open",
    ),
    (
        "allowed_overrides",
        2,
        "resnet50_h100",
        6,
        |runs| runs[0].overrides.push("++workload.reader.odirect=false".into()),
        "invalid",
    ),
    (
        "io_mode",
        3,
        "retinanet_b200",
        6,
        |runs| {
            edit(&mut runs[1], "reader: {", "odirect: true, ");
            runs[1].overrides.push("++workload.storage.storage_type=local_fs".into());
        },
        "invalid",
    ),
    ("consecutive", 3, "retinanet_b200", 6, |runs| runs[5].summary["start"] = json!("2025-03-01T06:45:00"), "invalid"),
    ("checkpoint_run_count", 2, "llama3_8b", 2, |runs| *runs = dlio_trees::runs("llama3_8b", 3), "invalid"),
    ("ten_of_each", 3, "llama3_8b", 1, |runs| runs[0].config = runs[0].config.replace("read: 10", "read: 5"), "open"),
    ("prompt_restore", 3, "llama3_8b", 1, |runs| *runs = dlio_trees::split("01:50:31"), "invalid"),
    ("clock_skew", 3, "llama3_8b", 1, |runs| *runs = dlio_trees::split("01:49:58"), "closed"),
];

fn edit(run: &mut dlio_trees::Run, after: &str, more: &str) {
    run.config = run.config.replace(after, &format!("{after}{more}"));
}

#[test]
fn rules_of_dlio_results_pass_and_fail() {
    for (rule, edition, config, count, spoil, verdict) in OF_RESULTS {
        let mut runs = dlio_trees::runs(config, *count);
        let passed = audit(&tree(&runs), *edition);
        assert_eq!((finding(&passed, rule), &passed["verdict"]), (None, &json!("closed")), "{rule}");
        spoil(&mut runs);
        let failed = audit(&tree(&runs), *edition);
        assert!(finding(&failed, rule).is_some_and(|found| found["severity"] != "pending"), "{rule}");
        assert_eq!(failed["verdict"], *verdict, "{rule}");
    }
}

#[test]
fn a_warm_up_may_starve() {
    let mut runs = dlio_trees::runs("resnet50_h100", 6);
    starve(&mut runs[0]);
    assert_eq!(audit(&tree(&runs), 2)["verdict"], "closed");
}

/// Only wlrun's own results can decide these. A rule, an edition, a workload, and flags that pass and fail it.
const OF_OWN_RUNS: &[(&str, u8, &str, &str, &str)] = &[
    ("cold_start", 1, "resnet50", "", "--set train.cache=keep"),
    ("measured_memory", 2, "resnet50", "--set cluster.memory=1PB", "--set cluster.memory=1kB"),
    ("finished", 2, "resnet50", "", "--phase other"),
    ("cold_restore", 2, "llama3_8b", "", "--set load.cache=keep"),
    ("results_elsewhere", 3, "llama3_8b", "--out MEMORY", ""),
];

#[test]
fn rules_of_own_runs_pass_and_fail() {
    let (sandbox, memory) = (Sandbox::new(), Sandbox::inside("/dev/shm"));
    // Rules go by a workload's name, so these quick ones are judged too.
    sandbox.write(
        "w.wl",
        "workload resnet50 {
           dataset data { format = raw; files = 4; sample_size = 1 kB }
           phase train { read = data; batch = 1; compute = 1 ms }
           phase other { read = data }
         }
         workload llama3_8b {
           model checkpoint { size = 1 kB }
           phase save { save = checkpoint }
           phase load { load = checkpoint }
         }",
    );
    for (rule, edition, workload, passing, failing) in OF_OWN_RUNS {
        let severity = |flags: &str| {
            let flags = flags.replace("MEMORY", memory.path("out").to_str().unwrap());
            let result =
                sandbox.json(&format!("exec w.wl --workload {workload} --rules std/mlperf/v{edition}.0/rules {flags}"));
            finding(&result, rule).map(|found| found["severity"].clone())
        };
        assert_eq!((severity(passing), severity(failing)), (None, Some(json!("error"))), "{rule}");
    }
}

/// A rule of the KV cache, and flags that pass and fail it.
const OF_KV_RUNS: &[(&str, &str, &str)] = &[
    ("three_trials", "--runs 3 --phase option_3", "--runs 2 --phase option_3"),
    ("all_options", "", "--phase option_3"),
    ("reaches_storage", "--set option_2.prefill_2.memory=1B", "--set option_2.prefill_2.memory=1TB"),
    ("kv_results_elsewhere", "--phase option_3 --data MEMORY", "--phase option_3"),
];

#[test]
fn rules_of_kv_cache_runs_pass_and_fail() {
    for (rule, passing, failing) in OF_KV_RUNS {
        let fails = |flags: &str| {
            let (sandbox, memory) = (Sandbox::new(), Sandbox::inside("/dev/shm"));
            let flags = flags.replace("MEMORY", memory.path("data").to_str().unwrap());
            let small = "--set scale=0.00001 --set seconds=300ms";
            sandbox.run(&format!("exec std/mlperf/v3.0/kv_cache {small} --out results {flags}"));
            let lint = sandbox.run("lint results --format json").json();
            assert!(lint["verdict"].is_string(), "{lint}");
            finding(&lint, rule).is_some_and(|found| found["severity"] != "pending")
        };
        assert_eq!((fails(passing), fails(failing)), (false, true), "{rule}");
    }
}

#[test]
fn every_rule_is_tested_and_in_the_manual() {
    let root = env!("CARGO_MANIFEST_DIR");
    let sources = Sandbox::new().tree(&format!("{root}/workloads/mlperf")).into_values().collect::<Vec<_>>().concat();
    let sources = String::from_utf8(sources).unwrap();
    let rules: BTreeSet<&str> =
        sources.lines().filter_map(|line| line.trim().strip_prefix("rule ")?.split(' ').next()).collect();
    let tested = OF_WORKLOADS.iter().map(|case| case.0).chain(OF_RESULTS.iter().map(|case| case.0));
    let tested = tested.chain(OF_KV_RUNS.iter().map(|case| case.0));
    assert_eq!(rules, tested.chain(OF_OWN_RUNS.iter().map(|case| case.0)).collect());
    let manual = include_str!("../../../docs/mlperf.md");
    assert_eq!(Vec::from_iter(rules.iter().filter(|rule| !manual.contains(&format!("| `{rule}` |")))), [&""; 0]);
}
