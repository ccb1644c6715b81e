//! A file or a folder by its name, on a file system or in a store. All calls block, and none is timed.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::journal::Journal;
use super::node::Node;
use super::remote::{self, Client, Entry, wait_for};
use crate::base::diagnostic::Diagnostic;
use crate::lang::spec::{Connection, Url};

/// Requests to a store mostly wait, so many more are made at once than there are cores.
const REQUESTS_AT_ONCE: usize = 32;
/// A scan of a file system mostly waits for lookups.
const MIN_SCAN_THREADS: usize = 64;

#[derive(Clone, Debug)]
pub struct Location {
    /// A path or a URL.
    pub path: PathBuf,
    pub(super) client: Option<Client>,
    /// During a scan, the journal records each path on a file system that is looked at through this location.
    pub journal: Option<Arc<Journal>>,
}

pub(super) fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Location {
    pub fn local(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), client: None, journal: None }
    }

    pub fn reach(path: PathBuf, connection: &Connection) -> Result<Self, Diagnostic> {
        connection.check_applies(&path)?;
        let client = Url::of(&path).map(|url| remote::connect(url, connection)).transpose()?;
        Ok(Self { path, client, journal: None })
    }

    pub fn recorded_in(&self, journal: &Arc<Journal>) -> Self {
        Self { journal: Some(journal.clone()), ..self.clone() }
    }

    /// Tells the journal, if there is one, that a scan depends on this file or folder.
    pub fn note(&self) {
        if let (Some(journal), None) = (&self.journal, &self.client) {
            journal.note_path(&self.path);
        }
    }

    /// Another path on the same storage.
    pub fn with_path(&self, path: PathBuf) -> Self {
        Self { path, client: self.client.clone(), journal: self.journal.clone() }
    }

    pub fn is_remote(&self) -> bool {
        self.client.is_some()
    }

    /// The store's endpoints. A local folder has none.
    pub fn endpoints(&self) -> Vec<String> {
        self.client.iter().flat_map(Client::endpoints).cloned().collect()
    }

    /// The client and the key, unless it is on a file system.
    pub fn object(&self) -> Option<(&Client, &str)> {
        Some((self.client.as_ref()?, Url::of(&self.path)?.key))
    }

    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        self.with_path(self.path.join(name))
    }

    /// This location, and then its parent folders, up to the root or the bucket.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        let is_within = |path: &&Path| !self.is_remote() || Url::of(path).is_some();
        self.path.ancestors().take_while(is_within).map(|path| self.with_path(path.into()))
    }

    pub fn fault(&self, action: &str, error: &io::Error) -> Diagnostic {
        Diagnostic::io(action, &self.path, error)
    }

    /// The length of a file, or `None` if there is none.
    pub fn len(&self) -> io::Result<Option<u64>> {
        self.note();
        unless_missing(match self.object() {
            Some((_, "")) => return Ok(None),
            Some((client, key)) => wait_for(client.len(key)),
            None => self.path.metadata().map(|status| status.len()),
        })
    }

    /// Whether this folder holds `file`. Any error from a file system, or a store's denial of access, counts as no.
    pub fn has(&self, file: &str) -> Result<bool, Diagnostic> {
        match self.join(file).len() {
            Err(error) if self.is_remote() && error.kind() != ErrorKind::PermissionDenied => {
                Err(self.join(file).fault("look at", &error))
            }
            len => Ok(matches!(len, Ok(Some(_)))),
        }
    }

    /// Whether this folder exists. In an object store, a folder exists while it holds an object.
    pub fn exists(&self) -> io::Result<bool> {
        self.note();
        let Some((client, key)) = self.object() else { return self.path.try_exists() };
        Ok(!wait_for(client.list(key, true, |page| !page.is_empty()))?.is_empty())
    }

    /// Up to `max_bytes` bytes of a file, or `None` if there is none.
    pub fn read(&self, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
        self.note();
        let mut bytes = Vec::new();
        unless_missing(match self.object() {
            Some((client, key)) => wait_for(client.get(key, max_bytes)),
            None => (rustix::fs::stat(&self.path).map_err(Into::into))
                .and_then(|status| Node::of(&status).expect_file(false))
                .and_then(|()| File::open(&self.path)?.take(max_bytes).read_to_end(&mut bytes))
                .map(|_| bytes),
        })
    }

    /// The names of this folder's files and folders.
    pub fn names(&self) -> io::Result<Vec<String>> {
        self.note();
        let Some((client, key)) = self.object() else {
            return fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect();
        };
        let entries = wait_for(client.list(key, false, |_| false))?;
        Ok(entries.into_iter().map(|entry| entry.name.trim_end_matches('/').into()).collect())
    }

    /// The first name in this folder that `is_wanted`.
    pub fn find(&self, is_wanted: impl Fn(&str) -> bool) -> io::Result<Option<String>> {
        let Some((client, key)) = self.object() else {
            let names = unless_missing(fs::read_dir(&self.path))?.into_iter().flatten().flatten();
            return Ok(names
                .map(|entry| entry.file_name().to_string_lossy().into_owned())
                .find(|name| is_wanted(name)));
        };
        // Only files count, since some stores go on listing a folder that was emptied.
        let wanted = |entry: &Entry| entry.name.split('/').next().filter(|name| is_wanted(name)).map(String::from);
        let entries = wait_for(client.list(key, true, |page| page.iter().any(|entry| wanted(entry).is_some())))?;
        Ok(entries.iter().find_map(wanted))
    }

    /// A store makes folders as it needs them.
    pub fn create_folder(&self) -> Result<(), Diagnostic> {
        if self.is_remote() {
            Ok(())
        } else {
            fs::create_dir_all(&self.path).map_err(|error| self.fault("create", &error))
        }
    }

    /// Removes this folder if it is empty. Otherwise the call fails or does nothing.
    pub fn remove_folder(&self) -> io::Result<()> {
        self.object().map_or_else(|| fs::remove_dir(&self.path), |(client, key)| wait_for(client.tidy(key)))
    }

    /// Runs rayon's loops in `work` with as many threads as suits this storage.
    pub fn in_parallel<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let pool = || rayon::ThreadPoolBuilder::new().num_threads(self.requests_at_once()).build().ok();
        match self.is_remote().then(pool).flatten() {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    /// Runs rayon's loops in `work` with enough threads to hide the latency of a scan's lookups.
    pub fn scan_in_parallel<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let threads =
            if self.is_remote() { self.requests_at_once() } else { self.requests_at_once().max(MIN_SCAN_THREADS) };
        match rayon::ThreadPoolBuilder::new().num_threads(threads).build() {
            Ok(pool) => pool.install(work),
            Err(_) => work(),
        }
    }

    pub fn requests_at_once(&self) -> usize {
        crate::base::host::cores().max(if self.is_remote() { REQUESTS_AT_ONCE } else { 1 })
    }
}
