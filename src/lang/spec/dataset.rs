//! A checked dataset.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::formats::Format;
use super::location::Connection;
use super::table::Column;
use super::transformer::Weights;
use super::tree::Tree;
use super::words::{ColumnLayout, ColumnOrder, Compression, Convention, Element, Word};
use crate::base::diagnostic::Span;
use crate::base::random::{Distribution, Key};

/// The cap on a drawn size in formats that count a sample's bytes in 31 bits. It leaves room for framing.
const MAX_31_BIT_SAMPLE_BYTES: u64 = (1 << 31) - (1 << 20);

/// What `rename` adds to the name of a file or a directory.
pub const RENAMED_SUFFIX: &str = ".renamed";

#[derive(Clone, Debug)]
pub enum Dataset {
    Generated(Generated),
    Existing(Existing),
}

/// The user's own files, which are only ever read.
#[derive(Clone, Debug)]
pub struct Existing {
    pub name: String,
    /// The glob, relative to the storage.
    pub glob: String,
    pub span: Span,
    /// The storage's location; `None` is the `--data` location.
    pub root: Option<PathBuf>,
    /// The workload's `default_data`, if the dataset has no `url`. Binding makes it the `root` unless `--data` is given.
    pub default_root: Option<PathBuf>,
    pub connection: Connection,
    pub format: Option<Format>,
    /// How many of the files are used.
    pub files: Option<u64>,
    pub samples_per_file: Option<u64>,
    pub samples_per_chunk: Option<u64>,
    /// The size of the samples that raw files and arrays of one axis are cut into.
    pub sample_bytes: Option<u64>,
    pub seed: u64,
    /// Whether DLIO generated the files, for a dataset that wlrun would otherwise generate.
    pub is_from_dlio: bool,
    pub options: ScanOptions,
    /// This is set if the dataset is the destination of a `copy`. The dataset then has the source's files.
    pub copy_of: Option<CopyOf>,
}

/// The source of a copy of existing data, and the copy's own directory.
#[derive(Clone, Debug)]
pub struct CopyOf {
    /// An index into the workload's datasets.
    pub source: usize,
    /// The directory, relative to the storage, in normal form.
    pub path: String,
}

/// The fields of an existing dataset that tell a format how to find the samples in a file.
#[derive(Clone, Debug, Default)]
pub struct ScanOptions {
    /// The globs that choose among a file's arrays. If there are none, wlrun chooses.
    pub arrays: Vec<String>,
    pub array_scope: ArrayScope,
    /// Whether a text file has a header, and how many lines lie above its table. wlrun works out what is not given.
    pub header: Option<bool>,
    pub skip_lines: Option<u64>,
}

/// Which of a file's arrays make up a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ArrayScope {
    /// A sample is a row of the arrays that share their first axis, or a group of arrays.
    #[default]
    Shared,
    /// The file is one sample, whatever the axes of its arrays are.
    WholeFile,
    /// Only the largest array is read, as DLIO reads it.
    Largest,
}

#[derive(Clone, Debug)]
pub struct Generated {
    pub name: String,
    pub files: u64,
    pub content: Content,
    /// The directory, relative to the storage, in normal form.
    pub path: String,
    /// The storage's location; `None` is the `--data` location.
    pub root: Option<PathBuf>,
    pub connection: Connection,
    /// The sample as the workload declares it. It is set only with `layout = dlio_exact`, which gives `content` DLIO's sizes.
    pub declared_sample: Option<Sample>,
    /// Whether the workload leaves the names to the layout.
    pub has_default_names: bool,
    /// Whether the dataset is generated before the run even if its first use is a write.
    pub is_prefilled: bool,
    pub span: Span,
}

/// Everything that decides a file's name and bytes, given the file's index.
///
/// Dataset markers store this, so its JSON form may only gain keys that have defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Content {
    pub format: Format,
    pub samples_per_file: u64,
    pub sample: Sample,
    /// For a format without chunks, a chunk is the whole file unless the workload says otherwise.
    pub samples_per_chunk: u64,
    pub compression: Compression,
    pub folders: u64,
    pub names: Names,
    pub seed: u64,
    /// Whether an array is stored in chunks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub chunked: bool,
    /// A chunk's length along each axis of a sample; `None` is the whole sample.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chunk_shape: Option<Vec<u64>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub samples_per_shard: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Convention>,
    /// This option and the options below are `None` where they are at their defaults.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column_layout: Option<ColumnLayout>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column_order: Option<ColumnOrder>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files_per_partition: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compress_ratio: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dedup_ratio: Option<f64>,
    /// This is set for every format with steps, and for no other format.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub writers: Option<Writers>,
    /// Whether each of the dataset's files is an empty directory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub directories: bool,
    /// If this is set, each of the `folders` is the root of such a tree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree: Option<Tree>,
    /// If there are classes or weights, they decide each sample's size, and `sample` only has the mean and the spread.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub size_classes: Vec<SizeClass>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weights: Option<Box<Weights>>,
    /// A salt changes the payload and nothing else, so that storage cannot deduplicate two datasets or two writes.
    /// The stored bytes may come from any of these salts, and new bytes come from the last. No salt is salt 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub salts: Vec<u64>,
}

/// One of the classes that a file draws its size from. The shares of all classes add up to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SizeClass {
    pub share: f64,
    pub size: Distribution,
}

/// Who writes a file with steps. In each step, each writer stores one block in the data file of its aggregator.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Writers {
    pub steps: u64,
    pub writers: u64,
    pub aggregators: u64,
}

impl Writers {
    /// The most blocks in a generated file.
    pub const MAX_BLOCKS: u64 = 1 << 20;

    pub fn blocks(self) -> u64 {
        self.steps.saturating_mul(self.writers)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sample {
    Bytes(Distribution),
    Array { shape: Vec<u64>, element: Element },
    Columns(Vec<Column>),
}

/// A pattern for file names: the text around the index. A name never leaves its directory, and is never hidden.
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

impl Sample {
    /// The payload of every sample, if all are alike.
    pub fn fixed_bytes(&self) -> Option<u64> {
        match self {
            Self::Bytes(size) => size.fixed(),
            Self::Array { shape, element } => Some(shape.iter().product::<u64>() * element.bytes()),
            Self::Columns(columns) => columns
                .iter()
                .map(|column| {
                    if column.coverage != 1.0 {
                        return None;
                    }
                    let length = column.length.fixed()?;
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
    /// Files of one sample each, with every other field at its default.
    pub fn new(format: Format, sample: Sample, names: Names, seed: u64) -> Self {
        Self {
            format,
            samples_per_file: 1,
            sample,
            samples_per_chunk: 1,
            compression: Compression::None,
            folders: 0,
            names,
            seed,
            chunked: false,
            chunk_shape: None,
            samples_per_shard: None,
            layout: None,
            column_layout: None,
            column_order: None,
            files_per_partition: None,
            compress_ratio: None,
            dedup_ratio: None,
            writers: None,
            directories: false,
            tree: None,
            size_classes: Vec::new(),
            weights: None,
            salts: Vec::new(),
        }
    }

    /// The key of the random draws that decide the property `what` of one file.
    pub fn key(&self, what: &str, file: u64) -> Key {
        Key::new(self.seed, what).child(file)
    }

    /// The salt of the bytes that are written now.
    pub fn salt(&self) -> u64 {
        self.salts.last().copied().unwrap_or(0)
    }

    /// The other salts that stored bytes may come from, newest first.
    pub fn older_salts(&self) -> impl Iterator<Item = u64> {
        self.salts.iter().rev().skip(1).copied()
    }

    /// Whether a file stays valid if only some of its bytes are rewritten with another salt. It does not if
    /// checksums or compression tie its bytes together.
    pub fn can_mix_salts(&self) -> bool {
        self.is_plain() && !self.format.descriptor().ties_payload_together
    }

    /// A copy without the salts, and without settings that only decide how files are read. Neither is a reason to
    /// generate the files again.
    pub fn at_rest(&self) -> Self {
        let samples_per_chunk = if self.format.has_chunks() { self.samples_per_chunk } else { self.samples_per_file };
        let mut content = Self { samples_per_chunk, salts: Vec::new(), ..self.clone() };
        if let (Sample::Columns(blocks), None) = (&mut content.sample, self.column_order) {
            blocks.iter_mut().for_each(|block| block.popularity = None);
        }
        content
    }

    /// Whether a file's length and every range of it can be computed.
    pub fn is_plain(&self) -> bool {
        self.compression == Compression::None && !self.chunked && !self.format.is_table()
    }

    /// Whether the files are empty, or are directories.
    pub fn has_no_bytes(&self) -> bool {
        self.sample == Sample::Bytes(Distribution::Fixed(0))
    }

    /// Whether fewer bytes are stored than the payload has. Only text compresses.
    pub fn shrinks(&self) -> bool {
        self.format.is_text() && self.compression != Compression::None
    }

    /// Whether a size is drawn for each sample, and not once for a file. DLIO draws once for a file in every format.
    fn sizes_each_sample(&self) -> bool {
        let is_dlios = matches!(self.sample, Sample::Bytes(Distribution::Rectangle { .. })) && !self.format.is_table();
        self.format.sizes_each_sample() && !is_dlios
    }

    pub fn varies_within_files(&self) -> bool {
        self.sizes_each_sample() && self.samples_per_file > 1 && self.sample.fixed_bytes().is_none()
    }

    /// The payload of one sample. The sample must not have columns of varying length.
    pub fn sample_bytes(&self, file: u64, row: u64) -> u64 {
        match (&self.sample, self.sample.fixed_bytes()) {
            _ if let Some(weights) = &self.weights => weights.tensor_bytes(file, row),
            _ if let Some(class) = self.size_class(file) => {
                self.size_classes[class].size.draw(self.key("size", file), 0, 1)
            }
            (Sample::Bytes(size), None) => {
                let drawn = size.draw(self.key("size", file), if self.sizes_each_sample() { row } else { 0 }, 1);
                if self.format.descriptor().has_31_bit_lengths { drawn.min(MAX_31_BIT_SAMPLE_BYTES) } else { drawn }
            }
            (_, fixed) => fixed.expect("formats with such columns size them themselves"),
        }
    }

    /// The payload of a file whose samples have no columns.
    pub fn file_payload(&self, file: u64) -> u64 {
        match self.varies_within_files() {
            true => (0..self.samples_per_file).map(|row| self.sample_bytes(file, row)).sum(),
            false => self.samples_per_file * self.sample_bytes(file, 0),
        }
    }

    /// The index of a file's class, if the dataset has classes of sizes.
    pub fn size_class(&self, file: u64) -> Option<usize> {
        let last = self.size_classes.len().checked_sub(1)?;
        let mut left = self.key("class", file).fraction(0);
        let is_drawn = |class: &SizeClass| {
            left -= class.share;
            left < 0.0
        };
        Some(self.size_classes.iter().position(is_drawn).unwrap_or(last))
    }

    pub fn element(&self) -> Element {
        if let Sample::Array { element, .. } = self.sample { element } else { Element::Uint8 }
    }

    /// Whether the samples, or any of their columns, have this type.
    pub fn has_element(&self, element: Element) -> bool {
        match &self.sample {
            Sample::Columns(columns) => columns.iter().any(|column| column.element == element),
            _ => self.element() == element,
        }
    }

    /// The shape and type of the samples of a file that is an array.
    pub fn array(&self, file: u64) -> (Vec<u64>, Element) {
        match &self.sample {
            Sample::Array { shape, element } => (shape.clone(), *element),
            _ => (vec![self.sample_bytes(file, 0)], Element::Uint8),
        }
    }

    /// A file's name without its extension, padded to the same length for all files.
    pub fn stem(&self, index: u64) -> String {
        let Names { prefix, digits, suffix } = &self.names;
        format!("{prefix}{index:0width$}{suffix}", width = (*digits).max(10))
    }

    /// Appends a file's path inside the dataset's folder.
    pub fn push_file_name(&self, index: u64, out: &mut String) {
        if let Some(partition) = self.partition_of(index) {
            _ = write!(out, "{partition}/");
        }
        if self.folders > 0 {
            let directory = self.tree.map_or(0, |tree| tree.directory_of(index / self.folders));
            self.push_tree_path(index % self.folders, directory, out);
            out.push('/');
        }
        let Names { prefix, digits, suffix } = &self.names;
        // Each open builds a name, and `write!` would take a tenth of wlrun's time for a small file.
        let mut number = itoa::Buffer::new();
        let number = number.format(index);
        out.push_str(prefix);
        out.extend(std::iter::repeat_n('0', digits.saturating_sub(number.len())));
        out.extend([number, suffix.as_str()]);
        if !self.directories {
            out.extend([".", self.extension()]);
        }
        match self.compression {
            Compression::Gzip if !self.format.has_chunks() => out.push_str(".gz"),
            Compression::Zstd if !self.format.has_chunks() => out.push_str(".zst"),
            _ => {}
        }
    }

    /// Parses the index from a name that may be the last component of a file's path.
    pub fn index_in(&self, name: &str) -> Option<u64> {
        let Names { prefix, suffix, .. } = &self.names;
        let leading_digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
        let rest = name.strip_prefix(prefix.as_str())?;
        rest[..leading_digits(rest).checked_sub(leading_digits(suffix))?].parse().ok()
    }

    /// The most folders that lie between the dataset's folder and a file.
    pub fn depth(&self) -> usize {
        usize::from(self.files_per_partition.is_some()) + usize::from(self.folders > 0) + usize::from(self.tree().depth)
    }

    /// Whether files may lie `level` folders below the dataset's folder.
    pub fn has_files_at(&self, level: usize) -> bool {
        level == self.depth() || (level > 0 && self.tree.is_some_and(|tree| !tree.leaves_only))
    }

    /// The tree that each of the `folders` is the root of.
    pub fn tree(&self) -> Tree {
        self.tree.unwrap_or(Tree::FLAT)
    }

    /// Appends the path of one directory of the tree in `folder`.
    pub fn push_tree_path(&self, folder: u64, directory: u64, out: &mut String) {
        self.push_folder_name(folder, out);
        self.tree().push_path(directory, out);
    }

    pub fn tree_path(&self, folder: u64, directory: u64) -> String {
        let mut path = String::new();
        self.push_tree_path(folder, directory, &mut path);
        path
    }

    /// Whether files may lie in a folder of this name, `level` folders below the dataset's.
    pub fn is_subfolder(&self, name: &str, level: usize) -> bool {
        if level == 0 && self.files_per_partition.is_some() {
            return name.strip_prefix("date=").is_some_and(|date| date.parse::<jiff::civil::Date>().is_ok());
        }
        if let (Some(tree), 1..) = (self.tree, level) {
            return tree.is_branch_name(name);
        }
        name.parse().is_ok_and(|folder| folder < self.folders && self.folder_name(folder) == name)
    }

    /// The files' extension, without the `.gz` or `.zst` of a compressed file.
    pub fn extension(&self) -> &'static str {
        if self.layout == Some(Convention::Dlio) { self.format.word() } else { self.format.descriptor().extension }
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

    /// The subdirectories that the first `files` files lie in. A tree has all its directories, even the empty ones.
    pub fn subfolders(&self, files: u64) -> impl Iterator<Item = String> {
        let firsts = (0..files).step_by(self.files_per_partition.unwrap_or(files).max(1) as usize);
        let partitions = firsts.filter_map(|file| self.partition_of(file));
        let folders = if self.tree.is_some() { self.folders } else { self.folders.min(files) };
        let tree = move |folder| (0..self.tree().directories()).map(move |directory| self.tree_path(folder, directory));
        (0..folders).flat_map(tree).chain(partitions)
    }

    pub fn file_name(&self, index: u64) -> String {
        let mut name = String::new();
        self.push_file_name(index, &mut name);
        name
    }
}

impl Dataset {
    pub fn name(&self) -> &str {
        match self {
            Self::Generated(Generated { name, .. }) | Self::Existing(Existing { name, .. }) => name,
        }
    }

    pub fn seed(&self) -> u64 {
        match self {
            Self::Generated(generated) => generated.content.seed,
            Self::Existing(existing) => existing.seed,
        }
    }

    pub fn generated(&self) -> Option<&Generated> {
        if let Self::Generated(generated) = self { Some(generated) } else { None }
    }

    pub fn copy_of(&self) -> Option<&CopyOf> {
        if let Self::Existing(existing) = self { existing.copy_of.as_ref() } else { None }
    }

    /// The directory that wlrun writes the dataset to, relative to the storage. The user's own files have none.
    pub fn own_path(&self) -> Option<&String> {
        self.generated().map(|generated| &generated.path).or(self.copy_of().map(|copy| &copy.path))
    }

    pub fn root(&self) -> Option<&Path> {
        match self {
            Self::Generated(Generated { root, .. }) | Self::Existing(Existing { root, .. }) => root.as_deref(),
        }
    }

    /// The directory that the dataset's file names are relative to.
    pub fn folder(&self, data: &Path) -> PathBuf {
        match self {
            Self::Generated(generated) => generated.folder(data),
            Self::Existing(Existing { root, copy_of: Some(copy), .. }) => {
                root.as_deref().unwrap_or(data).join(&copy.path)
            }
            Self::Existing(existing) => existing.root.as_deref().unwrap_or(data).into(),
        }
    }
}

impl Existing {
    /// The leading folders of the glob that have no wildcard. The path is empty if there are none.
    pub fn top_folder(&self) -> &str {
        let literal = self.glob.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        literal.rsplit_once('/').map_or("", |(folder, _)| folder)
    }
}

impl Generated {
    pub fn folder(&self, data: &Path) -> PathBuf {
        self.root.as_deref().unwrap_or(data).join(&self.path)
    }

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
