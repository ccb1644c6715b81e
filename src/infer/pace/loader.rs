//! A loop that gets its batches from worker processes or from other threads.

use super::activity::Activity;
use super::computing::Computing;
use super::messages::WorkerProcess;
use super::pipes::Family;
use super::rhythm::{self, MIN_REGULARITY, MIN_STEPS};
use super::supply::Supply;
use super::wakes::{self, HandOver};
use super::{Evidence, Found, Loop, Step, Worker, consumer, known, unpaced, workers};
use crate::base::units::Nanos;
use crate::infer::numbers::median;
use crate::recording::ThreadId;

/// Finds the loop in a process that has worker processes.
pub fn with_processes(activity: &Activity, family: &Family, hand_overs: &[HandOver]) -> Option<Found> {
    let results =
        |thread: ThreadId| activity.of(thread).receives.iter().filter(|event| family.is_result(event)).count();
    let receivers: Vec<ThreadId> =
        activity.threads_of(family.process).iter().copied().filter(|&thread| results(thread) > 0).collect();
    let processes = &activity.recording.processes;
    let start = family.workers.iter().map(|worker| processes[worker.process as usize].start).min()?;

    // A thread that only receives the batches, as the thread of `pin_memory` does, passes them on to the main thread.
    let busiest = receivers.iter().copied().max_by_key(|&thread| results(thread));
    let mut candidates = activity.main_thread(family.process).into_iter().chain(busiest);
    let computing_of =
        |thread| Some((thread, consumer::computing(activity, family, hand_overs, &receivers, thread, start)?));
    let (consumer, mut computing) = candidates.find_map(computing_of)?;

    let batches = Supply::of_batches(family.workers.iter().flat_map(|worker| worker.results.clone()).collect());
    let sent_in = |pair: &[rhythm::Gap]| batches.batches_at(pair[1].span.end) - batches.batches_at(pair[0].span.end);
    let messages_per_step = median(computing.gaps.windows(2).map(sent_in)).unwrap_or(1.0);
    let total = batches.batches_at(Nanos::MAX) / computing.gaps.len() as f64;
    let workers_make_batches = (messages_per_step < 1.5 || total < 1.5) && total >= 0.5;

    let threads: Vec<ThreadId> = family.workers.iter().flat_map(|worker| worker.worker.threads.clone()).collect();
    let accesses = activity.gather(&threads, |thread| &thread.accesses);
    let reads = Supply::of_reads(&accesses, &computing.gaps);
    let are_epochs = !workers_make_batches && unpaced::are_epochs(&accesses, &computing.gaps);
    if !computing.is_credible(workers_make_batches || reads.is_some()) || are_epochs {
        return None;
    }
    computing.shorten_gaps_around(family.workers.iter().map(|worker| processes[worker.process as usize].start));
    let end = activity.of(consumer).life.end;
    if workers_make_batches {
        computing.fit_to(&batches, true, end);
    } else {
        fit(&mut computing, reads.as_ref(), end);
    }
    if computing.gaps.len() < MIN_STEPS {
        return None;
    }
    let steps = rhythm::steps(start, &computing.gaps);

    let main_loader = workers::main_loader(activity, family);
    let main_threads: Vec<&[ThreadId]> = main_loader.iter().map(|worker| worker.worker.threads.as_slice()).collect();
    let shares_one_pipe = main_loader.iter().all(|worker| worker.result_pipe == main_loader[0].result_pipe);
    let mut count = workers::concurrent(activity, &main_threads);
    // A fast worker may read all its files before the last worker has started.
    if shares_one_pipe && main_loader.len() < 2 * count as usize + 2 {
        let lives = main_loader.iter().map(|worker| &processes[worker.process as usize]);
        if lives.clone().map(|life| life.start).max() < lives.map(|life| life.end).min() {
            count = main_loader.len() as u32;
        }
    }
    let prefetch = match workers::tasks_ahead(&main_loader, &family.tasks(activity), &family.results(activity)) {
        Some(tasks) if workers_make_batches => known(tasks, Evidence::Measured),
        _ if workers::read_on_demand(&accesses, &steps) => known(0, Evidence::Inferred),
        _ => workers::prefetch_from_lead(reads.as_ref(), &steps, count, workers_make_batches),
    };
    let worker = |process: &WorkerProcess| {
        let batches = if workers_make_batches { process.worker.batches.clone() } else { Vec::new() };
        Worker { threads: process.worker.threads.clone(), batches }
    };
    let workers = family.workers.iter().map(worker).collect();
    Some(Found {
        training: Loop { rank: activity.recording.rank_of(consumer), consumer, start, steps, workers },
        workers: known(count, Evidence::Measured),
        prefetch,
        workers_make_batches,
        evidence: if workers_make_batches { Evidence::Measured } else { evidence(&computing) },
    })
}

/// Finds the loop of `consumer`, for which the other `readers` of its process read.
pub fn with_threads(
    activity: &Activity,
    hand_overs: &[HandOver],
    readers: &[ThreadId],
    consumer: ThreadId,
) -> Option<Found> {
    let readers: Vec<ThreadId> = readers.iter().copied().filter(|&thread| thread != consumer).collect();
    let accesses = activity.gather(&readers, |thread| &thread.accesses);
    let start = accesses.first()?.start;
    let family = Family::new(activity.process_of(consumer));
    let mut computing = consumer::computing(activity, &family, hand_overs, &readers, consumer, start)?;
    let supply = Supply::of_reads(&accesses, &computing.gaps);
    if !computing.is_credible(supply.is_some()) || unpaced::are_epochs(&accesses, &computing.gaps) {
        return None;
    }
    fit(&mut computing, supply.as_ref(), activity.of(consumer).life.end);
    let steps = rhythm::steps(start, &computing.gaps);

    let threads: Vec<&[ThreadId]> = readers.iter().map(std::slice::from_ref).collect();
    let mut count = known(workers::concurrent(activity, &threads), Evidence::Measured);
    if let Some(files) = workers::interleaved_files(&accesses, computing.beat).filter(|&files| files < count.value) {
        count = known(files.max(1), Evidence::Inferred);
    }
    let mut prefetch = workers::prefetch_from_lead(supply.as_ref(), &steps, count.value, false);
    if prefetch.value == 0 || workers::read_on_demand(&accesses, &steps) {
        prefetch = known(0, Evidence::Inferred);
        if count.value == 1 || !workers::overlap(&accesses) {
            count = known(0, Evidence::Inferred);
        }
    }
    let workers = if count.value == 0 {
        // The other threads only work for the consumer, while it waits for them.
        let mut threads = Vec::from_iter(wakes::loader_threads(hand_overs, &readers, consumer));
        threads.sort_unstable();
        threads.insert(0, consumer);
        vec![Worker { threads, batches: steps.iter().map(Step::loading).collect() }]
    } else {
        readers.iter().map(|&thread| Worker { threads: vec![thread], batches: Vec::new() }).collect()
    };
    Some(Found {
        training: Loop { rank: activity.recording.rank_of(consumer), consumer, start, steps, workers },
        workers: count,
        prefetch,
        workers_make_batches: false,
        evidence: evidence(&computing),
    })
}

fn fit(computing: &mut Computing, supply: Option<&Supply>, end: Nanos) {
    match supply {
        Some(supply) => computing.fit_to(supply, false, end),
        None => computing.split_multiples(),
    }
}

fn evidence(computing: &Computing) -> Evidence {
    if computing.regularity >= MIN_REGULARITY { Evidence::Measured } else { Evidence::Inferred }
}
