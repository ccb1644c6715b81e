//! Lists the files of a glob and reads the indexes of a few, for a caller that can do without their format.

use rayon::prelude::*;

use super::classify::{Certainty, classify};
use super::discover::discover;
use super::scan::index;
use super::walk::{Found, Pattern, folder_kind};
use crate::base::diagnostic::Diagnostic;
use crate::base::supervise::Cancel;
use crate::dataset::Tally;
use crate::format::Layout;
use crate::lang::spec::{Format, ScanOptions};
use crate::storage::{Directory, Location};

const MAX_INDEXED_FILES: usize = 64;
/// About how many bytes are read in formats that must be scanned from start to end to build an index.
const MAX_WALKED_BYTES: u64 = 1 << 30;

pub struct SurveyedFiles {
    pub names: Vec<String>,
    /// The length of each file. It is `None` for a folder that is one array.
    pub lengths: Vec<Option<u64>>,
    /// The format, and the layouts of some files with the files' positions. The example's layout comes first. This is
    /// `None` if the files have several formats, an unknown format, or an index that wlrun cannot read.
    pub indexed: Option<(Format, Vec<(usize, Layout)>)>,
}

/// `glob` and `example`, which names one of the files, are relative to `root`.
pub fn survey(
    root: &Location,
    glob: &str,
    example: &str,
    options: &ScanOptions,
    cancel: &Cancel,
) -> Result<SurveyedFiles, Diagnostic> {
    let find = |format| discover(root, &Pattern::new(glob)?.for_format(format), &Tally::default(), cancel);
    let listed = |files: &[Found]| SurveyedFiles {
        names: files.iter().map(|file| file.name.to_string()).collect(),
        lengths: files.iter().map(|file| file.len).collect(),
        indexed: None,
    };
    // A table that wlrun refuses can still be read as mere bytes.
    let Ok(found) = find(None) else {
        return Ok(listed(&find(Some(Format::PLAIN))?.files));
    };
    let directory = Directory::open_existing(root)?;
    let unknown = listed(&found.files);
    let Ok([kind]) = <[_; 1]>::try_from(classify(&directory, found.files).unwrap_or_default()) else {
        return Ok(unknown);
    };
    if !matches!(kind.certainty, Certainty::Known) || kind.format.is_unframed() {
        return Ok(unknown);
    }
    let files = &kind.files;
    let is_walked = kind.format.descriptor().index_takes_a_pass;
    let affordable = if is_walked { MAX_WALKED_BYTES / (kind.bytes / files.len() as u64).max(1) } else { u64::MAX };
    let count = (files.len().min(MAX_INDEXED_FILES) as u64).min(affordable).max(1) as usize;
    let first = files.iter().position(|file| &*file.name == example).unwrap_or(0);
    let layout = |turn: usize| {
        cancel.check().ok()?;
        let position = (first + turn * files.len() / count) % files.len();
        Some((position, index(&directory, kind.format, &files[position].name, options).ok()?.layout))
    };
    let layouts: Option<Vec<_>> = (0..count).into_par_iter().map(layout).collect();
    cancel.check()?;
    Ok(SurveyedFiles { indexed: layouts.map(|layouts| (kind.format, layouts)), ..listed(files) })
}

/// Whether a local folder is an array, or a group of arrays, that counts as one file.
pub fn is_folder_of_arrays(folder: &Location) -> bool {
    folder_kind(folder, |name| folder.path.join(name).exists()).is_some()
}
