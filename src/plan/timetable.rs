//! When nested phases run. The plan, `plan --ops`, real runs and simulations all use this module.

use super::schedule::Schedule;
use crate::base::diagnostic::Diagnostic;
use crate::format::Files;
use crate::lang::spec::{Cadence, Nesting, Phase, Verb, Workload};

/// Later epochs are taken to have as many steps as the last one that was counted.
const MAX_COUNTED_EPOCHS: u64 = 1000;
/// Counting takes a pass over the ranks, and over the units if they are unequal. This bounds the sum of those passes.
const MAX_COUNTED_UNITS: u128 = 20_000_000;

/// How far a phase has come.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub steps: u64,
    /// Only finished epochs count.
    pub epochs: u64,
}

/// How many times a nested phase has been due by the time its parent is at `position`.
pub fn times_due(nesting: &Nesting, position: Position) -> u64 {
    nesting.cadence.times_by(if nesting.counts_steps { position.steps } else { position.epochs })
}

/// The steps after which the ranks stop for a nested phase, counted within an epoch that starts after `steps_before`.
pub fn barriers(nesting: &Nesting, steps_before: u64) -> Option<Cadence> {
    let first = nesting.cadence.next_after(steps_before) - steps_before;
    nesting.counts_steps.then_some(Cadence { first, ..nesting.cadence })
}

/// The order in which the phases of a complete run start, worked out without running.
pub struct Timetable<'a> {
    workload: &'a Workload,
    /// For each phase that has nested phases, the total steps at the end of each of its first epochs.
    steps: Vec<Vec<u64>>,
}

/// A sort key for the start of a phase: the outermost phase, its steps so far, and the phase that starts.
type Moment = (usize, u64, usize);

impl<'a> Timetable<'a> {
    /// A sketch counts only the first epoch of each phase.
    pub fn new(workload: &'a Workload, files: &[Option<Files>], is_sketch: bool) -> Result<Self, Diagnostic> {
        let mut steps = vec![Vec::new(); workload.phases.len()];
        for parent in workload.phases.iter().flat_map(|phase| &phase.nesting).map(|nesting| nesting.parent) {
            if steps[parent].is_empty()
                && let Some(schedule) = Schedule::first(workload, &workload.phases[parent], files)
            {
                steps[parent] = count_steps(&schedule, if is_sketch { 1 } else { MAX_COUNTED_EPOCHS })?;
            }
        }
        Ok(Self { workload, steps })
    }

    /// Where a parent is after this many epochs.
    fn position(&self, parent: usize, epochs: u64) -> Position {
        let totals = &self.steps[parent];
        let counted = totals.len().min(epochs as usize);
        let total = |epochs: usize| epochs.checked_sub(1).map_or(0, |last| totals[last]);
        let last_epoch = total(counted) - total(counted.saturating_sub(1));
        let steps = total(counted).saturating_add(last_epoch.saturating_mul(epochs - counted as u64));
        Position { steps, epochs }
    }

    /// The epochs of a phase over all the times that it runs. Unlimited is `u64::MAX`.
    pub fn epochs_of(&self, phase: &Phase) -> u64 {
        let times = phase.nesting.as_ref().map_or(1, |nesting| match self.workload.phases[nesting.parent].epochs {
            None => u64::MAX,
            Some(epochs) => times_due(nesting, self.position(nesting.parent, epochs)),
        });
        times.saturating_mul(phase.epochs.unwrap_or(u64::MAX))
    }

    /// When the phase at `index` starts its run number `run`.
    fn moment(&self, index: usize, run: u64) -> Moment {
        let Some(nesting) = &self.workload.phases[index].nesting else { return (index, 0, index) };
        let count = nesting.cadence.first.saturating_add(run.saturating_mul(nesting.cadence.every));
        let steps = if nesting.counts_steps { count } else { self.position(nesting.parent, count).steps };
        (nesting.parent, steps, index)
    }

    /// How many epochs the phase at `index` has run by a moment.
    fn epochs_before(&self, index: usize, moment: Moment) -> u64 {
        let phase = &self.workload.phases[index];
        let epochs_per_run = phase.epochs.unwrap_or(u64::MAX);
        let (mut before, mut not_before) = (0, self.epochs_of(phase) / epochs_per_run);
        while before < not_before {
            let middle = before.midpoint(not_before);
            if self.moment(index, middle) < moment { before = middle + 1 } else { not_before = middle }
        }
        before.saturating_mul(epochs_per_run)
    }

    /// How many checkpoints of its model have been saved when `phase` starts its run number `run`.
    pub fn saves_before(&self, phase: &Phase, run: u64) -> u64 {
        let phases = &self.workload.phases;
        let moment = self.moment(phases.iter().take_while(|other| other.name != phase.name).count(), run);
        let saves = |index: &usize| phases[*index].target == phase.target && phases[*index].verb == Verb::Write;
        (0..phases.len()).filter(saves).map(|saver| self.epochs_before(saver, moment)).fold(0, u64::saturating_add)
    }
}

/// The total steps at the end of each epoch. Epochs differ if a shuffle distributes units of unequal size.
fn count_steps(schedule: &Schedule, max_epochs: u64) -> Result<Vec<u64>, Diagnostic> {
    let (mut totals, mut total, mut units) = (Vec::new(), 0u64, 0);
    for index in 0..schedule.phase.epochs.unwrap_or(u64::MAX).min(max_epochs) {
        let epoch = schedule.epoch(index)?;
        total = total.saturating_add(epoch.steps.unwrap_or(1));
        totals.push(total);
        units += u128::from(schedule.ranks) + if schedule.files.are_alike() { 0 } else { epoch.units };
        if units > MAX_COUNTED_UNITS {
            break;
        }
    }
    Ok(totals)
}
