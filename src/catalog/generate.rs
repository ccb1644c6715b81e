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
use super::{Need, Tally, unwritable};
use crate::diagnostic::{Code, Diagnostic};
use crate::format::{Files, Part};
use crate::host;
use crate::spec::Generated;
use crate::storage::{self, Directory};
use crate::supervise::Cancel;

/// Small enough to be still in the processor's cache when the kernel copies it.
const REQUEST: u64 = 512 << 10;
/// Encoders together may take one part in this many of the memory.
const MOST_ENCODER_MEMORY_SHARE: u64 = 4;

/// What is left to generate of a dataset.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Generation {
    path: PathBuf,
    pub files: u64,
    /// An estimate, framing included.
    pub bytes: u128,
    /// Files before this index are taken to be whole.
    first: u64,
    /// The marker before it began.
    before: Marker,
}

impl Generation {
    /// Changes nothing. With `recheck`, files that the marker calls whole are looked at too.
    pub fn survey(dataset: &Generated, data: &Path, recheck: bool) -> Result<Self, Diagnostic> {
        let path = dataset.folder(data);
        let marker = Folder::peek(dataset, &path)?;
        let first = if recheck { 0 } else { marker.complete_files.min(dataset.files) };
        let all = Files::generated(&dataset.content, dataset.files);
        let (claimed, each) = (marker.files.min(dataset.files), all.stored_bytes().0);
        let (mut files, mut bytes) = (dataset.files - claimed, (dataset.files - claimed) as f64 * each);
        if first < claimed {
            let directory = Directory::open(&path).map_err(|error| Diagnostic::io("open", &path, &error))?;
            let lacking = (first..claimed).into_par_iter().filter_map(|file| {
                let len = || all.byte_range(file, Part::Whole).map_or(each, |range| range.end as f64);
                resume_offset(&directory, &marker, &all, file).map(|offset| (1, len() - offset as f64))
            });
            let lacking = lacking.reduce(|| (0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
            (files, bytes) = (files + lacking.0, bytes + lacking.1);
        }
        Ok(Self { path, files, bytes: bytes as u128, first, before: marker })
    }

    pub fn need(&self) -> Need {
        Need { path: self.path.clone(), files: self.files, bytes: self.bytes }
    }

    /// The folder must be locked exclusively.
    pub fn begin(self, folder: &Folder) -> Result<Self, Diagnostic> {
        let before = folder.marker();
        folder.claim(true).map(|()| Self { before, ..self })
    }

    /// Writes and syncs the files of host number `place`, of so many that take them in turn.
    pub fn write(
        &self,
        folder: &Folder,
        (place, hosts): (u64, u64),
        tally: &Tally,
        cancel: &Cancel,
    ) -> Result<(), Diagnostic> {
        let (before, all) = (&self.before, Files::generated(&folder.content, folder.files));
        tally.total.store(self.bytes as u64 / hosts, Relaxed);
        // Each thread holds one file open and, for some formats, a few copies of one chunk or image.
        let holds_copies = all.format.has_chunks() && !folder.content.is_plain() || all.format.is_image();
        let per_thread = 3 * all.estimate(0, Part::Whole, REQUEST).decoded_at_once * u64::from(holds_copies);
        let by_memory = host::memory_bytes() / MOST_ENCODER_MEMORY_SHARE / (per_thread + REQUEST);
        let threads = host::cores().min(by_memory as usize).min(host::spare_descriptors() / 2).max(1);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        let pool = pool.map_err(|error| Diagnostic::new(Code::Io, format!("cannot start threads: {error}")))?;
        // Threads take files in order, so that an interrupted run leaves few gaps.
        let next = AtomicU64::new(self.first + place);
        let work = |_: rayon::BroadcastContext| {
            let mut writer =
                Writer { directory: &folder.directory, files: &all, buffer: vec![0; REQUEST as usize], tally, cancel };
            let mut files =
                std::iter::repeat_with(|| next.fetch_add(hosts, Relaxed)).take_while(|file| *file < folder.files);
            let written = files.try_for_each(|file| match resume_offset(&folder.directory, before, &all, file) {
                Some(offset) => writer.write(file, offset),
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
        Ok(())
    }
}

/// Where writing a file must start, or `None` if it is whole.
fn resume_offset(directory: &Directory, marker: &Marker, files: &Files, file: u64) -> Option<u64> {
    if file >= marker.files || (file >= marker.complete_files && !marker.written_in_order) {
        return Some(0);
    }
    let found = |object| directory.len_of(&files.name(file, object)).ok().flatten();
    match files.lengths(file).as_deref() {
        Some(lengths) if lengths.iter().all(|(object, len)| found(*object) == Some(*len)) => None,
        Some(&[(object, len)]) => {
            Some(found(object).filter(|found| *found < len).map_or(0, |found| found / REQUEST * REQUEST))
        }
        Some(_) => Some(0),
        None => read_layout(directory, files, file, false).is_err().then_some(0),
    }
}

/// What one thread writes files with.
struct Writer<'a> {
    directory: &'a Directory,
    files: &'a Files,
    buffer: Vec<u8>,
    tally: &'a Tally,
    cancel: &'a Cancel,
}

impl Writer<'_> {
    fn write(&mut self, index: u64, start: u64) -> Result<(), Diagnostic> {
        let path = |object| self.directory.path.join(self.files.name(index, object));
        let failed = |object, error: io::Error| Diagnostic::io("write", &path(object), &error);
        let unencodable = |damage| unwritable(&path(0), damage);
        let close = |(object, file)| storage::close(file).map(drop).map_err(|error| failed(object, error));
        let flags = OFlags::WRONLY
            | OFlags::CREATE
            | OFlags::NOFOLLOW
            | if start == 0 { OFlags::TRUNC } else { OFlags::empty() };
        let (mut encoder, mut open) = (self.files.encoder(index, Part::Whole).map_err(unencodable)?, None);
        while let Some(extent) = encoder.next_extent().map_err(unencodable)? {
            let object = extent.object;
            open.take_if(|(known, _)| *known != object).map_or(Ok(()), close)?;
            let (_, file) = match &mut open {
                Some(open) => open,
                None => {
                    let opened = self.directory.open_file(&self.files.name(index, object), flags);
                    open.insert((object, opened.map_err(|error| failed(object, error))?))
                }
            };
            for slice in extent.slices(REQUEST).filter(|slice| slice.offset >= start) {
                self.cancel.check()?;
                let bytes = &mut self.buffer[..slice.len as usize];
                encoder.fill(object, slice.offset, bytes);
                file.write_all_at(bytes, slice.offset).map_err(|error| failed(object, error))?;
                self.tally.done.fetch_add(slice.len, Relaxed);
                self.tally.bytes.fetch_add(slice.len, Relaxed);
            }
        }
        open.map_or(Ok(()), close)?;
        self.tally.files.fetch_add(1, Relaxed);
        Ok(())
    }
}
