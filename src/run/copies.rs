//! Gets the copy of an existing dataset ready for a run.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::session::Session;
use super::sharing_hosts::SharingHosts;
use super::stored::Stored;
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::Cancel;
use crate::dataset::{self, CopyFolder, CopyPlace, Located, Tally};
use crate::format::Files;
use crate::lang::spec::BoundWorkload;
use crate::plan::PlannedJob;

impl Session<'_> {
    /// Gives each copy of existing data the files of its source. `files` has an entry for each dataset of each job.
    pub(super) fn add_copies(
        &mut self,
        workload: &BoundWorkload,
        files: &mut [Option<Files>],
    ) -> Result<(), Diagnostic> {
        for (position, (part, index, dataset)) in workload.all_datasets().enumerate() {
            let Some(copy) = dataset.copy_of() else { continue };
            let source = files[position - index + copy.source].as_mut().expect("the source has been scanned");
            let root = part.datasets[copy.source].location(self.data)?;
            let task_files = source.clone();
            let take = move |tally: &Tally, cancel: &Cancel| {
                root.scan_in_parallel(|| dataset::take_inventory(&root, &task_files, tally, cancel))
            };
            let (inventory, tally) = self.tallied(&format!("listing what {} will hold", dataset.name()), take)?;
            if tally.files.load(Relaxed) >= source.count {
                // The inventory has looked up the source's names.
                source.scan.iter_mut().for_each(|scan| scan.is_fresh = true);
            }
            files[position] = Some(source.as_copy(inventory));
        }
        Ok(())
    }

    /// Locks the folder of the copy with this index, if a phase that runs uses the copy.
    pub(super) fn prepare_copy(
        &mut self,
        job: &PlannedJob,
        index: usize,
        place: CopyPlace,
    ) -> Result<Option<Stored>, Diagnostic> {
        let mut users = job.phases().filter(|planned| planned.phase().uses(index)).peekable();
        let (Some(_), Some(files)) = (users.peek(), &job.files[index]) else { return Ok(None) };
        let inventory = files.inventory.clone().expect("a copy has an inventory");
        let folder = job.spec.datasets[index].folder(self.data);
        let sharing_hosts = SharingHosts::of(self.comm, &folder, job.spec.placements[index].is_per_host)?;
        // A `duration` may end a copy at any point, so such a copy is not refused for lack of space.
        let needed_bytes = users.find(|planned| planned.phase().source.is_some()).map(|planned| {
            let all_hosts = if planned.phase().duration.is_some() { 0 } else { planned.summary.bytes_per_epoch };
            (all_hosts * u128::from(sharing_hosts.count) / self.comm.count() as u128).min(inventory.bytes())
        });
        let writer = job.spec.first_writer(index).map_or(String::new(), |phase| phase.name.clone());
        let task_place = place.clone();
        let cancel = self.cancel.clone();
        let keep = move || match needed_bytes {
            Some(bytes) => {
                let kept = CopyFolder::create(task_place, &inventory, bytes, &cancel)?;
                Ok((if sharing_hosts.count > 1 { kept.sign()? } else { None }, kept))
            }
            None => Ok((None, CopyFolder::open(task_place, &inventory, &writer)?)),
        };
        let (message, kept) =
            sharing_hosts.is_leader().then(|| self.cancel.supervise(keep, || {})).transpose()?.unzip();
        let signature: Option<String> = sharing_hosts.broadcast(self.comm, message)?;
        let copy = kept.map_or_else(|| CopyFolder::visit(place, signature.as_deref()), Ok)?;
        Ok(Some(Stored::copy(Arc::new(copy), files.clone(), needed_bytes.is_some())))
    }
}
