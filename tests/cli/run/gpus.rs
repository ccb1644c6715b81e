//! The way to a GPU, through a stand-in for NVIDIA's libraries.

use serde_json::Value;

use crate::support::mpi::{LAUNCHERS, column};
use crate::support::sandbox::{Ran, Sandbox, codes};

/// Three ranks read 12 files of 300,000 B. A footer follows each open.
const TO_THE_GPU: &str = "ranks = 3
    dataset data { format = safetensors; files = 12; samples_per_file = 3; sample_size = 100_000 B }
    phase p { read = data | shard | samples; request = 64 KiB; depth = 2; decode = verify }";
const GDS: &str = "--set p.deliver=gds --set p.io=direct";

/// `prefix` has variables or a launcher.
fn with_stand_in(prefix: &str, flags: &str) -> (Sandbox, Ran) {
    let sandbox = Sandbox::with(TO_THE_GPU);
    sandbox.write("gpu.c", include_str!("gpu.c"));
    let build = "cc -D_GNU_SOURCE -Wall -Wextra -Werror -shared -fPIC -o libcuda.so.1 gpu.c";
    sandbox.shell(&format!("{build} && ln -s libcuda.so.1 libcufile.so.0")).exits(0);
    let ran = sandbox.shell(&format!("LD_LIBRARY_PATH=$PWD {prefix} \"$WLRUN\" exec w.wl --format json {flags}"));
    (sandbox, ran)
}

/// The lengths of the stand-in's calls whose lines in its log have this start.
fn logged(sandbox: &Sandbox, start: &str) -> Vec<u64> {
    let log = String::from_utf8(sandbox.read("gpu.log")).unwrap();
    log.lines()
        .filter(|line| line.starts_with(start))
        .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
        .collect()
}

fn copied_to_each_gpu(sandbox: &Sandbox) -> [u64; 4] {
    [0, 1, 2, 3].map(|gpu| logged(sandbox, &format!("copy {gpu} ")).iter().sum())
}

#[test]
fn every_byte_of_data_is_copied_to_its_ranks_gpu() {
    // At a depth of 256, the threads would have room for only two event loops.
    for flags in ["", "--set p.depth=256", "--set p.io=direct"] {
        let (sandbox, ran) = with_stand_in("", &format!("--set p.deliver=cuda {flags}"));
        let result = ran.exits(0).json();
        let phase = &result["phases"][0];
        assert_eq!(phase["bytes"], 3_600_000);
        assert_eq!(column(&phase["gpus"], "pci_bus_id"), ["0000:00:00.0", "0000:01:00.0", "0000:02:00.0"]);
        assert!(!codes(&result["warnings"]).contains(&"shared_gpu"));
        if !flags.contains("direct") {
            assert_eq!(copied_to_each_gpu(&sandbox), [1_200_000, 1_200_000, 1_200_000, 0], "{flags}");
        }
    }
}

#[test]
fn more_ranks_than_gpus_share_them_with_a_warning() {
    let (sandbox, ran) = with_stand_in("", "--set p.deliver=cuda --set ranks=6");
    assert!(codes(&ran.exits(0).json()["warnings"]).contains(&"shared_gpu"));
    assert_eq!(copied_to_each_gpu(&sandbox), [1_200_000, 1_200_000, 600_000, 600_000]);
}

#[test]
#[ignore = "needs MPI"]
fn processes_on_one_machine_take_different_gpus() {
    let (sandbox, ran) = with_stand_in(&format!("{} -np 2", LAUNCHERS[0]), "--set p.deliver=cuda --set ranks=4");
    assert_eq!(column(&ran.exits(0).json()["phases"][0]["gpus"], "ordinal"), [0, 1, 2, 3]);
    assert_eq!(copied_to_each_gpu(&sandbox), [900_000; 4]);
}

#[test]
fn cufile_gets_aligned_reads_and_no_pinned_memory() {
    let (sandbox, ran) = with_stand_in("", GDS);
    let phase = &ran.exits(0).json()["phases"][0];
    let reads = logged(&sandbox, "read");
    assert_eq!([&phase["requests"], &phase["gds_fell_back"]], [&Value::from(reads.len()), &false.into()]);
    assert!(reads.iter().all(|len| len % 4096 == 0));
    assert!(logged(&sandbox, "pin").is_empty());
}

#[test]
fn the_result_says_when_cufile_fell_back() {
    for (variables, fell_back) in
        [("COMPATIBLE=50", true), ("OLD_CUFILE=1", false), ("OLD_CUFILE=1 COMPATIBLE=10", true)]
    {
        let result = with_stand_in(variables, GDS).1.exits(0).json();
        assert_eq!(result["phases"][0]["gds_fell_back"], fell_back, "{variables}");
        assert_eq!(codes(&result["warnings"]).contains(&"gds_fell_back"), fell_back);
    }
}

#[test]
fn buffers_that_cannot_be_registered_are_used_as_they_are() {
    let result = with_stand_in("NO_PINNING=1", GDS).1.exits(0).json();
    assert_eq!(result["phases"][0]["bytes"], 3_600_000);
    assert!(codes(&result["warnings"]).contains(&"gds_unregistered"));
}

#[test]
fn errors_have_the_drivers_names() {
    let message =
        |variables, flags| with_stand_in(variables, flags).1.exits(3).json()["errors"][0]["message"].to_string();
    assert!(message("DRIVER_ERROR=1", GDS).contains("cuFileDriverOpen failed with CUDA_ERROR_NO_DEVICE (code 100)"));
    assert!(message("NO_MEMORY=1", GDS).contains("CUDA_ERROR_OUT_OF_MEMORY (code 2); lower `workers`"));
}

#[test]
fn without_a_gpu_nothing_is_generated_or_run() {
    let (sandbox, ran) = with_stand_in("NO_GPU=1", "--set p.deliver=cuda");
    assert_eq!(
        ran.exits(3).json()["errors"][0]["message"],
        "`deliver = cuda` needs an NVIDIA GPU, but cuInit failed with CUDA_ERROR_NO_DEVICE (code 100)"
    );
    assert!(!sandbox.path("wl-data").exists());
    assert_eq!(
        codes(&sandbox.run("plan w.wl --set p.deliver=gds --format json").exits(2).json()["errors"]),
        ["inapplicable"]
    );
}
