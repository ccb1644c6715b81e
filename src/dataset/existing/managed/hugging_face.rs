//! The folders of Hugging Face's libraries: a repository in the hub's cache, and a dataset that `datasets` has cached
//! or saved.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Selection, names_in};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::dataset::existing::walk::{Found, Pattern, Walk};
use crate::storage::Location;

pub const SNAPSHOTS: &str = "snapshots";
pub const INFO: &str = "dataset_info.json";
const BLOBS: &str = "blobs";
const REFS: &str = "refs";
pub const STATE: &str = "state.json";
/// `map` and `filter` store their results in files whose names start like this.
const RESULT_PREFIX: &str = "cache-";
const MAX_REF_BYTES: u64 = 256;
const MAX_STATE_BYTES: u64 = 64 << 20;

pub(super) fn read(file: &Location, max_bytes: u64) -> Result<Option<Vec<u8>>, Diagnostic> {
    file.read(max_bytes).map_err(|error| file.fault("read", &error))
}

/// In the hub's cache, `blobs` holds the content, and each revision has a folder of links to it in `snapshots`.
/// `refs/main` names the revision that a loader takes by default.
pub(super) fn select_snapshot(repository: &Location, glob: &str) -> Result<Option<Selection>, Diagnostic> {
    let has = |name| repository.join(name).exists().unwrap_or(false);
    if !has(REFS) && !has(BLOBS) {
        return Ok(None);
    }
    let mut revisions = names_in(&repository.join(SNAPSHOTS))?;
    revisions.retain(|name| !name.starts_with('.'));
    revisions.sort();
    let mut glob_parts = glob.split('/');
    if revisions.is_empty() || glob_parts.any(|part| part == BLOBS || revisions.iter().any(|name| name == part)) {
        return Ok(None);
    }
    let main = read(&repository.join(REFS).join("main"), MAX_REF_BYTES)?.unwrap_or_default();
    let main = String::from_utf8_lossy(&main);
    let current = match (&revisions[..], revisions.iter().find(|name| *name == main.trim())) {
        (_, Some(current)) | ([current], None) => format!("{SNAPSHOTS}/{current}/"),
        _ => {
            let message = format!(
                "{} is in a Hugging Face cache, and `refs/main` names none of its {}",
                repository.path.display(),
                human::counted(revisions.len() as u64, "snapshot")
            );
            return Err(Diagnostic::new(Code::DifferentDataset, message)
                .on(&repository.path)
                .help(format!("give the path of one snapshot, such as {SNAPSHOTS}/{}", revisions[0])));
        }
    };
    let is_stale = move |path: &str| {
        let top = path.split('/').next().unwrap_or(path);
        [SNAPSHOTS, BLOBS, REFS].contains(&top) && !path.starts_with(&current)
    };
    Ok(Some(Selection { noun: "a Hugging Face cache", required: BTreeSet::new(), is_stale: Box::new(is_stale) }))
}

/// `save_to_disk` lists a dataset's files in `state.json`. A dataset in the cache has no such list.
pub(super) fn select_saved(folder: &Location, pattern: &Pattern) -> Result<Option<Selection>, Diagnostic> {
    if pattern.text.rsplit('/').next().is_some_and(|name| name.starts_with(RESULT_PREFIX)) {
        return Ok(None);
    }
    let file = folder.join(STATE);
    let state: Value = match read(&file, MAX_STATE_BYTES)?.map(|bytes| serde_json::from_slice(&bytes)) {
        Some(Ok(state)) => state,
        Some(Err(error)) if !pattern.wants_bytes => {
            let message = format!("{} should list a dataset's files, but is not JSON: {error}", file.path.display());
            return Err(Diagnostic::new(Code::CorruptFile, message)
                .on(&file.path)
                .help("copy it again, or remove it to read all of the folder's files"));
        }
        _ => Value::Null,
    };
    let listed = state["_data_files"].as_array().into_iter().flatten().filter_map(|file| file["filename"].as_str());
    let required: BTreeSet<String> = listed.filter(|name| !name.contains('/')).map(String::from).collect();
    let has_list = !required.is_empty();
    let is_stale = move |path: &str| {
        let is_unfinished = path.starts_with("tmp") && !path.contains('.');
        let is_unlisted = path.ends_with(".arrow") && (has_list || path.starts_with(RESULT_PREFIX));
        !path.contains('/') && (is_unfinished || is_unlisted)
    };
    Ok(Some(Selection { noun: "a Hugging Face dataset", required, is_stale: Box::new(is_stale) }))
}

/// The cache of `datasets` keeps in `downloads` the files from which it built its datasets. A dataset lies in
/// `NAME/CONFIG/VERSION/HASH`, beside `downloads`.
pub(super) fn drop_downloads<'a>(walk: &Walk, datasets: impl Iterator<Item = &'a str>, files: &mut Vec<Found>) {
    let downloads_beside = |dataset: &'a str| {
        let cache_len = dataset.rmatch_indices('/').nth(4).map_or(0, |(slash, _)| slash + 1);
        let downloads = format!("{}downloads/", &dataset[..cache_len]);
        (dataset.matches('/').count() > 1 && !dataset.starts_with(&downloads)).then_some(downloads)
    };
    for downloads in BTreeSet::from_iter(datasets.filter_map(downloads_beside)) {
        let count = files.len();
        files.retain(|file| !file.name.starts_with(&downloads));
        if files.len() < count {
            walk.note(format!("passed over: {downloads}, from which Hugging Face built the cached datasets"));
        }
    }
}
