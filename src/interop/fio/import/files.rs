//! Which files a job uses, and which bytes of them.

use std::path::{Path, PathBuf};

use super::job::Job;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::interop::draft::size;

const DEFAULT_FORMAT: &str = "$jobname.$jobnum.$filenum";
const MAX_JOB_BYTES: u64 = 1 << 60;

/// The order in which a job turns to its files: `file_service_type`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Service {
    RoundRobin,
    Sequential,
    Random,
}

/// The files of a job. A *clone* is one of the job's `numjobs`.
#[derive(Clone)]
pub struct JobFiles {
    /// The path of each file, or one pattern for all. Jobs with the same names have the same files.
    pub names: Vec<PathBuf>,
    /// A short name for the dataset's directory.
    pub label: String,
    pub are_directories: bool,
    pub is_per_clone: bool,
    pub clones: u64,
    /// The number of files that each clone uses.
    pub count: u64,
    /// Each clone uses `len` bytes of each file. Clone `n` starts at `offset + n * increment`.
    pub offset: u64,
    pub increment: u64,
    pub len: u64,
    /// The job's `size`, which also limits the bytes that it moves.
    pub size: Option<u64>,
    pub service: Service,
}

impl JobFiles {
    /// `block` is the size that a file's length is rounded down to. `earlier` has the files of the jobs above.
    pub fn take(job: &mut Job, block: u64, earlier: &[&Self]) -> Result<Self, Diagnostic> {
        let clones = job.number("numjobs")?.unwrap_or(1);
        let mut files = Self::named(job, clones)?;
        files.size = job.number("size")?;
        files.offset = job.distance("offset")?.unwrap_or(0);
        let file_size = job.number("filesize")?;
        // fio takes a file that is already there at its real size.
        let laid_out = earlier.iter().filter(|other| other.names == files.names).map(|other| other.end()).max();
        let len = match (file_size, files.size, laid_out) {
            (None, Some(total), _) => total / files.count,
            (Some(whole), ..) | (.., Some(whole)) => whole.saturating_sub(files.offset),
            _ => 0,
        };
        files.len = len - len % block;
        if files.len == 0 {
            let message = format!("job `{}` has no `size` of a block or more", job.name);
            let error = Diagnostic::new(Code::MissingField, message).at(&job.span, "this job");
            return Err(error.help("wlrun makes its own files and never writes to a device, so it needs their size"));
        }
        let increment = job.distance("offset_increment")?.filter(|_| clones > 1).unwrap_or(0);
        if increment > 0 && (files.is_per_clone || files.count > 1 || file_size.is_some() || files.size.is_none()) {
            job.differs("offset_increment", "wlrun takes it only with one `filename` and a `size`");
        } else if increment > 0 {
            files.increment = increment.max(files.len);
            if increment < files.len {
                job.differs("offset_increment", "the jobs' ranges overlap in part, and wlrun puts them side by side");
            }
        }
        let bytes = files.increment.checked_mul(clones).and_then(|bytes| bytes.checked_add(files.offset + files.len));
        let bytes = bytes.and_then(|bytes| bytes.checked_mul(files.count)?.checked_mul(clones));
        if bytes.is_none_or(|bytes| bytes > MAX_JOB_BYTES) {
            return Err(job.refuse("has files of more than 1 EiB"));
        }
        Ok(files)
    }

    fn named(job: &mut Job, clones: u64) -> Result<Self, Diagnostic> {
        let directory = job.take("directory").map_or(String::new(), |setting| {
            let message = format!("give the folder as `--data {}`", setting.value);
            job.notes.push(Diagnostic::new(Code::NoEffect, message).at(&setting.span, "not part of a workload").note());
            setting.value
        });
        if split_names(&directory).len() > 1 {
            job.differs("directory", "wlrun keeps all files in one location");
        }
        let format = job.take("filename_format").map_or(DEFAULT_FORMAT.into(), |setting| setting.value);
        let listed = job.take("filename").map_or(Vec::new(), |setting| split_names(&setting.value));
        let mut count = job.number("nrfiles")?;
        let is_per_clone = listed.is_empty() && format.contains("$jobnum");
        let names = if listed.is_empty() {
            if count > Some(1) && !format.contains("$filenum") {
                job.differs("filename_format", "without `$filenum`, fio opens one file many times");
            }
            if clones > 1 && !is_per_clone {
                job.differs("filename_format", "without `$jobnum`, fio runs only one of `numjobs`, and wlrun runs all");
            }
            vec![format.replace("$jobname", &job.name)]
        } else {
            if count.is_some_and(|count| count < listed.len() as u64) {
                job.differs("nrfiles", "wlrun uses every file of `filename`");
            }
            count = Some(listed.len() as u64);
            listed
        };
        let paths: Vec<PathBuf> = names.iter().map(|name| Path::new(&directory).join(name)).collect();
        let is_device = |path: &PathBuf| {
            (path.starts_with("/dev") && !path.starts_with("/dev/shm")) || path.to_string_lossy().starts_with(r"\\.\")
        };
        if paths.iter().any(is_device) || names == ["-"] {
            job.differs("filename", "wlrun makes its own files, and never writes to a device");
        }
        let label = names[0].replace("$jobnum", "").replace("$filenum", "");
        Ok(Self {
            names: paths,
            label: label.trim_end_matches('.').chars().take(48).collect(),
            are_directories: false,
            is_per_clone,
            clones,
            count: count.unwrap_or(1),
            offset: 0,
            increment: 0,
            len: 0,
            size: None,
            service: service(job),
        })
    }

    /// Moves the job's ranges to multiples of `block`, which is `None` if the ranges must start at 0.
    pub fn align(&mut self, job: &mut Job, block: Option<u64>) {
        for (key, value) in [("offset", &mut self.offset), ("offset_increment", &mut self.increment)] {
            let aligned = block.map_or(0, |block| value.next_multiple_of(block));
            if aligned != *value {
                job.differs(key, &format!("wlrun skips only whole blocks of one size, and takes {}", size(aligned)));
                *value = aligned;
            }
        }
    }

    /// The length that each file needs.
    pub fn end(&self) -> u64 {
        self.offset + self.increment * (self.clones - 1) + self.len
    }

    /// The directory of each name.
    pub fn directories(&self) -> impl Iterator<Item = Option<&Path>> {
        self.names.iter().map(|name| name.parent())
    }
}

fn service(job: &mut Job) -> Service {
    let Some(setting) = job.take("file_service_type") else { return Service::RoundRobin };
    match setting.value.strip_suffix(":1").unwrap_or(&setting.value) {
        "roundrobin" => Service::RoundRobin,
        "sequential" => Service::Sequential,
        "random" => Service::Random,
        _ => {
            job.differs("file_service_type", "wlrun turns to the next file after each request");
            Service::RoundRobin
        }
    }
}

/// Splits a list of names at each `:` that has no backslash before it.
fn split_names(text: &str) -> Vec<String> {
    let protected = text.replace("\\:", "\0");
    protected.split(':').filter(|name| !name.is_empty()).map(|name| name.replace('\0', ":")).collect()
}
