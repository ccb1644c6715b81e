//! Converts a block of similar columns to one map from column index to value, and back.

use std::sync::Arc;

use arrow_array::builder::UInt32Builder;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, Int32Array, MapArray, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};

use crate::format::Corruption;

/// A row has an entry for each column that is not null there.
pub fn pack(columns: &[ArrayRef]) -> Result<ArrayRef, Corruption> {
    let mut entries = Vec::new();
    let mut lengths = Vec::new();
    for row in 0..columns[0].len() {
        let known = entries.len();
        entries.extend((0..columns.len()).filter(|key| columns[*key].is_valid(row)).map(|key| (key, row)));
        lengths.push(entries.len() - known);
    }
    let arrays: Vec<&dyn Array> = columns.iter().map(AsRef::as_ref).collect();
    let values = arrow_select::interleave::interleave(&arrays, &entries)?;
    let keys: ArrayRef = Arc::new(Int32Array::from_iter_values(entries.iter().map(|(key, _)| *key as i32)));
    let fields =
        vec![Field::new("key", DataType::Int32, false), Field::new("value", values.data_type().clone(), false)];
    let entries = StructArray::try_new(fields.into(), vec![keys, values], None)?;
    let field = Arc::new(Field::new("key_value", entries.data_type().clone(), false));
    Ok(Arc::new(MapArray::try_new(field, OffsetBuffer::from_lengths(lengths), entries, None, false)?))
}

/// Extracts the columns with the keys `wanted`, which must be in ascending order.
pub fn unpack(map: &dyn Array, wanted: &[i32]) -> Result<Vec<ArrayRef>, Corruption> {
    let not_a_map = || Corruption::new("a column is not the map that was written");
    let map = map.as_map_opt().ok_or_else(not_a_map)?;
    let keys = map.keys().as_primitive_opt::<Int32Type>().ok_or_else(not_a_map)?.values();
    let mut places: Vec<UInt32Builder> = wanted.iter().map(|_| UInt32Builder::with_capacity(map.len())).collect();
    for ends in map.value_offsets().windows(2) {
        let mut entry = ends[0] as usize;
        for (key, places) in wanted.iter().zip(&mut places) {
            entry += keys[entry..ends[1] as usize].iter().take_while(|stored| *stored < key).count();
            places.append_option((entry < ends[1] as usize && keys[entry] == *key).then_some(entry as u32));
        }
    }
    places.iter_mut().map(|places| Ok(arrow_select::take::take(map.values(), &places.finish(), None)?)).collect()
}
