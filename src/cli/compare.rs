//! `wlrun compare` and `wlrun report`, which read saved results.

use std::path::Path;

use super::args::{CompareArgs, Format, ReportArgs};
use super::output::{self, Failure, Outcome};
use super::results::{REPORT, RESULT, is_own_page, write_whole};
use super::sweep;
use crate::diagnostic::{Code, Diagnostic};
use crate::driver::{Compiler, compare};
use crate::report::{self, html};
use crate::result::saved::Saved;
use crate::result::{Comparison, Finding};

/// A folder with a result of its own stands for that, not for those that it has set aside.
fn load(path: &Path) -> Result<Vec<Saved>, Diagnostic> {
    let own = if path.ends_with("series.json") { folder_of(path).into() } else { path.join(RESULT) };
    let (runs, notes) = compare::load_runs(if own.exists() { &own } else { path })?;
    output::show(&notes.into_iter().map(Finding::new).collect::<Vec<_>>());
    Ok(runs)
}

fn folder_of(path: &Path) -> &Path {
    if path.is_dir() { path } else { path.parent().filter(|own| *own != "").unwrap_or(".".as_ref()) }
}

fn comparison(a: &Path, b: &Path, max_regression: Option<f64>) -> Result<Comparison, Diagnostic> {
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

fn page(path: &Path) -> Result<String, Failure> {
    if let Some(sweep) =
        (path.is_dir() || path.ends_with(sweep::MANIFEST)).then(|| sweep::load(folder_of(path))).transpose()?.flatten()
    {
        return Ok(html::sweep(&sweep));
    }
    match &load(path)?[..] {
        [run] => Ok(html::run(run)),
        runs => {
            compare::check_alike(path, runs)?;
            let lint = (!runs[0].simulated).then(|| Compiler::new().audit(folder_of(path))).transpose();
            // The rules' source may be gone, and the figures are worth a page without their verdict.
            Ok(html::series(runs, lint.map_err(|error| Failure::from(error).show()).ok().flatten().as_ref()))
        }
    }
}

pub fn report(args: &ReportArgs) -> Outcome {
    let (page, usual) = match &args.other {
        Some(other) => (html::comparison(&comparison(&args.results, other, None)?), "comparison.html".into()),
        None if args.results.is_dir()
            || args
                .results
                .file_name()
                .is_some_and(|name| [RESULT, sweep::MANIFEST, "series.json"].iter().any(|own| name == *own)) =>
        {
            (page(&args.results)?, folder_of(&args.results).join(REPORT))
        }
        None => (page(&args.results)?, args.results.with_extension("html")),
    };
    let out = args.out.clone().unwrap_or(usual);
    if out == Path::new("-") {
        return Ok(output::print(&page).map(|()| 0)?);
    }
    if out.exists() && !is_own_page(&out) {
        let error =
            Diagnostic::new(Code::ForeignFolder, format!("{} exists, and is no page of wlrun's", out.display()));
        Err(error.help("choose another file with `--out`"))?;
    }
    Ok(output::print(&format!("Wrote {}\n", write_whole(&out, |file| file.write_all(page.as_bytes()))?)).map(|()| 0)?)
}
