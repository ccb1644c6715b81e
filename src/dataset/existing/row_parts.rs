//! Finds arrays such as `X.npy` and `y.npy`, whose rows are parts of the same samples.

use std::collections::{BTreeMap, BTreeSet};

use super::subset_glob::with_any_numbers;
use super::walk::Found;
use crate::format::Index;
use crate::lang::spec::Element;

/// More arrays than this are not taken for the parts of one sample.
const MAX_PARTS: usize = 31;
/// An array with one of these words in its path belongs to another array, even if both have the same shape.
const TARGET_WORDS: [&str; 9] = ["y", "label", "labels", "target", "targets", "mask", "masks", "output", "outputs"];

/// A file that is read as one array.
pub struct ArrayRows<'a> {
    file: &'a Found,
    rows: u64,
    form: (Vec<u64>, Option<Element>),
}

impl<'a> ArrayRows<'a> {
    pub fn of(file: &'a Found, index: &Index) -> Option<Self> {
        let array = index.about.array.as_ref()?;
        Some(Self { file, rows: index.layout.samples(), form: (array.shape.clone(), array.element) })
    }

    fn is_target(&self) -> bool {
        let mut words = self.file.name.split(|char: char| !char.is_alphabetic());
        words.any(|word| TARGET_WORDS.contains(&&*word.to_lowercase()))
    }
}

/// Returns the files of each part and the number of samples, or `None` if the arrays are not such parts. A part may
/// be cut into numbered shards, such as `X_0.npy` and `X_1.npy`.
pub fn row_parts<'a>(mut arrays: Vec<ArrayRows<'a>>) -> Option<(Vec<Vec<&'a Found>>, u64)> {
    arrays.sort_by_key(|array| &array.file.name);
    let has_unlike_forms = arrays.iter().any(|array| array.form != arrays[0].form);
    let target_count = arrays.iter().filter(|array| array.is_target()).count();
    if !has_unlike_forms && !(1..arrays.len()).contains(&target_count) {
        return None;
    }
    let mut by_name: BTreeMap<String, Vec<&ArrayRows>> = BTreeMap::new();
    for array in &arrays {
        by_name.entry(with_any_numbers(&array.file.name)).or_default().push(array);
    }
    let one_by_one = arrays.iter().map(|array| vec![array]).collect();
    let are_parts = |parts: &Vec<Vec<&ArrayRows>>| {
        let rows: BTreeSet<Vec<u64>> = parts.iter().map(|part| part.iter().map(|array| array.rows).collect()).collect();
        (2..=MAX_PARTS).contains(&parts.len()) && rows.len() == 1 && arrays.iter().any(|array| array.rows > 1)
    };
    let parts = [by_name.into_values().collect(), one_by_one].into_iter().find(are_parts)?;
    let samples = parts[0].iter().map(|array| array.rows).sum();
    Some((parts.iter().map(|part| part.iter().map(|array| array.file).collect()).collect(), samples))
}
