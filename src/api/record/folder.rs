//! The folder of a recording. While the job runs, its subfolder `logs` has the raw logs and a few files for each recorder.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::api::saving::files::{is_taken, write_json, write_whole};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::capture::{self, Stop, faults};
use crate::cluster::Launched;
use crate::interop::shell_word;
use crate::recording::{BlindSpot, Ending, Recording};

pub const WORKLOAD: &str = "workload.wl";
const LOGS: &str = ".wlrun-logs";
/// A recorder's file with this extension says how many recorders the job has.
const STARTED: &str = "started";
/// A recorder's file with this extension says why the recorder stopped.
const STOPPED: &str = "stopped";

/// Whether the folder holds a recording, or the logs of a recorder that was killed.
pub fn is_recording(folder: &Path) -> bool {
    Recording::is_stored_in(folder) || folder.join(LOGS).is_dir()
}

/// Loads the recording in a folder, or puts it together from the logs. It changes nothing, so the job may still be running.
pub fn open(folder: &Path) -> Result<Recording, Diagnostic> {
    if Recording::is_stored_in(folder) { Recording::load(folder) } else { assemble(&folder.join(LOGS)) }
}

/// Removes the logs, unless the recording could not be saved.
pub fn remove_logs(folder: &Path) {
    if Recording::is_stored_in(folder) {
        _ = fs::remove_dir_all(folder.join(LOGS));
    }
}

/// One recorder's hold on the folder.
pub struct Claim {
    pub logs: PathBuf,
    launched: Launched,
}

impl Claim {
    /// Fails if the folder has anything that the recording would replace.
    pub fn take(folder: &Path, launched: Launched) -> Result<Self, Diagnostic> {
        let failed = |error| Diagnostic::io("record in", folder, &error);
        let taken =
            |what: &str| Diagnostic::new(Code::ForeignFolder, format!("{} already has {what}", folder.display()));
        if let Some(name) = Recording::FILES.into_iter().chain([WORKLOAD]).find(|name| is_taken(&folder.join(name))) {
            return Err(taken(&format!("`{name}`")).help("give another `--out`, or remove that folder"));
        }
        fs::create_dir_all(folder.join(LOGS)).map_err(failed)?;
        let claim = Self { logs: folder.join(LOGS).canonicalize().map_err(failed)?, launched };
        match File::create_new(claim.file(STARTED)) {
            Ok(mut file) => write_json(&mut file, &launched.ranks).map_err(failed)?,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                let folder = shell_word(&folder.to_string_lossy());
                let help =
                    format!("give another `--out`; `wlrun import {folder}` prints the workload of the earlier job");
                return Err(taken("the logs of a job that is running or was killed").help(help));
            }
            Err(error) => return Err(failed(error)),
        }
        Ok(claim)
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.logs.join(format!("rank-{}.{extension}", self.launched.rank))
    }

    /// Says that this recorder has stopped. Returns `true` to exactly one recorder, once all have stopped.
    pub fn stop(&self, stop: Stop) -> Result<bool, Diagnostic> {
        write_whole(&self.file(STOPPED), |out| write_json(out, &stop))?;
        let stops =
            recorders::<Stop>(&self.logs, STOPPED).map_err(|error| Diagnostic::io("list", &self.logs, &error))?;
        Ok(stops.len() >= self.launched.ranks as usize && fs::create_dir(self.logs.join("saving")).is_ok())
    }
}

/// What each recorder wrote in its file with this extension.
fn recorders<T: serde::de::DeserializeOwned>(logs: &Path, extension: &str) -> io::Result<Vec<T>> {
    let mut values = Vec::new();
    for entry in fs::read_dir(logs)? {
        let path = entry?.path();
        if path.extension().is_some_and(|found| found == extension) {
            values.extend(serde_json::from_slice(&fs::read(path)?).ok());
        }
    }
    Ok(values)
}

/// Joins the logs of all processes and recorders.
pub fn assemble(logs: &Path) -> Result<Recording, Diagnostic> {
    let failed = |error| Diagnostic::unreadable(logs, &error);
    let collected = capture::collect(logs).map_err(failed)?;
    let mut builder = faults::add_faults(logs, collected).map_err(failed)?;

    let started: Vec<usize> = recorders(logs, STARTED).map_err(failed)?;
    let stops: Vec<Stop> = recorders(logs, STOPPED).map_err(failed)?;
    let coverage = &mut builder.recording.coverage;
    if let Some(&ranks) = started.iter().max().filter(|ranks| **ranks > started.len()) {
        let reason = format!("only {} of the {ranks} ranks recorded into this folder", started.len());
        coverage.blind_spots.push(BlindSpot::Truncated { reason });
    }
    if stops.len() < started.len() {
        coverage.ending = Ending::Killed;
        let reason = "the recorder did not run until the job's end".into();
        coverage.blind_spots.push(BlindSpot::PageFaults { reason });
    } else {
        coverage.ending =
            stops.iter().map(|stop| stop.ending).find(|ending| *ending != Ending::JobEnded).unwrap_or(coverage.ending);
        coverage.bytes_counted = stops.iter().map(|stop| stop.bytes_counted).sum();
    }
    if builder.recording.processes.is_empty() {
        let program = "the job's program".into();
        builder.recording.coverage.blind_spots.push(BlindSpot::NotLoaded { program });
    }
    Ok(builder.finish())
}
