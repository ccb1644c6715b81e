//! Stops a process whose lease has lapsed, since another may be using the folder by now.

use std::io;
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};
use std::time::SystemTime;

/// The time at which one lease expires. It uses the wall clock, which also runs while the machine is suspended.
#[derive(Debug)]
pub struct Term(Mutex<SystemTime>);

/// The expiry times of all leases that a client holds.
#[derive(Default)]
pub struct Fence(RwLock<Vec<Weak<Term>>>);

impl Term {
    pub fn set(&self, end: SystemTime) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = end;
    }

    pub fn check(&self) -> io::Result<()> {
        if SystemTime::now() < *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            return Ok(());
        }
        Err(io::Error::other(
            "this process has lost its lease, because it was stopped or cut off for a minute; run the command again",
        ))
    }
}

impl Fence {
    /// Adds an expiry time, which the fence checks until the returned `Term` is dropped.
    pub fn add(&self, end: SystemTime) -> Arc<Term> {
        let term = Arc::new(Term(Mutex::new(end)));
        let mut terms = self.0.write().unwrap_or_else(PoisonError::into_inner);
        terms.retain(|term| term.strong_count() > 0);
        terms.push(Arc::downgrade(&term));
        term
    }

    pub(super) fn check(&self) -> io::Result<()> {
        let terms = self.0.read().unwrap_or_else(PoisonError::into_inner);
        terms.iter().filter_map(Weak::upgrade).try_for_each(|term| term.check())
    }
}
