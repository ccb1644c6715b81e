//! Decides which files in a copy's folder can be removed without losing data. A claimed name is no proof.
//!
//! A file must hold only what wlrun wrote, and its source must still exist. A file that has the size and the times which
//! the marker records is unchanged. Any other file is compared with its source, byte for byte. An empty file has no data
//! to lose.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::marker::{Claim, Marker};
use super::stamps::CopyStamps;
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::Cancel;
use crate::dataset::Tally;
use crate::dataset::ownership::Foreign;
use crate::format::StoredFile;
use crate::storage::{Directory, Node, Source};

const COMPARED_BYTES: u64 = 4 << 20;

/// The source of a copy.
pub struct Original<'a> {
    /// This is `None` if the source's folder is gone or cannot be reached.
    pub directory: Option<Directory>,
    /// The files that this run has found in the source. Another lookup would warm the name cache before a timed copy.
    pub known: HashSet<&'a StoredFile>,
}

/// What has the names that a marker claims.
#[derive(Default)]
pub struct Findings<'a> {
    /// The files that wlrun wrote, each with its number of hard links.
    pub written: Vec<(&'a str, u64)>,
    /// The folders that are reached without following a link. Each comes before the folders inside it.
    pub folders: Vec<&'a str>,
    pub foreign: Vec<Foreign>,
}

impl<'a> Findings<'a> {
    pub fn of(
        directory: &Directory,
        marker: &'a Marker,
        source: &Original,
        cancel: &Cancel,
    ) -> Result<Self, Diagnostic> {
        let node =
            |name: &str| directory.node(name).map_err(|error| directory.location.join(name).fault("look at", &error));
        let mut findings = Self::default();
        let mut reachable = HashSet::new();
        let is_reachable = |name: &str, reachable: &HashSet<&str>| {
            name.rsplit_once('/').is_none_or(|(folder, _)| reachable.contains(folder))
        };
        for folder in marker.folders() {
            cancel.check()?;
            if !is_reachable(folder, &reachable) {
                continue;
            }
            match if directory.location.is_remote() { Node::Folder } else { node(folder)? } {
                Node::Folder => {
                    reachable.insert(folder);
                    findings.folders.push(folder);
                }
                Node::Missing => {}
                other => findings.foreign.push(Foreign::of(directory, folder, other)),
            }
        }
        let stamps = CopyStamps::of(directory, cancel)?;
        let examine = |claim: &'a Claim| {
            let _scope = cancel.enter_scope();
            cancel.check()?;
            let name = claim.source.name.as_str();
            Ok(match node(name)? {
                Node::Missing => None,
                Node::File { len: 0, links } => Some(Ok((name, links))),
                Node::File { len, links } => {
                    let is_unchanged = claim.copy.is_some() && claim.copy == stamps.get(name);
                    let path = directory.path().join(name);
                    Some(match source.holding(claim, directory) {
                        None => Err(Foreign::orphan(&path)),
                        Some(_) if is_unchanged => Ok((name, links)),
                        Some(source) if matches_source(directory, claim, len, source, cancel)? => Ok((name, links)),
                        Some(_) => Err(Foreign::content(&path)),
                    })
                }
                other => Some(Err(Foreign::of(directory, name, other))),
            })
        };
        let claims = marker.files.par_iter().filter(|claim| is_reachable(&claim.source.name, &reachable));
        let examined: Result<Vec<_>, Diagnostic> = directory.location.in_parallel(|| claims.map(examine).collect());
        for outcome in examined?.into_iter().flatten() {
            match outcome {
                Ok(written) => findings.written.push(written),
                Err(foreign) => findings.foreign.push(foreign),
            }
        }
        Ok(findings)
    }

    /// Removes the files that wlrun wrote, and then each of their folders that is empty.
    pub fn remove(&self, directory: &Directory, tally: &Tally, cancel: &Cancel) -> Result<(), Diagnostic> {
        tally.total.store(self.written.len() as u64, Relaxed);
        let remove = |(name, _): &(&str, u64)| {
            let _scope = cancel.enter_scope();
            directory.remove(name).map_err(|error| directory.location.join(name).fault("remove", &error))?;
            tally.files.fetch_add(1, Relaxed);
            tally.done.fetch_add(1, Relaxed);
            cancel.check()
        };
        directory.location.in_parallel(|| self.written.par_iter().try_for_each(remove))?;
        self.folders.iter().rev().for_each(|folder| _ = directory.remove_folder(folder));
        Ok(())
    }

    pub fn refuse_foreign(mut self) -> Result<Self, Diagnostic> {
        if self.foreign.is_empty() { Ok(self) } else { Err(self.foreign.swap_remove(0).into()) }
    }
}

impl Original<'_> {
    /// Returns the source's folder if it still has the claimed file. A shorter file does not count, since it may have been
    /// cut off, and nor does a link into the `copy`.
    fn holding(&self, claim: &Claim, copy: &Directory) -> Option<&Directory> {
        let directory = self.directory.as_ref()?;
        if self.known.contains(&claim.source) {
            return Some(directory);
        }
        let name = &claim.source.name;
        let real_path = |directory: &Directory| directory.path().join(name).canonicalize().ok();
        let are_local = !directory.location.is_remote() && !copy.location.is_remote();
        let exists = matches!(directory.node(name), Ok(Node::File { len, .. }) if len >= claim.source.len);
        (exists && !(are_local && real_path(directory) == real_path(copy))).then_some(directory)
    }
}

/// Whether a file of `len` bytes equals its source. A file whose copy was cut short need only equal the source's start.
fn matches_source(
    directory: &Directory,
    claim: &Claim,
    len: u64,
    source: &Directory,
    cancel: &Cancel,
) -> Result<bool, Diagnostic> {
    if len > claim.source.len || (claim.copy.is_some() && len < claim.source.len) {
        return Ok(false);
    }
    let name = &claim.source.name;
    let open =
        |side: &Directory| Source::open(side, name).map_err(|error| side.location.join(name).fault("open", &error));
    let sides = [(directory, open(directory)?), (source, open(source)?)];
    let mut blocks = [Vec::new(), Vec::new()];
    for offset in (0..len).step_by(COMPARED_BYTES as usize) {
        cancel.check()?;
        for ((side, file), block) in sides.iter().zip(&mut blocks) {
            block.resize(COMPARED_BYTES.min(len - offset) as usize, 0);
            let read = file.read_fully(offset, block, false);
            if read.map_err(|error| side.location.join(name).fault("read", &error))? < block.len() {
                return Ok(false);
            }
        }
        if blocks[0] != blocks[1] {
            return Ok(false);
        }
    }
    Ok(true)
}
