//! How other hosts make sure that they see the very folder that one host has locked.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::folder::LOCK_NAME;
use crate::diagnostic::{Code, Diagnostic};

/// Writes a text of this moment into a folder's lock, which must be held alone.
pub fn sign(lock: &File, folder: &Path) -> Result<String, Diagnostic> {
    let signature = format!("{:.9} {:010}\n", jiff::Timestamp::now(), std::process::id());
    let written = lock.write_all_at(signature.as_bytes(), 0).and_then(|()| lock.sync_data());
    written.map(|()| signature).map_err(|error| Diagnostic::io("write", &folder.join(LOCK_NAME), &error))
}

pub fn check_signature(folder: &Path, signature: &str) -> Result<(), Diagnostic> {
    let is_signed = fs::read(folder.join(LOCK_NAME)).is_ok_and(|found| found.starts_with(signature.as_bytes()));
    if is_signed { Ok(()) } else { Err(unseen(folder)) }
}

pub fn unseen(folder: &Path) -> Diagnostic {
    Diagnostic::new(Code::HostsDiffer, format!("it does not see {} as the first host does", folder.display()))
        .on(folder)
        .help("mount the same storage at the same path on all hosts, or give the storage `scope = host`")
}
