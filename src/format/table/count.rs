//! Counts the values of decoded arrays. Each value that is not null counts as if it were a sample, however deeply it is
//! nested, and however it is encoded.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int16Type, Int32Type, Int64Type, RunEndIndexType};
use arrow_array::{Array, ArrayAccessor, OffsetSizeTrait, RunArray};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;

use crate::format::Decoded;

pub fn count_values(array: &dyn Array, rows: Range<usize>, decoded: &mut Decoded) {
    match array.data_type() {
        DataType::Null => {}
        DataType::Utf8 => count_bytes(array.as_string::<i32>(), rows, decoded),
        DataType::LargeUtf8 => count_bytes(array.as_string::<i64>(), rows, decoded),
        DataType::Utf8View => count_bytes(array.as_string_view(), rows, decoded),
        DataType::Binary => count_bytes(array.as_binary::<i32>(), rows, decoded),
        DataType::LargeBinary => count_bytes(array.as_binary::<i64>(), rows, decoded),
        DataType::BinaryView => count_bytes(array.as_binary_view(), rows, decoded),
        DataType::FixedSizeBinary(0) => {}
        DataType::FixedSizeBinary(_) => count_bytes(array.as_fixed_size_binary(), rows, decoded),
        DataType::Boolean => {
            let flags = array.as_boolean();
            present(array, rows).for_each(|row| decoded.sample([&[u8::from(flags.value(row))][..]]));
        }
        DataType::Struct(_) => {
            let fields = array.as_struct().columns();
            fields.iter().for_each(|field| count_children(array, rows.clone(), field, |row| row, decoded));
        }
        DataType::List(_) => count_list::<i32>(array, rows, decoded),
        DataType::LargeList(_) => count_list::<i64>(array, rows, decoded),
        DataType::Map(..) => {
            let map = array.as_map();
            count_children(array, rows, map.entries(), |row| map.value_offsets()[row] as usize, decoded);
        }
        DataType::FixedSizeList(_, size) => {
            count_children(array, rows, array.as_fixed_size_list().values(), |row| row * *size as usize, decoded);
        }
        DataType::ListView(_) => count_list_views::<i32>(array, rows, decoded),
        DataType::LargeListView(_) => count_list_views::<i64>(array, rows, decoded),
        DataType::Union(..) => {
            let union = array.as_union();
            for row in rows {
                let position = union.value_offset(row);
                count_values(union.child(union.type_id(row)), position..position + 1, decoded);
            }
        }
        DataType::Dictionary(..) => count_dictionary(&array.slice(rows.start, rows.len()), decoded),
        DataType::RunEndEncoded(ends, _) => match ends.data_type() {
            DataType::Int16 => count_runs(array.as_run::<Int16Type>(), rows, decoded),
            DataType::Int32 => count_runs(array.as_run::<Int32Type>(), rows, decoded),
            _ => count_runs(array.as_run::<Int64Type>(), rows, decoded),
        },
        numbers => count_numbers(array, numbers.primitive_width().unwrap_or(0), rows, decoded),
    }
}

fn present(array: &dyn Array, rows: Range<usize>) -> impl Iterator<Item = usize> {
    let nulls = array.nulls();
    rows.filter(move |row| nulls.is_none_or(|nulls| nulls.is_valid(*row)))
}

fn count_bytes(array: impl ArrayAccessor<Item: AsRef<[u8]>>, rows: Range<usize>, decoded: &mut Decoded) {
    present(&array, rows).for_each(|row| decoded.sample([array.value(row).as_ref()]));
}

fn count_numbers(array: &dyn Array, width: usize, rows: Range<usize>, decoded: &mut Decoded) {
    if decoded.wants_checksum {
        let data = array.to_data();
        present(array, rows)
            .for_each(|row| decoded.sample([&data.buffers()[0][(data.offset() + row) * width..][..width]]));
        return;
    }
    let nulls = match array.nulls() {
        Some(nulls) if rows.len() < array.len() => nulls.slice(rows.start, rows.len()).null_count(),
        _ => array.null_count(),
    };
    decoded.bytes += (width * (rows.len() - nulls)) as u64;
}

/// Counts the elements of `child` that belong to rows of `parent` that are not null. A row's elements start at
/// `start_of(row)`.
fn count_children(
    parent: &dyn Array,
    rows: Range<usize>,
    child: &dyn Array,
    start_of: impl Fn(usize) -> usize,
    decoded: &mut Decoded,
) {
    let mut start = start_of(rows.start);
    if let Some(nulls) = parent.nulls() {
        // A null list is nearly always empty, and then all elements are counted in one call.
        for row in rows.clone().filter(|row| nulls.is_null(*row) && start_of(*row) < start_of(row + 1)) {
            if start < start_of(row) {
                count_values(child, start..start_of(row), decoded);
            }
            start = start_of(row + 1);
        }
    }
    count_values(child, start..start_of(rows.end), decoded);
}

fn count_list<Offset: OffsetSizeTrait>(array: &dyn Array, rows: Range<usize>, decoded: &mut Decoded) {
    let list = array.as_list::<Offset>();
    let offsets = list.value_offsets();
    count_children(array, rows, list.values(), |row| offsets[row].as_usize(), decoded);
}

fn count_list_views<Offset: OffsetSizeTrait>(array: &dyn Array, rows: Range<usize>, decoded: &mut Decoded) {
    let list = array.as_list_view::<Offset>();
    for row in present(array, rows) {
        let start = list.value_offsets()[row].as_usize();
        count_values(list.values(), start..start + list.value_sizes()[row].as_usize(), decoded);
    }
}

fn count_dictionary(array: &dyn Array, decoded: &mut Decoded) {
    let dictionary = array.as_any_dictionary();
    if dictionary.values().is_empty() {
        return;
    }
    let keys = dictionary.normalized_keys();
    for row in present(array, 0..keys.len()) {
        count_values(dictionary.values(), keys[row]..keys[row] + 1, decoded);
    }
}

/// Counts each run's value once, and multiplies, because a few bytes can claim a run of any length.
fn count_runs<End: RunEndIndexType>(array: &RunArray<End>, rows: Range<usize>, decoded: &mut Decoded) {
    let ends = array.run_ends();
    let mut row = rows.start;
    while row < rows.end {
        let run = ends.get_physical_index(row);
        let end = rows.end.min(ends.values()[run].as_usize() - ends.offset());
        let mut once = Decoded { wants_checksum: decoded.wants_checksum, ..Decoded::default() };
        count_values(array.values(), run..run + 1, &mut once);
        let times = (end - row) as u64;
        decoded.bytes = decoded.bytes.saturating_add(once.bytes.saturating_mul(times));
        decoded.checksum = decoded.checksum.wrapping_add(once.checksum.wrapping_mul(times));
        row = end;
    }
}
