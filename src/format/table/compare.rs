//! Compares arrays quickly. Arrow compares arrays with nulls row by row, which takes as long as decoding them.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray};
use arrow_schema::DataType;

pub fn is_same(expected: &ArrayRef, found: &ArrayRef) -> bool {
    is_same_fast(expected, found) || expected == found || is_same_list(expected, found)
}

/// Compares two lists without regard to the name of their elements, which not every format stores.
fn is_same_list(expected: &ArrayRef, found: &ArrayRef) -> bool {
    let (Some(expected), DataType::List(field)) = (expected.as_list_opt::<i32>(), found.data_type()) else {
        return false;
    };
    let (_, offsets, values, nulls) = expected.clone().into_parts();
    let renamed = ListArray::try_new(field.clone(), offsets, values, nulls);
    renamed.is_ok_and(|renamed| is_same_fast(&renamed, found) || renamed == *found.as_list())
}

/// A fast check for equality. The arrays may still be equal if it returns `false`.
fn is_same_fast(expected: &dyn Array, found: &dyn Array) -> bool {
    if (expected.data_type(), expected.len(), expected.nulls()) != (found.data_type(), found.len(), found.nulls()) {
        return false;
    }
    if let (Some(expected), Some(found)) = (expected.as_list_opt::<i32>(), found.as_list_opt::<i32>()) {
        return expected.value_offsets() == found.value_offsets() && expected.values() == found.values();
    }
    match expected.data_type().primitive_width() {
        Some(1) => has_same_values::<1>(expected, found),
        Some(2) => has_same_values::<2>(expected, found),
        Some(4) => has_same_values::<4>(expected, found),
        Some(8) => has_same_values::<8>(expected, found),
        _ => false,
    }
}

fn has_same_values<const WIDTH: usize>(expected: &dyn Array, found: &dyn Array) -> bool {
    let Some(nulls) = expected.nulls() else { return false };
    let data = [expected, found].map(Array::to_data);
    let [expected, found] = data.each_ref().map(|array| &array.buffers()[0].as_chunks::<WIDTH>().0[array.offset()..]);
    nulls.valid_indices().all(|row| expected[row] == found[row])
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::Int32Array;
    use arrow_array::types::Int64Type;

    use super::*;

    #[test]
    fn it_agrees_with_arrow() {
        let numbers = |values: [Option<i32>; 3]| Arc::new(Int32Array::from(values.to_vec())) as ArrayRef;
        let lists = |values: [Option<&[i64]>; 3]| {
            let rows = values.map(|row| row.map(|row| row.iter().copied().map(Some)));
            Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(rows)) as ArrayRef
        };
        let arrays = [
            numbers([Some(1), None, Some(3)]),
            numbers([Some(1), None, Some(4)]),
            numbers([Some(1), Some(0), Some(3)]),
            lists([Some(&[1, 2]), None, Some(&[3])]),
            lists([Some(&[1]), None, Some(&[2, 3])]),
            lists([Some(&[1, 2]), Some(&[]), Some(&[3])]),
            lists([Some(&[1, 2]), None, Some(&[4])]),
        ];
        for (a, b) in arrays.iter().flat_map(|a| arrays.iter().map(move |b| (a, b))) {
            assert_eq!(is_same(a, b), a == b);
        }
    }
}
