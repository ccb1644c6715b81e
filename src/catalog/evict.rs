//! Takes an epoch's files out of the page cache, and checks that they have left.

use rayon::prelude::*;

use super::fault;
use super::folder::Folder;
use crate::diagnostic::Diagnostic;
use crate::host;
use crate::plan::Epoch;
use crate::storage::cache;
use crate::supervise::Cancel;

/// Of data this many times the size of memory, too little can be cached to matter.
const FAR_BEYOND_MEMORY: f64 = 5.0;
const INSPECTED_FILES: usize = 64;

/// From best to worst, so that a phase's outcome is the greatest of its epochs'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Eviction {
    Needless,
    Evicted,
    /// The kernel was asked, but would not show the result.
    Unverified,
    Failed,
}

/// Only clean pages can be dropped, so pass `sync` unless nothing was written since the last call.
pub fn evict(folder: &Folder, epoch: &Epoch, sync: bool, cancel: &Cancel) -> Result<Eviction, Diagnostic> {
    let (schedule, directory) = (&epoch.schedule, &folder.directory);
    let dataset_bytes =
        folder.content.sample.mean_bytes() * folder.content.samples_per_file as f64 * folder.files as f64;
    // A run that keeps returning to a small part of a huge dataset can still be served from memory.
    if schedule.covers_dataset()
        && epoch.samples_read * 2 > epoch.samples_listed
        && dataset_bytes >= FAR_BEYOND_MEMORY * host::memory_bytes() as f64
    {
        return Ok(Eviction::Needless);
    }
    if sync {
        directory.sync_file_system().map_err(|error| Diagnostic::io("sync", &directory.path, &error))?;
    }
    // A file that cannot be opened is left for the run to report, with the rank that needed it.
    let evict = |file: u64| {
        let name = folder.content.file_name(file);
        match cache::evict(directory, &name) {
            Err(error) if error.kind() != std::io::ErrorKind::PermissionDenied => {
                Err(fault("evict", &folder.file_path(file), &error))
            }
            _ => cancel.check(),
        }
    };
    if epoch.pieces < folder.files.into() {
        (0..schedule.ranks).try_for_each(|rank| {
            let share = epoch.share(rank);
            (0..share.units)
                .into_par_iter()
                .try_for_each(|unit| share.list.pieces(unit).try_for_each(|piece| evict(piece.file)))
        })?;
    } else {
        (0..folder.files).into_par_iter().try_for_each(evict)?;
    }

    let firsts =
        (0..schedule.ranks).map(|rank| epoch.share(rank)).flat_map(|share| share.pieces().take(8).collect::<Vec<_>>());
    let mut files: Vec<u64> = firsts.take(INSPECTED_FILES).map(|(_, piece)| piece.file).collect();
    files.dedup();
    let residency = files.iter().try_fold((0, 0), |(cached, seen), file| {
        cache::residency(directory, &folder.content.file_name(*file)).map(|pages| (cached + pages.0, seen + pages.1))
    });
    Ok(match residency {
        None => Eviction::Unverified,
        Some((cached, seen)) if cached * 100 > seen => Eviction::Failed,
        Some(_) => Eviction::Evicted,
    })
}
