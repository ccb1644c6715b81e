//! Finds out whether the kernel has a dataset's names cached, and drops them where it may.
//!
//! A job's first open of each file pays for a lookup, which on a network file system is a round trip. A scan, `gen` or
//! an earlier run leaves the names cached, and so would spare the run those lookups.

use std::time::Instant;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::salts;
use crate::base::diagnostic::Diagnostic;
use crate::base::os;
use crate::base::supervise::Cancel;
use crate::base::units::Nanos;
use crate::format::Files;
use crate::storage::Directory;
use crate::storage::cache::{self, Medium};

const SAMPLED_NAMES: u64 = 128;
/// A dataset counts as cold if at most this share of its names is cached.
const MAX_COLD_SHARE: f64 = 0.05;
/// A faster lookup has reached neither a server nor a device.
const MIN_COLD_LOOKUP: Nanos = Nanos(50_000);
const TIMED_LOOKUPS: usize = 5;
/// The whole machine's names are dropped only if the dataset's cached names would save at least this many seconds.
const MIN_SAVED_SECONDS: f64 = 0.1;

/// The reach of a drop of names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Dropped {
    Mount,
    Machine,
}

/// The state of a dataset's names on one host when the run started.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Names {
    /// The share of the names that stayed cached. It is `None` if the kernel will not say.
    pub cached_share: Option<f64>,
    pub dropped: Option<Dropped>,
    /// The time of a lookup that the cache does not answer. It is zero if that is too short to matter, or if the names
    /// were cold anyway.
    pub cold_lookup: Nanos,
    /// The dataset's names, which for a format of chunks are more than its files.
    pub count: f64,
}

impl Names {
    /// Drops the names if they are cached and the kernel allows it. With `evicts`, their files' pages go first, since
    /// afterwards the files cannot be opened without caching the names again.
    pub fn cool(directory: &Directory, files: &Files, evicts: bool, cancel: &Cancel) -> Result<Self, Diagnostic> {
        let (sample, count) = sample(files);
        let cached_share = || {
            let cached: Option<Vec<bool>> = sample.iter().map(|name| cache::is_name_cached(directory, name)).collect();
            Some(cached?.into_iter().filter(|is_cached| *is_cached).count() as f64 / sample.len().max(1) as f64)
        };
        let mut names = Self { cached_share: cached_share(), dropped: None, cold_lookup: Nanos::ZERO, count };
        if names.are_cold() {
            return Ok(names);
        }
        names.cold_lookup = cold_lookup(directory, files);
        let matters = names.saved_seconds(count) >= MIN_SAVED_SECONDS;
        if !rustix::process::geteuid().is_root() || !(matters || cache::can_drop_names_of_mount(directory)) {
            return Ok(names);
        }
        if evicts {
            evict_cached_files(directory, files, cancel)?;
        }
        if cache::drop_names_of_mount(directory).is_ok() {
            names.dropped = Some(Dropped::Mount);
        } else if matters && os::drop_all_names().is_ok() {
            names.dropped = Some(Dropped::Machine);
        }
        if names.dropped.is_some() {
            names.cached_share = cached_share().or(Some(0.0));
        }
        Ok(names)
    }

    pub fn are_cold(&self) -> bool {
        self.cached_share.is_some_and(|share| share <= MAX_COLD_SHARE)
    }

    /// The time that the cached names save `first_opens` opens. Names that cannot be seen are taken to be cached.
    pub fn saved_seconds(&self, first_opens: f64) -> f64 {
        self.cached_share.unwrap_or(1.0) * self.cold_lookup.seconds() * first_opens
    }

    /// Combines two hosts. All hosts wait for the slowest, but any of them may be flattered, so the warmest counts.
    pub fn worst(self, other: Self) -> Self {
        let warmest = if other.saved_seconds(1.0) > self.saved_seconds(1.0) { other } else { self };
        Self { dropped: self.dropped.max(other.dropped), ..warmest }
    }
}

/// Returns names from all over the dataset, and an estimate of how many names it has.
fn sample(files: &Files) -> (Vec<String>, f64) {
    let sampled_files = files.count.min(SAMPLED_NAMES);
    let mut names = Vec::new();
    let mut objects_seen = 0;
    for index in 0..sampled_files {
        let file = (u128::from(index) * u128::from(files.count) / u128::from(sampled_files)) as u64;
        let objects = files.objects(file);
        objects_seen += objects.len();
        let stride = objects.len().div_ceil((SAMPLED_NAMES / sampled_files) as usize).max(1);
        names.extend(objects.into_iter().rev().step_by(stride).map(|object| files.name(file, object)));
    }
    (names, objects_seen as f64 * files.count as f64 / sampled_files.max(1) as f64)
}

/// Takes the time from the scan. If there was no scan, or it found the names cached, this times lookups of names that
/// do not exist, which the kernel must ask the file system about too.
fn cold_lookup(directory: &Directory, files: &Files) -> Nanos {
    let is_slow = |time: &Nanos| *time >= MIN_COLD_LOOKUP;
    let time_missing_names = || {
        // A local file system finds a name missing from the directory's cached blocks alone.
        if cache::medium(directory) == Medium::Counted {
            return None;
        }
        let unique = salts::fresh();
        let mut times: [Nanos; TIMED_LOOKUPS] = std::array::from_fn(|index| {
            let start = Instant::now();
            _ = directory.len_of(&format!("wlrun-missing-{unique:x}-{index}"));
            start.elapsed().into()
        });
        times.sort_unstable();
        Some(times[TIMED_LOOKUPS / 2]).filter(is_slow)
    };
    let of_scan = files.scan.and_then(|scan| scan.cold_lookup).filter(is_slow);
    of_scan.or_else(time_missing_names).unwrap_or_default()
}

/// A file that cannot be evicted here is left to its first open, which also reports what is wrong with it.
fn evict_cached_files(directory: &Directory, files: &Files, cancel: &Cancel) -> Result<(), Diagnostic> {
    (0..files.count).into_par_iter().try_for_each(|file| {
        files.objects(file).into_par_iter().try_for_each(|object| {
            let name = files.name(file, object);
            if cache::is_name_cached(directory, &name) == Some(true) {
                _ = cache::evict(directory, &name);
            }
            cancel.check()
        })
    })
}
