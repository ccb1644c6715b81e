//! Runs a preprocessing service. `docs/service.md` describes what it does.
//!
//! The threads of a service worker are ordinary engine workers. They take their splits from their worker's `outbox`,
//! and leave their samples there. The `master` on the first host deals the splits, and tells each worker which rank to
//! send to. On every host, an `exchange` passes `message`s among those parts over a `link`, which is MPI, or a model
//! within one process.

mod autoscaler;
mod exchange;
mod link;
mod local_link;
mod master;
mod message;
mod mpi_link;
mod outbox;
mod report;

use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

pub use autoscaler::{Autoscaler, AutoscalerReport};
pub use exchange::Exchange;
pub use local_link::LinkModel;
pub use outbox::NextSplit;
use outbox::Outbox;
pub use report::{ServiceReport, WorkerCounts};

use super::mailbox::Mailbox;
use super::rank::Rank;
use super::report::RankReport;
use crate::base::sync::locked;
use crate::base::units::Nanos;
use crate::cluster::Comm;
use crate::plan::{Epoch, Share};

/// A simulated thread finishes this many parts of a piece one after another, and not each single sample.
const SIMULATED_PARTS_PER_PIECE: u64 = 2;
/// The samples of a step make at least this many pieces for each worker. With fewer, a step would wait for the workers
/// that happened to get one piece more, while the links of the others were idle.
const PIECES_PER_WORKER: u64 = 4;

/// What stays the same for a service from epoch to epoch. In a simulation, the counts leave out what is not simulated.
pub struct ServiceContext {
    pub workers: u64,
    pub ranks: u64,
    /// The workers that this host runs.
    pub local_workers: Range<u64>,
    pub stragglers: u64,
    /// The size in which a sample is sent, or `None` for the size that decoding gives it.
    pub sent_size: Option<f64>,
    pub network: Network,
    /// A simulation adds this time to each sample's `preprocess`, and then multiplies the sum by `cpu_factor`.
    pub sample_time: Nanos,
    pub cpu_factor: f64,
    /// The cores of a simulated worker, if it has fewer cores than threads.
    pub simulated_cores: Option<u64>,
    pub autoscaler: Option<Mutex<Autoscaler>>,
}

pub enum Network {
    Local(LinkModel),
    /// The service's workers are the hosts from `first_host` on.
    Mpi {
        comm: Comm,
        first_host: usize,
    },
}

/// What the threads of one host share of a service in one epoch.
pub struct ServiceState {
    /// This host's ranks, whose windows receive the batches. `first_rank` is the global number of the first of them.
    pub ranks: Vec<Rank>,
    pub first_rank: u64,
    /// For each of those ranks: the samples that have arrived, and the epoch's time at which the latest did.
    arrivals: Mutex<Vec<(u64, Nanos)>>,
    outboxes: Vec<Mutex<Outbox>>,
    /// The local workers whose outboxes have something to tell the master.
    pub calls: Mailbox<u32>,
    /// The splits, which are the units of the phase's one list.
    pub splits: Share,
    /// The most samples that a worker sends at once. A batch may come in several pieces, so that every worker's link
    /// takes part in every step.
    piece: u64,
    /// The most samples that a simulated thread finishes at once.
    pub simulated_part: u64,
}

impl ServiceState {
    /// `local_ranks` are the ranks that this host runs.
    pub fn new(context: &ServiceContext, epoch: &Epoch, local_ranks: Range<u64>) -> Self {
        let phase = &epoch.schedule.phase;
        let (Some(service), Some(steps)) = (&phase.service, &phase.steps) else { unreachable!("the phase is served") };
        let mut splits = epoch.share(0);
        if context.ranks < service.ranks {
            splits.units = splits.list.units_for(epoch.steps.unwrap_or(0) * steps.batch * context.ranks);
        }
        let piece =
            steps.batch.saturating_mul(context.ranks).div_ceil(PIECES_PER_WORKER * context.workers).min(steps.batch);
        // Asking the master takes time, so a worker keeps enough splits at hand for two batches.
        let reserve = phase.workers.max((2.0 * steps.batch as f64 / epoch.samples_per_unit()).ceil() as u64);
        let limits = outbox::Limits {
            threads: phase.workers,
            capacity: service.buffer.saturating_mul(steps.batch),
            piece,
            reserve,
            last_reserved: splits.units.saturating_sub((2 * context.workers).saturating_mul(phase.workers + reserve)),
            sent_size: context.sent_size,
            simulated_cores: context.simulated_cores,
        };
        let ranks: Vec<Rank> = local_ranks.clone().map(|_| Rank::new(splits.clone(), phase)).collect();
        Self {
            arrivals: Mutex::new(vec![(0, Nanos::ZERO); ranks.len()]),
            ranks,
            first_rank: local_ranks.start,
            outboxes: context.local_workers.clone().map(|_| Mutex::new(Outbox::new(limits))).collect(),
            calls: Mailbox::new(),
            splits,
            piece,
            simulated_part: piece.div_ceil(SIMULATED_PARTS_PER_PIECE),
        }
    }

    /// Locks the outbox of a local worker, and brings its waiting times up to `now`.
    pub fn outbox(&self, worker: usize, now: Nanos) -> MutexGuard<'_, Outbox> {
        let mut outbox = locked(&self.outboxes[worker]);
        outbox.count_time(now);
        outbox
    }

    /// Changes a local worker's outbox, and calls the exchange if the master must hear of the change.
    pub fn update<T>(&self, worker: usize, now: Nanos, change: impl FnOnce(&mut Outbox) -> T) -> T {
        let mut outbox = self.outbox(worker, now);
        let output = change(&mut outbox);
        if outbox.starts_calling() {
            self.calls.post(worker as u32);
        }
        output
    }

    pub fn received_samples(&self) -> u64 {
        locked(&self.arrivals).iter().map(|(samples, _)| samples).sum()
    }

    /// Returns a report for each local rank, and the service's report. `readers` has what each local worker has read.
    pub fn report(&self, context: &ServiceContext, mut readers: Vec<RankReport>) -> (Vec<RankReport>, ServiceReport) {
        let workers: Vec<WorkerCounts> = self.outboxes.iter().map(|outbox| locked(outbox).counts).collect();
        for (reader, counts) in readers.iter_mut().zip(&workers) {
            reader.claimed_units = counts.splits;
        }
        let rank = |&(samples, time): &(u64, Nanos)| {
            let mut report = RankReport::default();
            report.counters.samples = samples;
            report.counters.read_until = time;
            report
        };
        let autoscaler = context.autoscaler.as_ref().map(|autoscaler| locked(autoscaler).report.clone());
        (locked(&self.arrivals).iter().map(rank).collect(), ServiceReport { readers, workers, autoscaler, weight: 1.0 })
    }
}
