//! Groups the files that a job wrote, and leaves out its logs and temporary files.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use crate::base::units::Nanos;
use crate::infer::files::{extension, is_ignored, masked};
use crate::recording::{Action, Event, FileId, Recording, Transfer};

/// Smaller output is left out, unless it has [`MIN_SHARE`] of the job's bytes.
const MIN_BYTES: u64 = 1 << 20;
const MIN_SHARE: f64 = 0.01;
/// Smaller output is always left out.
const MIN_SHARED_BYTES: u64 = 64 << 10;
/// Output that is written in smaller pieces than this, on average, is a log.
const MAX_LOG_LINE_BYTES: u64 = 1024;
const LOG_EXTENSIONS: [&str; 4] = ["log", "out", "err", "wandb"];
/// What looks like a log or a temporary file is the job's real work if it has this share of the job's bytes.
const MIN_MAIN_SHARE: f64 = 0.5;
/// A file that is this many times smaller than the largest of its family only describes the others.
const MAX_SIZE_RATIO: u64 = 100;

/// One read or write of an output.
#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    pub event: &'a Event,
    /// Its file is the name that the file had at last.
    pub transfer: Transfer,
}

/// Written files with one extension, in folders whose names differ only in their digits.
#[derive(Clone, Debug, Default)]
pub struct Family<'a> {
    /// Every name that the files had.
    pub files: Vec<FileId>,
    pub writes: Vec<Access<'a>>,
    /// The reads of these files, and of a checkpoint like them that an earlier run left.
    pub reads: Vec<Access<'a>>,
    /// The opens, syncs and removals.
    pub others: Vec<&'a Event>,
}

/// What a job wrote, apart from logs, temporary files and small files.
#[derive(Debug, Default)]
pub struct Outputs<'a> {
    pub families: Vec<Family<'a>>,
}

pub fn bytes(accesses: &[Access]) -> u64 {
    accesses.iter().fold(0, |sum, access| sum.saturating_add(access.transfer.bytes))
}

/// The time from the first access to the end of the last.
pub fn span(accesses: &[Access]) -> Range<Nanos> {
    let start = accesses.first().map_or(Nanos::ZERO, |access| access.event.start);
    start..accesses.iter().map(|access| access.event.end()).max().unwrap_or(start)
}

impl<'a> Family<'a> {
    pub fn absorb(&mut self, other: Self) {
        self.files.extend(other.files);
        self.writes.extend(other.writes);
        self.reads.extend(other.reads);
        self.others.extend(other.others);
        self.writes.sort_by_key(|access| access.event.start);
        self.reads.sort_by_key(|access| access.event.start);
    }

    pub fn count(&self, is_wanted: impl Fn(&Action) -> bool) -> u64 {
        self.others.iter().filter(|event| is_wanted(&event.action)).count() as u64
    }

    fn bytes_by_file(&self) -> HashMap<FileId, u64> {
        let mut sums: HashMap<FileId, u64> = HashMap::new();
        for Access { transfer, .. } in &self.writes {
            let sum = sums.entry(transfer.file).or_default();
            *sum = sum.saturating_add(transfer.bytes);
        }
        sums
    }

    fn is_log(&self, recording: &Recording) -> bool {
        let requests: u64 = self.writes.iter().map(|access| u64::from(access.transfer.requests)).sum();
        let path = &recording.file(self.files[0]).path;
        bytes(&self.writes) < requests.saturating_mul(MAX_LOG_LINE_BYTES)
            || LOG_EXTENSIONS.contains(&extension(path))
            || path.contains("tfevents")
    }

    fn is_temporary(&self) -> bool {
        let removed = self.others.iter().filter(|event| matches!(event.action, Action::Remove { .. }));
        let removed: HashSet<FileId> = removed.filter_map(|event| event.action.file()).collect();
        self.count(|action| matches!(action, Action::Sync { .. })) == 0
            && self.writes.iter().all(|access| removed.contains(&access.transfer.file))
    }

    /// Drops the writes of files such as a checkpoint's random state, unless they add up.
    fn drop_companions(&mut self) {
        let sums = self.bytes_by_file();
        let least = sums.values().max().map_or(0, |largest| largest / MAX_SIZE_RATIO);
        let small: f64 = sums.values().filter(|sum| **sum < least).map(|sum| *sum as f64).sum();
        if small < MIN_SHARE * bytes(&self.writes) as f64 {
            self.writes.retain(|access| sums[&access.transfer.file] >= least);
            self.reads.retain(|access| sums.get(&access.transfer.file).is_none_or(|sum| *sum >= least));
        }
    }
}

/// Stores into a mapping cannot be seen, so a writable mapping of a new file counts as a write of all of it.
fn written(recording: &Recording, event: &Event) -> Option<Transfer> {
    match event.action {
        Action::Write(transfer) => Some(transfer).filter(|transfer| transfer.bytes > 0),
        Action::Map { file, offset, length, is_writable: true } if recording.file(file).size == Some(0) => {
            Some(Transfer { file, offset, bytes: length, request_size: 1 << 20, requests: 1 })
        }
        _ => None,
    }
}

/// A mapping counts as a read of all of it.
fn read(recording: &Recording, event: &Event) -> Option<Transfer> {
    match event.action {
        Action::Read(transfer) => Some(transfer).filter(|transfer| transfer.bytes > 0),
        Action::Map { file, offset, length, .. } if written(recording, event).is_none() => {
            Some(Transfer { file, offset, bytes: length, request_size: 1 << 20, requests: 1 })
        }
        _ => None,
    }
}

/// The name that each event's file had at last. One temporary name may become many checkpoints in turn.
fn last_names(recording: &Recording) -> Vec<Option<FileId>> {
    let mut later_names: HashMap<FileId, FileId> = HashMap::new();
    let last_name = |event: &Event| {
        let file = event.action.file()?;
        let last = later_names.get(&file).copied().unwrap_or(file);
        if let Action::Rename { from, .. } = event.action {
            later_names.insert(from, last);
        }
        Some(last)
    };
    let mut names: Vec<_> = recording.events.iter().rev().map(last_name).collect();
    names.reverse();
    names
}

fn family_key(path: &str) -> (String, &str) {
    let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
    // A checkpoint's folder often has such a word in its name until it is complete.
    let folder = ["tmp", "temp", "part", "incomplete"].iter().fold(masked(folder), |name, word| name.replace(word, ""));
    (folder.replace(['.', '-', '_'], ""), extension(path))
}

impl<'a> Outputs<'a> {
    pub fn find(recording: &'a Recording) -> Self {
        let names = last_names(recording);
        let is_counted: Vec<bool> = recording.files.iter().map(|file| !is_ignored(&file.path)).collect();
        let events = || recording.events.iter().zip(&names).filter_map(|(event, name)| Some((event, (*name)?)));
        let events = || events().filter(|(_, file)| is_counted[*file as usize]);

        let mut families: Vec<Family> = Vec::new();
        let mut by_key = BTreeMap::new();
        let mut family_of: HashMap<FileId, usize> = HashMap::new();
        let mut all_bytes = 0.0;
        for (event, file) in events() {
            all_bytes += read(recording, event).map_or(0.0, |transfer| transfer.bytes as f64);
            let Some(transfer) = written(recording, event) else { continue };
            all_bytes += transfer.bytes as f64;
            let index = *family_of.entry(file).or_insert_with(|| {
                let next = by_key.len();
                *by_key.entry(family_key(&recording.file(file).path)).or_insert(next)
            });
            families.resize_with(by_key.len(), Family::default);
            families[index].writes.push(Access { event, transfer: Transfer { file, ..transfer } });
        }
        add_earlier_checkpoints(recording, &families, &mut family_of);
        let mut is_listed = HashSet::new();
        for (event, file) in events() {
            let Some(&index) = family_of.get(&file) else { continue };
            let family = &mut families[index];
            for name in [Some(file), event.action.file()].into_iter().flatten() {
                if is_listed.insert(name) {
                    family.files.push(name);
                }
            }
            if let Some(transfer) = read(recording, event) {
                family.reads.push(Access { event, transfer: Transfer { file, ..transfer } });
            } else if matches!(event.action, Action::Open { .. } | Action::Sync { .. } | Action::Remove { .. }) {
                family.others.push(event);
            }
        }
        families.retain(|family| !family.files.is_empty());

        families.retain(|family| {
            let written = bytes(&family.writes);
            let share = (written as f64 + bytes(&family.reads) as f64) / all_bytes;
            let is_sizeable = written >= MIN_BYTES || (written >= MIN_SHARED_BYTES && share >= MIN_SHARE);
            is_sizeable && (share >= MIN_MAIN_SHARE || !(family.is_log(recording) || family.is_temporary()))
        });
        families.iter_mut().for_each(Family::drop_companions);
        Self { families }
    }

    /// Whether each file of the recording belongs to a family.
    pub fn files(&self, recording: &Recording) -> Vec<bool> {
        let mut is_output = vec![false; recording.files.len()];
        self.families.iter().flat_map(|family| &family.files).for_each(|file| is_output[*file as usize] = true);
        is_output
    }

    /// The families that the job first wrote, and then read for longer than it read its other data.
    pub fn caches(&self, recording: &Recording, is_other_data: &[bool]) -> Vec<usize> {
        let mut family_of = vec![None; recording.files.len()];
        for (index, family) in self.families.iter().enumerate() {
            family.files.iter().for_each(|file| family_of[*file as usize] = Some(index));
        }
        // The last entry is for the other data.
        let other = self.families.len();
        let mut reading: Vec<Option<Range<Nanos>>> = vec![None; other + 1];
        for event in &recording.events {
            let (Action::Read(Transfer { file, .. }) | Action::Fault { file, .. }) = event.action else { continue };
            if let Some(index) = family_of[file as usize].or(is_other_data[file as usize].then_some(other)) {
                reading[index].get_or_insert(event.start..event.start).end = event.start;
            }
        }
        let time = |index: usize| reading[index].as_ref().map_or(Nanos::ZERO, |time| time.end - time.start);
        let is_cache = |index: &usize| {
            let Family { writes, reads, .. } = &self.families[*index];
            let written_at = span(writes).end;
            let early_reads = &reads[..reads.partition_point(|read| read.event.start < written_at)];
            bytes(early_reads) < bytes(reads) / 10 && time(*index) >= time(other)
        };
        (0..other).filter(is_cache).collect()
    }
}

/// Adds the files that the job only read, before it wrote files of the same size and, but for digits, the same path.
fn add_earlier_checkpoints(recording: &Recording, families: &[Family], family_of: &mut HashMap<FileId, usize>) {
    // Each written path without its digits has a family, and the size of its largest file.
    let mut likes: HashMap<String, (usize, u64)> = HashMap::new();
    for (index, family) in families.iter().enumerate() {
        for (file, bytes) in family.bytes_by_file() {
            let like = likes.entry(masked(&recording.file(file).path)).or_insert((index, 0));
            like.1 = bytes.max(like.1);
        }
    }
    if likes.is_empty() {
        return;
    }
    let mut last_reads: HashMap<FileId, (Nanos, u64)> = HashMap::new();
    for event in &recording.events {
        if let Some(transfer) = read(recording, event).filter(|transfer| !family_of.contains_key(&transfer.file)) {
            let (time, extent) = last_reads.entry(transfer.file).or_default();
            *time = event.start;
            *extent = transfer.offset.saturating_add(transfer.bytes).max(*extent);
        }
    }
    let mut candidates: Vec<Vec<FileId>> = vec![Vec::new(); families.len()];
    let mut is_still_read = vec![false; families.len()];
    for (&file, &(time, extent)) in &last_reads {
        let Some(&(index, bytes)) = likes.get(&masked(&recording.file(file).path)) else { continue };
        is_still_read[index] |= time > families[index].writes[0].event.start;
        if extent.abs_diff(bytes) <= bytes / 4 {
            candidates[index].push(file);
        }
    }
    for (index, files) in candidates.into_iter().enumerate().filter(|(index, _)| !is_still_read[*index]) {
        family_of.extend(files.into_iter().map(|file| (file, index)));
    }
}
