//! IOR and mdtest. `tests/bench/against_ior.py` holds the imports against the real tools.

use serde_json::Value;

use crate::support::sandbox::Sandbox;

/// A sandbox whose `w.wl` is the import of the arguments.
fn imported(arguments: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    import(&sandbox, arguments);
    sandbox
}

fn import(sandbox: &Sandbox, arguments: &str) {
    sandbox.shell(&format!("\"$WLRUN\" import {arguments} > w.wl")).exits(0);
}

fn ops(sandbox: &Sandbox, flags: &str) -> Vec<Value> {
    sandbox.run(&format!("plan w.wl --ops {flags}")).exits(0).lines()
}

fn numbers(ops: &[Value], key: &str) -> Vec<u64> {
    ops.iter().map(|op| op[key].as_u64().unwrap()).collect()
}

/// Runs the workload, and returns each phase's name and requests.
fn executed(sandbox: &Sandbox) -> String {
    let phases = sandbox.json("exec w.wl")["phases"].take();
    let describe = |phase: &Value| format!("{} {}", phase["name"].as_str().unwrap(), phase["requests"]);
    phases.as_array().unwrap().iter().map(describe).collect::<Vec<_>>().join(", ")
}

#[test]
fn offsets_are_those_of_iors_formula() {
    let (ranks, block, transfer, segments) = (3u64, 8192u64, 4096u64, 2u64);
    for (flag, is_shared) in [("", true), ("-F", false)] {
        let sandbox = imported(&format!("'mpirun -np 3 ./src/ior -r -b 8k -t4K -s 2 {flag}'"));
        let start = |segment| if is_shared { segment * ranks * block + block } else { segment * block };
        let expected: Vec<_> = (0..segments)
            .flat_map(|segment| (0..block / transfer).map(move |nth| start(segment) + nth * transfer))
            .collect();
        assert_eq!(numbers(&ops(&sandbox, "--rank 1"), "offset"), expected);
    }
    imported("--approximate -- ior -a MPIIO -c -C -e -z -N 2 -i 2 -D 5 -R");
}

#[test]
fn random_transfers_finish_one_segment_before_the_next() {
    for (flag, segment) in [("-F", 64 << 10), ("", 128 << 10)] {
        let sandbox = imported(&format!("--approximate -- mpirun -np 2 ior -r -z -b 64k -t 4k -s 3 {flag}"));
        let offsets = numbers(&ops(&sandbox, "--rank 1"), "offset");
        assert!(offsets.len() == 48 && !offsets.is_sorted() && offsets.is_sorted_by_key(|offset| offset / segment));
    }
}

#[test]
fn repetitions_keep_iors_order() {
    for (flags, expected) in [
        ("", "write 4, read 4, remove 1, write_2 4, read_2 4, remove_2 1"),
        ("-F -k -w -W", "write 4, check 4, remove 2, write_2 4, check_2 4"),
        ("-k -E -w", "write 4, write_2 4"),
        ("-r", "read 4, read_2 4"),
    ] {
        let sandbox = imported(&format!("-- mpirun -np 2 ior -b 8k -t 4k -i 2 {flags}"));
        sandbox.run("fmt --check w.wl").exits(0);
        assert_eq!(executed(&sandbox), expected);
    }
}

#[test]
fn a_repetition_starts_anew_after_a_deadline() {
    let sandbox = imported("--approximate -- mpirun -np 2 ior -w -z -b 4m -t 4k -i 2 -D 1 -O interIODelay=20000");
    let phases = sandbox.json("exec w.wl --set write.duration=100ms --set write_2.duration=100ms")["phases"].take();
    let requests = numbers(phases.as_array().unwrap(), "requests");
    assert!(matches!(requests[..], [1..=20, 1, 1..=20, 1]), "{requests:?}");
}

#[test]
fn what_ior_refuses_is_refused() {
    let sandbox = Sandbox::new();
    for (flags, cure) in [
        ("-z -F -C -R -w", "--random-offset-seed=7"),
        ("-R", "-G 7"),
        ("-r -R", "-w"),
        ("-z -C", "-F"),
        ("-z -b 4k -t 4k -s 9", "-b 8k"),
        ("-b 24 -t 12", "-t 8"),
    ] {
        assert!(sandbox.run(&format!("import -- ior {flags}")).exits(2).stderr.contains("IOR refuses"), "{flags}");
        sandbox.run(&format!("import --approximate -- ior {flags}")).exits(0);
        sandbox.run(&format!("import -- ior {flags} {cure}")).exits(0);
    }
}

#[test]
fn random_offsets_and_deadlines_are_refused_only_where_they_differ() {
    let sandbox = Sandbox::new();
    for flags in ["-z", "-z -F -N 2", "-w -D 5 -i 2", "-r -D 5"] {
        sandbox.run(&format!("import -- ior {flags}")).exits(0);
    }
    assert!(sandbox.run("import --set ranks=2 -- ior -z").exits(2).stderr.contains("a random rank"));
    for (second, named) in [("writeFile=0\nreadFile=1", "divides"), ("useExistingTestFile=1", "overwrites")] {
        let first = "writeFile=1\nkeepFile=1\ndeadlineForStonewalling=5";
        sandbox
            .write("s.ior", format!("IOR START\n{first}\nRUN\ndeadlineForStonewalling=0\n{second}\nRUN\nIOR STOP\n"));
        assert!(sandbox.run("import s.ior").exits(2).stderr.contains(named), "{second}");
    }
}

#[test]
fn launchers_give_their_ranks() {
    let sandbox = Sandbox::new();
    for (launcher, ranks) in [
        ("", 1),
        ("A=1 time nice -n 5", 1),
        ("srun -N 4 --ntasks-per-node=16", 64),
        ("srun --nodes 3", 3),
        ("srun -J ior -N2 -n6 -c 4", 6),
        ("salloc -N 9 srun --ntasks=7", 7),
        ("/opt/bin/mpirun --mca a b -np 5 numactl -N 0", 5),
        ("mpirun -H a:4,b:4", 8),
        ("mpirun --host a,a,b", 3),
        ("mpirun -H a,b,c --map-by ppr:2:node:pe=4", 6),
        ("mpirun -H a:8,b:8 -N 3", 6),
        ("mpiexec.hydra -hosts a,b -ppn 5", 10),
        ("mpiexec -n 12 -ppn 4 -f hosts", 12),
        ("jsrun -n 4 -a 3", 12),
        ("aprun -n 8 -N 2", 8),
    ] {
        let text = sandbox.run(&format!("import -- {launcher} ior -r")).exits(0).stdout;
        assert!(text.contains(&format!("ranks = {ranks}\n")), "{launcher}: {text}");
    }
    assert!(sandbox.run("import -- mpirun -np 2 ior -N 8").exits(0).stdout.contains("ranks = 2\n"));
    for launcher in [
        "srun",
        "srun -N 2-4",
        "srun --ntasks-per-node=4",
        "srun -N 2 --ntasks-per-socket=4",
        "mpirun -np $NP",
        "mpirun --hostfile hosts -npernode 4",
        "mpirun -H a,b --map-by ppr:2:socket",
        "mpiexec -hosts a,b",
        "mpirun -np 1 other : -np 2",
        "./launch.sh",
    ] {
        let refused = sandbox.run(&format!("import --approximate -- {launcher} ior")).exits(2);
        assert!(refused.stderr.contains("how many ranks"), "{launcher}: {}", refused.stderr);
    }
    import(&sandbox, "--set ranks=3 -- srun ior -r -b 4k -t 4k");
    assert_eq!(numbers(&ops(&sandbox, ""), "rank"), [0, 1, 2]);
}

#[test]
fn a_job_script_gives_its_one_test() {
    let sandbox = Sandbox::new();
    let script = "#!/bin/sh\r\n#SBATCH -N 2\r\n#SBATCH --ntasks-per-node=3\r\nmodule load ior\r\n\
        srun ior -r \\\r\n  -b 4k -t 4k -o \"/a b/f\" > log 2>&1 # -b 8k\r\n";
    sandbox.write("job.sh", script);
    import(&sandbox, "job.sh");
    assert_eq!(numbers(&ops(&sandbox, ""), "offset"), [0, 1, 2, 3, 4, 5].map(|rank| rank * 4096));
    for line in ["srun ior -w", "echo 3 > /proc/sys/vm/drop_caches", "lfs setstripe -c 4 ."] {
        sandbox.write("job.sh", format!("{script}{line}"));
        assert!(sandbox.run("import job.sh").exits(2).stderr.contains("job.sh:7"), "{line}");
    }
}

#[test]
fn a_script_runs_its_tests_in_turn() {
    let sandbox = Sandbox::new();
    let script = "ignored\nior start\n  blockSize = 16k, TRANSFERSIZE=4k # small\n  writeFile=1\n  keepFile=1\nRUN\nRUN\n\
        writeFile=0\nreadFile=1\ntransferSize=8k\nIOR STOP\nblockSize=1\n";
    sandbox.write("s.ior", script);
    import(&sandbox, "s.ior");
    assert_eq!(executed(&sandbox), "write 4, remove 1, write_2 4, read 2");
    import(&sandbox, "-- mpirun -np 3 ior -F -s 2 -f s.ior");
    assert_eq!(ops(&sandbox, "--phase read").len(), 3 * 2 * 2);

    sandbox.write("s.ior", "IOR START\nnumTasks=2\nRUN\nnumTasks=4\nRUN\nIOR STOP\n");
    assert!(sandbox.run("import s.ior").exits(2).stderr.contains("this test has 4 ranks"));
    sandbox.write("s.ior", "IOR START\nblockSize\n");
    assert!(sandbox.run("import s.ior").exits(2).stderr.contains("s.ior:2"));
    assert!(sandbox.run("import -- ior -f absent").exits(2).stderr.contains("cannot read absent"));
}

#[test]
fn an_option_is_carried_over_harmless_or_a_difference() {
    let sandbox = Sandbox::new();
    let text = |flags: &str| sandbox.shell(&format!("\"$WLRUN\" import -- ior {flags}")).exits(0).stdout;
    let usual = text("-F -e -B -b 8m");
    for flags in [
        "-Feb8m --posix.odirect",
        "-O 'filePerProc=1, fsync=1' -O useO_DIRECT=1,blockSize=8MiB",
        "-F -e -B -b=8m -C=0 -vv -G 5 -O summaryFormat=JSON,stoneWallingWearOut=0 --mpiio.useFileView --hdf5.noFill",
    ] {
        assert_eq!(text(flags), usual, "{flags}");
    }
    assert!(text("-Y").contains("sync_every = 1\n"));
    for (flags, named) in [
        ("-a HDF5", "`HDF5`"),
        ("-Z", "`-Z`"),
        ("-z -z", "a second `-z`"),
        ("-z -N 2", "a random rank"),
        ("-D 5", "divides what was written"),
        ("-D 5 -w -W", "divides what was written"),
        ("-M 50%", "`-M`"),
        ("-w -D 5 -O stoneWallingWearOut=1", "`stoneWallingWearOut`"),
        ("-w -D 5 -k -E -i 2", "overwrites"),
        ("-a MPIIO --mpiio.useFileView", "`--mpiio.useFileView`"),
        ("-a MPIIO -Y", "`-Y`"),
        ("-F -o /a/f@/b/f", "several places"),
        ("--posix.gpfs.releasetoken 1", "`--posix.gpfs.releasetoken`"),
        ("-O newKey=0", "`newKey`"),
    ] {
        assert!(sandbox.run(&format!("import -- ior {flags}")).exits(2).stderr.contains(named), "{flags}");
        let near = sandbox.run(&format!("import --approximate -- ior {flags}")).exits(0).stdout;
        assert!(near.lines().nth(1).is_some_and(|line| line.starts_with('#') && line.contains(named)), "{near}");
    }
    for flags in ["-b 1.5m", "-t 0", "-b 3k -t 2k", "-b", "-i 1g", "-b 8p -t 8p -s 8p"] {
        sandbox.run(&format!("import --approximate -- ior {flags}")).exits(2);
    }
}

#[test]
fn mdtest_moves_each_phase_one_stride_further() {
    let sandbox = imported("-- mpirun -H a:4 mdtest -F -u -n 2 -w 3901 -e 1000 -N 1");
    let describe = |op: &Value| {
        let file = op["path"].as_str().unwrap().strip_prefix("mdtest/entries/").unwrap();
        format!("{} {file} {}", op["op"].as_str().unwrap(), op["length"])
    };
    let expected = [("write", 3901), ("stat", 0), ("read", 1000), ("delete", 0)].into_iter().enumerate().flat_map(
        |(owner, (op, length))| [owner, owner + 4].map(|file| format!("{op} {owner}/{file:08}.bin {length}")),
    );
    assert_eq!(Vec::from_iter(ops(&sandbox, "--rank 0").iter().map(describe)), Vec::from_iter(expected));
    assert_eq!(executed(&sandbox), "create 8, look_up 8, read 8, remove 8");
}

#[test]
fn mdtest_tests_directories_and_then_empty_files() {
    let sandbox = imported("-- mpirun -H a:4 mdtest -n 2 -N 1");
    let describe = |op: &Value| format!("{} {}", op["op"].as_str().unwrap(), op["path"].as_str().unwrap());
    let of_directories = [("mkdir", 0), ("stat", 1), ("rename", 1), ("delete", 3)]
        .map(|(op, owner)| [owner, owner + 4].map(|index| format!("{op} mdtest/dirs/{index:08}")));
    let of_files = [("write", 0), ("stat", 1), ("read", 2), ("delete", 3)]
        .map(|(op, owner)| [owner, owner + 4].map(|index| format!("{op} mdtest/entries/{index:08}.bin")));
    let listed = ops(&sandbox, "--rank 0");
    assert_eq!(Vec::from_iter(listed.iter().map(describe)), [of_directories, of_files].concat().concat());
    assert_eq!(numbers(&listed, "length"), [0; 16]);
    assert_eq!(executed(&imported("-- mdtest -D -n 1")), "create_dirs 1, look_up_dirs 1, remove_dirs 1");
    assert_eq!(executed(&imported("-- mdtest -n 3 -U -E")), "rename_dirs 3, read 3");
}

#[test]
fn what_mdtest_does_beyond_files_is_named() {
    let sandbox = Sandbox::new();
    for (flags, named, files) in [
        ("-n 10 -W 5", "creation of directories", 10),
        ("-F -n 10 -w 1", "reads nothing", 10),
        ("-F -C -w 1 -n 10 -Y", "`-Y`", 10),
    ] {
        assert!(sandbox.run(&format!("import -- mdtest {flags}")).exits(2).stderr.contains(named), "{flags}");
        import(&sandbox, &format!("--approximate -- mdtest {flags}"));
        assert_eq!(ops(&sandbox, "--phase create").len(), files, "{flags}");
    }
    for flags in ["-D -E -n 10", "-F -U -n 10", "-F", "-F -n 5 -z 99999999999 -b 9", "-F -n 1 -w 1 -e 2"] {
        sandbox.run(&format!("import --approximate -- mdtest {flags}")).exits(2);
    }
}

#[test]
fn mdtests_trees_have_its_numbers_of_directories_and_files() {
    // A tree has 1 + 2 + 4 directories. With `-u`, each of the 2 ranks has one.
    for (flags, expected) in [
        ("-F -C -r -z 2 -b 2 -I 3", "create_tree 7, create 42, remove 42, remove_tree 7"),
        ("-F -C -z 2 -b 2 -n 10 -L -u", "create_tree 14, create 16"),
        ("-D -U -r -z 2 -b 2 -n 15 -u", "rename_dirs 28, remove_dirs 28, remove_dirs_tree 14"),
    ] {
        assert_eq!(executed(&imported(&format!("-- mpirun -np 2 mdtest {flags}"))), expected, "{flags}");
    }
}
