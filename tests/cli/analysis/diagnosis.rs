//! A staged case of each cause. `tests/bench/diagnosis.py` stages those that need a slow disk on a real one.

use crate::support::sandbox::Sandbox;
use crate::support::simulation::simulated;

const DATA: &str = "ranks = 4; dataset data { format = raw; files = 4000; file_size = 1 MB }";
const STEPS: &str = "read = data | shard; batch = 10; compute = 100 ms";

#[test]
fn the_cause_is_named_and_the_advice_helps() {
    let checkpoints =
        "accelerator.link = 400 GB/s; model m { size = 20 GB }; phase p { phase c { save = m; every = 30 steps }";
    let uneven = "dataset few { format = raw; files = 4; file_size = lognormal(1 GB, stdev: 9 GB); seed = 2 }";
    for (cause, storage, rest, advice) in [
        ("nothing", "bandwidth = 10 GB/s", format!("phase p {{ {STEPS} }}"), "ranks=8"),
        ("bandwidth", "bandwidth = 250 MB/s", format!("phase p {{ {STEPS} }}"), "ranks=2"),
        ("iops", "iops = 1000", format!("phase p {{ {STEPS}; request = 16 KiB }}"), "p.request=1MiB"),
        ("network", "bandwidth = 10 GB/s", format!("cluster.network = 250 MB/s; phase p {{ {STEPS} }}"), "ranks=2"),
        ("latency", "bandwidth = 10 GB/s; latency = 30 ms", format!("phase p {{ {STEPS} }}"), "p.workers=4"),
        ("opens", "bandwidth = 10 GB/s; open_latency = 30 ms", format!("phase p {{ {STEPS} }}"), "p.workers=4"),
        ("preprocessing", "bandwidth = 10 GB/s", format!("phase p {{ {STEPS}; preprocess = 30 ms }}"), "p.workers=2"),
        ("rate", "bandwidth = 10 GB/s", format!("phase p {{ {STEPS}; rate = 100 MB/s }}"), "p.rate=none"),
        (
            "link",
            "bandwidth = 10 GB/s",
            format!("accelerator.link = 50 MB/s; phase p {{ {STEPS}; deliver = emulated }}"),
            "p.deliver=host",
        ),
        ("checkpoint_stalls", "bandwidth = 10 GB/s", format!("{checkpoints}; {STEPS} }}"), "p.c.background=true"),
        ("straggler", "latency = 1 ms", format!("{uneven}; phase p {{ read = few | shard }}"), "p.depth=4"),
    ] {
        let before = simulated(storage, &format!("{DATA}\n{rest}"));
        assert_eq!(
            [&before["diagnosis"]["cause"], &before["diagnosis"]["try_next"][0]],
            [cause, advice],
            "{}",
            before["diagnosis"]
        );
        let sandbox = Sandbox::with(&format!("{DATA}\n{rest}"));
        sandbox.write("s.wl", format!("storage s {{ {storage} }}"));
        let after = sandbox.json(&format!("simulate w.wl --storage s.wl --set {advice}"));
        let [before, after] = [before, after].map(|result| {
            let figure = |key: &str| result["phases"][0][key].as_f64();
            figure("au").unwrap_or(1.0 / figure("seconds").unwrap()) * figure("seconds").unwrap()
                / (figure("seconds").unwrap() + figure("stall_seconds").unwrap_or(0.0))
        });
        assert!(cause == "nothing" || after > 1.2 * before, "{cause}: from {before} to {after}");
    }
}

#[test]
fn decoding_is_found_in_a_real_run() {
    let sandbox = Sandbox::in_memory(
        "dataset data { format = png; files = 8; sample_size = 4 MB }; phase p { read = data; cache = keep; decode = full; epochs = 3 }",
    );
    assert_eq!(sandbox.json("exec w.wl")["diagnosis"]["cause"], "decoding");
    let text = sandbox.run("exec w.wl").exits(0).stdout;
    assert!(text.rsplit("\n\n").next().unwrap().starts_with("`p` was limited by decoding.\n  evidence "), "{text}");
}

#[test]
fn idle_workers_are_not_told_to_multiply() {
    let phase = format!("phase p {{ {STEPS}; workers = 64; prefetch = 1 }}");
    let diagnosis = simulated("latency = 300 ms", &format!("{DATA}\n{phase}"))["diagnosis"].take();
    assert_eq!(diagnosis["cause"], "latency");
    assert_eq!(diagnosis["try_next"], serde_json::json!(["p.prefetch=4"]));
}

#[test]
fn a_client_that_is_short_of_cpu_does_not_blame_the_storage() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; files = 4; file_size = 1 MiB }
         phase p { read = data | blocks(4 KiB) | draw(1e9); io = direct; workers = 16; batch = 100; compute = 1 ms; duration = 0.5 s }",
    );
    sandbox.run("gen w.wl").exits(0);
    let script = "cpu=$(taskset -cp $$ | sed 's/.*: //; s/[,-].*//')
        timeout 60 taskset -c $cpu sh -c 'while :; do :; done' >/dev/null 2>&1 & busy=$!
        taskset -c $cpu nice -n 10 \"$WLRUN\" exec w.wl --format json; kill $busy";
    let result = sandbox.shell(script).exits(0).json();
    assert_eq!(result["diagnosis"]["cause"], "client_cpu");
    assert!(!result["diagnosis"]["try_next"].to_string().contains("workers"), "{}", result["diagnosis"]);
}

#[test]
fn a_limit_below_the_demand_is_named_whatever_else_waits() {
    for rest in [
        format!(
            "{DATA}; model m {{ size = 1 kB }}; phase p {{ {STEPS}; workers = 8; phase c {{ save = m; every = 2 steps }} }}"
        ),
        "dataset data { format = raw; files = 2; samples_per_file = 100; sample_size = 4 MB }
         phase p { read = data; request = whole; batch = 1; compute = 10 ms }"
            .into(),
    ] {
        assert_eq!(simulated("bandwidth = 200 MB/s", &rest)["diagnosis"]["cause"], "bandwidth", "{rest}");
    }
}

#[test]
fn storage_without_latency_is_not_blamed_for_latency() {
    // The loader reads in bursts, so it starves although the storage is often idle.
    let sandbox = Sandbox::new();
    for limit in ["bandwidth = 10 MB/s", "bandwidth = 20 MB/s; latency = 1 ms", "bandwidth = 5 MB/s; devices = 2"] {
        sandbox.write("s.wl", format!("storage s {{ {limit} }}"));
        let result = sandbox.run("simulate std/loaders/hf_streaming --storage s.wl --format json").exits(1).json();
        assert_eq!(result["diagnosis"]["cause"], "bandwidth", "{limit}");
    }
}

#[test]
fn a_phase_that_maps_its_files_is_not_told_to_use_direct_io() {
    let sandbox = Sandbox::with(
        "ranks = 8; dataset data { format = raw; files = 64; file_size = 16 KiB }
         phase p { read = data; batch = 1; compute = 2 ms; min_au = 1% }",
    );
    for (io, mentions) in [("buffered", 3), ("mmap", 0)] {
        let result = sandbox.run(&format!("exec w.wl --set p.io={io} --format json")).exits(1).json();
        assert_eq!(result["phases"][0]["inconclusive"], "cached");
        let advice = ["headline", "warnings", "diagnosis"].map(|key| result[key].to_string());
        assert_eq!(advice.iter().filter(|text| text.contains("direct`") || text.contains("=direct")).count(), mentions);
    }
}
