//! Looks up the sizes and times of the files in a copy's folder.

use std::collections::HashMap;

use crate::base::diagnostic::Diagnostic;
use crate::base::os;
use crate::base::stamp::Stamp;
use crate::base::supervise::Cancel;
use crate::storage::Directory;
use crate::storage::remote::wait_for;

pub enum CopyStamps<'a> {
    OnFileSystem(&'a Directory),
    /// One listing of a store gives the stamps of all objects.
    Listed(HashMap<String, Stamp>),
}

impl<'a> CopyStamps<'a> {
    pub fn of(directory: &'a Directory, cancel: &Cancel) -> Result<Self, Diagnostic> {
        let Some((client, key)) = directory.location.object() else { return Ok(Self::OnFileSystem(directory)) };
        let listing = wait_for(client.list(key, true, |_| cancel.is_set()));
        let entries = listing.map_err(|error| directory.location.fault("list", &error))?;
        cancel.check()?;
        let objects = entries.iter().filter(|entry| entry.len.is_some());
        Ok(Self::Listed(objects.map(|entry| (entry.name.clone(), entry.stamp())).collect()))
    }

    pub fn get(&self, name: &str) -> Option<Stamp> {
        match self {
            Self::OnFileSystem(directory) => os::stamp_on_server(&directory.path().join(name)),
            Self::Listed(stamps) => stamps.get(name).copied(),
        }
    }
}
