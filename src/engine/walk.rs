//! Keeps a rank's workers from listing a folder before its parent, since only the parent's listing reveals the folder.

use std::collections::HashMap;
use std::sync::Mutex;

use super::mailbox::locked;
use super::rank::Address;

#[derive(Default)]
pub struct Walk(Mutex<Progress>);

#[derive(Default)]
struct Progress {
    /// All folders before this index are listed.
    listed_before: u64,
    /// The state of each later folder that is listed or awaited.
    later: HashMap<u64, State>,
}

enum State {
    Listed,
    AwaitedBy(Vec<Address>),
}

impl Walk {
    /// Whether `folder` is listed. If it is not, [`finish`](Self::finish) will name the worker.
    pub fn is_listed(&self, folder: u64, worker: Address) -> bool {
        let progress = &mut *locked(&self.0);
        if folder < progress.listed_before {
            return true;
        }
        match progress.later.entry(folder).or_insert(State::AwaitedBy(Vec::new())) {
            State::Listed => true,
            State::AwaitedBy(workers) => {
                workers.push(worker);
                false
            }
        }
    }

    /// Notes that `folder` is listed, and returns the workers that wait for it.
    pub fn finish(&self, folder: u64) -> Vec<Address> {
        let progress = &mut *locked(&self.0);
        let before = progress.later.insert(folder, State::Listed);
        while let Some(State::Listed) = progress.later.get(&progress.listed_before) {
            progress.later.remove(&progress.listed_before);
            progress.listed_before += 1;
        }
        if let Some(State::AwaitedBy(workers)) = before { workers } else { Vec::new() }
    }
}
