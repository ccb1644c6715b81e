//! Object caches, random arrivals, and MLPerf's KV cache.

use serde_json::Value;

use crate::support::sandbox::{LATENCY, Sandbox, assert_close, codes, engines};
use crate::support::simulation::assert_near;

/// Every object is one request, and one user makes one turn after another.
fn cache(objects: u64) -> Sandbox {
    Sandbox::with(&format!(
        "dataset e {{ format = raw; files = {objects}; file_size = 1 kB }}
        phase p {{
          each = [recall, put, get, evict]
          phase recall {{ read = e | shard; continues = 80% }}
          phase put {{ write = e | shard }}
          phase get {{ read = e | shard; times = 2 }}
          phase evict {{ delete = e | shard; capacity = 1 TB }}
        }}"
    ))
}

/// The requests of `recall`, `put`, `get` and `evict`.
fn requests(result: &Value) -> [u64; 4] {
    [1, 2, 3, 4].map(|member| result["phases"][member]["requests"].as_u64().unwrap())
}

#[test]
fn a_turn_reads_the_earlier_turns_of_its_conversation() {
    let sandbox = cache(20_000);
    let [recalled, others @ ..] = requests(&sandbox.simulate("w.wl --set p.get.times=2.5"));
    // The earlier turns are geometric, with a mean of 0.8 / 0.2.
    assert_near(&recalled.into(), 4.0 * 20_000.0, 0.06);
    assert_near(&others[1].into(), 50_000.0, 0.01);
    assert_eq!([others[0], others[2]], [20_000, 0]);
    assert_eq!(requests(&sandbox.simulate("w.wl --set p.get.max_size=999B"))[2], 0);
    // All turns arrive at once, so only the first few have not queued for long.
    let overloaded =
        sandbox.simulate(&format!("w.wl --set p.rate=1e9/s --set p.recall.forget_after={}s", 30.0 * LATENCY));
    assert!(requests(&overloaded)[0] < 30);
}

#[test]
fn memory_spills_and_storage_evicts_the_least_recently_used() {
    let sandbox = cache(100);
    let sets = "--set p.recall.continues=0% --set p.put.memory=3kB --set p.evict.capacity=10kB";
    let result = sandbox.simulate(&format!("w.wl {sets}"));
    // Three objects stay in memory, which serves every read, and ten stay on storage.
    assert_eq!(requests(&result), [0, 97, 0, 87]);
    assert_eq!(result["phases"][0]["object_cache"]["memory_share"], 1.0);

    sandbox
        .shell(&format!("strace -f -e trace=unlinkat -o trace \"$WLRUN\" exec w.wl {sets} --engine threads"))
        .exits(0);
    let trace = String::from_utf8(sandbox.read("trace")).unwrap();
    let removed: Vec<u64> = trace.split('"').filter_map(|name| name.strip_suffix(".bin")?.parse().ok()).collect();
    assert_eq!(removed[..87], Vec::from_iter(0..87));
}

#[test]
fn concurrency_limits_the_writers_and_p95_is_of_whole_objects() {
    let sandbox = cache(400);
    let sets = "--set p.recall.continues=0% --set p.workers=8 --set p.put.concurrency=2 --set p.get.request=250B";
    let result = sandbox.simulate(&format!("w.wl {sets} --set p.get.times=0"));
    assert_near(&result["phases"][0]["seconds"], 200.0 * LATENCY, 0.02);
    let figures = &sandbox.simulate(&format!("w.wl {sets} --set ranks=2"))["phases"][0]["object_cache"];
    assert_near(&figures["read_p95"], 4.0 * LATENCY, 0.01);
    // On each rank, a turn spends one request on its write and eight on its reads. The wait for `concurrency` is left out.
    assert_close(&figures["turns_per_storage_second"], 2.0 / (9.0 * LATENCY));
}

#[test]
fn a_busy_cache_reads_only_whole_objects_and_leaves_none_behind() {
    let sandbox = cache(600);
    let sets =
        "--set ranks=2 --set p.workers=8 --set p.recall.users=2 --set p.put.concurrency=3 --set p.evict.capacity=8kB";
    for engine in engines() {
        for more in ["--set p.decode=verify", "--set p.put.memory=2kB", "--set p.rate=2000/s --set p.duration=100ms"] {
            let result = sandbox.json(&format!("exec w.wl --engine {engine} {sets} {more}"));
            assert_eq!(result["phases"][0]["status"], if more.contains("duration") { "capped" } else { "complete" });
            assert!(sandbox.tree("wl-data/w/e").keys().all(|name| name.starts_with('.')), "{more}");
        }
    }
}

#[test]
fn a_cache_needs_one_stream_of_whole_files() {
    let sandbox = cache(10);
    for set in [
        "p.get.read=e|shuffle|shard",
        "p.put.write=e|blocks(100B)|shard",
        "p.epochs=2",
        "p.get.times=[1,2]",
        "p.recall.continues=100%",
        "p.get.capacity=1GB",
        "p.arrivals=random",
    ] {
        assert_eq!(sandbox.run(&format!("plan w.wl --set {set}")).status, Some(2), "{set}");
    }
}

/// An M/D/1 queue at a load of 50% makes a request wait for half of its service time on average.
#[test]
fn random_arrivals_queue_as_a_poisson_process_does() {
    let sandbox = Sandbox::with(&format!(
        "dataset d {{ format = raw; files = 50_000; file_size = 1 kB }}\nphase p {{ read = d; rate = {}/s }}",
        0.5 / LATENCY
    ));
    for (arrivals, latency) in [("even", LATENCY), ("random", 1.5 * LATENCY)] {
        let phase = &sandbox.simulate(&format!("w.wl --set p.arrivals={arrivals}"))["phases"][0];
        assert_near(&phase["latency"]["mean"], latency, 0.03);
        assert_near(&phase["requests_per_second"], 0.5 / LATENCY, 0.02);
    }
}

const KV_CACHE: &str = "std/mlperf/v3.0/kv_cache";

/// The expected values follow from the official users' ranges, weighted by how often each kind of user asks.
#[test]
fn the_kv_cache_has_the_official_objects_and_reads() {
    let sandbox = Sandbox::new();
    let plan = sandbox.json(&format!("plan {KV_CACHE}"));
    let figure = |member: usize, key: &str| plan["phases"][member][key].as_f64().unwrap();
    let tokens = 0.625 * (4.02 * 2304.0 + 2.01 * 14_548.0 + 1.34 * 10_240.0) / (4.02 + 2.01 + 1.34);
    assert_near(&(figure(2, "bytes_per_epoch") / figure(2, "samples_per_epoch")).into(), tokens * 131_072.0, 0.001);
    assert_near(
        &((figure(1, "bytes_per_epoch") + figure(3, "bytes_per_epoch")) / figure(2, "bytes_per_epoch")).into(),
        8.4,
        0.03,
    );
    assert!(plan["datasets"].as_array().unwrap().iter().all(|dataset| dataset["generated"] == false));

    let verdict = |sets: &str| sandbox.run(&format!("lint {KV_CACHE} {sets} --format json")).json()["verdict"].clone();
    assert_eq!(verdict("--set ranks=8 --set cluster.hosts=4 --set capacity=20TB"), "closed");
    assert_eq!(verdict("--set seconds=10s"), "open");
    assert_eq!(verdict("--set option_1.prefill_1.concurrency=64"), "invalid");
    assert_eq!(verdict("--set option_1.prefill_1.fsync=false"), "invalid");
}

#[test]
fn the_kv_cache_is_scored_by_mean_bandwidth_and_the_worst_p95() {
    let sandbox = Sandbox::new();
    let ran = sandbox
        .run(&format!("exec {KV_CACHE} --set scale=0.0001 --set seconds=400ms --runs 2 --out results --format json"));
    let series = ran.json();
    let of_runs =
        |key: &str| [0, 1].map(|run| series["results"][run]["phases"][0]["object_cache"][key].as_f64().unwrap());
    let lint = sandbox.run("lint results --format json").json();
    // The results are beside the data, and two trials are too few.
    let found = codes(&lint["findings"]);
    assert!(found.contains(&"kv_results_elsewhere") && found.contains(&"three_trials"), "{lint}");
    assert!(!found.contains(&"forbidden_change"), "{lint}");
    let [first, second] = of_runs("read_bytes_per_second");
    assert_close(&lint["score"]["option_1_read_bytes_per_second"], (first + second) / 2.0);
    let [first, second] = of_runs("sync_p95");
    assert_near(&lint["score"]["option_1_write_p95_seconds"], first.max(second), 1e-3);
}

#[test]
fn each_client_of_the_kv_cache_brings_its_users_for_the_whole_time() {
    let sandbox = Sandbox::new();
    let small = format!("{KV_CACHE} --set scale=0.0001 --set seconds=5s --phase option_3");
    for ranks in [1, 3] {
        let result = sandbox.simulate(&format!("{small} --set ranks={ranks}"));
        let option = result["phases"].as_array().unwrap().iter().find(|phase| phase["name"] == "option_3").unwrap();
        // The option has 70 users, and its pause takes none of its time.
        let turns = f64::from(ranks) * 70.0 * 5.0 * (4.02 + 2.01 + 1.34) / 3.0;
        assert_near(&option["turns"], turns, 0.1);
    }
}

#[test]
fn kv_caches_of_other_shapes_run_in_one_place() {
    let sandbox = Sandbox::new();
    for sets in ["--set scale=0.00001", "--set scale=0.00002", "--set scale=0.00002 --set ranks=2"] {
        let ran = sandbox.run(&format!("exec {KV_CACHE} {sets} --set seconds=100ms --phase option_1 --format json"));
        assert_eq!(ran.json()["phases"][0]["status"], "capped", "{sets}");
    }
}
