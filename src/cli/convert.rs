//! `wlrun import` and `wlrun export`.

use super::args::{ExportArgs, Format, ImportArgs, Tool};
use super::output::{self, Outcome};
use crate::api::Compiler;
use crate::base::diagnostic::{Diagnostic, mask_secrets};
use crate::result::{Conversion, Finding, Status};

pub fn import(args: &ImportArgs) -> Outcome {
    let source = args.source.clone().unwrap_or_else(|| args.command.join(" ").into());
    let (workload, text) =
        args.overrides.iter().chain(&args.sets).fold(Compiler::new(), Compiler::set).import_file(&source)?;
    finish(args.format, "wlrun.import/1", &text, workload.notes)
}

pub fn export(args: &ExportArgs) -> Outcome {
    let shared = &args.shared;
    let workload = args.rules.iter().fold(shared.compiler(), Compiler::rules).compile(&shared.source)?;
    if shared.given_data.is_some() && !matches!(args.to, Tool::Dlio) {
        workload.check_uses(shared.data(), &[])?;
    }
    let (text, findings) = match args.to {
        Tool::Dlio => (workload.to_dlio()?, Vec::new()),
        Tool::Fio => workload.to_fio(shared.data())?,
        Tool::Mlpstorage => workload.to_mlpstorage(shared.data())?,
    };
    finish(shared.format, "wlrun.export/1", &text, [workload.notes, findings].concat())
}

fn finish(format: Option<Format>, schema: &'static str, text: &str, findings: Vec<Diagnostic>) -> Outcome {
    let findings: Vec<Finding> = findings.into_iter().map(Finding::new).collect();
    output::show(&findings);
    // A comment may repeat the command or the config that was imported.
    let mask = |line: &str| if line.trim_start().starts_with('#') { mask_secrets(line) } else { line.into() };
    let text: &str = &text.split_inclusive('\n').map(mask).collect::<String>();
    if format == Some(Format::Json) {
        output::print_json(&Conversion { schema, status: Status::Complete, text: text.into(), findings })?;
    } else {
        output::print_generated(text)?;
    }
    Ok(0)
}
