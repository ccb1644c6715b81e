//! What a phase demands of its preprocessing service, and how many workers that takes.

use serde::{Deserialize, Serialize};

use super::schedule::Epoch;

/// Times are whole nanoseconds, so a count of workers that is whole on paper may come out a little above that.
const ROUNDING_MARGIN: f64 = 1e-6;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct ServicePlan {
    pub name: String,
    pub workers: u64,
    pub threads: u64,
    pub splits_per_epoch: u64,
    /// The mean size of a sample in storage, once it is decoded, and on its way to a rank. The decoded size is null
    /// unless the source gives it.
    pub stored_sample_bytes: f64,
    pub decoded_sample_bytes: Option<f64>,
    pub sent_sample_bytes: f64,
    /// What the workers must send to keep every accelerator busy.
    pub demand_bytes_per_second: Option<f64>,
    /// The workers whose cores or threads, and whose links, that demand would keep fully busy.
    pub workers_for_cpu: Option<f64>,
    pub workers_for_link: Option<f64>,
    /// The larger of those two figures, rounded up.
    pub workers_needed: Option<u64>,
    /// The steps that the service can feed from one split for each thread, and from its full buffers.
    #[serde(skip)]
    pub steps_ahead: u64,
    #[serde(skip)]
    pub ranks: u64,
}

impl ServicePlan {
    /// `payload` is what the epoch reads, and `samples_per_second` is the demand of all ranks.
    pub(super) fn of(epoch: &Epoch, payload: u128, samples_per_second: Option<f64>) -> Option<Self> {
        let phase = &epoch.schedule.phase;
        let service = phase.service.as_ref()?;
        let stored = payload as f64 / epoch.samples_read as f64;
        let sent = service.declared_sent_size().map_or(stored, |size| size.as_f64());
        let cpu_seconds =
            (phase.preprocess.map_or(0.0, |time| time.expectation(0)) + service.sample_time.as_f64()) / 1e9;
        let cores =
            service.cores.filter(|_| !phase.preprocess_sleeps).map_or(phase.workers, |cores| cores.min(phase.workers));
        let think_seconds = phase.think.map_or(0.0, |time| time.expectation(0)) / 1e9 / epoch.samples_per_unit();
        // A thread needs no core while it thinks.
        let worker_seconds = (cpu_seconds / cores as f64).max((cpu_seconds + think_seconds) / phase.workers as f64);
        let workers_for_cpu = samples_per_second
            .filter(|_| worker_seconds > 0.0)
            .map(|demand| demand * worker_seconds + service.lost_to(service.stragglers));
        let workers_for_link =
            samples_per_second.zip(service.network).map(|(demand, network)| demand * sent.max(stored) / network);
        let needed = workers_for_cpu.into_iter().chain(workers_for_link).reduce(f64::max);
        Some(Self {
            name: service.name.clone(),
            workers: service.workers,
            threads: phase.workers,
            splits_per_epoch: epoch.units as u64,
            stored_sample_bytes: stored,
            decoded_sample_bytes: service.decoded_size.map(|size| size.as_f64()),
            sent_sample_bytes: sent,
            demand_bytes_per_second: samples_per_second.map(|demand| demand * sent),
            workers_for_cpu,
            workers_for_link,
            workers_needed: needed.map(|workers| (workers * (1.0 - ROUNDING_MARGIN)).ceil() as u64),
            steps_ahead: epoch.steps_ahead_in_service(),
            ranks: service.ranks,
        })
    }
}

impl Epoch {
    /// The mean number of samples in a unit.
    pub fn samples_per_unit(&self) -> f64 {
        self.samples_read as f64 / self.units as f64
    }

    /// The steps that a service can feed from one split for each thread, and from its full buffers.
    pub fn steps_ahead_in_service(&self) -> u64 {
        let phase = &self.schedule.phase;
        let Some((service, steps)) = phase.service.as_ref().zip(phase.steps.as_ref()) else { return 0 };
        let batches_per_worker =
            service.buffer as f64 + phase.workers as f64 * self.samples_per_unit() / steps.batch as f64;
        (batches_per_worker * service.workers as f64 / service.ranks as f64).ceil() as u64
    }
}
