//! Keeps the result of a scan in the user's cache folder, and reuses that index while it is current.
//!
//! An index is current if the folders and manifests have the times that the scan saw. Otherwise, and always on a store,
//! the folders are walked again, and only a walk that finds other files, sizes or times leads to reading the files.

mod cache;
mod check;

use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::cache::{Cache, CacheFile};
use super::discover::discover;
use super::scan::{Needs, read_files};
use super::walk::Pattern;
use crate::base::diagnostic::Diagnostic;
use crate::base::stamp::{Stamp, Stamps};
use crate::base::supervise::Cancel;
use crate::base::units::Nanos;
use crate::dataset::Tally;
use crate::format::{Entry, Files, ScanFacts};
use crate::lang::spec::{Existing, Format, Phase};
use crate::storage::{Directory, Journal, Location, Sightings};

/// The key of a location's cold lookup time. It is stored apart from the indexes, because only the first of several
/// scans finds the names uncached, and that may be the scan of `inspect`.
const COLD_LOOKUP_KEY: &str = "cold lookup";

/// What a command does with the files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It times requests, so the check of an index must not look up the name of any data file.
    Measuring,
    Planning,
}

/// What an index holds besides its entries, which follow in the same file.
#[derive(Serialize, Deserialize)]
struct Header {
    format: Format,
    is_format_assumed: bool,
    /// What the walk looked at, and what reading the files looked at.
    walked: Sightings,
    read: Sightings,
    walk_digest: Option<u64>,
    /// The data files on a file system, in the order of [`Stamps::files`].
    stamps: Vec<(Box<str>, Stamp)>,
}

/// Returns a dataset's files, from its index if that is current, and otherwise from a scan.
pub fn scan(
    dataset: &Existing,
    root: &Location,
    needs: &Needs,
    purpose: Purpose,
    tally: &Tally,
    cancel: &Cancel,
) -> Result<Files, Diagnostic> {
    let pattern = Pattern::new(&dataset.glob).map_err(|error| error.at(&dataset.span, "this glob"))?;
    let pattern = pattern.for_format(dataset.format);
    let cache = Cache::of(root, &pattern.fixed);
    let file = cache.as_ref().map(|cache| cache.file(&key(dataset, needs)));
    let stored = file.as_ref().and_then(load).zip(Directory::open_existing(root).ok());
    let finish = |header: Header, mut files: Files, is_fresh: bool, timed: Option<Nanos>| {
        files.is_format_assumed = header.is_format_assumed;
        files.scan = Some(ScanFacts { cold_lookup: cold_lookup(cache.as_ref(), timed), is_fresh });
        let index_file = file.as_ref().map(|file| file.path.clone());
        files.stamps = Some(Arc::new(Stamps { files: header.stamps, index_file }));
        Ok(files)
    };
    let stored = match stored {
        Some(((header, files), directory)) if is_current(&header, &files, &directory, purpose, cancel) => {
            return finish(header, files, false, None);
        }
        outdated => outdated,
    };

    let journal = Arc::new(Journal::default());
    let root = &root.recorded_in(&journal);
    let found = discover(root, &pattern, tally, cancel)?;
    let timed = found.cold_lookup;
    let walked = journal.take();
    let walk_digest = cache.as_ref().and_then(|_| check::digest(&found, root));
    let unchanged = stored.filter(|((header, _), directory)| {
        walk_digest.is_some()
            && header.walk_digest == walk_digest
            && check::are_current(&header.read, directory, cancel)
    });
    let (header, files) = match unchanged {
        Some(((header, files), _)) if root.is_remote() => return finish(header, files, false, None),
        Some(((header, files), _)) => (Header { walked, ..header }, files),
        None => {
            let (files, mut stamps) = read_files(dataset, root, found, needs, tally, cancel)?;
            let mut read = journal.take();
            stamps.append(&mut read.objects);
            stamps.par_sort_by(|a, b| a.0.cmp(&b.0));
            let is_format_assumed = files.is_format_assumed;
            (Header { format: files.format, is_format_assumed, walked, read, walk_digest, stamps }, files)
        }
    };
    cancel.check()?;
    // An index holds none of the user's data, so it cannot serve a phase that needs values which the scan has decoded.
    let needs_values = needs.decodes() && files.entries().iter().any(Entry::holds_values);
    if let Some(file) = file.as_ref().filter(|_| !needs_values) {
        file.write(&(&header, files.entries()));
    }
    finish(header, files, true, timed)
}

/// Keeps the time of a cold lookup that a walk of `root` has measured, for later scans that find the names cached.
pub fn remember_cold_lookup(root: &Location, timed: Option<Nanos>) {
    if timed.is_some() {
        cold_lookup(Cache::of(root, "").as_ref(), timed);
    }
}

/// Stores and returns the time that was just measured, or else returns the stored time.
fn cold_lookup(cache: Option<&Cache>, timed: Option<Nanos>) -> Option<Nanos> {
    let Some(file) = cache.map(|cache| cache.file(COLD_LOOKUP_KEY)) else { return timed };
    timed.inspect(|time| file.write(time)).or_else(|| postcard::from_bytes(&file.read()?).ok())
}

/// Names all that decides what a scan finds, apart from the location.
fn key(dataset: &Existing, needs: &Needs) -> String {
    let Existing {
        glob, format, files, samples_per_file, samples_per_chunk, sample_bytes, is_from_dlio, options, ..
    } = dataset;
    let fields = (glob, format, files, samples_per_file, samples_per_chunk, sample_bytes, is_from_dlio, options);
    let taken = |phase: &Phase| {
        let picks = phase.selection.as_ref().map(|selection| (&selection.picks, selection.chooser.key()));
        let chains = phase.transforms.as_ref().map(|transforms| (&transforms.chains, transforms.chooser.key()));
        format!("{:?}", (&phase.name, picks, chains, phase.coalesce_gap))
    };
    let may_be_table = format.is_none_or(|format| format.is_table());
    let measured = needs.phases.iter().filter(|phase| may_be_table && Entry::is_measured_for(phase));
    let depth = (needs.looks_inside, needs.splits_files(), needs.decodes());
    format!("{:?}", (fields, depth, measured.map(taken).collect::<Vec<_>>()))
}

fn load(file: &CacheFile) -> Option<(Header, Files)> {
    let (header, entries): (Header, Vec<Entry>) = postcard::from_bytes(&file.read()?).ok()?;
    let files = Files::existing(header.format, entries);
    Some((header, files))
}

fn is_current(header: &Header, files: &Files, directory: &Directory, purpose: Purpose, cancel: &Cancel) -> bool {
    let has_complete_arrays = files.format.is_folder_of_chunks() && !files.lacks_a_chunk();
    let are_insides_current = if has_complete_arrays { check::complete_arrays_are_current } else { check::are_current };
    check::has_true_folder_times(directory)
        && check::are_current(&header.walked, directory, cancel)
        && are_insides_current(&header.read, directory, cancel)
        && (purpose == Purpose::Measuring || check::sampled_files_are_current(&header.stamps, directory.path()))
        && check::cached_files_are_current(&header.stamps, directory, purpose, cancel)
}
