//! The language's closed sets of words, as enums.

use serde::{Deserialize, Serialize};

pub trait Word: Copy + 'static {
    const WORDS: &'static [&'static str];
    const ALL: &'static [Self];

    fn word(self) -> &'static str;

    fn from_word(word: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|value| value.word() == word)
    }
}

macro_rules! words {
    ($($(#[$of_enum:meta])* $name:ident { $($(#[$of_variant:meta])* $variant:ident = $word:literal),* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        $(#[$of_enum])*
        pub enum $name { $($(#[$of_variant])* #[serde(rename = $word)] $variant),* }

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
        Model = "model", Service = "service", Rules = "rules", Division = "division", Rule = "rule"
    }
    Compression { None = "none", Snappy = "snappy", Zstd = "zstd", Lz4 = "lz4", Gzip = "gzip" }
    Element {
        Int8 = "int8", Int16 = "int16", Int32 = "int32", Int64 = "int64",
        Uint8 = "uint8", Uint16 = "uint16", Uint32 = "uint32", Uint64 = "uint64",
        Float16 = "float16", Bfloat16 = "bfloat16", Float32 = "float32", Float64 = "float64"
    }
    Precision { Int8 = "int8", Fp8 = "fp8", Fp16 = "fp16", Bf16 = "bf16", Fp32 = "fp32", Fp64 = "fp64" }
    #[derive(Default)]
    CheckpointLayout { #[default] Flat = "flat", TorchSave = "torch_save", Distributed = "distributed" }
    Readers { All = "all", Writers = "writers" }
    Arrivals { Even = "even", Random = "random" }
    Subject { Workload = "workload", Dataset = "dataset", Phase = "phase", Series = "series" }
    Convention { Dlio = "dlio", DlioExact = "dlio_exact" }
    ColumnOrder { Declared = "declared", Popular = "popular" }
    ColumnLayout { Flat = "flat", Map = "map" }
    Reach { Shared = "shared", Host = "host" }
    Scheme { S3 = "s3", Gs = "gs", Az = "az", Hdfs = "hdfs" }
    Credentials { Environment = "environment", Anonymous = "anonymous", Instance = "instance" }
    /// The kinds of S3's server-side encryption (SSE).
    Encryption { S3 = "sse_s3", Kms = "sse_kms", DualKms = "dsse_kms", Customer = "sse_c" }
    Verb { Read = "read", Write = "write", Stat = "stat", Delete = "delete", Mkdir = "mkdir", Rename = "rename", List = "list" }
    /// What a phase does, in the source's word for it. Plans and results give this word as `verb`.
    #[derive(Default)]
    Operation {
        #[default] Read = "read", Write = "write", Stat = "stat", Delete = "delete",
        Copy = "copy", Save = "save", Load = "load", Mix = "mix", Each = "each",
        Mkdir = "mkdir", Rename = "rename", List = "list"
    }
    Io { Buffered = "buffered", Direct = "direct", Mmap = "mmap", Mpiio = "mpiio" }
    Deliver { Host = "host", Emulated = "emulated", Cuda = "cuda", Gds = "gds" }
    Open { PerFile = "per_file", PerUnit = "per_unit", PerSample = "per_sample", Keep = "keep", AtStart = "at_start" }
    Decode { None = "none", Verify = "verify", Full = "full" }
    Cache { Cold = "cold", ColdOnce = "cold_once", Keep = "keep" }
    OnError { Fail = "fail", Count = "count" }
    Order { Ready = "ready", Strict = "strict", RoundRobin = "round_robin" }
}

/// Every name that means something without being declared.
pub fn built_in_words() -> impl Iterator<Item = &'static str> {
    let field_words = super::fields::all().flat_map(|field| field.ty.words());
    field_words.copied().chain(["contiguous", "slices"])
}

impl Operation {
    pub fn moves_checkpoints(self) -> bool {
        matches!(self, Self::Save | Self::Load)
    }
}

impl Open {
    /// Whether files stay open while a worker works on other files.
    pub fn keeps_files(self) -> bool {
        matches!(self, Self::Keep | Self::AtStart)
    }

    /// Whether a worker closes its file at the end of each unit.
    pub fn closes_after_unit(self) -> bool {
        matches!(self, Self::PerUnit | Self::PerSample)
    }
}

impl Kind {
    /// Whether such a block takes effect only when the field of that name names it.
    pub fn is_named_by_field(self) -> bool {
        matches!(self, Self::Accelerator | Self::Cluster | Self::Storage)
    }

    pub fn may_hold(self, inner: Kind) -> bool {
        use Kind::{
            Accelerator, Cluster, Column, Dataset, Division, Model, Phase, Rule, Rules, Service, Storage, Workload,
        };
        matches!(
            (self, inner),
            (Workload, Dataset | Model | Service | Phase | Accelerator | Cluster | Storage)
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
    /// Whether the verb is a metadata operation, which moves no bytes.
    pub fn is_metadata(self) -> bool {
        matches!(self, Self::Stat | Self::Delete | Self::Mkdir | Self::Rename | Self::List)
    }

    pub fn changes_data(self) -> bool {
        matches!(self, Self::Write | Self::Delete | Self::Mkdir | Self::Rename)
    }

    /// Whether the verb makes a dataset's files or directories, so that they need not be generated before it.
    pub fn creates(self) -> bool {
        matches!(self, Self::Write | Self::Mkdir)
    }

    /// What the verb does to a name, as in "can be removed", if doing that a second time would fail.
    pub fn only_once(self) -> Option<&'static str> {
        match self {
            Self::Delete => Some("removed"),
            Self::Mkdir => Some("created"),
            Self::Rename => Some("renamed"),
            Self::Read | Self::Write | Self::Stat | Self::List => None,
        }
    }
}

impl Element {
    pub fn bytes(self) -> u64 {
        match self {
            Self::Int8 | Self::Uint8 => 1,
            Self::Int16 | Self::Uint16 | Self::Float16 | Self::Bfloat16 => 2,
            Self::Int32 | Self::Uint32 | Self::Float32 => 4,
            Self::Int64 | Self::Uint64 | Self::Float64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float16 | Self::Bfloat16 | Self::Float32 | Self::Float64)
    }
}
