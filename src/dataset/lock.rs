//! A folder's lock, and how other hosts make sure that they see the very folder that one host has locked.

use std::fs::{File, TryLockError};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rustix::fs::OFlags;

use super::lease::{self, Lease};
use super::ownership::Foreign;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::storage::{Directory, Location, cache};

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
    File(File),
    Lease(Mutex<Lease>),
}

impl Held {
    pub fn take(directory: &Directory, mode: Lock) -> Result<Self, Diagnostic> {
        if !directory.location.is_remote() {
            return lock_file(directory, mode).map(Self::File);
        }
        let taken = Lease::take(&directory.location, mode == Lock::Exclusive)
            .map_err(|error| directory.location.fault("lock", &error))?;
        let help = format!("{SHARING}, or a minute after it was killed");
        taken.map(|lease| Self::Lease(Mutex::new(lease))).ok_or_else(|| busy(directory.path()).help(help))
    }

    /// Fails if a lease is no longer held. Call it before a marker is changed.
    pub fn confirm(&self, folder: &Location) -> Result<(), Diagnostic> {
        let Self::Lease(lease) = self else { return Ok(()) };
        lease.lock().unwrap_or_else(PoisonError::into_inner).confirm().map_err(|error| folder.fault("go on in", &error))
    }

    /// Lets other readers in, once nothing more will be written.
    pub fn share(&self, folder: &Location) -> Result<(), Diagnostic> {
        match self {
            Self::File(file) => file.try_lock_shared().map_err(|error| lock_error(&folder.path, error)),
            Self::Lease(lease) => Lease::put(folder, false)
                .map(|shared| *lease.lock().unwrap_or_else(PoisonError::into_inner) = shared)
                .map_err(|error| folder.fault("lock", &error)),
        }
    }

    /// Returns a unique signature that is stored in the folder, for other hosts to look for. The lock must be
    /// exclusive.
    pub fn sign(&self, folder: &Location) -> Result<String, Diagnostic> {
        let file = match self {
            Self::File(file) => file,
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
        return folder.has(LOCK_NAME);
    }
    folder.join(lease::FOLDER).exists().map_err(|error| folder.fault("list", &error))
}

pub fn check_signature(folder: &Location, signature: &str) -> Result<(), Diagnostic> {
    let is_signed = if folder.is_remote() {
        folder.join(lease::FOLDER).has(signature)?
    } else {
        let lock = folder.join(LOCK_NAME);
        let read = || lock.read(signature.len() as u64).is_ok_and(|found| found == Some(signature.into()));
        // A client such as ceph-fuse may still have an earlier run's signature in its page cache.
        read() || (Directory::open(folder).is_ok_and(|directory| cache::evict(&directory, LOCK_NAME).is_ok()) && read())
    };
    if is_signed { Ok(()) } else { Err(unseen(&folder.path)) }
}

pub fn unseen(folder: &Path) -> Diagnostic {
    Diagnostic::new(Code::HostsDiffer, format!("it does not see {} as the first host does", folder.display()))
        .on(folder)
        .help("mount the same storage at the same path on all hosts, or give the storage `scope = host`")
}

pub fn lock_file(directory: &Directory, mode: Lock) -> Result<File, Diagnostic> {
    let path = directory.path();
    // A reader may have no right to write here, and NFS grants an exclusive lock only to a writer.
    let access = if mode == Lock::Shared { OFlags::RDONLY } else { OFlags::RDWR };
    let file = directory
        .open_file(LOCK_NAME, access)
        .or_else(|_| directory.open_file(LOCK_NAME, access | OFlags::CREATE))
        .map_err(|error| Diagnostic::io("lock", &path.join(LOCK_NAME), &error))?;
    if file.metadata().is_ok_and(|status| ![0, SIGNATURE_LEN].contains(&status.len())) {
        return Err(Foreign::content(&path.join(LOCK_NAME)).into());
    }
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
        TryLockError::WouldBlock => busy(folder),
    }
}

fn busy(folder: &Path) -> Diagnostic {
    Diagnostic::new(Code::DatasetBusy, format!("another wlrun is using {}", folder.display())).on(folder).help(SHARING)
}
