//! How a dataset's storage is reached, apart from its location.

use std::path::{Path, PathBuf};

use crate::base::units::Bytes;

#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub tier: Option<Tier>,
    /// Whether the storage is node-local, so that each host sees different files.
    pub is_per_host: bool,
}

/// A read-through cache in front of the storage that holds a dataset.
#[derive(Clone, Debug, PartialEq)]
pub struct Tier {
    /// The cache's location; `None` is the `--data` location.
    pub root: Option<PathBuf>,
    pub is_per_host: bool,
    pub capacity: Bytes,
    pub block: Bytes,
}

impl Tier {
    /// The cache's directory. Each host has its own cache: hosts after the first add `-` and their number to this name.
    pub fn folder(&self, data: &Path) -> PathBuf {
        self.root.as_deref().unwrap_or(data).join("wlrun-cache")
    }
}
