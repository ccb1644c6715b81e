//! The words in names of files and folders that tell training data from held-out data.

pub const TRAIN: &str = "train";
const HELD_OUT_WORDS: [&str; 8] = ["val", "valid", "validation", "test", "testing", "eval", "evaluation", "dev"];
/// A split's word may have one of these endings, as in `valset`.
const WORD_ENDINGS: [&str; 3] = ["", "set", "data"];

/// The runs of letters in a name, in lowercase.
pub fn words(name: &str) -> impl Iterator<Item = String> {
    name.split(|char: char| !char.is_alphabetic()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

pub fn split_of_word(word: &str) -> Option<&'static str> {
    let is = |split: &str| word.strip_prefix(split).is_some_and(|ending| WORD_ENDINGS.contains(&ending));
    if is(TRAIN) || is("training") { Some(TRAIN) } else { HELD_OUT_WORDS.into_iter().find(|split| is(split)) }
}

/// The split that a folder's or a file's name stands for. The last split's word decides, as in `train_val.bin`. A longer
/// word such as `pretrain` counts only in a name that has no split's word.
pub fn split_in(name: &str) -> Option<&'static str> {
    let by_word = words(name).filter_map(|word| split_of_word(&word)).last();
    by_word.or_else(|| name.to_lowercase().contains(TRAIN).then_some(TRAIN))
}

/// Whether a name stands for a split such as `val` or `test`.
pub fn is_held_out(name: &str) -> bool {
    split_in(name).is_some_and(|split| split != TRAIN)
}
