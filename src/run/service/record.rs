//! Adds up a service's epochs into its result.

use crate::base::units::Nanos;
use crate::engine::service::{AutoscalerReport, WorkerCounts};
use crate::engine::{EpochReport, RankReport};
use crate::lang::spec::{Decode, Phase};
use crate::result::{
    AutoscalerResult, PhaseResult, ScalingChange, ServiceLoad, ServiceResult, TrainerFigures, WorkerFigures,
};
use crate::run::usage::Usage;

/// An autoscaler gets no score if the ranks wait for data for more than this share of the time after its last change.
const MAX_SETTLED_WAIT: f64 = 0.05;

/// The limits of one worker and of one trainer, as far as they are known. Links are in bytes a second.
#[derive(Clone, Copy, Default)]
pub struct Capacities {
    pub worker_cores: Option<f64>,
    pub worker_link: Option<f64>,
    pub trainer_cores: Option<f64>,
    pub trainer_link: Option<f64>,
}

#[derive(Clone, Default)]
pub struct ServiceRecord {
    /// The host of the first worker, if the workers are processes.
    first_host: Option<usize>,
    is_simulated: bool,
    capacities: Capacities,
    /// The figures of the workers that ran, and the factor from their sum to the whole service.
    workers: Vec<WorkerFigures>,
    weight: f64,
    /// The workers' CPU time in `preprocess` and in wlrun's own checks.
    extra_cpu_seconds: f64,
    peak_buffered: u64,
    samples_received: u64,
    autoscaler: Option<AutoscalerReport>,
}

fn figures(reader: &RankReport, counts: &WorkerCounts) -> WorkerFigures {
    WorkerFigures {
        splits: counts.splits,
        samples_read: reader.counters.samples,
        samples_sent: counts.sent_samples,
        stored_bytes: reader.counters.payload.get(),
        sent_bytes: counts.sent_bytes.get(),
        cpu_seconds: reader.counters.cpu_time().seconds(),
        busy_seconds: counts.busy.seconds(),
        io_seconds: reader.counters.io_time.seconds(),
        buffer_wait_seconds: counts.buffer_wait.seconds(),
        split_wait_seconds: counts.split_wait.seconds(),
    }
}

impl ServiceRecord {
    pub fn new(first_host: Option<usize>, capacities: Capacities) -> Self {
        Self { first_host, capacities, weight: 1.0, ..Self::default() }
    }

    pub fn simulated(capacities: Capacities) -> Self {
        Self { is_simulated: true, ..Self::new(None, capacities) }
    }

    /// `usages` has an entry for each host. The epoch counts `times` times.
    pub fn add_epoch(&mut self, report: &EpochReport, usages: &[Usage], times: u64) {
        let Some(service) = &report.service else { return };
        self.workers.resize(self.workers.len().max(service.workers.len()), WorkerFigures::default());
        for (worker, (reader, counts)) in service.readers.iter().zip(&service.workers).enumerate() {
            let mut figures = figures(reader, counts);
            // A worker's process also spends CPU time on sending.
            if let Some(usage) = self.first_host.and_then(|first| usages.get(first + worker)) {
                figures.cpu_seconds = usage.cpu.as_secs_f64();
            }
            self.workers[worker].add(&figures, times as f64);
            self.extra_cpu_seconds += (reader.counters.preprocess_time + reader.counters.decoded.check_time).seconds();
            self.peak_buffered = self.peak_buffered.max(counts.peak_buffered);
        }
        let received: u64 = report.ranks.iter().map(|rank| rank.counters.samples).sum();
        self.samples_received = self.samples_received.saturating_add(received.saturating_mul(times));
        self.weight = service.weight;
        self.autoscaler.clone_from(&service.autoscaler);
    }

    /// `measured` is the rest of the phase's result.
    pub fn result(&self, phase: &Phase, measured: &PhaseResult) -> Option<ServiceResult> {
        let service = phase.service.as_ref()?;
        let mut simulated_workers = WorkerFigures::default();
        self.workers.iter().for_each(|worker| simulated_workers.add(worker, 1.0));
        let mut all_workers = WorkerFigures::default();
        all_workers.add(&simulated_workers, self.weight);

        let hosts_cpu: f64 = measured.hosts.iter().map(|host| host.cpu_seconds).sum();
        let waits = measured.ranks.iter().map(|rank| rank.first_wait_seconds + rank.data_wait_seconds);
        let trainers = TrainerFigures {
            hosts: measured.hosts.len() as u64,
            samples_received: self.samples_received,
            cpu_seconds: match self.first_host {
                _ if self.is_simulated => service.receive_rate.map_or(0.0, |rate| all_workers.sent_bytes as f64 / rate),
                Some(_) => hosts_cpu,
                None => (hosts_cpu - all_workers.cpu_seconds).max(0.0),
            },
            wait_seconds: waits.sum::<f64>() / measured.ranks.len() as f64,
        };
        let autoscaler =
            self.autoscaler.as_ref().map(|report| self.autoscaler_result(report, service.workers, measured));
        let workers = autoscaler.as_ref().map_or(service.workers as f64, |autoscaler| autoscaler.mean_workers);
        let share = |amount: f64, count: f64, each: Option<f64>| {
            Some(amount / (each? * count * measured.seconds)).filter(|share| share.is_finite())
        };
        let sent = all_workers.sent_bytes as f64;
        let samples = all_workers.samples_read as f64;
        let measured_decoding = measured.decoded_bytes.filter(|_| phase.decode == Decode::Full);
        Some(ServiceResult {
            name: service.name.clone(),
            workers: service.workers,
            threads: phase.workers,
            over_mpi: self.first_host.is_some(),
            decoded_bytes: service.decoded_size.map(|size| (size.as_f64() * samples) as u64).or(measured_decoding),
            sample_time: (!self.is_simulated && samples > 0.0)
                .then(|| (all_workers.cpu_seconds - self.extra_cpu_seconds).max(0.0) / samples),
            peak_buffered_samples: self.peak_buffered,
            each_worker: if self.workers.len() as u64 == service.workers { self.workers.clone() } else { Vec::new() },
            load: ServiceLoad {
                worker_cpu: share(all_workers.cpu_seconds, workers, self.capacities.worker_cores),
                worker_link: share(sent, workers, self.capacities.worker_link),
                trainer_link: share(sent, trainers.hosts as f64, self.capacities.trainer_link),
                trainer_cpu: share(trainers.cpu_seconds, trainers.hosts as f64, self.capacities.trainer_cores),
            },
            all_workers,
            trainers,
            autoscaler,
        })
    }

    fn autoscaler_result(
        &self,
        report: &AutoscalerReport,
        max_workers: u64,
        measured: &PhaseResult,
    ) -> AutoscalerResult {
        // A simulated worker may stand for several.
        let simulated = if self.is_simulated { self.workers.len() as u64 } else { max_workers };
        let in_all = |workers: u64| (workers * max_workers).div_ceil(simulated);
        let change =
            |&(time, workers): &(Nanos, u64)| ScalingChange { seconds: time.seconds(), workers: in_all(workers) };
        let changes: Vec<ScalingChange> = report.changes.iter().map(change).collect();
        let ends = changes.iter().skip(1).map(|next| next.seconds).chain([measured.seconds]);
        let worker_seconds: f64 =
            changes.iter().zip(ends).map(|(change, end)| change.workers as f64 * (end - change.seconds).max(0.0)).sum();

        let ranks = measured.ranks.len() as f64;
        let data_wait = measured.ranks.iter().map(|rank| rank.data_wait_seconds).sum::<f64>() / ranks;
        let first_waits = measured.ranks.iter().map(|rank| rank.first_wait_seconds).sum::<f64>() / ranks;
        let settled_at = report.changed_at.seconds();
        // A wait is recorded only when it ends, so a change before the first step has seen none.
        let stall = report.stall.seconds().max(settled_at.min(first_waits / measured.epochs_run.max(1) as f64));
        let has_settled = report.has_settled && data_wait - stall <= MAX_SETTLED_WAIT * (measured.seconds - settled_at);
        AutoscalerResult {
            workers: in_all(report.workers),
            mean_workers: (worker_seconds / measured.seconds).max(1.0),
            settle_seconds: has_settled.then_some(settled_at),
            stall_seconds: has_settled.then_some(stall),
            changes,
        }
    }
}
