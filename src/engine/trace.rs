//! A phase's first operations and steps, for `--trace`.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::mailbox::locked;
use crate::result::Event;

#[derive(Debug)]
pub struct Trace {
    room: AtomicUsize,
    events: Mutex<Vec<Event>>,
}

impl Trace {
    pub fn new(room: usize) -> Self {
        Self { room: room.into(), events: Mutex::default() }
    }

    /// Once it is full, this costs one read of a value that no longer changes.
    pub fn add(&self, event: impl FnOnce() -> Event) {
        if self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(1)).is_ok() {
            let event = event();
            locked(&self.events).push(event);
        }
    }

    /// Also says whether it ran out of room.
    pub fn take(&self) -> (Vec<Event>, bool) {
        (std::mem::take(&mut locked(&self.events)), self.room.load(Relaxed) == 0)
    }
}
