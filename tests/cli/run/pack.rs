//! The stage `pack`, which cuts Megatron's windows from documents.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::sandbox::Sandbox;

/// The path, the offset and the length of each request of a workload's only rank.
fn requests(sandbox: &Sandbox) -> Vec<(String, u64, u64)> {
    let request = |op: &Value| {
        (op["path"].as_str().unwrap().to_owned(), op["offset"].as_u64().unwrap(), op["length"].as_u64().unwrap())
    };
    sandbox.run("plan w.wl --ops").exits(0).lines().iter().map(request).collect()
}

#[test]
fn windows_are_the_shuffled_documents_cut_byte_by_byte() {
    for (format, size) in [("indexed_binary", "uniform(1 B, 90 B)"), ("raw", "70 B"), ("tfrecord", "160 B")] {
        let with = |stages: &str| {
            Sandbox::with(&format!(
                "dataset data {{ format = {format}; files = 3; samples_per_file = 40; sample_size = {size} }}
                phase train {{ read = data | samples | shuffle {stages} }}"
            ))
        };
        let documents = requests(&with(""));
        // A TFRecord record is longer than its payload.
        let framing = if format == "tfrecord" { documents[0].2 - 160 } else { 0 };
        let bytes = documents.iter().enumerate().flat_map(|(document, (path, offset, len))| {
            (*offset..offset + len - framing).map(move |at| (document, path, at))
        });
        let bytes: Vec<_> = bytes.collect();
        let fragments = bytes.chunks_exact(101).flat_map(|window| window.chunk_by(|a, b| a.0 == b.0));
        let expected: Vec<_> = fragments.map(|run| (run[0].1.clone(), run[0].2, run.len() as u64)).collect();
        assert_eq!(requests(&with("| pack(101 B)")), expected, "{format}");

        let sandbox = with("| pack(101 B) | shuffle | group(7)");
        let count = |requests: Vec<(String, u64, u64)>| {
            let mut counts = BTreeMap::new();
            requests.into_iter().for_each(|request| *counts.entry(request).or_insert(0) += 1);
            counts
        };
        assert_eq!(count(requests(&sandbox)), count(expected.clone()));
        let plan = sandbox.json("plan w.wl");
        assert_eq!(plan["phases"][0]["requests_per_epoch"], expected.len());
        assert_eq!(plan["phases"][0]["requests_are_exact"], true);
        for command in ["exec w.wl", "exec w.wl --set train.io=mmap", "simulate w.wl --set data.storage.iops=1000"] {
            let phase = &sandbox.json(command)["phases"][0];
            assert_eq!(phase["samples"], bytes.len() / 101, "{command}");
            assert_eq!(phase["bytes"], bytes.len() / 101 * 101, "{command}");
            assert_eq!(phase["requests"], expected.len(), "{command}");
        }
    }
}

#[test]
fn a_window_is_one_sample_of_a_batch() {
    let sandbox = Sandbox::with(
        "ranks = 2
        dataset data { format = indexed_binary; files = 2; samples_per_file = 50; sample_size = 1000 B }
        phase train {
          read = data | samples | shuffle | pack(2500 B) | shuffle | shard | group(batch)
          batch = 4; workers = 2; depth = 2; request = 512 B; order = strict; epochs = 2
        }",
    );
    // 100,000 bytes make 40 windows, and so 5 steps of 4 on each of 2 ranks.
    assert_eq!(sandbox.json("plan w.wl")["phases"][0]["steps_per_epoch"], 5);
    let phase = &sandbox.json("exec w.wl")["phases"][0];
    assert_eq!(phase["samples"], 80);
    assert_eq!(phase["bytes"], 200_000);
}

#[test]
fn pack_is_refused_by_name_where_it_does_not_apply() {
    let plain = "format = indexed_binary; sample_size = 1 kB";
    for (dataset, phase, reason) in [
        (plain, "read = data | pack(4 kB)", "its units must be single samples"),
        (plain, "read = data | samples | group(2) | pack(4 kB)", "its units must be single samples"),
        (plain, "read = data | samples | pack(4 kB) | pack(8 kB)", "does not combine with `pack(4 kB)`"),
        (plain, "read = data | samples | pack(4 kB) | blocks(1 kB)", "does not combine with `blocks(1 kB)`"),
        (plain, "read = data | samples | pack(4 kB) | coalesce(gap: 1 kB)", "does not combine with `coalesce"),
        (plain, "read = data | samples | pack(4 kB); decode = verify", "a window cannot be decoded"),
        (plain, "read = data | samples | pack(100 MB)", "more than 4,096 samples"),
        ("format = raw; sample_size = 1 kB", "write = data | samples | pack(4 kB)", "only reads take windows"),
        (
            "format = tfrecord; sample_size = 1 kB; compression = gzip",
            "read = data | samples | pack(4 kB)",
            "compressed",
        ),
    ] {
        let sandbox =
            Sandbox::with(&format!("dataset data {{ {dataset}; samples_per_file = 100 }}\nphase train {{ {phase} }}"));
        let error = sandbox.run("plan w.wl").exits(2).stderr.clone();
        assert!(error.contains("`pack(") && error.contains(reason), "{error}");
    }
}
