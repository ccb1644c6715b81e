//! A worker process's tasks and results, and the batches that it loads between them.

use std::collections::{BTreeMap, HashSet};

use super::Worker;
use super::activity::{Activity, bytes_loaded, has_reads, pipe_of, waits_on};
use super::rhythm::MIN_REGULARITY;
use super::spans::{Span, within};
use super::wakes::MAX_WAKE_DELAY;
use crate::base::units::Nanos;
use crate::infer::numbers::{median, regularity};
use crate::recording::{Action, Channel, Event, ProcessId, ThreadId};

/// A transfer of at most this many bytes, which another follows, only gives the length of a message.
const MAX_HEADER_BYTES: u32 = 12;
/// A message that holds no batch is shorter than this.
const MAX_NOTICE_BYTES: u32 = 256;

pub struct WorkerProcess {
    pub process: ProcessId,
    /// The workers of one `DataLoader` share this pipe.
    pub result_pipe: u32,
    pub task_pipe: Option<u32>,
    /// When the worker started to send each result.
    pub results: Vec<Nanos>,
    pub worker: Worker,
}

/// The pipes of these sends or receives, with the busiest first.
pub fn pipes_by_use(transfers: Vec<&Event>) -> Vec<u32> {
    let mut counts: BTreeMap<u32, usize> = BTreeMap::new();
    for transfer in transfers {
        *counts.entry(pipe_of(transfer)).or_default() += 1;
    }
    let mut pipes: Vec<u32> = counts.keys().copied().collect();
    pipes.sort_by_key(|pipe| std::cmp::Reverse(counts[pipe]));
    pipes
}

fn size(transfer: &Event) -> u32 {
    match transfer.action {
        Action::Send { bytes, .. } | Action::Receive { bytes, .. } => bytes,
        _ => 0,
    }
}

/// Whether the transfer has the size of a message's header.
pub fn is_header(transfer: &Event) -> bool {
    matches!(size(transfer), 4 | MAX_HEADER_BYTES)
}

/// Keeps one transfer of each message: the one after its header, if the messages have headers.
pub fn messages<'a>(transfers: &[&'a Event]) -> Vec<&'a Event> {
    let mut messages = Vec::new();
    let mut after_header = false;
    let has_bodies = transfers.iter().any(|transfer| size(transfer) > MAX_HEADER_BYTES);
    for &transfer in transfers {
        let is_header = has_bodies && !after_header && is_header(transfer);
        if !is_header && size(transfer) > 0 {
            messages.push(transfer);
        }
        after_header = is_header;
    }
    messages
}

/// `from_consumer` are the pipes on which the loop's process sends.
pub fn worker_process(
    activity: &Activity,
    process: ProcessId,
    result_pipe: u32,
    from_consumer: &HashSet<u32>,
) -> WorkerProcess {
    let threads = activity.threads_of(process);
    let accesses = activity.gather(threads, |thread| &thread.accesses);
    let mut sends = activity.gather(threads, |thread| &thread.sends);
    sends.retain(|send| pipe_of(send) == result_pipe);
    let results = messages(&sends);

    // A spawned worker also receives its dataset through a pipe, but it is done with that pipe before its first task.
    let mut receives = activity.gather(threads, |thread| &thread.receives);
    receives.retain(|receive| from_consumer.contains(&pipe_of(receive)) && (pipe_of(receive) != 0 || result_pipe == 0));
    let last_result = results.last().map_or(Nanos::ZERO, |result| result.start);
    let first_read = accesses.iter().find(|event| bytes_loaded(event) > 0).map_or(Nanos::ZERO, |event| event.start);
    let late: Vec<&Event> = receives.iter().copied().filter(|receive| receive.end() > first_read).collect();
    let task_pipe = pipes_by_use(late).first().copied();
    receives.retain(|receive| Some(pipe_of(receive)) == task_pipe);

    let answered = match receives.first() {
        Some(first) if first.end() < last_result => answered_tasks(activity, first.thread, &receives, &results),
        _ => between_results(accesses.first().map_or(Nanos::ZERO, |event| event.start), &results),
    };
    let answered = without_notices(answered, &accesses);
    let results = answered.iter().map(|(_, result)| result.start).collect();
    let mut batches: Vec<Span> = answered.into_iter().map(|(batch, _)| batch).collect();
    batches.sort_by_key(|batch| batch.start);
    WorkerProcess { process, result_pipe, task_pipe, results, worker: Worker { threads: threads.to_vec(), batches } }
}

/// Pairs each result with the time that the worker spent on a task. A task that has no result, such as the order to stop,
/// is left out.
fn answered_tasks<'a>(
    activity: &Activity,
    thread: ThreadId,
    receives: &[&Event],
    results: &[&'a Event],
) -> Vec<(Span, &'a Event)> {
    let timeline = activity.of(thread);
    let tasks = messages(receives);
    let work_on = |task: &Event| {
        let is_earlier = |receive: &&Event| receive.start <= task.start || receive.start < task.end();
        let next_receive = receives.get(receives.partition_point(is_earlier));
        let until = next_receive.map_or(timeline.life.end, |receive| receive.start);
        let poll =
            within(&timeline.waits, &(task.end()..until)).iter().rfind(|wait| waits_on(wait, Channel::Descriptors));
        let last_access = within(&timeline.accesses, &(task.end()..until)).last().map(|event| event.end());
        let idle_from = poll.map(|poll| poll.start).filter(|&start| Some(start) >= last_access);
        task.end()..idle_from.unwrap_or(until)
    };
    let mut tasks = tasks.into_iter().peekable();
    let mut open_tasks = Vec::new();
    let mut answered = Vec::new();
    for &result in results {
        while let Some(task) = tasks.next_if(|task| task.end() <= result.start) {
            let was_skipped = |open: &mut Span| {
                open.end.saturating_add(MAX_WAKE_DELAY) < task.end() && !has_reads(&timeline.accesses, open)
            };
            open_tasks.pop_if(was_skipped);
            open_tasks.push(work_on(task));
        }
        // Another thread may send the result when the worker is already busy with its next task.
        let is_done = |task: &Span| task.end <= result.start;
        let done = open_tasks.iter().rev().take(2).position(is_done).unwrap_or(0);
        if let Some(index) = open_tasks.len().checked_sub(done + 1) {
            answered.push((open_tasks.remove(index), result));
        }
    }
    answered
}

/// A worker that gets no tasks loads each batch between two results.
fn between_results<'a>(mut start: Nanos, results: &[&'a Event]) -> Vec<(Span, &'a Event)> {
    let batch =
        |&result: &&'a Event| (std::mem::replace(&mut start, result.start).min(result.start)..result.start, result);
    results.iter().map(batch).collect()
}

/// Leaves out messages such as "my part of the dataset is at its end". They are short, and unlike a batch in size.
fn without_notices<'a>(mut answered: Vec<(Span, &'a Event)>, accesses: &[&Event]) -> Vec<(Span, &'a Event)> {
    let loaded = answered.iter().filter(|(batch, _)| has_reads(accesses, batch));
    let sizes: Vec<f64> = loaded.map(|(_, result)| f64::from(size(result))).collect();
    let Some(usual) = median(sizes.iter().copied()) else { return answered };
    let is_notice = |bytes: u32| bytes < MAX_NOTICE_BYTES && (f64::from(bytes) - usual).abs() > usual / 4.0;
    let sizes_vary = regularity(&sizes) < MIN_REGULARITY;
    answered.retain(|(batch, result)| !is_notice(size(result)) || (sizes_vary && has_reads(accesses, batch)));
    answered
}
