//! The untimed work on a dataset of directories. Its owner has been checked before any of this runs.

use std::io;
use std::ops::Range;

use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::Cancel;
use crate::lang::spec::RENAMED_SUFFIX;
use crate::plan::Epoch;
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

/// Gives the directories that `ranks` renamed in an epoch their names back.
pub fn restore_names(
    directory: &Directory,
    epoch: &Epoch,
    ranks: Range<u64>,
    cancel: &Cancel,
) -> Result<(), Diagnostic> {
    for rank in ranks {
        for (_, piece) in epoch.share(rank).pieces() {
            cancel.check()?;
            let name = epoch.schedule.files.stem(piece.file);
            let renamed = [&name, RENAMED_SUFFIX].concat();
            match directory.rename(&renamed, &name) {
                // A `duration` ended the epoch before it reached this directory.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                done => done.map_err(|error| directory.location.join(renamed).fault("rename", &error))?,
            }
        }
    }
    Ok(())
}
