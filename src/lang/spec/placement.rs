//! How a dataset's storage is reached, beyond its folder.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub tier: Option<Tier>,
    /// Whether each host has a storage of its own there.
    pub is_per_host: bool,
}

/// A read-through cache in front of the storage that holds a dataset.
#[derive(Clone, Debug, PartialEq)]
pub struct Tier {
    /// Its location; `None` is that of `--data`.
    pub root: Option<PathBuf>,
    pub is_per_host: bool,
    pub capacity: u64,
    pub block: u64,
}

impl Tier {
    /// Each host has a cache of its own. That of any but the first adds `-` and its number to this name.
    pub fn folder(&self, data: &Path) -> PathBuf {
        self.root.as_deref().unwrap_or(data).join("wlrun-cache")
    }
}
