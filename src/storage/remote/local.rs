//! A runtime on an event loop's own thread, which saves each request two hand-overs between threads.
//!
//! It runs only while the event loop waits. So it suits only phases that do nothing but read, and nothing that other
//! threads share may be registered with it.

use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tokio::task::yield_now;

/// After a pause of this length, the runtime first finds out which idle connections the servers have closed.
const MAX_PAUSE: Duration = Duration::from_millis(10);

thread_local! {
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
}

/// Whether the calling task runs on a [`LocalRuntime`].
pub fn is_current() -> bool {
    IS_RUNNING.get()
}

struct Signal(Notify);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.notify_one();
    }
}

pub struct LocalRuntime {
    runtime: Runtime,
    signal: Arc<Signal>,
    /// Spawning a task from outside the runtime would cost a system call, so new tasks wait here for the next run.
    new_tasks: Vec<BoxFuture<'static, ()>>,
    last_run: Instant,
}

impl LocalRuntime {
    pub fn new() -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Self { runtime, signal: Arc::new(Signal(Notify::new())), new_tasks: Vec::new(), last_run: Instant::now() })
    }

    /// Ends the current or the next [`run`](Self::run).
    pub fn waker(&self) -> Waker {
        self.signal.clone().into()
    }

    pub fn spawn(&mut self, task: BoxFuture<'static, ()>) {
        self.new_tasks.push(task);
    }

    /// Runs the tasks until a wake-up or the timeout, which is rounded up to a millisecond.
    pub fn run(&mut self, timeout: Option<Duration>) {
        IS_RUNNING.set(true);
        self.runtime.block_on(async {
            if self.last_run.elapsed() > MAX_PAUSE {
                yield_now().await;
            }
            for task in self.new_tasks.drain(..) {
                tokio::spawn(task);
            }
            let woken = self.signal.0.notified();
            match timeout {
                Some(Duration::ZERO) => yield_now().await,
                Some(time) => _ = tokio::time::timeout(time, woken).await,
                None => woken.await,
            }
        });
        IS_RUNNING.set(false);
        self.last_run = Instant::now();
    }
}
