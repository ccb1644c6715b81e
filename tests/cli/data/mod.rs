//! Datasets and the storage that holds them.

mod copies;
mod deduplication;
mod existing_files;
mod formats;
mod lifecycle;
mod locations;
mod object_stores;
mod scan_index;
mod tables;
