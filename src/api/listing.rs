//! `plan --units` and `plan --ops`: lists every unit or request of a plan, one line at a time.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use super::planning::DetailedPlan;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::compiler::Error;
use crate::dataset::{self, Folder, Ledger, Located};
use crate::format::Part;
use crate::lang::spec::{BoundPhase, BoundWorkload, Dataset, Generated, Target, Verb, Word};
use crate::plan::{self, ChosenPhases, Piece, Schedule, Share, Timetable};
use crate::storage::Directory;

/// Which lines of a plan to list. The default lists all units.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// Whether to list data requests instead of units.
    pub lists_requests: bool,
    /// The phases to list. An empty list chooses all phases.
    pub phases: Vec<String>,
    /// The only rank to list, counted from 0.
    pub rank: Option<u64>,
    /// The only epoch to list, counted from 0.
    pub epoch: Option<u64>,
    /// The most lines to list.
    pub limit: Option<u64>,
}

/// Why a listing ends early.
enum End {
    Stopped,
    Failed(Diagnostic),
}

impl From<Diagnostic> for End {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Failed(diagnostic)
    }
}

/// Passes lines on as JSON, up to a limit.
struct Lines<'a> {
    left: u64,
    buffer: Vec<u8>,
    emit: &'a mut dyn FnMut(&[u8]) -> ControlFlow<()>,
}

impl Lines<'_> {
    fn add(&mut self, line: &impl Serialize) -> Result<(), End> {
        self.left = self.left.checked_sub(1).ok_or(End::Stopped)?;
        self.buffer.clear();
        serde_json::to_writer(&mut self.buffer, line).expect("a line has only numbers and strings");
        self.buffer.push(b'\n');
        if (self.emit)(&self.buffer).is_break() { Err(End::Stopped) } else { Ok(()) }
    }
}

impl DetailedPlan {
    /// Calls `emit` with each line of JSON, which ends with a line break. `emit` may end the listing.
    pub fn list(&self, listing: &Listing, mut emit: impl FnMut(&[u8]) -> ControlFlow<()>) -> Result<(), Error> {
        let lines = &mut Lines { left: listing.limit.unwrap_or(u64::MAX), buffer: Vec::new(), emit: &mut emit };
        match if listing.lists_requests { ops(self, listing, lines) } else { units(self, listing, lines) } {
            Ok(()) | Err(End::Stopped) => Ok(()),
            Err(End::Failed(error)) => Err(error.into()),
        }
    }
}

#[derive(Clone, Copy, Serialize)]
struct Place<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<&'a str>,
    phase: &'a str,
    epoch: u64,
    rank: u64,
}

#[derive(Serialize)]
struct UnitLine<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    file: u64,
    unit: u64,
    /// The position in the rank's list. The pieces of a group share one position.
    position: u64,
}

#[derive(Serialize)]
struct OpLine<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    op: &'static str,
    path: &'a str,
    offset: u64,
    length: u64,
}

fn units(planned: &DetailedPlan, listing: &Listing, lines: &mut Lines) -> Result<(), End> {
    for_each_share(planned, listing, |place, _, _, share| {
        let line = |(position, piece): (u64, Piece)| {
            let unit = if let Part::Fragment(fragment) = piece.part { fragment.row } else { piece.index };
            UnitLine { place, file: piece.file, unit, position }
        };
        share.pieces().map(line).try_for_each(|line| lines.add(&line))
    })
}

fn ops(planned: &DetailedPlan, listing: &Listing, lines: &mut Lines) -> Result<(), End> {
    let mut folders: HashMap<PathBuf, Arc<Folder>> = HashMap::new();
    let data = &planned.data;
    let mut path = String::new();
    for_each_share(planned, listing, |place, part, schedule, share| {
        let phase = &schedule.phase;
        let mut directory = || {
            let dataset = &part.datasets[phase.read_dataset().expect("only what is read is looked into")];
            // A copy of existing data may not have been made yet.
            let dataset = dataset.copy_of().map_or(dataset, |copy| &part.datasets[copy.source]);
            let root = dataset.folder(data);
            match (dataset, folders.get(&root)) {
                (_, Some(folder)) => Ok(folder.directory.clone()),
                (Dataset::Generated(generated), None) => {
                    Ok(folders.entry(root).or_insert(lock(generated, data)?).directory.clone())
                }
                (_, None) => Directory::open_existing(&dataset.location(data)?).map(Arc::new),
            }
        };
        let folder = |target: Target| match target {
            Target::Dataset(index) => part.datasets[index].own_path(),
            Target::Model(index) => Some(&part.models[index].path),
        };
        // A copy reads each range, and then writes it.
        let source = phase.source.map(|index| (Verb::Read, folder(Target::Dataset(index))));
        dataset::for_each_request(schedule, share, &mut directory, |file, target, offset, length| {
            source.into_iter().chain([(phase.verb, folder(phase.target))]).try_for_each(|(verb, folder)| {
                path.clear();
                path.extend(folder.into_iter().flat_map(|folder| [folder, "/"]));
                dataset::push_target(&schedule.files, file, target, &mut path);
                lines.add(&OpLine { place, op: verb.word(), path: &path, offset, length })
            })
        })
    })
}

fn lock(dataset: &Generated, data: &Path) -> Result<Arc<Folder>, Diagnostic> {
    if Folder::is_complete(dataset, data)? {
        return Folder::open(dataset, data, None, &Default::default());
    }
    let path = dataset.folder(data);
    let message =
        format!("the requests for `{}` come from its files, but {} does not hold it", dataset.name, path.display());
    Err(Diagnostic::new(Code::MissingData, message)
        .on(&path)
        .help("run `wlrun gen` first, or list `--units`, which needs no data"))
}

fn for_each_share(
    DetailedPlan { spec: workload, files, data, .. }: &DetailedPlan,
    listing: &Listing,
    mut visit: impl FnMut(Place, &BoundWorkload, &Schedule, &Share) -> Result<(), End>,
) -> Result<(), End> {
    let mut listed = Vec::new();
    ChosenPhases::check_names(workload, &listing.phases)?;
    for (part, files) in workload.with_parts(files) {
        let phases: Vec<&BoundPhase> = part.phases().filter(|phase| plan::is_chosen(phase, &listing.phases)).collect();
        listed.push((part, files, phases, Timetable::new(part, files, false)?));
    }
    let ranks = narrow("--rank", listing.rank, workload.parts().iter().map(|part| part.ranks).max().unwrap_or(0))?;
    let epochs =
        listed.iter().flat_map(|(_, _, phases, timetable)| phases.iter().map(|phase| timetable.epochs_of(phase)));
    let epochs = narrow("--epoch", listing.epoch, epochs.max().unwrap_or(0))?;
    if epochs.end == u64::MAX && listing.limit.is_none() {
        Err(Diagnostic::new(Code::Usage, "unlimited epochs cannot all be listed").help("add `--epoch` or `--limit`"))?;
    }
    for (part, files, phases, timetable) in &listed {
        for phase in phases {
            let members =
                if phase.group.is_some() { &part.tree_of(phase).members[..] } else { std::slice::from_ref(*phase) };
            let schedules = members.iter().map(|member| Schedule::first(part, member, files));
            let Some(mut schedules) = schedules.collect::<Option<Vec<_>>>() else { continue };
            let job = part.is_job.then_some(part.name.as_str());
            let member = phase.group.as_ref().map_or(0, |(_, member)| *member);
            for index in epochs.start..epochs.end.min(timetable.epochs_of(phase)) {
                if let Some(number) = checkpoint(part, timetable, phase, index, data)? {
                    schedules[0] = schedules[0].with_checkpoint(number);
                }
                let epoch = plan::epochs_together(&schedules, index)?.swap_remove(member);
                for rank in ranks.start..ranks.end.min(epoch.schedule.ranks) {
                    visit(
                        Place { job, phase: &phase.name, epoch: index, rank },
                        part,
                        &epoch.schedule,
                        &epoch.share(rank),
                    )?;
                }
            }
        }
    }
    Ok(())
}

/// The checkpoint that an epoch saves or loads. A load may read checkpoints that earlier runs left.
fn checkpoint(
    workload: &BoundWorkload,
    timetable: &Timetable,
    phase: &BoundPhase,
    epoch: u64,
    data: &Path,
) -> Result<Option<u64>, Diagnostic> {
    let Some(model) = phase.model().map(|index| &workload.models[index]) else { return Ok(None) };
    let epochs_per_run = phase.epochs.unwrap_or(u64::MAX);
    let saved = timetable.saves_before(phase, epoch / epochs_per_run);
    let index = epoch % epochs_per_run;
    if phase.verb == Verb::Write {
        return Ok(Some(saved.saturating_add(index)));
    }
    let wanted = epochs_per_run.min(model.keep.unwrap_or(u64::MAX));
    if saved >= wanted {
        return Ok(Some(saved - wanted + index % wanted));
    }
    let mut ledger = Ledger::peek(model, data)?;
    (0..saved).for_each(|number| _ = ledger.enter(number, model.keep));
    let number = ledger.to_load(phase.epochs, index);
    number.map(Some).ok_or_else(|| dataset::none_complete(&model.name, &model.folder(data)))
}

fn narrow(flag: &str, chosen: Option<u64>, count: u64) -> Result<Range<u64>, Diagnostic> {
    match chosen {
        None => Ok(0..count),
        Some(index) if index < count => Ok(index..index + 1),
        Some(index) => Err(Diagnostic::new(Code::Usage, format!("`{flag} {index}` is out of range"))
            .help(count.checked_sub(1).map_or("there are none".into(), |last| format!("it counts from 0 to {last}")))),
    }
}
