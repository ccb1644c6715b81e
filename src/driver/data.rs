//! Getting a workload's datasets onto storage, and off it again.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use serde::Serialize;

use crate::catalog::{self, Folder, Generation, Lock, Tally};
use crate::diagnostic::{Code, Diagnostic};
use crate::human;
use crate::result::Progress;
use crate::spec::{Dataset, Phase, Verb, Workload};
use crate::supervise::Cancel;

/// `exec` generates this much unasked.
const MOST_IMPLICIT_BYTES: u128 = 10 << 30;

/// What a long task needs from its caller.
pub struct Session<'a> {
    pub data: &'a Path,
    pub cancel: &'a Cancel,
    pub progress: &'a mut dyn FnMut(&Progress),
}

/// What `gen` or `clean` did to one dataset.
#[derive(Debug, Serialize)]
pub struct Outcome {
    pub name: String,
    pub path: String,
    /// The phase that writes the dataset, for which `gen` leaves it.
    pub written_by: Option<String>,
    /// The files that were written or removed.
    pub files: u64,
    pub bytes: Option<u64>,
    pub seconds: f64,
    /// Whether the folder exists afterwards.
    pub exists: bool,
}

impl Session<'_> {
    /// Runs `work` in the background, and shows how far it has come.
    fn tallied(
        &mut self,
        activity: &str,
        dataset: &Dataset,
        work: impl FnOnce(&Tally, &Cancel) -> Result<(), Diagnostic> + Send + 'static,
    ) -> Result<Outcome, Diagnostic> {
        let (tally, started) = (Arc::new(Tally::default()), Instant::now());
        let (own_tally, cancel) = (tally.clone(), self.cancel.clone());
        let show = || {
            let (done, total) = (tally.done.load(Relaxed), tally.total.load(Relaxed));
            let fraction = (total > 0).then(|| (done as f64 / total as f64).min(1.0));
            let detail = human::counted(tally.files.load(Relaxed), "file");
            (self.progress)(&Progress {
                activity: format!("{activity} {}", dataset.name),
                fraction,
                bytes: tally.bytes.load(Relaxed),
                detail,
            });
        };
        self.cancel.supervise(move || work(&own_tally, &cancel), show)?;
        let bytes = Some(tally.bytes.load(Relaxed));
        Ok(Outcome {
            files: tally.files.load(Relaxed),
            bytes,
            seconds: started.elapsed().as_secs_f64(),
            ..self.untouched(dataset)
        })
    }

    fn untouched(&self, dataset: &Dataset) -> Outcome {
        let path = Folder::path_of(dataset, self.data);
        let (name, exists) = (dataset.name.clone(), path.exists());
        Outcome {
            name,
            path: path.display().to_string(),
            written_by: None,
            files: 0,
            bytes: Some(0),
            seconds: 0.0,
            exists,
        }
    }

    /// What is missing of each dataset. Fails if the storage lacks the room for them all.
    fn survey(&self, datasets: &[&Dataset], recheck: bool) -> Result<Vec<Generation>, Diagnostic> {
        let (datasets, data): (Vec<Dataset>, _) = (datasets.iter().copied().cloned().collect(), self.data.to_owned());
        let survey = move || datasets.iter().map(|dataset| Generation::survey(dataset, &data, recheck)).collect();
        self.cancel.supervise(survey, || {})
    }

    fn fill(&mut self, dataset: &Dataset, generation: Generation) -> Result<(Arc<Folder>, Outcome), Diagnostic> {
        let folder = Folder::open(dataset, self.data, Lock::Exclusive)?;
        let held = folder.clone();
        let outcome = self.tallied("generating", dataset, move |tally, cancel| generation.run(&held, tally, cancel))?;
        Ok((folder, outcome))
    }

    /// `wlrun gen`: also repairs files that are missing or short. `outcomes` gains one per dataset.
    pub fn generate(&mut self, workload: &Workload, outcomes: &mut Vec<Outcome>) -> Result<(), Diagnostic> {
        let mut wanted = Vec::new();
        for (index, dataset) in workload.datasets.iter().enumerate() {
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
            let (own, data) = (dataset.clone(), self.data.to_owned());
            let outcome =
                self.tallied("cleaning", dataset, move |tally, cancel| catalog::clean(&own, &data, tally, cancel))?;
            outcomes.push(Outcome { bytes: None, ..outcome });
        }
        Ok(())
    }

    /// Locks the folder of each dataset that `phases` use, generating what they need and lack.
    pub fn prepare(&mut self, workload: &Workload, phases: &[&Phase]) -> Result<Vec<Option<Arc<Folder>>>, Diagnostic> {
        let uses = |dataset: usize| phases.iter().filter(move |phase| phase.dataset == dataset);
        let mut lacking = Vec::new();
        for (index, dataset) in workload.datasets.iter().enumerate() {
            let Some(first) = uses(index).next() else { continue };
            if !Folder::is_complete(dataset, self.data)? && first.verb == Verb::Read {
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
            let is_written = uses(index).any(|phase| phase.verb == Verb::Write);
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

fn not_written(dataset: &Dataset, writer: &Phase, data: &Path) -> Diagnostic {
    let path = Folder::path_of(dataset, data);
    Diagnostic::new(
        Code::MissingData,
        format!("dataset `{}` at {} has not been written in full", dataset.name, path.display()),
    )
    .on(&path)
    .help(format!("run phase `{}` in the same `exec`, or to its end in an earlier one", writer.name))
}
