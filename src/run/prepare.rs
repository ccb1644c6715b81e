//! Gets the datasets and models of a run ready, and locks them.

use std::path::Path;
use std::sync::{Arc, Mutex};

use super::object::Object;
use super::session::Session;
use super::shared_datasets::SharedDatasets;
use super::sharing_hosts::SharingHosts;
use super::stored::Stored;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::dataset::{self, Checkpoints, CopyPlace, Folder, Ledger, Located, Lock, Need};
use crate::lang::spec::{self, BoundPhase, BoundWorkload, Generated, Model, Target, Verb};
use crate::plan::{PlannedJob, PlannedPhase};
use crate::storage::Directory;

/// The most data that `exec` generates without an earlier `wlrun gen`.
const MAX_IMPLICIT_BYTES: u128 = 10 << 30;

/// One entry for each dataset or model. It is `None` if no phase that runs uses the dataset or model.
type Objects = Vec<Option<Object>>;

impl Session<'_> {
    /// Gives the datasets and the models.
    pub fn prepare(&mut self, job: &PlannedJob, shared: &mut SharedDatasets) -> Result<(Objects, Objects), Diagnostic> {
        let PlannedJob { spec: workload, files, .. } = *job;
        let phases: &[&BoundPhase] = &job.phases().map(PlannedPhase::phase).collect::<Vec<_>>();
        let sharing_hosts = workload
            .models
            .iter()
            .map(|model| SharingHosts::of(self.comm, &model.folder(self.data), model.is_per_host));
        let sharing_hosts = sharing_hosts.collect::<Result<Vec<_>, _>>()?;
        let needs = self.room_for_checkpoints(job, &sharing_hosts)?;
        let mut datasets = Vec::new();
        for (index, (folder, files)) in
            self.prepare_folders(workload, phases, needs, shared)?.into_iter().zip(files).enumerate()
        {
            let path = workload.datasets[index].folder(self.data);
            if let Some(object) = shared.opened(&path) {
                datasets.push(Some(object));
                continue;
            }
            // If the first writer only makes the directories, the next one creates the files.
            let of_files = workload.users(Target::Dataset(index)).filter(|phase| !phase.takes_trees());
            let creators = workload.first_writer(index).map(|first| [Some(first), spec::first_writer(of_files, index)]);
            let runs = |writer: &BoundPhase| phases.iter().any(|phase| phase.name == writer.name);
            let creates = creators.into_iter().flatten().flatten().any(runs);
            let stored = match (folder, files.clone()) {
                _ if let Some(place) = CopyPlace::of(&workload.datasets, index, self.data) => {
                    self.prepare_copy(job, index, place)?
                }
                (Some(folder), Some(files)) => Some(Stored::generated(folder, files, creates)),
                (_, Some(files)) if files.are_existing() => Some(Stored::existing(
                    Directory::open_existing(&workload.datasets[index].location(self.data)?)?
                        .expecting(files.stamps.clone()),
                    files,
                )),
                _ => None,
            };
            let object = stored.map(|stored| Object::Dataset(Arc::new(Mutex::new(stored))));
            shared.note_opened(&path, object.clone());
            datasets.push(object);
        }
        let models = workload.models.iter().enumerate().map(|(index, model)| {
            let saves =
                phases.iter().filter(|phase| phase.model() == Some(index)).map(|phase| phase.verb == Verb::Write).max();
            saves.map(|saves| self.open_model(model, sharing_hosts[index], saves)).transpose()
        });
        Ok((datasets, models.collect::<Result<_, _>>()?))
    }

    fn open_model(&self, model: &Model, sharing_hosts: SharingHosts, saves: bool) -> Result<Object, Diagnostic> {
        let keep = || {
            let kept = Checkpoints::open(model, self.data, if saves { Lock::Exclusive } else { Lock::Shared })?;
            Ok::<_, Diagnostic>((if saves && sharing_hosts.count > 1 { kept.sign()? } else { None }, kept))
        };
        let (message, kept) = sharing_hosts.is_leader().then(keep).transpose()?.unzip();
        let signature = sharing_hosts.broadcast(self.comm, message)?;
        Ok(Object::Model(
            kept.map_or_else(|| Checkpoints::visit(model, self.data, signature.as_deref()), Ok)?,
            sharing_hosts,
        ))
    }

    /// Returns the space that new checkpoints need. Fails if a load would find no checkpoint.
    fn room_for_checkpoints(&self, job: &PlannedJob, sharing_hosts: &[SharingHosts]) -> Result<Vec<Need>, Diagnostic> {
        let workload = job.spec;
        let mut needs = Vec::new();
        for (index, model) in workload.models.iter().enumerate().filter(|(index, _)| sharing_hosts[*index].is_leader())
        {
            let uses: Vec<&PlannedPhase> =
                job.phases().filter(|planned| planned.phase().model() == Some(index)).collect();
            let Some(first) = uses.first().map(|planned| planned.phase()) else { continue };
            let path = model.folder(self.data);
            // A `duration` may end a phase after its first save.
            let count = |planned: &&PlannedPhase| {
                let phase = planned.phase();
                match &phase.nesting {
                    _ if phase.duration.is_some() => 1,
                    Some(_) if workload.tree_of(phase).members[0].duration.is_some() => 1,
                    Some(_) => planned.summary.epochs.unwrap_or(1),
                    None => phase.epochs.unwrap_or(1),
                }
            };
            let savers = uses.iter().filter(|planned| planned.phase().verb == Verb::Write);
            let saves = savers.map(count).fold(0, u64::saturating_add);
            let ledger = Ledger::peek(model, self.data)?;
            if ledger.complete().is_empty()
                && (saves == 0 || (first.verb == Verb::Read && first.nesting.is_none()))
                && uses.iter().any(|planned| planned.phase().verb == Verb::Read)
            {
                return Err(dataset::none_complete(&model.name, &path));
            }
            let more = ledger.room_for(saves, model.keep);
            let checkpoint = &model.checkpoint;
            let files = more.saturating_mul(checkpoint.files());
            let bytes = u128::from(more) * u128::from(checkpoint.bytes());
            let sharing = sharing_hosts[index].count;
            let all = self.comm.count() as u64;
            needs.push(Need {
                path,
                files: files.div_ceil(all).saturating_mul(sharing),
                bytes: bytes * u128::from(sharing) / u128::from(all),
            });
        }
        Ok(needs)
    }

    /// Locks the folder of each generated dataset that `phases` use, and generates the missing data that they need.
    fn prepare_folders(
        &mut self,
        workload: &BoundWorkload,
        phases: &[&BoundPhase],
        others: Vec<Need>,
        shared: &SharedDatasets,
    ) -> Result<Vec<Option<Arc<Folder>>>, Diagnostic> {
        let uses = |dataset: usize| phases.iter().filter(move |phase| phase.uses(dataset));
        let mut wanted = Vec::new();
        for (index, dataset) in workload.datasets.iter().enumerate() {
            let (Some(_), Some(dataset)) = (uses(index).next(), dataset.generated()) else { continue };
            if shared.opened(&dataset.folder(self.data)).is_some() {
                continue;
            }
            let sharing_hosts =
                SharingHosts::of(self.comm, &dataset.folder(self.data), workload.placements[index].is_per_host)?;
            let lacks = sharing_hosts.is_leader()
                && !Folder::is_complete(dataset, self.data)?
                && (dataset.is_prefilled || spec::first_writer(phases.iter().copied(), index).is_none());
            if lacks && let Some(writer) = workload.first_writer(index) {
                return Err(not_written(dataset, writer, self.data));
            }
            wanted.push((index, dataset, sharing_hosts, lacks.then(|| self.survey(dataset, false)).transpose()?));
        }
        let generations = || wanted.iter().flat_map(|(.., generation)| generation);
        let bytes: u128 = generations().map(|generation| generation.bytes).sum();
        if bytes > MAX_IMPLICIT_BYTES {
            let message =
                format!("{} of data is missing, and `exec` generates at most 10 GiB", human::bytes(bytes as f64));
            return Err(Diagnostic::new(Code::MissingData, message)
                .help("run `wlrun gen` first, with the same source, `--set` and `--data`"));
        }
        dataset::check_space(generations().map(|generation| generation.need()).chain(others))?;

        let mut folders = vec![None; workload.datasets.len()];
        for (index, dataset, sharing_hosts, generation) in wanted {
            let will_change = shared.contains(&dataset.folder(self.data))
                || uses(index).any(|phase| phase.dataset() == Some(index) && phase.verb.changes_data());
            folders[index] = Some(self.provide(dataset, sharing_hosts, generation, will_change)?.0);
        }
        Ok(folders)
    }
}

fn not_written(dataset: &Generated, writer: &BoundPhase, data: &Path) -> Diagnostic {
    let path = dataset.folder(data);
    Diagnostic::new(
        Code::MissingData,
        format!("dataset `{}` at {} has not been written in full", dataset.name, path.display()),
    )
    .on(&path)
    .help(format!("run phase `{}` in the same `exec`, or to its end in an earlier one", writer.name))
}
