//! `plan --units` and `plan --ops`: a plan spelled out, one line at a time.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::compiler::Workload;
use crate::catalog::{self, Folder, Lock};
use crate::diagnostic::{Code, Diagnostic};
use crate::plan::{Schedule, Share};
use crate::spec::{Dataset, Word};

pub struct Selection<'a> {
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
    data: &Path,
    mut emit: impl FnMut(OpLine) -> Result<(), E>,
) -> Result<(), E> {
    let mut folders: Vec<Option<Arc<Folder>>> = vec![None; workload.spec.datasets.len()];
    let mut path = String::new();
    for_each_share(workload, selection, |place, schedule, share| {
        let (dataset, folder) = (&workload.spec.datasets[schedule.phase.dataset], &mut folders[schedule.phase.dataset]);
        let mut directory = || match folder {
            Some(folder) => Ok(folder.directory.clone()),
            None => Ok(folder.insert(bind(dataset, data)?).directory.clone()),
        };
        catalog::for_each_request(schedule, share.pieces().map(|(_, piece)| piece), &mut directory, |file, slice| {
            path.clear();
            path.extend([&dataset.path, "/"]);
            dataset.content.push_file_name(file, &mut path);
            emit(OpLine { place, op: schedule.phase.verb.word(), path: &path, offset: slice.offset, length: slice.len })
        })
    })
}

fn bind(dataset: &Dataset, data: &Path) -> Result<Arc<Folder>, Diagnostic> {
    if Folder::is_complete(dataset, data)? {
        return Folder::open(dataset, data, Lock::Shared);
    }
    let path = Folder::path_of(dataset, data);
    let message =
        format!("the requests for `{}` come from its footers, but {} does not hold it", dataset.name, path.display());
    Err(Diagnostic::new(Code::MissingData, message)
        .on(&path)
        .help("run `wlrun gen` first, or list `--units`, which needs no data"))
}

fn for_each_share<E: From<Diagnostic>>(
    workload: &Workload,
    selection: &Selection,
    mut visit: impl FnMut(Place, &Schedule, &Share) -> Result<(), E>,
) -> Result<(), E> {
    let phases = workload.chosen_phases(selection.phases)?;
    let ranks = narrow("--rank", selection.rank, workload.spec.ranks)?;
    let most_epochs = phases.iter().map(|phase| phase.epochs.unwrap_or(u64::MAX)).max().unwrap_or(0);
    let epochs = narrow("--epoch", selection.epoch, most_epochs)?;
    if epochs.end == u64::MAX && !selection.is_limited {
        Err(Diagnostic::new(Code::Usage, "unlimited epochs cannot all be listed").help("add `--epoch` or `--limit`"))?;
    }
    for phase in phases {
        let schedule = Schedule::new(&workload.spec, phase);
        for index in epochs.start..epochs.end.min(phase.epochs.unwrap_or(u64::MAX)) {
            let epoch = schedule.epoch(index)?;
            for rank in ranks.clone() {
                visit(Place { phase: &phase.name, epoch: index, rank }, &schedule, &epoch.share(rank))?;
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
            .help(format!("it counts from 0 to {}", count - 1))),
    }
}
