//! Counts the values of decoded arrays. Each value that is not null counts as if it were a sample, however deeply it is
//! nested, and however it is encoded.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int16Type, Int32Type, Int64Type, RunEndIndexType};
use arrow_array::{Array, ArrayAccessor, OffsetSizeTrait, RunArray};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;

use crate::format::embedded_image::EmbeddedImage;
use crate::format::{Corruption, Decoded};

struct Counter {
    decoded: Decoded,
    /// Whether a binary value that is an image is decoded, and counts with the bytes of its pixels.
    finds_images: bool,
    /// What is wrong with the first image that does not decode.
    damage: Option<Corruption>,
}

/// `first_row` is the number in the file of the column's first row.
pub fn count_column(
    column: &dyn Array,
    first_row: u64,
    finds_images: bool,
    decoded: &mut Decoded,
) -> Result<(), Corruption> {
    let count = |rows: Range<usize>| {
        let mut counter = Counter { decoded: *decoded, finds_images, damage: None };
        count_values(column, rows, &mut counter);
        counter.damage.map_or(Ok(counter.decoded), Err)
    };
    // A nested value does not know its row, so the rows are halved until only the damaged row is left.
    let locate = |corruption: Corruption| {
        let mut rows = 0..column.len();
        while rows.len() > 1 {
            let middle = rows.start.midpoint(rows.end);
            rows = if count(rows.start..middle).is_err() { rows.start..middle } else { middle..rows.end };
        }
        count(rows.clone()).err().unwrap_or(corruption).in_sample(first_row + rows.start as u64)
    };
    *decoded = count(0..column.len()).map_err(locate)?;
    Ok(())
}

fn count_values(array: &dyn Array, rows: Range<usize>, counter: &mut Counter) {
    match array.data_type() {
        DataType::Null => {}
        DataType::Utf8 => count_bytes(array.as_string::<i32>(), rows, counter),
        DataType::LargeUtf8 => count_bytes(array.as_string::<i64>(), rows, counter),
        DataType::Utf8View => count_bytes(array.as_string_view(), rows, counter),
        DataType::Binary => count_binary(array.as_binary::<i32>(), rows, counter),
        DataType::LargeBinary => count_binary(array.as_binary::<i64>(), rows, counter),
        DataType::BinaryView => count_binary(array.as_binary_view(), rows, counter),
        DataType::FixedSizeBinary(0) => {}
        DataType::FixedSizeBinary(_) => count_binary(array.as_fixed_size_binary(), rows, counter),
        DataType::Boolean => {
            let flags = array.as_boolean();
            present(array, rows).for_each(|row| counter.decoded.sample([&[u8::from(flags.value(row))][..]]));
        }
        DataType::Struct(_) => {
            let fields = array.as_struct().columns();
            fields.iter().for_each(|field| count_children(array, rows.clone(), field, |row| row, counter));
        }
        DataType::List(_) => count_list::<i32>(array, rows, counter),
        DataType::LargeList(_) => count_list::<i64>(array, rows, counter),
        DataType::Map(..) => {
            let map = array.as_map();
            count_children(array, rows, map.entries(), |row| map.value_offsets()[row] as usize, counter);
        }
        DataType::FixedSizeList(_, size) => {
            count_children(array, rows, array.as_fixed_size_list().values(), |row| row * *size as usize, counter);
        }
        DataType::ListView(_) => count_list_views::<i32>(array, rows, counter),
        DataType::LargeListView(_) => count_list_views::<i64>(array, rows, counter),
        DataType::Union(..) => {
            let union = array.as_union();
            for row in rows {
                let position = union.value_offset(row);
                count_values(union.child(union.type_id(row)), position..position + 1, counter);
            }
        }
        DataType::Dictionary(..) => count_dictionary(&array.slice(rows.start, rows.len()), counter),
        DataType::RunEndEncoded(ends, _) => match ends.data_type() {
            DataType::Int16 => count_runs(array.as_run::<Int16Type>(), rows, counter),
            DataType::Int32 => count_runs(array.as_run::<Int32Type>(), rows, counter),
            _ => count_runs(array.as_run::<Int64Type>(), rows, counter),
        },
        numbers => count_numbers(array, numbers.primitive_width().unwrap_or(0), rows, counter),
    }
}

fn present(array: &dyn Array, rows: Range<usize>) -> impl Iterator<Item = usize> {
    let nulls = array.nulls();
    rows.filter(move |row| nulls.is_none_or(|nulls| nulls.is_valid(*row)))
}

fn count_bytes(array: impl ArrayAccessor<Item: AsRef<[u8]>>, rows: Range<usize>, counter: &mut Counter) {
    present(&array, rows).for_each(|row| counter.decoded.sample([array.value(row).as_ref()]));
}

fn count_binary<'a>(array: impl ArrayAccessor<Item = &'a [u8]>, rows: Range<usize>, counter: &mut Counter) {
    if !counter.finds_images {
        return count_bytes(array, rows, counter);
    }
    for row in present(&array, rows) {
        if counter.damage.is_some() {
            return;
        }
        let value = array.value(row);
        match EmbeddedImage::of(value).map(|image| image.decode()) {
            None => counter.decoded.sample([value]),
            Some(Ok(pixel_bytes)) => counter.decoded.bytes += pixel_bytes,
            Some(Err(corruption)) => counter.damage = Some(corruption),
        }
    }
}

fn count_numbers(array: &dyn Array, width: usize, rows: Range<usize>, counter: &mut Counter) {
    if counter.decoded.wants_checksum {
        let data = array.to_data();
        present(array, rows)
            .for_each(|row| counter.decoded.sample([&data.buffers()[0][(data.offset() + row) * width..][..width]]));
        return;
    }
    let nulls = match array.nulls() {
        Some(nulls) if rows.len() < array.len() => nulls.slice(rows.start, rows.len()).null_count(),
        _ => array.null_count(),
    };
    counter.decoded.bytes += (width * (rows.len() - nulls)) as u64;
}

/// Counts the elements of `child` that belong to rows of `parent` that are not null. A row's elements start at
/// `start_of(row)`.
fn count_children(
    parent: &dyn Array,
    rows: Range<usize>,
    child: &dyn Array,
    start_of: impl Fn(usize) -> usize,
    counter: &mut Counter,
) {
    let mut start = start_of(rows.start);
    if let Some(nulls) = parent.nulls() {
        // A null list is nearly always empty, and then all elements are counted in one call.
        for row in rows.clone().filter(|row| nulls.is_null(*row) && start_of(*row) < start_of(row + 1)) {
            if start < start_of(row) {
                count_values(child, start..start_of(row), counter);
            }
            start = start_of(row + 1);
        }
    }
    count_values(child, start..start_of(rows.end), counter);
}

fn count_list<Offset: OffsetSizeTrait>(array: &dyn Array, rows: Range<usize>, counter: &mut Counter) {
    let list = array.as_list::<Offset>();
    let offsets = list.value_offsets();
    count_children(array, rows, list.values(), |row| offsets[row].as_usize(), counter);
}

fn count_list_views<Offset: OffsetSizeTrait>(array: &dyn Array, rows: Range<usize>, counter: &mut Counter) {
    let list = array.as_list_view::<Offset>();
    for row in present(array, rows) {
        let start = list.value_offsets()[row].as_usize();
        count_values(list.values(), start..start + list.value_sizes()[row].as_usize(), counter);
    }
}

fn count_dictionary(array: &dyn Array, counter: &mut Counter) {
    let dictionary = array.as_any_dictionary();
    if dictionary.values().is_empty() {
        return;
    }
    let keys = dictionary.normalized_keys();
    for row in present(array, 0..keys.len()) {
        count_values(dictionary.values(), keys[row]..keys[row] + 1, counter);
    }
}

/// Counts each run's value once, and multiplies, because a few bytes can claim a run of any length.
fn count_runs<End: RunEndIndexType>(array: &RunArray<End>, rows: Range<usize>, counter: &mut Counter) {
    let ends = array.run_ends();
    let mut row = rows.start;
    while row < rows.end {
        let run = ends.get_physical_index(row);
        let end = rows.end.min(ends.values()[run].as_usize() - ends.offset());
        let blank = Decoded { wants_checksum: counter.decoded.wants_checksum, ..Decoded::default() };
        let before = std::mem::replace(&mut counter.decoded, blank);
        count_values(array.values(), run..run + 1, counter);
        let once = std::mem::replace(&mut counter.decoded, before);
        let times = (end - row) as u64;
        counter.decoded.bytes = counter.decoded.bytes.saturating_add(once.bytes.saturating_mul(times));
        counter.decoded.checksum = counter.decoded.checksum.wrapping_add(once.checksum.wrapping_mul(times));
        row = end;
    }
}
