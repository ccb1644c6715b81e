//! A folder's lock, and how other hosts make sure that they see the very folder that one host has locked.

use std::fs::TryLockError;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::lease::{self, Lease};
use super::ownership::Foreign;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::storage::{Directory, FileLease, FileLock, Location, Node, cache};

/// The marker is replaced on each change, so the lock needs a file of its own.
pub const LOCK_NAME: &str = ".wlrun-lock";
/// The lock's file is empty, or holds one signature of this length.
pub const SIGNATURE_LEN: u64 = 42;
const SHARING: &str = "readers can share a dataset, but a writer needs it alone; try again when the other has ended";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    Shared,
    Exclusive,
}

#[derive(Debug)]
pub enum Held {
    File(FileLock),
    Lease(Mutex<Lease>),
}

impl Held {
    pub fn take(directory: &Directory, mode: Lock) -> Result<Self, Diagnostic> {
        if !directory.location.is_remote() {
            return lock_file(directory, mode).map(Self::File);
        }
        let taken = Lease::take(&directory.location, mode == Lock::Exclusive)
            .map_err(|error| directory.location.fault("lock", &error))?;
        taken.map(|lease| Self::Lease(Mutex::new(lease))).ok_or_else(|| busy_with_lease(directory.path()))
    }

    /// Extends the lock to a second handle on its folder, or on a folder that the same marker describes.
    pub fn protect(&self, directory: &Directory) {
        if let Self::File(lock) = self {
            directory.fence_with(&lock.fence);
        }
    }

    /// Fails if a lease is no longer held. Call it before a marker is changed.
    pub fn confirm(&self, folder: &Location) -> Result<(), Diagnostic> {
        let confirmed = match self {
            Self::File(lock) => lock.confirm(),
            Self::Lease(lease) => lease.lock().unwrap_or_else(PoisonError::into_inner).confirm(),
        };
        confirmed.map_err(|error| folder.fault("go on in", &error))
    }

    /// Lets other readers in, once nothing more will be written.
    pub fn share(&self, folder: &Location) -> Result<(), Diagnostic> {
        match self {
            Self::File(lock) => lock.share().map_err(|error| lock_error(&folder.path, error)),
            Self::Lease(lease) => Lease::put(folder, false)
                .map(|shared| *lease.lock().unwrap_or_else(PoisonError::into_inner) = shared)
                .map_err(|error| folder.fault("lock", &error)),
        }
    }

    /// Returns a unique signature that is stored in the folder, for other hosts to look for. The lock must be
    /// exclusive.
    pub fn sign(&self, folder: &Location) -> Result<String, Diagnostic> {
        let file = match self {
            Self::File(FileLock { file: Some(file), .. }) => file,
            Self::File(lock) => return Ok(lock.lease.as_ref().expect("a writer has a file or a lease").holder()),
            Self::Lease(lease) => return Ok(lease.lock().unwrap_or_else(PoisonError::into_inner).name.clone()),
        };
        let signature = format!("{:.9} {:010}\n", jiff::Timestamp::now(), std::process::id());
        let written = file.write_all_at(signature.as_bytes(), 0).and_then(|()| file.sync_data());
        written.map(|()| signature).map_err(|error| folder.join(LOCK_NAME).fault("write", &error))
    }
}

/// Whether wlrun has ever locked a folder that may have no marker yet.
pub fn was_taken(folder: &Location) -> Result<bool, Diagnostic> {
    if !folder.is_remote() {
        return Ok(folder.has(LOCK_NAME)? || folder.has(lease::FOLDER)?);
    }
    folder.join(lease::FOLDER).exists().map_err(|error| folder.fault("list", &error))
}

pub fn check_signature(folder: &Location, signature: &str) -> Result<(), Diagnostic> {
    let is_signed = if folder.is_remote() {
        folder.join(lease::FOLDER).has(signature)?
    } else {
        let lock = folder.join(LOCK_NAME);
        let read = || lock.read(signature.len() as u64).is_ok_and(|found| found == Some(signature.into()));
        // The client of a network file system may still have an earlier run's signature in its page cache.
        FileLease::is_listed(&folder.path.join(lease::FOLDER), signature)
            || read()
            || (Directory::open(folder).is_ok_and(|directory| cache::evict(&directory, LOCK_NAME).is_ok()) && read())
    };
    if is_signed { Ok(()) } else { Err(unseen(&folder.path)) }
}

pub fn unseen(folder: &Path) -> Diagnostic {
    Diagnostic::new(Code::HostsDiffer, format!("it does not see {} as the first host does", folder.display()))
        .on(folder)
        .help("mount the same storage at the same path on all hosts, or give the storage `scope = host`")
}

fn lock_file(directory: &Directory, mode: Lock) -> Result<FileLock, Diagnostic> {
    let path = directory.path().join(LOCK_NAME);
    if matches!(directory.node(LOCK_NAME), Ok(Node::File { len, .. }) if ![0, SIGNATURE_LEN].contains(&len)) {
        return Err(Foreign::content(&path).into());
    }
    match FileLock::take(directory, LOCK_NAME, lease::FOLDER, mode == Lock::Exclusive) {
        Ok(Some(lock)) => Ok(lock),
        Ok(None) if directory.path().join(lease::FOLDER).exists() => Err(busy_with_lease(directory.path())),
        Ok(None) => Err(busy(directory.path())),
        Err(error) => Err(Diagnostic::io("lock", &path, &error)),
    }
}

fn lock_error(folder: &Path, error: TryLockError) -> Diagnostic {
    match error {
        TryLockError::Error(error) => Diagnostic::io("lock", folder, &error),
        TryLockError::WouldBlock => busy(folder),
    }
}

fn busy(folder: &Path) -> Diagnostic {
    Diagnostic::new(Code::DatasetBusy, format!("another wlrun is using {}", folder.display())).on(folder).help(SHARING)
}

fn busy_with_lease(folder: &Path) -> Diagnostic {
    busy(folder).help(format!("{SHARING}, or a minute after it was killed"))
}
