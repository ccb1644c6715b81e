//! Removes what wlrun made of a dataset, and nothing else.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::lock::{self, Held, LOCK_NAME, Lock};
use super::marker::{self, Marker};
use super::{Placed, Tally, dlio, lease};
use crate::diagnostic::Diagnostic;
use crate::format::Files;
use crate::spec::Generated;
use crate::storage::Directory;
use crate::supervise::Cancel;

/// Goes by the marker rather than the workload, so it also removes a dataset of another spec.
pub fn clean(dataset: &Generated, data: &Path, tally: &Tally, cancel: &Cancel) -> Result<(), Diagnostic> {
    let place = dataset.place(data)?;
    let office = dlio::office(dataset, &place)?;
    if Marker::read(&office)?.is_none() && (!lock::was_taken(&office)? || office.has(marker::LEDGER_NAME)?) {
        return Ok(());
    }
    let (directory, office) = (Directory::open(&place)?, Directory::open(&office)?);
    let lock = Held::take(&office, Lock::Exclusive)?;
    if let Some(mut marker) = Marker::read(&office.place)? {
        // An interrupted `clean` must not leave a dataset that is called complete.
        marker.complete_files = 0;
        marker::unless_disk_full(marker.write(&office))?;
        let files = Files::generated(&marker.spec, marker.files);
        tally.total.store(marker.files, Relaxed);
        let remove = |file| {
            let removed =
                files.objects(file).into_iter().map(|object| remove_file(&directory, &files.name(file, object)));
            tally.files.fetch_add(removed.sum::<Result<u64, _>>()?.min(1), Relaxed);
            if files.format.is_folder() {
                _ = place.join(files.stem(file)).remove_folder();
            }
            tally.done.fetch_add(1, Relaxed);
            cancel.check()
        };
        place.in_parallel(|| (0..marker.files).into_par_iter().try_for_each(remove))?;
        for folder in marker.spec.subfolders(marker.files) {
            _ = place.join(folder).remove_folder();
        }
    }
    dlio::remove_siblings(dataset, &place);
    let depth = Path::new(&dataset.path).components().count() + usize::from(office.path() != place.path);
    remove_folder(&office, lock, marker::NAME, depth)
}

/// Gives 1 if the file was there.
pub(super) fn remove_file(directory: &Directory, name: &str) -> Result<u64, Diagnostic> {
    directory.remove(name).map(u64::from).map_err(|error| directory.place.join(name).fault("remove", &error))
}

/// Removes the marker and the lock, and then up to `depth` folders from there upwards.
pub(super) fn remove_folder(directory: &Directory, lock: Held, marker: &str, depth: usize) -> Result<(), Diagnostic> {
    for name in [marker::DRAFT_NAME, marker, LOCK_NAME] {
        remove_file(directory, name)?;
    }
    drop(lock);
    _ = directory.place.join(lease::FOLDER).remove_folder();
    // Removing a folder fails unless it is empty, which is the test that is wanted.
    _ = directory.place.ancestors().take(depth).try_for_each(|folder| folder.remove_folder());
    Ok(())
}
