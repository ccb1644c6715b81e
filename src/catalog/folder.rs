//! A dataset's folder, locked. wlrun writes only in a folder that it found empty and marked first.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustix::fs::OFlags;

use super::marker::{self, Marker};
use super::{dlio, visit};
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
    /// Where the marker and the lock are.
    pub office: Directory,
    marker: Mutex<Marker>,
    /// `None` on a host that visits. It changes its marker only in memory.
    lock: Option<File>,
}

/// What the host that holds a folder tells those that visit it.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Invitation {
    marker: Marker,
    /// That of the lock, if the folder will be written.
    signature: Option<String>,
}

impl Folder {
    /// The marker at a dataset's place, or an empty one if wlrun may start there. Changes nothing.
    pub(super) fn peek(dataset: &Generated, path: &Path) -> Result<Marker, Diagnostic> {
        let (wanted, office) = (dataset.content.at_rest(), dlio::office(dataset, path));
        if let Some(found) = Marker::read(&office)? {
            return marker::check_spec("a dataset", &found.spec, &wanted, &dataset.name, path).map(|()| found);
        }
        check_is_empty(&office, marker::NAME)?;
        if office != path {
            check_holds_only(path, &[&dataset.content.folder_name(0)])?;
        }
        Ok(Marker::empty(&dataset.content))
    }

    /// Whether all of the dataset's files are there, by its marker's word.
    pub fn is_complete(dataset: &Generated, data: &Path) -> Result<bool, Diagnostic> {
        Ok(Self::peek(dataset, &dataset.folder(data))?.complete_files >= dataset.files)
    }

    /// With an exclusive lock, the folder is made if it does not exist.
    pub fn open(dataset: &Generated, data: &Path, mode: Lock) -> Result<Arc<Self>, Diagnostic> {
        let path = dataset.folder(data);
        let office = dlio::office(dataset, &path);
        if Self::peek(dataset, &path)?.files == 0 && mode == Lock::Exclusive {
            create(&office)?;
            dlio::create_siblings(dataset, &path)?;
        }
        let open = |path: &Path| Directory::open(path).map_err(|error| Diagnostic::io("open", path, &error));
        let (directory, office) = (open(&path)?, open(&office)?);
        let lock = lock(&office, mode)?;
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
            office,
            marker: Mutex::new(marker),
            lock: Some(lock),
        }))
    }

    pub fn invite(&self, must_be_the_same: bool) -> Result<Invitation, Diagnostic> {
        let lock = self.lock.as_ref().filter(|_| must_be_the_same);
        Ok(Invitation {
            marker: self.marker(),
            signature: lock.map(|lock| visit::sign(lock, &self.office.path)).transpose()?,
        })
    }

    /// Opens a folder under another host's lock.
    pub fn visit(
        dataset: &Generated,
        data: &Path,
        Invitation { marker, signature }: Invitation,
    ) -> Result<Arc<Self>, Diagnostic> {
        let path = dataset.folder(data);
        let office = dlio::office(dataset, &path);
        match signature {
            Some(signature) => visit::check_signature(&office, &signature)?,
            None if Self::is_complete(dataset, data)? => {}
            None => return Err(visit::unseen(&path)),
        }
        let open = |path: &Path| Directory::open(path).map_err(|error| Diagnostic::io("open", path, &error));
        let (directory, content) = (Arc::new(open(&path)?), Arc::new(dataset.content.clone()));
        Ok(Arc::new(Self {
            directory,
            content,
            files: dataset.files,
            office: open(&office)?,
            marker: Mutex::new(marker),
            lock: None,
        }))
    }

    /// Lets other readers in, once nothing more will be written.
    pub fn share(&self) -> Result<(), Diagnostic> {
        self.lock.iter().try_for_each(File::try_lock_shared).map_err(|error| lock_error(&self.directory.path, error))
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
        if *marker == before || self.lock.is_none() { Ok(()) } else { marker.write(&self.office) }
    }

    /// Takes the dataset's names as wlrun's own, and makes their subfolders.
    pub fn claim(&self, in_order: bool) -> Result<(), Diagnostic> {
        if self.lock.is_none() {
            return Ok(());
        }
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
        let subfolders = self.content.subfolders(self.files);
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

/// Another wlrun may be marking the folder at this moment, or have been killed while it did.
pub(super) fn check_is_empty(folder: &Path, marker: &str) -> Result<(), Diagnostic> {
    check_holds_only(folder, &[LOCK_NAME, marker::DRAFT_NAME, marker])
}

fn check_holds_only(folder: &Path, own: &[&str]) -> Result<(), Diagnostic> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries.map_err(|error| Diagnostic::io("open", folder, &error))?,
    };
    let other = entries.flatten().map(|entry| entry.file_name()).find(|name| own.iter().all(|own| name != own));
    other.map_or(Ok(()), |name| Err(foreign(folder, &name.to_string_lossy())))
}

pub(super) fn foreign(folder: &Path, name: &str) -> Diagnostic {
    Diagnostic::new(Code::ForeignFolder, format!("{} holds `{name}`, which wlrun did not make", folder.display()))
        .on(folder)
        .help("wlrun writes only in a folder that it found empty; choose another `path` or `--data`")
}

/// A folder inside another of wlrun's could take a name that the outer one computes.
pub(super) fn create(path: &Path) -> Result<(), Diagnostic> {
    let is_marked = |outer: &&Path| [marker::NAME, marker::LEDGER_NAME].iter().any(|name| outer.join(name).exists());
    if let Some(outer) = path.ancestors().skip(1).find(is_marked) {
        let message = format!("{} lies inside the dataset at {}", path.display(), outer.display());
        return Err(Diagnostic::new(Code::ForeignFolder, message).on(path).help("choose another `path` or `--data`"));
    }
    fs::create_dir_all(path).map_err(|error| Diagnostic::io("create", path, &error))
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
