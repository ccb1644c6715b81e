//! The time that a loop's thread spends on taking a batch that a worker process has ready.
//!
//! PyTorch's loop unpickles each batch, and fetches each tensor's shared memory through a socket. Faster storage does not
//! shorten that, and the accelerator gets no new step meanwhile.

use super::activity::{Activity, pipe_of, waits_on};
use super::messages::is_header;
use super::spans::{covered, merged, span_of, within};
use super::{Loop, Step};
use crate::base::units::Nanos;
use crate::infer::numbers::{mean, weighted_quantile};
use crate::recording::{Channel, Times, Tool};

/// Longer times than this share of the steps have are cut down, since a loop also starts and stops its workers between steps.
const USUAL_SHARE: f64 = 0.9;

/// The mean over the steps of the loops whose own threads receive the batches.
pub fn typical(activity: &Activity, loops: &[Loop]) -> Option<Nanos> {
    if activity.recording.tool != Tool::Wlrun || activity.recording.times != Times::Measured {
        return None;
    }
    let times: Vec<f64> = loops.iter().flat_map(|training| of_steps(activity, training)).collect();
    let longest = weighted_quantile(times.iter().map(|time| (*time, 1.0)), USUAL_SHARE)?;
    mean(times.iter().map(|time| time.min(longest))).map(Nanos::round)
}

/// The part of each step's wait in which the thread was neither waiting for a result nor using a file.
fn of_steps(activity: &Activity, training: &Loop) -> Vec<f64> {
    let timeline = activity.of(training.consumer);
    let from_pipes = || timeline.receives.iter().filter(|receive| pipe_of(receive) != 0);
    if from_pipes().count() < training.steps.len() {
        return Vec::new();
    }
    let polls = timeline.waits.iter().filter(|wait| !waits_on(wait, Channel::Condition));
    let idle = polls.chain(from_pipes().filter(|receive| is_header(receive))).chain(&timeline.writes);
    let idle = merged(idle.map(|event| span_of(event)).chain(timeline.access_spans()).collect());
    let busy = |step: &Step| step.wait.saturating_sub(covered(&idle, &(step.start..step.compute_start()))).as_f64();
    // The next task shows where a handover ends, and the last steps of an epoch give out no task.
    let gives_task = |step: &&Step| !within(&timeline.wakes, &(step.start..step.compute_start() + Nanos(1))).is_empty();
    let with_tasks: Vec<f64> = training.steps.iter().skip(1).filter(gives_task).map(busy).collect();
    if 2 * with_tasks.len() >= training.steps.len() {
        return with_tasks;
    }
    training.steps.iter().skip(1).map(busy).collect()
}
