//! Finds the live files of an Iceberg table. Its newest metadata file names the current snapshot, whose manifest list
//! names the manifests, which name the data files.

use std::collections::BTreeSet;
use std::io::Read;

use flate2::read::MultiGzDecoder;
use rayon::prelude::*;
use serde_json::Value;

use super::table::{self, MAX_METADATA_BYTES, Snapshot, Unreadable};
use super::{avro, names_in};
use crate::base::supervise::Cancel;
use crate::storage::Location;

pub const METADATA: &str = "metadata";
pub const DATA: &str = "data";
const MAX_FORMAT_VERSION: u64 = 3;
/// The `status` of a manifest's entry whose file has left the table.
const DELETED: u64 = 2;

pub fn snapshot(table: &Location, cancel: &Cancel) -> Result<Option<Snapshot>, Unreadable> {
    let names = names_in(&table.join(METADATA))?;
    let Some(newest) = names.iter().filter_map(|name| version_of(name)).max() else { return Ok(None) };
    let mut candidates = Vec::from_iter(names.iter().filter(|name| version_of(name) == Some(newest)));
    candidates.sort();
    let name = format!("{METADATA}/{}", candidates[0]);
    let metadata = read_json(table, &name)?;
    // Another tool's file may have such a name, but none of these keys.
    if ["format-version", "table-uuid", "current-snapshot-id"].iter().all(|key| metadata.get(key).is_none()) {
        return Ok(None);
    }
    let format_version = metadata["format-version"].as_u64();
    let format_version =
        format_version.ok_or_else(|| Unreadable::in_file(&name, "its `format-version` is no whole number"))?;
    if let [first, second, ..] = candidates[..] {
        return Err(Unreadable::because(format!("only its catalog knows whether {first} or {second} is current")));
    }
    if format_version > MAX_FORMAT_VERSION {
        return Err(Unreadable::because(format!("it has version {format_version} of the table format")));
    }
    let lacks = |file: &str, key: &str| Unreadable::in_file(file, format!("it lacks `{key}`"));
    let base = metadata["location"].as_str().ok_or_else(|| lacks(&name, "location"))?;
    let mut snapshot = Snapshot { files: BTreeSet::new(), deleted_rows: None };
    let current = &metadata["current-snapshot-id"];
    if current.is_null() || *current == -1 {
        return Ok(Some(snapshot));
    }
    let snapshots = metadata["snapshots"].as_array().into_iter().flatten();
    let current = snapshots.into_iter().find(|snapshot| snapshot["snapshot-id"] == *current);
    let current = current.ok_or_else(|| Unreadable::in_file(&name, "it lacks its current snapshot"))?;
    let path_in = |file: &str, key: &str, path: &Value| {
        table::relative_path(path.as_str().ok_or_else(|| lacks(file, key))?, base)
    };
    let manifests: Vec<String> = match current["manifests"].as_array() {
        // The first version of the format may list the manifests in place.
        Some(paths) => paths.iter().map(|path| path_in(&name, "manifests", path)).collect::<Result<_, _>>()?,
        None => {
            let list = path_in(&name, "manifest-list", &current["manifest-list"])?;
            let entries = read_avro(table, &list, &["manifest_path"])?;
            let paths = entries.iter().map(|entry| path_in(&list, "manifest_path", &entry["manifest_path"]));
            paths.collect::<Result<_, _>>()?
        }
    };
    let read_manifest = |manifest: &String| {
        cancel.check()?;
        read_avro(table, manifest, &["status", "data_file", "content", "file_path"])
    };
    let contents: Vec<_> = manifests.par_iter().map(read_manifest).collect();
    for (manifest, entries) in manifests.iter().zip(contents) {
        for entry in entries?.iter().filter(|entry| entry["status"] != DELETED) {
            let file = &entry["data_file"];
            let path = path_in(manifest, "file_path", &file["file_path"])?;
            if file["content"].as_u64().unwrap_or(0) == 0 {
                snapshot.files.insert(path);
            } else {
                snapshot.deleted_rows.get_or_insert_with(|| format!("it has delete files such as {path}"));
            }
        }
    }
    Ok(Some(snapshot))
}

/// The version of a metadata file, whose name is like `v7.metadata.json` or `00007-UUID.gz.metadata.json`.
fn version_of(name: &str) -> Option<u64> {
    let stem = name.strip_suffix(".gz").unwrap_or(name).strip_suffix(".metadata.json")?;
    let stem = stem.strip_suffix(".gz").unwrap_or(stem);
    stem.strip_prefix('v').or_else(|| Some(stem.split_once('-')?.0))?.parse().ok()
}

fn read_json(table: &Location, name: &str) -> Result<Value, Unreadable> {
    let bytes = table::read(table, name)?;
    let parsed = if name.contains(".gz") {
        serde_json::from_reader(std::io::BufReader::new(MultiGzDecoder::new(&bytes[..]).take(MAX_METADATA_BYTES)))
    } else {
        serde_json::from_slice(&bytes)
    };
    parsed.map_err(|error| Unreadable::in_file(name, error))
}

fn read_avro(table: &Location, name: &str, fields: &[&str]) -> Result<Vec<Value>, Unreadable> {
    avro::records(&table::read(table, name)?, fields).map_err(|refusal| match refusal {
        avro::Refusal::Damaged(reason) => Unreadable::in_file(name, reason),
        avro::Refusal::Codec(codec) => Unreadable::because(format!("wlrun lacks the Avro codec `{codec}` of {name}")),
    })
}
