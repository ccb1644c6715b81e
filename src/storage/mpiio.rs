//! File access through MPI-IO.
//!
//! All hosts must make the same collective calls. A host therefore makes its calls one at a time. When it has no
//! requests left, it makes empty calls until all hosts have finished.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::Access;
use super::layer::{Layer, LayerFile};
use crate::cluster::{File, Files};

pub struct MpiIo {
    calls: Arc<dyn Files>,
    writes: bool,
    hints: Vec<(&'static str, String)>,
    /// Each hint that the library did not accept as given, with the value that the library uses instead.
    untaken: OnceLock<Vec<(&'static str, Option<String>)>>,
    collective: Option<Collective>,
    is_romio: OnceLock<bool>,
}

struct Collective {
    channel: usize,
    path: PathBuf,
    /// The open file and its size, during an epoch.
    open: Mutex<Option<(File, u64)>>,
}

/// A worker's file, or `None` for its share in the collective one.
struct MpiFile(Arc<MpiIo>, Option<File>);

impl std::fmt::Debug for MpiIo {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "MPI-IO with {:?}", self.hints)
    }
}

impl MpiIo {
    /// For collective I/O, `collective` has the communicator of all hosts and the path of the shared file.
    pub fn new(
        calls: Arc<dyn Files>,
        writes: bool,
        hints: Vec<(&'static str, String)>,
        collective: Option<(usize, PathBuf)>,
    ) -> Self {
        let collective = collective.map(|(channel, path)| Collective { channel, path, open: Mutex::new(None) });
        Self { calls, writes, hints, untaken: OnceLock::new(), collective, is_romio: OnceLock::new() }
    }

    /// Whether the process has had only one call in flight at a time. ROMIO holds a global lock during each call.
    pub fn is_serial(&self) -> bool {
        self.collective.is_some() || self.is_romio.get() == Some(&true)
    }

    pub fn untaken_hints(&self) -> &[(&'static str, Option<String>)] {
        self.untaken.get().map_or(&[], Vec::as_slice)
    }

    fn open_file(&self, channel: Option<usize>, path: &Path) -> Result<File, String> {
        let has_colon = path.as_os_str().as_encoded_bytes().contains(&b':');
        let advice = if has_colon { "; MPICH takes what comes before a `:` for a kind of file system" } else { "" };
        let file = self.calls.open(channel, path, self.writes, &self.hints).map_err(|error| error + advice)?;
        let untaken = |(key, given): &(&'static str, String)| {
            Some((*key, self.calls.hint(&file, key).ok()?)).filter(|(_, taken)| taken.as_ref() != Some(given))
        };
        // Every file of ROMIO's has this hint, and wlrun sets it only for collective calls.
        self.is_romio.get_or_init(|| self.calls.hint(&file, "romio_cb_read").is_ok_and(|value| value.is_some()));
        self.untaken.get_or_init(|| self.hints.iter().filter_map(untaken).collect());
        Ok(file)
    }

    fn shared<'a>(&self, collective: &'a Collective) -> Result<MutexGuard<'a, Option<(File, u64)>>, String> {
        let mut open = collective.open.lock().unwrap_or_else(PoisonError::into_inner);
        if open.is_none() {
            let file = self.open_file(Some(collective.channel), &collective.path)?;
            *open = Some(self.calls.size(&file).map(|size| (file, size))?);
        }
        Ok(open)
    }

    /// Ends an epoch of collective calls, once this host has no more requests.
    pub fn finish(&self, syncs: bool) -> io::Result<()> {
        let Some(collective) = &self.collective else { return Ok(()) };
        let finish = |(file, _)| {
            while self.calls.any(collective.channel, false)? {
                self.calls.transfer(&file, 0, &mut [])?;
            }
            if syncs {
                self.calls.sync(&file)?;
            }
            self.calls.close(file)
        };
        self.shared(collective).and_then(|mut open| open.take().map_or(Ok(()), finish)).map_err(io::Error::other)
    }
}

impl Layer for MpiIo {
    fn open(self: Arc<Self>, below: &Access, name: &str, _: Option<u64>) -> io::Result<Box<dyn LayerFile>> {
        below.make_folders(name)?;
        let path = below.directory.path().join(name);
        let opened = match &self.collective {
            Some(collective) => self.shared(collective).map(|_| None),
            None => self.open_file(None, &path).map(Some),
        };
        // The operating system's error explains best why a file cannot be opened.
        let file = opened.map_err(|error| match path.metadata() {
            Err(cause) if !self.writes => cause,
            _ => io::Error::other(error),
        })?;
        Ok(Box::new(MpiFile(self, file)))
    }
}

impl LayerFile for MpiFile {
    fn len(&self) -> io::Result<u64> {
        let Self(mpi, file) = self;
        match (file, &mpi.collective) {
            (None, Some(collective)) => mpi.shared(collective).map(|open| open.as_ref().map_or(0, |(_, size)| *size)),
            _ => file.as_ref().map_or(Ok(0), |file| mpi.calls.size(file)),
        }
        .map_err(io::Error::other)
    }

    fn transfer(&self, offset: u64, bytes: &mut [u8], _is_data: bool) -> io::Result<usize> {
        let Self(mpi, file) = self;
        let mut together = |collective: &Collective| {
            let open = mpi.shared(collective)?;
            let (file, size) = open.as_ref().expect("it has just been opened");
            // A collective read may count bytes beyond the end as read.
            let len = if mpi.writes { bytes.len() } else { bytes.len().min(size.saturating_sub(offset) as usize) };
            mpi.calls.any(collective.channel, true)?;
            mpi.calls.transfer(file, offset, &mut bytes[..len])
        };
        match (file, &mpi.collective) {
            (None, Some(collective)) => together(collective),
            _ => file.iter().try_fold(0, |_, file| mpi.calls.transfer(file, offset, bytes)),
        }
        .map_err(io::Error::other)
    }

    fn sync(&self) -> io::Result<()> {
        self.1.iter().try_for_each(|file| self.0.calls.sync(file)).map_err(io::Error::other)
    }

    fn close(self: Box<Self>, _is_cut: bool) -> io::Result<u64> {
        self.1.map_or(Ok(()), |file| self.0.calls.close(file)).map(|()| 0).map_err(io::Error::other)
    }
}
