//! Time as the engine sees it: nanoseconds from an arbitrary start.

use std::sync::LazyLock;
use std::time::Instant;

use crate::base::units::{AtomicNanos, Nanos};

pub trait Clock: Send + Sync {
    fn now(&self) -> Nanos;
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
    fn now(&self) -> Nanos {
        self.0.elapsed().into()
    }
}

/// A clock that advances only when it is set.
#[derive(Default)]
pub struct VirtualClock(AtomicNanos);

impl VirtualClock {
    pub fn set(&self, time: Nanos) {
        self.0.set(time);
    }
}

impl Clock for VirtualClock {
    fn now(&self) -> Nanos {
        self.0.get()
    }
}
