//! The folder that a sweep is saved in, and resumed from.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::files::FolderLock;
use super::folder::DEFAULT_PARENT;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::interop::results::read_bounded;
use crate::result::{SWEEP_SCHEMA, Status, Sweep};

pub const MANIFEST: &str = "sweep.json";

/// The sweep in a folder, if it has one.
pub fn load(folder: &Path) -> Result<Option<Sweep>, Diagnostic> {
    let path = folder.join(MANIFEST);
    let bytes = match read_bounded(&path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
        bytes => bytes.map_err(|error| Diagnostic::io("read", &path, &error))?,
    };
    let is_whole =
        |sweep: &Sweep| sweep.schema == SWEEP_SCHEMA && sweep.rows.iter().all(|row| row.point < sweep.points.len());
    let sweep = serde_json::from_slice(&bytes).ok().filter(is_whole);
    sweep.map(Some).ok_or_else(|| {
        Diagnostic::new(Code::NoResults, format!("{} is damaged, or no sweep of wlrun's", path.display()))
    })
}

/// The default folder of a sweep. The same command resumes its unfinished sweep there, and gets a new folder after a
/// finished one.
pub fn usual_folder(sweep: &Sweep) -> PathBuf {
    let stem = format!("{DEFAULT_PARENT}/{}-sweep-{}", sweep.workload, sweep.fingerprint);
    let is_open = |path: &PathBuf| {
        !path.exists() || load(path).is_ok_and(|found| found.is_some_and(|saved| saved.status != Status::Complete))
    };
    (1..)
        .map(|index| if index == 1 { stem.clone() } else { format!("{stem}-{index}") }.into())
        .find(is_open)
        .unwrap_or_default()
}

/// Locks the folder until the returned lock is dropped.
pub fn claim(folder: &Path, sweep: &Sweep) -> Result<FolderLock, Diagnostic> {
    let Some(lock) = FolderLock::take(folder, ".wlrun-sweep", false)? else {
        return Err(Diagnostic::new(Code::DatasetBusy, format!("another sweep is running in {}", folder.display())));
    };
    let is_draft = |entry: fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        name.starts_with(&format!(".{MANIFEST}.")) || name.starts_with(".wlrun-")
    };
    let problem = match load(folder)? {
        Some(earlier) if earlier.fingerprint == sweep.fingerprint => return Ok(lock),
        None if folder.read_dir().is_ok_and(|entries| entries.flatten().all(is_draft)) => return Ok(lock),
        Some(_) => "holds a sweep of other workloads, values or storage",
        None => "is not empty, and a sweep needs a folder to itself",
    };
    Err(Diagnostic::new(Code::ForeignFolder, format!("{} {problem}", folder.display()))
        .help("choose another folder with `--out`"))
}
