//! What each group of fio's options becomes. The expected values follow fio's manual, or come from fio itself.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::sandbox::Sandbox;

/// Imports a job whose options are separated by spaces.
fn imported(options: &str) -> Sandbox {
    let sandbox = with_job(options);
    sandbox.shell("BLOCK=16k $WLRUN import a.fio > w.wl && $WLRUN fmt --check w.wl").exits(0);
    sandbox
}

fn with_job(options: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let section = if options.contains('[') { "[global]" } else { "[job]" };
    sandbox.write("a.fio", format!("{section}\n{}\n", options.replace(' ', "\n")));
    sandbox
}

fn ops(options: &str) -> Vec<Value> {
    imported(options).run("plan w.wl --ops").exits(0).lines()
}

fn offsets(ops: &[Value], key: &str, value: impl Into<Value>) -> Vec<u64> {
    let value = value.into();
    ops.iter().filter(|op| op[key] == value).map(|op| op["offset"].as_u64().unwrap()).collect()
}

/// The phases of a simulation on storage whose every request takes 1 ms.
fn simulated(options: &str) -> Value {
    let sandbox = imported(options);
    let text = String::from_utf8(sandbox.read("w.wl")).unwrap();
    let text = text.replace("format = raw", "format = raw; storage = disk");
    sandbox.write("w.wl", format!("storage disk {{ latency = 1 ms }}\n{text}"));
    sandbox.json("simulate w.wl")["phases"].take()
}

fn assert_near(figure: &Value, expected: f64) {
    assert!((figure.as_f64().unwrap() / expected - 1.0).abs() < 0.02, "{figure}, not {expected}");
}

#[test]
fn each_job_and_each_direction_has_its_own_random_order() {
    let clones = ops("filename=f size=1m rw=randread numjobs=2");
    let [first, second] = [0, 1].map(|rank| offsets(&clones, "rank", rank));
    assert_ne!(first, second);
    assert_eq!(BTreeSet::from_iter(first), BTreeSet::from_iter(second));
    for between in ["", "stonewall"] {
        let jobs = ops(&format!("filename=f size=1m [r] rw=randread [w] rw=randwrite {between}"));
        assert_ne!(offsets(&jobs, "op", "read"), offsets(&jobs, "op", "write"));
    }
    let drawn = ops("size=1m rw=randrw norandommap");
    assert_ne!(offsets(&drawn, "op", "read"), offsets(&drawn, "op", "write"));
    for (options, repeats) in [("", true), ("randrepeat=0", false), ("norandommap", false)] {
        let loops = ops(&format!("size=1m rw=randread loops=2 {options}"));
        assert_eq!(offsets(&loops, "epoch", 0) == offsets(&loops, "epoch", 1), repeats);
    }
    // fio multiplies `number_ios` by `loops`, and goes on with the same pass.
    let limited = ops("size=1m rw=randread number_ios=10 loops=2");
    assert_eq!(BTreeSet::from_iter(offsets(&limited, "op", "read")).len(), 20);
    assert_eq!(ops("size=1m io_size=2m loops=3").len(), 3 * 256);
    // The random map gives each block to one direction.
    let mapped = ops("size=1m rw=randrw rwmixread=75");
    let [reads, writes] = ["read", "write"].map(|op| BTreeSet::from_iter(offsets(&mapped, "op", op)));
    assert_eq!((reads.len(), writes.len(), reads.union(&writes).count()), (192, 64, 256));
}

#[test]
fn the_engine_and_think_time_decide_the_requests_in_flight() {
    for (options, requests_per_second) in [
        ("ioengine=libaio direct=1", 16_000.0),
        ("ioengine=io_uring", 16_000.0),
        ("ioengine=libaio", 1000.0),
        ("ioengine=posixaio direct=1", 1000.0),
        ("ioengine=libaio direct=1 thinktime=9ms", 100.0),
        ("ioengine=libaio direct=1 thinktime=8ms thinktime_blocks=32", 3200.0),
    ] {
        let phases = simulated(&format!("size=4m rw=randread iodepth=16 {options}"));
        assert_near(&phases[0]["requests_per_second"], requests_per_second);
    }
}

#[test]
fn the_rates_of_a_mix_decide_its_shares() {
    for (rates, reads, writes) in
        [("rate_iops=90,10", 90.0, 10.0), ("rate_iops=50", 50.0, 50.0), ("rate=400k,200k numjobs=2", 200.0, 100.0)]
    {
        let phases = simulated(&format!("size=64m rw=randrw rwmixread=70 time_based runtime=10 {rates}"));
        assert_near(&phases[1]["requests_per_second"], reads);
        assert_near(&phases[2]["requests_per_second"], writes);
    }
}

#[test]
fn a_ramp_and_a_verification_are_phases_of_their_own() {
    let phases = simulated("size=1m rw=randwrite time_based runtime=3 ramp_time=2 end_fsync=1");
    assert_near(&phases[0]["seconds"], 2.0);
    assert_near(&phases[1]["seconds"], 3.0);
    assert_eq!([&phases[0]["syncs"], &phases[1]["syncs"]], [0, 1]);

    let sandbox = imported("size=1m io_size=400k rw=randwrite verify=crc32c fdatasync=10");
    let ops = sandbox.run("plan w.wl --ops").exits(0).lines();
    assert_eq!(offsets(&ops, "op", "read"), offsets(&ops, "op", "write"));
    let phases = sandbox.json("exec w.wl")["phases"].take();
    assert_eq!([&phases[0]["syncs"], &phases[1]["requests"]], [10, 100]);
}

#[test]
fn files_are_shared_by_name_and_served_in_turn() {
    let paths = |options: &str| ops(options).iter().map(|op| op["path"].to_string()).collect::<Vec<_>>();
    let distinct = |options: &str| BTreeSet::from_iter(paths(options)).len();
    let jobs = "size=64k nrfiles=2 numjobs=3 [put] rw=write [get] stonewall";
    assert_eq!(distinct(jobs), 12);
    assert_eq!(distinct(&format!("filename_format=part.$jobnum.$filenum {jobs}")), 6);
    assert_eq!(distinct(&format!("filename=a:b {jobs}")), 2);
    for order in ["rw=read", "rw=randread", "rw=randread norandommap"] {
        let in_turn = paths(&format!("size=256k nrfiles=2 {order}"));
        assert!(in_turn.len() == 64 && in_turn.windows(2).all(|pair| pair[0] != pair[1]), "{order}");
    }
    let one_by_one = paths("size=16k nrfiles=2 file_service_type=sequential");
    assert!(one_by_one[0] == one_by_one[1] && one_by_one[0] != one_by_one[2]);
}

#[test]
fn variables_are_expanded_and_file_operations_move_no_data() {
    assert_eq!(ops("bs=${BLOCK} size=(4*16k)").len(), 4);
    for (engine, verb) in [
        ("filecreate", "write"),
        ("filestat", "stat"),
        ("filedelete", "delete"),
        ("dircreate", "mkdir"),
        ("dirstat", "stat"),
        ("dirdelete", "delete"),
    ] {
        let phases = imported(&format!("ioengine={engine} nrfiles=5 filesize=64k numjobs=2")).json("exec w.wl");
        let phase = &phases["phases"][0];
        assert_eq!((phase["verb"].as_str(), phase["requests"].as_u64()), (Some(verb), Some(10)));
        assert_eq!(phase["bytes"], 0);
    }
    let jobs = "[a] ioengine=filecreate [b] stonewall ioengine=filestat [c] stonewall ioengine=filedelete";
    let sandbox = imported(&format!("create_on_open=1 nrfiles=5 filesize=4k filename_format=f.$filenum {jobs}"));
    assert_eq!(sandbox.json("plan w.wl")["datasets"][0]["bytes"], 0);
    assert_eq!(sandbox.json("exec w.wl")["phases"][2]["requests"], 5);
}

#[test]
fn each_difference_is_refused_and_can_be_approximated() {
    for (options, named) in [
        ("ioengine=null", "ioengine=null"),
        ("ioengine=dircreate loops=2", "creates each directory once"),
        ("filename=f [a] ioengine=filecreate [b] stonewall ioengine=filestat", "only opens them"),
        ("rw=read:4k", "rw=read:4k"),
        ("startdelay=5", "startdelay"),
        ("rw=randrw rate_iops=100,", "rate_iops"),
        ("rw=randread bsrange=4k-8k runtime=5", "bsrange"),
        ("rw=randrw bs=4k,16k", "bs=4k,16k"),
        ("rw=randread blockalign=512", "blockalign"),
        ("rw=randread random_distribution=pareto:0.9", "pareto"),
        ("rw=randread random_distribution=zipf:1.1 filename=f numjobs=2", "zipf"),
        ("rw=write fsync=1 ioengine=io_uring iodepth=8", "fsync=1"),
        ("rw=randrw fsync=4", "fsync=4"),
        ("rw=read offset=25%", "offset=25%"),
        ("rw=write verify=md5 loops=2", "verify=md5"),
        ("rw=rw thinktime=10 thinktime_blocks=4", "thinktime_blocks"),
        ("ioengine=libaio direct=1 iodepth=8 iodepth_batch_complete=8", "iodepth_batch_complete"),
        ("offset=1000", "offset"),
        ("filename_format=f.$filenum numjobs=2", "$jobnum"),
        ("ramp_time=1", "ramp_time"),
        ("filename=/dev/sda", "never writes to a device"),
        ("exitall [a] [b]", "exitall"),
        ("[a] directory=x [b] directory=y", "another directory"),
        ("[a] [b] [c] stonewall", "stonewall"),
    ] {
        let sandbox = with_job(&format!("size=1m {options}"));
        let errors = sandbox.run("import a.fio --format json").exits(2).json()["errors"].take();
        assert!(errors[0]["message"].as_str().unwrap().contains(named), "{options}: {errors}");
        let text = sandbox.run("import --approximate a.fio").exits(0).stdout;
        assert!(text.lines().nth(1).unwrap().contains(named), "{options}: {text}");
    }
}

#[test]
#[ignore = "needs fio"]
fn mixed_sizes_are_those_that_fio_issues() {
    for options in [
        "bsrange=4k-32k",
        "rw=randread bssplit=4k/50:64k/50",
        "rw=randread bssplit=4k/60:8k/:32k/ norandommap",
        "rw=randrw bsrange=4k-64k io_size=64m",
    ] {
        let sandbox = imported(&format!("size=128m {options}"));
        let theirs = sandbox.shell("fio --output-format=json --ioengine=null a.fio").exits(0).json()["jobs"][0].take();
        let of_fio = |key: &str| theirs["read"][key].as_f64().unwrap() + theirs["write"][key].as_f64().unwrap();
        let plan = sandbox.json("plan w.wl")["phases"][0].take();
        for (ours, key) in [(&plan["requests_per_epoch"], "total_ios"), (&plan["bytes_per_epoch"], "io_bytes")] {
            assert!((ours.as_f64().unwrap() / of_fio(key) - 1.0).abs() < 0.06, "{options}: {ours}, {}", of_fio(key));
        }
    }
}

#[test]
fn the_export_has_the_options_that_the_import_took() {
    for (options, exported) in [
        ("bssplit=4k/75:16k/25", "bssplit=4096/75:16384/25"),
        ("bsrange=4k-64k", "bsrange=4096-65536"),
        ("rw=write fsync=8", "fsync=8"),
        ("rw=write fdatasync=8", "fdatasync=8"),
        ("rw=write sync=dsync", "sync=dsync"),
        ("rw=write overwrite=1", "overwrite=1"),
        ("nrfiles=4", "file_service_type=roundrobin"),
    ] {
        let job = imported(&format!("size=1m {options}")).run("export w.wl --to fio --data /mnt").exits(0).stdout;
        assert!(job.lines().any(|line| line == exported), "{options}: {job}");
    }
}
