//! The calls that only Linux has. Elsewhere wlrun plans, lints, formats and simulates, and measures nothing.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod system;

pub use system::*;

/// Where a file system keeps its bytes, as far as the kernel's I/O accounting goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    Memory,
    /// What a process fetches from it is counted.
    Counted,
    Unknown,
    /// Nothing that this host fetches or caches tells of it.
    Store,
}

impl Medium {
    /// Whether the bytes that the kernel has counted say how much came from storage.
    pub fn is_told_by(self, fetched: u64) -> bool {
        self != Self::Store && (self != Self::Unknown || fetched > 0)
    }
}

#[cfg(all(test, target_os = "linux"))]
#[allow(dead_code, reason = "it is built here so that it keeps up")]
mod elsewhere;
