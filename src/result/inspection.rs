//! What `wlrun inspect` found.

use serde::Serialize;

pub const INSPECT_SCHEMA: &str = "wlrun.inspect/1";

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Inspection {
    pub schema: &'static str,
    pub format: &'static str,
    pub files: u64,
    pub folders: u64,
    pub samples: u64,
    /// The payload, as it is stored.
    pub bytes: u64,
    pub stored_bytes: u64,
    /// Whether the figures come from only `files_read` of the files.
    pub estimated: bool,
    pub files_read: u64,
    pub storage: String,
    pub glob: String,
    pub sample_size: Option<Spread>,
    pub samples_per_file: Option<Spread>,
    pub samples_per_chunk: Option<u64>,
    pub samples_per_shard: Option<u64>,
    pub shape: Option<Vec<u64>>,
    pub chunk_shape: Option<Vec<u64>>,
    #[serde(rename = "type")]
    pub element: Option<&'static str>,
    pub compression: Option<String>,
    pub columns: Vec<InspectedColumn>,
    pub notes: Vec<String>,
    /// The `dataset` block that is printed as the text output.
    pub block: String,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Spread {
    pub min: u64,
    pub mean: f64,
    pub max: u64,
    pub stdev: f64,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct InspectedColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
}
