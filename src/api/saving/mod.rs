//! The folders and files that results are saved in.

pub mod files;
pub mod folder;
pub mod sweep;
