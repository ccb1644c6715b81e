//! How many workers read at the same time, and how far ahead of their loop.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::activity::{Activity, bytes_loaded, has_reads, pipe_of};
use super::messages::WorkerProcess;
use super::pipes::Family;
use super::spans::{Span, covered, length, span_of};
use super::supply::Supply;
use super::{Evidence, Known, Step, known};
use crate::base::units::Nanos;
use crate::infer::numbers::{median, weighted_quantile};
use crate::recording::{Action, Event, FileId, ThreadId};

/// How many of the threads were alive together while they read. Workers come and go with the epochs.
pub fn concurrent(activity: &Activity, workers: &[&[ThreadId]]) -> u32 {
    let life = |threads: &&[ThreadId]| {
        let lives = threads.iter().map(|&thread| &activity.of(thread).life);
        Some(lives.clone().map(|life| life.start).min()?..lives.map(|life| life.end).max()?)
    };
    let (mut starts, mut ends): (Vec<_>, Vec<_>) =
        workers.iter().filter_map(life).map(|life| (life.start, life.end)).unzip();
    starts.sort_unstable();
    ends.sort_unstable();
    let mut reads_by_count: BTreeMap<u32, u64> = BTreeMap::new();
    for event in workers.iter().copied().flatten().flat_map(|&thread| &activity.of(thread).accesses) {
        let started = starts.partition_point(|&start| start <= event.start);
        let ended = ends.partition_point(|&end| end < event.start);
        *reads_by_count.entry(started.saturating_sub(ended) as u32).or_default() += u64::from(bytes_loaded(event) > 0);
    }
    let weighted = reads_by_count.into_iter().map(|(count, reads)| (f64::from(count), reads as f64));
    (weighted_quantile(weighted, 0.75).unwrap_or(1.0) as u32).max(1)
}

/// The workers of the loader that reads the most. A loader for validation may be alive beside it.
pub fn main_loader<'a>(activity: &Activity, family: &'a Family) -> Vec<&'a WorkerProcess> {
    let mut by_pipe: BTreeMap<u32, Vec<&WorkerProcess>> = BTreeMap::new();
    for worker in &family.workers {
        by_pipe.entry(worker.result_pipe).or_default().push(worker);
    }
    let reads = |workers: &Vec<&WorkerProcess>| -> u64 {
        workers.iter().map(|worker| activity.reads_of(&worker.worker.threads)).sum()
    };
    if by_pipe.len() == family.workers.len() {
        return family.workers.iter().collect();
    }
    by_pipe.into_values().max_by_key(reads).unwrap_or_default()
}

/// The most tasks that these workers had at once. The thread that sends the tasks may lag behind the loop, and the loop may
/// receive results before it needs them, so the count at any single result can be too low.
pub fn tasks_ahead(workers: &[&WorkerProcess], tasks: &[&Event], results: &[&Event]) -> Option<u32> {
    /// At the end of an epoch, the workers get further messages.
    const MAX_RESULTS: usize = 16;
    let task_pipes: HashSet<u32> = workers.iter().filter_map(|worker| worker.task_pipe).collect();
    let result_pipes: HashSet<u32> = workers.iter().map(|worker| worker.result_pipe).collect();
    let tasks: Vec<&Event> = tasks.iter().copied().filter(|task| task_pipes.contains(&pipe_of(task))).collect();
    let results: Vec<&Event> =
        results.iter().copied().filter(|result| result_pipes.contains(&pipe_of(result))).collect();
    let early = results.iter().take(MAX_RESULTS.min(results.len().div_ceil(2)));
    let open_tasks = |(received, result): (usize, &&Event)| {
        tasks.partition_point(|task| task.start < result.start).saturating_sub(received)
    };
    u32::try_from(early.enumerate().map(open_tasks).max()?).ok().filter(|tasks| *tasks > 0)
}

/// The prefetch depth that the readers' lead shows. Readers that could not keep up never showed their limit.
pub fn prefetch_from_lead(supply: Option<&Supply>, steps: &[Step], workers: u32, make_batches: bool) -> Known<u32> {
    let usual = if make_batches { workers.saturating_mul(2) } else { 2 };
    let (Some(supply), Some(first)) = (supply, steps.first()) else { return known(usual, Evidence::Assumed) };
    let mut leads = supply.leads(steps);
    leads.sort_by(f64::total_cmp);
    let mut lead = leads[leads.len() * 3 / 4];
    // What the readers must read before the first batch comes out fills a shuffle buffer, and absorbs no stall.
    let buffered = supply.batches_at(first.compute_start()) - 1.0;
    if buffered > f64::from(2 * workers + 2) {
        lead = (lead - buffered).max(2.0);
    }
    let is_starved = |step: &&Step| step.wait.ratio(step.compute) > 0.1;
    if steps.iter().filter(is_starved).count() * 2 > steps.len() {
        return known((lead.round() as u32).max(usual), Evidence::Assumed);
    }
    known(lead.round() as u32, Evidence::Inferred)
}

/// Whether the readers read only while the consumer waits for them.
pub fn read_on_demand(accesses: &[&Event], steps: &[Step]) -> bool {
    // A reader may go on for a moment after its hand-over, to close the file.
    let computing = |step: &Step| step.compute_start().saturating_add(step.compute / 10)..step.end();
    let computing: Vec<Span> = steps.iter().map(computing).collect();
    let reads = accesses.iter().filter(|event| bytes_loaded(event) > 0);
    let is_ahead =
        |event: &&&Event| !covered(&computing, &(event.start..event.start.saturating_add(Nanos(1)))).is_zero();
    let waited = steps.iter().filter(|step| has_reads(accesses, &(step.start..step.compute_start()))).count();
    reads.clone().filter(is_ahead).count() * 20 < reads.count() && waited * 10 >= steps.len() * 8
}

/// Whether threads often use files at the same time. If they do not, they only take turns for one caller.
pub fn overlap(accesses: &[&Event]) -> bool {
    let mut busy_until = Nanos::ZERO;
    let mut open_files = 0_usize;
    let mut overlapping = 0;
    let mut uses = 0;
    let mut holders: HashMap<ThreadId, usize> = HashMap::new();
    for event in accesses {
        let held = holders.entry(event.thread).or_default();
        match event.action {
            Action::Open { .. } | Action::Read(_) | Action::Fault { .. } => {
                uses += 1;
                overlapping += usize::from(event.start < busy_until || open_files > *held);
            }
            _ => {}
        }
        match event.action {
            Action::Open { .. } => (*held, open_files) = (*held + 1, open_files + 1),
            Action::Close { .. } if *held > 0 => (*held, open_files) = (*held - 1, open_files - 1),
            _ => {}
        }
        busy_until = busy_until.max(span_of(event).end);
    }
    overlapping * 20 > uses
}

/// How many files the threads stream at once, if each file lasts for several steps and is read from start to end. The pool
/// that does the reads may have more threads than that.
pub fn interleaved_files(accesses: &[&Event], step: Nanos) -> Option<u32> {
    let mut passes: Vec<Span> = Vec::new();
    let mut positions: HashMap<FileId, (usize, u64, Vec<Nanos>)> = HashMap::new();
    let mut reads = 0;
    let mut finished = Vec::new();
    for event in accesses {
        let Action::Read(transfer) = event.action else { continue };
        reads += 1;
        let (_, end, times) = positions.entry(transfer.file).or_default();
        if transfer.offset != *end {
            finished.push(std::mem::take(times));
        }
        *end = transfer.offset.saturating_add(transfer.bytes);
        times.push(event.start);
    }
    finished.extend(positions.into_values().map(|(_, _, times)| times));
    // A file may be opened, and its first part read, long before its turn.
    passes.extend(
        finished.iter().filter(|times| times.len() >= 8).map(|times| times[times.len() / 4]..times[times.len() - 1]),
    );
    let streamed: usize = finished.iter().map(Vec::len).filter(|&count| count >= 8).sum();
    if streamed * 10 < reads * 9 || median(passes.iter().map(|pass| length(pass).ratio(step)))? < 2.0 {
        return None;
    }
    let (mut starts, mut ends): (Vec<_>, Vec<_>) = passes.iter().map(|pass| (pass.start, pass.end)).unzip();
    starts.sort_unstable();
    ends.sort_unstable();
    let alongside = |pass: &Span| {
        let middle = pass.start + length(pass) / 2;
        (starts.partition_point(|&start| start <= middle) - ends.partition_point(|&end| end < middle)) as f64
    };
    median(passes.iter().map(alongside)).map(|count| count as u32)
}
