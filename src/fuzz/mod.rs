//! Gives wlrun's parsers arbitrary input. No parser may panic, hang or exhaust memory.
//!
//! `tests/fuzz/run` drives these targets with libFuzzer, and the tests replay what it has found. An input is the name of one
//! of the target's valid files, a line break, and the content that takes that file's place.

mod targets;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::{Path, PathBuf};

/// A file's name in the folder, and its content.
type File = (String, Vec<u8>);

/// One group of parsers.
struct Target {
    name: &'static str,
    valid_files: fn() -> Vec<File>,
    /// Parses the file at a path, and describes the outcome.
    read: fn(&Path) -> String,
}

/// A target whose valid files have been written to a directory.
pub struct Harness {
    folder: PathBuf,
    files: Vec<File>,
    read: fn(&Path) -> String,
}

impl Harness {
    /// Writes the valid files of the target `name` into `folder`.
    pub fn new(name: &str, folder: &Path) -> Self {
        let target = targets::ALL.iter().find(|target| target.name == name).expect("the target exists");
        let files = (target.valid_files)();
        for (name, bytes) in &files {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
        Self { folder: folder.into(), files, read: target.read }
    }

    /// Each valid file, as an input.
    pub fn seeds(&self) -> Vec<Vec<u8>> {
        self.files.iter().map(|(name, bytes)| [name.as_bytes(), b"\n", bytes].concat()).collect()
    }

    /// Describes the outcome of an input, or returns `None` if the input names no file.
    pub fn run(&self, input: &[u8]) -> Option<String> {
        let name_len = input.iter().position(|byte| *byte == b'\n')?;
        let (name, original) = self.files.iter().find(|(name, _)| name.as_bytes() == &input[..name_len])?;
        let path = self.folder.join(name);
        fs::write(&path, &input[name_len + 1..]).unwrap();
        let outcome = (self.read)(&path);
        fs::write(&path, original).unwrap();
        assert!(!outcome.contains("internal error"), "{outcome}");
        Some(outcome)
    }
}
