//! Datasets with `layout = dlio`, which either tool may have generated and the other can read.

use std::path::Path;

use super::marker::{self, Marker};
use super::ownership::Foreign;
use super::{Located, lock};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::lang::spec::{ArrayScope, BoundWorkload, Convention, Dataset, Existing, Generated, Sample, ScanOptions};
use crate::storage::{Directory, Location};

/// DLIO lists both of these folders, and fails if one is missing.
const SPLITS: [&str; 2] = ["train", "valid"];

fn applies(dataset: &Generated) -> bool {
    dataset.content.layout == Some(Convention::Dlio)
}

/// The folder that holds a dataset's marker and lock. DLIO fails on a file that lies among subfolders, so with DLIO's
/// layout they go into the first subfolder.
pub fn marker_folder(dataset: &Generated, folder: &Location) -> Result<Location, Diagnostic> {
    // Also look for the marker of a dataset with another number of subfolders. On a store, where looking is expensive,
    // do so only for DLIO's layout.
    for digits in (0..20).take_while(|_| applies(dataset) || !folder.is_remote()) {
        let location = if digits == 0 { folder.clone() } else { folder.join("0".repeat(digits)) };
        let is_dlios = |marker: Marker| marker.spec.layout == Some(Convention::Dlio);
        if digits > 0 && location.path.is_symlink() {
            continue;
        }
        if location.has(marker::NAME)? && (digits == 0 || Marker::read(&location)?.is_some_and(is_dlios)) {
            return Ok(location);
        }
    }
    if dataset.content.folders == 0 || !applies(dataset) {
        return Ok(folder.clone());
    }
    let first = dataset.content.folder_name(0);
    if folder.join(&first).path.is_symlink() {
        return Err(Foreign::obstacle(&Directory::open(folder)?, &first).into());
    }
    Ok(folder.join(first))
}

/// The folders that DLIO expects beside a dataset's.
pub fn siblings(dataset: &Generated, folder: &Location) -> Vec<Location> {
    let is_split = applies(dataset) && SPLITS.iter().any(|split| folder.path.ends_with(split));
    let parent = if is_split { folder.ancestors().nth(1) } else { None };
    parent.iter().flat_map(|parent| SPLITS.map(|split| parent.join(split))).collect()
}

/// Returns the dataset as it is on storage, if that differs from its declaration. Either DLIO generated the files,
/// which wlrun then only reads, or wlrun generated them for a different file count, which gave them other names, or
/// with the declared sizes in place of DLIO's.
pub fn as_found(dataset: &Generated, data: &Path) -> Result<Option<Dataset>, Diagnostic> {
    if !applies(dataset) {
        return Ok(None);
    }
    let folder = dataset.location(data)?;
    let marker_folder = marker_folder(dataset, &folder)?;
    if let Some(marker) = Marker::read(&marker_folder)? {
        let mut stored = dataset.clone();
        if dataset.has_default_names {
            stored.content.names = marker.spec.names;
        }
        if dataset.declared_sample.as_ref() == Some(&marker.spec.sample) {
            stored.content.sample = marker.spec.sample;
        }
        return Ok(Some(Dataset::Generated(stored)));
    }
    if lock::was_taken(&marker_folder)? || !holds_files(&folder, 1)? {
        return Ok(None);
    }
    let content = &dataset.content;
    let within = if content.folders > 0 { "*/" } else { "" };
    let packing = if content.shrinks() { ".gz" } else { "" };
    Ok(Some(Dataset::Existing(Existing {
        name: dataset.name.clone(),
        glob: format!("{}/{within}*.{}{packing}", globset::escape(&dataset.path), content.extension()),
        span: dataset.span.clone(),
        root: dataset.root.clone(),
        default_root: None,
        connection: dataset.connection.clone(),
        format: Some(content.format),
        files: Some(dataset.files),
        samples_per_file: Some(content.samples_per_file),
        samples_per_chunk: None,
        sample_bytes: None,
        seed: content.seed,
        is_from_dlio: true,
        copy_of: None,
        options: ScanOptions {
            array_scope: ArrayScope::Largest,
            header: content.format.is_text().then_some(true),
            ..ScanOptions::default()
        },
    })))
}

/// A warning for each dataset with `layout = dlio_exact` that [`as_found`] found with the declared sizes.
pub fn sizes_unlike_dlios(workload: &BoundWorkload) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for dataset in workload.parts().iter().flat_map(|part| &part.datasets).filter_map(Dataset::generated) {
        if let Some(Sample::Bytes(declared)) = dataset.declared_sample
            && dataset.content.sample != Sample::Bytes(declared.as_rectangles())
        {
            let message =
                format!("the stored samples of `{}` have other sizes than DLIO would give them", dataset.name);
            let warning =
                Diagnostic::new(Code::DlioDiffers, message).at(&dataset.span, "generated with the declared sizes");
            warnings.push(warning.help("to get DLIO's sizes, run `wlrun clean` first").warning());
        }
    }
    warnings
}

fn holds_files(folder: &Location, depth: usize) -> Result<bool, Diagnostic> {
    let holds = |name: &str| {
        let inner = folder.join(name);
        // A store's listing shows only folders that hold files.
        inner.is_remote() || !inner.path.is_dir() || (depth > 0 && holds_files(&inner, depth - 1) == Ok(true))
    };
    let found = folder.find(|name| !name.starts_with('.') && holds(name));
    found.map(|name| name.is_some()).map_err(|error| folder.fault("list", &error))
}
