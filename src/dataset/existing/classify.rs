//! Groups files by format. If an extension does not show the format, one file with that extension is read.

use std::collections::{BTreeMap, BTreeSet};

use super::walk::Found;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::dataset::Faults;
use crate::dataset::disk::Disk;
use crate::dataset::marker::{self, Marker};
use crate::format::{self, Foreign};
use crate::lang::spec::Format;
use crate::storage::{Directory, remote};

/// The endings that say that a file is mere bytes, unless its magic number says otherwise.
const BYTES_ENDINGS: [&str; 3] = [".bin", ".dat", ".raw"];
/// The ending of a shard of PyTorch's distributed checkpoints. A loader reads ranges of its bytes, whatever they hold.
const CHECKPOINT_ENDING: &str = ".distcp";
/// Up to this much text of no known format is taken for a description of the data beside it.
const MAX_DESCRIPTION_BYTES: u64 = 1 << 20;
/// wlrun's own files lie at most this many folders below their marker.
const MAX_MARKER_DISTANCE: usize = 3;

/// How well a kind's format is known. The format of files that are not `Known` is `raw`.
#[derive(Clone, Copy)]
pub enum Certainty {
    Known,
    /// Only the ending suggests that the files are mere bytes.
    Assumed,
    /// The files have none of wlrun's formats. The description is of the kind's `example`.
    Unknown(Foreign),
}

/// Files of one format. All image formats are one kind, named after the larger share.
pub struct Kind {
    pub format: Format,
    /// The endings of the files' names, as lowercase globs. A name without an extension has an empty ending.
    pub endings: BTreeSet<String>,
    pub files: Vec<Found>,
    pub bytes: u64,
    pub certainty: Certainty,
    /// The name of the file that decided the format.
    example: Box<str>,
}

impl Kind {
    /// Fails if the format is unknown. `way_on` says how to ask for `raw`.
    pub fn check_is_known(&self, directory: &Directory, way_on: &str) -> Result<(), Diagnostic> {
        let Certainty::Unknown(foreign) = self.certainty else { return Ok(()) };
        let path = directory.path().join(&*self.example);
        let is_named_json = format::Packing::split_name(&self.example.to_ascii_lowercase()).0.ends_with(".json");
        let message = match foreign.description {
            description
                if is_named_json && (foreign.has_known_codec() || (foreign.is_text && description.is_none())) =>
            {
                format!("{} is one JSON document or another text, and not JSON Lines", path.display())
            }
            Some(description) if foreign.has_known_codec() => {
                format!("{} is {description}, and wlrun knows no format for its content", path.display())
            }
            Some(description) => format!("wlrun cannot find the samples in {}, which is {description}", path.display()),
            None => format!("neither the name nor the start of {} shows a format that wlrun knows", path.display()),
        };
        Err(Diagnostic::new(Code::UnknownFormat, message)
            .on(&path)
            .help(format!("to read each whole file as one sample, {way_on}")))
    }

    /// Returns the files that were not kept.
    pub fn keep_files(&mut self, is_kept: impl Fn(&Found) -> bool) -> Vec<Found> {
        let removed = self.files.extract_if(.., |file| !is_kept(file)).collect();
        self.bytes = self.files.iter().filter_map(|file| file.len).sum();
        removed
    }

    /// Names the format and one of the files.
    pub fn describe(&self) -> String {
        match self.certainty {
            Certainty::Unknown(Foreign { description: Some(description), .. }) => {
                format!("{}, which is {description}", self.example)
            }
            Certainty::Unknown(_) => format!("no known format such as {}", self.example),
            _ => format!("`{}` such as {}", self.format, self.files[0].name),
        }
    }

    fn is_description(&self) -> bool {
        matches!(self.certainty, Certainty::Unknown(Foreign { description: None, is_text: true }))
            && self.bytes <= MAX_DESCRIPTION_BYTES
    }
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

/// Groups the files into kinds, and returns the largest kind first. A little text comes after all data.
pub fn classify(directory: &Directory, found: Vec<Found>) -> Result<Vec<Kind>, Diagnostic> {
    let mut by_ending: BTreeMap<(Option<String>, Option<Format>, bool), Vec<Found>> = BTreeMap::new();
    for file in found {
        let ending = file.len.map(|_| ending(&file.name));
        // Among names without an extension, shards have a number, and files such as `Makefile` have none.
        let is_word = ending.as_deref() == Some("") && !file.base().contains(|char: char| char.is_ascii_digit());
        by_ending.entry((ending, file.folder_format, is_word)).or_default().push(file);
    }
    // An array's size is not known yet, and it is rarely the lesser part of a folder.
    let bytes = |files: &[Found]| files.iter().fold(0u64, |sum, file| sum.saturating_add(file.len.unwrap_or(u64::MAX)));
    let mut groups: Vec<_> = by_ending.into_iter().collect();
    groups.sort_by_key(|(_, files)| std::cmp::Reverse(bytes(files)));
    let mut kinds: Vec<Kind> = Vec::new();
    for ((ending, folder_format, _), files) in groups {
        let largest = files.iter().max_by_key(|file| file.len).expect("a group has a file");
        let mut example = largest.name.clone();
        let (format, mut certainty) = match folder_format.or_else(|| format::by_name(&example)) {
            Some(format) => (format, Certainty::Known),
            None => identify(directory, &example, ending.as_deref().unwrap_or_default())?,
        };
        // A download that was cut short can leave pointers or error pages among the files, and those are small.
        let smallest = files.iter().filter(|file| file.len > Some(0)).min_by_key(|file| file.len);
        if let (Certainty::Assumed, Some(smallest)) = (certainty, smallest.filter(|file| file.len < largest.len))
            && let (_, unknown @ Certainty::Unknown(_)) =
                identify(directory, &smallest.name, ending.as_deref().unwrap_or_default())?
        {
            certainty = unknown;
            example = smallest.name.clone();
        }
        // Files of no known format have only their extension in common.
        let joins = |kind: &&mut Kind| {
            let has_same_ending = ending.as_ref().is_some_and(|ending| kind.endings.contains(ending));
            (kind.format == format && (format != Format::PLAIN || has_same_ending))
                || (kind.format.is_image() && format.is_image())
        };
        match kinds.iter_mut().find(joins) {
            Some(kind) => {
                kind.bytes = kind.bytes.saturating_add(bytes(&files));
                kind.endings.extend(ending);
                kind.files.extend(files);
                kind.files.sort_by(|a, b| a.name.cmp(&b.name));
            }
            None => {
                let endings = ending.into_iter().collect();
                kinds.push(Kind { format, endings, bytes: bytes(&files), files, certainty, example });
            }
        }
    }
    kinds.sort_by_key(|kind| (kind.is_description(), std::cmp::Reverse(kind.bytes)));
    Ok(kinds)
}

/// Finds the format of a file whose extension belongs to no format.
fn identify(directory: &Directory, name: &str, ending: &str) -> Result<(Format, Certainty), Diagnostic> {
    if directory.location.is_remote() && remote::has_dot_part(name) {
        let description = Some("an object whose key has a part `.` or `..`");
        return Ok((Format::PLAIN, Certainty::Unknown(Foreign { description, is_text: false })));
    }
    let certainty = match Disk::new(directory, name).examine(Faults::Existing(Format::PLAIN), format::by_content)? {
        Ok(format) => return Ok((format, Certainty::Known)),
        Err(_) if is_own_raw_file(directory, name) => Certainty::Known,
        Err(foreign) if ending == CHECKPOINT_ENDING && !foreign.is_pointer() => Certainty::Assumed,
        Err(Foreign { description: None, .. }) if BYTES_ENDINGS.contains(&ending) => Certainty::Assumed,
        Err(foreign) => Certainty::Unknown(foreign),
    };
    Ok((Format::PLAIN, certainty))
}

/// Whether a marker says that the file is in a `raw` dataset or a checkpoint that wlrun wrote.
fn is_own_raw_file(directory: &Directory, name: &str) -> bool {
    directory.location.join(name).ancestors().skip(1).take(MAX_MARKER_DISTANCE).any(|folder| {
        Marker::read(&folder).is_ok_and(|marker| marker.is_some_and(|marker| marker.spec.format == Format::PLAIN))
            || folder.has(marker::LEDGER_NAME).unwrap_or(false)
    })
}
