//! The untimed work around a `rename` phase.

use std::io;
use std::ops::Range;

use super::folder::{self, Folder};
use super::marker::Marker;
use super::present::Present;
use super::{Tally, clean};
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::Cancel;
use crate::format::Files;
use crate::lang::spec::RENAMED_SUFFIX;
use crate::plan::Epoch;
use crate::storage::Directory;

/// Fails if anything has a name that `rename` would give to a file, and so would replace. A dataset of directories has
/// both names of each directory checked when it is opened.
pub fn check_new_names_are_free(folder: &Folder, cancel: &Cancel) -> Result<(), Diagnostic> {
    if !folder.holds_lock() || folder.content.directories {
        return Ok(());
    }
    let present = Present::list(&folder.directory, &folder.content, 0..folder.files, cancel)?;
    let Some(file) = present.renamed.first() else { return Ok(()) };
    Err(folder::foreign(folder.directory.path(), &(folder.content.file_name(*file) + RENAMED_SUFFIX)))
}

/// Removes the files that a stopped `rename` has left under their new names. Files that wlrun did not write stay.
pub(super) fn remove_renamed_files(directory: &Directory, marker: &Marker, cancel: &Cancel) -> Result<(), Diagnostic> {
    // A directory is removed or generated under both its names.
    if marker.spec.directories {
        return Ok(());
    }
    let present = Present::list(directory, &marker.spec, 0..marker.files, cancel)?;
    let files = Files::generated(&marker.spec, marker.files).renamed();
    let owner = marker.owner(directory, &files);
    clean::remove_files(&directory.location, &owner, &present.renamed, &Tally::default(), cancel).map(drop)
}

/// Gives the files or directories that `ranks` renamed in an epoch their names back.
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
                // A `duration` ended the epoch before it reached this file, or a later member removed the file.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                done => done.map_err(|error| directory.location.join(renamed).fault("rename", &error))?,
            }
        }
    }
    Ok(())
}
