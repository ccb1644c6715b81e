//! A manifest is a file beside a dataset's files that lists them. A loader takes the listed files, and no others.

use super::{Corruption, Files, registry};
use crate::lang::spec::{Content, Format, OnDisk, Word};

/// A generated manifest is indented JSON whose first key, `schema`, has this value. That shows who wrote it.
pub const MANIFEST_SCHEMA: &str = "wlrun.manifest/1";

pub trait ManifestFormat: Sync {
    /// Makes the manifest of a generated dataset. `lengths` has each file's length before compression, and as stored.
    fn write(&self, content: &Content, lengths: &[(u64, u64)]) -> String;

    fn read(&self, bytes: &[u8]) -> Result<Vec<Listed>, Corruption>;
}

/// A file in a manifest.
pub struct Listed {
    /// The forms that the file may be stored in. A loader takes the first that exists.
    pub copies: Vec<ListedCopy>,
}

pub struct ListedCopy {
    /// The path, relative to the manifest's folder.
    pub name: String,
    pub len: u64,
    /// The name of the copy's codec, if wlrun cannot decode it.
    pub lacking_codec: Option<String>,
}

/// The manifest of a format.
#[derive(Clone, Copy)]
pub struct Manifest {
    pub format: Format,
    pub name: &'static str,
    pub code: &'static dyn ManifestFormat,
}

impl Manifest {
    pub fn of(format: Format) -> Option<Self> {
        let OnDisk::FileInManifest(name) = format.on_disk() else { return None };
        Some(Self { format, name, code: registry::file_format(format).manifest()? })
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Format::ALL.iter().copied().filter_map(Self::of)
    }

    /// Whether a file's name is of the kind that this manifest lists. One ending may follow the format's extension.
    pub fn may_list(&self, name: &str) -> bool {
        let base = name.rsplit('/').next().unwrap_or(name);
        let mut endings = base.split_once('.').into_iter().flat_map(|(_, endings)| endings.rsplit('.').take(2));
        endings.any(|ending| ending == self.format.descriptor().extension)
    }
}

impl Files {
    /// The length of a generated file of records before compression.
    pub fn plain_len(&self, file: u64) -> u64 {
        self.generated_layout(file).totals().1
    }
}
