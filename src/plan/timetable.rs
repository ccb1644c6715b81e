//! When nested phases run. The plan, `plan --ops`, real runs and simulations all use this module.

use std::collections::HashMap;

use super::group::epochs_together;
use super::schedule::Schedule;
use crate::base::diagnostic::Diagnostic;
use crate::format::Files;
use crate::lang::spec::{BoundWorkload, Cadence, Nesting, Phase, Verb};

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
    workload: &'a BoundWorkload,
    /// For each tree that has nested phases, the parent's total steps at the end of each of its first epochs.
    steps: Vec<Vec<u64>>,
    /// For each tree and each model that it uses, the checkpoints that earlier trees have saved.
    earlier_saves: HashMap<(usize, usize), u64>,
}

/// A sort key for the start of a phase within its tree: the parent's steps so far, and the phase's index in the tree.
type Moment = (u64, usize);

impl<'a> Timetable<'a> {
    /// A sketch counts only the first epoch of each phase.
    pub fn new(workload: &'a BoundWorkload, files: &[Option<Files>], is_sketch: bool) -> Result<Self, Diagnostic> {
        let mut timetable = Self { workload, steps: Vec::new(), earlier_saves: HashMap::new() };
        let mut saves = vec![0u64; workload.models.len()];
        for (index, tree) in workload.phase_trees.iter().enumerate() {
            let schedules = tree.members.iter().map(|member| Schedule::first(workload, member, files));
            let parent: Option<Vec<Schedule>> = if tree.nested.is_empty() { None } else { schedules.collect() };
            let steps = parent.map(|parent| count_steps(&parent, if is_sketch { 1 } else { MAX_COUNTED_EPOCHS }));
            timetable.steps.push(steps.transpose()?.unwrap_or_default());
            for phase in tree.iter() {
                let Some(model) = phase.model() else { continue };
                timetable.earlier_saves.entry((index, model)).or_insert(saves[model]);
                if phase.verb == Verb::Write {
                    saves[model] = saves[model].saturating_add(timetable.epochs_of(phase));
                }
            }
        }
        Ok(timetable)
    }

    /// Where the parent of a tree is after this many epochs.
    fn position(&self, tree: usize, epochs: u64) -> Position {
        let totals = &self.steps[tree];
        let counted = totals.len().min(epochs as usize);
        let total = |epochs: usize| epochs.checked_sub(1).map_or(0, |last| totals[last]);
        let last_epoch = total(counted) - total(counted.saturating_sub(1));
        let steps = total(counted).saturating_add(last_epoch.saturating_mul(epochs - counted as u64));
        Position { steps, epochs }
    }

    /// The epochs of a phase over all the times that it runs. Unlimited is `u64::MAX`.
    pub fn epochs_of(&self, phase: &Phase) -> u64 {
        let (tree, _) = self.workload.position_of(phase);
        let times = match (&phase.nesting, self.workload.phase_trees[tree].members[0].epochs) {
            (None, _) => 1,
            (Some(_), None) => u64::MAX,
            (Some(nesting), Some(parent_epochs)) => times_due(nesting, self.position(tree, parent_epochs)),
        };
        times.saturating_mul(phase.epochs.unwrap_or(u64::MAX))
    }

    /// When a phase starts its run number `run`.
    fn moment(&self, phase: &Phase, run: u64) -> Moment {
        let (tree, index) = self.workload.position_of(phase);
        let Some(nesting) = &phase.nesting else { return (0, index) };
        let count = nesting.cadence.first.saturating_add(run.saturating_mul(nesting.cadence.every));
        (if nesting.counts_steps { count } else { self.position(tree, count).steps }, index)
    }

    /// How many epochs a phase has run by a moment of its tree.
    fn epochs_before(&self, phase: &Phase, moment: Moment) -> u64 {
        let epochs_per_run = phase.epochs.unwrap_or(u64::MAX);
        let mut before = 0;
        let mut not_before = self.epochs_of(phase) / epochs_per_run;
        while before < not_before {
            let middle = before.midpoint(not_before);
            if self.moment(phase, middle) < moment { before = middle + 1 } else { not_before = middle }
        }
        before.saturating_mul(epochs_per_run)
    }

    /// How many checkpoints of its model have been saved when `phase` starts its run number `run`.
    pub fn saves_before(&self, phase: &Phase, run: u64) -> u64 {
        let (tree, _) = self.workload.position_of(phase);
        let earlier = phase.model().map_or(0, |model| self.earlier_saves[&(tree, model)]);
        let moment = self.moment(phase, run);
        let phases = self.workload.phase_trees[tree].iter();
        let savers = phases.filter(|other| other.target == phase.target && other.verb == Verb::Write);
        savers.map(|saver| self.epochs_before(saver, moment)).fold(earlier, u64::saturating_add)
    }
}

/// The total steps at the end of each epoch. Epochs differ if a shuffle distributes units of unequal size.
fn count_steps(members: &[Schedule], max_epochs: u64) -> Result<Vec<u64>, Diagnostic> {
    let (mut totals, mut total, mut units) = (Vec::new(), 0u64, 0);
    for index in 0..members[0].phase.epochs.unwrap_or(u64::MAX).min(max_epochs) {
        let epochs = epochs_together(members, index)?;
        total = total.saturating_add(epochs[0].steps.unwrap_or(1));
        totals.push(total);
        for (schedule, epoch) in members.iter().zip(&epochs) {
            units += u128::from(schedule.ranks) + if schedule.files.are_alike() { 0 } else { epoch.units };
        }
        if units > MAX_COUNTED_UNITS {
            break;
        }
    }
    Ok(totals)
}
