//! Writes a glob for a dataset's files, which also matches their like that the recording did not reach.

use std::collections::BTreeSet;

use globset::GlobBuilder;

use super::grouping::MAX_KINDS;
use super::names::{base, extension, masked};

/// A glob lists at most this many names.
const MAX_LISTED_NAMES: usize = 16;

/// A glob, split at its first wildcard.
#[derive(Clone, Debug, PartialEq)]
pub struct Glob {
    /// The deepest folder that holds all the files. It is empty or ends in `/`.
    pub folder: String,
    /// The glob inside that folder.
    pub pattern: String,
}

impl Glob {
    /// A glob for `paths` that matches none of `strangers`, if a short one exists. With `may_have_more`, the
    /// recording may have ended before the job reached its second file.
    pub fn of(paths: &[&str], strangers: &[&str], may_have_more: bool) -> Self {
        let folder = common_folder(paths.iter().copied());
        let names: Vec<&str> = paths.iter().map(|path| &path[folder.len()..]).collect();
        let strangers: Vec<&str> = strangers.iter().filter_map(|path| path.strip_prefix(folder)).collect();
        let is_exclusive = |pattern: &String| {
            let glob = GlobBuilder::new(pattern).literal_separator(true).build();
            glob.map(|glob| glob.compile_matcher()).is_ok_and(|glob| !strangers.iter().any(|name| glob.is_match(name)))
        };
        let mut patterns = Vec::new();
        if names.len() > 1 || may_have_more {
            patterns.extend(["*", "[0-9]*", "*[0-9]"].map(|digits| pattern(&names, digits)));
        }
        if names.len() <= MAX_LISTED_NAMES {
            patterns.push(any_of(names.iter().map(|name| escape(name)).collect()));
        }
        let chosen = patterns.iter().position(is_exclusive).unwrap_or(0);
        Self { folder: folder.into(), pattern: patterns.swap_remove(chosen) }
    }

    /// The glob for one file, or for one folder that counts as a file.
    pub fn exactly(path: &str) -> Self {
        Self { folder: common_folder([path]).into(), pattern: escape(base(path)) }
    }

    /// The glob as seen from `root`, which must be `folder` or lie above it.
    pub fn below(&self, root: &str) -> String {
        escape(self.folder.strip_prefix(root).unwrap_or(&self.folder)) + &self.pattern
    }
}

/// The longest start of all the paths that ends in `/`.
pub fn common_folder<'a>(paths: impl IntoIterator<Item = &'a str>) -> &'a str {
    let parent = |path: &'a str| &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
    let narrow = |mut folder: &'a str, path: &'a str| {
        while !path.starts_with(folder) {
            folder = parent(&folder[..folder.len() - 1]);
        }
        folder
    };
    paths.into_iter().map(parent).reduce(narrow).unwrap_or("")
}

/// `digits` stands for each run of digits.
fn pattern(names: &[&str], digits: &str) -> String {
    let depth = |name: &&str| name.matches('/').count();
    let last = part(names.iter().map(|name| base(name)).collect(), digits, true);
    if names.iter().any(|name| depth(name) != depth(&names[0])) {
        return format!("**/{last}");
    }
    let folder = |level| part(names.iter().filter_map(|name| name.split('/').nth(level)).collect(), digits, false);
    (0..depth(&names[0])).map(folder).chain([last]).collect::<Vec<_>>().join("/")
}

/// The pattern for one place in the paths.
fn part(names: BTreeSet<&str>, digits: &str, is_last: bool) -> String {
    if let (Some(name), 1, false) = (names.first(), names.len(), is_last) {
        return escape(name);
    }
    let kinds: BTreeSet<String> = names.iter().map(|name| masked(name)).collect();
    if kinds.len() <= MAX_KINDS {
        return any_of(kinds.iter().map(|kind| escape(kind).replace('\0', digits)).collect());
    }
    let ending = |name: &&str| match extension(name) {
        ending if is_last && !ending.is_empty() => format!("*.{ending}"),
        _ => "*".into(),
    };
    any_of(names.iter().map(ending).collect())
}

fn any_of(patterns: BTreeSet<String>) -> String {
    let joined = patterns.iter().map(|pattern| pattern.replace(',', "[,]")).collect::<Vec<_>>().join(",");
    if patterns.len() > 1 { format!("{{{joined}}}") } else { joined }
}

fn escape(name: &str) -> String {
    globset::escape(name).replace('\\', "\\\\")
}
