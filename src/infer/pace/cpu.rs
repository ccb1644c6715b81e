//! The CPU time that readers spend on decoding and transforms.

use super::activity::{Activity, Timeline};
use super::spans::{Span, covered, length, merged, span_of, total};
use super::{Evidence, Known, Loop, Worker, known};
use crate::base::units::Nanos;
use crate::recording::{Action, Event, Times};

/// The CPU time that the loops' workers used outside their I/O calls, from their first batch to their last.
pub fn of_loaders(activity: &Activity, loops: &[Loop], workers_compute: bool) -> Option<Known<Nanos>> {
    if activity.recording.times != Times::Measured {
        return None;
    }
    let of_worker = |worker: &Worker| -> Vec<Known<Nanos>> {
        let Some(loading) = loading(activity, worker, workers_compute) else { return Vec::new() };
        worker.threads.iter().filter_map(|&thread| used(activity.of(thread), &loading, worker)).collect()
    };
    let times = loops.iter().flat_map(|training| &training.workers).flat_map(of_worker);
    times.reduce(|sum, time| known(sum.value.saturating_add(time.value), sum.evidence.max(time.evidence)))
}

/// When a worker loaded. That leaves out its start-up, and the compute of a thread that reads for itself.
fn loading(activity: &Activity, worker: &Worker, also_computes: bool) -> Option<Vec<Span>> {
    if also_computes && !worker.batches.is_empty() {
        return Some(merged(worker.batches.clone()));
    }
    let accesses = worker.threads.iter().map(|&thread| &activity.of(thread).accesses);
    let first_access = accesses.clone().filter_map(|events| Some(events.first()?.start)).min()?;
    let last_access = accesses.filter_map(|events| Some(events.last()?.end())).max()?;
    let end = worker.batches.last().map_or(last_access, |batch| batch.end.max(last_access));
    let start = worker.batches.first().map_or(first_access, |batch| batch.start.max(first_access));
    Some(Vec::from([start..end]))
}

fn used(thread: &Timeline, loading: &[Span], worker: &Worker) -> Option<Known<Nanos>> {
    let calls = [&thread.accesses, &thread.waits, &thread.receives, &thread.sends, &thread.writes];
    let calls = calls.into_iter().flatten().map(|event| match event.action {
        // Between the calls of a merged wait, the thread runs.
        Action::Wait { blocked, .. } => event.end().saturating_sub(blocked.min(event.duration))..event.end(),
        _ => span_of(event),
    });
    let calls = merged(calls.collect());
    let running = |window: &Span| length(window).saturating_sub(covered(&calls, window));
    let running_while_loading = |window: &Span| {
        let first = loading.partition_point(|span| span.end <= window.start);
        let inside = loading[first..].iter().take_while(|span| span.start < window.end);
        total(inside.map(|span| running(&(span.start.max(window.start)..span.end.min(window.end)))))
    };
    if thread.cpu_samples.len() < 2 {
        // Without samples, only the batches tell work from idling.
        let shows_work = worker.threads.len() == 1 && !worker.batches.is_empty();
        return shows_work.then(|| known(total(worker.batches.iter().map(running)), Evidence::Inferred));
    }
    // On slow storage, a call takes longer than its CPU time. On a busy host, the time between the calls does.
    let between_samples = |pair: &[&Event]| {
        let cpu = cpu_time(pair[1]).saturating_sub(cpu_time(pair[0]));
        cpu.min(running_while_loading(&(pair[0].start..pair[1].start)))
    };
    Some(known(total(thread.cpu_samples.windows(2).map(between_samples)), Evidence::Measured))
}

fn cpu_time(sample: &Event) -> Nanos {
    match sample.action {
        Action::CpuTime { used } => used,
        _ => Nanos::ZERO,
    }
}
