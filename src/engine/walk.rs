//! Keeps a rank's workers waiting until a unit is done.
//!
//! A `list` waits for a folder's parent, since only the parent's listing reveals the folder. In a `mix`, a `delete` waits
//! until another member has created its file.

use std::collections::HashMap;
use std::sync::Mutex;

use super::rank::Address;
use crate::base::sync::locked;

#[derive(Default)]
pub struct Walk(Mutex<Progress>);

#[derive(Default)]
struct Progress {
    /// All units before this index are done.
    done_before: u64,
    /// The state of each later unit that is done or awaited.
    later: HashMap<u64, State>,
}

enum State {
    Done,
    AwaitedBy(Vec<Address>),
}

impl Walk {
    /// Whether `unit` is done. If it is not, [`finish`](Self::finish) will name the worker.
    pub fn is_done(&self, unit: u64, worker: Address) -> bool {
        let progress = &mut *locked(&self.0);
        if unit < progress.done_before {
            return true;
        }
        match progress.later.entry(unit).or_insert(State::AwaitedBy(Vec::new())) {
            State::Done => true,
            State::AwaitedBy(workers) => {
                workers.push(worker);
                false
            }
        }
    }

    /// Notes that `unit` is done, and returns the workers that wait for it.
    pub fn finish(&self, unit: u64) -> Vec<Address> {
        let progress = &mut *locked(&self.0);
        let before = progress.later.insert(unit, State::Done);
        while let Some(State::Done) = progress.later.get(&progress.done_before) {
            progress.later.remove(&progress.done_before);
            progress.done_before += 1;
        }
        if let Some(State::AwaitedBy(workers)) = before { workers } else { Vec::new() }
    }
}
