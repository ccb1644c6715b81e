//! Time as the engine sees it: nanoseconds from an arbitrary start.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

pub trait Clock: Send + Sync {
    fn now(&self) -> u64;
}

pub struct RealClock(Instant);

impl RealClock {
    /// All clocks of a process share one start time, so that a trace can show phases side by side.
    pub fn start() -> Self {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        Self(*START)
    }
}

impl Clock for RealClock {
    fn now(&self) -> u64 {
        self.0.elapsed().as_nanos() as u64
    }
}

/// A clock that advances only when it is set.
#[derive(Default)]
pub struct VirtualClock(AtomicU64);

impl VirtualClock {
    pub fn set(&self, time: u64) {
        self.0.store(time, Relaxed);
    }
}

impl Clock for VirtualClock {
    fn now(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
