//! fio's job files.

use std::collections::BTreeMap;

use crate::support::sandbox::Sandbox;

/// How many reads and writes of each size there were.
type Tally = BTreeMap<(String, u64), u64>;

fn of_wlrun(sandbox: &Sandbox, source: &str) -> Tally {
    let mut tally = Tally::new();
    for op in sandbox.run(&format!("plan {source} --ops")).exits(0).lines() {
        *tally.entry((op["op"].as_str().unwrap().into(), op["length"].as_u64().unwrap())).or_default() += 1;
    }
    let phases = sandbox.json(&format!("exec {source}"))["phases"].take();
    let requests = phases
        .as_array()
        .unwrap()
        .iter()
        .filter(|phase| phase["turns"].is_null())
        .map(|phase| phase["requests"].as_u64().unwrap());
    assert_eq!(requests.sum::<u64>(), tally.values().sum::<u64>());
    tally
}

/// From fio's own log of each request.
fn of_fio(sandbox: &Sandbox, text: &str) -> Tally {
    sandbox.write("fio/logged.fio", format!("[global]\nwrite_lat_log=log\n{text}"));
    sandbox.shell("cd fio && fio logged.fio").exits(0);
    let mut tally = Tally::new();
    for (_, log) in sandbox.tree("fio").into_iter().filter(|(name, _)| name.starts_with("log_lat.")) {
        for line in String::from_utf8(log).unwrap().lines() {
            let columns: Vec<u64> = line.split(", ").take(4).map(|column| column.parse().unwrap()).collect();
            *tally.entry((["read", "write"][columns[2] as usize].into(), columns[3])).or_default() += 1;
        }
    }
    tally
}

#[test]
#[ignore = "needs fio"]
fn an_imported_job_issues_fios_requests() {
    for job in [
        "[a]\nsize=1m",
        "[a]\nrw=read\nbs=2m\nsize=9m\nnumjobs=3",
        "[a]\nrw=randread\nbs=4k\nsize=2M\nioengine=libaio\niodepth=8\ndirect=1\nloops=2",
        "[a]\nrw=randwrite\nbs=8KiB\nsize=1MiB\nend_fsync=1",
        "[a]\nrw=write\nbs=4k,64k\nsize=1000k\nnrfiles=3",
        "[a]\nrw=randread\nsize=4m\nio_size=1m\nnorandommap",
        "[a]\nrw=randread\nsize=1m\nio_size=2500k\nrandom_distribution=zipf:1.2",
        "[a]\nsize=1m\nio_size=3m\nbs=16k",
        "[a]\nsize=4m\nnumber_ios=100\noffset=1m",
        "[a]\nfilesize=64k\nnrfiles=10\nbs=16k\nioengine=mmap",
        "[a]\nfilename=f\nsize=1m\nnumjobs=4\noffset_increment=1m\nbs=32k\nrw=write",
        "[a]\nfilename=f\nsize=1m\nnumjobs=2\nbs=32k",
        "[global]\nfilename=f\nsize=1m\n[w]\nrw=write\nbs=128k\n[r]\nstonewall\nrw=randread",
        "[global]\nsize=1m\nkb_base=1000\n[a]\nbs=10k\nnumjobs=2\n[b] ; at once\nrw=write\nbs=4Ki",
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("a.fio", job);
        assert_eq!(sandbox.shell("$WLRUN import a.fio > w.wl && $WLRUN fmt --check w.wl").exits(0).stderr, "", "{job}");
        assert_eq!(of_wlrun(&sandbox, "w.wl"), of_fio(&sandbox, job), "{job}");
    }
}

#[test]
#[ignore = "needs fio"]
fn an_exported_job_issues_wlruns_requests() {
    for phases in [
        "phase p { read = data | shard; request = 256 KiB; workers = 2; epochs = 2 }",
        "phase p { read = data | shard | blocks(4 KiB) | shuffle; workers = 8; io = direct }",
        "phase p { read = data | shard | blocks(16 KiB) | draw(100, by: zipf(1.1)) }",
        "phase w { write = data | shard }; phase r { read = data | shard | take(50%); request = 64 KiB }",
    ] {
        let sandbox = Sandbox::with(&format!(
            "ranks = 2; dataset data {{ format = raw; files = 8; file_size = 1 MiB }}; {phases}"
        ));
        let exported = sandbox.run("export w.wl --to fio --data fio").exits(0);
        assert_eq!(
            (of_fio(&sandbox, &exported.stdout), &*exported.stderr),
            (of_wlrun(&sandbox, "w.wl"), ""),
            "{phases}"
        );
    }
}

#[test]
fn what_is_not_carried_over_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("mixed.fio", "[global]\ndirectory=/mnt\ngroup_reporting\n[db]\nrw=randrw\nrwmixread=70\nsize=4000k\nverify=crc32c\nruntime=1m\ntime_based");
    let commands = [
        "import --approximate mixed.fio",
        "import --approximate -- srun -n4 ior -a HDF5 -b 4m -t 1m -wY -o /mnt/f",
        "export std/quickstart --to fio --data /mnt",
    ];
    let shown = commands.map(|command| sandbox.run(command).exits(0)).map(|ran| ran.stderr + &ran.stdout);
    insta::assert_snapshot!(shown.join("\n"));
    for (job, named) in [
        ("rw=trim", "`rw=trim`"),
        ("filename=/dev/sda", "never writes to a device"),
        ("size=20%", "`size=20%`"),
        ("bs=${BS}", "variables"),
        ("bs=4k", "no `size`"),
    ] {
        sandbox.write("a.fio", format!("[a]\n{job}"));
        assert!(sandbox.run("import a.fio").exits(2).stderr.contains(named), "{job}");
    }
    assert!(sandbox.run("export std/examples/pretrain --to fio").exits(2).stderr.contains("fio cannot express `load`"));
}

#[test]
fn the_export_names_a_warmup_and_a_transform_that_it_leaves_out() {
    let sandbox = Sandbox::with(
        "dataset table { format = parquet; samples_per_file = 8; column dense { type = float32 } }
        phase train { read = table; batch = 1; compute = 1 ms; warmup = 1 s; transform = dense | clamp(-2, 2) }",
    );
    let notes = sandbox.run("export w.wl --to fio --data /mnt").exits(0).stderr;
    for field in ["warmup", "transform"] {
        assert!(notes.contains(&format!("`train.{field}` is not carried over")), "{notes}");
    }
}
