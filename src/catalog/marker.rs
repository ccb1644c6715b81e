//! The file that says that a folder is wlrun's, what it holds, and how much of that is there.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::diagnostic::{Code, Diagnostic};
use crate::spec::Content;
use crate::storage::Directory;

pub const NAME: &str = ".wlrun-dataset.json";
pub const DRAFT_NAME: &str = ".wlrun-dataset.new";
const SCHEMA: &str = "wlrun.dataset/1";
/// Enough for the most columns that a table may have.
const LARGEST: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    schema: String,
    /// Follows from the two counts; it is stored for people and scripts.
    state: State,
    /// The names below this index are wlrun's.
    pub files: u64,
    /// The files below this index are whole.
    pub complete_files: u64,
    /// Whether the other files were written front to back, so that their lengths show how far they got.
    pub written_in_order: bool,
    pub spec: Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Partial,
    Complete,
}

impl Marker {
    pub fn empty(spec: &Content) -> Self {
        Self {
            schema: SCHEMA.into(),
            state: State::Partial,
            files: 0,
            complete_files: 0,
            written_in_order: true,
            spec: spec.at_rest(),
        }
    }

    pub fn read(folder: &Path) -> Result<Option<Self>, Diagnostic> {
        let (path, mut bytes) = (folder.join(NAME), Vec::new());
        match File::open(&path).and_then(|file| file.take(LARGEST).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| Diagnostic::io("read", &path, &error))?,
        };
        let unusable = |reason: String| {
            Diagnostic::new(Code::BadMarker, format!("cannot use {}: {reason}", path.display())).on(&path)
        };
        let damaged = |error: serde_json::Error| {
            unusable(error.to_string())
                .help("it is damaged, or a newer wlrun wrote it; remove the folder by hand to start afresh")
        };
        let json: serde_json::Value = serde_json::from_slice(&bytes).map_err(damaged)?;
        if let Some(schema) = json["schema"].as_str().filter(|schema| *schema != SCHEMA) {
            return Err(
                unusable(format!("its format is {schema}, and this wlrun reads {SCHEMA}")).help("use a newer wlrun")
            );
        }
        let marker: Self = serde_json::from_value(json).map_err(damaged)?;
        if marker.complete_files > marker.files {
            return Err(unusable("it counts more complete files than files".into()));
        }
        Ok(Some(marker))
    }

    /// Replaces the marker atomically and durably.
    pub fn write(&mut self, directory: &Directory) -> Result<(), Diagnostic> {
        let is_complete = self.files > 0 && self.complete_files == self.files;
        self.state = if is_complete { State::Complete } else { State::Partial };
        self.written_in_order |= is_complete;
        let (draft, path) = (directory.path.join(DRAFT_NAME), directory.path.join(NAME));
        let write = || {
            let mut file = File::create(&draft)?;
            file.write_all((serde_json::to_string_pretty(self)? + "\n").as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            directory.sync()
        };
        write().map_err(|error| Diagnostic::io("write", &path, &error))
    }

    pub fn check_spec(&self, wanted: &Content, name: &str, folder: &Path) -> Result<(), Diagnostic> {
        let wanted = &wanted.at_rest();
        if self.spec == *wanted {
            return Ok(());
        }
        let [found, wanted] = [&self.spec, wanted].map(|spec| serde_json::to_value(spec).unwrap_or_default());
        let mut message = format!("{} holds a dataset that differs from `{name}`", folder.display());
        let keys: BTreeSet<&String> =
            [&found, &wanted].into_iter().flat_map(|spec| spec.as_object()).flat_map(|spec| spec.keys()).collect();
        for key in keys.into_iter().filter(|key| found[key] != wanted[key]) {
            message += &format!("\n{key} on storage:  {}\n{key} in workload: {}", found[key], wanted[key]);
        }
        Err(Diagnostic::new(Code::DifferentDataset, message)
            .on(folder)
            .help(format!("remove it with `wlrun clean`, or keep both by giving `{name}` another `path`")))
    }
}
