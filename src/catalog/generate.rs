//! Writes the files that a dataset lacks.

use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;
use rustix::fs::OFlags;

use super::folder::Folder;
use super::marker::Marker;
use super::requests::read_layout;
use super::{Tally, unwritable};
use crate::diagnostic::{Code, Diagnostic};
use crate::format::{self, Encoder, Part};
use crate::host;
use crate::spec::{Content, Dataset, LARGEST_REQUEST};
use crate::storage::{self, Directory};
use crate::supervise::Cancel;

/// Small enough to be still in the processor's cache when the kernel copies it.
const REQUEST: u64 = 512 << 10;
/// Encoders together may take one part in this many of the memory.
const MOST_ENCODER_MEMORY_SHARE: u64 = 4;

/// What is left to generate of a dataset.
#[derive(Clone, Debug)]
pub struct Generation {
    pub(super) path: PathBuf,
    pub files: u64,
    /// An estimate, framing included.
    pub bytes: u128,
    /// Files before this index are taken to be whole.
    first: u64,
}

fn file_bytes(content: &Content) -> f64 {
    content.sample.mean_bytes() * content.samples_per_file as f64
        + format::estimate(content, 0, Part::Whole, LARGEST_REQUEST).framing
}

impl Generation {
    /// Changes nothing. With `recheck`, files that the marker calls whole are looked at too.
    pub fn survey(dataset: &Dataset, data: &Path, recheck: bool) -> Result<Self, Diagnostic> {
        let path = Folder::path_of(dataset, data);
        let marker = Folder::peek(dataset, &path)?;
        let first = if recheck { 0 } else { marker.complete_files.min(dataset.files) };
        let (claimed, each) = (marker.files.min(dataset.files), file_bytes(&dataset.content));
        let (mut files, mut bytes) = (dataset.files - claimed, (dataset.files - claimed) as f64 * each);
        if first < claimed {
            let directory = Directory::open(&path).map_err(|error| Diagnostic::io("open", &path, &error))?;
            let lacking = (first..claimed).into_par_iter().filter_map(|file| {
                let len = format::byte_range(&marker.spec, file, Part::Whole).map_or(each, |(_, len)| len as f64);
                resume_offset(&directory, &marker, file).map(|offset| (1, len - offset as f64))
            });
            let lacking = lacking.reduce(|| (0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
            (files, bytes) = (files + lacking.0, bytes + lacking.1);
        }
        Ok(Self { path, files, bytes: bytes as u128, first })
    }

    /// The folder must be locked exclusively.
    pub fn run(&self, folder: &Folder, tally: &Tally, cancel: &Cancel) -> Result<(), Diagnostic> {
        let before = folder.marker();
        folder.claim(true)?;
        tally.total.store(self.bytes as u64, Relaxed);
        // Each thread holds one file open and, for a table, a few copies of one chunk.
        let per_thread = 3
            * format::estimate(&folder.content, 0, Part::Whole, REQUEST).decoded_at_once
            * u64::from(folder.content.format.is_table());
        let by_memory = host::memory_bytes() / MOST_ENCODER_MEMORY_SHARE / (per_thread + REQUEST);
        let threads = host::cores().min(by_memory as usize).min(host::spare_descriptors() / 2).max(1);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        let pool = pool.map_err(|error| Diagnostic::new(Code::Io, format!("cannot start threads: {error}")))?;
        // Threads take files in order, so that an interrupted run leaves few gaps.
        let next = AtomicU64::new(self.first);
        let work = |_: rayon::BroadcastContext| {
            let mut buffer = vec![0; REQUEST as usize];
            let mut files =
                std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|file| *file < folder.files);
            let written = files.try_for_each(|file| match resume_offset(&folder.directory, &before, file) {
                Some(offset) => write_file(folder, file, offset, &mut buffer, tally, cancel),
                None => cancel.check(),
            });
            written.inspect_err(|_| next.store(folder.files, Relaxed))
        };
        pool.broadcast(work).into_iter().collect::<Result<(), _>>()?;
        if tally.files.load(Relaxed) > 0 || before.complete_files < folder.files {
            folder
                .directory
                .sync_file_system()
                .map_err(|error| Diagnostic::io("sync", &folder.directory.path, &error))?;
        }
        folder.mark_complete()
    }
}

/// Where writing a file must start, or `None` if it is whole.
fn resume_offset(directory: &Directory, marker: &Marker, file: u64) -> Option<u64> {
    if file >= marker.files || (file >= marker.complete_files && !marker.written_in_order) {
        return Some(0);
    }
    let Ok(Some(found)) = directory.len_of(&marker.spec.file_name(file)) else { return Some(0) };
    match format::byte_range(&marker.spec, file, Part::Whole) {
        Some((_, len)) if found == len => None,
        Some((_, len)) if found < len => Some(found / REQUEST * REQUEST),
        Some(_) => Some(0),
        None => read_layout(directory, &marker.spec, file, false).is_err().then_some(0),
    }
}

fn write_file(
    folder: &Folder,
    index: u64,
    start: u64,
    buffer: &mut [u8],
    tally: &Tally,
    cancel: &Cancel,
) -> Result<(), Diagnostic> {
    let failed = |error: io::Error| Diagnostic::io("write", &folder.file_path(index), &error);
    let unencodable = |damage| unwritable(&folder.file_path(index), damage);
    let truncate = if start == 0 { OFlags::TRUNC } else { OFlags::empty() };
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::NOFOLLOW | truncate;
    let file = folder.directory.open_file(&folder.content.file_name(index), flags).map_err(failed)?;
    let mut encoder = Encoder::new(&folder.content, index, Part::Whole).map_err(unencodable)?;
    while let Some(extent) = encoder.next_extent().map_err(unencodable)? {
        for slice in extent.slices(REQUEST).filter(|slice| slice.offset >= start) {
            cancel.check()?;
            let bytes = &mut buffer[..slice.len as usize];
            encoder.fill(slice.offset, bytes);
            file.write_all_at(bytes, slice.offset).map_err(failed)?;
            tally.done.fetch_add(slice.len, Relaxed);
            tally.bytes.fetch_add(slice.len, Relaxed);
        }
    }
    storage::close(file).map_err(failed)?;
    tally.files.fetch_add(1, Relaxed);
    Ok(())
}
