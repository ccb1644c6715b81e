//! What Delta, Iceberg and Hudi tables have in common: metadata that lists the live data files.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::{Managed, Selection};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::supervise::Cancel;
use crate::dataset::existing::walk::Walk;
use crate::format;
use crate::storage::Location;

/// The limit on one metadata file, before and after decompression. Writers split their metadata long before this size.
pub const MAX_METADATA_BYTES: u64 = 2 << 30;

/// A table's current version.
pub struct Snapshot {
    /// The paths of the live data files, relative to the table.
    pub files: BTreeSet<String>,
    /// Says how rows of the live files are marked as deleted, if any are.
    pub deleted_rows: Option<String>,
}

/// Why a table's live files are unknown.
pub enum Unreadable {
    /// The storage failed, or the scan was cancelled.
    Fault(Box<Diagnostic>),
    /// A file of the metadata is damaged.
    Damaged(String),
    /// The metadata lacks a file, or has a feature that wlrun lacks.
    Reason(String),
}

impl Unreadable {
    pub fn because(reason: impl Display) -> Self {
        Self::Reason(reason.to_string())
    }

    pub fn in_file(name: &str, reason: impl Display) -> Self {
        Self::Damaged(format!("{name} cannot be read: {reason}"))
    }
}

impl From<Diagnostic> for Unreadable {
    fn from(error: Diagnostic) -> Self {
        Self::Fault(Box::new(error))
    }
}

/// The function returns `None` if the folder is no such table.
type ReadSnapshot = fn(&Location, &Cancel) -> Result<Option<Snapshot>, Unreadable>;

pub(super) fn select(
    table: &Managed,
    walk: &Walk,
    noun: &'static str,
    read_snapshot: ReadSnapshot,
) -> Result<Option<Selection>, Diagnostic> {
    let path = &table.location.path;
    let refusal = |code: Code, reason: String, help: &str| {
        let place = path.display().to_string();
        let message = format!("{} is {noun}, and {reason}", place.trim_end_matches('/'));
        Diagnostic::new(code, message)
            .on(path)
            .help(format!("{help}; `format = raw`, or `--as raw` for `inspect` and `init`, reads the files as bytes"))
    };
    let wants_bytes = walk.pattern.wants_bytes;
    match read_snapshot(&table.location, walk.cancel) {
        Ok(None) => Ok(None),
        Ok(Some(Snapshot { deleted_rows: Some(how), .. })) if !wants_bytes => Err(refusal(
            Code::Unsupported,
            format!("wlrun would count its deleted rows as samples, since {how}"),
            "compact the table, which rewrites those files",
        )),
        Ok(Some(snapshot)) => {
            // A file such as `labels.csv` is not the table's, even if it lies in the table's folder.
            let is_stale = |path: &str| format::by_name(path).is_none_or(|format| format.is_table());
            Ok(Some(Selection { noun, required: snapshot.files, is_stale: Box::new(is_stale) }))
        }
        Err(Unreadable::Fault(error)) => Err(*error),
        Err(Unreadable::Reason(_) | Unreadable::Damaged(_)) if wants_bytes => Ok(None),
        Err(Unreadable::Damaged(reason)) => Err(refusal(
            Code::CorruptFile,
            format!("its live files are unknown, since {reason}"),
            "copy that file again",
        )),
        Err(Unreadable::Reason(reason)) => Err(refusal(
            Code::Unsupported,
            format!("its live files are unknown, since {reason}"),
            "export the table's current version to a plain folder",
        )),
    }
}

/// Reads the whole of a metadata file. `name` is relative to the table.
pub fn read(table: &Location, name: &str) -> Result<Vec<u8>, Unreadable> {
    let file = table.join(name);
    match file.read(MAX_METADATA_BYTES).map_err(|error| file.fault("read", &error))? {
        Some(bytes) if (bytes.len() as u64) < MAX_METADATA_BYTES => Ok(bytes),
        Some(_) => Err(Unreadable::because(format!("{name} has 2 GiB or more"))),
        None => Err(Unreadable::because(format!("{name} is missing"))),
    }
}

/// Turns a path from a table's metadata into a path relative to the table, which is at `base`.
pub fn relative_path(path: &str, base: &str) -> Result<String, Unreadable> {
    let relative = match absolute_part(path) {
        Some(absolute) => {
            absolute_part(base).and_then(|base| absolute.strip_prefix(base.trim_end_matches('/'))?.strip_prefix('/'))
        }
        None => Some(path),
    };
    let parts = relative.map(|path| Vec::from_iter(path.split('/').filter(|part| !matches!(*part, "" | "."))));
    match parts {
        Some(parts) if !parts.is_empty() && !parts.contains(&"..") => Ok(parts.join("/")),
        _ => Err(Unreadable::because(format!("it lists {path}, which lies outside its folder"))),
    }
}

/// An absolute path without its scheme and its first slashes, which writers spell in several ways, such as `file:/`
/// and `file:///`, or `s3://` and `s3a://`. The result is `None` for a relative path.
fn absolute_part(path: &str) -> Option<&str> {
    let rest = match path.split_once(":/") {
        Some((scheme, rest)) if scheme.chars().all(|char| char.is_ascii_alphanumeric()) => rest,
        _ => path.strip_prefix('/')?,
    };
    Some(rest.trim_start_matches('/'))
}
