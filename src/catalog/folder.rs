//! A dataset's folder, locked. wlrun writes only in a folder that it found empty and marked first.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustix::fs::OFlags;

use super::marker::{self, Marker};
use crate::diagnostic::{Code, Diagnostic};
use crate::spec::{Content, Generated};
use crate::storage::Directory;

/// The marker is replaced on each change, so the lock needs a file of its own.
pub const LOCK_NAME: &str = ".wlrun-lock";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    Shared,
    Exclusive,
}

#[derive(Debug)]
pub struct Folder {
    pub directory: Arc<Directory>,
    pub content: Arc<Content>,
    /// The files that the workload uses; the folder may hold more.
    pub files: u64,
    marker: Mutex<Marker>,
    lock: File,
}

impl Folder {
    /// The marker at a dataset's place, or an empty one if wlrun may start there. Changes nothing.
    pub(super) fn peek(dataset: &Generated, path: &Path) -> Result<Marker, Diagnostic> {
        if let Some(marker) = Marker::read(path)? {
            marker.check_spec(&dataset.content, &dataset.name, path)?;
            return Ok(marker);
        }
        let entries = match fs::read_dir(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Marker::empty(&dataset.content)),
            entries => entries.map_err(|error| Diagnostic::io("open", path, &error))?,
        };
        // Another wlrun may be marking the folder at this moment, or have been killed while it did.
        let own = [LOCK_NAME, marker::DRAFT_NAME, marker::NAME];
        match entries.flatten().map(|entry| entry.file_name()).find(|name| own.iter().all(|own| name != own)) {
            None => Ok(Marker::empty(&dataset.content)),
            Some(name) => Err(foreign(path, &name.to_string_lossy())),
        }
    }

    /// Whether all of the dataset's files are there, by its marker's word.
    pub fn is_complete(dataset: &Generated, data: &Path) -> Result<bool, Diagnostic> {
        Ok(Self::peek(dataset, &dataset.folder(data))?.complete_files >= dataset.files)
    }

    /// With an exclusive lock, the folder is made if it does not exist.
    pub fn open(dataset: &Generated, data: &Path, mode: Lock) -> Result<Arc<Self>, Diagnostic> {
        let path = dataset.folder(data);
        if Self::peek(dataset, &path)?.files == 0 && mode == Lock::Exclusive {
            check_not_nested(&path)?;
            fs::create_dir_all(&path).map_err(|error| Diagnostic::io("create", &path, &error))?;
        }
        let directory = Directory::open(&path).map_err(|error| Diagnostic::io("open", &path, &error))?;
        let lock = lock(&directory, mode)?;
        let marker = Self::peek(dataset, &path)?;
        if mode == Lock::Shared && marker.complete_files < dataset.files {
            return Err(Diagnostic::new(
                Code::MissingData,
                format!("{} changed while it was being opened", path.display()),
            )
            .on(&path));
        }
        Ok(Arc::new(Self {
            directory: Arc::new(directory),
            content: Arc::new(dataset.content.clone()),
            files: dataset.files,
            marker: Mutex::new(marker),
            lock,
        }))
    }

    /// Lets other readers in, once nothing more will be written.
    pub fn share(&self) -> Result<(), Diagnostic> {
        self.lock.try_lock_shared().map_err(|error| lock_error(&self.directory.path, error))
    }

    pub fn holds_all(&self) -> bool {
        self.marker().complete_files >= self.files
    }

    pub(super) fn marker(&self) -> Marker {
        self.marker.lock().expect("no panic happens under this lock").clone()
    }

    fn update(&self, change: impl FnOnce(&mut Marker)) -> Result<(), Diagnostic> {
        let mut marker = self.marker.lock().expect("no panic happens under this lock");
        let before = marker.clone();
        change(&mut marker);
        if *marker == before { Ok(()) } else { marker.write(&self.directory) }
    }

    /// Takes the dataset's names as wlrun's own, and makes their subfolders.
    pub fn claim(&self, in_order: bool) -> Result<(), Diagnostic> {
        let known = self.marker().files;
        // A folder that was found empty has no names to lose.
        for file in (known..self.files).take_while(|_| known > 0) {
            let name = self.content.file_name(file);
            if !matches!(self.directory.len_of(&name), Ok(None)) {
                return Err(foreign(&self.directory.path, &name));
            }
        }
        self.update(|marker| {
            marker.files = marker.files.max(self.files);
            marker.written_in_order &= in_order || marker.complete_files >= self.files;
        })?;
        let subfolders = (0..self.content.folders.min(self.files)).map(|folder| self.content.folder_name(folder));
        let own_folders = (0..self.files).take_while(|_| self.content.format.is_folder());
        for name in subfolders.chain(own_folders.map(|file| self.content.file_name(file))) {
            let path = self.directory.path.join(name);
            fs::create_dir_all(&path).map_err(|error| Diagnostic::io("create", &path, &error))?;
        }
        Ok(())
    }

    pub fn mark_complete(&self) -> Result<(), Diagnostic> {
        self.update(|marker| marker.complete_files = marker.complete_files.max(self.files))
    }

    /// Before files are deleted, so that the next run makes them again.
    pub fn mark_incomplete(&self) -> Result<(), Diagnostic> {
        self.update(|marker| marker.complete_files = 0)
    }
}

fn foreign(folder: &Path, name: &str) -> Diagnostic {
    Diagnostic::new(Code::ForeignFolder, format!("{} holds `{name}`, which wlrun did not make", folder.display()))
        .on(folder)
        .help("wlrun writes only in a folder that it found empty; choose another `path` or `--data`")
}

/// A dataset inside another's folder could take a name that the outer one computes.
fn check_not_nested(path: &Path) -> Result<(), Diagnostic> {
    let Some(outer) = path.ancestors().skip(1).find(|outer| outer.join(marker::NAME).exists()) else { return Ok(()) };
    let message = format!("{} lies inside the dataset at {}", path.display(), outer.display());
    Err(Diagnostic::new(Code::ForeignFolder, message).on(path).help("choose another `path` or `--data`"))
}

pub(super) fn lock(directory: &Directory, mode: Lock) -> Result<File, Diagnostic> {
    let path = &directory.path;
    // A reader may have no right to write here, and NFS grants an exclusive lock only to a writer.
    let access = if mode == Lock::Shared { OFlags::RDONLY } else { OFlags::RDWR };
    let file = directory
        .open_file(LOCK_NAME, access)
        .or_else(|_| directory.open_file(LOCK_NAME, access | OFlags::CREATE | OFlags::NOFOLLOW))
        .map_err(|error| Diagnostic::io("lock", &path.join(LOCK_NAME), &error))?;
    let locked = if mode == Lock::Shared { file.try_lock_shared() } else { file.try_lock() };
    // `clean` removes the lock's file while it holds it.
    let still_exists = file.metadata().is_ok_and(|status| status.nlink() > 0);
    locked
        .and(if still_exists { Ok(file) } else { Err(TryLockError::WouldBlock) })
        .map_err(|error| lock_error(path, error))
}

fn lock_error(folder: &Path, error: TryLockError) -> Diagnostic {
    match error {
        TryLockError::Error(error) => Diagnostic::io("lock", folder, &error),
        TryLockError::WouldBlock => {
            Diagnostic::new(Code::DatasetBusy, format!("another wlrun is using {}", folder.display()))
                .on(folder)
                .help("readers can share a dataset, but a writer needs it alone; try again when the other has ended")
        }
    }
}
