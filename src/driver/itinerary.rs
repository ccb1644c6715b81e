//! How often each phase of a complete run comes round, and on which checkpoints, worked out without running.

use std::path::Path;

use crate::catalog::{self, Ledger};
use crate::diagnostic::Diagnostic;
use crate::format::Files;
use crate::plan::Schedule;
use crate::spec::{Phase, Verb, Workload};

/// Later epochs are taken to have as many steps as the last of these.
const MOST_COUNTED_EPOCHS: u64 = 1000;

pub struct Itinerary<'a> {
    workload: &'a Workload,
    /// For each phase that has others in it, the steps of its first epochs.
    steps: Vec<Vec<u64>>,
}

impl<'a> Itinerary<'a> {
    pub fn new(workload: &'a Workload, files: &[Option<Files>]) -> Result<Self, Diagnostic> {
        let steps_of = |(index, phase): (usize, &Phase)| {
            let is_parent =
                workload.phases.iter().flat_map(|other| &other.nesting).any(|nesting| nesting.parent == index);
            let Some(schedule) = Schedule::first(workload, phase, files).filter(|_| is_parent) else {
                return Ok(Vec::new());
            };
            let epochs = 0..phase.epochs.unwrap_or(u64::MAX).min(MOST_COUNTED_EPOCHS);
            epochs.map(|epoch| Ok(schedule.epoch(epoch)?.steps.unwrap_or(1))).collect()
        };
        Ok(Self {
            workload,
            steps: workload.phases.iter().enumerate().map(steps_of).collect::<Result<_, Diagnostic>>()?,
        })
    }

    /// The steps of a parent's first so many epochs.
    fn steps_in(&self, parent: usize, epochs: u64) -> u64 {
        let counted = &self.steps[parent][..self.steps[parent].len().min(epochs as usize)];
        let rest = counted.last().map_or(0, |last| last.saturating_mul(epochs - counted.len() as u64));
        counted.iter().fold(rest, |sum, steps| sum.saturating_add(*steps))
    }

    /// Over all the times that it runs. Unlimited is `u64::MAX`.
    pub fn epochs_of(&self, phase: &Phase) -> u64 {
        let times = phase.nesting.as_ref().map_or(1, |nesting| match self.workload.phases[nesting.parent].epochs {
            None => u64::MAX,
            Some(epochs) if nesting.counts_steps => nesting.cadence.times_by(self.steps_in(nesting.parent, epochs)),
            Some(epochs) => nesting.cadence.times_by(epochs),
        });
        times.saturating_mul(phase.epochs.unwrap_or(u64::MAX))
    }

    /// What sorts the times that phases start: the outermost phase, its steps by then, and the phase.
    fn moment(&self, index: usize, time: u64) -> (usize, u64, usize) {
        let Some(nesting) = &self.workload.phases[index].nesting else { return (index, 0, index) };
        let count = nesting.cadence.first.saturating_add(time.saturating_mul(nesting.cadence.every));
        (nesting.parent, if nesting.counts_steps { count } else { self.steps_in(nesting.parent, count) }, index)
    }

    /// How many epochs a phase has run by a moment.
    fn epochs_before(&self, index: usize, moment: (usize, u64, usize)) -> u64 {
        let phase = &self.workload.phases[index];
        let each = phase.epochs.unwrap_or(u64::MAX);
        let (mut before, mut not_before) = (0, self.epochs_of(phase) / each);
        while before < not_before {
            let middle = before.midpoint(not_before);
            if self.moment(index, middle) < moment { before = middle + 1 } else { not_before = middle }
        }
        before.saturating_mul(each)
    }

    /// The checkpoint that an epoch saves or loads. A load may reach back to those that earlier runs left.
    pub fn checkpoint(&self, phase: &Phase, epoch: u64, data: &Path) -> Result<Option<u64>, Diagnostic> {
        let (phases, Some(model)) = (&self.workload.phases, phase.model().map(|index| &self.workload.models[index]))
        else {
            return Ok(None);
        };
        let (index, each) =
            (phases.iter().take_while(|other| other.name != phase.name).count(), phase.epochs.unwrap_or(u64::MAX));
        let moment = self.moment(index, epoch / each);
        let savers = (0..phases.len())
            .filter(|other| phases[*other].target == phase.target && phases[*other].verb == Verb::Write);
        let saved = savers.map(|saver| self.epochs_before(saver, moment)).fold(0, u64::saturating_add);
        let wanted = each.min(model.keep.unwrap_or(u64::MAX));
        match phase.verb {
            Verb::Write => return Ok(Some(saved.saturating_add(epoch % each))),
            _ if saved >= wanted => return Ok(Some(saved - wanted + epoch % each % wanted)),
            _ => {}
        }
        let mut ledger = Ledger::peek(model, data)?;
        (0..saved).for_each(|number| _ = ledger.enter(number, model.keep));
        let number = ledger.to_load(phase.epochs, epoch % each);
        number.map(Some).ok_or_else(|| catalog::none_complete(&model.name, &model.folder(data)))
    }
}
