//! Runs each point of a sweep that is not done yet, and saves the table of all points.

use std::time::{Duration, Instant};

use super::field_paths::is_only_simulated;
use super::options::RunOptions;
use super::saving::files::write_json;
use super::saving::folder::{REPORT, RESULT, ResultFolder};
use super::saving::sweep::{MANIFEST, claim, usual_folder};
use super::series::{Event, Listener, Saved};
use crate::analysis::compare;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human::counted;
use crate::compiler::{Error, Workload};
use crate::lang::spec;
use crate::report;
use crate::result::{PointStatus, Row, RunResult, Status, Sweep};

/// The manifest lists all points, so a sweep of quick points does not rewrite it after each.
const MANIFEST_INTERVAL: Duration = Duration::from_secs(10);

/// What a sweep varies.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SweepOptions {
    /// The values to try for each path, as in `train.workers=1,2,4`.
    pub axes: Vec<String>,
    /// Whether the user chose the location of the data, which some point must then use.
    pub is_data_given: bool,
}

impl Workload {
    /// Runs every combination of the values, and saves the sweep. The same call later runs only the points that are
    /// not complete, since without [`RunOptions::out`] a sweep finds its directory by its fingerprint.
    pub fn sweep(
        &self,
        sweep_options: &SweepOptions,
        options: &RunOptions,
        listener: Listener,
    ) -> Result<Saved<Sweep>, Error> {
        let mut sweep = self.checked_sweep(sweep_options, options)?;
        let folder = ResultFolder::reserve(Some(&options.out.clone().unwrap_or_else(|| usual_folder(&sweep))), "")?;
        let _lock = claim(&folder.path, &sweep)?;
        folder.write(MANIFEST, |out| write_json(out, &sweep))?;

        // A point's result is what says that it is done, so a kill at any moment loses at most that point.
        let count = sweep.points.len();
        let folder_of = |point: usize| folder.path.join(format!("point{}", point + 1));
        for point in 0..count {
            let earlier = compare::load_runs(&folder_of(point).join(RESULT)).into_iter().flat_map(|(runs, _)| runs);
            earlier.filter(RunResult::is_complete).for_each(|run| enter(&mut sweep, point, &run));
        }
        let left: Vec<usize> =
            (0..count).filter(|point| sweep.points[*point].status != PointStatus::Complete).collect();
        if left.len() < count {
            let note = format!("{} of {} are done already", count - left.len(), counted(count as u64, "point"));
            listener(Event::Note(note))?;
        }
        let mut saved_at = Instant::now();
        for (points_run, point) in (1u64..).zip(left) {
            listener(Event::Note(format!("point {} of {count}: {}", point + 1, sweep.sets(point).join(", "))))?;
            let point_folder = ResultFolder::reserve(Some(&folder_of(point)), "")?;
            let earlier_errors = sweep.errors.len();
            match self.with(&sweep.sets(point))?.run_into(options, &point_folder, listener) {
                Ok(Saved { value: result, .. }) => {
                    enter(&mut sweep, point, &result);
                    sweep.errors.extend(result.errors);
                }
                Err(error) => {
                    sweep.points[point].status = PointStatus::Failed;
                    sweep.points[point].error = error.findings().first().map(|finding| finding.message.clone());
                    sweep.rows.push(Row { point, ..Row::default() });
                    sweep.errors.extend_from_slice(error.findings());
                }
            }
            listener(Event::PointEnded(&sweep.errors[earlier_errors..]))?;
            if points_run.is_power_of_two() || saved_at.elapsed() >= MANIFEST_INTERVAL {
                folder.write(MANIFEST, |out| write_json(out, &sweep))?;
                saved_at = Instant::now();
            }
            // A fault on one host has ended the others.
            if options.cancel.is_set() || options.comm.fault().is_some() {
                break;
            }
        }
        finish(&mut sweep, &folder)?;
        Ok(Saved { value: sweep, paths: vec![folder.path.display().to_string()] })
    }

    fn checked_sweep(&self, sweep_options: &SweepOptions, options: &RunOptions) -> Result<Sweep, Error> {
        let data = spec::location(&options.data)?;
        let sweep = Sweep::plan(self, &sweep_options.axes, options, &data)?;
        // A varied `url` takes the place of `--data` just as one in the source does.
        let check_uses_data = |point| self.with(&sweep.sets(point))?.check_uses(&data, &options.phases);
        if sweep_options.is_data_given
            && (1..sweep.points.len()).map(check_uses_data).all(|used: Result<(), Error>| used.is_err())
        {
            check_uses_data(0)?;
        }
        let mut set_paths = self.options.sets.iter().filter_map(|set| Some(set.split_once('=')?.0.replace(' ', "")));
        if let Some(path) = set_paths.find(|path| sweep.varied.contains(path)) {
            let error = Diagnostic::new(Code::Repeated, format!("`{path}` is both set and varied"));
            return Err(error.help("remove its `--set`").into());
        }
        let first_point = self.with(&sweep.sets(0))?;
        let is_ignored = |path: &&String| options.simulation.is_none() && is_only_simulated(&first_point, path);
        if let Some(path) = sweep.varied.iter().find(is_ignored) {
            let message = format!("`{path}` has no effect on a real run, so its points would differ only by chance");
            return Err(Diagnostic::new(Code::Usage, message).help("add `--simulate`").into());
        }
        Ok(sweep)
    }
}

fn enter(sweep: &mut Sweep, index: usize, run: &RunResult) {
    let point = &mut sweep.points[index];
    point.status = run.status.into();
    point.result = Some(format!("point{}/{RESULT}", index + 1));
    point.error = run.errors.first().map(|error| error.message.clone());
    sweep.rows.extend(Row::all_of(index, run));
}

fn finish(sweep: &mut Sweep, folder: &ResultFolder) -> Result<(), Diagnostic> {
    sweep.rows.sort_by_key(|row| row.point);
    let has = |status: PointStatus| sweep.points.iter().any(|point| point.status == status);
    sweep.status = if has(PointStatus::Pending) || has(PointStatus::Interrupted) {
        Status::Interrupted
    } else if has(PointStatus::Failed) {
        Status::Failed
    } else {
        Status::Complete
    };
    folder.write(MANIFEST, |out| write_json(out, sweep))?;
    folder.write_beside("sweep.csv", |out| report::sweep::write_csv(sweep, out))?;
    folder.write_beside("sweep.parquet", |out| report::sweep::write_parquet(sweep, out))?;
    folder.write(REPORT, |out| out.write_all(report::html::sweep(sweep).as_bytes())).map(drop)
}
