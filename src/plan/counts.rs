//! Checks that an epoch did what its plan said, so that a fault in wlrun cannot end as a wrong number.

use super::cost;
use super::schedule::Epoch;
use super::summary::PhasePlan;
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise;

/// What all ranks together have counted in one epoch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub samples: u128,
    pub bytes: u128,
    pub requests: u128,
}

/// Fails if a count of a complete epoch differs from a figure that the plan gives as exact.
pub fn check_counts(epoch: &Epoch, counted: Counts) -> Result<(), Diagnostic> {
    let phase = &epoch.schedule.phase;
    // What an object cache does depends on the timing of its turns.
    if phase.cache_role().is_some() {
        return Ok(());
    }
    let (bytes, requests) = exact_bytes_and_requests(epoch);
    let figures = [
        ("samples", Some(epoch.samples_read), counted.samples),
        ("bytes", bytes, counted.bytes),
        ("requests", requests, counted.requests),
    ];
    for (what, planned, counted) in figures {
        if let Some(planned) = planned.map(|once| once * u128::from(phase.repeats()))
            && planned != counted
        {
            let name = &phase.name;
            return Err(supervise::internal(&format!(
                "phase `{name}` counted {counted} {what}, but its plan has {planned}"
            )));
        }
    }
    Ok(())
}

fn exact_bytes_and_requests(epoch: &Epoch) -> (Option<u128>, Option<u128>) {
    let files = &epoch.schedule.files;
    if files.as_checkpoint().is_some() {
        let plan = PhasePlan::of_checkpoint(&epoch.schedule);
        return (Some(plan.bytes_per_epoch), plan.requests_are_exact.then_some(plan.requests_per_epoch));
    }
    // Unequal files take a pass over the units, which is too slow to repeat between all epochs.
    let is_later = epoch.index > 0;
    if is_later && !(files.content().is_some() && files.are_alike()) {
        return (None, None);
    }
    let cost = cost::of(epoch, is_later);
    let requests = cost.moved.requests.round() as u128;
    (cost.payload_is_exact.then_some(cost.payload), cost.requests_are_exact.then_some(requests))
}
