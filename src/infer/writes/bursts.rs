//! Cuts a family's writes into bursts, and finds when in the training loop they come.

use std::ops::Range;

use super::families::{Access, Family, bytes, span};
use crate::base::units::Nanos;
use crate::infer::numbers::median;
use crate::infer::outline::{Block, Evidence, count};
use crate::infer::pace::{Loop, Pace};
use crate::recording::{Action, Recording, ThreadId};

/// In a job without steps, a longer pause between writes ends a burst.
const MIN_PAUSE: Nanos = Nanos(100_000_000);
/// Bursts in a job without steps count only if the largest has at most this many times the bytes of the smallest.
const MAX_BURST_RATIO: f64 = 1.25;

/// Writes that belong together, such as one checkpoint's writes.
#[derive(Clone, Copy, Debug)]
pub struct Burst<'a> {
    pub writes: &'a [Access<'a>],
    /// How many steps had begun to compute before the first write.
    pub step: u64,
}

/// What is kept of a burst for a report.
#[derive(Clone, Debug)]
pub struct WrittenBurst {
    /// The name of the output's block.
    pub target: String,
    pub step: u64,
    pub bytes: u64,
    /// From the first write to the end of the last write or sync.
    pub time: Range<Nanos>,
}

/// The steps of the job's loops.
pub struct Timeline<'a> {
    recording: &'a Recording,
    loops: Vec<&'a Loop>,
    /// The median time from one step to the next.
    period: Nanos,
    pub steps: u64,
    epochs: u64,
}

fn compute_start(each: &Loop, step: u64) -> Option<Nanos> {
    each.steps.get(step as usize).map(|step| step.compute_start())
}

impl<'a> Timeline<'a> {
    /// Returns `None` for a job without steps.
    pub fn new(recording: &'a Recording, pace: &'a Pace, epochs: u64) -> Option<Self> {
        let mut loops: Vec<&Loop> = pace.loops.iter().filter(|each| !each.steps.is_empty()).collect();
        loops.sort_by_key(|each| each.rank);
        let steps = &loops.first()?.steps;
        let period = median(steps.array_windows().map(|[first, next]| next.start.saturating_sub(first.start)))?;
        Some(Self { recording, period, steps: steps.len() as u64, epochs: epochs.max(1), loops })
    }

    fn loop_of(&self, thread: ThreadId) -> &Loop {
        let rank = self.recording.rank_of(thread);
        let position = self.loops.partition_point(|each| each.rank < rank);
        self.loops.get(position).unwrap_or(&self.loops[0])
    }

    fn step_at(&self, thread: ThreadId, time: Nanos) -> u64 {
        self.loop_of(thread).steps.partition_point(|step| step.start.saturating_add(step.wait) < time) as u64
    }

    /// A burst ends where the writes rest for half a step, and another step has begun.
    pub fn bursts<'b>(&self, writes: &'b [Access<'b>]) -> Vec<Burst<'b>> {
        let step_of = |access: &Access| self.step_at(access.event.thread, access.event.start);
        let is_break =
            |previous: &Access, rest: Nanos, next: &Access| rest > self.period / 2 && step_of(next) > step_of(previous);
        split(writes, is_break).into_iter().map(|writes| Burst { writes, step: step_of(&writes[0]) }).collect()
    }

    /// Whether the loop went on during the burst.
    pub fn is_in_background(&self, burst: &Burst) -> bool {
        let thread = burst.writes[0].event.thread;
        let each = self.loop_of(thread);
        if each.consumer == thread {
            return false;
        }
        let time = span(burst.writes);
        let around = compute_start(each, burst.step.saturating_sub(1)).zip(compute_start(each, burst.step));
        around.is_some_and(|(before, after)| {
            after < time.end || after.saturating_sub(before) < self.period.saturating_add((time.end - time.start) / 2)
        })
    }

    /// Sets `every` and `after` for bursts after these steps. Returns how many of the bursts they explain.
    pub fn set_cadence(&self, phase: &mut Block, steps: &[u64]) -> usize {
        let first = steps[0];
        let gaps: Vec<u64> = steps.array_windows().map(|[earlier, later]| later.saturating_sub(*earlier)).collect();
        // A job often saves once more at its end, whenever that is.
        let is_last_extra = gaps.len() >= 2 && steps[gaps.len()] == self.steps && gaps[gaps.len() - 1] + 1 < gaps[0];
        let gaps = &gaps[..gaps.len() - usize::from(is_last_extra)];
        let (every, evidence, reason) = match median(gaps.iter().copied()) {
            Some(usual) if gaps.iter().all(|gap| gap.abs_diff(usual) <= 1) => (usual, Evidence::Measured, ""),
            Some(_) => (self.steps / (gaps.len() as u64 + 1), Evidence::Inferred, "the job's gaps are uneven"),
            None if 2 * first > self.steps => (first, Evidence::Assumed, "the recording shows it only once"),
            None => (self.steps, Evidence::Assumed, "the recording shows it only once"),
        };
        let every = every.max(1);
        let first = if evidence == Evidence::Inferred { every } else { first };
        let epoch_steps = self.steps as f64 / self.epochs as f64;
        let epochs = |steps: u64| (steps as f64 / epoch_steps).round() as u64;
        let is_whole = epochs(every) >= 1 && (epochs(every) as f64 * epoch_steps - every as f64).abs() < 1.0;
        // The steps of a validation may lie between the epoch's last step and the burst.
        let is_at_epoch_end = epochs(first) >= 1 && (epochs(first) as f64 - first as f64 / epoch_steps).abs() < 0.25;
        let (every, first, unit) = if self.epochs > 1 && is_whole && is_at_epoch_end {
            (epochs(every), epochs(first), "epoch")
        } else {
            (every, first, "step")
        };
        let spell = |number: u64| format!("{} {unit}{}", count(number), if number == 1 { "" } else { "s" });
        phase.set("every", spell(every), evidence, reason);
        if first != every {
            phase.set("after", spell(first), Evidence::Measured, "");
        }
        gaps.len() + 1
    }
}

/// A sync belongs to the last burst that began before it.
pub fn summarise(target: &str, family: &Family, bursts: &[Burst]) -> Vec<WrittenBurst> {
    let summary = |burst: &Burst| WrittenBurst {
        target: target.into(),
        step: burst.step,
        bytes: bytes(burst.writes),
        time: span(burst.writes),
    };
    let mut summaries: Vec<WrittenBurst> = bursts.iter().map(summary).collect();
    for sync in family.others.iter().filter(|event| matches!(event.action, Action::Sync { .. })) {
        let begun = summaries.partition_point(|burst| burst.time.start <= sync.start);
        if let Some(burst) = summaries[..begun].last_mut() {
            burst.time.end = burst.time.end.max(sync.end());
        }
    }
    summaries
}

/// The bursts of a job without steps, such as a simulation. Unless they are alike, all writes are one burst.
pub fn bursts_by_pauses<'a>(writes: &'a [Access<'a>]) -> Vec<Burst<'a>> {
    let parts = split(writes, |_, rest, _| rest > MIN_PAUSE);
    let sizes = || parts.iter().map(|part| bytes(part));
    let are_alike = sizes().max().unwrap_or(0) as f64 <= MAX_BURST_RATIO * sizes().min().unwrap_or(0) as f64;
    let parts = if are_alike { parts } else { vec![writes] };
    parts.into_iter().map(|writes| Burst { writes, step: 0 }).collect()
}

/// `is_break` gets two neighbouring writes, and the time between them in which nothing was written.
fn split<'a>(writes: &'a [Access<'a>], is_break: impl Fn(&Access, Nanos, &Access) -> bool) -> Vec<&'a [Access<'a>]> {
    let mut busy_until = Nanos::ZERO;
    let belong_together = |previous: &Access, next: &Access| {
        busy_until = previous.event.end().max(busy_until);
        !is_break(previous, next.event.start.saturating_sub(busy_until), next)
    };
    writes.chunk_by(belong_together).collect()
}
