//! A lock on a folder of a file system: `flock` where that works, and a lease where it does not.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;

use rustix::fs::OFlags;

use super::file_lease::{Fence, FileLease};
use super::mounts::is_unsupported;
use super::{Directory, Node};
use crate::base::os;

/// A reader that may not write to a file system without `flock` has neither a file nor a lease.
#[derive(Debug)]
pub struct FileLock {
    /// The file on which this process holds a `flock`.
    pub file: Option<File>,
    pub lease: Option<FileLease>,
    pub fence: Fence,
}

impl FileLock {
    /// Locks the file `name`, which is created if it is missing. Any leases are in the subfolder `leases`. Returns `None`
    /// if another process's lock conflicts with this one.
    pub fn take(directory: &Directory, name: &str, leases: &str, is_exclusive: bool) -> io::Result<Option<Self>> {
        let mut lock = Self { file: None, lease: None, fence: Fence::default() };
        // Unless a FUSE program implements `flock`, the call succeeds and excludes only the processes of this machine.
        if !directory.is_fuse() {
            // A reader may have no right to write here, and NFS grants an exclusive lock only to a writer.
            let access = if is_exclusive { OFlags::RDWR } else { OFlags::RDONLY };
            let file =
                directory.open_file(name, access).or_else(|_| directory.open_file(name, access | OFlags::CREATE))?;
            match if is_exclusive { file.try_lock() } else { file.try_lock_shared() } {
                Ok(()) if has_name(&file, directory, name) => lock.file = Some(file),
                // The previous holder has removed the file, or another process holds it.
                Ok(()) | Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) if !is_unsupported(&error) => return Err(error),
                Err(TryLockError::Error(_)) => {}
            }
        }
        match directory.node(leases)? {
            Node::Missing if lock.file.is_some() => return Ok(Some(lock)),
            // If the folder exists, `flock` has failed for another process, which can see only a lease.
            Node::Missing | Node::Folder => {}
            other => return Err(io::Error::other(format!("`{leases}` is {}", other.noun()))),
        }
        let leases = directory.path().join(leases);
        match FileLease::take(&leases, is_exclusive, &lock.fence) {
            Ok(None) => return Ok(None),
            Ok(lease) => lock.lease = lease,
            Err(error) if !is_exclusive && is_read_only(&error) => {
                return Ok((!FileLease::has_writer(&leases)?).then_some(lock));
            }
            Err(error) => return Err(error),
        }
        directory.fence_with(&lock.fence);
        if lock.file.is_none() {
            match directory.path().join(name).symlink_metadata() {
                Ok(status) if os::has_conflicting_flock(&status, is_exclusive) => return Ok(None),
                Err(_) if is_exclusive => directory.open_file(name, OFlags::WRONLY | OFlags::CREATE)?.sync_all()?,
                _ => {}
            }
        }
        Ok(Some(lock))
    }

    /// Fails if a lease is no longer held.
    pub fn confirm(&self) -> io::Result<()> {
        self.lease.iter().try_for_each(FileLease::confirm)
    }

    /// Turns an exclusive lock into a shared lock.
    pub fn share(&self) -> Result<(), TryLockError> {
        self.lease.iter().try_for_each(FileLease::share).map_err(TryLockError::Error)?;
        self.file.iter().try_for_each(File::try_lock_shared)
    }
}

fn has_name(file: &File, directory: &Directory, name: &str) -> bool {
    let named = directory.path().join(name).symlink_metadata();
    named.is_ok_and(|named| file.metadata().is_ok_and(|open| open.ino() == named.ino()))
}

fn is_read_only(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) || is_unsupported(error)
}
