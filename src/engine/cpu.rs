//! The CPU that `preprocess` uses: an event loop's share of it in a real run, and the hosts' cores in a simulation.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::base::sync::locked;
use crate::base::units::Nanos;

/// In one turn, an event loop computes for at most this long while other requests may need its attention.
const MAX_TIME_PER_TURN: Nanos = Nanos(200_000);

/// Decides which computing an event loop does on its own thread.
#[derive(Default)]
pub struct LoopCpu {
    /// Whether the loop serves more than one of the declared workers.
    pub is_shared: bool,
    pub used_in_turn: Nanos,
    pub used_in_epoch: Nanos,
    /// Tells the loop's tasks that still wait for the pool that the epoch is over.
    is_stopped: Arc<AtomicBool>,
}

impl LoopCpu {
    pub fn begin_epoch(&mut self) {
        self.used_in_epoch = Nanos::ZERO;
        self.is_stopped.store(false, Relaxed);
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    pub fn stop_flag(&self) -> Arc<AtomicBool> {
        self.is_stopped.clone()
    }

    /// Whether the loop can compute for `time` without holding up a request.
    pub fn has_room(&self, time: Nanos, has_requests_in_flight: bool) -> bool {
        let is_free = !self.is_shared && !has_requests_in_flight;
        is_free || self.used_in_turn + time <= MAX_TIME_PER_TURN
    }

    pub fn add(&mut self, time: Nanos) {
        self.used_in_turn += time;
        self.used_in_epoch += time;
    }
}

/// The cores of the simulated hosts. The cores of one host work off its samples together, in the order of arrival.
pub struct ModelledCores {
    /// The cores that the simulated ranks of one host have. Ranks that a simulation leaves out take the other cores.
    cores: f64,
    ranks: usize,
    /// For each host, the time at which its cores will have done all the work so far.
    busy_until: Mutex<Vec<Nanos>>,
}

impl ModelledCores {
    pub fn new(cores: f64, ranks: u64, hosts: u64) -> Self {
        Self { cores, ranks: ranks as usize, busy_until: Mutex::new(vec![Nanos::ZERO; hosts as usize]) }
    }

    /// Returns when a rank's work of `time` ends, if it starts at `from`. One sample never uses more than one core.
    pub fn finish(&self, rank: usize, from: Nanos, time: Nanos) -> Nanos {
        let mut hosts = locked(&self.busy_until);
        let host = rank * hosts.len() / self.ranks;
        hosts[host] = hosts[host].max(from).saturating_add(Nanos::round(time.as_f64() / self.cores));
        hosts[host].max(from + time)
    }
}
