//! Time as the engine sees it: nanoseconds from an arbitrary start.

use std::sync::LazyLock;

use rustix::time::{ClockId, clock_gettime};

use crate::base::units::{AtomicNanos, Nanos};

pub trait Clock: Send + Sync {
    fn now(&self) -> Nanos;

    /// Whether time passes by itself, so that work takes time.
    fn is_real(&self) -> bool;
}

/// The monotonic clock. The field is its reading at the start.
pub struct RealClock(Nanos);

impl RealClock {
    /// All clocks of a process share one start time, so that a trace can show phases side by side.
    pub fn start() -> Self {
        static START: LazyLock<Nanos> = LazyLock::new(monotonic_time);
        Self(*START)
    }
}

impl Clock for RealClock {
    fn now(&self) -> Nanos {
        monotonic_time() - self.0
    }

    fn is_real(&self) -> bool {
        true
    }
}

/// Without a reliable TSC, each request reads this clock twice, and `Instant` would add a tenth to the engine's cost.
#[inline]
pub fn monotonic_time() -> Nanos {
    let time = clock_gettime(ClockId::Monotonic);
    Nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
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

    fn is_real(&self) -> bool {
        false
    }
}
