//! Generates a workload's datasets, and removes them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use super::session::Session;
use super::sharing_hosts::SharingHosts;
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::Cancel;
use crate::dataset::{self, Change, CopyPlace, Folder, Generation, Leftovers, Located, Tally};
use crate::lang::spec::{BoundWorkload, Dataset, Generated};
use crate::result::DataChange;
use crate::storage::Location;

impl Session<'_> {
    /// Does this host's `work`, if it has any, and waits until all hosts have done theirs.
    fn change(
        &mut self,
        activity: &str,
        (name, folder): (&str, &Path),
        work: Option<impl FnOnce(&Tally, &Cancel) -> Result<(), Diagnostic> + Send + 'static>,
    ) -> Result<DataChange, Diagnostic> {
        let started = Instant::now();
        let tally =
            work.map(|work| self.tallied(&format!("{activity} {name}"), work)).transpose()?.unwrap_or_default().1;
        let all: Vec<[u64; 2]> = self.comm.exchange(&[tally.files.load(Relaxed), tally.bytes.load(Relaxed)])?;
        let [files, bytes] = [0, 1].map(|index| all.iter().map(|counts| counts[index]).sum());
        let name = name.into();
        let path = folder.display().to_string();
        let seconds = started.elapsed().as_secs_f64();
        Ok(DataChange { name, path, files, bytes: Some(bytes), seconds, exists: true, ..DataChange::default() })
    }

    fn left_alone(&self, dataset: &Dataset) -> Result<DataChange, Diagnostic> {
        Ok(DataChange { bytes: None, existing: true, ..untouched(dataset.name(), &dataset.location(self.data)?)? })
    }

    fn untouched(&self, dataset: &Generated) -> Result<DataChange, Diagnostic> {
        untouched(&dataset.name, &dataset.location(self.data)?)
    }

    /// Finds out which files of a dataset must be generated.
    pub(crate) fn survey(&self, dataset: &Generated, recheck: bool) -> Result<Generation, Diagnostic> {
        let dataset = dataset.clone();
        let data = self.data.to_owned();
        let cancel = self.cancel.clone();
        self.cancel.supervise(move || Generation::survey(&dataset, &data, recheck, &cancel), || {})
    }

    /// Opens a dataset's folder on all hosts. The hosts then divide the work of `generation`, which only their leader
    /// passes in.
    pub(crate) fn provide(
        &mut self,
        dataset: &Generated,
        sharing_hosts: SharingHosts,
        generation: Option<Generation>,
        will_change: bool,
    ) -> Result<(Arc<Folder>, DataChange), Diagnostic> {
        let task_dataset = dataset.clone();
        let data = self.data.to_owned();
        let started = Instant::now();
        let cancel = self.cancel.clone();
        let keep = move || {
            let change = if will_change { Some(Change::Any) } else { generation.as_ref().map(Generation::change) };
            let folder = Folder::open(&task_dataset, &data, change, &cancel)?;
            let generation = generation.map(|generation| generation.begin(&folder, &cancel)).transpose()?;
            Ok(((folder.share_lock(change.is_some() && sharing_hosts.count > 1)?, generation), folder))
        };
        let (message, kept) =
            sharing_hosts.is_leader().then(|| self.cancel.supervise(keep, || {})).transpose()?.unzip();
        let (shared_lock, generation): (_, Option<Generation>) = sharing_hosts.broadcast(self.comm, message)?;
        let folder = kept.map_or_else(|| Folder::visit(dataset, self.data, shared_lock), Ok)?;
        self.comm.barrier()?;

        let held = folder.clone();
        let generates = generation.is_some();
        let write = generation.map(|generation| {
            move |tally: &Tally, cancel: &Cancel| {
                generation.write(&held, (sharing_hosts.place, sharing_hosts.count), tally, cancel)
            }
        });
        let outcome = self.change("generating", (&dataset.name, &dataset.folder(self.data)), write)?;
        if generates {
            folder.mark_complete()?;
        }
        if generates && !will_change {
            folder.share()?;
        }
        Ok((folder, DataChange { seconds: started.elapsed().as_secs_f64(), ..outcome }))
    }

    /// Runs `wlrun gen`, which also repairs files that are missing or short. Adds one entry to `outcomes` for each
    /// dataset.
    pub fn generate(&mut self, workload: &BoundWorkload, outcomes: &mut Vec<DataChange>) -> Result<(), Diagnostic> {
        let mut wanted = Vec::new();
        for (part, index, dataset) in distinct_datasets(workload, self.data) {
            if dataset.copy_of().is_some() {
                let written_by = part.first_writer(index).map(|phase| phase.name.clone());
                outcomes.push(DataChange { written_by, ..untouched(dataset.name(), &dataset.location(self.data)?)? });
                continue;
            }
            let Some(dataset) = dataset.generated() else {
                outcomes.push(self.left_alone(dataset)?);
                continue;
            };
            if let Some(phase) = part.first_writer(index) {
                outcomes.push(DataChange { written_by: Some(phase.name.clone()), ..self.untouched(dataset)? });
                continue;
            }
            let sharing_hosts =
                SharingHosts::of(self.comm, &dataset.folder(self.data), part.placements[index].is_per_host)?;
            let generation = sharing_hosts.is_leader().then(|| self.survey(dataset, true)).transpose()?;
            let is_whole = generation.as_ref().is_some_and(|generation| generation.files == 0)
                && Folder::is_complete_and_listed(dataset, self.data)?;
            wanted.push((dataset, sharing_hosts, generation.filter(|_| !is_whole)));
        }
        dataset::check_space(wanted.iter().flat_map(|(.., generation)| generation).map(Generation::need))?;
        for (dataset, sharing_hosts, generation) in wanted {
            outcomes.push(if self.comm.any(generation.is_some())? {
                self.provide(dataset, sharing_hosts, generation, false)?.1
            } else {
                self.untouched(dataset)?
            });
        }
        Ok(())
    }

    fn remove(
        &mut self,
        (name, folder): (&str, Location),
        is_per_host: bool,
        made: &mut Vec<PathBuf>,
        work: impl FnOnce(&Tally, &Cancel) -> Result<Leftovers, Diagnostic> + Send + 'static,
    ) -> Result<DataChange, Diagnostic> {
        let (sender, leftovers) = mpsc::channel();
        let work = move |tally: &Tally, cancel: &Cancel| work(tally, cancel).map(|left| _ = sender.send(left));
        let is_leader = SharingHosts::of(self.comm, &folder.path, is_per_host)?.is_leader();
        let outcome = self.change("cleaning", (name, &folder.path), is_leader.then_some(work))?;
        let Leftovers { foreign, orphans, folders } = leftovers.try_recv().unwrap_or_default();
        made.extend(folders);
        let [foreign_files, orphaned_files] =
            [foreign, orphans].map(|paths| paths.iter().map(|path| path.display().to_string()).collect());
        Ok(DataChange {
            bytes: None,
            exists: untouched(name, &folder)?.exists,
            foreign_files,
            orphaned_files,
            ..outcome
        })
    }

    /// Runs `wlrun clean`. Adds one entry to `outcomes` for each dataset, cache and model.
    pub fn clean(&mut self, workload: &BoundWorkload, outcomes: &mut Vec<DataChange>) -> Result<(), Diagnostic> {
        let mut made = Vec::new();
        for (part, index, dataset) in distinct_datasets(workload, self.data) {
            if let Some(place) = CopyPlace::of(&part.datasets, index, self.data) {
                let clean = move |tally: &Tally, cancel: &Cancel| dataset::clean_copy(&place, tally, cancel);
                let folder = (dataset.name(), dataset.location(self.data)?);
                outcomes.push(self.remove(folder, part.placements[index].is_per_host, &mut made, clean)?);
                continue;
            }
            let Some(dataset) = dataset.generated() else {
                outcomes.push(self.left_alone(dataset)?);
                continue;
            };
            let task_dataset = dataset.clone();
            let data = self.data.to_owned();
            let clean = move |tally: &Tally, cancel: &Cancel| dataset::clean(&task_dataset, &data, tally, cancel);
            outcomes.push(self.remove(
                (&dataset.name, dataset.location(self.data)?),
                part.placements[index].is_per_host,
                &mut made,
                clean,
            )?);
        }
        let tiers =
            workload.parts().iter().flat_map(|part| &part.placements).filter_map(|placement| placement.tier.as_ref());
        for (folder, is_per_host) in
            tiers.map(|tier| (tier.folder(self.data), tier.is_per_host)).collect::<BTreeSet<_>>()
        {
            let task_folder = folder.clone();
            outcomes.push(self.remove(
                ("cache", Location::local(folder)),
                is_per_host,
                &mut made,
                move |tally, _| dataset::clean_tiers(&task_folder, tally),
            )?);
        }
        for model in workload.parts().iter().flat_map(|part| &part.models) {
            let task_model = model.clone();
            let data = self.data.to_owned();
            let clean =
                move |tally: &Tally, cancel: &Cancel| dataset::clean_checkpoints(&task_model, &data, tally, cancel);
            outcomes.push(self.remove(
                (&model.name, model.location(self.data)?),
                model.is_per_host,
                &mut made,
                clean,
            )?);
        }
        // A folder that was created for one dataset may have held other datasets, and be empty only now.
        let retried = made.clone();
        dataset::remove_empty(&mut made);
        for outcome in outcomes {
            let path = PathBuf::from(&outcome.path);
            outcome.exists &= !retried.contains(&path) || made.contains(&path);
        }
        Ok(())
    }
}

/// Lists the datasets of all jobs. A dataset that several jobs share comes only once.
fn distinct_datasets<'a>(
    workload: &'a BoundWorkload,
    data: &'a Path,
) -> impl Iterator<Item = (&'a BoundWorkload, usize, &'a Dataset)> {
    let mut seen = BTreeSet::new();
    workload.all_datasets().filter(move |(_, _, dataset)| {
        seen.insert((dataset.folder(data), dataset.generated().is_none().then(|| dataset.name())))
    })
}

fn untouched(name: &str, folder: &Location) -> Result<DataChange, Diagnostic> {
    let name = name.into();
    let path = folder.path.display().to_string();
    let exists = match folder.exists() {
        Err(error) if folder.is_remote() && error.kind() != std::io::ErrorKind::PermissionDenied => {
            return Err(folder.fault("list", &error));
        }
        exists => exists.unwrap_or(false),
    };
    Ok(DataChange { name, path, bytes: Some(0), exists, ..DataChange::default() })
}
