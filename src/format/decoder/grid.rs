//! Puts the chunks that were read together into an array.

use std::borrow::Cow;
use std::sync::Arc;

use super::expected::first_difference;
use super::{DecodeJob, Decoded};
use crate::format::Corruption;
use crate::format::extent::{Rows, Slice};
use crate::format::layout::{Grid, Region, Visit};
use crate::format::payload::PayloadGenerator;
use crate::lang::spec::Slab;

/// The most bytes that are decoded at once. The limit is needed because a sparse array's header may claim any size.
const MAX_ARRAY: u64 = 8 << 30;

#[derive(Clone)]
pub struct Gatherer {
    grid: Arc<Grid>,
    slab: Slab,
    /// The generators of the array's values, one for each salt. The list is empty if the values are not compared.
    expected: Arc<[PayloadGenerator]>,
}

impl Gatherer {
    pub fn new(grid: &Arc<Grid>, slab: &Slab, expected: Arc<[PayloadGenerator]>) -> Self {
        Self { grid: grid.clone(), slab: slab.clone(), expected }
    }

    pub fn accept(&self, slice: &Slice, bytes: &[u8], held: &mut Vec<u8>, mut decoded: Decoded) -> Option<DecodeJob> {
        if slice.rows.count > 0 {
            held.extend_from_slice(bytes);
        }
        if !slice.ends_rows {
            return None;
        }
        let gatherer = self.clone();
        let rows = slice.rows;
        let stored = std::mem::take(held);
        Some(Box::new(move || gatherer.decode(rows, &stored, &mut decoded).map(|()| decoded)))
    }

    fn decode(&self, rows: Rows, mut stored: &[u8], decoded: &mut Decoded) -> Result<(), Corruption> {
        let grid = &self.grid;
        let wanted = self.grid.wanted(rows, &self.slab);
        // Rows that were never written are all alike, and there may be very many of them.
        if rows.count > 1 && grid.row_starts.is_none() && grid.is_unwritten(&wanted) {
            let mut one = Decoded { wants_checksum: decoded.wants_checksum, ..Decoded::default() };
            self.decode(Rows { count: 1, ..rows }, stored, &mut one)?;
            let checksum = one.checksum.wrapping_mul(rows.count);
            decoded.add(Decoded { bytes: one.bytes * rows.count, checksum, ..one });
            return Ok(());
        }
        let size = wanted.elements() * grid.width;
        if size.max(if grid.codecs.is_empty() { 0 } else { grid.chunk_bytes() }) > MAX_ARRAY {
            return Err(Corruption::too_large("its chunks would decode to more than 8 GiB at once"));
        }
        // Chunks that were never written keep the fill value.
        let mut array =
            if grid.fill.is_empty() { vec![0; size as usize] } else { grid.fill.repeat(wanted.elements() as usize) };
        let mut outcome = Ok(());
        grid.visit(&wanted, |visit| {
            if outcome.is_ok() {
                outcome = self.place(&visit, &mut stored, &wanted, &mut array).map_err(|corruption| {
                    let mut name = String::new();
                    grid.keys.iter().for_each(|keys| keys.push_name(visit.place.object, &mut name));
                    let name = name.strip_prefix('/').map_or(String::new(), |name| format!(" of {name}"));
                    corruption.after(format_args!("in the chunk at offset {}{name},", visit.place.offset))
                });
            }
        });
        let step_bytes = wanted.shape[1..].iter().product::<u64>() * grid.width;
        let kept_len = grid.kept_of_cut_row(&self.slab).map(|(_, count)| (count * grid.width) as usize);
        let mut rest = &array[..];
        for first in rows.first..rows.end() {
            let len = grid.steps_of(Rows { first, count: 1 }).count * step_bytes;
            // The last sliced row ends with its slice.
            let row = rest.split_off(..rest.len().min(len as usize)).expect("no more than is left");
            decoded.sample(Some(kept_len.map_or(row, |len| &row[..len])));
        }
        outcome
    }

    /// Takes one chunk's bytes off `stored`, and copies its elements into the array of `all`.
    fn place(&self, visit: &Visit, stored: &mut &[u8], all: &Region, array: &mut [u8]) -> Result<(), Corruption> {
        let grid = &self.grid;
        let width = self.grid.width;
        let (skipped, len) = visit.span.unwrap_or((0, visit.wanted.elements() * width));
        let bytes = stored.split_off(..len as usize).expect("the extents came from the same visits");
        let bytes = grid.decode(visit.place, Cow::Borrowed(bytes))?;
        let holder = if visit.span.is_some() { &visit.chunk } else { &visit.wanted };
        let run = |from: u64, len: u64| &bytes[(from - skipped) as usize..][..len as usize];
        visit.wanted.each_run([holder, all], width, |[from, to], len| {
            array[to as usize..][..len as usize].copy_from_slice(run(from, len));
        });
        let mut differs = false;
        if !self.expected.is_empty() {
            visit.wanted.each_run([holder, &Region::of(&grid.shape)], width, |[from, to], len| {
                differs |= first_difference(to, run(from, len), &self.expected, PayloadGenerator::fill).is_some();
            });
        }
        if differs { Err(Corruption::new("the values are not those that were written")) } else { Ok(()) }
    }
}
