//! The one loop over a phase's epochs and its nested phases, for real runs and for simulations.
//!
//! The loop is `async` for the sake of simulations, in which phases wait for one another on a virtual clock.
//! On a real host, each step blocks instead, so [`block_on`] has nothing to wait for.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use super::record::Record;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::units::Nanos;
use crate::engine::Stall;
use crate::lang::spec::{BoundPhase, Cadence, Nesting};
use crate::plan::{self, Position};
use crate::result::PhaseStatus;

/// One phase, or the members of a `mix` or an `each`, on a real or a simulated host.
pub trait Runner: Sized {
    /// What a run needs of its host.
    type Host<'a>;
    /// The runner while it works in the background.
    type Background;

    /// The phase, or the first member.
    fn phase(&self) -> &BoundPhase;
    /// What the phase has done, or the first member of a group without steps. It is `None` until the runner has begun.
    fn record(&mut self) -> Option<&mut Record>;
    fn status(&mut self) -> &mut PhaseStatus;

    /// Prepares one more run of the phase. Its `duration` starts anew.
    fn begin(&mut self, host: &mut Self::Host<'_>) -> Result<(), Diagnostic>;

    /// Runs at least one epoch and at most `left`, unless the phase's `duration` has passed. The current run has
    /// already finished `done` epochs. At each barrier that the `nested` phases ask for, the runner calls [`run_due`].
    async fn run_epochs(
        &mut self,
        host: &mut Self::Host<'_>,
        done: u64,
        left: u64,
        nested: &mut [Nested<Self>],
    ) -> Result<Option<Epochs>, Diagnostic>;

    /// Ends what [`begin`](Self::begin) started. A nested phase may begin again later.
    fn end(&mut self) {}

    async fn sleep(&mut self, host: &mut Self::Host<'_>, time: Nanos) -> Result<(), Diagnostic>;

    /// Tells the other hosts of an error, and gives the error that came first on any host.
    fn fail(&self, error: Diagnostic) -> Diagnostic {
        error
    }

    /// Calls [`run`] in the background.
    fn detach(self, host: &mut Self::Host<'_>, times: u64) -> Result<Self::Background, Diagnostic>;

    /// Waits for the run that `detach` started. An error means that the wait was given up.
    async fn join(background: &mut Self::Background, host: &mut Self::Host<'_>) -> Result<Joined<Self>, Diagnostic>;
}

/// The epochs that a runner has just run.
pub struct Epochs {
    pub count: u64,
    /// Whether the phase's `duration` ended the last one.
    pub is_capped: bool,
}

/// A runner that is back from the background.
pub struct Joined<R> {
    pub runner: R,
    pub outcome: Result<(), Diagnostic>,
    pub waited: Nanos,
}

/// A phase inside another. It runs many times, and keeps its runner in between.
pub struct Nested<R: Runner> {
    nesting: Nesting,
    starts: u64,
    /// At any time, at most one of `runner` and `background` is set.
    pub runner: Option<R>,
    pub background: Option<R::Background>,
    /// The training time that the phase has cost its parent.
    pub stall: Nanos,
}

impl<R: Runner> Nested<R> {
    pub fn new(runner: R) -> Self {
        let nesting = runner.phase().nesting.clone().expect("the phase is nested");
        Self { nesting, starts: 0, runner: Some(runner), background: None, stall: Nanos::ZERO }
    }

    /// Takes the runner back from the background, and gives the time that the parent has waited for it.
    pub fn take_back(&mut self, joined: Joined<R>) -> Result<Nanos, Diagnostic> {
        self.runner = Some(joined.runner);
        self.background = None;
        joined.outcome.map(|()| joined.waited)
    }

    async fn wait(&mut self, host: &mut R::Host<'_>) -> Result<Nanos, Diagnostic> {
        let Some(background) = &mut self.background else { return Ok(Nanos::ZERO) };
        let joined = R::join(background, host).await?;
        self.take_back(joined)
    }

    /// Runs the phase `times` more times, and returns the stall that this has cost its parent.
    async fn start(&mut self, host: &mut R::Host<'_>, times: u64) -> Result<Stall, Diagnostic> {
        let mut stall = Stall { waited: self.wait(host).await?, ..Stall::default() };
        if let Some(runner) = self.runner.as_mut().filter(|_| !self.nesting.staging.is_zero()) {
            runner.sleep(host, self.nesting.staging).await?;
            stall.waited += self.nesting.staging;
        }
        self.stall += stall.waited;
        if let Some(runner) = self.runner.take_if(|_| self.nesting.is_background) {
            self.background = Some(runner.detach(host, times)?);
        }
        let Some(runner) = &mut self.runner else { return Ok(stall) };
        let totals = |runner: &mut R| {
            runner
                .record()
                .map_or((Nanos::ZERO, Nanos::ZERO), |record| (record.elapsed, Nanos(record.goodput.busy as u64)))
        };
        let (elapsed_before, busy_before) = totals(runner);
        let outcome = Box::pin(run(runner, host, times, &mut [])).await;
        let (elapsed, busy) = totals(runner);
        stall.foreground = elapsed - elapsed_before;
        stall.compute = busy - busy_before;
        self.stall += stall.foreground;
        outcome.map(|()| stall)
    }
}

/// The steps at which the ranks must stop for nested phases, in an epoch that starts after `steps_before`.
pub fn barriers<R: Runner>(nested: &[Nested<R>], steps_before: u64) -> Vec<Cadence> {
    nested.iter().filter_map(|inner| plan::barriers(&inner.nesting, steps_before)).collect()
}

/// Runs the nested phases that are due when their parent is at `position`, and gives what they have cost it.
pub async fn run_due<R: Runner>(
    nested: &mut [Nested<R>],
    host: &mut R::Host<'_>,
    position: Position,
) -> Result<Stall, Diagnostic> {
    let mut stall = Stall::default();
    for inner in nested {
        let times = plan::times_due(&inner.nesting, position).saturating_sub(inner.starts);
        if times > 0 {
            inner.starts += times;
            stall.add(inner.start(host, times).await?);
        }
    }
    Ok(stall)
}

/// Runs a phase `times` in a row, and then waits for its nested phases in the background.
pub async fn run<R: Runner>(
    runner: &mut R,
    host: &mut R::Host<'_>,
    times: u64,
    nested: &mut [Nested<R>],
) -> Result<(), Diagnostic> {
    let outcome = run_all_epochs(runner, host, times, nested).await;
    runner.end();
    let status = runner.status();
    *status = match &outcome {
        Ok(_) if *status == PhaseStatus::Capped => PhaseStatus::Capped,
        Ok(ended) => *ended,
        Err(error) if error.code == Code::Interrupted => PhaseStatus::Interrupted,
        Err(_) => PhaseStatus::Failed,
    };
    outcome.map_err(|error| runner.fail(error))?;
    for inner in nested {
        let waited = inner.wait(host).await?;
        add_stall(runner, Stall { waited, ..Stall::default() });
    }
    Ok(())
}

async fn run_all_epochs<R: Runner>(
    runner: &mut R,
    host: &mut R::Host<'_>,
    times: u64,
    nested: &mut [Nested<R>],
) -> Result<PhaseStatus, Diagnostic> {
    let epochs_per_run = runner.phase().epochs.unwrap_or(u64::MAX);
    // Without a `duration`, several runs are like one long run, which a simulation can skip through.
    let (runs, epochs) = if runner.phase().duration.is_some() {
        (times, epochs_per_run)
    } else {
        (1, epochs_per_run.saturating_mul(times))
    };
    let mut status = PhaseStatus::Complete;
    for _ in 0..runs {
        runner.begin(host)?;
        let mut done = 0;
        while done < epochs {
            let Some(ran) = runner.run_epochs(host, done % epochs_per_run, epochs - done, nested).await? else {
                status = PhaseStatus::Capped;
                break;
            };
            done += ran.count;
            let record = runner.record().expect("the runner has begun");
            let position = Position { steps: record.steps, epochs: record.epochs_run - u64::from(ran.is_capped) };
            add_stall(runner, run_due(nested, host, position).await?);
            if ran.is_capped {
                status = PhaseStatus::Capped;
                break;
            }
        }
    }
    Ok(status)
}

fn add_stall(runner: &mut impl Runner, stall: Stall) {
    if let Some(record) = runner.record() {
        record.goodput.add_stall(stall);
    }
}

/// Runs a future of a real host to its end. Such a future blocks, and never yields.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("a real host blocks, and never yields"),
    }
}
