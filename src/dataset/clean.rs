//! Removes what wlrun made of a dataset, and nothing else.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::folder::{Folder, foreign};
use super::lock::{self, Held, LOCK_NAME, Lock};
use super::made::{self, MadeFolders};
use super::marker::{self, Marker};
use super::ownership::{self, Foreign, Owner};
use super::present::Present;
use super::{Located, Tally, copy, dlio, lease, renames, replace};
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::Cancel;
use crate::format::{Files, Manifest};
use crate::lang::spec::Generated;
use crate::storage::{Directory, Location};

/// What cleaning has left in place.
#[derive(Default)]
pub struct Leftovers {
    /// The paths that have the names of wlrun's files, but that wlrun did not write.
    pub foreign: Vec<PathBuf>,
    /// The files of a copy whose source is gone.
    pub orphans: Vec<PathBuf>,
    /// wlrun made these folders. They are not empty yet, perhaps because another dataset lies in them.
    pub folders: Vec<PathBuf>,
}

impl Leftovers {
    pub(super) fn new(mut files: Vec<Foreign>, folders: Vec<PathBuf>) -> Self {
        files.sort_by(|a, b| a.path.cmp(&b.path));
        let mut left = Self { folders, ..Self::default() };
        for file in files {
            if file.is_orphan { left.orphans.push(file.path) } else { left.foreign.push(file.path) }
        }
        left
    }
}

/// Removes the dataset that the marker describes, even if its spec differs from the workload's.
pub fn clean(dataset: &Generated, data: &Path, tally: &Tally, cancel: &Cancel) -> Result<Leftovers, Diagnostic> {
    let location = dataset.location(data)?;
    let marker_folder = dlio::marker_folder(dataset, &location)?;
    if Marker::read(&marker_folder)?.is_none()
        && (!lock::was_taken(&marker_folder)?
            || replace::exists(&marker_folder, marker::LEDGER_NAME)?
            || replace::exists(&marker_folder, copy::NAME)?)
    {
        return Ok(Leftovers::default());
    }
    let directory = Directory::open(&location)?;
    let marker_folder = Directory::open(&marker_folder)?;
    let lock = Held::take(&marker_folder, Lock::Exclusive)?;
    lock.protect(&directory);
    let mut foreign = Vec::new();
    if let Some(mut marker) = Marker::read(&marker_folder.location)? {
        // An interrupted `clean` must not leave a dataset that is called complete.
        let finished = std::mem::take(&mut marker.complete_files);
        marker::unless_disk_full(marker.write(&marker_folder))?;
        if marker.is_renaming {
            renames::remove_renamed_files(&directory, &marker, cancel)?;
        }
        let files = Files::generated(&marker.spec, marker.files);
        let present = Present::list(&directory, &marker.spec, 0..marker.files, cancel)?;
        let owner = Owner::new(&directory, &files, &marker.spec.salts, finished, marker.files);
        // A stray name in another folder must not lead through a link.
        let is_behind =
            |file: &u64| present.obstacles.iter().any(|name| Path::new(&files.stem(*file)).starts_with(name));
        let reachable: Vec<u64> = present.files.iter().copied().filter(|file| !is_behind(file)).collect();
        tally.total.store(reachable.len() as u64, Relaxed);
        foreign = remove_files(&location, &owner, &reachable, tally, cancel)?;
        foreign.extend(present.obstacles.iter().map(|name| Foreign::obstacle(&directory, name)));
        if let Some(manifest) = Manifest::of(marker.spec.format) {
            foreign.extend(ownership::remove_manifest(&directory, manifest.name)?.err());
        }
        for folder in present.subfolders {
            _ = location.join(folder).remove_folder();
        }
    }
    let mut folders = around(&location, &dataset.path);
    folders.extend(dlio::siblings(dataset, &location));
    folders.push(marker_folder.location.clone());
    close(&marker_folder, lock, marker::NAME, folders, foreign)
}

/// Removes the files that earlier runs left in an open dataset, so that a phase has to create them.
pub fn remove_earlier_files(folder: &Folder, cancel: &Cancel) -> Result<(), Diagnostic> {
    folder.mark_incomplete()?;
    if !folder.holds_lock() {
        return Ok(());
    }
    let files = Files::generated(&folder.content, folder.files);
    let owner = folder.marker().owner(&folder.directory, &files);
    let present = folder.present_files(cancel)?;
    let foreign = remove_files(&folder.directory.location, &owner, &present, &Tally::default(), cancel)?;
    if let Some(foreign) = foreign.into_iter().next() {
        return Err(foreign.into());
    }
    // The phase must not pay for writing these removals back.
    if present.is_empty() { Ok(()) } else { folder.directory.sync_file_system() }
}

/// Removes the files and the trees of directories that earlier runs left, so that a phase has to create the trees.
pub fn remove_earlier_trees(folder: &Folder, cancel: &Cancel) -> Result<(), Diagnostic> {
    remove_earlier_files(folder, cancel)?;
    if !folder.holds_lock() {
        return Ok(());
    }
    let directory = &folder.directory;
    let subfolders = Present::list(directory, &folder.content, 0..0, cancel)?.subfolders;
    for name in &subfolders {
        cancel.check()?;
        let subfolder = directory.location.join(name);
        if let Err(error) = directory.remove_folder(name) {
            let stranger = subfolder.find(|_| true).ok().flatten();
            return Err(stranger.map_or(subfolder.fault("remove", &error), |name| foreign(&subfolder.path, &name)));
        }
    }
    if subfolders.is_empty() { Ok(()) } else { directory.sync_file_system() }
}

/// Removes each of `files` that wlrun wrote, and returns the foreign files.
pub(super) fn remove_files(
    location: &Location,
    owner: &Owner,
    files: &[u64],
    tally: &Tally,
    cancel: &Cancel,
) -> Result<Vec<Foreign>, Diagnostic> {
    let kept = Mutex::new(Vec::new());
    let remove = |file: &u64| {
        let _scope = cancel.enter_scope();
        match owner.remove(*file)? {
            Ok(was_there) => _ = tally.files.fetch_add(was_there.into(), Relaxed),
            Err(foreign) => kept.lock().expect("no panic happens under this lock").push(foreign),
        }
        tally.done.fetch_add(1, Relaxed);
        cancel.check()
    };
    location.in_parallel(|| files.par_iter().try_for_each(remove))?;
    Ok(kept.into_inner().expect("no panic happens under this lock"))
}

/// Returns `folder` and each parent folder that the block's `path` names.
pub(super) fn around(folder: &Location, path: &str) -> Vec<Location> {
    folder.ancestors().take(Path::new(path).components().count()).collect()
}

/// Removes the marker and the lock, and then each of `folders` that wlrun made and that is empty.
pub(super) fn close(
    directory: &Directory,
    lock: Held,
    marker: &str,
    folders: Vec<Location>,
    foreign: Vec<Foreign>,
) -> Result<Leftovers, Diagnostic> {
    let mut folders = MadeFolders::read(&directory.location)?.among(folders);
    replace::remove_leftover(directory, replace::DRAFT_NAME)?;
    for name in [marker, made::NAME] {
        replace::remove_leftover(directory, &[name, replace::SPARE_SUFFIX].concat())?;
    }
    for name in [marker, made::NAME, LOCK_NAME] {
        let removed = directory.remove_draft(name).and_then(|()| directory.remove(name));
        removed.map_err(|error| directory.location.join(name).fault("remove", &error))?;
    }
    drop(lock);
    if directory.location.is_remote() {
        _ = directory.location.join(lease::FOLDER).remove_folder();
    }
    made::remove_empty(&mut folders);
    Ok(Leftovers::new(foreign, folders))
}
