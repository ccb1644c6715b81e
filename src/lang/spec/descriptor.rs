//! What a file format can do, as data. Code asks these questions, and never compares with a particular format.

use super::words::{Compression, Word};
use super::{Content, Format};
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::human;

/// The most samples in a file whose layout lists each sample in memory.
pub const MAX_LISTED_SAMPLES: u64 = 10_000_000;

/// Each format's module implements this for the format's type.
pub trait Described {
    const DESCRIPTOR: Descriptor;
}

/// There is no default, so a new format must answer every question.
pub struct Descriptor {
    /// The format's name in the language. Markers store the word, so it may never change.
    pub word: &'static str,
    /// The extension of generated files.
    pub extension: &'static str,
    /// The extensions that identify an existing file, in lower case.
    pub known_extensions: &'static [&'static str],
    /// The bytes that identify an existing file whose extension is unknown.
    pub magic: Option<Magic>,
    /// The endings of index and lock files, which a scan passes over. An ending that starts with `/` is a whole name.
    pub companion_endings: &'static [&'static str],
    /// A format that a build can leave out has a Cargo feature with the format's word as its name.
    pub is_built_in: bool,
    pub container: Container,
    pub on_disk: OnDisk,
    /// The codecs that wlrun can write the format with. A look-alike dataset falls back on the last codec.
    pub codecs: &'static [Compression],
    /// What DLIO's files are like, if DLIO has the format under the same word.
    pub dlio: Option<DlioFiles>,
    pub max_sample_bytes: Option<u64>,
    pub max_samples_per_file: Option<u64>,
    /// Gives the reason why the format cannot hold a dataset, for limits that no other field covers.
    pub refusal: fn(&Content) -> Option<&'static str>,
    /// Whether the format counts a sample's bytes in 31 bits, so that a long tail of sizes must be cut.
    pub has_31_bit_lengths: bool,
    /// Whether a checksum or an encoding ties payload bytes together, so that no part can be rewritten alone.
    pub ties_payload_together: bool,
    /// Whether records lie out of their order, with gaps between some of them.
    pub has_scattered_records: bool,
    /// Whether the layout of a generated file is worth caching even if all samples have one size.
    pub has_costly_layout: bool,
    /// Whether finding the samples of an existing file takes a pass through the file.
    pub index_takes_a_pass: bool,
    /// The file of `std/loaders/` that `wlrun init` starts from for such data.
    pub usual_loader: &'static str,
}

#[derive(Clone, Copy)]
pub struct Magic {
    pub offset: usize,
    pub bytes: &'static [u8],
}

/// How a file holds its samples.
#[derive(Clone, Copy)]
pub enum Container {
    /// Samples of one size lie back to back. There is no header, framing or index.
    Unframed,
    /// Each sample is one byte string, of any size.
    Records,
    /// Each sample is a run of named members, of any size. A `column` block describes a member.
    Archive,
    /// Each sample is a line of columns. Compression leaves `compressed_share` of the generated text. If
    /// `has_equal_lines`, all lines of a generated file have one length.
    Text { compressed_share: f64, has_equal_lines: bool },
    /// The file is one picture, and one sample.
    Image,
    /// The file is one array, whose first axis counts the samples.
    Array(Chunking),
    /// The file has groups of rows in which each column lies apart.
    Table(TableAbilities),
}

/// When a generated array is stored in chunks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Chunking {
    Never,
    /// The array has chunks if the dataset asks for chunks or for compression.
    OnRequest,
    Always,
    /// A chunk is the block that one writer stores in one step. Each block can be written alone.
    ByWriter,
}

#[derive(Clone, Copy)]
pub struct TableAbilities {
    /// The format's name for a group of rows.
    pub group_noun: &'static str,
    pub max_groups: u64,
    /// Unless the dataset says otherwise, a generated group has at most this many rows.
    pub max_default_group_rows: u64,
    /// Whether a reader finds the groups in a footer, after each open. Otherwise wlrun finds them before the run.
    pub has_footer: bool,
    /// How many of a map's parts can be read alone, or `None` if wlrun cannot write `column_layout = map`.
    pub leaves_per_map: Option<usize>,
}

/// What one generated file is on storage.
#[derive(Clone, Copy)]
pub enum OnDisk {
    File,
    /// The file has index files beside it, whose names add these suffixes to its name.
    FileWithIndexes(&'static [&'static str]),
    /// A manifest of this name, in the dataset's folder, lists all the files.
    FileInManifest(&'static str),
    /// A folder holds one file of this name.
    FileInFolder(&'static str),
    /// A folder holds the metadata, and an object for each chunk or each shard of chunks.
    FolderOfChunks {
        has_shards: bool,
    },
}

/// What wlrun can learn from files that DLIO generated, and how DLIO reads them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DlioFiles {
    /// wlrun's reader counts the same samples as DLIO.
    Countable,
    /// wlrun's reader may count other samples than DLIO, or may fail to read the file.
    Uncountable,
    /// The files are uncountable, and DLIO reads the whole file for each sample.
    ReadWhole,
    /// DLIO reads the whole file for each sample, and the array's last axis counts the samples.
    SamplesOnLastAxis { is_zipped: bool },
}

impl DlioFiles {
    /// Whether the library that DLIO uses reads a file piece by piece, and not each sample with one call.
    pub fn are_streamed(self) -> bool {
        matches!(self, Self::Countable | Self::ReadWhole | Self::SamplesOnLastAxis { is_zipped: true })
    }
}

impl Format {
    /// Lists the formats that have an ability, as in "`parquet` or `orc`".
    pub fn choices(has_ability: fn(Self) -> bool) -> String {
        human::quoted(Self::ALL.iter().filter(|format| has_ability(**format)).map(|format| format.word()), "or")
    }

    /// Fails for a format that this build leaves out.
    pub fn check_is_built_in(self) -> Result<(), Diagnostic> {
        if self.descriptor().is_built_in {
            return Ok(());
        }
        Err(Diagnostic::new(Code::Unsupported, format!("this build of wlrun has no {}", self.word().to_uppercase()))
            .help(format!("install one that has: cargo install --locked --path . --features {self}")))
    }

    pub fn is_in_dlio(self) -> bool {
        self.descriptor().dlio.is_some()
    }

    pub fn codecs(self) -> &'static [Compression] {
        self.descriptor().codecs
    }

    pub const fn container(self) -> Container {
        self.descriptor().container
    }

    pub fn is_unframed(self) -> bool {
        matches!(self.container(), Container::Unframed)
    }

    pub fn is_text(self) -> bool {
        matches!(self.container(), Container::Text { .. })
    }

    /// Whether records lie in order and have no index, so that loaders read a file from start to end.
    pub fn is_sequential(self) -> bool {
        self.descriptor().index_takes_a_pass && !self.descriptor().has_scattered_records && !self.is_table()
    }

    /// Whether an existing file may be compressed as a whole.
    pub fn can_be_packed(self) -> bool {
        self.is_sequential() || matches!(self.on_disk(), OnDisk::FileInManifest(_))
    }

    pub fn is_image(self) -> bool {
        matches!(self.container(), Container::Image)
    }

    pub fn is_array(self) -> bool {
        matches!(self.container(), Container::Array(_))
    }

    pub fn is_table(self) -> bool {
        self.table().is_some()
    }

    /// Whether the format is a table whose footer is read after each open.
    pub fn has_footer(self) -> bool {
        self.table().is_some_and(|table| table.has_footer)
    }

    /// Whether the format is a table whose groups must be found before the run.
    pub fn is_scanned_table(self) -> bool {
        self.table().is_some_and(|table| !table.has_footer)
    }

    pub fn table(self) -> Option<TableAbilities> {
        if let Container::Table(abilities) = self.container() { Some(abilities) } else { None }
    }

    pub fn chunking(self) -> Chunking {
        if let Container::Array(chunking) = self.container() { chunking } else { Chunking::Never }
    }

    /// Whether a file can be stored in chunks or row groups. In other formats, a chunk is just a run of samples.
    pub fn has_chunks(self) -> bool {
        self.is_table() || self.chunking() != Chunking::Never
    }

    /// Whether writers add to a file step by step.
    pub fn has_steps(self) -> bool {
        self.chunking() == Chunking::ByWriter
    }

    pub fn has_columns(self) -> bool {
        matches!(self.container(), Container::Table(_) | Container::Text { .. } | Container::Archive)
    }

    /// Whether the samples of one file may differ in size.
    pub fn sizes_each_sample(self) -> bool {
        matches!(
            self.container(),
            Container::Table(_)
                | Container::Records
                | Container::Archive
                | Container::Text { has_equal_lines: false, .. }
        )
    }

    /// The share of a generated file that compression leaves. Only text shrinks, since other payload is random.
    pub fn compressed_share(self) -> f64 {
        if let Container::Text { compressed_share, .. } = self.container() { compressed_share } else { 1.0 }
    }

    pub fn on_disk(self) -> OnDisk {
        self.descriptor().on_disk
    }

    /// Whether a generated file is a folder.
    pub fn is_folder(self) -> bool {
        matches!(self.on_disk(), OnDisk::FileInFolder(_) | OnDisk::FolderOfChunks { .. })
    }

    pub fn is_folder_of_chunks(self) -> bool {
        matches!(self.on_disk(), OnDisk::FolderOfChunks { .. })
    }

    /// The suffixes of the index files that lie beside a generated file.
    pub fn index_suffixes(self) -> &'static [&'static str] {
        if let OnDisk::FileWithIndexes(suffixes) = self.on_disk() { suffixes } else { &[] }
    }
}
