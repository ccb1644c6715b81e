//! Tells which format a file or a folder has.

use super::interface::{Folder, FolderKind};
use super::source::{ReadAt, Store};
use super::{Corruption, Packing, registry};
use crate::lang::spec::{Format, OnDisk, Word};

/// Every format's magic number lies within this many bytes of a file's start.
const HEAD_BYTES: u64 = 512;
/// The endings of files that tools leave beside data of any format.
const CLUTTER_ENDINGS: [&str; 4] = [".crc", "$folder$", "thumbs.db", "desktop.ini"];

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

/// The format of a file whose name does not tell.
pub fn by_content(store: &dyn Store) -> Result<Format, Corruption> {
    for format in all_formats() {
        if registry::file_format(format).recognises(store)? {
            return Ok(format);
        }
    }
    let head = <dyn ReadAt>::head(&*store.main()?, HEAD_BYTES)?;
    Ok(by_magic(all_formats(), &head).unwrap_or(Format::PLAIN))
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
pub fn actual_image_format(named: Format, head: &[u8]) -> Format {
    by_magic(all_formats().filter(|format| format.is_image()), head).unwrap_or(named)
}

/// Says whether a folder is an array or a group of arrays, and in which format.
pub fn folder_kind(folder: &Folder) -> Option<(Format, FolderKind)> {
    let kind_in = |format: Format| match registry::step_format(format) {
        Some(code) => code.folder_kind(folder),
        None => registry::array_format(format)?.folder_kind(folder),
    };
    all_formats().find_map(|format| Some((format, kind_in(format)?)))
}

/// The names that formats give the one data file in a folder. A glob that matches the folder takes that file.
pub fn inner_file_names() -> impl Iterator<Item = &'static str> {
    all_formats().filter_map(|format| if let OnDisk::FileInFolder(name) = format.on_disk() { Some(name) } else { None })
}

/// Whether a file only serves another file, or the tool that wrote it.
pub fn is_companion(name: &str) -> bool {
    let name = format!("/{name}").to_ascii_lowercase();
    let endings = all_formats().flat_map(|format| format.descriptor().companion_endings);
    endings.chain(&CLUTTER_ENDINGS).any(|ending| name.ends_with(ending))
}
