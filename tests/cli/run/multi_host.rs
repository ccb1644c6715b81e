//! Several hosts, under Open MPI and MPICH. All of them are on this machine.

use std::collections::BTreeSet;
use std::fs;
use std::process::Child;

use insta::assert_snapshot;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::mpi::{LAUNCHERS, column, json, on};
use crate::support::sandbox::{Ran, Sandbox, assert_close, codes, wait_until};

const TRAIN: &str = "ranks = 5
    dataset data { format = npz; files = 23; samples_per_file = 4; sample_size = normal(9 kB, stdev: 2 kB) }
    phase train { read = data | shuffle | shard; batch = 2; compute = 2 ms; request = 16 KiB; epochs = 2; decode = verify }";

fn saved(sandbox: &Sandbox) -> Value {
    serde_json::from_slice(&sandbox.read("out/result.json")).unwrap()
}

#[test]
#[ignore = "needs MPI and strace"]
fn any_number_of_hosts_reads_the_planned_ranges() {
    let sandbox = Sandbox::with(TRAIN);
    sandbox.run("gen w.wl").exits(0);
    for (launcher, hosts) in LAUNCHERS.into_iter().flat_map(|launcher| (1..=3).map(move |hosts| (launcher, hosts))) {
        let seen = crate::run::planned_requests::traced_under(&sandbox, &format!("{launcher} -np {hosts}"));
        let planned = (0..5).map(|rank| crate::run::planned_requests::planned(&sandbox, &format!("--rank {rank}")));
        assert_eq!(BTreeSet::from_iter(seen), planned.collect(), "{hosts} under {launcher}");

        let result = saved(&sandbox);
        let phase = &result["phases"][0];
        assert_eq!([&result["hosts"], &phase["samples"], &phase["steps"]], [hosts, 2 * 5 * 16, 16]);
        assert_eq!(column(&phase["hosts"], "ranks"), [&[5][..], &[2, 3], &[1, 2, 2]][hosts as usize - 1]);
        let in_histogram: u64 =
            column(&phase["request_sizes"]["histogram"], "requests").iter().flat_map(Value::as_u64).sum();
        assert_eq!(phase["requests"], in_histogram);
        assert_eq!(codes(&result["warnings"]).contains(&"shared_machine"), hosts > 1);
    }
}

#[test]
#[ignore = "needs MPI"]
fn hosts_generate_and_clean_the_same_files_as_one() {
    let sandbox = Sandbox::with(TRAIN);
    sandbox.run("gen w.wl --data alone").exits(0);
    let files = |folder| Vec::from_iter(sandbox.tree(folder).into_iter().filter(|(name, _)| !name.ends_with("lock")));
    for launcher in LAUNCHERS {
        assert_eq!(json(3, launcher, &sandbox, "gen w.wl")["datasets"][0]["files"], 23);
        assert!(files("wl-data") == files("alone"));
        assert_eq!(json(2, launcher, &sandbox, "clean w.wl")["datasets"][0]["files"], 23);
    }
}

/// Each host reads 1 kB in 1 ms. Rank 0 is late for the second step, and rank 1 is late for the third.
#[test]
fn starved_hosts_hold_each_other_up_only_through_the_barrier() {
    let sandbox = Sandbox::with(
        "ranks = 2; cluster.hosts = 2
         dataset data { existing = \"*.bin\"; format = raw; storage.bandwidth = 1 MB/s; storage.scope = host }
         phase p { read = data | shard; batch = 1; compute = 10 ms; prefetch = 3 }",
    );
    for (index, kilobytes) in [1, 1, 50, 1, 1, 100].into_iter().enumerate() {
        sandbox.write(&format!("wl-data/{index}.bin"), vec![1; kilobytes * 1000]);
    }
    let ranks = |flags| sandbox.json(&format!("simulate w.wl {flags}"))["phases"][0]["ranks"].take();
    let compute = 0.01;
    let first_step_end = 0.001 + compute;
    let second_batch_of_rank_0 = 0.001 + 0.05;
    let third_batch_of_rank_1 = 0.001 + 0.001 + 0.1;
    let au = |third_step_start: f64| 2.0 * compute / (third_step_start + compute - first_step_end);

    let together = ranks("");
    assert_close(&together[1]["barrier_wait_seconds"], second_batch_of_rank_0 - first_step_end);
    assert_close(&together[0]["barrier_wait_seconds"], third_batch_of_rank_1 - (second_batch_of_rank_0 + compute));
    assert_close(&together[0]["au"], au(third_batch_of_rank_1));
    assert_close(&together[1]["au"], au(third_batch_of_rank_1));

    let apart = ranks("--set p.barrier=false");
    assert_eq!(column(&apart, "barrier_wait_seconds"), [0.0, 0.0]);
    assert_close(&apart[0]["au"], au(second_batch_of_rank_0 + compute));
    assert_close(&apart[1]["au"], au(third_batch_of_rank_1));
}

/// Each rank draws a think time of 40 ms on average for each batch, and a step takes 10 ms. Which host waits depends on
/// the machine, but one of them must.
#[test]
#[ignore = "needs MPI"]
fn the_barrier_holds_across_mpi_processes() {
    let sandbox = Sandbox::with(
        "ranks = 2
         dataset data { format = raw; file_size = 4 KiB }
         phase p { read = data | draw(20); batch = 1; compute = 10 ms; think = uniform(0 ms, 80 ms) }",
    );
    let ranks = |flags| json(2, LAUNCHERS[0], &sandbox, &format!("exec w.wl {flags}"))["phases"][0]["ranks"].clone();
    let (together, apart) = (ranks(""), ranks("--set p.barrier=false"));
    assert_close(&together[0]["au"], together[1]["au"].as_f64().unwrap());
    assert!(column(&together, "barrier_wait_seconds").iter().any(|wait| wait.as_f64() > Some(0.0)));
    assert_eq!(column(&apart, "barrier_wait_seconds"), [0.0, 0.0]);
    assert_ne!(apart[0]["au"], apart[1]["au"]);
}

#[test]
#[ignore = "needs MPI"]
fn all_hosts_stop_on_one_step_and_meet_for_checkpoints() {
    let sandbox = Sandbox::with(
        "ranks = 4
         dataset data { format = raw; files = 4; file_size = 4 KiB }
         model m { size = 1 MB; zero = 3; keep = 2 }
         phase train {
           read = data | shard | draw(1e6); batch = 1; compute = 3 ms; think = uniform(0 ms, 9 ms); duration = 0.6 s
           phase save { save = m; every = 7 steps; after = 1 step }
         }
         phase load { load = m; shift = 1 host; decode = verify }",
    );
    for (launcher, flags) in LAUNCHERS.into_iter().flat_map(|launcher| {
        ["", "--set train.barrier=false", "--set train.save.background=true --set train.save.fsync=false"]
            .map(|flags| (launcher, flags))
    }) {
        let phases = json(3, launcher, &sandbox, &format!("exec w.wl {flags}"))["phases"].clone();
        let steps = phases[0]["steps"].as_u64().unwrap();
        assert_eq!(column(&phases[0]["ranks"], "samples"), [steps; 4], "{flags}");
        assert_eq!(column(&phases, "status"), ["capped", "complete", "complete"]);
        assert_eq!([&phases[1]["epochs_run"], &phases[2]["bytes"]], [steps.div_ceil(7), 1_000_000], "{flags}");
    }
}

#[test]
#[ignore = "needs MPI"]
fn a_shared_file_is_read_as_far_as_all_hosts_wrote_it() {
    let sandbox = Sandbox::with(
        "ranks = 3
         dataset shared { format = raw; file_size = 47_008 B * 3000 }
         phase fill { write = shared | blocks(47_008 B) | shard; rate = 300/s; duration = 0.5 s }
         phase back { read = shared | blocks(47_008 B) | shard; shift = 1 host; decode = verify }",
    );
    let phases = json(2, LAUNCHERS[1], &sandbox, "exec w.wl")["phases"].clone();
    assert!(
        phases[0]["requests"].as_u64().is_some_and(|requests| (1..=152).contains(&requests)),
        "the rate is that of all"
    );
    assert_eq!(phases[0]["bytes"], phases[1]["bytes"]);
    assert_eq!(sandbox.simulate("w.wl --set cluster.hosts=2 --phase fill")["phases"][0]["requests"], 300 / 2);
}

#[test]
#[ignore = "needs MPI"]
fn jobs_tiers_and_transforms_add_up_over_hosts() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "w.wl",
        "storage slow { }
         storage fast { url = \"fast\"; capacity = 8 MiB; backing = slow }
         workload a {
           ranks = 2
           dataset table { format = parquet; files = 4; samples_per_file = 500; column x { type = int64; length = 3 } }
           phase p { read = table | shard; transform = [x | hash(10)]; epochs = 2 }
         }
         workload b extends a { table.storage = fast; p.read = table | take(2) | shard }
         workload both { jobs = [a, b] }",
    );
    let (alone, spread) = (sandbox.json("exec w.wl"), json(2, LAUNCHERS[0], &sandbox, "exec w.wl"));
    for path in
        ["/together/bytes", "/together/traffic", "/phases/0/transforms/0/weighted_sum", "/phases/1/tier/hit_ratio"]
    {
        assert!(
            alone.pointer(path).is_some_and(|value| !value.is_null()) && alone.pointer(path) == spread.pointer(path),
            "{path}"
        );
    }
    sandbox.run("clean w.wl").exits(0);
    assert_eq!(fs::read_dir(sandbox.path("fast")).map_or(0, Iterator::count), 0);
}

/// Runs two hosts in the folders `a` and `b`, where a relative path is each one's own.
fn apart(sandbox: &Sandbox, arguments: &str) -> Ran {
    let hosts = ["a", "b"].map(|folder| format!("-np 1 -wdir \"$PWD/{folder}\" \"$WLRUN\" {arguments}"));
    sandbox.shell(&format!("mkdir -p a b; timeout 100 {} {}", LAUNCHERS[0], hosts.join(" : ")))
}

#[test]
#[ignore = "needs MPI"]
fn each_host_stages_its_own_files() {
    let sandbox = Sandbox::with(
        "ranks = 4
         dataset remote { format = raw; files = 8; file_size = 9 kB; names = \"#\" }
         dataset local extends remote { storage.url = \"nvme\"; storage.scope = host }
         phase stage { copy = remote | shard; to = local }
         phase train { read = local | shard | shuffle; decode = verify }",
    );
    apart(&sandbox, "exec ../w.wl --data ../shared").exits(0);
    let staged = |host: &str| {
        Vec::from_iter(sandbox.tree(&format!("{host}/nvme/w/local")).into_keys().filter(|name| !name.starts_with('.')))
    };
    assert_eq!(
        [staged("a"), staged("b")],
        [["0.bin", "1.bin", "4.bin", "5.bin"], ["2.bin", "3.bin", "6.bin", "7.bin"]]
    );
    // The proof goes by the hosts that it runs on.
    let shuffled = apart(&sandbox, "exec ../w.wl --data ../shared --set 'train.read=local|reverse|shard'").exits(2);
    assert!(shuffled.stderr.contains("its host 0 does not stage"));
}

#[test]
#[ignore = "needs MPI"]
fn a_host_of_another_version_is_named_before_anything_is_written() {
    let (sandbox, version) = (Sandbox::with(TRAIN), env!("CARGO_PKG_VERSION"));
    let other = version.replace(|character: char| character.is_ascii_digit(), "9");
    let pattern = version.replace('.', "[.]");
    sandbox.shell(&format!("LC_ALL=C sed 's/{pattern}/{other}/g' \"$WLRUN\" > other && chmod +x other")).exits(0);
    for launcher in LAUNCHERS {
        let ran = on(1, launcher, &sandbox, "exec w.wl : -np 1 ./other exec w.wl").exits(2);
        let told = ran.stderr.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(told.contains("hosts_differ") && told.contains("host 1") && told.contains(&other), "{told}");
        assert!(!sandbox.path("wl-data").exists());
    }
}

/// Returns a result's first error, without this machine's name.
fn first_error(result: &Value) -> String {
    let [code, message, help] = ["code", "message", "help"].map(|key| result["errors"][0][key].as_str().unwrap());
    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let message =
        message.replace(&format!("({machine})"), "(MACHINE)").replace(&format!("{machine} was"), "MACHINE was");
    format!("[{code}] {message}\n  help: {help}\n")
}

#[test]
#[ignore = "needs MPI"]
fn what_is_wrong_before_a_run_names_its_host() {
    let (sandbox, mut seen) = (Sandbox::with(TRAIN), String::new());
    seen += &first_error(&apart(&sandbox, "exec ../w.wl --format json").exits(2).json());
    sandbox.run("gen w.wl --data a/wl-data").exits(0);
    seen += &first_error(&apart(&sandbox, "exec ../w.wl --format json").exits(2).json());
    sandbox.write("e.wl", "workload e { ranks = 2; dataset d { existing = \"*.bin\" }; phase p { read = d } }");
    [("a/wl-data/0.bin", "same"), ("b/wl-data/0.bin", "longer")]
        .iter()
        .for_each(|(name, text)| sandbox.write(name, text));
    seen += &first_error(&apart(&sandbox, "exec ../e.wl --format json").exits(2).json());
    let with =
        |variables: &str| sandbox.shell(&format!("{variables} \"$WLRUN\" exec w.wl --format json")).exits(3).json();
    seen += &first_error(&with("PMI_SIZE=2 WLRUN_MPI_LIBRARY=libnone.so"));
    assert_snapshot!(seen);

    for flags in ["--set cluster.hosts=3", "--set ranks=1"] {
        assert!(
            on(2, LAUNCHERS[1], &sandbox, &format!("exec w.wl {flags}"))
                .exits(2)
                .stderr
                .contains("wlrun::hosts_differ")
        );
    }
    let mixed = sandbox.shell(&format!(
        "WLRUN_MPI_LIBRARY=libmpich.so.12 UCX_TLS=self,posix FI_PROVIDER=shm timeout 100 {} -np 2 \"$WLRUN\" exec w.wl",
        LAUNCHERS[0]
    ));
    assert!(mixed.exits(3).stderr.contains("wlrun::mpi_unavailable"));
}

#[test]
#[ignore = "needs MPI"]
fn a_fault_on_one_host_ends_all_without_a_score() {
    let sandbox = Sandbox::with(
        "ranks = 3
         dataset data { format = raw; files = 3; file_size = 9 kB; names = \"#\" }
         phase p { read = data | shard | draw(1e9) }",
    );
    sandbox.run("gen w.wl").exits(0);
    sandbox.write("wl-data/w/data/2.bin", "short");
    for launcher in LAUNCHERS {
        on(3, launcher, &sandbox, "exec w.wl --out out").exits(3);
        let result = saved(&sandbox);
        let message = result["errors"][0]["message"].as_str().unwrap();
        assert!(message.starts_with("host 2 (") && message.contains("): rank 2: "), "{message}");
        assert_eq!([&result["status"], &result["phases"][0]["status"]], ["failed", "failed"]);
        assert!(result["phases"][0]["bytes_per_second"].is_null());
    }
}

/// Starts an endless run on three hosts, and gives their processes once all are reading.
fn endless(sandbox: &Sandbox, launcher: &str) -> (Child, Vec<Pid>) {
    let note = "echo $$ > pid${OMPI_COMM_WORLD_RANK:-$PMI_RANK}; exec \"$WLRUN\" \"$@\"";
    let run = "exec w.wl --out out --host-timeout 3 --set train.epochs=unlimited --set train.duration=1h";
    let script = format!("exec timeout 100 {launcher} -np 3 sh -c '{note}' sh {run}");
    let child = sandbox.command("sh").args(["-c", &script]).spawn().unwrap();
    let pid = |host| fs::read_to_string(sandbox.path(&format!("pid{host}"))).ok()?.trim().parse::<i32>().ok();
    let is_reading = |pid| {
        let mut threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        threads.any(|thread| fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| name == "wlrun-io\n"))
    };
    wait_until(|| (0..3).all(|host| pid(host).is_some_and(is_reading)));
    (child, (0..3).flat_map(pid).flat_map(Pid::from_raw).collect())
}

#[test]
#[ignore = "needs MPI"]
fn a_killed_or_stopped_host_ends_the_run() {
    for (launcher, (host, signal)) in LAUNCHERS
        .into_iter()
        .flat_map(|launcher| [(2, Signal::KILL), (2, Signal::STOP), (0, Signal::STOP)].map(|fault| (launcher, fault)))
    {
        let sandbox = Sandbox::with(TRAIN);
        let (child, pids) = endless(&sandbox, launcher);
        kill_process(pids[host], signal).unwrap();
        let ran = Ran::from(child);
        // 124 would be `timeout`.
        assert!(!matches!(ran.status, Some(0 | 124)), "{:?} {}", ran.status, ran.stderr);
        assert!(
            !sandbox.path("out/result.json").exists() || saved(&sandbox)["phases"][0]["bytes_per_second"].is_null()
        );
        if signal == Signal::STOP {
            assert!(ran.stderr.contains(&format!("nothing has been heard of host {host} (")), "{}", ran.stderr);
        }
        if (launcher, host, signal) == (LAUNCHERS[0], 2, Signal::STOP) {
            assert_snapshot!(first_error(&saved(&sandbox)));
        }
    }
}

/// Two machines with names and networks of their own, and a cable between them.
#[test]
#[ignore = "needs MPI, iproute2 and the right to make namespaces"]
fn hosts_run_across_a_network() {
    let sandbox = Sandbox::with(TRAIN);
    sandbox.write("agent", "#!/bin/sh\nshift\nexec ip netns exec far unshare --uts sh -c \"hostname far; $*\"\n");
    sandbox.write(
        "network",
        "set -e; chmod +x agent; mount -t tmpfs tmpfs /run; hostname near
         ip netns add far; ip link add near type veth peer name far netns far
         ip address add 10.0.0.1/24 dev near; ip link set near up; ip link set lo up
         ip -n far address add 10.0.0.2/24 dev far; ip -n far link set far up; ip -n far link set lo up
         exec timeout 100 mpirun.openmpi --allow-run-as-root --bind-to none --mca pml ob1 --mca btl self,tcp \
           --mca plm_rsh_agent \"$PWD/agent\" --host 10.0.0.1,10.0.0.2 \"$WLRUN\" exec w.wl --format json",
    );
    let as_root = if rustix::process::geteuid().is_root() { "" } else { "--map-root-user" };
    let result = sandbox.shell(&format!("unshare {as_root} --net --mount --uts sh network")).exits(0).json();
    assert_eq!(column(&result["phases"][0]["hosts"], "name"), ["near", "far"]);
    assert_eq!(column(&result["phases"][0]["hosts"], "samples"), [2 * 2 * 16, 2 * 3 * 16]);
    assert!(!codes(&result["warnings"]).contains(&"shared_machine"));
}

#[test]
#[ignore = "needs MPI"]
fn what_mpi_io_writes_verifies_through_plain_reads() {
    let ways = ["mpiio", "mpiio(aggregators: 2, buffer: 64 KiB)"];
    for (launcher, way) in LAUNCHERS.into_iter().flat_map(|launcher| ways.map(|way| (launcher, way))) {
        // The ranks do not divide among the hosts, nor the records among the ranks.
        let sandbox = Sandbox::with(&format!(
            "ranks = 4
             dataset shared {{ format = raw; file_size = 47_008 B * 41 + 5 B }}
             phase fill {{ write = shared | blocks(47_008 B) | shard; io = {way}; epochs = 2 }}
             phase back {{ read = shared | blocks(47_008 B) | shard; io = {way}; shift = 1 host; decode = verify }}
             phase plain {{ read = shared | blocks(1 MiB) | shard; decode = verify }}"
        ));
        let result = json(3, launcher, &sandbox, "exec w.wl --out out");
        assert_eq!(column(&result["phases"], "bytes"), [2, 1, 1].map(|times| times * (47_008 * 41 + 5)), "{way}");
        sandbox.json("exec w.wl --phase plain");
        assert!(String::from_utf8(sandbox.read("out/resolved.wl")).unwrap().contains(&format!("io = {way}\n")));

        let (name, bytes) = sandbox.tree("wl-data").into_iter().find(|(name, _)| name.ends_with(".bin")).unwrap();
        sandbox.write(&format!("wl-data/{name}"), &bytes[..1_000_000]);
        let short = on(3, launcher, &sandbox, "exec w.wl --phase back --format json").exits(3).json();
        assert_eq!(codes(&short["errors"]), ["short_file"], "{way}");
    }
}

/// With one aggregator, only one process writes. MPICH's library shows which hints it took.
#[test]
#[ignore = "needs MPI and strace"]
fn collective_calls_go_through_their_aggregators() {
    let writers = |way: &str| {
        let sandbox = Sandbox::with(&format!(
            "ranks = 2
             dataset shared {{ format = raw; file_size = 47_008 B * 40 }}
             phase fill {{ write = shared | blocks(47_008 B) | shard; io = {way} }}"
        ));
        let threads = crate::run::planned_requests::traced_under(&sandbox, &format!("{} -np 2", LAUNCHERS[1]));
        let sizes =
            threads.iter().map(|ops| ops.iter().filter(|op| op.0 == "write").map(|op| op.3).collect::<BTreeSet<_>>());
        (
            sizes.filter(|sizes| !sizes.is_empty()).collect::<Vec<_>>(),
            codes(&saved(&sandbox)["warnings"]).contains(&"hint_not_taken"),
        )
    };
    assert_eq!(writers("mpiio"), (vec![[47_008].into(); 2], false));
    assert_eq!(writers("mpiio(aggregators: 1)"), (vec![[2 * 47_008].into()], false));
    assert!(writers("mpiio(aggregators: 9)").1);
}

#[test]
#[ignore = "needs MPI"]
fn the_io500_patterns_run_with_and_without_a_launcher() {
    let sandbox = Sandbox::new();
    for (name, flags, requests) in [
        ("ior_easy", "--set size_per_rank=4MiB", vec![8; 2]),
        ("ior_hard", "--set segments=9", vec![36; 2]),
        ("mdtest", "--workload mdtest_easy --set files_per_rank=9", vec![36; 3]),
        ("mdtest", "--set files_per_rank=9", vec![36; 4]),
    ] {
        assert_eq!(
            column(&json(2, LAUNCHERS[0], &sandbox, &format!("exec std/io500/{name} {flags}"))["phases"], "requests"),
            requests
        );
    }
    let alone = "WLRUN_MPI_LIBRARY=libmpich.so.12 UCX_TLS=self,posix FI_PROVIDER=shm \"$WLRUN\" exec std/io500/ior_hard --set segments=9 \
                 --set 'write.io=mpiio(buffer: 1 MiB)' --set read.decode=verify --format json";
    assert_eq!(column(&sandbox.shell(alone).exits(0).json()["phases"], "requests"), [36; 2]);
}

/// Under strace, ROMIO makes one `pread` at a time in a process, and Open MPI's own component makes several.
#[test]
#[ignore = "needs MPI"]
fn calls_that_the_library_makes_one_at_a_time_do_not_count_as_in_flight() {
    let sandbox = Sandbox::with(
        "ranks = 2
         dataset data { format = raw; files = 32; file_size = 4 MiB }
         phase p { read = data | shard; io = mpiio; workers = 8; request = 64 KiB }",
    );
    for (launcher, is_romio) in [(LAUNCHERS[0], false), (LAUNCHERS[1], true)] {
        let result = json(2, launcher, &sandbox, "exec w.wl");
        assert_eq!(codes(&result["warnings"]).contains(&"one_call_at_a_time"), is_romio);
        assert!(!is_romio || result["phases"][0]["concurrency"]["reached"].as_f64() <= Some(2.0));
    }
    let one_each = json(2, LAUNCHERS[1], &sandbox, "exec w.wl --set p.workers=1");
    assert!(!codes(&one_each["warnings"]).contains(&"one_call_at_a_time"));
}

/// Four processes are on two machines, `node0` and `node1`, in the order that `machine_of_process` gives.
#[test]
#[ignore = "needs MPI, strace and the right to make namespaces"]
fn a_shift_by_one_host_reads_on_another_machine() {
    for machine_of_process in ["OMPI_COMM_WORLD_RANK / 2", "OMPI_COMM_WORLD_RANK % 2"] {
        let sandbox = Sandbox::with(
            "ranks = 4; model m { size = 4 MiB; zero = 3 }; phase s { save = m }; phase l { load = m; shift = 1 host }",
        );
        let trace = "strace -f -y -s0 -e trace=pread64,pwrite64 -o trace.$node.$OMPI_COMM_WORLD_RANK";
        sandbox.write(
            "host",
            format!("node=node$(({machine_of_process}))\nexec unshare --uts sh -c \"hostname $node; exec {trace} $*\""),
        );
        let as_root = if rustix::process::geteuid().is_root() { "" } else { "unshare --map-root-user" };
        sandbox
            .shell(&format!("{as_root} {} -np 4 sh host \"$WLRUN\" exec w.wl --engine threads", LAUNCHERS[0]))
            .exits(0);
        let shards = |node: &str, call: &str| {
            sandbox.shell(&format!("cat trace.{node}.* | grep {call} | grep -o 'rank[0-9]*' | sort -u")).exits(0).stdout
        };
        assert_eq!(shards("node0", "pwrite64").lines().count(), 2);
        assert_eq!(shards("node0", "pwrite64"), shards("node1", "pread64"));
        assert_eq!(shards("node1", "pwrite64"), shards("node0", "pread64"));
    }
}
