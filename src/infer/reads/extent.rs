//! Finds how far the job goes through its data: how many epochs it has, and how much of the data each epoch takes.

use std::collections::HashSet;

use super::job::Job;
use super::units::Units;
use crate::infer::numbers::is_near;

/// An epoch that takes this share of the samples takes all of them.
const MIN_FULL_SHARE: f64 = 0.97;

/// What an epoch takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coverage {
    All,
    /// Each epoch stops after this share of the samples.
    Part(f64),
    /// Each epoch takes the same share of the samples, and the job never reads the others.
    Subset(f64),
    /// An epoch takes this many times as many samples as there are, so they must be drawn with replacement.
    Drawn(f64),
}

#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub epochs: u64,
    pub coverage: Coverage,
    /// Whether the job started new workers for each epoch.
    pub has_new_workers: bool,
}

/// What the job has shown of its way through the data.
pub struct Signs {
    /// The samples that the job took, divided by the samples of one pass through the data.
    pub taken: f64,
    /// How often the job read each unit that it read.
    pub passes: Option<f64>,
    pub is_drawn: bool,
    /// The number of epochs, if another phase runs between them, or else the sets of workers that the job started.
    pub known_epochs: u64,
    /// The share of a pass by which dropped or short batches may move `taken`.
    pub slack: f64,
}

impl Extent {
    pub fn find(job: &Job, signs: &Signs) -> Self {
        let Signs { taken, passes, is_drawn, known_epochs, slack } = *signs;
        let min_full = MIN_FULL_SHARE.min(1.0 - slack);
        let has_new_workers = known_epochs > 1;
        let extent = |epochs: f64, coverage| Self { epochs: (epochs as u64).max(1), coverage, has_new_workers };
        let is_repeated = passes.is_none_or(|passes| passes > 1.02);
        if job.is_cut_short() && !is_drawn && is_repeated && taken > 1.0 {
            return extent(taken.round(), Coverage::All);
        }
        let epochs = match passes {
            _ if has_new_workers => known_epochs as f64,
            _ if is_drawn => 1.0,
            Some(passes) if is_repeated => passes.round().max(taken.round()),
            None if is_near(taken, taken.round(), 1.0 - min_full) => taken.round(),
            _ => 1.0,
        };
        let share = taken / epochs.max(1.0);
        let has_same_units = epochs > 1.0 && passes.is_some_and(|passes| is_near(passes, epochs, 0.1));
        let coverage = match share {
            _ if is_drawn || (share > 1.0 + slack.max(0.1) && (passes.is_none() || !is_repeated)) => {
                Coverage::Drawn(share)
            }
            _ if share >= min_full => Coverage::All,
            _ if has_same_units && share < 0.95 => Coverage::Subset(share),
            _ => Coverage::Part(share),
        };
        extent(epochs, coverage)
    }
}

/// How many sets of workers read these units, one set after another. Only workers that make batches end with their epoch.
pub fn sets_of_workers(job: &Job, units: &Units) -> u64 {
    if !job.pace.workers_make_batches {
        return 1;
    }
    let readers: HashSet<_> = units.arrivals.iter().map(|arrival| job.reader(arrival.thread)).collect();
    let workers = job.workers().filter(|worker| readers.contains(&worker.threads[0])).count() as f64;
    let at_once = f64::from(job.pace.workers.value.max(1)) * f64::from(job.ranks);
    ((workers / at_once).round() as u64).max(1)
}
