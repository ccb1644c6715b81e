//! A cache's folder. It holds nothing that outlives a run, and so needs no marker.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use super::Tally;
use super::clean::{Leftovers, close};
use super::folder;
use super::lock::{Held, LOCK_NAME, Lock, lock_file};
use super::made::MadeFolders;
use crate::diagnostic::Diagnostic;
use crate::spec;
use crate::storage::tier::{FILE_NAME, Tier};
use crate::storage::{Directory, Place};

fn lock(path: &Path) -> Result<(Directory, std::fs::File), Diagnostic> {
    let directory = Directory::open(&Place::local(path))?;
    lock_file(&directory, Lock::Exclusive).map(|lock| (directory, lock))
}

pub fn open_tier(spec: &spec::Tier, data: &Path, host: usize) -> Result<Tier, Diagnostic> {
    let mut path = spec.folder(data);
    if host > 0 {
        path.as_mut_os_string().push(format!("-{host}"));
    }
    folder::check_is_empty(&Place::local(&path), FILE_NAME)?;
    // wlrun makes the lock first, so a cache's file without one is another program's.
    if path.join(FILE_NAME).symlink_metadata().is_ok() && !path.join(LOCK_NAME).exists() {
        return Err(folder::foreign(&path, FILE_NAME));
    }
    let mut made = MadeFolders::default();
    folder::create(&Place::local(&path), &mut made)?;
    let (directory, lock) = lock(&path)?;
    made.store(&directory)?;
    Tier::new(directory, lock, spec.capacity, spec.block)
        .map_err(|error| Diagnostic::io("create", &path.join(FILE_NAME), &error))
}

/// Those of all hosts, given the first one's folder.
pub fn clean_tiers(first: &Path, tally: &Tally) -> Result<Leftovers, Diagnostic> {
    let beside = first.parent().and_then(|parent| parent.read_dir().ok()).into_iter().flatten().flatten();
    let is_a_tier =
        |path: &PathBuf| path.as_os_str().as_encoded_bytes().starts_with(first.as_os_str().as_encoded_bytes());
    let folders: Vec<PathBuf> = beside.map(|entry| entry.path()).filter(is_a_tier).collect();
    for path in folders.iter().filter(|path| path.join(LOCK_NAME).exists() && (*path == first || !path.is_symlink())) {
        if path.join(FILE_NAME).symlink_metadata().is_ok_and(|status| status.is_file()) {
            let (directory, lock) = lock(path)?;
            close(&directory, Held::File(lock), FILE_NAME, vec![Place::local(path)], Vec::new())?;
            tally.files.fetch_add(1, Relaxed);
        }
    }
    Ok(Leftovers::default())
}
