//! Plans a workload on the storage that it will use.

use std::path::Path;

use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::Cancel;
use crate::cluster::Comm;
use crate::compiler::{Error, Workload};
use crate::dataset;
use crate::lang::spec::{self, Dataset, Scheme, Target};
use crate::plan::Plan;
use crate::run::Session;

pub const DEFAULT_DATA: &str = "wl-data";

impl Workload {
    /// Works out what will run, and fails if, for example, a phase has no steps. It touches storage only to scan
    /// `existing` datasets and datasets that DLIO generated. These are in `wl-data`, unless they name their own
    /// storage.
    pub fn plan(&self) -> Result<Plan, Error> {
        self.plan_in(DEFAULT_DATA)
    }

    /// As [`plan`](Self::plan), with `data` in place of `wl-data`.
    pub fn plan_in(&self, data: impl AsRef<Path>) -> Result<Plan, Error> {
        let data = &spec::location(data.as_ref()).map_err(Error::one)?;
        let mut session = Session { data, comm: &Comm::default(), cancel: &Cancel::default(), progress: &mut |_| {} };
        let spec = self.as_found(data, None)?;
        Plan::new(&spec, &session.files(&spec).map_err(Error::one)?).map_err(Error::all)
    }

    /// Returns the workload, with each dataset in DLIO's layout updated to match what is stored. Without `cancel`, as
    /// in a plan, no object store is asked.
    pub(crate) fn as_found(&self, data: &Path, cancel: Option<&Cancel>) -> Result<spec::BoundWorkload, Error> {
        let mut spec = self.spec.clone().bind(data)?;
        let _scope = cancel.map(Cancel::enter_scope);
        find_datasets(&mut spec, data, cancel.is_some())?;
        Ok(spec)
    }
}

fn find_datasets(spec: &mut spec::BoundWorkload, data: &Path, asks_stores: bool) -> Result<(), Diagnostic> {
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
