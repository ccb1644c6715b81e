//! Runs one phase: the untimed work between its epochs, and the epochs themselves.

use std::sync::Arc;
use std::time::Duration;

use super::data::Session;
use super::object::Object;
use super::record::{Company, Record, Usage};
use super::warnings;
use crate::catalog;
use crate::clock::RealClock;
use crate::diagnostic::{Code, Diagnostic};
use crate::engine::{Crew, Engine, Job, Staffing, Watcher};
use crate::plan::{Epoch, Schedule};
use crate::random::Key;
use crate::result::{PhaseResult, PhaseStatus, Progress, Warning};
use crate::spec::{Cache, Cadence, Io, Verb};
use crate::storage::{Access, cache};

/// The phases that are nested in the one that runs.
pub trait Guests {
    /// When they want the ranks to meet in an epoch that starts after so many steps.
    fn meetings(&self, steps: u64) -> Vec<Cadence>;

    /// Runs those that are due after so many steps and epochs, and gives the time spent waiting for
    /// any in the background.
    fn run_due(&mut self, steps: u64, epochs: u64, session: &mut Session) -> Result<Duration, Diagnostic>;

    /// Fails if one in the background has.
    fn check(&mut self) -> Result<(), Diagnostic>;
}

pub struct Setup {
    pub schedule: Schedule,
    pub object: Object,
    pub alignment: u64,
    pub engine: Engine,
    pub largest_request: u64,
    pub company: Company,
}

/// A nested phase runs many times, and keeps its threads and its record in between.
pub struct PhaseRun {
    setup: Setup,
    status: PhaseStatus,
    started: Option<Started>,
}

struct Started {
    crew: Crew,
    staffing: Staffing,
    record: Record,
}

impl PhaseRun {
    pub fn new(setup: Setup) -> Self {
        Self { setup, status: PhaseStatus::Skipped, started: None }
    }

    /// The timed part so far.
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.started.as_ref().map_or(0, |started| started.record.elapsed))
    }

    /// Runs the phase's epochs, once more.
    pub fn run(&mut self, session: &mut Session, guests: &mut dyn Guests) -> Result<(), Diagnostic> {
        let started = match &mut self.started {
            Some(started) => Ok(started),
            None => Started::new(&mut self.setup, session).map(|started| self.started.insert(started)),
        };
        let ended = started.and_then(|started| started.run_epochs(&self.setup, session, guests));
        self.status = match &ended {
            Ok(_) if self.status == PhaseStatus::Capped => PhaseStatus::Capped,
            Ok(status) => *status,
            Err(error) if error.code == Code::Interrupted => PhaseStatus::Interrupted,
            Err(_) => PhaseStatus::Failed,
        };
        ended.map(drop)
    }

    /// Fills `result` with what was measured, also if the phase failed.
    pub fn finish(self, result: &mut PhaseResult, warnings: &mut Vec<Warning>) {
        result.status = self.status;
        let Some(Started { crew, staffing, record }) = self.started else { return };
        let is_scored = matches!(self.status, PhaseStatus::Complete | PhaseStatus::Capped);
        *result = PhaseResult {
            engine: Some(staffing.method.name()),
            parent: result.parent.take(),
            ..record.result(self.status, &crew.dismiss(!is_scored))
        };
        if is_scored {
            warnings.extend(warnings::find(&record, result, &staffing));
        }
    }
}

impl Started {
    fn new(setup: &mut Setup, session: &Session) -> Result<Self, Diagnostic> {
        setup.object.begin(&mut setup.schedule, session.cancel)?;
        let (schedule, directory) = (&setup.schedule, setup.object.directory());
        let phase = &schedule.phase;
        let staffing = Staffing::new(setup.engine, phase, schedule.ranks, setup.largest_request)?;
        let clock = Arc::new(RealClock::start());
        let job = Job { schedule: schedule.clone(), folder: directory.path.clone(), alignment: setup.alignment, clock };
        let record = Record::new(schedule, cache::medium(&directory), setup.company);
        let access = Access { directory, writes: phase.verb == Verb::Write, is_direct: phase.io == Io::Direct };
        Ok(Self { crew: Crew::start(job, &access, staffing)?, staffing, record })
    }

    fn is_out_of_time(&self) -> bool {
        self.crew.time_left() == Some(Duration::ZERO)
    }

    fn run_epochs(
        &mut self,
        setup: &Setup,
        session: &mut Session,
        guests: &mut dyn Guests,
    ) -> Result<PhaseStatus, Diagnostic> {
        self.crew.rewind();
        for nth in 0..setup.schedule.phase.epochs.unwrap_or(u64::MAX) {
            if self.is_out_of_time() {
                return Ok(PhaseStatus::Capped);
            }
            let (index, steps) = (self.record.epochs_run, self.record.steps);
            let mut epoch = setup.object.epoch(&setup.schedule, index, nth, session.cancel)?;
            epoch.meetings = guests.meetings(steps);
            let (epoch, samples) = (Arc::new(epoch), self.crew.progress().1);
            let mut watch = Watch { epoch: &epoch, nth, samples, steps, session, guests, lent: Usage::ZERO };
            self.prepare(&setup.object, &mut watch)?;
            if self.is_out_of_time() {
                return Ok(PhaseStatus::Capped);
            }

            let (before, cancel) = (Usage::now(), watch.session.cancel);
            let report = self.crew.run(&epoch, cancel, &mut watch);
            self.record.add_epoch(&epoch, &report, Usage::now().since(&before).since(&watch.lent));
            if let Some(failure) = report.failure {
                return Err(failure);
            }
            setup.object.end_epoch(&epoch.schedule, &report, cancel)?;
            guests.run_due(self.record.steps, index + u64::from(!report.is_capped), session)?;
            if report.is_capped {
                return Ok(PhaseStatus::Capped);
            }
        }
        Ok(PhaseStatus::Complete)
    }

    /// Evicts and pauses.
    fn prepare(&mut self, object: &Object, watch: &mut Watch) -> Result<(), Diagnostic> {
        let (epoch, cancel) = (watch.epoch, watch.session.cancel);
        let phase = &epoch.schedule.phase;
        if phase.cache == Cache::Cold || (phase.cache == Cache::ColdOnce && epoch.index == 0) {
            // A checkpoint's files are either new, or were synced when it was committed.
            let sync = phase.dataset().is_some() && (epoch.index == 0 || phase.verb == Verb::Write);
            let (directory, own_epoch, own_cancel) = (object.directory(), epoch.clone(), cancel.clone());
            let evict = move || catalog::evict(&directory, &own_epoch, sync, &own_cancel);
            self.record.add_eviction(cancel.supervise(evict, || watch.show(&self.crew, ", evicting"))?);
        }
        if let Some(pause) = phase.pause {
            watch.show(&self.crew, ", pausing");
            let pause = Duration::from_nanos(pause.draw(Key::new(epoch.schedule.seed, "pause"), epoch.index, 0));
            cancel.sleep(self.crew.time_left().map_or(pause, |left| left.min(pause)))?;
        }
        cancel.check()
    }
}

/// Follows one epoch, which is number `nth` of this time that the phase runs.
struct Watch<'a, 's> {
    epoch: &'a Arc<Epoch>,
    nth: u64,
    /// The phase's counts before it.
    samples: u64,
    steps: u64,
    session: &'a mut Session<'s>,
    guests: &'a mut dyn Guests,
    /// What the process has used while the ranks met.
    lent: Usage,
}

impl Watch<'_, '_> {
    fn show(&mut self, crew: &Crew, doing: &str) {
        let (phase, (bytes, samples)) = (&self.epoch.schedule.phase, crew.progress());
        let of_epoch = match self.epoch.schedule.files.as_checkpoint() {
            Some((spec, _)) => (bytes as f64 / spec.bytes() as f64 - self.epoch.index as f64).max(0.0),
            None => (samples - self.samples) as f64 / self.epoch.samples_read as f64,
        };
        let by_work = phase.epochs.map(|epochs| (self.nth as f64 + of_epoch) / epochs as f64);
        let by_time =
            crew.time_left().zip(phase.duration).map(|(left, duration)| 1.0 - left.as_nanos() as f64 / duration as f64);
        let total = phase.epochs.map_or(String::new(), |epochs| format!(" of {epochs}"));
        (self.session.progress)(&Progress {
            activity: phase.name.clone(),
            fraction: Some(by_work.into_iter().chain(by_time).fold(0.0, f64::max).min(1.0)),
            bytes,
            detail: format!("{} {}{total}{doing}", phase.epoch_noun(), self.nth + 1),
        });
    }
}

impl Watcher for Watch<'_, '_> {
    fn tick(&mut self, crew: &Crew) -> Result<(), Diagnostic> {
        self.show(crew, "");
        self.guests.check()
    }

    fn meet(&mut self, steps: u64) -> Result<Duration, Diagnostic> {
        let before = Usage::now();
        let waited = self.guests.run_due(self.steps + steps, self.epoch.index, self.session);
        self.lent = self.lent.plus(&Usage::now().since(&before));
        waited
    }
}
