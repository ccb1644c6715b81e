//! The file that says that a folder holds a copy of existing data, and which names in it are wlrun's.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::base::diagnostic::Diagnostic;
use crate::base::stamp::Stamp;
use crate::dataset::marker::unusable;
use crate::dataset::replace;
use crate::format::{Inventory, StoredFile};
use crate::storage::{Directory, Location};

pub const NAME: &str = ".wlrun-copy.json";
const SCHEMA: &str = "wlrun.copy/1";
/// A marker of this size lists about 20 million files.
const MAX_MARKER_BYTES: u64 = 4 << 30;

#[derive(Deserialize)]
pub struct Marker {
    schema: String,
    /// Whether a `copy` of the whole dataset has ended.
    pub complete: bool,
    pub files: Vec<Claim>,
}

/// A name that wlrun writes.
#[derive(Serialize, Deserialize)]
pub struct Claim {
    pub source: StoredFile,
    /// The size and the times of the copy, once the whole file is copied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<Stamp>,
}

impl Marker {
    pub fn claiming(inventory: &Inventory) -> Self {
        let claim = |source: &StoredFile| Claim { source: source.clone(), copy: None };
        Self { schema: SCHEMA.into(), complete: false, files: inventory.stored.iter().map(claim).collect() }
    }

    pub fn read(folder: &Location) -> Result<Option<Self>, Diagnostic> {
        let file = folder.join(NAME);
        if file.path.is_symlink() {
            return Err(unusable(&file.path, "it is a symbolic link"));
        }
        let Some(bytes) = replace::read(&file, MAX_MARKER_BYTES).map_err(|error| file.fault("read", &error))? else {
            return Ok(None);
        };
        let damaged = |reason: &str| {
            unusable(&file.path, reason)
                .help("it is damaged, or a newer wlrun wrote it; remove the folder by hand to start afresh")
        };
        let marker: Self = serde_json::from_slice(&bytes).map_err(|error| damaged(&error.to_string()))?;
        if marker.schema != SCHEMA {
            return Err(damaged(&format!("its format is not {SCHEMA}")));
        }
        if marker.names().any(|name| name.split('/').any(|part| matches!(part, "" | "." | ".."))) {
            return Err(damaged("it lists a path that does not lie inside its folder"));
        }
        Ok(Some(marker))
    }

    /// The files are written on one line, because there may be millions.
    pub fn write(&self, directory: &Directory) -> Result<(), Diagnostic> {
        let files = serde_json::to_string(&self.files).expect("a claim has only numbers and strings");
        let head = format!("{{\n  \"schema\": \"{SCHEMA}\",\n  \"complete\": {},\n", self.complete);
        replace::write_marker(directory, NAME, format!("{head}  \"files\": {files}\n}}\n"))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|claim| claim.source.name.as_str())
    }

    /// The folders that the files lie in. Each comes before the folders inside it.
    pub fn folders(&self) -> BTreeSet<&str> {
        self.names().flat_map(|name| name.match_indices('/').map(|(slash, _)| &name[..slash])).collect()
    }
}
