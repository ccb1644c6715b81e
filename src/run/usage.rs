//! What the process has used of its machine, and whether that can be put down to one phase.

use std::time::{Duration, Instant};

use crate::base::host::{self, CpuWait};
use crate::base::units::Nanos;

/// Looking at every thread takes time, so epochs shorter than this are looked at only now and then.
const MIN_WATCH_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Usage {
    pub cpu: Duration,
    pub device_bytes: Option<u64>,
    /// The bytes that `read` and similar system calls have returned. GPUDirect Storage bypasses those calls.
    pub called_bytes: Option<u64>,
    pub major_faults: Option<u64>,
}

/// What runs in the process at the same time as a phase, and so blurs the process's counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConcurrentActivity {
    Alone,
    Writers,
    Readers,
    /// Other jobs run too, so only the time of the phase's threads can be put down to it.
    Jobs,
}

impl Usage {
    pub const ZERO: Self =
        Self { cpu: Duration::ZERO, device_bytes: Some(0), called_bytes: Some(0), major_faults: Some(0) };

    pub fn now() -> Self {
        Self {
            cpu: host::cpu_time(),
            device_bytes: host::device_bytes_read(),
            called_bytes: host::bytes_read_by_calls(),
            major_faults: host::major_faults(),
        }
    }

    pub fn plus(&self, more: &Self) -> Self {
        self.combine(more, self.cpu + more.cpu, |sum, more| sum + more)
    }

    pub fn since(&self, before: &Self) -> Self {
        self.combine(before, self.cpu - before.cpu, |now, before| now - before)
    }

    fn combine(&self, other: &Self, cpu: Duration, operation: fn(u64, u64) -> u64) -> Self {
        let apply = |a: Option<u64>, b: Option<u64>| Some(operation(a?, b?));
        Self {
            cpu,
            device_bytes: apply(self.device_bytes, other.device_bytes),
            called_bytes: apply(self.called_bytes, other.called_bytes),
            major_faults: apply(self.major_faults, other.major_faults),
        }
    }
}

/// Adds up how long the process waited for a CPU during a phase's epochs.
#[derive(Default)]
pub struct CpuWatch {
    current: Option<(Instant, CpuWait)>,
    last_start: Option<Instant>,
    watched: Nanos,
    waited: Nanos,
}

impl CpuWatch {
    pub fn start_epoch(&mut self) {
        if self.last_start.is_none_or(|start| start.elapsed() >= MIN_WATCH_INTERVAL) {
            let counters = CpuWait::now();
            self.current = Some((*self.last_start.insert(Instant::now()), counters));
        }
    }

    pub fn end_epoch(&mut self) {
        if let Some((start, before)) = self.current.take() {
            let elapsed = Nanos::from(start.elapsed());
            self.watched += elapsed;
            self.waited += CpuWait::now().since(&before, elapsed);
        }
    }

    /// The share of the watched time in which the process waited for a CPU.
    pub fn share(&self) -> f64 {
        self.waited.ratio(self.watched.max(Nanos(1)))
    }
}
