//! Compiles the library that `wlrun record` preloads, and tells Cargo which other files are built into the binary.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    for path in ["workloads", "src/capture/preload", "src/capture/layout.rs", "src/base/rank_variables.rs"] {
        println!("cargo::rerun-if-changed={path}");
    }
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"));
    let library = PathBuf::from(variable("OUT_DIR")).join("preload.so");
    let target = variable("TARGET");
    if !["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"].contains(&target.as_str()) {
        std::fs::write(library, []).expect("the build folder is writable");
        return;
    }
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["src/capture/preload/lib.rs", "--crate-name=wlrun_preload", "--crate-type=cdylib", "--edition=2024"]);
    // A thread that is cancelled inside `read` unwinds through the wrapper, which therefore needs unwind tables.
    rustc.args([
        "-Copt-level=2",
        "-Cpanic=abort",
        "-Cforce-unwind-tables",
        "-Clto",
        "-Cstrip=symbols",
        "--target",
        &target,
    ]);
    // Without the C library, the imports name no version, so the library also loads in a job that has an older glibc. Before
    // glibc 2.34, the two other libraries hold `dlsym` and the threads' functions.
    rustc.arg("-Clink-args=-nostdlib -Wl,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0");
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let status = rustc.arg("-o").arg(library).status().expect("rustc starts");
    assert!(status.success(), "the preloaded library does not compile");
}
