//! A dataset's folder, locked. wlrun writes only in a folder that it found empty and marked first.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::lock::{self, Held, LOCK_NAME, Lock};
use super::made::{self, MadeFolders};
use super::marker::{self, Marker};
use super::ownership::Foreign;
use super::present::Present;
use super::{Located, copy, dlio, lease, manifest, renames, replace};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::supervise::Cancel;
use crate::format::{Files, Manifest};
use crate::lang::spec::{Content, Generated};
use crate::storage::{Directory, Location};

#[derive(Debug)]
pub struct Folder {
    pub directory: Arc<Directory>,
    pub content: Arc<Content>,
    /// The files that the workload uses; the folder may hold more.
    pub files: u64,
    /// The folder that holds the marker and the lock.
    pub marker_folder: Directory,
    marker: Mutex<Marker>,
    /// This is `None` on a host that works under another host's lock. Such a host changes its marker only in memory.
    lock: Option<Held>,
}

/// What the host that holds a folder's lock sends to the other hosts, so that they can open the folder.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct SharedLock {
    marker: Marker,
    /// The lock's signature, if the folder will be written.
    signature: Option<String>,
}

/// What a command will do to a dataset.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// The command writes the files that are missing or short, from index `first` on.
    Generate { first: u64 },
    /// The command may overwrite or delete any file.
    Any,
}

/// What a marker said before a rewrite.
pub struct Suspended {
    pub complete_files: u64,
    written_in_order: bool,
}

impl Folder {
    /// The marker at a dataset's location, or an empty one if wlrun may start there. Changes nothing.
    pub(super) fn peek(dataset: &Generated, location: &Location) -> Result<Marker, Diagnostic> {
        let wanted = dataset.content.at_rest();
        let marker_folder = dlio::marker_folder(dataset, location)?;
        if let Some(found) = Marker::read(&marker_folder)? {
            return marker::check_spec("a dataset", &found.spec.at_rest(), &wanted, &dataset.name, &location.path)
                .map(|()| found);
        }
        check_is_empty(&marker_folder, marker::NAME)?;
        if marker_folder.path != location.path {
            check_holds_only(location, &[&dataset.content.folder_name(0)])?;
        }
        Ok(Marker::empty(dataset))
    }

    /// Whether the marker says that all of the dataset's files are complete.
    pub fn is_complete(dataset: &Generated, data: &Path) -> Result<bool, Diagnostic> {
        Ok(Self::peek(dataset, &dataset.location(data)?)?.complete_files >= dataset.files)
    }

    /// Whether the dataset is complete, and has the right manifest if its format has one.
    pub fn is_complete_and_listed(dataset: &Generated, data: &Path) -> Result<bool, Diagnostic> {
        let location = dataset.location(data)?;
        let marker = Self::peek(dataset, &location)?;
        Ok(marker.complete_files >= dataset.files && manifest::is_current(&location, &marker)?)
    }

    /// Opens the folder for reading or, with `change`, for writing. Opening for writing creates a missing folder.
    pub fn open(
        dataset: &Generated,
        data: &Path,
        change: Option<Change>,
        cancel: &Cancel,
    ) -> Result<Arc<Self>, Diagnostic> {
        let location = dataset.location(data)?;
        let marker_folder = dlio::marker_folder(dataset, &location)?;
        let mut made = MadeFolders::default();
        if Self::peek(dataset, &location)?.files == 0 && change.is_some() {
            create(&marker_folder, &mut made)?;
            dlio::siblings(dataset, &location).iter().try_for_each(|sibling| made.create(sibling))?;
        }
        let directory = Directory::open(&location)?;
        let marker_folder = Directory::open(&marker_folder)?;
        let lock = Held::take(&marker_folder, if change.is_some() { Lock::Exclusive } else { Lock::Shared })?;
        lock.protect(&directory);
        made.store(&marker_folder)?;
        let mut marker = Self::peek(dataset, &location)?;
        if marker.is_renaming && change.is_some() {
            renames::remove_renamed_files(&directory, &marker, cancel)?;
            marker.is_renaming = false;
            marker.write(&marker_folder)?;
        }
        if change.is_none() && marker.complete_files < dataset.files {
            return Err(Diagnostic::new(
                Code::MissingData,
                format!("{} changed while it was being opened", location.path.display()),
            )
            .on(&location.path));
        }
        let changed = match change {
            None => 0..0,
            Some(Change::Generate { first }) => first..dataset.files,
            Some(Change::Any) => 0..dataset.files,
        };
        if change.is_some() {
            manifest::check(&directory, &dataset.content)?;
        }
        check_files(&directory, &dataset.content, &marker, changed, change == Some(Change::Any), cancel)?;
        Ok(Arc::new(Self {
            directory: Arc::new(directory),
            content: Arc::new(dataset.content.clone()),
            files: dataset.files,
            marker_folder,
            marker: Mutex::new(marker),
            lock: Some(lock),
        }))
    }

    /// Checks once more that all its files are wlrun's, since another program may have put a file there during the run.
    pub fn check_again(&self, cancel: &Cancel) -> Result<(), Diagnostic> {
        let changed = if self.holds_lock() { 0..self.files } else { 0..0 };
        check_files(&self.directory, &self.content, &self.marker(), changed, true, cancel)
    }

    pub fn share_lock(&self, must_be_the_same: bool) -> Result<SharedLock, Diagnostic> {
        let lock = if must_be_the_same { self.lock.as_ref() } else { None };
        Ok(SharedLock {
            marker: self.marker(),
            signature: lock.map(|lock| lock.sign(&self.marker_folder.location)).transpose()?,
        })
    }

    /// Opens a folder under another host's lock.
    pub fn visit(
        dataset: &Generated,
        data: &Path,
        SharedLock { marker, signature }: SharedLock,
    ) -> Result<Arc<Self>, Diagnostic> {
        let location = dataset.location(data)?;
        let marker_folder = dlio::marker_folder(dataset, &location)?;
        match signature {
            Some(signature) => lock::check_signature(&marker_folder, &signature)?,
            None if Self::is_complete(dataset, data)? => {}
            None => return Err(lock::unseen(&location.path)),
        }
        let directory = Arc::new(Directory::open(&location)?);
        let content = Arc::new(dataset.content.clone());
        Ok(Arc::new(Self {
            directory,
            content,
            files: dataset.files,
            marker_folder: Directory::open(&marker_folder)?,
            marker: Mutex::new(marker),
            lock: None,
        }))
    }

    /// Lets other readers in, once nothing more will be written.
    pub fn share(&self) -> Result<(), Diagnostic> {
        self.lock.iter().try_for_each(|lock| lock.share(&self.marker_folder.location))
    }

    pub fn holds_all(&self) -> bool {
        self.marker().complete_files >= self.files
    }

    /// Whether the folder is on a mount that cannot overwrite a file.
    pub fn is_write_once(&self) -> bool {
        self.marker_folder.is_write_once(LOCK_NAME)
    }

    /// Whether this host holds the lock, and so writes the marker.
    pub fn holds_lock(&self) -> bool {
        self.lock.is_some()
    }

    /// The salts that the stored bytes may come from, oldest first.
    pub fn salts(&self) -> Vec<u64> {
        let salts = self.marker().spec.salts;
        if salts.is_empty() { vec![0] } else { salts }
    }

    pub fn set_salts(&self, salts: &[u64]) -> Result<(), Diagnostic> {
        self.update(|marker| marker.spec.salts = salts.into())
    }

    /// Whether the folder has files that this workload does not use.
    pub fn has_other_files(&self) -> bool {
        self.marker().files > self.files
    }

    /// Marks all files as unusable, before a rewrite that would corrupt them if it were killed. Returns the state that
    /// [`resume`](Self::resume) restores.
    pub fn suspend(&self) -> Result<Suspended, Diagnostic> {
        let Marker { complete_files, written_in_order, .. } = self.marker();
        self.update_with_manifest(|marker| (marker.complete_files, marker.written_in_order) = (0, false))?;
        Ok(Suspended { complete_files, written_in_order })
    }

    pub fn resume(&self, before: Suspended) -> Result<(), Diagnostic> {
        self.update_with_manifest(|marker| {
            marker.complete_files = before.complete_files;
            marker.written_in_order = before.written_in_order;
        })
    }

    /// Records whether files may have the names that `rename` gives them, in case wlrun is stopped meanwhile.
    pub fn set_renaming(&self, is_renaming: bool) -> Result<(), Diagnostic> {
        self.update(|marker| marker.is_renaming = is_renaming)
    }

    pub(super) fn marker(&self) -> Marker {
        self.marker.lock().expect("no panic happens under this lock").clone()
    }

    fn update(&self, change: impl FnOnce(&mut Marker)) -> Result<(), Diagnostic> {
        let mut marker = self.marker.lock().expect("no panic happens under this lock");
        let before = marker.clone();
        change(&mut marker);
        match &self.lock {
            Some(lock) if *marker != before => {
                lock.confirm(&self.marker_folder.location).and_then(|()| marker.write(&self.marker_folder))
            }
            _ => Ok(()),
        }
    }

    /// Changes the count of complete files. The manifest is written before the marker calls files complete, and is
    /// removed after the marker stops doing so. A complete dataset therefore has its manifest.
    fn update_with_manifest(&self, change: impl FnOnce(&mut Marker)) -> Result<(), Diagnostic> {
        let mut changed = self.marker();
        change(&mut changed);
        let update_manifest = || match &self.lock {
            Some(lock) if Manifest::of(self.content.format).is_some() => {
                lock.confirm(&self.marker_folder.location).and_then(|()| manifest::update(&self.directory, &changed))
            }
            _ => Ok(()),
        };
        let update_marker = || {
            self.update(|marker| {
                marker.complete_files = changed.complete_files;
                marker.written_in_order = changed.written_in_order;
            })
        };
        if changed.complete_files > 0 {
            update_manifest().and_then(|()| update_marker())
        } else {
            update_marker().and_then(|()| update_manifest())
        }
    }

    /// Records the dataset's file names in the marker, before any of the files is created.
    pub fn claim(&self, in_order: bool) -> Result<(), Diagnostic> {
        self.update(|marker| {
            marker.files = marker.files.max(self.files);
            marker.written_in_order &= in_order || marker.complete_files >= self.files;
        })
    }

    /// Makes the folders that the files lie in.
    pub fn make_subfolders(&self, cancel: &Cancel) -> Result<(), Diagnostic> {
        if self.lock.is_none() || self.directory.location.is_remote() {
            return Ok(());
        }
        let subfolders = self.content.subfolders(self.files);
        let file_folders = (0..self.files).take_while(|_| self.content.format.is_folder());
        let mut names = subfolders.chain(file_folders.map(|file| self.content.file_name(file)));
        names.try_for_each(|name| cancel.check().and_then(|()| self.directory.location.join(name).create_folder()))
    }

    /// The index of each file that may be there.
    pub fn present_files(&self, cancel: &Cancel) -> Result<Vec<u64>, Diagnostic> {
        Ok(Present::list(&self.directory, &self.content, 0..self.files, cancel)?.files)
    }

    pub fn mark_complete(&self) -> Result<(), Diagnostic> {
        self.update_with_manifest(|marker| marker.complete_files = marker.complete_files.max(self.files))
    }

    /// Call this after replacing compressed files, since their lengths may have changed.
    pub fn update_manifest(&self) -> Result<(), Diagnostic> {
        self.update_with_manifest(|_| {})
    }

    /// Call this before deleting files, so that the next run generates them again.
    pub fn mark_incomplete(&self) -> Result<(), Diagnostic> {
        self.update_with_manifest(|marker| marker.complete_files = 0)
    }
}

/// Fails unless whatever has the name of one of the `changed` files is wlrun's.
fn check_files(
    directory: &Directory,
    content: &Content,
    marker: &Marker,
    changed: Range<u64>,
    writes_in_place: bool,
    cancel: &Cancel,
) -> Result<(), Diagnostic> {
    let files = Files::generated(content, changed.end);
    let present = Present::list(directory, content, changed, cancel)?;
    if let Some(name) = present.obstacles.first() {
        return Err(Foreign::obstacle(directory, name).into());
    }
    marker.owner(directory, &files).check(&present.files, writes_in_place, cancel)
}

/// Fails unless the folder is empty, apart from wlrun's bookkeeping files. Another wlrun may be marking the folder at
/// this moment, or may have been killed while it did.
pub(super) fn check_is_empty(folder: &Location, marker: &str) -> Result<(), Diagnostic> {
    let spares = [made::NAME, marker].map(|name| [name, replace::SPARE_SUFFIX].concat());
    check_holds_only(
        folder,
        &[LOCK_NAME, lease::FOLDER, replace::DRAFT_NAME, made::NAME, marker, &spares[0], &spares[1]],
    )
}

fn check_holds_only(folder: &Location, allowed: &[&str]) -> Result<(), Diagnostic> {
    let other = folder.find(|name| !allowed.contains(&name)).map_err(|error| folder.fault("open", &error))?;
    other.map_or(Ok(()), |name| Err(foreign(&folder.path, &name)))
}

pub(super) fn foreign(folder: &Path, name: &str) -> Diagnostic {
    Diagnostic::new(Code::ForeignFolder, format!("{} holds `{name}`, which wlrun did not make", folder.display()))
        .on(folder)
        .help("wlrun writes only in a folder that it found empty; choose another `path` or `--data`")
}

/// Creates a folder, unless it lies inside another of wlrun's folders, whose file names it could collide with.
pub(super) fn create(folder: &Location, made: &mut MadeFolders) -> Result<(), Diagnostic> {
    for outer in folder.ancestors().skip(1) {
        if outer.has(marker::NAME)? || outer.has(marker::LEDGER_NAME)? || outer.has(copy::NAME)? {
            let message = format!("{} lies inside the dataset at {}", folder.path.display(), outer.path.display());
            return Err(Diagnostic::new(Code::ForeignFolder, message)
                .on(&folder.path)
                .help("choose another `path` or `--data`"));
        }
    }
    made.create(folder)
}
