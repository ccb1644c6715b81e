//! The latency target, on simulated storage whose latency follows from arithmetic.

use serde_json::{Value, json};

use crate::support::mpi::column;
use crate::support::sandbox::{Sandbox, codes};

/// The storage serves 1,000 requests a second, so with N ranks a request takes N ms.
const QUEUE: &str = "dataset data { format = raw; files = 20_000; file_size = 4 KiB; storage.iops = 1000/s }
    phase p { read = data | shard; max_p99 = 10.5 ms }";

#[test]
fn a_run_exits_with_1_if_it_misses_its_target() {
    let sandbox = Sandbox::with(QUEUE);
    assert_eq!(sandbox.json("simulate w.wl --set ranks=10")["phases"][0]["p99_met"], true);
    let missed = sandbox.run("simulate w.wl --set ranks=12 --format json").exits(1).json();
    assert_eq!(missed["phases"][0]["p99_met"], false);
    assert!(missed["headline"].as_str().unwrap().starts_with("`p` misses the latency target of 10.5 ms"));
}

#[test]
fn searches_and_sweeps_hold_the_target() {
    let sandbox = Sandbox::with(QUEUE);
    assert_eq!(sandbox.json("max w.wl --simulate")["ranks"], 10);
    // 21 ranks need 21 requests in 10.5 ms.
    let iops = sandbox.json("min w.wl data.storage.iops --simulate --set ranks=21")["value"].as_f64().unwrap();
    assert!((2000.0..2100.0).contains(&iops), "{iops}");
    assert_eq!(column(&sandbox.json("sweep w.wl --simulate --vary ranks=8,16")["rows"], "p99_met"), [true, false]);
    sandbox.run("sweep w.wl --simulate --vary ranks=16,32").exits(1);
}

#[test]
fn a_latency_that_memory_gave_passes_only_if_the_workload_asks_for_that() {
    let sandbox = Sandbox::in_memory(
        "dataset data { format = raw; files = 10; file_size = 4 KiB }; phase p { read = data; max_p99 = 1 min }",
    );
    let phase = &sandbox.run("exec w.wl --format json").exits(1).json()["phases"][0];
    assert_eq!([&phase["p99_met"], &phase["inconclusive"]], [&Value::Null, &json!("cached")]);
    assert_eq!(sandbox.json("exec w.wl --set p.cache=keep")["phases"][0]["p99_met"], true);
}

#[test]
fn metadata_that_the_kernel_answered_passes_no_target() {
    let sandbox = Sandbox::with(
        "dataset data { format = raw; files = 500; file_size = 0 }
        phase create { write = data; fsync = false; max_p99 = 1 min }
        phase look { stat = data; max_p99 = 1 min }
        phase index { list = data; max_p99 = 1 min }",
    );
    let result = sandbox.run("exec w.wl --format json").exits(1).json();
    assert_eq!(column(&result["phases"], "inconclusive"), ["cached"; 3]);
}

#[test]
fn rules_read_latency_iops_goodput_and_warnings() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "w.wl",
        r#"workload w {
          dataset data { format = raw; files = 20; file_size = 4 KiB }
          phase p { read = data; batch = 1; compute = 10 ms }
        }
        rules book {
          references = [w]
          division fine {}
          rule sane for phase {
            require = result.latency.p99 < 1 min and result.goodput > 0% and result.errors == 0
          }
          rule fast for phase { require = result.requests_per_second > 200/s }
          rule quiet for workload { require = not ("sparse_files" in result.warnings) and not ("caveat" in result.warnings) }
        }"#,
    );
    let result = sandbox.json("exec w.wl --rules w.wl --set caveat=draft");
    let failed = codes(&result["findings"]);
    assert!(!failed.contains(&"sane") && failed.contains(&"fast") && failed.contains(&"quiet"), "{failed:?}");
}
