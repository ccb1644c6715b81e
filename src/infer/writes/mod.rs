//! Turns what a job wrote into checkpoints and `write` phases, which use wlrun's own files.

mod bursts;
mod families;
mod store;
#[cfg(test)]
mod tests;
mod traffic;

use crate::infer::numbers::median;
pub use bursts::WrittenBurst;
use bursts::{Burst, Timeline, bursts_by_pauses};
pub use families::Outputs;
use families::{Family, bytes, span};
use store::Store;

use super::outline::{self, Block, Evidence};
use super::pace::Pace;
use super::reads::{Dataset, Reads};
use crate::base::units::Nanos;
use crate::recording::{Action, Recording};

/// A small model has no room for more outputs.
const MAX_OUTPUTS: usize = 3;
/// Only the largest families are looked at.
const MAX_FAMILIES: usize = 32;
/// Reads and writes are a `mix` if they take turns at least this often.
const MIN_TURNS: usize = 16;

/// The writing half of a workload.
#[derive(Debug, Default)]
pub struct Writes {
    pub ranks: u32,
    /// The `model` and `dataset` blocks.
    pub stores: Vec<Dataset>,
    /// The phases that run before the phases that read data, inside the main one, and after them, with their starts.
    pub before: Vec<(Nanos, Block)>,
    pub nested: Vec<Block>,
    pub after: Vec<(Nanos, Block)>,
    /// The bursts of all outputs, in the order of time.
    pub bursts: Vec<WrittenBurst>,
}

/// What all outputs share.
struct Job<'a> {
    recording: &'a Recording,
    timeline: Option<Timeline<'a>>,
    /// When the job first read its data, if it has any.
    first_read: Option<Nanos>,
}

pub fn model(recording: &Recording, outputs: Outputs, pace: &Pace, reads: &Reads, is_data: &[bool]) -> Writes {
    let has_steps = reads.main_phase.is_some_and(|main| reads.phases[main].get("batch").is_some());
    let first_read = recording.events.iter().find(|event| match event.action {
        Action::Read(transfer) => is_data[transfer.file as usize],
        Action::Fault { file, .. } | Action::Map { file, is_writable: false, .. } => is_data[file as usize],
        _ => false,
    });
    let job = Job {
        recording,
        timeline: if has_steps { Timeline::new(recording, pace, reads.epochs) } else { None },
        first_read: first_read.map(|event| event.start),
    };
    let families = job.merge_simultaneous(outputs.families);
    let accesses = families.iter().flat_map(|family| family.writes.iter().chain(&family.reads));
    let ranks: std::collections::BTreeSet<u32> =
        accesses.map(|access| recording.rank_of(access.event.thread)).collect();
    let ranks = if reads.phases.is_empty() { ranks.len() as u32 } else { reads.ranks };
    let mut writes = Writes { ranks: ranks.max(1), ..Writes::default() };
    for (index, family) in families.iter().enumerate() {
        let suffix = if index == 0 { String::new() } else { format!("_{}", index + 1) };
        job.add(family, &suffix, &mut writes);
    }
    writes.bursts.sort_by_key(|burst| burst.time.start);
    writes.before.sort_by_key(|(start, _)| *start);
    writes.after.sort_by_key(|(start, _)| *start);
    writes
}

impl<'a> Job<'a> {
    fn bursts<'b>(&self, family: &'b Family<'b>) -> Vec<Burst<'b>> {
        match &self.timeline {
            Some(timeline) => timeline.bursts(&family.writes),
            None => bursts_by_pauses(&family.writes),
        }
    }

    /// Joins families such as the weights and the optimizer's state, which are written after the same steps. Returns
    /// the largest outputs.
    fn merge_simultaneous<'b>(&self, mut families: Vec<Family<'b>>) -> Vec<Family<'b>> {
        let by_size = |family: &Family| std::cmp::Reverse(bytes(&family.writes));
        families.sort_by_cached_key(by_size);
        families.truncate(MAX_FAMILIES);
        let mut merged: Vec<(Vec<u64>, Family)> = Vec::new();
        for family in families {
            let steps: Vec<u64> = self.bursts(&family).iter().map(|burst| burst.step).collect();
            let has_rhythm = steps.len() > 1 || steps[0] > 0;
            match merged.iter_mut().find(|(known, _)| has_rhythm && *known == steps) {
                Some((_, known)) => known.absorb(family),
                None => merged.push((steps, family)),
            }
        }
        let mut families: Vec<Family> = merged.into_iter().map(|(_, family)| family).collect();
        families.sort_by_cached_key(by_size);
        families.truncate(MAX_OUTPUTS);
        families
    }

    fn place(&self, start: Nanos, phase: Block, writes: &mut Writes) {
        let is_early = self.first_read.is_some_and(|first_read| start < first_read);
        if is_early { &mut writes.before } else { &mut writes.after }.push((start, phase));
    }

    fn add(&self, family: &Family, suffix: &str, writes: &mut Writes) {
        let is_mixed = self.timeline.is_none() && takes_turns(family);
        let bursts = if is_mixed { vec![Burst { writes: &family.writes, step: 0 }] } else { self.bursts(family) };
        let by_size = bursts.iter().enumerate().map(|(index, burst)| (bytes(burst.writes), index));
        // The recording may end in the middle of the last burst, so the larger of two middle bursts counts.
        let usual = median(by_size.map(std::cmp::Reverse)).map_or(0, |middle| middle.0.1);
        let is_amid_steps =
            self.timeline.as_ref().is_some_and(|timeline| (1..timeline.steps).contains(&bursts[0].step));
        let is_checkpoint = bursts.len() > 1 || is_amid_steps;
        let name = format!("{}{suffix}", if is_checkpoint { "checkpoint" } else { "output" });
        writes.bursts.extend(bursts::summarise(&name, family, &bursts));
        let ranks = writes.ranks.into();
        let mut store = Store::new(self.recording, family, bursts[usual].writes, &name, ranks, is_checkpoint);
        store.set_kept(bursts.len() as u64);
        let verb = if store.is_model() { "save" } else { "write" };
        let start = span(&family.writes).start;

        if is_mixed {
            self.place(start, store.mixing(suffix), writes);
        } else if let Some(timeline) = &self.timeline {
            self.add_around_steps(timeline, &store, &bursts, &format!("{verb}_{name}"), writes);
        } else {
            let mut phase = store.writing(format!("{verb}_{name}"), bursts.len() as u64);
            let pause = |[first, next]: &[Burst; 2]| span(next.writes).start.saturating_sub(span(first.writes).end);
            if let Some(pause) = median(bursts.array_windows().map(pause)) {
                phase.set("pause", outline::time(pause), Evidence::Measured, "");
            }
            self.place(start, phase, writes);
        }
        if !is_mixed && !family.reads.is_empty() {
            let read_start = span(&family.reads).start;
            let mut phase = store.reading(format!("{}_{name}", if store.is_model() { "load" } else { "read" }));
            if store.is_model() && read_start < start {
                phase.fields[0].reason = "the job loaded at its start; here a checkpoint must be saved first".into();
                writes.after.push((Nanos::MAX, phase));
            } else {
                self.place(read_start, phase, writes);
            }
        }
        writes.stores.push(Dataset { block: store.block, files: family.files.clone() });
    }

    fn add_around_steps(&self, timeline: &Timeline, store: &Store, bursts: &[Burst], name: &str, writes: &mut Writes) {
        let (early, later) = bursts.split_at(bursts.partition_point(|burst| burst.step == 0));
        if let Some(first) = early.first() {
            let name = if later.is_empty() { name.into() } else { format!("{name}_first") };
            writes.before.push((span(first.writes).start, store.writing(name, early.len() as u64)));
        }
        let mut nested_bursts = 0;
        if later.first().is_some_and(|first| first.step < timeline.steps) {
            let mut phase = store.writing(name.into(), 1);
            let inside = later.iter().filter(|burst| burst.step < timeline.steps);
            let is_in_background = median(inside.map(|burst| timeline.is_in_background(burst))) == Some(true);
            // A thread in the background often begins to write when the next step has begun.
            let is_late = is_in_background && matches!(later, [first, next, ..] if next.step + 1 == 2 * first.step);
            let steps: Vec<u64> = later.iter().map(|burst| burst.step.saturating_sub(is_late.into())).collect();
            nested_bursts = timeline.set_cadence(&mut phase, &steps);
            if is_in_background {
                phase.set("background", true, Evidence::Inferred, "the steps went on meanwhile");
            }
            writes.nested.push(phase);
        }
        if let Some(last) = later.get(nested_bursts) {
            let name = if nested_bursts == 0 { name.into() } else { format!("{name}_last") };
            writes.after.push((span(last.writes).start, store.writing(name, 1)));
        }
    }
}

/// Whether the job went back and forth between reading and writing the files.
fn takes_turns(family: &Family) -> bool {
    let reads_before = |time: Nanos| family.reads.partition_point(|read| read.event.start < time);
    let mut positions: Vec<usize> = family.writes.iter().map(|write| reads_before(write.event.start)).collect();
    positions.dedup();
    positions.len() >= MIN_TURNS.max(family.writes.len().min(family.reads.len()) / 10)
}
