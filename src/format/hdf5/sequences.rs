//! Locates the rows of a dataset whose elements have variable length. The dataset itself holds only descriptors, and a
//! row's payload is the values in the global heap that they point to.

use std::borrow::Cow;

use super::dataset::{Failure, Stored};
use super::datatype::{Datatype, MAX_SEQUENCES};
use super::fields::Fields;
use super::file::File;
use super::global_heap::{GlobalHeap, Value};
use crate::format::Corruption;
use crate::format::layout::{Detail, Grid, Listing, Records, Region};
use crate::format::source::MAX_HEADER;

/// Values that are at most this far apart are read together, because libhdf5 reads at least this much of the heap at once.
const MAX_GAP: u64 = 4096;
/// Contiguous descriptors are read in pieces of about this size.
const PIECE_LEN: u64 = 1 << 20;
/// Even an empty value takes memory, so a dataset may have only this many values beyond one for each 8 bytes of its file.
const MAX_UNSTORED_VALUES: u64 = 1 << 22;

/// Returns one list of records for each value in a row: first the first values of all rows, then the second values.
pub fn locate(
    file: &File,
    heap: &mut GlobalHeap,
    shape: &[u64],
    datatype: &Datatype,
    stored: &Stored,
) -> Result<Vec<Records>, Failure> {
    let per_element = datatype.sequences.len();
    let per_row = shape[1..].iter().fold(per_element as u64, |count, axis| count.saturating_mul(*axis));
    let count = per_row.saturating_mul(shape[0]);
    if datatype.has_nested_sequences {
        return Err(Failure::unreadable("has variable-length values inside variable-length values"));
    }
    if per_row > MAX_SEQUENCES {
        return Err(Failure::unreadable(format!("has more than {MAX_SEQUENCES} variable-length values in each row")));
    }
    if count > MAX_UNSTORED_VALUES + file.end / 8 {
        return Err(Failure::unreadable(format!("declares {count} variable-length values, and stores few of them")));
    }
    let mut values = vec![Value::default(); count as usize];
    let mut follow = |first: u64, elements: &[u8]| {
        let sequences = datatype.sequences_in(elements.len() as u64 / datatype.width);
        for (value, sequence) in values[first as usize * per_element..].iter_mut().zip(sequences) {
            let descriptor = Fields::new(&elements[sequence.offset as usize..], file.widths);
            *value = heap.find(file, descriptor, sequence.item_width)?;
        }
        Ok(())
    };
    match stored {
        Stored::Contiguous { offset, len } => {
            let piece_len = PIECE_LEN.next_multiple_of(datatype.width);
            for done in (0..*len).step_by(piece_len as usize) {
                follow(
                    done / datatype.width,
                    &file.object.bytes("a dataset", offset + done, piece_len.min(len - done))?,
                )?;
            }
        }
        Stored::Chunked(grid) => each_run(file, grid, &mut follow)?,
    }
    let column = |index| records(file, values[index..].iter().step_by(per_row as usize));
    (0..per_row as usize).map(column).collect()
}

/// Visits the stored elements of a chunked dataset. `visit` gets the number of a run's first element, and its bytes.
pub fn each_run(
    file: &File,
    grid: &Grid,
    visit: &mut impl FnMut(u64, &[u8]) -> Result<(), Corruption>,
) -> Result<(), Failure> {
    if grid.chunk_bytes() > MAX_HEADER {
        return Err(Failure::unreadable("describes its variable-length values in chunks of more than 256 MiB"));
    }
    let array = Region::of(&grid.shape);
    for (number, place) in grid.listed_chunks() {
        if let Some(name) = grid.codecs_of(*place).find_map(|codec| codec.unsupported()) {
            return Err(Failure::unreadable(format!(
                "describes its variable-length values in chunks that need {name}"
            )));
        }
        let stored = file.object.bytes("a chunk", place.offset, place.len)?;
        let bytes = grid.decode(*place, Cow::Owned(stored)).map_err(|corruption| corruption.within(place.offset))?;
        let chunk = grid.region_of(*number);
        let mut outcome = Ok(());
        chunk.intersect(&array).each_run([&chunk, &array], grid.width, |[from, to], len| {
            if outcome.is_ok() {
                outcome = visit(to / grid.width, &bytes[from as usize..][..len as usize]);
            }
        });
        outcome?;
    }
    Ok(())
}

fn records<'a>(file: &File, values: impl Iterator<Item = &'a Value> + Clone) -> Result<Records, Failure> {
    let mut listing = Listing::default();
    // An empty value is put beside its neighbour, so that values that are in order stay in order.
    let mut end = values.clone().find(|value| value.len > 0).map_or(0, |first| first.offset);
    for value in values {
        let start = if value.len == 0 { end } else { value.offset };
        end = start + value.len;
        listing.push(start, end, value.len);
    }
    let records = listing
        .finish(file.object.size())
        .with(Detail { max_gap: Some(MAX_GAP), ..Detail::default() })
        .without_overlap();
    records.map_err(|_| Failure::unreadable("has rows that share a variable-length value"))
}
