//! Simulated reads under `io = mmap`. Each read is a copy that waits for its page faults one after another.

use std::cell::Cell;
use std::collections::HashMap;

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

impl MappedReads {
    fn add(&self, counts: FetchCounts) {
        self.counts.set(self.counts.get().plus(counts));
    }

    /// Counts a read of a header that the format's library does not map.
    pub(super) fn add_unmapped(&self, bytes: u64) {
        self.add(FetchCounts { bytes, requests: 1, copied_bytes: bytes, ..FetchCounts::default() });
    }
}

impl Faults {
    /// Starts a worker's copy. If the copy must wait, returns the time at which to call [`Self::resume`].
    pub fn start(&mut self, route: &Route, worker: usize, mapping: Mapping, demand: Demand) -> Option<Nanos> {
        let copy = self.pages_of(route.mapped.as_ref()?, &demand).start_copy(mapping, demand.offset, demand.len);
        self.waiting.insert(worker, (demand, copy));
        self.resume(route, worker, demand.now)
    }

    /// Starts the fetches of `MADV_WILLNEED`, for which nobody waits.
    pub fn will_need(&mut self, route: &Route, mapping: Mapping, demand: Demand) {
        let Some(reads) = &route.mapped else { return };
        let pages = self.pages_of(reads, &demand);
        let mut fetch = |offset, len| route.serve(&route.devices, Demand { offset, len, ..demand });
        pages.will_need(&mapping, demand.offset, demand.len, &mut fetch);
        reads.add(std::mem::take(&mut pages.counts));
    }

    /// The simulated ranks of a host have their share of its memory.
    fn pages_of(&mut self, reads: &MappedReads, demand: &Demand) -> &mut MappedPages {
        let memory = (reads.memory_bytes as f64 / demand.scale.weight_on_host) as u64;
        self.hosts.entry(demand.host).or_insert_with(|| MappedPages::new(memory))
    }

    /// Goes on with a worker's copy, if it has one. Returns the time until which the copy waits again.
    pub fn resume(&mut self, route: &Route, worker: usize, now: Nanos) -> Option<Nanos> {
        let reads = route.mapped.as_ref()?;
        let (demand, mut copy) = self.waiting.remove(&worker)?;
        let pages = self.hosts.get_mut(&demand.host)?;
        let mut fetch = |offset, len| route.serve(&route.devices, Demand { now, offset, len, requests: 1, ..demand });
        let ready = pages.advance(&mut copy, now, &mut fetch);
        reads.add(std::mem::take(&mut pages.counts));
        if ready.is_some() {
            self.waiting.insert(worker, (demand, copy));
        }
        ready
    }
}
