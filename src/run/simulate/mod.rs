//! `wlrun simulate`: the real engine, on a virtual clock, against modelled storage.

mod epoch;
mod finish;
mod phase;
mod sampling;
mod service;
mod steady;
mod tasks;
mod world;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::runner::Nested;
use super::session::Session;
use super::traces::Traces;
use crate::base::clock::Clock;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::units::Nanos;
use crate::lang::spec::{self, Device};
use crate::plan::{PlannedJob, PlannedPhase};
use crate::result::{Finding, JobResult, Progress, RunResult, Status, Together};
use phase::SimulatedPhase;
use tasks::Tasks;
use world::World;
pub use world::no_figures;

/// Fills in `result`, which already has the plan. `usual` is the device for storage
/// that declares no limits.
pub fn run(
    spec: &spec::BoundWorkload,
    jobs: &[PlannedJob],
    usual: Option<Device>,
    traces: &mut Traces,
    session: &mut Session,
    result: &mut RunResult,
) -> Result<(), Diagnostic> {
    let has_usual = usual.is_some();
    let tasks = Rc::new(Tasks::default());
    let budget = sampling::Budget::new(spec, jobs)?;
    let mut world = World::new(tasks.clone(), usual, budget.weight);
    let finished = Rc::new(RefCell::new(Vec::new()));
    let mut ends = Vec::new();
    for job in jobs {
        let mut trees = Vec::new();
        for tree in &job.trees {
            let mut runner = |members: &[PlannedPhase]| {
                SimulatedPhase::new(
                    &mut world,
                    job.spec,
                    members,
                    budget.sampling_plan(job.spec, tree, members),
                    traces,
                )
            };
            let outer = runner(&tree.members)?;
            let nested = tree.nested.chunks(1).map(|inner| runner(inner).map(Nested::new));
            trees.push((outer, nested.collect::<Result<Vec<_>, _>>()?));
        }
        let end = Rc::new(Cell::new(Nanos::ZERO));
        ends.push(end.clone());
        let clock = tasks.clock.clone();
        let finished = finished.clone();
        tasks.spawn(async move {
            for (outer, nested) in trees {
                let simulated_phases = phase::run_with_nested(outer, nested).await?;
                finished.borrow_mut().extend(simulated_phases);
            }
            end.set(clock.now());
            Ok(())
        });
    }
    if has_usual && !world.takes_usual {
        let error =
            Diagnostic::new(Code::Inapplicable, "`--storage` has no effect: all storage has figures of its own");
        return Err(error.help("change those with `--set`, or remove them from the source"));
    }
    let ran = tasks.run(|| {
        let fraction = Some((tasks.operations.get() as f64 / budget.operations).min(1.0));
        (session.progress)(&Progress { activity: "simulating".into(), fraction, ..Progress::default() });
        session.cancel.check()
    });

    (result.simulated, result.engine, result.hosts) =
        (true, Some("simulated".into()), spec.parts().iter().map(|part| part.host_count).max().unwrap_or(1));
    match ran {
        Err(error) if error.code == Code::Interrupted => {
            (result.status, result.errors) = (Status::Interrupted, vec![Finding::new(error)])
        }
        Err(error) => return Err(error),
        Ok(()) => {
            finish::enter_all(&finished.borrow(), &mut result.phases);
            add_jobs(spec, &ends.iter().map(|end| end.get().seconds()).collect::<Vec<_>>(), result);
        }
    }
    result.warnings = finish::warnings(spec, &result.phases);
    result.warnings.extend(super::warnings::caveats(spec));
    Ok(())
}

fn add_jobs(spec: &spec::BoundWorkload, seconds: &[f64], result: &mut RunResult) {
    let of_jobs = spec.jobs.iter().zip(result.phases.chunk_by(|a, b| a.job == b.job)).zip(seconds);
    result.jobs =
        of_jobs.map(|((job, phases), seconds)| JobResult::new(&job.name, job.ranks, phases, *seconds, true)).collect();
    let total =
        JobResult::new(&spec.name, spec.ranks, &result.phases, seconds.iter().copied().fold(0.0, f64::max), true);
    result.together =
        (!spec.jobs.is_empty()).then_some(Together { total, device_bytes: None, cpu_seconds: 0.0, traffic: None });
}

fn too_large(what: String, help: &str) -> Diagnostic {
    Diagnostic::new(Code::Limit, format!("this is too much to simulate: {what}")).help(help)
}
