//! Opening files inside a dataset's folder.

use std::fs::File;
use std::io;
use std::sync::Arc;

use rustix::fs::OFlags;

pub use super::calls::close;
use super::layer::Layer;
use super::remote::PartSizing;
use super::{Directory, FirstOpens, Source};
use crate::lang::spec::WriteSyncs;

/// How a phase opens its files.
#[derive(Clone, Debug)]
pub struct Access {
    pub directory: Arc<Directory>,
    pub writes: bool,
    /// Whether the phase opens folders, and not files.
    pub lists_folders: bool,
    /// Whether opening a file to write it drops what it held.
    pub truncates: bool,
    /// Whether a file's folder may not exist yet.
    pub makes_folders: bool,
    pub is_direct: bool,
    pub syncs: WriteSyncs,
    /// Whether the bytes that are read are also used, for example to decode them.
    pub keeps_bytes: bool,
    pub part_sizing: PartSizing,
    /// The watch on the files that are opened for reading.
    pub first_opens: Option<Arc<FirstOpens>>,
    /// Only the blocking back end supports a layer.
    pub layer: Option<Arc<dyn Layer>>,
}

impl Access {
    /// Returns the access for a thread that serves one of this host's ranks with this queue depth.
    pub fn for_rank(&self, rank: usize, queue_depth: usize) -> io::Result<Self> {
        let Some(shared) = &self.layer else { return Ok(self.clone()) };
        let layer = shared.for_rank(rank, queue_depth)?.unwrap_or_else(|| shared.clone());
        Ok(Self { layer: Some(layer), ..self.clone() })
    }

    pub(super) fn flags(&self) -> OFlags {
        // A writable mapping needs read access too.
        let mode = if self.writes { OFlags::RDWR | OFlags::CREATE } else { OFlags::RDONLY };
        let mode = if self.truncates { mode | OFlags::TRUNC } else { mode };
        mode | OFlags::CLOEXEC | self.directory.guard_flags() | self.direct_flag() | self.sync_flag()
    }

    fn sync_flag(&self) -> OFlags {
        match self.syncs {
            WriteSyncs { on_each_write: false, .. } => OFlags::empty(),
            // rustix's `OFlags::DSYNC` has the value of `O_SYNC`.
            WriteSyncs { is_data_only: true, .. } => OFlags::from_bits_retain(libc::O_DSYNC as u32),
            _ => OFlags::SYNC,
        }
    }

    pub(super) fn direct_flag(&self) -> OFlags {
        if self.is_direct { crate::base::os::DIRECT } else { OFlags::empty() }
    }

    /// Opens a file for reading, in the phase's folder or in the folder that the phase copies.
    #[inline(always)]
    pub(super) fn source(&self, directory: &Directory, name: &str) -> io::Result<Source> {
        let source = Source::open_timed(directory, name, directory.guard_flags() | self.direct_flag())?;
        if let Source::File(file) = &source {
            self.note_open(name, file)?;
        }
        Ok(source)
    }

    /// Call this after opening a file for reading, and before reading it.
    pub(super) fn note_open(&self, name: &str, file: &File) -> io::Result<()> {
        self.first_opens.as_ref().map_or(Ok(()), |first_opens| first_opens.note(name, file))
    }

    pub(super) fn open(&self, name: &str) -> io::Result<File> {
        self.make_folders(name)?;
        let file = self.directory.open_timed(name, self.flags())?;
        if !self.writes {
            self.note_open(name, &file)?;
        }
        Ok(file)
    }

    /// Makes the folders that a file lies in, if they were not made beforehand.
    pub(super) fn make_folders(&self, name: &str) -> io::Result<()> {
        match name.rsplit_once('/') {
            Some((folder, _)) if self.makes_folders => std::fs::create_dir_all(self.directory.path().join(folder)),
            _ => Ok(()),
        }
    }
}

pub(super) fn len_if(wanted: bool, file: &File) -> io::Result<u64> {
    if wanted { Ok(file.metadata()?.len()) } else { Ok(0) }
}

pub(super) fn not_open() -> io::Error {
    rustix::io::Errno::BADF.into()
}
