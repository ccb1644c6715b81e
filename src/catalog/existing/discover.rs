//! Lists the files that a glob matches, without the clutter that tools leave among them.

use std::fs::{self, DirEntry, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use globset::{GlobBuilder, GlobMatcher};
use rayon::prelude::*;

use crate::catalog::Tally;
use crate::diagnostic::{Code, Diagnostic};
use crate::format;
use crate::supervise::Cancel;

const LMDB_DATA: &str = "data.mdb";
/// Folders of unfinished or bookkeeping files.
const TOOL_FOLDERS: [&str; 7] =
    ["_temporary", "_delta_log", "_spark_metadata", "__MACOSX", "__pycache__", "lost+found", "wl-results"];

#[derive(Debug)]
pub struct Found {
    /// Relative to the storage.
    pub name: Box<str>,
    /// `None` for a folder that is one Zarr array.
    pub len: Option<u64>,
}

pub struct Pattern {
    matcher: GlobMatcher,
    /// The leading folders that have no wildcard, each with its `/`.
    fixed: String,
    /// How many folders deep it reaches.
    depth: usize,
    /// Whether it asks for hidden files or companions by name.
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
        Ok(Self {
            matcher: built.compile_matcher(),
            fixed: glob.split_inclusive('/').take_while(|part| part.ends_with('/') && is_literal(part)).collect(),
            depth: if glob.contains("**") { usize::MAX } else { glob.matches('/').count() },
            wants_clutter: is_literal(last) || last.starts_with(['.', '_']),
        })
    }

    /// An extension matches in capitals too.
    pub fn matches(&self, name: &str) -> bool {
        let base = name.rfind('/').map_or(0, |slash| slash + 1);
        let lowered = |dot: usize| format!("{}{}", &name[..base + dot], name[base + dot..].to_ascii_lowercase());
        self.matcher.is_match(name)
            || name[base..].match_indices('.').any(|(dot, _)| self.matcher.is_match(lowered(dot)))
    }
}

/// Cameras name pictures `_DSC0001.JPG`, so an underscore alone does not make clutter.
fn is_clutter(name: &str) -> bool {
    name.starts_with('.') || format::is_companion(name) || (name.starts_with('_') && format::by_name(name).is_none())
}

struct Walk<'a> {
    root: &'a Path,
    pattern: &'a Pattern,
    tally: &'a Tally,
    cancel: &'a Cancel,
}

/// In bytewise order of their paths.
pub fn discover(root: &Path, pattern: &Pattern, tally: &Tally, cancel: &Cancel) -> Result<Vec<Found>, Diagnostic> {
    if !root.join(&pattern.fixed).try_exists().unwrap_or(true) {
        return Ok(Vec::new());
    }
    let mut found = Walk { root, pattern, tally, cancel }.folder(&pattern.fixed, &[], false)?;
    found.par_sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(found)
}

enum Seen {
    File(Found),
    Folder(String),
    Nothing,
}

impl Walk<'_> {
    /// `folder` is empty or ends in `/`. `above` identifies the folders that led here, since links can loop.
    fn folder(&self, folder: &str, above: &[(u64, u64)], is_in_store: bool) -> Result<Vec<Found>, Diagnostic> {
        self.cancel.check()?;
        let (path, own_name) = (self.root.join(folder), folder.strip_suffix('/').unwrap_or("."));
        let failed = |error: io::Error| Diagnostic::io("list", &path, &error);
        let identity = path.metadata().map(|status| (status.dev(), status.ino())).map_err(failed)?;
        if above.contains(&identity) {
            return Ok(Vec::new());
        }
        let is_matched = is_in_store || self.pattern.matches(own_name);
        match zarr_node(&path) {
            Some(ZarrNode::Array(metadata)) if is_matched || self.pattern.matches(&format!("{folder}{metadata}")) => {
                return Ok(vec![Found { name: own_name.into(), len: None }]);
            }
            Some(ZarrNode::Array(_)) => return Ok(Vec::new()),
            _ => {}
        }
        let (is_group, is_too_deep) = (zarr_node(&path).is_some(), folder.matches('/').count() > self.pattern.depth);
        if is_too_deep && !(is_matched && is_group) {
            let data = path.join(LMDB_DATA).metadata().ok().filter(|_| is_matched);
            return Ok(Vec::from_iter(
                data.map(|status| Found { name: format!("{folder}{LMDB_DATA}").into(), len: Some(status.len()) }),
            ));
        }
        let (mut found, mut folders, mut entries) = (Vec::new(), Vec::new(), fs::read_dir(&path).map_err(failed)?);
        // In batches, so that a huge folder is not held twice.
        while let batch @ [_, ..] = &entries.by_ref().take(8192).collect::<Result<Vec<_>, _>>().map_err(failed)?[..] {
            let seen = batch.par_iter().with_min_len(256).map(|entry| self.entry(entry, folder, is_matched, is_group));
            for seen in seen.collect::<Result<Vec<_>, _>>()? {
                match seen {
                    Seen::File(file) => found.push(file),
                    Seen::Folder(name) => folders.push(name),
                    Seen::Nothing => {}
                }
            }
            self.tally.files.fetch_add(batch.len() as u64, Relaxed);
            self.cancel.check()?;
        }
        drop(entries);
        let above = [above, &[identity]].concat();
        let inner = folders.par_iter().map(|inner| self.folder(inner, &above, is_matched && is_group));
        found.extend(inner.collect::<Result<Vec<_>, _>>()?.into_iter().flatten());
        Ok(found)
    }

    fn entry(
        &self,
        entry: &DirEntry,
        folder: &str,
        is_folder_matched: bool,
        is_group: bool,
    ) -> Result<Seen, Diagnostic> {
        let own = entry.file_name();
        let (base, is_text) = (own.to_string_lossy(), own.to_str().is_some());
        let name = [folder, &base].concat();
        let is_wanted = !is_group
            && (self.pattern.wants_clutter || !is_clutter(&base))
            && (self.pattern.matches(&name) || (is_folder_matched && base == LMDB_DATA));
        let kind = entry.file_type().map_err(|error| Diagnostic::io("look at", &entry.path(), &error))?;
        let status: Option<Metadata> = match (kind.is_symlink(), kind.is_dir() || !is_wanted) {
            (true, true) => entry.path().metadata().ok(),
            (false, true) => None,
            (is_link, false) => {
                let status = if is_link { entry.path().metadata() } else { entry.metadata() };
                Some(status.map_err(|error| Diagnostic::io("look at", &entry.path(), &error))?)
            }
        };
        let is_folder = kind.is_dir() || status.as_ref().is_some_and(Metadata::is_dir);
        let is_reachable = folder.matches('/').count() < self.pattern.depth || is_group || self.pattern.matches(&name);
        let seen = match status.filter(|status| is_wanted && status.is_file()) {
            Some(status) => Seen::File(Found { name: name.into(), len: Some(status.len()) }),
            None if is_folder && is_reachable && !base.starts_with('.') && !TOOL_FOLDERS.contains(&&*base) => {
                Seen::Folder(name + "/")
            }
            None => return Ok(Seen::Nothing),
        };
        let not_text =
            || Diagnostic::new(Code::BadPath, format!("the name of {} is not UTF-8", entry.path().display()));
        is_text.then_some(seen).ok_or_else(|| not_text().help("rename it, or narrow the glob"))
    }
}

enum ZarrNode {
    /// With the name of its metadata.
    Array(&'static str),
    Group,
}

fn zarr_node(folder: &Path) -> Option<ZarrNode> {
    let [version_3, version_2] = format::ZARR_METADATA;
    let Ok(file) = fs::File::open(folder.join(version_3)) else {
        let has = |name: &str| folder.join(name).exists();
        return if has(version_2) {
            Some(ZarrNode::Array(version_2))
        } else {
            has(".zgroup").then_some(ZarrNode::Group)
        };
    };
    #[derive(serde::Deserialize)]
    struct Node {
        node_type: String,
    }
    // What cannot be read is taken for an array, whose index then says what is wrong.
    let is_group = serde_json::from_reader(io::BufReader::new(file)).is_ok_and(|node: Node| node.node_type == "group");
    Some(if is_group { ZarrNode::Group } else { ZarrNode::Array(version_3) })
}
