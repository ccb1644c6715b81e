//! Removes what wlrun made of a dataset, and nothing else.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;
use rustix::fs::AtFlags;

use super::folder::{self, LOCK_NAME, Lock};
use super::marker::{self, Marker};
use super::{Tally, dlio};
use crate::diagnostic::Diagnostic;
use crate::format::Files;
use crate::spec::Generated;
use crate::storage::Directory;
use crate::supervise::Cancel;

/// Goes by the marker rather than the workload, so it also removes a dataset of another spec.
pub fn clean(dataset: &Generated, data: &Path, tally: &Tally, cancel: &Cancel) -> Result<(), Diagnostic> {
    let path = dataset.folder(data);
    let office = dlio::office(dataset, &path);
    if Marker::read(&office)?.is_none()
        && (!office.join(LOCK_NAME).exists() || office.join(marker::LEDGER_NAME).exists())
    {
        return Ok(());
    }
    let open = |path: &Path| Directory::open(path).map_err(|error| Diagnostic::io("open", path, &error));
    let (directory, office) = (open(&path)?, open(&office)?);
    let _lock = folder::lock(&office, Lock::Exclusive)?;
    if let Some(mut marker) = Marker::read(&office.path)? {
        // An interrupted `clean` must not leave a dataset that is called complete.
        marker.complete_files = 0;
        marker::unless_disk_full(marker.write(&office))?;
        let files = Files::generated(&marker.spec, marker.files);
        tally.total.store(marker.files, Relaxed);
        (0..marker.files).into_par_iter().try_for_each(|file| {
            let removed =
                files.objects(file).into_iter().map(|object| remove_file(&directory, &files.name(file, object)));
            tally.files.fetch_add(removed.sum::<Result<u64, _>>()?.min(1), Relaxed);
            if files.format.is_folder() {
                _ = fs::remove_dir(path.join(files.stem(file)));
            }
            tally.done.fetch_add(1, Relaxed);
            cancel.check()
        })?;
        for folder in marker.spec.subfolders(marker.files) {
            _ = fs::remove_dir(path.join(folder));
        }
    }
    dlio::remove_siblings(dataset, &path);
    let depth = Path::new(&dataset.path).components().count() + usize::from(office.path != path);
    remove_folder(&office, marker::NAME, depth)
}

/// Gives 1 if the file was there.
pub(super) fn remove_file(directory: &Directory, name: &str) -> Result<u64, Diagnostic> {
    match rustix::fs::unlinkat(directory, name, AtFlags::empty()).map_err(io::Error::from) {
        Ok(()) => Ok(1),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
        Err(error) => Err(Diagnostic::io("remove", &directory.path.join(name), &error)),
    }
}

/// Removes the marker and the lock, and then up to `depth` folders from there upwards.
pub(super) fn remove_folder(directory: &Directory, marker: &str, depth: usize) -> Result<(), Diagnostic> {
    for name in [marker::DRAFT_NAME, marker, LOCK_NAME] {
        remove_file(directory, name)?;
    }
    // Removing a folder fails unless it is empty, which is the test that is wanted.
    _ = directory.path.ancestors().take(depth).try_for_each(fs::remove_dir);
    Ok(())
}
