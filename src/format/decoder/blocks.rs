//! Puts the blocks that were read together into arrays.

use std::sync::Arc;

use super::expected::first_difference;
use super::{DecodeJob, Decoded};
use crate::format::Corruption;
use crate::format::extent::{Rows, Slice};
use crate::format::layout::{BlockArray, Blocks, Region};
use crate::format::payload::PayloadGenerator;
use crate::lang::spec::Slab;

/// The most bytes that are decoded at once. The limit is needed because an array's metadata may claim any shape.
const MAX_DECODED_BYTES: u64 = 8 << 30;

#[derive(Clone)]
pub struct Gatherer {
    blocks: Arc<Blocks>,
    slab: Slab,
    /// The generators of the values, one for each salt. The list is empty if the values are not compared.
    expected: Arc<[PayloadGenerator]>,
}

/// The wanted elements of one array, in row-major order.
struct Gathered {
    rows: Rows,
    bytes: Vec<u8>,
}

impl Gathered {
    /// The bytes of as many of `rows` as this array has.
    fn part(&self, rows: Rows) -> &[u8] {
        let row_bytes = self.bytes.len() / self.rows.count as usize;
        let offset = |row: u64| (row.clamp(self.rows.first, self.rows.end()) - self.rows.first) as usize * row_bytes;
        &self.bytes[offset(rows.first)..offset(rows.end())]
    }
}

impl Gatherer {
    pub fn new(blocks: &Arc<Blocks>, slab: &Slab, expected: Arc<[PayloadGenerator]>) -> Self {
        Self { blocks: blocks.clone(), slab: slab.clone(), expected }
    }

    pub fn accept(&self, slice: &Slice, bytes: &[u8], held: &mut Vec<u8>, mut decoded: Decoded) -> Option<DecodeJob> {
        held.extend_from_slice(bytes);
        if !slice.ends_rows {
            return None;
        }
        let gatherer = self.clone();
        let samples = slice.rows;
        let stored = std::mem::take(held);
        Some(Box::new(move || gatherer.decode(samples, &stored, &mut decoded).map(|()| decoded)))
    }

    fn decode(&self, samples: Rows, mut stored: &[u8], decoded: &mut Decoded) -> Result<(), Corruption> {
        let rows = self.blocks.rows_of(samples);
        let mut total_bytes = 0;
        let mut variables = Vec::new();
        for variable in self.blocks.variables() {
            let mut arrays = Vec::new();
            for array in variable.arrays_in(rows) {
                let wanted = array.wanted(rows, &self.slab);
                // A row without elements takes time too.
                total_bytes += wanted.elements().max(wanted.shape[0]) * variable.width;
                if total_bytes > MAX_DECODED_BYTES {
                    return Err(Corruption::too_large("its blocks would decode to more than 8 GiB at once"));
                }
                arrays.push(self.gather(array, &wanted, variable.width, &mut stored)?);
            }
            variables.push(arrays);
        }
        for sample in samples.first..samples.end() {
            let rows = self.blocks.rows_of(Rows { first: sample, count: 1 });
            decoded.sample(variables.iter().flat_map(|arrays| {
                let later = &arrays[arrays.partition_point(|array| array.rows.end() <= rows.first)..];
                later.iter().take_while(move |array| array.rows.first < rows.end()).map(move |array| array.part(rows))
            }));
        }
        Ok(())
    }

    /// Takes the bytes of an array's blocks off `stored`. Elements that no block holds stay zero.
    fn gather(
        &self,
        array: &BlockArray,
        wanted: &Region,
        width: u64,
        stored: &mut &[u8],
    ) -> Result<Gathered, Corruption> {
        let mut bytes = vec![0; (wanted.elements() * width) as usize];
        for (block, held) in array.holders(wanted) {
            let (skipped, len) = block.span(&held, width);
            let span = stored.split_off(..len as usize).expect("the extents came from the same blocks");
            let run = |from: u64, len: u64| &span[(from - skipped) as usize..][..len as usize];
            held.each_run([&block.region, wanted], width, |[from, to], len| {
                bytes[to as usize..][..len as usize].copy_from_slice(run(from, len));
            });
            if self.expected.is_empty() {
                continue;
            }
            let all_steps = Region::of(&[&[self.blocks.samples()], &array.region.shape[1..]].concat());
            let mut differs = false;
            held.each_run([&block.region, &all_steps], width, |[from, to], len| {
                differs |= first_difference(to, run(from, len), &self.expected, PayloadGenerator::fill).is_some();
            });
            if differs {
                let name = &self.blocks.objects[block.object as usize].name;
                let offset = block.offset;
                return Err(Corruption::new(format!(
                    "in the block at offset {offset} of {name}, the values are not those that were written"
                )));
            }
        }
        Ok(Gathered { rows: Rows { first: wanted.origin[0], count: wanted.shape[0] }, bytes })
    }
}
