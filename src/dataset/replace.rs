//! Replaces a marker so that a reader finds its old text or its new text, wherever the writer is killed.
//!
//! The new text goes to a draft, which is then renamed. On a mount without `rename`, a spare copy stands in for the
//! marker while the marker is removed and written again. No file is ever changed after it was closed.

use std::io::{self, Write};

use rustix::fs::OFlags;

use super::ownership::Foreign;
use crate::base::diagnostic::Diagnostic;
use crate::storage::remote::wait_for;
use crate::storage::{Directory, Location, Node, mounts};

pub const DRAFT_NAME: &str = ".wlrun-dataset.new";
pub const SPARE_SUFFIX: &str = ".spare";
const START: &[u8] = b"{\n  \"schema\": \"wlrun.";

/// Only the last line of a marker starts with a brace that closes.
fn is_whole(text: &[u8]) -> bool {
    text.trim_ascii_end().ends_with(b"\n}")
}

fn spare_of(file: &Location) -> Location {
    let mut path = file.path.clone();
    path.as_mut_os_string().push(SPARE_SUFFIX);
    file.with_path(path)
}

fn read_if_whole(file: &Location, max_bytes: u64) -> Option<Vec<u8>> {
    file.read(max_bytes).ok().flatten().filter(|text| is_whole(text))
}

/// Reads a marker, or its spare copy if the marker is missing or cut short.
pub fn read(file: &Location, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
    if file.is_remote() {
        return file.read(max_bytes);
    }
    match read_if_whole(file, max_bytes).or_else(|| read_if_whole(&spare_of(file), max_bytes)) {
        Some(text) => Ok(Some(text)),
        // A writer may have finished the marker and removed the spare copy between the two reads.
        None => file.read(max_bytes),
    }
}

/// Whether a folder has the marker `name`, or its spare copy.
pub fn exists(folder: &Location, name: &str) -> Result<bool, Diagnostic> {
    Ok(folder.has(name)? || (!folder.is_remote() && folder.has(&[name, SPARE_SUFFIX].concat())?))
}

/// Replaces a marker durably. The text must start with its schema, by which [`remove_leftover`] knows a draft.
pub fn write_marker(directory: &Directory, name: &str, text: String) -> Result<(), Diagnostic> {
    let spare = [name, SPARE_SUFFIX].concat();
    if !write_in_one_step(directory, name, &text)? {
        let holds_text = |name: &str| read_if_whole(&directory.location.join(name), u64::MAX).is_some();
        // After a killed replacement, the spare copy is the only whole text, and must stay until the marker is whole.
        if !holds_text(&spare) || holds_text(name) {
            remove_leftover(directory, &spare)?;
            write_anew(directory, &spare, &text)?;
        }
        write_anew(directory, name, &text)?;
    }
    remove_leftover(directory, &spare)
}

/// Replaces a file that wlrun can write again from its marker, and that so needs no spare copy.
pub fn write_manifest(directory: &Directory, name: &str, text: String) -> Result<(), Diagnostic> {
    if write_in_one_step(directory, name, &text)? { Ok(()) } else { write_anew(directory, name, &text) }
}

/// Returns false, and leaves the file as it was, if the mount has no `rename`.
fn write_in_one_step(directory: &Directory, name: &str, text: &str) -> Result<bool, Diagnostic> {
    let write = || {
        if let Some((client, key)) = directory.object(name) {
            return wait_for(client.put(&key, text.to_owned().into())).map(|()| true);
        }
        create(directory, DRAFT_NAME, text)?;
        let is_renamed = rename_or_discard(directory, DRAFT_NAME, name)?;
        directory.sync().map(|()| is_renamed)
    };
    remove_leftover(directory, DRAFT_NAME)?;
    write().map_err(|error| write_error(directory, name, &error))
}

/// Renames a draft that the caller has just written. If the mount has no `rename`, this removes the draft, and returns
/// false.
pub fn rename_or_discard(directory: &Directory, draft: &str, name: &str) -> io::Result<bool> {
    match directory.rename(draft, name) {
        Err(error) if mounts::is_unsupported(&error) => directory.remove(draft).map(|()| false),
        renamed => renamed.map(|()| true),
    }
}

fn write_anew(directory: &Directory, name: &str, text: &str) -> Result<(), Diagnostic> {
    let written = directory.remove(name).and_then(|()| create(directory, name, text)).and_then(|()| directory.sync());
    written.map_err(|error| write_error(directory, name, &error))
}

fn create(directory: &Directory, name: &str, text: &str) -> io::Result<()> {
    let mut file = directory.open_file(name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()
}

fn write_error(directory: &Directory, name: &str, error: &io::Error) -> Diagnostic {
    super::write_error(&directory.path().join(name), error)
}

/// Removes a draft or a spare copy, which a killed process may have cut short. A store has neither.
pub fn remove_leftover(directory: &Directory, name: &str) -> Result<(), Diagnostic> {
    if directory.location.is_remote() {
        return Ok(());
    }
    let file = directory.location.join(name);
    let failed = |error| file.fault("remove", &error);
    match directory.node(name).map_err(failed)? {
        Node::Missing => Ok(()),
        Node::File { .. } if START.starts_with(&file.read(START.len() as u64).map_err(failed)?.unwrap_or_default()) => {
            directory.remove(name).map_err(failed)
        }
        Node::File { .. } => Err(Foreign::content(&file.path).into()),
        other => Err(Foreign::of(directory, name, other).into()),
    }
}
