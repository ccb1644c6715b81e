//! Takes an epoch's files out of the page cache, and checks that they have left.

use std::ops::Range;

use rayon::prelude::*;

use super::Faults;
use super::present::Present;
use super::residency::Resident;
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::Cancel;
use crate::lang::spec::Open;
use crate::plan::Epoch;
use crate::storage::{Directory, Observed, cache};

/// If the data is this many times the size of memory, too little of it can be cached to matter.
const FAR_BEYOND_MEMORY: f64 = 5.0;
/// An eviction has failed if more than this share stays cached.
const MAX_LEFT_CACHED: f64 = 0.01;
/// A write of more files than this may never have made most of them, so those that exist are found by a listing.
const MAX_UNLISTED_FILES: u128 = 4096;

/// Tells whether a file may be opened outside the timed part. See [`FirstOpens`](crate::storage::FirstOpens).
pub type MayTouch<'a> = &'a (dyn Fn(&Directory, &str) -> bool + Sync);

/// The outcome of an eviction. The variants go from best to worst, so a phase's outcome is the maximum over its epochs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Eviction {
    /// The result cannot be seen, but the epoch reads far more than memory holds.
    Needless,
    Evicted,
    /// The kernel was asked, but would not show the result, or the file system has a cache of its own.
    Unverified,
    Failed,
    /// The files are in a store, whose own caches no client can empty.
    Remote,
}

impl Eviction {
    /// Includes the files that were left for the workers to evict. `memory` is the total memory of all hosts.
    pub fn including(self, observed: &Observed, epoch: &Epoch, memory: u64) -> Self {
        match self {
            _ if observed.cached_share() > MAX_LEFT_CACHED => Self::Failed,
            Self::Evicted if observed.is_hidden => Self::unseen(epoch, memory),
            _ => self,
        }
    }

    fn unseen(epoch: &Epoch, memory: u64) -> Self {
        if is_far_beyond_memory(epoch, memory) { Self::Needless } else { Self::Unverified }
    }
}

/// Evicts an epoch's files. Only clean pages can be dropped, so pass `sync` unless nothing was written since the last
/// call. `ranks` are this host's ranks, and `memory` is the total memory of all hosts.
pub fn evict(
    directory: &Directory,
    epoch: &Epoch,
    (ranks, memory): (Range<u64>, u64),
    sync: bool,
    may_touch: MayTouch,
    cancel: &Cancel,
) -> Result<Eviction, Diagnostic> {
    let schedule = &epoch.schedule;
    let files = &epoch.schedule.files;
    if directory.location.is_remote() {
        return Ok(Eviction::Remote);
    }
    if sync {
        directory.sync_file_system()?;
    }
    // A file that cannot be opened is left for the run to report, with the rank that needed it.
    let evict = |file: u64| {
        cancel.check()?;
        let indexes = if schedule.opens_as_library() { files.indexes_beside(file) } else { Vec::new() };
        let names = files.objects(file).into_iter().chain(indexes).map(|object| files.name(file, object));
        names.filter(|name| may_touch(directory, name)).try_for_each(|name| match cache::evict(directory, &name) {
            Err(error) if error.kind() != std::io::ErrorKind::PermissionDenied => {
                Err(Faults::of(files).io("evict", &directory.path().join(name), &error))
            }
            _ => cancel.check(),
        })
    };
    let reach = reachable_share(epoch);
    let is_few = epoch.pieces.min(files.count.into()) <= MAX_UNLISTED_FILES;
    if schedule.phase.verb.changes_data()
        && !is_few
        && let Some(content) = files.content()
    {
        Present::list(directory, content, 0..files.count, cancel)?.files.into_par_iter().try_for_each(evict)?;
    } else if schedule.phase.open != Open::AtStart
        && epoch.pieces as f64 * reach * (ranks.end - ranks.start) as f64 / (schedule.ranks as f64) < files.count as f64
    {
        ranks.clone().try_for_each(|rank| {
            let share = epoch.share(rank);
            (0..(share.units as f64 * reach).ceil() as u64)
                .into_par_iter()
                .try_for_each(|unit| share.list.pieces(unit).try_for_each(|piece| evict(piece.file)))
        })?;
    } else {
        (0..files.count).into_par_iter().try_for_each(evict)?;
    }

    let medium = cache::medium(directory);
    Ok(match Resident::sample(directory, epoch, ranks, may_touch) {
        Some(resident) if resident.share_of_first(u64::MAX) > MAX_LEFT_CACHED => Eviction::Failed,
        Some(_) if medium.can_evict() => Eviction::Evicted,
        _ => Eviction::unseen(epoch, memory),
    })
}

/// The largest share of an epoch that its steps can reach within the phase's `duration`, with a wide margin.
fn reachable_share(epoch: &Epoch) -> f64 {
    let phase = &epoch.schedule.phase;
    let share = || {
        let steps = phase.steps.as_ref()?;
        let in_service = epoch.steps_ahead_in_service() as f64;
        let reached = 3.0 * in_service
            + 2.0 * phase.time_limit()?.as_f64() / steps.mean_time()?
            + phase.batches_ahead() as f64
            + 2.0;
        // Each worker may have started on one more unit.
        let units_per_rank = epoch.units as f64 / epoch.schedule.ranks as f64;
        Some(reached / epoch.steps? as f64 + 2.0 * phase.workers as f64 / units_per_rank)
    };
    share().map_or(1.0, |share| share.min(1.0))
}

/// A run that keeps to a small part of a huge dataset, or that a `duration` ends, can still be served from memory.
fn is_far_beyond_memory(epoch: &Epoch, memory: u64) -> bool {
    let schedule = &epoch.schedule;
    schedule.covers_dataset()
        && schedule.phase.duration.is_none()
        && epoch.samples_read * 2 > epoch.samples_listed
        && schedule.files.takes_whole_samples()
        && schedule.files.payload() >= FAR_BEYOND_MEMORY * memory as f64
}
