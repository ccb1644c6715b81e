//! Runs a workload: checks, data, then each phase in turn.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::compiler::Workload;
use super::data::Session;
use super::error::Error;
use super::phase::PhaseRun;
use super::stored::Stored;
use crate::diagnostic::{Code, Diagnostic};
use crate::engine::{Engine, Staffing};
use crate::format::Files;
use crate::plan::{self, Schedule};
use crate::result::{self, Finding, Host, PhaseResult, Progress, RunResult, Status};
use crate::spec::{self, Io, Phase, Word, local_folder};
use crate::storage::Directory;
use crate::supervise::Cancel;
use crate::{host, human};

/// What a worker takes besides its buffers, generously.
const BYTES_PER_WORKER: u128 = 2048;

/// Where and how to run. The methods match the flags of `wlrun exec`.
#[derive(Clone, Debug)]
pub struct RunOptions {
    data: PathBuf,
    phases: Vec<String>,
    engine: Engine,
    cancel: Cancel,
}

impl RunOptions {
    /// Runs every phase, with the datasets under `data` unless they name their own storage.
    pub fn new(data: impl Into<PathBuf>) -> Self {
        Self { data: data.into(), phases: Vec::new(), engine: Engine::Auto, cancel: Cancel::default() }
    }

    /// Runs only this phase, and any others that are named so.
    #[must_use]
    pub fn phase(mut self, name: impl Into<String>) -> Self {
        self.phases.push(name.into());
        self
    }

    /// Chooses how requests reach the kernel.
    #[must_use]
    pub fn engine(mut self, engine: Engine) -> Self {
        self.engine = engine;
        self
    }

    /// Setting `flag` ends the run within a second, as [`Status::Interrupted`].
    #[must_use]
    pub fn cancel_on(mut self, flag: Arc<AtomicBool>) -> Self {
        self.cancel = Cancel(flag);
        self
    }
}

impl Workload {
    /// Generates missing data, up to 10 GiB, and runs the phases.
    ///
    /// `progress` is called on this thread about twenty times a second. An `Err` means bad input
    /// that was found before anything ran. A fault or a cancellation gives a result whose
    /// [`status`](RunResult::status) says so.
    ///
    /// CPU time, memory and device bytes are those of the whole process, whose soft limit on open
    /// files is raised to the hard one.
    pub fn run(&self, options: &RunOptions, mut progress: impl FnMut(&Progress)) -> Result<RunResult, Error> {
        let spec = &self.spec;
        let phases = self.chosen_phases(&options.phases).map_err(Error::one)?;
        let data = local_folder(&options.data).map_err(Error::one)?;
        let mut session = Session { data: &data, cancel: &options.cancel, progress: &mut progress };
        let files = session.files(spec);
        let plan = files.as_ref().map_or_else(|_| self.partial_plan(), |files| self.plan_with(files))?;
        let (cpu_before, (name, kernel)) = (host::cpu_time(), host::identity());
        let skipped =
            |phase: &Phase| PhaseResult { name: phase.name.clone(), verb: phase.verb.word(), ..PhaseResult::default() };
        let mut result = RunResult {
            schema: result::SCHEMA,
            version: env!("CARGO_PKG_VERSION"),
            status: Status::Complete,
            workload: spec.name.clone(),
            ranks: spec.ranks,
            hosts: 1,
            engine: None,
            verdict: self.verdict().map(|verdict| verdict.name),
            started_at: now(),
            finished_at: String::new(),
            errors: Vec::new(),
            warnings: Vec::new(),
            phases: spec.phases.iter().map(skipped).collect(),
            cpu_seconds: 0.0,
            peak_memory_bytes: None,
            host: Host { name, kernel, cores: host::cores(), memory_bytes: host::memory_bytes() },
            data: std::path::absolute(&data).unwrap_or(data.clone()).display().to_string(),
            plan,
            resolved_workload: spec.settings.to_source(),
        };
        if let Err(error) =
            files.and_then(|files| execute(spec, files, &phases, options.engine, &mut session, &mut result))
        {
            if error.code.exit_status() == 2 && result.engine.is_none() {
                return Err(Error::one(error));
            }
            result.status = if error.code == Code::Interrupted { Status::Interrupted } else { Status::Failed };
            result.errors.push(Finding::new(error));
        }
        result.finished_at = now();
        result.cpu_seconds = (host::cpu_time() - cpu_before).as_secs_f64();
        result.peak_memory_bytes = host::peak_memory_bytes();
        Ok(result)
    }
}

fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

fn execute(
    spec: &spec::Workload,
    files: Vec<Option<Files>>,
    phases: &[&Phase],
    engine: Engine,
    session: &mut Session,
    result: &mut RunResult,
) -> Result<(), Diagnostic> {
    let position =
        |phase: &Phase| spec.phases.iter().position(|other| other.name == phase.name).expect("one of the workload's");
    check_hosts(spec)?;
    for phase in phases {
        let planned = &result.plan.phases[position(phase)];
        check_memory(phase, spec.ranks, planned.memory_bytes)?;
        Staffing::new(engine, phase, spec.ranks, planned.largest_request_bytes)?;
    }
    let mut stored: Vec<Option<Stored>> = Vec::new();
    for (index, (folder, files)) in session.prepare(spec, phases)?.into_iter().zip(files).enumerate() {
        let creates =
            spec.first_writer(index).is_some_and(|writer| phases.iter().any(|phase| phase.name == writer.name));
        stored.push(match (folder, files) {
            (Some(folder), Some(files)) => Some(Stored::generated(folder, files, creates)),
            (_, Some(files)) if files.content().is_none() => {
                let root = spec.datasets[index].folder(session.data);
                Some(Stored::existing(
                    Directory::open(&root).map_err(|error| Diagnostic::io("open", &root, &error))?,
                    files,
                ))
            }
            _ => None,
        });
    }
    let mut runs = Vec::new();
    for phase in phases {
        let stored = stored[phase.dataset].as_ref().expect("it was prepared");
        let schedule = Schedule::new(spec, phase, &stored.files);
        let alignment = if phase.io == Io::Direct { stored.direct_alignment()? } else { 1 };
        plan::check_direct_writes(&schedule, alignment)?;
        let largest_request = result.plan.phases[position(phase)].largest_request_bytes;
        runs.push(PhaseRun { schedule, alignment, engine, largest_request });
    }
    for run in runs {
        let phase = run.schedule.phase.clone();
        let outcome = &mut result.phases[position(&phase)];
        let ran =
            run.run(stored[phase.dataset].as_mut().expect("it was prepared"), session, outcome, &mut result.warnings);
        result.engine = match (result.engine, outcome.engine) {
            (Some(before), Some(now)) if before != now => Some("mixed"),
            (before, now) => before.or(now),
        };
        ran?;
    }
    Ok(())
}

fn check_hosts(spec: &spec::Workload) -> Result<(), Diagnostic> {
    let Some((hosts @ 2.., span)) = &spec.hosts else { return Ok(()) };
    Err(Diagnostic::new(
        Code::Unsupported,
        format!("the workload is meant for {hosts} hosts, but this version of wlrun runs on one"),
    )
    .at(span, "set here")
    .help("to run all of its ranks on this host, add `--set cluster.hosts=1`"))
}

fn check_memory(phase: &Phase, ranks: u64, buffers: u128) -> Result<(), Diagnostic> {
    let (needed, present) = (buffers + u128::from(ranks * phase.workers) * BYTES_PER_WORKER, host::memory_bytes());
    if needed <= present.into() {
        return Ok(());
    }
    let (needed, present) = (human::bytes(needed as f64), human::bytes(present as f64));
    Err(Diagnostic::new(
        Code::Limit,
        format!("phase `{}` needs {needed} of memory, and this host has {present}", phase.name),
    )
    .help("lower `ranks`, `workers`, `depth` or `request`"))
}
