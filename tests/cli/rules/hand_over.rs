//! From a workload to the official run: its size, its commands, and what v3.0 allows.

use crate::support::sandbox::Sandbox;

#[test]
fn plan_gives_the_size_that_the_rules_ask_and_grow_applies_it() {
    let sandbox = Sandbox::new();
    let resnet = "std/mlperf/v2.0/resnet50 --set ranks=16 --set cluster.hosts=1";
    // 500 steps of 16 batches of 400 samples take 2,557 files of 1,251. Five times 512 GiB takes 19,163.
    for (memory, files) in [("64GiB", 2557), ("512GiB", 19_163)] {
        let sized = format!("{resnet} --set cluster.memory={memory}");
        let data = &sandbox.json(&format!("plan {sized}"))["datasets"][0];
        assert_eq!([&data["files"], &data["required_files"]], [1024, files]);
        assert!(
            (data["required_bytes"].as_f64().unwrap() / (f64::from(files) * 1251.0 * 114_660.0) - 1.0).abs() < 1e-5
        );
        assert_eq!(sandbox.json(&format!("plan {sized} --grow"))["datasets"][0]["files"], files);
        assert_eq!(sandbox.json(&format!("lint {sized} --grow"))["verdict"], "closed");
        let script = sandbox.run(&format!("export {sized} --grow --to mlpstorage")).exits(0).stdout;
        assert!(script.contains(&format!("dataset.num_files_train={files}")), "{script}");
    }
    let large = sandbox.json(&format!("plan {resnet} --set cluster.memory=64GiB --set data.files=9000 --grow"));
    assert_eq!([&large["datasets"][0]["files"], &large["datasets"][0]["required_files"]], [9000, 2557]);
}

#[test]
fn every_workload_of_v3_may_use_direct_io() {
    let sandbox = Sandbox::new();
    let training = "--set train.io=direct --grow --set cluster.hosts=1 --set cluster.memory=8GiB";
    for source in [
        format!("unet3d {training}"),
        format!("retinanet {training}"),
        "llama3_8b --set save.io=direct --set load.io=direct".into(),
    ] {
        assert_eq!(sandbox.json(&format!("lint std/mlperf/v3.0/{source}"))["verdict"], "closed", "{source}");
        let script = sandbox.run(&format!("export std/mlperf/v3.0/{source} --to mlpstorage")).exits(0).stdout;
        assert!(script.contains("run file --o-direct") && !script.contains("odirect"), "{script}");
    }
    sandbox.run("lint std/mlperf/v3.0/llama3_8b --set load.io=direct").exits(1);
}

/// mlpstorage adds these overrides by itself, for `object` and for `--o-direct`.
#[test]
fn official_checkpoint_runs_on_s3_or_with_direct_io_are_closed() {
    let sandbox = Sandbox::new();
    sandbox.write("llama3_8b.yaml", sandbox.run("export std/mlperf/v3.0/llama3_8b --to dlio").exits(0).stdout);
    for (kind, root) in [("s3", "bucket"), ("direct_fs", "/mnt/test")] {
        let overrides = format!("++workload.storage.storage_type={kind} ++workload.storage.storage_root={root}");
        let lint = sandbox
            .run(&format!("lint llama3_8b.yaml --set ranks=8 {overrides} --rules std/mlperf/v3.0/rules --format json"))
            .json();
        assert_eq!(lint["verdict"], "closed", "{lint}");
    }
}

#[test]
fn the_commands_name_a_bucket_as_the_edition_does() {
    let sandbox = Sandbox::new();
    let export =
        |source: &str, data: &str| sandbox.run(&format!("export std/mlperf/{source} --data {data} --to mlpstorage"));
    let scripts = ["v1.0/resnet50", "v2.0/unet3d", "v3.0/unet3d", "v3.0/llama3_70b"]
        .map(|source| export(source, "s3://bucket/a").exits(0).stdout);
    insta::assert_snapshot!(scripts.join("\n") + "\n" + &export("v3.0/kv_cache", "/mnt/a").exits(0).stdout);
    export("v3.0/kv_cache", "s3://bucket").exits(2);
    export("v3.0/unet3d", "gs://bucket").exits(2);
}

#[test]
fn every_sarif_result_has_a_location() {
    let sandbox = Sandbox::new();
    sandbox.write("results/summary.json", "{}");
    for arguments in [
        "missing.wl",
        "results --rules std/mlperf/v3.0/rules",
        "std/mlperf/v3.0/unet3d --set train.batch=1 --division closed",
    ] {
        let sarif = sandbox.run(&format!("lint {arguments} --format sarif")).json();
        let results = sarif["runs"][0]["results"].as_array().unwrap();
        assert!(!results.is_empty());
        for result in results {
            let place = &result["locations"][0]["physicalLocation"];
            assert!(
                place["artifactLocation"]["uri"].is_string() && place["region"]["startLine"].as_u64() >= Some(1),
                "{result}"
            );
        }
    }
}
