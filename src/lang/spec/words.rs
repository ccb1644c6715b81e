//! The language's closed sets of words, as enums.

use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Code, Diagnostic};

pub trait Word: Copy + 'static {
    const WORDS: &'static [&'static str];
    const ALL: &'static [Self];

    fn word(self) -> &'static str;

    fn from_word(word: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|value| value.word() == word)
    }
}

macro_rules! words {
    ($($name:ident { $($variant:ident = $word:literal),* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $name { $(#[serde(rename = $word)] $variant),* }

        impl Word for $name {
            const WORDS: &'static [&'static str] = &[$($word),*];
            const ALL: &'static [Self] = &[$(Self::$variant),*];

            fn word(self) -> &'static str {
                Self::WORDS[self as usize]
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.pad(self.word())
            }
        }
    )*};
}

words! {
    Kind {
        Workload = "workload", Dataset = "dataset", Column = "column", Phase = "phase",
        Accelerator = "accelerator", Cluster = "cluster", Storage = "storage",
        Model = "model", Rules = "rules", Division = "division", Rule = "rule"
    }
    Format {
        Raw = "raw", Npy = "npy", Npz = "npz", Parquet = "parquet", Tfrecord = "tfrecord",
        Webdataset = "webdataset", Hdf5 = "hdf5", Zarr = "zarr", Lmdb = "lmdb", Jpeg = "jpeg", Png = "png",
        Csv = "csv", IndexedBinary = "indexed_binary", Safetensors = "safetensors", Orc = "orc"
    }
    Compression { None = "none", Snappy = "snappy", Zstd = "zstd", Lz4 = "lz4", Gzip = "gzip" }
    Element {
        Int8 = "int8", Int16 = "int16", Int32 = "int32", Int64 = "int64",
        Uint8 = "uint8", Uint16 = "uint16", Uint32 = "uint32", Uint64 = "uint64",
        Float16 = "float16", Float32 = "float32", Float64 = "float64"
    }
    Precision { Int8 = "int8", Fp8 = "fp8", Fp16 = "fp16", Bf16 = "bf16", Fp32 = "fp32", Fp64 = "fp64" }
    Subject { Workload = "workload", Dataset = "dataset", Phase = "phase", Series = "series" }
    Convention { Dlio = "dlio" }
    ColumnOrder { Declared = "declared", Popular = "popular" }
    ColumnLayout { Flat = "flat", Map = "map" }
    Reach { Shared = "shared", Host = "host" }
    Scheme { S3 = "s3", Gs = "gs", Az = "az", Hdfs = "hdfs" }
    Credentials { Environment = "environment", Anonymous = "anonymous", Instance = "instance" }
    Verb { Read = "read", Write = "write", Stat = "stat", Delete = "delete" }
    Io { Buffered = "buffered", Direct = "direct", Mmap = "mmap", Mpiio = "mpiio" }
    Deliver { Host = "host", Emulated = "emulated", Cuda = "cuda", Gds = "gds" }
    Open { PerFile = "per_file", PerUnit = "per_unit" }
    Decode { None = "none", Verify = "verify", Full = "full" }
    Cache { Cold = "cold", ColdOnce = "cold_once", Keep = "keep" }
    Order { Ready = "ready", Strict = "strict" }
}

/// Every name that means something without being declared.
pub fn built_in_words() -> impl Iterator<Item = &'static str> {
    let of_fields = super::fields::ALL.iter().flat_map(|field| field.ty.words());
    of_fields.copied().chain(["contiguous"])
}

impl Kind {
    /// Whether such a block takes effect only when the field of that name names it.
    pub fn is_named_by_field(self) -> bool {
        matches!(self, Self::Accelerator | Self::Cluster | Self::Storage)
    }

    pub fn may_hold(self, inner: Kind) -> bool {
        use Kind::{Accelerator, Cluster, Column, Dataset, Division, Model, Phase, Rule, Rules, Storage, Workload};
        matches!(
            (self, inner),
            (Workload, Dataset | Model | Phase | Accelerator | Cluster | Storage)
                | (Phase, Phase)
                | (Model, Storage)
                | (Dataset, Column | Storage)
                | (Rules, Division | Rule)
        )
    }
}

impl Precision {
    pub fn bytes(self) -> u64 {
        match self {
            Self::Int8 | Self::Fp8 => 1,
            Self::Fp16 | Self::Bf16 => 2,
            Self::Fp32 => 4,
            Self::Fp64 => 8,
        }
    }
}

impl Verb {
    /// Whether it works on names, and moves no bytes.
    pub fn is_metadata(self) -> bool {
        matches!(self, Self::Stat | Self::Delete)
    }

    pub fn changes_data(self) -> bool {
        matches!(self, Self::Write | Self::Delete)
    }
}

/// What each format can do.
impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Raw | Self::IndexedBinary => "bin",
            Self::Webdataset => "tar",
            Self::Hdf5 => "h5",
            Self::Jpeg => "jpg",
            other => other.word(),
        }
    }

    /// Whether DLIO has it too, under the same word.
    pub fn is_in_dlio(self) -> bool {
        !matches!(self, Self::Raw | Self::Webdataset | Self::Zarr | Self::Lmdb | Self::Safetensors | Self::Orc)
    }

    /// Fails for a format that this build leaves out.
    pub fn check_is_built_in(self) -> Result<(), Diagnostic> {
        if self != Self::Orc || cfg!(feature = "orc") {
            return Ok(());
        }
        Err(Diagnostic::new(Code::Unsupported, "this build of wlrun has no ORC")
            .help("install one that has: cargo install --locked --path . --features orc"))
    }

    /// Has row groups or stripes of columns, which only its footer can locate.
    pub fn is_table(self) -> bool {
        matches!(self, Self::Parquet | Self::Orc)
    }

    pub fn is_image(self) -> bool {
        matches!(self, Self::Jpeg | Self::Png)
    }

    /// Whether a generated file is a folder.
    pub fn is_folder(self) -> bool {
        matches!(self, Self::Zarr | Self::Lmdb)
    }

    /// Whether a file is one array, which `slice` can cut.
    pub fn is_array(self) -> bool {
        matches!(self, Self::Npy | Self::Npz | Self::Hdf5 | Self::Zarr)
    }

    /// Whether a file can be stored in chunks. Of other formats, a chunk is just a run of samples.
    pub fn has_chunks(self) -> bool {
        matches!(self, Self::Parquet | Self::Orc | Self::Hdf5 | Self::Zarr)
    }

    pub fn has_columns(self) -> bool {
        matches!(self, Self::Parquet | Self::Orc | Self::Csv | Self::Webdataset)
    }

    /// Whether the samples of one file may differ in size. Those of an array cannot.
    pub fn sizes_each_sample(self) -> bool {
        use Format::{IndexedBinary, Lmdb, Orc, Parquet, Safetensors, Tfrecord, Webdataset};
        matches!(self, Parquet | Orc | Tfrecord | Webdataset | Lmdb | IndexedBinary | Safetensors)
    }

    /// The codecs that wlrun can write it with.
    pub fn codecs(self) -> &'static [Compression] {
        match self {
            Self::Parquet | Self::Orc => &Compression::ALL[1..],
            Self::Zarr => &[Compression::Gzip, Compression::Zstd],
            Self::Tfrecord | Self::Csv | Self::Hdf5 => &[Compression::Gzip],
            _ => &[],
        }
    }
}

impl Element {
    pub fn bytes(self) -> u64 {
        match self {
            Self::Int8 | Self::Uint8 => 1,
            Self::Int16 | Self::Uint16 | Self::Float16 => 2,
            Self::Int32 | Self::Uint32 | Self::Float32 => 4,
            Self::Int64 | Self::Uint64 | Self::Float64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float16 | Self::Float32 | Self::Float64)
    }
}
