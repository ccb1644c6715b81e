//! Runs a workload: checks, data, then each phase in turn.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::compiler::{Workload, chosen_phases};
use super::data::Session;
use super::error::Error;
use super::setup::{Part, Setup, Tiers};
use super::{jobs, sequence};
use crate::diagnostic::{Code, Diagnostic};
use crate::engine::Engine;
use crate::format::Files;
use crate::host;
use crate::plan::{self, Plan};
use crate::result::{self, Finding, Host, Progress, RunResult, Status};
use crate::spec::{self, Phase, local_folder};
use crate::supervise::Cancel;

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
        let mut result = self.measure(options, &mut progress)?;
        self.add_verdict(&mut result);
        Ok(result)
    }

    /// A run without its verdict.
    pub(crate) fn measure(
        &self,
        options: &RunOptions,
        progress: &mut dyn FnMut(&Progress),
    ) -> Result<RunResult, Error> {
        let data = local_folder(&options.data).map_err(Error::one)?;
        let spec = &self.as_found(&data)?;
        spec.check_is_reachable().map_err(Error::one)?;
        let chosen = chosen_phases(spec, &options.phases).map_err(Error::one)?;
        let phases = spec.parts().iter().zip(chosen).map(|(part, chosen)| phases_to_run(part, &chosen));
        let phases = phases.collect::<Result<Vec<_>, _>>().map_err(Error::one)?;
        let mut session = Session { data: &data, cancel: &options.cancel, progress };
        let files = session.files(spec);
        let plan = Plan::new(spec, files.as_ref().unwrap_or(&plan::generated_files(spec))).map_err(Error::all)?;
        let (cpu_before, (name, kernel)) = (host::cpu_time(), host::identity());
        let mut result = RunResult {
            schema: result::SCHEMA,
            version: env!("CARGO_PKG_VERSION"),
            status: Status::Complete,
            workload: spec.name.clone(),
            ranks: spec.ranks,
            hosts: 1,
            engine: None,
            verdict: None,
            findings: Vec::new(),
            rules_source: spec.rules.as_ref().map(|rules| rules.identity.source.name.clone()),
            extends: spec.bases.clone(),
            dlio_overrides: self.dlio_overrides.clone(),
            dlio_settings: self.dlio_settings.clone(),
            shares_file_system: None,
            started_at: now(),
            finished_at: String::new(),
            errors: Vec::new(),
            warnings: Vec::new(),
            phases: spec.parts().iter().flat_map(sequence::skipped).collect(),
            jobs: Vec::new(),
            together: None,
            cpu_seconds: 0.0,
            peak_memory_bytes: None,
            host: Host { name, kernel, cores: host::cores(), memory_bytes: host::memory_bytes() },
            data: std::path::absolute(&data).unwrap_or(data.clone()).display().to_string(),
            plan,
            resolved_workload: spec.settings.to_source(),
        };
        let setups = files.and_then(|files| set_up(spec, &files, &phases, options.engine, &mut session, &result.plan));
        if let Err(error) = setups.and_then(|setups| execute(spec, setups, &mut session, &mut result)) {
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

/// A phase brings those nested in it along. An inner one that is chosen without the rest runs once, by itself.
fn phases_to_run(spec: &spec::Workload, chosen: &[&Phase]) -> Result<Vec<Phase>, Diagnostic> {
    if spec.phases.is_empty() {
        return Err(Diagnostic::new(Code::MissingField, format!("workload `{}` has no phase to run", spec.name))
            .at(&spec.settings.span, "only datasets")
            .help("generate them with `wlrun gen`, or add one: `phase scan { read = data }`"));
    }
    let is_chosen = |phase: &Phase| chosen.iter().any(|other| other.name == phase.name);
    let to_run = |phase: &Phase| match &phase.nesting {
        Some(nesting) if is_chosen(&spec.phases[nesting.parent]) => Some(phase.clone()),
        None if spec.members_with(phase).iter().all(is_chosen) => Some(phase.clone()),
        _ => is_chosen(phase).then(|| phase.alone()),
    };
    Ok(spec.phases.iter().filter_map(to_run).collect())
}

/// Checks all parts before it gets the data of any ready. `phases` and what it gives are those of each part.
fn set_up(
    spec: &spec::Workload,
    files: &[Option<Files>],
    phases: &[Vec<Phase>],
    engine: Engine,
    session: &mut Session,
    plan: &Plan,
) -> Result<Vec<Vec<Setup>>, Diagnostic> {
    let parts = spec.with_parts(files).zip(phases).zip(plan.parts());
    let parts: Vec<Part> = parts.map(|(((spec, files), phases), plan)| Part { spec, files, phases, plan }).collect();
    parts.iter().try_for_each(|part| part.check(engine))?;
    let mut tiers = Tiers::default();
    parts.iter().map(|part| part.set_up(engine, &mut tiers, session)).collect()
}

fn execute(
    spec: &spec::Workload,
    mut setups: Vec<Vec<Setup>>,
    session: &mut Session,
    result: &mut RunResult,
) -> Result<(), Diagnostic> {
    let ran = match spec.jobs.len() {
        0 => sequence::execute(setups.remove(0), session, &mut result.phases, &mut result.warnings),
        _ => jobs::execute(spec, setups, session, result),
    };
    let engines = result.phases.iter().filter_map(|phase| phase.engine);
    result.engine = engines.reduce(|before, now| if before == now { now } else { "mixed" });
    ran
}
