//! Remembers which folders wlrun made. Folders that existed before are kept, with their modes and their striping.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::marker;
use crate::base::diagnostic::Diagnostic;
use crate::storage::{Directory, Location};

pub const NAME: &str = ".wlrun-folders.json";
const SCHEMA: &str = "wlrun.folders/1";

/// The folders that wlrun made. They are recorded by inode, so that the record does not apply to a copy of the dataset.
#[derive(Serialize, Deserialize)]
pub struct MadeFolders {
    schema: String,
    inodes: Vec<u64>,
}

impl Default for MadeFolders {
    fn default() -> Self {
        Self { schema: SCHEMA.into(), inodes: Vec::new() }
    }
}

fn inode(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok().map(|status| status.ino())
}

impl MadeFolders {
    /// Creates a folder and its parents, and records the ones that were missing. A store needs no folders.
    pub fn create(&mut self, folder: &Location) -> Result<(), Diagnostic> {
        let is_missing = |path: &&Path| !folder.is_remote() && !path.as_os_str().is_empty() && !path.is_dir();
        let missing: Vec<&Path> = folder.path.ancestors().take_while(is_missing).collect();
        for path in missing.into_iter().rev() {
            match fs::create_dir(path) {
                Ok(()) => self.inodes.extend(inode(path)),
                Err(error) if error.kind() == ErrorKind::AlreadyExists && path.is_dir() => {}
                Err(error) => return Err(folder.fault("create", &error)),
            }
        }
        Ok(())
    }

    pub fn read(folder: &Location) -> Result<Self, Diagnostic> {
        let stored = if folder.is_remote() { None } else { marker::read_json(&folder.join(NAME), SCHEMA)? };
        Ok(stored.unwrap_or_default())
    }

    /// Adds these folders to the record in `directory`, which must be locked.
    pub fn store(mut self, directory: &Directory) -> Result<(), Diagnostic> {
        if self.inodes.is_empty() {
            return Ok(());
        }
        self.inodes.extend(Self::read(&directory.location)?.inodes);
        marker::write_json(directory, NAME, &self)
    }

    /// Returns each of `folders` that wlrun made.
    pub fn among(&self, folders: impl IntoIterator<Item = Location>) -> Vec<PathBuf> {
        let paths = folders.into_iter().map(|folder| folder.path);
        paths.filter(|path| inode(path).is_some_and(|inode| self.inodes.contains(&inode))).collect()
    }
}

/// Removes each of `folders` that is empty once the deeper ones are removed. The folders that remain stay in the list.
pub fn remove_empty(folders: &mut Vec<PathBuf>) {
    folders.sort_by_key(|folder| std::cmp::Reverse(folder.components().count()));
    folders.retain(|folder| fs::remove_dir(folder).is_err_and(|error| error.kind() != ErrorKind::NotFound));
}
