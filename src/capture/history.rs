//! What a reusable number, such as a process id or an inode, stood for at each time.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

pub struct History<K, V>(HashMap<K, BTreeMap<u64, V>>);

impl<K, V> Default for History<K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Hash + Eq, V: Copy> History<K, V> {
    pub fn set(&mut self, key: K, since: u64, value: V) {
        self.0.entry(key).or_default().insert(since, value);
    }

    /// The latest value that was set at or before `time`.
    pub fn at(&self, key: K, time: u64) -> Option<V> {
        self.0.get(&key)?.range(..=time).next_back().map(|(_, value)| *value)
    }

    /// The first value that was set at or after `time`.
    pub fn next(&self, key: K, time: u64) -> Option<V> {
        self.0.get(&key)?.range(time..).next().map(|(_, value)| *value)
    }
}
