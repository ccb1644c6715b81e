//! For a program that owns its process, as the `wlrun` command does. A library that embeds wlrun needs none of this.

use crate::base::supervise;
pub use crate::base::supervise::{cleaning_up, silence_caught_panics};
pub use crate::cluster::prepare_environment;
use crate::compiler::Error;
pub use crate::storage::close_cufile;

/// The error to exit with if a cancelled command does not stop.
pub fn stuck_error() -> Error {
    supervise::left_behind().into()
}
