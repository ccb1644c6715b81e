//! Chooses the salts that keep storage from deduplicating what wlrun writes. See [`crate::lang::spec::Content::salts`].

use std::hash::{BuildHasher, RandomState};

use crate::base::random::Key;
use crate::lang::spec::Generated;

/// Each write that leaves older bytes in place adds a salt, and `decode = verify` must try them all.
const MAX_SALTS: usize = 16;

/// A salt is never 0, and fits into a JSON number that any program reads exactly.
fn from_bits(bits: u64) -> u64 {
    bits >> 11 | 1
}

/// The salt that a new dataset is generated with. It is the same each time, and differs between datasets.
pub(super) fn initial(dataset: &Generated) -> u64 {
    from_bits(Key::new(0, &dataset.path).child(0).named(&dataset.name).bits(0))
}

/// A salt that no earlier write has had.
pub fn fresh() -> u64 {
    from_bits(RandomState::new().hash_one(0))
}

/// The salt for the next write to a dataset whose bytes use the salts `stored`. It is `fresh` unless the list is full.
/// A full list reuses its least recently used salt, except the first salt, which most of the bytes may still have.
pub fn next(stored: &[u64], fresh: u64) -> u64 {
    if stored.len() < MAX_SALTS { fresh } else { stored[1] }
}

/// The salts of a dataset that held bytes of `stored`, while bytes of `written` are added. The newest comes last.
pub fn union(stored: &[u64], written: &[u64]) -> Vec<u64> {
    stored.iter().filter(|salt| !written.contains(salt)).chain(written).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_list_keeps_every_salt_and_never_writes_one_twice_running() {
        let mut stored = vec![0];
        for fresh in 1..100 {
            let salt = next(&stored, fresh);
            assert!(salt != stored[0] && Some(&salt) != stored.last());
            stored = union(&stored, &[salt]);
        }
        stored.sort_unstable();
        assert_eq!(stored, (0..16).collect::<Vec<u64>>());
    }
}
