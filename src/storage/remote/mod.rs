//! Object stores and HDFS.
//!
//! A `store` makes single attempts. A `client` repeats and counts them, an `upload` cuts writes into
//! parts, and the `backend` serves the engine. All of it runs on one `runtime`.

// Without the feature `s3`, the parts that only cloud stores use are idle.
#![cfg_attr(not(feature = "s3"), allow(dead_code))]

#[cfg(feature = "s3")]
mod aws;
#[cfg(feature = "azure")]
mod azure;
mod backend;
mod client;
#[cfg(feature = "s3")]
mod cloud;
#[cfg(feature = "s3")]
mod cloud_setup;
mod connect;
mod fault;
mod fence;
#[cfg(feature = "gcs")]
mod gcs;
#[cfg(feature = "hdfs")]
mod hdfs;
mod metrics;
mod profile;
mod runtime;
mod store;
#[cfg(feature = "s3")]
mod transport;
mod upload;

pub use backend::Remote;
pub use client::{Abandoned, Client, PagedListing, Reader};
pub use connect::connect;
pub use fence::Term;
pub use metrics::{RequestMetrics, StoreCounts, retries_so_far};
pub use runtime::{finish_within, spawn, spawn_in, wait_for};
pub use store::Entry;
pub use upload::{PartSizing, Upload, await_aborts};

pub fn error_kind(_: &std::io::Error) -> Option<&'static str> {
    None
}
