//! Rule books, and the findings of `lint`.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::sandbox::{Sandbox, assert_close, codes};

const DLRM: &str = "std/examples/dlrm";

#[test]
fn the_reference_and_its_allowed_changes_are_closed() {
    let allowed = "--set ranks=4 --set accelerator=a100 --set train.workers=2 --set train.batch=8192";
    for changes in ["", allowed] {
        let lint = Sandbox::new().json(&format!("lint {DLRM} --workload dlrm --division open {changes}"));
        assert_eq!((lint["verdict"].as_str(), codes(&lint["findings"])), (Some("closed"), vec!["tiny_files"]));
    }
}

#[test]
fn parquet_is_open_because_of_one_line() {
    let sandbox = Sandbox::new();
    let lint = sandbox.json(&format!("lint {DLRM}"));
    let source = include_str!("../../../workloads/examples/dlrm.wl");
    let line = source.lines().position(|line| line.contains("data.format = parquet")).unwrap() + 1;
    assert_eq!(
        (lint["verdict"].as_str(), codes(&lint["findings"])),
        (Some("open"), vec!["tiny_files", "outside_division"])
    );
    assert_eq!(lint["findings"][1]["line"], line);
    assert_snapshot!(sandbox.run(&format!("exec {DLRM} --division closed")).exits(1).stderr);
    assert!(sandbox.tree("").is_empty(), "a missed division runs nothing");
}

#[test]
fn another_batch_size_is_invalid() {
    let ran = Sandbox::new().run(&format!("lint {DLRM} --workload dlrm --set train.batch=4096")).exits(1);
    assert_snapshot!(ran.stderr + &ran.stdout);
}

#[test]
fn an_edited_copy_is_judged_by_the_reference_of_its_name() {
    let sandbox = Sandbox::new();
    let source = include_str!("../../../workloads/examples/dlrm.wl");
    for (edit, verdict) in [(("workers = 8", "workers = 16"), "closed"), (("5 ms", "6 ms"), "invalid")] {
        sandbox.write("mine.wl", source.replace(edit.0, edit.1));
        let lint = sandbox.run(&format!("lint mine.wl --workload dlrm --rules {DLRM} --format json")).json();
        assert_eq!(lint["verdict"], verdict);
    }
}

/// `w.wl`, a quick workload under these rules.
fn lab(rules: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let workload = "workload w {
  rules = lab
  dataset data { format = raw; files = 8; file_size = 10 kB }
  phase train { read = data | shard; batch = 1; compute = 1 ms }
}
rules lab {
  references = [w]
  division closed { may_change = [ranks, cluster, dataset.files, phase.workers] }
  division open { may_change = [phase.batch] }";
    sandbox.write("w.wl", format!("{workload}\n{rules}\n}}\n"));
    sandbox
}

#[test]
fn a_failed_rule_lowers_the_verdict_to_its_otherwise() {
    for (otherwise, verdict, status) in [("warning", "closed", 0), ("open", "open", 0), ("invalid", "invalid", 1)] {
        let sandbox = lab(&format!("rule few {{ require = ranks <= 2; otherwise = {otherwise} }}"));
        let lint = sandbox.run("lint w.wl --set ranks=4 --format json").exits(status).json();
        assert_eq!((lint["verdict"].as_str(), codes(&lint["findings"])), (Some(verdict), vec!["few"]));
        assert!(codes(&sandbox.json("lint w.wl --set ranks=2")["findings"]).is_empty());
    }
}

#[test]
fn the_smallest_value_is_suggested() {
    let sandbox = lab(
        "rule outgrows for dataset { require = dataset.bytes >= 5 * cluster.hosts * cluster.memory; suggest = dataset.files }
         rule enough_steps for phase { require = plan.steps_per_epoch >= 100; suggest = dataset.files }",
    );
    let lint = "lint w.wl --set ranks=3 --set cluster.hosts=3 --set cluster.memory=1MiB";
    let findings = &sandbox.run(&format!("{lint} --format json")).exits(1).json()["findings"];
    let suggested = |code: &str| {
        findings.as_array().unwrap().iter().find(|finding| finding["code"] == code).unwrap()["suggest"].clone()
    };
    assert_eq!(suggested("outgrows"), json!({"path": "data.files", "value": (15_u64 << 20).div_ceil(10_000)}));
    assert_eq!(suggested("enough_steps"), json!({"path": "data.files", "value": 300}));
    let ran = sandbox.run(lint);
    assert_snapshot!(ran.stderr + &ran.stdout);
}

#[test]
fn a_rule_is_pending_until_its_inputs_are_known() {
    let sandbox = lab(
        "rule idle for phase { require = result.au < 0% }\nrule thrice for series { require = count(series) == 3 }",
    );
    let lint = sandbox.json("lint w.wl");
    assert_eq!((lint["verdict"].as_str(), codes(&lint["findings"])), (Some("closed"), vec!["idle", "thrice"]));
    assert!(lint["findings"].as_array().unwrap().iter().all(|finding| finding["severity"] == "pending"));

    let result = sandbox.json("exec w.wl");
    assert_eq!([&result["findings"][0]["severity"], &result["findings"][1]["severity"]], ["error", "pending"]);
    assert_eq!(result["verdict"], "invalid");
    sandbox.run("exec w.wl --division open").exits(1);
}

#[test]
fn a_series_gets_the_score_of_its_rules() {
    let sandbox = lab("rule thrice for series { require = count(series) == 3 }
         score = record(samples_per_second: mean(skip(series, 1).samples_per_second), runs: count(series) - 1)");
    let series = sandbox.json("exec w.wl --runs 3 --out out");
    let rate = |run: &str| {
        let result: Value = serde_json::from_slice(&sandbox.read(&format!("out/{run}/result.json"))).unwrap();
        result["phases"][0]["samples_per_second"].as_f64().unwrap()
    };
    for judged in [series, sandbox.json("lint out")] {
        assert_eq!((&judged["verdict"], &judged["score"]["runs"]), (&json!("closed"), &json!(2)));
        assert_close(&judged["score"]["samples_per_second"], (rate("run2") + rate("run3")) / 2.0);
    }
    assert_eq!(sandbox.json("exec w.wl --runs 2")["verdict"], "invalid");
    // Two series in one folder would be read back as one.
    sandbox.run("exec w.wl --runs 2 --out out").exits(2);
}

#[test]
fn sarif_has_each_finding_with_its_rule_and_place() {
    let sandbox = lab("rule few { require = ranks < 1; cites = \"7\" }\nrule later { require = result.au > 0% }");
    let mut sarif = sandbox.run("lint w.wl --set train.workers=2 --format sarif").exits(1).json();
    sarif["runs"][0]["tool"]["driver"]["version"].take();
    assert_snapshot!(serde_json::to_string_pretty(&sarif).unwrap());
}

#[test]
fn explain_knows_codes_warnings_and_bundled_rules() {
    let explain = |code: &str, status| {
        let ran = Sandbox::new().run(&format!("explain {code}")).exits(status);
        format!("$ wlrun explain {code}\n{}{}", ran.stdout, ran.stderr)
    };
    let known = ["wlrun::zero_steps", "cached", "dataset_size", "au_floor"].map(|code| explain(code, 0));
    assert_snapshot!(known.concat() + &explain("zero_step", 2));
}
