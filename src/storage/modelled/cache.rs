//! Tracks which requests a simulated cache tier holds. It evicts by CLOCK like the real tier, but keeps whole requests.

use std::collections::{HashMap, VecDeque};

use super::queues::Demand;

/// A file, and the first block of a request.
type Key = (u64, u64);

pub struct Cache {
    capacity: u64,
    block: u64,
    hosts: Vec<Held>,
}

#[derive(Default)]
struct Held {
    /// The number of blocks from each key on, and whether they were hit since the CLOCK hand last passed.
    runs: HashMap<Key, (u64, bool)>,
    order: VecDeque<Key>,
    blocks: u64,
}

impl Cache {
    pub fn new(capacity: u64, block: u64) -> Self {
        Self { capacity, block, hosts: Vec::new() }
    }

    /// The mean bytes in use per host, and each host's capacity.
    pub fn fill(&self) -> (u64, u64) {
        (
            self.hosts.iter().map(|host| host.blocks * self.block).sum::<u64>() / self.hosts.len().max(1) as u64,
            self.capacity,
        )
    }

    /// Returns `None` on a hit, and otherwise the number of bytes that are fetched.
    pub(super) fn visit(&mut self, demand: &Demand) -> Option<u64> {
        self.hosts.resize_with(self.hosts.len().max(demand.host + 1), Held::default);
        let held = &mut self.hosts[demand.host];
        let first = demand.offset / self.block;
        let key = (demand.file, first);
        let blocks = (demand.offset + demand.len).div_ceil(self.block) - first;
        let run = held.runs.entry(key).or_insert_with(|| {
            held.order.push_back(key);
            (0, false)
        });
        if run.0 >= blocks {
            run.1 = true;
            return None;
        }
        held.blocks += blocks - std::mem::replace(&mut run.0, blocks);
        while held.blocks > self.capacity / self.block
            && let Some(key) = held.order.pop_front()
        {
            match held.runs.get_mut(&key) {
                Some((_, was_hit @ true)) => {
                    *was_hit = false;
                    held.order.push_back(key);
                }
                _ => held.blocks -= held.runs.remove(&key).map_or(0, |(blocks, _)| blocks),
            }
        }
        Some(blocks * self.block)
    }
}
