//! The splits of the datasets that Hugging Face `datasets` has saved or cached. A loader takes one split of one dataset.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rayon::prelude::*;
use serde_json::Value;

use super::hugging_face::{INFO, STATE, read};
use super::names_in;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::dataset::existing::walk::{Found, Walk};
use crate::storage::Location;

/// `save_to_disk` lists the splits of a `DatasetDict` in this file, and gives each split a folder beside it.
const DICT: &str = "dataset_dict.json";
const ENDING: &str = ".arrow";
const MAX_JSON_BYTES: u64 = 64 << 20;
/// The most datasets that a message names.
const MAX_NAMED: usize = 6;

#[derive(Clone, PartialEq)]
enum Origin {
    /// A dataset that was saved by itself. Its folder's name stands for the split's name.
    Saved,
    /// A split that `dataset_dict.json` lists.
    Listed,
    /// A folder beside `dataset_dict.json` that is left from an earlier save.
    Unlisted,
    /// A split in the cache. All builds of a dataset have the same `dataset`, which is its name and its configuration.
    Cached { dataset: String },
}

pub struct Split {
    name: String,
    origin: Origin,
    /// The folder's path from the root. It is empty or ends in `/`.
    folder: String,
    /// The paths from the root of the split's files that the walk found.
    files: BTreeSet<Box<str>>,
}

impl Split {
    fn new<'a>(name: &str, origin: Origin, folder: &str, files: impl Iterator<Item = &'a Found>) -> Self {
        Self { name: name.into(), origin, folder: folder.into(), files: files.map(|file| file.name.clone()).collect() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether metadata calls this a split. Datasets that were saved one by one are often shards of a larger dataset.
    pub fn is_declared(&self) -> bool {
        self.origin != Origin::Saved
    }

    fn is_cached(&self) -> bool {
        matches!(self.origin, Origin::Cached { .. })
    }

    pub fn has(&self, file: &Found) -> bool {
        self.files.contains(&file.name)
    }

    /// Whether the file lies in the split's folder, or below it.
    pub fn surrounds(&self, file: &Found) -> bool {
        file.name.starts_with(&self.folder)
    }
}

/// A file that is not there reads as `null`. So does a damaged file, if the data is read as mere bytes.
fn read_json(walk: &Walk, file: &Location) -> Result<Value, Diagnostic> {
    match read(file, MAX_JSON_BYTES)?.map(|bytes| serde_json::from_slice(&bytes)) {
        Some(Ok(json)) => Ok(json),
        Some(Err(error)) if !walk.pattern.wants_bytes => {
            let message = format!("{} should list a dataset's splits, but is not JSON: {error}", file.path.display());
            Err(Diagnostic::new(Code::CorruptFile, message).on(&file.path).help("copy it again"))
        }
        _ => Ok(Value::Null),
    }
}

fn listed_splits(walk: &Walk, folder: &str) -> Result<Vec<String>, Diagnostic> {
    let dict = read_json(walk, &walk.root.join(folder).join(DICT))?;
    Ok(dict["splits"].as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from).collect())
}

/// Whether a `DatasetDict` that was saved in `folder` has a split of this name.
pub fn is_listed_split(walk: &Walk, folder: &str, name: &str) -> bool {
    listed_splits(walk, folder).is_ok_and(|splits| splits.iter().any(|split| split == name))
}

/// Whether the glob spells out a folder's name.
fn is_spelt_out(walk: &Walk, name: &str) -> bool {
    walk.pattern.text.split(['/', '{', ',', '}']).any(|part| part == name)
}

/// Fails if the glob asks for a file that is not there. `absent` is the file or its folder.
fn check_is_unwanted(walk: &Walk, file: &str, absent: &str, split: &str) -> Result<(), Diagnostic> {
    if walk.pattern.wants_bytes || !walk.pattern.matches(file) {
        return Ok(());
    }
    let path = walk.root.path.join(absent);
    let message = format!("{} is missing from the split `{split}` of a Hugging Face dataset", path.display());
    Err(Diagnostic::new(Code::MissingData, message)
        .on(&path)
        .help("copy it again, or narrow the glob to the files that are there"))
}

fn saved_split(walk: &Walk, folder: &str, streams: &[&Found]) -> Result<Split, Diagnostic> {
    let path = folder.trim_end_matches('/');
    let (parent, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    let listed = if folder.is_empty() { Vec::new() } else { listed_splits(walk, parent)? };
    for split in &listed {
        let state = format!("{parent}{split}/{STATE}");
        if !walk.root.join(&state).exists().unwrap_or(true) {
            check_is_unwanted(walk, &format!("{parent}{split}/data-00000-of-00001{ENDING}"), &state, split)?;
        }
    }
    let origin = match listed.iter().any(|split| split == name) {
        true => Origin::Listed,
        false if listed.is_empty() => Origin::Saved,
        false => Origin::Unlisted,
    };
    Ok(Split::new(name, origin, folder, streams.iter().copied()))
}

/// Takes `STEM-00001-of-00004.arrow` or `STEM.arrow` apart into the stem and the number of shards.
fn stem_and_shards(name: &str) -> Option<(&str, Option<u16>)> {
    let name = name.strip_suffix(ENDING)?;
    let sharded = name.rsplit_once("-of-").and_then(|(rest, shards)| Some((rest.rsplit_once('-')?.0, shards)));
    Some(sharded.map_or((name, None), |(stem, shards)| (stem, shards.parse().ok())))
}

/// The files of a split in the cache have the stem `DATASET-SPLIT`, with the dataset's name in snake case.
fn cached_splits(walk: &Walk, folder: &str, streams: &[&Found]) -> Result<Vec<Split>, Diagnostic> {
    let location = walk.root.join(folder);
    let info = read_json(walk, &location.join(INFO))?;
    let Some(dataset_name) = info["dataset_name"].as_str().or(info["builder_name"].as_str()) else {
        return Ok(Vec::new());
    };
    let dataset = format!("{dataset_name}/{}", info["config_name"]);
    let letters = |name: &str| name.replace('_', "").to_lowercase();
    let names: BTreeSet<String> = names_in(&location)?.into_iter().collect();
    let mut splits = Vec::new();
    for (split, details) in info["splits"].as_object().into_iter().flatten() {
        let wanted_stem = format!("{dataset_name}-{split}");
        let is_own = |stem: &str| stem.ends_with(&format!("-{split}")) && letters(stem) == letters(&wanted_stem);
        let first = names.iter().filter_map(|name| stem_and_shards(name)).find(|(stem, _)| is_own(stem));
        if first.is_none() && details["num_examples"] == 0 {
            continue;
        }
        let (stem, shards) = first.unwrap_or((&wanted_stem, None));
        let own_names: BTreeSet<String> = match shards {
            Some(shards) => (0..shards).map(|shard| format!("{stem}-{shard:05}-of-{shards:05}{ENDING}")).collect(),
            None => [format!("{stem}{ENDING}")].into(),
        };
        for absent in own_names.difference(&names) {
            let absent = format!("{folder}{absent}");
            check_is_unwanted(walk, &absent, &absent, split)?;
        }
        let files = streams.iter().copied().filter(|file| own_names.contains(&file.name[folder.len()..]));
        splits.push(Split::new(split, Origin::Cached { dataset: dataset.clone() }, folder, files));
    }
    Ok(splits)
}

/// The Arrow files that lie directly in `folder`, among the sorted `files`.
fn streams_in<'a>(files: &'a [Found], folder: &str) -> Vec<&'a Found> {
    let start = files.partition_point(|file| *file.name < *folder);
    let below = files[start..].iter().take_while(|file| file.name.starts_with(folder));
    below.filter(|file| file.name.ends_with(ENDING) && !file.name[folder.len()..].contains('/')).collect()
}

/// Finds the splits in the datasets' `folders`, and takes the copies that no loader reads out of the sorted `files`.
pub(super) fn keep_splits(walk: &Walk, folders: &[&str], files: &mut Vec<Found>) -> Result<Vec<Split>, Diagnostic> {
    let splits_in = |folder: &str| match streams_in(files, folder) {
        streams if streams.is_empty() => Ok(Vec::new()),
        streams if walk.root.join(folder).join(STATE).exists().unwrap_or(true) => {
            saved_split(walk, folder, &streams).map(|split| vec![split])
        }
        streams => cached_splits(walk, folder, &streams),
    };
    let found: Vec<_> = folders.par_iter().map(|folder| splits_in(folder).map_err(Box::new)).collect();
    let found: Vec<Vec<Split>> = found.into_iter().collect::<Result<_, _>>().map_err(|error| *error)?;
    let mut splits: Vec<Split> = found.into_iter().flatten().filter(|split| !split.files.is_empty()).collect();
    splits.sort_by(|a, b| (&a.folder, &a.name).cmp(&(&b.folder, &b.name)));

    // `load_from_disk` reads nothing in the folders below a dataset.
    let saved = splits.iter().filter(|split| !split.is_cached());
    let saved: HashSet<String> = saved.map(|split| split.folder.clone()).collect();
    let is_nested = |folder: &str| folder.char_indices().any(|(end, _)| saved.contains(&folder[..end]));
    let is_stale = |split: &Split| {
        let is_left_over = split.origin == Origin::Unlisted || is_nested(&split.folder);
        is_left_over && !split.is_cached() && !is_spelt_out(walk, &split.name)
    };
    let (stale, splits): (Vec<Split>, Vec<Split>) = splits.into_iter().partition(is_stale);
    let mut stale: BTreeSet<Box<str>> = stale.into_iter().flat_map(|split| split.files).collect();
    // `map` stores its result beside the splits under any name. A glob that matches no split asks for such a result.
    for build in splits.chunk_by(|a, b| a.folder == b.folder).filter(|build| build[0].is_cached()) {
        let is_result = |file: &&Found| !build.iter().any(|split| split.has(file));
        stale.extend(streams_in(files, &build[0].folder).into_iter().filter(is_result).map(|file| file.name.clone()));
    }
    if let Some(first) = stale.first() {
        let count = human::counted(stale.len() as u64, "file");
        walk.note(format!("passed over: {count} such as {first}, in no split of the Hugging Face dataset"));
        files.retain(|file| !stale.contains(&file.name));
    }
    if !walk.pattern.wants_bytes {
        check_builds(walk, &splits)?;
    }
    Ok(splits)
}

/// Fails if the glob matches several builds of a dataset, unless it names each. They may hold the same rows.
fn check_builds(walk: &Walk, splits: &[Split]) -> Result<(), Diagnostic> {
    let mut builds: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for split in splits {
        if let Origin::Cached { dataset } = &split.origin {
            builds.entry(dataset).or_default().insert(&split.folder);
        }
    }
    for folders in builds.values().filter(|folders| folders.len() > 1) {
        let is_shared = |name: &str| folders.iter().all(|folder| folder.split('/').any(|part| part == name));
        let is_named = |folder: &&str| folder.split('/').any(|name| !is_shared(name) && is_spelt_out(walk, name));
        if !folders.iter().all(is_named) {
            return Err(ambiguous(walk.root, "builds of a Hugging Face dataset, which may be copies", folders));
        }
    }
    Ok(())
}

fn ambiguous(root: &Location, what: &str, folders: &BTreeSet<&str>) -> Diagnostic {
    let named = human::series(folders.iter().take(MAX_NAMED).map(|folder| format!("./{folder}")), "or");
    let message = format!("{} holds {} {what}, and a loader reads only one", root.path.display(), folders.len());
    Diagnostic::new(Code::AmbiguousData, message)
        .on(&root.path)
        .help(format!("name one folder in the path or the glob, such as {named}"))
}

/// Fails if the splits belong to a cached dataset and to any other dataset.
pub fn check_is_one_dataset(root: &Location, splits: &[Split]) -> Result<(), Diagnostic> {
    let folders: BTreeSet<&str> = splits.iter().map(|split| &*split.folder).collect();
    if folders.len() > 1 && splits.iter().any(Split::is_cached) {
        return Err(ambiguous(root, "cached or saved Hugging Face datasets", &folders));
    }
    Ok(())
}
