//! Runs a workload: checks, data, then each phase in turn.

use std::path::Path;
use std::time::Instant;

use super::hosts::Command;
use super::options::{RunOptions, Simulation};
use crate::analysis::{diagnosis, floor};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::{host, os};
use crate::cluster::{Comm, Machine};
use crate::compiler::{Error, Workload};
use crate::dataset::{Purpose, sizes_unlike_dlios};
use crate::engine::Engine;
use crate::lang::spec;
use crate::plan::{self, ChosenPhases, Plan, PlannedJob};
use crate::result::{self, Finding, Host, Lint, PhaseStatus, Progress, RunResult, Status, Warning};
use crate::run::traces::Traces;
use crate::run::{
    Execution, Session, execute, limits, locations, sequence, shift, simulate, stores, systems, warnings,
};
use crate::storage::remote;

impl Workload {
    /// Generates missing data, up to 10 GiB, and runs the phases.
    ///
    /// `progress` is called on this thread about twenty times a second. An `Err` means bad input
    /// that was found before anything ran. A fault or a cancellation gives a result whose
    /// [`status`](RunResult::status) says so.
    ///
    /// CPU time, memory and device bytes are measured for the whole process. The run raises the process's soft limit on
    /// open files to the hard limit.
    pub fn run(&self, options: &RunOptions, mut progress: impl FnMut(&Progress)) -> Result<RunResult, Error> {
        let mut result = self.measure(options, &mut progress)?;
        self.add_verdict(&mut result);
        Ok(result)
    }

    /// The rules' verdict on a run with these options, before it starts.
    pub fn lint_for_run(&self, options: &RunOptions) -> Result<Lint, Error> {
        Ok(self.lint_on_hosts(&self.partial_plan()?, options.comm.count(), options.comm.memory_bytes()))
    }

    /// Runs the workload, but does not judge the result by its rule book.
    pub(crate) fn measure(
        &self,
        options: &RunOptions,
        progress: &mut dyn FnMut(&Progress),
    ) -> Result<RunResult, Error> {
        let started_at = now();
        let result = self.run_or_simulate(options, progress)?;
        Ok(RunResult { started_at, label: options.label.clone(), ..result })
    }

    fn run_or_simulate(&self, options: &RunOptions, progress: &mut dyn FnMut(&Progress)) -> Result<RunResult, Error> {
        let started = Instant::now();
        let data = spec::location(&options.data).map_err(Error::one)?;
        let retries_before = remote::retries_so_far();
        let mut spec = self.as_run(&data, options)?;
        let (options, shift_warnings) = &place_on_hosts(&mut spec, options)?;
        let spec = &spec;
        let _scope = options.cancel.enter_scope();
        let phases = ChosenPhases::new(spec, &options.phases).map_err(Error::one)?;
        let comm = &options.comm;
        let mut traces = Traces::new(options.traces, phases.count());
        if let Some(simulation) = &options.simulation {
            return self.simulate(spec, &phases, simulation, traces, &mut options.session(&data, progress));
        }
        if !os::CAN_MEASURE {
            let error = Diagnostic::new(Code::Unsupported, "wlrun measures storage only on Linux");
            return Err(Error::one(error.help("`plan`, `lint` and `simulate` work here too")));
        }
        let mut session = options.session(&data, progress);
        let files = locations::check_parents_exist(spec, Some(&phases), &data)
            .and_then(|()| stores::connect_all(spec, &data))
            .and_then(|()| session.files(spec, Purpose::Measuring));
        let plan = Plan::new(spec, files.as_ref().unwrap_or(&plan::generated_files(spec))).map_err(Error::all)?;
        let cpu_before = host::cpu_time();
        let mut result = self.blank_result(spec, &phases, plan.clone(), comm, &data);
        result.warnings.extend_from_slice(shift_warnings);
        result.simulated = options.engine == Engine::Null;
        let ran = files.and_then(|files| {
            result.endpoints = locations::endpoints(spec, Some(&phases), &data);
            let places = locations::measured(spec, Some(&phases), &data);
            let describe = move || Ok(places.iter().map(|place| systems::describe(place)).collect());
            result.systems = options.cancel.supervise(describe, || {})?;
            Command::Run { phases: options.phases.clone(), engine: options.engine }.send(comm, spec, &data)?;
            let jobs = PlannedJob::all(spec, &files, &plan, &phases);
            let execution = Execution { engine: options.engine, observers: &options.observers, started };
            execute(spec, &jobs, execution, &mut traces, &mut session, &mut result)
        });
        result.preparation_seconds.get_or_insert(started.elapsed().as_secs_f64());
        let local_usage = (
            (host::cpu_time() - cpu_before).as_secs_f64(),
            host::peak_memory_bytes(),
            remote::retries_so_far() - retries_before,
        );
        let all = ran.and_then(|()| comm.exchange::<(f64, Option<u64>, u64)>(&local_usage));
        let used = all.as_deref().unwrap_or(std::slice::from_ref(&local_usage));
        (result.cpu_seconds, result.peak_memory_bytes) =
            (used.iter().map(|usage| usage.0).sum(), used.iter().filter_map(|usage| usage.1).max());
        result.retries = used.iter().map(|usage| usage.2).sum();
        if let Err(error) = all.map_err(|error| stores::after_failure(comm.fail(error))) {
            if error.code.exit_status() == 2 && result.engine.is_none() {
                return Err(Error::one(error));
            }
            result.status = if error.code == Code::Interrupted { Status::Interrupted } else { Status::Failed };
            // A failure on another host reaches a phase as an interruption.
            let cut_short = result.phases.iter_mut().filter(|phase| {
                phase.status == PhaseStatus::Interrupted && result.status == Status::Failed && !comm.is_alone()
            });
            cut_short.for_each(|phase| phase.status = PhaseStatus::Failed);
            result.errors.push(Finding::new(error));
        }
        Ok(conclude(result, spec, traces))
    }

    fn simulate(
        &self,
        spec: &spec::BoundWorkload,
        phases: &ChosenPhases,
        simulation: &Simulation,
        mut traces: Traces,
        session: &mut Session,
    ) -> Result<RunResult, Error> {
        let cpu_before = host::cpu_time();
        let files = session.files(spec, Purpose::Planning).map_err(Error::one)?;
        let plan = Plan::new(spec, &files).map_err(Error::all)?;
        let mut result = self.blank_result(spec, phases, plan.clone(), session.comm, session.data);
        let jobs = PlannedJob::all(spec, &files, &plan, phases);
        simulate::run(spec, &jobs, simulation.usual.clone(), &mut traces, session, &mut result).map_err(Error::one)?;
        result.cpu_seconds = (host::cpu_time() - cpu_before).as_secs_f64();
        result.peak_memory_bytes = host::peak_memory_bytes();
        Ok(conclude(result, spec, traces))
    }

    fn as_run(&self, data: &Path, options: &RunOptions) -> Result<spec::BoundWorkload, Error> {
        let spec = match &options.simulation {
            None => {
                let mut spec = self.as_found(data, Some(&options.cancel))?;
                let _scope = options.cancel.enter_scope();
                super::planning::find_checkpoints(&mut spec, data, &options.phases, true);
                spec
            }
            Some(simulation) => {
                let mut spec = self.spec.clone().bind(data).map_err(Error::one)?;
                super::read_around::find_read_ahead(
                    &mut spec,
                    data,
                    simulation.usual.as_ref().and_then(|device| device.read_ahead),
                );
                spec
            }
        };
        self.check_is_faithful(&spec)?;
        Ok(spec)
    }

    /// Returns a result in which every phase is skipped.
    pub(super) fn blank_result(
        &self,
        spec: &spec::BoundWorkload,
        phases: &ChosenPhases,
        plan: Plan,
        comm: &Comm,
        data: &Path,
    ) -> RunResult {
        let locations = locations::measured(spec, Some(phases), data);
        let locations: Vec<String> = locations.iter().map(|location| location.display().to_string()).collect();
        let describe = |Machine { name, kernel, cores, memory_bytes, .. }| Host { name, kernel, cores, memory_bytes };
        RunResult {
            schema: result::SCHEMA.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            status: Status::Complete,
            workload: spec.name.clone(),
            label: None,
            ranks: spec.ranks,
            hosts: comm.count() as u64,
            mpi: comm.library(),
            engine: None,
            verdict: None,
            findings: sizes_unlike_dlios(spec).into_iter().map(Finding::new).collect(),
            rules_source: spec.rules.as_ref().map(|rules| rules.identity.source.name.clone()),
            extends: spec.bases.clone(),
            dlio_overrides: self.dlio_overrides.clone(),
            dlio_settings: self.dlio_settings.clone(),
            shares_file_system: None,
            started_at: now(),
            finished_at: String::new(),
            preparation_seconds: None,
            errors: Vec::new(),
            simulated: false,
            headline: None,
            diagnosis: None,
            traces: Vec::new(),
            name: String::new(),
            warnings: warnings::of_hosts(comm).into_iter().chain(warnings::caveats(spec)).collect(),
            phases: spec.parts().iter().flat_map(sequence::skipped).collect(),
            jobs: Vec::new(),
            together: None,
            cpu_seconds: 0.0,
            peak_memory_bytes: None,
            retries: 0,
            host: describe(comm.machines().swap_remove(0)),
            machines: comm.distinct_machines().into_iter().map(describe).collect(),
            data: locations.first().cloned().unwrap_or_default(),
            locations,
            endpoints: Vec::new(),
            systems: Vec::new(),
            plan,
            resolved_workload: spec.settings.to_source(),
        }
    }
}

/// Gives the hosts of a real run their roles, and fits each `shift` to their machines.
fn place_on_hosts(spec: &mut spec::BoundWorkload, options: &RunOptions) -> Result<(RunOptions, Vec<Warning>), Error> {
    if options.simulation.is_some() {
        return Ok((options.clone(), Vec::new()));
    }
    let comm = options.comm.with_trainers(limits::trainers(spec, &options.comm)?);
    let warnings = shift::by_machines(spec, &comm);
    Ok((RunOptions { comm, ..options.clone() }, warnings))
}

/// Adds the verdict on each floor, and the diagnosis.
fn conclude(mut result: RunResult, spec: &spec::BoundWorkload, traces: Traces) -> RunResult {
    result.finished_at = now();
    result.traces = traces.finish();
    result::first_step::count_from_first_phase(&mut result.phases);
    result::readiness::add_prefetches(&mut result.phases, |earlier, later| {
        let part = spec.parts().iter().find(|part| part.job() == later.job);
        let phases = part.and_then(|part| part.phase(&earlier.name).zip(part.phase(&later.name)));
        phases.is_some_and(|(earlier, later)| {
            earlier.replicas.is_some() && earlier.target == later.target && later.cache == spec::Cache::Keep
        })
    });
    floor::judge(&mut result, spec);
    diagnosis::add(&mut result, spec);
    result
}

fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}
