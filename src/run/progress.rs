//! What the calling thread does while an epoch runs: it shows the progress, and runs the nested phases.

use std::sync::Arc;
use std::time::Duration;

use super::background::Background;
use super::runner::{self, Joined, Nested, Runner, block_on};
use super::session::Session;
use super::usage::Usage;
use crate::base::diagnostic::Diagnostic;
use crate::base::units::Nanos;
use crate::engine::{Stall, ThreadPool, Watcher};
use crate::plan::{Epoch, Position};
use crate::result::Progress;

/// Shows the progress of one epoch and runs its nested phases. `number` counts the epochs of the phase's current run.
pub struct Watch<'a, 's, R: Runner> {
    pub epochs: &'a [Arc<Epoch>],
    pub number: u64,
    /// The phase's samples and steps before this epoch.
    pub samples: u64,
    pub steps: u64,
    /// The payload of the first member's first epoch.
    pub planned_bytes: u128,
    pub session: &'a mut Session<'s>,
    pub nested: &'a mut [Nested<R>],
    /// What the process has used for nested phases, while the ranks waited at a barrier.
    pub nested_usage: Usage,
}

impl<R: Runner> Watch<'_, '_, R> {
    pub fn show(&mut self, thread_pool: &ThreadPool, doing: &str) {
        let epoch = &self.epochs[0];
        let (bytes, samples) = thread_pool.progress();
        let phase = &epoch.schedule.phase;
        let all_samples = |epoch: &Arc<Epoch>| epoch.samples_read as f64 * epoch.schedule.phase.repeats() as f64;
        // Only this host's ranks are counted, and the others are taken to keep pace.
        let scale = epoch.schedule.ranks as f64 / self.session.comm.local_ranks(epoch.schedule.ranks).count() as f64;
        let of_epoch = match epoch.schedule.files.as_checkpoint() {
            _ if phase.service.is_some() => {
                let local_ranks = self.session.comm.local_ranks(epoch.schedule.all_ranks()).count() as f64;
                let share = local_ranks / epoch.schedule.all_ranks() as f64;
                thread_pool.received_samples() as f64 / (epoch.samples() as f64 * share)
            }
            Some(_) => (bytes.as_f64() * scale / self.planned_bytes as f64 - epoch.index as f64).max(0.0),
            None => (samples - self.samples) as f64 * scale / self.epochs.iter().map(all_samples).sum::<f64>(),
        };
        let by_work = phase.epochs.map(|epochs| (self.number as f64 + of_epoch) / epochs as f64);
        let by_time = thread_pool
            .time_left()
            .zip(phase.time_limit())
            .map(|(left, duration)| 1.0 - Nanos::from(left).ratio(duration));
        let total = phase.epochs.map_or(String::new(), |epochs| format!(" of {epochs}"));
        (self.session.progress)(&Progress {
            activity: phase.outer_name().clone(),
            fraction: Some(by_work.into_iter().chain(by_time).fold(0.0, f64::max).min(1.0)),
            bytes: bytes.get(),
            detail: format!("{} {}{total}{doing}", phase.epoch_noun(), self.number + 1),
            live: Vec::new(),
        });
    }
}

impl<R> Watcher for Watch<'_, '_, R>
where
    R: for<'a> Runner<Host<'a> = Session<'a>, Background = Background<Joined<R>>> + Send + 'static,
{
    fn tick(&mut self, thread_pool: &ThreadPool) -> Result<(), Diagnostic> {
        self.show(thread_pool, "");
        // A nested phase that has failed in the background ends its parent.
        for inner in self.nested.iter_mut() {
            if let Some(background) = &inner.background
                && let Some(joined) = background.poll(Duration::ZERO)?
            {
                inner.take_back(joined)?;
            }
        }
        Ok(())
    }

    fn run_nested(&mut self, steps: u64) -> Result<Stall, Diagnostic> {
        let before = Usage::now();
        let position = Position { steps: self.steps + steps, epochs: self.epochs[0].index };
        let stall = block_on(runner::run_due(self.nested, self.session, position));
        self.nested_usage = self.nested_usage.plus(&Usage::now().since(&before));
        stall
    }
}
