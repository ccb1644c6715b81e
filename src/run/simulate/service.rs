//! The model of a preprocessing service: its workers' cores, and the links at both ends.

use crate::engine::service::{LinkModel, Network, ServiceContext};
use crate::lang::check;
use crate::lang::spec::{BoundWorkload, Phase, Service};
use crate::plan::ServicePlan;
use crate::run::service::{self, Capacities, ServiceRecord};
use crate::storage::modelled::Scale;

/// A service that is scaled down with its ranks.
///
/// The count of simulated workers is whole, so their number for each rank differs a little from the true number. Their
/// cores and links are made faster or slower to make up for that.
#[derive(Clone, Copy)]
pub struct SampledService {
    pub workers: u64,
    stragglers: u64,
    /// The load of a real worker, as a multiple of the load of a simulated worker.
    load: f64,
}

impl SampledService {
    pub fn new(service: &Service, ranks: Scale) -> Self {
        let scaled = |count: u64| (count as f64 / ranks.weight).round() as u64;
        let workers = scaled(service.workers).max(1);
        let stragglers = scaled(service.stragglers);
        let capacity = |workers: u64, stragglers| workers as f64 - service.lost_to(stragglers);
        let load = capacity(workers, stragglers) * ranks.weight / capacity(service.workers, service.stragglers);
        Self { workers, stragglers, load }
    }

    /// How the simulated workers stand for all who read the storage. Each worker is a host.
    pub fn on_storage(self, ranks: Scale) -> Scale {
        Scale { ranks: self.workers, hosts: self.workers, weight: ranks.weight, weight_on_host: self.load }
    }

    pub fn context(
        self,
        part: &BoundWorkload,
        phase: &Phase,
        plan: &ServicePlan,
        ranks: Scale,
    ) -> Option<ServiceContext> {
        let service = phase.service.as_ref()?;
        let Capacities { trainer_cores, trainer_link, .. } = capacities(part, service, phase.workers);
        let by_cores = trainer_cores.zip(service.receive_rate).map(|(cores, rate)| cores * rate);
        let trainer = trainer_link.into_iter().chain(by_cores).reduce(f64::min);
        Some(ServiceContext {
            workers: self.workers,
            ranks: ranks.ranks,
            local_workers: 0..self.workers,
            stragglers: self.stragglers,
            sent_size: Some(plan.sent_sample_bytes),
            network: Network::Local(LinkModel {
                worker_link: service.network.map(|rate| rate / self.load),
                trainer: trainer.map(|rate| rate / ranks.weight_on_host),
                trainers: ranks.hosts,
            }),
            sample_time: service.sample_time,
            cpu_factor: self.load,
            simulated_cores: service.cores.filter(|cores| *cores < phase.workers && !phase.preprocess_sleeps),
            autoscaler: service::autoscaler(phase, self.workers, ranks.ranks),
        })
    }
}

fn capacities(part: &BoundWorkload, service: &Service, threads: u64) -> Capacities {
    let ranks_per_host = part.ranks.div_ceil(part.host_count);
    Capacities {
        worker_cores: Some(service.cores.map_or(threads, |cores| cores.min(threads)) as f64),
        worker_link: service.network,
        trainer_cores: service.receive_rate.map(|_| part.host_cores.unwrap_or(ranks_per_host) as f64),
        trainer_link: check::network(&part.settings),
    }
}

pub fn record(part: &BoundWorkload, phase: &Phase) -> Option<ServiceRecord> {
    Some(ServiceRecord::simulated(capacities(part, phase.service.as_ref()?, phase.workers)))
}
