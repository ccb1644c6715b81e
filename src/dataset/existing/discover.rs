//! Lists the files that a glob matches.

use std::ffi::OsString;
use std::fs::{self, FileType, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::managed::{Split, keep_current};
use super::manifests::keep_listed;
use super::walk::{Found, Pattern, Walk, folder_kind};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::stamp::Stamp;
use crate::base::supervise::Cancel;
use crate::base::units::Nanos;
use crate::dataset::Tally;
use crate::format::{self, FolderKind};
use crate::storage::Location;

/// A task is worth handing to another thread even if its lookups are answered from memory.
const MIN_ENTRIES_PER_TASK: usize = 8;

#[derive(Default)]
pub struct Discovery {
    /// The files, in bytewise order of their paths.
    pub files: Vec<Found>,
    /// Remarks for people on what was passed over.
    pub notes: Vec<String>,
    pub splits: Vec<Split>,
    /// The median time of a lookup of a file's name that the kernel had not cached.
    pub cold_lookup: Option<Nanos>,
    /// On a store: a digest of the files that only serve other files, such as indexes.
    pub companions: u64,
}

/// Finds the files that match `pattern`, except those that a table or a cache no longer uses.
pub fn discover(root: &Location, pattern: &Pattern, tally: &Tally, cancel: &Cancel) -> Result<Discovery, Diagnostic> {
    let walk = Walk {
        root,
        pattern,
        tally,
        cancel,
        observations: Default::default(),
        lookups: Default::default(),
        companions: Default::default(),
    };
    let mut found = match &pattern.literal {
        // Looking up a literal name saves listing its folder.
        Some(name)
            if root.is_remote()
                && let Ok(Some(len)) = root.join(name).len() =>
        {
            vec![Found::file(name.as_str(), len)]
        }
        _ if root.is_remote() => walk.listed_folder(&pattern.fixed)?,
        _ if root.join(&pattern.fixed).exists().unwrap_or(true) => walk.folder(&pattern.fixed, &[])?,
        _ => Vec::new(),
    };
    found.par_sort_unstable_by(|a, b| a.name.cmp(&b.name));
    let names_one_file = matches!(&found[..], [file] if pattern.literal.as_deref() == Some(&*file.name));
    let splits = if names_one_file { Vec::new() } else { keep_current(&walk, &mut found)? };
    if !pattern.wants_bytes {
        keep_listed(root, pattern, &mut found)?;
    }
    let cold_lookup = walk.lookups.median();
    Ok(Discovery { files: found, notes: walk.notes(), splits, cold_lookup, companions: walk.companions.into_inner() })
}

enum Seen {
    File(Found),
    Folder(String),
    Nothing,
}

impl Walk<'_> {
    /// `folder` is empty or ends in `/`. `above` identifies the folders that led here, since links can loop.
    fn folder(&self, folder: &str, above: &[(u64, u64)]) -> Result<Vec<Found>, Diagnostic> {
        self.cancel.check()?;
        let path = self.root.path.join(folder);
        let failed = |error: io::Error| Diagnostic::io("list", &path, &error);
        let identity = path.metadata().map(|status| (status.dev(), status.ino())).map_err(failed)?;
        if above.contains(&identity) {
            return Ok(Vec::new());
        }
        self.root.join(folder).note();
        let is_matched = self.matches_folder(folder);
        let kind = folder_kind(&Location::local(&path), |name| path.join(name).exists());
        if let Some((format, FolderKind::Array { metadata })) = kind {
            return Ok(self.array(folder, format, metadata, is_matched));
        }
        if is_matched && let Some((format, FolderKind::Group)) = kind {
            return Ok(vec![Found::folder(folder, format)]);
        }
        let is_group = kind.is_some();
        if self.is_too_deep(folder) {
            if !is_matched {
                return Ok(Vec::new());
            }
            let inner_file =
                |name| Some(Found::stamped(format!("{folder}{name}"), Stamp::of(&path.join(name).metadata().ok()?)));
            return self.unless_incomplete(folder, format::inner_file_names().filter_map(inner_file).collect());
        }
        let mut found = Vec::new();
        let mut folders = Vec::new();
        // The folder is closed before its files are looked up, since each thread may be inside several folders.
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry.map_err(failed)?;
            self.cancel.check()?;
            let kind = entry.file_type().map_err(|error| Diagnostic::io("look at", &entry.path(), &error))?;
            Ok((entry.file_name(), kind))
        };
        let entries = fs::read_dir(&path).map_err(failed)?.map(describe).collect::<Result<Vec<_>, Diagnostic>>()?;
        let seen = entries.into_par_iter().with_min_len(MIN_ENTRIES_PER_TASK).map(|(file_name, kind)| {
            self.cancel.check()?;
            self.tally.files.fetch_add(1, Relaxed);
            self.entry(file_name, kind, folder, is_matched, is_group)
        });
        for seen in seen.collect::<Result<Vec<_>, _>>()? {
            match seen {
                Seen::File(file) => found.push(file),
                Seen::Folder(name) => folders.push(name),
                Seen::Nothing => {}
            }
        }
        let above = [above, &[identity]].concat();
        let inner = folders.par_iter().map(|inner| self.folder(inner, &above));
        found.extend(inner.collect::<Result<Vec<_>, _>>()?.into_iter().flatten());
        self.unless_incomplete(folder, found)
    }

    fn entry(
        &self,
        file_name: OsString,
        kind: FileType,
        folder: &str,
        is_folder_matched: bool,
        is_group: bool,
    ) -> Result<Seen, Diagnostic> {
        let base = file_name.to_string_lossy();
        let is_text = file_name.to_str().is_some();
        self.notice(folder, &base);
        let name = [folder, &base].concat();
        let is_wanted = self.wants_file(&name, &base, is_folder_matched, is_group);
        let path = self.root.path.join(folder).join(&file_name);
        let status: Option<Metadata> = match (kind.is_symlink(), kind.is_dir() || !is_wanted) {
            (true, true) => path.metadata().ok(),
            (false, true) => None,
            (_, false) => Some(self.lookups.stat(&path).map_err(|error| Diagnostic::io("look at", &path, &error))?),
        };
        let is_folder = kind.is_dir() || status.as_ref().is_some_and(Metadata::is_dir);
        let seen = match status.filter(|status| is_wanted && status.is_file()) {
            Some(status) => Seen::File(Found::stamped(name, Stamp::of(&status))),
            None if is_folder && self.enters(folder, &base, is_group) => Seen::Folder(name + "/"),
            None => return Ok(Seen::Nothing),
        };
        let not_text = || Diagnostic::new(Code::BadPath, format!("the name of {} is not UTF-8", path.display()));
        is_text.then_some(seen).ok_or_else(|| not_text().help("rename it, or narrow the glob"))
    }
}
