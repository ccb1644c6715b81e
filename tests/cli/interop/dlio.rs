//! DLIO's configs, in and out. `tests/bench/against_dlio.py` holds wlrun against DLIO itself.

use std::fs;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::dlio_trees::{LLAMA, RESNET50, RETINANET};
use crate::support::sandbox::{Sandbox, assert_close, codes};

const SMALL: &str = "model: {name: small, model_size_bytes: 5000}
framework: pytorch
workflow: {evaluation: true, checkpoint: true}
dataset:
  data_folder: data/small
  format: npz
  num_files_train: 12
  num_files_eval: 4
  num_subfolders_train: 3
  record_length_bytes: 4096
  record_length_bytes_resize: 1024
reader: {data_loader: pytorch, batch_size: 2, read_threads: 2, sample_shuffle: seed}
train:
  epochs: 2
  computation_time: {mean: 0.002, stdev: 0.0001}
evaluation: {eval_time: 0.001}
checkpoint: {steps_between_checkpoints: 3}
metric: {au: 0.01}
";

fn with_config(text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("c.yaml", text);
    sandbox
}

/// A plan without what says where its values were written.
pub fn figures(mut plan: Value) -> Value {
    plan["overrides"].take();
    plan
}

#[test]
fn import_prints_a_workload_with_the_same_plan() {
    let shown = [SMALL, RESNET50, RETINANET, LLAMA].map(|config| {
        let sandbox = with_config(config);
        let imported = sandbox.run("import c.yaml").exits(0);
        sandbox.write("c.wl", &imported.stdout);
        assert_eq!(figures(sandbox.json("plan c.yaml")), figures(sandbox.json("plan c.wl")));
        imported.stderr + &imported.stdout
    });
    assert_snapshot!(shown.join("\n"));
}

#[test]
fn both_kinds_of_override_reach_a_config() {
    let sandbox = with_config(RESNET50);
    for flags in [
        "++workload.dataset.num_files_train=64 --set ranks=2",
        "--set ++workload.dataset.num_files_train=64 --set ranks=2",
        "--set data.files=64 --set ranks=2",
    ] {
        sandbox.write("c.wl", sandbox.run(&format!("import c.yaml {flags}")).exits(0).stdout);
        for plan in [sandbox.json(&format!("plan c.yaml {flags}")), sandbox.json("plan c.wl")] {
            assert_eq!(plan["phases"][0]["steps_per_epoch"], 64 * 1251 / 400 / 2, "{flags}");
        }
    }
}

#[test]
fn mistakes_are_shown_in_the_yaml() {
    let shown = [
        (("batch_size", "batchsize"), "", 0),
        (("format: npz", "format: npx"), "", 2),
        (("num_files_train: 12", "num_files_train: twelve"), "", 2),
        (("num_files_train: 12", "num_files_train: 1"), "", 2),
        (("  epochs: 2", "  epochs: 2\n  epochs: 3"), "", 2),
        (("  format", "\tformat"), "", 2),
        (("data/small", "../small"), "", 2),
        (("", ""), "++workload.reader.read_threads=-1", 2),
    ]
    .map(|((from, to), flags, status)| {
        let quiet = SMALL.replace("  record_length_bytes_resize: 1024\n", "");
        let ran = with_config(&quiet.replace(from, to)).run(&format!("plan c.yaml {flags}")).exits(status);
        format!("# {to}{flags}\n{}", ran.stderr)
    });
    assert_snapshot!(shown.concat());
}

#[test]
fn a_config_runs_on_files_with_dlios_names() {
    let sandbox = with_config(SMALL);
    let result = sandbox.json("exec c.yaml --dlio-summary --out out");
    let counts = result["phases"].as_array().unwrap().iter().map(|phase| json!([phase["name"], phase["bytes"]]));
    assert_eq!(Value::from_iter(counts), json!([["train", 2 * 12 * 4096], ["save", 4 * 5000], ["eval", 2 * 4 * 4096]]));
    for name in ["train/1/img_07_of_12.npz", "valid/img_3_of_4.npz"] {
        assert!(sandbox.path(&format!("wl-data/data/small/{name}")).is_file(), "{name}");
    }

    let summary: Value = serde_json::from_slice(&sandbox.read("out/summary.json")).unwrap();
    assert_eq!([&summary["num_accelerators"], &summary["num_files_train"], &summary["epochs"]], [1, 12, 2]);
    let metric = &summary["metric"];
    assert_close(&metric["train_au_mean_percentage"], 100.0 * result["phases"][0]["au"].as_f64().unwrap());
    let rate = metric["train_throughput_mean_samples_per_second"].as_f64().unwrap();
    assert_close(&metric["train_io_mean_MB_per_second"], rate * 4096.0 / f64::from(1 << 20));
    let epochs = result["phases"][0]["epochs"].as_array().unwrap();
    assert_close(&rate.into(), epochs.iter().map(|epoch| 12.0 / epoch["seconds"].as_f64().unwrap() / 2.0).sum());
    assert_eq!(sandbox.json("lint out")["score"]["samples_per_second"], result["phases"][0]["samples_per_second"]);
}

#[test]
fn data_without_a_marker_is_only_read() {
    let sandbox = with_config(RESNET50);
    let flags = "c.yaml --set data.samples_per_file=400 --set data.sample_size=1kB --set train.compute=1ms --set train.min_au=none";
    sandbox.run(&format!("gen {flags} --set data.files=3")).exits(0);
    for name in [".wlrun-dataset.json", ".wlrun-lock"] {
        fs::remove_file(sandbox.path(&format!("wl-data/data/train/{name}"))).unwrap();
    }
    let before = sandbox.tree("wl-data");
    assert_eq!(sandbox.json(&format!("exec {flags} --set data.files=2"))["phases"][0]["samples"], 5 * 800);
    sandbox.run(&format!("exec {flags} --set data.files=4")).exits(2);
    for command in ["gen", "clean"] {
        sandbox.run(&format!("{command} {flags} --set data.files=3"));
    }
    assert!(sandbox.tree("wl-data") == before);
}

#[test]
fn an_exported_config_is_the_same_workload() {
    let sandbox = Sandbox::new();
    for (edition, workload) in [
        ("v1.0", "unet3d"),
        ("v2.0", "resnet50"),
        ("v2.0", "cosmoflow"),
        ("v3.0", "retinanet"),
        ("v3.0", "llama3_405b"),
    ] {
        let (source, sets) = (format!("std/mlperf/{edition}/{workload}"), "--set ranks=512");
        let files = if workload.starts_with("llama") { "" } else { "--set data.files=7e6 --set train.workers=3" };
        sandbox.write("c.yaml", sandbox.run(&format!("export {source} {sets} {files} --to dlio")).exits(0).stdout);
        // DLIO makes other sizes of the exported keys than the bundled workloads declare.
        let as_dlio = if files.is_empty() { "" } else { "--set data.layout=dlio_exact" };
        let [original, exported] = [format!("plan {source} {sets} {files} {as_dlio}"), format!("plan c.yaml {sets}")]
            .map(|plan| sandbox.json(&plan));
        assert_eq!(original["phases"], exported["phases"], "{workload}");
        assert_eq!(
            sandbox.json(&format!("lint c.yaml {sets} --rules std/mlperf/{edition}/rules"))["verdict"],
            "closed"
        );
    }
}

#[test]
fn what_dlio_cannot_express_is_named() {
    let sandbox = Sandbox::new();
    let shown = [
        "std/examples/pretrain --to dlio",
        "std/mlperf/v2.0/unet3d --set train.depth=4 --to dlio",
        "std/mlperf/v2.0/unet3d --set train.batch=4 --to mlpstorage",
        "std/quickstart --to mlpstorage",
    ];
    assert_snapshot!(shown.map(|arguments| sandbox.run(&format!("export {arguments}")).exits(2).stderr).concat());
}

#[test]
fn the_official_commands_are_a_shell_script() {
    let sandbox = Sandbox::new();
    let training = "--set ranks=2 --set data.files=1e7 --set train.workers=16";
    let shown = [
        ("v1.0/unet3d", training),
        ("v2.0/cosmoflow", "--set data.format=npz"),
        ("v3.0/retinanet", training),
        ("v2.0/llama3_1t", ""),
        ("v3.0/llama3_8b", "--set ranks=16"),
    ]
    .map(|(source, sets)| {
        let flags = format!("{sets} --set cluster.hosts=1 --data '/mnt/a b;c' --to mlpstorage");
        sandbox
            .shell(&format!("\"$WLRUN\" export std/mlperf/{source} {flags} > run.sh && sh -n run.sh && cat run.sh"))
            .exits(0)
            .stdout
    });
    assert_snapshot!(shown.join("\n"));
}

#[test]
fn a_difference_from_dlio_stops_every_command_unless_it_approximates() {
    for (overrides, named) in [
        ("reader.data_loader=dali", "no loader `dali`"),
        ("reader.reader_classname=my.Reader", "Python class"),
        ("reader.sample_shuffle=off reader.file_shuffle=off", "even as `off`"),
        ("train.seed_change_epoch=false", "one order in every epoch"),
        ("evaluation.eval_time.type=exponential evaluation.eval_time.scale=0.001", "lognormal"),
        ("dataset.num_samples_per_file=2", "whole file for each sample"),
        ("reader.read_type=memory", "keeps it in memory"),
        ("reader.read_type=memory dataset.num_samples_per_file=2", "keeps it in memory"),
        ("reader.read_type=memory dataset.format=png", "keeps it in memory"),
        ("reader.read_type=on_demand", "even as `on_demand`"),
        ("dataset.compression=zip", "without `zip`"),
        ("dataset.format=hdf5 dataset.hdf5.num_dset_per_record=2", "several arrays"),
        (
            "dataset.format=parquet dataset.parquet.columns=[{\"name\":\"a\"},{\"name\":\"b\",\"read\":false}]",
            "every column",
        ),
        ("model.layer_parameters=[100]", "one file for each rank"),
        // An epoch has 6 steps, so DLIO saves after steps 4 and 10, and wlrun after steps 4, 8 and 12.
        ("checkpoint.steps_between_checkpoints=4", "epoch of 6 steps"),
        ("defaults=[other]", "another file"),
        ("dataset.format=png reader.odirect=true", "only for `npy` and `npz`"),
        ("dataset.format=csv", "as a number"),
        ("dataset.format=parquet dataset.record_length_bytes_stdev=100", "one size"),
        ("dataset.record_element_type=float32", "multiplies"),
        ("dataset.format=hdf5 dataset.hdf5.max_shape=[64,64]", "chunks"),
        ("train.computation_time.stdev=0.002", "negative draw"),
        (
            "workflow.train=false checkpoint.num_checkpoints_read=1 checkpoint.recovery_rank_shift=true",
            "`recovery_rank_shift`",
        ),
    ] {
        let sandbox = with_config(SMALL);
        let is_key = |word: &str| word.contains('=');
        let words =
            overrides.split(' ').map(|word| if is_key(word) { format!("++workload.{word}") } else { word.into() });
        let source = format!("c.yaml {}", words.collect::<Vec<_>>().join(" "));
        for command in ["import", "plan", "exec", "simulate"] {
            let errors = sandbox.run(&format!("{command} {source} --format json")).exits(2).json()["errors"].take();
            assert_eq!(codes(&errors), ["not_carried"], "{command} {overrides}");
            assert!(errors[0]["message"].as_str().unwrap().contains(named), "{errors}");
        }
        assert!(sandbox.run(&format!("plan {source} --approximate")).exits(0).stderr.contains("not_carried"));
        let text = sandbox.run(&format!("import {source} --approximate")).exits(0).stdout;
        assert!(text.lines().nth(1).is_some_and(|line| line.starts_with('#') && line.contains(named)), "{text}");
        sandbox.run(&format!("clean {source}")).exits(0);
    }
}

#[test]
fn the_keys_of_dlios_first_release_are_read() {
    let sandbox = with_config(
        "model: m\nframework: pytorch\nworkflow: {train: true, evaluation: true}\n\
        dataset: {format: npz, num_files_train: 16, num_files_eval: 6, batch_size: 4, batch_size_eval: 2}\n\
        data_reader: {data_loader: pytorch, memory_shuffle: seed, read_threads: 3, prefetch_size: 4}",
    );
    let phases = sandbox.json("plan c.yaml")["phases"].take();
    assert_eq!([&phases[0]["steps_per_epoch"], &phases[1]["steps_per_epoch"]], [16 / 4, 6 / 2]);
    let imported = sandbox.run("import c.yaml").exits(0);
    assert!(!imported.stderr.contains("unknown_key"), "{}", imported.stderr);
    // That release passes `prefetch_size` to PyTorch as `prefetch_factor`.
    assert!(["samples | shuffle", "prefetch = 4 * workers"].iter().all(|text| imported.stdout.contains(text)));
}

#[test]
fn a_sweep_and_a_search_check_the_saves_for_each_count_of_ranks() {
    // One rank has 6 steps in an epoch, and two have 3. Three ranks have 2, so DLIO would never save.
    let sandbox = with_config(SMALL);
    let simulated = |command: &str| {
        let storage = ["data", "eval_data", "checkpoint"].map(|name| format!("--set {name}.storage.bandwidth=1GB/s"));
        sandbox.run(&format!("{command} --simulate {}", storage.join(" ")))
    };
    simulated("sweep c.yaml --vary ranks=1,2 --out even").exits(0);
    let refused = simulated("sweep c.yaml --vary ranks=1,3 --out odd").exits(2).stderr;
    assert!(refused.contains("not_carried") && refused.contains("with ranks=3"), "{refused}");
    simulated("sweep c.yaml --vary ranks=1,3 --out odd --approximate").exits(0);
    // One rank has 3,003 steps, and two have 1,501.
    let search = "max c.yaml --up-to 2 --set data.files=6006";
    assert!(simulated(search).exits(2).stderr.contains("epoch of 1501 steps"));
    simulated(&format!("{search} --approximate")).exits(0);
}

#[test]
fn a_run_that_only_checkpoints_pauses_for_a_second_by_default() {
    let sandbox = with_config(&LLAMA.replace("time_between_checkpoints: 5, ", ""));
    for (flags, pauses) in [("", 2), ("++workload.checkpoint.time_between_checkpoints=0", 0)] {
        assert_eq!(
            sandbox.run(&format!("import c.yaml {flags}")).exits(0).stdout.matches("pause = 1 s").count(),
            pauses
        );
    }
}
