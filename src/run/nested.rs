//! Runs the phases inside another when they are due, in the foreground or on a thread of their own.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::phase::{Guests, PhaseRun, named};
use super::session::Session;
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::{self, Cancel, TICK};
use crate::engine::Stall;
use crate::lang::spec::{Cadence, Nesting};
use crate::result::{PhaseResult, Warning};

pub struct Nested {
    name: String,
    nesting: Nesting,
    /// The count of steps or epochs at which it next runs.
    due: u64,
    /// `None` while it is in the background.
    run: Option<PhaseRun>,
    away: Option<Receiver<(PhaseRun, Result<(), Diagnostic>)>>,
    /// Its own, since it must also stop when its parent fails.
    cancel: Cancel,
    /// The training time that it has cost.
    stall: Duration,
}

impl Nested {
    pub fn new(nesting: &Nesting, run: PhaseRun) -> Self {
        let (nesting, due) = (nesting.clone(), nesting.cadence.first);
        Self {
            name: run.name().into(),
            nesting,
            due,
            run: Some(run),
            away: None,
            cancel: Cancel::default(),
            stall: Duration::ZERO,
        }
    }

    /// Takes it back from the background, if it ends within `patience`.
    fn collect(&mut self, patience: Duration) -> Result<(), Diagnostic> {
        let ended = match self.away.as_ref().map(|away| away.recv_timeout(patience)) {
            None | Some(Err(RecvTimeoutError::Timeout)) => return Ok(()),
            Some(Err(RecvTimeoutError::Disconnected)) => Err(supervise::internal("a phase ended without a result")),
            Some(Ok((run, ended))) => {
                self.run = Some(run);
                ended
            }
        };
        self.away = None;
        ended
    }

    /// Waits until it is back from the background, and gives the nanoseconds that this took.
    pub fn wait(&mut self, cancel: &Cancel) -> Result<u64, Diagnostic> {
        self.collect(Duration::ZERO)?;
        let since = self.away.is_some().then(Instant::now);
        while self.away.is_some() {
            cancel.check()?;
            self.collect(TICK)?;
        }
        Ok(since.map_or(0, |since| since.elapsed().as_nanos() as u64))
    }

    /// Runs it once more, and gives what that has cost its parent.
    fn start(&mut self, session: &mut Session) -> Result<Stall, Diagnostic> {
        let mut stall = Stall { waited: self.wait(session.cancel)?, ..Stall::default() };
        self.stall += Duration::from_nanos(stall.waited);
        let Some(mut run) = self.run.take() else { return Ok(stall) };
        if !self.nesting.is_background {
            let (elapsed_before, busy_before) = run.times();
            let ended = run.run(session, &mut Vec::new());
            let (elapsed, busy) = run.times();
            stall.foreground = elapsed - elapsed_before;
            stall.compute = busy - busy_before;
            self.stall += Duration::from_nanos(stall.foreground);
            self.run = Some(run);
            return ended.map(|()| stall);
        }
        let ((back, away), data, cancel) = (mpsc::channel(), session.data.to_owned(), self.cancel.clone());
        let comm = session.comm.clone();
        supervise::spawn("wlrun-nested", move || {
            let ended = run.run(
                &mut Session { data: &data, comm: &comm, cancel: &cancel, progress: &mut |_| {} },
                &mut Vec::new(),
            );
            _ = back.send((run, ended));
        })?;
        self.away = Some(away);
        Ok(stall)
    }

    /// Stops it if it still runs, and fills its own of `results`. Gives the seconds that it has cost its parent.
    pub fn finish(mut self, is_cut: bool, results: &mut [PhaseResult], warnings: &mut Vec<Warning>) -> f64 {
        self.cancel.0.store(true, Relaxed);
        _ = self.wait(&Cancel::default());
        self.run.iter_mut().filter(|_| is_cut).for_each(PhaseRun::cut_short);
        self.run.into_iter().for_each(|run| run.finish(results, warnings));
        *named(results, &self.name).stall_seconds.insert(self.stall.as_secs_f64())
    }
}

impl Guests for Vec<Nested> {
    fn meetings(&self, steps: u64) -> Vec<Cadence> {
        let by_steps = self.iter().filter(|nested| nested.nesting.counts_steps);
        by_steps.map(|nested| Cadence { first: nested.due - steps, ..nested.nesting.cadence }).collect()
    }

    fn run_due(&mut self, steps: u64, epochs: u64, session: &mut Session) -> Result<Stall, Diagnostic> {
        let mut stall = Stall::default();
        for nested in self {
            let count = if nested.nesting.counts_steps { steps } else { epochs };
            if count >= nested.due {
                nested.due = nested.nesting.cadence.next_after(count);
                stall.add(nested.start(session)?);
            }
        }
        Ok(stall)
    }

    fn check(&mut self) -> Result<(), Diagnostic> {
        self.iter_mut().try_for_each(|nested| nested.collect(Duration::ZERO))
    }
}
