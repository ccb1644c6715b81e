//! The commands that work on stored data: `gen`, `clean`, `inspect`, `init` and `probe`.

use wlrun::{Compiler, DEFAULT_DATA, DataChanges, Error, InspectOptions, RunOptions, Workload, text};

use super::args::{Format, InitArgs, InspectArgs, ProbeArgs, Reading, Shared};
use super::hosts::Launch;
use super::last_resort::catch_signals;
use super::output::{self, Outcome};
use super::progress;

pub fn generate(args: &Shared, launch: &Launch) -> Outcome {
    change(args, args.compiler(), launch, |workload, options| workload.generate(options, progress::bar()))
}

pub fn clean(args: &Shared, launch: &Launch) -> Outcome {
    // Removing data measures nothing, so it needs no exact import.
    change(args, args.compiler().approximate(), launch, |workload, options| workload.clean(options, progress::bar()))
}

fn change(
    args: &Shared,
    compiler: Compiler,
    launch: &Launch,
    work: fn(&Workload, &RunOptions) -> Result<DataChanges, Error>,
) -> Outcome {
    let workload = args.compile(&compiler.on_hosts(launch.hosts.count()), &[])?;
    let changes = work(&workload, &launch.options(args.data()))?;
    output::print_as(args.format, &changes, |_| changes.to_text())?;
    output::show(&changes.errors);
    Ok(output::exit_status(&changes.errors))
}

fn inspect_options(reading: &Reading) -> Result<InspectOptions, Error> {
    let how = reading.sets.iter().fold(InspectOptions::default(), InspectOptions::set);
    match &reading.read_as {
        Some(format) => how.read_as(format),
        None => Ok(how),
    }
}

pub fn inspect(args: &InspectArgs) -> Outcome {
    let mut how = inspect_options(&args.reading)?;
    how.is_exact = args.exact;
    how.is_synthetic = args.synthetic;
    let inspection = wlrun::inspect(how, &RunOptions::new(&args.path).cancel_on(catch_signals()?), progress::bar())?;
    match args.format {
        Some(Format::Json) => output::print_json(&inspection)?,
        _ => output::print_generated(&inspection.block)?,
    }
    Ok(0)
}

pub fn init(args: &InitArgs) -> Outcome {
    let how = inspect_options(&args.reading)?;
    let starter = wlrun::init(args.path.as_deref(), args.loader.as_deref(), how, catch_signals()?, progress::bar())?;
    starter.warnings.iter().for_each(|warning| output::note(&format!("warning: {warning}\n")));
    let path = starter.path.display();
    let word = text::shell_word(&starter.path.to_string_lossy());
    output::print(&match starter.loader {
        Some(loader) => format!(
            "Wrote {path}, with the loader `{loader}` (`--loader NAME` chooses another).\n\
             Check the values that are marked GUESS, then see what it demands: wlrun plan {word}\n"
        ),
        None => format!("Wrote {path}. Edit it, then see what it demands: wlrun plan {word}\n"),
    })?;
    Ok(0)
}

pub fn probe(args: &ProbeArgs, launch: &Launch) -> Outcome {
    let location = args.location.as_deref().or(args.data.as_deref()).unwrap_or(DEFAULT_DATA.as_ref());
    let probed = wlrun::probe(&launch.options(location), progress::bar())?;
    for warning in &probed.warnings {
        output::note(&format!("warning[{}] {}\n", warning.code, warning.message));
    }
    output::print_as(args.format, &probed, |_| probed.block.clone())?;
    Ok(0)
}
