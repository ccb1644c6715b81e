//! The threads of a phase: one for each event loop and one for the stepper, kept from epoch to epoch.
//!
//! The threads are never joined. A thread that is stuck in the kernel is left behind, so that a failure or Ctrl-C ends
//! the run at once.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::coordinator::Coordinator;
use super::epoch::{EpochState, Halt, Mailboxes, PhaseContext};
use super::event_loop::{EventLoop, Turn};
use super::report::EpochReport;
use super::stall::Stall;
use super::stats::Distributions;
use super::stepper::{RankSteps, Stepped};
use super::thread_layout::ThreadLayout;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::fast_clock::FastClock;
use crate::base::host;
use crate::base::supervise::{self, Cancel, GRACE, TICK, catch_panic};
use crate::base::sync::locked;
use crate::base::units::{Bytes, Nanos};
use crate::plan::Epoch;
use crate::storage::{self, Access};

pub struct ThreadPool {
    /// One context for each member of a `mix` or an `each`. Any other phase has a single context.
    contexts: Vec<Arc<PhaseContext>>,
    mailboxes: Arc<Mailboxes>,
    epoch_senders: Vec<Sender<Arc<EpochState>>>,
    events: Receiver<Event>,
    /// Set when the first epoch starts.
    deadline: Option<Nanos>,
    /// The phase time of all epochs so far.
    elapsed: Nanos,
    current: Weak<EpochState>,
}

/// The body of a thread, which receives each epoch, runs it and sends a report.
type ThreadBody = Box<dyn FnOnce(Receiver<Arc<EpochState>>, Sender<Event>) + Send>;

enum Event {
    Started(Result<(), Diagnostic>),
    Worked,
    AtBarrier(u64),
    Stepped(Vec<RankSteps>),
    Exited(Vec<Distributions>),
}

/// Observes an epoch while it runs. An error from either method fails the epoch.
pub trait Watcher {
    fn tick(&mut self, thread_pool: &ThreadPool) -> Result<(), Diagnostic>;

    /// Runs the nested phases that are due after `steps` steps, and returns what they cost. The ranks wait at a phase
    /// barrier until this returns.
    fn run_nested(&mut self, steps: u64) -> Result<Stall, Diagnostic>;
}

impl ThreadPool {
    pub fn start(members: Vec<(PhaseContext, Access)>, thread_layout: ThreadLayout) -> Result<Self, Diagnostic> {
        let (contexts, accesses): (Vec<_>, Vec<_>) =
            members.into_iter().map(|(context, access)| (Arc::new(context), access)).unzip();
        let context = &contexts[0];
        let mailboxes = Mailboxes::new(thread_layout.event_loops as usize);
        let (report, events) = mpsc::channel();
        let mut epoch_senders = Vec::new();
        let mut spawn = |name: &str, work: ThreadBody| {
            let (sender, states) = mpsc::channel();
            let report = report.clone();
            epoch_senders.push(sender);
            supervise::spawn(name, move || {
                host::minimise_timer_slack();
                work(states, report);
            })
        };
        if context.schedule.phase.steps.is_some() {
            let mailboxes = mailboxes.clone();
            spawn("wlrun-steps", Box::new(move |states, report| step_epochs(&mailboxes, &states, &report)))?;
        }
        for index in 0..thread_layout.event_loops {
            let io_thread = IoThread {
                index,
                thread_layout,
                accesses: accesses.clone(),
                context: context.clone(),
                mailboxes: mailboxes.clone(),
            };
            spawn("wlrun-io", Box::new(move |states, report| io_thread.work(&states, &report)))?;
        }
        drop(report);
        for _ in 0..epoch_senders.len() {
            match events.recv() {
                Ok(Event::Started(Ok(()))) => {}
                Ok(Event::Started(Err(error))) => {
                    // No thread has touched the storage yet, so none is stuck. Waiting for them frees their GPU buffers
                    // before the process closes cuFile.
                    drop(epoch_senders);
                    events.iter().for_each(drop);
                    return Err(error);
                }
                _ => return Err(supervise::internal("a thread did not start")),
            }
        }
        Ok(Self {
            contexts,
            mailboxes,
            epoch_senders,
            events,
            deadline: None,
            elapsed: Nanos::ZERO,
            current: Weak::new(),
        })
    }

    /// What is left of `duration`, once the first epoch has begun.
    pub fn time_left(&self) -> Option<Duration> {
        self.deadline
            .filter(|deadline| *deadline < Nanos::MAX)
            .map(|deadline| Duration::from(deadline.saturating_sub(self.contexts[0].clock.now())))
    }

    /// The samples that this host's ranks have received from a service in the current epoch.
    pub fn received_samples(&self) -> u64 {
        self.current.upgrade().and_then(|state| Some(state.service.as_ref()?.received_samples())).unwrap_or(0)
    }

    /// The payload and the samples moved since the phase began.
    pub fn progress(&self) -> (Bytes, u64) {
        self.contexts[0].hooks.meters.progress()
    }

    /// Restarts `duration` at the next epoch.
    pub fn rewind(&mut self) {
        self.deadline = None;
    }

    pub fn run(&mut self, epochs: &[Arc<Epoch>], cancel: &Cancel, watcher: &mut dyn Watcher) -> Vec<EpochReport> {
        let duration = self.contexts[0].schedule.phase.time_limit();
        let epoch = &epochs[0];
        let deadline = |start: Nanos| {
            let deadline = *self.deadline.get_or_insert(duration.map_or(Nanos::MAX, |duration| start + duration));
            // A partial checkpoint is useless, so a checkpoint that has begun is always finished.
            if epoch.schedule.files.as_checkpoint().is_some() { Nanos::MAX } else { deadline }
        };
        let members: Vec<_> = self.contexts.iter().zip(epochs.iter().map(Arc::as_ref)).collect();
        let state = EpochState::begin(&members, &self.mailboxes, self.elapsed, deadline);
        self.current = Arc::downgrade(&state);
        state.context.hooks.meters.begin_epoch(state.start);
        for sender in &self.epoch_senders {
            _ = sender.send(state.clone());
        }
        let mut steps = Vec::new();
        let mut missing = self.epoch_senders.len();
        let mut next_tick = Instant::now() + TICK;
        let mut give_up = None;
        while missing > 0 && give_up.is_none_or(|time| Instant::now() < time) {
            match self.events.recv_timeout(TICK) {
                Ok(Event::Worked) => missing -= 1,
                Ok(Event::Stepped(ranks)) => (missing, steps) = (missing - 1, ranks),
                Ok(Event::AtBarrier(steps)) if state.halted() != Halt::Aborted => match watcher.run_nested(steps) {
                    Ok(stall) => state.resume(stall),
                    Err(failure) => state.fail(failure),
                },
                _ => {}
            }
            if cancel.is_set() {
                state.fail(supervise::interrupted());
            }
            if state.halted() == Halt::Aborted {
                give_up.get_or_insert(Instant::now() + GRACE);
            } else if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                watcher.tick(self).unwrap_or_else(|failure| state.fail(failure));
            }
        }
        let is_stuck = missing > 0;
        if let Err(interrupted) =
            cancel.sleep(Duration::from(state.paced_until().saturating_sub(state.context.clock.now())))
        {
            state.fail(interrupted);
        }
        state.context.hooks.meters.end_epoch(state.context.clock.now());
        let tally = std::mem::take(&mut *locked(&state.tally));
        let mut reports = state.reports(tally, steps);
        for failure in reports.iter_mut().flat_map(|report| &mut report.failure) {
            if is_stuck && failure.code == Code::Interrupted {
                *failure = supervise::left_behind();
            }
        }
        self.elapsed += reports[0].elapsed;
        reports
    }

    /// Ends the threads, and returns what they recorded over all epochs.
    pub fn shut_down(mut self, has_failed: bool) -> Vec<Distributions> {
        self.epoch_senders.clear();
        let mut totals = vec![Distributions::new(); self.contexts.len()];
        // After a failure a thread may be stuck. Otherwise each thread reports, and then closes its channel.
        while let Ok(event) = self.events.recv_timeout(if has_failed { TICK } else { Duration::MAX }) {
            if let Event::Exited(distributions) = event {
                totals.iter_mut().zip(&distributions).for_each(|(total, part)| total.add(part));
            }
        }
        totals
    }
}

fn until(time: Nanos, state: &EpochState) -> Option<Duration> {
    (time < Nanos::MAX).then(|| Duration::from(time.saturating_sub(state.context.clock.now())))
}

/// Runs one thread's part of an epoch. A panic fails the run rather than leave the others waiting.
fn contained<T: Default>(state: &EpochState, work: impl FnOnce() -> T) -> T {
    catch_panic(work).unwrap_or_else(|message| {
        state.fail(supervise::internal(&message));
        T::default()
    })
}

fn step_epochs(mailboxes: &Mailboxes, states: &Receiver<Arc<EpochState>>, report: &Sender<Event>) {
    mailboxes.stepper.set_waker(storage::unparker());
    _ = report.send(Event::Started(Ok(())));
    for state in states {
        let Some(spec) = &state.context.schedule.phase.steps else { return };
        let ranks = contained(&state, || {
            let mut coordinator = Coordinator::new(state.clone(), spec);
            loop {
                match coordinator.advance(state.context.clock.now()) {
                    Stepped::Until(time) => storage::park(until(time, &state)),
                    Stepped::AtBarrier(steps) => _ = report.send(Event::AtBarrier(steps)),
                    Stepped::Finished(ranks) => return ranks,
                }
            }
        });
        _ = report.send(Event::Stepped(ranks));
    }
}

/// The state of a thread that runs an event loop.
struct IoThread {
    index: u64,
    thread_layout: ThreadLayout,
    accesses: Vec<Access>,
    context: Arc<PhaseContext>,
    mailboxes: Arc<Mailboxes>,
}

impl IoThread {
    fn work(self, states: &Receiver<Arc<EpochState>>, report: &Sender<Event>) {
        let phase = &self.context.schedule.phase;
        let workers = self.thread_layout.workers_of(self.index);
        let rank = (workers.start / phase.workers) as usize;
        let depth = self.thread_layout.depth as usize;
        let accesses = self.accesses.iter().map(|access| access.for_rank(rank, depth)).collect::<Result<Vec<_>, _>>();
        let worker_count = workers.clone().count() * self.accesses.len();
        let backend = match accesses.and_then(|accesses| self.thread_layout.method.start(accesses, worker_count, depth))
        {
            Ok(backend) => backend,
            Err(error) => return drop(report.send(Event::Started(Err(self.broken(&error))))),
        };
        self.mailboxes.event_loops[self.index as usize].set_waker(backend.waker());
        let mut event_loop =
            EventLoop::new(self.index as usize, workers, phase, backend, self.thread_layout.file_slots_of(self.index));
        event_loop.resources.clock = FastClock::with_counter();
        event_loop.resources.meter = self.context.hooks.meters.event_loops[self.index as usize].clone();
        _ = report.send(Event::Started(Ok(())));
        for state in states {
            let start = host::thread_time();
            contained(&state, || self.work_epoch(&mut event_loop, &state));
            event_loop.add_counts(&state, host::thread_time() - start, &mut locked(&state.tally));
            _ = report.send(Event::Worked);
        }
        _ = report.send(Event::Exited(event_loop.resources.distributions));
    }

    fn work_epoch(&self, event_loop: &mut EventLoop, state: &EpochState) {
        event_loop.begin_epoch(state);
        loop {
            let waited = match event_loop.turn(state) {
                Turn::Finished => return,
                Turn::Busy => event_loop.resources.backend.flush(),
                Turn::Until(time) => event_loop.resources.backend.wait(until(time, state)),
            };
            waited.unwrap_or_else(|error| state.fail(self.broken(&error)));
        }
    }

    fn broken(&self, error: &std::io::Error) -> Diagnostic {
        Diagnostic::new(
            Code::EngineUnavailable,
            format!("the `{}` engine failed: {error}", self.thread_layout.method.name()),
        )
    }
}
