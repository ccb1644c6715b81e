//! Tries the kinds of loops on each process, from the surest signs to the weakest.

use std::collections::{BTreeMap, HashSet};

use super::activity::Activity;
use super::pipes::{self, Family};
use super::{Evidence, Found, Loop, Worker, compute, known, loader, marked, own_reads, rhythm, turns, wakes, workers};
use crate::base::units::Nanos;
use crate::recording::{ProcessId, ThreadId, Times, Tool};

/// A thread that computes for less than this, and mostly waits, only gives out tasks and collects their results.
const MAX_SCHEDULER_TIME: Nanos = Nanos(5_000_000);
const MAX_SCHEDULER_UTILISATION: f64 = 0.15;
/// Besides the main thread, this many threads are tried as the consumer.
const MAX_CANDIDATES: usize = 4;
/// A reader with less than this part of the busiest reader's reads only sets up or looks on.
const MIN_READ_SHARE: u64 = 20;

/// Finds the job's loops. If the job has no steps, each rank has one loop without steps.
pub fn loops(activity: &Activity) -> Vec<Found> {
    let marked = marked::loops(activity);
    if !marked.is_empty() {
        return marked;
    }
    if activity.recording.tool == Tool::DarshanCounters || activity.recording.times == Times::OrderOnly {
        return without_steps(activity);
    }
    let mut found = Vec::new();
    let mut explained: HashSet<ProcessId> = HashSet::new();
    let mut task_takers: HashSet<ProcessId> = HashSet::new();
    for family in pipes::families(activity) {
        task_takers
            .extend(family.workers.iter().filter(|worker| worker.task_pipe.is_some()).map(|worker| worker.process));
        if let Some(training) = of_family(activity, &family) {
            explained.insert(family.process);
            explained.extend(family.workers.iter().map(|worker| worker.process));
            found.push(training);
        }
    }
    for training in turns::loops(activity, &explained) {
        let readers = training.training.workers.iter().flat_map(|worker| &worker.threads);
        explained.extend(readers.chain([&training.training.consumer]).map(|&thread| activity.process_of(thread)));
        found.push(training);
    }
    for process in activity.processes().filter(|process| !explained.contains(process)) {
        // The short gaps of a pool's worker are its decoding.
        let is_loop = |found: &Found| !task_takers.contains(&process) || typical_compute(found) >= MAX_SCHEDULER_TIME;
        found.extend(in_process(activity, process).into_iter().filter(is_loop));
    }

    let reads =
        |found: &Found| -> u64 { found.training.workers.iter().map(|worker| activity.reads_of(&worker.threads)).sum() };
    let has_workers = found.iter().any(|found| found.workers.value > 0 && found.evidence == Evidence::Measured);
    let most = found.iter().map(reads).max().unwrap_or(0);
    found.retain(|found| reads(found) * MIN_READ_SHARE >= most);
    let all_reads: u64 = activity.processes().map(|process| activity.reads_of(activity.threads_of(process))).sum();
    // If few of many equal readers seem to have steps, they were only interrupted.
    if found.is_empty() || (!has_workers && found.iter().map(reads).sum::<u64>() * 3 < all_reads && is_faint(&found)) {
        return without_steps(activity);
    }
    found
}

fn typical_compute(found: &Found) -> Nanos {
    compute::typical(std::slice::from_ref(&found.training)).unwrap_or(Nanos::ZERO)
}

fn is_faint(found: &[Found]) -> bool {
    found.iter().all(|found| typical_compute(found) < MAX_SCHEDULER_TIME * 4)
}

fn may_be_scheduler(found: &Found) -> bool {
    typical_compute(found) < MAX_SCHEDULER_TIME
        && rhythm::utilisation(&found.training.steps) < MAX_SCHEDULER_UTILISATION
}

/// Whether the readers compute for much longer than the thread that collects their results.
fn readers_compute(collector: &Found, readers: &[Found]) -> bool {
    let shortest = (typical_compute(collector).saturating_mul(3)).max(MAX_SCHEDULER_TIME);
    readers.iter().filter(|reader| typical_compute(reader) >= shortest).count() * 2 > readers.len()
}

fn of_family(activity: &Activity, family: &Family) -> Option<Found> {
    let found = loader::with_processes(activity, family, &wakes::hand_overs(activity, family.process))?;
    if !may_be_scheduler(&found) {
        return Some(found);
    }
    let readers: Vec<Found> = family.workers.iter().flat_map(|worker| in_process(activity, worker.process)).collect();
    (!readers_compute(&found, &readers)).then_some(found)
}

/// The loops of a process that reads its data itself, with one thread or with several.
fn in_process(activity: &Activity, process: ProcessId) -> Vec<Found> {
    let readers = activity.readers_in(process);
    let all_reads = activity.reads_of(&readers);
    let Some(&busiest) = readers.iter().max_by_key(|&&thread| activity.of(thread).reads) else { return Vec::new() };
    let main = activity.main_thread(process);
    let main_reads_all = main == Some(busiest) && readers.len() == 1;
    if main_reads_all {
        return own_reads::alone(activity, busiest).into_iter().collect();
    }

    let hand_overs = wakes::hand_overs(activity, process);
    let with_threads = |consumer| loader::with_threads(activity, &hand_overs, &readers, consumer);
    let alone =
        main.filter(|&main| activity.of(main).reads * 2 > all_reads).and_then(|main| own_reads::alone(activity, main));
    let in_main = main.and_then(with_threads);
    let steps = |found: &Option<Found>| found.as_ref().map_or(0, |found| found.training.steps.len());
    if steps(&alone) * 2 > steps(&in_main) {
        return alone.into_iter().collect();
    }
    let in_main = match in_main {
        Some(found) if !may_be_scheduler(&found) => return vec![found],
        doubtful => doubtful,
    };

    let threads = activity.threads_of(process).iter().copied();
    let pool: Vec<Found> = threads.clone().filter_map(|thread| own_reads::in_pool(activity, thread)).collect();
    match in_main {
        Some(found) if !readers_compute(&found, &pool) => vec![found],
        _ if !pool.is_empty() && !is_faint(&pool) => pool,
        _ => {
            let mut others: Vec<ThreadId> =
                threads.filter(|&thread| Some(thread) != main && activity.of(thread).reads == 0).collect();
            others.sort_by_key(|&thread| {
                std::cmp::Reverse(activity.of(thread).wakes.len() + activity.of(thread).waits.len())
            });
            let mut candidates = others.into_iter().take(MAX_CANDIDATES).filter_map(with_threads);
            candidates.find(|found| !may_be_scheduler(found)).map_or(pool, |found| vec![found])
        }
    }
}

/// The main thread of the process that started a thread, or that started a main thread's process.
fn starter(activity: &Activity, thread: ThreadId) -> Option<ThreadId> {
    if activity.recording.is_main_thread(thread) {
        return activity.main_thread(activity.recording.process_of(thread).parent?);
    }
    activity.main_thread(activity.process_of(thread))
}

/// Plain I/O: each thread that reads is a worker of its rank.
fn without_steps(activity: &Activity) -> Vec<Found> {
    let mut by_rank: BTreeMap<u32, Vec<ThreadId>> = BTreeMap::new();
    for thread in activity.processes().flat_map(|process| activity.readers_in(process)) {
        by_rank.entry(activity.recording.rank_of(thread)).or_default().push(thread);
    }
    let of_rank = |(rank, readers): (u32, Vec<ThreadId>)| {
        // A thread that only looked at a few files before the others started is no worker.
        let typical = activity.reads_of(&readers) / readers.len() as u64;
        let starters: HashSet<ThreadId> = readers.iter().filter_map(|&thread| starter(activity, thread)).collect();
        let share = |thread: ThreadId| if starters.contains(&thread) { 2 } else { MIN_READ_SHARE };
        let busy = readers.iter().filter(|&&thread| activity.of(thread).reads * share(thread) >= typical);
        let threads: Vec<&[ThreadId]> = busy.map(std::slice::from_ref).collect();
        let count = workers::concurrent(activity, &threads);
        let start = threads.iter().filter_map(|thread| Some(activity.of(thread[0]).accesses.first()?.start)).min()?;
        let workers = readers.iter().map(|&thread| Worker { threads: vec![thread], batches: Vec::new() }).collect();
        Some(Found {
            training: Loop { rank, consumer: threads.first()?[0], start, steps: Vec::new(), workers },
            workers: known(count, Evidence::Measured),
            prefetch: known(count.saturating_mul(2), Evidence::Assumed),
            workers_make_batches: false,
            evidence: Evidence::Assumed,
        })
    };
    by_rank.into_iter().filter_map(of_rank).collect()
}
