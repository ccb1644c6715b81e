//! Tells from their names what part files play in a training job: masks, or a model's weights.

use std::collections::BTreeSet;

use super::classify::Kind;
use super::subset_glob::with_any_numbers;
use super::walk::{Found, glob_of_any};
use crate::format;
use crate::lang::spec::Format;

const MAX_FILES_BESIDE_WEIGHTS: usize = 16;
/// Adam's state and a master copy take 12 bytes for each weight of 2 bytes.
const MAX_BYTES_PER_WEIGHT_BYTE: u64 = 8;
/// A folder whose name starts with one of these words holds a second file for each sample.
const MASK_WORDS: [&str; 7] = ["mask", "label", "annotation", "segmentation", "target", "ground_truth", "gt"];

/// Finds two folders, such as `images` and `masks`, that divide the files between them in equal numbers. Returns the
/// format and the files of each.
pub fn pairs<'a>(files: impl Iterator<Item = (&'a Kind, &'a Found)>) -> Option<[(Format, Vec<&'a Found>); 2]> {
    let (masks, mut images): (Vec<_>, Vec<_>) = files.partition(|(_, file)| file.folders().any(is_mask_folder));
    // A table of labels or a description may lie beside the two folders.
    images.retain(|(_, file)| file.name.contains('/'));
    if images.len() != masks.len() {
        return None;
    }
    Some([side(&images, &masks)?, side(&masks, &images)?])
}

/// A note for files of which some, but not half, are in a folder of masks.
pub fn note_on_unpaired(files: &[Found]) -> Option<String> {
    let masks = files.iter().filter(|file| file.folders().any(is_mask_folder)).count();
    let others = files.len() - masks;
    (masks > 0 && others > 0).then(|| {
        format!("{masks} files look like masks or labels of the other {others}, but do not pair up, so each file is a sample")
    })
}

fn side<'a>(files: &[(&Kind, &'a Found)], others: &[(&Kind, &Found)]) -> Option<(Format, Vec<&'a Found>)> {
    let (kind, first) = files.first()?;
    let is_in = |(_, file): &(&Kind, &Found), name: &str| file.folders().any(|folder| folder == name);
    let has_own_folder = first
        .folders()
        .any(|name| files.iter().all(|file| is_in(file, name)) && !others.iter().any(|file| is_in(file, name)));
    let formats: BTreeSet<Format> = files.iter().map(|(kind, _)| kind.format).collect();
    // All image formats are one kind, and masks are often of another format than their images.
    let named = format::by_name(&first.name).filter(|named| named.is_image() && kind.format.is_image());
    (has_own_folder && formats.len() == 1)
        .then(|| (named.unwrap_or(kind.format), files.iter().map(|(_, file)| *file).collect()))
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
    glob_of_any(files.iter().map(|file| with_any_numbers(file.base())).collect())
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
    let name = name.to_ascii_lowercase();
    MASK_WORDS.iter().any(|word| name.trim_start_matches("train_").starts_with(word))
}
