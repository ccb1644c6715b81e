//! A checked preprocessing service: workers that read a phase's stream, and send batches to its ranks.

use super::{BoundWorkload, Phase};
use crate::base::units::{Bytes, Nanos};

#[derive(Clone, Debug)]
pub struct Service {
    pub name: String,
    pub workers: u64,
    /// The number of ranks that the service feeds.
    pub ranks: u64,
    /// The number of batches that a worker holds.
    pub buffer: u64,
    pub decoded_size: Option<Bytes>,
    pub sent_size: Option<Bytes>,
    /// The first `stragglers` workers take `slowdown` times as long for each split.
    pub stragglers: u64,
    pub slowdown: f64,
    pub autoscaling: Option<Autoscaling>,
    /// The fields from here on describe hardware, and only plans and simulations use them.
    pub sample_time: Nanos,
    pub cores: Option<u64>,
    /// The bytes a second of a worker's link, and the bytes a second that a trainer's core receives.
    pub network: Option<f64>,
    pub receive_rate: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Autoscaling {
    pub min_workers: u64,
    pub interval: Nanos,
    pub startup: Nanos,
}

impl Service {
    /// The size in which a sample is sent, if the source gives it.
    pub fn declared_sent_size(&self) -> Option<Bytes> {
        self.sent_size.or(self.decoded_size)
    }

    /// How many workers' worth of work is lost if `stragglers` of them are slow.
    pub fn lost_to(&self, stragglers: u64) -> f64 {
        stragglers as f64 * (1.0 - 1.0 / self.slowdown)
    }
}

impl Phase {
    /// The workers that take units from one list. A service has a single list for the threads of all its workers.
    pub fn workers_per_list(&self) -> u64 {
        self.workers * self.service.as_ref().map_or(1, |service| service.workers)
    }

    /// The workers, or the threads of a service, that read for one rank.
    pub fn workers_per_rank(&self) -> f64 {
        self.workers_per_list() as f64 / self.service.as_ref().map_or(1, |service| service.ranks) as f64
    }
}

impl BoundWorkload {
    /// The processes that the services need. Phases run in turn and share them, but each job has its own.
    pub fn serving_hosts(&self) -> u64 {
        let of_part = |part: &Self| part.phases().filter_map(|phase| Some(phase.service.as_ref()?.workers)).max();
        self.parts().iter().filter_map(of_part).sum()
    }
}
