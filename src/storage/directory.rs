//! An open folder. Names are relative to it, which spares each open a walk down the whole path.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustix::fs::{AtFlags, Mode, OFlags, RawMode};

use super::file_lease::Fence;
use super::location::{Location, unless_missing};
use super::mounts::is_unsupported;
use super::node::Node;
use super::remote::{Client, RequestMetrics, wait_for};
use crate::base::diagnostic::Diagnostic;
use crate::base::os::{self, CachedName, Medium};
use crate::base::stamp::Stamps;

pub(super) const FILE_MODE: RawMode = 0o666;
pub(super) const FOLDER_MODE: RawMode = 0o777;

#[derive(Debug)]
pub struct Directory {
    pub location: Location,
    /// The open folder, or `None` in a store.
    handle: Option<File>,
    /// The user's own data may be made of links. Below a folder of wlrun's, none is followed.
    follows_links: bool,
    /// The sizes and times that the user's files must still have when they are opened.
    stamps: Option<Arc<Stamps>>,
    /// The fence of the lease that protects the folder, if a lease does.
    fence: OnceLock<Fence>,
}

impl Directory {
    /// Opens a folder of the user's own data, which is only ever read.
    pub fn open_existing(location: &Location) -> Result<Self, Diagnostic> {
        Ok(Self { follows_links: true, ..Self::open(location)? })
    }

    pub fn open(location: &Location) -> Result<Self, Diagnostic> {
        let open =
            || rustix::fs::open(&location.path, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
        let handle =
            (!location.is_remote()).then(open).transpose().map_err(|error| location.fault("open", &error.into()))?;
        Ok(Self {
            location: location.clone(),
            handle: handle.map(File::from),
            follows_links: false,
            stamps: None,
            fence: OnceLock::new(),
        })
    }

    /// The same folder, in which an open fails if the file has changed since it got its stamp.
    pub fn expecting(self, stamps: Option<Arc<Stamps>>) -> Self {
        Self { stamps, ..self }
    }

    /// Makes every later request in this folder fail once a lease is lost.
    pub fn fence_with(&self, fence: &Fence) {
        _ = self.fence.set(fence.clone());
    }

    /// Whether the folder is on a FUSE mount, which may be a bucket that only looks like a file system.
    pub fn is_fuse(&self) -> bool {
        self.handle.as_ref().is_some_and(|folder| os::medium(folder.as_fd()) == Medium::Fuse)
    }

    /// Whether the mount refuses to change a file after it was closed. `name` is a file of wlrun's, and stays as it is.
    pub fn is_write_once(&self, name: &str) -> bool {
        self.is_fuse() && self.open_file(name, OFlags::WRONLY).is_err_and(|error| is_unsupported(&error))
    }

    /// Opens an existing file of wlrun's to write it from its start. A bucket mount may not truncate a file, so on FUSE
    /// a new file takes the old file's place.
    pub fn open_emptied(&self, name: &str) -> io::Result<File> {
        if self.is_fuse() {
            self.node(name)?.expect_file(true)?;
            self.remove(name)?;
        }
        self.open_file(name, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC)
    }

    /// Whether a file that was cut short can be completed. A store cannot append, and a FUSE mount may be a store.
    pub fn can_append(&self) -> bool {
        !self.location.is_remote() && !self.is_fuse()
    }

    pub fn cached_name(&self, name: &str) -> CachedName {
        self.handle.as_ref().map_or(CachedName::Unknown, |folder| os::cached_name(folder, name.as_ref()))
    }

    pub fn path(&self) -> &Path {
        &self.location.path
    }

    /// Returns the same folder, with its store's requests counted in `metrics`.
    pub fn counted_by(self: &Arc<Self>, metrics: &Arc<RequestMetrics>) -> Arc<Self> {
        let Some(client) = &self.location.client else { return self.clone() };
        let location = Location { client: Some(client.counted_by(metrics)), ..self.location.clone() };
        Arc::new(Self {
            location,
            handle: None,
            follows_links: self.follows_links,
            stamps: None,
            fence: OnceLock::new(),
        })
    }

    /// The client and a file's key, unless it is on a file system.
    pub fn object(&self, name: &str) -> Option<(&Client, String)> {
        let (client, folder) = self.location.object()?;
        // A directory that is itself one file of a dataset has the name `.`, which a key cannot hold.
        let key = match name.strip_prefix("./").unwrap_or(name) {
            "." => folder.into(),
            name if folder.is_empty() => name.into(),
            name => [folder, "/", name].concat(),
        };
        Some((client, key))
    }

    pub(super) fn descriptor(&self) -> io::Result<BorrowedFd<'_>> {
        self.fence.get().map_or(Ok(()), Fence::check)?;
        self.handle.as_ref().map(File::as_fd).ok_or_else(|| io::Error::other("this needs a file system"))
    }

    /// The flags that keep an open from following a link, or from waiting for the other end of a FIFO.
    pub(super) fn guard_flags(&self) -> OFlags {
        if self.follows_links { OFlags::empty() } else { OFlags::NOFOLLOW | OFlags::NONBLOCK }
    }

    pub fn node(&self, name: &str) -> io::Result<Node> {
        let flags = if self.follows_links { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW };
        let found = match self.object(name) {
            Some((client, key)) => wait_for(client.len(&key)).map(|len| Node::File { len, links: 1 }),
            None => {
                rustix::fs::statat(self.descriptor()?, name, flags).map(|status| Node::of(&status)).map_err(Into::into)
            }
        };
        Ok(unless_missing(found)?.unwrap_or(Node::Missing))
    }

    /// Opens a file, after checking that it is a regular file. This is wlrun's own bookkeeping, which no tracer sees.
    pub fn open_file(&self, name: &str, flags: OFlags) -> io::Result<File> {
        if !flags.contains(OFlags::EXCL) {
            self.node(name)?.expect_file(flags.intersects(OFlags::WRONLY | OFlags::RDWR))?;
        }
        let folder = self.descriptor()?;
        let flags = flags | self.guard_flags() | OFlags::CLOEXEC;
        let open = || rustix::fs::openat(folder, name, flags, Mode::from(FILE_MODE));
        self.unless_changed(name, rustix::io::retry_on_intr(open).map(File::from).map_err(Into::into))
    }

    /// Opens a file with one call, as a real job does.
    #[inline(always)]
    pub(super) fn open_timed(&self, name: &str, flags: OFlags) -> io::Result<File> {
        self.unless_changed(name, super::calls::open_at(self.descriptor()?, name, flags | OFlags::CLOEXEC, FILE_MODE))
    }

    /// Passes on the outcome of an open, unless the file has changed since it was scanned.
    pub(super) fn unless_changed(&self, name: &str, opened: io::Result<File>) -> io::Result<File> {
        match &self.stamps {
            Some(stamps) => stamps.check(name, opened),
            None => opened,
        }
    }

    fn len(&self, name: &str, flags: AtFlags) -> io::Result<u64> {
        match self.object(name) {
            Some((client, key)) => wait_for(client.len(&key)),
            None => Ok(rustix::fs::statat(self.descriptor()?, name, flags)?.st_size as u64),
        }
    }

    pub(super) fn stat(&self, name: &str) -> io::Result<u64> {
        self.len(name, AtFlags::empty()).map(|_| 0)
    }

    /// The length of a file, or `None` if nothing has that name.
    pub fn len_of(&self, name: &str) -> io::Result<Option<u64>> {
        unless_missing(self.len(name, AtFlags::SYMLINK_NOFOLLOW))
    }

    /// Whether anything has the name that a file, or else a folder, is to get.
    pub fn is_taken(&self, name: &str, is_folder: bool) -> Result<bool, Diagnostic> {
        let location = self.location.join(name);
        let found = if is_folder && location.is_remote() {
            location.exists()
        } else {
            self.len_of(name).map(|len| len.is_some())
        };
        found.map_err(|error| location.fault("look at", &error))
    }

    pub(super) fn delete(&self, name: &str, is_folder: bool) -> io::Result<u64> {
        let flags = if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        match self.object(name) {
            Some((client, key)) if is_folder => wait_for(client.tidy(&key))?,
            Some((client, key)) => wait_for(client.delete(&key))?,
            None => rustix::fs::unlinkat(self.descriptor()?, name, flags)?,
        }
        Ok(0)
    }

    pub fn mkdir(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::mkdirat(self.descriptor()?, name, Mode::from(FOLDER_MODE))?)
    }

    pub fn rename(&self, name: &str, new_name: &str) -> io::Result<()> {
        let folder = self.descriptor()?;
        Ok(rustix::fs::renameat(folder, name, folder, new_name)?)
    }

    /// Removes an empty folder. A missing folder is not an error.
    pub fn remove_folder(&self, name: &str) -> io::Result<()> {
        unless_missing(self.delete(name, true)).map(drop)
    }

    /// Removes a file. A missing file is not an error.
    pub fn remove(&self, name: &str) -> io::Result<()> {
        unless_missing(self.delete(name, false)).map(drop)
    }

    /// Removes what a killed upload has left of a file.
    pub fn remove_draft(&self, name: &str) -> io::Result<()> {
        self.object(name).map_or(Ok(()), |(client, key)| wait_for(client.tidy(&key)))
    }

    /// Makes the folder's entries durable, as a store's always are. A bucket mount has no such call, and needs none.
    pub fn sync(&self) -> io::Result<()> {
        match self.handle.iter().try_for_each(File::sync_all) {
            Err(error) if is_unsupported(&error) => Ok(()),
            synced => synced,
        }
    }

    /// Syncs the whole file system with one call, since one call per file would take far longer on small files.
    pub fn sync_file_system(&self) -> Result<(), Diagnostic> {
        self.handle.iter().try_for_each(os::sync_file_system).map_err(|error| self.location.fault("sync", &error))
    }

    /// The alignment that direct I/O needs, found from one existing file. It is `None` if direct I/O is not supported.
    pub fn direct_alignment(&self, name: &str) -> io::Result<Option<u64>> {
        if self.location.is_remote() {
            return Ok(Some(1));
        }
        // Opening the file would cost the server requests, and such a file system has no device to ask.
        if os::is_networked(self.descriptor()?) {
            return Ok(Some(os::safe_alignment()));
        }
        let file = match self.open_file(name, OFlags::RDONLY | os::DIRECT) {
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => return Ok(None),
            opened => opened?,
        };
        Ok(os::direct_alignment(&file))
    }
}
