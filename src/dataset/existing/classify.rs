//! Groups files by format. If an extension does not show the format, one file with that extension is read.

use std::collections::{BTreeMap, BTreeSet};

use super::walk::Found;
use crate::base::diagnostic::Diagnostic;
use crate::dataset::Faults;
use crate::dataset::disk::Disk;
use crate::format;
use crate::lang::spec::Format;
use crate::storage::Directory;

/// Files of one format. All image formats are one kind, named after the larger share.
pub struct Kind {
    pub format: Format,
    /// The endings of the files' names, as lowercase globs. A name without an extension has an empty ending.
    pub endings: BTreeSet<String>,
    pub files: Vec<Found>,
    pub bytes: u64,
}

/// Returns a name's ending, such as `.csv.gz`, or `.tfrecord-*` for `train.tfrecord-00001-of-01024`.
fn ending(name: &str) -> String {
    let base = name.rsplit('/').next().unwrap_or(name).to_ascii_lowercase();
    let (stem, packing) = base.split_at(format::Packing::split_name(&base).0.len());
    let extension = stem.rsplit_once('.').map_or("", |(_, extension)| extension);
    let (word, rest) = extension.split_once('-').map_or((extension, packing), |(word, _)| (word, "-*"));
    let is_word = word.chars().all(|char| char.is_ascii_alphanumeric()) && word.contains(char::is_alphabetic);
    if is_word { format!(".{word}{rest}") } else { packing.into() }
}

/// Groups the files into kinds, and returns the largest kind first.
pub fn classify(directory: &Directory, found: Vec<Found>) -> Result<Vec<Kind>, Diagnostic> {
    let mut by_ending: BTreeMap<(Option<String>, Option<Format>), Vec<Found>> = BTreeMap::new();
    for file in found {
        by_ending.entry((file.len.map(|_| ending(&file.name)), file.folder_format)).or_default().push(file);
    }
    // An array's size is not known yet, and it is rarely the lesser part of a folder.
    let bytes = |files: &[Found]| files.iter().fold(0u64, |sum, file| sum.saturating_add(file.len.unwrap_or(u64::MAX)));
    let mut groups: Vec<_> = by_ending.into_iter().collect();
    groups.sort_by_key(|(_, files)| std::cmp::Reverse(bytes(files)));
    let mut kinds: Vec<Kind> = Vec::new();
    for ((ending, folder_format), files) in groups {
        let largest = &files.iter().max_by_key(|file| file.len).expect("a group has a file").name;
        let format = match folder_format.or_else(|| format::by_name(largest)) {
            Some(format) => format,
            None => Disk::new(directory, largest).examine(Faults::Existing(Format::PLAIN), format::by_content)?,
        };
        // Files of no known format have only their extension in common.
        let joins = |kind: &&mut Kind| {
            (kind.format == format && format != Format::PLAIN) || (kind.format.is_image() && format.is_image())
        };
        match kinds.iter_mut().find(joins) {
            Some(kind) => {
                kind.bytes = kind.bytes.saturating_add(bytes(&files));
                kind.endings.extend(ending);
                kind.files.extend(files);
                kind.files.sort_by(|a, b| a.name.cmp(&b.name));
            }
            None => kinds.push(Kind { format, endings: ending.into_iter().collect(), bytes: bytes(&files), files }),
        }
    }
    kinds.sort_by_key(|kind| std::cmp::Reverse(kind.bytes));
    Ok(kinds)
}
