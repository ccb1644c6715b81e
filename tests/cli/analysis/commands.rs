//! `max`, `sweep`, `compare`, `report`, `probe` and `--trace`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::run::simulate::assert_near;
use crate::support::sandbox::{Sandbox, wait_for_io, wait_until};

/// A rank demands 100 MB/s.
const TRAINING: &str = "dataset data { format = raw; files = 1e6; file_size = 1 MB; storage.bandwidth = 1 GB/s }
    phase p { read = data | shard; batch = 10; workers = 4; compute = 100 ms; steps = 200; min_au = 90% }";
const SMALL: &str = "dataset data { format = raw; files = 16; file_size = 64 KiB }
    phase p { read = data | shard; batch = 1; compute = 1 ms }";

#[test]
fn max_agrees_with_the_arithmetic() {
    let sandbox = Sandbox::with(TRAINING);
    for (megabytes, ranks) in [(50, 0), (100, 1), (1000, 11), (3750, 41)] {
        let ran =
            sandbox.run(&format!("max w.wl --simulate --set data.storage.bandwidth={megabytes}MB/s --format json"));
        let found = ran.exits((ranks == 0).into()).json();
        assert_eq!([&found["ranks"], &found["stopped_by"]], [&json!(ranks), &json!("storage")]);
        assert_eq!(found["result"]["ranks"].as_u64(), Some(ranks).filter(|ranks| *ranks > 0));
        assert!(found["trials"].as_array().unwrap().len() <= 10, "{}", found["trials"]);
    }
    insta::assert_snapshot!(sandbox.shell("$WLRUN max w.wl --simulate --out r 2>&1").exits(0).stdout);
    let page = sandbox.run("report r --out -").exits(0).stdout;
    assert!(page.contains("on up to 11 ranks") && page.as_bytes() == sandbox.read("r/report.html"));
}

#[test]
fn max_says_when_the_data_or_its_bound_stopped_it() {
    let sandbox = Sandbox::with(TRAINING);
    let answer = |flags: &str| {
        let found = sandbox.json(&format!("max --simulate {flags}"));
        (found["ranks"].as_u64().unwrap(), found["stopped_by"].as_str().unwrap().to_string())
    };
    // Simulated data is free, so few files stop nothing.
    assert_eq!(answer("w.wl --set data.files=500"), (11, "storage".into()));
    assert_eq!(answer("w.wl --up-to 3"), (3, "bound".into()));
    // The rules want 500 files for each rank, and a rank demands 808 MB/s with a floor of 70%.
    let cosmoflow =
        "std/mlperf/v2.0/cosmoflow --set data.storage.bandwidth=6GB/s --set train.epochs=1 --set data.files=3000";
    assert_eq!(answer(cosmoflow), (10, "storage".into()));
    assert!(sandbox.run("max w.wl --simulate --set p.min_au=none").exits(2).stderr.contains("--set p.min_au=90%"));
}

#[test]
fn max_never_answers_above_the_arithmetic() {
    // 350 MB/s feed 3 ranks to 90%, and would feed 4 to 87.5%.
    let sandbox = Sandbox::with(TRAINING);
    for flags in [
        "data.files=40",
        "data.files=130 --set p.order=ready",
        "data.files=400 --set p.workers=32",
        "data.files=90 --set p.batch=1 --set p.compute=10ms --set p.prefetch=64",
        "p.steps=3 --set p.epochs=5",
    ] {
        let found = sandbox.json(&format!("max w.wl --simulate --set data.storage.bandwidth=350MB/s --set {flags}"));
        assert_eq!(found["ranks"], 3, "{flags}");
    }
}

#[test]
fn max_grows_real_data_without_rules_and_confirms_a_miss() {
    let sandbox = Sandbox::with(SMALL);
    let found = sandbox.json("max w.wl --set p.min_au=0.01% --set data.file_size=4KiB --grow --up-to 6");
    assert_eq!([&found["ranks"], &found["stopped_by"]], [&json!(6), &json!("bound")]);

    let slow = "--set p.min_au=90% --set p.preprocess=20ms --set data.file_size=4KiB --format json";
    let none = sandbox.run(&format!("max w.wl {slow}")).exits(1).json();
    let last = none["trials"].as_array().unwrap().last().unwrap();
    assert_eq!([&none["ranks"], &last["ranks"], &last["full"]], [&json!(0), &json!(1), &json!(true)]);
}

#[test]
fn compare_gates_on_latency_and_on_unlike_sides() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; files = 64; file_size = 100 kB; storage.latency = 2 ms }
         phase p { read = data; batch = 1; workers = 8; compute = 10 ms }",
    );
    for command in [
        "simulate w.wl --out fast",
        "simulate w.wl --set data.storage.latency=4ms --out slow",
        "exec w.wl --out cold",
        "exec w.wl --set p.cache=keep --out cached",
    ] {
        sandbox.run(command).exits(0);
    }
    let compare = |sides: &str| sandbox.run(&format!("compare {sides} --max-regression 5% --format json"));
    compare("slow fast").exits(0);
    compare("cold cold").exits(0);
    let slower = compare("fast slow").exits(1).json();
    let regressed = slower["figures"].as_array().unwrap().iter().filter(|figure| figure["regressed"] == true);
    assert_eq!(regressed.map(|figure| &figure["name"]).collect::<Vec<_>>(), ["latency_p50", "latency_p99"]);
    assert_eq!(compare("cold fast").exits(1).json()["mismatch"], "only B is simulated");
    assert_eq!(compare("cached cold").exits(1).json()["mismatch"], "only A was served by a cache");
}

#[test]
fn max_confirms_its_short_runs_with_a_full_one() {
    let found = Sandbox::with(SMALL).json("max w.wl --set p.min_au=0.01%");
    let last = found["trials"].as_array().unwrap().last().unwrap();
    assert_eq!([&found["ranks"], &found["stopped_by"], &last["full"]], [&json!(4), &json!("data"), &json!(true)]);
    assert_eq!(found["trials"][0]["full"], false);
}

#[test]
fn a_sweep_runs_its_grid() {
    let sandbox = Sandbox::with(TRAINING);
    let sweep =
        r#"$WLRUN sweep w.wl --simulate --vary ranks=5,20 --vary 'p.compute=100ms,uniform(150ms, 250ms)' --out s"#;
    insta::assert_snapshot!(sandbox.shell(sweep).exits(0).stdout);
    let table = String::from_utf8(sandbox.read("s/sweep.csv")).unwrap();
    assert!(
        table.starts_with("ranks,p.compute,phase,status,seconds,")
            && table.contains("\n20,\"uniform(150ms, 250ms)\",p,complete,"),
        "{table}"
    );
    assert!(sandbox.shell(sweep).exits(0).stderr.starts_with("4 of 4 points are done already"));
    assert!(sandbox.run("sweep w.wl --simulate --vary ranks=1 --out s").exits(2).stderr.contains("other workloads"));
    assert!(sandbox.run("sweep w.wl --simulate --vary p.workers=1,0").exits(2).stderr.contains("with p.workers=0"));
    assert!(sandbox.run("sweep w.wl --simulate --vary ranks=1,2 --set ranks=3").exits(2).stderr.contains("both set"));
    assert!(!sandbox.path("wl-results").exists());
}

#[test]
fn a_killed_sweep_resumes() {
    let (sandbox, sweep) = (Sandbox::with(SMALL), "sweep w.wl --vary p.compute=1ms,100ms --format json");
    let mut child = sandbox.start(sweep);
    wait_until(|| {
        let mut sweeps = sandbox.path("wl-results").read_dir().into_iter().flatten().flatten();
        sweeps.any(|entry| entry.path().join("point1/report.html").exists())
    });
    wait_for_io(&child);
    child.kill().and_then(|()| child.wait()).unwrap();
    let first =
        |tree: BTreeMap<String, Vec<u8>>| tree.into_iter().find(|(name, _)| name.ends_with("point1/result.json"));
    let (before, ran) = (first(sandbox.tree("wl-results")), sandbox.run(sweep).exits(0));
    assert_eq!(ran.stderr, "1 of 2 points are done already\npoint 2 of 2: p.compute=100ms\n");
    assert_eq!((first(sandbox.tree("wl-results")), &ran.json()["status"]), (before, &json!("complete")));
}

#[test]
fn a_failed_point_has_no_figures_and_stops_no_other() {
    let sandbox = Sandbox::with(SMALL);
    let sweep = sandbox.run("sweep w.wl --vary data.file_size=4KiB,8KiB,4096B --format json").exits(2).json();
    let statuses: Vec<_> = sweep["points"].as_array().unwrap().iter().map(|point| &point["status"]).collect();
    assert_eq!(statuses, ["complete", "failed", "complete"]);
    assert!(sweep["rows"][1]["bytes_per_second"].is_null());
}

#[test]
fn compare_shows_what_differed_and_fails_on_a_regression() {
    let sandbox = Sandbox::with(TRAINING);
    sandbox.run("simulate w.wl --set ranks=20 --out a").exits(1);
    sandbox.run("simulate w.wl --set ranks=20 --set data.storage.bandwidth=800MB/s --out b").exits(1);
    insta::assert_snapshot!(sandbox.run("compare a b --max-regression 5%").exits(1).stdout);
    let comparison = sandbox.json("compare a b/result.json");
    assert_eq!(
        comparison["differences"],
        json!([{ "path": "data.storage.bandwidth", "a": "1 GB/s", "b": "800 MB/s" }])
    );
    assert_near(&comparison["figures"][1]["change"], -0.2, 0.01);
    sandbox.run("compare a b --max-regression 25%").exits(0);
    sandbox.run("compare b a --max-regression 0%").exits(0);
    assert!(sandbox.run("compare . a").exits(2).stderr.contains("differ in `data.storage.bandwidth`"));
    sandbox.run("compare a nothing").exits(2);
}

#[test]
fn compare_gives_the_spread_of_a_series() {
    let sandbox = Sandbox::with(SMALL);
    let series = sandbox.json("exec w.wl --runs 3 --out a");
    let mut rates: Vec<f64> =
        (0..3).map(|nth| series["results"][nth]["phases"][0]["bytes_per_second"].as_f64().unwrap()).collect();
    rates.sort_by(f64::total_cmp);
    let figures = sandbox.json("compare a a/run2")["figures"].take();
    let figure = figures.as_array().unwrap().iter().find(|figure| figure["name"] == "bytes_per_second").unwrap();
    assert_eq!([&figure["a"]["min"], &figure["a"]["max"]], [rates[0], rates[2]]);
    assert_eq!(figure["within_spread"], true);
}

#[test]
fn report_writes_the_page_that_exec_wrote_and_replaces_no_other_file() {
    let sandbox = Sandbox::with(SMALL);
    sandbox.json("exec w.wl --out a");
    assert_eq!(sandbox.run("report a --out -").exits(0).stdout.as_bytes(), sandbox.read("a/report.html"));
    sandbox.run("report a").exits(0);
    sandbox.run("report a --out w.wl").exits(2);
    sandbox.write("a/result.json", r#"{"schema": "wlrun.result/1", "phases": 3}"#);
    assert!(sandbox.run("report a").exits(2).stderr.contains("damaged"));
}

#[test]
fn a_saved_result_loads_without_loss() {
    let sandbox = Sandbox::with(SMALL);
    sandbox.json("exec w.wl --out a");
    // A plan's counts may be above 2^64.
    let key = r#""bytes_per_epoch": "#;
    let text =
        String::from_utf8(sandbox.read("a/result.json")).unwrap().replace(key, &format!("{key}99999999999999999999"));
    let result: wlrun::RunResult = serde_json::from_str(&text).unwrap();
    assert_eq!(serde_json::to_string_pretty(&result).unwrap() + "\n", text);
    sandbox.write("a/result.json", text);
    sandbox.run("report a").exits(0);
}

#[test]
fn a_result_that_lacks_a_count_is_damaged() {
    let sandbox = Sandbox::with(SMALL);
    let mut result = sandbox.json("exec w.wl --out a");
    result["phases"][0].as_object_mut().unwrap().remove("requests");
    sandbox.write("a/result.json", result.to_string());
    for command in ["report a", "compare a a", "lint a"] {
        assert!(sandbox.run(command).exits(2).stderr.contains("damaged"), "{command}");
    }
}

#[test]
fn the_timeline_and_the_trace_hold_every_request() {
    let sandbox = Sandbox::with(SMALL);
    let phase = &sandbox
        .json("exec w.wl --set ranks=2 --set p.request=16KiB --set p.depth=4 --set p.epochs=2 --trace --out r")["phases"]
        [0];
    let numbers = |list: &Value, key: &str| {
        list.as_array().unwrap().iter().map(|item| item.get(key).unwrap_or(item).as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!(
        [numbers(&phase["timeline"]["bytes"], ""), numbers(&phase["latency_histogram"], "requests")],
        [2 << 20, 128]
    );
    let trace: Value = serde_json::from_slice(&sandbox.read("r/trace.json")).unwrap();
    let slices: Vec<&Value> =
        trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X").collect();
    assert_eq!(
        ["read", "open", "compute"].map(|name| slices.iter().filter(|event| event["name"] == name).count()),
        [128, 32, 32]
    );
    let mut ends = BTreeMap::new();
    for slice in slices {
        let [start, duration] = ["ts", "dur"].map(|key| slice[key].as_f64().unwrap());
        let before = ends.insert((slice["pid"].as_u64(), slice["tid"].as_u64()), start + duration);
        assert!(before.is_none_or(|end| end <= start + 1e-6), "{slice} overlaps");
    }
}

#[test]
fn a_trace_is_bounded() {
    let sandbox = Sandbox::with(TRAINING);
    sandbox.json("simulate w.wl --set p.request=4KiB --trace --out r");
    let trace = String::from_utf8(sandbox.read("r/trace.json")).unwrap();
    assert_eq!(trace.matches(r#""ph":"X""#).count(), 200_000);
    assert!(trace.starts_with(r#"{"otherData":{"made_by":"wlrun","cut_short":["p"]}"#));
}

#[test]
#[ignore = "needs namespaces"]
fn a_probe_gives_a_block_that_simulate_takes_and_leaves_nothing() {
    let sandbox = Sandbox::with(SMALL);
    // The probe uses half of the free space that it finds.
    let script =
        "mkdir disk; mount -t tmpfs -o size=80m none disk; touch disk/mine; $WLRUN probe disk > s.wl; ls -A disk";
    assert_eq!(sandbox.shell_with_own_mounts(script).exits(0).stdout, "mine\n");
    sandbox.run("fmt --check s.wl").exits(0);
    assert_eq!(sandbox.json("simulate w.wl --storage s.wl")["phases"][0]["bytes"], 1 << 20);
}
