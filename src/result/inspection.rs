//! What `wlrun inspect` found.

use serde::Serialize;

pub const INSPECT_SCHEMA: &str = "wlrun.inspect/1";

/// The output of `inspect`.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Inspection {
    pub(crate) schema: &'static str,
    pub(crate) format: &'static str,
    pub(crate) files: u64,
    pub(crate) folders: u64,
    pub(crate) samples: u64,
    /// The payload, as it is stored.
    pub(crate) bytes: u64,
    pub(crate) stored_bytes: u64,
    /// Whether the figures come from only `files_read` of the files.
    pub(crate) estimated: bool,
    pub(crate) files_read: u64,
    pub(crate) storage: String,
    pub(crate) glob: String,
    pub(crate) sample_size: Option<Spread>,
    pub(crate) samples_per_file: Option<Spread>,
    pub(crate) samples_per_chunk: Option<u64>,
    pub(crate) samples_per_shard: Option<u64>,
    pub(crate) shape: Option<Vec<u64>>,
    pub(crate) chunk_shape: Option<Vec<u64>>,
    #[serde(rename = "type")]
    pub(crate) element: Option<&'static str>,
    pub(crate) compression: Option<String>,
    pub(crate) columns: Vec<InspectedColumn>,
    pub(crate) notes: Vec<String>,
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
