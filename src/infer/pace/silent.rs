//! Loops whose hand-overs the recording does not show: the job marks its steps, or only the rhythm of its reads is known.

use std::collections::{BTreeMap, HashMap};

use super::activity::{Activity, bytes_loaded};
use super::pipes::ancestors;
use super::rhythm::{self, Gap, MIN_STEPS};
use super::stats::{length, median, span_of, within};
use super::supply::Supply;
use super::{Evidence, Found, Loop, Step, Worker, known, workers};
use crate::base::units::Nanos;
use crate::recording::{ProcessId, ThreadId};

/// A loader's worker reads at least this many batches before its first pause.
const MIN_HEAD_START: f64 = 1.6;

/// Finds the loops of a job that marks each step's compute.
pub fn marked(activity: &Activity) -> Vec<Found> {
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
        let batches = steps.iter().map(|step| step.start..step.compute_start()).collect();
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
    let mut prefetch = workers::prefetch_from_lead(Supply::of_reads(&accesses, &gaps).as_ref(), &steps, count);
    if are_processes && prefetch.evidence == Evidence::Assumed {
        prefetch.value = 2 * count;
    }
    let workers = readers.into_iter().map(|threads| Worker { threads, batches: Vec::new() }).collect();
    Found {
        training: Loop { rank, consumer, start, steps, workers },
        workers: known(count, Evidence::Measured),
        prefetch,
        workers_make_batches: are_processes,
        evidence: Evidence::Measured,
    }
}

/// Joins readers that each seem to be a loop, but are the workers of one loop that the recording does not show.
///
/// A loader's workers first read several batches to fill the queue, and then take turns.
pub fn join_workers(activity: &Activity, found: Vec<Found>) -> Vec<Found> {
    let mut siblings: BTreeMap<(u32, Option<ProcessId>), Vec<Found>> = BTreeMap::new();
    let mut loops = Vec::new();
    for reader in found {
        let thread = reader.training.consumer;
        let is_silent = activity.of(thread).waits.is_empty() && reader.workers.value == 0;
        let parent = if activity.recording.is_main_thread(thread) {
            activity.recording.process_of(thread).parent
        } else {
            Some(activity.process_of(thread))
        };
        if is_silent {
            siblings.entry((reader.training.rank, parent)).or_default().push(reader);
        } else {
            loops.push(reader);
        }
    }
    for ((_, parent), readers) in siblings {
        match as_workers(activity, parent, &readers) {
            Some(joined) => loops.push(joined),
            None => loops.extend(readers),
        }
    }
    loops
}

fn as_workers(activity: &Activity, parent: Option<ProcessId>, readers: &[Found]) -> Option<Found> {
    if readers.len() < 2 {
        return None;
    }
    let threads: Vec<&[ThreadId]> =
        readers.iter().map(|reader| std::slice::from_ref(&reader.training.consumer)).collect();
    let count = workers::concurrent(activity, &threads);
    let periods = readers.iter().flat_map(|reader| reader.training.steps.windows(2).skip(1));
    let period = median(periods.map(|pair| length(&(pair[0].start..pair[1].start)).as_f64()))?;
    let compute = Nanos::round(period / f64::from(count));
    let bursts: Vec<_> = readers.iter().map(|reader| bursts(activity, reader.training.consumer, compute / 2)).collect();
    let batch = median(bursts.iter().flatten().map(|&(_, bytes)| bytes)).filter(|&bytes| bytes > 0.0)?;
    let head_start = median(bursts.iter().filter_map(|bursts| Some(bursts.first()?.1 / batch)))?;

    // Each burst but the first of a worker means that the loop has taken a batch.
    let mut starts: Vec<Nanos> =
        bursts.iter().flat_map(|bursts| bursts.iter().skip(1)).map(|&(start, _)| start).collect();
    starts.sort_unstable();
    let turn = median(starts.windows(2).map(|pair| (pair[1] - pair[0]).as_f64()))?;
    if head_start < MIN_HEAD_START || starts.len() < MIN_STEPS || turn < compute.as_f64() / 2.0 {
        return None;
    }
    let batches = bursts.iter().flatten().map(|&(_, bytes)| bytes / batch).sum::<f64>().round() as usize;
    let unseen = batches.saturating_sub(starts.len()).min(4 * starts.len()) as u64;
    let last = *starts.last()?;
    starts.extend((1..=unseen).map(|step| last.saturating_add(compute.saturating_mul(step))));
    let steps = starts.into_iter().map(|start| Step { start, wait: Nanos::ZERO, compute }).collect();

    let first = &readers[0].training;
    let consumer = parent.and_then(|parent| activity.main_thread(parent)).unwrap_or(first.consumer);
    let start = readers.iter().map(|reader| reader.training.start).min()?;
    let worker = |reader: &Found| Worker { threads: vec![reader.training.consumer], batches: Vec::new() };
    let workers = readers.iter().map(worker).collect();
    Some(Found {
        training: Loop { rank: first.rank, consumer, start, steps, workers },
        workers: known(count, Evidence::Inferred),
        prefetch: known((head_start.round() as u32).saturating_mul(count), Evidence::Inferred),
        workers_make_batches: true,
        evidence: Evidence::Inferred,
    })
}

/// The start and the bytes of each run of a thread's reads that has no longer pause than `max_pause`.
fn bursts(activity: &Activity, thread: ThreadId, max_pause: Nanos) -> Vec<(Nanos, f64)> {
    let runs = activity.of(thread).accesses.chunk_by(|last, next| next.start.saturating_sub(last.end()) <= max_pause);
    runs.map(|run| (run[0].start, run.iter().map(|event| bytes_loaded(event) as f64).sum())).collect()
}
