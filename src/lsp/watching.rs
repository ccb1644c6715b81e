//! Asks the editor to report changes on disk to the files that the open documents import.
//!
//! Each file is watched by name. A pattern for the whole workspace would miss imports from outside it, and would make
//! the editor watch the storage under test.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use gen_lsp_types::{
    BaseUri, DidChangeWatchedFilesNotification, DidChangeWatchedFilesRegistrationOptions, FileSystemWatcher,
    GlobPattern, Notification, Registration, RegistrationParams, RelativePattern, Unregistration, UnregistrationParams,
};
use serde_json::json;
use url::Url;

use super::documents::{Documents, canonical};
use crate::lang::check::Reader;

const ID: &str = "imports";
const METHOD: &str = DidChangeWatchedFilesNotification::METHOD.as_str();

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
pub fn registration(paths: &BTreeSet<PathBuf>, has_relative_patterns: bool) -> RegistrationParams {
    let watcher = |path: &PathBuf| {
        // The protocol's patterns have no escapes, so `?` stands for each special character.
        let name = path.file_name()?.to_str()?.replace(['*', '[', ']', '{', '}'], "?");
        let glob_pattern = if has_relative_patterns {
            let base_uri = BaseUri::Uri(Url::from_file_path(path.parent()?).ok()?.as_str().into());
            GlobPattern::RelativePattern(RelativePattern { base_uri, pattern: name })
        } else {
            GlobPattern::Pattern(format!("**/{name}"))
        };
        Some(FileSystemWatcher { glob_pattern, kind: None })
    };
    let options = DidChangeWatchedFilesRegistrationOptions { watchers: paths.iter().filter_map(watcher).collect() };
    let registration = Registration { id: ID.into(), method: METHOD.into(), register_options: Some(json!(options)) };
    RegistrationParams { registrations: vec![registration] }
}

/// The parameters of `client/unregisterCapability`. The misspelled field is the protocol's.
pub fn unregistration() -> UnregistrationParams {
    UnregistrationParams { unregisterations: vec![Unregistration { id: ID.into(), method: METHOD.into() }] }
}
