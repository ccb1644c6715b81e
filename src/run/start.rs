//! Sets up the phases of all jobs, and runs them.

use super::session::Session;
use super::setup::{Caches, Part, Setup};
use super::{jobs, limits, sequence};
use crate::base::diagnostic::Diagnostic;
use crate::engine::Engine;
use crate::format::Files;
use crate::lang::spec::{self, Phase};
use crate::plan::Plan;
use crate::result::RunResult;

/// Checks all jobs before it prepares the data of any. `phases` and the returned value have one list for each job.
pub fn set_up(
    spec: &spec::Workload,
    files: &[Option<Files>],
    phases: &[Vec<Phase>],
    engine: Engine,
    session: &mut Session,
    plan: &Plan,
) -> Result<Vec<Vec<Setup>>, Diagnostic> {
    let parts = spec.with_parts(files).zip(phases).zip(plan.parts());
    let parts: Vec<Part> = parts.map(|(((spec, files), phases), plan)| Part { spec, files, phases, plan }).collect();
    limits::check_plans_agree(plan, session.comm)?;
    let footprints = parts.iter().map(|part| part.check(engine, session.comm)).collect::<Result<Vec<_>, _>>()?;
    limits::check_memory(&footprints.into_iter().flatten().collect::<Vec<_>>())?;
    let mut caches = Caches::default();
    let mut setups =
        parts.iter().map(|part| part.set_up(engine, &mut caches, session)).collect::<Result<Vec<_>, _>>()?;
    for (channel, setup) in (1..).zip(setups.iter_mut().flatten()) {
        setup.comm = session.comm.channel(channel)?;
    }
    Ok(setups)
}

pub fn execute(
    spec: &spec::Workload,
    mut setups: Vec<Vec<Setup>>,
    session: &mut Session,
    result: &mut RunResult,
) -> Result<(), Diagnostic> {
    let ran = match spec.jobs.len() {
        0 => sequence::execute(setups.remove(0), session, &mut result.phases, &mut result.warnings),
        _ => jobs::execute(spec, setups, session, result),
    };
    let engines = result.phases.iter().filter_map(|phase| phase.engine.as_deref());
    result.engine = engines.reduce(|before, now| if before == now { now } else { "mixed" }).map(String::from);
    ran
}
