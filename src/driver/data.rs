//! Getting a workload's datasets onto storage, and off it again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use serde::Serialize;

use crate::catalog::{self, Folder, Generation, Lock, Tally};
use crate::diagnostic::Diagnostic;
use crate::expr::{Split, Stage};
use crate::format::Files;
use crate::result::Progress;
use crate::spec::{Dataset, Decode, Existing, Format, Generated, Phase, Workload, local_folder};
use crate::supervise::Cancel;
use crate::{human, plan};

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
        (name, folder): (&str, PathBuf),
        work: impl FnOnce(&Tally, &Cancel) -> Result<(), Diagnostic> + Send + 'static,
    ) -> Result<Outcome, Diagnostic> {
        let started = Instant::now();
        let ((), tally) = self.tallied(&format!("{activity} {name}"), work)?;
        let (files, bytes) = (tally.files.load(Relaxed), Some(tally.bytes.load(Relaxed)));
        Ok(Outcome { files, bytes, seconds: started.elapsed().as_secs_f64(), ..untouched(name, &folder) })
    }

    /// The files of each dataset of each part, scanning those that exist.
    pub fn files(&mut self, workload: &Workload) -> Result<Vec<Option<Files>>, Diagnostic> {
        let mut files = plan::generated_files(workload);
        for ((part, index, dataset), files) in all_datasets(workload).zip(&mut files) {
            let Dataset::Existing(existing) = dataset else { continue };
            local_folder(&dataset.folder(self.data))?;
            let phases: Vec<Phase> = part.phases.iter().filter(|phase| phase.uses(index)).cloned().collect();
            let look_inside = phases.iter().any(|phase| looks_inside(phase, existing));
            let (existing, root) = (existing.clone(), dataset.folder(self.data));
            let scan = move |tally: &Tally, cancel: &Cancel| {
                catalog::scan(&existing, &root, look_inside, &phases, tally, cancel)
            };
            *files = Some(self.tallied(&format!("scanning {}", dataset.name()), scan)?.0);
        }
        Ok(files)
    }

    fn left_alone(&self, dataset: &Dataset) -> Outcome {
        let (name, path) = (dataset.name().into(), dataset.folder(self.data));
        Outcome { name, exists: path.exists(), path: path.display().to_string(), existing: true, ..Outcome::default() }
    }

    fn untouched(&self, dataset: &Generated) -> Outcome {
        untouched(&dataset.name, &dataset.folder(self.data))
    }

    /// What is missing of each dataset. Fails if the storage lacks the room for them all.
    pub(super) fn survey(&self, datasets: &[&Generated], recheck: bool) -> Result<Vec<Generation>, Diagnostic> {
        let (datasets, data): (Vec<Generated>, _) = (datasets.iter().copied().cloned().collect(), self.data.to_owned());
        let survey = move || datasets.iter().map(|dataset| Generation::survey(dataset, &data, recheck)).collect();
        self.cancel.supervise(survey, || {})
    }

    pub(super) fn fill(
        &mut self,
        dataset: &Generated,
        generation: Generation,
    ) -> Result<(Arc<Folder>, Outcome), Diagnostic> {
        let folder = Folder::open(dataset, self.data, Lock::Exclusive)?;
        let held = folder.clone();
        let outcome = self.change("generating", (&dataset.name, dataset.folder(self.data)), move |tally, cancel| {
            generation.run(&held, tally, cancel)
        })?;
        Ok((folder, outcome))
    }

    /// `wlrun gen`: also repairs files that are missing or short. `outcomes` gains one per dataset.
    pub fn generate(&mut self, workload: &Workload, outcomes: &mut Vec<Outcome>) -> Result<(), Diagnostic> {
        let mut wanted = Vec::new();
        for (part, index, dataset) in distinct_datasets(workload, self.data) {
            let Some(dataset) = dataset.generated() else {
                outcomes.push(self.left_alone(dataset));
                continue;
            };
            match part.first_writer(index) {
                Some(phase) => {
                    outcomes.push(Outcome { written_by: Some(phase.name.clone()), ..self.untouched(dataset) })
                }
                None => wanted.push(dataset),
            }
        }
        let generations = self.survey(&wanted, true)?;
        catalog::check_space(generations.iter().map(Generation::need))?;
        for (dataset, generation) in wanted.into_iter().zip(generations) {
            let is_whole = generation.files == 0 && Folder::is_complete(dataset, self.data)?;
            outcomes.push(if is_whole { self.untouched(dataset) } else { self.fill(dataset, generation)?.1 });
        }
        Ok(())
    }

    /// `wlrun clean`. `outcomes` gains one per dataset, cache and model.
    pub fn clean(&mut self, workload: &Workload, outcomes: &mut Vec<Outcome>) -> Result<(), Diagnostic> {
        for (_, _, dataset) in distinct_datasets(workload, self.data) {
            let Some(dataset) = dataset.generated() else {
                outcomes.push(self.left_alone(dataset));
                continue;
            };
            let (own, data) = (dataset.clone(), self.data.to_owned());
            let outcome =
                self.change("cleaning", (&dataset.name, dataset.folder(self.data)), move |tally, cancel| {
                    catalog::clean(&own, &data, tally, cancel)
                })?;
            outcomes.push(Outcome { bytes: None, ..outcome });
        }
        let tiers =
            workload.parts().iter().flat_map(|part| &part.placements).filter_map(|placement| placement.tier.as_ref());
        for folder in tiers.map(|tier| tier.folder(self.data)).collect::<BTreeSet<_>>() {
            let own = folder.clone();
            let outcome =
                self.change("cleaning", ("cache", folder), move |tally, _| catalog::clean_tier(&own, tally))?;
            outcomes.push(Outcome { bytes: None, ..outcome });
        }
        for model in workload.parts().iter().flat_map(|part| &part.models) {
            let (own, data) = (model.clone(), self.data.to_owned());
            let clean = move |tally: &Tally, cancel: &Cancel| catalog::clean_checkpoints(&own, &data, tally, cancel);
            outcomes.push(Outcome {
                bytes: None,
                ..self.change("cleaning", (&model.name, model.folder(self.data)), clean)?
            });
        }
        Ok(())
    }
}

/// Each with its part, and its place there.
fn all_datasets(workload: &Workload) -> impl Iterator<Item = (&Workload, usize, &Dataset)> {
    workload
        .parts()
        .iter()
        .flat_map(|part| part.datasets.iter().enumerate().map(move |(index, dataset)| (part, index, dataset)))
}

/// One that jobs share comes only once.
fn distinct_datasets<'a>(
    workload: &'a Workload,
    data: &'a Path,
) -> impl Iterator<Item = (&'a Workload, usize, &'a Dataset)> {
    let mut seen = BTreeSet::new();
    all_datasets(workload).filter(move |(_, _, dataset)| {
        seen.insert((dataset.folder(data), dataset.generated().is_none().then(|| dataset.name())))
    })
}

fn untouched(name: &str, folder: &Path) -> Outcome {
    let (name, path) = (name.into(), folder.display().to_string());
    Outcome { name, path, bytes: Some(0), exists: folder.exists(), ..Outcome::default() }
}

/// Whether a phase needs more of each file than its length.
fn looks_inside(phase: &Phase, dataset: &Existing) -> bool {
    phase.decode != Decode::None
        || phase.has_stage(|stage| match stage {
            Stage::Split(Split::Blocks(_)) => dataset.format == Some(Format::Csv),
            Stage::Split(_)
                if dataset.is_from_dlio && matches!(dataset.format, Some(Format::Npy | Format::Npz | Format::Csv)) =>
            {
                false
            }
            Stage::Split(_) => dataset.samples_per_file != Some(1),
            stage => matches!(stage, Stage::Slice { .. } | Stage::Select(_)),
        })
}
