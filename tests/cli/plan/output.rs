//! What `plan` and `list` print.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::sandbox::Sandbox;

#[test]
fn every_bundled_workload() {
    let (sandbox, root) = (Sandbox::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/workloads"));
    for (file, text) in sandbox.tree(root).into_iter().filter(|(file, _)| !file.contains("/common/")) {
        let (source, text) = (file.trim_end_matches(".wl"), String::from_utf8(text).unwrap());
        let names = text.lines().filter_map(|line| line.strip_prefix("workload ")?.split(' ').next());
        for name in names {
            let plan = sandbox.run(&format!("plan std/{source} --workload {name}")).exits(0).stdout;
            assert_snapshot!(format!("{}-{name}", source.replace('/', "-")), plan);
        }
    }
    assert!(sandbox.tree("").is_empty(), "planning touches no storage");
}

#[test]
fn list_shows_each_bundled_workload_with_its_doc() {
    let sandbox = Sandbox::new();
    assert!(sandbox.json("list")["workloads"].as_array().unwrap().iter().all(|workload| workload["doc"] != ""));
    assert_snapshot!(sandbox.run("list").exits(0).stdout);
}

#[test]
fn overrides_show_their_origin() {
    let arguments = "plan std/examples/dlrm --set accelerator=a100 --set ranks=3 --set train.batch=5000";
    assert_snapshot!(Sandbox::new().run(arguments).exits(0).stdout);
}

#[test]
fn tables_and_free_phases() {
    let sandbox = Sandbox::with(
        "ranks = 3
         dataset clicks {
           format = parquet; files = 10; samples_per_file = 100_000; samples_per_chunk = 30_000; compression = zstd
           column label { type = float32 }
           column sparse { type = int64; count = 20; length = uniform(1, 9); coverage = 40% }
         }
         dataset images { format = npy; files = 1000; folders = 10; shape = [224, 224, 3]; type = uint8 }
         phase scan { read = clicks | chunks | shuffle | shard; decode = full; workers = 2 }
         phase probe {
           read = images | draw(500, by: zipf(1.1)); io = direct; rate = 200/s; epochs = unlimited; duration = 1 min
         }",
    );
    assert_snapshot!(sandbox.run("plan w.wl").exits(0).stdout);
}

#[test]
fn the_plan_warns_of_limits_that_no_storage_can_lift() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; files = 8; samples_per_file = 100; sample_size = 10 kB }
         phase shallow { read = data | samples; batch = 1; compute = 10 us; depth = 16; min_au = 90% }
         phase narrow { read = data | samples; batch = 2; compute = 20 us; workers = 16; prefetch = 1 }
         phase sleepy { read = data; batch = 10; compute = 10 ms; preprocess = 2 ms; min_au = 90% }
         phase capped { read = data; batch = 10; compute = 10 ms; rate = 4 MB/s; min_au = 90% }",
    );
    assert_snapshot!(sandbox.run("plan w.wl").exits(0).stdout);
}

#[test]
fn json_has_the_figures_of_the_formulas() {
    let plan = Sandbox::new().json("plan std/examples/dlrm --workload dlrm --set ranks=3");
    let (dataset, phase) = (&plan["datasets"][0], &plan["phases"][0]);
    assert_eq!([&dataset["files"], &dataset["samples"], &dataset["bytes"]], [65_536, 65_536, 65_536 * 512]);
    // The smallest rank has 21,845 samples: two batches.
    let used = 3 * 2 * 8192;
    assert_eq!([&phase["steps_per_epoch"], &phase["samples_per_epoch"]], [2, used]);
    assert_eq!([&phase["dropped_per_epoch"], &phase["bytes_per_epoch"]], [65_536 - used, used * 512]);
    assert_eq!(phase["demand_bytes_per_second"], 3.0 * 8192.0 * 512.0 * 200.0);
    assert_eq!(phase["demand_opens_per_second"], 3.0 * 8192.0 * 200.0);
    assert_snapshot!(serde_json::to_string_pretty(&plan).unwrap());
}

#[test]
fn units_and_ops_are_json_lines() {
    let sandbox = Sandbox::new();
    let list = |flag: &str| {
        sandbox.run(&format!("plan std/examples/shared_file {flag} --phase fill --rank 1 --limit 2")).exits(0).lines()
    };
    let unit =
        |unit, position| json!({"phase": "fill", "epoch": 0, "rank": 1, "file": 0, "unit": unit, "position": position});
    assert_eq!(list("--units"), [unit(1, 0), unit(5, 1)]);
    let op = |block: u64| {
        json!({"phase": "fill", "epoch": 0, "rank": 1, "op": "write", "path": "shared_file/shared/00000000.bin",
               "offset": block * 47_008, "length": 47_008})
    };
    assert_eq!(list("--ops"), [op(1), op(5)]);
}

#[test]
fn a_trillion_samples_need_no_table() {
    let sandbox = Sandbox::with(
        "ranks = 100_000
         dataset data { format = npy; files = 1e9; samples_per_file = 1000; sample_size = 1 kB }
         phase train { read = data | samples | shuffle | shard; batch = 1000; compute = 1 s }",
    );
    assert_eq!(sandbox.json("plan w.wl")["phases"][0]["steps_per_epoch"], 10_000);
    // The listing ends when its reader has seen enough.
    let first = sandbox.shell("\"$WLRUN\" plan w.wl --units --rank 99999 | head -n 3").exits(0);
    assert_eq!((first.lines().len(), first.stderr.as_str()), (3, ""));
}
