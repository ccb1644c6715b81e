//! Runs a workload: checks, data, then each phase in turn.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::compiler::{Workload, chosen_phases};
use super::data::Session;
use super::error::Error;
use super::limits;
use super::nested::Nested;
use super::phase::{PhaseRun, Setup};
use super::record::Company;
use crate::diagnostic::{Code, Diagnostic};
use crate::engine::{Engine, Staffing};
use crate::format::Files;
use crate::host;
use crate::plan::{self, Plan, Schedule};
use crate::result::{self, Finding, Host, PhaseResult, Progress, RunResult, Status};
use crate::spec::{self, Io, Phase, Target, Verb, local_folder};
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
        let phases = phases_to_run(spec, &options.phases).map_err(Error::one)?;
        let mut session = Session { data: &data, cancel: &options.cancel, progress };
        let files = session.files(spec);
        let plan = Plan::new(spec, files.as_ref().unwrap_or(&plan::generated_files(spec))).map_err(Error::all)?;
        let (cpu_before, (name, kernel)) = (host::cpu_time(), host::identity());
        let skipped = |phase: &Phase| PhaseResult {
            name: phase.name.clone(),
            verb: phase.verb_word(),
            parent: phase.nesting.as_ref().map(|nesting| spec.phases[nesting.parent].name.clone()),
            ..PhaseResult::default()
        };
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
            shares_file_system: None,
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
        let setups = files.and_then(|files| set_up(spec, &files, &phases, options.engine, &mut session, &result.plan));
        if let Err(error) = setups.and_then(|setups| execute(setups, &mut session, &mut result)) {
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

/// A phase brings those nested in it along. A nested one that is chosen alone runs once, by itself.
fn phases_to_run(spec: &spec::Workload, names: &[String]) -> Result<Vec<Phase>, Diagnostic> {
    if spec.phases.is_empty() {
        return Err(Diagnostic::new(Code::MissingField, format!("workload `{}` has no phase to run", spec.name))
            .at(&spec.settings.span, "only datasets")
            .help("generate them with `wlrun gen`, or add one: `phase scan { read = data }`"));
    }
    let chosen = chosen_phases(spec, names)?;
    let is_chosen = |phase: &Phase| chosen.iter().any(|other| other.name == phase.name);
    let to_run = |phase: &Phase| match &phase.nesting {
        Some(nesting) if is_chosen(&spec.phases[nesting.parent]) => Some(phase.clone()),
        _ => is_chosen(phase).then(|| Phase { nesting: None, ..phase.clone() }),
    };
    Ok(spec.phases.iter().filter_map(to_run).collect())
}

/// Checks all that can be checked, and then gets the data ready.
fn set_up(
    spec: &spec::Workload,
    files: &[Option<Files>],
    phases: &[Phase],
    engine: Engine,
    session: &mut Session,
    plan: &Plan,
) -> Result<Vec<Setup>, Diagnostic> {
    let planned = |phase: &Phase| plan.phase(&phase.name).expect("the files of all phases are known");
    limits::check_hosts(spec)?;
    for phase in phases {
        limits::check_memory(phase, spec.ranks, planned(phase).memory_bytes)?;
        Staffing::new(engine, phase, spec.ranks, planned(phase).largest_request_bytes)?;
    }
    let (datasets, models) = session.prepare(spec, files, phases, plan)?;
    let mut setups = Vec::new();
    for family in phases.chunk_by(|_, next| next.nesting.is_some()) {
        let in_background =
            family.iter().filter(|phase| phase.nesting.as_ref().is_some_and(|nesting| nesting.is_background));
        let companies =
            in_background.map(|phase| if phase.verb == Verb::Read { Company::Readers } else { Company::Writers });
        let company = companies.max().unwrap_or(Company::Alone);
        for phase in family {
            let object = match phase.target {
                Target::Dataset(index) => datasets[index].clone(),
                Target::Model(index) => models[index].clone(),
            };
            let (object, schedule) = object.zip(Schedule::first(spec, phase, files)).expect("it was prepared");
            let alignment = if phase.io == Io::Direct { object.direct_alignment()? } else { 1 };
            plan::check_direct_writes(&schedule, alignment)?;
            let largest_request = planned(phase).largest_request_bytes;
            setups.push(Setup { schedule, object, alignment, engine, largest_request, company });
        }
    }
    Ok(setups)
}

fn execute(setups: Vec<Setup>, session: &mut Session, result: &mut RunResult) -> Result<(), Diagnostic> {
    let mut setups = setups.into_iter().peekable();
    while let Some(setup) = setups.next() {
        let position = |setup: &Setup| {
            result
                .phases
                .iter()
                .position(|phase| phase.name == setup.schedule.phase.name)
                .expect("one of the workload's")
        };
        let (own, mut run) = (position(&setup), PhaseRun::new(setup));
        let (mut positions, mut nested) = (Vec::new(), Vec::new());
        while let Some(nesting) = setups.peek().and_then(|next| next.schedule.phase.nesting.clone()) {
            positions.extend(setups.peek().map(position));
            nested.extend(setups.next().map(|inner| Nested::new(&nesting, PhaseRun::new(inner))));
        }
        let ran = run
            .run(session, &mut nested)
            .and_then(|()| nested.iter_mut().try_for_each(|inner| inner.wait(session.cancel)));

        run.finish(&mut result.phases[own], &mut result.warnings);
        for (inner, position) in nested.into_iter().zip(positions) {
            inner.finish(&mut result.phases[position], &mut result.warnings);
            *result.phases[own].stall_seconds.get_or_insert(0.0) +=
                result.phases[position].stall_seconds.unwrap_or(0.0);
        }
        let engines = result.phases.iter().filter_map(|phase| phase.engine);
        result.engine = engines.reduce(|before, now| if before == now { now } else { "mixed" });
        ran?;
    }
    Ok(())
}
