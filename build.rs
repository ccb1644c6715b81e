//! `workloads/` is built into the binary, and Cargo cannot see that by itself.

fn main() {
    println!("cargo::rerun-if-changed=workloads");
}
