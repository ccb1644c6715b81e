//! Finds the read-ahead of the storage that each mapped dataset lies on.

use std::path::Path;

use crate::base::os;
use crate::lang::spec::{BoundWorkload, ReadAhead, ReadAheadSource};

/// Sets the read-ahead of each phase whose storage declares none: to `declared`, which comes from `--storage`, or else
/// to the read-ahead of the dataset's device. A dataset that is not there yet will lie on the device of its location.
pub(super) fn find_read_ahead(spec: &mut BoundWorkload, data: &Path, declared: Option<u64>) {
    for phase in spec.phase_trees.iter_mut().flat_map(|tree| tree.iter_mut()) {
        let is_unknown = phase.reads_mapped_dataset() && phase.read_ahead.source == ReadAheadSource::Default;
        let Some(dataset) = phase.dataset().filter(|_| is_unknown).map(|index| &spec.datasets[index]) else { continue };
        let of_device = || {
            os::read_ahead_bytes(&dataset.folder(data)).or_else(|| os::read_ahead_bytes(dataset.root().unwrap_or(data)))
        };
        if let Some(bytes) = declared {
            phase.read_ahead = ReadAhead { bytes, source: ReadAheadSource::Declared };
        } else if let Some(bytes) = of_device() {
            phase.read_ahead = ReadAhead { bytes, source: ReadAheadSource::Device };
        }
    }
    spec.jobs.iter_mut().for_each(|job| find_read_ahead(job, data, declared));
}
