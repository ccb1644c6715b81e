//! `--hosts`, the launchers that wlrun cannot join, and the jobs that it exports.

use insta::assert_snapshot;

use crate::support::mpi::column;
use crate::support::sandbox::{Sandbox, codes};

const READ: &str = "ranks = 4; dataset d { format = raw; files = 8; file_size = 4 KiB }; phase r { read = d | shard }";

#[test]
fn a_launcher_that_cannot_be_joined_gets_the_command_that_works() {
    let sandbox = Sandbox::with(READ);
    let launchers = [
        "RANK=0 WORLD_SIZE=4",
        "JOB_COMPLETION_INDEX=0",
        "PMIX_RANK=1",
        "PALS_RANKID=0",
        "PMI_PORT=127.0.0.1:1 PMI_ID=0",
        "SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=0",
        "SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 SLURM_PTY_PORT=1",
    ];
    let mut seen = String::new();
    for variables in launchers {
        let run = |command: &str| sandbox.shell(&format!("{variables} \"$WLRUN\" {command}"));
        seen += &run("exec w.wl").exits(3).stderr;
        run("gen w.wl").exits(3);
        run("simulate w.wl --set d.storage.iops=1000").exits(2);
        run("plan w.wl").exits(0);
    }
    assert!(!sandbox.path("wl-data").exists());
    assert_snapshot!(seen);
}

#[test]
fn a_shell_in_an_allocation_runs_alone() {
    let sandbox = Sandbox::with(READ);
    let shells = [
        "SLURM_JOB_ID=7 SLURM_NTASKS=8 SLURM_PROCID=0",
        "SLURM_STEP_NUM_TASKS=8",
        "SLURM_STEP_NUM_TASKS=8 SLURM_PROCID=0 SLURM_PTY_PORT=1 PMIX_RANK=0",
        "SLURM_STEP_NUM_TASKS=8 SLURM_PROCID=0 SLURM_STEP_ID=4294967290",
        "SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0",
        "RANK=0 WORLD_SIZE=1",
        "RANK=1 WORLD_SIZE=4 WLRUN_ALONE=1",
    ];
    for variables in shells {
        let run =
            |command: &str| sandbox.shell(&format!("{variables} \"$WLRUN\" {command} --format json")).exits(0).json();
        assert_eq!(run("exec w.wl")["hosts"], 1, "{variables}");
        run("simulate w.wl --set d.storage.iops=1000");
    }
}

#[test]
fn mpirun_gets_the_hosts_and_only_the_names_of_secrets() {
    let sandbox = Sandbox::with(READ);
    sandbox.write(
        "bin/mpirun",
        "#!/bin/sh\n[ \"$1\" = --version ] && echo 'mpirun (Open MPI) 5.0.3' || printf '%s\\n' \"$*\"\n",
    );
    sandbox.write("hosts", "\u{feff}# Two racks.\r\nnode1 slots=2  # the first\r\n\r\nnode2:3\r\nnode1");
    let start = |flags: &str| {
        let variables = "env -i PATH=$PWD/bin AWS_SECRET_ACCESS_KEY=hunter2 HOME_TOWN=Oslo";
        sandbox.shell(&format!("chmod +x bin/mpirun; {variables} \"$WLRUN\" exec {flags} w.wl --set ranks=6"))
    };
    for flags in ["--hostfile hosts", "--hosts=node1:2,node2:3,node1"] {
        let line = start(flags).exits(0).stdout.replace(" --allow-run-as-root", "");
        let expected = "-n 6 --host node1:3,node2:3 --map-by slot --bind-to none -x AWS_SECRET_ACCESS_KEY /";
        assert!(line.starts_with(expected) && line.ends_with("wlrun exec w.wl --set ranks=6\n"), "{line}");
    }
    sandbox.write("bad", "node1\nnode2 cores=4\n");
    sandbox.write("empty", "# Nothing.\n");
    let mistakes = ["--hosts a,,b", "--hosts=-oProxyCommand", "--hosts a:0", "--hostfile bad", "--hostfile empty"];
    assert_snapshot!(mistakes.map(|flags| start(flags).exits(2).stderr).concat());
}

#[test]
fn without_mpirun_the_error_says_how_to_get_one() {
    let ran = Sandbox::with(READ).shell("PATH=/nowhere \"$WLRUN\" exec w.wl --hosts localhost --format json");
    assert_eq!(codes(&ran.exits(3).json()["errors"]), ["mpi_unavailable"]);
}

#[test]
#[ignore = "needs MPI"]
fn both_launchers_start_the_hosts_and_pass_the_status_on() {
    let sandbox = Sandbox::with(READ);
    let on_this_machine = "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none \
        OMPI_MCA_oob_tcp_if_include=lo HYDRA_LAUNCHER=fork HYDRA_IFACE=lo UCX_TLS=self,posix FI_PROVIDER=shm";
    for mpi in ["openmpi", "mpich"] {
        sandbox.write(&format!("{mpi}/mpirun"), format!("#!/bin/sh\nexec mpirun.{mpi} \"$@\"\n"));
        let run = |flags: &str| {
            let command = format!("timeout 100 \"$WLRUN\" exec w.wl --hosts localhost,localhost --format json {flags}");
            sandbox.shell(&format!("chmod +x {mpi}/mpirun; PATH=$PWD/{mpi}:$PATH {on_this_machine} {command}"))
        };
        assert_eq!(column(&run("").exits(0).json()["phases"][0]["hosts"], "ranks"), [2, 2]);
        let missed = run("--set r.batch=1 --set r.compute=1us --set r.min_au=99%").exits(1);
        assert_eq!(missed.stderr, "", "{mpi}");
        assert_eq!(missed.json()["status"], "complete");
    }
}

#[test]
fn jobs_for_slurm_and_kubernetes_count_trainers_and_workers() {
    let sandbox = Sandbox::with(
        "ranks = 16; cluster.hosts = 2
         dataset d { format = raw; files = 64; file_size = 4 KiB }
         service prep { workers = 3 }
         phase r { read = d; served_by = prep; batch = 1 }",
    );
    let export = |arguments: &str| {
        sandbox.shell(&format!("\"$WLRUN\" export {arguments} | sed \"s#$PWD#DIR#\"")).exits(0).stdout
    };
    let exports = [
        "w.wl --to slurm --data '/mnt/$(my) data' --set 'r.read=d | shuffle'",
        "w.wl --to kubernetes --data '/mnt/$(my) data' --image example.org/wlrun:1",
        "std/quickstart --to kubernetes --data s3://bucket/prefix --set ranks=8",
    ];
    assert_snapshot!(exports.map(export).join("\n").replace(env!("CARGO_PKG_VERSION"), "VERSION"));
    sandbox.run("export w.wl --to slurm --set ranks=1").exits(2);
}
