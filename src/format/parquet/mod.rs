//! Parquet. Generated tables have plain encoding, no dictionaries, and pages that start on the same rows in every column.

mod catalog;
mod checks;
mod levels;
mod pages;
mod runs;
mod schema;
mod structs;
mod thrift;
mod vet;
mod writer;

pub use catalog::open;
pub use schema::SchemaCache;
pub use writer::sink;

use super::Damage;

pub const MAGIC: &[u8] = b"PAR1";

impl From<parquet::errors::ParquetError> for Damage {
    fn from(error: parquet::errors::ParquetError) -> Self {
        Self::new(error)
    }
}
