//! `wlrun compare`.

use std::path::Path;

use super::args::{CompareArgs, Format};
use super::output::{self, Outcome};
use crate::api::compare;
use crate::api::saving::folder::{RESULT, SERIES};
use crate::base::diagnostic::Diagnostic;
use crate::report;
use crate::result::{Comparison, Finding, RunResult};

/// Loads the runs at `path`. If a folder has a current result, the earlier results that it has kept are ignored.
pub fn load(path: &Path) -> Result<Vec<RunResult>, Diagnostic> {
    let preferred = if path.ends_with(SERIES) { folder_of(path).into() } else { path.join(RESULT) };
    let (runs, notes) = compare::load_runs(if preferred.exists() { &preferred } else { path })?;
    output::show(&notes.into_iter().map(Finding::new).collect::<Vec<_>>());
    Ok(runs)
}

pub fn folder_of(path: &Path) -> &Path {
    if path.is_dir() { path } else { path.parent().filter(|parent| *parent != "").unwrap_or(".".as_ref()) }
}

pub fn comparison(a: &Path, b: &Path, max_regression: Option<f64>) -> Result<Comparison, Diagnostic> {
    compare::compare([(a, &load(a)?), (b, &load(b)?)], max_regression)
}

pub fn run(args: &CompareArgs) -> Outcome {
    let comparison = comparison(&args.a, &args.b, args.max_regression)?;
    match args.format {
        Some(Format::Json) => output::print_json(&comparison)?,
        _ => output::print(&report::comparison::text(&comparison, console::colors_enabled()))?,
    }
    Ok(comparison.regressed.into())
}
