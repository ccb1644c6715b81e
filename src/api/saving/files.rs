//! Saves files so that none is lost or left half written, even beside other runs.

use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use crate::base::diagnostic::Diagnostic;
use crate::storage::{Directory, Location};

/// A hidden name beside `path` that no other process has, on any host.
pub fn draft_of(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().display();
    path.with_file_name(format!(".{name}.{:016x}", RandomState::new().hash_one(0)))
}

/// Writes a file so that it appears whole or not at all. Returns its path.
pub fn write_whole(path: &Path, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<String, Diagnostic> {
    let draft = draft_of(path);
    let written =
        File::create_new(&draft).map(BufWriter::new).and_then(|mut out| content(&mut out).and_then(|()| out.flush()));
    let placed = written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| _ = fs::remove_file(&draft));
    placed.map(|()| path.display().to_string()).map_err(|error| Diagnostic::io("write", path, &error))
}

/// Whether anything exists at `path`, even a dangling symbolic link.
pub fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Adds a number to each file in `names` that exists, so that `result.json` becomes `result.1.json`. All the files get
/// the same number, which is the lowest number that is free for every name.
pub fn set_aside(folder: &Path, names: &[&str]) -> io::Result<()> {
    let aside = |name: &str, number: u64| folder.join(name.replace('.', &format!(".{number}.")));
    let number = (1..).find(|number| !names.iter().any(|name| is_taken(&aside(name, *number)))).unwrap_or(0);
    let mut present = names.iter().filter(|name| is_taken(&folder.join(name)));
    present.try_for_each(|name| fs::rename(folder.join(name), aside(name, number)))
}

/// A lock on a file that exists only while it is held, or after its holder was killed.
pub struct FolderLock(Option<(PathBuf, File)>);

impl FolderLock {
    /// Returns `None` if another process holds the lock, unless `waits` is set. On a file system without locks, every
    /// call succeeds.
    pub fn take(folder: &Path, name: &str, waits: bool) -> Result<Option<Self>, Diagnostic> {
        let directory = Directory::open(&Location::local(folder))?;
        let path = folder.join(name);
        loop {
            let opened = directory.open_file(name, OFlags::RDWR | OFlags::CREATE);
            let file = opened.map_err(|error| Diagnostic::io("lock", &path, &error))?;
            let locked = if waits { file.lock().map_err(TryLockError::Error) } else { file.try_lock() };
            if matches!(locked, Err(TryLockError::WouldBlock)) {
                return Ok(None);
            }
            // The previous holder may have removed the file.
            let inode = |status: fs::Metadata| status.ino();
            if locked.is_err() || file.metadata().map(inode).ok() == path.symlink_metadata().map(inode).ok() {
                return Ok(Some(Self(Some((path, file)))));
            }
        }
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        if let Some((path, _file)) =
            self.0.take().filter(|(_, file)| file.metadata().is_ok_and(|status| status.len() == 0))
        {
            _ = fs::remove_file(path);
        }
    }
}

pub fn write_json(out: &mut dyn Write, document: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, document)?;
    out.write_all(b"\n")
}
