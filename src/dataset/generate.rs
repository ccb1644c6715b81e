//! Writes the files that a dataset lacks.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use super::folder::{Change, Folder};
use super::marker::Marker;
use super::ownership::Foreign;
use super::present::Present;
use super::requests::read_layout;
use super::sink::Sink;
use super::{Located, Need, Tally, directories, unwritable};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::host;
use crate::base::supervise::Cancel;
use crate::base::units::Bytes;
use crate::format::{Files, Part, writer_metadata_bytes};
use crate::lang::spec::{Generated, Scheme};
use crate::storage::remote::PartSizing;
use crate::storage::{Directory, Location, Source};

/// The size of a write. It is small enough for the data to still be in the CPU cache when the kernel copies it.
const REQUEST: u64 = 512 << 10;
/// The size of the parts of an upload, unless the storage has a `part_size`.
const PART: Bytes = Bytes(8 << 20);
/// All encoders together may use the memory limit divided by this number.
const MAX_ENCODER_MEMORY_SHARE: u64 = 4;
/// The column metadata of all open files may take as much memory as there are bytes to write, and at least this much.
/// So a small table with many columns is written by few threads, and a large table still uses every core.
const MIN_METADATA_BUDGET: u64 = 64 << 20;

/// What is left to generate of a dataset.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Generation {
    path: PathBuf,
    pub files: u64,
    /// The estimated bytes to write, framing included.
    pub bytes: u128,
    /// Files before this index are taken to be whole.
    first: u64,
    /// The marker as it was before generation began.
    before: Marker,
}

impl Generation {
    /// Works out what is left to generate, and changes nothing. With `recheck`, it also checks the files that the
    /// marker lists as complete.
    pub fn survey(dataset: &Generated, data: &Path, recheck: bool, cancel: &Cancel) -> Result<Self, Diagnostic> {
        dataset.content.check_can_go_to(Scheme::of(&dataset.folder(data)))?;
        let location = dataset.location(data)?;
        let marker = Folder::peek(dataset, &location)?;
        let first = if recheck { 0 } else { marker.complete_files.min(dataset.files) };
        let all = Files::generated(&dataset.content, dataset.files);
        let each = all.stored_bytes().0;
        let mut files = dataset.files - first;
        let mut bytes = (dataset.files - first) as f64 * each;
        if first < marker.files.min(dataset.files) {
            let directory = Directory::open(&location)?;
            let present = Present::list(&directory, &dataset.content, first..dataset.files, cancel)?;
            if let Some(name) = present.obstacles.first() {
                return Err(Foreign::obstacle(&directory, name).into());
            }
            let owner = marker.owner(&directory, &all);
            // How many files are whole, and how many bytes need not be written.
            let stored = present.files.par_iter().map(|file| {
                cancel.check()?;
                Ok(match resume_offset(&directory, &marker, &all, *file)? {
                    None if !recheck || owner.accepts(*file)? => (1, each),
                    offset => (0, offset.unwrap_or(0) as f64),
                })
            });
            let stored = location
                .in_parallel(|| stored.try_reduce(|| (0, 0.0), |a, b| Ok::<_, Diagnostic>((a.0 + b.0, a.1 + b.1))))?;
            files -= stored.0;
            bytes = (bytes - stored.1).max(0.0);
        }
        Ok(Self { path: location.path, files, bytes: bytes as u128, first, before: marker })
    }

    pub fn need(&self) -> Need {
        Need { path: self.path.clone(), files: self.files, bytes: self.bytes }
    }

    pub fn change(&self) -> Change {
        Change::Generate { first: self.first }
    }

    /// The folder must have been opened for its [`change`](Self::change).
    pub fn begin(self, folder: &Folder, cancel: &Cancel) -> Result<Self, Diagnostic> {
        let before = folder.marker();
        folder.claim(true)?;
        folder.make_subfolders(cancel)?;
        // Another wlrun may have removed files since the survey.
        Ok(Self { first: self.first.min(before.complete_files), before, ..self })
    }

    /// Writes and syncs the files of host number `host`. The files are assigned round-robin to `hosts` hosts.
    pub fn write(
        &self,
        folder: &Folder,
        (host, hosts): (u64, u64),
        tally: &Tally,
        cancel: &Cancel,
    ) -> Result<(), Diagnostic> {
        let before = &self.before;
        let all = Files::generated(&folder.content, folder.files).with_salts(&folder.salts());
        tally.total.store(self.bytes as u64 / hosts, Relaxed);
        // Each thread holds one file open and, for some formats, a few copies of one chunk or image.
        let holds_copies = all.format.has_chunks() && !folder.content.is_plain() || all.format.is_image();
        let per_thread = 3 * all.estimate(0, Part::Whole, REQUEST).decoded_at_once * u64::from(holds_copies);
        let location = &folder.directory.location;
        let part_sizing = part_sizing(location, &all);
        // A thread fills one part while another is being sent.
        let part = part_sizing.request.min(part_sizing.usual_len).get().max(REQUEST);
        let buffers = if location.is_remote() { 2 * part } else { REQUEST };
        let chosen = location.object().and_then(|(client, _)| client.connection().upload_concurrency);
        let wanted = chosen.unwrap_or_else(|| location.requests_at_once());
        let metadata = writer_metadata_bytes(&folder.content);
        let by_memory = host::memory_limit() / MAX_ENCODER_MEMORY_SHARE / (per_thread + metadata + buffers);
        let at_once = wanted.min(by_memory as usize).min(host::spare_descriptors() / 2).max(1);
        let by_metadata = (self.bytes as u64 / hosts).max(MIN_METADATA_BUDGET) / metadata.max(1);
        // With few files, each thread uploads several parts at a time.
        let threads = at_once.min(self.files.div_ceil(hosts).min(by_metadata).max(1) as usize);
        let parts_at_once = at_once / threads;
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        let pool = pool.map_err(|error| Diagnostic::new(Code::Io, format!("cannot start threads: {error}")))?;
        // Threads take files in order, so that an interrupted run leaves few gaps.
        let next = AtomicU64::new(self.first + host);
        let owner = before.owner(&folder.directory, &all);
        let work = |_: rayon::BroadcastContext| {
            let _scope = cancel.enter_scope();
            let mut writer = Writer {
                directory: &folder.directory,
                files: &all,
                buffer: Vec::new(),
                part_sizing,
                parts_at_once,
                tally,
                cancel,
            };
            let mut files =
                std::iter::repeat_with(|| next.fetch_add(hosts, Relaxed)).take_while(|file| *file < folder.files);
            let written = files.try_for_each(|file| match resume_offset(&folder.directory, before, &all, file)? {
                Some(offset) => {
                    // Check again, since hours may have passed since the folder was opened. On a store, the earlier
                    // listing has to be enough.
                    if !folder.directory.location.is_remote() {
                        owner.check_one(file)?;
                    }
                    let checked = writer.checked_prefix(file, offset)?;
                    writer.write(file, checked)
                }
                None => cancel.check(),
            });
            written.inspect_err(|_| next.store(folder.files, Relaxed))
        };
        pool.broadcast(work).into_iter().collect::<Result<(), _>>()?;
        if tally.files.load(Relaxed) > 0 || before.complete_files < folder.files {
            folder.directory.sync_file_system()?;
        }
        Ok(())
    }
}

/// Writes some of a dataset's files again, whole, with the dataset's newest salt.
pub fn rewrite(folder: &Folder, files: &[u64], cancel: &Cancel) -> Result<(), Diagnostic> {
    let all = Files::generated(&folder.content, folder.files).with_salts(&folder.salts());
    let mut writer = Writer {
        directory: &folder.directory,
        files: &all,
        buffer: Vec::new(),
        part_sizing: part_sizing(&folder.directory.location, &all),
        parts_at_once: 1,
        tally: &Tally::default(),
        cancel,
    };
    files.iter().try_for_each(|file| writer.write(*file, 0))?;
    folder.directory.sync_file_system()
}

fn part_sizing(location: &Location, files: &Files) -> PartSizing {
    let chosen = location.object().and_then(|(client, _)| client.connection().part_size);
    PartSizing { request: chosen.unwrap_or(PART), usual_len: Bytes(files.stored_bytes().0 as u64) }
}

/// Where writing a file must start, or `None` if it is whole.
fn resume_offset(directory: &Directory, marker: &Marker, files: &Files, file: u64) -> Result<Option<u64>, Diagnostic> {
    if file >= marker.files || (file >= marker.complete_files && !marker.written_in_order) {
        return Ok(Some(0));
    }
    if files.are_directories() {
        return Ok((!directories::is_in_place(directory, &files.stem(file))?).then_some(0));
    }
    let Some(lengths) = files.lengths(file) else {
        return match read_layout(directory, files, file, false) {
            Err(error) if matches!(error.code, Code::Io | Code::Interrupted) && directory.location.is_remote() => {
                Err(error)
            }
            layout => Ok(layout.is_err().then_some(0)),
        };
    };
    for (object, len) in &lengths {
        let name = files.name(file, *object);
        let found = directory.len_of(&name).map_err(|error| directory.location.join(name).fault("look at", &error))?;
        if found != Some(*len) {
            let can_go_on = |found: &u64| found < len && lengths.len() == 1 && directory.can_append();
            return Ok(Some(found.filter(can_go_on).map_or(0, |found| found / REQUEST * REQUEST)));
        }
    }
    Ok(None)
}

/// The state of one thread that writes files.
struct Writer<'a> {
    directory: &'a Directory,
    files: &'a Files,
    buffer: Vec<u8>,
    part_sizing: PartSizing,
    parts_at_once: usize,
    tally: &'a Tally,
    cancel: &'a Cancel,
}

impl Writer<'_> {
    /// How many of a file's first `len` bytes are correct, rounded down to whole requests.
    fn checked_prefix(&self, index: u64, len: u64) -> Result<u64, Diagnostic> {
        if len == 0 {
            return Ok(0);
        }
        let name = self.files.name(index, 0);
        let path = self.directory.path().join(&name);
        let encoder = self.files.encoder(index, Part::Whole).map_err(|corruption| unwritable(&path, corruption))?;
        let failed = |error| Diagnostic::io("check", &path, &error);
        let source = Source::open(self.directory, &name).map_err(failed)?;
        let mut found = vec![0; REQUEST as usize];
        let mut expected = vec![0; REQUEST as usize];
        for offset in (0..len).step_by(REQUEST as usize) {
            self.cancel.check()?;
            encoder.fill(0, offset, &mut expected);
            if source.read_fully(offset, &mut found, false).map_err(failed)? < found.len() || found != expected {
                return Ok(offset);
            }
        }
        Ok(len)
    }

    fn write(&mut self, index: u64, start: u64) -> Result<(), Diagnostic> {
        if self.files.are_directories() {
            self.cancel.check()?;
            directories::generate(self.directory, &self.files.stem(index))?;
        } else {
            self.write_objects(index, start)?;
        }
        self.tally.files.fetch_add(1, Relaxed);
        Ok(())
    }

    fn write_objects(&mut self, index: u64, start: u64) -> Result<(), Diagnostic> {
        let path = |object| self.directory.path().join(self.files.name(index, object));
        let failed = |object, error: io::Error| super::write_error(&path(object), &error);
        let unencodable = |corruption| unwritable(&path(0), corruption);
        let close = |(object, file)| Sink::close(file).map_err(|error| failed(object, error));
        let mut encoder = self.files.encoder(index, Part::Whole).map_err(unencodable)?;
        let mut open = None;
        while let Some(extent) = encoder.next_extent().map_err(unencodable)? {
            let object = extent.object;
            open.take_if(|(known, _)| *known != object).map_or(Ok(()), close)?;
            let (_, file) = match &mut open {
                Some(open) => open,
                None => {
                    let opened = Sink::open(
                        self.directory,
                        &self.files.name(index, object),
                        encoder.len_of(object),
                        self.part_sizing,
                        start > 0,
                    );
                    open.insert((object, opened.map_err(|error| failed(object, error))?))
                }
            };
            for slice in extent.slices(file.request(REQUEST)).filter(|slice| slice.offset >= start) {
                self.cancel.check()?;
                self.buffer.resize(self.buffer.len().max(slice.len as usize), 0);
                encoder.fill(object, slice.offset, &mut self.buffer[..slice.len as usize]);
                file.write(slice.offset, &mut self.buffer, slice.len as usize, self.parts_at_once)
                    .map_err(|error| failed(object, error))?;
                self.tally.done.fetch_add(slice.len, Relaxed);
                self.tally.bytes.fetch_add(slice.len, Relaxed);
            }
        }
        open.map_or(Ok(()), close)
    }
}
