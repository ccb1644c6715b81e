//! The files that workers keep open under `open = once`, while they work on other files.

use std::collections::BTreeMap;

/// The indexes of a file and of one of its objects.
pub type ObjectId = (u64, u64);

/// A change of a worker's current file that makes no system call.
#[derive(Clone, Copy, Debug)]
pub enum Switch {
    /// Keeps the current file open under this identity, and leaves the worker without a current file.
    Keep(ObjectId),
    /// Makes a kept file current again.
    Resume(ObjectId),
}

pub struct KeptFiles<T>(BTreeMap<(u32, ObjectId), T>);

impl<T> Default for KeptFiles<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> KeptFiles<T> {
    /// Returns whether there was such a file.
    pub fn switch(&mut self, worker: u32, current: &mut Option<T>, switch: Switch) -> bool {
        match switch {
            Switch::Keep(object) => current.take().map(|file| self.0.insert((worker, object), file)).is_some(),
            Switch::Resume(object) => {
                *current = self.0.remove(&(worker, object));
                current.is_some()
            }
        }
    }

    pub fn first(&self, worker: u32) -> Option<ObjectId> {
        let of_worker = (worker, (0, 0))..=(worker, (u64::MAX, u64::MAX));
        self.0.range(of_worker).next().map(|((_, object), _)| *object)
    }
}
