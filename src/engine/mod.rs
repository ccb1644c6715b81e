//! Runs a phase: ranks and workers are state machines over an injected clock and storage.
//!
//! An `event_loop` drives one thread's share of the workers. A `worker` turns units into requests. A `rank` holds what
//! its workers share: the next unit and the prefetch `window`. The `stepper` emulates the accelerators, on a separate
//! thread because any read may block. `thread_pool` starts the threads, and `single_thread` runs without threads on a
//! virtual clock. The `coordinator` runs the stepper, and beside it this host's part in a `service`. All times are on the injected clock.

mod coordinator;
mod cpu;
mod epoch;
mod event_loop;
mod extrapolate;
mod kept_files;
mod mailbox;
mod object_cache;
mod page_cache;
mod rank;
mod report;
mod resources;
mod round_robin;
pub mod service;
mod single_thread;
mod slow;
mod stall;
mod stats;
mod stepper;
#[cfg(test)]
mod tests;
mod thread_layout;
mod thread_pool;
mod timeline;
mod trace;
mod traffic;
mod turns;
mod walk;
mod window;
mod worker;

pub use cpu::ModelledCores;
pub use epoch::{PhaseContext, PhaseHooks};
pub use kept_files::KeptFiles;
pub use object_cache::CacheFigures;
pub use page_cache::PageCache;
pub use report::{EpochReport, RankReport};
pub use single_thread::{Next, SingleThreadRunner};
pub use stall::Stall;
pub use stats::{Counters, Distributions};
pub use stepper::RankSteps;
pub use thread_layout::{Engine, ThreadLayout};
pub use thread_pool::{ThreadPool, Watcher};
pub use trace::Trace;
pub use traffic::Traffic;
