//! `wlrun lint`.

use serde_json::json;

use super::args::{Format, LintArgs};
use super::output::{self, Outcome};
use crate::api;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::report;
use crate::result::Finding;

pub fn run(args: &LintArgs) -> Outcome {
    let (shared, compiler) = (&args.shared, args.judging.compiler(&args.shared));
    let mut lint = if !api::is_results(&shared.source) {
        compiler.compile(&shared.source)?.lint()
    } else if shared.sets.is_empty() && shared.overrides.is_empty() {
        compiler.audit(&shared.source)?
    } else {
        Err(Diagnostic::new(Code::Usage, "results are judged as they ran").help("remove `--set` and the overrides"))?
    };
    if let Some(division) = &args.judging.division {
        lint.findings.extend(lint.require_division(division).err().map(Finding::new));
    }
    match shared.format {
        Some(Format::Json) => output::print_json(&lint)?,
        Some(Format::Sarif) => {
            output::print_json(&report::sarif(
                &lint.findings,
                json!({ "verdict": lint.verdict, "score": lint.score }),
            ))?;
        }
        _ => {
            output::show(&lint.findings);
            output::print(&report::verdict(&lint, console::colors_enabled()))?;
        }
    }
    Ok(output::exit_status(&lint.findings))
}
