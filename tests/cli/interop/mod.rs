//! Imports from and exports to DLIO, fio and IOR.

mod corpus;
mod dlio;
mod fio;
