//! Runs the phases of one workload in turn, each with its nested phases.

use super::phase::{PhaseRun, named};
use super::runner::{self, Nested, Runner, block_on};
use super::session::Session;
use super::setup::{Setup, is_one_run};
use crate::base::diagnostic::Diagnostic;
use crate::lang::spec::{Phase, Workload};
use crate::result::{PhaseResult, Warning};

/// The result of each phase before it runs. A `mix` or an `each` comes before its members.
pub fn skipped(spec: &Workload) -> Vec<PhaseResult> {
    let blank = |name: &str, verb, parent| PhaseResult {
        name: name.into(),
        verb,
        parent,
        job: spec.job(),
        ..PhaseResult::default()
    };
    let with_group = |phase: &Phase| {
        let outer = phase.group.iter().filter(|(_, member)| *member == 0);
        let parent = phase.nesting.as_ref().map(|nesting| &spec.phases[nesting.parent].name);
        let parent = parent.or(phase.group.as_ref().map(|(group, _)| &group.name)).cloned();
        let outer = outer.map(|(group, _)| blank(&group.name, group.script.kind(), None));
        outer.chain([blank(&phase.name, phase.operation(), parent)]).collect::<Vec<_>>()
    };
    spec.phases.iter().flat_map(with_group).collect()
}

pub fn execute(
    setups: Vec<Setup>,
    session: &mut Session,
    results: &mut [PhaseResult],
    warnings: &mut Vec<Warning>,
) -> Result<(), Diagnostic> {
    let mut setups = setups.into_iter().peekable();
    while let Some(first) = setups.next() {
        let phase = first.schedule.phase.clone();
        let mut members = vec![first];
        let mut nested = Vec::new();
        members.extend(std::iter::from_fn(|| setups.next_if(|next| is_one_run(&phase, &next.schedule.phase))));
        while let Some(nesting) = setups.peek().and_then(|next| next.schedule.phase.nesting.clone()) {
            nested.extend(setups.next().map(|inner| Nested::new(&nesting, PhaseRun::new(vec![inner]))));
        }
        let mut run = PhaseRun::new(members);
        let ran = block_on(runner::run(&mut run, session, 1, &mut nested));
        if ran.is_err() {
            run.cut_short();
        }
        run.finish(results, warnings);
        let stalls = nested.into_iter().map(|inner| finish_nested(inner, ran.is_err(), results, warnings));
        let stall = stalls.reduce(|sum, stall| sum + stall);
        named(results, &phase.name).stall_seconds = stall;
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
    let stall_seconds = nested.stall_nanos as f64 / 1e9;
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
