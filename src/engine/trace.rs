//! A phase's first operations and steps, for `--trace`.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::base::sync::locked;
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

    /// Records an event if there is room. Once the trace is full, a call costs only one atomic load.
    pub fn add(&self, event: impl FnOnce() -> Event) {
        if self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(1)).is_ok() {
            let event = event();
            locked(&self.events).push(event);
        }
    }

    /// Takes the events, and also returns whether the trace ran out of room.
    pub fn take(&self) -> (Vec<Event>, bool) {
        (std::mem::take(&mut locked(&self.events)), self.room.load(Relaxed) == 0)
    }
}
