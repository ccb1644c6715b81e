//! Outages in the untimed work between epochs: noticing them, and outlasting them under `on_error = count`.

use std::time::{Duration, Instant};

use super::setup::Setup;
use crate::base::clock::{Clock, RealClock};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::supervise::Cancel;
use crate::base::units::Nanos;
use crate::dataset::LOCK_NAME;
use crate::lang::spec::OnError;
use crate::monitor::PhaseMeters;

/// How long wlrun waits for the storage beyond the phase's `duration`, before it lets the run fail.
const MAX_WAIT: Duration = Duration::from_secs(120);
const PROBE_INTERVAL: Duration = Duration::from_millis(200);
/// A step that fails this often on storage that answers has another cause than an outage, such as a full disk.
const MAX_ATTEMPTS: usize = 4;

/// Untimed work has hung if it takes this much longer than ever before, and also this many times as long.
const MIN_HANG: Nanos = Nanos(3_000_000_000);
const MIN_HANG_FACTOR: u64 = 10;

/// Times the work between a phase's epochs. A mount that hangs there holds up no request, so no latency shows it.
#[derive(Default)]
pub struct GapWatch {
    last_epoch_end: Option<Nanos>,
    longest_usual: Option<Nanos>,
}

impl GapWatch {
    pub fn end_epoch(&mut self) {
        self.last_epoch_end = Some(RealClock::start().now());
    }

    /// Call this when an epoch is about to begin. If the gap before it was an outage, this tells the meters,
    /// and returns the gap's length.
    pub fn begin_epoch(&mut self, meters: &PhaseMeters) -> Option<Nanos> {
        let start = self.last_epoch_end.take()?;
        let now = RealClock::start().now();
        let gap = now - start;
        if self.longest_usual.is_some_and(|usual| gap > (usual * MIN_HANG_FACTOR).max(usual + MIN_HANG)) {
            meters.add_outage(start, now);
            return Some(gap);
        }
        self.longest_usual = self.longest_usual.max(Some(gap));
        None
    }
}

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
