//! The files that the editor has open. Their text stands in for what is on disk.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Component, Path, PathBuf};

use gen_lsp_types::Uri;
use url::Url;

use super::library;
use crate::base::diagnostic::Source;
use crate::compiler::{Disk, read_text};
use crate::lang::check::{Program, Reader};

/// A folder with more entries than this holds data rather than sources.
const MAX_ENTRIES: usize = 10_000;

#[derive(Clone)]
pub struct Document {
    /// The URI as the client spells it.
    pub uri: Uri,
    pub version: Option<i32>,
    pub text: String,
}

/// The open documents, keyed by the names that the compiler gives their sources.
#[derive(Clone, Default)]
pub struct Documents(pub BTreeMap<String, Document>);

/// A canonical path, which is the same however the file is reached. The file need not have been saved yet.
pub fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.components().next_back()) {
        (Some(parent), Some(Component::Normal(name))) => canonical(parent).join(name),
        _ => path.into(),
    })
}

/// The name of a document: a path, a bundled name, or the URI itself if it is not a file.
pub fn name_of(uri: &Uri) -> String {
    let path =
        Url::parse(uri.as_ref()).ok().filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok());
    path.map_or(uri.to_string(), |path| {
        library::name_of(&path).unwrap_or_else(|| canonical(&path).display().to_string())
    })
}

/// The name of the document that a source was read from.
pub fn name_of_source(source: &Source) -> String {
    if source.name.starts_with('/') {
        canonical(source.name.as_ref()).display().to_string()
    } else {
        source.name.clone()
    }
}

/// The `.wl` files in a folder.
pub fn sources_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().take(MAX_ENTRIES).flatten();
    entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|extension| extension == "wl"))
}

impl Reader for Documents {
    fn read(&self, path: &Path) -> io::Result<(String, PathBuf)> {
        let path = canonical(path);
        match self.0.get(&*path.to_string_lossy()) {
            // The compiler drops a byte order mark, which would shift the first line's columns.
            Some(Document { text, .. }) => {
                let text = text.strip_prefix('\u{feff}').map_or_else(|| text.clone(), |rest| format!(" {rest}"));
                Ok((read_text(text.as_bytes())?, path))
            }
            // A pipe would block, and `/dev/stdin` is the editor.
            None if path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir()) => {
                Err(io::Error::other("it is not a regular file"))
            }
            None => Disk.read(&path),
        }
    }
}

impl Documents {
    pub fn program(&self, name: &str, reader: &dyn Reader) -> Program {
        match self.0.get(name) {
            Some(open) if !name.starts_with('/') && library::path_of(name).is_none() => {
                Program::from_source(Source::new(name, &open.text), reader)
            }
            _ => Program::load(name.as_ref(), reader),
        }
    }

    /// The URI of a document. An open document keeps the client's spelling.
    pub fn uri(&self, name: &str) -> Uri {
        if let Some(open) = self.0.get(name) {
            return open.uri.clone();
        }
        let path = library::path_of(name).unwrap_or_else(|| name.into());
        Url::from_file_path(path).map_or_else(|()| name.into(), |url| url.as_str().into())
    }

    /// The files that may refer to a declaration in `declaring`: that file, the open files, the files beside either,
    /// and the files in `roots`. Subdirectories are not searched, since one may be the storage under test.
    pub fn neighbours(&self, declaring: &str, roots: &[PathBuf]) -> BTreeSet<String> {
        let mut names: BTreeSet<String> = self.0.keys().cloned().chain([declaring.into()]).collect();
        let beside = names.iter().filter(|name| name.starts_with('/')).filter_map(|name| Path::new(name).parent());
        let folders: BTreeSet<PathBuf> = beside.map(Into::into).chain(roots.iter().cloned()).collect();
        names.extend(
            folders.iter().flat_map(|folder| sources_in(folder)).map(|path| canonical(&path).display().to_string()),
        );
        names
    }
}
