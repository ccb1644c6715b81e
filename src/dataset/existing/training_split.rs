//! Finds the files of a dataset's training split.
//!
//! Each file is given the name of its split, from Hugging Face's metadata or else from its path. One rule then chooses
//! among those names.

use std::collections::{BTreeMap, BTreeSet};

use super::managed::{Split, check_is_one_dataset};
use super::walk::Found;
use crate::base::diagnostic::Diagnostic;
use crate::base::human;
use crate::base::split_names::{TRAIN, is_held_out, split_in, split_of_word, words};
use crate::storage::Location;

/// The most splits that a note names.
const MAX_NAMED: usize = 6;

/// Where the name of a file's split comes from.
#[derive(Clone, Copy)]
enum Naming<'a> {
    Metadata(&'a [Split]),
    /// The folder at this depth, which is 0 for `train/cat/1.jpg` and 1 for `images/train/1.jpg`.
    Folder(usize),
    /// The file's own name, as in `pretrain_val.jsonl`.
    File,
}

impl<'a> Naming<'a> {
    fn split_of(self, file: &Found) -> Option<&'a str> {
        match self {
            Self::Metadata(splits) => splits.iter().find(|split| split.has(file)).map(Split::name),
            Self::Folder(depth) => split_in(file.folders().nth(depth)?),
            Self::File => split_in(file.base()),
        }
    }

    fn may_train_on(self, name: &str) -> bool {
        match self {
            Self::Metadata(splits) => splits.iter().any(|split| split.name() == name && split.is_declared()),
            Self::Folder(_) | Self::File => false,
        }
    }

    /// Whether the words in the paths name splits. Class folders such as `bullet_train` and `test_tube` do not.
    fn is_credible(self, files: &[Found]) -> bool {
        let names: BTreeSet<&str> = match self {
            Self::Metadata(_) => return true,
            Self::Folder(depth) => files.iter().filter_map(|file| file.folders().nth(depth)).collect(),
            Self::File => return files.iter().all(|file| self.split_of(file).is_some()),
        };
        let stems = |is_training: bool| -> BTreeSet<String> {
            let of_side =
                names.iter().filter(|name| split_in(name).is_some_and(|split| (split == TRAIN) == is_training));
            of_side.map(|name| words(name).filter(|word| split_of_word(word).is_none()).collect()).collect()
        };
        names.iter().all(|name| split_in(name).is_some()) || !stems(true).is_disjoint(&stems(false))
    }
}

pub struct TrainingSplit<'a> {
    naming: Naming<'a>,
    name: &'a str,
    /// Says which split was taken, and names the others.
    pub note: String,
}

impl<'a> TrainingSplit<'a> {
    /// Returns `None` if there is no other split to leave out. `declared` are the splits that metadata describes, and
    /// paths count only with `reads_paths`.
    pub fn among(
        root: &Location,
        files: &[Found],
        declared: &'a [Split],
        reads_paths: bool,
    ) -> Result<Option<Self>, Diagnostic> {
        let mut namings = Vec::new();
        if files.iter().any(|file| declared.iter().any(|split| split.has(file))) {
            check_is_one_dataset(root, declared)?;
            namings.push(Naming::Metadata(declared));
        }
        if reads_paths {
            let depth = files.iter().map(|file| file.folders().count()).max().unwrap_or(0);
            namings.extend((0..depth).map(Naming::Folder).chain([Naming::File]));
        }
        Ok(namings
            .into_iter()
            .filter(|naming| naming.is_credible(files))
            .find_map(|naming| Self::choose(naming, files)))
    }

    /// Chooses the split `train`, or else the largest one, with preference for names such as `train_sft`.
    fn choose(naming: Naming<'a>, files: &[Found]) -> Option<Self> {
        let mut bytes: BTreeMap<&str, u64> = BTreeMap::new();
        let mut files_in_no_split = 0u64;
        for file in files {
            match naming.split_of(file) {
                Some(name) => *bytes.entry(name).or_default() += file.len.unwrap_or(0),
                None => files_in_no_split += 1,
            }
        }
        let candidates = bytes.keys().copied().filter(|name| *name == TRAIN || naming.may_train_on(name));
        let name = candidates.max_by_key(|name| (*name == TRAIN, name.contains(TRAIN), bytes[name]))?;
        bytes.remove(name);
        if bytes.is_empty() {
            return None;
        }
        let mut others: Vec<String> = bytes.keys().take(MAX_NAMED).map(|name| format!("`{name}`")).collect();
        if bytes.len() > MAX_NAMED {
            others.push(format!("{} more", bytes.len() - MAX_NAMED));
        }
        if files_in_no_split > 0 {
            others.push(format!("{} in no split", human::counted(files_in_no_split, "file")));
        }
        let note = format!("the glob takes the split `{name}`, and leaves out {}", human::series(others, "and"));
        Some(Self { naming, name, note })
    }

    pub fn has(&self, file: &Found) -> bool {
        self.naming.split_of(file) == Some(self.name)
    }
}

/// A remark on files that stay in the dataset, although they are named like another split than `train`.
pub fn note_on_held_out(files: &[Found]) -> Option<String> {
    let held_out: Vec<&Found> = files.iter().filter(|file| is_held_out(file.base())).collect();
    let first = held_out.first().filter(|_| held_out.len() < files.len())?;
    let count = human::counted(held_out.len() as u64, "file");
    Some(format!("the glob takes {count} such as {}, which may be for validation or testing", first.name))
}
