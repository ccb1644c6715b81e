//! The storage locations that a command really uses, which `--data` decides only where a workload names none.

use std::path::{Path, PathBuf};

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::lang::spec::{self, BoundPhase, BoundWorkload, Connection, DEFAULT_DATA, Dataset, Scheme, Target};
use crate::plan::ChosenPhases;
use crate::storage::Location;

/// The storage of one dataset, model or cache.
struct Storage<'a> {
    /// The URL or path. `None` means the `--data` location.
    url: Option<&'a Path>,
    /// The settings for a store. A cache has none, because it is always a folder.
    connection: Option<&'a Connection>,
}

impl<'a> Storage<'a> {
    fn of_dataset(dataset: &'a Dataset) -> Self {
        let connection = match dataset {
            Dataset::Generated(generated) => &generated.connection,
            Dataset::Existing(existing) => &existing.connection,
        };
        Self { url: dataset.root(), connection: Some(connection) }
    }

    fn of_model(model: &'a spec::Model) -> Self {
        Self { url: model.root.as_deref(), connection: Some(&model.connection) }
    }

    fn of_tier(tier: &'a spec::Tier) -> Self {
        Self { url: tier.root.as_deref(), connection: None }
    }

    fn location(&self, data: &Path) -> PathBuf {
        spec::absolute(self.url.unwrap_or(data))
    }
}

/// The storage that a phase works on comes first, and then the source of a `copy`, or a cache.
fn used_by<'a>(part: &'a BoundWorkload, phase: &'a BoundPhase) -> impl Iterator<Item = Storage<'a>> {
    let target = match phase.target {
        Target::Dataset(index) => Storage::of_dataset(&part.datasets[index]),
        Target::Model(index) => Storage::of_model(&part.models[index]),
    };
    let source = phase.source.map(|index| Storage::of_dataset(&part.datasets[index]));
    [target].into_iter().chain(source).chain(phase.tier.as_ref().map(Storage::of_tier))
}

/// Without `phases`, every dataset, model and cache counts.
fn used<'a>(workload: &'a BoundWorkload, phases: Option<&'a ChosenPhases>) -> Vec<Storage<'a>> {
    let mut all = Vec::new();
    for (index, part) in workload.parts().iter().enumerate() {
        if let Some(phases) = phases {
            all.extend(phases.of_job(index).flat_map(|phase| used_by(part, phase)));
        } else {
            all.extend(part.datasets.iter().map(Storage::of_dataset));
            all.extend(part.models.iter().map(Storage::of_model));
            all.extend(part.placements.iter().flat_map(|placement| &placement.tier).map(Storage::of_tier));
        }
    }
    all
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}

/// Lists each location once, as an absolute path or a URL. The `--data` location comes first if it is used.
pub fn measured(workload: &BoundWorkload, phases: Option<&ChosenPhases>, data: &Path) -> Vec<PathBuf> {
    let mut locations = distinct(used(workload, phases).iter().map(|storage| storage.location(data)));
    locations.sort_by_key(|location| *location != spec::absolute(data));
    locations
}

/// The servers behind the locations that are in stores. A store that cannot be reached has none.
pub fn endpoints(workload: &BoundWorkload, phases: Option<&ChosenPhases>, data: &Path) -> Vec<String> {
    let reach = |storage: &Storage| Location::reach(storage.location(data), storage.connection?).ok();
    distinct(used(workload, phases).iter().filter_map(reach).flat_map(|location| location.endpoints()))
}

/// Fails if the user gave `--data`, and nothing would go there.
pub fn check_data_is_used(
    workload: &BoundWorkload,
    phases: Option<&ChosenPhases>,
    data: &Path,
) -> Result<(), Diagnostic> {
    let has_default_root =
        |dataset: &Dataset| matches!(dataset, Dataset::Existing(existing) if existing.default_root.is_some());
    if data == Path::new(DEFAULT_DATA) && workload.all_datasets().any(|(_, _, dataset)| has_default_root(dataset)) {
        let message = format!("`--data {DEFAULT_DATA}` is the default, so the run would read `default_data`");
        let help = format!("to read a copy of the data in that folder, write `--data ./{DEFAULT_DATA}`");
        return Err(Diagnostic::new(Code::Inapplicable, message).help(help));
    }
    let locations = measured(workload, phases, data);
    // A copy of existing data gets its files from a scan of its source, even if no phase that runs reads the source.
    let mut sources =
        workload.all_datasets().filter_map(|(part, _, copy)| Some(&part.datasets[copy.copy_of()?.source]));
    let is_scanned = sources.any(|source| source.root().is_none());
    if locations.is_empty() || is_scanned || locations.contains(&spec::absolute(data)) {
        return Ok(());
    }
    let elsewhere = human::series(locations.iter().map(|location| location.display().to_string()), "and");
    let message = format!("`--data` would be ignored: `{}` names its own storage, {elsewhere}", workload.name);
    let blocks = workload.parts().iter().flat_map(|part| part.settings.descendants());
    let mut with_url = blocks.filter(|node| node.kind == spec::Kind::Storage && !node.setting("url").is_default);
    let error = Diagnostic::new(Code::Inapplicable, message);
    Err(match with_url.next() {
        Some(node) => error
            .at(node.place_of("url"), "this decides the location")
            .help(format!("to measure {}, remove this `url` or change it to that location", data.display())),
        None => error,
    })
}

/// wlrun makes a location's own folder, but never its parent. A missing parent is usually a file system
/// that is not mounted, and the run would then measure the root disk.
pub fn check_parents_exist(
    workload: &BoundWorkload,
    phases: Option<&ChosenPhases>,
    data: &Path,
) -> Result<(), Diagnostic> {
    let data_folder = spec::absolute(data);
    for location in measured(workload, phases, data) {
        let outermost = if location.starts_with(&data_folder) { &data_folder } else { &location };
        let Some(parent) = outermost.parent().filter(|_| Scheme::of(outermost).is_none()) else { continue };
        if parent.try_exists().is_ok_and(|exists| !exists) {
            let message = format!("cannot use {}: {} does not exist", outermost.display(), parent.display());
            return Err(Diagnostic::new(Code::BadPath, message)
                .on(parent)
                .help("check that the storage is mounted, and the path's spelling; or make that folder first"));
        }
    }
    Ok(())
}
