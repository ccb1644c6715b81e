//! Runs one phase: the untimed work between its epochs, and the epochs themselves.

use std::sync::Arc;
use std::time::Duration;

use super::data::Session;
use super::record::{Record, Usage};
use super::stored::Stored;
use super::warnings;
use crate::catalog;
use crate::clock::RealClock;
use crate::diagnostic::{Code, Diagnostic};
use crate::engine::{Crew, Engine, Job, Staffing};
use crate::plan::{Epoch, Schedule};
use crate::random::Key;
use crate::result::{PhaseResult, PhaseStatus, Progress, Warning};
use crate::spec::{Cache, Io, Verb};
use crate::storage::{Access, cache};

pub struct PhaseRun {
    pub schedule: Schedule,
    pub alignment: u64,
    pub engine: Engine,
    pub largest_request: u64,
}

impl PhaseRun {
    /// Fills `result` with what was measured, also if it fails.
    pub fn run(
        mut self,
        stored: &mut Stored,
        session: &mut Session,
        result: &mut PhaseResult,
        warnings: &mut Vec<Warning>,
    ) -> Result<(), Diagnostic> {
        result.status = PhaseStatus::Failed;
        stored.begin(&mut self.schedule, session.cancel)?;
        let (phase, directory) = (&self.schedule.phase, stored.directory.clone());
        let staffing = Staffing::new(self.engine, phase, self.schedule.ranks, self.largest_request)?;
        let clock = Arc::new(RealClock::start());
        let job =
            Job { schedule: self.schedule.clone(), folder: directory.path.clone(), alignment: self.alignment, clock };
        let mut record = Record::new(&self.schedule, cache::medium(&directory));
        let access = Access { directory, writes: phase.verb == Verb::Write, is_direct: phase.io == Io::Direct };
        let mut crew = Crew::start(job, &access, staffing)?;

        let ended = self.run_epochs(&mut crew, stored, session, &mut record);
        let status = ended.as_ref().copied().unwrap_or_else(|error| match error.code {
            Code::Interrupted => PhaseStatus::Interrupted,
            _ => PhaseStatus::Failed,
        });
        *result = PhaseResult {
            engine: Some(staffing.method.name()),
            ..record.result(status, &crew.dismiss(ended.is_err()))
        };
        if ended.is_ok() {
            warnings.extend(warnings::find(&record, result, &staffing));
        }
        ended.map(drop)
    }

    fn run_epochs(
        &self,
        crew: &mut Crew,
        stored: &mut Stored,
        session: &mut Session,
        record: &mut Record,
    ) -> Result<PhaseStatus, Diagnostic> {
        let phase = &self.schedule.phase;
        for index in 0..phase.epochs.unwrap_or(u64::MAX) {
            let is_out_of_time = |crew: &Crew| crew.time_left() == Some(Duration::ZERO);
            if is_out_of_time(crew) {
                return Ok(PhaseStatus::Capped);
            }
            let epoch = Arc::new(self.schedule.epoch(index)?);
            if phase.verb != Verb::Write {
                stored.check_is_written(&epoch)?;
            }
            let samples_before = crew.progress().1;
            let mut show =
                |crew: &Crew, doing: &str| (session.progress)(&progress(crew, &epoch, samples_before, doing));
            if phase.cache == Cache::Cold || (phase.cache == Cache::ColdOnce && index == 0) {
                let (directory, own_epoch, cancel) = (stored.directory.clone(), epoch.clone(), session.cancel.clone());
                let sync = index == 0 || phase.verb == Verb::Write;
                let evict = move || catalog::evict(&directory, &own_epoch, sync, &cancel);
                record.add_eviction(session.cancel.supervise(evict, || show(crew, ", evicting"))?);
            }
            if let Some(pause) = phase.pause {
                show(crew, ", pausing");
                let pause = Duration::from_nanos(pause.draw(Key::new(self.schedule.seed, "pause"), index, 0));
                session.cancel.sleep(crew.time_left().map_or(pause, |left| left.min(pause)))?;
            }
            session.cancel.check()?;
            if is_out_of_time(crew) {
                return Ok(PhaseStatus::Capped);
            }

            let before = Usage::now();
            let report = crew.run(&epoch, session.cancel, |crew| show(crew, ""));
            record.add_epoch(&report, Usage::now().since(&before));
            if let Some(failure) = report.failure {
                return Err(failure);
            }
            stored.note_epoch(&self.schedule, &report)?;
            if report.is_capped {
                return Ok(PhaseStatus::Capped);
            }
        }
        Ok(PhaseStatus::Complete)
    }
}

fn progress(crew: &Crew, epoch: &Epoch, samples_before: u64, doing: &str) -> Progress {
    let (phase, (bytes, samples)) = (&epoch.schedule.phase, crew.progress());
    let of_epoch = (samples - samples_before) as f64 / epoch.samples_read as f64;
    let by_work = phase.epochs.map(|epochs| (epoch.index as f64 + of_epoch) / epochs as f64);
    let by_time =
        crew.time_left().zip(phase.duration).map(|(left, duration)| 1.0 - left.as_nanos() as f64 / duration as f64);
    let total = phase.epochs.map_or(String::new(), |epochs| format!(" of {epochs}"));
    Progress {
        activity: phase.name.clone(),
        fraction: Some(by_work.into_iter().chain(by_time).fold(0.0, f64::max).min(1.0)),
        bytes,
        detail: format!("epoch {}{total}{doing}", epoch.index + 1),
    }
}
