//! `wlrun sweep`.

use std::collections::BTreeMap;

use serde_json::json;

use super::{SMALL, TRAINING};
use crate::support::sandbox::{Sandbox, wait_for_io, wait_until};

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
    assert!(sandbox.run("sweep w.wl --simulate --vary p.depth=1,0").exits(2).stderr.contains("with p.depth=0"));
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
fn a_real_sweep_refuses_a_field_that_only_a_simulation_reads() {
    let sandbox = Sandbox::with("dataset data { format = raw; file_size = 1 kB }; phase p { read = data }");
    let ran = sandbox.run("sweep w.wl --vary data.storage.bandwidth=1MB/s,1GB/s").exits(2);
    assert!(ran.stderr.contains("add `--simulate`") && !sandbox.path("wl-data").exists());
}
