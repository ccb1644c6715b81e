//! Mixed block sizes, `repeat`, `interleave` and `stream_seed`.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::sandbox::Sandbox;

fn column(ops: &[Value], key: &str) -> Vec<u64> {
    ops.iter().map(|op| op[key].as_u64().unwrap()).collect()
}

fn ops(body: &str) -> Vec<Value> {
    Sandbox::with(body).run("plan w.wl --ops").exits(0).lines()
}

#[test]
fn mixed_blocks_cover_each_file_once_and_keep_their_weights() {
    for (sizes, expected) in [
        ("[4 KiB, 64 KiB], weights: [9, 1]", vec![(4096, 0.9), (65_536, 0.1)]),
        ("uniform(4 KiB, 16 KiB)", vec![(4096, 0.25), (8192, 0.25), (12_288, 0.25), (16_384, 0.25)]),
    ] {
        let sandbox = Sandbox::with(&format!(
            "dataset data {{ format = raw; file_size = 2 MiB }}
            phase put {{ write = data | blocks({sizes}) }}
            phase get {{ read = data | blocks({sizes}) | shuffle; decode = verify }}"
        ));
        let ops = sandbox.run("plan w.wl --ops").exits(0).lines();
        let writes = &ops[..ops.len() / 2];
        let lengths = column(writes, "length");
        let mut end = 0;
        for (offset, length) in column(writes, "offset").into_iter().zip(&lengths) {
            assert_eq!(offset, end);
            end += length;
        }
        assert_eq!(end, 2 << 20);
        for (size, share) in expected {
            let count = lengths.iter().filter(|length| **length == size).count();
            assert!((count as f64 - share * lengths.len() as f64).abs() <= 2.0, "{sizes}: {count} of {size}");
        }
        for result in [sandbox.json("exec w.wl"), sandbox.json("simulate w.wl --set data.storage.iops=1000")] {
            assert_eq!(result["phases"][1]["requests"], lengths.len());
            assert_eq!(result["phases"][1]["bytes"], 2 << 20);
        }
    }
}

#[test]
fn interleave_takes_its_parts_in_turn_and_repeat_starts_again() {
    let ops = ops("dataset data { format = raw; file_size = 7 B }
        phase get { read = data | blocks(1 B) | interleave(3) | repeat(2) | take(10) }");
    assert_eq!(column(&ops, "offset"), [0, 3, 5, 1, 4, 6, 2, 0, 3, 5]);
}

#[test]
fn only_phases_with_the_same_stream_seed_have_the_same_order() {
    let ops = ops("dataset data { format = raw; file_size = 64 B }
        phase first { read = data | blocks(1 B) | shuffle }
        phase second extends first { stream_seed = 1 }
        phase third extends first { stream_seed = 1 }");
    let offsets = column(&ops, "offset");
    let orders: Vec<_> = offsets.chunks(64).collect();
    assert!(orders[0] != orders[1] && orders[1] == orders[2]);
    assert_eq!(BTreeSet::from_iter(orders[1]).len(), 64);
}

#[test]
fn sizes_that_cannot_be_mixed_are_errors() {
    for (sizes, named) in [
        ("[4 KiB, 8 KiB], weights: [1]", "one weight for each of the 2 sizes"),
        ("[4 KiB, 8 KiB], weights: [100_000, 100_000]", "add up to at most"),
        ("[]", "at least one value"),
        ("[4 KiB, 0 B]", "at least 1 B"),
        ("uniform(4 KiB, 10 KiB)", "whole times its start"),
        ("uniform(1 B, 1 GiB)", "whole times its start"),
        ("normal(4 KiB, stdev: 1 KiB)", "`uniform`"),
        ("4 KiB, weights: [1]", "cannot take this argument"),
    ] {
        let sandbox = Sandbox::with(&format!(
            "dataset data {{ format = raw; file_size = 1 MiB }}; phase get {{ read = data | blocks({sizes}) }}"
        ));
        let answer = sandbox.run("plan w.wl --format json").exits(2).json();
        assert!(answer["errors"][0]["message"].as_str().unwrap().contains(named), "{sizes}: {answer}");
    }
}
