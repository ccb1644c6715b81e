//! Folders whose own metadata says which of their files are current, such as a Delta table or a Hugging Face cache.
//! Such a folder also holds replaced files and second copies, which no loader reads.

mod avro;
mod delta;
mod hugging_face;
mod iceberg;
mod splits;
mod table;

use std::collections::BTreeSet;
use std::ops::Range;

use rayon::prelude::*;

pub use self::splits::{Split, check_is_one_dataset, is_listed_split};
use super::walk::{Found, Walk};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::storage::Location;

/// The tool that may manage a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Manager {
    Delta,
    Iceberg,
    Hudi,
    HubCache,
    Datasets,
}

/// The name of the entry that suggests each manager. A manager's code checks whether the folder is really its own.
const SIGNS: [(&str, Manager); 5] = [
    (delta::LOG, Manager::Delta),
    (iceberg::METADATA, Manager::Iceberg),
    (".hoodie", Manager::Hudi),
    (hugging_face::SNAPSHOTS, Manager::HubCache),
    (hugging_face::INFO, Manager::Datasets),
];

impl Manager {
    pub fn suggested_by(name: &str) -> Option<Self> {
        SIGNS.iter().find(|(sign, _)| *sign == name).map(|(_, manager)| *manager)
    }
}

/// A managed folder. It lies below the storage's root or above it, so `prefix` or `root_prefix` is empty.
struct Managed {
    manager: Manager,
    location: Location,
    /// The folder's path from the root, with a final `/`.
    prefix: String,
    /// The root's path from the folder, with a final `/`.
    root_prefix: String,
}

/// What a manager says about the files in its folder. Paths are relative to the folder.
struct Selection {
    /// What the folder is, such as "a Delta table".
    noun: &'static str,
    /// The files that must exist.
    required: BTreeSet<String>,
    /// Tells whether a file that is not required is passed over.
    is_stale: Box<dyn Fn(&str) -> bool + Send>,
}

impl Managed {
    fn path_inside(&self, file: &Found) -> String {
        [&self.root_prefix, &file.name[self.prefix.len()..]].concat()
    }

    /// The positions of this folder's files among all `files`, which are sorted.
    fn range_in(&self, files: &[Found]) -> Range<usize> {
        let start = files.partition_point(|file| *file.name < *self.prefix);
        start..start + files[start..].partition_point(|file| file.name.starts_with(&self.prefix))
    }

    /// Reads the folder's metadata. The result is `None` if the folder is not managed after all.
    fn select(&self, walk: &Walk) -> Result<Option<Selection>, Diagnostic> {
        match self.manager {
            Manager::Delta => table::select(self, walk, "a Delta table", delta::snapshot),
            Manager::Iceberg => table::select(self, walk, "an Iceberg table", iceberg::snapshot),
            Manager::Hudi => table::select(self, walk, "a Hudi table", |_, _| {
                Err(table::Unreadable::because("wlrun does not read Hudi's timeline"))
            }),
            Manager::HubCache => hugging_face::select_snapshot(&self.location, &walk.pattern.text),
            Manager::Datasets => hugging_face::select_saved(&self.location, walk.pattern),
        }
    }
}

/// Narrows the sorted `files` of a finished walk to those that are current, and notes what it passes over.
/// Returns the splits of Hugging Face datasets among them.
pub fn keep_current(walk: &Walk, files: &mut Vec<Found>) -> Result<Vec<Split>, Diagnostic> {
    let mut folders = folders_above(walk);
    folders.extend(walk.suggestions().into_iter().map(|(prefix, manager)| Managed {
        manager,
        location: walk.root.join(&prefix),
        prefix,
        root_prefix: String::new(),
    }));
    folders.retain(|folder| !folder.range_in(files).is_empty());
    // The innermost folder decides about a file.
    folders.sort_by_key(|folder| (std::cmp::Reverse(folder.prefix.len()), folder.root_prefix.len(), folder.manager));
    let selections: Vec<_> = folders.par_iter().map(|folder| folder.select(walk).map_err(Box::new)).collect();
    let mut is_kept = vec![true; files.len()];
    let mut is_required = vec![false; files.len()];
    let mut unseen = Vec::new();
    for (folder, selection) in folders.iter().zip(selections) {
        let Some(mut selection) = selection.map_err(|error| *error)? else { continue };
        let mut stale = Vec::new();
        for position in folder.range_in(files) {
            let path = folder.path_inside(&files[position]);
            is_required[position] |= selection.required.remove(&path);
            if is_kept[position] && !is_required[position] && (selection.is_stale)(&path) {
                is_kept[position] = false;
                stale.push(&files[position].name);
            }
        }
        if let Some(first) = stale.first() {
            let count = human::counted(stale.len() as u64, "file");
            walk.note(format!("passed over: {count} such as {first}, of no current use in {}", selection.noun));
        }
        for path in &selection.required {
            unseen.extend(look_up(walk, folder, path, selection.noun)?);
        }
    }
    let mut is_kept = is_kept.into_iter();
    files.retain(|_| is_kept.next() == Some(true));
    let datasets = folders.iter().filter(|folder| folder.manager == Manager::Datasets);
    let datasets: Vec<&str> = datasets.map(|folder| &*folder.prefix).collect();
    hugging_face::drop_downloads(walk, datasets.iter().copied(), files);
    if !unseen.is_empty() {
        files.extend(unseen);
        files.par_sort_unstable_by(|a, b| a.name.cmp(&b.name));
        files.dedup_by(|a, b| a.name == b.name);
    }
    splits::keep_splits(walk, &datasets, files)
}

/// Looks for a required file that the walk did not find. The result is `None` if the glob leaves the file out.
fn look_up(walk: &Walk, folder: &Managed, path: &str, noun: &str) -> Result<Option<Found>, Diagnostic> {
    let name = path.strip_prefix(&folder.root_prefix).map(|rest| [&folder.prefix, rest].concat());
    let Some(name) = name.filter(|name| walk.pattern.matches(name)) else { return Ok(None) };
    let file = walk.root.join(&name);
    match file.len().map_err(|error| file.fault("look at", &error))? {
        Some(len) => Ok(Some(Found::file(name, len))),
        None if walk.pattern.wants_bytes => Ok(None),
        None => Err(Diagnostic::new(Code::MissingData, format!("{} is missing from {noun}", file.path.display()))
            .on(&file.path)
            .help("copy it again, or narrow the glob to the files that are there")),
    }
}

/// The managed folders that the walk began inside, and so never listed. Above the root, the search goes only as far as
/// the folders' names look like parts of a table or a cache.
fn folders_above(walk: &Walk) -> Vec<Managed> {
    let fixed = &walk.pattern.fixed;
    let mut candidates = Vec::new();
    let mut start = 0;
    for child in fixed.split_terminator('/') {
        candidates.push((
            walk.root.join(&fixed[..start]),
            fixed[..start].to_string(),
            String::new(),
            child.to_string(),
        ));
        start += child.len() + 1;
    }
    let root = match walk.root.path.canonicalize() {
        Ok(real) if !walk.root.is_remote() => walk.root.with_path(real),
        _ => walk.root.clone(),
    };
    let mut root_prefix = String::new();
    for (inner, parent) in root.ancestors().zip(root.ancestors().skip(1)) {
        let is_part = |name: &&str| name.contains('=') || [iceberg::DATA, hugging_face::SNAPSHOTS].contains(name);
        let Some(child) = inner.path.file_name().and_then(|name| name.to_str()).filter(is_part) else { break };
        root_prefix = format!("{child}/{root_prefix}");
        candidates.push((parent, String::new(), root_prefix.clone(), child.to_string()));
    }
    let mut folders = Vec::new();
    for (location, prefix, root_prefix, child) in candidates {
        for (sign, manager) in SIGNS {
            // A folder that may not be listed is no part of the data.
            let has_sign = || location.join(sign).exists().unwrap_or(false);
            let is_suggested = match manager {
                Manager::Delta | Manager::Hudi => child != sign && has_sign(),
                Manager::Iceberg => child != sign && (child == iceberg::DATA || child.contains('=')) && has_sign(),
                Manager::HubCache => child == sign,
                Manager::Datasets => false,
            };
            if is_suggested {
                let location = location.clone();
                folders.push(Managed { manager, location, prefix: prefix.clone(), root_prefix: root_prefix.clone() });
            }
        }
    }
    folders
}

/// The names in a folder. A file, or a folder that is not there, has none.
fn names_in(folder: &Location) -> Result<Vec<String>, Diagnostic> {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    match folder.names() {
        Err(error) if matches!(error.kind(), NotADirectory | NotFound) => Ok(Vec::new()),
        names => names.map_err(|error| folder.fault("list", &error)),
    }
}
