//! The training loop that a recording shows: who reads, who computes, and for how long.
//!
//! `search` tries each kind of loop: steps that the job marks (`marked`), a consumer that others feed (`loader`), a thread
//! that reads for itself (`own_reads`), and loops that show only through their readers (`turns` and `unpaced`).

mod activity;
mod compute;
mod computing;
mod consumer;
mod cpu;
mod handover;
mod helpers;
mod loader;
mod marked;
mod messages;
mod own_reads;
mod pipes;
mod plain;
mod rhythm;
mod search;
mod selection;
mod spans;
mod supply;
#[cfg(test)]
mod tests;
mod turns;
mod unpaced;
mod wakes;
mod work;
mod workers;

use std::ops::Range;

use activity::Activity;

use super::numbers::median;
use super::outline::{Evidence, Known};
use crate::base::units::Nanos;
use crate::recording::{Recording, ThreadId};

/// With fewer steps than this, each may really be many steps that read nothing.
const MIN_SURE_STEPS: usize = 6;

/// The loops of all accelerators, and what they have in common.
#[derive(Clone, Debug)]
pub struct Pace {
    /// One loop for each rank. A pool in which each thread reads and then computes has one loop for each thread.
    pub loops: Vec<Loop>,
    /// How many workers read for each loop at the same time. It is 0 if the loop's thread reads for itself.
    /// A job without steps has at least 1.
    pub workers: Known<u32>,
    /// How many batches the workers of a loop may be ahead of it.
    pub prefetch: Known<u32>,
    /// Whether each worker makes whole batches, which the loop takes from the workers in turn, as PyTorch's `DataLoader` does.
    pub workers_make_batches: bool,
    /// A step's time, less its wait for data and its checkpoints. It is `None` if the job has no steps.
    pub compute: Option<Known<Nanos>>,
    /// The time that a loop takes to receive a batch that is ready. It is `None` unless worker processes send the batches.
    pub handover: Option<Nanos>,
    /// The CPU time that all readers used outside their I/O calls, while they loaded the batches of `loops`.
    pub loader_cpu: Option<Known<Nanos>>,
}

/// One accelerator's loop.
#[derive(Clone, Debug)]
pub struct Loop {
    pub rank: u32,
    /// The thread that takes the batches and computes.
    pub consumer: ThreadId,
    /// When the first worker started. The loop's process did all earlier reads to set up its dataset.
    pub start: Nanos,
    pub steps: Vec<Step>,
    /// The workers of all epochs. A loop that reads for itself has one entry, with its own thread.
    pub workers: Vec<Worker>,
}

/// One step, which first waits for its batch and then computes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub start: Nanos,
    pub wait: Nanos,
    pub compute: Nanos,
}

/// A process or a thread that reads for a loop.
#[derive(Clone, Debug)]
pub struct Worker {
    /// A worker process may read with several threads.
    pub threads: Vec<ThreadId>,
    /// When the worker loaded each of its batches, if the recording shows that.
    pub batches: Vec<Range<Nanos>>,
}

/// One loop, with what it alone says about the job.
struct Found {
    training: Loop,
    workers: Known<u32>,
    prefetch: Known<u32>,
    workers_make_batches: bool,
    /// How sure the steps are.
    evidence: Evidence,
}

impl Found {
    fn compute(&self) -> Nanos {
        compute::typical(std::slice::from_ref(&self.training)).unwrap_or(Nanos::ZERO)
    }
}

/// Finds the loops that read the job's data. `is_data` has an entry for each file of the recording.
///
/// The result has no loops only if the job read no data.
pub fn find(recording: &Recording, is_data: &[bool]) -> Pace {
    let activity = Activity::new(recording, is_data);
    let mut found = search::loops(&activity);
    found.sort_by_key(|found| (found.training.rank, found.training.consumer));

    let workers = median(found.iter().map(|found| found.workers)).unwrap_or(known(1, Evidence::Assumed));
    let prefetch = median(found.iter().map(|found| found.prefetch)).unwrap_or(known(2, Evidence::Assumed));
    let workers_make_batches = 2 * found.iter().filter(|found| found.workers_make_batches).count() > found.len();
    let steps: usize = found.iter().map(|found| found.training.steps.len()).sum();
    let evidence = found.iter().map(|found| found.evidence).max().unwrap_or(Evidence::Assumed);

    let is_marked = found.iter().any(|found| !activity.of(found.training.consumer).marked_steps.is_empty());
    let evidence =
        if steps >= MIN_SURE_STEPS || is_marked || workers_make_batches { evidence } else { Evidence::Assumed };

    let mut loops: Vec<Loop> = found.into_iter().map(|found| found.training).collect();
    let handover = if workers_make_batches { handover::typical(&activity, &loops) } else { None };
    // The threads of a pool do not wait for each other.
    if loops.array_windows().all(|[a, b]| activity.process_of(a.consumer) != activity.process_of(b.consumer)) {
        compute::remove_waits_for_other_ranks(&mut loops);
    }
    let compute = compute::typical(&loops).map(|time| known(time, evidence));
    let loader_cpu = cpu::of_loaders(&activity, &loops, workers.value == 0);
    Pace { loops, workers, prefetch, workers_make_batches, compute, handover, loader_cpu }
}

fn known<T>(value: T, evidence: Evidence) -> Known<T> {
    Known { value, evidence }
}
