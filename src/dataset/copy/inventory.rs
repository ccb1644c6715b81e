//! Finds the stored files that make up an existing dataset: its files, what lies in those that are folders, and their
//! companion files.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::stamp::Stamp;
use crate::base::supervise::Cancel;
use crate::dataset::Tally;
use crate::format::{Files, Inventory, Manifest, StoredFile};
use crate::storage::Location;
use crate::storage::remote::{Entry, wait_for};

/// Only a loop of symbolic links leads deeper than this into a file that is a folder.
const MAX_DEPTH: usize = 32;
/// The names of wlrun's markers and locks start like this. They describe their own folder, and are never copied.
const BOOKKEEPING_PREFIX: &str = ".wlrun-";

#[derive(Clone, Copy)]
enum Status {
    File(Stamp),
    Folder,
    Other,
}

/// The names in one folder. A store's listing also gives their status.
type Names = BTreeMap<String, Option<Status>>;

/// Splits a path after its last `/`.
fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// The folders that hold a path, each empty or ending in `/`.
fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    [""].into_iter().chain(path.match_indices('/').map(|(slash, _)| &path[..=slash]))
}

struct Lister<'a> {
    root: &'a Location,
    /// What the scan knows spares a lookup, which would warm the name cache before the timed copy.
    stamps: &'a [(Box<str>, Stamp)],
    /// Its `files` counts the lookups.
    tally: &'a Tally,
    cancel: &'a Cancel,
}

pub fn take_inventory(root: &Location, files: &Files, tally: &Tally, cancel: &Cancel) -> Result<Inventory, Diagnostic> {
    let stamps = files.stamps.as_ref().map_or(&[][..], |stamps| &stamps.files);
    let lister = Lister { root, stamps, tally, cancel };
    let names: Vec<&str> = files.entries().iter().map(|entry| &*entry.name).collect();
    let is_folder = files.format.is_folder_of_chunks();
    let candidates = |name: &str| if is_folder { Vec::new() } else { companions(files, name) };
    let mut folders = BTreeSet::new();
    let needs_listing = |name: &&&str| !is_folder && (root.is_remote() || !candidates(name).is_empty());
    for name in names.iter().filter(needs_listing) {
        folders.insert(split(name).0);
        if Manifest::of(files.format).is_some() {
            folders.extend(folders_above(name));
        }
    }
    let listed = folders.into_par_iter().map(|folder| Ok((folder, lister.names(folder)?)));
    let listed: BTreeMap<&str, Names> = listed.collect::<Result<_, Diagnostic>>()?;
    let in_listing = |path: &str| listed.get(split(path).0)?.get(split(path).1).copied();

    // A companion file goes with the first file that it belongs to.
    let mut taken: HashSet<String> = names.iter().map(|name| name.to_string()).collect();
    let mut present_companions = |name: &&str| -> Vec<String> {
        candidates(name).into_iter().filter(|path| in_listing(path).is_some() && taken.insert(path.clone())).collect()
    };
    let with_companions: Vec<Vec<String>> = names.iter().map(&mut present_companions).collect();
    tally.total.store(names.len() as u64, Relaxed);
    let of_file = |(name, companions): (&&str, Vec<String>)| {
        let mut found = Vec::new();
        if is_folder {
            lister.add_folder(&if *name == "." { String::new() } else { format!("{name}/") }, 0, &mut found)?;
        } else {
            lister.add(name.to_string(), in_listing(name).flatten(), None, &mut found)?;
        }
        if found.is_empty() {
            let path = root.path.join(name);
            let message = format!("cannot copy {}: it is gone, or is no file of the user's", path.display());
            return Err(Diagnostic::new(Code::MissingFile, message).on(&path));
        }
        for path in companions {
            let status = in_listing(&path).flatten();
            lister.add(path, status, None, &mut found)?;
        }
        tally.done.fetch_add(1, Relaxed);
        Ok(found)
    };
    let found: Vec<Vec<StoredFile>> = names.par_iter().zip(with_companions).map(of_file).collect::<Result<_, _>>()?;
    let mut inventory = Inventory::default();
    found.into_iter().for_each(|stored| inventory.push(stored));
    Ok(inventory)
}

/// The paths that a file's indexes, manifests and other descriptions would have. Lock files are left out.
fn companions(files: &Files, name: &str) -> Vec<String> {
    let (folder, base) = split(name);
    let stem = base.rsplit_once('.').map_or(base, |(stem, _)| stem);
    let mut paths: Vec<String> = files.format.index_suffixes().iter().map(|suffix| [name, suffix].concat()).collect();
    for ending in files.format.descriptor().companion_endings {
        if let Some(whole_name) = ending.strip_prefix('/') {
            paths.push([folder, whole_name].concat());
        } else if ending.starts_with('.') {
            paths.extend([[name, ending].concat(), [folder, stem, ending].concat()]);
        }
    }
    if let Some(manifest) = Manifest::of(files.format) {
        paths.extend(folders_above(name).map(|folder| [folder, manifest.name].concat()));
    }
    paths
}

impl Lister<'_> {
    /// `folder` is empty or ends in `/`. A name that is not UTF-8 is no part of any format, and is left out.
    fn names(&self, folder: &str) -> Result<Names, Diagnostic> {
        self.cancel.check()?;
        let location = self.root.join(folder);
        let list = || -> io::Result<Names> {
            let Some((client, key)) = location.object() else {
                let entries = location.path.read_dir()?.collect::<io::Result<Vec<_>>>()?;
                return Ok(entries
                    .iter()
                    .filter_map(|entry| Some((entry.file_name().into_string().ok()?, None)))
                    .collect());
            };
            let entries = wait_for(client.list(key, false, |_| self.cancel.is_set()))?;
            let status = |entry: &Entry| entry.len.map_or(Status::Folder, |_| Status::File(entry.stamp()));
            Ok(entries.iter().map(|entry| (entry.name.clone(), Some(status(entry)))).collect())
        };
        let names = list().map_err(|error| location.fault("list", &error))?;
        self.cancel.check().map(|()| names)
    }

    fn status(&self, path: &str) -> Result<Status, Diagnostic> {
        let location = self.root.join(path);
        if location.is_remote() {
            // A store's listing has the status of everything that exists.
            return Ok(Status::Other);
        }
        if let Ok(position) = self.stamps.binary_search_by(|(name, _)| (**name).cmp(path)) {
            return Ok(Status::File(self.stamps[position].1));
        }
        self.tally.files.fetch_add(1, Relaxed);
        let look = || -> io::Result<Status> {
            let status = location.path.metadata()?;
            if status.is_file() {
                return Ok(Status::File(Stamp::of(&status)));
            }
            Ok(if status.is_dir() { Status::Folder } else { Status::Other })
        };
        look().map_err(|error| location.fault("look at", &error))
    }

    /// Adds a file. With a `depth`, the path may also be a folder, whose files are then added.
    fn add(
        &self,
        path: String,
        status: Option<Status>,
        depth: Option<usize>,
        found: &mut Vec<StoredFile>,
    ) -> Result<(), Diagnostic> {
        self.cancel.check()?;
        if path.split('/').any(|part| part.starts_with(BOOKKEEPING_PREFIX)) {
            return Ok(());
        }
        match (status.map_or_else(|| self.status(&path), Ok)?, depth) {
            (Status::File(Stamp { len, modified, .. }), _) => {
                found.push(StoredFile { name: path, len, modified });
                Ok(())
            }
            (Status::Folder, Some(depth)) => self.add_folder(&(path + "/"), depth + 1, found),
            _ => Ok(()),
        }
    }

    fn add_folder(&self, folder: &str, depth: usize, found: &mut Vec<StoredFile>) -> Result<(), Diagnostic> {
        if depth > MAX_DEPTH {
            let path = self.root.path.join(folder);
            let message = format!("cannot copy {}: it lies more than {MAX_DEPTH} folders deep", path.display());
            return Err(Diagnostic::new(Code::Limit, message).on(&path).help("remove the link that forms a loop"));
        }
        let mut names = self.names(folder)?.into_iter();
        names.try_for_each(|(name, status)| self.add([folder, &name].concat(), status, Some(depth), found))
    }
}
