//! `wlrun exec`.

use super::args::ExecArgs;
use super::output::{self, Outcome};
use super::progress::Bar;
use super::results::ResultFolder;
use crate::driver::RunOptions;
use crate::report;
use crate::result::Finding;

pub fn run(args: &ExecArgs) -> Outcome {
    let shared = &args.lint.shared;
    let workload = args.lint.compiler().compile(&shared.source)?;
    workload.partial_plan()?;
    let lint = workload.lint();
    if lint.verdict.is_some() {
        output::show(&lint.findings);
        output::note(&report::verdict(&lint, console::colors_enabled_stderr()));
    }
    if let Some(division) = &args.lint.division {
        workload.require_division(lint.verdict.as_deref(), division)?;
    }
    let options = RunOptions::new(&shared.data).engine(args.engine.engine()).cancel_on(super::catch_signals()?.0);
    let options = args.phases.iter().fold(options, RunOptions::phase);
    let folder = ResultFolder::reserve(args.out.as_deref(), &workload.spec.name)?;

    let mut bar = Bar::default();
    let result = workload.run(&options, |progress| bar.show(progress));
    drop(bar);
    let mut result = result?;

    // A result that cannot be saved is still printed, so that the run is not lost.
    let saved_to = folder.save(&result).map_err(|error| result.errors.push(Finding::new(error))).ok();
    output::show(&result.errors);
    if shared.wants_json() {
        output::print_json(&result)?;
    } else {
        output::print(&report::result(&result, saved_to.as_deref(), console::colors_enabled()))?;
    }
    let missed_floor = result.phases.iter().any(|phase| phase.au_met == Some(false));
    Ok(output::exit_status(&result.errors).max(missed_floor.into()))
}
