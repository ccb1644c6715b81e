//! `lint` on trees of results.

use std::fs;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::dlio_trees::{audit, runs, split, tree};
use crate::support::sandbox::{Sandbox, assert_close, codes};

fn pending(lint: &Value) -> Vec<&str> {
    let findings = lint["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] == "pending");
    findings.map(|finding| finding["code"].as_str().unwrap()).collect()
}

#[test]
fn each_edition_scores_its_own_runs() {
    let first = audit(&tree(&runs("resnet50_h100", 5)), 1);
    assert_close(&first["score"]["samples_per_second"], 300.0);
    assert_close(&first["score"]["samples_per_second_stdev"], 100.0 * 2_f64.sqrt());
    assert_close(&first["score"]["bytes_per_second"], f64::from(3 << 20));
    for (config, edition) in [("resnet50_h100", 2), ("retinanet_b200", 3)] {
        let score = &audit(&tree(&runs(config, 6)), edition)["score"];
        assert_close(&score["samples_per_second"], 400.0);
        assert_close(&score["au"], 0.94);
        assert_eq!(score["runs"], 5);
    }
    assert!(audit(&tree(&runs("resnet50_h100", 1)), 2)["score"].is_null(), "a warm-up has no score");
}

#[test]
fn checkpoints_are_one_run_in_one_invocation_or_two() {
    for runs in [runs("llama3_8b", 1), split("01:50:30")] {
        let lint = audit(&tree(&runs), 3);
        assert_eq!([&lint["verdict"], &lint["score"]["runs"]], [&json!("closed"), &json!(1)]);
        assert_close(&lint["score"]["save_seconds"], 20.0);
        assert_close(&lint["score"]["load_bytes_per_second"], 10.0 * f64::from(1 << 30));
    }
}

#[test]
fn names_nesting_and_stray_files_change_nothing() {
    let (sandbox, all) = (Sandbox::new(), runs("resnet50_h100", 6));
    // The warm-up sorts last by name.
    let folders = ["z", "run 10", "run2", "deep/er/still", "données", "2025_03"];
    for (run, (folder, hydra)) in all.iter().zip(folders.iter().zip([".hydra", "configs", "hydra out"].iter().cycle()))
    {
        run.write(&sandbox, &format!("results/{folder}"), hydra);
    }
    all[1].write(&sandbox, "results/run 10 copy", "configs");
    sandbox.write("results/notes/summary.json", "{\"reviewed\": true}");
    sandbox.write("results/broken/summary.json", "{\"num_acc");
    sandbox.write("results/__MACOSX/z/summary.json", [0, 5, 22, 7]);
    sandbox.write("results/z/dlio.log", [0xff, 0xfe, 0]);
    std::os::unix::fs::symlink("..", sandbox.path("results/z/up")).unwrap();
    assert_close(&audit(&sandbox, 2)["score"]["samples_per_second"], 400.0);
    let ran = sandbox.run("lint results --rules std/mlperf/v2.0/rules").exits(0);
    assert_snapshot!(ran.stderr + &ran.stdout);
}

#[test]
fn what_is_missing_is_pending() {
    let mut all = runs("resnet50_h100", 5);
    all.iter_mut().for_each(|run| _ = run.summary.as_object_mut().unwrap().remove("host_memory_GB"));
    all[2].summary["metric"].as_object_mut().unwrap().remove("train_au_percentage");
    let sandbox = tree(&all);
    (1..=5).for_each(|run| {
        fs::remove_file(sandbox.path(&format!("results/run{run}/dlio_config/overrides.yaml"))).unwrap()
    });
    let lint = audit(&sandbox, 1);
    for rule in ["missing_evidence", "dataset_size", "au_floor", "closed_overrides", "allowed_overrides", "cold_start"]
    {
        assert!(pending(&lint).contains(&rule), "{rule}");
    }
    assert_eq!([&lint["verdict"], &lint["score"]], [&json!("closed"), &Value::Null]);
    let ran = sandbox.run("lint results --rules std/mlperf/v1.0/rules").exits(0);
    assert_snapshot!(ran.stderr + &ran.stdout);
}

#[test]
fn an_edited_config_or_mean_is_caught() {
    let mut all = runs("resnet50_h100", 5);
    all[1].config = all[1].config.replace("0.224", "0.3");
    all[3].summary["metric"]["train_throughput_mean_samples_per_second"] = json!(9000);
    let sandbox = tree(&all);
    assert_close(&audit(&sandbox, 1)["score"]["samples_per_second"], 300.0);
    let ran = sandbox.run("lint results --rules std/mlperf/v1.0/rules").exits(1);
    assert_snapshot!(ran.stderr + &ran.stdout);
}

#[test]
fn a_submission_is_judged_series_by_series() {
    let sandbox = Sandbox::new();
    for (folder, config, count) in
        [("training/retinanet/run", "retinanet_b200", 6), ("checkpointing/llama3-8b", "llama3_8b", 3)]
    {
        for (number, run) in runs(config, count).iter().enumerate() {
            run.write(&sandbox, &format!("results/system/{folder}/{number}"), "dlio_config");
        }
    }
    let lint = audit(&sandbox, 3);
    let verdicts =
        lint["series"].as_array().unwrap().iter().map(|series| json!([series["workload"], series["verdict"]]));
    assert_eq!(Value::from_iter(verdicts), json!([["retinanet", "closed"], ["llama3_8b", "invalid"]]));
    assert_eq!([&lint["verdict"], &lint["score"]], [&json!("invalid"), &Value::Null]);
}

#[test]
fn a_failed_run_leaves_no_score() {
    let sandbox = Sandbox::with("dataset data { format = raw; file_size = 1 kB }\nphase train { read = data }");
    sandbox.run("exec w.wl --out results/1").exits(0);
    assert_eq!(sandbox.json("lint results")["score"]["runs"], 1);
    sandbox.write("wl-data/w/data/00000000.bin", "short");
    sandbox.run("exec w.wl --out results/2").exits(3);
    assert!(sandbox.run("lint results --format json").exits(1).json()["score"].is_null());
}

#[test]
fn a_folder_without_runs_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("results/readme.txt", "");
    assert_eq!(codes(&audit(&sandbox, 1)["findings"]), ["no_results"]);
    assert_snapshot!(sandbox.run("lint results").exits(2).stderr);
}

fn messages<'a>(lint: &'a Value, code: &str) -> Vec<&'a str> {
    let findings = lint["findings"].as_array().unwrap().iter().filter(|finding| finding["code"] == code);
    findings.map(|finding| finding["message"].as_str().unwrap()).collect()
}

#[test]
fn a_fault_of_one_run_is_laid_to_that_run_alone() {
    let mut all = runs("resnet50_h100", 5);
    all[2].summary["metric"]["train_au_percentage"] = json!([95, 95]);
    all[1].overrides.push("++workload.train.seed=1".into());
    let lint = audit(&tree(&all), 1);
    assert_eq!((&lint["verdict"], messages(&lint, "finished").len()), (&json!("invalid"), 0));
    assert!(matches!(messages(&lint, "allowed_overrides")[..], [only] if only.starts_with("run2: ")));
}

#[test]
fn figures_that_cannot_be_are_not_scored() {
    let spoilt = |name, count, edition, key: &str, value: Value| {
        let mut all = runs(name, count);
        all[0].summary["metric"][key] = value;
        let lint = audit(&tree(&all), edition);
        (messages(&lint, "inconsistent_result").is_empty(), lint["score"].is_null())
    };
    assert_eq!(spoilt("resnet50_h100", 5, 1, "train_au_percentage", json!(vec![150; 5])), (false, true));
    // Eight accelerators take 8 x 400 samples in 0.224 s.
    assert_eq!(
        spoilt("resnet50_h100", 5, 1, "train_throughput_samples_per_second", json!(vec![14_000; 5])),
        (true, false)
    );
    assert_eq!(
        spoilt("resnet50_h100", 5, 1, "train_throughput_samples_per_second", json!(vec![30_000; 5])),
        (false, true)
    );
    assert_eq!(spoilt("llama3_8b", 1, 3, "checkpoint_size_GB", json!(104.704521)), (true, false));
    assert_eq!(spoilt("llama3_8b", 1, 3, "checkpoint_size_GB", json!(1)), (false, true));
}

#[test]
fn broken_files_and_lost_evidence_leave_things_pending() {
    let mut all = runs("resnet50_h100", 6);
    all[3].summary.as_object_mut().unwrap().remove("metric");
    all[0].config = all[0].config.replace("loader: tensorflow", "loader: synthetic");
    let sandbox = tree(&all);
    sandbox.write("results/run2/dlio_config/config.yaml", "{{{");
    let lint = audit(&sandbox, 1);
    assert_eq!((&lint["verdict"], messages(&lint, "stray_file").len()), (&json!("closed"), 2), "{lint}");
    assert!(pending(&lint).contains(&"finished"));

    (1..=6).for_each(|run| fs::remove_dir_all(sandbox.path(&format!("results/run{run}/dlio_config"))).unwrap());
    let lint = audit(&sandbox, 1);
    assert!(lint["verdict"].is_null() && pending(&lint).contains(&"missing_evidence"));
    sandbox.run("lint results --rules std/mlperf/v1.0/rules --division open").exits(1);
}

#[test]
fn the_systems_of_a_first_edition_tree_are_judged_apart() {
    let sandbox = Sandbox::new();
    for (system, day) in [("A", "03-01"), ("B", "04-01")] {
        for (number, mut run) in runs("resnet50_h100", 5).into_iter().enumerate() {
            run.summary = run.summary.to_string().replace("03-01", day).parse().unwrap();
            run.write(&sandbox, &format!("results/{system}/resnet50/h100/run{number}"), "configs");
        }
    }
    let lint = audit(&sandbox, 1);
    assert_eq!((&lint["verdict"], lint["series"].as_array().unwrap().len()), (&json!("closed"), 2));
}

#[test]
fn mistakes_in_rules_show_before_any_run_and_lost_rules_after() {
    let sandbox = Sandbox::new();
    let with = |rules: &str| {
        let workload = "workload w { rules = lab; dataset d { format = raw; file_size = 1 kB }; phase p { read = d } }";
        sandbox.write(
            "w.wl",
            format!("rules lab {{ references = [w]; division any {{ may_change = [] }}; {rules} }}\n{workload}"),
        );
        sandbox.run("lint w.wl")
    };
    for mistake in
        ["rule r { require = result.au >= 50 ms }", "rule r { require = result.au }", "score = mean(series.sps)"]
    {
        with(mistake).exits(2);
    }
    with("rule r { require = 1 s / (result.seconds - result.gap) > 0 }").exits(0);
    with("").exits(0);
    sandbox.run("exec w.wl --out out").exits(0);
    fs::remove_file(sandbox.path("w.wl")).unwrap();
    assert_eq!(pending(&sandbox.json("lint out")), ["missing_evidence"]);
}
