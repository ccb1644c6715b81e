//! Runs a workload once or several times, and saves the results.

use std::path::Path;

use super::exec::RunOptions;
use super::saving::folder::{RESULT, ResultFolder};
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise;
use crate::compiler::{Error, Workload};
use crate::report::html;
use crate::result::{Finding, Lint, Progress, RunResult, Series, Status};

/// What a long command tells its caller while it works.
pub enum Event<'a> {
    Progress(&'a Progress),
    /// A line about what the command does next.
    Note(String),
    /// A run of a series has ended, and was saved in these files.
    RunEnded(&'a RunResult, &'a [String]),
    /// A point of a sweep has ended with these errors, which may be none.
    PointEnded(&'a [Finding]),
}

/// A callback for events. If it returns an error, the command ends.
pub type Listener<'a> = &'a mut dyn FnMut(Event) -> Result<(), Diagnostic>;

impl Workload {
    /// Returns the result, and the saved files that people will want to open. `with_summary` adds a summary in DLIO's
    /// format.
    pub(crate) fn run_and_save(
        &self,
        options: &RunOptions,
        folder: &ResultFolder,
        with_summary: bool,
        listener: Listener,
    ) -> Result<(RunResult, Vec<String>), Error> {
        let mut result = self.measure(options, &mut |progress| _ = listener(Event::Progress(progress)))?;
        if !result.simulated {
            result.shares_file_system = folder.shares_file_system(&self.spec.folders(Path::new(&result.data)));
        }
        self.add_verdict(&mut result);
        // A result that cannot be saved is still returned, so that the run is not lost.
        let saved = supervise::clean_up("saving its result", || folder.save(&result, html::run, with_summary, None));
        let saved_to = saved.map_err(|error| result.errors.push(Finding::new(error)));
        Ok((result, saved_to.unwrap_or_default()))
    }

    /// Runs the workload `runs` times, or until a run does not complete. Gives the series, and the verdict on it.
    pub(crate) fn run_series(
        &self,
        options: &RunOptions,
        folder: &ResultFolder,
        runs: u64,
        with_summary: bool,
        listener: Listener,
    ) -> Result<(Series, Lint), Error> {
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
            let ran = ran.and_then(|run_folder| self.run_and_save(options, &run_folder, with_summary, listener));
            if ran.is_err() && number == 1 {
                folder.withdraw_series();
            }
            let (result, saved_to) = ran?;
            listener(Event::RunEnded(&result, &saved_to))?;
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
