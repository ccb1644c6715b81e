//! `wlrun lint`.

use super::args::LintArgs;
use super::output::{self, Outcome};
use crate::report;
use crate::result::Finding;

pub fn run(args: &LintArgs) -> Outcome {
    let workload = args.compiler().compile(&args.shared.source)?;
    let mut lint = workload.lint();
    if let Some(division) = &args.division {
        lint.findings.extend(workload.require_division(lint.verdict.as_deref(), division).err().map(Finding::new));
    }
    if args.shared.wants_json() {
        output::print_json(&lint)?;
    } else {
        output::show(&lint.findings);
        output::print(&report::verdict(&lint, console::colors_enabled()))?;
    }
    Ok(output::exit_status(&lint.findings))
}
