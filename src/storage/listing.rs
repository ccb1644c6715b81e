//! The back end of a `list` phase. It opens folders where the other back ends open files, and each call blocks.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;

use rustix::fs::OFlags;

use super::file::{Access, close, not_open};
use super::remote::{PagedListing, wait_for};
use super::threads::Threads;
use super::{Backend, Completion, Directory, KeptFile, Request, Tag};
use crate::base::os;

/// glibc's `readdir` asks for one block of the file system at a time, within these limits.
const MIN_BUFFER_BYTES: u64 = 32 << 10;
const MAX_BUFFER_BYTES: u64 = 1 << 20;

/// The answer to one request for a folder's entries. A completion carries it as a number.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    pub entries: u64,
    pub is_last: bool,
}

impl From<Page> for u64 {
    fn from(page: Page) -> Self {
        page.entries << 1 | Self::from(page.is_last)
    }
}

impl From<u64> for Page {
    fn from(value: u64) -> Self {
        Self { entries: value >> 1, is_last: value & 1 == 1 }
    }
}

enum OpenFolder {
    Local { file: File, buffer_bytes: usize },
    Prefix(PagedListing),
}

pub struct Lister {
    accesses: Vec<Access>,
    /// The back end of the other members of a `mix` or an `each`.
    files: Threads,
    /// Each worker's open folder.
    folders: Vec<Option<OpenFolder>>,
    buffer: Vec<MaybeUninit<u8>>,
}

impl Lister {
    pub fn new(accesses: Vec<Access>, workers: usize, helpers: usize) -> io::Result<Self> {
        let files = Threads::new(accesses.clone(), workers, helpers)?;
        Ok(Self { accesses, files, folders: (0..workers).map(|_| None).collect(), buffer: Vec::new() })
    }
}

impl OpenFolder {
    /// On a file system, this makes the calls of `opendir`. On a store, it makes no request.
    fn open(directory: &Directory, name: &str) -> io::Result<Self> {
        if let Some((client, key)) = directory.object(name) {
            return client.paged_listing(&key).map(Self::Prefix);
        }
        let file = directory.open_timed(name, OFlags::RDONLY | OFlags::DIRECTORY | directory.guard_flags())?;
        let buffer_bytes = file.metadata()?.blksize().clamp(MIN_BUFFER_BYTES, MAX_BUFFER_BYTES) as usize;
        Ok(Self::Local { file, buffer_bytes })
    }

    fn next_page(&self, buffer: &mut Vec<MaybeUninit<u8>>) -> io::Result<Page> {
        match self {
            Self::Local { file, buffer_bytes } => {
                buffer.resize(*buffer_bytes, MaybeUninit::uninit());
                let entries = os::count_next_entries(file, buffer)?;
                Ok(Page { entries: entries.unwrap_or(0), is_last: entries.is_none() })
            }
            Self::Prefix(listing) => {
                let (entries, has_more) = wait_for(listing.next_page())?;
                Ok(Page { entries: entries.len() as u64, is_last: !has_more })
            }
        }
    }
}

impl Backend for Lister {
    fn put_aside(&mut self, worker: u32) -> Option<KeptFile> {
        self.files.put_aside(worker)
    }

    fn take_up(&mut self, worker: u32, file: KeptFile) {
        self.files.take_up(worker, file);
    }

    fn reap(&mut self, done: &mut Vec<Completion>) {
        self.files.reap(done);
    }

    fn submit(&mut self, tag: Tag, request: Request) -> Option<Completion> {
        let access = &self.accesses[tag.worker as usize % self.accesses.len()];
        if !access.lists_folders {
            return self.files.submit(tag, request);
        }
        let slot = &mut self.folders[tag.worker as usize];
        let result = match request {
            Request::Open { name, .. } => OpenFolder::open(&access.directory, name).map(|folder| {
                *slot = Some(folder);
                0
            }),
            Request::List { .. } => {
                slot.as_ref().ok_or_else(not_open).and_then(|folder| folder.next_page(&mut self.buffer)).map(u64::from)
            }
            Request::Close { .. } => match slot.take() {
                Some(OpenFolder::Local { file, .. }) => close(file),
                _ => Ok(0),
            },
            _ => Err(io::ErrorKind::Unsupported.into()),
        };
        Some(Completion { tag, result, buffer: None })
    }
}
