//! Sets up the phases of all jobs, and runs them.

use std::sync::Arc;
use std::time::Instant;

use super::session::Session;
use super::setup::{self, Caches, JobSetup};
use super::shared_datasets::SharedDatasets;
use super::traces::Traces;
use super::{gpus, jobs, limits, name_cache, sequence, warnings};
use crate::base::diagnostic::Diagnostic;
use crate::engine::Engine;
use crate::lang::spec::{BoundWorkload, PhaseTree};
use crate::monitor::{Monitor, Names, Observer};
use crate::plan::PlannedJob;
use crate::result::{PhaseResult, Progress, RunResult};

/// How a real run is made and watched.
pub struct Execution<'a> {
    pub engine: Engine,
    pub observers: &'a [Arc<dyn Observer>],
    /// When the run began to prepare.
    pub started: Instant,
}

/// Runs the jobs of `spec` on real storage, and fills in `result`, which already has the plan.
pub fn execute(
    spec: &BoundWorkload,
    planned_jobs: &[PlannedJob],
    Execution { engine, observers, started }: Execution,
    traces: &mut Traces,
    session: &mut Session,
    result: &mut RunResult,
) -> Result<(), Diagnostic> {
    limits::check_plans_agree(&result.plan, session.comm)?;
    let mut setups = set_up(planned_jobs, engine, traces, session)?;
    let names = Names { workload: spec.name.clone(), phases: result.phases.iter().map(PhaseResult::path).collect() };
    let monitor = Monitor::start(session.comm, names, observers.to_vec())?;
    setups.iter_mut().flatten().flat_map(PhaseTree::iter_mut).for_each(|setup| setup.monitor = Some(monitor.clone()));
    let Session { data, comm, cancel, progress } = session;
    let progress = &mut |update: &Progress| progress(&Progress { live: monitor.latest(), ..update.clone() });
    let session = &mut Session { data, comm, cancel, progress };
    let ran = match spec.jobs.len() {
        0 => sequence::execute(setups.remove(0), session, &mut result.phases, &mut result.warnings),
        _ => jobs::execute(spec, setups, session, result),
    };
    result.preparation_seconds = monitor.first_epoch_at().map(|time| (time - started).as_secs_f64());
    monitor.finish(ran.is_err(), &mut result.phases);
    let failures = observers.iter().filter_map(|observer| observer.flush());
    result.warnings.extend(failures.map(warnings::live_incomplete));
    let engines = result.phases.iter().filter_map(|phase| phase.engine.as_deref());
    result.engine = engines.reduce(|before, now| if before == now { now } else { "mixed" }).map(String::from);
    ran
}

/// Checks all jobs before it prepares the data of any.
fn set_up(
    jobs: &[PlannedJob],
    engine: Engine,
    traces: &mut Traces,
    session: &mut Session,
) -> Result<Vec<JobSetup>, Diagnostic> {
    let footprints = jobs.iter().map(|job| setup::check(job, engine, session.comm)).collect::<Result<Vec<_>, _>>()?;
    limits::check_memory(&footprints.into_iter().flatten().collect::<Vec<_>>())?;
    super::open_files::check(jobs, session.comm)?;
    let mut caches = Caches::default();
    let mut shared = SharedDatasets::of(jobs, session.data)?;
    let mut setups = Vec::new();
    let mut gpus_taken = 0;
    for job in jobs {
        setups.push(setup::set_up(job, engine, gpus_taken, &mut caches, &mut shared, session)?);
        if job.phases().any(|planned| planned.phase().uses_gpu()) {
            gpus_taken += gpus::ranks_on_this_machine(session.comm, job.spec.ranks, session.comm.count());
        }
    }
    let mut channel = 0;
    let mut first_service_host = session.comm.trainers();
    for (job, trees) in jobs.iter().zip(&mut setups) {
        for setup in trees.iter_mut().flat_map(PhaseTree::iter_mut) {
            channel += 1;
            setup.comm = session.comm.channel(channel)?;
            setup.trainers = setup.comm.among_trainers()?;
            setup.first_service_host = first_service_host;
            setup.trace = traces.start(job.spec, &setup.schedule.phase);
        }
        first_service_host += job.spec.serving_hosts() as usize;
    }
    name_cache::cool_datasets(setups.iter_mut().flatten().flat_map(PhaseTree::iter_mut).collect(), session)?;
    Ok(setups)
}
