//! Filtered reads of tables, and the bundled warehouse jobs.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::sandbox::{Sandbox, codes, ways};

const TABLE: &str = "dataset table {
    format = parquet; files = 6; partitions = 3; samples_per_file = 900; samples_per_chunk = 400
    column label { type = float32 }
    column dense { type = float32; count = 40; coverage = 50%; popularity = zipf(1.5) }
    column ids { type = int64; count = 10; length = uniform(0, 6); popularity = zipf(1.5) }
}";
const CHOSEN: &str = "select(label, some(dense, 20%), some(ids, 3))";

fn table(stream: &str) -> Sandbox {
    Sandbox::with(&format!("ranks = 2\n{TABLE}\nphase p {{ read = {stream}; decode = full; workers = 2 }}"))
}

fn phase(sandbox: &Sandbox, command: &str, flags: &str) -> Value {
    sandbox.json(&format!("{command} w.wl {flags}"))["phases"][0].clone()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn every_layout_and_way_gives_the_same_useful_bytes() {
    let plain = table(&format!("table | chunks | shard | {CHOSEN}"));
    let expected = phase(&plain, "exec", "");
    // 12 columns in each of 6 x 3 row groups.
    assert_eq!([&expected["samples"], &expected["requests"], &expected["over_read_bytes"]], [5400, 12 * 18, 0]);
    let coalesced = table(&format!("table | chunks | shard | {CHOSEN} | coalesce(gap: 1 MB)"));
    for (name, layout) in [("a", ""), ("b", "--set table.column_order=popular"), ("c", "--set table.column_layout=map")]
    {
        for (sandbox, way) in ways().iter().flat_map(|way| [(&plain, way), (&coalesced, way)]) {
            let actual = phase(sandbox, "exec", &format!("--data {name} {layout} {way}"));
            for key in ["samples", "bytes", "decoded_bytes"] {
                assert_eq!(actual[key], expected[key], "{key} {layout} {way}");
            }
        }
    }
}

#[test]
fn coalescing_trades_requests_for_over_read_as_planned() {
    let sandbox = table(&format!("table | chunks | shard | {CHOSEN} | coalesce(gap: 1 MB)"));
    let (planned, measured) = (phase(&sandbox, "plan", ""), phase(&sandbox, "exec", ""));
    assert_eq!([&planned["requests_per_epoch"], &measured["requests"]], [18, 18]);
    let (planned, measured) = (number(&planned["over_read_bytes_per_epoch"]), number(&measured["over_read_bytes"]));
    assert!((planned / measured - 1.0).abs() < 0.1, "{planned} {measured}");
}

#[test]
fn the_popular_order_puts_what_is_chosen_side_by_side() {
    let sandbox = table("table | shard | select(some(dense, 10)) | coalesce(gap: 0 B)");
    let requests = |flags: &str| {
        phase(&sandbox, "exec", &format!("--set table.dense.popularity=hot(25%,gets:99.99%) {flags}"))["requests"]
            .clone()
    };
    assert_eq!(requests("--data popular --set table.column_order=popular"), 18);
    assert!(number(&requests("")) > 4.0 * 18.0);
}

#[test]
fn coalescing_sieves_a_strided_file() {
    let sandbox = Sandbox::with(
        "dataset file { format = raw; file_size = 8 MiB }
         phase p { read = file | blocks(4 KiB) | stride(16) | group(64) | coalesce(gap: 4 MiB); request = whole; decode = verify }",
    );
    // Each of two groups spans 63 strides and one block.
    let (useful, span) = (64 * 4096, 63 * 65_536 + 4096);
    let (planned, measured) = (phase(&sandbox, "plan", ""), phase(&sandbox, "exec", ""));
    assert_eq!(
        [&measured["requests"], &measured["bytes"], &measured["over_read_bytes"]],
        [2, 2 * useful, 2 * (span - useful)]
    );
    assert_eq!([&planned["requests_per_epoch"], &planned["over_read_bytes_per_epoch"]], [2, 2 * (span - useful)]);
}

#[test]
fn partitions_choose_folders_by_place_or_by_date() {
    for (stage, days) in [
        ("partitions(last: 2)", vec!["02", "03"]),
        ("partitions(first: 1)", vec!["01"]),
        ("partitions(from: \"2020-01-02\", to: \"2020-01-02\")", vec!["02"]),
    ] {
        let sandbox = table(&format!("table | {stage} | shard"));
        sandbox.run("gen w.wl").exits(0);
        let lines = sandbox.run("plan w.wl --ops").exits(0).lines();
        let folders: BTreeSet<&str> =
            lines.iter().map(|line| line["path"].as_str().unwrap().split('/').nth(2).unwrap()).collect();
        assert_eq!(Vec::from_iter(folders), days.iter().map(|day| format!("date=2020-01-{day}")).collect::<Vec<_>>());
        assert_eq!(phase(&sandbox, "exec", "")["samples"], days.len() * 1800);
        sandbox.run("clean w.wl").exits(0);
        assert!(!sandbox.path("wl-data/w").exists());
    }
}

#[test]
fn verify_finds_a_changed_value_in_a_selected_column() {
    let sandbox = table("table | shard | select(label)");
    sandbox.run("gen w.wl").exits(0);
    let first = &sandbox.run("plan w.wl --ops --limit 1").exits(0).lines()[0];
    let name = format!("wl-data/{}", first["path"].as_str().unwrap());
    let mut bytes = sandbox.read(&name);
    bytes[(number(&first["offset"]) + number(&first["length"])) as usize - 1] ^= 1;
    sandbox.write(&name, bytes);
    // A real loader has nothing to compare the values with, so `full` does not pay for that either.
    sandbox.run("exec w.wl").exits(0);
    let result = sandbox.run("exec w.wl --set p.decode=verify --format json").exits(3).json();
    assert_eq!(codes(&result["errors"]), ["corrupt_file"]);
    assert!(result["errors"][0]["message"].as_str().unwrap().contains("column `label`"));
}

#[test]
fn the_cores_for_an_accelerator_follow_from_the_split() {
    let sandbox = Sandbox::with(&format!(
        "{TABLE}\nphase p {{ read = table | {CHOSEN}; batch = 100; compute = 1 ms; transform = [ids | ngram(2), dense | logit] }}"
    ));
    let measured = phase(&sandbox, "exec", "");
    let parts = ["read", "decode", "transform"].map(|part| number(&measured["cpu_split"][part]));
    assert!(parts.iter().all(|seconds| *seconds > 0.0));
    // One accelerator takes the 5,400 samples in 54 ms.
    crate::support::sandbox::assert_close(&measured["cores_per_accelerator"], parts.iter().sum::<f64>() / 0.054);
    let of_chains = measured["transforms"].as_array().unwrap().iter().map(|chain| number(&chain["cpu_seconds"]));
    crate::support::sandbox::assert_close(&measured["cpu_split"]["transform"], of_chains.sum());
}

#[test]
fn the_example_runs_as_written() {
    let result = Sandbox::new().json("exec std/examples/filtered_columns");
    assert_eq!([&result["phases"][0]["samples"], &result["phases"][0]["steps"]], [8 * 16_384, 64]);
}

/// The expected ranges come from Meta's study. The only change to the bundled workload is fewer rows in a file.
#[test]
fn the_bundled_jobs_measure_what_the_study_did() {
    let smaller = ["rm1", "rm2", "rm3"].map(|job| format!("--set {job}.table.samples_per_file=512"));
    let result = Sandbox::new().json(&format!("exec std/warehouse/combo {}", smaller.join(" ")));
    let table = &result["plan"]["datasets"][0];
    for (measured, planned) in
        result["phases"].as_array().unwrap().iter().zip(result["plan"]["phases"].as_array().unwrap())
    {
        let stripes = number(&measured["samples"]) / 512.0;
        let features = number(&measured["requests"]) / stripes / 2000.0;
        let bytes = number(&measured["bytes"])
            / number(&measured["samples"])
            / (number(&table["bytes"]) / number(&table["samples"]));
        let median = number(&measured["request_sizes"]["p50"]);
        assert!((0.09..=0.112).contains(&features) && (0.21..=0.37).contains(&bytes), "{features} {bytes}");
        assert!(
            (900.0..1200.0).contains(&median) && number(&measured["samples"]) < number(&table["samples"]),
            "{median}"
        );
        assert!((number(&planned["request_sizes"]["p50"]) / median - 1.0).abs() < 0.1);
    }
    let hot = number(&result["together"]["traffic"]["share_for_80_percent"]);
    assert!((0.35..0.45).contains(&hot), "{hot}");
}

#[test]
fn a_petabyte_of_the_bundled_table_plans() {
    let plan = Sandbox::new().json("plan std/warehouse/combo --set scale=1_700_000");
    assert_eq!(plan["datasets"][0]["files"], 28 * 1_700_000);
    assert!(number(&plan["datasets"][0]["bytes"]) > 1e15);
}

#[test]
fn the_plan_of_existing_tables_is_exact_or_says_that_it_is_not() {
    for format in ["parquet", "orc"] {
        let sandbox = Sandbox::with(&format!(
            "dataset table {{
              format = {format}; files = 3; samples_per_file = 100; samples_per_chunk = 13
              column label {{ type = float32 }}
              column ids {{ type = int64; count = 20; length = uniform(0, 6) }}
            }}"
        ));
        sandbox.run("gen w.wl").exits(0);
        let commands = |fields: &str, stream: &str| {
            let dataset = format!(r#"dataset data {{ existing = "w/table/0*"; format = {format}; {fields} }}"#);
            sandbox.write("e.wl", format!("workload e {{ {dataset}; phase p {{ read = {stream} }} }}"));
            [sandbox.json("plan e.wl"), sandbox.json("exec e.wl"), sandbox.simulate("e.wl")]
                .map(|document| document["phases"][0].clone())
        };
        for stream in [
            "data",
            "data | chunks | shuffle",
            "data | samples",
            r#"data | select("label")"#,
            "data | coalesce(gap: 1 kB)",
        ] {
            let [plan, real, simulated] = commands("", stream);
            assert_eq!(plan["bytes_are_exact"], true, "{format}, {stream}");
            assert_eq!([&plan["bytes_per_epoch"], &simulated["bytes"]], [&real["bytes"]; 2], "{format}, {stream}");
        }
        // A short scan reads no footers, but the run does.
        let [full_plan, ..] = commands("", "data");
        let [plan, real, _] = commands("samples_per_file = 100", "data");
        assert_eq!(plan["bytes_are_exact"], false, "{format}");
        assert_eq!(real["bytes"], full_plan["bytes_per_epoch"], "{format}");
    }
}
