//! The datasets that one job writes while another job uses them. The jobs share one lock and one marker.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::object::Object;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::spec::Scheme;
use crate::plan::{PlannedJob, PlannedPhase};

/// Each dataset by its folder. A dataset has no object until the first of its jobs has opened it.
pub struct SharedDatasets(HashMap<PathBuf, Option<Object>>);

impl SharedDatasets {
    pub fn of(jobs: &[PlannedJob], data: &Path) -> Result<Self, Diagnostic> {
        // For each folder: how many jobs use it, and whether any job changes it.
        let mut uses: HashMap<PathBuf, (usize, bool)> = HashMap::new();
        for job in jobs {
            for (index, dataset) in job.spec.datasets.iter().enumerate() {
                let phases = || job.phases().map(PlannedPhase::phase).filter(|phase| phase.dataset() == Some(index));
                if dataset.generated().is_some() && phases().next().is_some() {
                    let (users, is_changed) = uses.entry(dataset.folder(data)).or_default();
                    *users += 1;
                    *is_changed |= phases().any(|phase| phase.verb.changes_data());
                }
            }
        }
        uses.retain(|_, (users, is_changed)| *users > 1 && *is_changed);
        if uses.keys().any(|folder| Scheme::of(folder) == Some(Scheme::Hdfs)) {
            let message = "on HDFS, a job cannot write the files that another job uses";
            return Err(Diagnostic::new(Code::Inapplicable, message).help("give each job's dataset its own `path`"));
        }
        Ok(Self(uses.into_keys().map(|folder| (folder, None)).collect()))
    }

    pub fn contains(&self, folder: &Path) -> bool {
        self.0.contains_key(folder)
    }

    /// The dataset in `folder`, if it is shared and an earlier job has opened it.
    pub fn opened(&self, folder: &Path) -> Option<Object> {
        self.0.get(folder)?.clone()
    }

    pub fn note_opened(&mut self, folder: &Path, object: Option<Object>) {
        if let Some(shared) = self.0.get_mut(folder) {
            *shared = object;
        }
    }
}
