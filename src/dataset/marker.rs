//! The file that says that a folder is wlrun's, what it holds, and how much of that is there.

use std::collections::BTreeSet;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::ownership::Owner;
use super::{replace, salts};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::format::Files;
use crate::lang::spec::{Content, Generated};
use crate::storage::{Directory, Location};

pub const NAME: &str = ".wlrun-dataset.json";
/// The marker of a model's folder.
pub const LEDGER_NAME: &str = ".wlrun-checkpoints.json";
const SCHEMA: &str = "wlrun.dataset/1";
/// This size is enough for a table with the maximum number of columns.
const MAX_MARKER_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    schema: String,
    /// The state follows from the two counts. It is stored for people and scripts.
    state: State,
    /// The names below this index are wlrun's.
    pub files: u64,
    /// The files below this index are whole.
    pub complete_files: u64,
    /// Whether the other files were written front to back, so that their lengths show how far they got.
    pub written_in_order: bool,
    /// Whether a `rename` has begun and has not given the names back. No file is then stored as complete.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_renaming: bool,
    pub spec: Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Partial,
    Complete,
}

impl Marker {
    pub fn empty(dataset: &Generated) -> Self {
        Self {
            schema: SCHEMA.into(),
            state: State::Partial,
            files: 0,
            complete_files: 0,
            written_in_order: true,
            is_renaming: false,
            spec: Content { salts: vec![salts::initial(dataset)], ..dataset.content.at_rest() },
        }
    }

    pub fn read(folder: &Location) -> Result<Option<Self>, Diagnostic> {
        let file = folder.join(NAME);
        match read_json::<Self>(&file, SCHEMA)? {
            Some(marker) if marker.complete_files > marker.files => {
                Err(unusable(&file.path, "it counts more complete files than files"))
            }
            marker => Ok(marker),
        }
    }

    /// Returns the ownership checker for the files that this marker describes.
    pub fn owner<'a>(&self, directory: &'a Directory, files: &'a Files) -> Owner<'a> {
        Owner::new(directory, files, &self.spec.salts, self.complete_files, self.files)
    }

    pub fn write(&mut self, directory: &Directory) -> Result<(), Diagnostic> {
        let is_complete = self.files > 0 && self.complete_files == self.files;
        self.state = if is_complete { State::Complete } else { State::Partial };
        self.written_in_order |= is_complete;
        if self.is_renaming {
            return write_json(directory, NAME, &Self { state: State::Partial, complete_files: 0, ..self.clone() });
        }
        write_json(directory, NAME, self)
    }
}

pub(super) fn unusable(path: &Path, reason: &str) -> Diagnostic {
    Diagnostic::new(Code::BadMarker, format!("cannot use {}: {reason}", path.display())).on(path)
}

pub fn read_json<T: DeserializeOwned>(file: &Location, schema: &str) -> Result<Option<T>, Diagnostic> {
    if file.path.is_symlink() {
        return Err(unusable(&file.path, "it is a symbolic link"));
    }
    let path = &file.path;
    let Some(bytes) = replace::read(file, MAX_MARKER_BYTES).map_err(|error| file.fault("read", &error))? else {
        return Ok(None);
    };
    let damaged = |error: serde_json::Error| {
        unusable(path, &error.to_string())
            .help("it is damaged, or a newer wlrun wrote it; remove the folder by hand to start afresh")
    };
    let json: serde_json::Value = serde_json::from_slice(&bytes).map_err(damaged)?;
    if let Some(found) = json["schema"].as_str().filter(|found| *found != schema) {
        let reason = format!("its format is {found}, and this wlrun reads {schema}");
        return Err(unusable(path, &reason).help("use a newer wlrun"));
    }
    serde_json::from_value(json).map(Some).map_err(damaged)
}

/// Replaces the file atomically and durably.
pub fn write_json(directory: &Directory, name: &str, content: &impl Serialize) -> Result<(), Diagnostic> {
    let text = serde_json::to_string_pretty(content);
    let text = text.map_err(|error| Diagnostic::io("write", &directory.path().join(name), &error.into()))?;
    replace::write_marker(directory, name, text + "\n")
}

/// Ignores a full disk, because that is when `clean` is needed most. A reader still fails on the missing files.
pub fn unless_disk_full(written: Result<(), Diagnostic>) -> Result<(), Diagnostic> {
    written.or_else(|error| if error.code == Code::DiskFull { Ok(()) } else { Err(error) })
}

/// Fails if the spec `found` in a folder's marker differs from the spec `wanted` by the block `name`. `what` names the
/// folder's content in the message.
pub fn check_spec<T: PartialEq + Serialize>(
    what: &str,
    found: &T,
    wanted: &T,
    name: &str,
    folder: &Path,
) -> Result<(), Diagnostic> {
    if found == wanted {
        return Ok(());
    }
    let [found, wanted] = [found, wanted].map(|spec| serde_json::to_value(spec).unwrap_or_default());
    let mut message = format!("{} holds {what} unlike `{name}`", folder.display());
    let keys: BTreeSet<&String> =
        [&found, &wanted].into_iter().flat_map(|spec| spec.as_object()).flat_map(|spec| spec.keys()).collect();
    for key in keys.into_iter().filter(|key| found[key] != wanted[key]) {
        message += &format!("\n{key} on storage:  {}\n{key} in workload: {}", found[key], wanted[key]);
    }
    Err(Diagnostic::new(Code::DifferentDataset, message)
        .on(folder)
        .help(format!("remove it with `wlrun clean`, or keep both by giving `{name}` another `path`")))
}
