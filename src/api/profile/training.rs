//! The steps of a job's main loop, measured as `docs/metrics.md` defines it for a run.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::traffic::{has_durations, moved};
use crate::base::units::Nanos;
use crate::infer::Model;
use crate::infer::files::is_ignored;
use crate::infer::numbers::mean;
use crate::infer::outline::Evidence;
use crate::infer::pace::Step;
use crate::recording::{Action, BlindSpot, Event, Recording, Times, Tool};
use crate::result::profile::{Call, Stall, Training, Waits};

const MAX_BARS: usize = 200;
const MAX_STALLS: usize = 5;
/// A wait is a stall only if it is longer than this share of a step's compute.
const MIN_STALL_SHARE: f64 = 0.25;

/// A step of the main loop, and its place.
#[derive(Clone, Copy)]
struct Placed {
    step: Step,
    rank: u32,
    index: usize,
    is_first_of_epoch: bool,
}

pub fn training(recording: &Recording, model: &Model, is_mapped: bool) -> Result<Training, &'static str> {
    if recording.times == Times::OrderOnly {
        return Err("the trace has no times");
    }
    if recording.tool == Tool::DarshanCounters {
        return Err("Darshan's counters show no steps");
    }
    let loops = loops(model);
    let later = || loops.iter().flatten().filter(|placed| !placed.is_first_of_epoch);
    let compute = mean(later().map(|placed| placed.step.compute.seconds())).ok_or("the recording shows no steps")?;
    let steps = loops.iter().map(Vec::len).sum::<usize>() as f64 / loops.len() as f64;
    let waits = match hidden_waits(recording, model, &loops, is_mapped) {
        Some(reason) => Err(reason),
        None => Ok(waits(recording, model, &loops, compute)),
    };
    Ok(Training { steps, compute, waits })
}

/// Each loop's steps on the main phase's data. A validation's steps are left out, as they are from a run's AU.
fn loops(model: &Model) -> Vec<Vec<Placed>> {
    let main: BTreeSet<Nanos> = model.main_steps.iter().map(|step| step.start).collect();
    let mut loops = Vec::new();
    for each in &model.pace.loops {
        let steps = each.steps.iter().filter(|step| main.contains(&step.start)).enumerate();
        let mut steps: Vec<Placed> = steps
            .map(|(index, &step)| Placed { step, rank: each.rank, index, is_first_of_epoch: index == 0 })
            .collect();
        if !steps.is_empty() {
            mark_epochs(&mut steps, model.epochs as usize);
            loops.push(steps);
        }
    }
    loops
}

/// Epochs are equally long. If the steps do not divide evenly, an epoch starts at the longest wait near its place.
fn mark_epochs(steps: &mut [Placed], epochs: usize) {
    let count = steps.len();
    let epochs = epochs.clamp(1, count);
    let reach = usize::from(!count.is_multiple_of(epochs));
    for place in (1..epochs).map(|epoch| (epoch * count + epochs / 2) / epochs) {
        let near = &mut steps[place.saturating_sub(reach)..(place + reach + 1).min(count)];
        if let Some(first) = near.iter_mut().max_by_key(|placed| placed.step.wait) {
            first.is_first_of_epoch = true;
        }
    }
}

/// Why the recording does not show how long the steps waited.
fn hidden_waits(recording: &Recording, model: &Model, loops: &[Vec<Placed>], is_mapped: bool) -> Option<&'static str> {
    let lacks_faults = recording.tool != Tool::Wlrun
        || recording.coverage.blind_spots.iter().any(|spot| matches!(spot, BlindSpot::PageFaults { .. }));
    let is_assumed = model.pace.compute.is_none_or(|compute| compute.evidence == Evidence::Assumed);
    if !has_durations(recording) {
        Some("the trace has no durations")
    } else if is_mapped && lacks_faults && model.pace.workers.value == 0 {
        Some("the loop reads mapped data, and its page faults were not seen")
    } else if is_assumed || loops.iter().flatten().all(|placed| placed.step.wait.is_zero()) {
        Some("the recording shows the loop's pace, but not its waits")
    } else {
        None
    }
}

fn utilisation(epoch: &[Placed]) -> Option<f64> {
    let sum = |time: fn(&Step) -> Nanos| epoch[1..].iter().map(|placed| time(&placed.step).seconds()).sum::<f64>();
    let compute = sum(|step| step.compute);
    (compute > 0.0).then(|| compute / (compute + sum(|step| step.wait)))
}

fn waits(recording: &Recording, model: &Model, loops: &[Vec<Placed>], compute: f64) -> Waits {
    let all = || loops.iter().flatten();
    let wait = |placed: &Placed| placed.step.wait.seconds();
    let ranks = loops.len() as f64;
    let epochs = loops.iter().flat_map(|steps| steps.chunk_by(|_, next| !next.is_first_of_epoch));
    let max_steps = loops.iter().map(Vec::len).max().unwrap_or(1);
    let steps_each = max_steps.div_ceil(MAX_BARS);
    let mut longest = vec![0.0_f64; max_steps.div_ceil(steps_each)];
    for placed in all() {
        let bar = &mut longest[placed.index / steps_each];
        *bar = bar.max(wait(placed));
    }
    let mut stalls: Vec<&Placed> = all().filter(|placed| wait(placed) > MIN_STALL_SHARE * compute).collect();
    stalls.sort_by_key(|placed| Reverse(placed.step.wait));
    Waits {
        au: mean(epochs.filter_map(utilisation)).unwrap_or(0.0),
        mean: mean(all().filter(|placed| !placed.is_first_of_epoch).map(wait)).unwrap_or(0.0),
        first_seconds: all().filter(|placed| placed.is_first_of_epoch).map(wait).sum::<f64>() / ranks,
        seconds: all().map(wait).sum::<f64>() / ranks,
        compute_seconds: all().map(|placed| placed.step.compute.seconds()).sum::<f64>() / ranks,
        loader_cpu_seconds: model.pace.loader_cpu.map(|cpu| cpu.value.seconds() / ranks),
        longest,
        steps_each,
        stalls: stalls.into_iter().take(MAX_STALLS).map(|placed| stall(recording, placed)).collect(),
    }
}

fn verb(action: &Action) -> Option<&'static str> {
    Some(match action {
        Action::Open { .. } => "open",
        Action::Close { .. } => "close",
        Action::Read(_) => "read",
        Action::Write(_) => "write",
        Action::Sync { .. } => "sync",
        Action::Lookup { .. } => "lookup",
        Action::List { .. } => "listing",
        Action::Rename { .. } => "rename",
        Action::Remove { .. } => "removal",
        Action::Fault { .. } => "page fault",
        _ => return None,
    })
}

fn stall(recording: &Recording, placed: &Placed) -> Stall {
    let start = placed.step.start;
    let end = placed.step.compute_start();
    let mut bytes = [0.0; 2];
    let mut slowest: Option<(Nanos, &Event)> = None;
    let earlier = &recording.events[..recording.events.partition_point(|event| event.start < end)];
    for event in earlier.iter().filter(|event| event.end() >= start && verb(&event.action).is_some()) {
        let is_output = matches!(event.action, Action::Write(_) | Action::Sync { .. });
        let is_of_rank = recording.rank_of(event.thread) == placed.rank;
        let is_of_job = event.action.file().is_some_and(|file| !is_ignored(&recording.file(file).path));
        if !(is_of_job && (is_of_rank || is_output)) {
            continue;
        }
        if let Some((direction, transfer)) = moved(event) {
            bytes[direction] += transfer.bytes as f64;
        }
        let overlap = event.end().min(end) - event.start.max(start);
        if slowest.is_none_or(|(longest, _)| overlap > longest) {
            slowest = Some((overlap, event));
        }
    }
    let call = |(_, event): (Nanos, &Event)| {
        Some(Call {
            verb: verb(&event.action)?,
            path: recording.file(event.action.file()?).path.clone(),
            seconds: (!event.duration.is_zero()).then(|| event.duration.seconds()),
        })
    };
    Stall {
        rank: placed.rank,
        step: placed.index + 1,
        is_first_of_epoch: placed.is_first_of_epoch,
        seconds: placed.step.wait.seconds(),
        bytes,
        slowest: slowest.and_then(call),
    }
}
