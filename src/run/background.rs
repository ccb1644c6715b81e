//! Runs a nested phase of a real host on a thread of its own.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::session::Session;
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::{self, Cancel, TICK};

/// Work on another thread that gives a `T`.
pub struct Background<T> {
    receiver: Receiver<T>,
    /// The work has a separate cancellation flag, because it must also stop when its parent phase fails.
    cancel: Cancel,
}

impl<T: Send + 'static> Background<T> {
    /// `work` gets a session like `session`, which shows no progress.
    pub fn spawn(session: &Session, work: impl FnOnce(&mut Session) -> T + Send + 'static) -> Result<Self, Diagnostic> {
        let (sender, receiver) = mpsc::channel();
        let cancel = Cancel::default();
        let data = session.data.to_owned();
        let comm = session.comm.clone();
        let thread_cancel = cancel.clone();
        supervise::spawn("wlrun-nested", move || {
            _ = sender.send(work(&mut Session {
                data: &data,
                comm: &comm,
                cancel: &thread_cancel,
                progress: &mut |_| {},
            }));
        })?;
        Ok(Self { receiver, cancel })
    }

    /// Gives the output if the work ends within `timeout`.
    pub fn poll(&self, timeout: Duration) -> Result<Option<T>, Diagnostic> {
        match self.receiver.recv_timeout(timeout) {
            Ok(output) => Ok(Some(output)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(supervise::internal("a phase ended without a result")),
        }
    }

    /// Gives the output and how long it was waited for, unless `cancel` is set first.
    pub fn wait(&self, cancel: &Cancel) -> Result<(T, Duration), Diagnostic> {
        if let Some(output) = self.poll(Duration::ZERO)? {
            return Ok((output, Duration::ZERO));
        }
        let start = Instant::now();
        loop {
            cancel.check()?;
            if let Some(output) = self.poll(TICK)? {
                return Ok((output, start.elapsed()));
            }
        }
    }

    /// Stops the work, and gives its output.
    pub fn stop(self) -> Option<T> {
        self.cancel.0.store(true, Relaxed);
        self.wait(&Cancel::default()).ok().map(|(output, _)| output)
    }
}
