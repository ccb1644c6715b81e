//! The folder of a copy, locked: how it is emptied and claimed before a `copy`, recorded after one, and removed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;

use super::marker::{self, Claim, Marker};
use super::ownership::{Findings, Original};
use super::stamps::CopyStamps;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::stamp::Stamp;
use crate::base::supervise::Cancel;
use crate::dataset::clean::{self, Leftovers};
use crate::dataset::lock::{self, Held, Lock};
use crate::dataset::made::MadeFolders;
use crate::dataset::marker::unless_disk_full;
use crate::dataset::ownership::Foreign;
use crate::dataset::{Located, Need, Tally, check_space, folder, replace};
use crate::format::{Inventory, StoredFile};
use crate::lang::spec::{self, Dataset};
use crate::storage::{Directory, Location, Node};

/// A copy and its source.
#[derive(Clone)]
pub struct CopyPlace {
    copy: Dataset,
    source: Dataset,
    data: PathBuf,
}

pub struct CopyFolder {
    pub directory: Arc<Directory>,
    place: CopyPlace,
    /// This is `None` on a host that works under another host's lock.
    held: Option<(Held, Mutex<Marker>)>,
}

/// The path without symbolic links, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    let path = spec::absolute(path);
    let resolve = |known: &Path| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?));
    path.ancestors().find_map(resolve).unwrap_or(path.clone())
}

impl CopyPlace {
    /// Returns `None` unless the dataset with this index is a copy of existing data.
    pub fn of(datasets: &[Dataset], index: usize, data: &Path) -> Option<Self> {
        let source = datasets[datasets[index].copy_of()?.source].clone();
        Some(Self { copy: datasets[index].clone(), source, data: data.into() })
    }

    fn location(&self) -> Result<Location, Diagnostic> {
        self.copy.location(&self.data)
    }

    /// Fails if one folder holds the other. The source's folder would change, and its glob might match the copy.
    fn check_is_apart(&self) -> Result<(), Diagnostic> {
        let top = if let Dataset::Existing(source) = &self.source { source.top_folder() } else { "" };
        let real = |path: PathBuf| if spec::Scheme::of(&path).is_some() { path } else { resolved(&path) };
        let source = real(self.source.folder(&self.data).join(top));
        let copy = real(self.copy.folder(&self.data));
        if !copy.starts_with(&source) && !source.starts_with(&copy) {
            return Ok(());
        }
        let message = format!("the copy at {} would overlap its source at {}", copy.display(), source.display());
        Err(Diagnostic::new(Code::BadPath, message).on(&copy).help(format!(
            "give `{}` a `storage` outside the folder of `{}`",
            self.copy.name(),
            self.source.name()
        )))
    }

    /// `known` has the files that this run has found in the source.
    fn examine<'a>(
        &self,
        directory: &Directory,
        marker: &'a Marker,
        known: HashSet<&StoredFile>,
        cancel: &Cancel,
    ) -> Result<Findings<'a>, Diagnostic> {
        let source = self.check_is_apart().and_then(|()| Directory::open_existing(&self.source.location(&self.data)?));
        Findings::of(directory, marker, &Original { directory: source.ok(), known }, cancel)
    }
}

impl CopyFolder {
    /// Readies the folder for a `copy` of `bytes`: removes an earlier copy, and claims the names of the new one.
    pub fn create(place: CopyPlace, inventory: &Inventory, bytes: u128, cancel: &Cancel) -> Result<Self, Diagnostic> {
        place.check_is_apart()?;
        let location = place.location()?;
        let mut made = MadeFolders::default();
        let peek = || match Marker::read(&location)? {
            None => folder::check_is_empty(&location, marker::NAME).map(|()| None),
            found => Ok(found),
        };
        if !replace::exists(&location, marker::NAME)? {
            peek()?;
            folder::create(&location, &mut made)?;
        }
        let directory = Directory::open(&location)?;
        let lock = Held::take(&directory, Lock::Exclusive)?;
        made.store(&directory)?;
        let marker = Marker::claiming(inventory);
        if let Some(mut earlier) = peek()? {
            earlier.complete = false;
            let known = inventory.stored.iter().collect();
            let findings = place.examine(&directory, &earlier, known, cancel)?.refuse_foreign()?;
            check_new_names(&directory, &marker, &earlier, cancel)?;
            earlier.write(&directory)?;
            findings.remove(&directory, &Tally::default(), cancel)?;
            // The phase must not pay for writing these removals back.
            directory.sync_file_system()?;
        }
        let files = (inventory.stored.len() as u128 * bytes / inventory.bytes().max(1)) as u64;
        check_space([Need { path: location.path.clone(), files, bytes }])?;
        lock.confirm(&location)?;
        marker.write(&directory)?;
        for folder in marker.folders() {
            cancel.check().and_then(|()| location.join(folder).create_folder())?;
        }
        Ok(Self { directory: Arc::new(directory), place, held: Some((lock, Mutex::new(marker))) })
    }

    /// Opens a complete copy for reading. `writer` is the phase that makes the copy.
    pub fn open(place: CopyPlace, inventory: &Inventory, writer: &str) -> Result<Self, Diagnostic> {
        let location = place.location()?;
        let unusable = |state: &str| {
            let message = format!("the copy `{}` at {} {state}", place.copy.name(), location.path.display());
            Diagnostic::new(Code::MissingData, message)
                .on(&location.path)
                .help(format!("run phase `{writer}` in the same `exec`, or to its end in an earlier one"))
        };
        if !replace::exists(&location, marker::NAME)? {
            return Err(unusable("has not been made"));
        }
        let directory = Directory::open(&location)?;
        let lock = Held::take(&directory, Lock::Shared)?;
        let marker = Marker::read(&location)?.filter(|marker| marker.complete);
        let marker = marker.ok_or_else(|| unusable("has not been written in full"))?;
        if !marker.files.iter().map(|claim| &claim.source).eq(&inventory.stored) {
            return Err(unusable(&format!(
                "is out of date, because the files of `{}` have changed",
                place.source.name()
            )));
        }
        Ok(Self { directory: Arc::new(directory), place, held: Some((lock, Mutex::new(marker))) })
    }

    /// Returns what other hosts need to [`visit`](Self::visit) a folder that will be written.
    pub fn sign(&self) -> Result<Option<String>, Diagnostic> {
        self.held.as_ref().map(|(lock, _)| lock.sign(&self.directory.location)).transpose()
    }

    /// Opens the folder under another host's lock.
    pub fn visit(place: CopyPlace, signature: Option<&str>) -> Result<Self, Diagnostic> {
        let location = place.location()?;
        match signature {
            Some(signature) => lock::check_signature(&location, signature)?,
            None if Marker::read(&location)?.is_some_and(|marker| marker.complete) => {}
            None => return Err(lock::unseen(&location.path)),
        }
        Ok(Self { directory: Arc::new(Directory::open(&location)?), place, held: None })
    }

    /// Checks once more that all its files are wlrun's, since another program may have put a file there during the run.
    pub fn check_again(&self, cancel: &Cancel) -> Result<(), Diagnostic> {
        let Some((_, marker)) = &self.held else { return Ok(()) };
        let marker = marker.lock().unwrap_or_else(PoisonError::into_inner);
        let known = marker.files.iter().map(|claim| &claim.source).collect();
        let findings = self.place.examine(&self.directory, &marker, known, cancel)?.refuse_foreign()?;
        match findings.written.into_iter().find(|(_, links)| *links > 1) {
            Some((name, links)) => Err(Foreign::of(&self.directory, name, Node::File { len: 0, links }).into()),
            None => Ok(()),
        }
    }

    /// Records the files that were copied in full, by their positions in the inventory. `None` says that the whole
    /// dataset was copied, although a folder with `scope = host` may hold only this host's part of it.
    pub fn record(&self, copied: Option<HashSet<usize>>, cancel: &Cancel) -> Result<(), Diagnostic> {
        let Some((lock, marker)) = &self.held else { return Ok(()) };
        let mut marker = marker.lock().unwrap_or_else(PoisonError::into_inner);
        let directory = &*self.directory;
        // A network file system may set a file's times only when it writes the file back.
        directory.sync_file_system()?;
        let stamps = CopyStamps::of(directory, cancel)?;
        let record = |(position, claim): (usize, &mut Claim)| {
            if copied.as_ref().is_none_or(|copied| copied.contains(&position)) {
                claim.copy = stamps.get(&claim.source.name).filter(|stamp| stamp.len == claim.source.len);
            }
            cancel.check()
        };
        marker.files.par_iter_mut().enumerate().try_for_each(record)?;
        if !directory.location.is_remote() {
            Stamp::settle(marker.files.iter().filter_map(|claim| claim.copy));
        }
        marker.complete |= copied.is_none();
        lock.confirm(&directory.location).and_then(|()| marker.write(directory))
    }
}

/// Fails if something has a name that `marker` claims and that the `earlier` marker does not.
fn check_new_names(
    directory: &Directory,
    marker: &Marker,
    earlier: &Marker,
    cancel: &Cancel,
) -> Result<(), Diagnostic> {
    let known: HashSet<&str> = earlier.names().collect();
    let folders = marker.folders();
    let mut names = folders.iter().copied().chain(marker.names()).filter(|name| !known.contains(name));
    names.try_for_each(|name| {
        cancel.check()?;
        match directory.node(name).map_err(|error| directory.location.join(name).fault("look at", &error))? {
            Node::Missing => Ok(()),
            Node::Folder if folders.contains(name) => Ok(()),
            Node::File { .. } => Err(Foreign::content(&directory.path().join(name)).into()),
            other => Err(Foreign::of(directory, name, other).into()),
        }
    })
}

/// Removes the copy that the marker describes. Files that were changed, or whose source is gone, stay.
pub fn clean_copy(place: &CopyPlace, tally: &Tally, cancel: &Cancel) -> Result<Leftovers, Diagnostic> {
    let location = place.location()?;
    // A run may have been killed, or may have found no space, before it wrote the marker.
    let is_only_locked = lock::was_taken(&location)? && folder::check_is_empty(&location, marker::NAME).is_ok();
    if !is_only_locked && !replace::exists(&location, marker::NAME)? {
        return Ok(Leftovers::default());
    }
    let directory = Directory::open(&location)?;
    let lock = Held::take(&directory, Lock::Exclusive)?;
    let mut foreign = Vec::new();
    if let Some(mut marker) = Marker::read(&location)? {
        // An interrupted `clean` must not leave a copy that is called complete.
        marker.complete = false;
        unless_disk_full(marker.write(&directory))?;
        let findings = place.examine(&directory, &marker, HashSet::new(), cancel)?;
        findings.remove(&directory, tally, cancel)?;
        foreign = findings.foreign;
    }
    if foreign.iter().any(|file| file.is_orphan) {
        // The source may only be unmounted. The marker stays, so that `clean` can finish once the source is back.
        return Ok(Leftovers::new(foreign, Vec::new()));
    }
    let path = place.copy.copy_of().map_or("", |copy| &copy.path);
    clean::close(&directory, lock, marker::NAME, clean::around(&location, path), foreign)
}
