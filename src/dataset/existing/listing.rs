//! Walks the folders of a store, where one listing gives names and lengths, and there are no links.

use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::walk::{Found, Walk, folder_kind, is_inner_file};
use crate::base::diagnostic::Diagnostic;
use crate::format::{self, FolderKind};
use crate::storage::remote::{Entry, wait_for};

impl Walk<'_> {
    /// `folder` is empty or ends in `/`.
    pub(super) fn listed_folder(&self, folder: &str) -> Result<Vec<Found>, Diagnostic> {
        self.cancel.check()?;
        let location = self.root.join(folder);
        let (client, key) = location.object().expect("it is in a store");
        let entries = wait_for(client.list(key, false, |_| self.cancel.is_set()))
            .map_err(|error| location.fault("list", &error))?;
        self.cancel.check()?;
        self.tally.files.fetch_add(entries.len() as u64, Relaxed);
        let has = |name: &str| entries.iter().any(|entry| entry.name == name);
        let kind = folder_kind(&location, has);
        let is_matched = self.matches_folder(folder);
        if let Some((format, FolderKind::Array { metadata })) = kind {
            return Ok(self.array(folder, format, metadata, is_matched));
        }
        if is_matched && let Some((format, FolderKind::Group)) = kind {
            return Ok(vec![Found::folder(folder, format)]);
        }
        entries.iter().for_each(|entry| self.notice(folder, &entry.name));
        let is_group = kind.is_some();
        let mut found = Vec::new();
        let mut folders = Vec::new();
        let is_too_deep = self.is_too_deep(folder);
        for entry in entries.iter().filter(|entry| !is_too_deep || is_inner_file(&entry.name)) {
            let name = [folder, &entry.name].concat();
            match entry.len {
                Some(_) if self.wants_file(&name, &entry.name, is_matched, is_group) => {
                    found.push(Found::stamped(name, entry.stamp()))
                }
                Some(_) if format::is_companion(&entry.name.to_ascii_lowercase()) => {
                    self.companions.fetch_add(Entry::digest([entry]), Relaxed);
                }
                None if self.enters(folder, &entry.name, is_group) => folders.push(name + "/"),
                _ => {}
            }
        }
        let inner = folders.par_iter().map(|inner| self.listed_folder(inner));
        found.extend(inner.collect::<Result<Vec<_>, _>>()?.into_iter().flatten());
        self.unless_incomplete(folder, found)
    }
}
