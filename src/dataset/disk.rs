//! Reads a file's index with plain blocking calls, outside any timed run.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rayon::prelude::*;

use super::Faults;
use crate::base::diagnostic::Diagnostic;
use crate::base::stamp::Stamp;
use crate::format::{self, Corruption, Object, ReadAt, Store};
use crate::lang::spec::ScanOptions;
use crate::storage::remote::wait_for;
use crate::storage::{Directory, Location, Source};

/// Zarr nests at most one folder for each axis.
const MAX_FOLDER_DEPTH: usize = 40;
/// The smallest and largest read-ahead on a store, where each request is expensive. The read-ahead doubles while reads
/// are sequential.
const READ_AHEAD: std::ops::Range<usize> = 64 << 10..8 << 20;

pub struct Disk<'a> {
    directory: &'a Directory,
    name: &'a str,
    is_read_whole: bool,
    options: Cow<'a, ScanOptions>,
    /// The storage's first error. It is kept here because the format readers report every failure as corruption.
    failure: Arc<OnceLock<Diagnostic>>,
}

struct Opened {
    source: Source,
    /// The latest bytes from a store, and their offset.
    window: Mutex<(u64, Vec<u8>)>,
    len: u64,
    path: Box<Path>,
    failure: Arc<OnceLock<Diagnostic>>,
}

impl Opened {
    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let fill = |offset, out: &mut [u8]| match self.source.read_fully(offset, out, false)? {
            len if len == out.len() => Ok(()),
            _ => Err(io::Error::from(io::ErrorKind::UnexpectedEof)),
        };
        let end = offset + out.len() as u64;
        if matches!(self.source, Source::File(_)) || out.len() >= READ_AHEAD.end || end > self.len {
            return fill(offset, out);
        }
        let (start, held) = &mut *self.window.lock().unwrap_or_else(PoisonError::into_inner);
        if offset < *start || end > *start + held.len() as u64 {
            let goes_on = (*start..*start + 2 * held.len() as u64).contains(&offset);
            let len = (2 * held.len() * usize::from(goes_on)).clamp(READ_AHEAD.start, READ_AHEAD.end).max(out.len());
            // Footers are read from the end backwards.
            *start = offset.min(self.len.saturating_sub(len as u64));
            held.resize(len.min(self.len as usize), 0);
            fill(*start, held).inspect_err(|_| held.clear())?;
        }
        out.copy_from_slice(&held[(offset - *start) as usize..][..out.len()]);
        Ok(())
    }
}

impl ReadAt for Opened {
    fn size(&self) -> u64 {
        self.len
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.read(offset, out).inspect_err(|error| _ = self.failure.set(Diagnostic::io("read", &self.path, error)))
    }
}

impl<'a> Disk<'a> {
    pub fn new(directory: &'a Directory, name: &'a str) -> Self {
        Self { directory, name, is_read_whole: false, options: Cow::default(), failure: Arc::default() }
    }

    /// Says whether the file is only read whole. If no phase splits or decodes it, its index need not list its samples.
    pub fn read_whole(self, is_read_whole: bool) -> Self {
        Self { is_read_whole, ..self }
    }

    pub fn with_options(self, options: &'a ScanOptions) -> Self {
        Self { options: Cow::Borrowed(options), ..self }
    }

    /// Calls `read` on the file, and turns a failure into a diagnostic.
    pub fn examine<T>(
        self,
        faults: Faults,
        read: impl FnOnce(&dyn Store) -> Result<T, Corruption>,
    ) -> Result<T, Diagnostic> {
        let path = self.directory.path().join(self.name);
        let look = |location: Location| match location.is_remote() {
            true if location.len()?.is_some() || location.exists()? => Ok(()),
            true => Err(io::ErrorKind::NotFound.into()),
            false => location.path.metadata().map(drop),
        };
        read(&self).map_err(|corruption| {
            self.failure.get().cloned().unwrap_or_else(|| match look(self.directory.location.join(self.name)) {
                Err(error) => faults.io("open", &path, &error),
                Ok(()) => faults.damaged(&path, corruption),
            })
        })
    }

    fn note(&self, action: &str, name: &str, error: &io::Error) {
        _ = self.failure.set(Diagnostic::io(action, &self.directory.path().join(name), error));
    }
}

impl Store for Disk<'_> {
    fn name(&self) -> &str {
        self.name
    }

    fn is_read_whole(&self) -> bool {
        self.is_read_whole
    }

    fn options(&self) -> &ScanOptions {
        &self.options
    }

    fn open(&self, name: &str) -> io::Result<Option<Object>> {
        // No phase opens a companion, such as an `.idx` file, so only the journal can tell that it has changed.
        if !Path::new(name).starts_with(self.name) {
            self.directory.location.join(name).note();
        }
        let opened = Source::open(self.directory, name).and_then(|source| Ok((source.len()?, source)));
        match opened {
            Ok((len, source)) => Ok(Some(Arc::new(Opened {
                source,
                window: Mutex::default(),
                len,
                path: self.directory.path().join(name).into(),
                failure: self.failure.clone(),
            }))),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(error).inspect_err(|error| self.note("open", name, error)),
        }
    }

    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let journal = self.directory.location.journal.as_ref();
        if let Some((client, key)) = self.directory.object(self.name) {
            let entries = wait_for(client.list(&key, true, |_| false))
                .inspect_err(|error| self.note("list", self.name, error))?;
            journal.inspect(|journal| journal.note_listing(self.name, &entries));
            return Ok(entries.into_iter().filter_map(|entry| Some((entry.name, entry.len?))).collect());
        }
        let root = self.directory.path().join(self.name);
        let mut found = Vec::new();
        let mut folders = vec![String::new()];
        let mut visit = || -> io::Result<()> {
            while let Some(folder) = folders.pop() {
                let path = root.join(&folder);
                journal.inspect(|journal| journal.note_path(&path));
                let names = path.read_dir()?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
                if !folder.is_empty() && are_chunks(&names) {
                    journal.inspect(|journal| journal.note_chunk_folder(&path));
                }
                let statuses =
                    names.par_iter().map(|name| path.join(name).metadata()).collect::<io::Result<Vec<_>>>()?;
                for (name, status) in names.iter().zip(statuses) {
                    let name = format!("{folder}{}", name.display());
                    if !status.is_dir() {
                        found.push((name, Stamp::of(&status)));
                    } else if name.matches('/').count() < MAX_FOLDER_DEPTH {
                        folders.push(name + "/");
                    }
                }
            }
            Ok(())
        };
        visit().inspect_err(|error| self.note("list", self.name, error))?;
        if let Some(journal) = journal {
            journal.note_objects(
                found.iter().map(|(name, stamp)| (format!("{}/{name}", self.name).into(), *stamp)).collect(),
            );
        }
        Ok(found.into_iter().map(|(name, stamp)| (name, stamp.len)).collect())
    }
}

/// Whether a folder inside a data file has entries, and no format finds the metadata of an array or a group among them.
fn are_chunks(names: &[OsString]) -> bool {
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    !names.is_empty() && format::folder_kind(&format::Folder { has: &has, read: &|_, _| Vec::new() }).is_none()
}
