//! Loops whose job marks each step's compute, as DLIO does under DFTracer.

use std::collections::HashMap;

use super::activity::Activity;
use super::pipes::ancestors;
use super::rhythm::{self, Gap};
use super::spans::{span_of, within};
use super::supply::Supply;
use super::{Evidence, Found, Loop, Step, Worker, known, workers};
use crate::base::units::Nanos;
use crate::recording::ThreadId;

/// Finds the loops of a job that marks each step's compute.
pub fn loops(activity: &Activity) -> Vec<Found> {
    let threads = 0..activity.recording.threads.len() as ThreadId;
    let consumers: Vec<ThreadId> = threads.filter(|&thread| !activity.of(thread).marked_steps.is_empty()).collect();
    let by_process: HashMap<_, _> = consumers.iter().map(|&thread| (activity.process_of(thread), thread)).collect();
    let by_rank: HashMap<_, _> = consumers.iter().map(|&thread| (activity.recording.rank_of(thread), thread)).collect();
    let mut readers: HashMap<ThreadId, Vec<Vec<ThreadId>>> = HashMap::new();
    for process in activity.processes() {
        let mut threads = activity.readers_in(process);
        threads.retain(|&thread| activity.of(thread).marked_steps.is_empty());
        let Some(&first) = threads.first() else { continue };
        if let Some(&consumer) = by_process.get(&process) {
            readers.entry(consumer).or_default().extend(threads.into_iter().map(|thread| vec![thread]));
            continue;
        }
        let ancestor = ancestors(activity, process).into_iter().find_map(|ancestor| by_process.get(&ancestor));
        if let Some(&consumer) = ancestor.or(by_rank.get(&activity.recording.rank_of(first))) {
            readers.entry(consumer).or_default().push(threads);
        }
    }
    let found = |consumer| marked_loop(activity, consumer, readers.remove(&consumer).unwrap_or_default());
    consumers.into_iter().map(found).collect()
}

fn marked_loop(activity: &Activity, consumer: ThreadId, readers: Vec<Vec<ThreadId>>) -> Found {
    let timeline = activity.of(consumer);
    let gaps: Vec<Gap> = timeline.marked_steps.iter().map(|step| Gap::new(span_of(step), timeline)).collect();
    let rank = activity.recording.rank_of(consumer);
    let threads: Vec<ThreadId> = readers.iter().flatten().copied().collect();
    let own_reads = within(&timeline.accesses, &(gaps[0].span.start..Nanos::MAX)).len() as u64;
    if activity.reads_of(&threads) <= own_reads / 4 {
        let start = timeline.accesses.first().map_or(gaps[0].span.start, |event| event.start.min(gaps[0].span.start));
        let steps = rhythm::steps(start, &gaps);
        let batches = steps.iter().map(Step::loading).collect();
        let workers = vec![Worker { threads: vec![consumer], batches }];
        let none = known(0, if own_reads > 0 { Evidence::Measured } else { Evidence::Assumed });
        let training = Loop { rank, consumer, start, steps, workers };
        return Found {
            training,
            workers: none,
            prefetch: none,
            workers_make_batches: false,
            evidence: Evidence::Measured,
        };
    }
    let accesses = activity.gather(&threads, |thread| &thread.accesses);
    let start = accesses.first().map_or(gaps[0].span.start, |event| event.start);
    let steps = rhythm::steps(start, &gaps);
    let count = workers::concurrent(activity, &readers.iter().map(Vec::as_slice).collect::<Vec<_>>());
    let are_processes = threads.iter().any(|&thread| activity.process_of(thread) != activity.process_of(consumer));
    let supply = Supply::of_reads(&accesses, &gaps);
    let prefetch = workers::prefetch_from_lead(supply.as_ref(), &steps, count, are_processes);
    let workers = readers.into_iter().map(|threads| Worker { threads, batches: Vec::new() }).collect();
    Found {
        training: Loop { rank, consumer, start, steps, workers },
        workers: known(count, Evidence::Measured),
        prefetch,
        workers_make_batches: are_processes,
        evidence: Evidence::Measured,
    }
}
