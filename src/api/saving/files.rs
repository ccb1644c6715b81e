//! Saves files so that none is lost or left half written, even beside other runs.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::diagnostic::Diagnostic;
use crate::storage::{Directory, FileLock, Location, mounts};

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
    let placed = written.and_then(|()| move_path(&draft, path)).inspect_err(|_| _ = fs::remove_file(&draft));
    placed.map(|()| path.display().to_string()).map_err(|error| Diagnostic::io("write", path, &error))
}

/// Renames a file or a folder. On a mount without `rename`, each file is copied, and is removed only once its copy is
/// whole.
pub fn move_path(from: &Path, to: &Path) -> io::Result<()> {
    let refusal = match fs::rename(from, to) {
        Err(error) if mounts::is_unsupported(&error) => error,
        renamed => return renamed,
    };
    let kind = from.symlink_metadata()?.file_type();
    if kind.is_dir() {
        fs::create_dir(to)?;
        for entry in from.read_dir()?.collect::<io::Result<Vec<_>>>()? {
            move_path(&entry.path(), &to.join(entry.file_name()))?;
        }
        // A bucket mount forgets a folder with its last file.
        return if is_taken(from) { fs::remove_dir(from) } else { Ok(()) };
    }
    if !kind.is_file() {
        return Err(refusal);
    }
    if is_taken(to) {
        fs::remove_file(to)?;
    }
    let mut copy = File::create_new(to)?;
    let copied = File::open(from).and_then(|mut file| io::copy(&mut file, &mut copy)).and_then(|_| copy.sync_all());
    drop(copy);
    copied.inspect_err(|_| _ = fs::remove_file(to))?;
    fs::remove_file(from)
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
    present.try_for_each(|name| move_path(&folder.join(name), &aside(name, number)))
}

/// A lock on a file that exists only while it is held, or after its holder was killed.
pub struct FolderLock {
    path: PathBuf,
    _lock: FileLock,
}

impl FolderLock {
    /// Returns `None` if another process holds the lock, unless `waits` is set.
    pub fn take(folder: &Path, name: &str, waits: bool) -> Result<Option<Self>, Diagnostic> {
        const POLLING: Duration = Duration::from_millis(10);
        let directory = Directory::open(&Location::local(folder))?;
        let path = folder.join(name);
        loop {
            match FileLock::take(&directory, name, &format!("{name}-leases"), true) {
                Ok(Some(lock)) => return Ok(Some(Self { path, _lock: lock })),
                Ok(None) if waits => std::thread::sleep(POLLING),
                Ok(None) => return Ok(None),
                Err(error) => return Err(Diagnostic::io("lock", &path, &error)),
            }
        }
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        if self.path.symlink_metadata().is_ok_and(|status| status.is_file() && status.len() == 0) {
            _ = fs::remove_file(&self.path);
        }
    }
}

pub fn write_json(out: &mut dyn Write, document: &impl serde::Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, document)?;
    out.write_all(b"\n")
}
