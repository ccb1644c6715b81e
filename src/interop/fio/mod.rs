//! fio's job files, in and out.

mod export;
mod import;
mod job;

pub use export::export;
pub use import::import;
