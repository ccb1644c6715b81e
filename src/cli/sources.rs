//! The commands that read a source and run nothing: `plan`, `lint`, `import`, `export`, `list` and `explain`.

use std::ops::ControlFlow;

use wlrun::{Compiler, Conversion, DetailedPlan, Error, InferOptions, Listing};

use super::args::{ExplainArgs, ExportArgs, Format, ImportArgs, LintArgs, ListArgs, PlanArgs, Tool};
use super::output::{self, Outcome};
use super::progress;

/// Where an MPIJob mounts the storage under test, unless `--data` says otherwise.
const DATA_IN_PODS: &str = "/data";

pub fn plan(args: &PlanArgs) -> Outcome {
    let shared = &args.shared;
    let planned = shared.compile(&shared.compiler(), &[])?.plan_in_detail(shared.data(), progress::bar())?;
    output::show(&planned.warnings());
    if args.units || args.ops {
        print_listing(&planned, args)?;
    } else {
        output::print_as(shared.format, &planned.plan, |colour| planned.to_text(colour))?;
    }
    Ok(0)
}

fn print_listing(planned: &DetailedPlan, args: &PlanArgs) -> Result<(), Error> {
    if args.shared.format == Some(Format::Text) {
        return Err(Error::usage("`--units` and `--ops` print JSON Lines").help("remove `--format text`"));
    }
    let mut listing = Listing::default();
    listing.lists_requests = args.ops;
    listing.phases.clone_from(&args.phases);
    listing.rank = args.rank;
    listing.epoch = args.epoch;
    listing.limit = args.limit;
    let mut listed = Ok(());
    output::write(|out| {
        let mut written = Ok(());
        listed = planned.list(&listing, |line| {
            written = out.write_all(line);
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        written
    })?;
    listed
}

pub fn lint(args: &LintArgs) -> Outcome {
    let shared = &args.shared;
    let compiler = args.judging.compiler(shared);
    let mut lint = if !wlrun::is_results(&shared.source) {
        shared.compile_unbound(&compiler)?.lint()
    } else if shared.sets.is_empty() && shared.overrides.is_empty() && !shared.grow {
        compiler.audit(&shared.source)?
    } else {
        return Err(Error::usage("results are judged as they ran").help("remove `--set`, `--grow` and the overrides"));
    };
    if let Some(division) = &args.judging.division
        && let Err(missed) = lint.require_division(division)
    {
        lint.findings.extend_from_slice(missed.findings());
    }
    match shared.format {
        Some(Format::Json) => output::print_json(&lint)?,
        Some(Format::Sarif) => output::print_json(&lint.to_sarif())?,
        _ => {
            output::show(&lint.findings);
            output::print(&lint.to_text(console::colors_enabled()))?;
        }
    }
    Ok(output::exit_status(&lint.findings))
}

pub fn import(args: &ImportArgs) -> Outcome {
    let command = match &args.command[..] {
        [whole] => whole.clone(),
        words => words.iter().map(|word| wlrun::text::shell_word(word)).collect::<Vec<_>>().join(" "),
    };
    let source = args.source.clone().unwrap_or_else(|| command.into());
    if wlrun::is_trace(&source) {
        if !args.sets.is_empty() || !args.overrides.is_empty() {
            return Err(Error::usage("a trace takes no `--set`").help("give it to `exec`, or edit the workload"));
        }
        let options = InferOptions { synthetic: args.synthetic };
        return print_conversion(args.format, &wlrun::import_recording(&source, &options, args.out.as_deref())?);
    }
    if args.synthetic || args.out.is_some() {
        let message = format!("{} is no recording or trace", source.display());
        return Err(Error::usage(message).help("only those take `--synthetic` and `--out`"));
    }
    let compiler = args.overrides.iter().chain(&args.sets).fold(Compiler::new(), Compiler::set);
    let compiler = if args.approximate { compiler.approximate() } else { compiler };
    print_conversion(args.format, &compiler.import(source)?)
}

pub fn export(args: &ExportArgs) -> Outcome {
    let shared = &args.shared;
    let workload = shared.compile_unbound(&args.rules.iter().fold(shared.compiler(), Compiler::rules))?;
    if shared.given_data.is_some() && !matches!(args.to, Tool::Dlio) {
        workload.check_uses(shared.data(), &[])?;
    }
    let conversion = match args.to {
        Tool::Dlio => workload.to_dlio()?,
        Tool::Fio => workload.to_fio(shared.data())?,
        Tool::Mlpstorage => workload.to_mlpstorage(shared.data())?,
        Tool::Slurm => workload.to_slurm(shared.data(), &shared.words(), args.rules.as_deref())?,
        Tool::Kubernetes => {
            let data = shared.given_data.as_deref().unwrap_or(DATA_IN_PODS.as_ref());
            workload.to_kubernetes(data, &shared.words(), &args.image)?
        }
    };
    print_conversion(shared.format, &conversion)
}

fn print_conversion(format: Option<Format>, conversion: &Conversion) -> Outcome {
    output::show(&conversion.findings);
    match format {
        Some(Format::Json) => output::print_json(conversion)?,
        _ => output::print_generated(&conversion.text)?,
    }
    Ok(0)
}

pub fn list(args: &ListArgs) -> Outcome {
    let bundled = wlrun::bundled_workloads();
    output::print_as(args.format, &bundled, |_| bundled.to_text())?;
    Ok(0)
}

pub fn explain(args: &ExplainArgs) -> Outcome {
    output::print(&wlrun::explain(&args.code)?)?;
    Ok(0)
}
