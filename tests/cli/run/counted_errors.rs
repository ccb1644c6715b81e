//! `on_error = count`, with errors that strace injects into the calls on one file.

use serde_json::{Value, json};

use crate::support::sandbox::{Ran, Sandbox, codes};

const FILES: &str = r##"dataset data { format = raw; files = 200; file_size = 8 KiB; names = "#" }"##;

/// Runs `exec` while each of `calls` fails on the file that has this path in the data.
fn with_bad_file(sandbox: &Sandbox, file: &str, calls: &str) -> Ran {
    let strace = format!("strace -f -o /dev/null -P $PWD/wl-data/{file} -e trace={calls} -e inject={calls}:error=EIO");
    sandbox.shell(&format!("{strace} \"$WLRUN\" exec w.wl --engine threads --format json"))
}

#[test]
#[ignore = "needs strace"]
fn a_failed_read_is_counted_and_passes_no_floor() {
    let phase = "read = data; batch = 2; compute = 5 ms; min_au = 1%; max_p99 = 1 min; cache = keep; on_error = count";
    let sandbox = Sandbox::in_memory(&format!("{FILES}; phase p {{ {phase} }}"));
    sandbox.json("gen w.wl");
    let result = with_bad_file(&sandbox, "w/data/7.bin", "pread64").exits(1).json();
    let phase = &result["phases"][0];
    assert_eq!(
        [&result["status"], &phase["bytes"], &phase["samples"]],
        [&json!("complete"), &json!(199 * 8192), &json!(199)]
    );
    assert_eq!([&phase["errors"]["by_kind"], &phase["errors"]["lost_samples"]], [&json!({ "EIO": 1 }), &json!(1)]);
    assert_eq!(
        [&phase["au_met"], &phase["p99_met"], &phase["inconclusive"]],
        [&Value::Null, &Value::Null, &json!("errors")]
    );
    assert!(codes(&result["warnings"]).contains(&"errors"));
}

#[test]
#[ignore = "needs strace"]
fn a_dataset_with_a_failed_write_or_sync_is_not_complete() {
    for calls in ["pwrite64", "fsync"] {
        let phases =
            "phase p { write = data; request = 4 KiB; on_error = count }; phase r { read = data; decode = verify }";
        let sandbox = Sandbox::in_memory(&format!("{FILES}; {phases}"));
        let result = with_bad_file(&sandbox, "w/data/7.bin", calls).exits(0).json();
        assert_eq!([&result["phases"][0]["bytes"], &result["phases"][1]["bytes"]], [199 * 8192; 2], "{calls}");
        let marker: Value = serde_json::from_slice(&sandbox.read("wl-data/w/data/.wlrun-dataset.json")).unwrap();
        assert_eq!(marker["complete_files"], 0, "{calls}");
    }
}

#[test]
#[ignore = "needs strace"]
fn a_failed_sync_of_a_shared_file_voids_the_writes_that_it_covered() {
    let phase = "phase p { write = data | blocks(4 KiB) | shard; on_error = count }";
    let sandbox =
        Sandbox::in_memory(&format!(r##"dataset data {{ format = raw; file_size = 1 MiB; names = "#" }}; {phase}"##));
    let phase = &with_bad_file(&sandbox, "w/data/0.bin", "fsync").exits(0).json()["phases"][0];
    assert_eq!([&phase["bytes"], &phase["errors"]["count"], &phase["errors"]["lost_samples"]], [0, 1, 256]);
}

#[test]
fn on_error_is_refused_where_a_unit_cannot_be_given_up() {
    let sandbox = Sandbox::with(&format!("{FILES}; phase p {{ read = data; open = at_start; on_error = count }}"));
    assert_eq!(codes(&sandbox.run("plan w.wl --format json").exits(2).json()["errors"]), ["inapplicable"]);
}
