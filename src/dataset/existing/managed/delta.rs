//! Replays the log of a Delta Lake table: its newest whole checkpoint, and then the commits after that checkpoint.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use percent_encoding::percent_decode_str;
use rayon::prelude::*;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::names_in;
use super::table::{self, Snapshot, Unreadable};
use crate::base::supervise::Cancel;
use crate::format::{Corruption, guarded};
use crate::storage::Location;

pub const LOG: &str = "_delta_log";
const MAX_READER_VERSION: u64 = 3;
/// The reader features that this module handles, or that do not change which files are live.
const KNOWN_FEATURES: [&str; 8] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantType",
];
/// The columns of a checkpoint that the replay needs.
const COLUMNS: [&str; 5] = [
    "add.path",
    "add.deletionVector.storageType",
    "sidecar.path",
    "protocol.minReaderVersion",
    "protocol.readerFeatures",
];

/// One line of a commit, or one row of a checkpoint.
#[derive(Deserialize)]
struct Action {
    add: Option<File>,
    remove: Option<File>,
    /// A sidecar is a file that holds more of a checkpoint.
    sidecar: Option<File>,
    protocol: Option<Protocol>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    /// The path is a URI, with percent escapes.
    path: String,
    deletion_vector: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Protocol {
    min_reader_version: u64,
    reader_features: Option<Vec<String>>,
}

pub fn snapshot(table: &Location, cancel: &Cancel) -> Result<Option<Snapshot>, Unreadable> {
    let (checkpoint, commits) = files_to_replay(&names_in(&table.join(LOG))?)?;
    let read_all = |names: &[String]| {
        let results: Vec<_> = names.par_iter().map(|name| read_actions(table, name, cancel)).collect();
        results.into_iter().collect::<Result<Vec<_>, _>>()
    };
    let mut base: Vec<Action> = read_all(&checkpoint)?.into_iter().flatten().collect();
    let sidecar_name = |file: &File| format!("_sidecars/{}", unescaped(file.path.rsplit('/').next().unwrap_or("")));
    let sidecars = Vec::from_iter(base.iter().filter_map(|action| action.sidecar.as_ref()).map(sidecar_name));
    base.extend(read_all(&sidecars)?.into_iter().flatten());

    // The map tells of each live file whether it has a deletion vector.
    let mut live: BTreeMap<String, bool> = BTreeMap::new();
    let mut protocol = None;
    for actions in [base].into_iter().chain(read_all(&commits)?) {
        // The actions of a commit have no order. A file that a commit both removes and adds has a new deletion vector.
        for removed in actions.iter().filter_map(|action| action.remove.as_ref()) {
            live.remove(&unescaped(&removed.path));
        }
        for action in actions {
            live.extend(action.add.map(|added| (unescaped(&added.path), added.deletion_vector.is_some())));
            protocol = action.protocol.or(protocol);
        }
    }
    protocol.ok_or_else(|| Unreadable::because(format!("{LOG} names no protocol")))?.check()?;

    let real = table.path.canonicalize().ok().filter(|_| !table.is_remote());
    let base = real.as_ref().unwrap_or(&table.path).to_string_lossy();
    let with_vector = live.iter().find(|(_, has_vector)| **has_vector);
    Ok(Some(Snapshot {
        deleted_rows: with_vector.map(|(path, _)| format!("files such as {path} have deletion vectors")),
        files: live.keys().map(|path| table::relative_path(path, &base)).collect::<Result<_, _>>()?,
    }))
}

fn unescaped(uri: &str) -> String {
    percent_decode_str(uri).decode_utf8_lossy().into_owned()
}

impl Protocol {
    fn check(self) -> Result<(), Unreadable> {
        let version = self.min_reader_version;
        if version > MAX_READER_VERSION {
            return Err(Unreadable::because(format!("it needs version {version} of the reader protocol")));
        }
        let is_unknown = |feature: &String| !KNOWN_FEATURES.contains(&feature.trim_end_matches("-preview"));
        match self.reader_features.into_iter().flatten().find(is_unknown) {
            Some(feature) => Err(Unreadable::because(format!("wlrun lacks its reader feature `{feature}`"))),
            None => Ok(()),
        }
    }
}

/// Chooses among the log's files. The result has the parts of a checkpoint, and the later commits in their order.
fn files_to_replay(names: &[String]) -> Result<(Vec<String>, Vec<String>), Unreadable> {
    let mut commits = BTreeMap::new();
    // The key has a checkpoint's version and its number of parts.
    let mut checkpoints: BTreeMap<(u64, usize), BTreeMap<usize, &String>> = BTreeMap::new();
    for name in names {
        let pieces = Vec::from_iter(name.split('.'));
        let Some(version) = pieces[0].parse::<u64>().ok().filter(|_| pieces[0].len() == 20) else { continue };
        match pieces[1..] {
            ["json"] => _ = commits.insert(version, name),
            ["checkpoint", "parquet"] | ["checkpoint", _, "parquet" | "json"] => {
                checkpoints.entry((version, 1)).or_default().insert(1, name);
            }
            ["checkpoint", part, parts, "parquet"] => {
                if let (Ok(part), Ok(parts)) = (part.parse(), parts.parse())
                    && (1..=parts).contains(&part)
                {
                    checkpoints.entry((version, parts)).or_default().insert(part, name);
                }
            }
            _ => {}
        }
    }
    let newest = commits.keys().chain(checkpoints.keys().map(|(version, _)| version)).max();
    let newest = *newest.ok_or_else(|| Unreadable::because(format!("{LOG} holds no commit")))?;
    let whole = checkpoints.iter().rfind(|((_, parts), found)| found.len() == *parts);
    let first = whole.map_or(0, |((version, _), _)| version.saturating_add(1));
    let commit = |version| {
        let missing = || Unreadable::because(format!("{LOG}/{version:020}.json is missing"));
        commits.get(&version).map(|name| name.to_string()).ok_or_else(missing)
    };
    let checkpoint = whole.iter().flat_map(|(_, parts)| parts.values()).map(|name| name.to_string()).collect();
    Ok((checkpoint, (first..=newest).map(commit).collect::<Result<_, _>>()?))
}

fn read_actions(table: &Location, name: &str, cancel: &Cancel) -> Result<Vec<Action>, Unreadable> {
    cancel.check()?;
    let name = format!("{LOG}/{name}");
    let bytes = table::read(table, &name)?;
    if bytes.is_empty() {
        return Err(Unreadable::in_file(&name, "it is empty"));
    }
    if name.ends_with(".json") {
        let actions = serde_json::Deserializer::from_slice(&bytes).into_iter();
        return actions.collect::<Result<_, _>>().map_err(|error| Unreadable::in_file(&name, error));
    }
    guarded(|| checkpoint_actions(bytes)).map_err(|corruption| Unreadable::in_file(&name, corruption.reason))
}

/// The files that a checkpoint lists as removed are not among its added files, so they are not read.
fn checkpoint_actions(bytes: Vec<u8>) -> Result<Vec<Action>, Corruption> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(bytes::Bytes::from(bytes), options)?;
    let mask = ProjectionMask::columns(builder.parquet_schema(), COLUMNS);
    let mut actions = Vec::new();
    for batch in builder.with_projection(mask).build()? {
        let batch = batch.map_err(Corruption::new)?;
        for row in 0..batch.num_rows() {
            let text = |path: &[&str]| {
                let Some(column) = field(&batch, row, path) else { return Ok(None) };
                let not_text = || Corruption::new(format!("its column `{}` is not text", path.join(".")));
                let value = column.as_string_opt::<i32>().ok_or_else(not_text)?.value(row);
                Ok::<_, Corruption>(Some(value.to_string()).filter(|value| !value.is_empty()))
            };
            let deletion_vector = text(&["add", "deletionVector", "storageType"])?.map(|_| IgnoredAny);
            actions.push(Action {
                add: text(&["add", "path"])?.map(|path| File { path, deletion_vector }),
                remove: None,
                sidecar: text(&["sidecar", "path"])?.map(|path| File { path, deletion_vector: None }),
                protocol: protocol_in(&batch, row),
            });
        }
    }
    Ok(actions)
}

fn protocol_in(batch: &RecordBatch, row: usize) -> Option<Protocol> {
    let versions = field(batch, row, &["protocol", "minReaderVersion"])?;
    let version = versions.as_primitive_opt::<arrow_array::types::Int32Type>()?.value(row);
    let features = field(batch, row, &["protocol", "readerFeatures"]).and_then(|lists| {
        let list = lists.as_list_opt::<i32>()?.value(row);
        Some(list.as_string_opt::<i32>()?.iter().flatten().map(String::from).collect())
    });
    Some(Protocol { min_reader_version: version as u64, reader_features: features })
}

/// The column of a nested field, or `None` if the field is absent or null in this row.
fn field<'a>(batch: &'a RecordBatch, row: usize, path: &[&str]) -> Option<&'a dyn Array> {
    let mut column = batch.column_by_name(path[0]).filter(|column| column.is_valid(row))?;
    for name in &path[1..] {
        column = column.as_struct_opt()?.column_by_name(name).filter(|column| column.is_valid(row))?;
    }
    Some(column.as_ref())
}
