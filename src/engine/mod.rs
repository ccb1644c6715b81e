//! Runs a phase: ranks and workers are state machines over an injected clock and storage.
//!
//! A `lane` is one thread's share of the workers. A `worker` turns units into requests. A `rank`
//! holds what its workers share: the next unit and the prefetch window. The `stepper` plays the
//! accelerators, on a thread of its own because any read may block. `crew` starts the threads,
//! and `solo` does without them on a virtual clock.
//! Times are nanoseconds on the clock.

mod crew;
mod extrapolate;
mod lane;
mod mailbox;
mod page_cache;
mod port;
mod rank;
mod run;
mod slow;
mod solo;
mod staffing;
mod stall;
mod stats;
mod stepper;
#[cfg(test)]
mod tests;
mod timeline;
mod trace;
mod traffic;
mod turns;
mod worker;

pub use crew::{Crew, Watcher};
pub use page_cache::PageCache;
pub use run::Errands;
pub use run::{EpochReport, Job, RankReport};
pub use solo::{Next, Solo};
pub use staffing::{Engine, Staffing};
pub use stall::Stall;
pub use stats::{Counters, Distributions};
pub use stepper::RankSteps;
pub use trace::Trace;
pub use traffic::Traffic;
