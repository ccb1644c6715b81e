//! Time as the engine sees it: nanoseconds from an arbitrary start.

use std::time::Instant;

pub trait Clock: Send + Sync {
    fn now(&self) -> u64;
}

pub struct RealClock(Instant);

impl RealClock {
    pub fn start() -> Self {
        Self(Instant::now())
    }
}

impl Clock for RealClock {
    fn now(&self) -> u64 {
        self.0.elapsed().as_nanos() as u64
    }
}

/// Stands still until it is set.
#[cfg(test)]
#[derive(Default)]
pub struct VirtualClock(std::sync::atomic::AtomicU64);

#[cfg(test)]
impl VirtualClock {
    pub fn set(&self, time: u64) {
        self.0.store(time, std::sync::atomic::Ordering::Relaxed);
    }
}

#[cfg(test)]
impl Clock for VirtualClock {
    fn now(&self) -> u64 {
        self.0.load(std::sync::atomic::Ordering::Relaxed)
    }
}
