//! How much memory this process may use.

use std::fs;
use std::sync::LazyLock;

use rustix::process::{Resource, getrlimit};

use super::{cgroup, proc_value};

#[derive(Clone, Copy)]
pub struct MemoryLimit {
    pub bytes: u64,
    /// What sets the limit. Messages use it as the subject of "allows".
    pub source: &'static str,
    /// Whether the limit counts virtual address space, of which threads and buffers reserve more than they use.
    pub counts_addresses: bool,
}

static LIMITS: LazyLock<Vec<MemoryLimit>> = LazyLock::new(|| {
    let limit = |bytes, source, counts_addresses| MemoryLimit { bytes, source, counts_addresses };
    let mut limits = vec![limit(crate::base::os::memory_bytes(), "this host", false)];
    for folder in cgroup::folders("memory") {
        // Version 2 writes `max` for no limit.
        let read = |name| fs::read_to_string(folder.join(name)).ok()?.trim().parse().ok();
        let bytes = read("memory.max").or_else(|| read("memory.limit_in_bytes"));
        limits.extend(bytes.map(|bytes| limit(bytes, "its cgroup", false)));
    }
    for (resource, source, in_use) in
        [(Resource::As, "`ulimit -v`", "VmSize:"), (Resource::Data, "`ulimit -d`", "VmData:")]
    {
        let in_use = proc_value("/proc/self/status", in_use).unwrap_or(0) * 1024;
        limits.extend(getrlimit(resource).current.map(|bytes| limit(bytes.saturating_sub(in_use), source, true)));
    }
    limits
});

/// The machine's memory, the limits of the process's cgroups, and what is left under its resource limits.
pub fn memory_limits() -> &'static [MemoryLimit] {
    &LIMITS
}

/// The smallest of the memory limits.
pub fn memory_limit() -> u64 {
    LIMITS.iter().map(|limit| limit.bytes).min().unwrap_or(u64::MAX)
}
