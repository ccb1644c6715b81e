//! Datasets at rest: their folders, markers and files.

mod clean;
mod evict;
mod folder;
mod generate;
mod marker;
mod requests;
mod space;
mod written;

pub use clean::clean;
pub use evict::{Eviction, evict};
pub use folder::{Folder, Lock};
pub use generate::Generation;
pub use requests::for_each_request;
pub use space::check_space;
pub use written::Written;

use std::path::Path;
use std::sync::atomic::AtomicU64;

use crate::diagnostic::{Code, Diagnostic};
use crate::format::Damage;

/// How far a task has come, for another thread to show.
#[derive(Debug, Default)]
pub struct Tally {
    /// In bytes when generating, and in names when cleaning.
    pub done: AtomicU64,
    pub total: AtomicU64,
    pub bytes: AtomicU64,
    /// The files that were written or removed.
    pub files: AtomicU64,
}

/// What to do about a file that is missing, short or corrupt.
const REPAIR: &str =
    "to repair the dataset, remove the file if it exists and run `wlrun gen`, or run the phase that writes it";

pub fn corrupt(path: &Path, Damage(reason): Damage) -> Diagnostic {
    Diagnostic::new(Code::CorruptFile, format!("{} is corrupt: {reason}", path.display())).on(path).help(REPAIR)
}

pub fn short(path: &Path, needed: u64) -> Diagnostic {
    let found = path.metadata().map_or("fewer".into(), |status| format!("only {}", status.len()));
    let message = format!("{} is short: it should have at least {needed} bytes, but has {found}", path.display());
    Diagnostic::new(Code::ShortFile, message).on(path).help(REPAIR)
}

/// A failed system call on one of a dataset's files.
pub fn fault(action: &str, path: &Path, error: &std::io::Error) -> Diagnostic {
    let error = Diagnostic::io(action, path, error);
    if error.code == Code::MissingFile { error.help(REPAIR) } else { error }
}

/// Encoding fails only on a limit of the format.
pub fn unwritable(path: &Path, Damage(reason): Damage) -> Diagnostic {
    Diagnostic::new(Code::Io, format!("cannot encode {}: {reason}", path.display())).on(path)
}
