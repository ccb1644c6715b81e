//! Tells which of a recording's files are the job's data, and groups them into datasets.

mod glob;
mod grouping;
mod names;
#[cfg(test)]
mod tests;

pub use glob::{Glob, common_folder};
pub use grouping::MAX_KINDS;
pub use names::{base, extension, is_ignored, masked};

use crate::recording::{Action, BlindSpot, File, FileId, Recording, Tool};

/// A small model has no room for more datasets.
const MAX_DATASETS: usize = 8;
/// A group of files is left out if it has less than this share of the bytes, and also of the opens.
const MIN_SHARE: f64 = 0.02;
/// A group with fewer bytes and fewer opens than these is a job's configuration, even if the job reads nothing else.
const MIN_BYTES: u64 = 64 << 10;
const MIN_OPENS: u64 = 8;
/// Smaller groups stay if they lie beside the largest group's files, and have this share of the opens.
const MIN_SIDECAR_SHARE: f64 = 0.05;
/// The kernel maps this much around a page fault.
pub const FAULT_AROUND_BYTES: u64 = 64 << 10;

/// The job's data. Code, outputs, and files that are a small part of the I/O, such as an index, are not data.
#[derive(Clone, Debug, Default)]
pub struct Classified {
    /// Whether each file of the recording belongs to a dataset.
    pub is_data: Vec<bool>,
    /// The files of each dataset, in the order of their paths. The dataset with the most bytes read comes first.
    pub datasets: Vec<Vec<FileId>>,
    /// The length of each file, or else the end of the furthest access to it.
    pub sizes: Vec<u64>,
}

/// What the job did with one file.
#[derive(Clone, Copy, Default)]
struct Usage {
    opens: u64,
    bytes_read: u64,
    bytes_mapped: u64,
    size: u64,
}

/// `is_taken` marks the files whose reads are modelled elsewhere, such as checkpoints. It may be empty.
pub fn classify(recording: &Recording, is_taken: &[bool]) -> Classified {
    let usages = usages(recording);
    let is_candidate = |file: &FileId| {
        let Usage { bytes_read, bytes_mapped, .. } = usages[*file as usize];
        let File { path, is_directory, .. } = recording.file(*file);
        let is_read = bytes_read > 0 || bytes_mapped > 0;
        is_read && !is_directory && !is_ignored(path) && is_taken.get(*file as usize) != Some(&true)
    };
    let candidates = (0..recording.files.len() as FileId).filter(is_candidate).collect();
    let sizes: Vec<u64> = usages.iter().map(|usage| usage.size).collect();
    let groups = grouping::groups(recording, &sizes, names::without_indexes(recording, candidates));
    let datasets = significant(recording, groups, &usages);
    let mut is_data = vec![false; recording.files.len()];
    datasets.iter().flatten().for_each(|file| is_data[*file as usize] = true);
    Classified { is_data, datasets, sizes }
}

/// Whether the recording cannot tell which parts of a mapped file the job touched.
pub fn misses_faults(recording: &Recording) -> bool {
    let is_blind = |spot: &BlindSpot| matches!(spot, BlindSpot::PageFaults { .. });
    recording.tool != Tool::Wlrun || recording.coverage.blind_spots.iter().any(is_blind)
}

fn usages(recording: &Recording) -> Vec<Usage> {
    let unused = |file: &File| Usage { size: file.size.unwrap_or(0), ..Usage::default() };
    let mut usages: Vec<Usage> = recording.files.iter().map(unused).collect();

    for event in &recording.events {
        if let Action::Rename { from, to } = event.action {
            usages[to as usize].size = usages[from as usize].size.max(usages[to as usize].size);
        }
        let Some(file) = event.action.file() else { continue };
        let usage = &mut usages[file as usize];
        let is_size_known = recording.file(file).size.is_some_and(|size| size > 0);
        match event.action {
            Action::Open { .. } => usage.opens += 1,
            Action::Read(transfer) => {
                usage.bytes_read = usage.bytes_read.saturating_add(transfer.bytes);
                if !is_size_known && transfer.bytes > 0 {
                    usage.size = usage.size.max(transfer.offset.saturating_add(transfer.bytes));
                }
            }
            Action::Write(transfer) => {
                usage.size = usage.size.max(transfer.offset.saturating_add(transfer.bytes));
            }
            Action::Fault { offset, .. } => {
                usage.size = usage.size.max(offset.saturating_add(1));
                usage.bytes_read = usage.bytes_read.saturating_add(FAULT_AROUND_BYTES.min(usage.size));
            }
            Action::Map { offset, length, .. } => {
                usage.bytes_mapped = usage.bytes_mapped.max(length);
                if !is_size_known {
                    usage.size = usage.size.max(offset.saturating_add(length));
                }
            }
            _ => {}
        }
    }
    if misses_faults(recording) {
        usages.iter_mut().for_each(|usage| usage.bytes_read = usage.bytes_read.max(usage.bytes_mapped.min(usage.size)));
    }
    usages
}

/// Keeps the groups that matter to the storage, by their bytes or by their opens.
fn significant(recording: &Recording, groups: Vec<Vec<FileId>>, usages: &[Usage]) -> Vec<Vec<FileId>> {
    let total = |files: &[FileId], count: fn(&Usage) -> u64| {
        files.iter().map(|file| count(&usages[*file as usize]) as f64).sum::<f64>()
    };
    let weigh =
        |files: Vec<FileId>| (total(&files, |usage| usage.bytes_read), total(&files, |usage| usage.opens), files);
    let mut groups: Vec<_> = groups.into_iter().map(weigh).collect();
    let all_bytes: f64 = groups.iter().map(|(bytes, ..)| bytes).sum();
    let all_opens: f64 = groups.iter().map(|(_, opens, _)| opens).sum();
    groups.sort_by(|a, b| b.0.total_cmp(&a.0));
    let is_large = |bytes: f64, opens: f64| {
        bytes >= (MIN_SHARE * all_bytes).max(MIN_BYTES as f64) || opens >= (MIN_SHARE * all_opens).max(MIN_OPENS as f64)
    };
    let folder = |file: &FileId| recording.file(*file).path.rsplit_once('/').map(|(folder, _)| folder);
    let largest = groups.first().filter(|(bytes, _, files)| is_large(*bytes, 0.0) && files.len() >= MIN_OPENS as usize);
    let data_folder = largest.and_then(|(.., files)| folder(&files[0]));
    groups.retain(|(bytes, opens, files)| {
        let is_sidecar = data_folder.is_some() && files.iter().all(|file| folder(file) == data_folder);
        is_large(*bytes, *opens) || (is_sidecar && *opens >= MIN_SIDECAR_SHARE * all_opens)
    });
    groups.into_iter().take(MAX_DATASETS).map(|(.., files)| files).collect()
}
