//! Asks the editor to report changes on disk to the files that the open documents import.
//!
//! Each file is watched by name. A pattern for the whole workspace would miss imports from outside it, and would make
//! the editor watch the storage under test.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use url::Url;

use super::documents::{Documents, canonical};
use crate::lang::check::Reader;

const ID: &str = "imports";
const METHOD: &str = "workspace/didChangeWatchedFiles";

/// Records each path that the compiler tries and that is not open. A missing file counts, since it may appear later.
pub struct RecordingReader<'a> {
    pub documents: &'a Documents,
    pub paths: RefCell<BTreeSet<PathBuf>>,
}

impl Reader for RecordingReader<'_> {
    fn read(&self, path: &Path) -> io::Result<(String, PathBuf)> {
        let file = canonical(path);
        let is_open = self.documents.0.contains_key(&*file.to_string_lossy());
        // Some editors show an error if they are asked to watch a folder that does not exist.
        if !is_open && file.parent().is_some_and(Path::is_dir) {
            self.paths.borrow_mut().insert(file);
        }
        self.documents.read(path)
    }
}

/// The parameters of `client/registerCapability`. Only a relative pattern can name a file outside the workspace.
pub fn registration(paths: &BTreeSet<PathBuf>, has_relative_patterns: bool) -> Value {
    let watcher = |path: &PathBuf| {
        // The protocol's patterns have no escapes, so `?` stands for each special character.
        let name = path.file_name()?.to_str()?.replace(['*', '[', ']', '{', '}'], "?");
        let pattern = if has_relative_patterns {
            json!({ "baseUri": Url::from_file_path(path.parent()?).ok()?.as_str(), "pattern": name })
        } else {
            json!(format!("**/{name}"))
        };
        Some(json!({ "globPattern": pattern }))
    };
    let watchers: Vec<Value> = paths.iter().filter_map(watcher).collect();
    json!({ "registrations": [{ "id": ID, "method": METHOD, "registerOptions": { "watchers": watchers } }] })
}

/// The parameters of `client/unregisterCapability`. The misspelled key is the protocol's.
pub fn unregistration() -> Value {
    json!({ "unregisterations": [{ "id": ID, "method": METHOD }] })
}
