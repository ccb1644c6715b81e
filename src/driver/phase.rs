//! Runs one phase: the untimed work between its epochs, and what it leaves on storage.

use std::sync::Arc;
use std::time::Duration;

use super::data::Session;
use super::record::{Record, Usage};
use super::warnings;
use crate::catalog::{self, Folder, Written};
use crate::clock::RealClock;
use crate::diagnostic::{Code, Diagnostic};
use crate::engine::{Crew, Engine, EpochReport, Job, Staffing};
use crate::plan::{Epoch, Schedule};
use crate::random::Key;
use crate::result::{PhaseResult, PhaseStatus, Progress, Warning};
use crate::spec::{Cache, Io, Verb};
use crate::storage::{Access, cache};

/// A dataset, and how much of it the phases so far have made.
pub struct Stored {
    pub folder: Arc<Folder>,
    /// `None` once all of it is there.
    written: Option<Written>,
    /// Whether a `duration` ended a write, so that later phases see only what was written.
    was_capped: bool,
}

impl Stored {
    /// A run that `creates` the dataset ignores what earlier runs wrote, so that all runs are alike.
    pub fn new(folder: Arc<Folder>, creates: bool) -> Self {
        let written = (creates || !folder.holds_all()).then(|| Written::nothing(&folder.content, folder.files));
        Self { folder, written, was_capped: false }
    }

    fn note_written(&mut self, schedule: &Schedule, report: &EpochReport) -> Result<(), Diagnostic> {
        let Some(written) = &mut self.written else { return Ok(()) };
        self.was_capped |= report.is_capped;
        if report.is_capped || !schedule.covers_dataset() {
            report.pieces_done().for_each(|(piece, up_to)| written.add(piece, up_to));
            if !written.is_everything() {
                return Ok(());
            }
        }
        self.written = None;
        self.folder.mark_complete()
    }

    /// Unwritten ranges read as zeros at the speed of memory, which would make any figure a lie.
    fn check_is_written(&self, epoch: &Epoch) -> Result<(), Diagnostic> {
        let (Some(written), schedule) = (&self.written, &epoch.schedule) else { return Ok(()) };
        for rank in (0..schedule.ranks).take_while(|_| schedule.written.is_none()) {
            if let Some((_, piece)) = epoch.share(rank).pieces().find(|(_, piece)| !written.contains(*piece)) {
                let path = self.folder.file_path(piece.file);
                return Err(Diagnostic::new(
                    Code::UnwrittenRange,
                    format!("unit {} of {} was never written", piece.index, path.display()),
                )
                .at(&schedule.phase.stream_span, "this would read it")
                .help("write all of the dataset first, or read only what was written")
                .on(&path)
                .by_rank(rank));
            }
        }
        Ok(())
    }
}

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
        self.schedule.written = stored.written.as_ref().filter(|_| stored.was_capped).map(Written::pieces);
        let (phase, directory) = (&self.schedule.phase, stored.folder.directory.clone());
        if phase.verb == Verb::Write {
            let folder = stored.folder.clone();
            session.cancel.supervise(move || folder.claim(false), || {})?;
        }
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
            if phase.verb == Verb::Read {
                stored.check_is_written(&epoch)?;
            }
            let samples_before = crew.progress().1;
            let mut show =
                |crew: &Crew, doing: &str| (session.progress)(&progress(crew, &epoch, samples_before, doing));
            if phase.cache == Cache::Cold || (phase.cache == Cache::ColdOnce && index == 0) {
                let (folder, own_epoch, cancel) = (stored.folder.clone(), epoch.clone(), session.cancel.clone());
                let sync = index == 0 || phase.verb == Verb::Write;
                let evict = move || catalog::evict(&folder, &own_epoch, sync, &cancel);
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
            if phase.verb == Verb::Write {
                stored.note_written(&self.schedule, &report)?;
            }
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
