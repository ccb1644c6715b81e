//! `wlrun compare` and `wlrun report`, which work on saved results and recordings.

use std::path::{Path, PathBuf};

use super::profile;
use super::record::{self, is_recording};
use super::recorded_data::RecordedData;
use super::saving::files::write_whole;
use super::saving::folder::{MAX, MIN, REPORT, RESULT, SERIES, is_wlrun_page};
use super::saving::sweep::{self, MANIFEST};
use crate::analysis::compare as comparing;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::compiler::{Compiler, Error};
use crate::infer;
use crate::interop::results::{damaged, read_bounded};
use crate::report::html;
use crate::result::{Comparison, Finding, JobComparison, RunResult, Search};

const COMPARISON: &str = "comparison.html";
const OVERVIEW: &str = "overview.html";

/// Shows how two runs or series differ. Each path is a `result.json` or a directory. `max_regression` is the share by
/// which B may be worse. Notes about files that were left out are added to `notes`.
pub fn compare(a: &Path, b: &Path, max_regression: Option<f64>, notes: &mut Vec<Finding>) -> Result<Comparison, Error> {
    Ok(comparing::compare([(a, &load(a, notes)?), (b, &load(b, notes)?)], max_regression)?)
}

/// Sets a recorded job beside a run of its model. One path is the folder of the recording, and the other a `result.json`
/// or the folder of a run, in either order. Notes about files that were left out are added to `notes`.
pub fn compare_with_job(a: &Path, b: &Path, notes: &mut Vec<Finding>) -> Result<JobComparison, Error> {
    let refusal = |message: String, help: &str| Err(Diagnostic::new(Code::Usage, message).help(help).into());
    let how = "run the recording's `workload.wl` with `wlrun exec`, and compare the recording with that result";
    let [folder, result] = match [a, b].map(is_recording) {
        [true, false] => [a, b],
        [false, true] => [b, a],
        [true, true] => return refusal("two recordings cannot be compared with each other".into(), how),
        [false, false] => return refusal(format!("neither {} nor {} is a recording", a.display(), b.display()), how),
    };
    let run = match <[RunResult; 1]>::try_from(load(result, notes)?) {
        Ok([run]) if run.is_complete() => run,
        Ok(_) => return refusal(format!("the run in {} did not complete", result.display()), how),
        Err(runs) => {
            return refusal(format!("{} holds {} runs", result.display(), runs.len()), "give the folder of one");
        }
    };
    let recording = record::open(folder)?;
    let Some(model) = infer::model(&recording, &RecordedData::default()) else {
        let message = format!("{} shows no data and no outputs to compare", folder.display());
        return Err(Diagnostic::new(Code::MissingData, message).help("`wlrun report` shows what it lacks").into());
    };
    let job = profile::profile(&recording, Some(&model));
    if !profile::is_related(&job, &model, &run) {
        let message = format!(
            "{} is no run of this job's model: its workload `{}` uses neither the job's files nor look-alikes",
            result.display(),
            run.workload
        );
        return refusal(message, how);
    }
    Ok(profile::compare(&job, &run, [folder, result]))
}

/// An HTML report that needs no other file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The whole page.
    pub html: String,
    /// Where `wlrun report` saves the page unless it is told otherwise.
    pub usual_path: PathBuf,
}

impl Report {
    /// The report of a run, a series, a search, a sweep, a recording, or a folder of different runs. Notes about what
    /// was left out are added to `notes`.
    pub fn of(results: &Path, notes: &mut Vec<Finding>) -> Result<Self, Error> {
        let has_usual_name = [RESULT, MANIFEST, SERIES].iter().any(|name| results.ends_with(name));
        let usual_path = if results.is_dir() || has_usual_name {
            folder_of(results).join(REPORT)
        } else {
            results.with_extension("html")
        };
        Ok(Self { html: page(results, notes)?, usual_path })
    }

    /// One report for the results at several paths. Two runs or series of one workload are compared. Any other results
    /// get a page with a summary of what they say about the storage.
    pub fn of_several(paths: &[PathBuf], notes: &mut Vec<Finding>) -> Result<Self, Error> {
        let loaded = paths.iter().map(|path| load(path, notes)).collect::<Result<Vec<_>, _>>()?;
        if let [a, b] = &loaded[..]
            && a.iter().chain(b).all(|run| run.workload == a[0].workload)
        {
            return Ok(Self::of_comparison(&comparing::compare([(&paths[0], a), (&paths[1], b)], None)?));
        }
        Ok(Self { html: overview(paths.iter().map(PathBuf::as_path).zip(&loaded))?, usual_path: OVERVIEW.into() })
    }

    /// The report of a comparison.
    pub fn of_comparison(comparison: &Comparison) -> Self {
        Self { html: html::comparison(comparison), usual_path: COMPARISON.into() }
    }

    /// The report of a recorded job beside a run of its model.
    pub fn of_job_comparison(comparison: &JobComparison) -> Self {
        Self { html: html::job_comparison(comparison), usual_path: COMPARISON.into() }
    }

    /// Saves the page. It replaces an earlier report of wlrun's, but no other file.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        if path.symlink_metadata().is_ok() && !is_wlrun_page(path) {
            let message = format!("{} exists, and is no page of wlrun's", path.display());
            return Err(Diagnostic::new(Code::ForeignFolder, message).help("choose another file with `--out`").into());
        }
        write_whole(path, |file| file.write_all(self.html.as_bytes()))?;
        Ok(())
    }
}

fn page(path: &Path, notes: &mut Vec<Finding>) -> Result<String, Diagnostic> {
    if is_recording(path) {
        let recording = record::open(path)?;
        let model = infer::model(&recording, &RecordedData::default());
        return Ok(html::job(&path.display().to_string(), &profile::profile(&recording, model.as_ref())));
    }
    if (path.is_dir() || path.ends_with(MANIFEST))
        && let Some(sweep) = sweep::load(folder_of(path))?
    {
        return Ok(html::sweep(&sweep));
    }
    let search = folder_of(path).join(MAX);
    let minimum = folder_of(path).join(MIN);
    let is_of_folder = path.is_dir() || path.ends_with(RESULT);
    let loaded = load(path, notes)?;
    match &loaded[..] {
        [run] if is_of_folder && search.is_file() => Ok(html::search(&load_search(&search)?, run)),
        [run] if is_of_folder && minimum.is_file() => Ok(html::minimum(&load_search(&minimum)?, run)),
        [run] => Ok(html::run(run)),
        runs if runs.iter().any(|run| run.workload != runs[0].workload) => overview([(path, &loaded)].into_iter()),
        runs => {
            comparing::check_alike(path, runs)?;
            let lint = (!runs[0].simulated).then(|| Compiler::new().audit(folder_of(path))).transpose();
            // The rules' source may be gone, and the figures are worth a page without their verdict.
            let lint = lint.map_err(|error| notes.extend_from_slice(error.findings())).ok().flatten();
            Ok(html::series(runs, lint.as_ref()))
        }
    }
}

/// The page of the runs that were loaded from each path.
fn overview<'a>(loaded: impl Iterator<Item = (&'a Path, &'a Vec<RunResult>)>) -> Result<String, Diagnostic> {
    let mut found: Vec<(&RunResult, Option<Search>)> = Vec::new();
    for (path, runs) in loaded {
        for run in runs {
            let folder = if runs.len() == 1 { folder_of(path).into() } else { path.join(&run.name) };
            let search = Some(folder.join(MAX)).filter(|file| file.is_file()).map(|file| load_search::<Search>(&file));
            let is_of_run = |search: &Search| {
                search.result.as_ref().is_some_and(|confirmed| confirmed.started_at == run.started_at)
            };
            found.push((run, search.transpose()?.filter(is_of_run)));
        }
    }
    Ok(html::overview(&Vec::from_iter(found.iter().map(|(run, search)| html::Entry { run, search: search.as_ref() }))))
}

/// Loads the runs at `path`. If a folder has a current result, the earlier results that it has kept are ignored.
fn load(path: &Path, notes: &mut Vec<Finding>) -> Result<Vec<RunResult>, Diagnostic> {
    let preferred = if path.ends_with(SERIES) { folder_of(path).into() } else { path.join(RESULT) };
    let (runs, left_out) = comparing::load_runs(if preferred.exists() { &preferred } else { path })?;
    notes.extend(left_out.into_iter().map(Finding::new));
    Ok(runs)
}

fn load_search<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T, Diagnostic> {
    let bytes = read_bounded(path).map_err(|error| Diagnostic::unreadable(path, &error))?;
    serde_json::from_slice(&bytes).map_err(|error| damaged(path, &error))
}

fn folder_of(path: &Path) -> &Path {
    if path.is_dir() { path } else { path.parent().filter(|parent| *parent != "").unwrap_or(".".as_ref()) }
}
