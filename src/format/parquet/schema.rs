//! A table's schema, worked out once for all its files. With thousands of columns that takes as long as decoding.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::schema::types::SchemaDescPtr;

use crate::format::Damage;
use crate::spec::Leaf;

/// It belongs to one phase, so the same leaves are always wanted of it.
#[derive(Debug)]
pub struct Schema {
    pub parquet: SchemaDescPtr,
    leaves: OnceLock<Arc<[Leaf]>>,
    levels: OnceLock<Result<FieldLevels, String>>,
}

/// The latest schema that a phase has met.
#[derive(Debug, Default)]
pub struct SchemaCache(Mutex<Option<Known>>);

#[derive(Debug)]
struct Known {
    /// A start of a footer that is long enough to hold the schema.
    start: Vec<u8>,
    schema: Arc<Schema>,
}

impl Schema {
    pub fn new(parquet: SchemaDescPtr) -> Arc<Self> {
        Arc::new(Self { parquet, leaves: OnceLock::new(), levels: OnceLock::new() })
    }

    pub fn leaves(&self) -> Arc<[Leaf]> {
        let leaves = || {
            self.parquet.columns().iter().map(|leaf| [leaf.path().parts()[0].clone(), leaf.path().string()]).collect()
        };
        self.leaves.get_or_init(leaves).clone()
    }

    pub fn levels(&self, leaves: &[usize]) -> Result<&FieldLevels, Damage> {
        let convert = || {
            let mask = ProjectionMask::leaves(&self.parquet, leaves.iter().copied());
            parquet_to_arrow_field_levels(&self.parquet, mask, None).map_err(|error| error.to_string())
        };
        self.levels.get_or_init(convert).as_ref().map_err(Damage::new)
    }
}

impl SchemaCache {
    /// The known schema, if `footer` has the very same bytes for its own.
    pub fn get(&self, footer: &[u8]) -> Option<Arc<Schema>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Known { start, schema } = known.as_mut()?;
        if !footer.starts_with(start) {
            let common = start.iter().zip(footer).take_while(|(known, own)| known == own).count();
            ParquetMetaDataReader::decode_schema(&footer[..common]).ok()?;
            start.truncate(common);
        }
        Some(schema.clone())
    }

    pub fn put(&self, footer: &[u8], schema: &Arc<Schema>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) =
            Some(Known { start: footer.into(), schema: schema.clone() });
    }
}
