//! The two sizes that decide what a read through a mapping fetches: the storage's read-ahead, and a host's memory.

use serde::{Deserialize, Serialize};

use super::{BoundPhase, Io, Kind, Node, Target, Verb, Workload};
use crate::lang::expr::Value;

/// The `read_ahead_kb` that Linux gives a device unless its driver or a rule of udev sets another.
const DEFAULT_READ_AHEAD_BYTES: u64 = 128 << 10;

#[derive(Clone, Copy, Debug)]
pub struct ReadAhead {
    pub bytes: u64,
    pub source: ReadAheadSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ReadAheadSource {
    /// The field `read_ahead` of a `storage` block.
    Declared,
    /// The `read_ahead_kb` of the device that holds the data.
    Device,
    Default,
}

impl Node {
    /// The value of a field that is a size, if the field is set.
    pub fn size(&self, field: &str) -> Option<u64> {
        let Some(Value::Number(number)) = &self.setting(field).value else { return None };
        number.floor_u64()
    }
}

impl<P> Workload<P> {
    /// The read-ahead of a target's storage, as far as the source tells.
    pub(super) fn read_ahead_of(&self, target: Target) -> ReadAhead {
        let storage = self.target_node(target).children_of(Kind::Storage).next();
        match storage.and_then(|storage| storage.size("read_ahead")) {
            Some(bytes) => ReadAhead { bytes, source: ReadAheadSource::Declared },
            None => ReadAhead { bytes: DEFAULT_READ_AHEAD_BYTES, source: ReadAheadSource::Default },
        }
    }

    /// The workload's `cluster.memory`.
    pub fn host_memory(&self) -> Option<u64> {
        self.settings.children_of(Kind::Cluster).next()?.size("memory")
    }
}

impl BoundPhase {
    /// Whether the phase reads a dataset's bytes through mappings.
    pub fn reads_mapped_dataset(&self) -> bool {
        self.io == Io::Mmap && self.verb == Verb::Read && self.dataset().is_some() && !self.moves_no_bytes
    }
}
