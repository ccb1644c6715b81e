//! Runs a workload once or several times, and saves the results.

use std::path::Path;

use super::options::RunOptions;
use super::saving::folder::{RESULT, ResultFolder};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::supervise;
use crate::compiler::{Error, Workload};
use crate::report::html;
use crate::result::{Finding, Lint, Progress, RunResult, Series, Status};

/// What a long command tells its caller while it works.
#[non_exhaustive]
pub enum Event<'a> {
    /// How far the current activity has come.
    Progress(&'a Progress),
    /// A line about what the command does next.
    Note(String),
    /// A run of a series has ended.
    RunEnded(&'a Saved<RunResult>),
    /// A point of a sweep has ended with these errors, which may be none.
    PointEnded(&'a [Finding]),
}

/// A callback for events. If it returns an error, the command ends.
pub type Listener<'a> = &'a mut dyn FnMut(Event) -> Result<(), Error>;

/// What a command has found, and where it has saved that.
#[derive(Debug)]
#[non_exhaustive]
pub struct Saved<T> {
    /// The same document that was saved as JSON.
    pub value: T,
    /// The files or directories that people will want to open. The list is empty if saving failed.
    pub paths: Vec<String>,
}

impl Workload {
    /// Like [`run`](Self::run), but also saves the result and its HTML report. A result that cannot be saved is
    /// still returned, with the cause among its errors.
    pub fn run_and_save(&self, options: &RunOptions, listener: Listener) -> Result<Saved<RunResult>, Error> {
        self.run_into(options, &self.reserve_folder(options)?, listener)
    }

    fn reserve_folder(&self, options: &RunOptions) -> Result<ResultFolder, Diagnostic> {
        if options.saves_dlio_summary && !self.spec.jobs.is_empty() {
            let error = Diagnostic::new(Code::Usage, "`--dlio-summary` has no place for several jobs");
            return Err(error.help("run one, with `--workload`"));
        }
        let suffix = if options.simulation.is_some() { "-simulated" } else { "" };
        ResultFolder::reserve(options.out.as_deref(), &format!("{}{suffix}", self.spec.name))
    }

    pub(super) fn run_into(
        &self,
        options: &RunOptions,
        folder: &ResultFolder,
        listener: Listener,
    ) -> Result<Saved<RunResult>, Error> {
        let mut result = self.measure(options, &mut |progress| _ = listener(Event::Progress(progress)))?;
        if !result.simulated {
            result.shares_file_system = folder.shares_file_system(&self.spec.folders(Path::new(&result.data)));
        }
        self.add_verdict(&mut result);
        let save = || folder.save(&result, html::run, options.saves_dlio_summary, None);
        let saved = supervise::clean_up("saving its result", save);
        let paths = saved.map_err(|error| result.errors.push(Finding::new(error))).unwrap_or_default();
        Ok(Saved { value: result, paths })
    }

    /// Runs and saves the workload `runs` times, or until a run does not complete. Gives the series, and the verdict
    /// on it.
    pub fn run_series(&self, options: &RunOptions, runs: u64, listener: Listener) -> Result<(Series, Lint), Error> {
        let folder = self.reserve_folder(options)?;
        let (_lock, set_aside) = folder.take_for_series()?;
        if let Some(path) = set_aside {
            let note = format!("an earlier series here never ended; its files are now in {}", path.display());
            listener(Event::Note(note))?;
        }
        folder.begin_series(&self.spec.name)?;
        let mut results: Vec<RunResult> = Vec::new();
        for number in 1..=runs {
            listener(Event::Note(format!("run {number} of {runs}")))?;
            let run_folder = ResultFolder::reserve(Some(&folder.path.join(format!("run{number}"))), "");
            let ran = run_folder.map_err(Error::one);
            let ran = ran.and_then(|run_folder| self.run_into(options, &run_folder, listener));
            if ran.is_err() && number == 1 {
                folder.withdraw_series();
            }
            let saved = ran?;
            listener(Event::RunEnded(&saved))?;
            let result = saved.value;
            let is_complete = result.is_complete();
            results.push(RunResult { name: format!("run{number}"), ..result });
            if !is_complete {
                break;
            }
        }
        let lint = self.lint_series(&results);
        let series = Series {
            status: results.last().map_or(Status::Failed, |last| last.status),
            verdict: lint.verdict.clone(),
            score: lint.score.clone(),
            findings: lint.findings.clone(),
            runs: lint.series.iter().flat_map(|series| &series.runs).map(|name| format!("{name}/{RESULT}")).collect(),
            warnings: lint.series.iter().flat_map(|series| series.warnings.clone()).collect(),
            ..Series::begun(&self.spec.name)
        };
        folder.save_series(&series, &html::series(&results, Some(&lint)))?;
        Ok((Series { results, ..series }, lint))
    }
}
