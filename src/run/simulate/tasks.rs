//! Schedules concurrent jobs and nested phases on the virtual clock. The task that is due first runs.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use crate::base::clock::{Clock, VirtualClock};
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::{self, TICK};
use crate::base::units::Nanos;

/// The longest simulated time, 100 years. Sums of such times still fit in 64 bits of nanoseconds.
pub const MAX_RUN: Nanos = Nanos(100 * 365 * 86_400 * 1_000_000_000);
const POLLS_PER_LOOK: u32 = 1024;

type Task = Pin<Box<dyn Future<Output = Result<(), Diagnostic>>>>;

#[derive(Default)]
pub struct Tasks {
    pub clock: Arc<VirtualClock>,
    /// The operations that were simulated so far, for the progress display.
    pub operations: Cell<u64>,
    spawned: RefCell<Vec<Task>>,
    /// The wake-up time of the task that has just paused.
    wanted: Cell<Nanos>,
}

pub fn too_long() -> Diagnostic {
    super::too_large(
        "it would run for over 100 years".into(),
        "check the units of the workload's times and of the storage's figures",
    )
}

impl Tasks {
    pub fn spawn(&self, task: impl Future<Output = Result<(), Diagnostic>> + 'static) {
        self.spawned.borrow_mut().push(Box::pin(task));
    }

    /// Returns at `time`, or sooner if another task ends.
    pub async fn pause(&self, time: Nanos) {
        self.wanted.set(time);
        let mut has_paused = false;
        std::future::poll_fn(
            |_| if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending },
        )
        .await;
    }

    pub async fn sleep_until(&self, time: Nanos) {
        while self.clock.now() < time {
            self.pause(time).await;
        }
    }

    /// Lets a future go on until it pauses. Gives its output, or else the time that it waits for.
    pub fn poll<T>(&self, future: Pin<&mut (dyn Future<Output = T> + '_)>) -> Result<T, Nanos> {
        match future.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => Ok(output),
            Poll::Pending => Err(self.wanted.get()),
        }
    }

    /// Runs the tasks until all have ended, or until a task or the periodic callback `look` fails.
    pub fn run(&self, mut look: impl FnMut() -> Result<(), Diagnostic>) -> Result<(), Diagnostic> {
        let mut waiting = Vec::<(Nanos, Task)>::new();
        let mut polls = 0u32;
        let mut looked = Instant::now();
        loop {
            waiting.extend(self.spawned.borrow_mut().drain(..).map(|task| (Nanos::ZERO, task)));
            let Some(first) = (0..waiting.len()).min_by_key(|index| waiting[*index].0) else { return Ok(()) };
            match waiting[first].0 {
                Nanos::MAX => return Err(supervise::internal("the simulation waits for nothing")),
                time if time > MAX_RUN => return Err(too_long()),
                time => self.clock.set(time.max(self.clock.now())),
            }
            match self.poll(waiting[first].1.as_mut()) {
                Err(time) => waiting[first].0 = time,
                Ok(outcome) => {
                    outcome?;
                    drop(waiting.remove(first));
                    waiting.iter_mut().for_each(|(time, _)| *time = Nanos::ZERO);
                }
            }
            polls = polls.wrapping_add(1);
            if polls.is_multiple_of(POLLS_PER_LOOK) && looked.elapsed() >= TICK {
                looked = Instant::now();
                look()?;
            }
        }
    }
}
