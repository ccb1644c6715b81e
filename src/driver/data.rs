//! Getting a workload's datasets onto storage, and off it again.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use serde::Serialize;

use crate::catalog::{self, Folder, Generation, Lock, Tally};
use crate::diagnostic::{Code, Diagnostic};
use crate::expr::{Split, Stage};
use crate::format::Files;
use crate::result::Progress;
use crate::spec::{Dataset, Decode, Existing, Format, Generated, Phase, Verb, Workload};
use crate::supervise::Cancel;
use crate::{human, plan};

/// `exec` generates this much unasked.
const MOST_IMPLICIT_BYTES: u128 = 10 << 30;

/// What a long task needs from its caller.
pub struct Session<'a> {
    pub data: &'a Path,
    pub cancel: &'a Cancel,
    pub progress: &'a mut dyn FnMut(&Progress),
}

/// What `gen` or `clean` did to one dataset.
#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    pub name: String,
    pub path: String,
    /// The phase that writes the dataset, for which `gen` leaves it.
    pub written_by: Option<String>,
    /// Whether the files are the user's own, which neither command touches.
    pub existing: bool,
    /// The files that were written or removed.
    pub files: u64,
    pub bytes: Option<u64>,
    pub seconds: f64,
    /// Whether the folder exists afterwards.
    pub exists: bool,
}

impl Session<'_> {
    /// Runs `work` in the background, and shows how far it has come.
    pub(super) fn tallied<T: Send + 'static>(
        &mut self,
        activity: &str,
        work: impl FnOnce(&Tally, &Cancel) -> Result<T, Diagnostic> + Send + 'static,
    ) -> Result<(T, Arc<Tally>), Diagnostic> {
        let tally = Arc::new(Tally::default());
        let (own_tally, cancel) = (tally.clone(), self.cancel.clone());
        let show = || {
            let (done, total) = (tally.done.load(Relaxed), tally.total.load(Relaxed));
            let fraction = (total > 0).then(|| (done as f64 / total as f64).min(1.0));
            let detail = human::counted(tally.files.load(Relaxed), "file");
            (self.progress)(&Progress {
                activity: activity.into(),
                fraction,
                bytes: tally.bytes.load(Relaxed),
                detail,
            });
        };
        Ok((self.cancel.supervise(move || work(&own_tally, &cancel), show)?, tally))
    }

    fn change(
        &mut self,
        activity: &str,
        dataset: &Generated,
        work: impl FnOnce(&Tally, &Cancel) -> Result<(), Diagnostic> + Send + 'static,
    ) -> Result<Outcome, Diagnostic> {
        let started = Instant::now();
        let ((), tally) = self.tallied(&format!("{activity} {}", dataset.name), work)?;
        let (files, bytes) = (tally.files.load(Relaxed), Some(tally.bytes.load(Relaxed)));
        Ok(Outcome { files, bytes, seconds: started.elapsed().as_secs_f64(), ..self.untouched(dataset) })
    }

    /// The files of each dataset, scanning those that exist.
    pub fn files(&mut self, workload: &Workload) -> Result<Vec<Option<Files>>, Diagnostic> {
        let mut files = plan::generated_files(workload);
        for (index, dataset) in workload.datasets.iter().enumerate() {
            let Dataset::Existing(existing) = dataset else { continue };
            let mut phases = workload.phases.iter().filter(|phase| phase.dataset == index);
            let look_inside = phases.any(|phase| looks_inside(phase, existing));
            let (existing, root) = (existing.clone(), dataset.folder(self.data));
            let scan =
                move |tally: &Tally, cancel: &Cancel| catalog::scan(&existing, &root, look_inside, tally, cancel);
            files[index] = Some(self.tallied(&format!("scanning {}", dataset.name()), scan)?.0);
        }
        Ok(files)
    }

    fn left_alone(&self, dataset: &Dataset) -> Outcome {
        let (name, path) = (dataset.name().into(), dataset.folder(self.data));
        Outcome { name, exists: path.exists(), path: path.display().to_string(), existing: true, ..Outcome::default() }
    }

    fn untouched(&self, dataset: &Generated) -> Outcome {
        let path = dataset.folder(self.data);
        let (name, exists) = (dataset.name.clone(), path.exists());
        Outcome { name, path: path.display().to_string(), bytes: Some(0), exists, ..Outcome::default() }
    }

    /// What is missing of each dataset. Fails if the storage lacks the room for them all.
    fn survey(&self, datasets: &[&Generated], recheck: bool) -> Result<Vec<Generation>, Diagnostic> {
        let (datasets, data): (Vec<Generated>, _) = (datasets.iter().copied().cloned().collect(), self.data.to_owned());
        let survey = move || datasets.iter().map(|dataset| Generation::survey(dataset, &data, recheck)).collect();
        self.cancel.supervise(survey, || {})
    }

    fn fill(&mut self, dataset: &Generated, generation: Generation) -> Result<(Arc<Folder>, Outcome), Diagnostic> {
        let folder = Folder::open(dataset, self.data, Lock::Exclusive)?;
        let held = folder.clone();
        let outcome = self.change("generating", dataset, move |tally, cancel| generation.run(&held, tally, cancel))?;
        Ok((folder, outcome))
    }

    /// `wlrun gen`: also repairs files that are missing or short. `outcomes` gains one per dataset.
    pub fn generate(&mut self, workload: &Workload, outcomes: &mut Vec<Outcome>) -> Result<(), Diagnostic> {
        let mut wanted = Vec::new();
        for (index, dataset) in workload.datasets.iter().enumerate() {
            let Some(dataset) = dataset.generated() else {
                outcomes.push(self.left_alone(dataset));
                continue;
            };
            match workload.first_writer(index) {
                Some(phase) => {
                    outcomes.push(Outcome { written_by: Some(phase.name.clone()), ..self.untouched(dataset) })
                }
                None => wanted.push(dataset),
            }
        }
        let generations = self.survey(&wanted, true)?;
        catalog::check_space(&generations)?;
        for (dataset, generation) in wanted.into_iter().zip(generations) {
            let is_whole = generation.files == 0 && Folder::is_complete(dataset, self.data)?;
            outcomes.push(if is_whole { self.untouched(dataset) } else { self.fill(dataset, generation)?.1 });
        }
        Ok(())
    }

    /// `wlrun clean`. `outcomes` gains one per dataset.
    pub fn clean(&mut self, workload: &Workload, outcomes: &mut Vec<Outcome>) -> Result<(), Diagnostic> {
        for dataset in &workload.datasets {
            let Some(dataset) = dataset.generated() else {
                outcomes.push(self.left_alone(dataset));
                continue;
            };
            let (own, data) = (dataset.clone(), self.data.to_owned());
            let outcome =
                self.change("cleaning", dataset, move |tally, cancel| catalog::clean(&own, &data, tally, cancel))?;
            outcomes.push(Outcome { bytes: None, ..outcome });
        }
        Ok(())
    }

    /// Locks the folder of each generated dataset that `phases` use, generating what they need and lack.
    pub fn prepare(&mut self, workload: &Workload, phases: &[&Phase]) -> Result<Vec<Option<Arc<Folder>>>, Diagnostic> {
        let uses = |dataset: usize| phases.iter().filter(move |phase| phase.dataset == dataset);
        let mut lacking = Vec::new();
        for (index, dataset) in workload.datasets.iter().enumerate() {
            let (Some(first), Some(dataset)) = (uses(index).next(), dataset.generated()) else { continue };
            if !Folder::is_complete(dataset, self.data)? && first.verb != Verb::Write {
                match workload.first_writer(index) {
                    Some(writer) => return Err(not_written(dataset, writer, self.data)),
                    None => lacking.push(dataset),
                }
            }
        }
        let generations = self.survey(&lacking, false)?;
        let bytes: u128 = generations.iter().map(|generation| generation.bytes).sum();
        if bytes > MOST_IMPLICIT_BYTES {
            let message =
                format!("{} of data is missing, and `exec` generates at most 10 GiB", human::bytes(bytes as f64));
            return Err(Diagnostic::new(Code::MissingData, message)
                .help("run `wlrun gen` first, with the same source, `--set` and `--data`"));
        }
        catalog::check_space(&generations)?;

        let mut generations = lacking.into_iter().zip(generations).peekable();
        let mut open = |(index, dataset): (usize, &Dataset)| {
            let Some(dataset) = dataset.generated() else { return Ok(None) };
            let is_written = uses(index).any(|phase| phase.verb.changes_data());
            Ok(Some(match generations.next_if(|(lacking, _)| lacking.name == dataset.name) {
                _ if uses(index).next().is_none() => return Ok(None),
                Some((_, generation)) if is_written => self.fill(dataset, generation)?.0,
                Some((_, generation)) => {
                    self.fill(dataset, generation).and_then(|(folder, _)| folder.share().map(|()| folder))?
                }
                None => Folder::open(dataset, self.data, if is_written { Lock::Exclusive } else { Lock::Shared })?,
            }))
        };
        workload.datasets.iter().enumerate().map(&mut open).collect()
    }
}

/// Whether a phase needs more of each file than its length.
fn looks_inside(phase: &Phase, dataset: &Existing) -> bool {
    phase.decode != Decode::None
        || phase.has_stage(|stage| match stage {
            Stage::Split(Split::Blocks(_)) => dataset.format == Some(Format::Csv),
            Stage::Split(_) => dataset.samples_per_file != Some(1),
            stage => matches!(stage, Stage::Slice { .. }),
        })
}

fn not_written(dataset: &Generated, writer: &Phase, data: &Path) -> Diagnostic {
    let path = dataset.folder(data);
    Diagnostic::new(
        Code::MissingData,
        format!("dataset `{}` at {} has not been written in full", dataset.name, path.display()),
    )
    .on(&path)
    .help(format!("run phase `{}` in the same `exec`, or to its end in an earlier one", writer.name))
}
