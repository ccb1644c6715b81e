//! `wlrun gen` and `wlrun clean`.

use super::args::Shared;
use super::hosts::Hosts;
use super::output::{self, Outcome};
use super::progress::Bar;
use crate::api::{Order, Session};
use crate::base::diagnostic::Code;
use crate::base::human;
use crate::lang::spec::location;
use crate::result::{DataChange, DataChanges, Finding, Status};

pub fn generate(args: &Shared, hosts: &Hosts) -> Outcome {
    run(args, hosts, Order::Generate)
}

pub fn clean(args: &Shared, hosts: &Hosts) -> Outcome {
    run(args, hosts, Order::Clean)
}

fn run(args: &Shared, Hosts { comm, cancel }: &Hosts, order: Order) -> Outcome {
    let workload = super::compile(&args.compiler().on_hosts(comm.count()), args)?;
    let (data, mut bar, mut outcomes) = (location(args.data())?, Bar::default(), Vec::new());
    let (spec, generates) = (workload.as_found(&data, Some(cancel))?, matches!(order, Order::Generate));
    let (schema, describe): (_, fn(&DataChange) -> String) =
        if generates { ("wlrun.gen/1", generated) } else { ("wlrun.clean/1", cleaned) };
    order.give(comm, &spec, &data)?;
    let mut session = Session { data: &data, comm, cancel, progress: &mut |progress| bar.show(progress) };
    let ended = session.run_data_command(&spec, |session| {
        if generates { session.generate(&spec, &mut outcomes) } else { session.clean(&spec, &mut outcomes) }
    });
    drop(bar);
    let status = match &ended {
        Ok(_) => Status::Complete,
        Err(error) if error.code == Code::Interrupted => Status::Interrupted,
        Err(_) => Status::Failed,
    };
    let retries = ended.as_ref().ok().copied();
    let errors = ended.err().map(Finding::new).into_iter().collect();
    let changes = DataChanges { schema, status, datasets: outcomes, retries, errors };
    match args.wants_json() {
        true => output::print_json(&changes)?,
        false => output::print(&text(&changes, describe))?,
    }
    output::show(&changes.errors);
    Ok(output::exit_status(&changes.errors))
}

fn text(changes: &DataChanges, describe: fn(&DataChange) -> String) -> String {
    let line = |change: &DataChange| {
        if change.existing {
            format!("{}: existing files, left as they are\n", change.name)
        } else {
            format!("{}: {}\n", change.name, describe(change))
        }
    };
    let retries = changes.retries.filter(|count| *count > 0);
    let retries =
        retries.map(|count| format!("{} to the store had to be repeated\n", human::counted(count, "request")));
    changes.datasets.iter().map(line).chain(retries).collect()
}

fn generated(outcome: &DataChange) -> String {
    let (path, bytes) = (&outcome.path, outcome.bytes.unwrap_or(0) as f64);
    match (&outcome.written_by, outcome.files) {
        (Some(phase), _) => format!("not generated, since phase {phase} writes it"),
        (None, 0) => format!("complete in {path}; nothing to write"),
        (None, files) => format!(
            "wrote {} ({}) to {path} in {}, at {}",
            human::counted(files, "file"),
            human::bytes(bytes),
            human::seconds(outcome.seconds),
            human::bandwidth(bytes / outcome.seconds),
        ),
    }
}

fn cleaned(outcome: &DataChange) -> String {
    const MAX_NAMED: usize = 10;
    let left = if outcome.exists { "; the folder stays, since wlrun did not make it or all that it holds" } else { "" };
    let mut text = match outcome.files {
        0 => format!("no files of wlrun's in {}{left}", outcome.path),
        files => format!("removed {} from {}{left}", human::counted(files, "file"), outcome.path),
    };
    for path in outcome.foreign_files.iter().take(MAX_NAMED) {
        text += &format!("\n  left {path}, which is not as wlrun wrote it");
    }
    if let Some(more @ 1..) = outcome.foreign_files.len().checked_sub(MAX_NAMED) {
        text += &format!("\n  and {} more", human::count(more as u64));
    }
    text
}
