//! `wlrun gen` and `wlrun clean`.

use serde_json::json;

use super::args::Shared;
use super::output::{self, Outcome};
use super::progress::Bar;
use crate::diagnostic::{Code, Diagnostic};
use crate::driver::data::{self, Session};
use crate::human;
use crate::result::Finding;
use crate::spec::{Workload, local_folder};

pub fn generate(args: &Shared) -> Outcome {
    run(args, "wlrun.gen/1", |session, workload, outcomes| session.generate(workload, outcomes), generated)
}

pub fn clean(args: &Shared) -> Outcome {
    run(args, "wlrun.clean/1", |session, workload, outcomes| session.clean(workload, outcomes), cleaned)
}

type Task = fn(&mut Session, &Workload, &mut Vec<data::Outcome>) -> Result<(), Diagnostic>;

fn run(args: &Shared, schema: &str, task: Task, describe: fn(&data::Outcome) -> String) -> Outcome {
    let workload = super::compile(&args.compiler(), args)?;
    let (data, cancel, mut bar, mut outcomes) =
        (local_folder(&args.data)?, super::catch_signals()?, Bar::default(), Vec::new());
    let spec = workload.as_found(&data)?;
    spec.check_is_reachable()?;
    let ended = task(
        &mut Session { data: &data, cancel: &cancel, progress: &mut |progress| bar.show(progress) },
        &spec,
        &mut outcomes,
    );
    drop(bar);
    let status = match &ended {
        Ok(()) => "complete",
        Err(error) if error.code == Code::Interrupted => "interrupted",
        Err(_) => "failed",
    };
    let errors: Vec<Finding> = ended.err().map(Finding::new).into_iter().collect();
    if args.wants_json() {
        output::print_json(&json!({ "schema": schema, "status": status, "datasets": outcomes, "errors": errors }))?;
    } else {
        output::print(
            &outcomes
                .iter()
                .map(|outcome| {
                    format!(
                        "{}: {}\n",
                        outcome.name,
                        if outcome.existing { "existing files, left as they are".into() } else { describe(outcome) }
                    )
                })
                .collect::<String>(),
        )?;
    }
    output::show(&errors);
    Ok(output::exit_status(&errors))
}

fn generated(outcome: &data::Outcome) -> String {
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

fn cleaned(outcome: &data::Outcome) -> String {
    let left = if outcome.exists { "; the folder stays, since wlrun did not make all that it holds" } else { "" };
    match outcome.files {
        0 => format!("no files of wlrun's in {}{left}", outcome.path),
        files => format!("removed {} from {}{left}", human::counted(files, "file"), outcome.path),
    }
}
