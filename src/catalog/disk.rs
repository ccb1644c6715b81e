//! Reads a file's index with plain blocking calls, outside any timed run.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustix::fs::OFlags;

use super::Faults;
use crate::diagnostic::Diagnostic;
use crate::format::{Damage, Object, ReadAt, Store};
use crate::storage::Directory;

/// Zarr nests a folder for each axis at most.
const DEEPEST_FOLDER: usize = 40;

pub struct Disk<'a> {
    directory: &'a Directory,
    name: &'a str,
    /// Formats report any failure as damage, so what storage said is kept apart.
    failure: Arc<OnceLock<Diagnostic>>,
}

struct Opened {
    file: File,
    len: u64,
    path: Box<Path>,
    failure: Arc<OnceLock<Diagnostic>>,
}

impl ReadAt for Opened {
    fn size(&self) -> u64 {
        self.len
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.file
            .read_exact_at(out, offset)
            .inspect_err(|error| _ = self.failure.set(Diagnostic::io("read", &self.path, error)))
    }
}

/// Gives `read` the file called `name`.
pub fn examine<T>(
    directory: &Directory,
    name: &str,
    faults: Faults,
    read: impl FnOnce(&dyn Store) -> Result<T, Damage>,
) -> Result<T, Diagnostic> {
    let (disk, path) = (Disk { directory, name, failure: Arc::default() }, directory.path.join(name));
    read(&disk).map_err(|damage| match (disk.failure.get(), path.metadata()) {
        (Some(failure), _) => failure.clone(),
        (_, Err(error)) => faults.io("open", &path, &error),
        _ => faults.damaged(&path, damage),
    })
}

impl Disk<'_> {
    fn note(&self, action: &str, name: &str, error: &io::Error) {
        _ = self.failure.set(Diagnostic::io(action, &self.directory.path.join(name), error));
    }
}

impl Store for Disk<'_> {
    fn name(&self) -> &str {
        self.name
    }

    fn open(&self, name: &str) -> io::Result<Option<Object>> {
        // Opening a pipe would otherwise wait for a writer.
        let opened = self
            .directory
            .open_file(name, OFlags::RDONLY | OFlags::NONBLOCK)
            .and_then(|file| Ok((file.metadata()?.len(), file)));
        match opened {
            Ok((len, file)) => Ok(Some(Arc::new(Opened {
                file,
                len,
                path: self.directory.path.join(name).into(),
                failure: self.failure.clone(),
            }))),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(error).inspect_err(|error| self.note("open", name, error)),
        }
    }

    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let (root, mut found, mut folders) = (self.directory.path.join(self.name), Vec::new(), vec![String::new()]);
        let mut visit = || {
            while let Some(folder) = folders.pop() {
                for entry in root.join(&folder).read_dir()? {
                    let entry = entry?;
                    let (name, status) = (format!("{folder}{}", entry.file_name().display()), entry.path().metadata()?);
                    match status.is_dir() {
                        true => folders.extend((name.matches('/').count() < DEEPEST_FOLDER).then(|| name + "/")),
                        false => found.push((name, status.len())),
                    }
                }
            }
            Ok(())
        };
        visit().inspect_err(|error| self.note("list", self.name, error)).map(|()| found)
    }
}
