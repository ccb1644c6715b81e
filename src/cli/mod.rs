//! The `wlrun` command. Results go to stdout; progress and diagnostics go to stderr.

mod args;
mod data;
mod fmt;
mod hosts;
mod last_resort;
mod manual;
mod output;
mod progress;
mod record;
mod relay;
mod results;
mod runs;
mod sources;

use std::process::ExitCode;

use clap::Parser;
use wlrun::{Error, process, text};

use args::{Cli, Command, Format};
use hosts::Launch;
pub use last_resort::Allocator;

pub fn main() -> ExitCode {
    process::silence_caught_panics();
    let status = match Cli::try_parse() {
        Ok(cli) => run(&cli.command),
        Err(error) => refuse(&error),
    };
    process::close_cufile();
    ExitCode::from(status)
}

fn run(command: &Command) -> u8 {
    let mut launch = Launch::default();
    let joined = match command {
        Command::Exec(args) => launch.join(&args.running.launching),
        Command::Max(args) if !args.modelling.simulate => launch.join(&args.running.launching),
        Command::Min(args) if !args.modelling.simulate => launch.join(&args.running.launching),
        Command::Sweep(args) if !args.modelling.simulate => launch.join(&args.running.launching),
        Command::Max(_) | Command::Min(_) | Command::Sweep(_) | Command::Simulate(_) | Command::Probe(_) => {
            launch.require_single_process()
        }
        Command::Gen(args) | Command::Clean(args) => launch.join(&args.launching),
        _ => Ok(()),
    };
    if !launch.hosts.is_first() {
        last_resort::prepare(None);
        return launch.follow();
    }
    if matches!(
        command,
        Command::Exec(_) | Command::Gen(_) | Command::Clean(_) | Command::Probe(_) | Command::Simulate(_)
    ) || matches!(command, Command::Max(_) | Command::Min(_) | Command::Sweep(_))
    {
        progress::start_status_lines();
    }
    let status = lead(command, &mut launch, joined);
    launch.end(status);
    status
}

fn lead(command: &Command, launch: &mut Launch, joined: Result<(), Error>) -> u8 {
    let (name, format, run): (_, _, &dyn Fn(&mut Launch) -> output::Outcome) = match command {
        Command::Plan(args) => ("plan", args.shared.format, &|_| sources::plan(args)),
        Command::Gen(args) => ("gen", args.shared.format, &|launch| data::generate(&args.shared, launch)),
        Command::Exec(args) => ("exec", args.shared.format, &|launch| runs::exec(args, launch)),
        Command::Simulate(args) => ("exec", args.shared.format, &|launch| runs::simulate(args, launch)),
        Command::Max(args) => ("max", args.shared.format, &|launch| runs::max(args, launch)),
        Command::Min(args) => ("min", args.shared.format, &|launch| runs::min(args, launch)),
        Command::Sweep(args) => ("sweep", args.shared.format, &|launch| runs::sweep(args, launch)),
        Command::Compare(args) => (results::schema_of(args), args.format, &|_| results::compare(args)),
        Command::Report(args) => ("report", None, &|_| results::report(args)),
        Command::Probe(args) => ("probe", args.format, &|launch| data::probe(args, launch)),
        Command::Lint(args) => ("lint", args.shared.format, &|_| sources::lint(args)),
        Command::Clean(args) => ("clean", args.shared.format, &|launch| data::clean(&args.shared, launch)),
        Command::Inspect(args) => ("inspect", args.format, &|_| data::inspect(args)),
        Command::Init(args) => ("init", None, &|_| data::init(args)),
        Command::Record(args) => ("record", None, &|_| record::run(args)),
        Command::Import(args) => ("import", args.format, &|_| sources::import(args)),
        Command::Export(args) => ("export", args.shared.format, &|_| sources::export(args)),
        Command::Explain(args) => ("explain", None, &|_| sources::explain(args)),
        Command::List(args) => ("list", args.format, &|_| sources::list(args)),
        Command::Fmt(args) => ("fmt", None, &|_| fmt::run(args)),
        #[cfg(feature = "lsp")]
        Command::Lsp { .. } => ("lsp", None, &|_| wlrun::serve_lsp()),
        Command::Completions(args) => ("completions", None, &|_| manual::completions(args)),
        Command::Man => ("man", None, &|_| manual::man()),
    };
    let is_listing = matches!(command, Command::Plan(args) if args.units || args.ops);
    let wants_document = format == Some(Format::Json) && !is_listing;
    last_resort::prepare(wants_document.then_some(name));
    let checked_run = || {
        // A recorded job's arguments are the job's business, and wlrun neither shows nor saves them.
        let job_words = if let Command::Record(args) = command { args.command.len() } else { 0 };
        let mut arguments = std::env::args_os().rev().skip(job_words);
        arguments.try_for_each(|argument| text::check_argument(&argument.to_string_lossy()))?;
        if format == Some(Format::Sarif) && name != "lint" {
            return Err(Error::usage("only `lint` writes SARIF"));
        }
        joined?;
        run(launch)
    };
    checked_run().unwrap_or_else(|error| {
        output::show(error.findings());
        if wants_document {
            _ = output::print_json(&output::error_document(name, &error));
        } else if format == Some(Format::Sarif) && name == "lint" {
            _ = output::print_json(&error.to_sarif());
        }
        error.exit_status()
    })
}

/// Prints the help, the version or a usage error. A script that asked for JSON still gets it.
fn refuse(error: &clap::Error) -> u8 {
    if !error.use_stderr() {
        _ = error.print();
        return 0;
    }
    let rendered = error.render();
    let shown = if console::colors_enabled_stderr() { rendered.ansi().to_string() } else { rendered.to_string() };
    output::note(&text::mask_secrets(&shown));
    let plain = error.to_string();
    let usage = Error::usage(plain.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "));
    let words: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
    if words.iter().any(|word| word == "--format=json") || words.windows(2).any(|pair| pair == ["--format", "json"]) {
        _ = output::print_json(&output::error_document(&words[0], &usage));
    }
    usage.exit_status()
}
