//! `wlrun exec`.

use std::path::Path;

use serde_json::json;

use super::args::ExecArgs;
use super::hosts::Hosts;
use super::output::{self, Outcome};
use super::progress::Bar;
use super::results::ResultFolder;
use crate::diagnostic::{Code, Diagnostic};
use crate::driver::{RunOptions, Workload};
use crate::report;
use crate::result::{Finding, Lint, RunResult, SERIES_SCHEMA, Status};
use crate::spec::Io;

pub fn run(args: &ExecArgs, hosts: &mut Hosts) -> Outcome {
    let shared = &args.shared;
    let workload = super::compile(&args.judging.compiler(shared).on(&hosts.comm), shared)?;
    if workload.spec.parts().iter().flat_map(|part| &part.phases).any(|phase| phase.io == Io::Mpiio) {
        hosts.start_mpi(&args.launching)?;
    }
    let Hosts { comm, cancel } = &*hosts;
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
    let options = RunOptions::new(&shared.data).engine(args.engine.engine()).cancel_on(cancel.0.clone()).on(comm);
    let options = args.phases.iter().fold(options, RunOptions::phase);
    let folder = ResultFolder::reserve(args.out.as_deref(), &workload.spec.name)?;
    let Some(runs) = args.runs else {
        let result = once(&workload, &options, &folder, args)?;
        if shared.wants_json() {
            output::print_json(&result)?;
        }
        let after = Lint { verdict: result.verdict.clone(), findings: result.findings.clone(), ..before.clone() };
        return Ok(status_of(&result).max(conclude(&before, &after, args)));
    };

    folder.check_holds_no_series()?;
    let mut results: Vec<RunResult> = Vec::new();
    while (results.len() as u64) < runs && results.last().is_none_or(|last| last.status == Status::Complete) {
        let number = results.len() + 1;
        output::note(&format!("run {number} of {runs}\n"));
        let own = ResultFolder::reserve(Some(&folder.path.join(format!("run{number}"))), "")?;
        results.push(once(&workload, &options, &own, args)?);
    }
    let after = workload.lint_series(&results);
    let status = results.iter().map(status_of).max().unwrap_or(0).max(conclude(&before, &after, args));
    let mut series = json!({
        "schema": SERIES_SCHEMA,
        "status": results.last().map(|last| last.status),
        "workload": after.workload,
        "verdict": after.verdict,
        "score": after.score,
        "findings": after.findings,
        "runs": after.series.iter().flat_map(|series| &series.runs).map(|name| Path::new(name).join("result.json")).collect::<Vec<_>>(),
    });
    folder.save_series(&series)?;
    if shared.wants_json() {
        series["results"] = json!(results);
        output::print_json(&series)?;
    } else {
        output::print(&report::verdict(&after, console::colors_enabled()))?;
    }
    Ok(status)
}

/// Runs, saves, and shows the result as text.
fn once(
    workload: &Workload,
    options: &RunOptions,
    folder: &ResultFolder,
    args: &ExecArgs,
) -> Result<RunResult, output::Failure> {
    let mut bar = Bar::default();
    let result = workload.measure(options, &mut |progress| bar.show(progress));
    drop(bar);
    let mut result = result?;
    result.shares_file_system = folder.shares_file_system(&workload.spec.folders(Path::new(&result.data)));
    workload.add_verdict(&mut result);

    // A result that cannot be saved is still printed, so that the run is not lost.
    let saved_to =
        folder.save(&result, args.dlio_summary).map_err(|error| result.errors.push(Finding::new(error))).ok();
    output::show(&result.errors);
    if !args.shared.wants_json() {
        let text = report::result(&result, saved_to.as_deref(), console::colors_enabled());
        output::print(&if args.runs.is_some() { text + "\n" } else { text })?;
    }
    Ok(result)
}

fn status_of(result: &RunResult) -> u8 {
    let missed_floor = result.phases.iter().any(|phase| phase.au_met == Some(false));
    output::exit_status(&result.errors).max(missed_floor.into())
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
