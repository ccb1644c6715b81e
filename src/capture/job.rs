//! Starts a job under the recorder, and watches it.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::faults::FaultLog;
use super::session::Session;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::host;
use crate::recording::{Ending, MAX_EVENTS};

/// How often the recorder looks whether the job has ended, or has mapped its first file.
const TICK: Duration = Duration::from_millis(20);

/// A running job, which has wlrun's standard streams.
pub struct Job {
    pub process: Child,
    session: Session,
    faults: Option<FaultLog>,
    start: Instant,
    bytes_before: Option<u64>,
}

/// How a recorder has stopped.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stop {
    pub ending: Ending,
    /// The kernel's count of the bytes that the job read and wrote. It is known only once the job has ended.
    pub bytes_counted: Option<u64>,
}

impl Job {
    /// `rank` tells this recorder from the others that write to `logs`.
    pub fn start(program: &OsString, arguments: &[OsString], logs: &Path, rank: u32) -> Result<Self, Diagnostic> {
        let failed = |error| Diagnostic::io("record in", logs, &error);
        let session = Session::start(logs, rank).map_err(failed)?;
        let faults = FaultLog::start(logs, rank).map_err(failed)?;
        session.set_samples_faults(!faults.can_start_sampling());
        let bytes_before = host::bytes_moved_by_others();
        let process = Command::new(program).args(arguments).envs(session.environment()).spawn().map_err(|error| {
            Diagnostic::new(Code::Usage, format!("cannot run `{}`: {error}", program.display()))
                .help("give the job as a program and its arguments, as in `wlrun record -- python train.py`")
        })?;
        Ok(Self { process, session, faults: Some(faults), start: Instant::now(), bytes_before })
    }

    /// Records until the job ends, `duration` has passed or the logs are full. The job may then still be running.
    pub fn watch(&mut self, duration: Option<Duration>) -> io::Result<Stop> {
        let ending = self.wait_for_ending(duration);
        self.session.stop();
        self.faults = None;
        let mut bytes_counted = None;
        if let (Ok(Ending::JobEnded | Ending::JobFailed | Ending::Killed), Some(before)) = (&ending, self.bytes_before)
        {
            bytes_counted =
                host::bytes_moved_by_others().map(|after| after.saturating_sub(before + self.session.log_bytes()));
        }
        Ok(Stop { ending: ending?, bytes_counted })
    }

    fn wait_for_ending(&mut self, duration: Option<Duration>) -> io::Result<Ending> {
        while let Some(faults) = &mut self.faults {
            let status = self.process.try_wait()?;
            // A disk without room for the faults ends the recording, and not the job.
            if faults.update(if status.is_some() { Duration::ZERO } else { TICK }).is_err()
                || faults.faults > MAX_EVENTS
            {
                break;
            }
            if faults.can_start_sampling() && (self.session.wants_faults() || faults.has_large_mapping()) {
                faults.start_sampling();
                self.session.set_samples_faults(true);
            }
            if self.session.is_full() {
                break;
            }
            match status {
                Some(status) if status.success() => return Ok(Ending::JobEnded),
                Some(status) if status.signal().is_some() => return Ok(Ending::Killed),
                Some(_) => return Ok(Ending::JobFailed),
                None if duration.is_some_and(|duration| self.start.elapsed() >= duration) => {
                    return Ok(Ending::Duration);
                }
                None => {}
            }
        }
        Ok(Ending::Full)
    }
}
