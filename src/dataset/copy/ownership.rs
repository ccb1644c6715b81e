//! Decides which files in a copy's folder wlrun wrote. A claimed name is no proof, so the content decides.
//!
//! A finished file must have the length and the first block that the marker records. An unfinished file must start as its
//! source does. An empty file has no data to lose.

use std::collections::HashSet;
use std::io;

use rayon::prelude::*;

use super::marker::{Claim, Marker};
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::Cancel;
use crate::dataset::ownership::Foreign;
use crate::storage::{Directory, Node, Source};

const BLOCK_BYTES: usize = 4096;

pub fn first_block(directory: &Directory, name: &str) -> io::Result<Vec<u8>> {
    let mut block = vec![0; BLOCK_BYTES];
    let len = Source::open(directory, name)?.read_fully(0, &mut block, false)?;
    block.truncate(len);
    Ok(block)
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
    /// Without a `source`, every unfinished file with any bytes is foreign.
    pub fn of(
        directory: &Directory,
        marker: &'a Marker,
        source: Option<&Directory>,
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
        let examine = |claim: &'a Claim| {
            let _scope = cancel.enter_scope();
            cancel.check()?;
            let name = claim.source.name.as_str();
            Ok(match node(name)? {
                Node::Missing => None,
                Node::File { len, links } if is_written(directory, claim, len, source)? => Some(Ok((name, links))),
                Node::File { .. } => Some(Err(Foreign::content(&directory.path().join(name)))),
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

    pub fn refuse_foreign(mut self) -> Result<Self, Diagnostic> {
        if self.foreign.is_empty() { Ok(self) } else { Err(self.foreign.swap_remove(0).into()) }
    }
}

fn is_written(directory: &Directory, claim: &Claim, len: u64, source: Option<&Directory>) -> Result<bool, Diagnostic> {
    let name = &claim.source.name;
    if len == 0 || len > claim.source.len {
        return Ok(len == 0);
    }
    let block = first_block(directory, name).map_err(|error| directory.location.join(name).fault("read", &error))?;
    Ok(match claim.first_block {
        Some(checksum) => len == claim.source.len && crc32fast::hash(&block) == checksum,
        None => source.and_then(|source| first_block(source, name).ok()).is_some_and(|start| start.starts_with(&block)),
    })
}
