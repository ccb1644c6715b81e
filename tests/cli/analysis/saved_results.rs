//! What a run saves: `result.json`, the HTML report and `trace.json`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{SMALL, TRAINING};
use crate::support::sandbox::Sandbox;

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
