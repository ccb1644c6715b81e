//! A preprocessing service: as threads, as processes under MPI, and simulated.

use insta::assert_snapshot;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use crate::support::mpi::{LAUNCHERS, column, json, on};
use crate::support::sandbox::{Sandbox, codes};
use crate::support::simulation::assert_near;

/// 23 files of 7 samples make 10 steps of 4 ranks with batches of 4, and one sample is left over.
const SMALL: &str = "ranks = 4
    dataset data { format = npy; files = 23; samples_per_file = 7; sample_size = 3 kB }
    service prep { workers = 2; threads = 3; buffer = 2; sent_size = 5 kB }
    phase train { read = data | shuffle; served_by = prep; batch = 4; compute = 2 ms; epochs = 2; decode = verify }";

/// The ranks demand 8 x 100 samples every 100 ms, which is 8,000 samples, 8 MB stored and 80 MB sent in a second.
/// A worker makes 4 / 5 ms = 800 samples a second, so they need 10 workers.
const SIZED: &str = "ranks = 8; cluster.hosts = 2
    dataset data { format = raw; files = 40_000; samples_per_file = 20; sample_size = 1 kB; storage.bandwidth = 10 GB/s }
    service prep { workers = 20; threads = 4; sent_size = 10 kB; sample_time = 5 ms }
    phase train { read = data | shuffle; served_by = prep; batch = 100; compute = 100 ms; min_au = 98% }";

fn simulate(sandbox: &Sandbox, flags: &str) -> Value {
    let ran = sandbox.run(&format!("simulate w.wl --format json {flags}"));
    assert!(matches!(ran.status, Some(0 | 1)), "{}", ran.stderr);
    ran.json()
}

#[track_caller]
fn assert_small_arrived_once(phase: &Value) {
    let service = &phase["service"];
    assert_eq!([&phase["steps"], &phase["samples"], &phase["bytes"], &phase["opens"]], [20, 320, 2 * 161 * 3000, 46]);
    assert_eq!(column(&phase["ranks"], "samples"), [80; 4]);
    let workers = &service["all_workers"];
    assert_eq!([&workers["splits"], &workers["samples_read"], &workers["samples_sent"]], [46, 322, 320]);
    assert_eq!([&workers["sent_bytes"], &service["trainers"]["samples_received"]], [320 * 5000, 320]);
}

#[test]
fn every_sample_is_read_once_and_arrives_once() {
    let sandbox = Sandbox::with(SMALL);
    for flags in [
        "",
        "--set train.read=data|shard",
        "--set prep.workers=9",
        "--set train.prefetch=0",
        "--set train.barrier=false",
    ] {
        let real = sandbox.json(&format!("exec w.wl {flags}"));
        assert_small_arrived_once(&real["phases"][0]);
        assert!(codes(&real["warnings"]).contains(&"service_in_process"));
        assert_small_arrived_once(&sandbox.simulate(&format!("w.wl {flags}"))["phases"][0]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_step_is_filled_whatever_the_sizes(
        (ranks, batch, prefetch) in (1..5_u64, 1..9_u64, 0..3_u64),
        (workers, threads, buffer) in (1..7_u64, 1..4_u64, 1..3_u64),
        (files, per_file) in (32..50_u64, 1..40_u64),
    ) {
        let sandbox = Sandbox::with(&format!(
            "ranks = {ranks}
             dataset data {{ format = raw; files = {files}; samples_per_file = {per_file}; sample_size = 1 kB }}
             service prep {{ workers = {workers}; threads = {threads}; buffer = {buffer} }}
             phase p {{ read = data | shuffle; served_by = prep; batch = {batch}; prefetch = {prefetch}; request = 8 kB }}"
        ));
        let each_rank = files * per_file / (ranks * batch) * batch;
        for result in [sandbox.json("exec w.wl"), sandbox.simulate("w.wl")] {
            let phase = &result["phases"][0];
            prop_assert_eq!(column(&phase["ranks"], "samples"), vec![each_rank; ranks as usize]);
            prop_assert_eq!(&phase["service"]["all_workers"]["samples_sent"], ranks * each_rank);
        }
    }
}

#[test]
fn a_service_reads_the_samples_that_ranks_would() {
    let sandbox = Sandbox::with(SMALL);
    sandbox.run("gen w.wl").exits(0);
    let existing = "workload e { dataset data { existing = \"w/data/*.npy\" }; service prep { workers = 3 }
        phase p { read = data | samples | shuffle; batch = 7; decode = verify } }";
    sandbox.write("e.wl", existing);
    let checksum = |flags| sandbox.json(&format!("exec e.wl {flags}"))["phases"][0]["checksum"].take();
    assert!(checksum("").is_string());
    assert_eq!(checksum("--set p.served_by=prep"), checksum(""));
}

#[test]
fn a_sample_is_sent_in_its_decoded_size_by_default() {
    let sandbox = Sandbox::with(
        "dataset data { format = tfrecord; files = 8; samples_per_file = 4; sample_size = 64 KiB; compression = gzip }
         service prep { workers = 2 }
         phase p { read = data; served_by = prep; batch = 4; decode = full }",
    );
    let service = &sandbox.json("exec w.wl")["phases"][0]["service"];
    // Each example also has the feature `size`, of 8 bytes.
    assert_eq!([&service["decoded_bytes"], &service["all_workers"]["sent_bytes"]], [32 * (65_536 + 8); 2]);
}

#[test]
fn a_buffer_holds_no_more_than_its_batches_and_one_request_for_each_thread() {
    let service = &simulate(&Sandbox::with(SIZED), "--set prep.buffer=3")["phases"][0]["service"];
    assert!((300..=300 + 4 * 20).contains(&service["peak_buffered_samples"].as_u64().unwrap()));
    // Twice the workers that are needed wait half of their time.
    let workers = &service["all_workers"];
    assert_near(&workers["buffer_wait_seconds"], workers["busy_seconds"].as_f64().unwrap(), 0.05);
}

#[test]
fn each_limit_gives_its_share_of_the_demand_and_is_named() {
    let sandbox = Sandbox::with(SIZED);
    let limits = [
        ("--set prep.workers=5", "worker_cpu"),
        ("--set prep.cores=1", "worker_cpu"),
        ("--set prep.network=2MB/s", "worker_link"),
        ("--set prep.sent_size=1B --set prep.network=200kB/s", "worker_link"),
        ("--set cluster.network=20MB/s", "trainer_link"),
        ("--set prep.receive_rate=10MB/s --set cluster.cores=2", "trainer_cpu"),
        ("--set data.storage.bandwidth=4MB/s", "bandwidth"),
        ("--set data.storage.iops=200", "iops"),
        ("--set data.storage.latency=300ms", "latency"),
    ];
    for (flags, cause) in limits {
        let result = simulate(&sandbox, flags);
        assert_near(&result["phases"][0]["au"], 0.5, 0.02);
        assert_eq!(result["diagnosis"]["cause"], cause, "{flags}");
    }
    assert_eq!(simulate(&sandbox, "")["diagnosis"]["cause"], "nothing");
}

#[test]
fn a_straggler_gets_fewer_splits() {
    let result = simulate(&Sandbox::with(SIZED), "--set prep.workers=5 --set prep.stragglers=1 --set prep.slowdown=4");
    let phase = &result["phases"][0];
    assert_near(&phase["au"], 4.25 / 10.0, 0.02);
    let splits = column(&phase["service"]["each_worker"], "splits");
    assert_near(&splits[0], splits[1].as_f64().unwrap() / 4.0, 0.02);
}

#[test]
fn thousands_of_workers_are_sampled_without_changing_the_answer() {
    let flags = "--set ranks=8000 --set cluster.hosts=1000 --set prep.workers=7777 --set data.files=4e7";
    let phase = &simulate(&Sandbox::with(SIZED), flags)["phases"][0];
    assert!(phase["sampled"]["ranks"].is_u64());
    assert_near(&phase["au"], 0.7777, 0.005);
    assert_near(&phase["service"]["all_workers"]["sent_bytes"], 8e8 * 1e4, 0.01);
}

#[test]
fn the_fullest_trainers_set_the_pace_also_in_a_sample() {
    // Some of the 64 trainers have 5 ranks, which demand 50 MB/s.
    let flags = "--set ranks=277 --set cluster.hosts=64 --set cluster.network=40MB/s --set prep.workers=500";
    let result = simulate(&Sandbox::with(SIZED), &format!("{flags} --set data.files=1e6"));
    assert!(result["phases"][0]["sampled"]["ranks"].is_u64());
    assert_near(&result["phases"][0]["au"], 0.8, 0.01);
    assert_eq!(result["diagnosis"]["try_next"][0], "ranks=256");
}

#[test]
fn thinking_and_stragglers_raise_the_workers_that_are_needed() {
    let sandbox = Sandbox::with(SIZED);
    // 400 splits a second take 100 ms of CPU and 150 ms of thinking each.
    let plan = sandbox.json("plan w.wl --set train.think=150ms");
    assert_eq!(plan["phases"][0]["service"]["workers_needed"], 400 / 4 / 4);
    assert_eq!(simulate(&sandbox, "--set prep.workers=11 --set prep.stragglers=3")["diagnosis"]["cause"], "straggler");
}

#[test]
fn an_autoscaler_that_leaves_the_ranks_starving_has_no_score() {
    let result = simulate(&Sandbox::with(SIZED), "--set prep.min_workers=2 --set prep.network=4.1MB/s");
    let service = &result["phases"][0]["service"];
    assert!(service["autoscaler"]["settle_seconds"].is_null() && service["autoscaler"]["stall_seconds"].is_null());
    assert_near(&service["load"]["worker_link"], 1.0, 0.01);
    assert_eq!(result["diagnosis"]["try_next"][0], "prep.min_workers=20");
}

#[test]
fn the_autoscaler_settles_on_the_workers_that_are_needed() {
    let sandbox = Sandbox::with(&SIZED.replace("sample_time = 5 ms", "sample_time = 4.8 ms; min_workers = 2"));
    let autoscaler = |flags| simulate(&sandbox, flags)["phases"][0]["service"]["autoscaler"].take();
    let quick = autoscaler("");
    // The count doubles every other interval, and then goes to 9.6 rounded up.
    assert_eq!(column(&quick["changes"], "workers"), [2, 4, 8, 10]);
    assert_eq!(column(&quick["changes"], "seconds"), [0.0, 2.0, 4.0, 6.0]);
    assert_eq!(quick["settle_seconds"], 6.0);
    assert_near(&quick["stall_seconds"], 2.0 * (3.0 - (2.0 + 4.0 + 8.0) / 9.6), 0.1);
    assert_eq!(autoscaler("--set prep.startup=5s")["settle_seconds"], 6.0 + 3.0 * 5.0);
    assert!(autoscaler("--set train.steps=20")["settle_seconds"].is_null());
}

#[test]
fn the_plan_counts_the_workers_that_the_studys_jobs_need() {
    let sandbox = Sandbox::new();
    for (name, needed, sent) in [("rm1", 25, 16.5e9), ("rm2", 10, 4.69e9), ("rm3", 56, 12e9)] {
        let service = &sandbox.json(&format!("plan std/warehouse/{name}_served"))["phases"][0]["service"];
        assert_eq!([&service["workers"], &service["workers_needed"]], [needed; 2]);
        assert_near(&service["demand_bytes_per_second"], sent, 1e-6);
    }
    let flags = "--set prep.workers=8 --set table.storage.bandwidth=1TB/s --format json";
    let result = sandbox.run(&format!("simulate std/warehouse/rm2_served {flags}")).exits(1).json();
    assert_near(&result["phases"][0]["au"], 8.0 / 9.44, 0.02);
}

#[test]
fn plans_and_results_describe_the_service() {
    let sandbox = Sandbox::with(SIZED);
    let plan = sandbox.run("plan w.wl --set prep.network=10MB/s").exits(0).stdout;
    let result = sandbox.run("simulate w.wl --set prep.workers=5 --out out").exits(1).stdout;
    let result: Vec<&str> = result.lines().filter(|line| !line.contains("wlrun used")).collect();
    assert_snapshot!(format!("{plan}\n{}", result.join("\n")));
    assert!(String::from_utf8(sandbox.read("out/report.html")).unwrap().contains("each trainer"));
    assert_eq!(sandbox.json("plan out/resolved.wl")["phases"][0]["service"]["workers"], 5);
}

#[test]
#[ignore = "needs MPI"]
fn the_last_processes_serve_and_the_others_train() {
    let sandbox = Sandbox::with(SMALL);
    for (launcher, processes) in [(LAUNCHERS[0], 3), (LAUNCHERS[0], 5), (LAUNCHERS[1], 4)] {
        let phase = &json(processes, launcher, &sandbox, "exec w.wl")["phases"][0];
        assert_small_arrived_once(phase);
        assert_eq!(phase["service"]["over_mpi"], true);
        assert_eq!(column(&phase["hosts"], "ranks").len() as u64, processes - 2);
    }
    let too_few = on(2, LAUNCHERS[1], &sandbox, "exec w.wl --format json").exits(2).json();
    assert_eq!(too_few["errors"][0]["message"], "1 trainer and 2 service workers need 3 processes, but 2 were started");
}

#[test]
#[ignore = "needs MPI"]
fn service_hosts_follow_checkpoints_deadlines_and_other_phases() {
    let sandbox = Sandbox::with(
        "ranks = 4
         dataset data { format = raw; files = 8; file_size = 4 KiB }
         model m { size = 1 MB; zero = 3; keep = 2 }
         service prep { workers = 2; threads = 2 }
         phase fill { write = data | shard }
         phase train {
           read = data | draw(1e6); served_by = prep; batch = 1; compute = 3 ms; think = uniform(0 ms, 9 ms); duration = 0.5 s
           phase save { save = m; every = 7 steps; after = 1 step }
         }
         phase check { read = data | shard; batch = 1; compute = 1 ms; decode = verify }
         phase load { load = m; shift = 1 host; decode = verify }",
    );
    for (launcher, flags) in [(LAUNCHERS[0], ""), (LAUNCHERS[1], "--set train.barrier=false")] {
        let phases = json(4, launcher, &sandbox, &format!("exec w.wl {flags}"))["phases"].clone();
        let steps = phases[1]["steps"].as_u64().unwrap();
        assert_eq!(column(&phases, "status"), ["complete", "capped", "complete", "complete", "complete"]);
        assert_eq!(column(&phases[1]["ranks"], "samples"), [steps; 4], "{flags}");
        assert_eq!(
            [&phases[2]["epochs_run"], &phases[3]["samples"], &phases[4]["bytes"]],
            [steps.div_ceil(7), 8, 1_000_000]
        );
    }
}

#[test]
#[ignore = "needs MPI"]
fn each_job_has_its_own_workers() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "w.wl",
        format!("workload a {{ {SMALL} }}\nworkload b extends a {{}}\nworkload both {{ jobs = [a, b] }}"),
    );
    let result = json(5, LAUNCHERS[0], &sandbox, "exec w.wl");
    result["phases"].as_array().unwrap().iter().for_each(assert_small_arrived_once);
}

/// The kernel counts the bytes that reach the trainer's end of a cable, whose other end has the workers.
#[test]
#[ignore = "needs MPI, iproute2 and the right to make namespaces"]
fn batches_cross_the_network() {
    let sandbox = Sandbox::with(&SMALL.replace("5 kB", "4 MB"));
    sandbox.write("agent", "#!/bin/sh\nshift\nexec ip netns exec far unshare --uts sh -c \"hostname far; $*\"\n");
    sandbox.write(
        "network",
        "set -e; chmod +x agent; mount -t tmpfs tmpfs /run; hostname near
         ip netns add far; ip link add near type veth peer name far netns far
         ip address add 10.0.0.1/24 dev near; ip link set near up; ip link set lo up
         ip -n far address add 10.0.0.2/24 dev far; ip -n far link set far up; ip -n far link set lo up
         mkdir bin; printf '#!/bin/sh\\nexec mpirun.openmpi \"$@\"' >bin/mpirun; chmod +x bin/mpirun
         PATH=$PWD/bin:$PATH OMPI_MCA_plm_rsh_agent=$PWD/agent OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp \\
           timeout 100 \"$WLRUN\" exec w.wl --hosts 10.0.0.1,10.0.0.2:2 >&2
         ip -json -statistics link show near",
    );
    let as_root = if rustix::process::geteuid().is_root() { "" } else { "--map-root-user" };
    let link = sandbox.shell(&format!("unshare {as_root} --net --mount --uts sh network")).exits(0).json();
    // The measurement of the links moves less than 500 MB.
    let received = link[0]["stats64"]["rx"]["bytes"].as_u64().unwrap();
    assert!((320 * 4_000_000..320 * 4_000_000 + 550_000_000).contains(&received), "{received}");
}
