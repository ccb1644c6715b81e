//! Finds the arrays of a folder, which is one array or a group of arrays.

use std::collections::BTreeMap;

use super::METADATA;
use super::metadata::parse_json;
use super::read::ArrayFolder;
use crate::format::about::About;
use crate::format::arrays::{ArrayFile, StoredArray};
use crate::format::interface::Index;
use crate::format::{Corruption, Store};

pub fn index(store: &dyn Store) -> Result<Index, Corruption> {
    let mut markers = METADATA.into_iter().chain([".zgroup"]).map(|name| store.beside(&format!("/{name}")));
    if markers.find_map(Result::transpose).transpose()?.is_none() {
        return Err(Corruption::new("it is no folder with a `zarr.json`, `.zarray` or `.zgroup`"));
    }
    let mut objects = store.list().map_err(Corruption::new)?;
    // Hidden folders, such as `.git`, hold no arrays.
    objects.retain(|(name, _)| !name.rsplit('/').skip(1).any(|folder| folder.starts_with('.')));
    let stored_bytes = objects.iter().map(|(_, len)| len).sum();
    let mut folders = array_folders(store, &objects)?;
    for (name, len) in &objects {
        let mut starts = [0].into_iter().chain(name.match_indices('/').map(|(slash, _)| slash + 1));
        if let Some(start) = starts.find(|start| folders.contains_key(&name[..*start]))
            && let Some(folder) = folders.get_mut(&name[..start])
        {
            folder.objects.push((&name[start..], *len));
        }
    }
    if let Some(root) = folders.get("") {
        let StoredArray { about, compression, layout, .. } = root.read(store);
        let about = About { array: Some(about), compression, ..About::default() };
        return Ok(Index { layout: layout?.in_file(stored_bytes, Vec::new()), about });
    }
    let read = |folder: &ArrayFolder| {
        let array = folder.read(store);
        StoredArray { layout: array.layout.map_err(|corruption| corruption.in_array(&array.path)), ..array }
    };
    let arrays = folders.values().map(read).collect();
    ArrayFile { arrays, stored_bytes, metadata: Vec::new() }.index_folders(store.options())
}

/// The folders that are arrays, by their paths. A path is empty or ends in `/`.
fn array_folders<'a>(
    store: &dyn Store,
    objects: &'a [(String, u64)],
) -> Result<BTreeMap<&'a str, ArrayFolder<'a>>, Corruption> {
    let mut folders = BTreeMap::new();
    // Version 3 comes last, and so wins in a folder that has both.
    for metadata in METADATA.into_iter().rev() {
        for (name, _) in objects {
            let path = name.strip_suffix(metadata).filter(|path| path.is_empty() || path.ends_with('/'));
            let Some(path) = path else { continue };
            let object =
                store.beside(&format!("/{name}"))?.ok_or_else(|| Corruption::new(format!("its {name} is gone")))?;
            let metadata_len = object.size();
            let json = parse_json(&object.bytes("the metadata", 0, metadata_len)?).map_err(|error| {
                Corruption::new(format!("its {name}, which ends at offset {metadata_len}, is not JSON: {error}"))
            })?;
            if json["node_type"] != "group" {
                folders.insert(path, ArrayFolder { path, metadata, metadata_len, json, objects: Vec::new() });
            }
        }
    }
    Ok(folders)
}
