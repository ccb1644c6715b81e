//! A dataset of the model: where its files are, what they hold, and which of their arrays or columns the job read.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::accesses::Accesses;
use super::formats::{FormatFacts, Formats, NamedPart};
use super::job::Job;
use super::matching;
use super::units::Unit;
use crate::base::human;
use crate::base::split_names::is_held_out;
use crate::infer::files::Glob;
use crate::infer::numbers::is_near;
use crate::infer::outline::Evidence::{Assumed, Inferred, Measured};
use crate::infer::outline::{self, Block};
use crate::recording::FileId;

/// A part counts as read if the job read this much of it, relative to the part that it read most of.
const MIN_PART_COVERAGE: f64 = 0.4;
/// Parts are chosen by name only if the others hold at least this share of the bytes.
const MIN_UNREAD_SHARE: f64 = 0.05;
/// With more chosen columns than this, the model gives their number and not their names.
const MAX_NAMED_COLUMNS: usize = 8;

pub struct Source {
    pub name: String,
    pub files: Vec<FileId>,
    pub glob: Glob,
    /// Whether the files are on this machine. Otherwise the model generates files like them.
    pub is_here: bool,
    /// Whether the recorded files are the chunks of folders that wlrun reads as files.
    pub is_chunked_folder: bool,
    /// The length of each file that the glob matches.
    pub lengths: Vec<u64>,
    pub format: Option<FormatFacts>,
    /// The arrays or columns that the job read. The list is empty if it read all of them.
    pub parts: Vec<String>,
    /// The share of a file's bytes that lies in those parts.
    pub read_share: f64,
}

impl Source {
    /// `strangers` are the paths of the other datasets' files.
    pub fn new(job: &Job, formats: &dyn Formats, files: Vec<FileId>, strangers: &[&str], accesses: &Accesses) -> Self {
        let path = |file: FileId| job.recording.file(file).path.as_str();
        let paths: Vec<&str> = files.iter().map(|file| path(*file)).collect();
        let folders = enclosing_files(formats, &paths);
        let busiest = busiest_file(accesses).unwrap_or(files[0]);
        let example = folders.first().map_or(path(busiest), String::as_str);
        let surveyed = |glob: Glob| {
            let survey = formats.survey(&glob, example, &[]);
            (glob, survey)
        };
        let (glob, survey) = match &folders[..] {
            [] => matching::find(job, formats, &paths, strangers, example),
            [folder] => surveyed(Glob::exactly(folder)),
            _ => surveyed(Glob::of(&Vec::from_iter(folders.iter().map(String::as_str)), &[], false)),
        };
        let known_files = if folders.is_empty() { files.len() } else { folders.len() };
        let survey = survey.filter(|survey| survey.lengths.len() >= known_files);
        let mut source = Self {
            name: String::new(),
            is_here: survey.is_some(),
            is_chunked_folder: false,
            lengths: files.iter().map(|file| job.sizes[*file as usize]).collect(),
            format: None,
            parts: Vec::new(),
            read_share: 1.0,
            files,
            glob,
        };
        let Some(survey) = survey else { return source };
        if !folders.is_empty() && survey.format.is_none() {
            // wlrun takes such a folder only as a whole, so it cannot read the chunks as mere files.
            return Self { is_here: false, ..source };
        }
        source.is_chunked_folder = !folders.is_empty();
        source.lengths = survey.lengths;
        source.format = survey.format;
        let Some(format) = &source.format else { return source };
        let bytes_read = if source.is_chunked_folder {
            bytes_read_in_folders(job, accesses, example, &format.parts)
        } else {
            bytes_read_in_ranges(accesses, busiest, &format.parts)
        };
        source.choose_parts(formats, example, &bytes_read);
        source
    }

    /// `bytes_read` has an entry for each part of the example file.
    fn choose_parts(&mut self, formats: &dyn Formats, example: &str, bytes_read: &[f64]) {
        let Some(format) = &self.format else { return };
        let parts = || format.parts.iter().zip(bytes_read);
        let coverage = |(part, read): (&NamedPart, &f64)| read / (part.bytes as f64).max(1.0);
        let Some(usual) = parts().max_by(|a, b| a.1.total_cmp(b.1)).map(coverage) else { return };
        let read = parts().filter(|part| coverage(*part) >= MIN_PART_COVERAGE * usual.min(1.0));
        let chosen: Vec<&NamedPart> = read.map(|(part, _)| part).collect();
        let all_bytes: f64 = format.parts.iter().map(|part| part.bytes as f64).sum();
        let share = chosen.iter().map(|part| part.bytes as f64).sum::<f64>() / all_bytes.max(1.0);
        if share <= 0.0 || share > 1.0 - MIN_UNREAD_SHARE {
            return;
        }
        let names: Vec<String> = chosen.iter().map(|part| part.name.clone()).collect();
        if !format.is_table {
            let narrowed = formats.survey(&self.glob, example, &names).and_then(|survey| survey.format);
            let Some(narrowed) = narrowed else { return };
            self.format = Some(narrowed);
        }
        self.parts = names;
        self.read_share = share;
    }

    pub fn bytes(&self) -> f64 {
        self.lengths.iter().map(|len| *len as f64).sum()
    }

    pub fn is_table(&self) -> bool {
        self.format.as_ref().is_some_and(|format| format.is_table)
    }

    /// Whether the files' names, or the names of the two folders above them, say that they are not for training.
    pub fn is_named_held_out(&self) -> bool {
        is_held_out(&self.glob.pattern) || self.glob.folder.rsplit('/').take(3).any(is_held_out)
    }

    /// The stages that keep the columns that the job read, if it left some out. The job's requests bring `request_bytes`.
    pub fn selection(&self, request_bytes: f64) -> Option<String> {
        let format = self.format.as_ref().filter(|format| format.is_table && !self.parts.is_empty())?;
        let has_usual_widths = is_near(self.read_share, self.parts.len() as f64 / format.parts.len() as f64, 0.05);
        let columns = if self.parts.len() > MAX_NAMED_COLUMNS && has_usual_widths {
            format!("some(\"*\", {})", self.parts.len())
        } else {
            self.quoted_parts()
        };
        let chosen = format.parts.iter().filter(|part| self.parts.contains(&part.name));
        let longest = chosen.flat_map(|part| &part.ranges).map(|range| range.end - range.start).max().unwrap_or(0);
        let joins_neighbours = request_bytes > 1.3 * longest as f64;
        Some(format!("select({columns}){}", if joins_neighbours { " | coalesce(gap: 1 KiB)" } else { "" }))
    }

    fn quoted_parts(&self) -> String {
        Vec::from_iter(self.parts.iter().map(|name| outline::text(&globset::escape(name)))).join(", ")
    }

    /// The block for a dataset that is read in `unit`s. A dataset outside `root` names its own storage.
    pub fn block(&self, job: &Job, root: &str, unit: Unit) -> Block {
        let mut block = Block::new("dataset", &self.name);
        if !self.is_here {
            self.describe_twin(job, unit, &mut block);
            return block;
        }
        let is_inside = self.glob.folder.starts_with(root);
        let glob = self.glob.below(if is_inside { root } else { &self.glob.folder });
        let files = human::counted(self.lengths.len() as u64, "file");
        let reason = format!("{files} with {}", human::bytes(self.bytes()));
        block.set("existing", outline::text(&glob), Measured, reason);
        if !is_inside {
            block.set("storage.url", outline::text(&self.glob.folder), Measured, "`--data` does not move these files");
        }
        match (&self.format, unit) {
            (Some(format), Unit::File | Unit::Shard | Unit::Sample | Unit::Chunk) => {
                block.set("format", &format.word, Measured, "");
                if !self.parts.is_empty() && !format.is_table {
                    block.set("arrays", format!("[{}]", self.quoted_parts()), Measured, "the job reads no others");
                }
                if unit == Unit::File && format.samples != self.lengths.len() as u64 {
                    block.set("samples_per_file", 1, Inferred, "the job takes each file as a whole");
                }
            }
            (Some(_), _) => block.set("format", "raw", Inferred, "the job's reads do not follow the format's samples"),
            (None, _) => block.set("format", "raw", Inferred, "wlrun reads these files as mere bytes"),
        }
        set_sample_size(&mut block, unit);
        block
    }

    fn describe_twin(&self, job: &Job, unit: Unit, block: &mut Block) {
        let count = self.lengths.len() as f64;
        let mean = (self.bytes() / count).max(1.0);
        block.set("format", "raw", Assumed, "wlrun generates these in place of the job's files");
        block.set("files", outline::count(count as u64), Measured, "the files that the job read");
        let parent = |file: &FileId| job.recording.file(*file).path.rsplit_once('/').map(|(folder, _)| folder);
        let folders = self.files.iter().map(parent).collect::<BTreeSet<_>>().len();
        if folders > 1 {
            block.set("folders", outline::count(folders as u64), Measured, "");
        }
        if let Unit::CutShard(bytes) | Unit::Record(bytes) = unit {
            block.set("samples_per_file", outline::count((mean as u64 / bytes).max(1)), Inferred, "");
            return set_sample_size(block, unit);
        }
        // With few random sizes, a wide spread could give any total. The cap keeps the total within a few percent.
        let variance = self.lengths.iter().map(|len| (*len as f64 - mean).powi(2)).sum::<f64>() / count;
        let stdev = variance.sqrt().min(0.02 * mean * count.sqrt());
        let spread = |shape| {
            format!("{shape}({}, stdev: {})", outline::round_size(mean as u64), outline::round_size(stdev as u64))
        };
        let size = match stdev / mean {
            ..0.05 => outline::size(mean.round() as u64),
            ..0.33 => spread("normal"),
            _ => spread("lognormal"),
        };
        block.set("file_size", size, Measured, "");
    }
}

fn set_sample_size(block: &mut Block, unit: Unit) {
    match unit {
        Unit::CutShard(bytes) => {
            block.set("sample_size", outline::size(bytes), Assumed, "only a batch's bytes are known")
        }
        Unit::Record(bytes) => block.set("sample_size", outline::size(bytes), Measured, "what the job reads at a time"),
        _ => {}
    }
}

/// The folders that hold the files and count as files themselves. The list is empty unless every file lies in one.
pub fn enclosing_files(formats: &dyn Formats, sorted_paths: &[&str]) -> Vec<String> {
    let mut folders: Vec<String> = Vec::new();
    for path in sorted_paths {
        if folders.last().and_then(|folder| path.strip_prefix(folder)).is_some_and(|rest| rest.starts_with('/')) {
            continue;
        }
        let Some(folder) = formats.enclosing_file(path) else { return Vec::new() };
        folders.push(folder);
    }
    folders
}

fn busiest_file(accesses: &Accesses) -> Option<FileId> {
    let mut bytes: BTreeMap<FileId, f64> = BTreeMap::new();
    accesses.runs.iter().for_each(|run| *bytes.entry(run.file).or_default() += run.len() as f64);
    bytes.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(file, _)| file)
}

fn bytes_read_in_folders(job: &Job, accesses: &Accesses, example: &str, parts: &[NamedPart]) -> Vec<f64> {
    let mut bytes_read = vec![0.0; parts.len()];
    let positions: BTreeMap<&str, usize> = parts.iter().map(|part| part.name.as_str()).zip(0..).collect();
    for run in &accesses.runs {
        let inner = job.recording.file(run.file).path.strip_prefix(example).unwrap_or("").trim_start_matches('/');
        if let Some(part) = inner.match_indices('/').find_map(|(slash, _)| positions.get(&inner[..slash])) {
            bytes_read[*part] += run.len() as f64;
        }
    }
    bytes_read
}

/// Counts each byte once, however often the job read it.
fn bytes_read_in_ranges(accesses: &Accesses, file: FileId, parts: &[NamedPart]) -> Vec<f64> {
    let mut runs: Vec<Range<u64>> =
        accesses.runs.iter().filter(|run| run.file == file).map(|run| run.start..run.end).collect();
    runs.sort_unstable_by_key(|run| run.start);
    runs.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    let covered = |range: &Range<u64>| {
        let later = runs[runs.partition_point(|run| run.end <= range.start)..].iter();
        let overlapping = later.take_while(|run| run.start < range.end);
        overlapping.map(|run| run.end.min(range.end).saturating_sub(run.start.max(range.start)) as f64).sum::<f64>()
    };
    parts.iter().map(|part| part.ranges.iter().map(covered).sum()).collect()
}
