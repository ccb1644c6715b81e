//! Writes and reads `index.json`.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::config::{Config, FORMAT, VERSION};
use crate::format::Corruption;
use crate::format::manifest::{Listed, ListedCopy, MANIFEST_SCHEMA, ManifestFormat};
use crate::format::packing::Packing;
use crate::lang::spec::format_types::Mds;
use crate::lang::spec::{Compression, Content};

#[derive(Serialize, Deserialize)]
struct FileInfo {
    basename: String,
    bytes: u64,
    #[serde(default)]
    hashes: Map<String, Value>,
}

impl FileInfo {
    fn new(basename: &str, bytes: u64) -> Self {
        Self { basename: basename.into(), bytes, hashes: Map::new() }
    }
}

#[derive(Serialize)]
struct WrittenIndex<'a> {
    schema: &'static str,
    version: u64,
    shards: Vec<WrittenShard<'a>>,
}

#[derive(Serialize)]
struct WrittenShard<'a> {
    #[serde(flatten)]
    config: &'a Config,
    samples: u64,
    raw_data: FileInfo,
    zip_data: Option<FileInfo>,
}

#[derive(Deserialize)]
struct FoundIndex {
    version: u64,
    shards: Vec<FoundShard>,
}

#[derive(Deserialize)]
struct FoundShard {
    format: String,
    compression: Option<String>,
    raw_data: FileInfo,
    zip_data: Option<FileInfo>,
}

impl ManifestFormat for Mds {
    fn write(&self, content: &Content, lengths: &[(u64, u64)]) -> String {
        let config = Config::generated(content);
        let shard = |(file, (plain_len, stored_len)): (u64, &(u64, u64))| {
            let name = content.file_name(file);
            let is_compressed = content.compression != Compression::None;
            WrittenShard {
                config: &config,
                samples: content.samples_per_file,
                raw_data: FileInfo::new(Packing::split_name(&name).0, *plain_len),
                zip_data: is_compressed.then(|| FileInfo::new(&name, *stored_len)),
            }
        };
        let shards = (0..).zip(lengths).map(shard).collect();
        let index = WrittenIndex { schema: MANIFEST_SCHEMA, version: VERSION, shards };
        serde_json::to_string_pretty(&index).expect("an index is plain data") + "\n"
    }

    fn read(&self, bytes: &[u8]) -> Result<Vec<Listed>, Corruption> {
        let index: FoundIndex = serde_json::from_slice(bytes)
            .map_err(|error| Corruption::new(format!("it is no list of shards ({error})")))?;
        if index.version != VERSION {
            return Err(Corruption::unsupported(format!(
                "it has version {}, and wlrun reads version 2",
                index.version
            )));
        }
        index.shards.into_iter().map(listed).collect()
    }
}

/// The library reads the plain shard if it is there, and otherwise decompresses the other copy.
fn listed(shard: FoundShard) -> Result<Listed, Corruption> {
    if shard.format != FORMAT {
        return Err(Corruption::unsupported(format!("it lists a shard of the format {:?}", shard.format)));
    }
    let mut copies = vec![ListedCopy { name: shard.raw_data.basename, len: shard.raw_data.bytes, lacking_codec: None }];
    if let Some(FileInfo { basename, bytes, .. }) = shard.zip_data {
        let lacking_codec = match Packing::split_name(&basename) {
            (_, Some(_)) => None,
            (_, None) => match shard.compression.as_deref().and_then(|codec| codec.split(':').next()) {
                Some("br") => Some("Brotli (br)".into()),
                Some("bz2") => Some("bzip2 (bz2)".into()),
                other => Some(other.unwrap_or("an unnamed codec").into()),
            },
        };
        copies.push(ListedCopy { name: basename, len: bytes, lacking_codec });
    }
    Ok(Listed { copies })
}
