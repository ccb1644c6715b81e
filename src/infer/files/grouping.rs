//! Groups files by their extensions, folders and names.
//!
//! Files with one extension start as one group. A group is split where its paths first differ in more than their
//! digits, if the parts are different things: a split for validation, the two sides of pairs, or unrelated files.

use std::collections::{BTreeMap, HashMap};

use super::glob::common_folder;
use super::names::{extension, masked};
use crate::base::split_names::is_held_out;
use crate::recording::{Action, FileId, Recording, ThreadId};

/// With more different names than this in one place of the paths, the names are classes or samples.
pub const MAX_KINDS: usize = 8;
/// The files of one dataset's folders differ less than this in their mean size.
const MAX_SIZE_RATIO: f64 = 8.0;
/// The share of a thread's opens that must take the parts in turn, for the parts to be read together.
const MIN_ALTERNATION: f64 = 0.85;
const MIN_ALTERNATING_OPENS: usize = 16;
/// Deeper folders are not looked at.
const MAX_DEPTH: usize = 32;

pub fn groups(recording: &Recording, sizes: &[u64], mut files: Vec<FileId>) -> Vec<Vec<FileId>> {
    files.sort_by_key(|file| &recording.file(*file).path);
    let mut by_extension: BTreeMap<String, Vec<FileId>> = BTreeMap::new();
    for file in files {
        by_extension.entry(extension(&recording.file(file).path).to_ascii_lowercase()).or_default().push(file);
    }
    let mut opens = vec![Vec::new(); recording.files.len()];
    for (position, event) in recording.events.iter().enumerate() {
        if let Action::Open { file, .. } = event.action {
            opens[file as usize].push((event.thread, position));
        }
    }
    let splitter = Splitter { recording, sizes, opens };
    let mut groups = Vec::new();
    by_extension.into_values().for_each(|files| splitter.split(files, 0, &mut groups));
    groups
}

struct Splitter<'a> {
    recording: &'a Recording,
    sizes: &'a [u64],
    /// The thread and the event's position, for each open of each file.
    opens: Vec<Vec<(ThreadId, usize)>>,
}

impl Splitter<'_> {
    fn path(&self, file: FileId) -> &str {
        &self.recording.file(file).path
    }

    fn depth(&self, file: FileId) -> usize {
        self.path(file).matches('/').count()
    }

    /// Adds the groups of `files`, whose paths are alike in their first `level` parts.
    fn split(&self, files: Vec<FileId>, level: usize, groups: &mut Vec<Vec<FileId>>) {
        let deepest = files.iter().map(|file| self.depth(*file)).max().unwrap_or(0).min(MAX_DEPTH);
        let shared = common_folder(files.iter().map(|file| self.path(*file))).matches('/').count();
        for level in level.max(shared)..=deepest {
            let Some(parts) = self.kinds(&files, level).filter(|parts| parts.len() > 1) else { continue };
            let (held_out, others): (Vec<_>, Vec<_>) = parts.iter().partition(|(name, _)| is_held_out(name));
            if !held_out.is_empty() && !others.is_empty() {
                held_out.into_iter().for_each(|(_, part)| self.split(part.clone(), level + 1, groups));
                let mut rest: Vec<FileId> = others.into_iter().flat_map(|(_, part)| part).copied().collect();
                rest.sort_by_key(|file| self.path(*file));
                return self.split(rest, level, groups);
            }
            let parts: Vec<Vec<FileId>> = parts.into_values().collect();
            if self.are_unrelated(&parts, level) || self.are_read_in_turn(&parts) {
                return parts.into_iter().for_each(|part| self.split(part, level + 1, groups));
            }
        }
        groups.push(files);
    }

    /// The files by the masked name at `level` of their paths, or `None` if there are too many such names.
    fn kinds(&self, files: &[FileId], level: usize) -> Option<BTreeMap<String, Vec<FileId>>> {
        let name = |file: &FileId| self.path(*file).split('/').nth(level).unwrap_or("");
        let mut kinds: BTreeMap<String, Vec<FileId>> = BTreeMap::new();
        for alike in files.chunk_by(|a, b| name(a) == name(b)) {
            kinds.entry(masked(name(&alike[0]))).or_default().extend(alike);
            if kinds.len() > MAX_KINDS {
                return None;
            }
        }
        Some(kinds)
    }

    fn are_unrelated(&self, parts: &[Vec<FileId>], level: usize) -> bool {
        let mean_size = |part: &Vec<FileId>| {
            part.iter().map(|file| self.sizes[*file as usize] as f64).sum::<f64>() / part.len() as f64
        };
        let smallest = parts.iter().map(mean_size).fold(f64::INFINITY, f64::min);
        let largest = parts.iter().map(mean_size).fold(0.0, f64::max);
        let differ_in_depth = parts.iter().any(|part| self.depth(part[0]) != self.depth(parts[0][0]));
        level <= 1 || differ_in_depth || largest > MAX_SIZE_RATIO * smallest
    }

    /// Whether each thread opens a file of each part, and then starts again, as it does for pictures and their masks.
    fn are_read_in_turn(&self, parts: &[Vec<FileId>]) -> bool {
        let mut by_thread: HashMap<ThreadId, Vec<(usize, usize, FileId)>> = HashMap::new();
        for (part, files) in parts.iter().enumerate() {
            for file in files {
                for (thread, position) in &self.opens[*file as usize] {
                    by_thread.entry(*thread).or_default().push((*position, part, *file));
                }
            }
        }
        let mut rounds = 0;
        let mut regular_rounds = 0;
        for opens in by_thread.values_mut() {
            opens.sort_unstable();
            opens.dedup_by_key(|(.., file)| *file);
            for round in opens.windows(parts.len() + 1) {
                rounds += 1;
                regular_rounds += usize::from(round[0].1 == round[parts.len()].1 && round[0].1 != round[1].1);
            }
        }
        rounds >= MIN_ALTERNATING_OPENS && regular_rounds as f64 >= MIN_ALTERNATION * rounds as f64
    }
}
