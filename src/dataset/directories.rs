//! The untimed work on a dataset of directories. Its owner has been checked before any of this runs.

use std::io;

use crate::base::diagnostic::Diagnostic;
use crate::lang::spec::RENAMED_SUFFIX;
use crate::storage::{Directory, Node};

/// Whether a directory is there, and has nothing beside it that a stopped `rename` left.
pub(super) fn is_in_place(directory: &Directory, name: &str) -> Result<bool, Diagnostic> {
    let node =
        |name: &str| directory.node(name).map_err(|error| directory.location.join(name).fault("look at", &error));
    Ok(node(name)? == Node::Folder && node(&[name, RENAMED_SUFFIX].concat())? == Node::Missing)
}

/// Creates a directory unless it exists, and removes what a stopped `rename` left of it.
pub(super) fn generate(directory: &Directory, name: &str) -> Result<(), Diagnostic> {
    match directory.remove_folder(&[name, RENAMED_SUFFIX].concat()).and_then(|()| directory.mkdir(name)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made.map_err(|error| directory.location.join(name).fault("create", &error)),
    }
}
