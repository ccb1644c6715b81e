//! Simulated reads under `io = mmap`. Each read is a copy that waits for its page faults one after another.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use super::Route;
use super::queues::Demand;
use crate::base::read_around::{FetchCounts, MappedPages, Mapping, PendingCopy};
use crate::base::units::Nanos;

/// What a route needs to model reads through mappings.
pub struct MappedReads {
    pub read_ahead_bytes: u64,
    /// The memory of one host.
    pub memory_bytes: u64,
    /// The sum over all that was simulated.
    pub counts: Cell<FetchCounts>,
}

/// The state of one epoch, which starts with nothing cached.
#[derive(Default)]
pub(super) struct Faults {
    hosts: HashMap<usize, MappedPages>,
    /// Each worker's copy that is waiting for a page. A worker has at most one.
    waiting: HashMap<usize, (Demand, PendingCopy)>,
}

impl Faults {
    /// Starts a worker's copy, and returns the time until which it waits. The caller must then call [`Self::resume`].
    pub fn start(&mut self, route: &Route, worker: usize, mapping: &Mutex<Mapping>, demand: Demand) -> Option<Nanos> {
        self.copy(route, worker, mapping, demand, None)
    }

    /// Goes on with a worker's copy, if it has one. Returns the time until which it waits again.
    pub fn resume(&mut self, route: &Route, worker: usize, mapping: &Mutex<Mapping>, now: Nanos) -> Option<Nanos> {
        let (demand, copy) = self.waiting.remove(&worker)?;
        self.copy(route, worker, mapping, Demand { now, ..demand }, Some(copy))
    }

    fn copy(&mut self, route: &Route, worker: usize, mapping: &Mutex<Mapping>, demand: Demand, begun: Option<PendingCopy>) -> Option<Nanos> {
        let reads = route.mapped.as_ref()?;
        // The simulated ranks of a host have their share of its memory.
        let memory = (reads.memory_bytes as f64 / demand.scale.weight_on_host) as u64;
        let pages = self.hosts.entry(demand.host).or_insert_with(|| MappedPages::new(memory));
        let mapping = &mut *mapping.lock().unwrap_or_else(PoisonError::into_inner);
        let mut copy = begun.unwrap_or_else(|| pages.start_copy(mapping, demand.offset, demand.len));
        let mut fetch = |offset, len| route.serve(&route.devices, Demand { offset, len, requests: 1, ..demand });
        let ready = pages.advance(mapping, &mut copy, demand.now, &mut fetch);
        reads.counts.set(reads.counts.get().plus(std::mem::take(&mut pages.counts)));
        if ready.is_some() {
            self.waiting.insert(worker, (demand, copy));
        }
        ready
    }
}
