//! `wlrun simulate`. Every expected value is calculated from the storage's declared limits.

use crate::support::sandbox::{Sandbox, codes};
use crate::support::simulation::{assert_near, simulated};

const FILES: &str = "dataset data { format = raw; files = 4000; file_size = 1 MB }";

#[test]
fn each_limit_gives_its_own_rate() {
    for (storage, workload, phase, rate) in [
        ("bandwidth = 1 GB/s", "ranks = 4", "read = data | shard", 1e9),
        ("bandwidth = 1 GB/s; latency = 9 ms", "", "read = data", 1e8),
        ("latency = 10 ms", "ranks = 2", "read = data | shard; workers = 4", 8e8),
        ("latency = 10 ms; open_latency = 30 ms", "", "read = data", 2.5e7),
        ("latency = 10 ms", "", "read = data; request = 100 kB; depth = 5", 5e7),
        ("iops = 150", "", "read = data; workers = 8; request = 500 kB", 7.5e7),
        ("bandwidth = 100 MB/s; devices = 4", "ranks = 8", "read = data | shard; workers = 32", 4e8),
        ("bandwidth = 1 GB/s; write_bandwidth = 300 MB/s", "", "write = data; workers = 4", 3e8),
        ("bandwidth = 1 GB/s", "ranks = 6; cluster.hosts = 3; cluster.network = 100 MB/s", "read = data | shard", 3e8),
        (
            "bandwidth = 1 GB/s; scope = host",
            "ranks = 6; cluster.hosts = 3; cluster.network = 1 MB/s",
            "read = data | shard",
            3e9,
        ),
        ("bandwidth = 1 GB/s", "", "read = data; rate = 20 MB/s", 2e7),
    ] {
        let result = simulated(storage, &format!("{workload}\n{FILES}\nphase p {{ {phase} }}"));
        assert_eq!((&result["simulated"], &result["phases"][0]["bytes"]), (&true.into(), &4_000_000_000u64.into()));
        assert_near(
            &result["phases"][0]["bytes_per_second"],
            rate,
            if storage.contains("devices") { 0.06 } else { 0.003 },
        );
        assert_eq!(codes(&result["warnings"]), ["simulated"]);
    }
}

#[test]
fn ten_thousand_accelerators_are_sampled_and_say_so() {
    // The ranks demand 10,000 × 10 MB every 100 ms, which is 1 TB/s.
    let result = simulated(
        "bandwidth = 600 GB/s; latency = 1 ms",
        "ranks = 10_000; dataset data { format = raw; files = 1e10; file_size = 1 MB }
         model m { size = 6 TB; zero = 3 }
         phase p {
           read = data | shuffle | shard; batch = 10; workers = 4; compute = 100 ms; epochs = 3
           phase checkpoint { save = m; every = 10_000 steps }
         }",
    );
    let [train, save] = [0, 1].map(|nth| &result["phases"][nth]);
    assert_near(&train["au"], 0.6, 0.005);
    assert_near(&train["seconds"], 3e16 / 600e9, 0.005);
    assert_near(&train["bytes"], 3e16, 0.001);
    assert_near(&train["stall_seconds"], 30.0 * 10.0, 0.02);
    assert_eq!([&train["steps"], &save["epochs_run"], &train["sampled"]["ranks"]], [300_000, 30, 64]);
    assert_eq!(train["ranks"].as_array().unwrap().len(), 10_000);
    assert!(codes(&result["warnings"]).contains(&"sampled"));
}

#[test]
fn a_duration_ends_a_sampled_phase_on_time() {
    for phase in ["read = data | blocks(4 KiB) | draw(1e15)", "read = data; request = 4 KiB; epochs = unlimited"] {
        let body = format!(
            "dataset data {{ format = raw; file_size = 400 MiB }}; phase p {{ {phase}; workers = 8; duration = 10 h }}"
        );
        let phase = &simulated("iops = 1e5", &body)["phases"][0];
        assert_near(&phase["seconds"], 36_000.0, 0.001);
        assert_near(&phase["requests"], 3.6e9, 0.001);
        assert_eq!(phase["status"], "capped");
    }
}

#[test]
fn jobs_and_background_saves_share_the_storage() {
    let sandbox = Sandbox::new();
    let job = |name| format!("workload {name} {{ {FILES}; data.storage = s; phase p {{ read = data; workers = 4 }} }}");
    sandbox.write(
        "w.wl",
        format!("storage s {{ bandwidth = 1 GB/s }}\n{}\n{}\nworkload both {{ jobs = [a, b] }}", job("a"), job("b")),
    );
    let result = sandbox.json("simulate w.wl");
    assert_near(&result["jobs"][0]["bytes_per_second"], 5e8, 0.005);
    assert_near(&result["together"]["bytes_per_second"], 1e9, 0.005);

    // Each save takes 10 s alone, and one is due every 2 s.
    let body = format!("{FILES}; model m {{ size = 10 GB }}
        phase p {{ read = data; batch = 1; steps = 100; compute = 100 ms; phase c {{ save = m; every = 20 steps; background = true; staging = instant }} }}");
    let phases = &simulated("bandwidth = 1 GB/s", &body)["phases"];
    assert_eq!(phases[1]["epochs_run"], 5);
    assert_near(&phases[0]["stall_seconds"], 4.0 * 8.0, 0.02);
}

#[test]
fn a_cache_tier_serves_the_second_epoch() {
    let body = |capacity| {
        format!(
            "{FILES}; storage slow {{ bandwidth = 100 MB/s }}
        storage fast {{ bandwidth = 1 GB/s; capacity = {capacity}; backing = slow }}; data.storage = fast
        phase p {{ read = data; workers = 4; epochs = 2 }}"
        )
    };
    let epochs = |capacity| simulated("", &body(capacity))["phases"][0]["epochs"].take();
    let (fits, thrashes) = (epochs("5 GB"), epochs("2 GB"));
    assert_near(&fits[0]["seconds"], 40.0, 0.01);
    assert_near(&fits[1]["seconds"], 4.0, 0.01);
    assert_eq!([&fits[1]["hit_ratio"], &thrashes[1]["hit_ratio"]], [1.0, 0.0]);
}

#[test]
fn it_issues_the_requests_of_a_real_run() {
    let table =
        "format = parquet; samples_per_file = 4096; samples_per_chunk = 1024; column a { type = int64; count = 40 }";
    for (dataset, phase) in [
        (table, "read = data | chunks | shard | select(some(a, 25%)); batch = 512; compute = 1 ms"),
        ("format = tfrecord; samples_per_file = 50; sample_size = 10 kB; compression = gzip", "read = data | shard"),
        (
            "format = zarr; samples_per_file = 8; samples_per_chunk = 2; shape = [64, 64]; type = float32",
            "read = data | chunks | shard",
        ),
        ("format = npz; sample_size = normal(2 MB, stdev: 500 kB)", "write = data | shard"),
        ("format = raw; file_size = 1 kB", "stat = data | shard"),
    ] {
        let sandbox = Sandbox::with(&format!(
            "ranks = 2; dataset data {{ files = 4; storage.iops = 1000; {dataset} }}; phase p {{ {phase} }}"
        ));
        let [model, real] =
            ["simulate", "exec"].map(|command| sandbox.json(&format!("{command} w.wl"))["phases"][0].take());
        for key in ["requests", "samples", "bytes", "opens", "steps"] {
            assert_eq!(model[key], real[key], "{key} of {dataset}");
        }
        assert_eq!(
            model.as_object().unwrap().keys().collect::<Vec<_>>(),
            real.as_object().unwrap().keys().collect::<Vec<_>>()
        );
    }
}

#[test]
fn the_text_is_marked_and_an_audit_takes_no_simulation() {
    let sandbox = Sandbox::new();
    insta::assert_snapshot!("no_figures", sandbox.run("simulate std/quickstart").exits(2).stderr);
    let ran = sandbox.run("simulate std/quickstart --set data.storage.bandwidth=50MB/s --out r").exits(1);
    insta::with_settings!({ filters => [("wlrun used .*", "wlrun used")] }, { insta::assert_snapshot!(ran.stdout) });
    assert!(sandbox.run("lint r").exits(2).stderr.contains("it was simulated"));
}
