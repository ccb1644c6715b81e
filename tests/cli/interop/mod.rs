//! Imports from and exports to DLIO, fio, IOR and mdtest.

mod corpus;
mod differences;
mod dlio;
mod dlio_overrides;
mod dlio_sizes;
mod fio;
mod fio_options;
mod ior;
