//! A cache's folder. It holds nothing that outlives a run, and so needs no marker.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use super::Tally;
use super::clean::{remove_file, remove_folder};
use super::folder;
use super::lock::{Held, LOCK_NAME, Lock, lock_file};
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
    folder::create(&Place::local(&path))?;
    let (directory, lock) = lock(&path)?;
    Tier::new(directory, lock, spec.capacity, spec.block)
        .map_err(|error| Diagnostic::io("create", &path.join(FILE_NAME), &error))
}

/// Those of all hosts, given the first one's folder.
pub fn clean_tiers(first: &Path, tally: &Tally) -> Result<(), Diagnostic> {
    let beside = first.parent().and_then(|parent| parent.read_dir().ok()).into_iter().flatten().flatten();
    let is_a_tier =
        |path: &PathBuf| path.as_os_str().as_encoded_bytes().starts_with(first.as_os_str().as_encoded_bytes());
    beside
        .map(|entry| entry.path())
        .filter(is_a_tier)
        .collect::<Vec<_>>()
        .iter()
        .try_for_each(|path| clean_tier(path, tally))
}

fn clean_tier(path: &Path, tally: &Tally) -> Result<(), Diagnostic> {
    if !path.join(FILE_NAME).exists() || !path.join(LOCK_NAME).exists() {
        return Ok(());
    }
    let (directory, lock) = lock(path)?;
    tally.files.fetch_add(remove_file(&directory, FILE_NAME)?, Relaxed);
    remove_folder(&directory, Held::File(lock), FILE_NAME, 1)
}
