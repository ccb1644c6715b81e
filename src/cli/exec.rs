//! `wlrun exec` and `wlrun simulate`.

use std::path::Path;

use super::args::{ExecArgs, Shared, SimulateArgs};
use super::hosts::Hosts;
use super::output::{self, Failure, Outcome};
use super::progress::Bar;
use super::results::{RESULT, ResultFolder};
use crate::diagnostic::{Code, Diagnostic};
use crate::driver::{RunOptions, Workload};
use crate::report;
use crate::result::saved::Saved;
use crate::result::{Finding, Lint, PhaseResult, RunResult, Series, Status};

pub fn run(args: &ExecArgs, hosts: &mut Hosts) -> Outcome {
    let shared = &args.shared;
    let workload =
        super::compile_phases(&args.judging.compiler(shared).on(&hosts.comm), shared, &args.choosing.phases)?;
    let (mut options, comm) = (hosts.options(&workload, shared, &args.running)?, &hosts.comm);
    if args.dlio_summary && !workload.spec.jobs.is_empty() {
        Err(Diagnostic::new(Code::Usage, "`--dlio-summary` has no place for several jobs")
            .help("run one, with `--workload`"))?;
    }
    let before = workload.lint_for_run(&workload.partial_plan()?, comm);
    if before.verdict.is_some() {
        // The rules that wait for the run are only counted here.
        output::show(
            &before.findings.iter().filter(|finding| finding.severity != "pending").cloned().collect::<Vec<_>>(),
        );
        output::note(&report::verdict(&before, console::colors_enabled_stderr()));
    }
    output::refuse_mistakes(&before.findings)?;
    args.judging.division.iter().try_for_each(|division| before.require_division(division))?;
    options.traces = args.trace;
    let options = args.choosing.phases.iter().fold(options, RunOptions::phase);
    let folder = ResultFolder::reserve(args.choosing.out.as_deref(), &workload.spec.name)?;
    let once = |folder: &ResultFolder| {
        let (result, saved_to) = run_and_save(&workload, &options, folder, args.dlio_summary)?;
        show(&result, &saved_to, shared, if args.runs.is_some() { "\n" } else { "" }).map(|()| result)
    };
    let Some(runs) = args.runs else {
        let result = once(&folder)?;
        if shared.wants_json() {
            output::print_json(&result)?;
        }
        let after = Lint { verdict: result.verdict.clone(), findings: result.findings.clone(), ..before.clone() };
        return Ok(status_of(&result).max(conclude(&before, &after, args)));
    };

    let (_lock, aside) = folder.take_for_series()?;
    if let Some(aside) = aside {
        output::note(&format!("an earlier series here never ended; its files are now in {}\n", aside.display()));
    }
    folder.begin_series(&workload.spec.name)?;
    let mut results: Vec<RunResult> = Vec::new();
    while (results.len() as u64) < runs && results.last().is_none_or(|last| last.status == Status::Complete) {
        let number = results.len() + 1;
        output::note(&format!("run {number} of {runs}\n"));
        let own = ResultFolder::reserve(Some(&folder.path.join(format!("run{number}"))), "");
        let result = own.map_err(Failure::from).and_then(|own| once(&own));
        if result.is_err() && !folder.path.join("run1").join(RESULT).exists() {
            folder.withdraw_series();
        }
        results.push(result?);
    }
    let after = workload.lint_series(&results);
    let status = results.iter().map(status_of).max().unwrap_or(0).max(conclude(&before, &after, args));
    let series = Series {
        status: results.last().map_or(Status::Failed, |last| last.status),
        verdict: after.verdict.clone(),
        score: after.score.clone(),
        findings: after.findings.clone(),
        runs: after.series.iter().flat_map(|series| &series.runs).map(|name| format!("{name}/{RESULT}")).collect(),
        warnings: after.series.iter().flat_map(|series| series.warnings.clone()).collect(),
        ..Series::begun(&workload.spec.name)
    };
    let saved: Vec<Saved> = (1..).zip(&results).map(|(number, own)| Saved::of(format!("run{number}"), own)).collect();
    folder.save_series(&series, &report::html::series(&saved, Some(&after)))?;
    if shared.wants_json() {
        output::print_json(&Series { results, ..series })?;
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
    let (result, saved_to) =
        run_and_save(&workload, &args.choosing.phases.iter().fold(options, RunOptions::phase), &folder, false)?;
    show(&result, &saved_to, shared, "")?;
    if shared.wants_json() {
        output::print_json(&result)?;
    }
    Ok(status_of(&result))
}

/// Also gives the files that people will want to open.
pub fn run_and_save(
    workload: &Workload,
    options: &RunOptions,
    folder: &ResultFolder,
    with_summary: bool,
) -> Result<(RunResult, Vec<String>), Failure> {
    let mut bar = Bar::default();
    let result = workload.measure(options, &mut |progress| bar.show(progress));
    drop(bar);
    let mut result = result?;
    if !result.simulated {
        result.shares_file_system = folder.shares_file_system(&workload.spec.folders(Path::new(&result.data)));
    }
    workload.add_verdict(&mut result);
    // A result that cannot be saved is still printed, so that the run is not lost.
    let save = || folder.save(&result, report::html::run, with_summary, None);
    let saved_to =
        crate::supervise::tidy_up("saving its result", save).map_err(|error| result.errors.push(Finding::new(error)));
    Ok((result, saved_to.unwrap_or_default()))
}

fn show(result: &RunResult, saved_to: &[String], shared: &Shared, end: &str) -> Result<(), Failure> {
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
    let is_new =
        |own: &&Finding| own.severity != "pending" && before.findings.iter().all(|old| old.message != own.message);
    let mut findings: Vec<Finding> = after.findings.iter().filter(is_new).cloned().collect();
    let missed = args.judging.division.as_ref().and_then(|division| after.require_division(division).err());
    let status = u8::from(missed.is_some());
    findings.extend(missed.map(Finding::new));
    output::show(&findings);
    output::refuse_mistakes(&findings).map_or_else(|failure| failure.exit_status(), |()| status)
}
