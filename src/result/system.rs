//! The storage that a run has tested.

use serde::{Deserialize, Serialize};

/// One location of a run, as the first host saw it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct System {
    pub location: String,
    /// The type of the file system, such as `nfs4` or `lustre`, or the scheme of a store's URL.
    pub file_system: Option<String>,
    pub mount_point: Option<String>,
    /// The device, or the server and its export, as `mount` shows it.
    pub source: Option<String>,
    pub mount_options: Option<String>,
    pub read_ahead_bytes: Option<u64>,
    pub capacity_bytes: Option<u64>,
}
