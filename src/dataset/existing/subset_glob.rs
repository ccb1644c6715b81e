//! Writes a short glob for some of a folder's files, such as one split or all masks.

use std::collections::BTreeSet;

use super::walk::{Found, Pattern};

/// A list of more names than this is too long to read, so a wildcard is tried first.
const MAX_LISTED_NAMES: usize = 8;

/// A glob that matches all `wanted` files and none of the `others`. `of_kind` is a glob such as `**/*.jpg`, which
/// matches at least the wanted files.
pub fn subset_glob(wanted: &[&Found], others: &[&Found], of_kind: &str) -> String {
    let depths = || wanted.iter().map(|file| file.folders().count());
    let min_depth = depths().min().unwrap_or(0);
    let max_depth = depths().max().unwrap_or(0);
    let names_at = |depth| wanted.iter().filter_map(|file| file.folders().nth(depth)).map(escape).collect();
    let levels: Vec<String> = (0..min_depth).map(|depth| few_or_any(names_at(depth)) + "/").collect();
    let below = |depth: usize| levels[..depth].concat() + if depth < max_depth { "**/" } else { "" };

    let any_name = of_kind.rsplit('/').next().unwrap_or(of_kind);
    let by_folder = (1..=min_depth).map(|depth| below(depth) + any_name);
    let numbered: BTreeSet<String> = wanted.iter().map(|file| with_any_numbers(file.base())).collect();
    let by_number = (numbered.len() <= MAX_LISTED_NAMES).then(|| any_of(numbered));
    let by_word = [any_name.replace("*.", "*train*."), "*train*".into()];
    let by_name = by_number.into_iter().chain(by_word).map(|name| below(min_depth) + &name);
    // Many folders may differ from the others only in a word, as `1_train` and `2_train` do.
    let by_folder_word = (0..min_depth).map(|depth| format!("{}*train*/**/{any_name}", levels[..depth].concat()));

    let is_exact = |glob: &String| {
        Pattern::new(glob).is_ok_and(|pattern| {
            !others.iter().any(|file| pattern.matches(&file.name))
                && wanted.iter().all(|file| pattern.matches(&file.name))
        })
    };
    let found = by_folder.chain(by_name).chain(by_folder_word).find(is_exact);
    found.unwrap_or_else(|| any_of(wanted.iter().map(|file| escape(&file.name)).collect()))
}

/// A glob for a name, with any numbers in place of its own.
pub fn with_any_numbers(name: &str) -> String {
    let is_digit = |char: &char| char.is_ascii_digit();
    // The digit of an extension such as `.h5` is no number.
    let (stem, extension) = match name.rfind('.') {
        Some(dot)
            if name[dot + 1..].chars().all(char::is_alphanumeric) && name[dot..].contains(char::is_alphabetic) =>
        {
            name.split_at(dot)
        }
        _ => (name, ""),
    };
    let chars: Vec<char> = stem.chars().collect();
    let runs = chars.chunk_by(|a, b| is_digit(a) == is_digit(b));
    let stem: String =
        runs.map(|run| if is_digit(&run[0]) { "*".into() } else { escape(&String::from_iter(run)) }).collect();
    stem + &escape(extension)
}

fn escape(name: &str) -> String {
    globset::escape(name).replace(',', "[,]")
}

fn few_or_any(names: BTreeSet<String>) -> String {
    if names.len() <= MAX_LISTED_NAMES { any_of(names) } else { "*".into() }
}

fn any_of(patterns: BTreeSet<String>) -> String {
    match &Vec::from_iter(patterns)[..] {
        [only] => only.clone(),
        several => format!("{{{}}}", several.join(",")),
    }
}
