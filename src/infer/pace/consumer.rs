//! The steps of a thread that takes its batches from other threads or processes.
//!
//! A starved loop waits for each batch, and computes between the waits. A fed loop does not wait, but each batch that it
//! takes lets the loader go on, and that marks the start of a step.

use super::activity::{Activity, pipe_of, waits_on};
use super::computing::{Computing, between};
use super::pipes::Family;
use super::rhythm::{Gap, MIN_COMPUTE, MIN_REGULARITY, MIN_STEPS};
use super::spans::{Span, covered, length, merged, span_of};
use super::wakes::{self, HandOver, MAX_RETRY_DELAY, MAX_WAKE_DELAY};
use crate::base::units::Nanos;
use crate::infer::numbers::median;
use crate::recording::{Channel, Event, ThreadId};

/// The most of a step that a consumer may spend waiting for a lock that the loader holds.
const MAX_HELD_UP_SHARE: f64 = 0.8;

/// A shorter poll that no result ends may be a wait for a GPU.
const MIN_TIMEOUT: Nanos = Nanos(999_000_000);

/// Finds when `consumer` computed. `sources` are the threads of its process that read data or receive it.
pub fn computing(
    activity: &Activity,
    family: &Family,
    hand_overs: &[HandOver],
    sources: &[ThreadId],
    consumer: ThreadId,
    start: Nanos,
) -> Option<Computing> {
    let timeline = activity.of(consumer);
    let loader = wakes::loader_threads(hand_overs, sources, consumer);
    let attempt = |trusts_conditions: bool| {
        let mut waits = timeline.access_spans();
        waits.extend(waits_for_pipes(activity, family, consumer));
        let mut marks = task_marks(activity, family, consumer);
        let has_tasks = marks.len() >= MIN_STEPS;
        waits.extend(until_next_task(waits.clone(), &marks));
        for hand_over in hand_overs.iter().filter(|hand_over| trusts_conditions || !hand_over.is_on_condition()) {
            let (waiter, waker) = (hand_over.wait.thread, hand_over.wake.thread);
            if waiter == consumer && loader.contains(&waker) {
                waits.push(hand_over.since..hand_over.wait.end());
            } else if waker == consumer && loader.contains(&waiter) && !has_tasks {
                marks.push(hand_over.woken_at());
            }
        }
        waits.retain(|wait| wait.end >= start);
        marks.retain(|&mark| mark >= start);
        marks.sort_unstable();
        between(activity, consumer, merged(waits), &marks)
    };
    // A thread that only waits for an interpreter's lock between its batches does not compute.
    let is_held_up =
        |hand_over: &&HandOver| hand_over.wait.thread == consumer && loader.contains(&hand_over.wake.thread);
    let held_up = merged(hand_overs.iter().filter(is_held_up).map(|hand_over| span_of(hand_over.wait)).collect());
    let runs = |computing: &Computing| {
        let held = |gap: &Gap| covered(&held_up, &gap.span).ratio(length(&gap.span));
        median(computing.gaps.iter().map(held)) < Some(MAX_HELD_UP_SHARE)
    };
    match (attempt(false).filter(runs), attempt(true)) {
        // The queues are condition variables if these show a regular rhythm, and the other waits show little of it.
        (Some(few), Some(many)) if many.regularity >= MIN_REGULARITY && many.time() > few.time() * 2.0 => Some(many),
        (without_conditions, with_conditions) => without_conditions.or(with_conditions),
    }
}

/// The times in which the consumer polled for results, received them, and fetched their shared memory through sockets.
fn waits_for_pipes(activity: &Activity, family: &Family, consumer: ThreadId) -> Vec<Span> {
    let timeline = activity.of(consumer);
    if !timeline.receives.iter().any(|receive| family.is_result(receive)) {
        return Vec::new();
    }
    let is_from_workers = |transfer: &&&Event| family.is_result(transfer) || pipe_of(transfer) == 0;
    let receives: Vec<&Event> = timeline.receives.iter().filter(is_from_workers).copied().collect();
    let polls: Vec<&Event> =
        timeline.waits.iter().filter(|wait| waits_on(wait, Channel::Descriptors)).copied().collect();
    let ends_with_result = |poll: &Event| {
        let next = receives.get(receives.partition_point(|receive| receive.start < poll.start));
        let next_poll = polls.get(polls.partition_point(|other| other.start <= poll.start));
        let latest = poll.end().saturating_add(MAX_WAKE_DELAY / 2).min(next_poll.map_or(Nanos::MAX, |next| next.start));
        next.is_some_and(|receive| receive.start <= latest)
    };
    // A poll that times out is repeated at once.
    let is_retry = |last: &&Event, next: &&Event| {
        next.start <= last.end().saturating_add(MAX_RETRY_DELAY) && last.duration >= MIN_TIMEOUT
    };
    let tries = polls.chunk_by(is_retry).filter(|tries| tries.last().is_some_and(|last| ends_with_result(last)));
    tries.flatten().chain(&receives).map(|event| span_of(event)).collect()
}

/// A consumer that gives out a task right after it took a batch has not left the loader in between.
fn until_next_task(waits: Vec<Span>, tasks: &[Nanos]) -> Vec<Span> {
    let waits = merged(waits);
    let since_wait = |&task: &Nanos| {
        let wait = waits[..waits.partition_point(|wait| wait.end <= task)].last()?;
        (task - wait.end < MIN_COMPUTE).then_some(wait.end..task)
    };
    tasks.iter().filter_map(since_wait).collect()
}

/// When the consumer gave out tasks, either by itself or by waking the thread that sends them.
fn task_marks(activity: &Activity, family: &Family, consumer: ThreadId) -> Vec<Nanos> {
    let timeline = activity.of(consumer);
    let mut wakes: Vec<&Event> = timeline.wakes.iter().chain(&timeline.sends).copied().collect();
    wakes.sort_by_key(|wake| wake.start);
    let shows_no_wakes = timeline.wakes.is_empty() && timeline.receives.iter().any(|receive| family.is_result(receive));
    let mark = |task: &Event| {
        if task.thread == consumer || shows_no_wakes {
            return Some(task.start);
        }
        let wake = wakes[..wakes.partition_point(|wake| wake.start <= task.start)].last()?;
        (wake.end().saturating_add(MAX_WAKE_DELAY) >= task.start).then(|| wake.end().min(task.start))
    };
    family.tasks(activity).into_iter().filter_map(mark).collect()
}
