//! What all other modules use: time, units, the machine, random draws, errors and cancellation. It knows nothing of workloads.

pub mod clock;
pub mod diagnostic;
pub mod dynamic_library;
pub mod fast_clock;
pub mod histogram;
pub mod host;
pub mod human;
pub mod json;
pub mod os;
pub mod random;
pub mod rank_variables;
pub mod read_around;
pub mod sequential;
pub mod split_names;
pub mod stamp;
pub mod supervise;
pub mod sync;
pub mod units;
