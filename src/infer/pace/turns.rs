//! Loops that a trace without waits shows only through their workers.
//!
//! A loader's workers first read several batches each, to fill the queue. Then they take turns: each batch that the loop
//! takes lets one worker read one more. Readers that are loops themselves have no such head start.

use std::collections::{BTreeMap, HashSet};

use super::activity::{Activity, bytes_loaded};
use super::rhythm::{self, MIN_STEPS};
use super::spans::{merged, span_of};
use super::{Evidence, Found, Loop, Step, Worker, known, workers};
use crate::base::units::Nanos;
use crate::infer::numbers::median;
use crate::recording::{Event, ProcessId, ThreadId};

/// A loader's worker reads at least this many batches before its first pause.
const MIN_HEAD_START: f64 = 1.6;
/// The steps after the last read are at most this many times the steps before it.
const MAX_UNSEEN_STEPS: usize = 4;

/// Reads without a long pause between them.
struct Burst {
    start: Nanos,
    bytes: f64,
}

/// Finds the loops whose workers are the children of one process, or its threads.
pub fn loops(activity: &Activity, explained: &HashSet<ProcessId>) -> Vec<Found> {
    let mut groups: BTreeMap<(u32, Option<ProcessId>), Vec<Vec<ThreadId>>> = BTreeMap::new();
    for process in activity.processes().filter(|process| !explained.contains(process)) {
        let readers = activity.readers_in(process);
        let shows_waits = activity.threads_of(process).iter().any(|&thread| !activity.of(thread).waits.is_empty());
        let Some(&first) = readers.first().filter(|_| !shows_waits) else { continue };
        let parent = activity.recording.process_of(first).parent;
        groups.entry((activity.recording.rank_of(first), parent)).or_default().push(readers);
    }
    let of_group = |((rank, parent), processes): ((u32, Option<ProcessId>), Vec<Vec<ThreadId>>)| {
        let [threads] = &processes[..] else { return in_turn(activity, rank, parent, processes) };
        let others = threads.iter().filter(|&&thread| !activity.recording.is_main_thread(thread));
        let process = activity.process_of(threads[0]);
        let found = in_turn(activity, rank, Some(process), others.map(|&thread| vec![thread]).collect())?;
        Some(Found { workers_make_batches: false, ..found })
    };
    groups.into_iter().filter_map(of_group).collect()
}

fn in_turn(activity: &Activity, rank: u32, owner: Option<ProcessId>, readers: Vec<Vec<ThreadId>>) -> Option<Found> {
    let accesses: Vec<_> = readers.iter().map(|threads| activity.gather(threads, |thread| &thread.accesses)).collect();
    let pauses = |(threads, accesses): (&Vec<ThreadId>, &Vec<&Event>)| {
        rhythm::gaps(&merged(accesses.iter().map(|event| span_of(event)).collect()), activity.of(threads[0]))
    };
    let pause = rhythm::beat(&readers.iter().zip(&accesses).flat_map(pauses).collect::<Vec<_>>())?;
    let count = workers::concurrent(activity, &readers.iter().map(Vec::as_slice).collect::<Vec<_>>());

    let rounds: Vec<Vec<Burst>> = accesses.iter().map(|accesses| bursts(accesses, pause / 2)).collect();
    let periods = rounds.iter().flat_map(|bursts| bursts.windows(2).skip(1));
    let period = median(periods.map(|pair| (pair[1].start - pair[0].start).as_f64()))?;
    let compute = Nanos::round(period / f64::from(count));
    let batch = median(rounds.iter().flat_map(|bursts| bursts.iter().skip(1)).map(|burst| burst.bytes))?;
    let head_starts = rounds.iter().filter_map(|bursts| Some(bursts.first()?.bytes / batch));
    head_starts.min_by(f64::total_cmp).filter(|&batches| batch > 0.0 && batches >= MIN_HEAD_START)?;
    // The first workers get their next task so soon that its batch joins their first burst.
    let first_tasks = accesses.iter().filter_map(|accesses| Some(bursts(accesses, compute / 2).first()?.bytes / batch));
    let per_worker = (first_tasks.min_by(f64::total_cmp)?.round() as u32).max(2);

    let mut starts: Vec<Nanos> =
        rounds.iter().flat_map(|bursts| bursts.iter().skip(1)).map(|burst| burst.start).collect();
    starts.sort_unstable();
    let turn = median(starts.windows(2).map(|pair| (pair[1] - pair[0]).as_f64()))?;
    if starts.len() < MIN_STEPS || turn < compute.as_f64() / 2.0 {
        return None;
    }
    let batches = rounds.iter().flatten().map(|burst| burst.bytes / batch).sum::<f64>().round() as usize;
    let unseen = batches.saturating_sub(starts.len()).min(MAX_UNSEEN_STEPS * starts.len()) as u64;
    let last = *starts.last()?;
    starts.extend((1..=unseen).map(|step| last.saturating_add(compute.saturating_mul(step))));
    let steps = starts.into_iter().map(|start| Step { start, wait: Nanos::ZERO, compute }).collect();

    let consumer = owner.and_then(|process| activity.main_thread(process)).unwrap_or(readers[0][0]);
    let start = accesses.iter().filter_map(|accesses| Some(accesses.first()?.start)).min()?;
    let workers = readers.into_iter().map(|threads| Worker { threads, batches: Vec::new() }).collect();
    Some(Found {
        training: Loop { rank, consumer, start, steps, workers },
        workers: known(count, Evidence::Inferred),
        prefetch: known(per_worker.saturating_mul(count), Evidence::Inferred),
        workers_make_batches: true,
        evidence: Evidence::Inferred,
    })
}

fn bursts(accesses: &[&Event], max_pause: Nanos) -> Vec<Burst> {
    let runs = accesses.chunk_by(|last, next| next.start.saturating_sub(last.end()) <= max_pause);
    let burst =
        |run: &[&Event]| Burst { start: run[0].start, bytes: run.iter().map(|event| bytes_loaded(event) as f64).sum() };
    runs.map(burst).filter(|burst| burst.bytes > 0.0).collect()
}
