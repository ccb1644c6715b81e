//! What the inference asks about the data's files, which it does not open itself.

use std::ops::Range;

use crate::infer::files::Glob;

/// Looks at the job's data, if it is on this machine.
pub trait Formats {
    /// The outermost folder above `path` that wlrun reads as one file, as it does an array that is stored in chunks.
    fn enclosing_file(&self, path: &str) -> Option<String>;

    /// Describes the files that `glob` matches, or returns `None` if there are none. `example` is the path of the file
    /// whose parts are wanted. If `parts` is not empty, a sample has only the arrays or columns of those names.
    fn survey(&self, glob: &Glob, example: &str, parts: &[String]) -> Option<Survey>;
}

/// Stands for data that is not on this machine.
pub struct Absent;

impl Formats for Absent {
    fn enclosing_file(&self, _: &str) -> Option<String> {
        None
    }

    fn survey(&self, _: &Glob, _: &str, _: &[String]) -> Option<Survey> {
        None
    }
}

/// The files that a glob matches.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// The path of each file, from the glob's folder on.
    pub names: Vec<String>,
    /// The length of each file.
    pub lengths: Vec<u64>,
    /// This is `None` if the files are mere bytes to wlrun, or if wlrun cannot read their indexes.
    pub format: Option<FormatFacts>,
}

/// How the files hold their samples. Totals are estimates if there are many files.
#[derive(Clone, Debug, Default)]
pub struct FormatFacts {
    /// The format's name in the language.
    pub word: String,
    pub is_table: bool,
    pub samples: u64,
    pub samples_per_chunk: Option<u64>,
    /// The stored sizes of the smallest sample and the largest sample.
    pub min_sample_bytes: u64,
    pub max_sample_bytes: u64,
    /// The mean length of each range that wlrun reads for a single sample, from the longest to the shortest.
    pub sample_ranges: Vec<f64>,
    /// The arrays or columns of the example file, if it has several.
    pub parts: Vec<NamedPart>,
}

/// An array or a column.
#[derive(Clone, Debug, Default)]
pub struct NamedPart {
    pub name: String,
    pub bytes: u64,
    /// Where the part lies in its file. A part that is a folder has no ranges.
    pub ranges: Vec<Range<u64>>,
}
