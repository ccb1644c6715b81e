//! Decides which files and folders a glob matches. Hidden and bookkeeping files that tools leave behind are skipped.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, MutexGuard, PoisonError};

use globset::{Glob, GlobBuilder, GlobMatcher};

use super::clutter::{is_clutter, is_private_folder, is_tool_folder};
use super::lookups::LookupTimer;
use super::managed::{Manager, is_listed_split};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;
use crate::base::stamp::Stamp;
use crate::base::supervise::Cancel;
use crate::dataset::Tally;
use crate::format::{self, Folder, FolderKind};
use crate::lang::spec::Format;
use crate::storage::Location;

const MAX_NOTES: usize = 4;

#[derive(Debug)]
pub struct Found {
    /// The path, relative to the storage's root.
    pub name: Box<str>,
    /// This is `None` for a folder that is one array.
    pub len: Option<u64>,
    /// The format of such a folder.
    pub folder_format: Option<Format>,
    /// This is `None` for a folder, and for a file that was found by its name alone.
    pub stamp: Option<Stamp>,
}

impl Found {
    pub(super) fn file(name: impl Into<Box<str>>, len: u64) -> Self {
        Self { name: name.into(), len: Some(len), folder_format: None, stamp: None }
    }

    pub(super) fn stamped(name: impl Into<Box<str>>, stamp: Stamp) -> Self {
        Self { stamp: Some(stamp), ..Self::file(name, stamp.len) }
    }

    /// The last part of the path.
    pub(super) fn base(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    /// The folders of the path, from the top.
    pub(super) fn folders(&self) -> impl Iterator<Item = &str> {
        self.name.split_inclusive('/').filter_map(|part| part.strip_suffix('/'))
    }

    /// A folder that is one array, or one group of arrays.
    pub(super) fn folder(folder: &str, format: Format) -> Self {
        Self { name: folder_name(folder).into(), len: None, folder_format: Some(format), stamp: None }
    }
}

pub struct Pattern {
    pub(super) text: String,
    matcher: GlobMatcher,
    /// The glob's parts that start with `_`, and so ask for folders that are otherwise passed over.
    private_parts: Vec<GlobMatcher>,
    /// Whether the files are read as mere bytes, so that a table which wlrun cannot interpret is no obstacle.
    pub(super) wants_bytes: bool,
    /// The leading folders that have no wildcard, each with its `/`.
    pub(super) fixed: String,
    /// How many folders deep the glob reaches.
    depth: usize,
    /// The one file that the glob names, if it has no wildcard.
    pub(super) literal: Option<String>,
    /// Whether the glob explicitly asks for hidden files or companion files.
    wants_clutter: bool,
}

fn is_literal(part: &str) -> bool {
    !part.contains(['*', '?', '[', '{', '\\'])
}

impl Pattern {
    pub fn new(glob: &str) -> Result<Self, Diagnostic> {
        let built = GlobBuilder::new(glob).literal_separator(true).build();
        let built =
            built.map_err(|error| Diagnostic::new(Code::BadPath, format!("`{glob}` is no glob: {}", error.kind())))?;
        let last = glob.rsplit('/').next().unwrap_or(glob);
        let private_parts = glob.split('/').filter(|part| part.starts_with('_'));
        Ok(Self {
            text: glob.into(),
            matcher: built.compile_matcher(),
            private_parts: private_parts.filter_map(|part| Some(Glob::new(part).ok()?.compile_matcher())).collect(),
            wants_bytes: false,
            fixed: glob.split_inclusive('/').take_while(|part| part.ends_with('/') && is_literal(part)).collect(),
            depth: if glob.contains("**") { usize::MAX } else { glob.matches('/').count() },
            literal: is_literal(glob).then(|| glob.into()),
            wants_clutter: !last.contains(['*', '?', '[']) || last.starts_with(['.', '_']),
        })
    }

    /// The same glob, for files whose format the user may have given.
    pub fn for_format(self, format: Option<Format>) -> Self {
        Self { wants_bytes: format == Some(Format::PLAIN), ..self }
    }

    /// Whether the glob matches `name`. An uppercase extension matches too.
    pub fn matches(&self, name: &str) -> bool {
        let base = name.rfind('/').map_or(0, |slash| slash + 1);
        let lowered = |dot: usize| format!("{}{}", &name[..base + dot], name[base + dot..].to_ascii_lowercase());
        self.matcher.is_match(name)
            || name[base..].match_indices('.').any(|(dot, _)| self.matcher.is_match(lowered(dot)))
    }
}

/// What a walk learns besides its files.
#[derive(Default)]
pub(super) struct Observations {
    /// The folders that a tool may manage.
    suggestions: Vec<(String, Manager)>,
    private_folders: BTreeSet<String>,
    notes: Vec<String>,
}

pub(super) struct Walk<'a> {
    pub root: &'a Location,
    pub pattern: &'a Pattern,
    pub tally: &'a Tally,
    pub cancel: &'a Cancel,
    pub observations: Mutex<Observations>,
    pub lookups: LookupTimer,
    /// On a store: the sum of the digests of the files that only serve other files.
    pub companions: AtomicU64,
}

/// A `folder` is empty or ends in `/`.
impl Walk<'_> {
    fn observed(&self) -> MutexGuard<'_, Observations> {
        self.observations.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Is told of each entry in a folder, since some entries show that a tool manages the folder.
    pub fn notice(&self, folder: &str, base: &str) {
        if let Some(manager) = Manager::suggested_by(base) {
            self.observed().suggestions.push((folder.into(), manager));
        }
    }

    pub fn suggestions(&self) -> Vec<(String, Manager)> {
        let mut suggestions = self.observed().suggestions.clone();
        suggestions.sort();
        suggestions
    }

    pub fn note(&self, note: String) {
        self.observed().notes.push(note);
    }

    /// Says for people what the walk passed over, if that might be taken for data.
    pub fn notes(&self) -> Vec<String> {
        let observed = self.observed();
        let count = human::counted(observed.private_folders.len() as u64, "folder");
        let describe = |first| format!("passed over: {count} such as {first}, because of the leading `_`");
        let private = observed.private_folders.first().map(describe);
        observed.notes.iter().take(MAX_NOTES).cloned().chain(private).collect()
    }

    pub fn matches_folder(&self, folder: &str) -> bool {
        self.pattern.matches(folder_name(folder))
    }

    pub fn is_too_deep(&self, folder: &str) -> bool {
        folder.matches('/').count() > self.pattern.depth
    }

    /// Returns a folder that is one array as one file, if the glob matches it.
    pub fn array(&self, folder: &str, format: Format, metadata: &str, is_matched: bool) -> Vec<Found> {
        let is_wanted = is_matched || self.pattern.matches(&format!("{folder}{metadata}"));
        Vec::from_iter(is_wanted.then(|| Found::folder(folder, format)))
    }

    /// Passes on what was found in a folder that is not an array. Fails if the glob matches the folder, and it is named
    /// like an array or a database but holds no data of a known format.
    pub fn unless_incomplete(&self, folder: &str, found: Vec<Found>) -> Result<Vec<Found>, Diagnostic> {
        let path = self.root.path.join(folder.trim_end_matches('/'));
        let named = path.extension().and_then(|extension| format::by_folder_extension(extension.to_str()?));
        let Some((format, needed)) = named else { return Ok(found) };
        let is_data = |file: &Found| {
            file.folder_format.is_some() || format::by_name(&file.name).is_some() || file.name.ends_with(needed)
        };
        if self.pattern.wants_bytes || !self.matches_folder(folder) || found.iter().any(is_data) {
            return Ok(found);
        }
        let message = format!("{} is named like a folder of `{format}`, but has no `{needed}`", path.display());
        Err(Diagnostic::new(Code::MissingData, message)
            .on(&path)
            .help("copy or write it again, or narrow the glob so that it leaves the folder out"))
    }

    /// `base` is the last part of `name`.
    pub fn wants_file(&self, name: &str, base: &str, is_folder_matched: bool, is_group: bool) -> bool {
        !is_group
            && (self.pattern.wants_clutter || !is_clutter(base))
            && (self.pattern.matches(name) || (is_folder_matched && is_inner_file(base)))
    }

    pub fn enters(&self, folder: &str, base: &str, is_group: bool) -> bool {
        let is_reached = folder.matches('/').count() < self.pattern.depth
            || is_group
            || self.pattern.matches(&[folder, base].concat());
        if !is_reached || is_tool_folder(base) {
            return false;
        }
        let is_asked_for = || is_group || self.pattern.private_parts.iter().any(|part| part.is_match(base));
        if is_private_folder(base) && !is_asked_for() && !is_listed_split(self, folder, base) {
            self.observed().private_folders.insert([folder, base].concat());
            return false;
        }
        true
    }
}

/// A glob for the files in any folder whose names match one of `patterns`.
pub(super) fn glob_of_any(patterns: BTreeSet<String>) -> String {
    match &Vec::from_iter(patterns)[..] {
        [only] => format!("**/{only}"),
        several => format!("**/{{{}}}", several.join(",")),
    }
}

fn folder_name(folder: &str) -> &str {
    folder.strip_suffix('/').unwrap_or(".")
}

/// Whether a file of this name is the data of a database that is its folder.
pub(super) fn is_inner_file(name: &str) -> bool {
    format::inner_file_names().any(|inner| inner == name)
}

/// Says whether a folder is an array or a group of arrays. `has` tells whether the folder holds a file.
pub(super) fn folder_kind(folder: &Location, has: impl Fn(&str) -> bool) -> Option<(Format, FolderKind)> {
    let read = |name: &str, max_bytes: u64| folder.join(name).read(max_bytes).ok().flatten().unwrap_or_default();
    format::folder_kind(&Folder { has: &has, read: &read })
}
