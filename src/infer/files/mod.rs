//! Tells which of a recording's files are the job's data, and groups them into datasets.

mod glob;
mod grouping;
mod names;
#[cfg(test)]
mod tests;

pub use glob::{Glob, common_folder};
pub use grouping::MAX_KINDS;
pub use names::{base, extension, is_held_out, is_ignored, masked};

use crate::recording::{Action, BlindSpot, File, FileId, Recording, Tool};

/// A small model has no room for more datasets.
const MAX_DATASETS: usize = 8;
/// A group of files is left out if it has less than this share of the bytes, and also of the opens.
const MIN_SHARE: f64 = 0.02;
/// A group with fewer bytes and fewer opens than these is a job's configuration, even if the job reads nothing else.
const MIN_BYTES: u64 = 64 << 10;
const MIN_OPENS: u64 = 8;
/// The kernel maps this much around a page fault.
pub const FAULT_AROUND_BYTES: u64 = 64 << 10;

/// What a file is to the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The file belongs to one of the datasets.
    Data,
    /// The job wrote the file and did not read it, or read it back as it would a checkpoint.
    Output,
    /// The job read the file, but it is too small a part of the I/O for a dataset. An index or a list of labels is such a file.
    Minor,
    /// The file is code or a part of the system, or the job neither read nor wrote it. Directories are ignored too.
    Ignored,
}

/// The part that each file plays.
#[derive(Clone, Debug, Default)]
pub struct Classified {
    /// The role of each file of the recording.
    pub roles: Vec<Role>,
    /// Whether each file of the recording has the role [`Role::Data`].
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
    is_written: bool,
}

/// `is_taken` marks the files whose reads are modelled elsewhere, such as checkpoints. It may be empty.
pub fn classify(recording: &Recording, is_taken: &[bool]) -> Classified {
    let usages = usages(recording);
    let role = |(index, file): (usize, &File)| match usages[index] {
        _ if file.is_directory || is_ignored(&file.path) => Role::Ignored,
        _ if is_taken.get(index) == Some(&true) => Role::Output,
        Usage { bytes_read: 0, bytes_mapped: 0, is_written: true, .. } => Role::Output,
        Usage { bytes_read: 0, bytes_mapped: 0, .. } => Role::Ignored,
        _ => Role::Minor,
    };
    let mut roles: Vec<Role> = recording.files.iter().enumerate().map(role).collect();
    let sizes: Vec<u64> = usages.iter().map(|usage| usage.size).collect();
    let read_files = (0..).zip(&roles).filter(|(_, role)| **role == Role::Minor).map(|(file, _)| file).collect();
    let groups = grouping::groups(recording, &sizes, names::without_indexes(recording, read_files));
    let datasets = significant(groups, &usages);
    for (role, usage) in roles.iter_mut().zip(&usages) {
        if *role == Role::Minor && usage.is_written {
            *role = Role::Output;
        }
    }
    for file in datasets.iter().flatten() {
        roles[*file as usize] = Role::Data;
    }
    let is_data = roles.iter().map(|role| *role == Role::Data).collect();
    Classified { roles, is_data, datasets, sizes }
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
            usages[to as usize].is_written |= usages[from as usize].is_written;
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
                usage.is_written = true;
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
fn significant(groups: Vec<Vec<FileId>>, usages: &[Usage]) -> Vec<Vec<FileId>> {
    let total = |files: &[FileId], count: fn(&Usage) -> u64| {
        files.iter().map(|file| count(&usages[*file as usize]) as f64).sum::<f64>()
    };
    let weigh =
        |files: Vec<FileId>| (total(&files, |usage| usage.bytes_read), total(&files, |usage| usage.opens), files);
    let mut groups: Vec<_> = groups.into_iter().map(weigh).collect();
    let all_bytes: f64 = groups.iter().map(|(bytes, ..)| bytes).sum();
    let all_opens: f64 = groups.iter().map(|(_, opens, _)| opens).sum();
    groups.retain(|(bytes, opens, _)| {
        *bytes >= (MIN_SHARE * all_bytes).max(MIN_BYTES as f64)
            || *opens >= (MIN_SHARE * all_opens).max(MIN_OPENS as f64)
    });
    groups.sort_by(|a, b| b.0.total_cmp(&a.0));
    groups.into_iter().take(MAX_DATASETS).map(|(.., files)| files).collect()
}
