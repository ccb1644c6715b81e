//! The description of a shard's columns, which both the shard and `index.json` hold.

use serde::{Deserialize, Serialize};

use super::{NUMBER, OFFSETS};
use crate::format::layout::{Detail, Records};
use crate::format::source::little;
use crate::format::stored::FormatValue;
use crate::lang::spec::{Compression, Content, Sample};

pub const VERSION: u64 = 2;
pub const FORMAT: &str = "mds";

/// The keys are sorted, as the library sorts them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Config {
    pub column_encodings: Vec<String>,
    pub column_names: Vec<String>,
    /// The size of each column, or `None` if each sample gives the size.
    pub column_sizes: Vec<Option<u64>>,
    compression: Option<String>,
    pub format: String,
    #[serde(default)]
    hashes: Vec<String>,
    #[serde(default)]
    size_limit: serde_json::Value,
    pub version: u64,
}

impl Config {
    pub fn generated(content: &Content) -> Self {
        let (column_names, encoding, size) = match &content.sample {
            Sample::Bytes(_) => (vec!["data".into()], "bytes".into(), None),
            Sample::Array { shape, element } => {
                let axes: Vec<String> = shape.iter().map(u64::to_string).collect();
                (vec!["data".into()], format!("ndarray:{element}:{}", axes.join(",")), content.sample.fixed_bytes())
            }
            Sample::Columns(columns) => {
                (columns.iter().flat_map(|column| column.names()).collect(), "bytes".into(), None)
            }
        };
        let compression = match content.compression {
            Compression::Gzip => Some("gz".into()),
            Compression::Zstd => Some("zstd".into()),
            _ => None,
        };
        Self {
            column_encodings: vec![encoding; column_names.len()],
            column_sizes: vec![size; column_names.len()],
            column_names,
            compression,
            format: FORMAT.into(),
            hashes: Vec::new(),
            size_limit: serde_json::Value::Null,
            version: VERSION,
        }
    }

    /// The config that [`describe`](Self::describe) gave to a shard's layout.
    pub fn of(records: &Records) -> &Self {
        records.decoding().expect("every layout of a shard has its config")
    }

    pub fn describe(self, records: Records) -> Records {
        records.with(Detail {
            offset_table: Some(OFFSETS),
            decoding: Some(FormatValue::new(self)),
            ..Detail::default()
        })
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a config is plain data")
    }

    /// The size of each column that has a fixed size. The library reads a size of zero as a size that varies.
    fn fixed_sizes(&self) -> impl Iterator<Item = Option<u64>> {
        self.column_sizes.iter().map(|size| size.filter(|size| *size > 0))
    }

    /// The bytes at the start of each sample that give the sizes of its columns.
    pub fn head_len(&self) -> u64 {
        NUMBER * self.fixed_sizes().filter(Option::is_none).count() as u64
    }

    /// The size of each column of the sample that starts with `head`.
    pub fn sizes(&self, head: &[u8]) -> impl Iterator<Item = u64> {
        let mut stored = head.chunks(NUMBER as usize).map(little);
        self.fixed_sizes().map(move |size| size.or_else(|| stored.next()).unwrap_or(0))
    }
}
