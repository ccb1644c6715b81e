//! One compute time for all steps of all loops.

use super::spans::scaled;
use super::{Loop, Step};
use crate::base::units::Nanos;
use crate::infer::numbers::{mean, median};

/// A step that is this many times the median did something else too, such as compiling or waiting for a checkpoint.
const MAX_OF_MEDIAN: f64 = 2.5;
/// Ranks are in lockstep if this share of their steps end together.
const MIN_LOCKSTEP_SHARE: f64 = 0.7;

/// The mean compute time, without the first steps and the outliers.
pub fn typical(loops: &[Loop]) -> Option<Nanos> {
    let after_warm_up = loops.iter().flat_map(|training| &training.steps[usize::from(training.steps.len() > 2)..]);
    let times: Vec<f64> = after_warm_up.map(|step| step.compute.as_f64()).collect();
    let middle = median(times.iter().copied())?;
    mean(times.into_iter().filter(|&time| time <= middle * MAX_OF_MEDIAN)).map(Nanos::round)
}

/// Ranks that all-reduce wait inside their compute for the rank whose batch came last. That time is a wait for data too.
pub fn remove_waits_for_other_ranks(loops: &mut [Loop]) {
    let Some(compute) = typical(loops) else { return };
    let tolerance = scaled(compute, 0.1);
    let [first, others @ ..] = &*loops else { return };
    let partners = |step: &Step| -> Option<Vec<usize>> {
        loops.iter().map(|training| step_ending_near(&training.steps, step.end(), tolerance)).collect()
    };
    let rounds: Vec<Vec<usize>> = first.steps.iter().filter_map(partners).collect();
    if others.is_empty() || (rounds.len() as f64) < first.steps.len() as f64 * MIN_LOCKSTEP_SHARE {
        return;
    }
    for round in rounds {
        let computes = loops.iter().zip(&round).map(|(training, &index)| training.steps[index].compute);
        let shortest = computes.min().unwrap_or(compute);
        for (training, index) in loops.iter_mut().zip(round) {
            let step = &mut training.steps[index];
            step.wait = step.wait.saturating_add(step.compute - shortest);
            step.compute = shortest;
        }
    }
}

fn step_ending_near(steps: &[Step], time: Nanos, tolerance: Nanos) -> Option<usize> {
    let index = steps.partition_point(|step| step.end() < time.saturating_sub(tolerance));
    (steps.get(index)?.end() <= time.saturating_add(tolerance)).then_some(index)
}
