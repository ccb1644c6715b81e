//! Tells a run of a job's model from a run of some other workload.

use std::path::Path;

use crate::infer::Model;
use crate::infer::outline;
use crate::plan::DatasetPlan;
use crate::result::RunResult;
use crate::result::profile::{FileGroup, Profile};

/// A look-alike's files, or all its data, are within this factor of what the recording shows.
const MAX_SIZE_RATIO: f64 = 1.25;

/// Whether the run reads one of the job's datasets, a copy or a look-alike. The model may have been edited or written by
/// hand. For a job without data, the run must write and have no data either.
pub fn is_related(job: &Profile, model: &Model, run: &RunResult) -> bool {
    let is_data = |group: &&FileGroup| group.bytes[1] == Some(0.0);
    let mut data = job.groups.iter().filter(is_data).peekable();
    if data.peek().is_none() {
        let mut names = run.plan.phases.iter().filter_map(|phase| phase.dataset.as_ref().or(phase.model.as_ref()));
        return names.any(|name| job.groups.iter().any(|group| group.name == *name));
    }
    data.any(|group| run.plan.datasets.iter().any(|dataset| stands_for(dataset, group, model, run)))
}

fn stands_for(dataset: &DatasetPlan, group: &FileGroup, model: &Model, run: &RunResult) -> bool {
    let block = model.workload.blocks.iter().find(|block| block.kind == "dataset" && block.name == group.name);
    if dataset.existing {
        let has_same_glob = block.and_then(|block| block.get("existing")) == Some(&outline::text(&dataset.path));
        let literal =
            Path::new(&dataset.path).iter().take_while(|part| !part.to_string_lossy().contains(['*', '?', '[', '{']));
        let place = Path::new(&run.data).join(literal.collect::<std::path::PathBuf>());
        let folder = Path::new(&group.folder);
        if has_same_glob || folder.starts_with(&place) || place.parent() == Some(folder) {
            return true;
        }
    }
    let is_near = |a: f64, b: f64| a.max(b) <= MAX_SIZE_RATIO * a.min(b);
    let bytes = (dataset.bytes + dataset.framing_bytes) as f64;
    let has_alike_files = is_near(bytes / dataset.files as f64, group.stored_bytes / group.files as f64);
    has_alike_files
        || (dataset.name == group.name && run.workload == model.workload.name && is_near(bytes, group.stored_bytes))
}
