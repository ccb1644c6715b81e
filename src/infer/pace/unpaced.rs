//! A loop whose readers never wait for it, as in `for batch in pool.map(load, names)`.
//!
//! On fast storage, such readers are done long before the loop, and its steps leave no sign. All that is known is how
//! long the loop took for all the data: until it shut its pool down.

use std::collections::HashSet;

use super::activity::{Activity, bytes_loaded, waits_on};
use super::pipes::Family;
use super::rhythm::{Gap, MIN_STEPS};
use super::spans::{Span, covered, length, merged, scaled, span_of};
use super::{Evidence, Found, Loop, Step, Worker, known, workers};
use crate::base::units::Nanos;
use crate::recording::{Action, Channel, Event, ThreadId};

/// The loop must go on for this long after the last read, and for this share of the reads' time.
const MIN_TIME_AFTER_READS: Nanos = Nanos(300_000_000);
const MIN_SHARE_AFTER_READS: f64 = 0.2;
/// Fewer files than this are shards, and not samples.
const MIN_FILES: usize = 16;
/// Files are joined into steps of at least this length.
const MIN_STEP: Nanos = Nanos(10_000_000);

/// Whether the gaps are whole epochs: each is long, and the readers open about all the files for it.
pub fn are_epochs(accesses: &[&Event], gaps: &[Gap]) -> bool {
    let opened = accesses.iter().filter(|event| matches!(event.action, Action::Open { .. }));
    let files: HashSet<_> = opened.clone().map(|event| event.action.file()).collect();
    let all_long = gaps.iter().all(|gap| gap.compute >= MIN_TIME_AFTER_READS);
    all_long && files.len() >= MIN_FILES && opened.count() * 5 >= files.len() * gaps.len() * 4
}

/// Each message of the worker processes is taken for one step's batch.
pub fn with_processes(activity: &Activity, family: &Family) -> Option<Found> {
    let workers: Vec<Worker> = family.workers.iter().map(|process| process.worker.clone()).collect();
    let messages = family.workers.iter().map(|process| process.results.len()).sum();
    find(activity, activity.main_thread(family.process)?, workers, Some(messages))
}

pub fn with_threads(activity: &Activity, readers: &[ThreadId], consumer: ThreadId) -> Option<Found> {
    let others = readers.iter().filter(|&&thread| thread != consumer);
    find(
        activity,
        consumer,
        others.map(|&thread| Worker { threads: vec![thread], batches: Vec::new() }).collect(),
        None,
    )
}

fn find(activity: &Activity, consumer: ThreadId, mut workers: Vec<Worker>, messages: Option<usize>) -> Option<Found> {
    let threads: Vec<ThreadId> = workers.iter().flat_map(|worker| worker.threads.clone()).collect();
    let accesses = activity.gather(&threads, |thread| &thread.accesses);
    let reading = accesses.first()?.start..accesses.last()?.end();
    let shut_down = threads.iter().map(|&thread| activity.of(thread).life.end).max()?;
    let running = reading.start..shut_down;
    let mut epochs = accesses.chunk_by(|last, next| next.start.saturating_sub(last.end()) < MIN_TIME_AFTER_READS);
    let last_epoch = epochs.next_back()?[0].start..reading.end;
    if length(&(reading.end..shut_down)) < MIN_TIME_AFTER_READS.max(scaled(length(&last_epoch), MIN_SHARE_AFTER_READS))
    {
        return None;
    }
    // A thread that wants all results before it goes on waits until the last read.
    let timeline = activity.of(consumer);
    let waits = timeline.waits.iter().filter(|wait| !waits_on(wait, Channel::Condition));
    let waits = merged(waits.map(|wait| span_of(wait)).collect());
    let second_half = last_epoch.start + length(&last_epoch) / 2..reading.end;
    let is_waiting = |window: &Span| covered(&waits, window) > length(window) / 4;
    if waits.is_empty() || is_waiting(&second_half) || is_waiting(&running) {
        return None;
    }

    let time =
        length(&running).saturating_sub(covered(&waits, &running)).saturating_sub(timeline.checkpoint_time(&running));
    let pieces = messages.unwrap_or_else(|| pieces(&accesses)) as u64;
    let batch = pieces.div_ceil((time / MIN_STEP).max(1)).next_power_of_two();
    let count = pieces / batch;
    if count < MIN_STEPS as u64 {
        return None;
    }
    let compute = time / count;
    let first = shut_down - time;
    let steps = (0..count).map(|step| Step { start: first + compute * step, wait: Nanos::ZERO, compute }).collect();
    let workers_make_batches = messages == Some(count as usize);
    if !workers_make_batches {
        workers.iter_mut().for_each(|worker| worker.batches.clear());
    }
    let at_once = workers::concurrent(activity, &workers.iter().map(|worker| &worker.threads[..]).collect::<Vec<_>>());
    Some(Found {
        training: Loop { rank: activity.recording.rank_of(consumer), consumer, start: reading.start, steps, workers },
        workers: known(at_once, Evidence::Measured),
        prefetch: known(u32::try_from(count).ok()?, Evidence::Inferred),
        workers_make_batches,
        evidence: Evidence::Assumed,
    })
}

/// The opens, or the reads if the readers keep their files open.
fn pieces(accesses: &[&Event]) -> usize {
    let opens = accesses.iter().filter(|event| matches!(event.action, Action::Open { .. })).count();
    if opens >= MIN_FILES { opens } else { accesses.iter().filter(|event| bytes_loaded(event) > 0).count() }
}
