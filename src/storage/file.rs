//! Opening files inside a dataset's folder.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, Mode, OFlags, StatxFlags};

use super::gpu::Gpu;
use super::mpiio::MpiIo;
use super::tier::Tap;

/// What every device and file system accepts, for kernels that do not tell.
const SAFE_ALIGNMENT: u64 = 4096;
pub(super) const FILE_MODE: u32 = 0o666;

/// An open folder. Names are relative to it, which spares each open a walk down the whole path.
#[derive(Debug)]
pub struct Directory {
    pub path: PathBuf,
    handle: File,
}

impl Directory {
    pub fn open(path: &Path) -> io::Result<Self> {
        let handle = rustix::fs::open(path, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { path: path.into(), handle: handle.into() })
    }

    pub fn open_file(&self, name: &str, flags: OFlags) -> io::Result<File> {
        let open = || rustix::fs::openat(&self.handle, name, flags | OFlags::CLOEXEC, Mode::from(FILE_MODE));
        Ok(rustix::io::retry_on_intr(open)?.into())
    }

    /// The length of a file, or `None` if nothing has that name.
    pub fn len_of(&self, name: &str) -> io::Result<Option<u64>> {
        match rustix::fs::statat(&self.handle, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(status) => Ok(Some(status.st_size as u64)),
            Err(rustix::io::Errno::NOENT) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Makes the folder's entries durable.
    pub fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    /// One call for the whole file system, since one per file would take far longer on small files.
    pub fn sync_file_system(&self) -> io::Result<()> {
        Ok(rustix::fs::syncfs(&self.handle)?)
    }

    /// What direct I/O must be aligned to, learnt from one existing file. `None` if it is not supported.
    pub fn direct_alignment(&self, name: &str) -> io::Result<Option<u64>> {
        let file = match self.open_file(name, OFlags::RDONLY | OFlags::DIRECT) {
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => return Ok(None),
            opened => opened?,
        };
        Ok(match rustix::fs::statx(&file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN) {
            // Some file systems accept the flag and buffer all the same; they report zero.
            Ok(status) if status.stx_mask & StatxFlags::DIOALIGN.bits() != 0 => {
                Some(status.stx_dio_offset_align.into()).filter(|alignment| *alignment > 0)
            }
            _ => Some(SAFE_ALIGNMENT),
        })
    }
}

impl AsFd for Directory {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

/// How a phase opens its files.
#[derive(Clone, Debug)]
pub struct Access {
    pub directory: Arc<Directory>,
    pub writes: bool,
    pub is_direct: bool,
    /// Only blocking calls can take another way than the first.
    pub via: Via,
}

#[derive(Clone, Debug)]
pub enum Via {
    Itself,
    Tier(Arc<Tap>),
    /// What is written comes from the file of the same name there.
    CopyOf(Arc<Directory>),
    Mpi(Arc<MpiIo>),
    Gpu(Arc<Gpu>),
}

impl Access {
    /// For a thread that serves one of this host's ranks, with so many requests in flight.
    pub fn for_rank(&self, rank: usize, requests: usize) -> io::Result<Self> {
        let Via::Gpu(gpus) = &self.via else { return Ok(self.clone()) };
        Ok(Self { via: Via::Gpu(Arc::new(gpus.for_rank(rank, requests)?)), ..self.clone() })
    }

    pub(super) fn flags(&self) -> OFlags {
        // A writable mapping needs read access too. A link would lead to a file that is not wlrun's.
        let mode = if self.writes { OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW } else { OFlags::RDONLY };
        mode | OFlags::CLOEXEC | if self.is_direct { OFlags::DIRECT } else { OFlags::empty() }
    }

    pub(super) fn stat(&self, name: &str) -> io::Result<u64> {
        Ok(rustix::fs::statat(&self.directory.handle, name, AtFlags::empty()).map(|_| 0)?)
    }

    pub(super) fn delete(&self, name: &str, is_folder: bool) -> io::Result<u64> {
        let flags = if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        Ok(rustix::fs::unlinkat(&self.directory.handle, name, flags).map(|()| 0)?)
    }

    pub(super) fn open(&self, name: &str) -> io::Result<File> {
        self.directory.open_file(name, self.flags())
    }
}

pub(super) fn len_if(wanted: bool, file: &File) -> io::Result<u64> {
    if wanted { Ok(file.metadata()?.len()) } else { Ok(0) }
}

/// Reads until `out` is full or the file ends.
pub(super) fn read_fully(file: &File, offset: u64, out: &mut [u8], is_direct: bool) -> io::Result<usize> {
    let mut done = 0;
    // A direct read stops off a sector's boundary only at the end of the file, and may not go on from there.
    while done < out.len() && (!is_direct || done.is_multiple_of(512)) {
        match rustix::io::retry_on_intr(|| rustix::io::pread(file, &mut out[done..], offset + done as u64))? {
            0 => break,
            len => done += len,
        }
    }
    Ok(done)
}

/// Network file systems report failed writes on close, which dropping the file would hide.
#[allow(unsafe_code)]
pub fn close(file: File) -> io::Result<u64> {
    // SAFETY: the file gives up its descriptor, so nothing else closes or uses it.
    unsafe { rustix::io::try_close(file.into_raw_fd()) }?;
    Ok(0)
}

pub(super) fn not_open() -> io::Error {
    rustix::io::Errno::BADF.into()
}
