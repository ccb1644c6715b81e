//! What a step costs on an accelerator's links.

use crate::support::sandbox::{LATENCY, Sandbox, assert_close, codes};

/// A batch is 40 kB. All of an epoch is prefetched during its first step, so that storage never holds one up.
const STEPS: &str = "ranks = 4
    accelerator.link = 4 MB/s; accelerator.interconnect = 3 GB/s
    dataset data { format = raw; files = 48; file_size = 20 kB }
    phase p { read = data | shard; batch = 2; compute = 30 ms; prefetch = 6; cache = keep }";

/// The seconds until a rank has read its first batch, which is two files.
const FIRST_BATCH: f64 = 2.0 * LATENCY;

#[test]
fn an_all_reduce_lengthens_each_step_as_a_ring_would() {
    // Each of 4 ranks sends 2 x 3/4 of 40 MB at 3 GB/s: 20 ms.
    let result = Sandbox::with(STEPS).simulate("w.wl --set p.all_reduce=40MB");
    let planned = &result["plan"]["phases"][0];
    assert_close(&planned["all_reduce_seconds"], 0.02);
    assert_close(&planned["demand_bytes_per_second"], 4.0 * 40_000.0 / 0.05);
    assert_close(&result["phases"][0]["ranks"][0]["compute_seconds"], 5.0 * 0.05);
    assert_close(&result["phases"][0]["seconds"], FIRST_BATCH + 6.0 * 0.05);
}

#[test]
fn a_copy_hides_behind_the_step_before_unless_it_is_longer() {
    let sandbox = Sandbox::with(STEPS);
    let compute = 0.03;
    for (shared_by, copy) in [(1, 0.01), (4, 0.04), (8, 0.04)] {
        let result =
            sandbox.simulate(&format!("w.wl --set p.deliver=emulated --set accelerator.link_shared_by={shared_by}"));
        assert_close(&result["plan"]["phases"][0]["delivery_seconds"], copy);

        // Nothing hides the first of the 6 copies. Each of the other 5 overlaps the step before it.
        let step = f64::max(compute, copy);
        let phase = &result["phases"][0];
        assert_close(&phase["seconds"], FIRST_BATCH + copy + 5.0 * step + compute);
        for rank in (0..4).map(|index| &phase["ranks"][index]) {
            assert_close(&rank["first_wait_seconds"], FIRST_BATCH + copy);
            assert_close(&rank["delivery_wait_seconds"], 5.0 * (step - compute));
            assert_close(&rank["au"], compute / step);
        }
    }
}

#[test]
fn a_handover_delays_each_step_and_is_blamed_only_if_it_rules_out_the_floor() {
    let sandbox = Sandbox::with(&STEPS.replace("files = 48", "files = 4800"));
    let result = sandbox.simulate("w.wl --set p.handover=10ms --set p.min_au=70%");
    let phase = &result["phases"][0];
    assert_close(&phase["au"], 0.03 / 0.04);
    assert_close(&phase["seconds"], FIRST_BATCH + 600.0 * 0.04);
    assert_close(&phase["ranks"][0]["delivery_wait_seconds"], 599.0 * 0.01);
    assert_eq!(phase["au_met"], true);
    let missed =
        sandbox.run("simulate w.wl --storage latency.wl --format json --set p.handover=10ms --set p.min_au=90%");
    assert_eq!(missed.exits(1).json()["diagnosis"]["message"], "`p` was limited by the `handover` of its batches.");
}

#[test]
fn a_real_run_takes_every_step_with_a_copy_and_an_all_reduce() {
    let result = Sandbox::with(STEPS).json("exec w.wl --set p.deliver=emulated --set p.all_reduce=40MB");
    let phase = &result["phases"][0];
    assert_eq!([&phase["steps"], &phase["samples"], &phase["bytes"]], [6, 48, 48 * 20_000]);
    // This figure is the sum of the declared step times. It is not measured.
    assert_close(&phase["ranks"][0]["compute_seconds"], 5.0 * 0.05);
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
