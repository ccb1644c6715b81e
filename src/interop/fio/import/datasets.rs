//! The datasets of a job file. Jobs that name the same files share a dataset, which is as large as any of them needs.

use std::path::PathBuf;

use super::files::JobFiles;
use super::job::Job;
use crate::base::diagnostic::{Diagnostic, Span};
use crate::interop::draft::{Block, identifier, size};

/// The share of a job's bytes that compress away and that are duplicates, in percent.
pub type Reducibility = [u64; 2];

pub struct Dataset {
    pub names: Vec<PathBuf>,
    /// The name of the dataset's directory, without the number and the size of its files.
    pub label: String,
    /// The number of sets of files, which is 1 unless each clone of a job has its own set.
    pub sets: u64,
    pub files_per_set: u64,
    pub file_len: u64,
    pub are_directories: bool,
    pub reducibility: Reducibility,
    pub is_prefilled: bool,
}

pub fn take_reducibility(job: &mut Job) -> Result<Reducibility, Diagnostic> {
    let mut percents = [0; 2];
    for (percent, key) in percents.iter_mut().zip(["buffer_compress_percentage", "dedupe_percentage"]) {
        *percent = job.number(key)?.unwrap_or(0);
        if *percent > 99 {
            job.differs(key, "wlrun takes 99%");
            *percent = 99;
        }
    }
    Ok(percents)
}

/// Adds a job's files to the dataset that has their names, or to a new dataset. Returns the dataset's index.
pub fn add(datasets: &mut Vec<Dataset>, files: &JobFiles, job: &mut Job) -> usize {
    let index = datasets.iter().position(|dataset| dataset.names == files.names).unwrap_or_else(|| {
        if datasets.iter().any(|dataset| dataset.names.iter().any(|name| files.names.contains(name))) {
            job.differs("filename", "another job has only some of these files, and wlrun gives each job its own");
        }
        let mut label = identifier(&files.label);
        while datasets.iter().any(|dataset| dataset.label == label) {
            label.push('_');
        }
        let names = files.names.clone();
        let reducibility = [0; 2];
        datasets.push(Dataset {
            names,
            label,
            sets: 1,
            files_per_set: 1,
            file_len: 0,
            are_directories: files.are_directories,
            reducibility,
            is_prefilled: false,
        });
        datasets.len() - 1
    });
    let first_directory = datasets[0].names[0].parent();
    if files.directories().any(|directory| directory != first_directory) {
        let message = format!("job `{}` has files in another directory, and wlrun keeps all in one location", job.name);
        job.differences.add(&job.span, message);
    }
    let dataset = &mut datasets[index];
    dataset.sets = dataset.sets.max(if files.is_per_clone { files.clones } else { 1 });
    dataset.files_per_set = dataset.files_per_set.max(files.count);
    dataset.file_len = dataset.file_len.max(files.end());
    index
}

impl Dataset {
    pub fn block(&self, name: &str, folder: &str, origin: &Span) -> Block {
        let files = self.sets.saturating_mul(self.files_per_set);
        let mut block = Block::new("dataset", name, origin);
        if self.are_directories {
            block.field("directories", files, None);
            block.field("path", format!("\"{folder}/{}_{files}\"", self.label), None);
            return block;
        }
        block.field("format", "raw", None);
        block.field("files", files, None);
        block.field("file_size", size(self.file_len), None);
        block.field("path", format!("\"{folder}/{}_{files}x{}\"", self.label, self.file_len), None);
        for (field, percent) in ["compress_ratio", "dedup_ratio"].into_iter().zip(self.reducibility) {
            if percent > 0 && self.file_len > 0 {
                block.field(field, format!("100 / {}", 100 - percent), None);
            }
        }
        if self.is_prefilled {
            block.field("prefill", true, None);
        }
        block
    }

    /// Whether a job that passes over all its ranges passes over the whole dataset.
    pub fn is_covered_by(&self, files: &JobFiles) -> bool {
        let has_all_sets = !files.is_per_clone || files.clones == self.sets;
        let bytes = if files.increment > 0 { files.len * files.clones } else { files.len };
        has_all_sets && files.count == self.files_per_set && bytes == self.file_len
    }

    /// The stages that give each of a job's clones its files, in a workload of `ranks`. Spare ranks get nothing.
    pub fn file_stages(&self, files: &JobFiles, ranks: u64) -> Vec<String> {
        let mut stages = Vec::new();
        let shard =
            |block: u64| if block == 1 || ranks == 1 { "shard".into() } else { format!("shard(block: {block})") };
        if files.is_per_clone {
            if files.clones < self.sets {
                stages.push(format!("take({})", files.clones.saturating_mul(self.files_per_set)));
            }
            stages.push(shard(self.files_per_set));
        }
        if files.count < self.files_per_set {
            stages.push(format!("take({})", files.count));
        }
        if !files.is_per_clone && files.increment == 0 && ranks > 1 {
            if files.clones > 1 {
                stages.push(format!("repeat({})", files.clones));
            }
            stages.push(shard(files.count));
        }
        stages
    }
}
