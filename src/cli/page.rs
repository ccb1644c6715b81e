//! `wlrun report`.

use std::path::Path;

use super::args::ReportArgs;
use super::compare::{comparison, folder_of, load};
use super::output::{self, Failure, Outcome};
use crate::api::saving::files::write_whole;
use crate::api::saving::folder::{MAX, REPORT, RESULT, SERIES, is_wlrun_page};
use crate::api::saving::sweep as sweep_folder;
use crate::api::{Compiler, compare};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::interop::results::{damaged, read_bounded};
use crate::report::html;
use crate::result::Search;

fn search_in(path: &Path) -> Result<Search, Diagnostic> {
    let bytes = read_bounded(path).map_err(|error| Diagnostic::unreadable(path, &error))?;
    serde_json::from_slice(&bytes).map_err(|error| damaged(path, &error))
}

fn page(path: &Path) -> Result<String, Failure> {
    if let Some(sweep) = (path.is_dir() || path.ends_with(sweep_folder::MANIFEST))
        .then(|| sweep_folder::load(folder_of(path)))
        .transpose()?
        .flatten()
    {
        return Ok(html::sweep(&sweep));
    }
    let search = folder_of(path).join(MAX);
    match &load(path)?[..] {
        [run] if (path.is_dir() || path.ends_with(RESULT)) && search.is_file() => {
            Ok(html::search(&search_in(&search)?, run))
        }
        [run] => Ok(html::run(run)),
        runs => {
            compare::check_alike(path, runs)?;
            let lint = (!runs[0].simulated).then(|| Compiler::new().audit(folder_of(path))).transpose();
            // The rules' source may be gone, and the figures are worth a page without their verdict.
            Ok(html::series(runs, lint.map_err(|error| Failure::from(error).show()).ok().flatten().as_ref()))
        }
    }
}

pub fn run(args: &ReportArgs) -> Outcome {
    let (page, usual) = match &args.other {
        Some(other) => (html::comparison(&comparison(&args.results, other, None)?), "comparison.html".into()),
        None if args.results.is_dir()
            || args
                .results
                .file_name()
                .is_some_and(|name| [RESULT, sweep_folder::MANIFEST, SERIES].iter().any(|known| name == *known)) =>
        {
            (page(&args.results)?, folder_of(&args.results).join(REPORT))
        }
        None => (page(&args.results)?, args.results.with_extension("html")),
    };
    let out = args.out.clone().unwrap_or(usual);
    if out == Path::new("-") {
        return Ok(output::print_document(&page).map(|()| 0)?);
    }
    if out.symlink_metadata().is_ok() && !is_wlrun_page(&out) {
        let error =
            Diagnostic::new(Code::ForeignFolder, format!("{} exists, and is no page of wlrun's", out.display()));
        Err(error.help("choose another file with `--out`"))?;
    }
    Ok(output::print(&format!("Wrote {}\n", write_whole(&out, |file| file.write_all(page.as_bytes()))?)).map(|()| 0)?)
}
