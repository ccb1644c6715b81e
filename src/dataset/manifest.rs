//! Keeps the manifest of a generated dataset, for a format that has one. The manifest lists the complete files.

use rayon::prelude::*;

use super::Faults;
use super::marker::Marker;
use super::{ownership, replace};
use crate::base::diagnostic::Diagnostic;
use crate::format::{Files, Manifest};
use crate::lang::spec::Content;
use crate::storage::{Directory, Location};

/// Fails if something that wlrun did not write has the manifest's name.
pub fn check(directory: &Directory, content: &Content) -> Result<(), Diagnostic> {
    let Some(manifest) = Manifest::of(content.format) else { return Ok(()) };
    Ok(ownership::examine_manifest(directory, manifest.name)??)
}

/// Makes the manifest list the marker's complete files, or removes the manifest if there are none.
pub fn update(directory: &Directory, marker: &Marker) -> Result<(), Diagnostic> {
    let Some(manifest) = Manifest::of(marker.spec.format) else { return Ok(()) };
    if marker.complete_files == 0 {
        return Ok(ownership::remove_manifest(directory, manifest.name)??);
    }
    check(directory, &marker.spec)?;
    replacement(directory, marker, manifest)?
        .map_or(Ok(()), |text| replace::write_manifest(directory, manifest.name, text))
}

/// Whether the manifest is as [`update`] would leave it. The marker must have complete files.
pub fn is_current(location: &Location, marker: &Marker) -> Result<bool, Diagnostic> {
    let Some(manifest) = Manifest::of(marker.spec.format) else { return Ok(true) };
    Ok(replacement(&Directory::open(location)?, marker, manifest)?.is_none())
}

/// The text that the manifest should have, or `None` if it has that text.
fn replacement(directory: &Directory, marker: &Marker, manifest: Manifest) -> Result<Option<String>, Diagnostic> {
    let files = Files::generated(&marker.spec, marker.complete_files);
    let lengths = |file: u64| {
        let plain_len = files.plain_len(file);
        if marker.spec.is_plain() {
            return Ok((plain_len, plain_len));
        }
        let name = files.name(file, 0);
        let stored_len = directory.len_of(&name).and_then(|len| len.ok_or(std::io::ErrorKind::NotFound.into()));
        Ok((
            plain_len,
            stored_len.map_err(|error| Faults::Generated.io("look at", &directory.path().join(name), &error))?,
        ))
    };
    let all_lengths = || (0..files.count).into_par_iter().map(lengths).collect::<Result<Vec<_>, Diagnostic>>();
    let text = manifest.code.write(&marker.spec, &directory.location.in_parallel(all_lengths)?);
    let file = directory.location.join(manifest.name);
    let stored = file.read(text.len() as u64 + 1).map_err(|error| file.fault("read", &error))?;
    Ok((stored.as_deref() != Some(text.as_bytes())).then_some(text))
}
