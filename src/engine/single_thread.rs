//! Runs a phase on a virtual clock. One thread advances the event loop and the stepper in turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Wake;

use super::coordinator::Coordinator;
use super::epoch::{EpochState, Mailboxes, PhaseContext};
use super::event_loop::{EventLoop, Turn};
use super::kept_files::KeptFiles;
use super::report::EpochReport;
use super::stall::Stall;
use super::stats::Distributions;
use super::stepper::{RankSteps, Stepped};
use crate::base::units::Nanos;
use crate::plan::Epoch;
use crate::storage::Backend;

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

pub struct SingleThreadRunner {
    state: Arc<EpochState>,
    event_loop: EventLoop,
    woken: Arc<Flag>,
    coordinator: Option<Coordinator>,
    steps: Vec<RankSteps>,
}

pub enum Next {
    /// Nothing happens before this time or a completion.
    At(Nanos),
    /// The ranks have reached a phase barrier after this many steps, and wait for [`SingleThreadRunner::resume`].
    AtBarrier(u64),
    Done,
}

impl SingleThreadRunner {
    /// Starts an epoch of each member. `elapsed_before` is the phase time that earlier epochs took.
    pub fn begin(
        members: &[(&Arc<PhaseContext>, &Epoch)],
        backend: Box<dyn Backend>,
        file_slots: usize,
        elapsed_before: Nanos,
        deadline: Nanos,
    ) -> Self {
        let mailboxes = Mailboxes::new(1);
        let woken = Arc::<Flag>::default();
        mailboxes.event_loops[0].set_waker(woken.clone().into());
        mailboxes.stepper.set_waker(woken.clone().into());
        let state = EpochState::begin(members, &mailboxes, elapsed_before, |_| deadline);
        let phase = &members[0].0.schedule.phase;
        let mut event_loop = EventLoop::new(0, 0..state.ranks.len() as u64 * phase.workers, phase, backend, file_slots);
        event_loop.begin_epoch(&state);
        let coordinator = phase.steps.as_ref().map(|steps| Coordinator::new(state.clone(), steps));
        Self { state, event_loop, woken, coordinator, steps: Vec::new() }
    }

    /// Does the work that is due at the clock's current time.
    pub fn advance(&mut self) -> Next {
        let now = self.state.context.clock.now();
        let work = match self.event_loop.turn(&self.state) {
            Turn::Busy => Some(now),
            Turn::Until(time) => Some(time),
            Turn::Finished => None,
        };
        let stepping = match self.coordinator.as_mut().map(|coordinator| coordinator.advance(now)) {
            Some(Stepped::Until(time)) => Some(time),
            Some(Stepped::AtBarrier(steps)) => return Next::AtBarrier(steps),
            Some(Stepped::Finished(ranks)) => {
                self.coordinator = None;
                self.steps = ranks;
                None
            }
            None => None,
        };
        let is_woken = self.woken.0.load(Relaxed);
        self.woken.0.store(false, Relaxed);
        work.into_iter().chain(stepping).min().map_or(Next::Done, |time| Next::At(if is_woken { now } else { time }))
    }

    /// Exchanges the files that the workers keep with `kept`, which carries them from one epoch's runner to the next.
    pub fn swap_kept_files(&mut self, kept: &mut Vec<Option<Box<KeptFiles>>>) {
        let mut earlier = std::mem::take(kept).into_iter();
        kept.extend(self.event_loop.kept_files().map(|files| std::mem::replace(files, earlier.next().flatten())));
    }

    /// Whether any rank is still opening its files under `open = at_start`.
    pub fn is_starting(&self) -> bool {
        self.event_loop.is_starting()
    }

    /// Ends a phase barrier.
    pub fn resume(&self, stall: Stall) {
        self.state.resume(stall);
    }

    /// Fails the epoch, as the thread pool does when a host is lost.
    #[cfg(test)]
    pub fn fail(&self, failure: crate::base::diagnostic::Diagnostic) {
        self.state.fail(failure);
    }

    /// The number of steps that the first rank has begun.
    pub fn steps(&self) -> u64 {
        self.rank_steps().first().map_or(0, |first| first.steps)
    }

    fn rank_steps(&self) -> &[RankSteps] {
        self.coordinator.as_ref().map_or(&self.steps, Coordinator::ranks)
    }

    /// The end of the last request's interval under `rate`.
    pub fn paced_until(&self) -> Nanos {
        self.state.paced_until()
    }

    /// Returns each member's report so far.
    pub fn reports(&self) -> Vec<EpochReport> {
        let mut tally = Vec::new();
        self.event_loop.add_counts(&self.state, Nanos::ZERO, &mut tally);
        self.state.reports(tally, self.rank_steps().to_vec())
    }

    pub fn distributions(&self) -> &[Distributions] {
        &self.event_loop.resources.distributions
    }
}
