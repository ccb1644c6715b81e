//! A table's schema, converted once for all its files. With thousands of columns, converting takes as long as decoding.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::schema::types::SchemaDescPtr;

use super::validate;
use crate::format::Corruption;
use crate::lang::spec::Leaf;

/// A `Schema` belongs to one phase, so it is always asked for the same leaves.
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
    /// The start of a footer, up to the end of the schema.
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

    pub fn levels(&self, leaves: &[usize]) -> Result<&FieldLevels, Corruption> {
        let convert = || {
            let mask = ProjectionMask::leaves(&self.parquet, leaves.iter().copied());
            parquet_to_arrow_field_levels(&self.parquet, mask, None).map_err(|error| error.to_string())
        };
        self.levels.get_or_init(convert).as_ref().map_err(Corruption::new)
    }
}

impl SchemaCache {
    /// The known schema and the offset of its end, if `footer` starts with the very same bytes.
    pub fn get(&self, footer: &[u8]) -> Option<(Arc<Schema>, usize)> {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Known { start, schema } = known.as_ref()?;
        footer.starts_with(start).then(|| (schema.clone(), start.len()))
    }

    /// `footer` must have passed [`validate::fault_in`].
    pub fn put(&self, footer: &[u8], schema: &Arc<Schema>) {
        let known =
            validate::schema_end(footer).map(|end| Known { start: footer[..end].into(), schema: schema.clone() });
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = known;
    }
}
