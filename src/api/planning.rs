//! Plans a workload on the storage that it will use.

use std::path::{Path, PathBuf};

use super::options::{DEFAULT_DATA, RunOptions};
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::Cancel;
use crate::compiler::{Error, Workload};
use crate::dataset;
use crate::format::Files;
use crate::lang::spec::{self, BoundWorkload, Dataset, Readers, Scheme, Target};
use crate::plan::{self, ChosenPhases, Plan};
use crate::report;
use crate::result::{Finding, Progress};
use crate::run::locations;

/// A plan, with all that is needed to describe it and to list its requests.
#[derive(Debug)]
pub struct DetailedPlan {
    /// The figures.
    pub plan: Plan,
    pub(super) spec: BoundWorkload,
    pub(super) files: Vec<Option<Files>>,
    pub(super) data: PathBuf,
}

impl DetailedPlan {
    /// A warning for each phase that would read what no phase has written, and for stored samples unlike DLIO's.
    pub fn warnings(&self) -> Vec<Finding> {
        let mut warnings = dataset::sizes_unlike_dlios(&self.spec);
        warnings.extend(self.spec.parts().iter().flat_map(plan::unwritten_reads));
        warnings.into_iter().map(Finding::new).collect()
    }

    /// The text that `wlrun plan` prints.
    pub fn to_text(&self, colour: bool) -> String {
        report::plan(&self.spec, &self.plan, &self.files, colour)
    }
}

impl Workload {
    /// Works out what will run, and fails if, for example, a phase has no steps. It touches storage only to scan
    /// `existing` datasets and datasets that DLIO generated. These are in `wl-data`, unless they name their own
    /// storage.
    pub fn plan(&self) -> Result<Plan, Error> {
        self.plan_in(DEFAULT_DATA)
    }

    /// As [`plan`](Self::plan), with `data` in place of `wl-data`.
    pub fn plan_in(&self, data: impl AsRef<Path>) -> Result<Plan, Error> {
        Ok(self.plan_in_detail(data, |_| {})?.plan)
    }

    /// As [`plan_in`](Self::plan_in), with more detail. `progress` is called while existing data is scanned.
    pub fn plan_in_detail(
        &self,
        data: impl AsRef<Path>,
        mut progress: impl FnMut(&Progress),
    ) -> Result<DetailedPlan, Error> {
        let data = spec::location(data.as_ref())?;
        let mut spec = self.as_found(&data, None)?;
        find_checkpoints(&mut spec, &data, &[], false);
        self.check_is_faithful(&spec)?;
        let files = RunOptions::new(&data).session(&data, &mut progress).files(&spec, dataset::Purpose::Planning)?;
        let mut plan = Plan::new(&spec, &files).map_err(Error::all)?;
        self.add_required_sizes(&mut plan);
        Ok(DetailedPlan { plan, spec, files, data })
    }

    /// The same workload with its data in `data`, so that rules and advice see the settings that apply there. This
    /// fails if a setting does not suit that storage, as `io = mmap` does not suit S3.
    pub fn bound_to(self, data: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self { spec: self.spec.bind(&spec::location(data.as_ref())?)?, ..self })
    }

    /// Fails if nothing would go to `data`, because the workload names other storage for everything. If `phases` is
    /// not empty, only those phases count.
    pub fn check_uses(&self, data: &Path, phases: &[String]) -> Result<(), Error> {
        let chosen = if phases.is_empty() { None } else { Some(ChosenPhases::new(&self.spec, phases)?) };
        Ok(locations::check_data_is_used(&self.spec, chosen.as_ref(), &spec::location(data)?)?)
    }

    /// Returns the workload, with each dataset in DLIO's layout updated to match what is stored. Without `cancel`, as
    /// in a plan, no object store is asked.
    pub(crate) fn as_found(&self, data: &Path, cancel: Option<&Cancel>) -> Result<BoundWorkload, Error> {
        let mut spec = self.spec.clone().bind(data)?;
        let _scope = cancel.map(Cancel::enter_scope);
        find_datasets(&mut spec, data, cancel.is_some())?;
        super::read_around::find_read_ahead(&mut spec, data, None);
        Ok(spec)
    }
}

fn find_datasets(spec: &mut BoundWorkload, data: &Path, asks_stores: bool) -> Result<(), Diagnostic> {
    for index in 0..spec.datasets.len() {
        let dataset = &spec.datasets[index];
        let generated =
            dataset.generated().filter(|generated| asks_stores || Scheme::of(&generated.folder(data)).is_none());
        let found = generated.map(|generated| dataset::as_found(generated, data)).transpose()?;
        let is_changed =
            spec.users(Target::Dataset(index)).any(|phase| phase.dataset() == Some(index) && phase.verb.changes_data());
        // A dataset that a phase changes stays as declared. The write or delete then finds a foreign folder, and is
        // refused.
        if let Some(found) = found.flatten().filter(|found| !is_changed || matches!(found, Dataset::Generated(_))) {
            spec.datasets[index] = found;
        }
    }
    spec.jobs.iter_mut().try_for_each(|job| find_datasets(job, data, asks_stores))
}

/// Gives each model that `phases` only load the description of its stored checkpoints, if other ranks have saved
/// them. An empty `phases` means all phases.
pub(super) fn find_checkpoints(spec: &mut BoundWorkload, data: &Path, phases: &[String], asks_stores: bool) {
    for index in 0..spec.models.len() {
        let model = &spec.models[index];
        let mut users = spec.users(Target::Model(index)).filter(|phase| plan::is_chosen(phase, phases)).peekable();
        let is_only_loaded = users.peek().is_some() && users.all(|phase| phase.readers == Some(Readers::All));
        drop(users);
        if is_only_loaded
            && (asks_stores || Scheme::of(&model.folder(data)).is_none())
            && let Some(stored) = dataset::Ledger::stored_spec(model, data)
            && stored.has_same_model(&model.checkpoint)
            // A subset lacks what other ranks would need.
            && stored.ranks == stored.all_ranks()
        {
            spec.models[index].checkpoint = stored;
        }
    }
    spec.jobs.iter_mut().for_each(|job| find_checkpoints(job, data, phases, asks_stores));
}
