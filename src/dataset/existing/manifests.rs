//! Narrows the files that a glob matches to the files that their manifests list, as the format's own loader does.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::walk::{Found, Pattern};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::dataset::Faults;
use crate::format::{Corruption, Listed, Manifest};
use crate::storage::Location;

/// A manifest of this size lists about two million files.
const MAX_MANIFEST_BYTES: u64 = 1 << 30;

/// Drops the manifests themselves, the files that they do not list, and second copies of a listed file. A file without
/// a manifest stays.
pub fn keep_listed(root: &Location, pattern: &Pattern, found: &mut Vec<Found>) -> Result<(), Diagnostic> {
    for manifest in Manifest::all() {
        check_lone_manifests(root, pattern, manifest, found)?;
        let candidates = found.iter().filter(|file| manifest.may_list(&file.name));
        let lengths: HashMap<&str, u64> = candidates.filter_map(|file| Some((&*file.name, file.len?))).collect();
        if lengths.is_empty() {
            continue;
        }
        let folders: BTreeSet<&str> = lengths.keys().flat_map(|name| folders_around(name)).collect();
        let mut kept = HashSet::new();
        let mut listing_folders = HashSet::new();
        // A merged manifest in an outer folder counts only for the files that have no nearer manifest.
        let mut uncovered: Vec<&str> = lengths.keys().copied().collect();
        for folder in folders.iter().rev() {
            if !uncovered.iter().any(|name| name.starts_with(folder)) {
                continue;
            }
            let Some(listed) = read(root, manifest, folder)? else { continue };
            for file in listed {
                kept.extend(choose_copy(root, pattern, manifest, folder, &file, &lengths)?);
            }
            uncovered.retain(|name| !name.starts_with(folder));
            listing_folders.insert(folder.to_string());
        }
        let manifests: HashSet<String> = folders.iter().map(|folder| format!("{folder}{}", manifest.name)).collect();
        found.retain(|file| {
            let has_manifest = || folders_around(&file.name).any(|folder| listing_folders.contains(folder));
            let is_named = pattern.literal.is_some();
            let is_unlisted = manifest.may_list(&file.name) && !kept.contains(&*file.name) && has_manifest();
            !manifests.contains(&*file.name) && (is_named || !is_unlisted)
        });
    }
    Ok(())
}

/// Fails for a manifest that is alone in its folder, although it lists files. Another tool's file of the same name stays.
fn check_lone_manifests(
    root: &Location,
    pattern: &Pattern,
    manifest: Manifest,
    found: &[Found],
) -> Result<(), Diagnostic> {
    for (position, file) in found.iter().enumerate() {
        let Some(folder) = file.name.strip_suffix(manifest.name) else { continue };
        // The files are sorted, so any other file of the folder is a neighbour.
        let mut neighbours = found[..position].last().into_iter().chain(found.get(position + 1));
        if folders_around(&file.name).last() != Some(folder) || neighbours.any(|other| other.name.starts_with(folder)) {
            continue;
        }
        let Ok(Some(listed)) = read(root, manifest, folder) else { continue };
        for file in &listed {
            choose_copy(root, pattern, manifest, folder, file, &HashMap::new())?;
        }
        if found.len() == 1 {
            let path = root.path.join(&*file.name);
            let (problem, help) = match listed.len() {
                0 => ("lists no shards", "write the dataset again"),
                _ => ("holds no samples itself", "take the shards that it lists, by their folder or a wider glob"),
            };
            let message = format!("{} is the index of an `{}` dataset, and {problem}", path.display(), manifest.format);
            return Err(Diagnostic::new(Code::MissingData, message).on(&path).help(help));
        }
    }
    Ok(())
}

/// Each folder that a file lies in, from the root down. A folder is empty or ends in `/`.
fn folders_around(name: &str) -> impl Iterator<Item = &str> {
    [""].into_iter().chain(name.match_indices('/').map(|(slash, _)| &name[..=slash]))
}

fn read(root: &Location, manifest: Manifest, folder: &str) -> Result<Option<Vec<Listed>>, Diagnostic> {
    let file = root.join(format!("{folder}{}", manifest.name));
    let bytes = file.read(MAX_MANIFEST_BYTES).map_err(|error| file.fault("read", &error))?;
    let listed = bytes.map(|bytes| manifest.code.read(&bytes)).transpose();
    listed.map_err(|corruption| Faults::Existing(manifest.format).damaged(&file.path, corruption))
}

/// The name of the copy that a loader reads, or `None` if the glob leaves the file out. `lengths` has the files that the
/// glob matches.
fn choose_copy(
    root: &Location,
    pattern: &Pattern,
    manifest: Manifest,
    folder: &str,
    listed: &Listed,
    lengths: &HashMap<&str, u64>,
) -> Result<Option<String>, Diagnostic> {
    let copies = || listed.copies.iter().map(|copy| (format!("{folder}{}", copy.name.trim_start_matches("./")), copy));
    let stored = copies().find_map(|(name, copy)| Some((*lengths.get(&*name)?, name, copy)));
    let Some((len, name, copy)) = stored else {
        let Some((name, _)) = copies().next_back().filter(|_| copies().all(|(name, _)| pattern.matches(&name))) else {
            return Ok(None);
        };
        let path = root.path.join(name);
        let message = format!("{} is missing, but `{}` lists it", path.display(), manifest.name);
        return Err(Diagnostic::new(Code::MissingData, message)
            .on(&path)
            .help("copy it again, or narrow the glob to the files that are there"));
    };
    let corruption = if let Some(codec) = &copy.lacking_codec {
        Corruption::unsupported(format!("wlrun cannot decode {codec}")).or_read_as_bytes()
    } else if len != copy.len {
        let reason = format!("it ends at offset {len}, but `{}` says that it has {} bytes", manifest.name, copy.len);
        Corruption { is_short: len < copy.len, ..Corruption::new(reason) }
    } else {
        return Ok(Some(name));
    };
    Err(Faults::Existing(manifest.format).damaged(&root.path.join(name), corruption))
}
