//! What `plan` and `simulate` make of the kernel's read-around under `io = mmap`.

use crate::support::sandbox::Sandbox;
use crate::support::simulation::assert_near;

const WINDOW: f64 = 131_072.0;

/// nanoGPT's pattern, with one aligned page to a sample.
fn random_pages(pages: u64, open: &str) -> Sandbox {
    Sandbox::with(&format!(
        "dataset data {{
          format = raw; samples_per_file = {pages}; sample_size = 4 KiB
          storage = disk; storage disk {{ read_ahead = 128 KiB; latency = 1 ms }}
        }}
        phase train {{
          read = data | samples | shuffle | shard | group(batch)
          batch = 10; steps = 50; prefetch = 0; compute = 10 ms; io = mmap; open = {open}; min_au = 1%
        }}"
    ))
}

#[test]
fn each_random_page_of_a_large_file_fetches_a_window() {
    let sandbox = random_pages(100_000_000, "per_unit");
    let plan = sandbox.json("plan w.wl");
    assert_near(&plan["phases"][0]["fetches"]["bytes_per_epoch"], 500.0 * WINDOW, 0.005);
    assert_near(&plan["phases"][0]["fetches"]["requests_per_epoch"], 500.0, 0.005);
    // 10 windows in 10 ms.
    assert!(sandbox.run("plan w.wl").exits(0).stdout.contains("131 MB/s"));

    // At 131 MB/s a window takes 1 ms on top of the latency, so each step waits 20 ms and computes for 10 ms.
    let phase = &sandbox.json("simulate w.wl --set data.storage.bandwidth=131.072MB/s")["phases"][0];
    assert_near(&phase["device_bytes"], 500.0 * WINDOW, 0.005);
    assert_near(&phase["au"], 1.0 / 3.0, 0.02);
    assert_eq!(phase["au_met"], true);
}

#[test]
fn a_read_past_the_mark_also_fetches_the_windows_after_it() {
    // A read of 25 pages fetches 32 pages around its first. It then passes the marks at its pages 8 and 16.
    let sandbox = random_pages(100_000_000, "at_start");
    let flags = "w.wl --set data.sample_size=100KiB";
    let expected = 500.0 * 3.0 * WINDOW;
    assert_near(&sandbox.json(&format!("plan {flags}"))["phases"][0]["fetches"]["bytes_per_epoch"], expected, 0.005);
    assert_near(&sandbox.json(&format!("simulate {flags}"))["phases"][0]["device_bytes"], expected, 0.005);
}

#[test]
fn a_small_file_is_fetched_once_and_cannot_pass() {
    let sandbox = random_pages(512, "per_unit");
    assert_eq!(sandbox.json("plan w.wl")["phases"][0]["fetches"]["bytes_per_epoch"], 512 * 4096);
    assert_eq!(sandbox.run("simulate w.wl --format json").exits(1).json()["phases"][0]["inconclusive"], "cached");
}

#[test]
fn a_simulated_search_outgrows_a_small_file_and_counts_the_windows() {
    // Each rank demands 131 MB/s, so 500 MB/s give 4 ranks an AU of 95%, and 5 ranks 76%.
    let sets = "--set data.storage.bandwidth=500MB/s --set data.storage.latency=1us --set train.prefetch=2";
    let search = random_pages(100_000, "per_unit").json(&format!("max w.wl --simulate --set train.min_au=88% {sets}"));
    assert_eq!(search["ranks"], 4);
}

#[test]
fn a_file_in_order_is_fetched_once_in_windows() {
    // The larger dataset is too long to replay, so its figures are extrapolated.
    for files in [2, 2000] {
        let sandbox = Sandbox::with(&format!(
            "dataset data {{ format = raw; files = {files}; file_size = 64 MiB; storage = disk; storage disk {{ read_ahead = 128 KiB }} }}
            phase scan {{ read = data; io = mmap }}"
        ));
        let fetches = &sandbox.json("plan w.wl")["phases"][0]["fetches"];
        let bytes = f64::from(files) * f64::from(64 << 20);
        assert_near(&fetches["bytes_per_epoch"], bytes, 0.001);
        assert_near(&fetches["requests_per_epoch"], bytes / WINDOW, 0.001);
    }
}
