//! `wlrun record`: runs a job under the recorder, and writes the workload that stands in for it.

mod folder;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

pub use folder::{WORKLOAD, is_recording, open};

use self::folder::Claim;
use super::infer::{self, InferOptions};
use super::saving::files::write_whole;
use crate::base::human;
use crate::capture::Job;
use crate::cluster;
use crate::compiler::Error;
use crate::interop::shell_word;
use crate::recording::Coverage;
use crate::result::Finding;

/// How to record a job.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RecordOptions {
    /// The folder for the recording and its workload. It must not hold a recording yet.
    pub out: PathBuf,
    /// After this time, the recording ends and the job goes on.
    pub duration: Option<Duration>,
    /// Whether the workload generates look-alikes of the job's data, and names nothing of the job.
    pub is_synthetic: bool,
}

impl RecordOptions {
    /// Records the whole job into the folder `out`.
    pub fn new(out: impl Into<PathBuf>) -> Self {
        Self { out: out.into(), duration: None, is_synthetic: false }
    }
}

/// What happens while [`record`] runs.
#[derive(Debug)]
#[non_exhaustive]
pub enum JobEvent {
    /// The job is running.
    Started {
        /// The job's process id.
        pid: u32,
    },
    /// The job has ended.
    Ended,
    /// This rank has stopped recording, and a rank that stops later will save the recording.
    WaitsForRanks {
        /// The number of ranks that the launcher started.
        ranks: u32,
    },
    /// The recording and its workload are saved.
    Saved(Recorded),
    /// There is no workload. The job is not affected.
    Failed(Error),
}

/// A saved recording and its workload.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recorded {
    /// The path of `workload.wl`.
    pub workload: PathBuf,
    /// How well the workload fits the job, and what the recording lacks.
    pub findings: Vec<Finding>,
    events: usize,
    coverage: Coverage,
}

impl Recorded {
    /// The lines that `wlrun record` prints.
    pub fn to_text(&self) -> String {
        let mut text = format!("wlrun: recorded {}", human::counted(self.events as u64, "event"));
        if let Some(counted) = self.coverage.bytes_counted.filter(|bytes| *bytes > 0) {
            let share = human::percent((self.coverage.bytes_seen as f64 / counted as f64).min(1.0));
            text += &format!(", and saw {share} of the {} that the job read and wrote", human::bytes(counted as f64));
        }
        let word = shell_word(&self.workload.to_string_lossy());
        text + &format!(".\nWrote {}. Read it, then run it: wlrun exec {word}\n", self.workload.display())
    }
}

/// Runs `command`, which is a program and its arguments, and returns its exit status.
///
/// The job has this process's standard streams and environment. If a launcher starts one recorder for each rank, all of them
/// make one recording. Once the job has started, a failure to record it is a [`JobEvent::Failed`], and not an error.
pub fn record(
    command: &[OsString],
    options: &RecordOptions,
    mut listener: impl FnMut(JobEvent),
) -> Result<ExitStatus, Error> {
    let (program, arguments) = command.split_first().ok_or_else(|| Error::usage("there is no job to record"))?;
    let launched = cluster::launched();
    let claim = Claim::take(&options.out, launched)?;
    let mut job = Job::start(program, arguments, &claim.logs, launched.rank).inspect_err(|_| {
        _ = fs::remove_dir_all(&claim.logs);
    })?;
    listener(JobEvent::Started { pid: job.process.id() });

    let cannot_wait = |error| Error::io("wait for", program.as_ref(), &error);
    let stop = job.watch(options.duration).map_err(cannot_wait)?;
    let has_ended = job.process.try_wait().map_err(cannot_wait)?.is_some();
    if has_ended {
        listener(JobEvent::Ended);
    }
    let saves = claim.stop(stop);
    listener(match &saves {
        Ok(true) => save(&claim.logs, options).map_or_else(JobEvent::Failed, JobEvent::Saved),
        Ok(false) => JobEvent::WaitsForRanks { ranks: launched.ranks },
        Err(error) => JobEvent::Failed(error.clone().into()),
    });
    let status = job.process.wait().map_err(cannot_wait)?;
    if !has_ended {
        listener(JobEvent::Ended);
    }
    if matches!(saves, Ok(true)) {
        folder::remove_logs(&options.out);
    }
    Ok(status)
}

fn save(logs: &Path, options: &RecordOptions) -> Result<Recorded, Error> {
    let recording = folder::assemble(logs)?;
    recording.save(&options.out)?;
    let inferred = infer::workload(&recording, &InferOptions { synthetic: options.is_synthetic })?;
    let workload = options.out.join(WORKLOAD);
    write_whole(&workload, |out| out.write_all(inferred.text.as_bytes()))?;
    Ok(Recorded { workload, findings: inferred.findings, events: recording.events.len(), coverage: recording.coverage })
}
