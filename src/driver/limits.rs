//! What this host cannot run, found before anything is written.

use crate::diagnostic::{Code, Diagnostic};
use crate::spec::{Phase, Workload};
use crate::{host, human};

/// What a worker takes besides its buffers, generously.
const BYTES_PER_WORKER: u128 = 2048;

pub fn check_hosts(spec: &Workload) -> Result<(), Diagnostic> {
    let Some((hosts @ 2.., span)) = &spec.hosts else { return Ok(()) };
    Err(Diagnostic::new(
        Code::Unsupported,
        format!("the workload is meant for {hosts} hosts, but this version of wlrun runs on one"),
    )
    .at(span, "set here")
    .help("to run all of its ranks on this host, add `--set cluster.hosts=1`"))
}

pub fn check_memory(phase: &Phase, ranks: u64, buffers: u128) -> Result<(), Diagnostic> {
    let (needed, present) = (buffers + u128::from(ranks * phase.workers) * BYTES_PER_WORKER, host::memory_bytes());
    if needed <= present.into() {
        return Ok(());
    }
    let (needed, present) = (human::bytes(needed as f64), human::bytes(present as f64));
    Err(Diagnostic::new(
        Code::Limit,
        format!("phase `{}` needs {needed} of memory, and this host has {present}", phase.name),
    )
    .help("lower `ranks`, `workers`, `depth` or `request`"))
}
