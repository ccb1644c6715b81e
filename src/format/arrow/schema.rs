//! Works out from a schema which buffers each column has.

use std::collections::HashMap;

use arrow_ipc::Endianness;
use arrow_schema::{DataType, Field, UnionMode};
use serde::{Deserialize, Serialize};

use crate::format::Corruption;
use crate::format::table::linked_files::METADATA_KEY;

#[derive(Debug, Serialize, Deserialize)]
pub struct Schema {
    pub names: Vec<String>,
    pub columns: Vec<ColumnType>,
    /// The type of each dictionary's values, by the dictionary's id.
    pub dictionaries: HashMap<i64, ColumnType>,
    pub is_big_endian: bool,
    pub is_from_hugging_face: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ColumnType {
    #[serde(with = "super::stored_type")]
    pub data_type: DataType,
    pub kind: Kind,
    pub children: Vec<ColumnType>,
    /// The id of the dictionary that the column's values are keys of.
    pub dictionary: Option<i64>,
}

/// How an array is stored. The number in `Binary`, `List` and `ListViews` is the width of an offset in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Null,
    /// Each value takes this many bits.
    Fixed(u64),
    Binary(u64),
    /// Each value has a view of 16 bytes, which holds the value or points into one of several buffers.
    Views,
    List(u64),
    /// Each list has this many elements.
    FixedList(u64),
    ListViews(u64),
    Struct,
    SparseUnion,
    DenseUnion,
    Runs,
}

impl Kind {
    /// For each buffer that has one slot for each element, the bits of a slot. The validity bitmap is not included.
    pub fn slot_bits(self) -> impl Iterator<Item = u64> {
        let slots = match self {
            Self::Null | Self::FixedList(_) | Self::Struct | Self::Runs => [None, None],
            Self::Fixed(bits) | Self::Binary(bits) | Self::List(bits) => [Some(bits), None],
            Self::Views => [Some(128), None],
            Self::ListViews(bits) => [Some(bits), Some(bits)],
            Self::SparseUnion => [Some(8), None],
            Self::DenseUnion => [Some(8), Some(32)],
        };
        slots.into_iter().flatten()
    }

    /// Offsets have one more slot than the array has elements.
    pub fn extra_slots(self) -> u64 {
        u64::from(matches!(self, Self::Binary(_) | Self::List(_)))
    }
}

impl Schema {
    pub fn new(stored: arrow_ipc::Schema) -> Result<Self, Corruption> {
        let mut schema = Self {
            names: Vec::new(),
            columns: Vec::new(),
            dictionaries: HashMap::new(),
            is_big_endian: stored.endianness() != Endianness::Little,
            is_from_hugging_face: stored
                .custom_metadata()
                .into_iter()
                .flatten()
                .any(|entry| entry.key() == Some(METADATA_KEY)),
        };
        for field in stored.fields().ok_or_else(|| Corruption::new("its schema has no list of columns"))? {
            let name = field.name().unwrap_or_default();
            let unknown =
                |reason: String| Corruption::new(format!("the type of column `{name}` is unknown ({reason})"));
            // The library panics on a type that it does not know.
            let converted = crate::base::supervise::catch_panic(|| Field::from(field)).map_err(unknown)?;
            let column = schema.column_type(field, converted.data_type()).map_err(unknown)?;
            schema.names.push(name.into());
            schema.columns.push(column);
        }
        Ok(schema)
    }

    /// `data_type` is the library's reading of `stored`. Only `stored` has the ids of the dictionaries.
    fn column_type(&mut self, stored: arrow_ipc::Field, data_type: &DataType) -> Result<ColumnType, String> {
        use DataType as Type;
        let size = |size: &i32| u64::try_from(*size).map_err(|_| "it has a negative size");
        let mut dictionary = None;
        let (kind, fields) = match data_type {
            Type::Null => (Kind::Null, vec![]),
            Type::Boolean => (Kind::Fixed(1), vec![]),
            Type::FixedSizeBinary(bytes) => (Kind::Fixed(8 * size(bytes)?), vec![]),
            Type::Binary | Type::Utf8 => (Kind::Binary(32), vec![]),
            Type::LargeBinary | Type::LargeUtf8 => (Kind::Binary(64), vec![]),
            Type::BinaryView | Type::Utf8View => (Kind::Views, vec![]),
            Type::List(field) | Type::Map(field, _) => (Kind::List(32), vec![field]),
            Type::LargeList(field) => (Kind::List(64), vec![field]),
            Type::FixedSizeList(field, len) => (Kind::FixedList(size(len)?), vec![field]),
            Type::ListView(field) => (Kind::ListViews(32), vec![field]),
            Type::LargeListView(field) => (Kind::ListViews(64), vec![field]),
            Type::Struct(fields) => (Kind::Struct, fields.iter().collect()),
            Type::Union(fields, mode) => {
                let kind = if *mode == UnionMode::Dense { Kind::DenseUnion } else { Kind::SparseUnion };
                (kind, fields.iter().map(|(_, field)| field).collect())
            }
            Type::RunEndEncoded(ends, values) => (Kind::Runs, vec![ends, values]),
            Type::Dictionary(keys, values) => {
                let id = stored.dictionary().map_or(0, |encoding| encoding.id());
                let values = self.column_type(stored, values)?;
                self.dictionaries.entry(id).or_insert(values);
                dictionary = Some(id);
                (Kind::Fixed(8 * keys.primitive_width().ok_or("its keys are not integers")? as u64), vec![])
            }
            other => (Kind::Fixed(8 * other.primitive_width().ok_or_else(|| other.to_string())? as u64), vec![]),
        };
        let children = stored.children().into_iter().flatten().zip(fields);
        let children = children.map(|(stored, field)| self.column_type(stored, field.data_type()));
        Ok(ColumnType { data_type: data_type.clone(), kind, children: children.collect::<Result<_, _>>()?, dictionary })
    }
}

impl ColumnType {
    /// Whether the column, or a column inside it, has keys of this dictionary.
    pub fn uses_dictionary(&self, id: i64) -> bool {
        self.dictionary == Some(id) || self.children.iter().any(|child| child.uses_dictionary(id))
    }
}
