//! Tells from their names what part files play in a training job: the training split, masks, or a model's weights.

use std::collections::BTreeSet;

use super::classify::Kind;
use super::walk::{Found, glob_of_any};
use crate::format;
use crate::lang::spec::Format;

const TRAINING_FOLDERS: [&str; 2] = ["train", "training"];
const HELD_OUT_WORDS: [&str; 7] = ["val", "valid", "validation", "test", "testing", "eval", "dev"];
const MAX_FILES_BESIDE_WEIGHTS: usize = 16;
/// Adam's state and a master copy take 12 bytes for each weight of 2 bytes.
const MAX_BYTES_PER_WEIGHT_BYTE: u64 = 8;
/// A folder whose name starts with one of these words holds a second file for each sample.
const MASK_WORDS: [&str; 7] = ["mask", "label", "annotation", "segmentation", "target", "ground_truth", "gt"];

/// How the names of the training split's files differ from the names of the other splits.
#[derive(Clone, Copy)]
pub enum TrainingSplit {
    /// The files are in this top-level folder.
    Folder(&'static str),
    /// The files have `train` in their names, as `train.bin` has beside `val.bin`.
    Named,
}

impl TrainingSplit {
    /// Returns `None` unless `files` has both a training split and another split.
    pub fn among(files: &[Found]) -> Option<Self> {
        let has_folder = |name: &str| files.iter().any(|file| top_folder(file) == Some(name));
        if let Some(folder) = TRAINING_FOLDERS.into_iter().find(|name| has_folder(name))
            && HELD_OUT_WORDS.into_iter().any(has_folder)
        {
            return Some(Self::Folder(folder));
        }
        let is_held_out = |file: &Found| {
            file.base().split(|char: char| !char.is_alphabetic()).any(|word| HELD_OUT_WORDS.contains(&word))
        };
        let (training, others): (Vec<&Found>, _) = files.iter().partition(|file| Self::Named.has(file));
        (!training.is_empty() && !others.is_empty() && others.into_iter().all(is_held_out)).then_some(Self::Named)
    }

    /// Removes the other splits' files from all kinds, and returns how many `kind` has lost.
    pub fn keep_in(self, kind: &mut Kind, others: &mut Vec<Kind>) -> u64 {
        let before = kind.files.len();
        for kind in others.iter_mut().chain([&mut *kind]) {
            kind.keep_files(|file| self.has(file));
        }
        others.retain(|kind| !kind.files.is_empty());
        (before - kind.files.len()) as u64
    }

    fn has(self, file: &Found) -> bool {
        match self {
            Self::Folder(folder) => top_folder(file) == Some(folder),
            Self::Named => file.base().contains("train"),
        }
    }

    /// Narrows a glob such as `**/*.bin` to this split.
    pub fn narrow(self, glob: &str) -> String {
        match self {
            Self::Folder(folder) => format!("{folder}/{glob}"),
            Self::Named if glob.contains("*.") => glob.replace("*.", "*train*."),
            Self::Named => format!("{}/*train*", glob.rsplit_once('/').map_or("**", |(folders, _)| folders)),
        }
    }
}

/// The files of one side of each pair, such as all masks.
pub struct PairedFiles {
    pub glob: String,
    pub format: Format,
    pub files: u64,
}

/// Finds two folders, such as `images` and `masks`, that divide the files between them in equal numbers.
pub fn pairs<'a>(kinds: impl Iterator<Item = &'a Kind>, split: Option<TrainingSplit>) -> Option<[PairedFiles; 2]> {
    let files = kinds.flat_map(|kind| kind.files.iter().map(move |file| (kind, file)));
    let (masks, mut images): (Vec<_>, Vec<_>) = files.partition(|(_, file)| folders(file).any(is_mask_folder));
    // A table of labels or a description may lie beside the two folders.
    images.retain(|(_, file)| file.name.contains('/'));
    if images.len() != masks.len() {
        return None;
    }
    let mut sides = [side(&images, &masks)?, side(&masks, &images)?];
    if let Some(split) = split {
        sides.iter_mut().for_each(|side| side.glob = split.narrow(&side.glob));
    }
    Some(sides)
}

fn side(files: &[(&Kind, &Found)], others: &[(&Kind, &Found)]) -> Option<PairedFiles> {
    let (kind, first) = files.first()?;
    let is_in = |(_, file): &(&Kind, &Found), name: &str| folders(file).any(|folder| folder == name);
    let folder = folders(first)
        .find(|name| files.iter().all(|file| is_in(file, name)) && !others.iter().any(|file| is_in(file, name)))?;
    let formats: BTreeSet<Format> = files.iter().map(|(kind, _)| kind.format).collect();
    (formats.len() == 1).then(|| PairedFiles {
        glob: format!("**/{}/**/*", globset::escape(folder)),
        // All image formats are one kind, and masks are often of another format than their images.
        format: format::by_name(&first.name)
            .filter(|named| named.is_image() && kind.format.is_image())
            .unwrap_or(kind.format),
        files: files.len() as u64,
    })
}

/// Whether the files are a saved model: its weights, and a few others such as a tokenizer or an optimizer's state.
pub fn is_saved_model(files: &[Found]) -> bool {
    let bytes = |files: &[&Found]| files.iter().filter_map(|file| file.len).sum::<u64>();
    let (weights, others): (Vec<&Found>, _) = files.iter().partition(|file| is_weights(file));
    !weights.is_empty()
        && others.len() <= MAX_FILES_BESIDE_WEIGHTS * weights.len()
        && bytes(&others) <= MAX_BYTES_PER_WEIGHT_BYTE.saturating_mul(bytes(&weights))
}

/// A glob for these files' names, with any numbers in place of theirs.
pub fn glob_of_names(files: &[Found]) -> String {
    let pattern = |file: &Found| {
        let parts = file.base().split(|char: char| char.is_ascii_digit()).filter(|part| !part.is_empty());
        let start = if file.base().starts_with(|char: char| char.is_ascii_digit()) { "*" } else { "" };
        start.to_string() + &parts.map(|part| globset::escape(part).replace(',', "[,]")).collect::<Vec<_>>().join("*")
    };
    glob_of_any(files.iter().map(pattern).collect())
}

/// Whether the name is one that frameworks give to a model's weights.
pub fn is_weights(file: &Found) -> bool {
    let name = file.base();
    let is_model = ["pytorch_model", "diffusion_pytorch_model", "consolidated", "model", "mp_rank_"]
        .iter()
        .any(|start| name.starts_with(start));
    let has_ending = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    has_ending(&[".gguf", ".distcp", ".ckpt", ".onnx"])
        || (is_model && has_ending(&[".bin", ".pt", ".pth", ".safetensors"]))
}

fn is_mask_folder(name: &str) -> bool {
    MASK_WORDS.iter().any(|word| name.to_ascii_lowercase().starts_with(word))
}

fn folders(file: &Found) -> impl Iterator<Item = &str> {
    file.name.rsplit('/').skip(1)
}

fn top_folder(file: &Found) -> Option<&str> {
    file.name.split_once('/').map(|(folder, _)| folder)
}
