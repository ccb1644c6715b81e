//! A name for this process by which another process can tell whether it has ended.

use std::fs;

use rustix::process::Pid;

/// Identifies where a process ID is valid: in one boot of one machine, and in one PID namespace.
fn pid_scope() -> String {
    let mut hasher = crc32fast::Hasher::new();
    for path in ["/proc/sys/kernel/random/boot_id", "/proc/sys/kernel/hostname"] {
        hasher.update(&fs::read(path).unwrap_or_else(|_| super::identity().0.into()));
    }
    let namespace = rustix::fs::stat("/proc/self/ns/pid").map_or(0, |status| status.st_ino);
    format!("{:08x}{namespace:x}", hasher.finalize())
}

/// This process's name, of the form `SCOPE_PID`.
pub fn process_name() -> String {
    format!("{}_{}", pid_scope(), std::process::id())
}

/// Whether the process with this name is known to have ended. That can be known only on its own machine.
pub fn has_ended(process_name: &str) -> bool {
    let Some(number) = process_name.strip_prefix(&(pid_scope() + "_")) else { return false };
    let Some(pid) = number.parse().ok().filter(|pid| *pid > 0).and_then(Pid::from_raw) else { return false };
    // A killed process stays in the process table until its parent has waited for it.
    let is_zombie = |status: String| status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n");
    rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH)
        || fs::read_to_string(format!("/proc/{number}/status")).is_ok_and(is_zombie)
}
