//! Watches a running job. A preloaded library logs the job's calls, and the kernel reports its page faults.
//!
//! The folder `preload` is the library. It is a crate of its own, which `build.rs` compiles.

mod collect;
pub mod faults;
mod history;
mod job;
#[allow(dead_code, reason = "the preloaded library uses the rest")]
mod layout;
mod log;
mod session;
#[cfg(all(test, target_env = "gnu"))]
mod tests;

pub use collect::{Collected, collect};
pub use job::{Job, Stop};
