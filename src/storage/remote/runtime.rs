//! The threads that talk to stores, and how other threads wait for them.

use std::io;
use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinHandle, JoinSet};

use crate::base::supervise::{self, TICK};
use crate::storage::{park, unparker};

static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(crate::base::host::cores()).thread_name("wlrun-net").enable_all().build()
});

/// Starts the runtime. This must succeed before any other function here is called, and it has if a client exists.
pub fn start() -> Result<&'static Runtime, &'static io::Error> {
    RUNTIME.as_ref()
}

pub(super) fn runtime() -> &'static Runtime {
    start().expect("a client has started it")
}

pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    runtime().spawn(work)
}

pub fn spawn_in<T: Send + 'static>(tasks: &mut JoinSet<T>, work: impl Future<Output = T> + Send + 'static) {
    tasks.spawn_on(work, runtime().handle());
}

/// Runs `work` in the calling task, but leaves its sockets, timers and tasks to the shared runtime. A task on a local
/// runtime needs this for any work that may open a connection that other threads will use.
pub async fn with_shared_runtime<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    std::future::poll_fn(|context| {
        let _inside = runtime().enter();
        work.as_mut().poll(context)
    })
    .await
}

/// Blocks on `work`. Unlike `Runtime::block_on`, this can give up, and it also works inside a caller's runtime.
fn drive<T>(work: impl Future<Output = T>, gives_up: impl Fn() -> bool) -> Option<T> {
    let (_inside, waker, mut work) = (runtime().enter(), unparker(), pin!(work));
    let outcome = loop {
        match work.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => break Some(value),
            Poll::Pending if gives_up() => break None,
            Poll::Pending => park(Some(TICK)),
        }
    };
    // A wake-up that was meant for the caller may have been used up here.
    waker.wake();
    outcome
}

/// Blocks until `work` is done, or this thread's cancellation token is set.
pub fn wait_for<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    drive(work, supervise::is_cancelled).unwrap_or_else(|| Err(io::Error::other(crate::base::diagnostic::Cancelled)))
}

/// Blocks on `work` for at most `time`. This is for cleanup, which continues after a cancellation but must not hang.
pub fn finish_within<T>(time: Duration, work: impl Future<Output = T>) -> Option<T> {
    let start = Instant::now();
    drive(work, || start.elapsed() > time)
}
