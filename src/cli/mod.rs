//! The `wlrun` command. Results go to stdout; progress and diagnostics go to stderr.

mod args;
mod compare;
mod convert;
mod data;
mod exec;
mod fmt;
mod hosts;
mod init;
mod inspect;
mod last_resort;
mod lint;
mod list;
mod manual;
mod max;
mod output;
mod page;
mod plan;
mod probe;
mod progress;
mod sweep;

use std::process::ExitCode;

use clap::Parser;

use crate::api::{self, Compiler, Workload};
use crate::base::diagnostic::{Code, Diagnostic, has_secret_url, mask_secrets, mask_words};
use crate::base::supervise;
pub use crate::cluster::prepare_environment;
use crate::lang::spec;
use crate::result::Finding;
use args::{Cli, Command, Format, Shared};
use hosts::Hosts;
pub use last_resort::Allocator;
use last_resort::catch_signals;
use output::Failure;

/// Runs the command line of this process. Only wlrun's own `main` may call it.
pub fn main() -> ExitCode {
    supervise::silence_caught_panics();
    let status = match Cli::try_parse() {
        Ok(cli) => run(&cli.command),
        Err(error) => refuse(&error),
    };
    // After a failure, threads that were left behind may still be reading.
    if status <= 1 {
        crate::storage::close_cufile();
    }
    ExitCode::from(status)
}

fn run(command: &Command) -> u8 {
    let mut hosts = Hosts::default();
    let joined = match command {
        Command::Exec(args) => hosts.join(&args.running.launching),
        Command::Max(args) if !args.modelling.simulate => hosts.join(&args.running.launching),
        Command::Sweep(args) if !args.modelling.simulate => hosts.join(&args.running.launching),
        Command::Max(_) | Command::Sweep(_) | Command::Simulate(_) | Command::Probe(_) => {
            hosts.require_single_process()
        }
        Command::Gen(args) | Command::Clean(args) => hosts.join(&args.launching),
        _ => Ok(()),
    };
    if hosts.comm.index() > 0 {
        last_resort::prepare(None);
        return supervise::clean_up("waiting for the first host", || hosts.follow());
    }
    let status = lead(command, &mut hosts, joined);
    supervise::clean_up("ending the other hosts", || hosts.part(status));
    status
}

fn lead(command: &Command, hosts: &mut Hosts, joined: Result<(), Failure>) -> u8 {
    let (name, format, run): (_, _, &dyn Fn(&mut Hosts) -> output::Outcome) = match command {
        Command::Plan(args) => ("plan", args.shared.format, &|_| plan::run(args)),
        Command::Gen(args) => ("gen", args.shared.format, &|hosts| data::generate(&args.shared, hosts)),
        Command::Exec(args) => ("exec", args.shared.format, &|hosts| exec::run(args, hosts)),
        Command::Simulate(args) => ("exec", args.shared.format, &|hosts| exec::simulate(args, hosts)),
        Command::Max(args) => ("max", args.shared.format, &|hosts| max::run(args, hosts)),
        Command::Sweep(args) => ("sweep", args.shared.format, &|hosts| sweep::run(args, hosts)),
        Command::Compare(args) => ("compare", args.format, &|_| compare::run(args)),
        Command::Report(args) => ("report", None, &|_| page::run(args)),
        Command::Probe(args) => ("probe", args.format, &|hosts| probe::run(args, hosts)),
        Command::Lint(args) => ("lint", args.shared.format, &|_| lint::run(args)),
        Command::Clean(args) => ("clean", args.shared.format, &|hosts| data::clean(&args.shared, hosts)),
        Command::Inspect(args) => ("inspect", args.format, &|_| inspect::run(args)),
        Command::Init(args) => ("init", None, &|_| init::run(args)),
        Command::Import(args) => ("import", args.format, &|_| convert::import(args)),
        Command::Export(args) => ("export", args.shared.format, &|_| convert::export(args)),
        Command::Explain(args) => ("explain", None, &|_| Ok(output::print(&api::explain(&args.code)?).map(|()| 0)?)),
        Command::List(args) => ("list", args.format, &|_| list::run(args)),
        Command::Fmt(args) => ("fmt", None, &|_| fmt::run(args)),
        Command::Lsp { .. } => ("lsp", None, &|_| Ok(crate::lsp::serve()?)),
        Command::Completions(args) => ("completions", None, &|_| manual::completions(args)),
        Command::Man => ("man", None, &|_| manual::man()),
    };
    let is_list = matches!(command, Command::Plan(args) if args.units || args.ops);
    last_resort::prepare((format == Some(Format::Json) && !is_list).then_some(name));
    let outcome = match format {
        // A URL with a secret is refused, so that no command prints it, saves it or puts it in a script.
        _ if let Some(word) = std::env::args_os().find(|word| has_secret_url(&word.to_string_lossy())) => {
            let word = mask_secrets(&word.to_string_lossy());
            let message = format!("a storage's URL cannot hold a user, a password or a query, as in `{word}`");
            let error = Diagnostic::new(Code::BadPath, message);
            Err(error.help("credentials come from the environment").into())
        }
        Some(Format::Sarif) if name != "lint" => Err(Diagnostic::new(Code::Usage, "only `lint` writes SARIF").into()),
        _ => joined.and_then(|()| run(hosts)),
    };
    outcome.unwrap_or_else(|failure| {
        failure.show();
        match (format, command) {
            _ if is_list => {}
            (Some(Format::Json), _) => failure.print_json(name),
            (Some(Format::Sarif), Command::Lint(_)) => failure.print_sarif(),
            _ => {}
        }
        failure.exit_status()
    })
}

/// Compiles a command's source, and shows the diagnostics from importing it.
fn compile(compiler: &Compiler, args: &Shared) -> Result<Workload, Failure> {
    compile_phases(compiler, args, &[])
}

/// Like `compile`, for a command that runs only `phases`, if it names any.
fn compile_phases(compiler: &Compiler, args: &Shared, phases: &[String]) -> Result<Workload, Failure> {
    let mut workload = compiler.compile(&args.source)?;
    let data = spec::location(args.data())?;
    workload.spec = workload.spec.bind(&data)?;
    if args.given_data.is_some() {
        workload.check_uses(&data, phases)?;
    }
    output::show(&workload.notes.iter().cloned().map(Finding::new).collect::<Vec<_>>());
    Ok(workload)
}

/// Prints the help, the version or a usage error. A script that asked for JSON still gets it.
fn refuse(error: &clap::Error) -> u8 {
    if !error.use_stderr() {
        _ = error.print();
        return 0;
    }
    let rendered = error.render();
    let text = if console::colors_enabled_stderr() { rendered.ansi().to_string() } else { rendered.to_string() };
    output::note(&mask_words(&text));
    let words: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
    if words.iter().any(|word| word == "--format=json") || words.windows(2).any(|pair| pair == ["--format", "json"]) {
        let text = error.to_string();
        let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        Failure::from(Diagnostic::new(Code::Usage, message)).print_json(&words[0]);
    }
    Code::Usage.exit_status()
}
