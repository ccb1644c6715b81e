//! What a step costs on an accelerator's links.

use crate::sandbox::{Sandbox, assert_close, codes};

/// A batch is 40 kB. All of an epoch is prefetched during its first step, so that storage never holds one up.
const STEPS: &str = "ranks = 4
    accelerator.link = 4 MB/s; accelerator.interconnect = 3 GB/s
    dataset data { format = raw; files = 48; file_size = 20 kB }
    phase p { read = data | shard; batch = 2; compute = 30 ms; prefetch = 6; cache = keep }";

#[test]
fn an_all_reduce_lengthens_each_step_as_a_ring_would() {
    // Each of 4 ranks sends 2 x 3/4 of 40 MB at 3 GB/s: 20 ms.
    let result = Sandbox::with(STEPS).json("exec w.wl --set p.all_reduce=40MB");
    let planned = &result["plan"]["phases"][0];
    assert_close(&planned["all_reduce_seconds"], 0.02);
    assert_close(&planned["demand_bytes_per_second"], 4.0 * 40_000.0 / 0.05);
    assert_close(&result["phases"][0]["ranks"][0]["compute_seconds"], 5.0 * 0.05);
}

#[test]
fn a_copy_hides_behind_the_step_before_unless_it_is_longer() {
    let sandbox = Sandbox::with(STEPS);
    for (shared_by, copy) in [(1, 0.01), (4, 0.04), (8, 0.04)] {
        let result =
            sandbox.json(&format!("exec w.wl --set p.deliver=emulated --set accelerator.link_shared_by={shared_by}"));
        assert_close(&result["plan"]["phases"][0]["delivery_seconds"], copy);
        let rank = &result["phases"][0]["ranks"][0];
        let waited = rank["delivery_wait_seconds"].as_f64().unwrap();
        assert!(
            if shared_by == 1 { waited < 0.021 } else { waited > 0.0 && rank["au"].as_f64() < Some(0.751) },
            "{rank}"
        );
    }
}

#[test]
fn both_need_their_figures() {
    let sandbox = Sandbox::with(&STEPS.replace("accelerator.link = 4 MB/s; accelerator.interconnect = 3 GB/s", ""));
    for set in ["p.deliver=emulated", "p.all_reduce=1GB"] {
        assert_eq!(
            codes(&sandbox.run(&format!("plan w.wl --set {set} --format json")).exits(2).json()["errors"]),
            ["missing_field"]
        );
    }
}
