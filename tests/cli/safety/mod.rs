//! Faults, signals, and the user's files and secrets.

mod faults;
mod hangs;
mod mounts;
mod ownership;
mod secrets;
mod sigkill;
