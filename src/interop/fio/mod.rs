//! Imports and exports fio's job files.

mod export;
mod import;
mod job;

pub use export::export;
pub use import::import;
