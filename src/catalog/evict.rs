//! Takes an epoch's files out of the page cache, and checks that they have left.

use std::ops::Range;

use rayon::prelude::*;

use super::Faults;
use crate::diagnostic::Diagnostic;
use crate::plan::Epoch;
use crate::spec::Format;
use crate::storage::{Directory, cache};
use crate::supervise::Cancel;

/// Of data this many times the size of memory, too little can be cached to matter.
const FAR_BEYOND_MEMORY: f64 = 5.0;
const INSPECTED_FILES: usize = 64;

/// From best to worst, so that a phase's outcome is the greatest of its epochs'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Eviction {
    Needless,
    Evicted,
    /// The kernel was asked, but would not show the result.
    Unverified,
    Failed,
    /// The files are in a store, whose own caches no client can empty.
    Remote,
}

/// Only clean pages can be dropped, so pass `sync` unless nothing was written since the last call.
/// `ranks` are this host's, and `memory` is that of all hosts.
pub fn evict(
    directory: &Directory,
    epoch: &Epoch,
    (ranks, memory): (Range<u64>, u64),
    sync: bool,
    cancel: &Cancel,
) -> Result<Eviction, Diagnostic> {
    let (schedule, files) = (&epoch.schedule, &epoch.schedule.files);
    if directory.place.is_remote() {
        return Ok(Eviction::Remote);
    }
    // A run that keeps returning to a small part of a huge dataset can still be served from memory.
    if schedule.covers_dataset()
        && epoch.samples_read * 2 > epoch.samples_listed
        && files.takes_whole_samples()
        && files.payload() >= FAR_BEYOND_MEMORY * memory as f64
    {
        return Ok(Eviction::Needless);
    }
    if sync {
        directory.sync_file_system()?;
    }
    // A file that cannot be opened is left for the run to report, with the rank that needed it.
    let evict = |file: u64| {
        let mut names = files.objects(file).into_iter().map(|object| files.name(file, object));
        names.try_for_each(|name| match cache::evict(directory, &name) {
            Err(error) if error.kind() != std::io::ErrorKind::PermissionDenied => {
                Err(Faults::of(files).io("evict", &directory.path().join(name), &error))
            }
            _ => cancel.check(),
        })
    };
    if epoch.pieces * u128::from(ranks.end - ranks.start) / u128::from(schedule.ranks) < files.count.into() {
        ranks.clone().try_for_each(|rank| {
            let share = epoch.share(rank);
            (0..share.units)
                .into_par_iter()
                .try_for_each(|unit| share.list.pieces(unit).try_for_each(|piece| evict(piece.file)))
        })?;
    } else {
        (0..files.count).into_par_iter().try_for_each(evict)?;
    }

    let firsts = ranks.map(|rank| epoch.share(rank)).flat_map(|share| share.pieces().take(8).collect::<Vec<_>>());
    let mut inspected: Vec<u64> = firsts.take(INSPECTED_FILES).map(|(_, piece)| piece.file).collect();
    inspected.dedup();
    let residency = inspected.iter().try_fold((0, 0), |(cached, seen), file| {
        let object = if files.format == Format::Zarr { files.objects(*file).last().copied().unwrap_or(0) } else { 0 };
        cache::residency(directory, &files.name(*file, object)).map(|pages| (cached + pages.0, seen + pages.1))
    });
    Ok(match residency {
        None => Eviction::Unverified,
        Some((cached, seen)) if cached * 100 > seen => Eviction::Failed,
        Some(_) => Eviction::Evicted,
    })
}
