//! Records what a scan looks at, so that a later command can tell whether another scan would find the same.

use std::ffi::OsString;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use super::remote::Entry;
use crate::base::os;
use crate::base::stamp::Stamp;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sightings {
    /// The absolute paths of folders, manifests and other files that no phase opens. A missing one has no stamp.
    pub paths: Vec<(OsString, Option<Stamp>)>,
    /// The `paths` that are folders inside a data file, and hold only chunks. They are in ascending order.
    pub chunk_folders: Vec<OsString>,
    /// The objects inside data files that are folders, by their paths from the dataset's root.
    pub objects: Vec<(Box<str>, Stamp)>,
    /// On a store: each data file that is a folder, and the digest of its listing.
    pub listings: Vec<(Box<str>, u64)>,
}

#[derive(Debug, Default)]
pub struct Journal(Mutex<Sightings>);

fn absolute(path: &Path) -> OsString {
    std::path::absolute(path).unwrap_or_else(|_| path.into()).into()
}

impl Journal {
    fn sightings(&self) -> MutexGuard<'_, Sightings> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Call this before the file is read or the folder is listed.
    pub fn note_path(&self, path: &Path) {
        let stamp = os::stamp_on_server(path);
        Stamp::settle(stamp);
        self.sightings().paths.push((absolute(path), stamp));
    }

    /// Adds that a path which was noted is a folder of chunks.
    pub fn note_chunk_folder(&self, path: &Path) {
        self.sightings().chunk_folders.push(absolute(path));
    }

    /// Call this before the objects are read.
    pub fn note_objects(&self, mut objects: Vec<(Box<str>, Stamp)>) {
        Stamp::settle(objects.iter().map(|(_, stamp)| *stamp));
        self.sightings().objects.append(&mut objects);
    }

    pub fn note_listing(&self, name: &str, entries: &[Entry]) {
        self.sightings().listings.push((name.into(), Entry::digest(entries)));
    }

    /// Returns what was recorded since the last call.
    pub fn take(&self) -> Sightings {
        let mut sightings = std::mem::take(&mut *self.sightings());
        sightings.paths.sort_by(|a, b| a.0.cmp(&b.0));
        sightings.paths.dedup();
        sightings.chunk_folders.sort();
        sightings
    }
}
