//! Finds each phase's bottleneck from the phase's metrics. `docs/answers.md` lists the tests in order.

mod case;
mod client;
mod cores;
mod endpoints;
mod pacing;
mod service;
mod storage;

use super::subject::Subject;
use crate::base::human;
use crate::lang::spec::BoundWorkload;
use crate::result::{Cause, Diagnosis, PhaseResult, RunResult, Status};
use case::{Case, Limit};

pub fn add(run: &mut RunResult, spec: &BoundWorkload) {
    if run.status != Status::Complete {
        return;
    }
    for index in 0..run.phases.len() {
        run.phases[index].diagnosis = diagnose(run, spec, &run.phases[index]);
    }
    let diagnosed = run.phases.iter().filter(|phase| phase.diagnosis.is_some());
    let worst = diagnosed.max_by(|a, b| weight(a).partial_cmp(&weight(b)).unwrap_or(std::cmp::Ordering::Equal));
    run.diagnosis = worst.and_then(|phase| phase.diagnosis.clone());
}

/// Ranks the phases for the run's diagnosis. A missed floor matters most, then waiting accelerators, then duration.
fn weight(phase: &PhaseResult) -> (bool, bool, bool, f64) {
    let used = phase.au.map(|au| au.min(phase.goodput.unwrap_or(au)));
    // The members of a group all last as long as the group, so their share of the requests in flight counts.
    let concurrency = if phase.parent.is_some() { phase.concurrency.as_ref() } else { None };
    let busy = phase.seconds * concurrency.map_or(1.0, |in_flight| in_flight.reached / in_flight.declared as f64);
    (phase.au_met == Some(false), phase.falls_short(), used.is_some(), used.map_or(busy, |used| 1.0 - used))
}

fn diagnose(run: &RunResult, spec: &BoundWorkload, result: &PhaseResult) -> Option<Diagnosis> {
    result.bytes_per_second?;
    let case = Case(Subject::new(run, spec, result)?);
    if case.has_fed_group() {
        return None;
    }
    let first_tests = [
        Case::nested_phase,
        Case::missing_data,
        Case::too_few_cores,
        Case::unwanted_cache,
        Case::all_prefetched,
        Case::ended_in_warmup,
        Case::nothing,
        Case::epoch_starts,
        Case::rate,
        Case::handover,
        Case::link,
    ];
    let tests_of_readers: &[fn(&_) -> _] = match result.service {
        Some(_) => &[Case::service],
        None => &[Case::sleeps, Case::decoding, Case::client_cpu, Case::mpi_library],
    };
    let tests_of_storage = [
        Case::kept_cache,
        Case::retries,
        Case::slow_endpoint,
        Case::outages,
        Case::straggler,
        Case::opens,
        Case::too_brief,
    ];
    let mut tests = first_tests.iter().chain(tests_of_readers).chain(&tests_of_storage);
    let mut limit = tests.find_map(|test| test(&case)).unwrap_or_else(|| case.storage());
    case.add_rivals(&mut limit);
    if let Some(failures) = super::latency_target::failures(result).filter(|_| limit.cause == Cause::Nothing) {
        limit.evidence += &format!(" However, {failures}.");
        limit.sets.clear();
    }
    let message = message(&format!("`{}`", case.qualified(&result.name)), &limit);
    let is_open = !limit.other_causes.is_empty();
    Some(Diagnosis {
        cause: limit.cause,
        candidates: if is_open { [&[limit.cause], &limit.other_causes[..]].concat() } else { Vec::new() },
        experiment: is_open.then(|| limit.experiments.join(" ")),
        phase: result.name.clone(),
        job: result.job.clone(),
        message,
        evidence: limit.evidence,
        try_next: limit.sets,
    })
}

fn message(phase: &str, limit: &Limit) -> String {
    let what = &limit.what;
    match limit.cause {
        Cause::Nothing => format!("Nothing limited {phase}: {what}."),
        Cause::TooShort => format!("{phase} was too short to tell what limits it: {what}."),
        Cause::Cache | Cause::MissingData => format!("{phase} did not measure the storage: {what}."),
        _ if limit.other_causes.is_empty() => format!("{phase} was limited by {what}."),
        _ => {
            let other_causes = human::series(limit.other_causes.iter().map(|rival| case::name_of(*rival)), "or");
            format!("{phase} was probably limited by {what}, but it may be {other_causes}.")
        }
    }
}
