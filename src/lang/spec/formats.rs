//! The list of file formats. A new format adds one line here, and one file to `src/format`.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::descriptor::{Described, Descriptor};
use super::words::Word;

/// Calls a macro with each format's type and its module in `src/format`, in the order of the manual.
macro_rules! with_formats {
    ($callback:ident) => {
        $callback! {
            Raw in raw,
            Npy in npy,
            Npz in npz,
            Parquet in parquet,
            Tfrecord in tfrecord,
            Webdataset in webdataset,
            Hdf5 in hdf5,
            Zarr in zarr,
            Lmdb in lmdb,
            Jpeg in jpeg,
            Png in png,
            Csv in csv,
            Jsonl in jsonl,
            Mds in mds,
            IndexedBinary in indexed_binary,
            Safetensors in safetensors,
            Orc in orc,
            Arrow in arrow,
            Adios2 in adios2,
        }
    };
}
pub(crate) use with_formats;

macro_rules! declare_formats {
    ($($name:ident in $module:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Format { $($name),* }

        /// One type for each format. The format's module implements [`Described`] for its type, so the language
        /// gets the descriptor without importing the code that reads and writes files.
        pub mod format_types {
            $(pub struct $name;)*
        }

        impl Format {
            pub const fn descriptor(self) -> &'static Descriptor {
                match self { $(Self::$name => &format_types::$name::DESCRIPTOR),* }
            }
        }

        impl Word for Format {
            const WORDS: &'static [&'static str] = &[$(format_types::$name::DESCRIPTOR.word),*];
            const ALL: &'static [Self] = &[$(Self::$name),*];

            fn word(self) -> &'static str {
                self.descriptor().word
            }
        }
    };
}
with_formats!(declare_formats);

impl Format {
    /// The format of checkpoints, and of existing files that are mere bytes.
    pub const PLAIN: Self = Self::Raw;
}

impl std::fmt::Display for Format {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.pad(self.word())
    }
}

impl Serialize for Format {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.word())
    }
}

impl<'de> Deserialize<'de> for Format {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let word = String::deserialize(deserializer)?;
        Self::from_word(&word).ok_or_else(|| de::Error::unknown_variant(&word, Self::WORDS))
    }
}
