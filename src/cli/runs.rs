//! The commands that run a workload: `exec`, `simulate`, `max`, `min` and `sweep`.

use wlrun::{
    Compiler, Error, Event, Finding, Lint, MaxOptions, MinOptions, RunOptions, RunResult, Saved, Status, SweepOptions,
    Workload,
};

use super::args::{Choosing, ExecArgs, MaxArgs, MinArgs, Modelling, Running, Shared, SimulateArgs, SweepArgs};
use super::hosts::Launch;
use super::output::{self, Outcome};
use super::progress::Bar;

pub fn exec(args: &ExecArgs, launch: &mut Launch) -> Outcome {
    let shared = &args.shared;
    let workload =
        shared.compile(&args.judging.compiler(shared).on_hosts(launch.hosts.count()), &args.choosing.phases)?;
    let options = launch.options_for(&workload, shared, &args.running)?;
    let options = args.choosing.apply(options).trace(args.trace).dlio_summary(args.dlio_summary);
    let before = workload.lint_for_run(&options)?;
    if before.verdict.is_some() {
        // The rules that wait for the run are only counted here.
        output::show(&Vec::from_iter(before.findings.iter().filter(|finding| !finding.is_pending()).cloned()));
        output::note(&before.to_text(console::colors_enabled_stderr()));
    }
    before.require_sound_rules()?;
    if let Some(division) = &args.judging.division {
        before.require_division(division)?;
    }
    let Some(runs) = args.runs else {
        let result = run_once(&workload, &options, shared)?;
        return Ok(status_of(&result).max(conclude(&before, before.after_run(&result), args)));
    };

    let (series, after) = workload.run_series(&options, runs, &mut listener(shared))?;
    let status = series.results.iter().map(status_of).max().unwrap_or(0).max(conclude(&before, after.clone(), args));
    output::print_as(shared.format, &series, |colour| after.to_text(colour))?;
    Ok(status)
}

pub fn simulate(args: &SimulateArgs, launch: &Launch) -> Outcome {
    let shared = &args.shared;
    let options = args.choosing.apply(launch.simulation(shared, args.storage.as_deref())?).trace(args.trace);
    let workload = shared.compile(&shared.compiler(), &args.choosing.phases)?;
    Ok(status_of(&run_once(&workload, &options, shared)?))
}

pub fn max(args: &MaxArgs, launch: &mut Launch) -> Outcome {
    let shared = &args.shared;
    let compiler = args.rules.iter().fold(shared.compiler(), Compiler::rules).on_hosts(launch.hosts.count());
    let workload = shared.compile(&compiler, &args.choosing.phases)?;
    let options = real_or_simulated(&workload, shared, &args.modelling, &args.running, &args.choosing, launch)?;
    let mut limits = MaxOptions::default();
    limits.up_to = args.up_to;
    limits.grows = shared.grow;
    let saved = workload.max(&limits, &options, &mut listener(shared))?;
    let search = &saved.value;
    output::show(&search.errors);
    output::print_as(shared.format, search, |colour| saved.to_text(colour))?;
    Ok(output::exit_status(&search.errors).max(u8::from(search.ranks == Some(0))))
}

pub fn min(args: &MinArgs, launch: &mut Launch) -> Outcome {
    let shared = &args.shared;
    let compiler = args.rules.iter().fold(shared.compiler(), Compiler::rules).on_hosts(launch.hosts.count());
    let workload = shared.compile(&compiler, &args.choosing.phases)?;
    let options = real_or_simulated(&workload, shared, &args.modelling, &args.running, &args.choosing, launch)?;
    let mut how = MinOptions::default();
    how.grows = shared.grow;
    let saved = workload.min(&args.field, &how, &options, &mut listener(shared))?;
    let minimum = &saved.value;
    output::show(&minimum.errors);
    output::print_as(shared.format, minimum, |colour| saved.to_text(colour))?;
    Ok(output::exit_status(&minimum.errors).max(minimum.value().is_none().into()))
}

pub fn sweep(args: &SweepArgs, launch: &mut Launch) -> Outcome {
    let shared = &args.shared;
    let workload = shared.compile(&shared.compiler().on_hosts(launch.hosts.count()), &args.choosing.phases)?;
    let options = real_or_simulated(&workload, shared, &args.modelling, &args.running, &args.choosing, launch)?;
    let mut varied = SweepOptions::default();
    varied.axes.clone_from(&args.vary);
    varied.is_data_given = shared.given_data.is_some();
    let saved = workload.sweep(&varied, &options, &mut listener(shared))?;
    let sweep = &saved.value;
    output::print_as(shared.format, sweep, |colour| saved.to_text(colour))?;
    if sweep.status == Status::Interrupted && launch.hosts.fault().is_none() {
        return Ok(output::INTERRUPTED);
    }
    Ok(output::exit_status(&sweep.errors).max(sweep.falls_short().into()))
}

fn real_or_simulated(
    workload: &Workload,
    shared: &Shared,
    modelling: &Modelling,
    running: &Running,
    choosing: &Choosing,
    launch: &mut Launch,
) -> Result<RunOptions, Error> {
    let options = if modelling.simulate {
        launch.simulation(shared, modelling.storage.as_deref())?
    } else {
        launch.options_for(workload, shared, running)?
    };
    Ok(choosing.apply(options))
}

fn run_once(workload: &Workload, options: &RunOptions, shared: &Shared) -> Result<RunResult, Error> {
    let saved = workload.run_and_save(options, &mut listener(shared))?;
    output::show(&saved.value.errors);
    output::print_as(shared.format, &saved.value, |colour| saved.to_text(colour))?;
    Ok(saved.value)
}

/// Shows a command's events. The progress bar is cleared before anything is printed, and when the listener is dropped.
fn listener(shared: &Shared) -> impl FnMut(Event) -> Result<(), Error> {
    let bar = Bar;
    move |event| {
        if !matches!(event, Event::Progress(_)) {
            bar.clear();
        }
        match event {
            Event::Progress(progress) => bar.show(progress),
            Event::Note(line) => output::note(&(line + "\n")),
            Event::RunEnded(saved) => show_run_of_series(saved, shared)?,
            Event::PointEnded(errors) => output::show(errors),
            _ => {}
        }
        Ok(())
    }
}

fn show_run_of_series(saved: &Saved<RunResult>, shared: &Shared) -> Result<(), Error> {
    output::show(&saved.value.errors);
    if shared.wants_json() { Ok(()) } else { output::print(&(saved.to_text(console::colors_enabled()) + "\n")) }
}

fn status_of(result: &RunResult) -> u8 {
    output::exit_status(&result.errors).max(result.falls_short().into())
}

/// Shows what the runs added to the findings. A failed rule alone changes the status only under `--division`.
fn conclude(before: &Lint, mut after: Lint, args: &ExecArgs) -> u8 {
    let is_new =
        |finding: &Finding| !finding.is_pending() && before.findings.iter().all(|old| old.message != finding.message);
    after.findings.retain(is_new);
    let missed = args.judging.division.as_ref().and_then(|division| after.require_division(division).err());
    after.findings.extend(missed.iter().flat_map(Error::findings).cloned());
    output::show(&after.findings);
    after.require_sound_rules().map_or_else(|error| error.exit_status(), |()| missed.is_some().into())
}
