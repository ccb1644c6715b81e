//! Tells by their names which files and folders hold no data.

use crate::format;

/// Folders that tools and file systems leave beside data.
const TOOL_FOLDERS: [&str; 6] = ["_temporary", "_delta_log", "__MACOSX", "__pycache__", "lost+found", "wl-results"];
/// The endings of files that tools leave beside data of any format.
const TOOL_ENDINGS: [&str; 6] = [".crc", ".lock", ".incomplete", "$folder$", "thumbs.db", "desktop.ini"];
/// These names are documents in any case of letters.
const DOCUMENTS: [&str; 3] = ["README", "LICENSE", "LICENCE"];
/// These names are documents only in capitals, since `authors.json` may well be data.
const CAPITAL_DOCUMENTS: [&str; 10] = [
    "LICENSES",
    "COPYING",
    "COPYRIGHT",
    "NOTICE",
    "AUTHORS",
    "CITATION",
    "CHANGELOG",
    "MD5SUMS",
    "SHA1SUMS",
    "SHA256SUMS",
];
/// The extensions of documents and of bookkeeping files.
const TEXT_EXTENSIONS: [&str; 13] =
    ["md", "txt", "rst", "html", "pdf", "cff", "bib", "json", "yaml", "yml", "xml", "log", "py"];

pub fn is_clutter(name: &str) -> bool {
    let lowered = name.to_ascii_lowercase();
    name.starts_with('.')
        || format::is_companion(&lowered)
        || TOOL_ENDINGS.iter().any(|ending| lowered.ends_with(ending))
        || (may_be_text(&lowered) && (name.starts_with('_') || is_document(name)))
        // PyArrow and Spark pass over such a file in a table's folder.
        || (name.starts_with('_') && format::by_name(name).is_some_and(|format| format.is_table()))
}

/// An underscore alone does not make clutter. Cameras write `_DSC0001.JPG`, and PyTorch writes `__0_0.distcp`.
fn may_be_text(lowered: &str) -> bool {
    lowered.rsplit_once('.').is_none_or(|(_, extension)| {
        TEXT_EXTENSIONS.contains(&extension) || extension.bytes().all(|byte| byte.is_ascii_digit())
    })
}

/// `readme.txt` and `LICENSE-MIT` are documents, but `license_plate_1.txt` is not.
fn is_document(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name);
    let first_word = stem.split(['-', '_', ' ']).next().unwrap_or(stem);
    DOCUMENTS.iter().any(|document| stem.eq_ignore_ascii_case(document) || first_word == *document)
        || CAPITAL_DOCUMENTS.contains(&stem)
}

pub fn is_tool_folder(name: &str) -> bool {
    name.starts_with('.') || name.ends_with(".incomplete") || TOOL_FOLDERS.contains(&name)
}

/// Spark, Hive and PyArrow pass over a folder whose name starts with `_`. Spark keeps a partition such as `_day=1`.
pub fn is_private_folder(name: &str) -> bool {
    name.starts_with('_') && !name.contains('=')
}
