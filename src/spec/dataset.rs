//! A checked dataset.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::words::{Compression, Element, Format};
use crate::diagnostic::{Code, Diagnostic};
use crate::random::{Distribution, Key};

#[derive(Clone, Debug)]
pub struct Dataset {
    pub name: String,
    pub files: u64,
    pub content: Content,
    /// The folder, relative to the storage, in normal form.
    pub path: String,
    /// The storage's folder; `None` is the `--data` location.
    pub root: Option<PathBuf>,
}

/// All that decides a file's name and bytes, given its index.
///
/// Dataset markers store this, so its JSON form may only gain keys that have defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Content {
    pub format: Format,
    pub samples_per_file: u64,
    pub sample: Sample,
    /// For a format without chunks, the whole file.
    pub samples_per_chunk: u64,
    pub compression: Compression,
    pub folders: u64,
    pub names: Names,
    pub seed: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sample {
    Bytes(Distribution),
    Array { shape: Vec<u64>, element: Element },
    Columns(Vec<Column>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub element: Element,
    pub count: u64,
    pub length: Distribution,
    pub coverage: f64,
}

/// A file name as the text around its index. It never leaves its folder or names a hidden file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Names {
    prefix: String,
    digits: usize,
    suffix: String,
}

impl TryFrom<String> for Names {
    type Error = &'static str;

    fn try_from(pattern: String) -> Result<Self, Self::Error> {
        const ONE_RUN: &str = "one run of `#`, which stands for the index";
        let (prefix, rest) = pattern.split_at(pattern.find('#').ok_or(ONE_RUN)?);
        let suffix = rest.trim_start_matches('#');
        if suffix.contains('#') {
            return Err(ONE_RUN);
        }
        if pattern.starts_with('.')
            || pattern.contains(|char: char| char == '/' || char.is_control())
            || pattern.len() > 200
        {
            return Err("at most 200 bytes, with no `/`, control character or leading `.`");
        }
        Ok(Self { prefix: prefix.into(), digits: rest.len() - suffix.len(), suffix: suffix.into() })
    }
}

impl From<Names> for String {
    fn from(names: Names) -> Self {
        format!("{}{}{}", names.prefix, "#".repeat(names.digits), names.suffix)
    }
}

impl Column {
    /// The expected payload of one row of one of these columns.
    pub fn mean_bytes(&self) -> f64 {
        self.coverage * self.length.expectation(0) * self.element.bytes() as f64
    }

    /// The name of each of the `count` columns.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let digits = (self.count - 1).to_string().len();
        (0..self.count).map(move |index| match self.count {
            1 => self.name.clone(),
            _ => format!("{}_{index:0digits$}", self.name),
        })
    }
}

impl Sample {
    /// The payload of every sample, if all are alike.
    pub fn fixed_bytes(&self) -> Option<u64> {
        match self {
            Self::Bytes(size) => size.fixed(),
            Self::Array { shape, element } => Some(shape.iter().product::<u64>() * element.bytes()),
            Self::Columns(columns) => columns
                .iter()
                .map(|column| {
                    let length = column.length.fixed().filter(|_| column.coverage == 1.0)?;
                    Some(length * column.count * column.element.bytes())
                })
                .sum(),
        }
    }

    pub fn mean_bytes(&self) -> f64 {
        match self {
            Self::Bytes(size) => size.expectation(1),
            Self::Array { shape, element } => {
                shape.iter().map(|axis| *axis as f64).product::<f64>() * element.bytes() as f64
            }
            Self::Columns(columns) => columns.iter().map(|column| column.count as f64 * column.mean_bytes()).sum(),
        }
    }

    /// A size that hardly any sample exceeds.
    pub fn high_bytes(&self) -> f64 {
        match self {
            Self::Bytes(size) => size.high_end(),
            Self::Array { .. } => self.mean_bytes(),
            Self::Columns(columns) => columns
                .iter()
                .map(|column| (column.count * column.element.bytes()) as f64 * column.length.high_end())
                .sum(),
        }
    }
}

impl Content {
    /// Names the draws that decide one file's `what`.
    pub fn key(&self, what: &str, file: u64) -> Key {
        Key::new(self.seed, what).child(file)
    }

    /// Appends a file's path inside the dataset's folder.
    pub fn push_file_name(&self, index: u64, out: &mut String) {
        if self.folders > 0 {
            self.push_folder_name(index % self.folders, out);
            out.push('/');
        }
        let Names { prefix, digits, suffix } = &self.names;
        _ = write!(out, "{prefix}{index:0digits$}{suffix}.{}", self.format.extension());
    }

    fn push_folder_name(&self, folder: u64, out: &mut String) {
        let digits = self.folders.ilog10() as usize + 1;
        _ = write!(out, "{folder:0digits$}");
    }

    pub fn folder_name(&self, folder: u64) -> String {
        let mut name = String::new();
        self.push_folder_name(folder, &mut name);
        name
    }

    pub fn file_name(&self, index: u64) -> String {
        let mut name = String::new();
        self.push_file_name(index, &mut name);
        name
    }
}

impl Dataset {
    pub fn samples(&self) -> u64 {
        self.files * self.content.samples_per_file
    }

    /// The payload, or its expectation where samples vary.
    pub fn bytes(&self) -> u128 {
        match self.content.sample.fixed_bytes() {
            Some(bytes) => u128::from(bytes) * u128::from(self.samples()),
            None => (self.content.sample.mean_bytes() * self.samples() as f64).round() as u128,
        }
    }
}

/// The folder that a storage's `url`, or `--data`, names.
pub fn local_folder(location: &Path) -> Result<PathBuf, Diagnostic> {
    match location.to_str().and_then(|text| text.split_once("://")) {
        None if location.as_os_str().is_empty() => {
            Err(Diagnostic::new(Code::BadPath, "a storage's location cannot be empty"))
        }
        None => Ok(location.into()),
        Some(("file", path)) if path.starts_with('/') && !path.contains('%') => Ok(path.into()),
        Some(("file", _)) => {
            Err(Diagnostic::new(Code::BadPath, "a `file://` URL takes an absolute path, without `%` escapes")
                .help("write `file:///mnt/data`, or a plain path"))
        }
        Some((scheme, _)) => {
            Err(Diagnostic::new(Code::Unsupported, format!("this version of wlrun cannot reach `{scheme}://` storage"))
                .help("give a folder, as a path or a `file://` URL"))
        }
    }
}
