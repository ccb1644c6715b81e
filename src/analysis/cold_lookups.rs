//! Estimates what a phase would have reached if the kernel had not had its files' names cached.

use super::subject::Subject;
use crate::lang::spec::Order;
use crate::result::PhaseResult;

/// The factor, at most 1, by which AU and goodput would fall if each first open paid for a cold lookup.
///
/// The workers make the lookups side by side, and can fit them into the time in which they waited for room in the
/// prefetch window. The rest of the lookups' time keeps the accelerators waiting.
pub fn slowdown(subject: &Subject) -> f64 {
    let Subject { result, plan, phase, .. } = subject;
    let members = subject.members();
    let readers: Vec<&PhaseResult> = members.iter().map(|member| member.result).collect();
    let ranks = subject.part.ranks as f64;
    let saved_by = |reader: &&PhaseResult| Some(reader.cache.as_ref()?.names.as_ref()?.saved_seconds);
    let lookups = readers.iter().filter_map(saved_by).sum::<f64>() / ranks;
    let Some(steps) = phase.steps.as_ref().filter(|_| lookups > 0.0) else { return 1.0 };

    // Under `order = strict`, a worker cannot start a unit that lies beyond the window.
    let units = subject.units_per_rank().unwrap_or(1) as f64;
    let samples_per_unit = (plan.samples_per_epoch as f64 / ranks / units).max(1.0);
    let samples_per_worker = if steps.order == Order::Strict { samples_per_unit } else { 1.0 };
    let workers_for = |batches: u64| {
        let fitting = (batches as f64 * steps.batch as f64 / samples_per_worker).ceil();
        if phase.service.is_some() {
            phase.workers_per_rank()
        } else {
            fitting.min(units).min(phase.workers as f64).max(1.0)
        }
    };
    let workers = workers_for(steps.prefetch);

    // Nearly all first opens fall into the first epoch.
    let epochs = result.epochs_run.max(1) as f64;
    let work_of =
        |reader: &&PhaseResult| reader.ranks.iter().map(|rank| rank.io_seconds).sum::<f64>() + reader.decode_seconds;
    let sleep_of_members = || members.iter().filter_map(|member| member.plan.demand_worker_sleep).sum();
    let sleep =
        plan.demand_worker_sleep.unwrap_or_else(sleep_of_members) * result.seconds * result.goodput.unwrap_or(1.0);
    let busy = readers.iter().map(work_of).sum::<f64>() / ranks / workers + sleep;
    // The workers have nothing left to read during an epoch's last steps. Without prefetching, no read overlaps a step.
    let last_steps = phase.batches_ahead() as f64 * steps.mean_time().unwrap_or(0.0) / 1e9;
    let idle = if steps.prefetch == 0 { 0.0 } else { ((result.seconds - busy) / epochs - last_steps).max(0.0) };
    // No idle time can hide the lookups of the first batch.
    let of_first_batch = lookups / (result.steps.unwrap_or(1) as f64 / epochs).max(1.0) / workers_for(1);
    let delay = (lookups / workers - idle).max(of_first_batch);
    result.wall_seconds / (result.wall_seconds + delay)
}
