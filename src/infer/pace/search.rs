//! Tries the kinds of loops on each process, from the surest signs to the weakest.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::activity::{Activity, has_reads};
use super::pipes::{self, Family};
use super::spans::{covered, merged, span_of, total};
use super::{Found, Loop, helpers, loader, marked, own_reads, plain, rhythm, selection, turns, unpaced, wakes};
use crate::base::units::Nanos;
use crate::recording::{ProcessId, ThreadId, Times, Tool};

/// A thread that computes for less than this, and mostly waits, only gives out tasks and collects their results. A pool's
/// worker that computes for less than this only decodes.
const MIN_TASK_TIME: Nanos = Nanos(5_000_000);
const MAX_SCHEDULER_UTILISATION: f64 = 0.15;
/// A reader that waits for more of its steps than this may not be computing at all.
const MAX_WAITING_SHARE: f64 = 0.9;
/// Besides the main thread, this many threads are tried as the consumer.
const MAX_CANDIDATES: usize = 4;

/// Finds the job's loops. If the job has no steps, each rank has one loop without steps.
pub fn loops(activity: &Activity) -> Vec<Found> {
    let mut found = marked::loops(activity);
    let has_times = activity.recording.tool != Tool::DarshanCounters && activity.recording.times != Times::OrderOnly;
    if found.is_empty() && has_times {
        found = selection::accelerators(activity, candidates(activity));
    }
    if found.is_empty() { plain::loops(activity) } else { found }
}

fn candidates(activity: &Activity) -> Vec<Found> {
    let mut found = Vec::new();
    let mut explained: HashSet<ProcessId> = HashSet::new();
    for family in pipes::families(activity) {
        let loops = of_family(activity, &family);
        // A process that sends but gets no tasks may be a loop that only prints its progress.
        let workers = family.workers.iter().filter(|worker| worker.task_pipe.is_some() || !loops.is_empty());
        explained.extend(workers.map(|worker| worker.process));
        explained.extend(loops.iter().map(|one| activity.process_of(one.training.consumer)));
        found.extend(loops);
    }
    for one in turns::loops(activity, &explained) {
        let readers = one.training.workers.iter().flat_map(|worker| &worker.threads);
        explained.extend(readers.chain([&one.training.consumer]).map(|&thread| activity.process_of(thread)));
        found.push(one);
    }
    let others = activity.processes().filter(|process| !explained.contains(process));
    found.extend(others.flat_map(|process| in_process(activity, process)));
    found
}

/// The loop of a process that has worker processes, or the workers' own loops if they do the computing.
fn of_family(activity: &Activity, family: &Family) -> Vec<Found> {
    let hand_overs = wakes::hand_overs(activity, family.process);
    let pool = || {
        let takes_tasks = family.workers.iter().filter(|worker| worker.task_pipe.is_some());
        let threads = takes_tasks.flat_map(|worker| activity.threads_of(worker.process));
        pool(activity, &threads.copied().collect::<Vec<_>>(), None)
    };
    let loops = consumer_or_pool(loader::with_processes(activity, family, &hand_overs), pool);
    if loops.is_empty() { unpaced::with_processes(activity, family).into_iter().collect() } else { loops }
}

/// The loops of a process that reads its data itself, with one thread or with several.
fn in_process(activity: &Activity, process: ProcessId) -> Vec<Found> {
    let readers = activity.readers_in(process);
    let main = activity.main_thread(process);
    let reads_most = |&main: &ThreadId| activity.of(main).reads * 2 > activity.reads_of(&readers);
    let alone = main.filter(reads_most).and_then(|main| own_reads::alone(activity, main));
    if readers.iter().all(|&reader| Some(reader) == main) {
        return alone.into_iter().collect();
    }

    let hand_overs = wakes::hand_overs(activity, process);
    let with_threads = |consumer| loader::with_threads(activity, &hand_overs, &readers, consumer);
    let in_main = main.and_then(with_threads);
    let steps = |found: &Option<Found>| found.as_ref().map_or(0, |found| found.training.steps.len());
    if steps(&alone) * 2 > steps(&in_main) {
        return alone.into_iter().collect();
    }
    let loops = consumer_or_pool(in_main, || pool(activity, activity.threads_of(process), main));
    if !loops.is_empty() && !loops.iter().all(|found| is_bystander(activity, found)) {
        return loops;
    }

    // A framework may run the loop in another thread than the main one.
    let mut others = activity.threads_of(process).to_vec();
    others.retain(|&thread| Some(thread) != main && activity.of(thread).reads == 0);
    others.sort_by_key(|&thread| Reverse(activity.of(thread).wakes.len() + activity.of(thread).waits.len()));
    let steps_so_far = loops.iter().map(|found| found.training.steps.len()).max().unwrap_or(0);
    let is_better = |one: &Found| !may_be_scheduler(one) && one.training.steps.len() >= 2 * steps_so_far;
    let in_other = others.into_iter().take(MAX_CANDIDATES).filter_map(with_threads).find(is_better);
    if in_other.is_none() && !loops.is_empty() {
        return loops;
    }
    in_other.or_else(|| unpaced::with_threads(activity, &readers, main?)).into_iter().collect()
}

/// The loops of those threads that read and then compute. If few of them seem to, they were only interrupted.
/// The `owner` of the pool may read before the pool starts.
fn pool(activity: &Activity, threads: &[ThreadId], owner: Option<ThreadId>) -> Vec<Found> {
    let loops = threads.iter().filter_map(|&thread| own_reads::in_pool(activity, thread));
    let loops: Vec<Found> = loops.filter(|found| found.compute() >= MIN_TASK_TIME).collect();
    let start = loops.iter().map(|found| found.training.start).min().unwrap_or(Nanos::ZERO);
    let reads_for_pool = |&thread: &ThreadId| {
        let timeline = activity.of(thread);
        let has_only_set_up = Some(thread) == owner && !has_reads(&timeline.accesses, &(start..Nanos::MAX));
        timeline.reads > 0 && !has_only_set_up
    };
    let readers: Vec<ThreadId> = threads.iter().copied().filter(reads_for_pool).collect();
    let readers = readers.len() - helpers::of_loops(activity, &loops, &readers).len();
    let has_long_steps = loops.iter().any(|found| found.compute() >= MIN_TASK_TIME * 4);
    if has_long_steps || loops.len() * 4 >= readers * 3 { loops } else { Vec::new() }
}

/// Keeps the consumer's loop, unless the readers compute for much longer than it does.
fn consumer_or_pool(consumer: Option<Found>, pool: impl FnOnce() -> Vec<Found>) -> Vec<Found> {
    let Some(consumer) = consumer else { return pool() };
    if may_be_scheduler(&consumer) {
        let pool = pool();
        let longer = pool.iter().filter(|reader| reader.compute() >= consumer.compute().saturating_mul(3));
        if longer.count() * 2 > pool.len() {
            return pool;
        }
    }
    vec![consumer]
}

/// Whether the steps may be another thread's rhythm. A thread that supervises checkpoints has a rhythm, and so does a
/// reader that waits for its turn.
fn is_bystander(activity: &Activity, found: &Found) -> bool {
    let Loop { consumer, steps, .. } = &found.training;
    let timeline = activity.of(*consumer);
    if timeline.reads > 0 {
        let waits = merged(timeline.waits.iter().map(|wait| span_of(wait)).collect());
        let waited = total(steps.iter().map(|step| covered(&waits, &(step.compute_start()..step.end()))));
        return waited.ratio(total(steps.iter().map(|step| step.compute))) > MAX_WAITING_SHARE;
    }
    let savers = activity.other_writers(*consumer);
    let saves = steps.windows(2).filter(|pair| savers.checkpoint_time(&(pair[0].start..pair[1].start)) > Nanos::ZERO);
    saves.count() * 2 > steps.len()
}

fn may_be_scheduler(found: &Found) -> bool {
    found.compute() < MIN_TASK_TIME && rhythm::utilisation(&found.training.steps) < MAX_SCHEDULER_UTILISATION
}
