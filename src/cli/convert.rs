//! `wlrun import` and `wlrun export`.

use serde_json::json;

use super::args::{ExportArgs, Shared, Tool};
use super::output::{self, Outcome};
use crate::diagnostic::Diagnostic;
use crate::driver::Compiler;
use crate::result::Finding;

pub fn import(args: &Shared) -> Outcome {
    let (workload, text) = args.compiler().import_file(&args.source)?;
    finish(args, "wlrun.import/1", &text, workload.notes)
}

pub fn export(args: &ExportArgs) -> Outcome {
    let shared = &args.shared;
    let workload = args.rules.iter().fold(shared.compiler(), Compiler::rules).compile(&shared.source)?;
    let (text, findings) = match args.to {
        Tool::Dlio => (workload.to_dlio()?, Vec::new()),
        Tool::Mlpstorage => workload.to_mlpstorage(&shared.data)?,
    };
    finish(shared, "wlrun.export/1", &text, [workload.notes, findings].concat())
}

fn finish(args: &Shared, schema: &str, text: &str, findings: Vec<Diagnostic>) -> Outcome {
    let findings: Vec<Finding> = findings.into_iter().map(Finding::new).collect();
    output::show(&findings);
    if args.wants_json() {
        output::print_json(&json!({ "schema": schema, "status": "complete", "text": text, "findings": findings }))?;
    } else {
        output::print(text)?;
    }
    Ok(0)
}
