//! Simulated storage: queues of known speed on a virtual clock, with no real I/O. `docs/simulation.md` has the model.

mod cache;
mod faults;
mod queues;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;
use std::sync::Arc;

pub use cache::Cache;
pub use faults::MappedReads;
pub use queues::{Devices, Links};

use super::kept_files::{KeptFile, OpenFile, restore};
use super::tier::TierCounts;
use super::{Backend, Completion, Request, Tag};
use crate::base::clock::{Clock, VirtualClock};
use crate::base::read_around::Mapping;
use crate::base::units::{Bytes, Nanos};
use faults::Faults;
use queues::Demand;

pub type Shared<T> = Rc<RefCell<T>>;

/// The devices, cache and links that one phase's requests pass through.
pub struct Route {
    /// The folder's name, which distinguishes this dataset's files from other datasets' files.
    pub folder: String,
    pub writes: bool,
    /// Whether the files are empty. The close of each file then stands for its one request.
    pub has_empty_files: bool,
    pub devices: Shared<Devices>,
    /// The devices that `copy` reads from.
    pub source: Option<Shared<Devices>>,
    pub tier: Option<(Shared<Cache>, Shared<Devices>)>,
    pub links: Option<Shared<Links>>,
    /// A longer transfer stands for several requests of this size, one after another.
    pub request: Bytes,
    /// The number of requests that it takes to read an index.
    pub index_requests: u64,
    pub tier_counts: Cell<TierCounts>,
    /// This is set if the phase reads through mappings.
    pub mapped: Option<MappedReads>,
}

/// How the simulated ranks represent all ranks.
#[derive(Clone, Copy)]
pub struct Scale {
    pub ranks: u64,
    pub hosts: u64,
    /// How many ranks each simulated rank represents: in total, and on its own host.
    pub weight: f64,
    pub weight_on_host: f64,
}

/// The state of the back end that a simulation observes.
#[derive(Default)]
pub struct Meter {
    pub next_completion: Cell<Option<Nanos>>,
    pub operations: Cell<u64>,
}

#[derive(Clone, Copy, Default)]
struct SimulatedFile {
    id: u64,
    mapping: Option<Mapping>,
}

impl OpenFile for SimulatedFile {}

pub struct Modelled {
    clock: Arc<VirtualClock>,
    /// The routes, which are assigned to the workers round-robin.
    routes: Vec<Rc<Route>>,
    scale: Scale,
    /// Each worker's open file.
    files: Vec<SimulatedFile>,
    pending: BTreeMap<(Nanos, u64), Completion>,
    meter: Rc<Meter>,
    faults: Faults,
}

impl Modelled {
    pub fn new(
        clock: Arc<VirtualClock>,
        routes: Vec<Rc<Route>>,
        scale: Scale,
        workers: usize,
        meter: Rc<Meter>,
    ) -> Self {
        Self {
            clock,
            routes,
            scale,
            files: vec![SimulatedFile::default(); workers],
            pending: BTreeMap::new(),
            meter,
            faults: Faults::default(),
        }
    }

    /// One request without bytes, which a worker makes now on its open file.
    fn demand_of(&self, worker: usize) -> Demand {
        Demand {
            now: self.clock.now(),
            host: (worker as u64 * self.scale.hosts / self.files.len() as u64) as usize,
            file: self.files[worker].id,
            offset: 0,
            len: 0,
            requests: 1,
            writes: self.routes[worker % self.routes.len()].writes,
            scale: self.scale,
        }
    }

    fn note_next(&self) {
        self.meter.next_completion.set(self.pending.first_key_value().map(|((time, _), _)| *time));
    }
}

impl Route {
    /// The latency that the devices add to a request, apart from its transfer and its time in queues.
    pub fn usual_latency(&self) -> Nanos {
        let of = |devices: &Shared<Devices>| devices.borrow().usual_latency();
        let of_tier = self.tier.as_ref().map_or(Nanos::ZERO, |(_, devices)| of(devices));
        of(&self.devices).max(of_tier) + self.source.as_ref().map_or(Nanos::ZERO, of)
    }

    fn serve(&self, devices: &Shared<Devices>, demand: Demand) -> Nanos {
        let mut devices = devices.borrow_mut();
        let link = self.links.as_ref().filter(|_| !devices.spec.is_per_host);
        let carried = link.map_or(Nanos::ZERO, |links| links.borrow_mut().carry(&demand));
        devices.serve(&demand, carried)
    }

    /// Returns the time at which a transfer ends.
    fn transfer(&self, demand: Demand) -> Nanos {
        if let Some(source) = &self.source {
            let read = self.serve(source, Demand { writes: false, ..demand });
            // The write is queued now, since reserving a later time would delay requests that arrive before then.
            let latency = self.devices.borrow().usual_latency();
            return self.serve(&self.devices, demand).max(read + latency);
        }
        let Some((cache, tier_devices)) = &self.tier else { return self.serve(&self.devices, demand) };
        let mut counts = self.tier_counts.get();
        let missed = cache.borrow_mut().visit(&demand);
        let end = match missed {
            None => {
                (counts.hit_bytes, counts.hit_requests) =
                    (counts.hit_bytes + demand.len, counts.hit_requests + demand.requests);
                self.serve(tier_devices, demand)
            }
            Some(len) => {
                (counts.missed_bytes, counts.backing_bytes) =
                    (counts.missed_bytes + demand.len, counts.backing_bytes + len);
                counts.backing_requests += demand.requests;
                counts.written_bytes += len;
                self.serve(&self.devices, Demand { len, ..demand })
                    .max(self.serve(tier_devices, Demand { len, writes: true, ..demand }))
            }
        };
        self.tier_counts.set(counts);
        end
    }
}

impl Backend for Modelled {
    fn put_aside(&mut self, worker: u32) -> Option<KeptFile> {
        Some(Arc::new(self.files[worker as usize]))
    }

    fn take_up(&mut self, worker: u32, file: KeptFile) {
        self.files[worker as usize] = *restore::<SimulatedFile>(file);
    }

    fn will_need(&mut self, worker: u32, offset: u64, len: u64) {
        let worker = worker as usize;
        if let Some(mapping) = self.files[worker].mapping {
            let demand = Demand { offset, len, ..self.demand_of(worker) };
            self.faults.will_need(&self.routes[worker % self.routes.len()], mapping, demand);
        }
    }

    fn submit(&mut self, tag: Tag, request: Request) -> Option<Completion> {
        let worker = tag.worker as usize;
        let now = self.clock.now();
        let number = self.meter.operations.get();
        let route = &self.routes[worker % self.routes.len()];
        let id = |name: &str| BuildHasherDefault::<DefaultHasher>::new().hash_one((&route.folder, name));
        let demand = self.demand_of(worker);
        let mut completion = Completion { tag, result: Ok(0), buffer: None };
        let end = match request {
            Request::Open { name, len, maps, .. } => {
                let map = |reads: &MappedReads| Mapping::new(id(name), len, reads.read_ahead_bytes);
                let mapping = if maps { route.mapped.as_ref().map(map) } else { None };
                self.files[worker] = SimulatedFile { id: id(name), mapping };
                now + route
                    .source
                    .iter()
                    .chain([&route.devices])
                    .map(|devices| devices.borrow_mut().open())
                    .sum::<Nanos>()
            }
            Request::Stat { name }
            | Request::Delete { name, .. }
            | Request::Mkdir { name }
            | Request::Rename { name, .. } => route.serve(&route.devices, Demand { file: id(name), ..demand }),
            Request::List { expected } => {
                completion.result = Ok(expected.into());
                route.serve(&route.devices, demand).max(now + Nanos(1))
            }
            Request::Close { .. } if route.has_empty_files => route.transfer(demand).max(now + Nanos(1)),
            // A write has ended only once it is on the device.
            Request::Sync { .. } | Request::Close { .. } => return Some(completion),
            Request::Transfer(transfer) => {
                let len = transfer.len as u64;
                (completion.result, completion.buffer) = (Ok(len), Some(transfer.buffer));
                let requests =
                    if transfer.is_data { Bytes(len).div_ceil(route.request).max(1) } else { route.index_requests };
                let demand = Demand { offset: transfer.offset, len, requests, ..demand };
                let end = match self.files[worker].mapping {
                    Some(mapping) => self.faults.start(route, worker, mapping, demand).unwrap_or(now),
                    None => {
                        route.mapped.iter().for_each(|reads| reads.add_unmapped(len));
                        route.transfer(demand)
                    }
                };
                // Time must pass, or unlimited epochs would never end.
                end.max(now + Nanos(1))
            }
        };
        self.meter.operations.set(number + 1);
        if end == now {
            return Some(completion);
        }
        self.pending.insert((end, number), completion);
        self.note_next();
        None
    }

    fn reap(&mut self, done: &mut Vec<Completion>) {
        let now = self.clock.now();
        while let Some(first) = self.pending.first_entry().filter(|first| first.key().0 <= now) {
            let completion = first.remove();
            let worker = completion.tag.worker as usize;
            let route = &self.routes[worker % self.routes.len()];
            match self.faults.resume(route, worker, now) {
                Some(ready) => {
                    let number = self.meter.operations.replace(self.meter.operations.get() + 1);
                    self.pending.insert((ready, number), completion);
                }
                None => done.push(completion),
            }
        }
        self.note_next();
    }
}
