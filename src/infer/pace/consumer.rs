//! The steps of a thread that takes its batches from other threads or processes.
//!
//! A starved loop waits for each batch, and computes between the waits. A fed loop does not wait, but each batch that it
//! takes lets the loader go on, and that marks the start of a step.

use super::activity::{Activity, pipe_of, waits_on};
use super::pipes::Family;
use super::rhythm::{self, Gap, MIN_COMPUTE, MIN_REGULARITY, MIN_STEPS};
use super::stats::{Span, length, merged, regularity, scaled, span_of};
use super::supply::Supply;
use super::wakes::{self, HandOver, MAX_WAKE_DELAY};
use crate::base::units::Nanos;
use crate::recording::{Channel, Event, ThreadId};

/// The most steps that one gap without signs is taken to hold.
const MAX_HIDDEN_STEPS: f64 = 4096.0;

/// The gaps in which a consumer computed.
pub struct Computing {
    pub gaps: Vec<Gap>,
    pub beat: Nanos,
    /// The share of the gaps that are alike.
    pub regularity: f64,
    /// The merged times in which the consumer waited for data or read it.
    pub waits: Vec<Span>,
}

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
        let has_tasks = !marks.is_empty();
        for hand_over in hand_overs.iter().filter(|hand_over| trusts_conditions || !hand_over.is_on_condition()) {
            let (waiter, waker) = (hand_over.wait.thread, hand_over.wake.thread);
            if waiter == consumer && loader.contains(&waker) {
                waits.push(span_of(hand_over.wait));
            } else if waker == consumer && loader.contains(&waiter) && !has_tasks {
                marks.push(hand_over.woken_at());
            }
        }
        waits.retain(|wait| wait.end >= start);
        marks.retain(|&mark| mark >= start);
        marks.sort_unstable();
        between(activity, consumer, merged(waits), &marks)
    };
    match (attempt(false), attempt(true)) {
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
    let ends_with_result = |poll: &&&Event| {
        let next = receives.get(receives.partition_point(|receive| receive.start < poll.start));
        next.is_some_and(|receive| receive.start <= poll.end().saturating_add(MAX_WAKE_DELAY / 2))
    };
    let polls = timeline.waits.iter().filter(|wait| waits_on(wait, Channel::Descriptors)).filter(ends_with_result);
    polls.chain(&receives).map(|event| span_of(event)).collect()
}

/// When the consumer gave out tasks, either by itself or by waking the thread that sends them.
fn task_marks(activity: &Activity, family: &Family, consumer: ThreadId) -> Vec<Nanos> {
    let wakes = &activity.of(consumer).wakes;
    let mark = |task: &Event| {
        if task.thread == consumer || wakes.is_empty() {
            return Some(task.start);
        }
        let wake = wakes[..wakes.partition_point(|wake| wake.start <= task.start)].last()?;
        (wake.end().saturating_add(MAX_WAKE_DELAY) >= task.start).then(|| wake.end().min(task.start))
    };
    family.tasks(activity).into_iter().filter_map(mark).collect()
}

/// Cuts the time between the waits at the marks.
fn between(activity: &Activity, consumer: ThreadId, waits: Vec<Span>, marks: &[Nanos]) -> Option<Computing> {
    let timeline = activity.of(consumer);
    let signs = merged(waits.iter().cloned().chain(marks.iter().map(|&mark| mark..mark)).collect());
    let all_gaps = rhythm::gaps(&signs, timeline);
    let beat = shortest_beat(&all_gaps)?;
    let lengths_from = |shortest: Nanos| -> Vec<f64> {
        all_gaps.iter().filter(|gap| gap.compute >= shortest).map(|gap| gap.compute.as_f64()).collect()
    };
    let regularity = regularity(&lengths_from(scaled(beat, 0.2)));
    let shortest = scaled(beat, if regularity >= MIN_REGULARITY { 0.45 } else { 0.25 }).max(MIN_COMPUTE);

    // A mark takes no time, and a mark soon after a wait or another mark belongs to the same batch.
    let edges = [signs.first()?.start, signs.last()?.end].map(|edge| edge..edge);
    let stops = merged(waits.iter().cloned().chain(edges).collect());
    let mut gaps = Vec::new();
    for pair in stops.windows(2) {
        let Span { mut start, end } = pair[0].end..pair[1].start;
        let inside = marks[marks.partition_point(|&mark| mark <= start)..].iter();
        for &mark in inside.take_while(|mark| mark.saturating_add(shortest) <= end) {
            if mark - start >= shortest {
                gaps.push(Gap::new(start..mark, timeline));
                start = mark;
            }
        }
        if end - start >= shortest {
            gaps.push(Gap::new(start..end, timeline));
        }
    }
    gaps.retain(|gap| gap.compute >= shortest);
    (gaps.len() >= MIN_STEPS).then_some(Computing { gaps, beat, regularity, waits })
}

/// Batches that arrive together are taken without a sign, so the gaps of one step need not take the most time.
fn shortest_beat(gaps: &[Gap]) -> Option<Nanos> {
    let beat = rhythm::beat(gaps)?;
    let count_near = |time: Nanos| gaps.iter().filter(|gap| (gap.compute.ratio(time) - 1.0).abs() <= 0.08).count();
    let is_common = |part: &Nanos| count_near(*part) >= MIN_STEPS.max(count_near(beat) * 2 / 3);
    let is_sharp =
        |part: &Nanos| count_near(*part) >= 3 * count_near(scaled(*part, 1.2)).max(count_near(scaled(*part, 0.8)));
    [4, 3, 2].into_iter().map(|parts| beat / parts).filter(is_common).find(is_sharp).or(Some(beat))
}

impl Computing {
    /// The time in the gaps that are about one step long.
    fn time(&self) -> f64 {
        let usual = self.gaps.iter().filter(|gap| gap.compute <= scaled(self.beat, 1.5));
        usual.map(|gap| gap.compute.as_f64()).sum()
    }

    /// Splits the long gaps into as many steps as there were batches, and adds the steps after the last sign. If the supply
    /// is exact, a gap in which the consumer had no batch is no step.
    pub fn fit_to(&mut self, supply: &Supply, is_exact: bool, end: Nanos) {
        let last_sign = self.gaps.last().map(|gap| gap.span.end).max(self.waits.last().map(|wait| wait.end));
        let tail = last_sign.unwrap_or(end).min(end)..end;
        let tail = Gap { compute: length(&tail), span: tail };
        let seen = self.gaps.len();
        let mut steps: Vec<Gap> = Vec::new();
        for (index, gap) in std::mem::take(&mut self.gaps).into_iter().chain([tail]).enumerate() {
            let is_tail = index == seen;
            let stock = (supply.batches_at(gap.span.end.saturating_sub(self.beat / 4)) - steps.len() as f64).round();
            let room = gap.compute.ratio(self.beat);
            let may_split = is_tail || room >= 2.5 || self.regularity >= MIN_REGULARITY;
            let fewest = if is_tail || is_exact { 0.0 } else { 1.0 };
            let count = if may_split { (room + 0.25).floor().max(1.0) } else { 1.0 };
            let count = count.min(stock).clamp(fewest, MAX_HIDDEN_STEPS) as u64;
            if count == 1 && !is_tail {
                steps.push(gap);
                continue;
            }
            let compute = self.beat.min(gap.compute / count.max(1));
            for start in (0..count).map(|step| gap.span.start + compute * step) {
                steps.push(Gap { span: start..start + compute, compute });
            }
        }
        self.gaps = steps;
    }

    /// Splits the gaps that are a whole number of steps long, where nothing tells how many batches there were.
    pub fn split_multiples(&mut self) {
        if self.regularity < MIN_REGULARITY {
            return;
        }
        let split = |gap: Gap| {
            let room = gap.compute.ratio(self.beat);
            let is_multiple = room < MAX_HIDDEN_STEPS && (room - room.round()).abs() <= 0.2;
            let count = if is_multiple { (room.round() as u64).max(1) } else { 1 };
            let part = length(&gap.span) / count;
            let starts = (0..count).map(move |step| gap.span.start + part * step);
            starts.map(move |start| Gap { span: start..start + part, compute: gap.compute / count })
        };
        self.gaps = std::mem::take(&mut self.gaps).into_iter().flat_map(split).collect();
    }
}
