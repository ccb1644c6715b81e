//! `--data` is never ignored, and a result names the storage that it measured.

use crate::support::sandbox::{Sandbox, codes};

const READ: &str = "dataset data { format = raw; files = 2; file_size = 4 KiB }; phase p { read = data }";

#[test]
fn a_location_that_would_be_ignored_is_refused_by_every_command() {
    let sandbox = Sandbox::with(READ);
    let url = "--set data.storage.url=\"named\"";
    for command in [
        "exec",
        "gen",
        "clean",
        "sweep --vary p.workers=1,2",
        "max --set p.batch=1 --set p.compute=1ms --set p.min_au=1%",
    ] {
        let ran = sandbox.run(&format!("{command} w.wl {url} --data other")).exits(2);
        assert!(ran.stderr.contains("`--data` would be ignored"), "{command}: {}", ran.stderr);
    }
    assert!(!sandbox.path("named").exists() && !sandbox.path("other").exists());

    let result = sandbox.json(&format!("exec w.wl {url}"));
    assert!(result["data"].as_str().unwrap().ends_with("/named"), "{}", result["data"]);
    assert_eq!(result["locations"][0], result["data"]);
}

#[test]
fn a_location_whose_parent_is_missing_is_refused() {
    let sandbox = Sandbox::with(READ);
    for command in ["exec w.wl --data", "gen w.wl --data", "probe"] {
        let result = sandbox.run(&format!("{command} mnt/lustre/bench --format json")).exits(2).json();
        assert_eq!(codes(&result["errors"]), ["bad_path"], "{command}");
    }
    assert!(!sandbox.path("mnt").exists());
}
