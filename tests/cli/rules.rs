use insta::assert_snapshot;

use crate::sandbox::{Sandbox, codes};

const DLRM: &str = "std/examples/dlrm";

#[test]
fn the_reference_and_its_allowed_changes_are_closed() {
    let allowed = "--set ranks=4 --set accelerator=a100 --set train.workers=2 --set train.batch=8192";
    for changes in ["", allowed] {
        let lint = Sandbox::new().json(&format!("lint {DLRM} --workload dlrm --division open {changes}"));
        assert_eq!((lint["verdict"].as_str(), codes(&lint["findings"])), (Some("closed"), vec![]));
    }
}

#[test]
fn parquet_is_open_because_of_one_line() {
    let sandbox = Sandbox::new();
    let lint = sandbox.json(&format!("lint {DLRM}"));
    let source = include_str!("../../workloads/examples/dlrm.wl");
    let line = source.lines().position(|line| line.contains("data.format = parquet")).unwrap() + 1;
    assert_eq!((lint["verdict"].as_str(), codes(&lint["findings"])), (Some("open"), vec!["outside_division"]));
    assert_eq!(lint["findings"][0]["line"], line);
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
    let source = include_str!("../../workloads/examples/dlrm.wl");
    for (edit, verdict) in [(("workers = 8", "workers = 16"), "closed"), (("5 ms", "6 ms"), "invalid")] {
        sandbox.write("mine.wl", source.replace(edit.0, edit.1));
        let lint = sandbox.run(&format!("lint mine.wl --workload dlrm --rules {DLRM} --format json")).json();
        assert_eq!(lint["verdict"], verdict);
    }
}
