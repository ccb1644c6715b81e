//! S3, GCS and Azure, through the object_store crate.
//!
//! `aws`, `azure` and `gcs` each turn the user's settings into a `bucket`. Its requests go out through `transport`.

pub mod aws;
mod aws_credentials;
mod aws_signer;
#[cfg(feature = "azure")]
pub mod azure;
mod bucket;
mod errors;
#[cfg(feature = "gcs")]
pub mod gcs;
#[cfg(feature = "gcs")]
mod gcs_credentials;
mod odd_keys;
mod refreshing;
mod tls;
mod transport;
