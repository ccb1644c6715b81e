//! Datasets with `layout = dlio`, which either tool may have generated and the other can read.

use std::fs;
use std::path::{Path, PathBuf};

use super::folder::LOCK_NAME;
use super::marker::{self, Marker};
use crate::diagnostic::Diagnostic;
use crate::spec::{Convention, Dataset, Existing, Generated, local_folder};

/// DLIO lists both of these folders, and fails if one is missing.
const SPLITS: [&str; 2] = ["train", "valid"];

fn applies(dataset: &Generated) -> bool {
    dataset.content.layout == Some(Convention::Dlio)
}

/// Where a dataset's marker and lock are. DLIO stops at a file among subfolders, so they go into the first.
pub fn office(dataset: &Generated, folder: &Path) -> PathBuf {
    // The marker of a dataset with another number of subfolders must be found too.
    let mut places = (0..20).map(|digits| if digits == 0 { folder.into() } else { folder.join("0".repeat(digits)) });
    places.find(|place| place.join(marker::NAME).exists()).unwrap_or_else(|| match dataset.content.folders {
        1.. if applies(dataset) => folder.join(dataset.content.folder_name(0)),
        _ => folder.into(),
    })
}

fn siblings(dataset: &Generated, folder: &Path) -> Vec<PathBuf> {
    let is_split = applies(dataset) && SPLITS.iter().any(|split| folder.ends_with(split));
    SPLITS.iter().filter(|_| is_split).map(|split| folder.with_file_name(split)).collect()
}

pub fn create_siblings(dataset: &Generated, folder: &Path) -> Result<(), Diagnostic> {
    let create = |path: PathBuf| fs::create_dir_all(&path).map_err(|error| Diagnostic::io("create", &path, &error));
    siblings(dataset, folder).into_iter().try_for_each(create)
}

/// Removes them if they are empty.
pub fn remove_siblings(dataset: &Generated, folder: &Path) {
    siblings(dataset, folder).into_iter().for_each(|path| _ = fs::remove_dir(path));
}

/// The dataset as it is on storage, if that differs from its declaration: DLIO's own files, which
/// are then only read, or wlrun's under the names that they got when there were to be more or fewer.
pub fn as_found(dataset: &Generated, data: &Path) -> Result<Option<Dataset>, Diagnostic> {
    let folder = dataset.folder(data);
    if !applies(dataset) || local_folder(&folder).is_err() {
        return Ok(None);
    }
    let office = office(dataset, &folder);
    if let Some(marker) = Marker::read(&office)? {
        let mut renamed = dataset.clone();
        renamed.content.names = marker.spec.names;
        return Ok(dataset.has_default_names.then_some(Dataset::Generated(renamed)));
    }
    if office.join(LOCK_NAME).exists() || !holds_files(&folder, 1) {
        return Ok(None);
    }
    let content = &dataset.content;
    let (within, packing) = (if content.folders > 0 { "*/" } else { "" }, if content.shrinks() { ".gz" } else { "" });
    Ok(Some(Dataset::Existing(Existing {
        name: dataset.name.clone(),
        glob: format!("{}/{within}*.{}{packing}", globset::escape(&dataset.path), content.extension()),
        span: dataset.span.clone(),
        root: dataset.root.clone(),
        format: Some(content.format),
        files: Some(dataset.files),
        samples_per_file: Some(content.samples_per_file),
        samples_per_chunk: None,
        seed: content.seed,
        is_from_dlio: true,
    })))
}

fn holds_files(folder: &Path, depth: usize) -> bool {
    fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| {
        let path = entry.path();
        !entry.file_name().as_encoded_bytes().starts_with(b".")
            && (!path.is_dir() || (depth > 0 && holds_files(&path, depth - 1)))
    })
}
