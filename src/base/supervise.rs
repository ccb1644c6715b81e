//! Stopping work that may be stuck in the kernel, and surviving work that panics.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::base::diagnostic::{Code, Diagnostic};

/// How often a waiting thread looks for a cancellation and reports progress.
pub const TICK: Duration = Duration::from_millis(50);
/// How long cancelled work may take to stop before it is abandoned.
pub const GRACE: Duration = Duration::from_millis(300);

/// Becomes true when the user asks to stop.
#[derive(Clone, Debug, Default)]
pub struct Cancel(pub Arc<AtomicBool>);

impl Cancel {
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub fn check(&self) -> Result<(), Diagnostic> {
        if self.is_set() { Err(interrupted()) } else { Ok(()) }
    }

    /// Until the guard is dropped, this thread's waits for a store end on a cancellation.
    pub fn enter_scope(&self) -> CancelScope {
        CancelScope(CURRENT_CANCEL.replace(Some(self.clone())))
    }

    pub fn sleep(&self, time: Duration) -> Result<(), Diagnostic> {
        let end = Instant::now() + time;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.check()?;
            thread::sleep(left.min(TICK));
        }
        Ok(())
    }

    /// Runs `work` on a thread of its own, so that a long system call cannot delay a cancellation.
    pub fn supervise<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Diagnostic> + Send + 'static,
        mut tick: impl FnMut(),
    ) -> Result<T, Diagnostic> {
        let (sender, receiver) = mpsc::channel();
        let cancel = self.clone();
        spawn("wlrun-task", move || {
            let _scope = cancel.enter_scope();
            _ = sender.send(work());
        })?;
        loop {
            let was_cancelled = self.is_set();
            match receiver.recv_timeout(if was_cancelled { GRACE } else { TICK }) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Disconnected) => return Err(internal("a task ended without a result")),
                Err(RecvTimeoutError::Timeout) if was_cancelled => return Err(left_behind()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            tick();
        }
    }
}

static CLEANING_UP: Mutex<Vec<&'static str>> = Mutex::new(Vec::new());

/// Runs work that is worth waiting for after Ctrl-C. `what` completes the sentence "wlrun is still ...".
pub fn clean_up<T>(what: &'static str, work: impl FnOnce() -> T) -> T {
    let all = || CLEANING_UP.lock().unwrap_or_else(PoisonError::into_inner);
    all().push(what);
    let outcome = work();
    let mut all = all();
    if let Some(position) = all.iter().rposition(|other| *other == what) {
        all.remove(position);
    }
    outcome
}

/// The clean-up that is worth waiting for after Ctrl-C, if one is running. The words complete "wlrun is still ...".
pub fn cleaning_up() -> Option<&'static str> {
    CLEANING_UP.lock().unwrap_or_else(PoisonError::into_inner).last().copied()
}

/// Restores the thread's previous cancellation token when it is dropped.
pub struct CancelScope(Option<Cancel>);

impl Drop for CancelScope {
    fn drop(&mut self) {
        CURRENT_CANCEL.set(self.0.take());
    }
}

/// Whether this thread's cancellation token is set.
pub fn is_cancelled() -> bool {
    CURRENT_CANCEL.with_borrow(|cancel| cancel.as_ref().is_some_and(Cancel::is_set))
}

pub fn interrupted() -> Diagnostic {
    Diagnostic::new(Code::Interrupted, "interrupted")
}

/// The error for work that did not stop after a cancellation.
pub fn left_behind() -> Diagnostic {
    interrupted()
        .help("wlrun gave up waiting for a call that did not return; the storage is slow, or its mount is hung")
}

pub fn internal(message: &str) -> Diagnostic {
    Diagnostic::new(Code::Io, format!("internal error: {message}")).help("this is a bug in wlrun; please report it")
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Diagnostic> {
    let spawned = thread::Builder::new().name(name.into()).spawn(work);
    spawned.map(drop).map_err(|error| Diagnostic::new(Code::Io, format!("cannot start a thread: {error}")))
}

thread_local! {
    static CURRENT_CANCEL: RefCell<Option<Cancel>> = const { RefCell::new(None) };
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Turns a panic in `work` into its message.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    let outer = IS_CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(outer);
    result.map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        text.unwrap_or("a panic without a message").into()
    })
}

/// Keeps the panics that wlrun turns into errors off the terminal.
pub fn silence_caught_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !IS_CATCHING.get() {
            print(info);
        }
    }));
}
