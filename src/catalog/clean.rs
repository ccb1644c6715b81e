//! Removes what wlrun made of a dataset, and nothing else.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;
use rustix::fs::AtFlags;

use super::Tally;
use super::folder::{self, LOCK_NAME, Lock};
use super::marker::{self, Marker};
use crate::diagnostic::{Code, Diagnostic};
use crate::format::Files;
use crate::spec::Generated;
use crate::storage::Directory;
use crate::supervise::Cancel;

/// Goes by the marker rather than the workload, so it also removes a dataset of another spec.
pub fn clean(dataset: &Generated, data: &Path, tally: &Tally, cancel: &Cancel) -> Result<(), Diagnostic> {
    let path = dataset.folder(data);
    if Marker::read(&path)?.is_none() && !path.join(LOCK_NAME).exists() {
        return Ok(());
    }
    let directory = Directory::open(&path).map_err(|error| Diagnostic::io("open", &path, &error))?;
    let _lock = folder::lock(&directory, Lock::Exclusive)?;
    let remove = |name: &str| match rustix::fs::unlinkat(&directory, name, AtFlags::empty()).map_err(io::Error::from) {
        Ok(()) => Ok(1),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
        Err(error) => Err(Diagnostic::io("remove", &path.join(name), &error)),
    };
    if let Some(mut marker) = Marker::read(&path)? {
        // An interrupted `clean` must not leave a dataset that is called complete.
        marker.complete_files = 0;
        match marker.write(&directory) {
            // A full disk is when `clean` is needed most; a reader still fails on the missing files.
            Err(error) if error.code == Code::DiskFull => {}
            written => written?,
        }
        let files = Files::generated(&marker.spec, marker.files);
        tally.total.store(marker.files, Relaxed);
        (0..marker.files).into_par_iter().try_for_each(|file| {
            let removed = files.objects(file).into_iter().map(|object| remove(&files.name(file, object)));
            tally.files.fetch_add(removed.sum::<Result<u64, _>>()?.min(1), Relaxed);
            if files.format.is_folder() {
                _ = fs::remove_dir(path.join(files.stem(file)));
            }
            tally.done.fetch_add(1, Relaxed);
            cancel.check()
        })?;
        for folder in 0..marker.spec.folders.min(marker.files) {
            _ = fs::remove_dir(path.join(marker.spec.folder_name(folder)));
        }
    }
    for name in [marker::DRAFT_NAME, marker::NAME, LOCK_NAME] {
        remove(name)?;
    }
    // Removing a folder fails unless it is empty, which is the test that is wanted.
    let own_folders = path.ancestors().take(Path::new(&dataset.path).components().count());
    _ = own_folders.take_while(|folder| fs::remove_dir(folder).is_ok()).count();
    Ok(())
}
