//! S3, GCS and Azure, through the object_store crate.
//!
//! `aws`, `azure` and `gcs` each turn the user's settings into a `bucket`. Its requests go out through `transport`,
//! except for the reads from S3 that go `direct`.

pub mod aws;
mod aws_credentials;
mod aws_signer;
#[cfg(feature = "azure")]
pub mod azure;
mod bucket;
mod direct;
mod errors;
#[cfg(feature = "gcs")]
pub mod gcs;
#[cfg(feature = "gcs")]
mod gcs_credentials;
mod odd_keys;
mod refreshing;
mod signed_get;
mod tls;
mod transport;
