//! Gives a preprocessing service its place among the hosts of a run, and adds up what it measures.

mod probe;
mod record;

use std::ops::Range;
use std::sync::Mutex;

pub use probe::measure_links;
pub use record::{Capacities, ServiceRecord};

use crate::base::units::Nanos;
use crate::cluster::Comm;
use crate::engine::service::{Autoscaler, LinkModel, Network, ServiceContext};
use crate::lang::spec::{Autoscaling, Decode, Phase};
use crate::plan::{Schedule, ServicePlan};

/// The workers of a phase's service that this host runs. The service's workers are the hosts from `first_host` on.
pub fn local_workers(phase: &Phase, comm: &Comm, first_host: usize) -> Range<u64> {
    let Some(service) = &phase.service else { return 0..0 };
    if comm.is_alone() {
        return 0..service.workers;
    }
    let worker = comm.index().checked_sub(first_host).map(|worker| worker as u64);
    worker.filter(|worker| *worker < service.workers).map_or(0..0, |worker| worker..worker + 1)
}

/// How many ranks or service workers may read for a phase on this host, and how many read on all hosts.
pub fn readers(schedule: &Schedule, comm: &Comm) -> (u64, u64) {
    match &schedule.phase.service {
        None => (comm.local_ranks(schedule.ranks).count() as u64, schedule.ranks),
        Some(service) if comm.is_alone() => (service.workers, service.workers),
        Some(service) => ((comm.index() >= comm.trainers()).into(), service.workers),
    }
}

/// The engine's view of a service in a real run.
pub fn context(phase: &Phase, plan: &ServicePlan, comm: &Comm, first_host: usize) -> Option<ServiceContext> {
    let service = phase.service.as_ref()?;
    let is_measured = service.declared_sent_size().is_none() && phase.decode == Decode::Full;
    Some(ServiceContext {
        workers: service.workers,
        ranks: service.ranks,
        local_workers: local_workers(phase, comm, first_host),
        stragglers: service.stragglers,
        sent_size: (!is_measured).then_some(plan.sent_sample_bytes),
        network: if comm.is_alone() {
            Network::Local(LinkModel::default())
        } else {
            Network::Mpi { comm: comm.clone(), first_host }
        },
        sample_time: Nanos::ZERO,
        cpu_factor: 1.0,
        simulated_cores: None,
        autoscaler: autoscaler(phase, service.workers, service.ranks),
    })
}

/// The phase's autoscaler, for a service that a simulation may have scaled down to `workers` and `ranks`.
pub fn autoscaler(phase: &Phase, workers: u64, ranks: u64) -> Option<Mutex<Autoscaler>> {
    let service = phase.service.as_ref()?;
    let steps = phase.steps.as_ref()?;
    let spec = service.autoscaling?;
    let spec = Autoscaling { min_workers: (spec.min_workers * workers).div_ceil(service.workers), ..spec };
    let demand = ranks as f64 * steps.batch as f64 / (steps.mean_time()? + steps.handover.as_f64());
    Some(Mutex::new(Autoscaler::new(spec, workers, phase.workers, demand)))
}
