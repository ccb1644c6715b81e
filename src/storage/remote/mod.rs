//! Object stores and HDFS.
//!
//! A `store` makes single attempts. A `client` repeats and counts them, an `upload` cuts writes into
//! parts, and the `backend` serves the engine. All of it runs on one shared `runtime`, except that plain
//! reads from S3 may run on a `local` runtime. The stores are `cloud` and `hdfs`.

// Without the feature `s3`, the parts that only cloud stores use are idle.
#![cfg_attr(not(feature = "s3"), allow(dead_code))]

mod addresses;
mod attempts;
mod backend;
mod backoff;
mod client;
#[cfg(feature = "s3")]
mod cloud;
mod connect;
mod fault;
mod fence;
#[cfg(feature = "hdfs")]
mod hdfs;
mod local;
#[cfg(test)]
pub mod memory;
mod metrics;
mod profile;
mod progress;
mod reader;
mod runtime;
mod store;
mod upload;

pub use addresses::Server;
pub use backend::Remote;
pub use client::{Client, PagedListing};
pub use connect::connect;
pub use fault::{error_kind, has_lost_lease};
pub use fence::Term;
pub use metrics::{LatencySum, RequestMetrics, ServerCounts, SizeClass, StoreCounts, retries_so_far, throttled_so_far};
pub use reader::{Abandoned, Reader};
pub use runtime::{finish_within, spawn, spawn_in, wait_for};
pub use store::Entry;
pub use upload::{PartSizing, Upload, await_aborts};

/// Whether a name from a listing stands for a key with a part `.` or `..`. No URL can hold such a key.
pub fn has_dot_part(name: &str) -> bool {
    name.split('/').any(|part| matches!(part, "␛2E" | "␛2E␛2E"))
}
