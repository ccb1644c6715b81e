//! Imports and exports fio's job files.

mod export;
mod import;

pub use export::export;
pub use import::import;
