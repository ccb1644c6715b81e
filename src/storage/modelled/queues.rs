//! Devices and network links, each served first come, first served.

use super::Scale;
use crate::base::random::Key;
use crate::base::units::Nanos;
use crate::lang::spec::Device;

/// Data is spread over devices in pieces of this size.
const STRIPE: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Demand {
    pub now: Nanos,
    pub host: usize,
    pub file: u64,
    pub offset: u64,
    pub len: u64,
    pub requests: u64,
    pub writes: bool,
    pub scale: Scale,
}

/// The time at which a queue is next free. It keeps fractions of a nanosecond, since a fast device may need no more for
/// a request.
#[derive(Clone, Copy, Default)]
struct Queue(f64);

impl Queue {
    /// Queues work that takes `time`, and returns when the work starts.
    fn enter(&mut self, now: Nanos, time: f64) -> f64 {
        let start = self.0.max(now.as_f64());
        self.0 = start + time;
        start
    }
}

/// The nanoseconds for which the mean device, or the mean link, has been at each of its limits.
#[derive(Clone, Copy, Default)]
pub struct Busy {
    pub bandwidth: f64,
    pub iops: f64,
}

pub struct Devices {
    pub spec: Device,
    /// Each device's two queues: for bytes and for requests. When fewer ranks are simulated, the number of devices
    /// shrinks by the same factor, so that each device has its true load.
    queues: Vec<[Queue; 2]>,
    modelled: u64,
    draws: u64,
    pub busy: Busy,
}

impl Devices {
    /// `weight` is the number of ranks that each simulated rank represents.
    pub fn new(spec: Device, weight: f64) -> Self {
        let modelled = if spec.is_per_host { spec.count } else { ((spec.count as f64 / weight).round() as u64).max(1) };
        Self { spec, queues: Vec::new(), modelled, draws: 0, busy: Busy::default() }
    }

    fn draw(&mut self, time: Option<crate::base::random::Distribution>) -> Nanos {
        self.draws += 1;
        time.map_or(Nanos::ZERO, |time| {
            time.fixed().map_or_else(|| time.draw_time(Key::new(0, "latency"), self.draws), Nanos)
        })
    }

    pub fn open(&mut self) -> Nanos {
        self.draw(self.spec.open_latency)
    }

    pub fn usual_latency(&self) -> Nanos {
        self.spec.latency.map_or(Nanos::ZERO, |time| Nanos(time.expectation(0) as u64))
    }

    /// Returns the time at which the request ends. `carried` is the time at which its network transfer ends.
    pub(super) fn serve(&mut self, demand: &Demand, carried: Nanos) -> Nanos {
        let (spec, Demand { now, len, requests, scale, .. }) = (&self.spec, *demand);
        let (first, sets, weight) = if spec.is_per_host {
            (demand.host as u64 * self.modelled, scale.hosts, scale.weight_on_host)
        } else {
            (0, 1, scale.weight * self.modelled as f64 / spec.count as f64)
        };
        let time = |amount: u64, rate: Option<f64>| rate.map_or(0.0, |rate| amount as f64 * 1e9 * weight / rate);
        let (transfer, turns) =
            (time(len, if demand.writes { spec.write_bytes } else { spec.read_bytes }), time(requests, spec.requests));
        let all = (sets * self.modelled) as f64;
        self.busy = Busy { bandwidth: self.busy.bandwidth + transfer / all, iops: self.busy.iops + turns / all };
        self.queues.resize(self.queues.len().max((first + self.modelled) as usize), Default::default());
        // One request uses several devices at once. Requests that were merged use the devices one after another.
        let width = len.div_ceil(STRIPE).clamp(1, self.modelled);
        let alone = transfer / weight / (len / requests).div_ceil(STRIPE).clamp(1, spec.count) as f64;
        let mut end = carried.as_f64().max(now.as_f64() + alone);
        for stripe in 0..width {
            let device = (demand.file % self.modelled + demand.offset / STRIPE + stripe) % self.modelled;
            let ([bytes, slots], share) = (&mut self.queues[(first + device) as usize], 1.0 / width as f64);
            let turns = if requests == 1 { turns } else { turns * share };
            end = end.max(bytes.enter(now, transfer * share) + transfer * share);
            // The last of the merged requests counts as served when its time slot begins.
            end = end.max(slots.enter(now, turns) + (turns - spec.requests.map_or(0.0, |rate| 1e9 / rate)).max(0.0));
        }
        Nanos::round(end).saturating_add(self.draw(self.spec.latency).saturating_mul(requests))
    }
}

/// The network links, with one queue for each host and direction.
pub struct Links {
    bytes_per_second: f64,
    queues: Vec<[Queue; 2]>,
    pub busy: [f64; 2],
}

impl Links {
    pub fn new(bytes_per_second: f64) -> Self {
        Self { bytes_per_second, queues: Vec::new(), busy: [0.0; 2] }
    }

    pub(super) fn carry(&mut self, demand: &Demand) -> Nanos {
        let (time, way) =
            (demand.len as f64 * 1e9 * demand.scale.weight_on_host / self.bytes_per_second, usize::from(demand.writes));
        self.queues.resize(self.queues.len().max(demand.host + 1), Default::default());
        self.busy[way] += time / demand.scale.hosts as f64;
        Nanos::round(self.queues[demand.host][way].enter(demand.now, time) + time)
    }
}
