//! `plan --units` and `plan --ops`: a plan spelled out, one line at a time.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::compiler::chosen_phases;
use super::itinerary::Itinerary;
use crate::catalog::{self, Folder, Lock};
use crate::diagnostic::{Code, Diagnostic};
use crate::format::Files;
use crate::plan::{Schedule, Share};
use crate::spec::{Dataset, Generated, Target, Word, Workload};
use crate::storage::Directory;

pub struct Selection<'a> {
    /// Those of each dataset.
    pub files: &'a [Option<Files>],
    pub data: &'a Path,
    pub phases: &'a [String],
    pub rank: Option<u64>,
    pub epoch: Option<u64>,
    /// Whether the caller will stop by itself, so that an endless listing is no mistake.
    pub is_limited: bool,
}

#[derive(Clone, Copy, Serialize)]
struct Place<'a> {
    phase: &'a str,
    epoch: u64,
    rank: u64,
}

#[derive(Serialize)]
pub struct UnitLine<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    file: u64,
    unit: u64,
    /// The place in the rank's list. The members of a group share it.
    position: u64,
}

#[derive(Serialize)]
pub struct OpLine<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    op: &'static str,
    path: &'a str,
    offset: u64,
    length: u64,
}

pub fn units<E: From<Diagnostic>>(
    workload: &Workload,
    selection: &Selection,
    mut emit: impl FnMut(UnitLine) -> Result<(), E>,
) -> Result<(), E> {
    for_each_share(workload, selection, |place, _, share| {
        share
            .pieces()
            .try_for_each(|(position, piece)| emit(UnitLine { place, file: piece.file, unit: piece.index, position }))
    })
}

pub fn ops<E: From<Diagnostic>>(
    workload: &Workload,
    selection: &Selection,
    mut emit: impl FnMut(OpLine) -> Result<(), E>,
) -> Result<(), E> {
    let mut folders: Vec<Option<Arc<Folder>>> = vec![None; workload.datasets.len()];
    let (data, mut path) = (selection.data, String::new());
    for_each_share(workload, selection, |place, schedule, share| {
        let mut directory = || {
            let index = schedule.phase.dataset().expect("a checkpoint's files have no index");
            match (&workload.datasets[index], &mut folders[index]) {
                (_, Some(folder)) => Ok(folder.directory.clone()),
                (Dataset::Generated(generated), folder) => Ok(folder.insert(lock(generated, data)?).directory.clone()),
                (existing, None) => {
                    let root = existing.folder(data);
                    Directory::open(&root).map(Arc::new).map_err(|error| Diagnostic::io("open", &root, &error))
                }
            }
        };
        let folder = match schedule.phase.target {
            Target::Dataset(index) => workload.datasets[index].generated().map(|generated| &generated.path),
            Target::Model(index) => Some(&workload.models[index].path),
        };
        let pieces = share.pieces().map(|(_, piece)| piece);
        catalog::for_each_request(schedule, pieces, &mut directory, |file, target, offset, length| {
            path.clear();
            path.extend(folder.into_iter().flat_map(|folder| [folder, "/"]));
            catalog::push_target(&schedule.files, file, target, &mut path);
            emit(OpLine { place, op: schedule.phase.verb.word(), path: &path, offset, length })
        })
    })
}

fn lock(dataset: &Generated, data: &Path) -> Result<Arc<Folder>, Diagnostic> {
    if Folder::is_complete(dataset, data)? {
        return Folder::open(dataset, data, Lock::Shared);
    }
    let path = dataset.folder(data);
    let message =
        format!("the requests for `{}` come from its files, but {} does not hold it", dataset.name, path.display());
    Err(Diagnostic::new(Code::MissingData, message)
        .on(&path)
        .help("run `wlrun gen` first, or list `--units`, which needs no data"))
}

fn for_each_share<E: From<Diagnostic>>(
    workload: &Workload,
    selection: &Selection,
    mut visit: impl FnMut(Place, &Schedule, &Share) -> Result<(), E>,
) -> Result<(), E> {
    let (phases, itinerary) = (chosen_phases(workload, selection.phases)?, Itinerary::new(workload, selection.files)?);
    let ranks = narrow("--rank", selection.rank, workload.ranks)?;
    let most_epochs = phases.iter().map(|phase| itinerary.epochs_of(phase)).max().unwrap_or(0);
    let epochs = narrow("--epoch", selection.epoch, most_epochs)?;
    if epochs.end == u64::MAX && !selection.is_limited {
        Err(Diagnostic::new(Code::Usage, "unlimited epochs cannot all be listed").help("add `--epoch` or `--limit`"))?;
    }
    for phase in phases {
        let Some(first) = Schedule::first(workload, phase, selection.files) else { continue };
        for index in epochs.start..epochs.end.min(itinerary.epochs_of(phase)) {
            let checkpoint = itinerary.checkpoint(phase, index, selection.data)?;
            let epoch =
                checkpoint.map_or_else(|| first.epoch(index), |number| first.with_checkpoint(number).epoch(index))?;
            for rank in ranks.clone() {
                visit(Place { phase: &phase.name, epoch: index, rank }, &epoch.schedule, &epoch.share(rank))?;
            }
        }
    }
    Ok(())
}

fn narrow(flag: &str, chosen: Option<u64>, count: u64) -> Result<Range<u64>, Diagnostic> {
    match chosen {
        None => Ok(0..count),
        Some(index) if index < count => Ok(index..index + 1),
        Some(index) => Err(Diagnostic::new(Code::Usage, format!("`{flag} {index}` is out of range"))
            .help(count.checked_sub(1).map_or("there are none".into(), |last| format!("it counts from 0 to {last}")))),
    }
}
