//! What this machine has, and what this process has used of it.

mod cgroup;
mod cpu;
mod cpu_wait;
mod memory;
mod process;

use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use rustix::process::{Resource, Rlimit};
use rustix::time::ClockId;

use crate::base::units::Nanos;

pub use crate::base::os::{major_faults, memory_bytes, minimise_timer_slack};
pub use cpu::{compute_for, usable_cores};
pub use cpu_wait::CpuWait;
pub use memory::{memory_limit, memory_limits};
pub use process::{has_ended, process_name};

/// The number after `name` in a file of `/proc`.
fn proc_value(file: &str, name: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

pub fn cores() -> usize {
    // Finding the number reads several cgroup files.
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// The host's name and its kernel's release.
pub fn identity() -> (String, String) {
    let names = rustix::system::uname();
    (names.nodename().to_string_lossy().into(), names.release().to_string_lossy().into())
}

pub fn peak_memory_bytes() -> Option<u64> {
    proc_value("/proc/self/status", "VmHWM:").map(|kibibytes| kibibytes * 1024)
}

pub fn cpu_time() -> Duration {
    rustix::time::clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// The CPU time of this thread.
pub fn thread_time() -> Nanos {
    Duration::try_from(rustix::time::clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default().into()
}

/// The bytes that block devices have delivered to this process.
pub fn device_bytes_read() -> Option<u64> {
    proc_value("/proc/self/io", "read_bytes:")
}

/// The bytes that `read` and similar calls have returned to this process, whether from a cache or not.
pub fn bytes_read_by_calls() -> Option<u64> {
    proc_value("/proc/self/io", "rchar:")
}

/// The bytes that this process's other threads and its reaped descendants have read and written by calls.
pub fn bytes_moved_by_others() -> Option<u64> {
    let moved = |file| Some(proc_value(file, "rchar:")? + proc_value(file, "wchar:")?);
    let by_this_thread = moved("/proc/thread-self/io")?;
    moved("/proc/self/io")?.checked_sub(by_this_thread)
}

/// How many more memory mappings this process may have, if the kernel says.
pub fn spare_mappings() -> Option<u64> {
    let in_use = fs::read_to_string("/proc/self/maps").ok()?.lines().count() as u64;
    Some(proc_value("/proc/sys/vm/max_map_count", "")?.saturating_sub(in_use))
}

/// How many more files may be open at once, after raising the soft limit as far as allowed.
pub fn spare_descriptors() -> usize {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let raised = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let allowed = if raised.is_ok() { limit.maximum } else { limit.current };
    let in_use = fs::read_dir("/proc/self/fd").map_or(16, Iterator::count);
    allowed.map_or(usize::MAX, |allowed| allowed as usize).saturating_sub(in_use)
}
