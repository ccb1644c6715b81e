//! `wlrun exec` and `wlrun simulate`.

use super::args::{ExecArgs, Shared, SimulateArgs};
use super::hosts::Hosts;
use super::output::{self, Outcome};
use super::progress::Bar;
use crate::api::saving::folder::ResultFolder;
use crate::api::{Event, RunOptions};
use crate::base::diagnostic::{Code, Diagnostic, Severity};
use crate::report;
use crate::result::{Finding, Lint, PhaseResult, RunResult};

pub fn run(args: &ExecArgs, hosts: &mut Hosts) -> Outcome {
    let shared = &args.shared;
    let workload = super::compile_phases(
        &args.judging.compiler(shared).on_hosts(hosts.comm.count()),
        shared,
        &args.choosing.phases,
    )?;
    let (mut options, comm) = (hosts.options(&workload, shared, &args.running)?, &hosts.comm);
    if args.dlio_summary && !workload.spec.jobs.is_empty() {
        Err(Diagnostic::new(Code::Usage, "`--dlio-summary` has no place for several jobs")
            .help("run one, with `--workload`"))?;
    }
    let before = workload.lint_for_run(&workload.partial_plan()?, comm.count(), comm.memory_bytes());
    if before.verdict.is_some() {
        // The rules that wait for the run are only counted here.
        output::show(
            &before
                .findings
                .iter()
                .filter(|finding| !finding.has_severity(Severity::Pending))
                .cloned()
                .collect::<Vec<_>>(),
        );
        output::note(&report::verdict(&before, console::colors_enabled_stderr()));
    }
    output::refuse_mistakes(&before.findings)?;
    args.judging.division.iter().try_for_each(|division| before.require_division(division))?;
    options.traces = args.trace;
    let options = args.choosing.phases.iter().fold(options, RunOptions::phase);
    let folder = ResultFolder::reserve(args.choosing.out.as_deref(), &workload.spec.name)?;
    let Some(runs) = args.runs else {
        let (result, saved_to) = workload.run_and_save(&options, &folder, args.dlio_summary, &mut listener(shared))?;
        show(&result, &saved_to, shared, "")?;
        if shared.wants_json() {
            output::print_json(&result)?;
        }
        let after = Lint { verdict: result.verdict.clone(), findings: result.findings.clone(), ..before.clone() };
        return Ok(status_of(&result).max(conclude(&before, &after, args)));
    };

    let (series, after) = workload.run_series(&options, &folder, runs, args.dlio_summary, &mut listener(shared))?;
    let status = series.results.iter().map(status_of).max().unwrap_or(0).max(conclude(&before, &after, args));
    if shared.wants_json() {
        output::print_json(&series)?;
    } else {
        output::print(&report::verdict(&after, console::colors_enabled()))?;
    }
    Ok(status)
}

pub fn simulate(args: &SimulateArgs, hosts: &Hosts) -> Outcome {
    let (shared, mut options) = (&args.shared, hosts.simulation(&args.shared, args.storage.as_deref())?);
    let workload = super::compile_phases(&shared.compiler(), shared, &args.choosing.phases)?;
    options.traces = args.trace;
    let folder = ResultFolder::reserve(args.choosing.out.as_deref(), &format!("{}-simulated", workload.spec.name))?;
    let options = args.choosing.phases.iter().fold(options, RunOptions::phase);
    let (result, saved_to) = workload.run_and_save(&options, &folder, false, &mut listener(shared))?;
    show(&result, &saved_to, shared, "")?;
    if shared.wants_json() {
        output::print_json(&result)?;
    }
    Ok(status_of(&result))
}

/// Shows a command's events. The progress bar is cleared before anything is printed, and when the listener is dropped.
pub fn listener(shared: &Shared) -> impl FnMut(Event) -> Result<(), Diagnostic> {
    let mut bar = Bar::default();
    move |event| {
        if !matches!(event, Event::Progress(_)) {
            bar = Bar::default();
        }
        match event {
            Event::Progress(progress) => bar.show(progress),
            Event::Note(line) => output::note(&(line + "\n")),
            Event::RunEnded(result, saved_to) => show(result, saved_to, shared, "\n")?,
            Event::PointEnded(errors) => output::show(errors),
        }
        Ok(())
    }
}

fn show(result: &RunResult, saved_to: &[String], shared: &Shared, end: &str) -> Result<(), Diagnostic> {
    output::show(&result.errors);
    if !shared.wants_json() {
        output::print(&(report::result(result, saved_to, console::colors_enabled()) + end))?;
    }
    Ok(())
}

fn status_of(result: &RunResult) -> u8 {
    let falls_short = result.phases.iter().any(PhaseResult::falls_short);
    output::exit_status(&result.errors).max(falls_short.into())
}

/// Shows what the runs added to the findings. A failed rule alone changes the status only under `--division`.
fn conclude(before: &Lint, after: &Lint, args: &ExecArgs) -> u8 {
    let is_new = |finding: &&Finding| {
        !finding.has_severity(Severity::Pending) && before.findings.iter().all(|old| old.message != finding.message)
    };
    let mut findings: Vec<Finding> = after.findings.iter().filter(is_new).cloned().collect();
    let missed = args.judging.division.as_ref().and_then(|division| after.require_division(division).err());
    let status = u8::from(missed.is_some());
    findings.extend(missed.map(Finding::new));
    output::show(&findings);
    output::refuse_mistakes(&findings).map_or_else(|failure| failure.exit_status(), |()| status)
}
