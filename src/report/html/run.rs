//! The page of one run.

pub(super) use super::phases::details;
use super::phases::diagnosis;
use super::summary::{self, Entry};
use super::{Document, Part, Section, tone};
use crate::base::diagnostic::Severity;
use crate::base::human::{self, bandwidth, counted, large, percent, seconds};
use crate::lang::spec::INVALID;
use crate::report::long_run;
use crate::report::summary::is_suite;
use crate::report::table::Tone;
use crate::result::{PhaseResult, RunResult, Status};

pub fn run(run: &RunResult) -> String {
    let (verdict, tone, sections) = if is_suite(run) && run.errors.is_empty() {
        let (verdict, tone, parts) = summary::summary(&[Entry { run, search: None }]);
        let remarks = Section::new(
            "Remarks",
            [Part::Text(self::verdict(run).0, Tone::Plain)].into_iter().chain(summary(run)).collect(),
        );
        (verdict, tone, vec![Section::new("", parts), summary::tested(&[run]), remarks])
    } else {
        let (verdict, tone) = verdict(run);
        (verdict, tone, vec![Section::new("", summary(run))])
    };
    let mut rest = details(run);
    if sections.len() == 1 {
        rest.insert(rest.len() - 1, summary::tested(&[run]));
    }
    let sections = sections.into_iter().chain(rest).collect();
    Document { title: run.workload.clone(), facts: facts(run), is_simulated: run.simulated, verdict, tone, sections }
        .to_string()
}

pub(super) fn facts(run: &RunResult) -> Vec<String> {
    let ranks =
        counted(run.ranks, "rank") + &run.plan.accelerator.as_ref().map_or(String::new(), |name| format!(" of {name}"));
    let place = (!run.simulated).then(|| format!("{} on {}", run.place(), run.host.name));
    let time = run.started_at.get(..16).map(|time| time.replace('T', " ") + " UTC");
    let hosts = (run.hosts > 1).then(|| counted(run.hosts, "host"));
    let preparation = run.preparation_seconds.map(|time| format!("prepared in {}", seconds(time)));
    [run.label.clone(), Some(ranks), hosts, place, time, preparation].into_iter().flatten().collect()
}

pub(super) fn verdict(run: &RunResult) -> (String, Tone) {
    if !run.is_complete() {
        return (
            format!(
                "The run {}, and has no score.",
                if run.status == Status::Failed { "failed" } else { "was interrupted" }
            ),
            Tone::Bad,
        );
    }
    if let Some(headline) = run.headline.clone().or_else(|| use_of_accelerators(run)) {
        let rules = if tone::is_invalid(run) { " The rules' verdict is `invalid`." } else { "" };
        return (headline + rules, tone::of_run(run));
    }
    let rate = |phase: &PhaseResult| match phase.bytes_per_second.filter(|rate| *rate > 0.0) {
        Some(rate) => format!("`{}` moved {}", phase.path(), bandwidth(rate)),
        None => format!("`{}` made {} operations/s", phase.path(), large(phase.requests_per_second.unwrap_or(0.0))),
    };
    let rates: Vec<String> = run.scored().take(3).map(rate).collect();
    let failed = match run.phases.iter().filter(|phase| phase.turns.is_none()).map(PhaseResult::error_count).sum() {
        0_u64 => String::new(),
        errors => format!(" {} failed.", counted(errors, "operation")),
    };
    let moved = if rates.is_empty() { "Nothing was moved.".into() } else { human::series(rates, "and") + "." };
    (moved + &failed, tone::of_run(run))
}

/// The verdict on a run that has no headline, because it has no floor or was saved without goodput.
fn use_of_accelerators(run: &RunResult) -> Option<String> {
    let margin = |phase: &&PhaseResult| phase.goodput_at_most().unwrap_or(0.0) - phase.min_au.unwrap_or(0.0);
    let phase = run.scored().filter(|phase| phase.au.is_some()).min_by(|a, b| margin(a).total_cmp(&margin(b)))?;
    let floor = phase.min_au.map_or(String::new(), |floor| {
        let verb =
            run.au_met(phase).map_or("is inconclusive against", |is_met| if is_met { "meets" } else { "misses" });
        format!(", which {verb} the floor of {}", percent(floor))
    });
    // A rule book's floor is on AU.
    let busy = if run.verdict.is_some() && phase.min_au.is_some() { phase.au } else { phase.goodput_at_most() }?;
    Some(format!("`{}` kept its accelerators {} busy{floor}.", phase.path(), percent(busy)))
}

pub(super) fn summary(run: &RunResult) -> Vec<Part> {
    // The main sentence has already said that the run was interrupted.
    let errors = run
        .errors
        .iter()
        .filter(|error| error.message != "interrupted")
        .map(|error| Part::Text(error.message.clone(), Tone::Bad));
    let rules = run.verdict.iter().map(|verdict| {
        Part::Text(
            format!("The rules' verdict is `{verdict}`."),
            if verdict == INVALID { Tone::Bad } else { Tone::Plain },
        )
    });
    let findings = run.findings.iter().filter(|finding| finding.has_severity(Severity::Error));
    let warnings = run.warnings.iter().filter(|warning| warning.code != "simulated");
    let doubt = |code: &str, message: &str| Part::Text(format!("`{code}`: {message}"), Tone::Wary);
    let doubts = findings.map(|finding| doubt(&finding.code, &finding.message));
    let doubts = doubts.chain(warnings.map(|warning| doubt(&warning.code, &warning.message)));
    let incidents = run.phases.iter().flat_map(|phase| {
        long_run::incidents(phase).into_iter().map(|text| Part::Text(format!("`{}`: {text}", phase.path()), Tone::Bad))
    });
    errors.chain(incidents).chain(run.diagnosis.iter().map(diagnosis)).chain(rules).chain(doubts).collect()
}
