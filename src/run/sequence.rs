//! Runs the phases of one workload in turn, each with its nested phases.

use super::phase::{PhaseRun, named};
use super::runner::{self, Nested, Runner, block_on};
use super::session::Session;
use super::setup::JobSetup;
use crate::base::diagnostic::Diagnostic;
use crate::lang::spec::{BoundWorkload, PhaseTree};
use crate::result::{PhaseResult, Warning};

/// The result of each phase before it runs. A `mix` or an `each` comes before its members.
pub fn skipped(spec: &BoundWorkload) -> Vec<PhaseResult> {
    let blank = |name: &str, verb, parent| PhaseResult {
        name: name.into(),
        verb,
        parent,
        job: spec.job(),
        ..PhaseResult::default()
    };
    let mut results = Vec::new();
    for tree in &spec.phase_trees {
        let group_name = tree.group.as_ref().map(|group| group.name.clone());
        results.extend(tree.group.iter().map(|group| blank(&group.name, group.turn_schedule.kind(), None)));
        results.extend(tree.members.iter().map(|member| blank(&member.name, member.operation(), group_name.clone())));
        let parent = tree.members[0].outer_name();
        results.extend(tree.nested.iter().map(|inner| blank(&inner.name, inner.operation(), Some(parent.clone()))));
    }
    results
}

pub fn execute(
    trees: JobSetup,
    session: &mut Session,
    results: &mut [PhaseResult],
    warnings: &mut Vec<Warning>,
) -> Result<(), Diagnostic> {
    for PhaseTree { members, nested, .. } in trees {
        let phase = members[0].schedule.phase.clone();
        let mut nested: Vec<_> = nested.into_iter().map(|inner| Nested::new(PhaseRun::new(vec![inner]))).collect();
        let mut run = PhaseRun::new(members);
        let ran = block_on(runner::run(&mut run, session, 1, &mut nested));
        if ran.is_err() {
            run.cut_short();
        }
        run.finish(results, warnings);
        let stalls = nested.into_iter().map(|inner| finish_nested(inner, ran.is_err(), results, warnings));
        let stall = stalls.reduce(|sum, stall| sum + stall);
        named(results, phase.outer_name()).stall_seconds = stall;
        ran?;
    }
    Ok(())
}

/// Stops a nested phase if it still runs, and fills in its result. Gives the seconds that it has cost its parent.
fn finish_nested(
    nested: Nested<PhaseRun>,
    is_cut: bool,
    results: &mut [PhaseResult],
    warnings: &mut Vec<Warning>,
) -> f64 {
    let stall_seconds = nested.stall.seconds();
    if let Some(mut run) = nested.runner.or_else(|| Some(nested.background?.stop()?.runner)) {
        if is_cut {
            run.cut_short();
        }
        let name = run.phase().name.clone();
        run.finish(results, warnings);
        named(results, &name).stall_seconds = Some(stall_seconds);
    }
    stall_seconds
}
