//! Tells which format a file or a folder has.

use super::foreign::{Foreign, HEAD_BYTES};
use super::interface::{Folder, FolderKind};
use super::other_images::OtherImage;
use super::source::{ReadAt, Store};
use super::{Cause, Corruption, Packing, registry};
use crate::lang::spec::{Format, OnDisk, Word};

fn all_formats() -> impl Iterator<Item = Format> {
    Format::ALL.iter().copied()
}

/// The format that a file's extension stands for.
pub fn by_name(name: &str) -> Option<Format> {
    let name = name.rsplit('/').next().unwrap_or(name).to_ascii_lowercase();
    let (content_name, packing) = Packing::split_name(&name);
    let (_, extension) = content_name.rsplit_once('.')?;
    // A shard's number may follow, as in `train.tfrecord-00001-of-01024`.
    let extension = extension.split('-').next()?;
    let format = all_formats().find(|format| format.descriptor().known_extensions.contains(&extension))?;
    (packing.is_none() || format.can_be_packed() || name.ends_with(".gz")).then_some(format)
}

/// The format of a file whose name does not tell, or else what is known of the file.
pub fn by_content(store: &dyn Store) -> Result<Result<Format, Foreign>, Corruption> {
    for format in all_formats() {
        if registry::file_format(format).recognises(store)? {
            return Ok(Ok(format));
        }
    }
    let head = <dyn ReadAt>::head(&*store.main()?, HEAD_BYTES)?;
    // Image loaders go by a file's content, so every image format reads every kind of image.
    let foreign = Foreign::of(&head);
    let is_image = !foreign.is_dicom() && OtherImage::of(&head).is_some_and(|image| image.is_certain(store.name()));
    let as_image = || all_formats().find(|format| is_image && format.is_image());
    Ok(by_magic(all_formats(), &head).or_else(as_image).ok_or(foreign))
}

/// The error for a file whose magic number shows that it is something other than `format`.
pub fn mistaken_identity(format: Format, store: &dyn Store) -> Option<Corruption> {
    let head = store.main().ok()?.head(HEAD_BYTES).ok()?;
    let foreign = Foreign::of(&head);
    let may_be_format = by_magic([format].into_iter(), &head).is_some()
        || (foreign.has_known_codec() && format.can_be_packed())
        // An array format without a magic number may be a ZIP archive of arrays.
        || (foreign.is_zip() && format.is_array() && format.descriptor().magic.is_none())
        || (format.is_text() && !foreign.rules_out_text())
        || (format.is_image() && OtherImage::of(&head).is_some());
    let description = foreign.description.filter(|_| !may_be_format)?;
    let reason = format!("it is {description}");
    Some(if foreign.is_pointer() { Corruption::of(Cause::Foreign, reason) } else { Corruption::foreign(reason) })
}

/// If several magic numbers match, the first in the file wins, since the later ones may be payload.
fn by_magic(formats: impl Iterator<Item = Format>, head: &[u8]) -> Option<Format> {
    let matching = formats.filter_map(|format| {
        let magic = format.descriptor().magic?;
        head.get(magic.offset..)?.starts_with(magic.bytes).then_some((magic.offset, format))
    });
    matching.min().map(|(_, format)| format)
}

/// Image collections hold files with the extension of another image format, and loaders take those files.
pub fn actual_image_format(head: &[u8]) -> Option<Format> {
    by_magic(all_formats().filter(|format| format.is_image()), head)
}

/// Says whether a folder is an array or a group of arrays, and in which format.
pub fn folder_kind(folder: &Folder) -> Option<(Format, FolderKind)> {
    all_formats().find_map(|format| Some((format, kind_in(format, folder)?)))
}

fn kind_in(format: Format, folder: &Folder) -> Option<FolderKind> {
    match registry::step_format(format) {
        Some(code) => code.folder_kind(folder),
        None => registry::array_format(format)?.folder_kind(folder),
    }
}

/// The format that a folder's extension stands for, and the name of the file that such a folder must hold.
pub fn by_folder_extension(extension: &str) -> Option<(Format, &'static str)> {
    let extension = extension.to_ascii_lowercase();
    let format = all_formats().find(|format| [format.descriptor().extension, format.word()].contains(&&*extension))?;
    let complete = Folder { has: &|_| true, read: &|_, _| Vec::new() };
    match (format.on_disk(), kind_in(format, &complete)) {
        (OnDisk::FileInFolder(name), _) | (_, Some(FolderKind::Array { metadata: name })) => Some((format, name)),
        _ => None,
    }
}

/// The names that formats give the one data file in a folder. A glob that matches the folder takes that file.
pub fn inner_file_names() -> impl Iterator<Item = &'static str> {
    all_formats().filter_map(|format| if let OnDisk::FileInFolder(name) = format.on_disk() { Some(name) } else { None })
}

/// Whether a file only serves another file. `name` is in lower case.
pub fn is_companion(name: &str) -> bool {
    let mut endings = all_formats().flat_map(|format| format.descriptor().companion_endings);
    endings.any(|ending| ending.strip_prefix('/').map_or_else(|| name.ends_with(ending), |whole| name == whole))
}
