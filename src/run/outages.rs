//! Keeps an outage from ending a run in the untimed work between epochs, under `on_error = count`.

use std::time::{Duration, Instant};

use super::setup::Setup;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::supervise::Cancel;
use crate::dataset::LOCK_NAME;
use crate::lang::spec::OnError;

/// How long wlrun waits for the storage beyond the phase's `duration`, before it lets the run fail.
const MAX_WAIT: Duration = Duration::from_secs(120);
const PROBE_INTERVAL: Duration = Duration::from_millis(200);
/// A step that fails this often on storage that answers has another cause than an outage, such as a full disk.
const MAX_ATTEMPTS: usize = 4;

pub struct Patience<'a> {
    pub setup: &'a Setup,
    pub cancel: &'a Cancel,
    /// What is left of the phase's `duration`.
    pub time_left: Option<Duration>,
}

impl Patience<'_> {
    /// Waits until the storage answers, if the phase changes data. Only such a phase has markers to update.
    pub fn await_storage(&self) -> Result<(), Diagnostic> {
        let give_up = Instant::now() + self.time_left.unwrap_or_default() + MAX_WAIT;
        while self.setup.schedule.phase.verb.changes_data() && Instant::now() < give_up {
            let directory = self.setup.object.directory();
            if self.cancel.supervise(move || Ok(directory.len_of(LOCK_NAME).is_ok()), || {})? {
                break;
            }
            self.cancel.sleep(PROBE_INTERVAL)?;
        }
        Ok(())
    }

    /// Runs an untimed step, and runs it again after an outage. A step on several hosts runs only once, because the
    /// hosts could not repeat its collective calls together.
    pub fn repeat<T>(&self, mut step: impl FnMut() -> Result<T, Diagnostic>) -> Result<T, Diagnostic> {
        let may_repeat = self.setup.schedule.phase.on_error == OnError::Count && self.setup.comm.is_alone();
        let mut outcome = step();
        for _ in 1..MAX_ATTEMPTS {
            if !may_repeat || !outcome.as_ref().is_err_and(is_of_storage) {
                break;
            }
            self.cancel.sleep(PROBE_INTERVAL)?;
            self.await_storage()?;
            outcome = step();
        }
        outcome
    }
}

/// Whether the storage caused an error, and neither the user nor the workload did.
pub fn is_of_storage(error: &Diagnostic) -> bool {
    error.code != Code::Interrupted && error.code.exit_status() == 3
}
