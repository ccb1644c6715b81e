//! Runs the phases of one workload in turn, each with those that are nested in it.

use super::nested::Nested;
use super::phase::{PhaseRun, named};
use super::session::Session;
use super::setup::{Setup, is_one_run};
use crate::base::diagnostic::Diagnostic;
use crate::lang::spec::{Phase, Workload};
use crate::result::{PhaseResult, Warning};

/// What is known of each phase before it runs. A `mix` or an `each` comes before its members.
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
        let outer = outer.map(|(group, _)| blank(&group.name, group.script.word(), None));
        outer.chain([blank(&phase.name, phase.verb_word(), parent)]).collect::<Vec<_>>()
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
        let (phase, mut members, mut nested) = (first.schedule.phase.clone(), vec![first], Vec::new());
        members.extend(std::iter::from_fn(|| setups.next_if(|next| is_one_run(&phase, &next.schedule.phase))));
        while let Some(nesting) = setups.peek().and_then(|next| next.schedule.phase.nesting.clone()) {
            nested.extend(setups.next().map(|inner| Nested::new(&nesting, PhaseRun::new(vec![inner]))));
        }
        let mut run = PhaseRun::new(members);
        let ran = run.run(session, &mut nested).and_then(|()| {
            nested.iter_mut().try_for_each(|inner| inner.wait(session.cancel).map(|waited| run.add_last_wait(waited)))
        });

        if ran.is_err() {
            run.cut_short();
        }
        run.finish(results, warnings);
        let stall = nested.into_iter().map(|inner| inner.finish(ran.is_err(), results, warnings)).reduce(|a, b| a + b);
        named(results, &phase.name).stall_seconds = stall;
        ran?;
    }
    Ok(())
}
