//! `wlrun fmt`: gives sources their canonical layout.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use super::saving::files::draft_of;
use crate::base::diagnostic::{Diagnostic, Source};
use crate::compiler::{Error, read_text};
use crate::lang::syntax;

/// A source in its canonical layout.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Formatted {
    /// The formatted source.
    pub text: String,
    /// Whether the source had another layout.
    pub is_changed: bool,
}

impl Formatted {
    /// Formats a file, and leaves the file as it is.
    pub fn of_file(path: &Path) -> Result<Self, Error> {
        Self::of_reader(path, File::open(path).map_err(|error| Diagnostic::unreadable(path, &error))?)
    }

    /// Formats what `reader` gives. Errors show it as a file called `name`.
    pub fn of_reader(name: &Path, reader: impl Read) -> Result<Self, Error> {
        let original = read_text(reader).map_err(|error| Diagnostic::unreadable(name, &error))?;
        let text = syntax::format(&Source::new(name.display().to_string(), &original)).map_err(Error::all)?;
        Ok(Self { is_changed: text != original, text })
    }

    /// Replaces a file atomically, so that it has either all of its old text or all of the new. A link stays a link.
    pub fn replace(&self, path: &Path) -> Result<(), Error> {
        replace(path, &self.text).map_err(|error| Error::io("write", path, &error))
    }
}

/// The `.wl` files below a directory, except hidden files and files behind links. Any other path stands for itself.
pub fn source_files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    collect(path, &mut files)?;
    Ok(files)
}

fn collect(path: &Path, files: &mut Vec<PathBuf>) -> Result<(), Diagnostic> {
    if !path.is_dir() {
        files.push(path.into());
        return Ok(());
    }
    let listed = fs::read_dir(path).and_then(|entries| {
        entries.map(|entry| entry.and_then(|entry| Ok((entry.file_type()?, entry.path())))).collect()
    });
    let mut entries: Vec<_> = listed.map_err(|error| Diagnostic::unreadable(path, &error))?;
    entries.sort_by(|a, b| a.1.cmp(&b.1));
    for (kind, path) in entries {
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if !is_hidden
            && (kind.is_dir() || kind.is_file() && path.extension().is_some_and(|extension| extension == "wl"))
        {
            collect(&path, files)?;
        }
    }
    Ok(())
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize()?;
    let old = fs::metadata(&path)?;
    if !old.is_file() {
        return Err(io::Error::other("it is not a regular file; give it on stdin instead"));
    }
    // A rename alone would replace a file that is meant to be read-only.
    if old.permissions().readonly() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is read-only"));
    }
    File::options().write(true).open(&path)?;
    let draft = draft_of(&path);
    let mut file = File::create_new(&draft)?;
    // Only root may change a file's owner.
    _ = fchown(&file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(&file, None, Some(old.gid())));
    let written = file.set_permissions(old.permissions()).and_then(|()| file.write_all(text.as_bytes()));
    written
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::rename(&draft, &path))
        .inspect_err(|_| _ = fs::remove_file(&draft))
}
