//! Imports from and exports to DLIO, fio and IOR.

mod corpus;
mod differences;
mod dlio;
mod fio;
