//! Holds back the requests of a process whose lease has expired, since another process may be using the folder by now.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, Weak};
use std::time::{Duration, Instant, SystemTime};

use super::fault::{Cause, Fault};
use super::store::Attempt;

/// How often a request that waits for an expired lease looks at the lease.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The time for which one lease is valid. It uses the wall clock, which also runs while the machine is suspended.
#[derive(Debug)]
pub struct Term(Mutex<State>);

#[derive(Debug)]
struct State {
    /// This is `None` once the lease is lost for good.
    end: Option<SystemTime>,
    /// The latest failure to renew the lease, and when it happened.
    failure: Option<(Instant, Fault)>,
}

/// The terms of all leases that a client holds.
#[derive(Default)]
pub struct Fence(RwLock<Vec<Weak<Term>>>);

impl Term {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Moves the end of the term. A lost lease stays lost.
    pub fn extend(&self, new_end: SystemTime) {
        if let Some(end) = &mut self.state().end {
            *end = new_end;
        }
    }

    pub fn lose(&self) {
        self.state().end = None;
    }

    pub fn is_lost(&self) -> bool {
        self.state().end.is_none()
    }

    /// The time until the lease expires, or `None` if it is expired or lost.
    pub fn time_left(&self) -> Option<Duration> {
        self.state().end?.duration_since(SystemTime::now()).ok()
    }

    /// Records why the lease could not be taken again. The requests that wait for the lease fail for the same reason.
    pub fn note_failure(&self, error: &io::Error) {
        let cause = Fault::inside(error).map_or(Cause::Timeout, |fault| fault.cause);
        let message = format!("the lease has expired, and cannot be taken again: {error}");
        self.state().failure = Some((Instant::now(), Fault::new(cause, message)));
    }

    /// Returns once the lease is valid. For an expired lease, this waits for the next try to take it again.
    pub async fn wait(&self, limit: Duration) -> Attempt<()> {
        let start = Instant::now();
        while self.time_left().is_none() {
            if self.is_lost() {
                let message = "this process has lost its lease, because it was stopped or cut off for a minute, and \
                               another process may have used the data; run the command again";
                return Err(Fault::new(Cause::LeaseLost, message));
            }
            if let Some((_, fault)) = self.state().failure.as_ref().filter(|(time, _)| *time > start) {
                return Err(fault.clone());
            }
            if start.elapsed() > limit {
                return Err(Fault::new(Cause::Timeout, "the lease has expired, and could not be taken again in time"));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }
}

impl Fence {
    /// Adds a term, which the fence checks until the returned `Term` is dropped.
    pub fn add(&self, end: SystemTime) -> Arc<Term> {
        let term = Arc::new(Term(Mutex::new(State { end: Some(end), failure: None })));
        let mut terms = self.0.write().unwrap_or_else(PoisonError::into_inner);
        terms.retain(|term| term.strong_count() > 0);
        terms.push(Arc::downgrade(&term));
        term
    }

    fn first_expired(&self) -> Option<Arc<Term>> {
        let terms = self.0.read().unwrap_or_else(PoisonError::into_inner);
        terms.iter().filter_map(Weak::upgrade).find(|term| term.time_left().is_none())
    }

    /// Returns once all leases are valid.
    pub(super) async fn wait(&self, limit: Duration) -> Attempt<()> {
        while let Some(term) = self.first_expired() {
            term.wait(limit).await?;
        }
        Ok(())
    }
}
